/* The CUDA driver's symbol table, and its results as statuses. */
#include "runtime/cuda/api.h"

#include "base/numbers.h"

static const kt_symbol symbols[] = {
    KT_SYMBOL(kt_cuda_api, cuInit),
    KT_SYMBOL(kt_cuda_api, cuDriverGetVersion),
    KT_SYMBOL(kt_cuda_api, cuGetErrorName),
    KT_SYMBOL(kt_cuda_api, cuGetErrorString),
    KT_SYMBOL(kt_cuda_api, cuDeviceGetCount),
    KT_SYMBOL(kt_cuda_api, cuDeviceGet),
    KT_SYMBOL(kt_cuda_api, cuDeviceGetName),
    KT_SYMBOL(kt_cuda_api, cuDeviceGetAttribute),
    KT_SYMBOL(kt_cuda_api, cuDevicePrimaryCtxRetain),
    KT_SYMBOL(kt_cuda_api, cuDevicePrimaryCtxRelease_v2),
    KT_SYMBOL(kt_cuda_api, cuCtxPushCurrent_v2),
    KT_SYMBOL(kt_cuda_api, cuCtxPopCurrent_v2),
    KT_SYMBOL(kt_cuda_api, cuMemAlloc_v2),
    KT_SYMBOL(kt_cuda_api, cuMemFree_v2),
    KT_SYMBOL(kt_cuda_api, cuMemHostAlloc),
    KT_SYMBOL(kt_cuda_api, cuMemHostGetDevicePointer_v2),
    KT_SYMBOL(kt_cuda_api, cuMemFreeHost),
    KT_SYMBOL(kt_cuda_api, cuMemcpyHtoDAsync_v2),
    KT_SYMBOL(kt_cuda_api, cuMemcpyDtoHAsync_v2),
    KT_SYMBOL(kt_cuda_api, cuMemcpyDtoDAsync_v2),
    KT_SYMBOL(kt_cuda_api, cuMemcpy2DAsync_v2),
    KT_SYMBOL(kt_cuda_api, cuMemsetD8Async),
    KT_SYMBOL(kt_cuda_api, cuPointerGetAttribute),
    KT_SYMBOL(kt_cuda_api, cuModuleLoadData),
    KT_SYMBOL(kt_cuda_api, cuModuleUnload),
    KT_SYMBOL(kt_cuda_api, cuModuleGetFunction),
    KT_SYMBOL(kt_cuda_api, cuModuleGetGlobal_v2),
    KT_SYMBOL(kt_cuda_api, cuFuncGetAttribute),
    KT_SYMBOL(kt_cuda_api, cuFuncSetAttribute),
    KT_SYMBOL(kt_cuda_api, cuLaunchKernelEx),
    KT_SYMBOL(kt_cuda_api, cuStreamCreate),
    KT_SYMBOL(kt_cuda_api, cuStreamDestroy_v2),
    KT_SYMBOL(kt_cuda_api, cuStreamSynchronize),
    KT_SYMBOL(kt_cuda_api, cuStreamBeginCapture_v2),
    KT_SYMBOL(kt_cuda_api, cuStreamEndCapture),
    KT_SYMBOL(kt_cuda_api, cuStreamGetCaptureInfo_v2),
    KT_SYMBOL(kt_cuda_api, cuGraphExecKernelNodeSetParams_v2),
    KT_SYMBOL(kt_cuda_api, cuGraphInstantiateWithFlags),
    KT_SYMBOL(kt_cuda_api, cuGraphLaunch),
    KT_SYMBOL(kt_cuda_api, cuGraphExecDestroy),
    KT_SYMBOL(kt_cuda_api, cuGraphDestroy),
    KT_SYMBOL(kt_cuda_api, cuEventCreate),
    KT_SYMBOL(kt_cuda_api, cuEventDestroy_v2),
    KT_SYMBOL(kt_cuda_api, cuEventRecord),
    KT_SYMBOL(kt_cuda_api, cuEventElapsedTime),
};
_Static_assert(KT_COUNT(symbols) * sizeof(void *) == sizeof(kt_cuda_api), "a symbol has no row");

kt_status kt_cuda_load(const char *library, kt_cuda_api *api) {
  return kt_load_library(library, symbols, KT_COUNT(symbols), api);
}

kt_status kt_cuda_check(const kt_cuda_api *api, kt_cu_result result, const char *action) {
  if (!result) return NULL;
  kt_code code = result == KT_CUDA_ERROR_OUT_OF_MEMORY ? KT_OUT_OF_MEMORY : KT_DEVICE_FAILED;
  const char *name, *text;
  if (api->cuGetErrorName(result, &name) || api->cuGetErrorString(result, &text)) {
    return kt_fail(code, "CUDA could not %s: error %u", action, result);
  }
  return kt_fail(code, "CUDA could not %s: %s (%s)", action, text, name);
}
