/* A task ranks its trials as the log does, so its best is the one that `compile` will find. */
#include "tuner/tasks/task.h"

#include <math.h>

#include "base/hash.h"

enum { MOST_FINALISTS = 6 };
static const double finalist_margin = 1.12, worthwhile_gain = 0.99;

/* The default is the fixed kernel of its task: when it takes this much longer than it used to, the
 * machine is not the one that the other confirmations saw. */
static const double most_drift = 2;

bool kt_task_has_tried(const kt_task *task, const kt_schedule *schedule) {
  return kt_map_get(&task->tried, schedule, sizeof *schedule);
}

void kt_task_mark_tried(kt_task *task, const kt_schedule *schedule) {
  kt_map_put(&task->tried, schedule, sizeof *schedule, task);
}

static bool read_schedule(const kt_task *task, const char *text, int version, kt_schedule *found) {
  return kt_read_schedule(task->instance->space, text, version, found) == KT_AS_WRITTEN;
}

static void note_attempt(kt_task *task, const kt_schedule *schedule, double ratio) {
  for (int i = 0; kt_task_has_tried(task, schedule) && i < task->attempts.count; i++) {
    if (!kt_schedule_equal(&task->attempts.items[i].schedule, schedule)) continue;
    task->attempts.items[i].ratio = ratio;
    return;
  }
  kt_task_mark_tried(task, schedule);
  KT_PUSH(task->arena, task->attempts, (kt_attempt){.schedule = *schedule, .ratio = ratio});
}

/* An emulator's times rank among themselves here, though never in the log. */
static const kt_trial *keep(kt_task *task, const kt_trial *trial) {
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

static void rank(kt_task *task) {
  kt_arena *scratch = kt_arena_child(task->arena);
  kt_record_list records = kt_rank_trials(scratch, task->decisive.items, task->decisive.count);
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
      task->best = schedule;
      task->seconds = record->seconds, task->default_seconds = record->seconds / record->ratio;
    }
    if (!record->is_confirmed) break;
    note_attempt(task, &schedule, record->ratio);
    if (task->finalists.count < MOST_FINALISTS &&
        record->seconds <= task->seconds * finalist_margin) {
      KT_PUSH(task->arena, task->finalists, schedule);
    }
  }
  kt_arena_destroy(scratch);
}

static void take_in(kt_task *task, const kt_trial *trial, const kt_schedule *schedule) {
  bool is_ok = trial->outcome == KT_TRIAL_OK;
  if (!is_ok && kt_schedule_equal(schedule, &task->leaders.items[0])) task->has_no_default = true;
  if (trial->is_confirmed || !is_ok || !task->is_confirmed) {
    KT_PUSH(task->arena, task->decisive, *keep(task, trial));
  }
  if (trial->is_confirmed || (is_ok && kt_task_has_tried(task, schedule))) return;
  double baseline = trial->baseline ? (double)trial->baseline / 1e9 : task->default_seconds;
  note_attempt(task, schedule, is_ok ? kt_trial_seconds(trial) / baseline : INFINITY);
}

kt_status kt_task_recall(kt_task *task, kt_log *log) {
  task->best = task->leaders.items[0];
  task->seconds = task->default_seconds = task->estimate = kt_estimate(&task->best);
  kt_arena *scratch = kt_arena_child(task->arena);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(log, scratch, &task->key, &trials));
  for (int i = 0; i < trials.count; i++) {
    const kt_trial *trial = &trials.items[i];
    kt_schedule schedule;
    if (trial->is_emulated != task->is_emulated) continue;
    if (!read_schedule(task, trial->schedule, trial->template_version, &schedule)) continue;
    take_in(task, trial, &schedule);
    task->is_confirmed |= trial->is_confirmed;
  }
  kt_arena_destroy(scratch);
  rank(task);
  /* A limit of time or memory that the default once met with says nothing of today. */
  task->has_no_default = false;
  return NULL;
}

/* Units are shared by many candidates, and are large. */
static const kt_runnable *keep_code(kt_task *task, const kt_runnable *code) {
  kt_runnable *copy = kt_duplicate(task->arena, code, sizeof *code);
  uint64_t hash = kt_hash(code->unit.data, code->unit.size);
  copy->unit.data = kt_map_get(task->units, &hash, sizeof hash);
  if (!copy->unit.data) {
    void *unit = kt_duplicate(task->units->arena, code->unit.data, code->unit.size);
    kt_map_put(task->units, &hash, sizeof hash, unit);
    copy->unit.data = unit;
  }
  copy->buffers.data = kt_duplicate(task->arena, code->buffers.data, code->buffers.size);
  copy->kernels.items = kt_duplicate(task->arena, code->kernels.items,
                                     (size_t)code->kernels.count * sizeof *code->kernels.items);
  return copy;
}

