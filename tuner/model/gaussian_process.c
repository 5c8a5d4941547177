/* Exact inference through a Cholesky factor. Values are standardised. */
#include "tuner/model/gaussian_process.h"

#include <math.h>

enum { POINTS = KT_MOST_PROCESS_POINTS, CHAIN_STEPS = 24 };
enum { PLACE, IDENTITY, ALIGNMENT };

/* The priors: medians, for a variant of one knob, and the deviation of the logarithms. */
static const double usual_weights[KT_DIFFERENCES_OF_A_KNOB] = {2, 0.4, 0.6}, usual_noise = 1e-3,
                    prior_deviation = 1.5;

typedef struct point {
  float places[KT_MOST_KNOBS], alignments[KT_MOST_KNOBS]; /* from 0 to 1 */
} point;

struct kt_gaussian_process {
  const kt_variant *variant;
  int count, knob_count, knobs[KT_MOST_KNOBS]; /* those that have a choice */
  point points[POINTS];
  double values[POINTS], greatest;
  float weights[KT_DIFFERENCES_OF_A_KNOB][KT_MOST_KNOBS];
  double factor[POINTS][POINTS], whitened[POINTS];
  double variance;
};

static int alignment_of(int value) {
  return value ? __builtin_ctz((unsigned)value) : 0;
}

static point point_of(const kt_gaussian_process *g, const kt_schedule *schedule) {
  point made = {0};
  for (int i = 0; i < g->knob_count; i++) {
    const kt_knob_values *choices = &g->variant->choices[g->knobs[i]];
    int value = schedule->values[g->knobs[i]], below = 0, least = alignment_of(value), most = least;
    for (int k = 0; k < choices->count; k++) {
      below += choices->values[k] < value;
      least = (int)kt_lesser(least, alignment_of(choices->values[k]));
      most = (int)kt_greater(most, alignment_of(choices->values[k]));
    }
    made.places[i] = (float)below / (float)(choices->count - 1);
    if (most > least)
      made.alignments[i] = (float)(alignment_of(value) - least) / (float)(most - least);
  }
  return made;
}

static double correlation(const kt_gaussian_process *g, const point *a, const point *b) {
  float square = 0;
  for (int i = 0; i < g->knob_count; i++) {
    float place = a->places[i] - b->places[i], alignment = a->alignments[i] - b->alignments[i];
    square += g->weights[PLACE][i] * place * place + g->weights[IDENTITY][i] * (float)(place != 0) +
              g->weights[ALIGNMENT][i] * alignment * alignment;
  }
  float distance = sqrtf(3 * square);
  return (1 + distance) * expf(-distance);
}

static double dot(const double *a, const double *b, int count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

/* Solves the first `count` rows of factor * x = the correlations of `at` with the points. */
static void whiten_correlations(const kt_gaussian_process *g, const point *at, int count,
                                double *x) {
  for (int i = 0; i < count; i++)
    x[i] = (correlation(g, at, &g->points[i]) - dot(g->factor[i], x, i)) / g->factor[i][i];
}

/* Returns the logarithm of the posterior density, with the variance at its most likely. */
static double condition(kt_gaussian_process *g, const kt_hyperparameters *h) {
  double squares = h->noise * h->noise, log_determinant = 0;
  for (int i = 0; i < g->knob_count * KT_DIFFERENCES_OF_A_KNOB; i++) {
    int kind = i % KT_DIFFERENCES_OF_A_KNOB;
    g->weights[kind][i / KT_DIFFERENCES_OF_A_KNOB] =
        (float)(usual_weights[kind] * exp(h->weights[i]) / g->knob_count);
    squares += h->weights[i] * h->weights[i];
  }
  double noise = usual_noise * exp(h->noise);
  for (int i = 0; i < g->count; i++) {
    double *row = g->factor[i];
    whiten_correlations(g, &g->points[i], i, row);
    row[i] = sqrt(fmax(1 - dot(row, row, i), 0) + noise);
    g->whitened[i] = (g->values[i] - dot(row, g->whitened, i)) / row[i];
    log_determinant += log(row[i]);
  }
  g->variance = (dot(g->whitened, g->whitened, g->count) + 1) / (g->count + 1);
  return -g->count * log(g->variance) / 2 - log_determinant -
         squares / (2 * prior_deviation * prior_deviation);
}

static void standardise(kt_gaussian_process *g, const double *values) {
  double mean = 0, squares = 0;
  for (int i = 0; i < g->count; i++) mean += values[i] / g->count;
  for (int i = 0; i < g->count; i++) squares += (values[i] - mean) * (values[i] - mean);
  for (int i = 0; i < g->count; i++) {
    g->values[i] = squares > 0 ? (values[i] - mean) / sqrt(squares / g->count) : 0;
    g->greatest = fmax(g->greatest, g->values[i]);
  }
}

static double uniform(kt_random *random) {
  return (double)(kt_random_bits(random) >> 11) * 0x1p-53;
}

const kt_gaussian_process *kt_fit_process(kt_arena *arena, kt_schedule_list points,
                                          const double *values, kt_hyperparameters *fitted,
                                          kt_random *random) {
  kt_gaussian_process *g = KT_NEW(arena, kt_gaussian_process, 1);
  g->variant = points.items[0].variant, g->count = points.count;
  for (int knob = 0; knob < g->variant->knob_count; knob++) {
    if (g->variant->choices[knob].count > 1) g->knobs[g->knob_count++] = knob;
  }
  for (int i = 0; i < g->count; i++) g->points[i] = point_of(g, &points.items[i]);
  standardise(g, values);
  double density = condition(g, fitted);
  for (int step = 0, weights = g->knob_count * KT_DIFFERENCES_OF_A_KNOB; step < CHAIN_STEPS;
       step++) {
    kt_hyperparameters next = *fitted;
    int moved = kt_random_below(random, weights + 1);
    *(moved < weights ? &next.weights[moved] : &next.noise) +=
        3 * prior_deviation * (uniform(random) - 0.5);
    double own = condition(g, &next);
    if (own - density > log(uniform(random))) *fitted = next, density = own;
  }
  condition(g, fitted);
  return g;
}

double kt_expected_improvement(const kt_gaussian_process *process, const kt_schedule *schedule) {
  point at = point_of(process, schedule);
  double x[POINTS];
  whiten_correlations(process, &at, process->count, x);
  double deviation = sqrt(process->variance * fmax(1 - dot(x, x, process->count), 1e-12));
  double z = (dot(x, process->whitened, process->count) - process->greatest) / deviation;
  return deviation * (z * erfc(-z * M_SQRT1_2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
}
