/* Convolution, its transpose and its gradients. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/sum_of_products.h"
#include "compiler/ops/window.h"
#include "ir/rewrite.h"

static int64_t read_groups(kt_node *node, const kt_node_value *w) {
  int64_t groups = kt_integer_attribute(node, "group", 1);
  if (groups >= 1 && groups <= w->shape.dims[0] && w->shape.dims[0] % groups == 0) return groups;
  kt_invalid(node, "weights of shape %s do not divide into %" PRId64 " groups",
             kt_shape_words(node, &w->shape), groups);
}

static void need_channels(kt_node *node, const kt_node_value *x, const kt_node_value *w,
                          int64_t channels) {
  if (kt_match_extents(node, x->shape.dims[1], channels)) return;
  kt_invalid(node, "the input has the shape %s, but weights of shape %s need %" PRId64 " channels",
             kt_shape_words(node, &x->shape), kt_shape_words(node, &w->shape), channels);
}

/* Channel `c` of the group to which `k` belongs, on the other side of the convolution. */
static const kt_expr *group_channel(kt_pool *pool, const kt_expr *k, int64_t own_group_size,
                                    const kt_expr *c, int64_t other_group_size) {
  return kt_step(pool, kt_quotient(pool, k, own_group_size), other_group_size, c);
}

static kt_shape convolved_shape(kt_node *node, kt_window *window, const kt_node_value *x,
                                const kt_node_value *w, int64_t groups) {
  need_channels(node, x, w, w->shape.dims[1] * groups);
  kt_shape shape = kt_slide(node, window, &x->shape, false);
  shape.dims[1] = w->shape.dims[0];
  return shape;
}

/* y[n, k, o] = the sum over c and t of x[n, c, o * stride + t * dilation - pad] * w[k, c, t] */
static kt_products convolution(kt_node *node, const kt_window *window, const kt_node_value *x,
                               const kt_node_value *w, const kt_shape *shape) {
  int64_t groups = read_groups(node, w);
  kt_products p = {.shape = *shape,
                   .reduction = kt_shape_part(&w->shape, 1, w->shape.rank),
                   .is_grouped = groups > 1};
  kt_indices i = kt_axes(node, shape), r = kt_reduction_axes(node, &p.reduction);
  const kt_expr *channel =
      group_channel(node->pool, i.at[1], shape->dims[1] / groups, r.at[0], p.reduction.dims[0]);
  p.input = (kt_element){x, {.at = {i.at[0], channel}}};
  p.guard = kt_window_tap(node, window, &x->shape, i.at + 2, r.at + 1, &p.input.at);
  p.weight = (kt_element){w, {.at = {i.at[1], r.at[0], r.at[1], r.at[2], r.at[3]}}};
  p.bias = (kt_element){kt_input(node, 2), {.at = {i.at[1]}}};
  for (int axis = 0; axis < window->rank; axis++) {
    p.borders[KT_FIRST_SPATIAL + axis] =
        (kt_border){.before = kt_ceil_quotient(window->before[axis], window->stride[axis]),
                    .after = kt_ceil_quotient(window->after[axis], window->stride[axis])};
  }
  return p;
}

/* The quantised tensor `x` within zeros, from `before` on along the spatial axes of `shape`. */
static const kt_node_value *padded(kt_node *node, const kt_node_value *x, kt_dtype dtype,
                                   const kt_shape *shape, const kt_window *window) {
  kt_pool *pool = node->pool;
  kt_quantized q = kt_with_type(node, *kt_quantized_of(node, x), dtype);
  kt_indices source = kt_axes(node, shape);
  const kt_expr *inside = kt_bool(pool, true);
  for (int axis = KT_FIRST_SPATIAL; axis < shape->rank; axis++) {
    source.at[axis] =
        kt_sub(pool, source.at[axis], kt_padding_before(pool, window, axis - KT_FIRST_SPATIAL));
    inside = kt_and(pool, inside, kt_within_extent(node, source.at[axis], x->shape.dims[axis]));
  }
  q.integers = kt_compute(
      node, dtype, shape,
      kt_select(pool, inside, kt_at(node, q.integers, source), kt_zero_point_at(node, &q, source)));
  return kt_dequantize(node, q, KT_FLOAT32);
}

/* The input with its padding stored, which leaves `window` with none. */
static const kt_node_value *store_padding(kt_node *node, kt_window *window, const kt_products *p) {
  kt_shape image = p->input.tensor->shape;
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t stride = window->stride[axis];
    image.dims[KT_FIRST_SPATIAL + axis] =
        kt_step_extent(node, p->shape.dims[KT_FIRST_SPATIAL + axis], stride,
                       kt_window_span(window, axis) - stride);
  }
  const kt_node_value *x =
      padded(node, p->input.tensor, node->builder->activation_type, &image, window);
  for (int axis = 0; axis < window->rank; axis++)
    window->before[axis] = window->after[axis] = 0, window->ranged_before[axis] = NULL;
  return x;
}

