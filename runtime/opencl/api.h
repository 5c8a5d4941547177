/* The part of OpenCL 1.2 that Kerntune calls, declared here so that it builds without the headers.
 * A test compares it with CL/cl.h. */
#ifndef KT_RUNTIME_OPENCL_API_H
#define KT_RUNTIME_OPENCL_API_H

#include <stdint.h>

#include "base/library.h"

typedef int32_t kt_cl_result;
/* NOLINTBEGIN(bugprone-reserved-identifier): the tags are Khronos's. */
typedef struct _cl_platform_id *kt_cl_platform;
typedef struct _cl_device_id *kt_cl_device;
typedef struct _cl_context *kt_cl_context;
typedef struct _cl_command_queue *kt_cl_queue;
typedef struct _cl_mem *kt_cl_buffer;
typedef struct _cl_program *kt_cl_program;
typedef struct _cl_kernel *kt_cl_kernel;
typedef struct _cl_event *kt_cl_event;
/* NOLINTEND(bugprone-reserved-identifier) */

enum {
  KT_CL_COMPILER_NOT_AVAILABLE = -3,
  KT_CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  KT_CL_OUT_OF_RESOURCES = -5,
  KT_CL_OUT_OF_HOST_MEMORY = -6,
  KT_CL_BUILD_PROGRAM_FAILURE = -11,
  KT_CL_INVALID_VALUE = -30,
  KT_CL_INVALID_COMMAND_QUEUE = -36,
  KT_CL_INVALID_KERNEL_NAME = -46,
  KT_CL_INVALID_ARG_INDEX = -49,
  KT_CL_INVALID_KERNEL_ARGS = -52,
  KT_CL_INVALID_WORK_GROUP_SIZE = -54,
  KT_CL_INVALID_BUFFER_SIZE = -61,

  KT_CL_DEVICE_TYPE_GPU = 1 << 2,
  KT_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
  KT_CL_QUEUE_PROFILING_ENABLE = 1 << 1,
  KT_CL_MEM_READ_WRITE = 1 << 0,
  KT_CL_MEM_COPY_HOST_PTR = 1 << 5,

  KT_CL_DEVICE_TYPE = 0x1000,
  KT_CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
  KT_CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  KT_CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
  KT_CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
  KT_CL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
  KT_CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  KT_CL_DEVICE_NAME = 0x102B,
  KT_CL_DRIVER_VERSION = 0x102D,
  KT_CL_DEVICE_VERSION = 0x102F,
  KT_CL_CONTEXT_PLATFORM = 0x1084,
  KT_CL_PROGRAM_BINARY_SIZES = 0x1165,
  KT_CL_PROGRAM_BINARIES = 0x1166,
  KT_CL_PROGRAM_BUILD_LOG = 0x1183,
  KT_CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
  KT_CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
  KT_CL_PROFILING_COMMAND_START = 0x1282,
  KT_CL_PROFILING_COMMAND_END = 0x1283,
};

#define KT_CL_DEVICE_TYPE_ALL 0xFFFFFFFFU

