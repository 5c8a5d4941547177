/* Sampling an image at points that an input gives. What follows from a point alone is worked out
 * once, for all channels. */
#include "compiler/ops/window.h"

typedef enum padding { ZEROS, BORDER, REFLECTION } padding;

typedef struct sampler {
  int taps; /* along each axis: 1 for nearest, 2 for linear, 4 for cubic */
  padding padding;
  bool aligns_corners;
} sampler;

static const kt_expr *as_real(kt_pool *pool, const kt_expr *x) {
  return kt_cast(pool, x, KT_FLOAT32);
}

/* -1 stands for a tap that is left out. */
static const kt_expr *padded_index(kt_node *node, const sampler *s, const kt_expr *index,
                                   int64_t extent) {
  kt_pool *pool = node->pool;
  if (s->padding == ZEROS)
    return kt_select(pool, kt_within_extent(node, index, extent), index, kt_int(pool, -1));
  if (s->padding == BORDER) return kt_clamp_index(node, index, extent);
  const kt_expr *period =
      kt_scale(pool, kt_offset(pool, kt_size_of(node, extent), -s->aligns_corners), 2);
  index = kt_binary(pool, KT_MOD, index, period);
  return kt_binary(pool, KT_MIN, index,
                   kt_offset(pool, kt_sub(pool, period, index), s->aligns_corners - 1));
}

/* Keys's filter, with a = -0.75. */
static const kt_expr *cubic_response(kt_pool *pool, const kt_expr *d) {
  const kt_expr *square = kt_mul(pool, d, d);
  const kt_expr *near = kt_plus_real(
      pool, kt_mul(pool, kt_plus_real(pool, kt_times_real(pool, d, 1.25F), -2.25F), square), 1);
  const kt_expr *rest = kt_plus_real(pool, d, -2);
  const kt_expr *far = kt_times_real(
      pool, kt_mul(pool, kt_plus_real(pool, d, -1), kt_mul(pool, rest, rest)), -0.75F);
  return kt_select(pool, kt_binary(pool, KT_LESS, d, kt_float(pool, 1)), near, far);
}

/* Both are [batch, point..., tap]. */
typedef struct taps {
  const kt_node_value *indices, *weights;
} taps;

static taps taps_along(kt_node *node, const sampler *s, int axis) {
  enum { FARTHEST = 1 << 30 };
  kt_pool *pool = node->pool;
  const kt_node_value *grid = node->inputs[1];
  int last = grid->shape.rank - 1;
  int64_t extent = node->inputs[0]->shape.dims[KT_FIRST_SPATIAL + axis];
  kt_shape shape = grid->shape;
  shape.dims[last] = s->taps;
  kt_indices i = kt_axes(node, &shape), source = i;
  source.at[last] = kt_int(pool, last - 2 - axis);
  const kt_expr *span =
      as_real(pool, kt_offset(pool, kt_size_of(node, extent), -s->aligns_corners));
  const kt_expr *twice = kt_mul(pool, kt_plus_real(pool, kt_at(node, grid, source), 1), span);
  const kt_expr *x =
      kt_times_real(pool, s->aligns_corners ? twice : kt_plus_real(pool, twice, -1), 0.5F);
  const kt_expr *whole = kt_unary(pool, s->taps == 1 ? KT_ROUND : KT_FLOOR, x);
  const kt_expr *offset = kt_offset(pool, i.at[last], -(s->taps / 4));
  const kt_expr *index =
      kt_add(pool, kt_clamp(pool, kt_cast(pool, whole, KT_INT64), -FARTHEST, FARTHEST), offset);
  taps t = {.indices = kt_compute(node, KT_INT32, &shape, padded_index(node, s, index, extent))};
  if (s->taps == 1) return t;
  const kt_expr *distance =
      kt_unary(pool, KT_ABS, kt_sub(pool, kt_sub(pool, x, whole), as_real(pool, offset)));
  t.weights = kt_compute(node, KT_FLOAT32, &shape,
                         s->taps == 2 ? kt_sub(pool, kt_float(pool, 1), distance)
                                      : cubic_response(pool, distance));
  return t;
}

