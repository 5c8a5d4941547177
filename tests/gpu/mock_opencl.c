/* An OpenCL library that passes calls on to the ICD loader, but has other devices' limits and
 * names. It hands out its functions as the library of Google's phones does.
 *
 *   KT_MOCK_KERNEL_GROUP  CL_KERNEL_WORK_GROUP_SIZE; a launch of larger groups fails
 *   KT_MOCK_MOST_BYTES    CL_DEVICE_MAX_MEM_ALLOC_SIZE; a larger buffer is refused
 *   KT_MOCK_NAME          CL_DEVICE_NAME
 *   KT_MOCK_VERSION       CL_DEVICE_VERSION
 *   KT_MOCK_NO_PLATFORM   if it is set, there is no platform
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void enableOpenCL(void);
void *loadOpenCLPointer(const char *name);

static void *loader;

#define REAL(function) ((__typeof__(function) *)dlsym(loader, #function))

/* SIZE_MAX if it is not set. */
static size_t limit_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtoull(text, NULL, 10) : SIZE_MAX;
}

static cl_int answer(const void *bytes, size_t count, size_t room, void *value, size_t *size) {
  if (value && room < count) return CL_INVALID_VALUE;
  if (value) memcpy(value, bytes, count);
  if (size) *size = count;
  return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
                              size_t *size) {
  const char *text = name == CL_DEVICE_NAME      ? getenv("KT_MOCK_NAME")
                     : name == CL_DEVICE_VERSION ? getenv("KT_MOCK_VERSION")
                                                 : NULL;
  if (text) return answer(text, strlen(text) + 1, room, value, size);
  cl_ulong most = limit_in("KT_MOCK_MOST_BYTES");
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && most != SIZE_MAX) {
    return answer(&most, sizeof most, room, value, size);
  }
  return REAL(clGetDeviceInfo)(device, name, room, value, size);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *contents,
                            cl_int *result) {
  if (size <= limit_in("KT_MOCK_MOST_BYTES")) {
    return REAL(clCreateBuffer)(context, flags, size, contents, result);
  }
  if (result) *result = CL_INVALID_BUFFER_SIZE;
  return NULL;
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                             size_t room, void *value, size_t *size) {
  size_t most = limit_in("KT_MOCK_KERNEL_GROUP");
  if (name == CL_KERNEL_WORK_GROUP_SIZE && most != SIZE_MAX) {
    return answer(&most, sizeof most, room, value, size);
  }
  return REAL(clGetKernelWorkGroupInfo)(kernel, device, name, room, value, size);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *all, const size_t *group, cl_uint wait_count,
                     const cl_event *waits, cl_event *event) {
  if (group[0] > limit_in("KT_MOCK_KERNEL_GROUP")) return CL_INVALID_WORK_GROUP_SIZE;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, all, group, wait_count, waits,
                                      event);
}

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  if (getenv("KT_MOCK_NO_PLATFORM")) return CL_PLATFORM_NOT_FOUND_KHR;
  return REAL(clGetPlatformIDs)(room, platforms, count);
}

void enableOpenCL(void) {
  if (!loader) loader = dlopen(KT_ICD_LOADER, RTLD_NOW | RTLD_LOCAL);
}

void *loadOpenCLPointer(const char *name) {
  if (!loader) return NULL;
  if (strcmp(name, "clGetPlatformIDs") == 0) return get_platforms;
  if (strcmp(name, "clGetDeviceInfo") == 0) return get_device_info;
  if (strcmp(name, "clCreateBuffer") == 0) return create_buffer;
  if (strcmp(name, "clGetKernelWorkGroupInfo") == 0) return get_group_info;
  if (strcmp(name, "clEnqueueNDRangeKernel") == 0) return launch;
  return dlsym(loader, name);
}
