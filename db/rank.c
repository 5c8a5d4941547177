/* Ranking. Machines drift, so confirmed times are fitted to
 *
 *   log(time) = the schedule's effect + the confirmation's effect
 *
 * with the default in every confirmation at an effect of 0. Schedules that met are thereby compared
 * directly, and the others by their ratios to the default. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"
#include "db/trial.h"

enum { ROUNDS = 40 };

/* Over the root of the sample count: 2% at 5 samples, so that one lucky confirmation wins nothing.
 */
static const double doubt = 0.045;

typedef struct mean {
  double sum, weight;
} mean;

typedef struct confirmation {
  double log_baseline, default_weight, effect;
  mean next;
} confirmation;

typedef struct candidate {
  const kt_trial *fastest; /* of its unconfirmed trials */
  const kt_trial *latest;  /* of its confirmed trials */
  bool is_barred;
  bool has_challenged; /* it was in a confirmation as other than the default */
  double effect, score;
  mean next;
} candidate;

typedef struct result {
  const kt_trial *trial;
  candidate *who;
  confirmation *where;
  double log_time;
} result;

typedef struct field {
  KT_LIST(candidate *) candidates;
  KT_LIST(result) results;
  KT_LIST(confirmation *) confirmations;
  KT_LIST(double) baselines; /* seconds */
} field;

static void add(mean *m, double value, double weight) {
  m->sum += value * weight;
  m->weight += weight;
}

static void enter(kt_arena *arena, const kt_trial *trials, int count, field *f) {
  kt_map by_schedule = {.arena = arena};
  kt_text key = {.arena = arena};
  int64_t start = kt_window_start(arena, trials, count);
  for (const kt_trial *trial = trials; trial != trials + count; trial++) {
    if (trial->is_emulated) continue;
    key.size = 0;
    kt_append(&key, "%d %s", trial->template_version, trial->schedule);
    candidate *who = kt_map_get(&by_schedule, key.data, key.size);
    if (!who) {
      who = KT_NEW(arena, candidate, 1);
      kt_map_put(&by_schedule, key.data, key.size, who);
      KT_PUSH(arena, f->candidates, who);
    }
    who->is_barred |= kt_trial_disqualifies(trial);
    if (trial->outcome != KT_TRIAL_OK || (trial->is_confirmed && trial->date < start)) continue;
    if (trial->is_confirmed) {
      KT_PUSH(
          arena, f->results,
          (result){
              .trial = trial, .who = who, .where = NULL, .log_time = log(kt_trial_seconds(trial))});
    } else if (!who->fastest || kt_compare_speeds(trial, who->fastest) < 0) {
      who->fastest = trial;
    }
  }
}

static int compare_confirmations(const kt_trial *a, const kt_trial *b) {
  int order = KT_ORDER(a->date, b->date);
  return order ? order : KT_ORDER(a->baseline, b->baseline);
}

/* A total order, so that sums round alike however the trials arrive. */
static int compare_results(const void *first, const void *second) {
  const kt_trial *a = ((const result *)first)->trial, *b = ((const result *)second)->trial;
  int order = compare_confirmations(a, b);
  if (!order) order = kt_compare_speeds(a, b);
  if (!order) order = KT_ORDER(a->sample_count, b->sample_count);
  return order ? order : KT_ORDER(a->is_default, b->is_default);
}

static void group_confirmations(kt_arena *arena, field *f) {
  qsort(f->results.items, (size_t)f->results.count, sizeof(result), compare_results);
  confirmation *current = NULL;
  for (int i = 0; i < f->results.count; i++) {
    result *r = &f->results.items[i];
    if (!current || compare_confirmations(r[-1].trial, r->trial) != 0) {
      double baseline = r->trial->baseline ? (double)r->trial->baseline / 1e9 : exp(r->log_time);
      current = KT_NEW(arena, confirmation, 1);
      current->effect = current->log_baseline = log(baseline);
      KT_PUSH(arena, f->confirmations, current);
      KT_PUSH(arena, f->baselines, baseline);
    }
    current->default_weight = fmax(current->default_weight, r->trial->sample_count);
    r->where = current;
    r->who->latest = r->trial;
    r->who->has_challenged |= !r->trial->is_default;
  }
}

static void fit_schedules(field *f) {
  for (int i = 0; i < f->results.count; i++) f->results.items[i].who->next = (mean){0};
  for (int i = 0; i < f->results.count; i++) {
    const result *r = &f->results.items[i];
    add(&r->who->next, r->log_time - r->where->effect, r->trial->sample_count);
    if (r->who->has_challenged) r->who->effect = r->who->next.sum / r->who->next.weight;
  }
}

static void fit_confirmations(field *f) {
  for (int i = 0; i < f->confirmations.count; i++) {
    confirmation *c = f->confirmations.items[i];
    c->next = (mean){.sum = c->log_baseline * c->default_weight, .weight = c->default_weight};
  }
  for (int i = 0; i < f->results.count; i++) {
    const result *r = &f->results.items[i];
    if (r->trial->is_default) continue; /* the baseline stands for it */
    add(&r->where->next, r->log_time - r->who->effect, r->trial->sample_count);
    r->where->effect = r->where->next.sum / r->where->next.weight;
  }
}

static int compare_candidates(const void *first, const void *second) {
  const candidate *a = *(candidate *const *)first, *b = *(candidate *const *)second;
  if (!a->latest && !b->latest) return kt_compare_speeds(a->fastest, b->fastest);
  if (!a->latest || !b->latest) return a->latest ? -1 : 1;
  int order = KT_ORDER(a->score, b->score);
  if (!order) order = KT_ORDER(b->latest->date, a->latest->date);
  return order ? order : kt_compare_schedules(a->latest, b->latest);
}

static kt_record record_of(const candidate *who, double baseline) {
  const kt_trial *trial = who->latest ? who->latest : who->fastest;
  kt_record record = {.schedule = trial->schedule,
                      .template_version = trial->template_version,
                      .is_confirmed = trial->is_confirmed,
                      .ratio = 1};
  if (record.is_confirmed) {
    record.ratio = exp(who->effect);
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
  field f = {0};
  enter(scratch, trials, count, &f);
  double baseline = 0;
  if (f.results.count) {
    group_confirmations(scratch, &f);
    for (int round = 0; round < ROUNDS; round++) {
      fit_schedules(&f);
      fit_confirmations(&f);
    }
    baseline = kt_sort_for_median(f.baselines.items, f.baselines.count);
  }

  int ranked = 0;
  for (int i = 0; i < f.candidates.count; i++) {
    candidate *who = f.candidates.items[i];
    if (who->has_challenged) who->score = who->effect + doubt / sqrt(who->next.weight);
    if (!who->is_barred && (who->latest || who->fastest)) f.candidates.items[ranked++] = who;
  }
  if (ranked) qsort(f.candidates.items, (size_t)ranked, sizeof(candidate *), compare_candidates);
  for (int i = 0; i < ranked; i++) {
    KT_PUSH(arena, records, record_of(f.candidates.items[i], baseline));
  }
  kt_arena_destroy(scratch);
  return records;
}
