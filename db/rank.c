/* Ranking. Machines drift, so confirmed times are fitted to
 *
 *   log(time) = the schedule's effect + the confirmation's effect
 *
 * with the default in every confirmation at an effect of 0. Schedules that were timed together are
 * thereby compared directly, and the others by their ratios to the default. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"
#include "db/trial.h"

enum { ROUNDS = 40 };

/* Over the root of the sample count: 2% at 5 samples, so that one lucky confirmation wins nothing.
 */
static const double uncertainty_penalty = 0.045;

typedef struct mean {
  double sum, weight;
} mean;

typedef struct confirmation {
  double log_baseline, default_weight, effect;
  mean next;
} confirmation;

typedef struct schedule_stats {
  const kt_trial *fastest; /* of its unconfirmed trials */
  const kt_trial *latest;  /* of its confirmed trials */
  bool is_disqualified;
  bool is_fitted; /* it was confirmed as other than the default, whose effect stays 0 */
  double effect, score;
  mean next;
} schedule_stats;

typedef struct timing {
  const kt_trial *trial;
  schedule_stats *stats;
  confirmation *confirmed_in;
  double log_time;
} timing;

typedef struct ranking_fit {
  KT_LIST(schedule_stats *) schedules;
  KT_LIST(timing) timings;
  KT_LIST(confirmation *) confirmations;
  KT_LIST(double) baselines; /* seconds */
} ranking_fit;

static void add(mean *m, double value, double weight) {
  m->sum += value * weight;
  m->weight += weight;
}

static void collect_trials(kt_arena *arena, const kt_trial *trials, int count, ranking_fit *fit) {
  kt_map by_schedule = {.arena = arena};
  kt_text key = {.arena = arena};
  int64_t start = kt_window_start(arena, trials, count);
  for (const kt_trial *trial = trials; trial != trials + count; trial++) {
    if (trial->is_emulated) continue;
    key.size = 0;
    kt_append(&key, "%d %s", trial->template_version, trial->schedule);
    schedule_stats *stats = kt_map_get(&by_schedule, key.data, key.size);
    if (!stats) {
      stats = KT_NEW(arena, schedule_stats, 1);
      kt_map_put(&by_schedule, key.data, key.size, stats);
      KT_PUSH(arena, fit->schedules, stats);
    }
    stats->is_disqualified |= kt_trial_disqualifies(trial);
    if (trial->outcome != KT_TRIAL_OK || (trial->is_confirmed && trial->date < start)) continue;
    if (trial->is_confirmed) {
      KT_PUSH(arena, fit->timings,
              (timing){.trial = trial, .stats = stats, .log_time = log(kt_trial_seconds(trial))});
    } else if (!stats->fastest || kt_compare_speeds(trial, stats->fastest) < 0) {
      stats->fastest = trial;
    }
  }
}

static int compare_confirmations(const kt_trial *a, const kt_trial *b) {
  int order = KT_ORDER(a->date, b->date);
  return order ? order : KT_ORDER(a->baseline, b->baseline);
}

/* A total order, so that sums round alike however the trials arrive. */
static int compare_timings(const void *first, const void *second) {
  const kt_trial *a = ((const timing *)first)->trial, *b = ((const timing *)second)->trial;
  int order = compare_confirmations(a, b);
  if (!order) order = kt_compare_speeds(a, b);
  if (!order) order = KT_ORDER(a->sample_count, b->sample_count);
  return order ? order : KT_ORDER(a->is_default, b->is_default);
}

static void group_confirmations(kt_arena *arena, ranking_fit *fit) {
  qsort(fit->timings.items, (size_t)fit->timings.count, sizeof(timing), compare_timings);
  confirmation *current = NULL;
  for (int i = 0; i < fit->timings.count; i++) {
    timing *t = &fit->timings.items[i];
    if (!current || compare_confirmations(t[-1].trial, t->trial) != 0) {
      double baseline = t->trial->baseline ? (double)t->trial->baseline / 1e9 : exp(t->log_time);
      current = KT_NEW(arena, confirmation, 1);
      current->effect = current->log_baseline = log(baseline);
      KT_PUSH(arena, fit->confirmations, current);
      KT_PUSH(arena, fit->baselines, baseline);
    }
    current->default_weight = fmax(current->default_weight, t->trial->sample_count);
    t->confirmed_in = current;
    t->stats->latest = t->trial;
    t->stats->is_fitted |= !t->trial->is_default;
  }
}

