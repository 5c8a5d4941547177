/* Winograd's F(4, 3) on integers, at the points 0, 1, -1, 2, -1/2 and infinity.
 *
 * Its divisors are then 2, 6 and 30. The odd parts have inverses modulo 2^32, so sums may wrap, and
 * only one bit is lost in each of the two passes; the usual points 2 and -2 would lose three.
 *
 * After both passes a byte of input is at most 14 * 14 * 128 in size, and a weight 7 * 7 * 128.
 * Each fits 16 bits, and so does their sum, which the paired product takes. */
#include "schedules/cpu/widened/widened.h"

const kt_expr *kt_hold_word(kt_builder *b, const kt_expr *word) {
  return kt_new_total(b, KT_INT32, word);
}

const kt_expr *kt_step_halves(kt_pool *pool, const kt_expr *a, int factor, const kt_expr *c) {
  const kt_expr *operands[] = {a, kt_int(pool, factor), c};
  return kt_make(pool, &(kt_expr){.op = KT_FMA_I16, .count = 3, .operands = operands});
}

/*  2  3 -4 -3  2  0
 *  0 -2 -5 -1  2  0
 *  0  2  1 -5  2  0
 *  0 -1 -2  1  2  0
 *  0  2 -1 -2  1  0
 *  0  2  3 -4 -3  2 */
void kt_transform_input_halves(kt_builder *b, const kt_expr *const *inputs,
                               const kt_expr **values) {
  kt_pool *p = b->pool;
  const kt_expr *const *d = inputs;
  const kt_expr *odd = kt_step_halves(p, d[1], -1, d[3]), *even = kt_step_halves(p, d[2], -1, d[4]);
  const kt_expr *sum = kt_step_halves(p, odd, 1, even),
                *difference = kt_step_halves(p, odd, -1, even);
  const kt_expr *zero = kt_int(p, 0);
  values[0] = kt_step_halves(p, kt_step_halves(p, kt_step_halves(p, d[2], -1, d[0]), 1, difference),
                             2, kt_step_halves(p, odd, -1, zero));
  values[1] =
      kt_step_halves(p, kt_step_halves(p, d[2], 1, d[3]), -3, kt_step_halves(p, sum, 2, zero));
  values[2] = kt_step_halves(p, kt_step_halves(p, d[3], -1, d[2]), 3,
                             kt_step_halves(p, difference, 2, zero));
  values[3] = kt_step_halves(p, sum, 1, even);
  values[4] = kt_step_halves(p, odd, -1, difference);
  values[5] = kt_step_halves(p, kt_step_halves(p, sum, -1, kt_step_halves(p, d[3], -1, d[5])), 2,
                             kt_step_halves(p, even, -1, zero));
  for (int i = 0; i < KT_PATCH_POINTS; i++) values[i] = kt_hold_word(b, values[i]);
}

/*  1  0  0
 *  1  1  1
 *  1 -1  1
 *  1  2  4
 *  4 -2  1
 *  0  0  1 */
void kt_transform_weight_halves(kt_builder *b, const kt_expr *const *taps, const kt_expr **values) {
  kt_pool *p = b->pool;
  const kt_expr *ends = kt_step_halves(p, taps[0], 1, taps[2]);
  const kt_expr *twice = kt_step_halves(p, taps[1], 2, kt_int(p, 0));
  values[0] = taps[0];
  values[1] = kt_step_halves(p, taps[1], 1, ends);
  values[2] = kt_step_halves(p, taps[1], -1, ends);
  values[3] = kt_step_halves(p, taps[2], 4, kt_step_halves(p, twice, 1, taps[0]));
  values[4] = kt_step_halves(p, taps[0], 4, kt_step_halves(p, twice, -1, taps[2]));
  values[5] = taps[2];
}

/* 15 -5  5  1 -8  0
 *  0 -5 -5  2  4  0
 *  0 -5  5  4 -2  0
 *  0 -5 -5  8  1 15, which is 30 times the result. */
void kt_transform_sums(kt_builder *b, const kt_expr *const *sums, const kt_expr **results) {
  kt_pool *p = b->pool;
  const kt_expr *const *m = sums;
  const kt_expr *even = kt_hold_word(b, kt_scale(p, kt_hold_word(b, kt_sub(p, m[2], m[1])), 5));
  const kt_expr *odd = kt_hold_word(b, kt_scale(p, kt_hold_word(b, kt_add(p, m[2], m[1])), 5));
  results[0] = kt_step(p, m[0], 15, kt_step(p, m[4], -8, kt_add(p, even, m[3])));
  results[1] = kt_sub(p, kt_step(p, m[3], 2, kt_scale(p, m[4], 4)), odd);
  results[2] = kt_step(p, m[3], 4, kt_step(p, m[4], -2, even));
  results[3] = kt_step(p, m[5], 15, kt_step(p, m[3], 8, kt_sub(p, m[4], odd)));
  for (int i = 0; i < KT_PATCH_OUTPUTS; i++) results[i] = kt_hold_word(b, results[i]);
}

/* 30 * 30 is 225 * 4. */
const kt_expr *kt_unscaled_sum(kt_pool *pool, const kt_expr *sum) {
  enum { INVERSE_OF_225 = -2023406815 };
  _Static_assert(225U * (uint32_t)INVERSE_OF_225 == 1, "modulo 2^32");
  const kt_expr *four_times = kt_unary(pool, KT_WRAP32, kt_scale(pool, sum, INVERSE_OF_225));
  return kt_binary(pool, KT_SHIFT_RIGHT, four_times, kt_int(pool, 2));
}
