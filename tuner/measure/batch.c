/* Checking, screening and confirming, and going on when the worker is lost. */
#include "tuner/measure/batch.h"

#include <math.h>

#include "base/clock.h"

enum { MOST_TO_CONFIRM = 2, MOST_UNEXPLAINED_LOSSES = 8 };

/* The greatest ratio to the best with which a candidate gets each pass of screening. */
static const double first_pass_cutoff = 5, second_pass_cutoff = 1.2;

/* One this much slower than the reference is still confirmed: in the model it may be faster. */
static const double confirmation_cutoff = 1.03;

/* The same for the one that the estimate prefers, which allows for caches as cold as a model's. */
static const double estimated_cutoff = 1.1;

/* The time spent on each candidate. */
static const double first_pass_seconds = 0.4e-3, second_pass_seconds = 2e-3,
                    confirmation_seconds = 6e-3;

static int first_pass_rounds(double each) {
  return kt_rounds_within(first_pass_seconds, each, kt_least_rounds(each, 2, 0), 7);
}

static int second_pass_rounds(double each) {
  return kt_rounds_within(second_pass_seconds, each, kt_least_rounds(each, 3, 0), 15);
}

static int confirmation_rounds(double each) {
  return kt_rounds_within(confirmation_seconds, each, kt_least_rounds(each, 7, 3), 31);
}

/* Candidates are a third slower than the best, and checking one takes a little time too. */
double kt_screening_seconds(double each) {
  return each * (1.5 + 1.3 * (first_pass_rounds(each) + second_pass_rounds(each)));
}

double kt_confirmation_seconds(double each) {
  return each * (1 + MOST_TO_CONFIRM) * confirmation_rounds(each);
}

typedef struct batch_state {
  kt_runner *runner;
  kt_arena *arena;
  kt_measure_batch *batch;
  kt_candidate *suspect; /* it was being checked when the worker was lost */
} batch_state;

typedef KT_LIST(kt_sample_series *) series_list;

kt_runnable kt_runnable_of(const kt_batch *built, const kt_build *build) {
  return (kt_runnable){
      .schedule = build->schedule,
      .unit = built->units.items[build->kernels.items[0].unit],
      .arguments = {.items = build->arguments.items, .count = build->arguments.count},
      .kernels = {.items = build->kernels.items, .count = build->kernels.count}};
}

static void fail(kt_arena *arena, kt_candidate *candidate, kt_outcome outcome,
                 const char *message) {
  candidate->outcome = outcome;
  candidate->message = kt_printable(arena, message);
  candidate->has_result = true;
}

static kt_status set_workload(const batch_state *s) {
  const kt_problem *problem = s->batch->problem;
  KT_TRY(kt_runner_reset(s->runner, s->arena, problem->threads, s->batch->model_bytes));
  kt_text request = kt_begin_request(s->arena, KT_WORKLOAD);
  kt_put_string(&request, problem->workload->text);
  kt_put_integer(&request, problem->workload->port_count);
  for (int i = 0; i < problem->workload->port_count; i++) {
    kt_put_integer(&request, problem->layouts[i]);
  }
  kt_put_integer(&request, kt_may_round_factors(problem));
  return kt_runner_call(s->runner, &request, 120 + problem->workload->flops / 1e6, NULL);
}

/* An OpenCL driver may compile a kernel only when it first runs. */
static double check_timeout(const batch_state *s) {
  const kt_measure_batch *batch = s->batch;
  double known = batch->incumbent < 0 ? 0 : batch->candidates.items[batch->incumbent].first_seconds;
  double seconds = 2 + (known > 0 ? 100 * known : batch->problem->workload->flops / 1e8);
  if (s->runner->is_emulated) seconds *= 30;
  return seconds + (s->runner->facts.backend == KT_OPENCL ? 60 : 0);
}

static kt_status send_candidate(const batch_state *s, kt_candidate *candidate, int *loaded) {
  int unit;
  kt_status status = kt_runner_unit(s->runner, s->arena, candidate->code.unit, &unit);
  if (status && s->runner->is_up && kt_status_code(status) != KT_INTERRUPTED &&
      kt_status_code(status) != KT_UNAVAILABLE) {
    fail(s->arena, candidate, KT_TRIAL_UNBUILT, kt_status_message(status));
  }
  KT_TRY(status);
  kt_text request = kt_begin_request(s->arena, KT_CHECK);
  kt_put_integer(&request, candidate->code.arguments.count);
  for (int i = 0; i < candidate->code.arguments.count; i++)
    kt_put_buffer(&request, &candidate->code.arguments.items[i]);
  kt_put_integer(&request, candidate->code.kernels.count);
  for (int i = 0; i < candidate->code.kernels.count; i++) {
    kt_kernel_entry kernel = candidate->code.kernels.items[i];
    kernel.unit = unit;
    kt_put_kernel_entry(&request, &kernel);
  }
  kt_reader reply;
  KT_TRY(kt_runner_call(s->runner, &request, check_timeout(s), &reply));
  const char *fault = kt_get_string(&reply);
  candidate->first_seconds = kt_get_timing(s->arena, &reply, 0).total;
  KT_TRY(kt_runner_check(s->runner, &reply));
  if (*fault) {
    fail(s->arena, candidate, KT_TRIAL_WRONG, fault);
  } else {
    candidate->screening = candidate->confirmation = (kt_sample_series){.loaded_id = (*loaded)++};
  }
  return NULL;
}

