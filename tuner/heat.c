/* Checking, racing and confirming, and going on when the worker is lost. */
#include "tuner/heat.h"

#include <math.h>

#include "base/clock.h"

enum { MOST_CHALLENGERS = 2, MOST_UNEXPLAINED_LOSSES = 8 };

/* Who goes on, as a ratio to the best: after the checked run, and after the first lap. */
static const double hopeless = 5, behind = 1.2;

/* A challenger may be this much slower than the pacer: in the model it may yet be faster. */
static const double close_enough = 1.03;

/* The time spent on each entrant. */
static const double first_lap = 0.4e-3, second_lap = 2e-3, contest_seconds = 6e-3;

static int first_lap_rounds(double each) {
  return kt_rounds_within(first_lap, each, kt_least_rounds(each, 2, 0), 7);
}

static int second_lap_rounds(double each) {
  return kt_rounds_within(second_lap, each, kt_least_rounds(each, 3, 0), 15);
}

static int contest_rounds(double each) {
  return kt_rounds_within(contest_seconds, each, kt_least_rounds(each, 7, 3), 31);
}

/* Candidates are a third slower than the best, and checking one takes a little time too. */
double kt_entrant_seconds(double each) {
  return each * (1.5 + 1.3 * (first_lap_rounds(each) + second_lap_rounds(each)));
}

double kt_contest_seconds(double each) {
  return each * (1 + MOST_CHALLENGERS) * contest_rounds(each);
}

typedef struct steward {
  kt_link *link;
  kt_arena *arena;
  kt_heat *heat;
  kt_entrant *suspect; /* it was being checked when the worker was lost */
} steward;

typedef KT_LIST(kt_rival *) rival_list;

kt_runnable kt_runnable_of(kt_arena *arena, const kt_batch *batch, const kt_build *build) {
  kt_text buffers = {arena};
  kt_put_integer(&buffers, build->arguments.count);
  for (int i = 0; i < build->arguments.count; i++) {
    kt_put_buffer(&buffers, &build->arguments.items[i]);
  }
  return (kt_runnable){build->schedule,
                       batch->units.items[build->kernels.items[0].unit],
                       {buffers.data, buffers.size},
                       {build->kernels.items, build->kernels.count}};
}

static void fail(kt_arena *arena, kt_entrant *entrant, kt_outcome outcome, const char *message) {
  entrant->outcome = outcome;
  entrant->message = kt_printable(arena, message);
  entrant->is_judged = true;
}

static kt_status set_subject(const steward *s) {
  const kt_problem *problem = s->heat->problem;
  KT_TRY(kt_link_reset(s->link, s->arena, problem->threads, s->heat->model_bytes));
  kt_text request = kt_begin_request(s->arena, KT_SUBJECT);
  kt_put_string(&request, problem->workload->text);
  kt_put_integer(&request, problem->workload->operand_count + 1);
  for (int i = 0; i <= problem->workload->operand_count; i++) {
    kt_put_integer(&request, problem->layouts[i]);
  }
  return kt_link_call(s->link, &request, 120 + problem->workload->flops / 1e6, NULL);
}

/* An OpenCL driver may compile a kernel only when it first runs. */
static double patience_for(const steward *s) {
  const kt_heat *heat = s->heat;
  double known = heat->incumbent < 0 ? 0 : heat->entrants.items[heat->incumbent].first_seconds;
  double seconds = 2 + (known > 0 ? 100 * known : heat->problem->workload->flops / 1e8);
  if (s->link->is_emulated) seconds *= 30;
  return seconds + (s->link->facts.backend == KT_OPENCL ? 60 : 0);
}

static kt_status send_entrant(const steward *s, kt_entrant *entrant, int *entered) {
  int unit;
  kt_status status = kt_link_unit(s->link, s->arena, entrant->code.unit, &unit);
  if (status && s->link->is_up && kt_status_code(status) != KT_INTERRUPTED &&
      kt_status_code(status) != KT_UNAVAILABLE) {
    fail(s->arena, entrant, KT_TRIAL_UNBUILT, kt_status_message(status));
  }
  KT_TRY(status);
  kt_text request = kt_begin_request(s->arena, KT_ENTER);
  kt_append_bytes(&request, entrant->code.buffers.data, entrant->code.buffers.size);
  kt_put_integer(&request, entrant->code.kernels.count);
  for (int i = 0; i < entrant->code.kernels.count; i++) {
    kt_kernel_entry kernel = entrant->code.kernels.items[i];
    kernel.unit = unit;
    kt_put_kernel_entry(&request, &kernel);
  }
  kt_reader reply;
  KT_TRY(kt_link_call(s->link, &request, patience_for(s), &reply));
  const char *fault = kt_get_string(&reply);
  entrant->first_seconds = kt_get_timing(s->arena, &reply, 0).total;
  KT_TRY(kt_link_check(s->link, &reply));
  if (*fault) {
    fail(s->arena, entrant, KT_TRIAL_WRONG, fault);
  } else {
    entrant->race = entrant->contest = (kt_rival){(*entered)++};
  }
  return NULL;
}

