/* A round: the turns' candidates are built together, on all cores, and then measured as batches
 * with nothing else running. Each worker takes the next batch that waits. */
#include <stdatomic.h>
#include <time.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "compiler/select/failures.h"
#include "tuner/context.h"

enum { MOST_NOISY_BATCHES = 4 };

typedef struct booking {
  kt_task *task;
  kt_measure_batch measurement;
  bool has_run;
} booking;

typedef struct round {
  kt_tune_context *tuner;
  KT_LIST(booking) bookings;
  atomic_int next;
  double deadline;
  kt_status *failures; /* of each link */
} round;

kt_trial kt_stamp_trial(kt_tune_context *tuner) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  tuner->stamp.date =
      kt_greater(tuner->stamp.date + 1, (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000);
  return tuner->stamp;
}

static void order_build(kt_arena *arena, kt_batch *batch, kt_task *task, kt_schedule schedule,
                        bool is_candidate) {
  KT_PUSH(arena, batch->builds,
          (kt_build){.space = task->instance->space,
                     .schedule = schedule,
                     .known = is_candidate ? &task->fingerprints : NULL});
}

/* What `compile` would now take for a default that failed: after a failed launch, a smaller block.
 */
static kt_status propose_stand_in(const kt_tune_context *tuner, kt_proposal *proposal) {
  const kt_task *task = proposal->task;
  kt_failures failures;
  KT_TRY(kt_find_failures(proposal->arena, tuner->setting.log, task->key.device, task->instance,
                          &failures));
  kt_schedule safest;
  if (kt_find_safest(&failures, &safest) != KT_KNOWN_TO_FAIL) kt_propose(proposal, &safest);
  return NULL;
}

static kt_status order_builds(kt_tune_context *tuner, kt_arena *arena, kt_turn turn,
                              kt_batch *batch) {
  kt_task *task = turn.task;
  kt_proposal proposal = {.arena = arena, .task = task, .wanted = turn.candidates};
  if (task->has_no_default && !task->is_measured) KT_TRY(propose_stand_in(tuner, &proposal));
  if (turn.candidates > proposal.schedules.count) {
    KT_TRY(tuner->options->preset.strategy->propose(&tuner->search, &proposal));
    task->is_finished = !proposal.schedules.count;
    if (task->is_finished) return NULL;
  }
  const kt_schedule *default_index = &task->leaders.items[0];
  if (!task->default_code && !task->has_no_default)
    order_build(arena, batch, task, *default_index, false);
  if (!task->best_code && !kt_schedule_equal(&task->best, default_index)) {
    order_build(arena, batch, task, task->best, false);
  }
  for (int i = 0; i < proposal.schedules.count; i++) {
    order_build(arena, batch, task, proposal.schedules.items[i], true);
  }
  return NULL;
}

static void admit(kt_arena *arena, booking *b, kt_candidate candidate) {
  const kt_schedule *schedule = &candidate.code.schedule;
  int position = b->measurement.candidates.count;
  if (kt_schedule_equal(schedule, &b->task->leaders.items[0]))
    b->measurement.default_index = position;
  if (kt_schedule_equal(schedule, &b->task->best)) b->measurement.incumbent = position;
  candidate.is_new = !kt_task_has_tried(b->task, schedule) ||
                     (position == b->measurement.default_index && !b->task->is_measured);
  KT_PUSH(arena, b->measurement.candidates, candidate);
}

static bool repeats_code(const booking *b, const kt_build *build) {
  for (int i = 0; build->known && i < b->measurement.candidates.count; i++) {
    if (build->fingerprint && b->measurement.candidates.items[i].fingerprint == build->fingerprint)
      return true;
  }
  return build->is_known;
}

static void admit_build(kt_arena *arena, booking *b, const kt_batch *batch, const kt_build *build) {
  if (repeats_code(b, build)) {
    kt_task_mark_tried(b->task, &build->schedule);
    return;
  }
  kt_candidate candidate = {.code = {.schedule = build->schedule},
                            .fingerprint = build->fingerprint};
  /* The default is measured even if it spills, since it is what an untuned model runs. */
  if (build->failure || (build->object.spilled_bytes && build->known)) {
    candidate.outcome = KT_TRIAL_UNBUILT, candidate.is_judged = true;
    candidate.message = build->failure ? kt_printable(arena, build->failure)
                                       : kt_format(arena, "it spills %d bytes of registers",
                                                   build->object.spilled_bytes);
  } else {
    candidate.code = kt_runnable_of(arena, batch, build);
  }
  admit(arena, b, candidate);
}

