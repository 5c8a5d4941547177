/* Compiles only if the project's declarations agree with Khronos's for OpenCL 1.2. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "runtime/opencl/api.h"
#include "tests/gpu/headers/same.h"

#define FUNCTIONS(X)                                                                               \
  X(clGetPlatformIDs)                                                                              \
  X(clGetDeviceIDs)                                                                                \
  X(clGetDeviceInfo) X(clCreateContext) X(clReleaseContext) X(clCreateCommandQueue)                \
      X(clReleaseCommandQueue) X(clFinish) X(clCreateBuffer) X(clReleaseMemObject)                 \
          X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) X(clCreateProgramWithSource)              \
              X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo)                   \
                  X(clGetProgramBuildInfo) X(clReleaseProgram) X(clCreateKernel)                   \
                      X(clGetKernelWorkGroupInfo) X(clSetKernelArg) X(clEnqueueNDRangeKernel)      \
                          X(clReleaseKernel) X(clGetEventProfilingInfo) X(clReleaseEvent)
SAME_FUNCTIONS(kt_opencl_api, FUNCTIONS);

SAME_CONSTANT(CL_COMPILER_NOT_AVAILABLE);
SAME_CONSTANT(CL_MEM_OBJECT_ALLOCATION_FAILURE);
SAME_CONSTANT(CL_OUT_OF_RESOURCES);
SAME_CONSTANT(CL_OUT_OF_HOST_MEMORY);
SAME_CONSTANT(CL_BUILD_PROGRAM_FAILURE);
SAME_CONSTANT(CL_INVALID_VALUE);
SAME_CONSTANT(CL_INVALID_COMMAND_QUEUE);
SAME_CONSTANT(CL_INVALID_KERNEL_NAME);
SAME_CONSTANT(CL_INVALID_ARG_INDEX);
SAME_CONSTANT(CL_INVALID_KERNEL_ARGS);
SAME_CONSTANT(CL_INVALID_WORK_GROUP_SIZE);
SAME_CONSTANT(CL_INVALID_BUFFER_SIZE);
SAME_CONSTANT(CL_DEVICE_TYPE_GPU);
SAME_CONSTANT(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
SAME_CONSTANT(CL_QUEUE_PROFILING_ENABLE);
SAME_CONSTANT(CL_MEM_READ_WRITE);
SAME_CONSTANT(CL_MEM_COPY_HOST_PTR);
SAME_CONSTANT(CL_DEVICE_TYPE);
SAME_CONSTANT(CL_DEVICE_MAX_COMPUTE_UNITS);
SAME_CONSTANT(CL_DEVICE_MAX_WORK_GROUP_SIZE);
SAME_CONSTANT(CL_DEVICE_MAX_WORK_ITEM_SIZES);
SAME_CONSTANT(CL_DEVICE_SINGLE_FP_CONFIG);
SAME_CONSTANT(CL_DEVICE_LOCAL_MEM_SIZE);
SAME_CONSTANT(CL_DEVICE_NAME);
SAME_CONSTANT(CL_DRIVER_VERSION);
SAME_CONSTANT(CL_DEVICE_VERSION);
SAME_CONSTANT(CL_CONTEXT_PLATFORM);
SAME_CONSTANT(CL_PROGRAM_BINARY_SIZES);
SAME_CONSTANT(CL_PROGRAM_BINARIES);
SAME_CONSTANT(CL_PROGRAM_BUILD_LOG);
SAME_CONSTANT(CL_KERNEL_WORK_GROUP_SIZE);
SAME_CONSTANT(CL_KERNEL_LOCAL_MEM_SIZE);
SAME_CONSTANT(CL_PROFILING_COMMAND_START);
SAME_CONSTANT(CL_PROFILING_COMMAND_END);
SAME_CONSTANT(CL_DEVICE_TYPE_ALL);
