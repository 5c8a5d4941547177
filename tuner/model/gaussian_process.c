/* Exact inference through a Cholesky factor, for each of several samples of the hyperparameters.
 * What is modelled is a value's difference from the mean of its hints, standardised. */
#include "tuner/model/gaussian_process.h"

#include <math.h>

enum { POINTS = KT_MOST_PROCESS_POINTS, MOST_SAMPLES = 8 };
enum { PLACE, IDENTITY, ALIGNMENT };

/* The priors: medians, for a variant of one knob and one hint, and the logarithms' deviation. */
static const double usual_weights[KT_DIFFERENCES_OF_A_KNOB] = {2, 0.4, 0.6}, usual_noise = 1e-3,
                    usual_hint_weight = 2, usual_slope_variance = 4, prior_deviation = 2;

/* A search crowds its points where values are alike, so they understate how the others vary. */
static const double deviation_margin = 2;

typedef struct point {
  float places[KT_MOST_KNOBS], alignments[KT_MOST_KNOBS]; /* from 0 to 1 */
  float hints[KT_MOST_HINTS];                             /* centred */
} point;

typedef struct posterior {
  float weights[KT_DIFFERENCES_OF_A_KNOB][KT_MOST_KNOBS];
  float hint_weights[KT_MOST_HINTS], slope_variances[KT_MOST_HINTS];
  float columns[POINTS][POINTS], inverse_diagonal[POINTS]; /* of the factor */
  float whitened[POINTS], variance;
} posterior;

struct kt_gaussian_process {
  const kt_variant *variant;
  int count, hint_count, knob_count, knobs[KT_MOST_KNOBS]; /* those that have a choice */
  int least_alignments[KT_MOST_KNOBS], most_alignments[KT_MOST_KNOBS];
  float mean_hints[KT_MOST_HINTS];
  point points[POINTS];
  /* The same by coordinate, so that loops over the points are vectors. */
  float places[KT_MOST_KNOBS][POINTS], alignments[KT_MOST_KNOBS][POINTS],
      hints[KT_MOST_HINTS][POINTS];
  float values[POINTS];
  double greatest, mean, deviation;
  int sample_count;
  posterior *samples;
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
  point made = {0};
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

static double mean_of_hints(const kt_gaussian_process *g, const kt_process_input *input) {
  double sum = 0;
  for (int i = 0; i < g->hint_count; i++) sum += input->hints[i] / (double)g->hint_count;
  return sum;
}

/* Matern's (1 + d) exp(-d), averaged over a narrow gamma distribution of scales. That is still a
 * covariance, and has no exponential. */
static inline float correlation(float square) {
  float distance = sqrtf(3 * square), base = 16 / (16 + distance), power = base * base;
  power *= power, power *= power;
  return power * power * (1 + distance * base);
}

/* Of `at` with the first `count` points. Returns its own variance. */
static float find_covariances(const kt_gaussian_process *g, const posterior *p, const point *at,
                              int count, float *restrict x) {
  float squares[POINTS] = {0}, own = 1;
  for (int k = 0; k < g->knob_count; k++) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
      float place = at->places[k] - g->places[k][i],
            alignment = at->alignments[k] - g->alignments[k][i];
      squares[i] += p->weights[PLACE][k] * place * place +
                    p->weights[IDENTITY][k] * (float)(place != 0) +
                    p->weights[ALIGNMENT][k] * alignment * alignment;
    }
  }
  for (int i = 0; i < count; i++) x[i] = 0;
  for (int k = 0; k < g->hint_count; k++) {
    float hint = at->hints[k], slope = p->slope_variances[k] * hint;
    own += slope * hint;
#pragma omp simd
    for (int i = 0; i < count; i++) {
      squares[i] += p->hint_weights[k] * (hint - g->hints[k][i]) * (hint - g->hints[k][i]);
      x[i] += slope * g->hints[k][i];
    }
  }
#pragma omp simd
  for (int i = 0; i < count; i++) x[i] += correlation(squares[i]);
  return own;
}

typedef struct prediction {
  float mean, variance;
} prediction;

/* From the first `count` points. Solves factor * x = the covariances of `at` with them. */
static prediction predict(const kt_gaussian_process *g, const posterior *p, const point *at,
                          int count, float *restrict x) {
  prediction made = {0, find_covariances(g, p, at, count, x)};
  for (int i = 0; i < count; i++) {
    float own = x[i] *= p->inverse_diagonal[i];
    made.mean += own * p->whitened[i], made.variance -= own * own;
#pragma omp simd
    for (int k = i + 1; k < count; k++) x[k] -= own * p->columns[i][k];
  }
  made.variance = fmaxf(made.variance, 1e-6F);
  return made;
}

static int count_hyperparameters(const kt_gaussian_process *g) {
  return 1 + g->knob_count * KT_DIFFERENCES_OF_A_KNOB + 2 * g->hint_count;
}

