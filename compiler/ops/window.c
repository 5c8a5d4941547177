/* Windows: their attributes, padding and output extents. */
#include "compiler/ops/window.h"

#include <inttypes.h>

bool kt_read_extents(kt_node *node, const char *name, int count, int64_t least, int64_t *values) {
  kt_integers given = kt_integers_attribute(node, name);
  if (given.count == 0) return false;
  if (given.count != count) {
    kt_invalid(node, "the attribute '%s' has %d values, but needs %d", name, given.count, count);
  }
  for (int i = 0; i < count; i++) {
    values[i] = given.items[i];
    if (values[i] >= least && values[i] <= KT_MAX_ELEMENTS) continue;
    kt_invalid(node,
               "the attribute '%s' holds %" PRId64 "; each must be from %" PRId64 " to %" PRId64,
               name, values[i], least, KT_MAX_ELEMENTS);
  }
  return true;
}

static kt_shape read_kernel(kt_node *node, int rank, const kt_node_value *weight) {
  kt_shape kernel = {.rank = rank};
  bool stated = kt_read_extents(node, "kernel_shape", rank, 1, kernel.dims);
  if (!weight) {
    if (!stated) kt_invalid(node, "the attribute 'kernel_shape' is missing");
    kt_check_shape(node, &kernel);
    return kernel;
  }
  kt_need_rank(node, weight, KT_FIRST_SPATIAL + rank, KT_FIRST_SPATIAL + rank);
  kt_need_fixed(node, &weight->shape, ~0U);
  kt_shape actual = kt_shape_part(&weight->shape, KT_FIRST_SPATIAL, weight->shape.rank);
  if (stated && !kt_shape_equal(&kernel, &actual)) {
    kt_invalid(node, "the attribute 'kernel_shape' is %s, but the weights have the shape %s",
               kt_shape_words(node, &kernel), kt_shape_words(node, &weight->shape));
  }
  if (kt_most_elements(&actual) == 0) kt_invalid(node, "the kernel is empty");
  return actual;
}

kt_window kt_read_window(kt_node *node, const kt_node_value *x, const kt_node_value *weight) {
  kt_need_rank(node, x, KT_FIRST_SPATIAL + 1, KT_FIRST_SPATIAL + KT_MAX_SPATIAL);
  int rank = x->shape.rank - KT_FIRST_SPATIAL;
  kt_window window = {.rank = rank, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
  window.padding = kt_choice_attribute(node, "auto_pad", "NOTSET, SAME_UPPER, SAME_LOWER, VALID");
  window.kernel = read_kernel(node, rank, weight);
  kt_read_extents(node, "strides", rank, 1, window.stride);
  kt_read_extents(node, "dilations", rank, 1, window.dilation);
  int64_t pads[2 * KT_MAX_SPATIAL] = {0};
  kt_read_extents(node, "pads", 2 * rank, 0, pads);
  for (int axis = 0; axis < rank; axis++) {
    window.before[axis] = pads[axis];
    window.after[axis] = pads[rank + axis];
    if (window.padding != KT_PAD_GIVEN && (pads[axis] || pads[rank + axis])) {
      kt_invalid(node, "it has both 'auto_pad' and 'pads'; remove one");
    }
    if (kt_window_span(&window, axis) > KT_MAX_ELEMENTS) {
      kt_unsupported(node, "the dilated kernel is past the limit of %" PRId64, KT_MAX_ELEMENTS);
    }
  }
  return window;
}

int64_t kt_window_span(const kt_window *window, int axis) {
  return (window->kernel.dims[axis] - 1) * window->dilation[axis] + 1;
}

/* What SAME_UPPER or SAME_LOWER adds to an axis in all. */
static const kt_expr *same_padding(kt_pool *pool, const kt_expr *extent, int64_t stride,
                                   int64_t span) {
  const kt_expr *past_last_start = kt_remainder(pool, kt_offset(pool, extent, -1), stride);
  return kt_binary(pool, KT_MAX, kt_sub(pool, kt_int(pool, span - 1), past_last_start),
                   kt_int(pool, 0));
}

kt_shape kt_slide(kt_node *node, kt_window *window, const kt_shape *shape, bool round_up) {
  kt_pool *pool = node->pool;
  kt_shape result = *shape;
  window->rounds_up = round_up;
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t stride = window->stride[axis], span = kt_window_span(window, axis);
    const kt_expr *extent = kt_size_of(node, shape->dims[KT_FIRST_SPATIAL + axis]);
    const kt_expr *before = kt_int(pool, window->before[axis]),
                  *total = kt_offset(pool, before, window->after[axis]);
    if (window->padding == KT_PAD_SAME_UPPER || window->padding == KT_PAD_SAME_LOWER) {
      total = same_padding(pool, extent, stride, span);
      before = kt_quotient(pool, kt_offset(pool, total, window->padding == KT_PAD_SAME_LOWER), 2);
      window->before[axis] = before->most, window->after[axis] = total->most - before->least;
      if (before->op != KT_CONSTANT) window->ranged_before[axis] = before;
    }
    const kt_expr *room =
        total->op == KT_CONSTANT
            ? kt_offset(pool, extent, total->number - span + (round_up ? stride - 1 : 0))
            : kt_offset(pool, extent, -1);
    const kt_expr *last = kt_quotient(pool, room, stride);
    if (round_up) {
      const kt_expr *last_inside = kt_offset(pool, kt_add(pool, before, extent), -1);
      last = kt_binary(pool, KT_MIN, last,
                       kt_binary(pool, KT_MAX, kt_offset(pool, last, -1),
                                 kt_quotient(pool, last_inside, stride)));
    }
    if (!kt_require_at_least(node, kt_offset(pool, last, 1), 1)) {
      kt_invalid(node,
                 "a window of %" PRId64 " does not fit an input of shape %s; use a larger input",
                 span, kt_shape_words(node, shape));
    }
    result.dims[KT_FIRST_SPATIAL + axis] = kt_extent_from(node, kt_offset(pool, last, 1));
  }
  return result;
}

const kt_expr *kt_padding_before(kt_pool *pool, const kt_window *window, int axis) {
  return window->ranged_before[axis] ? window->ranged_before[axis]
                                     : kt_int(pool, window->before[axis]);
}

const kt_expr *kt_window_tap(kt_node *node, const kt_window *window, const kt_shape *shape,
                             const kt_expr *const *places, const kt_expr *const *taps,
                             kt_indices *source) {
  kt_pool *pool = node->pool;
  const kt_expr *inside = kt_bool(pool, true);
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr *start = kt_step(pool, places[axis], window->stride[axis],
                                   kt_scale(pool, kt_padding_before(pool, window, axis), -1));
    const kt_expr *index = kt_step(pool, taps[axis], window->dilation[axis], start);
    source->at[KT_FIRST_SPATIAL + axis] = index;
    int64_t extent = shape->dims[KT_FIRST_SPATIAL + axis];
    bool may_leave = window->before[axis] || window->after[axis] || window->rounds_up;
    if (may_leave || !kt_is_ranged(extent))
      inside = kt_and(pool, inside, kt_within_extent(node, index, extent));
  }
  return inside;
}
