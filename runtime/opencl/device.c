/* Finding and opening an OpenCL device. They are numbered across all platforms, GPUs first, so that
 * opencl:0 is a GPU wherever there is one. */
#include "runtime/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MOST_PLATFORMS = 32, MOST_DEVICES = 256 };

static const char architecture_name[] = "opencl-1.2";

typedef struct device_list {
  int count;
  kt_cl_device devices[MOST_DEVICES];
  kt_cl_platform platforms[MOST_DEVICES];
} device_list;

/* A platform that fails, as one whose hardware is gone does, just has no devices. */
static void add_devices(const kt_opencl_api *api, kt_cl_platform platform, bool gpus,
                        device_list *list) {
  kt_cl_device devices[MOST_DEVICES];
  uint32_t count = 0;
  if (api->clGetDeviceIDs(platform, KT_CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, &count)) return;
  for (uint32_t i = 0; i < count && i < MOST_DEVICES && list->count < MOST_DEVICES; i++) {
    uint64_t type = 0;
    api->clGetDeviceInfo(devices[i], KT_CL_DEVICE_TYPE, sizeof type, &type, NULL);
    if (((type & KT_CL_DEVICE_TYPE_GPU) != 0) != gpus) continue;
    list->devices[list->count] = devices[i];
    list->platforms[list->count++] = platform;
  }
}

static kt_status list_devices(kt_opencl_api *api, device_list *list) {
  KT_TRY(kt_opencl_find(api));
  kt_cl_platform platforms[MOST_PLATFORMS];
  uint32_t count = 0;
  if (api->clGetPlatformIDs(MOST_PLATFORMS, platforms, &count)) count = 0;
  if (count > MOST_PLATFORMS) count = MOST_PLATFORMS;
  for (uint32_t i = 0; i < count; i++) add_devices(api, platforms[i], true, list);
  for (uint32_t i = 0; i < count; i++) add_devices(api, platforms[i], false, list);
  if (list->count > 0) return NULL;
  return kt_fail(KT_UNAVAILABLE, "no OpenCL platform here has a device; check that this user may "
                                 "open the GPU, and what clinfo lists");
}

/* Many Adrenos are named just "QUALCOMM Adreno(TM)", with the version "OpenCL 2.0 Adreno(TM) 640".
 * They get the name that later drivers give, "QUALCOMM Adreno(TM) 640". */
static void add_adreno_number(char *name, size_t room, const char *version) {
  const char *in_name = strstr(name, "Adreno"), *in_version = strstr(version, "Adreno");
  if (!in_name || strpbrk(in_name, "0123456789") || !in_version) return;
  char number[32];
  if (sscanf(in_version, "%*s %31s", number) != 1) return;
  size_t used = strlen(name);
  snprintf(name + used, room - used, " %s", number);
}

static void find_model(const kt_opencl_api *api, kt_cl_device id, kt_device_facts *facts) {
  char name[1024] = "", version[256] = "";
  api->clGetDeviceInfo(id, KT_CL_DEVICE_NAME, sizeof name - 1, name, NULL);
  api->clGetDeviceInfo(id, KT_CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
  add_adreno_number(name, sizeof name, version);
  kt_set_device_model(facts, name);
}

static kt_status no_such_device(const kt_opencl_api *api, int index, const device_list *list) {
  char names[1024] = "";
  for (int i = 0; i < list->count; i++) {
    kt_device_facts facts;
    find_model(api, list->devices[i], &facts);
    size_t used = strlen(names);
    snprintf(names + used, sizeof names - used, "%sopencl:%d (%s)", i ? ", " : "", i, facts.model);
  }
  return kt_fail(KT_NOT_FOUND, "there is no opencl:%d; this machine has %s", index, names);
}

static kt_status describe(kt_opencl_device *device) {
  uint32_t units = 0;
  size_t group = 0, extents[16] = {0};
  uint64_t shared = 0, floats = 0;
  const struct {
    uint32_t name;
    size_t room;
    void *value;
  } questions[] = {
      {KT_CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units},
      {KT_CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof group, &group},
      {KT_CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof extents, extents},
      {KT_CL_DEVICE_LOCAL_MEM_SIZE, sizeof shared, &shared},
      {KT_CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof device->largest_buffer, &device->largest_buffer},
      {KT_CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats},
      {KT_CL_DEVICE_VERSION, sizeof device->version - 1, device->version},
      {KT_CL_DRIVER_VERSION, sizeof device->driver_version - 1, device->driver_version},
  };
  for (int i = 0; i < KT_COUNT(questions); i++) {
    KT_TRY(kt_opencl_check(device->api.clGetDeviceInfo(device->id, questions[i].name,
                                                       questions[i].room, questions[i].value, NULL),
                           "describe the device"));
  }
  device->facts = (kt_device_facts){.backend = KT_OPENCL,
                                    .cores = units,
                                    .block_limit = kt_lesser((int64_t)group, (int64_t)extents[0]),
                                    .shared_bytes = (int64_t)shared};
  memcpy(device->facts.architecture, architecture_name, sizeof architecture_name);
  find_model(&device->api, device->id, &device->facts);
  /* Without the option, a division may be off by 2.5 units in the last place. */
  device->build_options = floats & KT_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                              ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                              : "-cl-std=CL1.2 -w";
  return NULL;
}

static kt_status open_device(kt_opencl_device *device, int index) {
  const kt_opencl_api *api = &device->api;
  device_list list = {0};
  KT_TRY(list_devices(&device->api, &list));
  if (index < 0 || index >= list.count) return no_such_device(api, index, &list);
  device->id = list.devices[index];
  KT_TRY(describe(device));
  const intptr_t properties[] = {KT_CL_CONTEXT_PLATFORM, (intptr_t)list.platforms[index], 0};
  kt_cl_result result;
  device->context = api->clCreateContext(properties, 1, &device->id, NULL, NULL, &result);
  if (!result) device->copies = api->clCreateCommandQueue(device->context, device->id, 0, &result);
  return kt_opencl_check(result, "open the device");
}

kt_status kt_opencl_open(int index, kt_device_facts *facts, kt_device_handle **device) {
  kt_opencl_device *opened = calloc(1, sizeof *opened);
  *device = NULL;
  if (!opened) return kt_out_of_memory();
  kt_status status = open_device(opened, index);
  if (status) {
    kt_opencl_close(opened);
    return status;
  }
  *facts = opened->facts;
  *device = opened;
  return NULL;
}

void kt_opencl_close(kt_device_handle *device) {
  kt_opencl_device *opened = device;
  if (opened->copies) opened->api.clReleaseCommandQueue(opened->copies);
  if (opened->context) opened->api.clReleaseContext(opened->context);
  free(opened);
}

kt_status kt_opencl_accept(kt_device_handle *device, const char *architecture) {
  const char *version = ((const kt_opencl_device *)device)->version;
  if (strcmp(architecture, architecture_name) != 0) {
    return kt_fail(KT_WRONG_DEVICE, "this release runs only %s code", architecture_name);
  }
  if (strncmp(version, "OpenCL 1.0", 10) == 0 || strncmp(version, "OpenCL 1.1", 10) == 0) {
    return kt_fail(KT_WRONG_DEVICE, "the device has only %s", version);
  }
  return NULL;
}
