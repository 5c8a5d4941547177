/* The learned cost model: boosted trees that correct the analytic model, across all workloads. */
#ifndef KT_TUNER_MODEL_COST_MODEL_H
#define KT_TUNER_MODEL_COST_MODEL_H

#include "tuner/tasks/task.h"

typedef struct kt_cost_model kt_cost_model;

/* Until it has learnt, it gives the analytic model's order, or no order unless `is_analytic`. */
kt_cost_model *kt_cost_model_create(kt_arena *arena, bool is_analytic);

/* It will learn from these tasks too, until the run's own have more attempts. */
void kt_cost_model_warm_start(kt_cost_model *model, kt_task_list prior_tasks);

/* Learns afresh from the tasks' attempts, if these have grown enough to be worth the time. */
kt_status kt_cost_model_learn(kt_cost_model *model, const kt_task_list *tasks);

/* For each schedule, about the logarithm of its time over the task's default's. */
kt_status kt_cost_model_score(kt_cost_model *model, kt_arena *arena, const kt_task *task,
                              kt_schedule_list schedules, const float **scores);

#endif