/* Then most of the time of a build is spent in the batch. */
static bool is_built_on_device(const kt_tune_context *tuner) {
  return tuner->setting.target->device.backend == KT_OPENCL;
}

static void book(round *r, kt_arena *arena, kt_task *task, const kt_batch *batch) {
  booking b = {.task = task,
               .measurement = {.problem = &task->instance->space->nest->problem,
                               .model_bytes = task->model_bytes,
                               .default_index = -1,
                               .incumbent = -1,
                               .needs_confirmation = !task->is_confirmed,
                               .deadline = r->deadline}};
  if (task->default_code && !task->has_no_default)
    admit(arena, &b, (kt_candidate){.code = *task->default_code});
  if (task->best_code && b.measurement.incumbent < 0)
    admit(arena, &b, (kt_candidate){.code = *task->best_code});
  int known = b.measurement.candidates.count;
  for (int i = 0; i < batch->builds.count; i++) {
    const kt_build *build = &batch->builds.items[i];
    if (build->space == task->instance->space) admit_build(arena, &b, batch, build);
  }
  if (b.measurement.candidates.count > known) KT_PUSH(arena, r->bookings, b);
}

static kt_status work(kt_arena *arena, int index, void *context) {
  round *r = context;
  for (int next; !r->failures[index] && (next = r->next++) < r->bookings.count;) {
    if (next > 0 && r->deadline > 0 && kt_now() > r->deadline) break;
    booking *b = &r->bookings.items[next];
    r->failures[index] = kt_measure(r->tuner->runners.items[index], arena, &b->measurement);
    b->has_run = !r->failures[index];
    for (int i = 0; !b->has_run && i < b->measurement.candidates.count; i++) {
      b->measurement.candidates.items[i].confirmation.totals.count = 0;
    }
  }
  return NULL;
}

static const char *explain(kt_arena *arena, const kt_task *task) {
  static const char *const stages[KT_OUTCOME_COUNT] = {
      [KT_TRIAL_UNBUILT] = "could not be built",
      [KT_TRIAL_UNLAUNCHED] = "could not be launched",
      [KT_TRIAL_CRASHED] = "crashed when it ran",
      [KT_TRIAL_HUNG] = "ran past the time limit",
      [KT_TRIAL_WRONG] = "failed the check of its answer",
  };
  return kt_format(arena, "%d in a row failed for %s; the first %s: %s", task->failures_in_a_row,
                   task->instance->space->nest->problem.workload->label,
                   stages[task->first_failure->outcome], task->first_failure->message);
}

/* A task is given up when its candidates keep failing, and the run when nothing at all works. */
static kt_status judge_failures(kt_tune_context *tuner, kt_arena *arena, kt_task *task) {
  enum { HOPELESS_RUN = 8, HOPELESS_TASK = 32 };
  if (!task->failures_in_a_row) return NULL;
  bool has_success = tuner->trials > tuner->failed;
  for (int i = 0; i < tuner->tasks.count; i++) has_success |= tuner->tasks.items[i]->is_measured;
  /* Every default may have too large a block, and each stand-in halves it. */
  bool may_shrink = task->first_failure->outcome == KT_TRIAL_UNLAUNCHED;
  if (!has_success && (may_shrink ? task->failures_in_a_row : tuner->failed) >= HOPELESS_RUN) {
    return kt_fail(KT_DEVICE_FAILED, "no candidate works, so tuning has stopped: %s",
                   explain(arena, task));
  }
  if (task->failures_in_a_row < HOPELESS_TASK) return NULL;
  task->is_finished = true;
  kt_tell(&tuner->setting.listener, KT_WARNING, "gave up a workload's candidates: %s",
          explain(arena, task));
  return NULL;
}

static void note_soundness(kt_tune_context *tuner, bool is_sound) {
  tuner->noisy_batches = is_sound ? 0 : tuner->noisy_batches + 1;
  if (tuner->noisy_batches != MOST_NOISY_BATCHES || tuner->has_warned_of_noise) return;
  tuner->has_warned_of_noise = true;
  kt_tell(
      &tuner->setting.listener, KT_WARNING,
      "other work on the device is making the times meaningless, and nothing is confirmed while "
      "that lasts; stop it, or tune with fewer --threads");
}

