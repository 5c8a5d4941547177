/* Operators that put windows back into an image. Each pixel asks the windows that cover it. */
#include "compiler/ops/window.h"

/* For each pixel of `image` and each tap of the window: where that window is, among `places`.
 * Returns the condition that there is one. */
static const kt_expr *covering_window(kt_node *node, const kt_window *window, const kt_shape *image,
                                      const kt_shape *places, kt_indices *place) {
  kt_pool *pool = node->pool;
  kt_indices taps = kt_reduction_axes(node, &window->kernel);
  const kt_expr *exists = kt_bool(pool, true);
  *place = kt_axes(node, image);
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr **at = &place->at[KT_FIRST_SPATIAL + axis];
    const kt_expr *start = kt_step(pool, taps.at[axis], -window->dilation[axis],
                                   kt_offset(pool, *at, window->before[axis]));
    const kt_expr *gap = kt_remainder(pool, start, window->stride[axis]);
    *at = kt_quotient(pool, start, window->stride[axis]);
    exists = kt_and(pool, exists, kt_binary(pool, KT_EQUAL, gap, kt_int(pool, 0)));
    exists = kt_and(pool, exists, kt_inside(pool, *at, places->dims[KT_FIRST_SPATIAL + axis]));
  }
  return exists;
}

static kt_window read_blocks(kt_node *node) {
  kt_shape kernel = kt_shape_from(node, kt_size_input(node, 2));
  if (kernel.rank < 1 || kernel.rank > KT_MAX_SPATIAL) {
    kt_unsupported(node, "its blocks have %d axes; the limit is 1 to %d", kernel.rank,
                   KT_MAX_SPATIAL);
  }
  kt_need_fixed(node, &kernel, ~0U);
  if (kt_most_elements(&kernel) == 0) kt_invalid(node, "its blocks are empty");
  kt_window window = {
      .rank = kernel.rank, .kernel = kernel, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
  int64_t pads[2 * KT_MAX_SPATIAL] = {0};
  kt_read_extents(node, "strides", window.rank, 1, window.stride);
  kt_read_extents(node, "dilations", window.rank, 1, window.dilation);
  kt_read_extents(node, "pads", 2 * window.rank, 0, pads);
  for (int axis = 0; axis < window.rank; axis++)
    window.before[axis] = pads[axis], window.after[axis] = pads[window.rank + axis];
  return window;
}

static const kt_node_value *col2im(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 3, 3);
  kt_window window = read_blocks(node);
  int64_t taps = kt_most_elements(&window.kernel);
  kt_shape image = {.rank = 2, .dims = {x->shape.dims[0], kt_fixed(node, x->shape.dims[1]) / taps}};
  image = kt_join_shapes(node, image, kt_shape_from(node, kt_size_input(node, 1)));
  if (image.rank != KT_FIRST_SPATIAL + window.rank)
    kt_invalid(node, "its image and its blocks differ in their number of axes");
  kt_need_fixed(node, &image, ~1U);
  kt_shape places = kt_slide(node, &window, &image, false);
  kt_need_shape(node, "the input", x,
                &(kt_shape){.rank = 3,
                            .dims = {image.dims[0], image.dims[1] * taps,
                                     kt_extent_of(node, &places,
                                                  kt_axis_range(KT_FIRST_SPATIAL, places.rank))}});

  kt_indices place;
  const kt_expr *exists = covering_window(node, &window, &image, &places, &place);
  const kt_expr *tap =
      kt_flatten(pool, window.rank, window.kernel.dims, kt_reduction_axes(node, &window.kernel).at);
  kt_indices source = {
      {place.at[0], kt_step(pool, place.at[1], taps, tap),
       kt_flatten(pool, window.rank, places.dims + KT_FIRST_SPATIAL, place.at + KT_FIRST_SPATIAL)}};
  return kt_reduce(node, KT_REDUCE_SUM, x->dtype, &image, &window.kernel, kt_at(node, x, source),
                   exists);
}

