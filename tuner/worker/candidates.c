/* SUBJECT and ENTER: a candidate's whole output is checked before it may be timed. */
#include <math.h>
#include <string.h>

#include "runtime/cpu/host.h"
#include "tuner/worker/worker.h"

enum { FENCE = 256, MOST_REPEATS = 32, MOST_SPECIMEN_BYTES = 768 << 20 };

/* A GPU's clock is too coarse for a shorter sample. A long run needs no repeats, nor warming up. */
static const double shortest_gpu_sample = 100e-6, long_gpu_run = 5e-3;

typedef struct kt_packed_weight {
  int operand;
  kt_packing packing;
  const kt_memory *memory;
} kt_packed_weight;

static kt_status find_specimen(kt_worker *worker, const char *text, const kt_specimen **specimen) {
  *specimen = kt_map_get(&worker->specimens, text, strlen(text));
  if (*specimen) return NULL;
  if (worker->specimen_bytes > MOST_SPECIMEN_BYTES) {
    kt_arena_destroy(worker->specimens.arena);
    worker->specimens = (kt_map){kt_arena_child(worker->arena)};
    worker->specimen_bytes = 0;
  }
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(worker->specimens.arena, text, &workload));
  KT_TRY(kt_specimen_create(worker->specimens.arena, workload, 0, specimen));
  kt_map_put(&worker->specimens, text, strlen(text), (void *)*specimen);
  worker->specimen_bytes += (*specimen)->bytes;
  return NULL;
}

/* Operand number `operand_count` is the output. */
static const kt_tensor *tensor_of(const kt_specimen *specimen, int operand) {
  const kt_workload *workload = specimen->workload;
  return &specimen->tensors[operand < workload->operand_count ? operand : workload->count - 1];
}

static size_t bytes_of(const kt_tensor *tensor) {
  return kt_tensor_bytes(tensor->dtype, &tensor->shape);
}

kt_status kt_serve_subject(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  const char *text = kt_get_string(in);
  in->failed |= session->activations != NULL;
  KT_TRY(kt_check_frame(in));
  const kt_specimen *plain;
  KT_TRY(find_specimen(worker, text, &plain));
  int count = plain->workload->operand_count + 1;
  kt_layout layouts[KT_MOST_TENSORS];
  size_t *offsets = KT_NEW(session->arena, size_t, count), size = 0;
  kt_get_integer(in, count, count);
  for (int i = 0; i < count; i++) {
    const kt_tensor *tensor = tensor_of(plain, i);
    layouts[i] = (kt_layout)kt_get_integer(in, 0, INT32_MAX);
    in->failed |= kt_layout_fit(layouts[i], &tensor->shape) != layouts[i];
    if (tensor->role == KT_WEIGHT) continue;
    offsets[i] = size + FENCE;
    size = offsets[i] + (size_t)kt_round_up((int64_t)bytes_of(tensor), FENCE);
  }
  KT_TRY(kt_check_frame(in));
  KT_TRY(kt_fill_reservoir(worker, session->model_bytes));
  KT_TRY(kt_hold_memory(worker, session->arena, NULL, size + FENCE, &session->activations));
  session->specimen = kt_specimen_arrange(session->arena, plain, layouts);
  session->offsets = offsets;
  return NULL;
}

static kt_status hold_packed(kt_worker *worker, kt_arena *scratch, const kt_tensor *weight,
                             const kt_buffer *buffer, const kt_memory **memory) {
  const kt_device *device = &worker->device;
  size_t size = (size_t)buffer->elements * sizeof(float);
  KT_TRY(kt_hold_memory(worker, worker->session.arena, NULL, size, memory));
  bool is_near = device->driver->uses_host_memory;
  void *packed = is_near ? (*memory)->handle : kt_allocate(scratch, size, 1);
  KT_TRY(kt_pack(scratch, kt_usable_cores(), &buffer->packing, weight->data,
                 kt_shape_elements(&weight->shape), packed));
  return is_near ? NULL : device->driver->upload(device->handle, *memory, (kt_bytes){packed, size});
}

