/* The OpenCL driver's memory, and its table of functions. */
#include "runtime/opencl/device.h"

static size_t largest_allocation(kt_device_handle *handle) {
  const kt_opencl_device *device = handle;
  return (size_t)device->largest_buffer;
}

static kt_status allocate(kt_device_handle *handle, size_t size, kt_memory *memory) {
  const kt_opencl_device *device = handle;
  *memory = (kt_memory){0};
  if (size > device->largest_buffer) return kt_size_failure(size, largest_allocation(handle));
  kt_cl_result result;
  kt_cl_buffer buffer = device->api.clCreateBuffer(device->context, KT_CL_MEM_READ_WRITE,
                                                   size ? size : 1, NULL, &result);
  *memory = result ? (kt_memory){0} : (kt_memory){.handle = buffer, .size = size};
  return kt_annotate(kt_opencl_check(result, "allocate them"), "%zu bytes are needed on the device",
                     size);
}

static void release(kt_device_handle *handle, kt_memory *memory) {
  const kt_opencl_device *device = handle;
  if (memory->handle) device->api.clReleaseMemObject(memory->handle);
  *memory = (kt_memory){0};
}

/* A blocking write promises only that its source may be reused, not that other queues see it. */
static kt_status upload(kt_device_handle *handle, const kt_memory *to, kt_bytes from) {
  const kt_opencl_device *device = handle;
  if (!from.size) return NULL;
  kt_cl_result result = device->api.clEnqueueWriteBuffer(device->copies, to->handle, false, 0,
                                                         from.size, from.data, 0, NULL, NULL);
  if (!result) result = device->api.clFinish(device->copies);
  return kt_opencl_check(result, "copy to the device");
}

static kt_status download(kt_device_handle *handle, const kt_memory *from, void *to, size_t size) {
  const kt_opencl_device *device = handle;
  if (!size) return NULL;
  kt_cl_result result = device->api.clEnqueueReadBuffer(device->copies, from->handle, true, 0, size,
                                                        to, 0, NULL, NULL);
  return kt_opencl_check(result, "copy from the device");
}

static void unload(kt_device_handle *handle, kt_code_handle *code) {
  const kt_opencl_device *device = handle;
  if (code) device->api.clReleaseProgram(code);
}

const kt_driver kt_opencl_driver = {
    .open = kt_opencl_open,
    .close = kt_opencl_close,
    .accept = kt_opencl_accept,
    .largest_allocation = largest_allocation,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .load = kt_opencl_build,
    .unload = unload,
    .prepare = kt_opencl_prepare,
    .discard = kt_opencl_discard,
    .run = kt_opencl_run,
    .transfer = kt_opencl_transfer,
    .start = kt_opencl_start,
    .finish = kt_opencl_finish,
};
