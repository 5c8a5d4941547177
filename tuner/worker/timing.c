/* TIME: loaded candidates are interleaved, so that whatever slows the machine slows them alike. */
#include "base/clock.h"
#include "runtime/cpu/affinity.h"
#include "tuner/worker/worker.h"

enum { CACHE_LINE = 64, BEYOND_CACHES = 128 << 20 };

void kt_put_timing(kt_text *out, const kt_timing *timing, int launches) {
  kt_put_real(out, timing->total);
  if (!timing->launches) return;
  kt_put_integer(out, launches);
  for (int i = 0; i < launches; i++) kt_put_real(out, timing->launches[i]);
}

/* In a model each thread has just written its part of the inputs, and holds that part alone. It
 * will read its part of the outputs next, so a kernel that divides them otherwise pays for that. */
static void rewrite_activations(const kt_session *session) {
  const kt_workload *workload = session->vectors->workload;
  const cpu_set_t *cores = kt_cores_for(session->threads);
#pragma omp parallel num_threads(session->threads) if (session->threads > 1)
  {
    cpu_set_t before;
    bool is_pinned = cores && kt_pin_thread(cores, &before);
    int ports = session->threads > 1 ? workload->port_count : workload->operand_count;
    for (int i = ports - 1; i >= 0; i--) {
      const kt_tensor *tensor = &workload->tensors[kt_port_position(workload, i)];
      if (tensor->role == KT_WEIGHT) continue;
      size_t size = kt_tensor_bytes(tensor->dtype, &tensor->shape);
      if (size > BEYOND_CACHES) continue;
      const kt_argument *port = &session->operands[i];
      volatile char *bytes = (char *)port->memory->handle + port->offset;
#pragma omp for schedule(static) nowait
      for (size_t at = 0; at < size; at += CACHE_LINE) bytes[at] = bytes[at];
    }
    if (is_pinned) kt_unpin_thread(&before);
  }
}

static kt_status take_sample(kt_worker *worker, const kt_loaded_candidate *candidate,
                             kt_timing *timing) {
  const kt_session *session = &worker->session;
  for (int i = 0; i < candidate->weights.count; i++) {
    const kt_cold_weight *weight = &candidate->weights.items[i];
    *weight->argument = (kt_argument){.memory = &worker->cold_weights,
                                      .offset = kt_next_cold_weights(worker, weight->bytes)};
  }
  if (session->vectors && worker->device.driver->uses_host_memory) rewrite_activations(session);
  kt_status status = worker->device.driver->run(candidate->sequence, timing);
  timing->total /= candidate->repeats;
  if (session->vectors || kt_status_code(status) != KT_INVALID) return status;
  /* A plan's weights are not real, so an index among them may be out of range. */
  kt_status_free(status);
  return NULL;
}

kt_status kt_serve_time(kt_worker *worker, kt_exchange *exchange) {
  const kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  int rounds = (int)kt_get_integer(in, 1, KT_MOST_ROUNDS);
  bool by_launch = kt_get_integer(in, 0, 1);
  int count = kt_get_count(in), *chosen = KT_NEW(exchange->arena, int, count);
  for (int i = 0; i < count; i++) {
    chosen[i] = (int)kt_get_integer(in, 0, session->loaded.count - 1);
  }
  KT_TRY(kt_check_frame(in));
  kt_timing *timings = KT_NEW(exchange->arena, kt_timing, count);
  for (int i = 0; by_launch && i < count; i++) {
    timings[i].launches =
        KT_NEW(exchange->arena, double, session->loaded.items[chosen[i]].launches);
  }
  double start = kt_now(), used = kt_read_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (int round = 0; round < rounds; round++) {
    /* Each round starts one further on, so that no loaded candidate always goes first. */
    for (int step = 0; step < count; step++) {
      int i = (step + round) % count;
      KT_TRY(take_sample(worker, &session->loaded.items[chosen[i]], &timings[i]));
    }
    for (int i = 0; i < count; i++) {
      kt_put_timing(&exchange->out, &timings[i], session->loaded.items[chosen[i]].launches);
    }
  }
  /* Threads spin while they wait for each other, so any time that they lack went to other work. */
  double cores = (double)kt_lesser(session->threads, worker->device.facts.cores);
  double share = (kt_read_clock(CLOCK_PROCESS_CPUTIME_ID) - used) / ((kt_now() - start) * cores);
  kt_put_real(&exchange->out, worker->device.facts.backend == KT_CPU ? share : 1);
  return NULL;
}
