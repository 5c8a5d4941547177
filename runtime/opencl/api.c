/* The OpenCL loader's symbol table, and its results as statuses. */
#include "runtime/opencl/api.h"

#include <string.h>

#include "base/numbers.h"

static const kt_symbol symbols[] = {
    KT_SYMBOL(kt_opencl_api, clGetPlatformIDs),
    KT_SYMBOL(kt_opencl_api, clGetDeviceIDs),
    KT_SYMBOL(kt_opencl_api, clGetDeviceInfo),
    KT_SYMBOL(kt_opencl_api, clCreateContext),
    KT_SYMBOL(kt_opencl_api, clReleaseContext),
    KT_SYMBOL(kt_opencl_api, clCreateCommandQueue),
    KT_SYMBOL(kt_opencl_api, clReleaseCommandQueue),
    KT_SYMBOL(kt_opencl_api, clFinish),
    KT_SYMBOL(kt_opencl_api, clCreateBuffer),
    KT_SYMBOL(kt_opencl_api, clReleaseMemObject),
    KT_SYMBOL(kt_opencl_api, clEnqueueWriteBuffer),
    KT_SYMBOL(kt_opencl_api, clEnqueueReadBuffer),
    KT_SYMBOL(kt_opencl_api, clEnqueueWriteBufferRect),
    KT_SYMBOL(kt_opencl_api, clEnqueueReadBufferRect),
    KT_SYMBOL(kt_opencl_api, clEnqueueCopyBuffer),
    KT_SYMBOL(kt_opencl_api, clEnqueueCopyBufferRect),
    KT_SYMBOL(kt_opencl_api, clEnqueueFillBuffer),
    KT_SYMBOL(kt_opencl_api, clCreateProgramWithSource),
    KT_SYMBOL(kt_opencl_api, clCreateProgramWithBinary),
    KT_SYMBOL(kt_opencl_api, clBuildProgram),
    KT_SYMBOL(kt_opencl_api, clGetProgramInfo),
    KT_SYMBOL(kt_opencl_api, clGetProgramBuildInfo),
    KT_SYMBOL(kt_opencl_api, clReleaseProgram),
    KT_SYMBOL(kt_opencl_api, clCreateKernel),
    KT_SYMBOL(kt_opencl_api, clGetKernelWorkGroupInfo),
    KT_SYMBOL(kt_opencl_api, clSetKernelArg),
    KT_SYMBOL(kt_opencl_api, clEnqueueNDRangeKernel),
    KT_SYMBOL(kt_opencl_api, clReleaseKernel),
    KT_SYMBOL(kt_opencl_api, clGetEventProfilingInfo),
    KT_SYMBOL(kt_opencl_api, clReleaseEvent),
};
_Static_assert(KT_COUNT(symbols) * sizeof(void *) == sizeof(kt_opencl_api), "a symbol has no row");

static const struct {
  kt_cl_result result;
  kt_code code;
  const char *meaning;
} errors[] = {
    {KT_CL_COMPILER_NOT_AVAILABLE, KT_UNAVAILABLE, "the device has no compiler"},
    {KT_CL_MEM_OBJECT_ALLOCATION_FAILURE, KT_OUT_OF_MEMORY, "the device is out of memory"},
    {KT_CL_OUT_OF_RESOURCES, KT_DEVICE_FAILED,
     "the device is out of resources, or a kernel crashed"},
    {KT_CL_OUT_OF_HOST_MEMORY, KT_OUT_OF_MEMORY, "the host is out of memory"},
    {KT_CL_INVALID_VALUE, KT_DEVICE_FAILED, "a size or a value is out of range"},
    {KT_CL_INVALID_COMMAND_QUEUE, KT_DEVICE_FAILED, "the queue was lost, as after a crash"},
    {KT_CL_INVALID_ARG_INDEX, KT_INVALID, "a kernel is given too many arguments"},
    {KT_CL_INVALID_KERNEL_ARGS, KT_INVALID, "a kernel is given too few arguments"},
    {KT_CL_INVALID_WORK_GROUP_SIZE, KT_INVALID, "a kernel was built for another block size"},
    {KT_CL_INVALID_BUFFER_SIZE, KT_OUT_OF_MEMORY, "the device allows no buffer that large"},
};

/* The library of Google's phones has to be switched on, and hands out its functions by name. */
typedef struct wrapper_api {
  void (*enableOpenCL)(void);
  void *(*loadOpenCLPointer)(const char *name);
} wrapper_api;

static kt_status load_through(const wrapper_api *wrapper, const char *library, kt_opencl_api *api) {
  wrapper->enableOpenCL();
  for (int i = 0; i < KT_COUNT(symbols); i++) {
    void *address = wrapper->loadOpenCLPointer(symbols[i].name);
    if (!address) return kt_fail(KT_UNAVAILABLE, "%s has no %s", library, symbols[i].name);
    memcpy((char *)api + symbols[i].offset, &address, sizeof address);
  }
  return NULL;
}

kt_status kt_opencl_load(const char *library, kt_opencl_api *api) {
  static const kt_symbol wrapper_symbols[] = {KT_SYMBOL(wrapper_api, enableOpenCL),
                                              KT_SYMBOL(wrapper_api, loadOpenCLPointer)};
  wrapper_api wrapper;
  kt_status absence =
      kt_load_library(library, wrapper_symbols, KT_COUNT(wrapper_symbols), &wrapper);
  if (!absence) return load_through(&wrapper, library, api);
  kt_status_free(absence);
  return kt_load_library(library, symbols, KT_COUNT(symbols), api);
}

kt_status kt_opencl_check(kt_cl_result result, const char *action) {
  if (!result) return NULL;
  for (int i = 0; i < KT_COUNT(errors); i++) {
    if (errors[i].result != result) continue;
    return kt_fail(errors[i].code, "OpenCL could not %s: %s (error %d)", action, errors[i].meaning,
                   result);
  }
  return kt_fail(KT_DEVICE_FAILED, "OpenCL could not %s: error %d", action, result);
}
