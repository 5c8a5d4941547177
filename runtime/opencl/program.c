/* Building an OpenCL program: from a cached binary where the device takes it, else from source. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "runtime/opencl/cache.h"
#include "runtime/opencl/device.h"

enum { CACHE_BYTES = 512 << 20 };

static kt_cache_key key_of(const kt_opencl_device *device, kt_bytes source) {
  kt_cache_key key;
  char identity[1024] = "";
  kt_hash_wide(source.data, source.size, (uint8_t *)identity);
  snprintf(identity + sizeof key, sizeof identity - sizeof key, "%s\n%s\n%s\n%s",
           device->build_options, device->facts.model, device->version, device->driver_version);
  kt_hash_wide(identity, sizeof identity, key.digest);
  return key;
}

static kt_cl_result build(const kt_opencl_device *device, kt_cl_program program) {
  return device->api.clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL);
}

/* NULL unless the cache has a binary that the device accepts. */
static kt_cl_program load_cached(const kt_opencl_device *device, const kt_cache_key *key) {
  size_t size;
  unsigned char *binary = kt_cache_get(key, &size);
  if (!binary) return NULL;
  kt_cl_program program = device->api.clCreateProgramWithBinary(
      device->context, 1, &device->id, &size, (const unsigned char *[]){binary}, NULL, NULL);
  free(binary);
  if (!program || !build(device, program)) return program;
  device->api.clReleaseProgram(program);
  return NULL;
}

static void store_in_cache(const kt_opencl_device *device, const kt_cache_key *key,
                           kt_cl_program program) {
  const kt_opencl_api *api = &device->api;
  size_t size = 0;
  if (api->clGetProgramInfo(program, KT_CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL)) return;
  unsigned char *binary = size ? calloc(size, 1) : NULL;
  if (binary &&
      !api->clGetProgramInfo(program, KT_CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL)) {
    kt_cache_put(key, (kt_bytes){binary, size}, CACHE_BYTES);
  }
  free(binary);
}

static kt_status explain_build(const kt_opencl_device *device, kt_cl_program program) {
  const kt_opencl_api *api = &device->api;
  size_t size = 0;
  api->clGetProgramBuildInfo(program, device->id, KT_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (!log) return kt_out_of_memory();
  api->clGetProgramBuildInfo(program, device->id, KT_CL_PROGRAM_BUILD_LOG, size, log, NULL);
  kt_status status = kt_fail(KT_INVALID, "the OpenCL compiler of %s rejects the code: %.600s",
                             device->facts.model, log);
  free(log);
  return status;
}

static kt_status compile(const kt_opencl_device *device, kt_bytes source, kt_cl_program *program) {
  /* A size of 0 means a zero-terminated text. */
  const char *text = source.size ? source.data : "";
  kt_cl_result result;
  *program =
      device->api.clCreateProgramWithSource(device->context, 1, &text, &source.size, &result);
  if (!result) result = build(device, *program);
  if (result == KT_CL_BUILD_PROGRAM_FAILURE) return explain_build(device, *program);
  return kt_opencl_check(result, "build the code");
}

kt_status kt_opencl_build(kt_device_handle *device, kt_bytes source, kt_reuse reuse,
                          kt_code_handle **code) {
  const kt_opencl_device *opened = device;
  kt_cache_key key = key_of(opened, source);
  *code = reuse == KT_LOADED_OFTEN ? load_cached(opened, &key) : NULL;
  if (*code) return NULL;
  kt_cl_program program;
  kt_status status = compile(opened, source, &program);
  if (status) {
    if (program) opened->api.clReleaseProgram(program);
    return status;
  }
  if (reuse == KT_LOADED_OFTEN) store_in_cache(opened, &key, program);
  *code = program;
  return NULL;
}
