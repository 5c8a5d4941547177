/* TIME: loaded candidates are interleaved, so that whatever slows the machine slows them alike. */
#include <math.h>
#include <omp.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "runtime/cpu/affinity.h"
#include "tuner/worker/worker.h"

enum { CACHE_LINE = 64, BEYOND_CACHES = 128 << 20 };

/* Empirical: the rest of that wait hides under the later kernel's arithmetic. */
#define UNHIDDEN_SHARING 0.5

void kt_put_timing(kt_text *out, const kt_timing *timing, int launches) {
  kt_put_real(out, timing->total);
  if (!timing->launches) return;
  kt_put_integer(out, launches);
  for (int i = 0; i < launches; i++) kt_put_real(out, timing->launches[i]);
}

/* A thread's part of a tensor is a run of its positions, with all their channels. */
static void rewrite_part(const kt_session *session, int port, int thread, int threads) {
  const kt_tensor *tensor = kt_whole_operand(session->vectors, port);
  int64_t size = (int64_t)kt_tensor_bytes(tensor->dtype, &tensor->shape);
  if (tensor->role == KT_WEIGHT || size > BEYOND_CACHES) return;
  kt_layout layout = session->vectors->layouts[port];
  bool has_planes = layout > KT_CHANNELS_LAST && tensor->shape.dims[0] == 1;
  int64_t planes = has_planes ? tensor->shape.dims[1] / layout : 1, each = size / planes;
  const kt_argument *argument = &session->operands[port];
  volatile char *plane = (char *)argument->memory->handle + argument->offset;
  for (int64_t i = 0; i < planes; i++, plane += each) {
    int64_t end = each * (thread + 1) / threads;
    for (int64_t at = each * thread / threads; at < end; at += CACHE_LINE) plane[at] = plane[at];
  }
}

/* Leaves each thread's part of the first `ports` ports in its caches, and in no other's. Returns
 * the time that the threads took on average. */
static double rewrite_ports(const kt_session *session, int ports) {
  const cpu_set_t *cores = kt_cores_for(session->threads);
  double seconds = 0;
#pragma omp parallel num_threads(session->threads) if (session->threads > 1) reduction(+ : seconds)
  {
    cpu_set_t before;
    bool is_pinned = cores && kt_pin_thread(cores, &before);
    double start = kt_now();
    for (int port = ports - 1; port >= 0; port--)
      rewrite_part(session, port, omp_get_thread_num(), omp_get_num_threads());
    atomic_thread_fence(memory_order_seq_cst);
    seconds = (kt_now() - start) / omp_get_num_threads();
    if (is_pinned) kt_unpin_thread(&before);
  }
  return seconds;
}

/* A line that another core has read is slow to write again. In a model that delays whichever kernel
 * next uses the memory, so it is charged to the one that shared the line. */
static double sharing_seconds(const kt_session *session) {
  int inputs = session->vectors->workload->operand_count;
  double shared = rewrite_ports(session, inputs), owned = rewrite_ports(session, inputs);
  return UNHIDDEN_SHARING * fmax(0, shared - owned);
}

static kt_status take_sample(kt_worker *worker, kt_loaded_candidate *candidate, kt_timing *timing) {
  const kt_session *session = &worker->session;
  for (int i = 0; i < candidate->weights.count; i++) {
    const kt_cold_weight *weight = &candidate->weights.items[i];
    *weight->argument = (kt_argument){.memory = &worker->cold_weights,
                                      .offset = kt_next_cold_weights(worker, weight->bytes)};
  }
  /* In a model each thread has just written its part of the inputs. It will read its part of the
   * outputs next, so a kernel that divides them otherwise pays for that. */
  bool is_on_host = session->vectors && worker->device.driver->uses_host_memory;
  if (is_on_host) {
    const kt_workload *workload = session->vectors->workload;
    rewrite_ports(session, session->threads > 1 ? workload->port_count : workload->operand_count);
  }
  if (candidate->is_short_plan)
    kt_status_free(worker->device.driver->run(candidate->sequence, NULL));
  kt_status status = worker->device.driver->run(candidate->sequence, timing);
  candidate->is_short_plan = !session->vectors && worker->device.driver->uses_host_memory &&
                             timing->total < KT_SHORT_PLAN_SECONDS;
  timing->total /= candidate->repeats;
  if (is_on_host && session->threads > 1) timing->total += sharing_seconds(session);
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