static const kt_node_value *grid_sample(kt_node *node) {
  static const int taps_by_mode[] = {2, 1, 4, 2, 4};
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *grid = node->inputs[1];
  kt_need_rank(node, x, KT_FIRST_SPATIAL + 1, KT_FIRST_SPATIAL + KT_MAX_SPATIAL);
  kt_need_rank(node, grid, x->shape.rank, x->shape.rank);
  int rank = x->shape.rank - KT_FIRST_SPATIAL;
  kt_shape points = grid->shape, window = {.rank = rank};
  points.dims[0] = x->shape.dims[0], points.dims[rank + 1] = rank;
  kt_need_shape(node, "the grid", grid, &points);
  sampler s = {.taps = taps_by_mode[kt_choice_attribute(
                   node, "mode", "linear, nearest, cubic, bilinear, bicubic")],
               .padding = kt_choice_attribute(node, "padding_mode", "zeros, border, reflection"),
               .aligns_corners = kt_flag_attribute(node, "align_corners", false)};
  if (s.taps > 1 && !kt_is_float(x->dtype))
    kt_unsupported(node, "it interpolates %s; add a Cast to float32", kt_dtype_name(x->dtype));
  node->result_float = kt_is_float(x->dtype) ? x->dtype : KT_FLOAT32;

  kt_shape shape = kt_join_shapes(node, kt_shape_part(&x->shape, 0, KT_FIRST_SPATIAL),
                                  kt_shape_part(&points, 1, rank + 1));
  for (int axis = 0; axis < rank; axis++) window.dims[axis] = s.taps;
  kt_indices i = kt_axes(node, &shape), r = kt_reduction_axes(node, &window), source = i, entry = i;
  for (int axis = 0; axis < rank; axis++) entry.at[1 + axis] = i.at[KT_FIRST_SPATIAL + axis];
  const kt_expr *exists = kt_bool(pool, true), *weight = NULL;
  for (int axis = 0; axis < rank; axis++) {
    taps t = taps_along(node, &s, axis);
    entry.at[rank + 1] = r.at[axis];
    const kt_expr *index = kt_at(node, t.indices, entry);
    source.at[KT_FIRST_SPATIAL + axis] =
        kt_clamp_index(node, index, x->shape.dims[KT_FIRST_SPATIAL + axis]);
    if (s.padding == ZEROS)
      exists = kt_and(pool, exists, kt_binary(pool, KT_LESS_EQUAL, kt_int(pool, 0), index));
    if (t.weights)
      weight = weight ? kt_mul(pool, weight, kt_at(node, t.weights, entry))
                      : kt_at(node, t.weights, entry);
  }
  const kt_expr *pixel = kt_at(node, x, source);
  if (!weight)
    return kt_compute(node, x->dtype, &shape,
                      kt_select(pool, exists, pixel, kt_zero(pool, x->dtype)));
  return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &window, kt_mul(pool, pixel, weight),
                   exists);
}

static const kt_node_value *affine_grid(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *theta = node->inputs[0];
  kt_shape image = kt_shape_from(node, kt_size_input(node, 1));
  int rank = image.rank - KT_FIRST_SPATIAL;
  if (rank != 2 && rank != 3)
    kt_invalid(node, "its size has %d values, but needs 4 or 5", image.rank);
  kt_need_shape(node, "theta", theta,
                &(kt_shape){.rank = 3, .dims = {image.dims[0], rank, rank + 1}});
  bool aligns_corners = kt_flag_attribute(node, "align_corners", false);
  kt_shape shape = kt_join_shapes(node, kt_shape_part(&image, 0, 1),
                                  kt_shape_part(&image, KT_FIRST_SPATIAL, image.rank));
  kt_append_axis(node, &shape, rank);
  kt_indices i = kt_axes(node, &shape), entry = {{i.at[0], i.at[rank + 1], kt_int(pool, rank)}};
  const kt_expr *sum = kt_at(node, theta, entry);
  for (int column = 0; column < rank; column++) {
    const kt_expr *span =
        kt_offset(pool, kt_size_of(node, shape.dims[rank - column]), -aligns_corners);
    span = kt_binary(pool, KT_MAX, span, kt_int(pool, 1));
    const kt_expr *place =
        kt_sub(pool, kt_step(pool, i.at[rank - column], 2, kt_int(pool, !aligns_corners)), span);
    entry.at[2] = kt_int(pool, column);
    sum = kt_add(pool, sum,
                 kt_mul(pool, kt_at(node, theta, entry),
                        kt_binary(pool, KT_DIV, as_real(pool, place), as_real(pool, span))));
  }
  return kt_compute(node, KT_FLOAT32, &shape, sum);
}

