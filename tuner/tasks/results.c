/* The last step of a round: its results go to the tasks and the log, and failures are reported. */
#include <time.h>

#include "tuner/round.h"

enum { MOST_NOISY_BATCHES = 4 };

kt_trial kt_new_trial(kt_tune_context *tuner) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  tuner->common_trial.date =
      kt_greater(tuner->common_trial.date + 1, (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000);
  return tuner->common_trial;
}

static const char *describe_failures(kt_arena *arena, const kt_task *task) {
  static const char *const stages[KT_OUTCOME_COUNT] = {
      [KT_TRIAL_UNBUILT] = "could not be built",
      [KT_TRIAL_UNLAUNCHED] = "could not be launched",
      [KT_TRIAL_CRASHED] = "crashed when it ran",
      [KT_TRIAL_HUNG] = "ran past the time limit",
      [KT_TRIAL_WRONG] = "failed the check of its answer",
  };
  return kt_format(arena, "%d in a row failed for %s; the first %s: %s", task->failures_in_a_row,
                   kt_task_workload(task)->label, stages[task->first_failure->outcome],
                   task->first_failure->message);
}

/* A task is given up when its candidates keep failing, and the run when nothing at all works. */
static kt_status check_failures(kt_tune_context *tuner, kt_arena *arena, kt_task *task) {
  enum { MOST_FAILURES_OF_RUN = 8, MOST_FAILURES_OF_TASK = 32 };
  if (!task->failures_in_a_row) return NULL;
  bool has_success = tuner->trials > tuner->failed;
  for (int i = 0; i < tuner->tasks.count; i++) has_success |= tuner->tasks.items[i]->is_measured;
  /* Every default may have too large a block, and each fallback halves it. */
  bool may_shrink = task->first_failure->outcome == KT_TRIAL_UNLAUNCHED;
  if (!has_success &&
      (may_shrink ? task->failures_in_a_row : tuner->failed) >= MOST_FAILURES_OF_RUN) {
    return kt_fail(KT_DEVICE_FAILED, "no candidate works, so tuning has stopped: %s",
                   describe_failures(arena, task));
  }
  if (task->failures_in_a_row < MOST_FAILURES_OF_TASK) return NULL;
  task->is_finished = true;
  kt_tell(&tuner->setting.listener, KT_WARNING, "gave up a workload's candidates: %s",
          describe_failures(arena, task));
  return NULL;
}

static void count_noisy_batches(kt_tune_context *tuner, bool is_reliable) {
  tuner->noisy_batches = is_reliable ? 0 : tuner->noisy_batches + 1;
  if (tuner->noisy_batches != MOST_NOISY_BATCHES || tuner->has_warned_of_noise) return;
  tuner->has_warned_of_noise = true;
  kt_tell(
      &tuner->setting.listener, KT_WARNING,
      "other work on the device is making the times meaningless, and nothing is confirmed while "
      "that lasts; stop it, or tune with fewer --threads");
}

static void report_failure(const kt_tune_context *tuner, const kt_task *task,
                           const kt_trial *trial) {
  bool is_serious = trial->is_default || trial->outcome == KT_TRIAL_WRONG;
  kt_tell(&tuner->setting.listener, is_serious && !tuner->failed ? KT_WARNING : KT_DETAIL,
          "%s: the %s `%s` is logged as %s, and will not be used: %s",
          kt_task_workload(task)->label, trial->is_default ? "default" : "candidate",
          trial->schedule, kt_outcome_name(trial->outcome), trial->message);
}

kt_status kt_record_results(kt_round *round) {
  kt_arena *arena = round->arena;
  kt_tune_context *tuner = round->tuner;
  kt_trial_list trials = {0};
  for (int i = 0; i < round->batches.count; i++) {
    kt_task_batch *b = &round->batches.items[i];
    int first = trials.count;
    kt_trial common = kt_new_trial(tuner);
    bool is_reliable = kt_task_update(b->task, arena, &b->batch, &common, &trials);
    if (b->has_run && trials.count > first && trials.items[trials.count - 1].is_confirmed) {
      count_noisy_batches(tuner, true);
    } else if (b->has_run && !is_reliable) {
      count_noisy_batches(tuner, false);
    }
    for (const kt_trial *trial = trials.items + first; trial != trials.items + trials.count;
         trial++) {
      if (trial->outcome != KT_TRIAL_OK) report_failure(tuner, b->task, trial);
      tuner->trials += !trial->is_confirmed;
      tuner->failed += trial->outcome != KT_TRIAL_OK;
    }
  }
  if (trials.count) KT_TRY(kt_log_append(tuner->setting.log, trials.items, trials.count));
  for (int i = 0; i < round->batches.count; i++) {
    KT_TRY(check_failures(tuner, arena, round->batches.items[i].task));
  }
  return NULL;
}
