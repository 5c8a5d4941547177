/* NonZero, Compress and Unique. A running count of the flags rises, so the place of each one is
 * found by a search in it, with a reduction for each digit. */
#include "compiler/ops/compaction.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/found_sizes.h"

enum { RADIX = 16 };

const kt_node_value *kt_as_vector(kt_node *node, const kt_node_value *x) {
  return kt_reshape(node, x, &(kt_shape){.rank = 1, .dims = {kt_extent_of(node, &x->shape, ~0U)}});
}

const kt_node_value *kt_true_positions(kt_node *node, const kt_node_value *flags) {
  kt_pool *pool = node->pool;
  int64_t length = flags->shape.dims[0], most = kt_bound_of(length);
  const kt_node_value *ones = kt_convert(node, flags, KT_INT32);
  const kt_node_value *total = kt_reduce_axes(node, KT_REDUCE_SUM, ones, 1, false);
  const kt_expr *count = kt_found_size(node, kt_element_of(node, total, 0), most);
  kt_shape shape = {.rank = 1, .dims = {kt_extent_from(node, count)}};
  const kt_node_value *first_axis = kt_compute(node, KT_INT64, &(kt_shape){0}, kt_int(pool, 0));
  const kt_node_value *counts =
      kt_apply_with(node, "CumSum", 2, (const kt_node_value *[]){ones, first_axis}, 0, NULL);
  const kt_expr *rank = kt_axes(node, &shape).at[0], *place = kt_int(pool, 0);
  const kt_node_value *places = kt_compute(node, KT_INT32, &shape, place);
  int64_t step = 1;
  while (step * RADIX < most) step *= RADIX;
  for (; most > 1 && step; step /= RADIX) {
    kt_shape digits = {.rank = 1, .dims = {kt_lesser(RADIX, kt_ceil_quotient(most, step)) - 1}};
    const kt_expr *probe = kt_step(pool, kt_reduction_axes(node, &digits).at[0], step,
                                   kt_offset(pool, place, step - 1));
    const kt_expr *is_before =
        kt_binary(pool, KT_LESS_EQUAL,
                  kt_at(node, counts, (kt_indices){{kt_clamp_index(node, probe, length)}}), rank);
    const kt_node_value *digit = kt_reduce(node, KT_REDUCE_SUM, KT_INT32, &shape, &digits,
                                           kt_cast(pool, is_before, KT_INT64), NULL);
    places = kt_compute(node, KT_INT32, &shape,
                        kt_step(pool, kt_at(node, digit, (kt_indices){{rank}}), step, place));
    place = kt_at(node, places, (kt_indices){{rank}});
  }
  return places;
}

const kt_node_value *kt_take(kt_node *node, const kt_node_value *x, int axis,
                             const kt_node_value *positions) {
  kt_shape shape = x->shape;
  shape.dims[axis] = positions->shape.dims[0];
  kt_indices i = kt_axes(node, &shape);
  i.at[axis] = kt_checked_index(node, kt_at(node, positions, (kt_indices){{i.at[axis]}}),
                                x->shape.dims[axis]);
  return kt_compute(node, x->dtype, &shape, kt_at(node, x, i));
}

const kt_node_value *kt_coordinates(kt_node *node, const kt_node_value *positions,
                                    const kt_shape *shape, int axis) {
  kt_pool *pool = node->pool;
  kt_shape table = {.rank = 2, .dims = {shape->rank, shape->rank}};
  table.dims[!axis] = positions->shape.dims[0];
  kt_indices i = kt_axes(node, &table);
  const kt_expr *rest = kt_at(node, positions, (kt_indices){{i.at[!axis]}}),
                *index = kt_int(pool, 0);
  for (int own = shape->rank - 1; own >= 0; own--) {
    const kt_expr *extent =
        kt_binary(pool, KT_MAX, kt_size_of(node, shape->dims[own]), kt_int(pool, 1));
    index = kt_select(pool, kt_binary(pool, KT_LESS, i.at[axis], kt_int(pool, own + 1)),
                      own ? kt_binary(pool, KT_MOD, rest, extent) : rest, index);
    rest = kt_binary(pool, KT_DIV, rest, extent);
  }
  return kt_compute(node, KT_INT64, &table, index);
}

static const kt_node_value *non_zero(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_shape shape = x->shape.rank ? x->shape : (kt_shape){.rank = 1, .dims = {1}};
  return kt_coordinates(
      node, kt_true_positions(node, kt_as_vector(node, kt_convert(node, x, KT_BOOL))), &shape, 0);
}

static const kt_node_value *compress(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, node->inputs[1], 1, 1);
  if (!kt_find_attribute(node, "axis", KT_INTEGER_ATTRIBUTE)) x = kt_as_vector(node, x);
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  return kt_take(node, x, axis, kt_true_positions(node, node->inputs[1]));
}

const kt_expr *kt_precedes(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  if (a->type == KT_BOOL) a = kt_cast(pool, a, KT_INT64), b = kt_cast(pool, b, KT_INT64);
  if (a->type != KT_FLOAT32) return kt_binary(pool, KT_LESS, a, b);
  return kt_and(pool, kt_binary(pool, KT_EQUAL, a, a),
                kt_unary(pool, KT_NOT, kt_binary(pool, KT_LESS_EQUAL, b, a)));
}

