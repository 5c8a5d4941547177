/* The part of the CUDA driver API that Kerntune calls, declared here so that it builds without the
 * toolkit. A test compares it with cuda.h. Every function is in drivers for CUDA 12.0 and later. */
#ifndef KT_RUNTIME_CUDA_API_H
#define KT_RUNTIME_CUDA_API_H

#include <stdint.h>

#include "base/library.h"

typedef unsigned kt_cu_result;
typedef unsigned long long kt_cu_address;
typedef struct CUctx_st *kt_cu_context;
typedef struct CUmod_st *kt_cu_module;
typedef struct CUfunc_st *kt_cu_function;
typedef struct CUstream_st *kt_cu_stream;
typedef struct CUevent_st *kt_cu_event;
typedef struct CUgraph_st *kt_cu_graph;
typedef struct CUgraphExec_st *kt_cu_executable;
typedef struct CUgraphNode_st *kt_cu_node;

enum {
  KT_CUDA_ERROR_OUT_OF_MEMORY = 2,
  KT_CUDA_ERROR_STUB_LIBRARY = 34,
  KT_CUDA_ERROR_NO_DEVICE = 100,
  KT_CUDA_ERROR_INVALID_IMAGE = 200,
  KT_CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  KT_CUDA_ERROR_INVALID_PTX = 218,
  KT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  KT_CUDA_ERROR_NOT_FOUND = 500,

  KT_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
  KT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
  KT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  KT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  KT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  KT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  KT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
  KT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  KT_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  KT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  KT_CU_MEMORYTYPE_HOST = 1,
  KT_CU_MEMORYTYPE_DEVICE = 2,

  KT_CU_EVENT_DEFAULT = 0,
  KT_CU_MEMHOSTALLOC_DEVICEMAP = 2,
  KT_CU_STREAM_NON_BLOCKING = 1,
  KT_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
};

#define KT_CU_STREAM_PER_THREAD ((kt_cu_stream)2)

typedef struct kt_cu_launch_attribute {
  unsigned id;
  union {
    char room[64];
    void *aligned;
    int is_allowed;
  } value;
} kt_cu_launch_attribute;

typedef struct kt_cu_launch {
  unsigned grid[3], block[3], shared_bytes;
  kt_cu_stream stream;
  kt_cu_launch_attribute *attributes;
  unsigned attribute_count;
} kt_cu_launch;

typedef struct kt_cu_kernel_node {
  kt_cu_function function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters, **extra;
  void *kernel;
  kt_cu_context context;
} kt_cu_kernel_node;

typedef struct kt_cu_rows {
  size_t x, y;
  unsigned memory_type;
  void *host;
  kt_cu_address device;
  void *array;
  size_t pitch;
} kt_cu_rows;

typedef struct kt_cu_copy {
  kt_cu_rows from, to;
  size_t row_bytes, rows;
} kt_cu_copy;