/* A dropped link looks like a crash or a hang, and a GPU's context can be ruined by an earlier
 * kernel or by its driver. A crash bars a schedule for good, so it takes two. */
static kt_status enter(steward *s, kt_entrant *entrant, int *entered) {
  if (entrant->outcome != KT_TRIAL_OK) return NULL;
  double start = kt_now();
  kt_status status = send_entrant(s, entrant, entered);
  entrant->entry_seconds = kt_now() - start;
  kt_code code = kt_status_code(status);
  if (!status || code == KT_INTERRUPTED) return status;
  /* A driver that is too old for the compiler says nothing of the schedule. */
  if (code == KT_UNAVAILABLE && s->link->is_up) return status;
  const char *message = kt_status_message(status);
  if (!s->link->is_up) {
    kt_outcome outcome = code == KT_TIMED_OUT ? KT_TRIAL_HUNG : KT_TRIAL_CRASHED;
    s->suspect = entrant;
    if (++entrant->deaths > 1) fail(s->arena, entrant, outcome, message);
  } else if (!entrant->is_judged) {
    fail(s->arena, entrant, KT_TRIAL_UNLAUNCHED, message);
  }
  if (!s->link->is_up) return status;
  kt_status_free(status);
  return NULL;
}

/* Whether entering one more would leave too little time to race those before it. */
static bool is_too_late(const steward *s, int position) {
  const kt_heat *heat = s->heat;
  const kt_entrant *entrants = heat->entrants.items;
  if (heat->deadline == 0 ||
      position <= kt_greater(0, kt_greater(heat->standard, heat->incumbent)) ||
      (s->suspect && s->suspect >= &entrants[position])) {
    return false;
  }
  double needed =
      entrants[position - 1].entry_seconds + kt_contest_seconds(entrants[0].first_seconds);
  for (int i = 0; i < position; i++) {
    needed += first_lap_rounds(entrants[0].first_seconds) * entrants[i].first_seconds;
  }
  return kt_now() + needed > heat->deadline;
}

static kt_status enter_all(steward *s) {
  kt_heat *heat = s->heat;
  kt_entrant *first = s->suspect;
  int entered = 0;
  if (first) KT_TRY(enter(s, first, &entered));
  for (int i = 0; i < heat->entrants.count; i++) {
    if (is_too_late(s, i)) {
      heat->entrants.count = i;
    } else if (&heat->entrants.items[i] != first) {
      KT_TRY(enter(s, &heat->entrants.items[i], &entered));
    }
  }
  return NULL;
}

static bool runs(const kt_heat *heat, int position) {
  return position >= 0 && heat->entrants.items[position].outcome == KT_TRIAL_OK;
}

static double pace_of(const steward *s) {
  const kt_entrant *pacer = &s->heat->entrants.items[s->heat->pacer];
  return pacer->race.totals.count ? kt_median(s->arena, pacer->race.totals) : pacer->first_seconds;
}

/* Times the pacer and the new entrants whose ratios are within `margin` of the best. */
static kt_status run_lap(const steward *s, double margin, int (*rounds_of)(double each)) {
  kt_heat *heat = s->heat;
  kt_entrant *entrants = heat->entrants.items, *pacer = &entrants[heat->pacer];
  double best = 1, total = 0;
  for (int i = 0; i < heat->entrants.count; i++) {
    if (runs(heat, i) && entrants[i].is_new) best = fmin(best, entrants[i].ratio);
  }
  rival_list rivals = {0};
  int lap = pacer->race.totals.count;
  for (int i = 0; i < heat->entrants.count; i++) {
    bool stays = runs(heat, i) && entrants[i].is_new && entrants[i].race.totals.count == lap &&
                 entrants[i].ratio <= best * margin;
    if (!stays && i != heat->pacer) continue;
    KT_PUSH(s->arena, rivals, &entrants[i].race);
    total += entrants[i].first_seconds;
  }
  if (rivals.count == 1 && lap > 0) return NULL;
  int rounds = rounds_of(pace_of(s));
  if (!rounds) return NULL;
  KT_TRY(kt_time_rivals(s->link, s->arena, rivals.items, rivals.count, rounds, total, NULL));
  for (int i = 0; i < heat->entrants.count; i++) {
    if (!runs(heat, i) || !entrants[i].race.totals.count) continue;
    entrants[i].ratio = kt_paired_ratio(s->arena, entrants[i].race.totals, pacer->race.totals);
  }
  return NULL;
}

