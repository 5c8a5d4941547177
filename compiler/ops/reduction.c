/* Reductions along axes. */
#include <float.h>
#include <math.h>

#include "compiler/ops/stage.h"

static kt_axis_set reduced_axes(kt_node *node) {
  int rank = node->inputs[0]->shape.rank, moved = node->row->variant == KT_REDUCE_SUM ? 13 : 18;
  kt_axis_set axes = kt_axis_set_of(node, kt_moved_integers(node, "axes", moved, 1), rank);
  bool empty_means_none = kt_flag_attribute(node, "noop_with_empty_axes", false);
  return axes || empty_means_none ? axes : kt_axis_range(0, rank);
}

static bool keeps_axes(kt_node *node) {
  return kt_flag_attribute(node, "keepdims", true);
}

static const kt_node_value *reduce(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_reducer reducer = node->row->variant;
  kt_axis_set axes = reduced_axes(node);
  if (x->dtype != KT_BOOL) return kt_reduce_axes(node, reducer, x, axes, keeps_axes(node));

  /* Bools reduce as 0 and 1. The maximum of none is negative, and must come out false. */
  const kt_node_value *y =
      kt_reduce_axes(node, reducer, kt_convert(node, x, KT_INT32), axes, keeps_axes(node));
  const kt_expr *element = kt_at(node, y, kt_axes(node, &y->shape));
  return kt_compute(node, KT_BOOL, &y->shape,
                    kt_binary(node->pool, KT_LESS, kt_int(node->pool, 0), element));
}

static const kt_node_value *reduce_mean(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes = reduced_axes(node);
  if (kt_is_float(x->dtype)) return kt_mean(node, x, axes, keeps_axes(node));
  const kt_node_value *sum =
      kt_reduce_axes(node, KT_REDUCE_SUM, kt_convert(node, x, KT_INT64), axes, keeps_axes(node));
  const kt_expr *total = kt_at(node, sum, kt_axes(node, &sum->shape));
  const kt_expr *count = kt_count_of(node, &x->shape, axes);
  return kt_compute(node, x->dtype, &sum->shape, kt_truncated_quotient(node->pool, total, count));
}

/* From a float32 estimate of a norm and the exact sum of squares, the norm's whole part. One step
 * of Newton's method ends on it or just above. Past 3e9 that sum may have wrapped. */
static const kt_expr *whole_root(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *near = kt_cast(pool, kt_unary(pool, KT_ROUND, x[0]), KT_INT64);
  const kt_expr *root =
      kt_quotient(pool, kt_add(pool, near, kt_binary(pool, KT_DIV, x[1], near)), 2);
  const kt_expr *is_above = kt_binary(pool, KT_LESS, x[1], kt_mul(pool, root, root));
  root = kt_select(pool, kt_binary(pool, KT_LESS, x[0], kt_float(pool, 3e9F)),
                   kt_sub(pool, root, kt_cast(pool, is_above, KT_INT64)), near);
  int64_t most = kt_traits_of(node->inputs[0]->dtype)->most;
  return most < INT64_MAX ? kt_clamp(pool, root, 0, most) : root;
}

static const kt_node_value *reduce_l2(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes = reduced_axes(node);
  const kt_node_value *sum =
      kt_sum_squares(node, kt_convert(node, x, KT_FLOAT32), axes, keeps_axes(node));
  const kt_node_value *norm = kt_apply(node, KT_SQRT, sum);
  if (kt_is_float(x->dtype)) return norm;
  sum = kt_sum_squares(node, kt_convert(node, x, KT_INT64), axes, keeps_axes(node));
  norm = kt_map_elements(node, whole_root, 2, (const kt_node_value *[]){norm, sum});
  return kt_convert(node, norm, x->dtype);
}

static const kt_node_value *reduce_l1(kt_node *node) {
  const kt_node_value *magnitudes = kt_apply_with(node, "Abs", 1, node->inputs, 0, NULL);
  return kt_reduce_axes(node, KT_REDUCE_SUM, magnitudes, reduced_axes(node), keeps_axes(node));
}

