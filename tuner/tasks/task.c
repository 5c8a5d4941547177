/* A task ranks its trials as the log does, so its best is the one that `compile` will find. */
#include "tuner/tasks/task.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"

enum { MOST_FINALISTS = 6 };
static const double finalist_margin = 1.12, worthwhile_gain = 0.99;

/* The default's code never changes, so when it takes this much longer than it used to, the
 * machine is not the one that the other confirmations saw. */
static const double most_drift = 2;

const kt_workload *kt_task_workload(const kt_task *task) {
  return task->instance->space->nest->problem.workload;
}

static bool read_schedule(const kt_task *task, const char *text, int version, kt_schedule *found) {
  return kt_read_schedule(task->instance->space, text, version, found) == KT_AS_WRITTEN;
}

/* An emulator's times rank among themselves here, though never in the log. */
static const kt_trial *copy_trial(kt_task *task, const kt_trial *trial) {
  kt_trial *copy = kt_duplicate(task->arena, trial, sizeof *trial);
  copy->key = task->key;
  copy->schedule = kt_format(task->arena, "%s", trial->schedule);
  copy->message = kt_format(task->arena, "%s", trial->message);
  copy->samples = kt_duplicate(task->arena, trial->samples,
                               (size_t)trial->sample_count * sizeof *trial->samples);
  copy->caches = copy->compiler_version = "";
  copy->is_emulated = false;
  return copy;
}

/* The fastest alone are often alike, and so alike within the model too. Every other place therefore
 * goes to the best of the rest by the estimate. */
static void choose_finalists(kt_schedule_list *close) {
  kt_schedule *all = close->items;
  for (int place = 1; place < close->count && place < MOST_FINALISTS; place += 2) {
    int best = place;
    for (int i = place + 1; i < close->count; i++) {
      if (kt_estimate(&all[i]) < kt_estimate(&all[best])) best = i;
    }
    kt_schedule chosen = all[best];
    memmove(&all[place + 1], &all[place], (size_t)(best - place) * sizeof *all);
    all[place] = chosen;
  }
  close->count = (int)kt_lesser(close->count, MOST_FINALISTS);
}

static void rank(kt_task *task) {
  kt_arena *scratch = kt_arena_child(task->arena);
  kt_record_list records =
      kt_rank_trials(scratch, task->ranked_trials.items, task->ranked_trials.count);
  task->finalists.count = 0;
  bool has_best = false;
  for (int i = 0; i < records.count; i++) {
    const kt_record *record = &records.items[i];
    kt_schedule schedule;
    if (has_best && !record->is_confirmed) break;
    if (!read_schedule(task, record->schedule, record->template_version, &schedule)) continue;
    if (!has_best) {
      has_best = task->is_measured = true;
      task->is_confirmed = record->is_confirmed;
      task->history.best = schedule;
      task->seconds = record->seconds, task->default_seconds = record->seconds / record->ratio;
      task->history.best_ratio = task->seconds / task->default_seconds;
    }
    if (!record->is_confirmed) break;
    kt_observe(&task->history, &schedule, record->ratio);
    if (record->seconds <= task->seconds * finalist_margin)
      KT_PUSH(task->arena, task->finalists, schedule);
  }
  choose_finalists(&task->finalists);
  kt_arena_destroy(scratch);
}

static void add_trial(kt_task *task, const kt_trial *trial, const kt_schedule *schedule) {
  bool is_ok = trial->outcome == KT_TRIAL_OK;
  if (!is_ok && kt_schedule_equal(schedule, &task->history.default_schedule))
    task->has_no_default = true;
  if (trial->is_confirmed || !is_ok || !task->is_confirmed) {
    KT_PUSH(task->arena, task->ranked_trials, *copy_trial(task, trial));
  }
  if (trial->is_confirmed || (is_ok && kt_has_tried(&task->history, schedule))) return;
  double baseline = trial->baseline ? (double)trial->baseline / 1e9 : task->default_seconds;
  kt_observe(&task->history, schedule, is_ok ? kt_trial_seconds(trial) / baseline : INFINITY);
}

kt_status kt_task_load(kt_task *task, kt_schedule_list best_estimated, kt_log *log) {
  task->history = kt_history_create(task->arena, task->instance->space, best_estimated);
  task->history.family = task->key.family;
  task->members = kt_task_workload(task)->member_count;
  task->seconds = task->default_seconds = task->history.default_estimate;
  kt_arena *scratch = kt_arena_child(task->arena);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(log, scratch, &task->key, &trials));
  for (int i = 0; i < trials.count; i++) {
    const kt_trial *trial = &trials.items[i];
    kt_schedule schedule;
    if (trial->is_emulated != task->is_emulated) continue;
    if (!read_schedule(task, trial->schedule, trial->template_version, &schedule)) continue;
    add_trial(task, trial, &schedule);
    task->is_confirmed |= trial->is_confirmed;
  }
  kt_arena_destroy(scratch);
  rank(task);
  /* A limit of time or memory that the default once met with says nothing of today. */
  task->has_no_default = false;
  return NULL;
}

const kt_runnable *kt_task_code(const kt_task *task, const kt_schedule *schedule) {
  for (int i = 0; i < task->codes.count; i++) {
    if (kt_schedule_equal(&task->codes.items[i]->schedule, schedule)) return task->codes.items[i];
  }
  return NULL;
}