/* Returns the logarithm of the posterior density, with the variance at its most likely. */
static double condition(const kt_gaussian_process *g, const kt_hyperparameters *h, posterior *p) {
  const double *next = h->logarithms;
  double noise = usual_noise * exp(*next++), density = 0, squares = 1;
  for (int i = 0; i < g->knob_count; i++) {
    for (int kind = 0; kind < KT_DIFFERENCES_OF_A_KNOB; kind++)
      p->weights[kind][i] = (float)(usual_weights[kind] * exp(*next++) / g->knob_count);
  }
  for (int i = 0; i < g->hint_count; i++) {
    p->hint_weights[i] = (float)(usual_hint_weight * exp(*next++) / g->hint_count);
    p->slope_variances[i] = (float)(usual_slope_variance * exp(*next++) / g->hint_count);
  }
  for (int i = 0; i < g->count; i++) {
    float row[POINTS];
    prediction expected = predict(g, p, &g->points[i], i, row);
    for (int k = 0; k < i; k++) p->columns[k][i] = row[k];
    p->inverse_diagonal[i] = (float)(1 / sqrt(expected.variance + noise));
    p->whitened[i] = (g->values[i] - expected.mean) * p->inverse_diagonal[i];
    density += logf(p->inverse_diagonal[i]), squares += p->whitened[i] * p->whitened[i];
  }
  p->variance = (float)(squares / (g->count + 1));
  for (const double *own = h->logarithms; own != next; own++)
    density -= *own * *own / (2 * prior_deviation * prior_deviation);
  return density - g->count * (double)logf(p->variance) / 2;
}

static void take_points(kt_gaussian_process *g, const kt_process_data *data) {
  double differences[POINTS], squares = 0;
  for (int i = 0; i < g->count; i++) {
    differences[i] = data->values[i] - mean_of_hints(g, &data->inputs[i]);
    g->mean += differences[i] / g->count, g->greatest = fmax(g->greatest, data->values[i]);
    for (int k = 0; k < g->hint_count; k++)
      g->mean_hints[k] += data->inputs[i].hints[k] / (float)g->count;
  }
  for (int i = 0; i < g->count; i++)
    squares += (differences[i] - g->mean) * (differences[i] - g->mean);
  g->deviation = sqrt(squares / g->count) + 1e-9;
  for (int i = 0; i < g->count; i++) {
    g->values[i] = (float)((differences[i] - g->mean) / g->deviation);
    g->points[i] = point_of(g, &data->inputs[i]);
    for (int k = 0; k < g->knob_count; k++)
      g->places[k][i] = g->points[i].places[k], g->alignments[k][i] = g->points[i].alignments[k];
    for (int k = 0; k < g->hint_count; k++) g->hints[k][i] = g->points[i].hints[k];
  }
}

static void draw_sample(const kt_gaussian_process *g, int steps, kt_hyperparameters *fitted,
                        kt_random *random, posterior *p) {
  double density = condition(g, fitted, p);
  for (int step = 0; step < steps; step++) {
    kt_hyperparameters next = *fitted;
    int moved = kt_random_below(random, count_hyperparameters(g));
    next.logarithms[moved] += 3 * prior_deviation * (kt_random_unit(random) - 0.5);
    double own = condition(g, &next, p);
    if (own - density > log(kt_random_unit(random))) *fitted = next, density = own;
  }
  condition(g, fitted, p);
}

/* Few points leave the hyperparameters in most doubt, and make a sample cheapest. */
static int count_samples(const kt_gaussian_process *g) {
  enum { AFFORDABLE_WORK = 6000 };
  return (int)kt_bounded(AFFORDABLE_WORK / (g->count * (1 + g->knob_count + g->count / 8)), 1,
                         MOST_SAMPLES);
}

const kt_gaussian_process *kt_fit_process(kt_arena *arena, const kt_process_data *data, int steps,
                                          kt_hyperparameters *fitted, kt_random *random) {
  kt_gaussian_process *g = KT_NEW(arena, kt_gaussian_process, 1);
  g->variant = data->inputs[0].schedule.variant, g->count = data->count,
  g->hint_count = data->hint_count;
  for (int knob = 0; knob < g->variant->knob_count; knob++) {
    if (g->variant->choices[knob].count > 1) add_knob(g, knob);
  }
  take_points(g, data);
  g->sample_count = count_samples(g);
  g->samples = KT_NEW(arena, posterior, g->sample_count);
  for (int i = 0; i < g->sample_count; i++) draw_sample(g, steps, fitted, random, &g->samples[i]);
  return g;
}

double kt_expected_value(const kt_gaussian_process *g, const kt_process_input *input) {
  point at = point_of(g, input);
  float x[POINTS];
  return mean_of_hints(g, input) + g->mean +
         g->deviation * predict(g, &g->samples[g->sample_count - 1], &at, g->count, x).mean;
}

double kt_expected_improvement(const kt_gaussian_process *g, const kt_process_input *input) {
  point at = point_of(g, input);
  double bar = (g->greatest - mean_of_hints(g, input) - g->mean) / g->deviation, sum = 0;
  for (const posterior *p = g->samples; p != g->samples + g->sample_count; p++) {
    float x[POINTS];
    prediction own = predict(g, p, &at, g->count, x);
    double deviation = deviation_margin * sqrtf(p->variance * own.variance),
           z = (own.mean - bar) / deviation;
    sum += deviation * (z * erfc(-z * M_SQRT1_2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
  }
  return isfinite(sum) ? sum * g->deviation / g->sample_count : 0;
}
