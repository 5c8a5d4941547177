/* The table of drivers. */
#include "runtime/driver.h"

static const kt_driver *const drivers[KT_BACKEND_COUNT] = {
    [KT_CPU] = &kt_cpu_driver,
    [KT_CUDA] = &kt_cuda_driver,
    [KT_OPENCL] = &kt_opencl_driver,
};

kt_status kt_device_open(kt_backend backend, int index, kt_device *device) {
  *device = (kt_device){.facts.backend = backend};
  const kt_driver *driver = drivers[backend];
  KT_TRY(driver->open(index, &device->facts, &device->handle));
  device->driver = driver, device->index = index;
  device->largest_allocation =
      driver->largest_allocation ? driver->largest_allocation(device->handle) : SIZE_MAX;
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

kt_status kt_finish_after(const kt_driver *driver, kt_sequence_handle *sequence, kt_timing *timing,
                          kt_status queueing) {
  kt_status finished = driver->finish(sequence, queueing ? NULL : timing);
  if (queueing) kt_status_free(finished);
  return queueing ? queueing : finished;
}

kt_status kt_index_failure(void) {
  return kt_fail(KT_INVALID, "an index that the model computed or was given is out of range for "
                             "the tensor that it selects from; check the input values");
}

kt_status kt_block_failure(const kt_kernel_entry *kernel, int64_t limit, kt_backend backend) {
  enum { LEAST_OF_A_TARGET = 32 };
  if (limit < LEAST_OF_A_TARGET) {
    return kt_fail(KT_WRONG_DEVICE,
                   "kernel %d has blocks of %d threads, but this device runs it with at most %d; "
                   "tune the model on this device with --target %s, and compile it with that log",
                   kernel->entry, kernel->block_threads, (int)limit, kt_backend_target(backend));
  }
  return kt_fail(KT_WRONG_DEVICE,
                 "kernel %d has blocks of %d threads, but this device runs it with at most %d; "
                 "compile the model with --target \"%s -max_num_threads=%d\"",
                 kernel->entry, kernel->block_threads, (int)limit, kt_backend_name(backend),
                 (int)limit);
}

kt_status kt_size_failure(size_t size, size_t limit) {
  return kt_fail(KT_OUT_OF_MEMORY,
                 "a tensor takes %zu bytes, but this device allows %zu in one buffer "
                 "(CL_DEVICE_MAX_MEM_ALLOC_SIZE); use a smaller batch or --shape, split that "
                 "tensor in the model, or use another device",
                 size, limit);
}
