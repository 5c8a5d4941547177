/* WORKLOAD and CHECK: a candidate's whole output is checked before it may be timed. */
#include <math.h>
#include <string.h>

#include "runtime/cpu/host.h"
#include "tuner/worker/worker.h"

enum { MOST_REPEATS = 32, MOST_TEST_VECTOR_BYTES = 256 << 20, LARGE_WEIGHT = 16 << 20 };

/* The terms that a reference may take before its data are made periodic: some 30 ms. */
static const double reference_budget = 1 << 25;

/* A GPU's clock is too coarse for a shorter sample. A long run needs no repeats, nor warming up. */
static const double shortest_gpu_sample = 100e-6, long_gpu_run = 5e-3;

typedef struct kt_packed_weight {
  int operand;
  kt_packing packing;
  const kt_memory *memory;
  kt_arena *arena; /* that holds it */
} kt_packed_weight;

static kt_status find_test_vectors(kt_worker *worker, const char *text, const kt_workload *parsed,
                                   bool rounds_factors, const kt_test_vectors **vectors) {
  *vectors = kt_map_get(&worker->test_vectors, &(uint64_t){parsed->key + rounds_factors},
                        sizeof(uint64_t));
  if (*vectors) return NULL;
  if (worker->test_vector_bytes > MOST_TEST_VECTOR_BYTES) {
    kt_arena_destroy(worker->test_vectors.arena);
    worker->test_vectors = (kt_map){.arena = kt_arena_child(worker->arena)};
    worker->test_vector_bytes = 0;
  }
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(worker->test_vectors.arena, text, &workload));
  KT_TRY(kt_test_vectors_create(worker->test_vectors.arena, workload, reference_budget,
                                rounds_factors, vectors));
  kt_map_put(&worker->test_vectors, &(uint64_t){parsed->key + rounds_factors}, sizeof(uint64_t),
             (void *)*vectors);
  worker->test_vector_bytes += (*vectors)->bytes;
  return NULL;
}

static size_t bytes_of(const kt_tensor *tensor) {
  return kt_tensor_bytes(tensor->dtype, &tensor->shape);
}

kt_status kt_serve_workload(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  const char *text = kt_get_string(in);
  in->failed |= session->vectors || session->activations;
  KT_TRY(kt_check_frame(in));
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(exchange->arena, text, &workload));
  int count = workload->port_count;
  kt_layout layouts[KT_MOST_TENSORS];
  kt_get_integer(in, count, count);
  for (int i = 0; i < count; i++) {
    const kt_tensor *tensor = &workload->tensors[kt_port_position(workload, i)];
    layouts[i] = (kt_layout)kt_get_integer(in, 0, INT32_MAX);
    in->failed |= kt_legalize_layout(layouts[i], &tensor->shape) != layouts[i];
  }
  bool rounds_factors = in->left && kt_get_integer(in, 0, 1);
  KT_TRY(kt_check_frame(in));
  const kt_test_vectors *plain;
  KT_TRY(find_test_vectors(worker, text, workload, rounds_factors, &plain));
  KT_TRY(kt_grow_cold_weights(worker, session->model_bytes));
  session->vectors = kt_test_vectors_in_layouts(session->arena, plain, layouts);
  kt_status status = kt_allocate_operands(worker);
  if (!status) status = kt_write_inputs(worker, exchange->arena);
  if (status) session->vectors = NULL;
  return status;
}