typedef struct kt_opencl_api {
  kt_cl_result (*clGetPlatformIDs)(uint32_t room, kt_cl_platform *platforms, uint32_t *count);
  kt_cl_result (*clGetDeviceIDs)(kt_cl_platform platform, uint64_t types, uint32_t room,
                                 kt_cl_device *devices, uint32_t *count);
  kt_cl_result (*clGetDeviceInfo)(kt_cl_device device, uint32_t name, size_t room, void *value,
                                  size_t *size);
  kt_cl_context (*clCreateContext)(const intptr_t *properties, uint32_t count,
                                   const kt_cl_device *devices,
                                   void (*notify)(const char *, const void *, size_t, void *),
                                   void *data, kt_cl_result *result);
  kt_cl_result (*clReleaseContext)(kt_cl_context context);

  kt_cl_queue (*clCreateCommandQueue)(kt_cl_context context, kt_cl_device device,
                                      uint64_t properties, kt_cl_result *result);
  kt_cl_result (*clReleaseCommandQueue)(kt_cl_queue queue);
  kt_cl_result (*clFinish)(kt_cl_queue queue);

  kt_cl_buffer (*clCreateBuffer)(kt_cl_context context, uint64_t flags, size_t size, void *contents,
                                 kt_cl_result *result);
  kt_cl_result (*clReleaseMemObject)(kt_cl_buffer buffer);
  kt_cl_result (*clEnqueueWriteBuffer)(kt_cl_queue queue, kt_cl_buffer to, uint32_t blocks,
                                       size_t offset, size_t size, const void *from,
                                       uint32_t wait_count, const kt_cl_event *waits,
                                       kt_cl_event *event);
  kt_cl_result (*clEnqueueReadBuffer)(kt_cl_queue queue, kt_cl_buffer from, uint32_t blocks,
                                      size_t offset, size_t size, void *to, uint32_t wait_count,
                                      const kt_cl_event *waits, kt_cl_event *event);

  /* Origins and regions have three numbers: bytes, rows and slices. */
  kt_cl_result (*clEnqueueWriteBufferRect)(kt_cl_queue queue, kt_cl_buffer to, uint32_t blocks,
                                           const size_t *origin, const size_t *host_origin,
                                           const size_t *region, size_t pitch, size_t slice_pitch,
                                           size_t host_pitch, size_t host_slice_pitch,
                                           const void *from, uint32_t wait_count,
                                           const kt_cl_event *waits, kt_cl_event *event);
  kt_cl_result (*clEnqueueReadBufferRect)(kt_cl_queue queue, kt_cl_buffer from, uint32_t blocks,
                                          const size_t *origin, const size_t *host_origin,
                                          const size_t *region, size_t pitch, size_t slice_pitch,
                                          size_t host_pitch, size_t host_slice_pitch, void *to,
                                          uint32_t wait_count, const kt_cl_event *waits,
                                          kt_cl_event *event);
  kt_cl_result (*clEnqueueCopyBuffer)(kt_cl_queue queue, kt_cl_buffer from, kt_cl_buffer to,
                                      size_t from_offset, size_t to_offset, size_t size,
                                      uint32_t wait_count, const kt_cl_event *waits,
                                      kt_cl_event *event);
  kt_cl_result (*clEnqueueCopyBufferRect)(kt_cl_queue queue, kt_cl_buffer from, kt_cl_buffer to,
                                          const size_t *from_origin, const size_t *to_origin,
                                          const size_t *region, size_t from_pitch,
                                          size_t from_slice_pitch, size_t to_pitch,
                                          size_t to_slice_pitch, uint32_t wait_count,
                                          const kt_cl_event *waits, kt_cl_event *event);
  kt_cl_result (*clEnqueueFillBuffer)(kt_cl_queue queue, kt_cl_buffer to, const void *pattern,
                                      size_t pattern_size, size_t offset, size_t size,
                                      uint32_t wait_count, const kt_cl_event *waits,
                                      kt_cl_event *event);

  kt_cl_program (*clCreateProgramWithSource)(kt_cl_context context, uint32_t count,
                                             const char **texts, const size_t *sizes,
                                             kt_cl_result *result);
  kt_cl_program (*clCreateProgramWithBinary)(kt_cl_context context, uint32_t count,
                                             const kt_cl_device *devices, const size_t *sizes,
                                             const unsigned char **binaries, kt_cl_result *results,
                                             kt_cl_result *result);
  kt_cl_result (*clBuildProgram)(kt_cl_program program, uint32_t count, const kt_cl_device *devices,
                                 const char *options, void (*notify)(kt_cl_program, void *),
                                 void *data);
  kt_cl_result (*clGetProgramInfo)(kt_cl_program program, uint32_t name, size_t room, void *value,
                                   size_t *size);
  kt_cl_result (*clGetProgramBuildInfo)(kt_cl_program program, kt_cl_device device, uint32_t name,
                                        size_t room, void *value, size_t *size);
  kt_cl_result (*clReleaseProgram)(kt_cl_program program);

  kt_cl_kernel (*clCreateKernel)(kt_cl_program program, const char *name, kt_cl_result *result);
  kt_cl_result (*clGetKernelWorkGroupInfo)(kt_cl_kernel kernel, kt_cl_device device, uint32_t name,
                                           size_t room, void *value, size_t *size);
  kt_cl_result (*clSetKernelArg)(kt_cl_kernel kernel, uint32_t index, size_t size,
                                 const void *value);
  kt_cl_result (*clEnqueueNDRangeKernel)(kt_cl_queue queue, kt_cl_kernel kernel, uint32_t rank,
                                         const size_t *offset, const size_t *global_size,
                                         const size_t *local_size, uint32_t wait_count,
                                         const kt_cl_event *waits, kt_cl_event *event);
  kt_cl_result (*clReleaseKernel)(kt_cl_kernel kernel);

  kt_cl_result (*clGetEventProfilingInfo)(kt_cl_event event, uint32_t name, size_t room,
                                          void *value, size_t *size);
  kt_cl_result (*clReleaseEvent)(kt_cl_event event);
} kt_opencl_api;

kt_status kt_opencl_load(const char *library, kt_opencl_api *api);

/* Loads $KERNTUNE_OPENCL, or else the first of the usual libraries that has a platform.
 * KT_UNAVAILABLE, with the cause and the remedy, if there is none. */
kt_status kt_opencl_find(kt_opencl_api *api);

/* NULL for success; otherwise "OpenCL could not <action>", with the error's number and meaning. */
kt_status kt_opencl_check(kt_cl_result result, const char *action);

#endif
