/* Finding an NVRTC that knows the architecture, and whose code the driver can load; and calling it.
 */
#include "compiler/codegen/gpu/nvrtc.h"

#include <limits.h>
#include <string.h>

#include "base/library.h"
#include "base/numbers.h"
#include "base/text.h"
#include "runtime/cuda/api.h"

static const kt_symbol symbols[] = {
    KT_SYMBOL(kt_nvrtc_api, nvrtcVersion),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetNumSupportedArchs),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetSupportedArchs),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetErrorString),
    KT_SYMBOL(kt_nvrtc_api, nvrtcCreateProgram),
    KT_SYMBOL(kt_nvrtc_api, nvrtcCompileProgram),
    KT_SYMBOL(kt_nvrtc_api, nvrtcDestroyProgram),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetProgramLogSize),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetProgramLog),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetCUBINSize),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetCUBIN),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetPTXSize),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetPTX),
    KT_SYMBOL(kt_nvrtc_api, nvrtcAddNameExpression),
    KT_SYMBOL(kt_nvrtc_api, nvrtcGetLoweredName),
};
_Static_assert(KT_COUNT(symbols) * sizeof(void *) == sizeof(kt_nvrtc_api), "a symbol has no row");

enum { NEWEST_CUDA = 13, OLDEST_CUDA = 12, OLDEST_OF_CUDA_12 = 50 };

static kt_status check_architecture(kt_arena *arena, const kt_nvrtc *nvrtc, int capability) {
  int count = 0;
  nvrtc->api.nvrtcGetNumSupportedArchs(&count);
  int *known = KT_NEW(arena, int, count + 1);
  nvrtc->api.nvrtcGetSupportedArchs(known);
  kt_text list = {.arena = arena};
  for (int i = 0; i < count; i++) {
    if (known[i] == capability) return NULL;
    kt_append(&list, "%ssm_%d", i ? ", " : "", known[i]);
  }
  if (capability < known[0] && capability >= OLDEST_OF_CUDA_12) {
    return kt_fail(KT_UNSUPPORTED,
                   "sm_%d needs CUDA 12, and this NVRTC is %d.%d, which starts at sm_%d; set "
                   "CUDA_HOME to a CUDA 12 toolkit, or KERNTUNE_NVRTC to its libnvrtc.so.12",
                   capability, nvrtc->major, nvrtc->minor, known[0]);
  }
  return kt_fail(
      KT_UNSUPPORTED,
      "NVRTC %d.%d does not know sm_%d; use a toolkit that does, or give -arch one of %s",
      nvrtc->major, nvrtc->minor, capability, kt_text_string(&list));
}

/* NVRTC opens its built-in functions by name, which finds them beside it only once they are in. */
static void load_builtins(kt_arena *arena, const char *path, const kt_nvrtc *nvrtc) {
  const char *slash = strrchr(path, '/');
  if (!slash) return;
  const char *beside = kt_format(arena, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path),
                                 path, nvrtc->major, nvrtc->minor);
  kt_status_free(kt_load_library(beside, NULL, 0, NULL));
}

static kt_status try_library(kt_arena *arena, const char *path, int capability, kt_nvrtc *nvrtc) {
  KT_TRY(kt_load_library(path, symbols, KT_COUNT(symbols), &nvrtc->api));
  nvrtc->api.nvrtcVersion(&nvrtc->major, &nvrtc->minor);
  load_builtins(arena, path, nvrtc);
  return check_architecture(arena, nvrtc, capability);
}

static const char *toolkit_folder(kt_arena *arena, const char *variable) {
  const char *root = kt_trusted_variable(variable);
  return root ? kt_format(arena, "%s/lib64/", root) : NULL;
}

/* The CUDA version of this machine's driver, such as 12040 for 12.4; INT_MAX if there is none. */
static int driver_version(void) {
  kt_cuda_api api;
  int version = 0;
  kt_status absence = kt_cuda_load("libcuda.so.1", &api);
  bool is_known = !absence && !api.cuDriverGetVersion(&version) && version > 0;
  kt_status_free(absence);
  return is_known ? version : INT_MAX;
}

