/* Exact inference through a Cholesky factor. Values are standardised, and hints centred. */
#include "tuner/model/gaussian_process.h"

#include <math.h>

enum { POINTS = KT_MOST_PROCESS_POINTS };
enum { PLACE, IDENTITY, ALIGNMENT };

/* The priors: medians, for a variant of one knob and one hint, and the deviation of the logarithms.
 */
static const double usual_weights[KT_DIFFERENCES_OF_A_KNOB] = {2, 0.4, 0.6}, usual_noise = 1e-3,
                    usual_hint_weight = 2, usual_slope_variance = 4, prior_deviation = 1.5;

typedef struct point {
  float places[KT_MOST_KNOBS], alignments[KT_MOST_KNOBS]; /* from 0 to 1 */
  float hints[KT_MOST_HINTS];
} point;

struct kt_gaussian_process {
  const kt_variant *variant;
  int count, hint_count, knob_count, knobs[KT_MOST_KNOBS]; /* those that have a choice */
  int least_alignments[KT_MOST_KNOBS], most_alignments[KT_MOST_KNOBS];
  float mean_hints[KT_MOST_HINTS];
  point points[POINTS];
  double values[POINTS], greatest, mean, deviation;
  float weights[KT_DIFFERENCES_OF_A_KNOB][KT_MOST_KNOBS];
  float hint_weights[KT_MOST_HINTS], slope_variances[KT_MOST_HINTS];
  double factor[POINTS][POINTS], whitened[POINTS];
  double coefficients[POINTS]; /* of the covariances with the points, in the expected value */
  double variance;
};

static int alignment_of(int value) {
  return value ? __builtin_ctz((unsigned)value) : 0;
}

static void add_knob(kt_gaussian_process *g, int knob) {
  const kt_knob_values *choices = &g->variant->choices[knob];
  int least = INT32_MAX, most = 0;
  for (int k = 0; k < choices->count; k++) {
    least = (int)kt_lesser(least, alignment_of(kt_values_of(choices)[k]));
    most = (int)kt_greater(most, alignment_of(kt_values_of(choices)[k]));
  }
  g->least_alignments[g->knob_count] = least, g->most_alignments[g->knob_count] = most;
  g->knobs[g->knob_count++] = knob;
}

static point point_of(const kt_gaussian_process *g, const kt_process_input *input) {
  point made;
  for (int i = 0; i < g->knob_count; i++) {
    const kt_knob_values *choices = &g->variant->choices[g->knobs[i]];
    int value = input->schedule.values[g->knobs[i]], least = g->least_alignments[i],
        most = g->most_alignments[i];
    made.places[i] = (float)kt_place_among(choices, value) / (float)(choices->count - 1);
    made.alignments[i] = (float)(kt_bounded(alignment_of(value), least, most) - least) /
                         (float)kt_greater(most - least, 1);
  }
  for (int i = 0; i < g->hint_count; i++) made.hints[i] = input->hints[i] - g->mean_hints[i];
  return made;
}

static double covariance(const kt_gaussian_process *g, const point *a, const point *b) {
  float square = 0, linear = 0;
#pragma omp simd reduction(+ : square)
  for (int i = 0; i < g->knob_count; i++) {
    float place = a->places[i] - b->places[i], alignment = a->alignments[i] - b->alignments[i];
    square += g->weights[PLACE][i] * place * place + g->weights[IDENTITY][i] * (float)(place != 0) +
              g->weights[ALIGNMENT][i] * alignment * alignment;
  }
  for (int i = 0; i < g->hint_count; i++) {
    square += g->hint_weights[i] * (a->hints[i] - b->hints[i]) * (a->hints[i] - b->hints[i]);
    linear += g->slope_variances[i] * a->hints[i] * b->hints[i];
  }
  float distance = sqrtf(3 * square);
  return (1 + distance) * expf(-distance) + linear;
}

