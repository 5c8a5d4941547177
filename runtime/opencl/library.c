/* Finding the OpenCL library. Desktops have an ICD loader; phones and some boards have only their
 * vendor's driver, under a name and in a folder of its own. */
#include <stdbool.h>

#include "base/numbers.h"
#include "runtime/opencl/api.h"

/* An Android app may open vendors' libraries only by name, and a shell's program only by path. */
static const char *const libraries[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",       /* Adreno, and most other phones */
    "libOpenCL-pixel.so", /* Google's phones */
    "libOpenCL-car.so",   /* Android Automotive */
    "libGLES_mali.so",
    "libmali.so",
    "libPVROCL.so", /* PowerVR */
    "/vendor/lib64/libOpenCL.so",
    "/vendor/lib64/libOpenCL-pixel.so",
    "/vendor/lib64/egl/libGLES_mali.so",
    "/vendor/lib64/libPVROCL.so",
    "/system/vendor/lib64/libOpenCL.so",
    "/system/vendor/lib64/egl/libGLES_mali.so",
    "/system/vendor/lib64/libPVROCL.so",
    "/system/lib64/libOpenCL.so",
    "/system/lib64/egl/libGLES_mali.so",
};

static bool has_platform(const kt_opencl_api *api) {
  uint32_t count = 0;
  return !api->clGetPlatformIDs(0, NULL, &count) && count > 0;
}

static kt_status load_named(const char *library, kt_opencl_api *api) {
  kt_status cause = kt_opencl_load(library, api);
  if (!cause && has_platform(api)) return NULL;
  kt_status status = kt_fail(
      KT_UNAVAILABLE, "KERNTUNE_OPENCL names %s, which %s%s; name an OpenCL library, or unset it",
      library, cause ? "cannot be loaded: " : "has no platform",
      cause ? kt_status_message(cause) : "");
  kt_status_free(cause);
  return status;
}

/* Consumes `cause`, which is why the ICD loader did not load. */
static kt_status no_library(kt_status cause) {
  kt_status status = kt_fail(KT_UNAVAILABLE,
                             "the OpenCL loader cannot be loaded: %s; install it "
                             "(ocl-icd-libopencl1 on Debian), or set KERNTUNE_OPENCL to the "
                             "vendor's library",
                             kt_status_message(cause));
  kt_status_free(cause);
  return status;
}

kt_status kt_opencl_find(kt_opencl_api *api) {
  const char *named = kt_trusted_variable("KERNTUNE_OPENCL");
  if (named) return load_named(named, api);
  kt_status first = NULL;
  bool has_loaded = false, is_found = false;
  for (int i = 0; i < KT_COUNT(libraries) && !is_found; i++) {
    kt_status status = kt_opencl_load(libraries[i], api);
    has_loaded |= !status;
    is_found = !status && has_platform(api);
    if (i == 0) {
      first = status;
    } else {
      kt_status_free(status);
    }
  }
  if (!has_loaded) return no_library(first);
  kt_status_free(first);
  if (is_found) return NULL;
  return kt_fail(KT_UNAVAILABLE, "no OpenCL platform is installed; install your GPU's OpenCL "
                                 "driver or set KERNTUNE_OPENCL to its library, or install "
                                 "pocl-opencl-icd to run on the CPU");
}