static kt_status race(const steward *s) {
  kt_heat *heat = s->heat;
  kt_entrant *entrants = heat->entrants.items;
  for (int i = 0; i < heat->entrants.count; i++) {
    entrants[i].ratio = entrants[i].first_seconds / entrants[heat->pacer].first_seconds;
  }
  /* A first run also pays for page faults and wakes threads, which matters only if it is short. */
  double pace = entrants[heat->pacer].first_seconds;
  KT_TRY(run_lap(s, hopeless + 20e-3 / pace, first_lap_rounds));
  KT_TRY(run_lap(s, behind, second_lap_rounds));
  for (int i = 0; i < heat->entrants.count; i++) {
    if (!runs(heat, i) || !entrants[i].is_new) continue;
    if (!entrants[i].race.totals.count) {
      KT_PUSH(s->arena, entrants[i].race.totals, entrants[i].first_seconds);
    }
    entrants[i].is_judged = true;
  }
  return NULL;
}

static kt_status hold_contest(const steward *s) {
  kt_heat *heat = s->heat;
  kt_entrant *entrants = heat->entrants.items;
  bool *is_in = KT_NEW(s->arena, bool, heat->entrants.count);
  is_in[heat->pacer] = true;
  if (runs(heat, heat->standard)) is_in[heat->standard] = true;
  int challengers = 0;
  for (; challengers < MOST_CHALLENGERS; challengers++) {
    int next = -1;
    for (int i = 0; i < heat->entrants.count; i++) {
      if (is_in[i] || !runs(heat, i) || entrants[i].ratio > close_enough) continue;
      if (next < 0 || entrants[i].ratio < entrants[next].ratio) next = i;
    }
    if (next < 0) break;
    is_in[next] = true;
  }
  /* A long default can wait for the contest that its first challengers bring. */
  bool can_wait = heat->entrants.count == 1 && !second_lap_rounds(pace_of(s));
  if (!challengers && (!heat->needs_contest || can_wait)) return NULL;
  rival_list rivals = {0};
  for (int i = 0; i < heat->entrants.count; i++) {
    if (is_in[i]) KT_PUSH(s->arena, rivals, &entrants[i].contest);
  }
  double each = pace_of(s);
  return kt_time_rivals(s->link, s->arena, rivals.items, rivals.count, contest_rounds(each),
                        each * rivals.count, &heat->is_sound);
}

static kt_status attempt(steward *s) {
  kt_heat *heat = s->heat;
  KT_TRY(set_subject(s));
  KT_TRY(enter_all(s));
  heat->pacer = runs(heat, heat->incumbent) ? heat->incumbent : -1;
  for (int i = 0; heat->pacer < 0 && i < heat->entrants.count; i++) {
    if (runs(heat, i)) heat->pacer = i;
  }
  if (heat->pacer < 0) return NULL;
  KT_TRY(race(s));
  return hold_contest(s);
}

static int count_failures(const kt_heat *heat) {
  int count = 0;
  for (int i = 0; i < heat->entrants.count; i++) count += !runs(heat, i);
  return count;
}

kt_status kt_run_heat(kt_link *link, kt_arena *arena, kt_heat *heat) {
  steward s = {link, arena, heat};
  heat->pacer = -1, heat->is_sound = true;
  for (int losses = 0;;) {
    KT_TRY(kt_link_revive(link, arena));
    int failures = count_failures(heat);
    kt_status status = attempt(&s);
    if (!status || link->is_up || kt_status_code(status) == KT_INTERRUPTED) return status;
    losses = count_failures(heat) > failures ? 0 : losses + 1;
    if (losses > MOST_UNEXPLAINED_LOSSES) return status;
    kt_tell(&link->options.listener, KT_DETAIL, "%s; starting it again", kt_status_message(status));
    kt_status_free(status);
    for (int i = 0; i < heat->entrants.count; i++) {
      kt_entrant *entrant = &heat->entrants.items[i];
      entrant->is_judged = entrant->outcome != KT_TRIAL_OK;
      entrant->race = entrant->contest = (kt_rival){0};
    }
  }
}
