/* The subject's inputs and output on the device, each between two fences of poison. On the CPU they
 * share one allocation, as in a model's arena. A GPU may limit the size of a buffer. */
#include <string.h>

#include "tuner/worker/worker.h"

enum { FENCE = 256 };

/* Where an operand lies with its fences, in the memory of its argument. */
typedef struct region {
  size_t begin, size, fence, bytes;
} region;

static region region_of(const kt_worker *worker, int operand) {
  const kt_tensor *tensor = kt_session_operand(&worker->session, operand);
  region r = {.fence = FENCE, .bytes = kt_tensor_bytes(tensor->dtype, &tensor->shape)};
  r.size = (size_t)kt_round_up((int64_t)r.bytes, FENCE) + 2 * r.fence;
  if (r.size > worker->device.largest_allocation) r.fence = 0, r.size = r.bytes;
  r.begin = worker->session.operands[operand].offset - r.fence;
  return r;
}

static int output_of(const kt_session *session) {
  return session->vectors->workload->operand_count;
}

const kt_tensor *kt_session_operand(const kt_session *session, int operand) {
  const kt_workload *workload = session->vectors->workload;
  return operand < workload->operand_count ? &workload->tensors[operand]
                                           : kt_workload_output(workload);
}

kt_status kt_hold_operands(kt_worker *worker) {
  kt_session *session = &worker->session;
  bool is_shared = worker->device.driver->uses_host_memory;
  int count = output_of(session) + 1;
  session->operands = KT_NEW(session->arena, kt_argument, count);
  size_t size = 0;
  for (int i = 0; i < count; i++) {
    if (kt_session_operand(session, i)->role == KT_WEIGHT) continue;
    region r = region_of(worker, i);
    session->operands[i].offset = size + r.fence;
    if (is_shared) {
      size += r.size;
    } else {
      KT_TRY(kt_hold_memory(worker, session->arena, NULL, r.size, &session->operands[i].memory));
    }
  }
  if (!is_shared) return NULL;
  const kt_memory *memory;
  KT_TRY(kt_hold_memory(worker, session->arena, NULL, size, &memory));
  for (int i = 0; i < count; i++) session->operands[i].memory = memory;
  return NULL;
}

/* The host's view of a region: the memory itself, or room for a copy. */
static char *image_of(const kt_worker *worker, kt_arena *arena, int operand, region r) {
  if (!worker->device.driver->uses_host_memory) return kt_allocate(arena, r.size, 1);
  return (char *)worker->session.operands[operand].memory->handle + r.begin;
}

/* An input gets the test vector set's data, and the output poison. */
static kt_status write_operand(kt_worker *worker, kt_arena *arena, int operand) {
  const kt_session *session = &worker->session;
  const kt_device *device = &worker->device;
  region r = region_of(worker, operand);
  char *image = image_of(worker, arena, operand, r);
  size_t data = operand == output_of(session) ? 0 : r.bytes;
  memset(image, KT_POISON, r.fence);
  memset(image + r.fence + data, KT_POISON, r.size - r.fence - data);
  if (data) KT_TRY(kt_test_vectors_write(arena, session->vectors, operand, image + r.fence));
  if (device->driver->uses_host_memory) return NULL;
  return device->driver->upload(device->handle, session->operands[operand].memory,
                                (kt_bytes){image, r.size});
}

kt_status kt_write_inputs(kt_worker *worker, kt_arena *arena) {
  for (int i = 0; i < output_of(&worker->session); i++) {
    if (kt_session_operand(&worker->session, i)->role == KT_WEIGHT) continue;
    KT_TRY(write_operand(worker, arena, i));
  }
  return NULL;
}

static bool is_poison(const char *begin, const char *end) {
  while (begin < end && *(const uint8_t *)begin == KT_POISON) begin++;
  return begin == end;
}

kt_status kt_run_and_check(kt_worker *worker, kt_arena *arena, kt_sequence_handle *sequence,
                           kt_timing *timing, const char **fault) {
  const kt_session *session = &worker->session;
  const kt_device *device = &worker->device;
  int output = output_of(session);
  kt_arena *scratch = kt_arena_child(arena);
  KT_TRY(write_operand(worker, scratch, output));
  kt_arena_destroy(scratch);
  KT_TRY(device->driver->run(sequence, timing));
  region r = region_of(worker, output);
  char *image = image_of(worker, arena, output, r), *data = image + r.fence;
  if (!device->driver->uses_host_memory) {
    KT_TRY(
        device->driver->download(device->handle, session->operands[output].memory, image, r.size));
  }
  *fault = "it wrote outside its output";
  if (!is_poison(image, data) || !is_poison(data + r.bytes, image + r.size)) return NULL;
  return kt_test_vectors_check(arena, session->vectors, data, fault);
}
