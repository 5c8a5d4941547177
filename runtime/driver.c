/* The table of drivers. */
#include "runtime/driver.h"

static const kt_driver *const drivers[KT_BACKEND_COUNT] = {
    [KT_CPU] = &kt_cpu_driver,
};

kt_status kt_device_open(kt_backend backend, int index, kt_device *device) {
  *device = (kt_device){.facts.backend = backend};
  const kt_driver *driver = drivers[backend];
  if (!driver) {
    return kt_fail(KT_UNAVAILABLE, "this build has no %s back end; use the CPU",
                   kt_backend_name(backend));
  }
  KT_TRY(driver->open(index, &device->facts, &device->handle));
  device->driver = driver;
  return NULL;
}

void kt_device_close(kt_device *device) {
  if (device->driver) device->driver->close(device->handle);
  device->driver = NULL;
}

kt_status kt_device_probe(kt_backend backend, int index, kt_device_facts *facts) {
  kt_device device;
  KT_TRY(kt_device_open(backend, index, &device));
  *facts = device.facts;
  kt_device_close(&device);
  return NULL;
}

kt_status kt_index_failure(void) {
  return kt_fail(KT_INVALID, "an index that the model computed or was given is out of range for "
                             "the tensor that it selects from; check the input values");
}