static kt_trial trial_of(const kt_task *task, kt_arena *arena, const kt_measure_batch *measurement,
                         int position, const kt_trial *model) {
  const kt_candidate *candidate = &measurement->candidates.items[position];
  kt_trial trial = *model;
  trial.key = task->key;
  trial.schedule = kt_schedule_text(arena, &candidate->code.schedule);
  trial.template_version = candidate->code.schedule.variant->template->version;
  trial.outcome = candidate->outcome;
  trial.message = candidate->message ? candidate->message : "";
  trial.caches = task->caches;
  trial.is_default = position == measurement->default_index;
  return trial;
}

static void count_trial(kt_task *task, const kt_trial *trial) {
  task->trials++;
  if (trial->outcome == KT_TRIAL_OK) {
    task->failures_in_a_row = 0;
    return;
  }
  if (!task->failures_in_a_row++) task->first_failure = keep(task, trial);
}

/* The baseline is set so that the log's ratio is the paired one. */
static void absorb_screening(kt_task *task, kt_arena *arena, const kt_measure_batch *measurement,
                             const kt_trial *model, kt_trial_list *trials) {
  double pace =
      measurement->reference == measurement->incumbent ? task->seconds / task->default_seconds : 1;
  for (int i = 0; i < measurement->candidates.count; i++) {
    const kt_candidate *candidate = &measurement->candidates.items[i];
    if (!candidate->is_judged) continue;
    kt_trial trial = trial_of(task, arena, measurement, i, model);
    if (trial.outcome == KT_TRIAL_OK) {
      kt_set_samples(arena, candidate->screening.totals, &trial);
      trial.baseline = llround(kt_trial_seconds(&trial) * 1e9 / (candidate->ratio * pace));
    }
    KT_PUSH(arena, *trials, trial);
    take_in(task, &trial, &candidate->code.schedule);
    count_trial(task, &trial);
    if (!candidate->fingerprint) continue;
    kt_map_put(&task->fingerprints, &candidate->fingerprint, sizeof candidate->fingerprint, task);
  }
}

static bool absorb_confirmation(kt_task *task, kt_arena *arena, const kt_measure_batch *measurement,
                                const kt_trial *model, kt_trial_list *trials) {
  kt_trial confirmed = *model;
  confirmed.is_confirmed = true;
  if (measurement->default_index >= 0 &&
      measurement->candidates.items[measurement->default_index].confirmation.totals.count) {
    kt_trial default_index = {0};
    kt_set_samples(arena,
                   measurement->candidates.items[measurement->default_index].confirmation.totals,
                   &default_index);
    double seconds = kt_trial_seconds(&default_index);
    if (task->batches && task->is_confirmed &&
        seconds > most_drift * task->default_seconds + 20e-6) {
      return false;
    }
    confirmed.baseline = llround(seconds * 1e9);
  }
  for (int i = 0; i < measurement->candidates.count; i++) {
    const kt_candidate *candidate = &measurement->candidates.items[i];
    if (!candidate->confirmation.totals.count || candidate->outcome != KT_TRIAL_OK) continue;
    kt_trial trial = trial_of(task, arena, measurement, i, &confirmed);
    kt_set_samples(arena, candidate->confirmation.totals, &trial);
    KT_PUSH(arena, *trials, trial);
    take_in(task, &trial, &candidate->code.schedule);
  }
  return true;
}

bool kt_task_absorb(kt_task *task, kt_arena *arena, const kt_measure_batch *measurement,
                    const kt_trial *model, kt_trial_list *trials) {
  double before = task->seconds / task->default_seconds;
  absorb_screening(task, arena, measurement, model, trials);
  bool is_sound =
      measurement->is_sound && absorb_confirmation(task, arena, measurement, model, trials);
  rank(task);

  if (task->best_code && !kt_schedule_equal(&task->best_code->schedule, &task->best)) {
    task->best_code = NULL;
  }
  for (int i = 0; i < measurement->candidates.count; i++) {
    const kt_candidate *candidate = &measurement->candidates.items[i];
    if (candidate->outcome != KT_TRIAL_OK) continue;
    if (!task->default_code && i == measurement->default_index) {
      task->default_code = keep_code(task, &candidate->code);
    }
    if (!task->best_code && kt_schedule_equal(&candidate->code.schedule, &task->best)) {
      task->best_code = keep_code(task, &candidate->code);
    }
  }
  bool has_gained = task->seconds / task->default_seconds < before * worthwhile_gain;
  if (is_sound)
    task->idle_batches =
        has_gained || measurement->candidates.count < 2 ? 0 : task->idle_batches + 1;
  task->batches++;
  return is_sound;
}