/* Unique compares every item with every other. An item is a row of `rows`. */
typedef struct items {
  const kt_node_value *rows;
  const kt_node_value *differences; /* of each pair of rows of several elements: the first */
  kt_shape all;
} items;

static const kt_expr *row_precedes(kt_node *node, const items *of, const kt_expr *a,
                                   const kt_expr *b) {
  const kt_expr *column = kt_int(node->pool, 0);
  if (of->differences)
    column = kt_clamp_index(node, kt_at(node, of->differences, (kt_indices){{a, b}}),
                            of->rows->shape.dims[1]);
  return kt_precedes(node->pool, kt_at(node, of->rows, (kt_indices){{a, column}}),
                     kt_at(node, of->rows, (kt_indices){{b, column}}));
}

static const kt_expr *neither(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_unary(pool, KT_NOT, kt_binary(pool, KT_OR, a, b));
}

static items items_along(kt_node *node, const kt_node_value *x, int axis) {
  kt_pool *pool = node->pool;
  int64_t count = x->shape.dims[axis], width = kt_extent_of(node, &x->shape, ~(1U << axis));
  items of = {.rows = kt_reshape(node, kt_move_axis(node, x, axis, 0, false),
                                 &(kt_shape){.rank = 2, .dims = {count, width}}),
              .all = {.rank = 1, .dims = {count}}};
  if (width == 1) return of;
  kt_shape pairs = {.rank = 2, .dims = {count, count}}, columns = {.rank = 1, .dims = {width}};
  const kt_expr *column = kt_reduction_axes(node, &columns).at[0], *values[2];
  for (int k = 0; k < 2; k++)
    values[k] = kt_at(node, of.rows, (kt_indices){{kt_axes(node, &pairs).at[k], column}});
  const kt_expr *are_equal = neither(pool, kt_precedes(pool, values[0], values[1]),
                                     kt_precedes(pool, values[1], values[0]));
  of.differences = kt_reduce(node, KT_REDUCE_MIN, KT_INT32, &pairs, &columns,
                             kt_select(pool, are_equal, kt_int(pool, INT32_MAX), column), NULL);
  return of;
}

static const kt_node_value *count_of(kt_node *node, const kt_shape *shape, const kt_shape *all,
                                     const kt_expr *test) {
  return kt_reduce(node, KT_REDUCE_SUM, KT_INT64, shape, all, kt_cast(node->pool, test, KT_INT64),
                   NULL);
}

static const kt_node_value *first_where(kt_node *node, const kt_shape *shape, const kt_shape *all,
                                        const kt_expr *test) {
  const kt_expr *other = kt_reduction_axes(node, all).at[0];
  return kt_reduce(node, KT_REDUCE_MIN, KT_INT64, shape, all,
                   kt_select(node->pool, test, other, kt_int(node->pool, INT32_MAX)), NULL);
}

static const kt_node_value *unique(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  if (!kt_find_attribute(node, "axis", KT_INTEGER_ATTRIBUTE)) x = kt_as_vector(node, x);
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  items of = items_along(node, x, axis);
  kt_indices own = kt_axes(node, &of.all), other = kt_reduction_axes(node, &of.all);
  const kt_expr *is_less = row_precedes(node, &of, other.at[0], own.at[0]);
  const kt_node_value *firsts =
      first_where(node, &of.all, &of.all,
                  neither(pool, is_less, row_precedes(node, &of, own.at[0], other.at[0])));
  const kt_node_value *is_first = kt_compute(
      node, KT_BOOL, &of.all, kt_binary(pool, KT_EQUAL, kt_at(node, firsts, own), own.at[0]));
  if (!kt_flag_attribute(node, "sorted", true))
    is_less = kt_binary(pool, KT_LESS, other.at[0], kt_at(node, firsts, own));
  const kt_node_value *ranks =
      count_of(node, &of.all, &of.all, kt_and(pool, kt_at(node, is_first, other), is_less));
  const kt_node_value *total =
      count_of(node, &(kt_shape){0}, &of.all, kt_at(node, is_first, other));
  const kt_expr *count =
      kt_found_size(node, kt_element_of(node, total, 0), kt_bound_of(of.all.dims[0]));
  kt_shape kept = {.rank = 1, .dims = {kt_extent_from(node, count)}};
  const kt_expr *is_own =
      kt_binary(pool, KT_EQUAL, kt_at(node, ranks, other), kt_axes(node, &kept).at[0]);
  const kt_node_value *results[] = {NULL, first_where(node, &kept, &of.all, is_own), ranks,
                                    count_of(node, &kept, &of.all, is_own)};
  for (int k = 1; k < KT_COUNT(results); k++) {
    if (kt_wants(node, k)) node->outputs[k] = results[k];
  }
  return kt_take(node, x, axis, results[1]);
}

const kt_operator kt_compaction_operators[] = {
    {"NonZero", 9, "a", non_zero},
    {"Compress", 9, "ab", compress},
    {"Unique", 11, "a", unique},
    {0},
};
