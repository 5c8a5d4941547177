/* Checking, racing and confirming, and going on when the worker is lost. */
#include "tuner/measure/batch.h"

#include <math.h>

#include "base/clock.h"

enum { MOST_CHALLENGERS = 2, MOST_UNEXPLAINED_LOSSES = 8 };

/* Who goes on, as a ratio to the best: after the checked run, and after the first lap. */
static const double hopeless = 5, behind = 1.2;

/* A challenger may be this much slower than the reference: in the model it may yet be faster. */
static const double close_enough = 1.03;

/* The time spent on each candidate. */
static const double first_lap = 0.4e-3, second_lap = 2e-3, confirmation_seconds = 6e-3;

static int first_lap_rounds(double each) {
  return kt_rounds_within(first_lap, each, kt_least_rounds(each, 2, 0), 7);
}

static int second_lap_rounds(double each) {
  return kt_rounds_within(second_lap, each, kt_least_rounds(each, 3, 0), 15);
}

static int confirmation_rounds(double each) {
  return kt_rounds_within(confirmation_seconds, each, kt_least_rounds(each, 7, 3), 31);
}

/* Candidates are a third slower than the best, and checking one takes a little time too. */
double kt_screening_seconds(double each) {
  return each * (1.5 + 1.3 * (first_lap_rounds(each) + second_lap_rounds(each)));
}

double kt_confirmation_seconds(double each) {
  return each * (1 + MOST_CHALLENGERS) * confirmation_rounds(each);
}

typedef struct steward {
  kt_runner *runner;
  kt_arena *arena;
  kt_measure_batch *measurement;
  kt_candidate *suspect; /* it was being checked when the worker was lost */
} steward;

typedef KT_LIST(kt_sample_series *) series_list;

kt_runnable kt_runnable_of(kt_arena *arena, const kt_batch *batch, const kt_build *build) {
  kt_text buffers = {.arena = arena};
  kt_put_integer(&buffers, build->arguments.count);
  for (int i = 0; i < build->arguments.count; i++) {
    kt_put_buffer(&buffers, &build->arguments.items[i]);
  }
  return (kt_runnable){.schedule = build->schedule,
                       .unit = batch->units.items[build->kernels.items[0].unit],
                       .buffers = {buffers.data, buffers.size},
                       .kernels = {.items = build->kernels.items, .count = build->kernels.count}};
}

static void fail(kt_arena *arena, kt_candidate *candidate, kt_outcome outcome,
                 const char *message) {
  candidate->outcome = outcome;
  candidate->message = kt_printable(arena, message);
  candidate->is_judged = true;
}

static kt_status set_workload(const steward *s) {
  const kt_problem *problem = s->measurement->problem;
  KT_TRY(kt_runner_reset(s->runner, s->arena, problem->threads, s->measurement->model_bytes));
  kt_text request = kt_begin_request(s->arena, KT_WORKLOAD);
  kt_put_string(&request, problem->workload->text);
  kt_put_integer(&request, problem->workload->operand_count + 1);
  for (int i = 0; i <= problem->workload->operand_count; i++) {
    kt_put_integer(&request, problem->layouts[i]);
  }
  return kt_runner_call(s->runner, &request, 120 + problem->workload->flops / 1e6, NULL);
}

/* An OpenCL driver may compile a kernel only when it first runs. */
static double patience_for(const steward *s) {
  const kt_measure_batch *measurement = s->measurement;
  double known = measurement->incumbent < 0
                     ? 0
                     : measurement->candidates.items[measurement->incumbent].first_seconds;
  double seconds = 2 + (known > 0 ? 100 * known : measurement->problem->workload->flops / 1e8);
  if (s->runner->is_emulated) seconds *= 30;
  return seconds + (s->runner->facts.backend == KT_OPENCL ? 60 : 0);
}

static kt_status send_candidate(const steward *s, kt_candidate *candidate, int *entered) {
  int unit;
  kt_status status = kt_runner_unit(s->runner, s->arena, candidate->code.unit, &unit);
  if (status && s->runner->is_up && kt_status_code(status) != KT_INTERRUPTED &&
      kt_status_code(status) != KT_UNAVAILABLE) {
    fail(s->arena, candidate, KT_TRIAL_UNBUILT, kt_status_message(status));
  }
  KT_TRY(status);
  kt_text request = kt_begin_request(s->arena, KT_CHECK);
  kt_append_bytes(&request, candidate->code.buffers.data, candidate->code.buffers.size);
  kt_put_integer(&request, candidate->code.kernels.count);
  for (int i = 0; i < candidate->code.kernels.count; i++) {
    kt_kernel_entry kernel = candidate->code.kernels.items[i];
    kernel.unit = unit;
    kt_put_kernel_entry(&request, &kernel);
  }
  kt_reader reply;
  KT_TRY(kt_runner_call(s->runner, &request, patience_for(s), &reply));
  const char *fault = kt_get_string(&reply);
  candidate->first_seconds = kt_get_timing(s->arena, &reply, 0).total;
  KT_TRY(kt_runner_check(s->runner, &reply));
  if (*fault) {
    fail(s->arena, candidate, KT_TRIAL_WRONG, fault);
  } else {
    candidate->screening = candidate->confirmation = (kt_sample_series){.loaded_id = (*entered)++};
  }
  return NULL;
}

