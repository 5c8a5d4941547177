/* The middle steps of a round: building its candidates, and measuring them on the runners. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "tuner/round.h"

static void add_candidate(kt_arena *arena, kt_task_batch *b, kt_candidate candidate) {
  const kt_schedule *schedule = &candidate.code.schedule;
  int position = b->batch.candidates.count;
  if (kt_schedule_equal(schedule, &b->task->history.default_schedule))
    b->batch.default_index = position;
  if (kt_schedule_equal(schedule, &b->task->history.best)) b->batch.incumbent = position;
  candidate.is_new = !kt_has_tried(&b->task->history, schedule) ||
                     (position == b->batch.default_index && !b->task->is_measured);
  KT_PUSH(arena, b->batch.candidates, candidate);
}

static bool repeats_code(const kt_task_batch *b, const kt_build *build) {
  for (int i = 0; build->known && i < b->batch.candidates.count; i++) {
    if (build->fingerprint && b->batch.candidates.items[i].fingerprint == build->fingerprint)
      return true;
  }
  return build->is_known;
}

static void add_built_candidate(kt_arena *arena, kt_task_batch *b, const kt_batch *built,
                                const kt_build *build) {
  if (repeats_code(b, build)) {
    kt_mark_tried(&b->task->history, &build->schedule);
    return;
  }
  kt_candidate candidate = {.code = {.schedule = build->schedule},
                            .fingerprint = build->fingerprint};
  /* The default is measured even if it spills, since it is what an untuned model runs. */
  if (build->failure || (build->object.spilled_bytes && build->known)) {
    candidate.outcome = KT_TRIAL_UNBUILT, candidate.has_result = true;
    candidate.message = build->failure ? kt_printable(arena, build->failure)
                                       : kt_format(arena, "it spills %d bytes of registers",
                                                   build->object.spilled_bytes);
  } else {
    candidate.code = kt_runnable_of(built, build);
  }
  add_candidate(arena, b, candidate);
}

static void add_batch(kt_round *round, kt_task *task) {
  kt_arena *arena = round->arena;
  const kt_batch *built = &round->build;
  kt_task_batch b = {.task = task,
                     .batch = {.problem = &task->instance->space->nest->problem,
                               .model_bytes = task->model_bytes,
                               .default_index = -1,
                               .incumbent = -1,
                               .needs_confirmation = !task->is_confirmed,
                               .deadline = round->deadline}};
  const kt_runnable *default_code = kt_task_code(task, &task->history.default_schedule),
                    *best_code = kt_task_code(task, &task->history.best);
  if (default_code && !task->has_no_default)
    add_candidate(arena, &b, (kt_candidate){.code = *default_code});
  if (best_code && b.batch.incumbent < 0)
    add_candidate(arena, &b, (kt_candidate){.code = *best_code});
  int known = b.batch.candidates.count;
  for (int i = 0; i < built->builds.count; i++) {
    const kt_build *build = &built->builds.items[i];
    if (build->space == task->instance->space) add_built_candidate(arena, &b, built, build);
  }
  if (b.batch.candidates.count > known) KT_PUSH(arena, round->batches, b);
}

kt_status kt_build_candidates(kt_round *round) {
  kt_batch *build = &round->build;
  build->deadline = round->deadline, build->interrupted = round->tuner->options->interrupted;
  double start = kt_now();
  KT_TRY(kt_build_batch(round->arena, &round->tuner->toolchain, build));
  round->build_seconds = build->builds.count ? (kt_now() - start) / build->builds.count : 0;
  for (int i = 0; i < round->allocations.count; i++)
    add_batch(round, round->allocations.items[i].task);
  return NULL;
}

typedef struct batch_queue {
  kt_round *round;
  atomic_int next;
} batch_queue;

static kt_status measure_batches(kt_arena *arena, int index, void *context) {
  batch_queue *queue = context;
  kt_round *round = queue->round;
  for (int next; !round->runner_failures[index] && (next = queue->next++) < round->batches.count;) {
    if (next > 0 && round->deadline > 0 && kt_now() > round->deadline) break;
    kt_task_batch *b = &round->batches.items[next];
    round->runner_failures[index] =
        kt_measure(round->tuner->runners.items[index], arena, &b->batch);
    b->has_run = !round->runner_failures[index];
    for (int i = 0; !b->has_run && i < b->batch.candidates.count; i++) {
      b->batch.candidates.items[i].confirmation.totals.count = 0;
    }
  }
  return NULL;
}

static double mean_load_seconds(const kt_round *round) {
  double total = 0;
  int count = 0;
  for (int i = 0; i < round->batches.count; i++) {
    const kt_measure_batch *batch = &round->batches.items[i].batch;
    for (int j = 0; j < batch->candidates.count; j++) {
      const kt_candidate *candidate = &batch->candidates.items[j];
      if (!candidate->is_new || candidate->first_seconds == 0) continue;
      total += candidate->load_seconds - candidate->first_seconds, count++;
    }
  }
  return count ? total / count : 0;
}

/* An OpenCL driver builds a kernel when it is loaded, which is then most of a build's time. */
static void update_build_seconds(const kt_round *round) {
  kt_tune_context *tuner = round->tuner;
  double each = round->build_seconds;
  if (tuner->setting.target->device.backend == KT_OPENCL) each += mean_load_seconds(round);
  tuner->build_seconds += (each - tuner->build_seconds) * (tuner->trials ? 0.2 : 1);
}

kt_status kt_measure_candidates(kt_round *round) {
  int runners = round->tuner->runners.count;
  round->runner_failures = KT_NEW(round->arena, kt_status, runners);
  batch_queue queue = {.round = round};
  kt_status status = kt_parallel_for(round->arena, runners, runners, measure_batches, &queue);
  if (round->build.builds.count) update_build_seconds(round);
  return status;
}

kt_status kt_drop_lost_runners(kt_round *round, kt_status status) {
  kt_tune_context *tuner = round->tuner;
  for (int i = tuner->runners.count - 1; i >= 0; i--) {
    kt_status failure = round->runner_failures[i];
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
