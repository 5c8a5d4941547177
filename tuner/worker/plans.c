/* PLAN: a whole model, on random inputs and with the pool of cold weights for its weights. Plans
 * share their memory, so they can be interleaved without pushing each other out of the caches. */
#include "tuner/worker/worker.h"

typedef struct kt_plan_port {
  const kt_memory *memory;
} kt_plan_port;

static kt_status fill_input(const kt_worker *worker, kt_arena *arena, int port, kt_dtype dtype) {
  const kt_device *device = &worker->device;
  const kt_memory *memory = worker->session.ports.items[port].memory;
  bool is_host_memory = device->driver->uses_host_memory;
  void *contents = is_host_memory ? memory->handle : kt_allocate(arena, memory->size, 1);
  int64_t elements = (int64_t)(memory->size / kt_dtype_size(dtype));
  kt_fill_random(&(kt_random){.state = (uint64_t)port}, dtype, elements, contents);
  if (is_host_memory) return NULL;
  return device->driver->upload(device->handle, memory, (kt_bytes){contents, memory->size});
}

/* The first plan's ports serve them all. `first` is the position of these among them. */
static kt_status read_ports(kt_worker *worker, kt_exchange *exchange, bool are_inputs, int first,
                            int *count) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  *count = kt_get_count(in);
  for (int i = first; i < first + *count; i++) {
    kt_dtype dtype = are_inputs ? kt_get_dtype(in) : KT_FLOAT32;
    size_t size = (size_t)kt_get_integer(in, 0, KT_LARGEST_FRAME);
    in->failed |= i < session->ports.count && session->ports.items[i].memory->size != size;
    KT_TRY(kt_check_frame(in));
    if (i < session->ports.count) continue;
    kt_plan_port port;
    KT_TRY(kt_worker_allocate(worker, session->arena, NULL, size, &port.memory));
    KT_PUSH(session->arena, session->ports, port);
    if (are_inputs) KT_TRY(fill_input(worker, exchange->arena, i, dtype));
  }
  return NULL;
}

/* A plan, as its request gives it. */
typedef struct plan {
  size_t arena_bytes, weight_bytes;
  int inputs, outputs;
  KT_LIST(kt_place) operands; /* of all its steps */
} plan;

static kt_place get_place(const kt_session *session, kt_reader *in, const plan *p) {
  kt_place place = {.region = (kt_region)kt_get_integer(in, KT_IN_INPUT, KT_IN_WEIGHTS)};
  bool is_output = place.region == KT_IN_OUTPUT;
  int count = place.region == KT_IN_INPUT ? p->inputs : is_output ? p->outputs : 1;
  place.index = (int)kt_get_integer(in, 0, count - 1) + (is_output ? p->inputs : 0);
  size_t size = place.region == KT_IN_WEIGHTS ? p->weight_bytes
                : place.region == KT_IN_ARENA || in->failed
                    ? p->arena_bytes
                    : session->ports.items[place.index].memory->size;
  place.offset = (size_t)kt_get_integer(in, 0, (int64_t)size);
  return place;
}

/* For an arena that is too large for one buffer. The request has no sizes, but each tensor has
 * fitted a buffer before, as a candidate's operand. So they are spread over buffers of the largest
 * size, as many as the arena would fill. Two may collide, which costs no time and spoils only
 * values that nobody reads. The buffers follow the ports, and serve all plans as those do. */
static kt_status spread_arena(kt_worker *worker, kt_arena *scratch, const plan *p,
                              kt_argument *arguments) {
  kt_session *session = &worker->session;
  size_t limit = worker->device.largest_allocation;
  int first = p->inputs + p->outputs, count = (int)((p->arena_bytes - 1) / limit + 1), next = 0;
  while (session->ports.count < first + count) {
    kt_plan_port buffer;
    KT_TRY(kt_worker_allocate(worker, session->arena, NULL, limit, &buffer.memory));
    KT_PUSH(session->arena, session->ports, buffer);
  }
  size_t *occupied_by = KT_NEW(scratch, size_t, count); /* each one's tensor, as its offset + 1 */
  for (int i = 0; i < p->operands.count; i++) {
    if (p->operands.items[i].region != KT_IN_ARENA) continue;
    size_t key = p->operands.items[i].offset + 1;
    int buffer = 0;
    while (buffer < count && occupied_by[buffer] != key) buffer++;
    if (buffer == count) occupied_by[buffer = next++ % count] = key;
    arguments[i] = (kt_argument){.memory = session->ports.items[first + buffer].memory};
  }
  return NULL;
}

static kt_status find_arguments(kt_worker *worker, kt_arena *scratch, const plan *p,
                                kt_argument *arguments) {
  kt_session *session = &worker->session;
  size_t limit = worker->device.largest_allocation;
  /* Weights beyond one buffer go round the pool of cold weights again. */
  KT_TRY(kt_cut_weights(scratch, p->weight_bytes, limit, p->operands.items, p->operands.count,
                        &(kt_byte_range_list){0}));
  KT_TRY(kt_grow_cold_weights(worker, p->weight_bytes));
  bool fits = p->arena_bytes <= limit;
  if (fits) KT_TRY(kt_grow_activations(worker, p->arena_bytes));
  for (int i = 0; i < p->operands.count; i++) {
    const kt_place *place = &p->operands.items[i];
    arguments[i] = (kt_argument){.memory = place->region == KT_IN_WEIGHTS ? &worker->cold_weights
                                           : place->region == KT_IN_ARENA
                                               ? session->activations
                                               : session->ports.items[place->index].memory,
                                 .offset = place->offset};
  }
  return fits ? NULL : spread_arena(worker, scratch, p, arguments);
}

kt_status kt_serve_plan(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  plan p = {0};
  p.arena_bytes = (size_t)kt_get_integer(in, 0, KT_LARGEST_FRAME);
  p.weight_bytes = (size_t)kt_get_integer(in, 0, KT_LARGEST_FRAME);
  in->failed |= session->vectors != NULL;
  KT_TRY(read_ports(worker, exchange, true, 0, &p.inputs));
  KT_TRY(read_ports(worker, exchange, false, p.inputs, &p.outputs));

  kt_loaded_candidate made = {.launches = kt_get_count(in), .repeats = 1};
  kt_launch *launches = KT_NEW(session->arena, kt_launch, made.launches);
  for (int i = 0; i < made.launches && !in->failed; i++) {
    launches[i] = kt_get_launch(worker, in);
    launches[i].argument_count = kt_get_count(in);
    for (int j = 0; j < launches[i].argument_count; j++) {
      KT_PUSH(exchange->arena, p.operands, get_place(session, in, &p));
    }
  }
  KT_TRY(kt_check_frame(in));
  kt_argument *arguments = KT_NEW(session->arena, kt_argument, p.operands.count);
  KT_TRY(find_arguments(worker, exchange->arena, &p, arguments));
  for (int i = 0; i < made.launches; arguments += launches[i++].argument_count) {
    launches[i].arguments = arguments;
  }
  KT_TRY(kt_worker_prepare(worker, session->arena, launches, made.launches, &made.sequence));
  KT_PUSH(session->arena, session->loaded, made);
  return NULL;
}