/* A dropped link looks like a crash or a hang, and a GPU's context can be ruined by an earlier
 * kernel or by its driver. A crash bars a schedule for good, so it takes two. */
static kt_status enter(steward *s, kt_candidate *candidate, int *entered) {
  if (candidate->outcome != KT_TRIAL_OK) return NULL;
  double start = kt_now();
  kt_status status = send_candidate(s, candidate, entered);
  candidate->entry_seconds = kt_now() - start;
  kt_code code = kt_status_code(status);
  if (!status || code == KT_INTERRUPTED) return status;
  /* A driver that is too old for the compiler says nothing of the schedule. */
  if (code == KT_UNAVAILABLE && s->runner->is_up) return status;
  const char *message = kt_status_message(status);
  if (!s->runner->is_up) {
    kt_outcome outcome = code == KT_TIMED_OUT ? KT_TRIAL_HUNG : KT_TRIAL_CRASHED;
    s->suspect = candidate;
    if (++candidate->deaths > 1) fail(s->arena, candidate, outcome, message);
  } else if (!candidate->is_judged) {
    fail(s->arena, candidate, KT_TRIAL_UNLAUNCHED, message);
  }
  if (!s->runner->is_up) return status;
  kt_status_free(status);
  return NULL;
}

/* Whether entering one more would leave too little time to race those before it. */
static bool is_too_late(const steward *s, int position) {
  const kt_measure_batch *measurement = s->measurement;
  const kt_candidate *candidates = measurement->candidates.items;
  if (measurement->deadline == 0 ||
      position <= kt_greater(0, kt_greater(measurement->default_index, measurement->incumbent)) ||
      (s->suspect && s->suspect >= &candidates[position])) {
    return false;
  }
  double needed =
      candidates[position - 1].entry_seconds + kt_confirmation_seconds(candidates[0].first_seconds);
  for (int i = 0; i < position; i++) {
    needed += first_lap_rounds(candidates[0].first_seconds) * candidates[i].first_seconds;
  }
  return kt_now() + needed > measurement->deadline;
}

static kt_status enter_all(steward *s) {
  kt_measure_batch *measurement = s->measurement;
  kt_candidate *first = s->suspect;
  int entered = 0;
  if (first) KT_TRY(enter(s, first, &entered));
  for (int i = 0; i < measurement->candidates.count; i++) {
    if (is_too_late(s, i)) {
      measurement->candidates.count = i;
    } else if (&measurement->candidates.items[i] != first) {
      KT_TRY(enter(s, &measurement->candidates.items[i], &entered));
    }
  }
  return NULL;
}

static bool runs(const kt_measure_batch *measurement, int position) {
  return position >= 0 && measurement->candidates.items[position].outcome == KT_TRIAL_OK;
}

static double pace_of(const steward *s) {
  const kt_candidate *reference = &s->measurement->candidates.items[s->measurement->reference];
  return reference->screening.totals.count ? kt_median(s->arena, reference->screening.totals)
                                           : reference->first_seconds;
}

/* Times the reference and the new candidates whose ratios are within `margin` of the best. */
static kt_status run_lap(const steward *s, double margin, int (*rounds_of)(double each)) {
  kt_measure_batch *measurement = s->measurement;
  kt_candidate *candidates = measurement->candidates.items,
               *reference = &candidates[measurement->reference];
  double best = 1, total = 0;
  for (int i = 0; i < measurement->candidates.count; i++) {
    if (runs(measurement, i) && candidates[i].is_new) best = fmin(best, candidates[i].ratio);
  }
  series_list rivals = {0};
  int lap = reference->screening.totals.count;
  for (int i = 0; i < measurement->candidates.count; i++) {
    bool stays = runs(measurement, i) && candidates[i].is_new &&
                 candidates[i].screening.totals.count == lap &&
                 candidates[i].ratio <= best * margin;
    if (!stays && i != measurement->reference) continue;
    KT_PUSH(s->arena, rivals, &candidates[i].screening);
    total += candidates[i].first_seconds;
  }
  if (rivals.count == 1 && lap > 0) return NULL;
  int rounds = rounds_of(pace_of(s));
  if (!rounds) return NULL;
  KT_TRY(kt_time_interleaved(s->runner, s->arena, rivals.items, rivals.count, rounds, total, NULL));
  for (int i = 0; i < measurement->candidates.count; i++) {
    if (!runs(measurement, i) || !candidates[i].screening.totals.count) continue;
    candidates[i].ratio =
        kt_paired_ratio(s->arena, candidates[i].screening.totals, reference->screening.totals);
  }
  return NULL;
}

