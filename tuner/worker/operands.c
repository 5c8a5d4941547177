/* The workload's inputs and output on the device, each between two red zones of poison. On the CPU
 * they share one allocation, as in a model's arena. A GPU may limit the size of a buffer. */
#include <string.h>

#include "tuner/worker/worker.h"

enum { RED_ZONE = 256 };

/* Where an operand lies with its red zones, in the memory of its argument. */
typedef struct region {
  size_t begin, size, red_zone, bytes;
} region;

static region region_of(const kt_worker *worker, int operand) {
  const kt_tensor *tensor = kt_whole_operand(worker->session.vectors, operand);
  region r = {.red_zone = RED_ZONE, .bytes = kt_tensor_bytes(tensor->dtype, &tensor->shape)};
  r.size = (size_t)kt_round_up((int64_t)r.bytes, RED_ZONE) + 2 * r.red_zone;
  if (r.size > worker->device.largest_allocation) r.red_zone = 0, r.size = r.bytes;
  r.begin = worker->session.operands[operand].offset - r.red_zone;
  return r;
}

static int first_output(const kt_session *session) {
  return session->vectors->workload->operand_count;
}

kt_status kt_allocate_operands(kt_worker *worker) {
  kt_session *session = &worker->session;
  bool is_shared = worker->device.driver->uses_host_memory;
  int count = session->vectors->workload->port_count;
  session->operands = KT_NEW(session->arena, kt_argument, count);
  size_t size = 0;
  for (int i = 0; i < count; i++) {
    if (kt_whole_operand(session->vectors, i)->role == KT_WEIGHT) continue;
    region r = region_of(worker, i);
    session->operands[i].offset = size + r.red_zone;
    if (is_shared) {
      size += r.size;
    } else {
      KT_TRY(
          kt_worker_allocate(worker, session->arena, NULL, r.size, &session->operands[i].memory));
    }
  }
  if (!is_shared) return NULL;
  const kt_memory *memory;
  KT_TRY(kt_worker_allocate(worker, session->arena, NULL, size, &memory));
  for (int i = 0; i < count; i++) session->operands[i].memory = memory;
  return NULL;
}

/* The host's view of a region: the memory itself, or room for a copy. */
static char *host_view(const kt_worker *worker, kt_arena *arena, int operand, region r) {
  if (!worker->device.driver->uses_host_memory) return kt_allocate(arena, r.size, 1);
  return (char *)worker->session.operands[operand].memory->handle + r.begin;
}

/* An input gets its test data, and the output poison. */
static kt_status write_operand(kt_worker *worker, kt_arena *arena, int operand) {
  const kt_session *session = &worker->session;
  const kt_device *device = &worker->device;
  region r = region_of(worker, operand);
  char *view = host_view(worker, arena, operand, r);
  size_t data = operand >= first_output(session) ? 0 : r.bytes;
  memset(view, KT_POISON, r.red_zone);
  memset(view + r.red_zone + data, KT_POISON, r.size - r.red_zone - data);
  if (data) KT_TRY(kt_test_vectors_write(arena, session->vectors, operand, view + r.red_zone));
  if (device->driver->uses_host_memory) return NULL;
  return device->driver->upload(device->handle, session->operands[operand].memory,
                                (kt_bytes){view, r.size});
}

kt_status kt_write_inputs(kt_worker *worker, kt_arena *arena) {
  for (int i = 0; i < first_output(&worker->session); i++) {
    if (kt_whole_operand(worker->session.vectors, i)->role == KT_WEIGHT) continue;
    KT_TRY(write_operand(worker, arena, i));
  }
  return NULL;
}

static bool is_poison(const char *begin, const char *end) {
  while (begin < end && *(const uint8_t *)begin == KT_POISON) begin++;
  return begin == end;
}

static kt_status check_output(kt_worker *worker, kt_arena *arena, int port, const char **fault) {
  const kt_session *session = &worker->session;
  const kt_device *device = &worker->device;
  region r = region_of(worker, port);
  char *view = host_view(worker, arena, port, r), *data = view + r.red_zone;
  if (!device->driver->uses_host_memory) {
    KT_TRY(device->driver->download(device->handle, session->operands[port].memory, view, r.size));
  }
  *fault = "it wrote outside its output";
  if (!is_poison(view, data) || !is_poison(data + r.bytes, view + r.size)) return NULL;
  return kt_test_vectors_check(arena, session->vectors, port, data, fault);
}

kt_status kt_run_and_check(kt_worker *worker, kt_arena *arena, kt_sequence_handle *sequence,
                           kt_timing *timing, const char **fault) {
  int first = first_output(&worker->session), end = worker->session.vectors->workload->port_count;
  kt_arena *scratch = kt_arena_child(arena);
  for (int port = first; port < end; port++) KT_TRY(write_operand(worker, scratch, port));
  kt_arena_destroy(scratch);
  KT_TRY(worker->device.driver->run(sequence, timing));
  *fault = NULL;
  for (int port = first; port < end && !*fault; port++)
    KT_TRY(check_output(worker, arena, port, fault));
  return NULL;
}
