/* Keeping the elements that pass a test, in order. */
#ifndef KT_COMPILER_OPS_COMPACTION_H
#define KT_COMPILER_OPS_COMPACTION_H

#include "compiler/ops/stage.h"

/* The int32 positions at which `flags`, a bool of one axis, is true. Their number is a found size.
 */
const kt_node_value *kt_true_positions(kt_node *node, const kt_node_value *flags);

const kt_node_value *kt_as_vector(kt_node *node, const kt_node_value *x);

/* The indices of `x` along `axis` that `positions` lists. */
const kt_node_value *kt_take(kt_node *node, const kt_node_value *x, int axis,
                             const kt_node_value *positions);

/* For each of the `positions` in a tensor of `shape` its indices, which run along the new `axis`.
 */
const kt_node_value *kt_coordinates(kt_node *node, const kt_node_value *positions,
                                    const kt_shape *shape, int axis);

/* A total order, in which a NaN is the greatest. */
const kt_expr *kt_precedes(kt_pool *pool, const kt_expr *a, const kt_expr *b);

#endif
