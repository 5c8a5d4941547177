/* Pools: guarded reductions over a window. */
#include "compiler/ops/quantized.h"
#include "compiler/ops/window.h"

typedef struct pooling {
  kt_window window;
  kt_shape shape;
  kt_indices source;
  const kt_expr *inside;
} pooling;

static pooling slide_over(kt_node *node, const kt_node_value *x) {
  pooling p = {.window = kt_read_window(node, x, NULL)};
  p.shape = kt_slide(node, &p.window, &x->shape, kt_flag_attribute(node, "ceil_mode", false));
  kt_indices i = kt_axes(node, &p.shape), r = kt_reduction_axes(node, &p.window.kernel);
  p.source = i;
  p.inside = kt_window_tap(node, &p.window, &x->shape, i.at + KT_FIRST_SPATIAL, r.at, &p.source);
  return p;
}

static const kt_node_value *pool_with(kt_node *node, const pooling *p, kt_reducer reducer,
                                      const kt_node_value *x) {
  return kt_reduce_tensor(node, reducer, x, p->source, &p->shape, &p->window.kernel, p->inside);
}

/* The position in `x` of each window's first maximum. */
static const kt_node_value *positions_of_maxima(kt_node *node, const pooling *p,
                                                const kt_node_value *x, const kt_node_value *maxima,
                                                bool column_major) {
  kt_pool *pool = node->pool;
  const kt_shape *shape = &x->shape;
  kt_need_fixed(node, shape, ~1U);
  kt_indices i = kt_axes(node, &p->shape), point = {0};
  const kt_expr *below =
      kt_binary(pool, KT_LESS, kt_at(node, x, p->source), kt_at(node, maxima, i));
  const kt_node_value *first =
      kt_reduce(node, KT_REDUCE_MIN, KT_INT64, &p->shape, &p->window.kernel,
                kt_flatten(pool, shape->rank, shape->dims, p->source.at),
                kt_and(pool, p->inside, kt_unary(pool, KT_NOT, below)));
  if (!column_major) return first;
  kt_unflatten(pool, kt_at(node, first, i), shape->rank, shape->dims, point.at);
  const kt_expr *position = kt_flatten(pool, KT_FIRST_SPATIAL, shape->dims, i.at);
  for (int axis = shape->rank - 1; axis >= KT_FIRST_SPATIAL; axis--) {
    position = kt_step(pool, position, shape->dims[axis], point.at[axis]);
  }
  return kt_compute(node, KT_INT64, &p->shape, position);
}

static const kt_node_value *max_pool(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  pooling p = slide_over(node, x);
  const kt_node_value *maxima = pool_with(node, &p, KT_REDUCE_MAX, x);
  bool column_major = kt_flag_attribute(node, "storage_order", false);
  if (kt_wants(node, 1)) node->outputs[1] = positions_of_maxima(node, &p, x, maxima, column_major);
  return maxima;
}

/* How many taps of the window at `place` fall before position `end` of the padded axis. */
static const kt_expr *taps_before(kt_pool *pool, const kt_window *window, int axis,
                                  const kt_expr *place, const kt_expr *end) {
  int64_t dilation = window->dilation[axis];
  const kt_expr *room =
      kt_step(pool, place, -window->stride[axis], kt_offset(pool, end, dilation - 1));
  return kt_clamp(pool, kt_quotient(pool, room, dilation), 0, window->kernel.dims[axis]);
}

/* Divides each window's element of `totals` by its number of taps over an input of `shape`. What
 * hangs over the padding under `ceil_mode` never counts. */
static const kt_node_value *divide_by_taps(kt_node *node, const kt_window *window,
                                           const kt_shape *shape, const kt_node_value *totals) {
  kt_pool *pool = node->pool;
  bool with_padding = kt_flag_attribute(node, "count_include_pad", false);
  kt_indices i = kt_axes(node, &totals->shape);
  const kt_expr *count = kt_int(pool, 1);
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr *place = i.at[KT_FIRST_SPATIAL + axis];
    const kt_expr *first = kt_padding_before(pool, window, axis);
    const kt_expr *end =
        kt_add(pool, first, kt_size_of(node, shape->dims[KT_FIRST_SPATIAL + axis]));
    if (with_padding) first = kt_int(pool, 0), end = kt_offset(pool, end, window->after[axis]);
    count = kt_mul(pool, count,
                   kt_sub(pool, taps_before(pool, window, axis, place, end),
                          taps_before(pool, window, axis, place, first)));
  }
  count = kt_binary(pool, KT_MAX, count, kt_int(pool, 1));
  if (count->op == KT_CONSTANT && !node->is_double)
    return kt_times(node, totals, 1 / (float)count->number);
  return kt_compute(
      node, KT_FLOAT32, &totals->shape,
      kt_binary(pool, KT_DIV, kt_at(node, totals, i), kt_cast(pool, count, KT_FLOAT32)));
}

static const kt_node_value *average_pool(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  pooling p = slide_over(node, x);
  return divide_by_taps(node, &p.window, &x->shape, pool_with(node, &p, KT_REDUCE_SUM, x));
}

/* The gradient's node does not see the pool's input, and several shapes pool to the same one. So
 * this is the declared shape if that is among them, and otherwise the one that the windows cover.
 */