/* An integer instruction takes up to four neighbouring bytes, which an image of few channels has
 * only along its rows. So its padding is stored, and the kernel's rows are filled up with zeros. */
static kt_products along_rows(kt_node *node, kt_window window, const kt_products *p) {
  enum { GROUP = 4 };
  kt_shape filter = p->weight.tensor->shape;
  int last = window.rank - 1;
  filter.dims[filter.rank - 1] = window.kernel.dims[last] =
      kt_round_up(window.kernel.dims[last], GROUP);
  const kt_node_value *x = store_padding(node, &window, p);
  return convolution(node, &window, x, padded(node, p->weight.tensor, KT_INT8, &filter, &window),
                     &p->shape);
}

static const kt_node_value *conv(kt_node *node) {
  enum { FEW_CHANNELS = 4 };
  const kt_node_value *x = node->inputs[0], *w = node->inputs[1], *bias = kt_input(node, 2);
  kt_window window = kt_read_window(node, x, w);
  kt_shape shape = convolved_shape(node, &window, x, w, read_groups(node, w));
  if (bias)
    kt_need_shape(node, "a per-channel input", bias,
                  &(kt_shape){.rank = 1, .dims = {shape.dims[1]}});
  kt_products p = convolution(node, &window, x, w, &shape);
  int last = window.rank - 1;
  bool has_rows = window.kernel.dims[last] > 1 && window.dilation[last] == 1;
  if (has_rows && !p.is_grouped && x->shape.dims[1] <= FEW_CHANNELS &&
      !kt_why_not_integers(node, &p)) {
    kt_products rows = along_rows(node, window, &p);
    if (!kt_why_not_integers(node, &rows)) p = rows;
  }
  /* An integer sum's table of borders is for one size. */
  if ((p.guard->flags & KT_HAS_SIZES) && !kt_why_not_integers(node, &p)) {
    const kt_node_value *whole = store_padding(node, &window, &p);
    p = convolution(node, &window, whole, w, &shape);
  }
  const kt_node_value *y = kt_sum_of_products(node, &p);
  return kt_per_channel(node, KT_ADD, y, p.bias.tensor);
}

/* A transposed convolution adds x[i] * w[t] to y[i * stride + t * dilation - pad]. The outputs for
 * which (o + pad) % stride is the same form a phase. They use the same taps, so each phase is an
 * ordinary convolution of stride 1, and no zeros are spread between the inputs. */
typedef struct phases {
  kt_shape counts;  /* of the phases, along each spatial axis whose stride is above 1 */
  kt_window window; /* of each phase's convolution */
  kt_shape places;  /* the outputs of one phase */
  int64_t offset[KT_MAX_SPATIAL]; /* output o is place (o + offset) / stride of its phase */
} phases;

static phases split_into_phases(kt_node *node, const kt_window *window, const kt_shape *shape) {
  phases split = {.window = {.rank = window->rank, .stride = {1, 1, 1}, .rounds_up = true}};
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t stride = window->stride[axis], pad = window->before[axis];
    int64_t step = stride == 1 ? window->dilation[axis] : 1;
    int64_t taps = (kt_window_span(window, axis) - 1) / (stride * step) + 1;
    if (stride > 1) kt_append_axis(node, &split.counts, stride);
    kt_append_axis(node, &split.window.kernel, taps);
    split.window.dilation[axis] = step;
    split.window.before[axis] = (taps - 1) * step - kt_floor_quotient(pad, stride);
    split.offset[axis] = kt_floor_remainder(pad, stride);
    const kt_expr *end =
        kt_offset(node->pool, kt_size_of(node, shape->dims[KT_FIRST_SPATIAL + axis]),
                  split.offset[axis] + stride - 1);
    kt_append_axis(node, &split.places, kt_extent_from(node, kt_quotient(node->pool, end, stride)));
  }
  return split;
}

/* Sets the spatial indices of `source` to the kernel's tap that is tap `taps` of phase `phase`, and
 * returns the condition that there is one: a phase may have fewer taps than the others. */
static const kt_expr *kernel_tap(kt_pool *pool, const kt_window *window, const phases *split,
                                 const kt_expr *const *phase, const kt_expr *const *taps,
                                 kt_indices *source) {
  const kt_expr *zero = kt_int(pool, 0), *exists = kt_bool(pool, true);
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    const kt_expr *last = kt_int(pool, split->window.kernel.dims[axis] - 1);
    const kt_expr *reach =
        kt_step(pool, kt_sub(pool, last, taps[axis]), stride * split->window.dilation[axis],
                stride > 1 ? *phase++ : zero);
    source->at[KT_FIRST_SPATIAL + axis] = kt_quotient(pool, reach, dilation);
    exists = kt_and(pool, exists, kt_inside(pool, reach, kt_window_span(window, axis)));
    exists =
        kt_and(pool, exists, kt_binary(pool, KT_EQUAL, kt_remainder(pool, reach, dilation), zero));
  }
  return exists;
}

