/* Scales by the root mean square: of the columns, of the rows, and of the columns again. */
#include "ir/balancing.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

/* A balanced weight below the first is negligible, as are 2% of normally distributed ones. A row or
 * a column may have the second share of those. */
static const double negligible = 1.0 / 64, most_negligible = 1.0 / 3;

kt_balanced_matrix kt_balanced_matrix_of(int64_t tiles, int64_t rows, int64_t width) {
  kt_balanced_matrix m = {.tiles = tiles, .rows = rows, .width = width};
  m.refusal = tiles * rows * width;
  m.row_scales = m.refusal + KT_PAIRED_RUN;
  m.column_scales = m.row_scales + kt_round_up(rows, KT_PAIRED_RUN);
  m.corrections = m.column_scales + tiles * width;
  m.elements = m.corrections + tiles * width;
  return m;
}

/* One number for each row and for each column. */
typedef struct margins {
  double *rows, *columns;
} margins;

static margins new_margins(kt_arena *arena, const kt_balanced_matrix *m) {
  return (margins){.rows = KT_NEW(arena, double, m->rows),
                   .columns = KT_NEW(arena, double, m->tiles * m->width)};
}

/* Sums over the weights times their `factors`: of the squares, or of those that are not negligible.
 */
static margins sums_of(kt_arena *arena, const kt_balanced_matrix *m, const float *weights,
                       const margins *factors, bool counts) {
  margins sums = new_margins(arena, m);
  for (int64_t first = 0; first < m->tiles * m->width; first += m->width) {
    for (int64_t row = 0; row < m->rows; row++) {
      double sum = 0;
      for (int64_t column = first; column < first + m->width; column++) {
        double weight = *weights++ * factors->rows[row] * factors->columns[column];
        double term = counts ? fabs(weight) >= negligible : weight * weight;
        sum += term, sums.columns[column] += term;
      }
      sums.rows[row] += sum;
    }
  }
  return sums;
}

static double count_nonzero(const double *values, int64_t count) {
  double nonzero = 0;
  for (int64_t i = 0; i < count; i++) nonzero += values[i] != 0;
  return nonzero;
}

/* Multiplies each factor by the power of two that takes its mean square nearest to 1. */
static void rescale(double *factors, const double *squares, int64_t count, double terms) {
  for (int64_t i = 0; i < count; i++)
    factors[i] *= squares[i] > 0 ? exp2(round(log2(terms / squares[i]) / 2)) : 0;
}

/* Gives the largest columns a scale of 1, so that a scaled input is about as large as its products.
 */
static void move_scale_to_rows(const kt_balanced_matrix *m, const margins *factors) {
  double least = INFINITY;
  for (int64_t i = 0; i < m->tiles * m->width; i++)
    least = factors->columns[i] > 0 ? fmin(least, factors->columns[i]) : least;
  for (int64_t i = 0; i < m->tiles * m->width; i++) factors->columns[i] /= least;
  for (int64_t i = 0; i < m->rows; i++) factors->rows[i] *= least;
}

/* The reciprocals of the scales; 0 for a row or a column of zeros. */
static margins find_factors(kt_arena *arena, const kt_balanced_matrix *m, const float *weights) {
  int64_t columns = m->tiles * m->width;
  margins factors = new_margins(arena, m);
  for (int64_t i = 0; i < m->rows; i++) factors.rows[i] = 1;
  for (int64_t i = 0; i < columns; i++) factors.columns[i] = 1;
  for (int pass = 0; pass < 3; pass++) {
    margins squares = sums_of(arena, m, weights, &factors, false);
    if (pass == 1) {
      rescale(factors.rows, squares.rows, m->rows, count_nonzero(squares.columns, columns));
    } else {
      rescale(factors.columns, squares.columns, columns, count_nonzero(squares.rows, m->rows));
    }
  }
  move_scale_to_rows(m, &factors);
  return factors;
}

