/* The names of back ends and devices. */
#include "base/device.h"

#include <string.h>

#include "base/text.h"

const char *kt_backend_name(kt_backend backend) {
  return backend == KT_CUDA ? "cuda" : backend == KT_OPENCL ? "opencl" : "cpu";
}

const char *kt_backend_target(kt_backend backend) {
  return backend == KT_CPU ? "host" : kt_backend_name(backend);
}

bool kt_parse_device_name(const char *name, kt_backend *backend, int *index) {
  size_t length = strcspn(name, ":");
  int64_t number = 0;
  if (name[length] && !kt_parse_integer(name + length + 1, 0, 1023, &number)) return false;
  for (kt_backend kind = 0; kind < KT_BACKEND_COUNT; kind++) {
    const char *known = kt_backend_name(kind);
    if (strlen(known) != length || strncmp(known, name, length) != 0) continue;
    *backend = kind;
    *index = (int)number;
    return true;
  }
  return false;
}

void kt_set_device_model(kt_device_facts *facts, const char *name) {
  size_t size = 0;
  for (; *name && size + 1 < sizeof facts->model; name++) {
    bool plain = *name > ' ' && *name < 0x7f && !strchr("\"'\\", *name);
    if (plain) {
      facts->model[size++] = *name;
    } else if (size > 0 && facts->model[size - 1] != ' ') {
      facts->model[size++] = ' ';
    }
  }
  if (size > 0 && facts->model[size - 1] == ' ') size--;
  facts->model[size] = '\0';
}