/* A dropped connection looks like a crash or a hang, and a GPU's context can be ruined by an
 * earlier kernel or by its driver. A crash bars a schedule for good, so it takes two. */
static kt_status check(batch_state *s, kt_candidate *candidate, int *loaded) {
  if (candidate->outcome != KT_TRIAL_OK) return NULL;
  double start = kt_now();
  kt_status status = send_candidate(s, candidate, loaded);
  candidate->load_seconds = kt_now() - start;
  kt_code code = kt_status_code(status);
  if (!status || code == KT_INTERRUPTED) return status;
  /* A driver that is too old for the compiler says nothing of the schedule. */
  if (code == KT_UNAVAILABLE && s->runner->is_up) return status;
  const char *message = kt_status_message(status);
  if (!s->runner->is_up) {
    kt_outcome outcome = code == KT_TIMED_OUT ? KT_TRIAL_HUNG : KT_TRIAL_CRASHED;
    s->suspect = candidate;
    if (++candidate->lost_workers > 1) fail(s->arena, candidate, outcome, message);
  } else if (!candidate->has_result) {
    fail(s->arena, candidate, KT_TRIAL_UNLAUNCHED, message);
  }
  if (!s->runner->is_up) return status;
  kt_status_free(status);
  return NULL;
}

/* Whether checking one more would leave too little time to screen those before it. */
static bool is_too_late(const batch_state *s, int position) {
  const kt_measure_batch *batch = s->batch;
  const kt_candidate *candidates = batch->candidates.items;
  if (batch->deadline == 0 ||
      position <= kt_greater(0, kt_greater(batch->default_index, batch->incumbent)) ||
      (s->suspect && s->suspect >= &candidates[position])) {
    return false;
  }
  double needed =
      candidates[position - 1].load_seconds + kt_confirmation_seconds(candidates[0].first_seconds);
  for (int i = 0; i < position; i++) {
    needed += first_pass_rounds(candidates[0].first_seconds) * candidates[i].first_seconds;
  }
  return kt_now() + needed > batch->deadline;
}

static kt_status check_all(batch_state *s) {
  kt_measure_batch *batch = s->batch;
  kt_candidate *first = s->suspect;
  int loaded = 0;
  if (first) KT_TRY(check(s, first, &loaded));
  for (int i = 0; i < batch->candidates.count; i++) {
    if (is_too_late(s, i)) {
      batch->candidates.count = i;
    } else if (&batch->candidates.items[i] != first) {
      KT_TRY(check(s, &batch->candidates.items[i], &loaded));
    }
  }
  return NULL;
}

static bool is_ok(const kt_measure_batch *batch, int position) {
  return position >= 0 && batch->candidates.items[position].outcome == KT_TRIAL_OK;
}

static double reference_seconds(const batch_state *s) {
  const kt_candidate *reference = &s->batch->candidates.items[s->batch->reference];
  return reference->screening.totals.count ? kt_median(s->arena, reference->screening.totals)
                                           : reference->first_seconds;
}

/* Times the reference and the new candidates whose ratios are within `margin` of the best. */
static kt_status screening_pass(const batch_state *s, double margin,
                                int (*rounds_of)(double each)) {
  kt_measure_batch *batch = s->batch;
  kt_candidate *candidates = batch->candidates.items, *reference = &candidates[batch->reference];
  double best = 1, total = 0;
  for (int i = 0; i < batch->candidates.count; i++) {
    if (is_ok(batch, i) && candidates[i].is_new) best = fmin(best, candidates[i].ratio);
  }
  series_list series = {0};
  int rounds_so_far = reference->screening.totals.count;
  for (int i = 0; i < batch->candidates.count; i++) {
    bool stays = is_ok(batch, i) && candidates[i].is_new &&
                 candidates[i].screening.totals.count == rounds_so_far &&
                 candidates[i].ratio <= best * margin;
    if (!stays && i != batch->reference) continue;
    KT_PUSH(s->arena, series, &candidates[i].screening);
    total += candidates[i].first_seconds;
  }
  if (series.count == 1 && rounds_so_far > 0) return NULL;
  int rounds = rounds_of(reference_seconds(s));
  if (!rounds) return NULL;
  KT_TRY(kt_time_interleaved(s->runner, s->arena, series.items, series.count, rounds, total, NULL));
  for (int i = 0; i < batch->candidates.count; i++) {
    if (!is_ok(batch, i) || !candidates[i].screening.totals.count) continue;
    candidates[i].ratio =
        kt_paired_ratio(s->arena, candidates[i].screening.totals, reference->screening.totals);
  }
  return NULL;
}

