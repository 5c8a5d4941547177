/* A task: one instance to tune, and all that is known of it. */
#ifndef KT_TUNER_TASKS_TASK_H
#define KT_TUNER_TASKS_TASK_H

#include "compiler/select/lookup.h"
#include "tuner/measure/batch.h"
#include "tuner/model/history.h"

typedef struct kt_task {
  kt_arena *arena;
  const kt_kernel_instance *instance;
  kt_record_key key;
  int members;        /* of a block; otherwise 0 */
  size_t model_bytes; /* of the packed weights of the largest model that has it */
  const char *caches;
  bool is_emulated;
  kt_map *units; /* shared by all tasks */

  kt_history history;
  kt_map fingerprints;         /* of the code of this run's candidates */
  kt_trial_list ranked_trials; /* the trials that can affect the ranking */
  kt_schedule_list finalists;  /* confirmed and nearly the best, the best first */

  bool is_measured, is_confirmed;
  bool has_no_default;             /* it failed */
  double default_seconds, seconds; /* estimates, until it is measured */
  double calibrated_seconds;       /* of the default within a model; 0 until kt_calibrate sets it */
  double least_seconds;            /* by the roofline; 0 if that is not known */
  KT_LIST(const kt_runnable *) codes; /* of the default, and of each that has been a finalist */

  /* Of this run. */
  int64_t trials;
  int failures_in_a_row;
  const kt_trial *first_failure; /* of those in a row */
  int batches;
  bool is_finished;
  kt_schedule inherited; /* of a block, from its members: to be tried next, unless it is zeros */

  double weight; /* its calls, each by the chance that it is in the compiled model */
} kt_task;

/* Starts the history from kt_best_estimated's list, and reads the log's trials into it. */
kt_status kt_task_load(kt_task *task, kt_schedule_list best_estimated, kt_log *log);

const kt_workload *kt_task_workload(const kt_task *task);

/* NULL unless this run has built the schedule and kept it. */
const kt_runnable *kt_task_code(const kt_task *task, const kt_schedule *schedule);

/* Adds a batch's results, and appends to `trials` what the log should get. Each starts as a copy of
 * `common`, and lives in `arena`. False if the confirmation was unreliable, and so confirms
 * nothing. */
bool kt_task_update(kt_task *task, kt_arena *arena, const kt_measure_batch *batch,
                    const kt_trial *common, kt_trial_list *trials);

typedef KT_LIST(kt_task *) kt_task_list;

#endif