static kt_status find_weight(kt_worker *worker, kt_arena *scratch, int operand,
                             const kt_buffer *buffer, const kt_memory **memory) {
  kt_session *session = &worker->session;
  for (int i = 0; i < session->packed.count; i++) {
    const kt_packed_weight *known = &session->packed.items[i];
    *memory = known->memory;
    if (known->operand == operand && kt_packing_equal(&known->packing, &buffer->packing)) {
      return NULL;
    }
  }
  const kt_tensor *weight = tensor_of(session->specimen, operand);
  KT_TRY(buffer->packing.rank
             ? hold_packed(worker, scratch, weight, buffer, memory)
             : kt_hold_memory(worker, session->arena, weight->data, bytes_of(weight), memory));
  KT_PUSH(session->arena, session->packed, (kt_packed_weight){operand, buffer->packing, *memory});
  return NULL;
}

typedef struct candidate {
  int count;
  kt_argument *arguments;
  size_t *roving_bytes; /* of each argument; 0 unless it may come from the reservoir */
  KT_LIST(kt_launch) launches;
} candidate;

static bool may_fail(const kt_workload *workload) {
  for (int i = workload->operand_count; i < workload->count; i++) {
    if (workload->tensors[i].value->flags & KT_MAY_FAIL) return true;
  }
  return false;
}

static kt_status read_argument(kt_worker *worker, kt_exchange *exchange, int index, candidate *c) {
  kt_session *session = &worker->session;
  const kt_workload *workload = session->specimen->workload;
  kt_buffer buffer = kt_get_buffer(&exchange->in);
  size_t size = (size_t)buffer.elements * kt_dtype_size(buffer.dtype);
  kt_argument *argument = &c->arguments[index];
  const kt_tensor *tensor = tensor_of(session->specimen, index);
  bool is_temporary = index > workload->operand_count;
  exchange->in.failed |= !is_temporary && (buffer.dtype != tensor->dtype ||
                                           (!buffer.packing.rank && size != bytes_of(tensor)));
  KT_TRY(kt_check_frame(&exchange->in));
  if (is_temporary) {
    void *poison = memset(kt_allocate(exchange->arena, size, 1), KT_POISON, size);
    return kt_hold_memory(worker, session->arena, poison, size, &argument->memory);
  }
  if (tensor->role != KT_WEIGHT) {
    *argument = (kt_argument){session->activations, session->offsets[index]};
    return NULL;
  }
  if (tensor->dtype == KT_FLOAT32 && !may_fail(workload)) c->roving_bytes[index] = size;
  return find_weight(worker, exchange->arena, index, &buffer, &argument->memory);
}

static kt_status read_candidate(kt_worker *worker, kt_exchange *exchange, candidate *c) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  c->count = kt_get_count(in);
  in->failed |= !session->specimen || c->count <= session->specimen->workload->operand_count;
  KT_TRY(kt_check_frame(in));
  c->arguments = KT_NEW(session->arena, kt_argument, c->count);
  c->roving_bytes = KT_NEW(exchange->arena, size_t, c->count);
  for (int i = 0; i < c->count; i++) KT_TRY(read_argument(worker, exchange, i, c));
  for (int left = kt_get_count(in); left > 0 && !in->failed; left--) {
    kt_launch launch = kt_get_launch(worker, in);
    launch.argument_count = c->count, launch.arguments = c->arguments;
    KT_PUSH(session->arena, c->launches, launch);
  }
  return kt_check_frame(in);
}

/* The inputs, with poison between them and in place of the output. */
static void write_image(const kt_session *session, char *image) {
  memset(image, KT_POISON, session->activations->size);
  for (int i = 0; i < session->specimen->workload->operand_count; i++) {
    const kt_tensor *tensor = tensor_of(session->specimen, i);
    if (tensor->role == KT_WEIGHT || !bytes_of(tensor)) continue;
    memcpy(image + session->offsets[i], tensor->data, bytes_of(tensor));
  }
}

static bool is_poison(const char *begin, const char *end) {
  while (begin < end && *(const uint8_t *)begin == KT_POISON) begin++;
  return begin == end;
}

static const char *fault_in(kt_arena *arena, const kt_session *session, const char *image) {
  int operands = session->specimen->workload->operand_count;
  const char *output = image + session->offsets[operands];
  const char *end = output + bytes_of(tensor_of(session->specimen, operands));
  if (!is_poison(output - FENCE, output) || !is_poison(end, image + session->activations->size)) {
    return "it wrote outside its output";
  }
  return kt_specimen_fault(arena, session->specimen, output);
}

