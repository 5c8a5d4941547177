/* Compiles only if the project's declarations of NVRTC agree with NVIDIA's. */
#include <nvrtc.h>

#include "compiler/codegen/gpu/nvrtc.h"
#include "tests/gpu/headers/same.h"

/* clang-format off */
#define FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcGetErrorString) \
  X(nvrtcCreateProgram) X(nvrtcCompileProgram) X(nvrtcDestroyProgram) X(nvrtcGetProgramLogSize) \
  X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX) \
  X(nvrtcAddNameExpression) X(nvrtcGetLoweredName)
/* clang-format on */
SAME_FUNCTIONS(kt_nvrtc_api, FUNCTIONS, 0);