static const kt_node_value *reduce_sum_square(kt_node *node) {
  return kt_sum_squares(node, node->inputs[0], reduced_axes(node), keeps_axes(node));
}

static const kt_node_value *reduce_log_sum(kt_node *node) {
  return kt_apply(
      node, KT_LOG,
      kt_reduce_axes(node, KT_REDUCE_SUM, node->inputs[0], reduced_axes(node), keeps_axes(node)));
}

static const kt_expr *nearest_finite(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  if (node->is_double) {
    const kt_expr *is_finite =
        kt_binary(pool, KT_LESS, kt_unary(pool, KT_ABS, x[0]), kt_float(pool, INFINITY));
    return kt_select(pool, is_finite, x[0], kt_float(pool, 0));
  }
  return kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, x[0], kt_float(pool, -FLT_MAX)),
                   kt_float(pool, FLT_MAX));
}

/* Around the maximum, lest the exponentials overflow. */
static const kt_node_value *reduce_log_sum_exp(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes = reduced_axes(node);
  const kt_node_value *shift = kt_reduce_axes(node, KT_REDUCE_MAX, x, axes, true);
  shift = kt_map_elements(node, nearest_finite, 1, &shift);
  const kt_node_value *powers = kt_apply(node, KT_EXP, kt_combine(node, KT_SUB, x, shift));
  const kt_node_value *y =
      kt_apply(node, KT_LOG, kt_reduce_axes(node, KT_REDUCE_SUM, powers, axes, keeps_axes(node)));
  return kt_combine(node, KT_ADD, y, kt_reshape(node, shift, &y->shape));
}

/* The extreme, then the first or last position that reaches it. A NaN counts as reaching it, so
 * there is always one. */
static const kt_node_value *arg_extreme(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  if (!kt_require_at_least(node, kt_size_of(node, x->shape.dims[axis]), 1))
    kt_invalid(node, "the axis %d is empty", axis);
  bool keep = keeps_axes(node), last = kt_flag_attribute(node, "select_last_index", false);
  const kt_node_value *extremes = kt_reduce_axes(node, node->row->variant, x, 1U << axis, keep);

  kt_sweep sweep = kt_sweep_over(node, &x->shape, 1U << axis, keep);
  const kt_expr *element = kt_at(node, x, sweep.source);
  const kt_expr *extreme = kt_at(node, extremes, kt_axes(node, &sweep.kept));
  const kt_expr *falls_short = node->row->variant == KT_REDUCE_MAX
                                   ? kt_binary(pool, KT_LESS, element, extreme)
                                   : kt_binary(pool, KT_LESS, extreme, element);
  return kt_reduce(node, last ? KT_REDUCE_MAX : KT_REDUCE_MIN, KT_INT64, &sweep.kept, &sweep.swept,
                   sweep.source.at[axis], kt_unary(pool, KT_NOT, falls_short));
}

/* Before opset 13 it spans every axis from the given one on. */
static const kt_node_value *hardmax(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int rank = x->shape.rank;
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", node->opset < 13 ? 1 : -1), rank);
  if (kt_most_elements(&x->shape) == 0) return x;
  if (node->opset < 13) {
    kt_shape rows = kt_shape_part(&x->shape, 0, axis);
    kt_append_axis(node, &rows, kt_extent_of(node, &x->shape, kt_axis_range(axis, rank)));
    x = kt_reshape(node, x, &rows);
  }
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *first =
      kt_broadcast_at(node, kt_apply_along(node, "ArgMax", axis, 1, &x), &x->shape, i);
  const kt_expr *is_first = kt_binary(node->pool, KT_EQUAL, i.at[axis], first);
  x = kt_compute(node, KT_FLOAT32, &x->shape, kt_cast(node->pool, is_first, KT_FLOAT32));
  return kt_reshape(node, x, &node->inputs[0]->shape);
}