static kt_status screen(const batch_state *s) {
  kt_measure_batch *batch = s->batch;
  kt_candidate *candidates = batch->candidates.items;
  double fastest = INFINITY;
  for (int i = 0; i < batch->candidates.count; i++) {
    candidates[i].ratio = candidates[i].first_seconds / candidates[batch->reference].first_seconds;
    if (is_ok(batch, i)) fastest = fmin(fastest, candidates[i].first_seconds);
  }
  /* A first run may also pay for page faults and wake threads, which matters only if it is short.
   */
  KT_TRY(screening_pass(s, first_pass_cutoff + 20e-3 / fastest, first_pass_rounds));
  KT_TRY(screening_pass(s, second_pass_cutoff, second_pass_rounds));
  for (int i = 0; i < batch->candidates.count; i++) {
    if (!is_ok(batch, i) || !candidates[i].is_new) continue;
    if (!candidates[i].screening.totals.count) {
      KT_PUSH(s->arena, candidates[i].screening.totals, candidates[i].first_seconds);
    }
    candidates[i].has_result = true;
  }
  return NULL;
}

/* Of those that are not yet in: the best by the estimate, if that beats the reference; or -1. */
static int best_estimated(const kt_measure_batch *batch, const bool *is_in) {
  const kt_candidate *candidates = batch->candidates.items;
  double least = kt_estimate(&candidates[batch->reference].code.schedule);
  int best = -1;
  for (int i = 0; i < batch->candidates.count; i++) {
    if (is_in[i] || !is_ok(batch, i) || candidates[i].ratio > estimated_cutoff) continue;
    double seconds = kt_estimate(&candidates[i].code.schedule);
    if (seconds < least) least = seconds, best = i;
  }
  return best;
}

static kt_status confirm(const batch_state *s) {
  kt_measure_batch *batch = s->batch;
  kt_candidate *candidates = batch->candidates.items;
  bool *is_in = KT_NEW(s->arena, bool, batch->candidates.count);
  is_in[batch->reference] = true;
  if (is_ok(batch, batch->default_index)) is_in[batch->default_index] = true;
  int chosen = 0;
  for (; chosen < MOST_TO_CONFIRM; chosen++) {
    int next = -1;
    for (int i = 0; i < batch->candidates.count; i++) {
      if (is_in[i] || !is_ok(batch, i) || candidates[i].ratio > confirmation_cutoff) continue;
      if (next < 0 || candidates[i].ratio < candidates[next].ratio) next = i;
    }
    if (next < 0) break;
    is_in[next] = true;
  }
  int estimated = second_pass_rounds(reference_seconds(s)) ? best_estimated(batch, is_in) : -1;
  if (estimated >= 0) is_in[estimated] = true, chosen++;
  /* A long default can wait for the confirmation that its first fast candidates bring. */
  bool can_wait = batch->candidates.count == 1 && !second_pass_rounds(reference_seconds(s));
  if (!chosen && (!batch->needs_confirmation || can_wait)) return NULL;
  series_list series = {0};
  for (int i = 0; i < batch->candidates.count; i++) {
    if (is_in[i]) KT_PUSH(s->arena, series, &candidates[i].confirmation);
  }
  double each = reference_seconds(s);
  return kt_time_interleaved(s->runner, s->arena, series.items, series.count,
                             confirmation_rounds(each), each * series.count, &batch->is_reliable);
}

static kt_status measure_once(batch_state *s) {
  kt_measure_batch *batch = s->batch;
  KT_TRY(set_workload(s));
  KT_TRY(check_all(s));
  batch->reference = is_ok(batch, batch->incumbent) ? batch->incumbent : -1;
  for (int i = 0; batch->reference < 0 && i < batch->candidates.count; i++) {
    if (is_ok(batch, i)) batch->reference = i;
  }
  if (batch->reference < 0) return NULL;
  KT_TRY(screen(s));
  return confirm(s);
}

static int count_failures(const kt_measure_batch *batch) {
  int count = 0;
  for (int i = 0; i < batch->candidates.count; i++) count += !is_ok(batch, i);
  return count;
}

kt_status kt_measure(kt_runner *runner, kt_arena *arena, kt_measure_batch *batch) {
  batch_state s = {.runner = runner, .arena = arena, .batch = batch};
  batch->reference = -1, batch->is_reliable = true;
  for (int losses = 0;;) {
    KT_TRY(kt_runner_restart(runner, arena));
    int failures = count_failures(batch);
    kt_status status = measure_once(&s);
    if (!status || runner->is_up || kt_status_code(status) == KT_INTERRUPTED) return status;
    losses = count_failures(batch) > failures ? 0 : losses + 1;
    if (losses > MOST_UNEXPLAINED_LOSSES) return status;
    kt_tell(&runner->options.listener, KT_DETAIL, "%s; starting it again",
            kt_status_message(status));
    kt_status_free(status);
    for (int i = 0; i < batch->candidates.count; i++) {
      kt_candidate *candidate = &batch->candidates.items[i];
      candidate->has_result = candidate->outcome != KT_TRIAL_OK;
      candidate->screening = candidate->confirmation = (kt_sample_series){0};
    }
  }
}
