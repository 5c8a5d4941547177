/* Balancing keeps every weight exactly, and refuses what the inner product would spoil. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ir/balancing.h"
#include "ir/tensor.h"
#include "tests/support/check.h"

enum { TILES = 2, ROWS = 70, WIDTH = 32, ELEMENTS = TILES * ROWS * WIDTH };

static float *random_matrix(kt_arena *arena) {
  float *weights = KT_NEW(arena, float, kt_balanced_matrix_of(TILES, ROWS, WIDTH).elements);
  kt_fill_random(&(kt_random){.state = 1}, KT_FLOAT32, ELEMENTS, weights);
  return weights;
}

static int row_of(int at) {
  return at / WIDTH % ROWS;
}

static int column_of(int at) {
  return at / WIDTH / ROWS * WIDTH + at % WIDTH;
}

/* Balances `weights` in place, and returns whether they were refused. */
static bool balance(kt_arena *arena, float *weights) {
  kt_balanced_matrix m = kt_balanced_matrix_of(TILES, ROWS, WIDTH);
  const float *given = kt_duplicate(arena, weights, ELEMENTS * sizeof *weights);
  kt_balance(arena, &m, weights);
  for (int at = 0; at < ELEMENTS; at++) {
    double scale =
        (double)weights[m.row_scales + row_of(at)] * weights[m.column_scales + column_of(at)];
    assert_true(weights[at] * scale == given[at]);
  }
  return isinf(weights[m.refusal]);
}

static void weights_of_any_scale_become_about_one(void **state) {
  float *weights = random_matrix(*state);
  for (int at = 0; at < ELEMENTS; at++) {
    weights[at] *= powf(7, (float)(row_of(at) % 13 - 9)) * powf(5, (float)(column_of(at) % 11 - 5));
  }
  assert_false(balance(*state, weights));
  double squares[TILES * WIDTH] = {0};
  for (int at = 0; at < ELEMENTS; at++) squares[column_of(at)] += weights[at] * weights[at];
  for (int i = 0; i < KT_COUNT(squares); i++) assert_in_range(squares[i], ROWS / 2 - 1, 2 * ROWS);
}

static void rows_and_columns_of_zeros_are_allowed(void **state) {
  float *weights = random_matrix(*state);
  for (int at = 0; at < ELEMENTS; at++)
    weights[at] *= (float)(row_of(at) % 2 && column_of(at) < 20);
  assert_false(balance(*state, weights));
}

static void sparse_whole_and_infinite_weights_are_refused(void **state) {
  enum { ONE_COLUMN, ONE_ROW, TWO_BLOCKS, WHOLE, INFINITE, ZEROS, KINDS };
  for (int kind = 0; kind < KINDS; kind++) {
    float *weights = random_matrix(*state);
    for (int at = 0; at < ELEMENTS; at++) {
      int row = row_of(at), column = column_of(at);
      const float changed[KINDS] = {
          [ONE_COLUMN] = column == 5 && row > 9 ? 0 : weights[at],
          [ONE_ROW] = row == 5 && column > 9 ? weights[at] / 1e6F : weights[at],
          [TWO_BLOCKS] = (row < ROWS / 2) == (column < WIDTH) ? weights[at] : 0,
          [WHOLE] = roundf(100 * weights[at]),
          [INFINITE] = at == 77 ? INFINITY : weights[at],
      };
      weights[at] = changed[kind];
    }
    assert_true(balance(*state, weights));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(weights_of_any_scale_become_about_one),
      cmocka_unit_test(rows_and_columns_of_zeros_are_allowed),
      cmocka_unit_test(sparse_whole_and_infinite_weights_are_refused),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