static void fit_schedules(ranking_fit *fit) {
  for (int i = 0; i < fit->timings.count; i++) fit->timings.items[i].stats->next = (mean){0};
  for (int i = 0; i < fit->timings.count; i++) {
    const timing *t = &fit->timings.items[i];
    add(&t->stats->next, t->log_time - t->confirmed_in->effect, t->trial->sample_count);
    if (t->stats->is_fitted) t->stats->effect = t->stats->next.sum / t->stats->next.weight;
  }
}

static void fit_confirmations(ranking_fit *fit) {
  for (int i = 0; i < fit->confirmations.count; i++) {
    confirmation *c = fit->confirmations.items[i];
    c->next = (mean){.sum = c->log_baseline * c->default_weight, .weight = c->default_weight};
  }
  for (int i = 0; i < fit->timings.count; i++) {
    const timing *t = &fit->timings.items[i];
    if (t->trial->is_default) continue; /* the baseline stands for it */
    add(&t->confirmed_in->next, t->log_time - t->stats->effect, t->trial->sample_count);
    t->confirmed_in->effect = t->confirmed_in->next.sum / t->confirmed_in->next.weight;
  }
}

static int compare_ranks(const void *first, const void *second) {
  const schedule_stats *a = *(schedule_stats *const *)first, *b = *(schedule_stats *const *)second;
  if (!a->latest && !b->latest) return kt_compare_speeds(a->fastest, b->fastest);
  if (!a->latest || !b->latest) return a->latest ? -1 : 1;
  int order = KT_ORDER(a->score, b->score);
  if (!order) order = KT_ORDER(b->latest->date, a->latest->date);
  return order ? order : kt_compare_schedules(a->latest, b->latest);
}

static kt_record record_of(const schedule_stats *stats, double baseline) {
  const kt_trial *trial = stats->latest ? stats->latest : stats->fastest;
  kt_record record = {.schedule = trial->schedule,
                      .template_version = trial->template_version,
                      .is_confirmed = trial->is_confirmed,
                      .ratio = 1};
  if (record.is_confirmed) {
    record.ratio = exp(stats->effect);
    record.seconds = record.ratio * baseline;
  } else {
    record.seconds = kt_trial_seconds(trial);
    if (trial->baseline) record.ratio = record.seconds * 1e9 / (double)trial->baseline;
  }
  return record;
}

kt_record_list kt_rank_trials(kt_arena *arena, const kt_trial *trials, int count) {
  kt_record_list records = {0};
  if (count == 0) return records;
  kt_arena *scratch = kt_arena_child(arena);
  ranking_fit fit = {0};
  collect_trials(scratch, trials, count, &fit);
  double baseline = 0;
  if (fit.timings.count) {
    group_confirmations(scratch, &fit);
    for (int round = 0; round < ROUNDS; round++) {
      fit_schedules(&fit);
      fit_confirmations(&fit);
    }
    baseline = kt_sort_for_median(fit.baselines.items, fit.baselines.count);
  }

  int ranked = 0;
  for (int i = 0; i < fit.schedules.count; i++) {
    schedule_stats *stats = fit.schedules.items[i];
    if (stats->is_fitted)
      stats->score = stats->effect + uncertainty_penalty / sqrt(stats->next.weight);
    if (!stats->is_disqualified && (stats->latest || stats->fastest))
      fit.schedules.items[ranked++] = stats;
  }
  if (ranked) qsort(fit.schedules.items, (size_t)ranked, sizeof(schedule_stats *), compare_ranks);
  for (int i = 0; i < ranked; i++) {
    KT_PUSH(arena, records, record_of(fit.schedules.items[i], baseline));
  }
  kt_arena_destroy(scratch);
  return records;
}
