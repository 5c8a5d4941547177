/* Finding and opening an NVIDIA GPU. Kerntune uses its primary context, as the CUDA runtime does,
 * so it shares a process with other GPU libraries at no cost in device memory. */
#include "runtime/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

/* Consumes `cause`. */
static kt_status unavailable(kt_status cause, const char *remedy) {
  kt_status status = kt_fail(KT_UNAVAILABLE, "%s; %s", kt_status_message(cause), remedy);
  kt_status_free(cause);
  return status;
}

static kt_status start_driver(kt_cuda_api *api, int *count) {
  kt_status status = kt_cuda_load("libcuda.so.1", api);
  if (status) {
    return unavailable(kt_annotate(status, "the NVIDIA driver cannot be loaded"),
                       "install one for CUDA 12 or later, and in a container pass the GPU through");
  }
  kt_cu_result result = api->cuInit(0);
  if (!result) result = api->cuDeviceGetCount(count);
  if (result == KT_CUDA_ERROR_STUB_LIBRARY) {
    return kt_fail(KT_UNAVAILABLE, "libcuda.so.1 is the CUDA Toolkit's stub, not a driver; take "
                                   "its stubs folder out of LD_LIBRARY_PATH");
  }
  if (result == KT_CUDA_ERROR_NO_DEVICE || (!result && *count == 0)) {
    return kt_fail(KT_UNAVAILABLE, "the NVIDIA driver sees no GPU; check what nvidia-smi lists, "
                                   "and CUDA_VISIBLE_DEVICES");
  }
  if (!result) return NULL;
  return unavailable(kt_cuda_check(api, result, "start"), "check that nvidia-smi works");
}

static kt_cu_result find_model(const kt_cuda_api *api, int index, int *id, kt_device_facts *facts) {
  char name[sizeof facts->model] = "";
  kt_cu_result result = api->cuDeviceGet(id, index);
  if (!result) result = api->cuDeviceGetName(name, sizeof name - 1, *id);
  kt_set_device_model(facts, name);
  return result;
}

static kt_status no_such_device(const kt_cuda_api *api, int index, int count) {
  char list[1024] = "";
  for (int i = 0, id; i < count; i++) {
    kt_device_facts facts;
    find_model(api, i, &id, &facts);
    size_t used = strlen(list);
    snprintf(list + used, sizeof list - used, "%scuda:%d (%s)", i ? ", " : "", i, facts.model);
  }
  return kt_fail(KT_NOT_FOUND, "there is no cuda:%d; this machine has %s", index, list);
}

static kt_cu_result describe(kt_cuda_device *device, kt_device_facts *facts) {
  int64_t major, minor;
  const struct {
    unsigned attribute;
    int64_t *value;
  } questions[] = {
      {KT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
      {KT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
      {KT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->cores},
      {KT_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &facts->block_limit},
      {KT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &facts->shared_bytes},
      {KT_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device->most_shared_bytes},
  };
  for (int i = 0; i < KT_COUNT(questions); i++) {
    int value;
    kt_cu_result result =
        device->api.cuDeviceGetAttribute(&value, questions[i].attribute, device->id);
    if (result) return result;
    *questions[i].value = value;
  }
  device->capability = (int)(major * 10 + minor);
  int version = 0;
  device->overlaps_launches =
      !device->api.cuDriverGetVersion(&version) && version >= 12030 && major >= 9;
  snprintf(facts->architecture, sizeof facts->architecture, "sm_%d", device->capability);
  return 0;
}

static kt_status open_device(kt_cuda_device *device, int index, kt_device_facts *facts) {
  const kt_cuda_api *api = &device->api;
  int count = 0;
  KT_TRY(start_driver(&device->api, &count));
  if (index < 0 || index >= count) return no_such_device(api, index, count);
  kt_cu_result result = find_model(api, index, &device->id, facts);
  if (!result) result = describe(device, facts);
  if (!result) result = api->cuDevicePrimaryCtxRetain(&device->context, device->id);
  if (!result) return NULL;
  return unavailable(kt_cuda_check(api, result, "open the GPU"),
                     "see with nvidia-smi whether another process holds it or its memory");
}

kt_status kt_cuda_open(int index, kt_device_facts *facts, kt_device_handle **device) {
  kt_cuda_device *opened = calloc(1, sizeof *opened);
  kt_status status = opened ? open_device(opened, index, facts) : kt_out_of_memory();
  if (status) free(opened);
  *device = status ? NULL : opened;
  return status;
}

void kt_cuda_close(kt_device_handle *device) {
  kt_cuda_device *opened = device;
  opened->api.cuDevicePrimaryCtxRelease_v2(opened->id);
  free(opened);
}

/* PTX runs on its own architecture and every later one, unless a suffix, as in sm_90a, ties it. */
kt_status kt_cuda_accept(kt_device_handle *device, const char *architecture) {
  int here = ((const kt_cuda_device *)device)->capability;
  char *suffix = NULL;
  long needed = strncmp(architecture, "sm_", 3) == 0 ? strtol(architecture + 3, &suffix, 10) : 0;
  if (needed <= 0) return kt_fail(KT_WRONG_DEVICE, "'%s' is not a CUDA architecture", architecture);
  if (needed > here) {
    return kt_fail(KT_WRONG_DEVICE, "%s is newer than this GPU's sm_%d", architecture, here);
  }
  if (*suffix && needed != here) {
    return kt_fail(KT_WRONG_DEVICE, "%s code does not run on this GPU's sm_%d", architecture, here);
  }
  return NULL;
}

kt_cu_result kt_cuda_enter(const kt_cuda_device *device) {
  return device->api.cuCtxPushCurrent_v2(device->context);
}

void kt_cuda_leave(const kt_cuda_device *device) {
  kt_cu_context left;
  device->api.cuCtxPopCurrent_v2(&left);
}