/* RoiAlign's samples along one axis. */
typedef struct samples {
  const kt_node_value *counts; /* by region: how many each bin has */
  const kt_node_value *places; /* by region, bin and sample; -1 outside the image */
} samples;

static samples samples_along(kt_node *node, int axis, int64_t bins) {
  kt_pool *pool = node->pool;
  const kt_node_value *regions = node->inputs[1];
  int64_t extent = node->inputs[0]->shape.dims[KT_FIRST_SPATIAL + axis];
  int64_t ratio = kt_lesser(kt_integer_attribute(node, "sampling_ratio", 0), KT_MAX_ELEMENTS);
  bool is_centred =
      node->opset >= 16 &&
      !kt_choice_attribute(node, "coordinate_transformation_mode", "half_pixel, output_half_pixel");
  int64_t most = ratio > 0 ? ratio : kt_ceil_quotient(2 * kt_bound_of(extent), bins);
  kt_shape shape = {.rank = 3, .dims = {regions->shape.dims[0], bins, most}},
           each = kt_shape_part(&shape, 0, 1);
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *ends[2];
  for (int k = 0; k < 2; k++) {
    ends[k] = kt_times_real(
        pool, kt_at(node, regions, (kt_indices){{i.at[0], kt_int(pool, 2 * k + 1 - axis)}}),
        kt_real_attribute(node, "spatial_scale", 1));
    if (is_centred) ends[k] = kt_plus_real(pool, ends[k], -0.5F);
  }
  const kt_expr *length = kt_sub(pool, ends[1], ends[0]), *count = kt_int(pool, ratio);
  if (!is_centred) length = kt_binary(pool, KT_MAX, length, kt_float(pool, 1));
  const kt_expr *bin = kt_binary(pool, KT_DIV, length, kt_float(pool, (float)bins));
  if (ratio <= 0) {
    count =
        kt_cast(pool, kt_unary(pool, KT_NEG, kt_unary(pool, KT_FLOOR, kt_unary(pool, KT_NEG, bin))),
                KT_INT64);
    count = kt_binary(pool, KT_CHECKED, kt_binary(pool, KT_MAX, count, kt_int(pool, 0)),
                      kt_int(pool, most + 1));
  }
  samples s = {.counts = kt_compute(node, KT_INT32, &each, count)};
  const kt_expr *within =
      kt_binary(pool, KT_DIV, kt_mul(pool, kt_plus_real(pool, as_real(pool, i.at[2]), 0.5F), bin),
                as_real(pool, kt_at(node, s.counts, i)));
  const kt_expr *place =
      kt_add(pool, kt_add(pool, ends[0], kt_mul(pool, as_real(pool, i.at[1]), bin)), within);
  const kt_expr *size = as_real(pool, kt_size_of(node, extent)), *outside = kt_float(pool, -1);
  const kt_expr *is_near = kt_and(pool, kt_binary(pool, KT_LESS_EQUAL, outside, place),
                                  kt_binary(pool, KT_LESS_EQUAL, place, size));
  place = kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, place, kt_float(pool, 0)),
                    kt_plus_real(pool, size, -1));
  s.places = kt_compute(node, KT_FLOAT32, &shape, kt_select(pool, is_near, place, outside));
  return s;
}

