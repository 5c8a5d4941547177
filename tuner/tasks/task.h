/* A task: one instance to tune, and all that is known of it. */
#ifndef KT_TUNER_TASKS_TASK_H
#define KT_TUNER_TASKS_TASK_H

#include "compiler/select/lookup.h"
#include "tuner/measure/batch.h"

typedef struct kt_attempt {
  kt_schedule schedule;
  double ratio; /* to the default's time; infinite if it failed */
} kt_attempt;

typedef struct kt_task {
  kt_arena *arena;
  const kt_kernel_instance *instance;
  kt_record_key key;
  size_t model_bytes; /* of the weights of the largest model that has it */
  const char *caches;
  bool is_emulated;
  kt_map *units; /* shared by all tasks */

  kt_schedule_list leaders; /* by the analytic model; the first is the default */
  double estimate;          /* of the default */
  kt_similar_list similar_records;

  KT_LIST(kt_attempt) attempts;
  kt_map tried;               /* by kt_schedule; also those whose code was another's */
  kt_map fingerprints;        /* of the code of the attempts of this run */
  kt_trial_list decisive;     /* the trials that the ranking hangs on */
  kt_schedule_list finalists; /* confirmed and nearly the best, the best first */

  kt_schedule best;
  bool is_measured, is_confirmed;
  bool has_no_default;                         /* it failed */
  double default_seconds, seconds;             /* estimates, until it is measured */
  double least_seconds;                        /* by the roofline; 0 if that is not known */
  const kt_runnable *default_code, *best_code; /* NULL until they are built */

  /* Of this run. */
  int64_t trials;
  int failures_in_a_row;
  const kt_trial *first_failure; /* of those in a row */
  int batches, idle_batches;     /* all, and since the last gain */
  bool is_finished;
  int64_t search_position; /* a strategy's own */

  double weight; /* its calls, each by the chance that its layout assignment is the one compiled */
} kt_task;

/* Reads the instance's trials from the log. `leaders` is to be set before. */
kt_status kt_task_recall(kt_task *task, kt_log *log);

bool kt_task_has_tried(const kt_task *task, const kt_schedule *schedule);
void kt_task_mark_tried(kt_task *task, const kt_schedule *schedule);

/* Takes in the results, and appends to `trials` what the log should get. Each starts as a copy of
 * `model`, and lives in `arena`. False if the confirmation was spoilt, and so confirms nothing. */
bool kt_task_absorb(kt_task *task, kt_arena *arena, const kt_measure_batch *measurement,
                    const kt_trial *model, kt_trial_list *trials);

typedef KT_LIST(kt_task *) kt_task_list;

#endif