static kt_status check(kt_worker *worker, kt_arena *arena, kt_sequence_handle *sequence,
                       kt_timing *timing, const char **fault) {
  const kt_device *device = &worker->device;
  const kt_memory *memory = worker->session.activations;
  bool is_near = device->driver->uses_host_memory;
  char *image = is_near ? memory->handle : kt_allocate(arena, memory->size, 1);
  write_image(&worker->session, image);
  if (!is_near) {
    KT_TRY(device->driver->upload(device->handle, memory, (kt_bytes){image, memory->size}));
  }
  KT_TRY(device->driver->run(sequence, timing));
  if (!is_near) KT_TRY(device->driver->download(device->handle, memory, image, memory->size));
  *fault = fault_in(arena, &worker->session, image);
  if (!*fault) return NULL;
  /* It may have spoilt the inputs, on which the others are still to be timed. */
  write_image(&worker->session, image);
  if (is_near) return NULL;
  return device->driver->upload(device->handle, memory, (kt_bytes){image, memory->size});
}

/* A sample includes the delay of one launch, whatever its repeats. So that all the contenders bear
 * the same share of that, the first sets the repeats, by a run that is not its slow first. */
static kt_status count_repeats(kt_worker *worker, bool is_long, kt_contender *made) {
  kt_session *session = &worker->session;
  if (is_long) return NULL;
  if (!session->repeats) {
    kt_timing timing = {0};
    KT_TRY(worker->device.driver->run(made->sequence, &timing));
    session->repeats =
        (int)fmin(MOST_REPEATS, ceil(shortest_gpu_sample / fmax(timing.total, 1e-9)));
  }
  made->repeats = session->repeats;
  return NULL;
}

/* A GPU's sequence fixes its addresses, so there each repeat has weights of its own. */
static kt_status repeat(kt_worker *worker, const candidate *c, double seconds, kt_contender *made) {
  kt_arena *arena = worker->session.arena;
  bool is_long = seconds > long_gpu_run;
  KT_TRY(count_repeats(worker, is_long, made));
  KT_LIST(kt_launch) launches = {0};
  for (int round = 0; round < made->repeats; round++) {
    kt_argument *own = kt_duplicate(arena, c->arguments, (size_t)c->count * sizeof *own);
    for (int i = 0; i < c->count; i++) {
      if (!c->roving_bytes[i]) continue;
      own[i] =
          (kt_argument){&worker->reservoir, kt_draw_from_reservoir(worker, c->roving_bytes[i])};
    }
    for (int k = 0; k < c->launches.count; k++) {
      KT_PUSH(arena, launches, c->launches.items[k]);
      launches.items[launches.count - 1].arguments = own;
    }
  }
  made->launches = launches.count;
  KT_TRY(kt_hold_sequence(worker, arena, launches.items, launches.count, &made->sequence));
  return is_long ? NULL : worker->device.driver->run(made->sequence, NULL);
}

kt_status kt_serve_enter(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  candidate c = {0};
  KT_TRY(read_candidate(worker, exchange, &c));
  kt_contender made = {NULL, c.launches.count, 1};
  KT_TRY(kt_hold_sequence(worker, session->arena, c.launches.items, made.launches, &made.sequence));
  kt_timing timing = {0};
  const char *fault;
  KT_TRY(check(worker, exchange->arena, made.sequence, &timing, &fault));
  kt_put_string(&exchange->out, fault ? fault : "");
  kt_put_real(&exchange->out, timing.total);
  if (fault) return NULL;

  for (int i = 0; i < c.count; i++) {
    if (!c.roving_bytes[i]) continue;
    KT_TRY(kt_fill_reservoir(worker, session->model_bytes + c.roving_bytes[i]));
    if (!worker->device.driver->uses_host_memory) continue;
    KT_PUSH(session->arena, made.weights, (kt_roving_weight){&c.arguments[i], c.roving_bytes[i]});
  }
  if (!worker->device.driver->uses_host_memory) KT_TRY(repeat(worker, &c, timing.total, &made));
  KT_PUSH(session->arena, session->contenders, made);
  return NULL;
}
