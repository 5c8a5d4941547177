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
  kt_shape actual = kt_shape_part(&weight->shape, KT_FIRST_SPATIAL, weight->shape.rank);
  if (stated && !kt_shape_equal(&kernel, &actual)) {
    kt_invalid(node, "the attribute 'kernel_shape' is %s, but the weights have the shape %s",
               kt_shape_text(&kernel).text, kt_shape_text(&weight->shape).text);
  }
  if (kt_shape_elements(&actual) == 0) kt_invalid(node, "the kernel is empty");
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

kt_shape kt_slide(kt_node *node, kt_window *window, const kt_shape *shape, bool round_up) {
  kt_shape result = *shape;
  for (int axis = 0; axis < window->rank; axis++) {
    int64_t extent = shape->dims[KT_FIRST_SPATIAL + axis], stride = window->stride[axis];
    int64_t span = kt_window_span(window, axis);
    if (window->padding == KT_PAD_SAME_UPPER || window->padding == KT_PAD_SAME_LOWER) {
      int64_t total =
          kt_greater((kt_ceil_quotient(extent, stride) - 1) * stride + span - extent, 0);
      window->before[axis] = (total + (window->padding == KT_PAD_SAME_LOWER)) / 2;
      window->after[axis] = total - window->before[axis];
    }
    int64_t room = window->before[axis] + extent + window->after[axis] - span;
    int64_t last = kt_floor_quotient(room + (round_up ? stride - 1 : 0), stride);
    if (round_up && last * stride >= window->before[axis] + extent) last--;
    if (last < 0) {
      kt_invalid(node,
                 "a window of %" PRId64 " does not fit an input of shape %s; use a larger input",
                 span, kt_shape_text(shape).text);
    }
    result.dims[KT_FIRST_SPATIAL + axis] = last + 1;
  }
  return result;
}

const kt_expr *kt_window_tap(kt_node *node, const kt_window *window, const kt_shape *shape,
                             const kt_expr *const *places, const kt_expr *const *taps,
                             kt_indices *source) {
  kt_pool *pool = node->pool;
  const kt_expr *inside = kt_bool(pool, true);
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr *start =
        kt_step(pool, places[axis], window->stride[axis], kt_int(pool, -window->before[axis]));
    const kt_expr *index = kt_step(pool, taps[axis], window->dilation[axis], start);
    source->at[KT_FIRST_SPATIAL + axis] = index;
    inside = kt_and(pool, inside, kt_inside(pool, index, shape->dims[KT_FIRST_SPATIAL + axis]));
  }
  return inside;
}