static kt_shape unpooled_shape(kt_node *node, const kt_window *window, const kt_node_value *dy,
                               bool round_up) {
  const kt_shape *declared = node->declared;
  bool same = window->padding == KT_PAD_SAME_UPPER || window->padding == KT_PAD_SAME_LOWER;
  kt_shape shape = dy->shape;
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t *extent = &shape.dims[KT_FIRST_SPATIAL + axis], stride = window->stride[axis];
    int64_t covered = (*extent - 1) * stride + kt_window_span(window, axis);
    *extent = same ? *extent * stride : covered - window->before[axis] - window->after[axis];
    if (!declared || declared->rank != shape.rank) continue;
    int64_t excess = declared->dims[KT_FIRST_SPATIAL + axis] - *extent;
    int64_t surplus = same || round_up ? -excess : excess;
    if (surplus > 0 && surplus < stride) *extent += excess;
  }
  kt_check_shape(node, &shape);
  return shape;
}

/* Each input element sums the shares of the windows that hold it. */
static const kt_node_value *average_pool_grad(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *dy = node->inputs[0];
  kt_need_fixed(node, &dy->shape, ~1U);
  kt_window window = kt_read_window(node, dy, NULL);
  bool round_up = kt_flag_attribute(node, "ceil_mode", false);
  kt_shape shape = unpooled_shape(node, &window, dy, round_up), windows = {.rank = window.rank};
  kt_shape pooled = kt_slide(node, &window, &shape, round_up);
  kt_need_shape(node, "the gradient", dy, &pooled);
  const kt_node_value *shares = divide_by_taps(node, &window, &shape, dy);

  for (int axis = 0; axis < window.rank; axis++) {
    int64_t overlapping = kt_ceil_quotient(kt_window_span(&window, axis), window.stride[axis]);
    windows.dims[axis] = kt_lesser(overlapping, pooled.dims[KT_FIRST_SPATIAL + axis]);
  }
  kt_indices source = kt_axes(node, &shape), r = kt_reduction_axes(node, &windows);
  const kt_expr *holds = kt_bool(pool, true);
  for (int axis = 0; axis < window.rank; axis++) {
    int64_t places = pooled.dims[KT_FIRST_SPATIAL + axis], stride = window.stride[axis];
    const kt_expr *padded =
        kt_offset(pool, source.at[KT_FIRST_SPATIAL + axis], window.before[axis]);
    const kt_expr *place = windows.dims[axis] == places
                               ? r.at[axis]
                               : kt_sub(pool, kt_quotient(pool, padded, stride), r.at[axis]);
    const kt_expr *reach = kt_step(pool, place, -stride, padded);
    const kt_expr *gap = kt_remainder(pool, reach, window.dilation[axis]);
    holds = kt_and(pool, holds, kt_inside(pool, place, places));
    holds = kt_and(pool, holds, kt_inside(pool, reach, kt_window_span(&window, axis)));
    holds = kt_and(pool, holds, kt_binary(pool, KT_EQUAL, gap, kt_int(pool, 0)));
    source.at[KT_FIRST_SPATIAL + axis] = place;
  }
  const kt_expr *share = kt_at(node, shares, source);
  return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &windows, share, holds);
}

static const kt_node_value *global_pool(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, KT_FIRST_SPATIAL, KT_MAX_RANK);
  kt_axis_set spatial = kt_axis_range(KT_FIRST_SPATIAL, x->shape.rank);
  if (node->row->variant == KT_REDUCE_SUM) return kt_mean(node, x, spatial, true);
  return kt_reduce_axes(node, KT_REDUCE_MAX, x, spatial, true);
}

enum { GLOBAL = 1 };

static const kt_node_value *power_of(kt_node *node, const kt_node_value *x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return kt_combine(node, KT_MUL, x, x);
  if (exponent == 0.5F) return kt_apply(node, KT_SQRT, x);
  return kt_combine(node, KT_POW, x, kt_scalar(node, exponent));
}

static const kt_node_value *lp_pool(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  double p = (double)kt_integer_attribute(node, "p", 2);
  if (p < 1) kt_invalid(node, "the attribute 'p' is %g; it must be at least 1", p);
  kt_need_rank(node, x, KT_FIRST_SPATIAL, KT_MAX_RANK);
  x = power_of(node, kt_apply(node, KT_ABS, x), p);
  if (node->row->variant == GLOBAL) {
    kt_axis_set spatial = kt_axis_range(KT_FIRST_SPATIAL, x->shape.rank);
    return power_of(node, kt_reduce_axes(node, KT_REDUCE_SUM, x, spatial, true), 1 / p);
  }
  pooling windows = slide_over(node, x);
  return power_of(node, pool_with(node, &windows, KT_REDUCE_SUM, x), 1 / p);
}

const kt_operator kt_pooling_operators[] = {
    {"LpPool", 2, "f", lp_pool},
    {"GlobalLpPool", 2, "f", lp_pool, .variant = GLOBAL},
    {"MaxPool", 1, "n", max_pool},
    {"AveragePool", 1, "f", average_pool},
    {"AveragePoolGrad", 1, "f", average_pool_grad, .domain = KT_BOTH_DOMAINS},
    {"GlobalAveragePool", 1, "f", global_pool, .variant = KT_REDUCE_SUM},
    {"GlobalMaxPool", 1, "f", global_pool, .variant = KT_REDUCE_MAX},
    {0},
};