/* From w[c, k, t] to [k, phase, c, t], mirrored, with zeros where a phase has fewer taps. */
static const kt_node_value *phase_weights(kt_node *node, const kt_window *window,
                                          const phases *split, const kt_node_value *w,
                                          int64_t groups) {
  kt_pool *pool = node->pool;
  int64_t inputs = w->shape.dims[0] / groups, outputs = w->shape.dims[1];
  kt_shape shape =
      kt_join_shapes(node, (kt_shape){.rank = 1, .dims = {outputs * groups}}, split->counts);
  kt_append_axis(node, &shape, inputs);
  shape = kt_join_shapes(node, shape, split->window.kernel);
  kt_indices i = kt_axes(node, &shape);
  const kt_expr **phase = i.at + 1, **c = phase + split->counts.rank, **taps = c + 1;

  kt_indices source = {.at = {group_channel(pool, i.at[0], outputs, *c, inputs),
                              kt_remainder(pool, i.at[0], outputs)}};
  const kt_expr *exists = kernel_tap(pool, window, split, phase, taps, &source);
  return kt_compute(node, w->dtype, &shape,
                    kt_select(pool, exists, kt_at(node, w, source), kt_float(pool, 0)));
}

static bool is_known_not_finite(const kt_node_value *w) {
  for (int64_t i = 0; w->data && i < kt_most_elements(&w->shape); i++) {
    if (!isfinite(kt_element_as_double(w->dtype, w->data, i))) return true;
  }
  return false;
}

/* y[n, k, phase, place]. The guard leaves out the taps that a phase lacks: their weight of 0 would
 * turn an infinity into a NaN. */
static const kt_node_value *convolve_phases(kt_node *node, const kt_window *window,
                                            const phases *split, const kt_node_value *x,
                                            const kt_node_value *w, int64_t groups) {
  int outer = 1 + split->counts.rank;
  kt_shape shape = {.rank = 2, .dims = {x->shape.dims[0], w->shape.dims[0]}};
  shape = kt_join_shapes(node, kt_join_shapes(node, shape, split->counts), split->places);
  kt_shape reduction = kt_shape_part(&w->shape, outer, w->shape.rank);
  kt_indices i = kt_axes(node, &shape), r = kt_reduction_axes(node, &reduction), tap = {0};

  kt_indices source = {.at = {i.at[0], group_channel(node->pool, i.at[1], shape.dims[1] / groups,
                                                     r.at[0], reduction.dims[0])}};
  const kt_expr *inside =
      kt_window_tap(node, &split->window, &x->shape, i.at + 1 + outer, r.at + 1, &source);
  for (int axis = 0; axis < w->shape.rank; axis++) {
    tap.at[axis] = axis < outer ? i.at[1 + axis] : r.at[axis - outer];
  }
  kt_expr_list exists = {0};
  kt_collect_conjuncts(node->scratch,
                       kernel_tap(node->pool, window, split, i.at + 2, r.at + 1, &(kt_indices){0}),
                       &exists);
  for (int k = 0; k < exists.count; k++) inside = kt_and(node->pool, inside, exists.items[k]);
  const kt_expr *term = kt_mul(node->pool, kt_at(node, x, source), kt_at(node, w, tap));
  /* Templates for a plain product may take the inputs past the edge as zeros. */
  if (is_known_not_finite(w))
    term = kt_select(node->pool, inside, term, kt_float(node->pool, -0.0F));
  return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &reduction, term, inside);
}

static const kt_node_value *convolve_transposed(kt_node *node, const kt_window *window,
                                                const kt_node_value *x, const kt_node_value *w,
                                                int64_t groups, const kt_shape *shape) {
  kt_indices i = kt_axes(node, shape), source = {.at = {i.at[0], i.at[1]}};
  phases split = split_into_phases(node, window, shape);
  const kt_node_value *weights = phase_weights(node, window, &split, w, groups);
  const kt_node_value *y = convolve_phases(node, window, &split, x, weights, groups);

  const kt_expr **phase = source.at + KT_FIRST_SPATIAL, **places = phase + split.counts.rank;
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr *o = kt_offset(node->pool, i.at[KT_FIRST_SPATIAL + axis], split.offset[axis]);
    if (window->stride[axis] > 1) *phase++ = kt_remainder(node->pool, o, window->stride[axis]);
    places[axis] = kt_quotient(node->pool, o, window->stride[axis]);
  }
  return kt_view(node, y, shape, source);
}

