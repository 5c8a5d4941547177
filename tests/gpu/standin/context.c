/* The stand-in's devices, context, memory and modules. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpu/standin/standin.h"

enum {
  MOST_RANGES = 4096,
  MEMORY_BYTES = 1 << 30,
  MOST_SHARED_BYTES = 48 * 1024,
  OPT_IN_SHARED_BYTES = 227 * 1024
};

static struct CUctx_st {
  int retained, objects, range_count;
  CUresult ruin;
  ptx_range ranges[MOST_RANGES];
  bool is_on_device[MOST_RANGES];
} context;
static _Thread_local int pushed;

CUresult standin_obstacle(void) {
  return pushed ? context.ruin : CUDA_ERROR_INVALID_CONTEXT;
}

void *standin_create(size_t size) {
  void *object = calloc(1, size);
  if (!object) abort();
  context.objects++;
  return object;
}

CUresult standin_destroy(void *object) {
  if (!pushed) return CUDA_ERROR_INVALID_CONTEXT;
  context.objects--;
  free(object);
  return CUDA_SUCCESS;
}

CUresult standin_execute(const ptx_launch *launch) {
  static const CUresult results[] = {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS,
                                     CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_LAUNCH_FAILED};
  const char *ruin = getenv("KT_STANDIN_RUIN"), *block = getenv("KT_STANDIN_RUINOUS_BLOCK");
  if ((ruin && unlink(ruin) == 0) || (block && strtoul(block, NULL, 10) == launch->threads)) {
    context.ruin = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  const char *path = getenv("KT_STANDIN_COUNTS");
  ptx_counts counts = {0};
  if (!context.ruin)
    context.ruin =
        results[ptx_run(launch, context.ranges, context.range_count, path ? &counts : NULL)];
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {
    fprintf(file, "%ld %ld %ld\n", counts.shared_accesses, counts.bank_conflicts,
            counts.matrix_products);
    fclose(file);
  }
  return context.ruin;
}

CUresult cuDeviceGetCount(int *count) {
  const char *given = getenv("KT_STANDIN_DEVICES");
  *count = given ? (int)strtol(given, NULL, 10) : 1;
  return *count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuInit(unsigned flags) {
  return flags ? CUDA_ERROR_INVALID_VALUE : cuDeviceGetCount(&(int){0});
}

CUresult cuDriverGetVersion(int *version) {
  const char *given = getenv("KT_STANDIN_VERSION");
  *version = given ? (int)strtol(given, NULL, 10) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS      ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : error == CUDA_ERROR_MISALIGNED_ADDRESS ? "CUDA_ERROR_MISALIGNED_ADDRESS"
                                                   : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  CUresult result = cuGetErrorName(error, text);
  if (!result) *text = "a kernel made a bad access";
  return result;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  int count;
  cuDeviceGetCount(&count);
  *device = ordinal;
  return ordinal >= 0 && ordinal < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "Stand-in %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  (void)device;
  const char *given = getenv("KT_STANDIN_CAPABILITY");
  int capability = given ? (int)strtol(given, NULL, 10) : 80;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 108; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = MOST_SHARED_BYTES; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = OPT_IN_SHARED_BYTES; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice device) {
  (void)device;
  context.retained++;
  *retained = &context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  (void)device;
  if (--context.retained == 0 && !context.ruin && (context.objects || pushed)) {
    fprintf(stderr, "the context was released with %d objects, %d deep\n", context.objects, pushed);
    abort();
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext wanted) {
  if (wanted != &context || !context.retained) return CUDA_ERROR_INVALID_CONTEXT;
  pushed++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *left) {
  if (!pushed) return CUDA_ERROR_INVALID_CONTEXT;
  pushed--;
  *left = &context;
  return CUDA_SUCCESS;
}

static void add_range(const void *start, size_t size) {
  if (context.range_count == MOST_RANGES) abort();
  context.is_on_device[context.range_count] = false;
  context.ranges[context.range_count++] = (ptx_range){.start = (uintptr_t)start, .size = size};
  context.objects++;
}

static CUresult remove_range(uintptr_t start, void *owner) {
  for (int i = 0; i < context.range_count; i++) {
    if (context.ranges[i].start != start) continue;
    context.ranges[i] = context.ranges[--context.range_count];
    context.is_on_device[i] = context.is_on_device[context.range_count];
    return standin_destroy(owner);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
  STANDIN_ENTER();
  if (size == 0 || flags & ~(unsigned)CU_MEMHOSTALLOC_DEVICEMAP) return CUDA_ERROR_INVALID_VALUE;
  if (size > MEMORY_BYTES || posix_memalign(memory, 256, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  add_range(memset(*memory, 0xFF, size), size);
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags) {
  *address = (uintptr_t)memory;
  return flags ? CUDA_ERROR_INVALID_VALUE : standin_obstacle();
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  void *memory = NULL;
  CUresult result = cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_DEVICEMAP);
  *address = (uintptr_t)memory;
  if (!result) context.is_on_device[context.range_count - 1] = true;
  return result;
}

bool standin_is_on_device(CUdeviceptr address, size_t size) {
  for (int i = 0; i < context.range_count; i++) {
    size_t offset = address - context.ranges[i].start;
    if (offset < context.ranges[i].size)
      return context.is_on_device[i] && size <= context.ranges[i].size - offset;
  }
  return false;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL || !standin_is_on_device(address, 1))
    return CUDA_ERROR_INVALID_VALUE;
  *(int *)value = 0;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  return remove_range((uintptr_t)memory, memory);
}

CUresult cuMemFree(CUdeviceptr address) {
  return cuMemFreeHost((void *)(uintptr_t)address);
}

/* PTX 8.0 came with CUDA 12.0 and 9.0 with 13.0. Its minor versions keep up with CUDA's, or lag. */
static bool is_too_new(const char *ptx) {
  const char *at = strstr(ptx, ".version ");
  int driver;
  cuDriverGetVersion(&driver);
  if (!at) return false;
  char *end;
  long major = strtol(at + strlen(".version "), &end, 10), minor = strtol(end + 1, NULL, 10);
  return (major + 4) * 1000 + minor * 10 > driver;
}

