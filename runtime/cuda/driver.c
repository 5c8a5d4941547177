/* The CUDA driver's memory and code, and its table of functions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/wire.h"
#include "runtime/cuda/device.h"

static kt_status allocate(kt_device_handle *handle, size_t size, kt_memory *memory) {
  const kt_cuda_device *device = handle;
  kt_cu_address address = 0;
  kt_cu_result result = kt_cuda_enter(device);
  if (!result) {
    result = device->api.cuMemAlloc_v2(&address, size ? size : 1);
    kt_cuda_leave(device);
  }
  *memory =
      result ? (kt_memory){0} : (kt_memory){.handle = (void *)(uintptr_t)address, .size = size};
  return kt_annotate(kt_cuda_check(&device->api, result, "allocate them"),
                     "%zu bytes are needed on the GPU", size);
}

static void release(kt_device_handle *handle, kt_memory *memory) {
  const kt_cuda_device *device = handle;
  if (memory->handle && !kt_cuda_enter(device)) {
    device->api.cuMemFree_v2((uintptr_t)memory->handle);
    kt_cuda_leave(device);
  }
  *memory = (kt_memory){0};
}

static kt_status allocate_pinned(kt_device_handle *handle, size_t size, kt_memory *memory) {
  const kt_cuda_device *device = handle;
  void *address = NULL;
  kt_cu_result result = kt_cuda_enter(device);
  if (!result) {
    result = device->api.cuMemHostAlloc(&address, size ? size : 1, 0);
    kt_cuda_leave(device);
  }
  *memory = result ? (kt_memory){0} : (kt_memory){.handle = address, .size = size};
  return kt_annotate(kt_cuda_check(&device->api, result, "pin them"),
                     "%zu bytes of host memory are needed", size);
}

static void release_pinned(kt_device_handle *handle, kt_memory *memory) {
  const kt_cuda_device *device = handle;
  if (memory->handle && !kt_cuda_enter(device)) {
    device->api.cuMemFreeHost(memory->handle);
    kt_cuda_leave(device);
  }
  *memory = (kt_memory){0};
}

static kt_status check_address(kt_device_handle *handle, const void *address) {
  const kt_cuda_device *device = handle;
  int ordinal = 0, owner = 0;
  kt_cu_result result = kt_cuda_enter(device);
  KT_TRY(kt_cuda_check(&device->api, result, "use the GPU"));
  result = device->api.cuPointerGetAttribute(&ordinal, KT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                             (uintptr_t)address);
  kt_cuda_leave(device);
  if (result || device->api.cuDeviceGet(&owner, ordinal))
    return kt_fail(KT_INVALID, "it is not in a GPU's memory; bind it as host memory");
  if (owner == device->id) return NULL;
  return kt_fail(KT_INVALID, "it is on cuda:%d; load the model there, or move the tensor", ordinal);
}

static kt_cu_rows rows_of(const kt_rows *rows) {
  char *first = (char *)rows->handle + rows->offset;
  if (rows->is_on_host)
    return (kt_cu_rows){.memory_type = KT_CU_MEMORYTYPE_HOST, .host = first, .pitch = rows->pitch};
  return (kt_cu_rows){
      .memory_type = KT_CU_MEMORYTYPE_DEVICE, .device = (uintptr_t)first, .pitch = rows->pitch};
}

kt_cu_result kt_cuda_queue_transfer(const kt_cuda_api *api, const kt_transfer *transfer,
                                    kt_cu_stream stream) {
  size_t size = transfer->row_bytes;
  kt_cu_rows to = rows_of(&transfer->to);
  if (!transfer->from.handle) return api->cuMemsetD8Async(to.device, 0, size, stream);
  kt_cu_rows from = rows_of(&transfer->from);
  if (transfer->rows > 1) {
    return api->cuMemcpy2DAsync_v2(
        &(kt_cu_copy){.from = from, .to = to, .row_bytes = size, .rows = transfer->rows}, stream);
  }
  if (from.host) return api->cuMemcpyHtoDAsync_v2(to.device, from.host, size, stream);
  if (to.host) return api->cuMemcpyDtoHAsync_v2(to.host, from.device, size, stream);
  return api->cuMemcpyDtoDAsync_v2(to.device, from.device, size, stream);
}

/* Even a "synchronous" copy from pageable memory may return before its data has arrived, so each
 * copy goes to the calling thread's own stream, and is waited for. */
static kt_status copy(const kt_cuda_device *device, kt_rows to, kt_rows from, size_t size) {
  if (!size) return NULL;
  kt_cu_result result = kt_cuda_enter(device);
  if (!result) {
    result = kt_cuda_queue_transfer(&device->api, &(kt_transfer){to, from, size, 1},
                                    KT_CU_STREAM_PER_THREAD);
    if (!result) result = device->api.cuStreamSynchronize(KT_CU_STREAM_PER_THREAD);
    kt_cuda_leave(device);
  }
  return kt_cuda_check(&device->api, result,
                       to.is_on_host ? "copy from the GPU" : "copy to the GPU");
}