/* Settles the padding, which an output shape or `auto_pad` decides if there is one. */
static kt_shape transposed_shape(kt_node *node, kt_window *window, const kt_node_value *x) {
  kt_shape shape = x->shape;
  int64_t extra[KT_MAX_SPATIAL] = {0}, *extents = shape.dims + KT_FIRST_SPATIAL;
  kt_read_extents(node, "output_padding", window->rank, 0, extra);
  int64_t stated[KT_MAX_RANK] = {0};
  int skipped =
      kt_integers_attribute(node, "output_shape").count == shape.rank ? KT_FIRST_SPATIAL : 0;
  bool is_stated = kt_read_extents(node, "output_shape", skipped + window->rank, 1, stated);
  bool same = window->padding == KT_PAD_SAME_UPPER || window->padding == KT_PAD_SAME_LOWER;

  for (int axis = 0; axis < window->rank; axis++) {
    int64_t stride = window->stride[axis];
    int64_t overlap = kt_window_span(window, axis) + extra[axis] - stride, total = overlap;
    if (is_stated) {
      total += kt_fixed(node, extents[axis]) * stride - stated[skipped + axis];
      extents[axis] = stated[skipped + axis];
    } else {
      int64_t pads = window->before[axis] + window->after[axis];
      extents[axis] = kt_step_extent(node, extents[axis], stride, same ? 0 : overlap - pads);
    }
    if (is_stated || same)
      window->before[axis] = (kt_greater(total, 0) + (window->padding != KT_PAD_SAME_UPPER)) / 2;
  }
  return shape;
}

static const kt_node_value *conv_transpose(kt_node *node) {
  kt_note_float_fallback(node, "transposed convolutions have no integer form");
  const kt_node_value *x = node->inputs[0], *w = kt_folded(node, node->inputs[1]);
  kt_window window = kt_read_window(node, x, w);
  int64_t groups = read_groups(node, w);
  need_channels(node, x, w, w->shape.dims[0]);
  kt_shape shape = transposed_shape(node, &window, x);
  shape.dims[1] = w->shape.dims[1] * groups;
  const kt_node_value *y = convolve_transposed(node, &window, x, w, groups, &shape);
  return kt_per_channel(node, KT_ADD, y, kt_input(node, 2));
}

/* dw[k, c, t] = the sum over n and o of x[n, c, o * stride + t * dilation - pad] * dy[n, k, o] */
static const kt_node_value *weight_gradient(kt_node *node, const kt_window *window,
                                            const kt_node_value *dy, const kt_node_value *x,
                                            const kt_shape *shape, int64_t groups) {
  kt_shape reduction = kt_shape_part(&dy->shape, 1, dy->shape.rank);
  reduction.dims[0] = dy->shape.dims[0];
  kt_indices i = kt_axes(node, shape), r = kt_reduction_axes(node, &reduction);
  kt_indices source = {.at = {r.at[0], group_channel(node->pool, i.at[0], shape->dims[0] / groups,
                                                     i.at[1], shape->dims[1])}};
  const kt_expr *inside = kt_window_tap(node, window, &x->shape, r.at + 1, i.at + 2, &source);
  kt_indices place = {.at = {r.at[0], i.at[0], r.at[1], r.at[2], r.at[3]}};
  const kt_expr *term = kt_mul(node->pool, kt_at(node, x, source), kt_at(node, dy, place));
  return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, shape, &reduction, term, inside);
}

/* From dy, x and w to whichever are wanted of dx, dw and the bias's gradient. */
static const kt_node_value *conv_grad(kt_node *node) {
  const kt_node_value *dy = node->inputs[0], *x = node->inputs[1], *w = node->inputs[2];
  kt_need_fixed(node, &x->shape, ~0U);
  kt_window window = kt_read_window(node, x, w);
  int64_t groups = read_groups(node, w);
  kt_shape shape = convolved_shape(node, &window, x, w, groups);
  kt_need_shape(node, "the gradient", dy, &shape);
  if (kt_wants(node, 1))
    node->outputs[1] =
        kt_stored_as(node, weight_gradient(node, &window, dy, x, &w->shape, groups), dy->dtype);
  if (kt_wants(node, 2)) {
    kt_axis_set others = kt_axis_range(0, shape.rank) & ~kt_axis_range(1, 2);
    node->outputs[2] =
        kt_stored_as(node, kt_reduce_axes(node, KT_REDUCE_SUM, dy, others, false), dy->dtype);
  }
  return kt_wants(node, 0) ? convolve_transposed(node, &window, dy, w, groups, &x->shape) : NULL;
}

const kt_operator kt_convolution_operators[] = {
    {"Conv", 1, "ff|f", conv},
    {"ConvTranspose", 1, "ff|f", conv_transpose},
    {"ConvGrad", 1, "fff", conv_grad, .domain = KT_BOTH_DOMAINS},
    {0},
};