/* A cubin is machine code for no GPU that is here, so the caller falls back on its PTX. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  STANDIN_ENTER();
  if (strncmp(image, "\177ELF", 4) == 0) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (is_too_new(image)) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  ptx_module *parsed = ptx_parse(image);
  if (!parsed) return CUDA_ERROR_INVALID_PTX;
  add_range(parsed->constants, sizeof parsed->constants);
  context.is_on_device[context.range_count - 1] = true;
  *module = (CUmodule)parsed;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  CUresult result = remove_range((uintptr_t)((ptx_module *)module)->constants, NULL);
  if (!result) ptx_free((ptx_module *)module);
  return result;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  STANDIN_ENTER();
  ptx_kernel *kernel = ((ptx_module *)module)->kernels;
  while (kernel && strcmp(kernel->name, name) != 0) kernel = kernel->next;
  *function = (CUfunction)kernel;
  if (!kernel) return CUDA_ERROR_NOT_FOUND;
  return kernel->shared_bytes > MOST_SHARED_BYTES ? CUDA_ERROR_INVALID_PTX : CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  STANDIN_ENTER();
  const ptx_module *parsed = (const ptx_module *)module;
  for (int i = 0; i < parsed->symbol_count; i++) {
    if (strcmp(parsed->symbols[i].name, name) != 0) continue;
    *address = parsed->symbols[i].address, *size = parsed->symbols[i].size;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  *value = ((const ptx_kernel *)function)->most_threads;
  return attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? standin_obstacle()
                                                              : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > OPT_IN_SHARED_BYTES)
    return CUDA_ERROR_INVALID_VALUE;
  ((ptx_kernel *)function)->allowed_dynamic_bytes = (size_t)value;
  return standin_obstacle();
}
