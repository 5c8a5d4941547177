/* Weights for Winograd's inner product, which does two products with one multiplication:
 *
 *   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
 *
 * It is as accurate as the plain sum only if the inputs and the weights are of one size. So a
 * matrix is balanced: weight = balanced weight x the scale of its row x the scale of its column,
 * where the scales are powers of two and the balanced weights are about 1. A kernel moves the rows'
 * scales to its inputs. Those scales have mixed signs, so that the unwanted products do not pile
 * up. */
#ifndef KT_IR_BALANCING_H
#define KT_IR_BALANCING_H

#include <stdint.h>

#include "base/arena.h"

/* The rows are in groups of three runs, and those of the first run are paired with those of the
 * second. */
enum { KT_PAIRED_RUN = 16, KT_PAIRED_GROUP = 3 * KT_PAIRED_RUN };

/* The length of the runs in a group of the rows that are left over, or 0 if those are too few. */
static inline int64_t kt_last_run(int64_t rows) {
  return rows % KT_PAIRED_GROUP < KT_PAIRED_RUN ? 0 : rows % KT_PAIRED_GROUP / 3;
}

static inline int64_t kt_paired_steps(int64_t rows) {
  return rows / KT_PAIRED_GROUP * KT_PAIRED_RUN + kt_last_run(rows);
}

/* A packed matrix, [tile][row][width], and the positions of what follows it. */
typedef struct kt_balanced_matrix {
  int64_t tiles, rows, width;
  int64_t refusal; /* 0; or infinity, and every scale is 1 and products must be done plainly */
  int64_t row_scales;
  int64_t column_scales;
  int64_t corrections; /* of each column: the sum of its w0 w1, times its scale */
  int64_t elements;
} kt_balanced_matrix;

kt_balanced_matrix kt_balanced_matrix_of(int64_t tiles, int64_t rows, int64_t width);

/* Balances the matrix at the start of `packed`, and fills in the rest.
 *
 * An output's error is relative to all of its inputs, whatever their weights. So it refuses a
 * matrix in which a row or a column has many negligible weights, such as a filter bank. It also
 * refuses one of whole numbers, whose products may be meant to be exact, and one that is not
 * finite. */
void kt_balance(kt_arena *arena, const kt_balanced_matrix *matrix, float *packed);

#endif
