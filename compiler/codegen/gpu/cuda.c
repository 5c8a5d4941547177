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

static kt_status open_toolchain(kt_arena *arena, const kt_target *target, void **handle) {
  const char *architecture = target->device.architecture;
  toolchain *tools = KT_NEW(arena, toolchain, 1);
  tools->architecture_option = kt_format(arena, "--gpu-architecture=%s", architecture);
  *handle = tools;
  tools->awaits_inputs = target->capability >= 90;
  return kt_nvrtc_load(arena, target->capability, &tools->nvrtc);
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

static kt_status assemble(kt_arena *scratch, const toolchain *tools, const char *source,
                          kt_text *unit, kt_object *object) {
  /* The loop IR says where to fuse. */
  const char *options[] = {tools->architecture_option, "--fmad=false", "--disable-warnings",
                           "--ptxas-options=-v"};
  kt_nvrtc_output output;
  kt_status cause = kt_nvrtc_compile(scratch, &tools->nvrtc, source,
                                     (kt_words){options, KT_COUNT(options)}, NULL, &output);
  const char *log = output.log, *ptx = output.ptx;
  if (cause) {
    kt_status status = kt_fail(KT_INTERNAL, "%s: %.600s", kt_status_message(cause), log);
    kt_status_free(cause);
    return status;
  }
  kt_put_bytes(unit, output.cubin);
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