/* Whether each that is not all zeros has enough of its `terms`, and a scale that a float holds. */
static bool are_dense(const double *factors, const double *counts, int64_t count, double terms) {
  for (int64_t i = 0; i < count; i++) {
    if (factors[i] == 0) continue;
    if (counts[i] < terms * (1 - most_negligible) || (float)(1 / factors[i]) * factors[i] != 1)
      return false;
  }
  return true;
}

static bool is_dense(kt_arena *arena, const kt_balanced_matrix *m, const float *weights,
                     const margins *factors) {
  int64_t columns = m->tiles * m->width;
  margins counts = sums_of(arena, m, weights, factors, true);
  return are_dense(factors->rows, counts.rows, m->rows, count_nonzero(factors->columns, columns)) &&
         are_dense(factors->columns, counts.columns, columns,
                   count_nonzero(factors->rows, m->rows));
}

static bool are_finite_fractions(const float *weights, int64_t count) {
  bool has_fraction = false;
  for (int64_t i = 0; i < count; i++) {
    if (!isfinite(weights[i])) return false;
    has_fraction = has_fraction || weights[i] != truncf(weights[i]);
  }
  return has_fraction;
}

static float scale_of(double factor) {
  return factor == 0 ? 0 : (float)(1 / factor);
}

static void divide_by_scales(const kt_balanced_matrix *m, const margins *factors, float *packed) {
  kt_random signs = {0};
  for (int64_t row = 0; row < m->rows; row++) {
    factors->rows[row] *= kt_random_below(&signs, 2) ? 1 : -1;
    packed[m->row_scales + row] = scale_of(factors->rows[row]);
  }
  float *weight = packed;
  for (int64_t first = 0; first < m->tiles * m->width; first += m->width) {
    for (int64_t row = 0; row < m->rows; row++) {
      for (int64_t column = first; column < first + m->width; column++, weight++)
        *weight = (float)(*weight * factors->rows[row] * factors->columns[column]);
    }
  }
  for (int64_t column = 0; column < m->tiles * m->width; column++)
    packed[m->column_scales + column] = scale_of(factors->columns[column]);
}

static void find_corrections(kt_arena *arena, const kt_balanced_matrix *m, float *packed) {
  double *sums = KT_NEW(arena, double, m->tiles * m->width);
  for (int64_t tile = 0; tile < m->tiles; tile++) {
    for (int64_t step = 0; step < kt_paired_steps(m->rows); step++) {
      int64_t first = step / KT_PAIRED_RUN * KT_PAIRED_GROUP, row = first + step % KT_PAIRED_RUN;
      int64_t run = first + KT_PAIRED_GROUP <= m->rows ? KT_PAIRED_RUN : kt_last_run(m->rows);
      const float *weights = packed + (tile * m->rows + row) * m->width;
      for (int64_t i = 0; i < m->width; i++)
        sums[tile * m->width + i] += (double)weights[i] * weights[run * m->width + i];
    }
  }
  for (int64_t i = 0; i < m->tiles * m->width; i++)
    packed[m->corrections + i] = (float)(sums[i] * packed[m->column_scales + i]);
}

static bool try_to_balance(kt_arena *arena, const kt_balanced_matrix *m, float *packed) {
  if (!are_finite_fractions(packed, m->refusal)) return false;
  margins factors = find_factors(arena, m, packed);
  if (!is_dense(arena, m, packed, &factors)) return false;
  divide_by_scales(m, &factors, packed);
  find_corrections(arena, m, packed);
  return true;
}

void kt_balance(kt_arena *arena, const kt_balanced_matrix *m, float *packed) {
  kt_arena *scratch = kt_arena_child(arena);
  memset(packed + m->refusal, 0, (size_t)(m->elements - m->refusal) * sizeof *packed);
  if (!try_to_balance(scratch, m, packed)) {
    packed[m->refusal] = INFINITY;
    for (int64_t i = m->row_scales; i < m->corrections; i++) packed[i] = 1;
  }
  kt_arena_destroy(scratch);
}