static kt_status upload(kt_device_handle *device, const kt_memory *to, kt_bytes from) {
  return copy(device, (kt_rows){.handle = to->handle},
              (kt_rows){.handle = (void *)from.data, .is_on_host = true}, from.size);
}

static kt_status download(kt_device_handle *device, const kt_memory *from, void *to, size_t size) {
  return copy(device, (kt_rows){.handle = to, .is_on_host = true},
              (kt_rows){.handle = from->handle}, size);
}

/* The driver reads a cubin's ELF structures in place, so it gets an aligned copy. */
static kt_cu_result load_cubin(const kt_cuda_api *api, kt_bytes cubin, kt_cu_module *module) {
  if (!cubin.size) return KT_CUDA_ERROR_NO_BINARY_FOR_GPU;
  void *aligned = malloc(cubin.size + 1);
  if (!aligned) return KT_CUDA_ERROR_OUT_OF_MEMORY;
  kt_cu_result result = api->cuModuleLoadData(module, memcpy(aligned, cubin.data, cubin.size + 1));
  free(aligned);
  return result;
}

/* The CUDA version that built the PTX, such as 12090 for 12.9, or 0. It is in a comment at the top:
 * "Cuda compilation tools, release 12.9, V12.9.86". */
static int toolkit_version(const char *ptx) {
  static const char before[] = "tools, release ";
  const char *at = strstr(ptx, before);
  if (!at) return 0;
  char *end;
  unsigned long major = strtoul(at + strlen(before), &end, 10);
  unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
  return major < 1000 && minor < 100 ? (int)(major * 1000 + minor * 10) : 0;
}

/* A driver has no one result for code from a later toolkit, so the versions are compared. */
static kt_status explain_load(const kt_cuda_api *api, kt_cu_result result, const char *ptx) {
  if (!result) return NULL;
  int driver = 0, toolkit = toolkit_version(ptx);
  bool is_newer = !api->cuDriverGetVersion(&driver) && toolkit > driver;
  if ((is_newer && result != KT_CUDA_ERROR_OUT_OF_MEMORY) ||
      result == KT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    char built[32] = "a newer CUDA";
    if (is_newer) snprintf(built, sizeof built, "CUDA %d.%d", toolkit / 1000, toolkit % 1000 / 10);
    return kt_fail(KT_UNAVAILABLE,
                   "the code was built by %s, and this NVIDIA driver is for CUDA %d.%d; update the "
                   "driver, or compile again with CUDA_HOME or KERNTUNE_NVRTC naming a toolkit or "
                   "a libnvrtc.so that is no newer than the driver",
                   built, driver / 1000, driver % 1000 / 10);
  }
  if (result == KT_CUDA_ERROR_INVALID_IMAGE || result == KT_CUDA_ERROR_INVALID_PTX) {
    return kt_fail(KT_INVALID, "the CUDA driver rejects the code; compile the model again");
  }
  return kt_cuda_check(api, result, "load the code");
}

static kt_status load(kt_device_handle *handle, kt_bytes unit, kt_reuse reuse,
                      kt_code_handle **code) {
  (void)reuse; /* NVIDIA's driver has its own cache for the PTX that it compiles. */
  const kt_cuda_device *device = handle;
  *code = NULL;
  kt_reader in = kt_reader_of(unit);
  kt_bytes cubin = kt_get_bytes(&in), ptx = kt_get_bytes(&in);
  bool awaits_inputs = in.left && kt_get_integer(&in, 0, 1);
  if (in.failed) return kt_fail(KT_INVALID, "the CUDA code is damaged; compile the model again");

  kt_cuda_code *loaded = malloc(sizeof *loaded);
  if (!loaded) return kt_out_of_memory();
  kt_cu_module module = NULL;
  kt_cu_result result = kt_cuda_enter(device);
  if (!result) {
    result = load_cubin(&device->api, cubin, &module);
    if (result == KT_CUDA_ERROR_NO_BINARY_FOR_GPU || result == KT_CUDA_ERROR_INVALID_IMAGE) {
      result = device->api.cuModuleLoadData(&module, ptx.data);
    }
    kt_cuda_leave(device);
  }
  *loaded = (kt_cuda_code){.module = module, .awaits_inputs = awaits_inputs};
  if (result) free(loaded);
  *code = result ? NULL : loaded;
  return explain_load(&device->api, result, ptx.data);
}

static void unload(kt_device_handle *handle, kt_code_handle *code) {
  const kt_cuda_device *device = handle;
  if (code && !kt_cuda_enter(device)) {
    device->api.cuModuleUnload(((kt_cuda_code *)code)->module);
    kt_cuda_leave(device);
  }
  free(code);
}

const kt_driver kt_cuda_driver = {
    .open = kt_cuda_open,
    .close = kt_cuda_close,
    .accept = kt_cuda_accept,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .load = load,
    .unload = unload,
    .prepare = kt_cuda_prepare,
    .discard = kt_cuda_discard,
    .run = kt_cuda_run,
    .transfer = kt_cuda_transfer,
    .start = kt_cuda_start,
    .finish = kt_cuda_finish,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .set_stream = kt_cuda_set_stream,
    .check_address = check_address,
};