static kt_status screening(const steward *s) {
  kt_measure_batch *measurement = s->measurement;
  kt_candidate *candidates = measurement->candidates.items;
  for (int i = 0; i < measurement->candidates.count; i++) {
    candidates[i].ratio =
        candidates[i].first_seconds / candidates[measurement->reference].first_seconds;
  }
  /* A first run also pays for page faults and wakes threads, which matters only if it is short. */
  double pace = candidates[measurement->reference].first_seconds;
  KT_TRY(run_lap(s, hopeless + 20e-3 / pace, first_lap_rounds));
  KT_TRY(run_lap(s, behind, second_lap_rounds));
  for (int i = 0; i < measurement->candidates.count; i++) {
    if (!runs(measurement, i) || !candidates[i].is_new) continue;
    if (!candidates[i].screening.totals.count) {
      KT_PUSH(s->arena, candidates[i].screening.totals, candidates[i].first_seconds);
    }
    candidates[i].is_judged = true;
  }
  return NULL;
}

static kt_status confirm(const steward *s) {
  kt_measure_batch *measurement = s->measurement;
  kt_candidate *candidates = measurement->candidates.items;
  bool *is_in = KT_NEW(s->arena, bool, measurement->candidates.count);
  is_in[measurement->reference] = true;
  if (runs(measurement, measurement->default_index)) is_in[measurement->default_index] = true;
  int challengers = 0;
  for (; challengers < MOST_CHALLENGERS; challengers++) {
    int next = -1;
    for (int i = 0; i < measurement->candidates.count; i++) {
      if (is_in[i] || !runs(measurement, i) || candidates[i].ratio > close_enough) continue;
      if (next < 0 || candidates[i].ratio < candidates[next].ratio) next = i;
    }
    if (next < 0) break;
    is_in[next] = true;
  }
  /* A long default can wait for the confirmation that its first challengers bring. */
  bool can_wait = measurement->candidates.count == 1 && !second_lap_rounds(pace_of(s));
  if (!challengers && (!measurement->needs_confirmation || can_wait)) return NULL;
  series_list rivals = {0};
  for (int i = 0; i < measurement->candidates.count; i++) {
    if (is_in[i]) KT_PUSH(s->arena, rivals, &candidates[i].confirmation);
  }
  double each = pace_of(s);
  return kt_time_interleaved(s->runner, s->arena, rivals.items, rivals.count,
                             confirmation_rounds(each), each * rivals.count,
                             &measurement->is_sound);
}

static kt_status attempt(steward *s) {
  kt_measure_batch *measurement = s->measurement;
  KT_TRY(set_workload(s));
  KT_TRY(enter_all(s));
  measurement->reference = runs(measurement, measurement->incumbent) ? measurement->incumbent : -1;
  for (int i = 0; measurement->reference < 0 && i < measurement->candidates.count; i++) {
    if (runs(measurement, i)) measurement->reference = i;
  }
  if (measurement->reference < 0) return NULL;
  KT_TRY(screening(s));
  return confirm(s);
}

static int count_failures(const kt_measure_batch *measurement) {
  int count = 0;
  for (int i = 0; i < measurement->candidates.count; i++) count += !runs(measurement, i);
  return count;
}

kt_status kt_measure(kt_runner *runner, kt_arena *arena, kt_measure_batch *measurement) {
  steward s = {.runner = runner, .arena = arena, .measurement = measurement};
  measurement->reference = -1, measurement->is_sound = true;
  for (int losses = 0;;) {
    KT_TRY(kt_runner_restart(runner, arena));
    int failures = count_failures(measurement);
    kt_status status = attempt(&s);
    if (!status || runner->is_up || kt_status_code(status) == KT_INTERRUPTED) return status;
    losses = count_failures(measurement) > failures ? 0 : losses + 1;
    if (losses > MOST_UNEXPLAINED_LOSSES) return status;
    kt_tell(&runner->options.listener, KT_DETAIL, "%s; starting it again",
            kt_status_message(status));
    kt_status_free(status);
    for (int i = 0; i < measurement->candidates.count; i++) {
      kt_candidate *candidate = &measurement->candidates.items[i];
      candidate->is_judged = candidate->outcome != KT_TRIAL_OK;
      candidate->screening = candidate->confirmation = (kt_sample_series){0};
    }
  }
}
