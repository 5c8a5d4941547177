/* Piecewise stages. A concatenation or a padding chooses by position, and vector code would work
 * out every choice and then select. So the code branches on the position first, and each piece
 * knows its choice:
 *
 *   out[j] = select(j < 64, A[j], B[j - 64])      if j < 64: out[j] = A[j]
 *                                                 else:      out[j] = B[j - 64]
 */
#ifndef KT_SCHEDULES_CPU_PIECEWISE_H
#define KT_SCHEDULES_CPU_PIECEWISE_H

#include "schedules/nest.h"

/* Emits the stores of the result of a nest that has no reducer, at `count` points. */
void kt_store_piecewise(kt_builder *b, const kt_nest *nest, const kt_point *points, int count);

/* What the largest piece of `e`, which may belong to another pool, has to work out. */
const kt_expr *kt_largest_piece(kt_pool *pool, const kt_expr *e);

#endif
