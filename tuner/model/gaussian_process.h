/* A Gaussian process over the schedules of one variant, which knows nothing but their knobs.
 *
 * Two schedules are correlated by a Matern function of a weighted sum of their knobs' differences.
 * Each knob differs in three ways: in the place of its value, in being equal at all, and in the
 * power of two that divides it, as hardware cares about. The weights are fitted to the data. */
#ifndef KT_TUNER_MODEL_GAUSSIAN_PROCESS_H
#define KT_TUNER_MODEL_GAUSSIAN_PROCESS_H

#include "schedules/space.h"

enum { KT_DIFFERENCES_OF_A_KNOB = 3, KT_MOST_PROCESS_POINTS = 128 };

/* Logarithms of the ratios to their priors' medians, so zero is the place to start. */
typedef struct kt_hyperparameters {
  double weights[KT_MOST_KNOBS * KT_DIFFERENCES_OF_A_KNOB];
  double noise;
} kt_hyperparameters;

typedef struct kt_gaussian_process kt_gaussian_process;

/* Moves `fitted` on by some steps of a Markov chain, and conditions on `values`, of which there is
 * one for each of the 1 to KT_MOST_PROCESS_POINTS `points`. */
const kt_gaussian_process *kt_fit_process(kt_arena *arena, kt_schedule_list points,
                                          const double *values, kt_hyperparameters *fitted,
                                          kt_random *random);

/* By how much the value of `schedule` is expected to pass the greatest so far. */
double kt_expected_improvement(const kt_gaussian_process *process, const kt_schedule *schedule);

#endif