static bool is_needed_again(const kt_task *task, const kt_schedule *schedule) {
  for (int i = 0; i < task->finalists.count; i++) {
    if (kt_schedule_equal(&task->finalists.items[i], schedule)) return true;
  }
  return kt_schedule_equal(schedule, &task->history.best) ||
         kt_schedule_equal(schedule, &task->history.default_schedule);
}

/* Units are shared by many candidates, and are large. */
static const kt_runnable *copy_code(kt_task *task, const kt_runnable *code) {
  kt_runnable *copy = kt_duplicate(task->arena, code, sizeof *code);
  uint64_t hash = kt_hash(code->unit.data, code->unit.size);
  copy->unit.data = kt_map_get(task->units, &hash, sizeof hash);
  if (!copy->unit.data) {
    void *unit = kt_duplicate(task->units->arena, code->unit.data, code->unit.size);
    kt_map_put(task->units, &hash, sizeof hash, unit);
    copy->unit.data = unit;
  }
  copy->arguments.items =
      kt_duplicate(task->arena, code->arguments.items,
                   (size_t)code->arguments.count * sizeof *code->arguments.items);
  copy->kernels.items = kt_duplicate(task->arena, code->kernels.items,
                                     (size_t)code->kernels.count * sizeof *code->kernels.items);
  return copy;
}

static kt_trial trial_of(const kt_task *task, kt_arena *arena, const kt_measure_batch *batch,
                         int position, const kt_trial *common) {
  const kt_candidate *candidate = &batch->candidates.items[position];
  kt_trial trial = *common;
  trial.key = task->key;
  trial.schedule = kt_schedule_text(arena, &candidate->code.schedule);
  trial.template_version = candidate->code.schedule.variant->template->version;
  trial.outcome = candidate->outcome;
  trial.message = candidate->message ? candidate->message : "";
  trial.caches = task->caches;
  trial.is_default = position == batch->default_index;
  return trial;
}

static void count_trial(kt_task *task, const kt_trial *trial) {
  task->trials++;
  if (trial->outcome == KT_TRIAL_OK) {
    task->failures_in_a_row = 0;
    return;
  }
  if (!task->failures_in_a_row++) task->first_failure = copy_trial(task, trial);
}

/* The baseline is set so that the log's ratio is the paired one. */
static void add_screening(kt_task *task, kt_arena *arena, const kt_measure_batch *batch,
                          const kt_trial *common, kt_trial_list *trials) {
  double reference_ratio = batch->reference == batch->incumbent ? task->history.best_ratio : 1;
  for (int i = 0; i < batch->candidates.count; i++) {
    const kt_candidate *candidate = &batch->candidates.items[i];
    if (!candidate->has_result) continue;
    kt_trial trial = trial_of(task, arena, batch, i, common);
    if (trial.outcome == KT_TRIAL_OK) {
      kt_set_samples(arena, candidate->screening.totals, &trial);
      trial.baseline =
          llround(kt_trial_seconds(&trial) * 1e9 / (candidate->ratio * reference_ratio));
    }
    KT_PUSH(arena, *trials, trial);
    add_trial(task, &trial, &candidate->code.schedule);
    count_trial(task, &trial);
    if (!candidate->fingerprint) continue;
    kt_map_put(&task->fingerprints, &candidate->fingerprint, sizeof candidate->fingerprint, task);
  }
}

static bool add_confirmation(kt_task *task, kt_arena *arena, const kt_measure_batch *batch,
                             const kt_trial *common, kt_trial_list *trials) {
  kt_trial confirmed = *common;
  confirmed.is_confirmed = true;
  if (batch->default_index >= 0 &&
      batch->candidates.items[batch->default_index].confirmation.totals.count) {
    kt_trial of_default = {0};
    kt_set_samples(arena, batch->candidates.items[batch->default_index].confirmation.totals,
                   &of_default);
    double seconds = kt_trial_seconds(&of_default);
    if (task->batches && task->is_confirmed &&
        seconds > most_drift * task->default_seconds + 20e-6) {
      return false;
    }
    confirmed.baseline = llround(seconds * 1e9);
  }
  for (int i = 0; i < batch->candidates.count; i++) {
    const kt_candidate *candidate = &batch->candidates.items[i];
    if (!candidate->confirmation.totals.count || candidate->outcome != KT_TRIAL_OK) continue;
    kt_trial trial = trial_of(task, arena, batch, i, &confirmed);
    kt_set_samples(arena, candidate->confirmation.totals, &trial);
    KT_PUSH(arena, *trials, trial);
    add_trial(task, &trial, &candidate->code.schedule);
  }
  return true;
}

bool kt_task_update(kt_task *task, kt_arena *arena, const kt_measure_batch *batch,
                    const kt_trial *common, kt_trial_list *trials) {
  double before = task->history.best_ratio;
  add_screening(task, arena, batch, common, trials);
  bool is_reliable = batch->is_reliable && add_confirmation(task, arena, batch, common, trials);
  rank(task);

  for (int i = 0; i < batch->candidates.count; i++) {
    const kt_runnable *code = &batch->candidates.items[i].code;
    if (batch->candidates.items[i].outcome == KT_TRIAL_OK &&
        is_needed_again(task, &code->schedule) && !kt_task_code(task, &code->schedule))
      KT_PUSH(task->arena, task->codes, copy_code(task, code));
  }
  bool has_gained = task->history.best_ratio < before * worthwhile_gain;
  if (is_reliable)
    task->history.idle_batches =
        has_gained || batch->candidates.count < 2 ? 0 : task->history.idle_batches + 1;
  task->batches++;
  return is_reliable;
}
