/* A round of tuning, and the steps that tune.c takes it through. Its candidates are built together,
 * on all cores, and then measured, a batch for each task, with nothing else running. */
#ifndef KT_TUNER_ROUND_H
#define KT_TUNER_ROUND_H

#include "tuner/tasks/allocation.h"

typedef struct kt_task_batch {
  kt_task *task;
  kt_measure_batch batch;
  bool has_run; /* to its end */
} kt_task_batch;

typedef struct kt_round {
  kt_tune_context *tuner;
  kt_arena *arena;
  kt_allocation_list allocations;
  double deadline; /* nothing is begun after it, unless it is 0 */

  kt_batch build;
  double build_seconds; /* of a candidate, on average */
  KT_LIST(kt_task_batch) batches;
  kt_status *runner_failures;
} kt_round;

/* Lists in `build` what the strategy proposes, with each task's default and best if their code is
 * not at hand. A task for which nothing is proposed is finished. */
kt_status kt_propose_candidates(kt_round *round);

/* Builds them, and fills `batches`. One whose code was seen before is only marked as tried. */
kt_status kt_build_candidates(kt_round *round);

/* Each runner takes the next batch that waits. kt_drop_lost_runners must follow. */
kt_status kt_measure_candidates(kt_round *round);

/* Updates the tasks and appends to the log. Fails if no candidate works at all. */
kt_status kt_record_results(kt_round *round);

/* Leaves out a runner that is lost for good, and fails if it was the last. A `status` that is a
 * failure already is returned as it is. */
kt_status kt_drop_lost_runners(kt_round *round, kt_status status);

#endif