static kt_status pack_weight(kt_worker *worker, kt_arena *arena, const kt_buffer *buffer,
                             kt_packed_weight *weight) {
  const kt_device *device = &worker->device;
  const kt_tensor *tensor = kt_whole_operand(worker->session.vectors, weight->operand);
  size_t size = (size_t)buffer->elements * kt_dtype_size(buffer->dtype);
  KT_TRY(kt_worker_allocate(worker, weight->arena, NULL, size, &weight->memory));
  bool is_host_memory = device->driver->uses_host_memory;
  kt_arena *scratch = kt_arena_child(arena);
  void *packed = is_host_memory ? weight->memory->handle : kt_allocate(scratch, size, 1);
  void *plain = packed;
  if (buffer->packing.rank && is_host_memory && tensor->dtype == KT_FLOAT32 &&
      bytes_of(tensor) >= LARGE_WEIGHT) {
    /* Any small floats serve in the pool of cold weights, so it can hold these while they are
     * packed. */
    KT_TRY(kt_grow_cold_weights(worker, bytes_of(tensor)));
    plain = worker->cold_weights.handle;
  } else if (buffer->packing.rank) {
    plain = kt_allocate(scratch, bytes_of(tensor), 1);
  }
  KT_TRY(kt_test_vectors_write(scratch, worker->session.vectors, weight->operand, plain));
  if (buffer->packing.rank) {
    kt_tensor source = {.dtype = tensor->dtype, .shape = tensor->shape, .data = plain};
    KT_TRY(kt_pack(scratch, kt_usable_cores(), &buffer->packing, &source, buffer->dtype, packed));
  }
  if (!is_host_memory)
    KT_TRY(device->driver->upload(device->handle, weight->memory, (kt_bytes){packed, size}));
  kt_arena_destroy(scratch);
  return NULL;
}

/* A weight that is timed from the pool of cold weights serves only for checks, so of a large one
 * only the latest packing is kept. */
static kt_status find_weight(kt_worker *worker, kt_arena *scratch, int operand,
                             const kt_buffer *buffer, size_t cold_bytes, const kt_memory **memory) {
  kt_session *session = &worker->session;
  for (int i = 0; i < session->packed.count; i++) {
    kt_packed_weight *known = &session->packed.items[i];
    if (known->operand != operand) continue;
    *memory = known->memory;
    if (kt_packing_equal(&known->packing, &buffer->packing)) return NULL;
    if (cold_bytes < LARGE_WEIGHT) continue;
    kt_arena_destroy(known->arena);
    *known = (kt_packed_weight){.operand = -1};
  }
  kt_packed_weight made = {
      .operand = operand, .packing = buffer->packing, .arena = kt_arena_child(session->arena)};
  KT_TRY(pack_weight(worker, scratch, buffer, &made));
  KT_PUSH(session->arena, session->packed, made);
  *memory = made.memory;
  return NULL;
}

typedef struct candidate {
  int count;
  kt_argument *arguments;
  size_t *cold_bytes; /* of each argument; 0 unless it may come from the pool of cold weights */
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
  const kt_workload *workload = session->vectors->workload;
  kt_buffer buffer = kt_get_buffer(&exchange->in);
  size_t size = (size_t)buffer.elements * kt_dtype_size(buffer.dtype);
  kt_argument *argument = &c->arguments[index];
  const kt_tensor *tensor =
      kt_whole_operand(session->vectors, (int)kt_lesser(index, workload->port_count - 1));
  bool is_temporary = index >= workload->port_count;
  exchange->in.failed |= !is_temporary && (buffer.dtype != tensor->dtype ||
                                           (!buffer.packing.rank && size != bytes_of(tensor)));
  KT_TRY(kt_check_frame(&exchange->in));
  if (is_temporary) {
    void *poison = memset(kt_allocate(exchange->arena, size, 1), KT_POISON, size);
    return kt_worker_allocate(worker, session->arena, poison, size, &argument->memory);
  }
  if (tensor->role != KT_WEIGHT) {
    *argument = session->operands[index];
    return NULL;
  }
  /* Any bits will do for the packed integers of a product. */
  bool takes_any_bits =
      tensor->dtype == KT_FLOAT32 || (buffer.packing.rank && kt_is_integer(tensor->dtype));
  /* Nor does a GPU slow down for any halves. */
  takes_any_bits |= tensor->dtype == KT_FLOAT16 && !worker->device.driver->uses_host_memory;
  if (takes_any_bits && !may_fail(workload)) c->cold_bytes[index] = size;
  return find_weight(worker, exchange->arena, index, &buffer, c->cold_bytes[index],
                     &argument->memory);
}

