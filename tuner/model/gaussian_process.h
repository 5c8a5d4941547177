/* A Gaussian process over the schedules of one variant, which need know nothing but their knobs.
 *
 * Two schedules are correlated by a Matern function of a weighted sum of their knobs' differences.
 * Each knob differs in three ways: in the place of its value, in being equal at all, and in the
 * power of two that divides it, as hardware cares about. A hint is a guess at the value from
 * elsewhere; both are from 0 to 1. The hints' mean is what is expected at first. Each is also one
 * more coordinate, and has a slope. All the weights are fitted to the data, so a hint that misleads
 * comes to be ignored. */
#ifndef KT_TUNER_MODEL_GAUSSIAN_PROCESS_H
#define KT_TUNER_MODEL_GAUSSIAN_PROCESS_H

#include "schedules/space.h"

enum { KT_DIFFERENCES_OF_A_KNOB = 3, KT_MOST_PROCESS_POINTS = 128, KT_MOST_HINTS = 4 };

typedef struct kt_process_input {
  kt_schedule schedule;
  float hints[KT_MOST_HINTS];
} kt_process_input;

/* The values of 1 to KT_MOST_PROCESS_POINTS schedules. */
typedef struct kt_process_data {
  int count, hint_count;
  kt_process_input inputs[KT_MOST_PROCESS_POINTS];
  double values[KT_MOST_PROCESS_POINTS];
} kt_process_data;

/* Logarithms of the ratios to their priors' medians, so zero is the place to start. */
typedef struct kt_hyperparameters {
  double logarithms[1 + KT_MOST_KNOBS * KT_DIFFERENCES_OF_A_KNOB + 2 * KT_MOST_HINTS];
} kt_hyperparameters;

typedef struct kt_gaussian_process kt_gaussian_process;

/* Conditions on the data, under a few samples of the hyperparameters. They lie `steps` apart in a
 * Markov chain, which goes on from `fitted`. */
const kt_gaussian_process *kt_fit_process(kt_arena *arena, const kt_process_data *data, int steps,
                                          kt_hyperparameters *fitted, kt_random *random);

/* The value that is expected there, and by how much it is expected to pass the greatest so far. */
double kt_expected_value(const kt_gaussian_process *g, const kt_process_input *input);
double kt_expected_improvement(const kt_gaussian_process *g, const kt_process_input *input);

#endif
