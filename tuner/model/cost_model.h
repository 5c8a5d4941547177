/* The learned cost model: boosted trees, shared by many spaces, that correct a space's estimate or
 * take the place of one. */
#ifndef KT_TUNER_MODEL_COST_MODEL_H
#define KT_TUNER_MODEL_COST_MODEL_H

#include "tuner/model/history.h"

typedef struct kt_cost_model kt_cost_model;

/* Until it is trained, it gives the order of the estimate; or no order, if the space has none or
 * `uses_estimate` is false. */
kt_cost_model *kt_cost_model_create(kt_arena *arena, bool uses_estimate);

/* It will train on these too, until the run's own histories have more observations. */
void kt_cost_model_warm_start(kt_cost_model *model, kt_history_list priors);

/* Trains afresh, if the observations have grown enough to be worth the time. */
kt_status kt_cost_model_train(kt_cost_model *model, kt_history_list histories);

/* For each schedule, about the logarithm of its time over that of the history's default. */
kt_status kt_cost_model_score(kt_cost_model *model, kt_arena *arena, const kt_history *history,
                              kt_schedule_list schedules, const float **scores);

#endif