/* The indices as int32. The run fails unless each lies in its own window, as a MaxPool's does. */
static const kt_node_value *checked_positions(kt_node *node, const kt_window *window,
                                              const kt_shape *image) {
  kt_pool *pool = node->pool;
  const kt_node_value *indices = node->inputs[1];
  kt_indices i = kt_axes(node, &indices->shape), point = {0};
  const kt_expr *count = kt_int(pool, kt_most_elements(image));
  const kt_expr *position = kt_binary(pool, KT_CHECKED, kt_at(node, indices, i), count);
  kt_unflatten(pool, position, image->rank, image->dims, point.at);
  const kt_expr *is_own = kt_and(pool, kt_binary(pool, KT_EQUAL, point.at[0], i.at[0]),
                                 kt_binary(pool, KT_EQUAL, point.at[1], i.at[1]));
  for (int axis = 0; axis < window->rank; axis++) {
    const kt_expr *tap =
        kt_step(pool, i.at[KT_FIRST_SPATIAL + axis], -window->stride[axis],
                kt_offset(pool, point.at[KT_FIRST_SPATIAL + axis], window->before[axis]));
    is_own = kt_and(pool, is_own, kt_inside(pool, tap, window->kernel.dims[axis]));
  }
  return kt_compute(node, KT_INT32, &indices->shape,
                    kt_binary(pool, KT_CHECKED, kt_select(pool, is_own, position, count), count));
}

static const kt_node_value *max_unpool(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_need_fixed(node, &x->shape, ~0U);
  kt_need_shape(node, "the tensor of indices", node->inputs[1], &x->shape);
  kt_window window = kt_read_window(node, x, NULL);
  kt_shape image = x->shape;
  for (int axis = 0; axis < window.rank; axis++) {
    int64_t *extent = &image.dims[KT_FIRST_SPATIAL + axis];
    *extent = (*extent - 1) * window.stride[axis] + window.kernel.dims[axis] - window.before[axis] -
              window.after[axis];
    *extent = kt_extent_from(node, kt_int(pool, *extent));
  }
  kt_check_shape(node, &image);
  kt_shape given = kt_input(node, 2) ? kt_shape_from(node, kt_size_input(node, 2)) : image;
  if (!kt_shape_equal(&given, &image)) {
    kt_unsupported(node,
                   "its output_shape is not %s, and ONNX and ONNX Runtime disagree on what "
                   "the indices then mean; use a size that the pool divides",
                   kt_shape_words(node, &image));
  }
  const kt_node_value *positions = checked_positions(node, &window, &image);

  /* The last window that names a pixel gives its value. */
  kt_indices i = kt_axes(node, &image), place, source = {0};
  const kt_expr *exists = covering_window(node, &window, &image, &x->shape, &place);
  const kt_expr *is_named = kt_binary(pool, KT_EQUAL, kt_at(node, positions, place),
                                      kt_flatten(pool, image.rank, image.dims, i.at));
  const kt_node_value *last =
      kt_reduce(node, KT_REDUCE_MAX, KT_INT32, &image, &window.kernel,
                kt_select(pool, kt_and(pool, exists, is_named),
                          kt_flatten(pool, image.rank, x->shape.dims, place.at), kt_int(pool, -1)),
                NULL);
  const kt_expr *giver = kt_at(node, last, i);
  kt_unflatten(pool, kt_clamp(pool, giver, 0, kt_most_elements(&x->shape) - 1), image.rank,
               x->shape.dims, source.at);
  return kt_compute(node, x->dtype, &image,
                    kt_select(pool, kt_binary(pool, KT_LESS, giver, kt_int(pool, 0)),
                              kt_float(pool, 0), kt_at(node, x, source)));
}

const kt_operator kt_unpooling_operators[] = {
    {"Col2Im", 1, "nii", col2im},
    {"MaxUnpool", 1, "fi|i", max_unpool},
    {0},
};
