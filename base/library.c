/* Fills a table of functions from a shared library. */
#include "base/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

kt_status kt_load_library(const char *library, const kt_symbol *symbols, int count,
                          void *functions) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!handle) return kt_fail(KT_UNAVAILABLE, "%s", dlerror());
  kt_status status = NULL;
  for (int i = 0; i < count && !status; i++) {
    void *address = dlsym(handle, symbols[i].name);
    memcpy((char *)functions + symbols[i].offset, &address, sizeof address);
    if (!address) status = kt_fail(KT_UNAVAILABLE, "%s has no %s", library, symbols[i].name);
  }
  dlclose(handle);
  return status;
}

const char *kt_trusted_variable(const char *name) {
  const char *value = getauxval(AT_SECURE) ? NULL : getenv(name);
  return value && *value ? value : NULL;
}
