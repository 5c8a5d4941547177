/* Within ir/: the interning table, and the integer algebra behind kt_make. */
#ifndef KT_IR_POOL_H
#define KT_IR_POOL_H

#include "ir/expr.h"

/* The pool's one node that equals `model`, with no simplification. The caller supplies the type
 * and the range; flags, size and hash are derived. */
const kt_expr *kt_intern(kt_pool *pool, const kt_expr *model);

/* constant + the sum of factors[i] * terms[i], in canonical form. */
const kt_expr *kt_sum(kt_pool *pool, int64_t constant, int count, const kt_expr *const *terms,
                      const int64_t *factors);

/* An operation from KT_ADD to KT_MAX on integers that are not all constant; `b` is NULL for
 * KT_NEG. */
const kt_expr *kt_integer_arithmetic(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b);

/* Whether the range of a - b says more than theirs do, as for n - 1 and n. Only formulas of sizes
 * are compared so, since the text of stored workloads must not change. */
bool kt_compare_by_difference(const kt_expr *a, const kt_expr *b);

#endif