static double dot(const double *a, const double *b, int count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

/* Solves the first `count` rows of factor * x = the covariances of `at` with the points. Returns
 * the variance that they leave there. */
static double whiten_covariances(const kt_gaussian_process *g, const point *at, int count,
                                 double *x) {
  for (int i = 0; i < count; i++)
    x[i] = (covariance(g, at, &g->points[i]) - dot(g->factor[i], x, i)) / g->factor[i][i];
  return fmax(covariance(g, at, at) - dot(x, x, count), 1e-12);
}

static int count_hyperparameters(const kt_gaussian_process *g) {
  return 1 + g->knob_count * KT_DIFFERENCES_OF_A_KNOB + 2 * g->hint_count;
}

/* Returns the logarithm of the posterior density, with the variance at its most likely. */
static double condition(kt_gaussian_process *g, const kt_hyperparameters *h) {
  const double *next = h->logarithms;
  double noise = usual_noise * exp(*next++), log_determinant = 0;
  for (int i = 0; i < g->knob_count; i++) {
    for (int kind = 0; kind < KT_DIFFERENCES_OF_A_KNOB; kind++)
      g->weights[kind][i] = (float)(usual_weights[kind] * exp(*next++) / g->knob_count);
  }
  for (int i = 0; i < g->hint_count; i++) {
    g->hint_weights[i] = (float)(usual_hint_weight * exp(*next++) / g->hint_count);
    g->slope_variances[i] = (float)(usual_slope_variance * exp(*next++) / g->hint_count);
  }
  for (int i = 0; i < g->count; i++) {
    double *row = g->factor[i];
    row[i] = sqrt(whiten_covariances(g, &g->points[i], i, row) + noise);
    g->whitened[i] = (g->values[i] - dot(row, g->whitened, i)) / row[i];
    log_determinant += log(row[i]);
  }
  g->variance = (dot(g->whitened, g->whitened, g->count) + 1) / (g->count + 1);
  return -g->count * log(g->variance) / 2 - log_determinant -
         dot(h->logarithms, h->logarithms, count_hyperparameters(g)) /
             (2 * prior_deviation * prior_deviation);
}

static void standardise(kt_gaussian_process *g, const kt_process_data *data) {
  double squares = 0;
  for (int i = 0; i < g->count; i++) {
    g->mean += data->values[i] / g->count;
    for (int k = 0; k < g->hint_count; k++)
      g->mean_hints[k] += data->inputs[i].hints[k] / (float)g->count;
  }
  for (int i = 0; i < g->count; i++)
    squares += (data->values[i] - g->mean) * (data->values[i] - g->mean);
  g->deviation = sqrt(squares / g->count);
  for (int i = 0; i < g->count; i++) {
    g->values[i] = squares > 0 ? (data->values[i] - g->mean) / g->deviation : 0;
    g->greatest = fmax(g->greatest, g->values[i]);
  }
}

static void find_coefficients(kt_gaussian_process *g) {
  for (int i = g->count - 1; i >= 0; i--) {
    double rest = g->whitened[i];
    for (int k = i + 1; k < g->count; k++) rest -= g->factor[k][i] * g->coefficients[k];
    g->coefficients[i] = rest / g->factor[i][i];
  }
}

const kt_gaussian_process *kt_fit_process(kt_arena *arena, const kt_process_data *data, int steps,
                                          kt_hyperparameters *fitted, kt_random *random) {
  kt_gaussian_process *g = KT_NEW(arena, kt_gaussian_process, 1);
  g->variant = data->inputs[0].schedule.variant, g->count = data->count,
  g->hint_count = data->hint_count;
  for (int knob = 0; knob < g->variant->knob_count; knob++) {
    if (g->variant->choices[knob].count > 1) add_knob(g, knob);
  }
  standardise(g, data);
  for (int i = 0; i < g->count; i++) g->points[i] = point_of(g, &data->inputs[i]);
  double density = condition(g, fitted);
  for (int step = 0; step < steps; step++) {
    kt_hyperparameters next = *fitted;
    int moved = kt_random_below(random, count_hyperparameters(g));
    next.logarithms[moved] += 3 * prior_deviation * (kt_random_unit(random) - 0.5);
    double own = condition(g, &next);
    if (own - density > log(kt_random_unit(random))) *fitted = next, density = own;
  }
  condition(g, fitted);
  find_coefficients(g);
  return g;
}

double kt_expected_value(const kt_gaussian_process *process, const kt_process_input *input) {
  point at = point_of(process, input);
  double sum = 0;
  for (int i = 0; i < process->count; i++)
    sum += process->coefficients[i] * covariance(process, &at, &process->points[i]);
  return process->mean + process->deviation * sum;
}

double kt_expected_improvement(const kt_gaussian_process *process, const kt_process_input *input) {
  point at = point_of(process, input);
  double x[POINTS];
  double deviation = sqrt(process->variance * whiten_covariances(process, &at, process->count, x));
  double z = (dot(x, process->whitened, process->count) - process->greatest) / deviation;
  return deviation * (z * erfc(-z * M_SQRT1_2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
}