typedef struct kt_cuda_api {
  kt_cu_result (*cuInit)(unsigned flags);
  kt_cu_result (*cuDriverGetVersion)(int *version);
  kt_cu_result (*cuGetErrorName)(kt_cu_result error, const char **name);
  kt_cu_result (*cuGetErrorString)(kt_cu_result error, const char **text);

  kt_cu_result (*cuDeviceGetCount)(int *count);
  kt_cu_result (*cuDeviceGet)(int *device, int ordinal);
  kt_cu_result (*cuDeviceGetName)(char *name, int size, int device);
  kt_cu_result (*cuDeviceGetAttribute)(int *value, unsigned attribute, int device);
  kt_cu_result (*cuDevicePrimaryCtxRetain)(kt_cu_context *context, int device);
  kt_cu_result (*cuDevicePrimaryCtxRelease_v2)(int device);
  kt_cu_result (*cuCtxPushCurrent_v2)(kt_cu_context context);
  kt_cu_result (*cuCtxPopCurrent_v2)(kt_cu_context *context);

  kt_cu_result (*cuMemAlloc_v2)(kt_cu_address *address, size_t size);
  kt_cu_result (*cuMemFree_v2)(kt_cu_address address);
  kt_cu_result (*cuMemHostAlloc)(void **memory, size_t size, unsigned flags);
  kt_cu_result (*cuMemHostGetDevicePointer_v2)(kt_cu_address *address, void *memory,
                                               unsigned flags);
  kt_cu_result (*cuMemFreeHost)(void *memory);
  kt_cu_result (*cuMemcpyHtoDAsync_v2)(kt_cu_address to, const void *from, size_t size,
                                       kt_cu_stream stream);
  kt_cu_result (*cuMemcpyDtoHAsync_v2)(void *to, kt_cu_address from, size_t size,
                                       kt_cu_stream stream);

  kt_cu_result (*cuMemcpyDtoDAsync_v2)(kt_cu_address to, kt_cu_address from, size_t size,
                                       kt_cu_stream stream);
  kt_cu_result (*cuMemcpy2DAsync_v2)(const kt_cu_copy *copy, kt_cu_stream stream);
  kt_cu_result (*cuMemsetD8Async)(kt_cu_address to, unsigned char value, size_t size,
                                  kt_cu_stream stream);
  kt_cu_result (*cuPointerGetAttribute)(void *value, unsigned attribute, kt_cu_address address);

  kt_cu_result (*cuModuleLoadData)(kt_cu_module *module, const void *image);
  kt_cu_result (*cuModuleUnload)(kt_cu_module module);
  kt_cu_result (*cuModuleGetFunction)(kt_cu_function *function, kt_cu_module module,
                                      const char *name);
  kt_cu_result (*cuModuleGetGlobal_v2)(kt_cu_address *address, size_t *size, kt_cu_module module,
                                       const char *name);
  kt_cu_result (*cuFuncGetAttribute)(int *value, unsigned attribute, kt_cu_function function);
  kt_cu_result (*cuFuncSetAttribute)(kt_cu_function function, unsigned attribute, int value);
  kt_cu_result (*cuLaunchKernelEx)(const kt_cu_launch *launch, kt_cu_function function,
                                   void **parameters, void **extra);

  kt_cu_result (*cuStreamCreate)(kt_cu_stream *stream, unsigned flags);
  kt_cu_result (*cuStreamDestroy_v2)(kt_cu_stream stream);
  kt_cu_result (*cuStreamSynchronize)(kt_cu_stream stream);
  kt_cu_result (*cuStreamBeginCapture_v2)(kt_cu_stream stream, unsigned mode);
  kt_cu_result (*cuStreamEndCapture)(kt_cu_stream stream, kt_cu_graph *graph);
  /* Drivers older than CUDA 12.3 lack its _v3. */
  kt_cu_result (*cuStreamGetCaptureInfo_v2)(kt_cu_stream stream, unsigned *status, uint64_t *id,
                                            kt_cu_graph *graph, const kt_cu_node **latest,
                                            size_t *count);

  kt_cu_result (*cuGraphInstantiateWithFlags)(kt_cu_executable *executable, kt_cu_graph graph,
                                              unsigned long long flags);
  kt_cu_result (*cuGraphLaunch)(kt_cu_executable executable, kt_cu_stream stream);
  kt_cu_result (*cuGraphExecKernelNodeSetParams_v2)(kt_cu_executable executable, kt_cu_node node,
                                                    const kt_cu_kernel_node *launch);
  kt_cu_result (*cuGraphExecDestroy)(kt_cu_executable executable);
  kt_cu_result (*cuGraphDestroy)(kt_cu_graph graph);

  kt_cu_result (*cuEventCreate)(kt_cu_event *event, unsigned flags);
  kt_cu_result (*cuEventDestroy_v2)(kt_cu_event event);
  kt_cu_result (*cuEventRecord)(kt_cu_event event, kt_cu_stream stream);
  /* Its _v2 takes the same arguments, but drivers older than CUDA 12.8 lack it. */
  kt_cu_result (*cuEventElapsedTime)(float *milliseconds, kt_cu_event start, kt_cu_event end);
} kt_cuda_api;

kt_status kt_cuda_load(const char *library, kt_cuda_api *api);

/* NULL for success; otherwise "CUDA could not <action>", with the driver's reason. */
kt_status kt_cuda_check(const kt_cuda_api *api, kt_cu_result result, const char *action);

#endif