static kt_status read_candidate(kt_worker *worker, kt_exchange *exchange, candidate *c) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  c->count = kt_get_count(in);
  in->failed |= !session->vectors || c->count < session->vectors->workload->port_count;
  KT_TRY(kt_check_frame(in));
  c->arguments = KT_NEW(session->arena, kt_argument, c->count);
  c->cold_bytes = KT_NEW(exchange->arena, size_t, c->count);
  for (int i = 0; i < c->count; i++) KT_TRY(read_argument(worker, exchange, i, c));
  for (int left = kt_get_count(in); left > 0 && !in->failed; left--) {
    kt_launch launch = kt_get_launch(worker, in);
    launch.argument_count = c->count, launch.arguments = c->arguments;
    KT_PUSH(session->arena, c->launches, launch);
  }
  return kt_check_frame(in);
}

/* Any candidate may have spoilt the inputs: an earlier one, whose fault this is then not, or this
 * one, for those that are still to be timed. */
static kt_status check(kt_worker *worker, kt_arena *arena, kt_sequence_handle *sequence,
                       kt_timing *timing, const char **fault) {
  kt_session *session = &worker->session;
  bool had_run = session->has_run;
  session->has_run = true;
  KT_TRY(kt_run_and_check(worker, arena, sequence, timing, fault));
  if (!*fault) return NULL;
  KT_TRY(kt_write_inputs(worker, arena));
  session->has_run = false;
  return had_run ? check(worker, arena, sequence, timing, fault) : NULL;
}

/* A sample includes the delay of one launch, whatever its repeats. So that all the loaded
 * candidates bear the same share of that, the first sets the repeats, by a run that is not its slow
 * first. */
static kt_status count_repeats(kt_worker *worker, bool is_long, kt_loaded_candidate *made) {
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
static kt_status repeat(kt_worker *worker, const candidate *c, double seconds,
                        kt_loaded_candidate *made) {
  kt_arena *arena = worker->session.arena;
  bool is_long = seconds > long_gpu_run;
  KT_TRY(count_repeats(worker, is_long, made));
  KT_LIST(kt_launch) launches = {0};
  for (int round = 0; round < made->repeats; round++) {
    kt_argument *own = kt_duplicate(arena, c->arguments, (size_t)c->count * sizeof *own);
    for (int i = 0; i < c->count; i++) {
      if (!c->cold_bytes[i]) continue;
      own[i] = (kt_argument){.memory = &worker->cold_weights,
                             .offset = kt_next_cold_weights(worker, c->cold_bytes[i])};
    }
    for (int k = 0; k < c->launches.count; k++) {
      KT_PUSH(arena, launches, c->launches.items[k]);
      launches.items[launches.count - 1].arguments = own;
    }
  }
  made->launches = launches.count;
  KT_TRY(kt_worker_prepare(worker, arena, launches.items, launches.count, &made->sequence));
  return is_long ? NULL : worker->device.driver->run(made->sequence, NULL);
}

kt_status kt_serve_check(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  candidate c = {0};
  KT_TRY(read_candidate(worker, exchange, &c));
  kt_loaded_candidate made = {.sequence = NULL, .launches = c.launches.count, .repeats = 1};
  KT_TRY(
      kt_worker_prepare(worker, session->arena, c.launches.items, made.launches, &made.sequence));
  kt_timing timing = {0};
  const char *fault;
  KT_TRY(check(worker, exchange->arena, made.sequence, &timing, &fault));
  kt_put_string(&exchange->out, fault ? fault : "");
  kt_put_real(&exchange->out, timing.total);
  if (fault) return NULL;

  for (int i = 0; i < c.count; i++) {
    if (!c.cold_bytes[i]) continue;
    size_t bytes = c.cold_bytes[i],
           room = session->model_bytes + (bytes < LARGE_WEIGHT ? bytes : 0);
    KT_TRY(kt_grow_cold_weights(worker, room > bytes ? room : bytes));
    if (!worker->device.driver->uses_host_memory) continue;
    KT_PUSH(session->arena, made.weights,
            (kt_cold_weight){.argument = &c.arguments[i], .bytes = c.cold_bytes[i]});
  }
  if (!worker->device.driver->uses_host_memory) KT_TRY(repeat(worker, &c, timing.total, &made));
  KT_PUSH(session->arena, session->loaded, made);
  return NULL;
}
