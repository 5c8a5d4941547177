/* PLAN: a whole model, on random inputs and with the reservoir for its weights. Plans share their
 * memory, so they can take turns without pushing each other out of the caches. */
#include "tuner/worker/worker.h"

typedef struct kt_port {
  const kt_memory *memory;
} kt_port;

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
    void *contents = are_inputs ? kt_allocate(exchange->arena, size, 1) : NULL;
    int64_t elements = (int64_t)(size / kt_dtype_size(dtype));
    if (contents) kt_fill_random(&(kt_random){(uint64_t)i}, dtype, elements, contents);
    kt_port port;
    KT_TRY(kt_hold_memory(worker, session->arena, contents, size, &port.memory));
    KT_PUSH(session->arena, session->ports, port);
  }
  return NULL;
}

static kt_argument get_argument(const kt_worker *worker, kt_reader *in, int inputs, int outputs) {
  const kt_session *session = &worker->session;
  kt_region region = (kt_region)kt_get_integer(in, KT_IN_INPUT, KT_IN_WEIGHTS);
  int ports = region == KT_IN_INPUT ? inputs : region == KT_IN_OUTPUT ? outputs : 1;
  int index = (int)kt_get_integer(in, 0, ports - 1) + (region == KT_IN_OUTPUT ? inputs : 0);
  const kt_memory *memory = region == KT_IN_WEIGHTS ? &worker->reservoir
                            : region == KT_IN_ARENA || in->failed
                                ? session->activations
                                : session->ports.items[index].memory;
  return (kt_argument){memory, (size_t)kt_get_integer(in, 0, (int64_t)memory->size)};
}

kt_status kt_serve_plan(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  size_t arena_bytes = (size_t)kt_get_integer(in, 0, KT_LARGEST_FRAME);
  size_t weight_bytes = (size_t)kt_get_integer(in, 0, KT_LARGEST_FRAME);
  int inputs, outputs;
  in->failed |= session->specimen != NULL;
  KT_TRY(read_ports(worker, exchange, true, 0, &inputs));
  KT_TRY(read_ports(worker, exchange, false, inputs, &outputs));
  KT_TRY(kt_check_frame(in));
  KT_TRY(kt_fill_reservoir(worker, weight_bytes));
  if (!session->activations || session->activations->size < arena_bytes) {
    KT_TRY(kt_hold_memory(worker, session->arena, NULL, arena_bytes, &session->activations));
  }

  kt_contender made = {NULL, kt_get_count(in), 1};
  kt_launch *launches = KT_NEW(session->arena, kt_launch, made.launches);
  for (int i = 0; i < made.launches && !in->failed; i++) {
    launches[i] = kt_get_launch(worker, in);
    int count = launches[i].argument_count = kt_get_count(in);
    kt_argument *arguments = KT_NEW(session->arena, kt_argument, count);
    for (int j = 0; j < count; j++) arguments[j] = get_argument(worker, in, inputs, outputs);
    launches[i].arguments = arguments;
  }
  KT_TRY(kt_check_frame(in));
  KT_TRY(kt_hold_sequence(worker, session->arena, launches, made.launches, &made.sequence));
  KT_PUSH(session->arena, session->contenders, made);
  return NULL;
}