/* A stage cannot read its earlier results, so each element sums its own part of a block, and adds
 * the running total of the blocks before that. */
static const kt_node_value *scan(kt_node *node, const kt_node_value *x, int axis, bool exclusive,
                                 bool reverse) {
  enum { BLOCK = 32 };
  kt_pool *pool = node->pool;
  int64_t extent = kt_bound_of(x->shape.dims[axis]),
          block = extent > 2 * (int64_t)BLOCK ? BLOCK : extent;
  if (extent == 0) return x;
  kt_shape terms = {.rank = 1, .dims = {block}}, blocks = x->shape;
  kt_indices i = kt_axes(node, &x->shape), source = i;
  const kt_expr *r = kt_reduction_axes(node, &terms).at[0];
  const kt_expr *number = kt_quotient(pool, i.at[axis], block);
  const kt_expr *place = kt_remainder(pool, i.at[axis], block);
  kt_op before = exclusive ? KT_LESS : KT_LESS_EQUAL;
  const kt_expr *counts = kt_binary(pool, before, reverse ? place : r, reverse ? r : place);
  source.at[axis] = kt_step(pool, number, block, r);
  int64_t length = x->shape.dims[axis];
  if (kt_is_ranged(length))
    counts = kt_and(pool, counts, kt_within_extent(node, source.at[axis], length));
  const kt_node_value *within =
      kt_reduce(node, KT_REDUCE_SUM, x->dtype, &x->shape, &terms, kt_at(node, x, source), counts);
  if (block == extent) return within;

  blocks.dims[axis] = kt_extent_from(
      node, kt_quotient(pool, kt_offset(pool, kt_size_of(node, length), block - 1), block));
  source = kt_axes(node, &blocks);
  source.at[axis] = kt_step(pool, source.at[axis], block, r);
  const kt_node_value *totals =
      kt_reduce(node, KT_REDUCE_SUM, x->dtype, &blocks, &terms, kt_at(node, x, source),
                kt_is_ranged(length) ? kt_within_extent(node, source.at[axis], length) : NULL);
  source = i;
  source.at[axis] = number;
  const kt_expr *earlier = kt_at(node, scan(node, totals, axis, true, reverse), source);
  return kt_compute(node, x->dtype, &x->shape, kt_add(pool, kt_at(node, within, i), earlier));
}

static const kt_node_value *cumulative_sum(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int axis = kt_axis(node, kt_constant_integer(node, "the axis", 1), x->shape.rank);
  bool exclusive = kt_flag_attribute(node, "exclusive", false);
  return scan(node, x, axis, exclusive, kt_flag_attribute(node, "reverse", false));
}

const kt_operator kt_reduction_operators[] = {
    {"ReduceSum", 1, "n|i", reduce, .variant = KT_REDUCE_SUM},
    {"ReduceProd", 1, "n|i", reduce, .variant = KT_REDUCE_PRODUCT},
    {"ReduceMax", 1, "a|i", reduce, .variant = KT_REDUCE_MAX},
    {"ReduceMin", 1, "a|i", reduce, .variant = KT_REDUCE_MIN},
    {"ReduceMean", 1, "n|i", reduce_mean},
    {"ReduceL1", 1, "n|i", reduce_l1},
    {"ReduceL2", 1, "n|i", reduce_l2},
    {"ReduceSumSquare", 1, "n|i", reduce_sum_square},
    {"ReduceLogSum", 1, "f|i", reduce_log_sum},
    {"ReduceLogSumExp", 1, "f|i", reduce_log_sum_exp},
    {"Hardmax", 1, "f", hardmax},
    {"ArgMax", 1, "n", arg_extreme, .variant = KT_REDUCE_MAX},
    {"ArgMin", 1, "n", arg_extreme, .variant = KT_REDUCE_MIN},
    {"CumSum", 1, "ni", cumulative_sum},
    {0},
};