/* The four pixels around a point, each weighed, and joined by `op`; 0 outside the image. */
static const kt_expr *around(kt_node *node, kt_op op, kt_indices source,
                             const kt_expr *const *point) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  const kt_expr *joined = NULL, *zero = kt_float(pool, 0);
  for (int corner = 0; corner < 4; corner++) {
    const kt_expr *weights[2];
    for (int axis = 0; axis < 2; axis++) {
      const kt_expr *whole = kt_unary(pool, KT_FLOOR, point[axis]),
                    *rest = kt_sub(pool, point[axis], whole);
      int is_next = corner >> axis & 1;
      source.at[KT_FIRST_SPATIAL + axis] =
          kt_clamp_index(node, kt_offset(pool, kt_cast(pool, whole, KT_INT64), is_next),
                         x->shape.dims[KT_FIRST_SPATIAL + axis]);
      weights[axis] = is_next ? rest : kt_sub(pool, kt_float(pool, 1), rest);
    }
    const kt_expr *term =
        kt_mul(pool, kt_mul(pool, weights[0], weights[1]), kt_at(node, x, source));
    joined = joined ? kt_binary(pool, op, joined, term) : term;
  }
  return kt_select(pool,
                   kt_binary(pool, KT_LESS, kt_binary(pool, KT_MIN, point[0], point[1]), zero),
                   zero, joined);
}

static const kt_node_value *roi_align(kt_node *node) {
  static const char *const bin_names[] = {"output_height", "output_width"};
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *images = node->inputs[2];
  kt_need_rank(node, x, 4, 4);
  kt_need_rank(node, images, 1, 1);
  kt_need_shape(node, "the tensor of regions", node->inputs[1],
                &(kt_shape){.rank = 2, .dims = {images->shape.dims[0], 4}});
  kt_shape shape = {.rank = 4, .dims = {images->shape.dims[0], x->shape.dims[1], 1, 1}},
           window = {.rank = 2};
  samples along[2];
  for (int axis = 0; axis < 2; axis++) {
    if (kt_find_attribute(node, bin_names[axis], KT_INTEGER_ATTRIBUTE))
      shape.dims[KT_FIRST_SPATIAL + axis] =
          kt_required_integer(node, bin_names[axis], 1, KT_MAX_ELEMENTS);
    along[axis] = samples_along(node, axis, shape.dims[KT_FIRST_SPATIAL + axis]);
    window.dims[axis] = along[axis].places->shape.dims[2];
  }
  images =
      kt_compute(node, KT_INT32, &images->shape,
                 kt_binary(pool, KT_CHECKED, kt_at(node, images, kt_axes(node, &images->shape)),
                           kt_size_of(node, x->shape.dims[0])));

  kt_indices i = kt_axes(node, &shape), r = kt_reduction_axes(node, &window), source = i;
  source.at[0] = kt_clamp_index(node, kt_at(node, images, i), x->shape.dims[0]);
  const kt_expr *point[2], *exists = kt_bool(pool, true), *count = kt_int(pool, 1);
  for (int axis = 0; axis < 2; axis++) {
    const kt_expr *own = kt_at(node, along[axis].counts, i);
    point[axis] = kt_at(node, along[axis].places,
                        (kt_indices){{i.at[0], i.at[KT_FIRST_SPATIAL + axis], r.at[axis]}});
    if (!along[axis].counts->data)
      exists = kt_and(pool, exists, kt_binary(pool, KT_LESS, r.at[axis], own));
    count = kt_mul(pool, count, own);
  }
  kt_reducer reducer =
      kt_choice_attribute(node, "mode", "avg, max") ? KT_REDUCE_MAX : KT_REDUCE_SUM;
  const kt_expr *y = kt_at(node,
                           kt_reduce(node, reducer, KT_FLOAT32, &shape, &window,
                                     around(node, kt_reducer_op(reducer), source, point), exists),
                           i);
  if (reducer == KT_REDUCE_SUM) y = kt_binary(pool, KT_DIV, y, as_real(pool, count));
  return kt_compute(
      node, KT_FLOAT32, &shape,
      kt_select(pool, kt_binary(pool, KT_EQUAL, count, kt_int(pool, 0)), kt_float(pool, 0), y));
}

const kt_operator kt_grid_operators[] = {
    {"GridSample", 1, "af", grid_sample, .domain = KT_BOTH_DOMAINS},
    {"AffineGrid", 1, "fi", affine_grid},
    {"RoiAlign", 1, "fsi", roi_align},
    {0},
};