/* A driver loads the cubins of its own major version and of earlier ones, but no PTX that is newer
 * than itself: see "Minor Version Compatibility" in NVIDIA's "CUDA Compatibility". */
typedef enum suitability { NOT_FOUND, LOADS_NOTHING, LOADS_CUBIN, LOADS_ALL } suitability;

static suitability suitability_of(const kt_nvrtc *nvrtc, int driver) {
  if (nvrtc->major * 1000 + nvrtc->minor * 10 <= driver) return LOADS_ALL;
  return nvrtc->major == driver / 1000 ? LOADS_CUBIN : LOADS_NOTHING;
}

kt_status kt_nvrtc_load(kt_arena *arena, int capability, kt_nvrtc *nvrtc) {
  const char *named = kt_trusted_variable("KERNTUNE_NVRTC");
  if (named) return kt_annotate(try_library(arena, named, capability, nvrtc), "KERNTUNE_NVRTC");

  const char *folders[] = {toolkit_folder(arena, "CUDA_HOME"), toolkit_folder(arena, "CUDA_PATH"),
                           "", "/usr/local/cuda/lib64/"};
  int driver = driver_version();
  suitability best = NOT_FOUND;
  kt_status refusal = NULL; /* by the first library that loaded */
  for (int i = 0; i < KT_COUNT(folders); i++) {
    /* The older first: the code may be for another machine, and more drivers load it. */
    for (int major = OLDEST_CUDA; folders[i] && major <= NEWEST_CUDA && best < LOADS_ALL; major++) {
      kt_nvrtc found;
      kt_status status = try_library(arena, kt_format(arena, "%slibnvrtc.so.%d", folders[i], major),
                                     capability, &found);
      if (!status && suitability_of(&found, driver) > best) {
        best = suitability_of(&found, driver);
        *nvrtc = found;
      }
      if (!refusal && kt_status_code(status) == KT_UNSUPPORTED) {
        refusal = status;
      } else {
        kt_status_free(status);
      }
    }
  }
  if (best == NOT_FOUND && refusal) return refusal;
  kt_status_free(refusal);
  if (best != NOT_FOUND) return NULL;
  return kt_fail(KT_UNAVAILABLE,
                 "compiling for CUDA needs NVRTC, which is not here; install the CUDA Toolkit 12 "
                 "or 13 and set CUDA_HOME, or set KERNTUNE_NVRTC to a libnvrtc.so");
}

typedef struct build {
  const kt_nvrtc_api *api;
  kt_nvrtc_program program;
} build;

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

kt_status kt_nvrtc_compile(kt_arena *arena, const kt_nvrtc *nvrtc, const char *source,
                           kt_words options, const char *kernel, kt_nvrtc_output *output) {
  const kt_nvrtc_api *api = &nvrtc->api;
  build *job = kt_duplicate(arena, &(build){.api = api}, sizeof *job);
  kt_arena_defer(arena, destroy_program, job);
  kt_words all = {0};
  for (int i = 0; i < options.count; i++) KT_PUSH(arena, all, options.items[i]);
  /* NVRTC's cache starts the GPU's driver, and gives no log. */
  if (nvrtc->major * 100 + nvrtc->minor >= 1209) KT_PUSH(arena, all, "--no-cache");
  kt_nvrtc_result result =
      api->nvrtcCreateProgram(&job->program, source, "kernel.cu", 0, NULL, NULL);
  if (!result && kernel) result = api->nvrtcAddNameExpression(job->program, kernel);
  if (!result) result = api->nvrtcCompileProgram(job->program, all.count, all.items);
  *output = (kt_nvrtc_output){
      .log = fetch(arena, job->program, api->nvrtcGetProgramLogSize, api->nvrtcGetProgramLog).data};
  if (!result && kernel) result = api->nvrtcGetLoweredName(job->program, kernel, &output->symbol);
  if (result) return kt_fail(KT_INVALID, "NVRTC failed with %s", api->nvrtcGetErrorString(result));
  output->ptx = fetch(arena, job->program, api->nvrtcGetPTXSize, api->nvrtcGetPTX).data;
  output->cubin = fetch(arena, job->program, api->nvrtcGetCUBINSize, api->nvrtcGetCUBIN);
  return NULL;
}
