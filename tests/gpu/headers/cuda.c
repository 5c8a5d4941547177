/* Compiles only if the project's declarations of the driver API agree with NVIDIA's. */
#include <cuda.h>

/* The header renames it to its second version, which takes the same arguments. */
#undef cuEventElapsedTime
extern __typeof__(cuEventElapsedTime_v2) cuEventElapsedTime;

#include "runtime/cuda/api.h"
#include "tests/gpu/headers/same.h"

/* clang-format off */
#define FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount) \
  X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) \
  X(cuDevicePrimaryCtxRelease_v2) X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuMemAlloc_v2) \
  X(cuMemFree_v2) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer_v2) X(cuMemFreeHost) \
  X(cuMemcpyHtoDAsync_v2) X(cuMemcpyDtoHAsync_v2) X(cuModuleLoadData) X(cuModuleUnload) \
  X(cuModuleGetFunction) X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuStreamCreate) \
  X(cuStreamDestroy_v2) X(cuStreamSynchronize) X(cuStreamBeginCapture_v2) X(cuStreamEndCapture) \
  X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphExecDestroy) X(cuGraphDestroy) \
  X(cuEventCreate) X(cuEventDestroy_v2) X(cuEventRecord) X(cuEventElapsedTime) \
  X(cuMemcpyDtoDAsync_v2) X(cuMemsetD8Async) X(cuPointerGetAttribute) X(cuModuleGetGlobal_v2)
/* clang-format on */
/* CUDA 13 no longer declares cuStreamGetCaptureInfo_v2, and three take these structs. */
SAME_FUNCTIONS(kt_cuda_api, FUNCTIONS, 4);

SAME_SIZE(kt_cu_launch_attribute, CUlaunchAttribute);
SAME_OFFSET(kt_cu_launch_attribute, value.is_allowed, CUlaunchAttribute,
            value.programmaticStreamSerializationAllowed);
SAME_SIZE(kt_cu_launch, CUlaunchConfig);
SAME_OFFSET(kt_cu_launch, block, CUlaunchConfig, blockDimX);
SAME_OFFSET(kt_cu_launch, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_OFFSET(kt_cu_launch, stream, CUlaunchConfig, hStream);
SAME_OFFSET(kt_cu_launch, attribute_count, CUlaunchConfig, numAttrs);
SAME_SIZE(kt_cu_kernel_node, CUDA_KERNEL_NODE_PARAMS_v2);
SAME_OFFSET(kt_cu_kernel_node, grid, CUDA_KERNEL_NODE_PARAMS_v2, gridDimX);
SAME_OFFSET(kt_cu_kernel_node, shared_bytes, CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes);
SAME_OFFSET(kt_cu_kernel_node, parameters, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams);
SAME_SIZE(kt_cu_copy, CUDA_MEMCPY2D_v2);
SAME_OFFSET(kt_cu_copy, from.memory_type, CUDA_MEMCPY2D_v2, srcMemoryType);
SAME_OFFSET(kt_cu_copy, from.host, CUDA_MEMCPY2D_v2, srcHost);
SAME_OFFSET(kt_cu_copy, to.device, CUDA_MEMCPY2D_v2, dstDevice);
SAME_OFFSET(kt_cu_copy, to.pitch, CUDA_MEMCPY2D_v2, dstPitch);
SAME_OFFSET(kt_cu_copy, rows, CUDA_MEMCPY2D_v2, Height);

SAME_CONSTANT(CUDA_ERROR_OUT_OF_MEMORY);
SAME_CONSTANT(CUDA_ERROR_STUB_LIBRARY);
SAME_CONSTANT(CUDA_ERROR_NO_DEVICE);
SAME_CONSTANT(CUDA_ERROR_INVALID_IMAGE);
SAME_CONSTANT(CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME_CONSTANT(CUDA_ERROR_INVALID_PTX);
SAME_CONSTANT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME_CONSTANT(CUDA_ERROR_NOT_FOUND);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_CONSTANT(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_CONSTANT(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_CONSTANT(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_CONSTANT(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME_CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_CONSTANT(CU_MEMORYTYPE_HOST);
SAME_CONSTANT(CU_MEMORYTYPE_DEVICE);
SAME_CONSTANT(CU_EVENT_DEFAULT);
SAME_CONSTANT(CU_MEMHOSTALLOC_DEVICEMAP);
SAME_CONSTANT(CU_STREAM_NON_BLOCKING);
SAME_CONSTANT(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
