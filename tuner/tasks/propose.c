/* The first step of a round: from allocations to the schedules to build. */
#include "compiler/select/failures.h"
#include "tuner/round.h"

static void add_build(kt_arena *arena, kt_batch *batch, kt_task *task, kt_schedule schedule,
                      bool is_candidate) {
  KT_PUSH(arena, batch->builds,
          (kt_build){.space = task->instance->space,
                     .schedule = schedule,
                     .known = is_candidate ? &task->fingerprints : NULL});
}

/* What `compile` would take for a default that failed: after a failed launch, a smaller block. */
static kt_status propose_fallback(const kt_tune_context *tuner, const kt_task *task,
                                  kt_proposal *proposal) {
  kt_failures failures;
  KT_TRY(kt_find_failures(proposal->arena, tuner->setting.log, task->key.device, task->instance,
                          &failures));
  kt_schedule safest;
  if (kt_find_safest(&failures, &safest) != KT_KNOWN_TO_FAIL) kt_propose(proposal, &safest);
  return NULL;
}

static kt_status propose_for_task(kt_tune_context *tuner, kt_arena *arena, kt_allocation allocation,
                                  kt_batch *batch) {
  kt_task *task = allocation.task;
  kt_proposal proposal = {
      .arena = arena, .history = &task->history, .wanted = allocation.candidates};
  if (task->has_no_default && !task->is_measured) KT_TRY(propose_fallback(tuner, task, &proposal));
  if (task->inherited.variant) kt_propose(&proposal, &task->inherited);
  task->inherited = (kt_schedule){0};
  if (allocation.candidates > proposal.schedules.count) {
    KT_TRY(tuner->options->preset.strategy->propose(&tuner->search, &proposal));
    task->is_finished = !proposal.schedules.count;
    if (task->is_finished) return NULL;
  }
  const kt_schedule *default_schedule = &task->history.default_schedule;
  if (!kt_task_code(task, default_schedule) && !task->has_no_default)
    add_build(arena, batch, task, *default_schedule, false);
  if (!kt_task_code(task, &task->history.best) &&
      !kt_schedule_equal(&task->history.best, default_schedule)) {
    add_build(arena, batch, task, task->history.best, false);
  }
  for (int i = 0; i < proposal.schedules.count; i++) {
    add_build(arena, batch, task, proposal.schedules.items[i], true);
  }
  return NULL;
}

kt_status kt_propose_candidates(kt_round *round) {
  for (int i = 0; i < round->allocations.count; i++) {
    KT_TRY(
        propose_for_task(round->tuner, round->arena, round->allocations.items[i], &round->build));
  }
  return NULL;
}
