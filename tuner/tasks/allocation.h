/* The time allocator: which tasks get the next round, and how many candidates each. */
#ifndef KT_TUNER_TASKS_ALLOCATION_H
#define KT_TUNER_TASKS_ALLOCATION_H

#include "tuner/context.h"

/* A task and the candidates that it is to try; 0 of them measures just its default. */
typedef struct kt_allocation {
  kt_task *task;
  int candidates;
} kt_allocation;

typedef KT_LIST(kt_allocation) kt_allocation_list;

/* The next round, within `seconds` and the trials that are left. If it is empty because every task
 * is finished, the context's `has_converged` is set. Updates the tasks' weights. */
kt_allocation_list kt_allocate_round(kt_tune_context *tuner, kt_arena *arena, double seconds);

/* Sets each task's `weight`. */
void kt_weigh_tasks(const kt_tune_context *tuner);

/* The part of the time or of the trials that is spent, whichever is greater. */
double kt_budget_spent(const kt_tune_context *tuner);

/* About how long it takes to give a batch to each workload that is not searched; 0 if all are. */
double kt_seconds_to_search(const kt_tune_context *tuner);

#endif
