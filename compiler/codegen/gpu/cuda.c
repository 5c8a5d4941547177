/* The CUDA generator: NVRTC builds a cubin for the target, and PTX for later GPUs. */
#include <stdlib.h>
#include <string.h>

#include "base/wire.h"
#include "compiler/codegen/codegen.h"
#include "compiler/codegen/gpu/dialect.h"
#include "compiler/codegen/gpu/nvrtc.h"

typedef struct toolchain {
  kt_nvrtc nvrtc;
  const char *architecture_option;
  bool awaits_inputs; /* see AWAIT_INPUTS in dialect.c */
} toolchain;

typedef struct build {
  const kt_nvrtc_api *api;
  kt_nvrtc_program program;
} build;

static kt_status open_toolchain(kt_arena *arena, const kt_target *target, void **handle) {
  const char *architecture = target->device.architecture;
  toolchain *tools = KT_NEW(arena, toolchain, 1);
  tools->architecture_option = kt_format(arena, "--gpu-architecture=%s", architecture);
  *handle = tools;
  tools->awaits_inputs = target->capability >= 90;
  return kt_nvrtc_load(arena, target->capability, &tools->nvrtc);
}

static void destroy_program(void *resource) {
  build *job = resource;
  if (job->program) job->api->nvrtcDestroyProgram(&job->program);
}

/* One of a program's products, followed by a zero byte; empty if it has none. */
static kt_bytes fetch(kt_arena *arena, kt_nvrtc_program program,
                      kt_nvrtc_result (*get_size)(kt_nvrtc_program, size_t *),
                      kt_nvrtc_result (*get)(kt_nvrtc_program, char *)) {
  size_t size = 0;
  if (get_size(program, &size)) size = 0;
  char *bytes = KT_NEW(arena, char, size + 1);
  return (kt_bytes){bytes, size && !get(program, bytes) ? size : 0};
}

/* For each kernel the assembler logs "8 bytes stack frame, 4 bytes spill stores, ...". */
static int spilled_bytes(const char *log) {
  static const char before[] = "stack frame, ";
  int total = 0;
  for (const char *at = log; (at = strstr(at, before)); at++) {
    total += (int)strtol(at + strlen(before), NULL, 10);
  }
  return total;
}

static kt_status run_nvrtc(const toolchain *tools, const char *source, build *job) {
  /* The loop IR says where to fuse. NVRTC's cache starts the GPU's driver, and gives no log. */
  const char *options[] = {tools->architecture_option, "--fmad=false", "--disable-warnings",
                           "--ptxas-options=-v", "--no-cache"};
  bool has_cache = tools->nvrtc.major * 100 + tools->nvrtc.minor >= 1209;
  kt_nvrtc_result result =
      job->api->nvrtcCreateProgram(&job->program, source, "kernel.cu", 0, NULL, NULL);
  if (!result)
    result = job->api->nvrtcCompileProgram(job->program, KT_COUNT(options) - !has_cache, options);
  return result
             ? kt_fail(KT_INTERNAL, "NVRTC failed with %s", job->api->nvrtcGetErrorString(result))
             : NULL;
}

static kt_status assemble(kt_arena *scratch, const toolchain *tools, const char *source,
                          kt_text *unit, kt_object *object) {
  const kt_nvrtc_api *api = &tools->nvrtc.api;
  build *job = kt_duplicate(scratch, &(build){.api = api}, sizeof *job);
  kt_arena_defer(scratch, destroy_program, job);
  kt_status cause = run_nvrtc(tools, source, job);
  const char *log =
      fetch(scratch, job->program, api->nvrtcGetProgramLogSize, api->nvrtcGetProgramLog).data;
  if (cause) {
    kt_status status = kt_fail(KT_INTERNAL, "%s: %.600s", kt_status_message(cause), log);
    kt_status_free(cause);
    return status;
  }
  const char *ptx = fetch(scratch, job->program, api->nvrtcGetPTXSize, api->nvrtcGetPTX).data;
  kt_put_bytes(unit, fetch(scratch, job->program, api->nvrtcGetCUBINSize, api->nvrtcGetCUBIN));
  kt_put_string(unit, ptx);
  size_t ptx_end = unit->size - 1;
  kt_put_integer(unit, tools->awaits_inputs);
  *object = (kt_object){.bytes = {unit->data, unit->size},
                        .spilled_bytes = spilled_bytes(log),
                        .source = source,
                        .assembly = unit->data + ptx_end - strlen(ptx)};
  return NULL;
}

static kt_status compile(kt_arena *arena, void *tools, const kt_routine *routine, int first_entry,
                         bool wants_listings, kt_object *object) {
  (void)wants_listings; /* They cost nothing. */
  kt_text source = {.arena = arena}, unit = {.arena = arena};
  kt_print_prelude(&source, &kt_cuda_dialect);
  kt_print_kernels(&source, &kt_cuda_dialect, routine, first_entry);
  kt_arena *scratch = kt_arena_child(arena);
  kt_status status = assemble(scratch, tools, source.data, &unit, object);
  kt_arena_destroy(scratch);
  object->dynamic_shared_bytes = kt_dynamic_shared_bytes(&kt_cuda_dialect, routine);
  return status;
}

const kt_generator kt_cuda_generator = {.source_suffix = "cu",
                                        .assembly_suffix = "ptx",
                                        .open = open_toolchain,
                                        .compile = compile,
                                        .link = NULL};
