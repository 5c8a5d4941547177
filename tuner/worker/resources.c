/* The memory, code and sequences that the worker has on its device. */
#include "tuner/worker/worker.h"

enum { WEIGHT_ALIGNMENT = 256 };

typedef struct owned_resource {
  const kt_device *device;
  kt_memory memory;
  kt_code_handle *code;
  kt_sequence_handle *sequence;
} owned_resource;

static void release_resource(void *resource) {
  owned_resource *owned = resource;
  const kt_device *device = owned->device;
  device->driver->discard(owned->sequence);
  device->driver->unload(device->handle, owned->code);
  device->driver->release(device->handle, &owned->memory);
}

static owned_resource *new_resource(const kt_worker *worker, kt_arena *arena) {
  owned_resource *owned =
      kt_duplicate(arena, &(owned_resource){.device = &worker->device}, sizeof *owned);
  kt_arena_defer(arena, release_resource, owned);
  return owned;
}

kt_status kt_worker_allocate(kt_worker *worker, kt_arena *arena, const void *contents, size_t size,
                             const kt_memory **memory) {
  const kt_device *device = &worker->device;
  owned_resource *owned = new_resource(worker, arena);
  *memory = &owned->memory;
  KT_TRY(device->driver->allocate(device->handle, size, &owned->memory));
  if (!contents) return NULL;
  return device->driver->upload(device->handle, *memory, (kt_bytes){contents, size});
}

kt_status kt_worker_load(kt_worker *worker, kt_arena *arena, kt_bytes unit, kt_code_handle **code) {
  owned_resource *owned = new_resource(worker, arena);
  KT_TRY(worker->device.driver->load(worker->device.handle, unit, KT_LOADED_ONCE, &owned->code));
  *code = owned->code;
  return NULL;
}

kt_status kt_worker_prepare(kt_worker *worker, kt_arena *arena, const kt_launch *launches,
                            int count, kt_sequence_handle **sequence) {
  owned_resource *owned = new_resource(worker, arena);
  KT_TRY(worker->device.driver->prepare(worker->device.handle, launches, count,
                                        worker->session.threads, &owned->sequence));
  *sequence = owned->sequence;
  return NULL;
}

/* The CPU's sequences find their addresses anew in each run, but a GPU's hold the old ones. */
kt_status kt_grow_activations(kt_worker *worker, size_t bytes) {
  const kt_device *device = &worker->device;
  kt_memory **memory = &worker->session.activations;
  if (*memory && (*memory)->size >= bytes) return NULL;
  kt_memory larger;
  KT_TRY(device->driver->allocate(device->handle, bytes, &larger));
  if (*memory && device->driver->uses_host_memory) {
    device->driver->release(device->handle, *memory);
  } else {
    *memory = &new_resource(worker, worker->session.arena)->memory;
  }
  **memory = larger;
  return NULL;
}

kt_status kt_grow_cold_weights(kt_worker *worker, size_t bytes) {
  enum { PATTERN = 4099, MOST_SPARE = 16 << 20 };
  const kt_device *device = &worker->device;
  size_t most = device->largest_allocation / sizeof(float);
  if (bytes / sizeof(float) >= most) bytes = most * sizeof(float);
  if (worker->cold_weights.handle && bytes <= worker->cold_weights.size) return NULL;
  size_t count =
      (bytes + (bytes / 2 < MOST_SPARE ? bytes / 2 : MOST_SPARE)) / sizeof(float) + PATTERN;
  if (count > most) count = most;
  kt_memory larger;
  KT_TRY(device->driver->allocate(device->handle, count * sizeof(float), &larger));
  if (device->driver->uses_host_memory || !worker->session.loaded.count) {
    device->driver->release(device->handle, &worker->cold_weights);
  } else {
    /* A GPU's sequences hold the old address. */
    new_resource(worker, worker->session.arena)->memory = worker->cold_weights;
  }
  worker->cold_weights = larger;

  kt_arena *scratch = kt_arena_child(worker->arena);
  float *values = device->driver->uses_host_memory ? larger.handle : KT_NEW(scratch, float, count);
  kt_fill_random(&(kt_random){0}, KT_FLOAT32, kt_lesser(PATTERN, (int64_t)count), values);
  for (size_t i = 0; i < count; i++) values[i] = i < PATTERN ? values[i] / 16 : values[i - PATTERN];
  kt_status status = NULL;
  if (values != larger.handle) {
    status = device->driver->upload(device->handle, &larger, (kt_bytes){values, larger.size});
  }
  kt_arena_destroy(scratch);
  return status;
}

size_t kt_next_cold_weights(kt_worker *worker, size_t bytes) {
  size_t start = worker->cold_weights_position;
  if (start >= worker->session.model_bytes || start + bytes > worker->cold_weights.size) start = 0;
  worker->cold_weights_position = (size_t)kt_round_up((int64_t)(start + bytes), WEIGHT_ALIGNMENT);
  return start;
}

kt_launch kt_get_launch(const kt_worker *worker, kt_reader *in) {
  kt_launch launch = {.code = NULL, .kernel = kt_get_kernel_entry(in, worker->units.count)};
  if (!in->failed) launch.code = worker->units.items[launch.kernel.unit];
  return launch;
}