static void tell_of_faults(const kt_tune_context *tuner, const kt_task *task,
                           const kt_trial *trial) {
  bool is_grave = trial->is_default || trial->outcome == KT_TRIAL_WRONG;
  kt_tell(&tuner->setting.listener, is_grave && !tuner->failed ? KT_WARNING : KT_DETAIL,
          "%s: the %s `%s` is logged as %s, and will not be used: %s",
          task->instance->space->nest->problem.workload->label,
          trial->is_default ? "default" : "candidate", trial->schedule,
          kt_outcome_name(trial->outcome), trial->message);
}

static kt_status record(round *r, kt_arena *arena) {
  kt_tune_context *tuner = r->tuner;
  kt_trial_list trials = {0};
  for (int i = 0; i < r->bookings.count; i++) {
    booking *b = &r->bookings.items[i];
    int first = trials.count;
    kt_trial stamp = kt_stamp_trial(tuner);
    bool is_sound = kt_task_absorb(b->task, arena, &b->measurement, &stamp, &trials);
    if (b->has_run && trials.count > first && trials.items[trials.count - 1].is_confirmed) {
      note_soundness(tuner, true);
    } else if (b->has_run && !is_sound) {
      note_soundness(tuner, false);
    }
    for (const kt_trial *trial = trials.items + first; trial != trials.items + trials.count;
         trial++) {
      if (trial->outcome != KT_TRIAL_OK) tell_of_faults(tuner, b->task, trial);
      tuner->trials += !trial->is_confirmed;
      tuner->failed += trial->outcome != KT_TRIAL_OK;
    }
  }
  if (trials.count) KT_TRY(kt_log_append(tuner->setting.log, trials.items, trials.count));
  for (int i = 0; i < r->bookings.count; i++) {
    KT_TRY(judge_failures(tuner, arena, r->bookings.items[i].task));
  }
  return NULL;
}

/* A worker that is lost for good is left out, as long as another remains. */
static kt_status count_losses(round *r, kt_status status) {
  kt_tune_context *tuner = r->tuner;
  for (int i = tuner->runners.count - 1; i >= 0; i--) {
    kt_status failure = r->failures[i];
    if (!failure) continue;
    if (!status && (tuner->runners.count == 1 || kt_status_code(failure) == KT_INTERRUPTED)) {
      status = failure;
      continue;
    }
    if (!status) {
      kt_tell(&tuner->setting.listener, KT_WARNING, "%s; going on with the other runners",
              kt_status_message(failure));
      tuner->runners.items[i] = tuner->runners.items[--tuner->runners.count];
    }
    kt_status_free(failure);
  }
  return status;
}

static double mean_entry_seconds(const round *r) {
  double total = 0;
  int count = 0;
  for (int i = 0; i < r->bookings.count; i++) {
    const kt_measure_batch *measurement = &r->bookings.items[i].measurement;
    for (int j = 0; j < measurement->candidates.count; j++) {
      const kt_candidate *candidate = &measurement->candidates.items[j];
      if (!candidate->is_new || candidate->first_seconds == 0) continue;
      total += candidate->entry_seconds - candidate->first_seconds, count++;
    }
  }
  return count ? total / count : 0;
}

kt_status kt_run_round(kt_tune_context *tuner, kt_arena *arena, kt_turn_list turns,
                       double deadline) {
  kt_batch batch = {.deadline = deadline, .interrupted = tuner->options->interrupted};
  for (int i = 0; i < turns.count; i++) KT_TRY(order_builds(tuner, arena, turns.items[i], &batch));
  double start = kt_now();
  KT_TRY(kt_build_batch(arena, &tuner->toolchain, &batch));
  double each = batch.builds.count ? (kt_now() - start) / batch.builds.count : 0;
  int runners = tuner->runners.count;
  round r = {.tuner = tuner, .deadline = deadline, .failures = KT_NEW(arena, kt_status, runners)};
  for (int i = 0; i < turns.count; i++) book(&r, arena, turns.items[i].task, &batch);
  kt_status status = kt_parallel_for(arena, runners, runners, work, &r);
  if (batch.builds.count) {
    if (is_built_on_device(tuner)) each += mean_entry_seconds(&r);
    tuner->build_seconds += (each - tuner->build_seconds) * (tuner->trials ? 0.2 : 1);
  }
  return count_losses(&r, status ? status : record(&r, arena));
}
