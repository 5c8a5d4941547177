/* What was measured of a space elsewhere: on another device, at another size, or with an earlier
 * source. The Bayesian search starts from it, and takes it as a hint. */
#ifndef KT_TUNER_MODEL_PRIOR_H
#define KT_TUNER_MODEL_PRIOR_H

#include "tuner/model/history.h"

typedef struct kt_prior {
  kt_observations observations; /* the fastest first, which did not fail */
  kt_map by_schedule;
  kt_schedule_list local_optima;      /* the best few that no change of one knob was seen to beat */
  const kt_gaussian_process *process; /* for the schedules that were not observed */
} kt_prior;

/* Of observations of one variant, in any unit. NULL if all failed. */
const kt_prior *kt_prior_create(kt_arena *arena, kt_observations observations);

/* The speed there as a share of the best, from 0 to 1. */
float kt_prior_speed(const kt_prior *prior, const kt_schedule *schedule);

/* Sorts the observations, and takes the fastest, and where there are too many, an even spread of
 * the rest. What is modelled is speed as a share of the best, which tells the best apart and makes
 * a failure 0. */
kt_process_data *kt_speeds_to_model(kt_arena *arena, kt_observations observations);

#endif
