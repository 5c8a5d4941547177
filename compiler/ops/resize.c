/* Resize and Upsample, an axis at a time. Indices and weights come from small tables over that axis
 * alone, so every channel of a pixel shares them and the channels vectorise. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/quantized.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/stage.h"

enum { UPSAMPLE = 1, MOST_UNROLLED_TAPS = 4 };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct ratio {
  int64_t above, below; /* 0: there is none */
} ratio;

typedef struct resizing {
  int count, listed[KT_MAX_RANK]; /* the axes that the scales, sizes and crop speak of */
  kt_sampling axes[KT_MAX_RANK];  /* of one with a range: at its greatest size */
  /* Of each axis whose input or output has a range: the output's extent, and the scale if given. */
  int64_t ranged_outputs[KT_MAX_RANK];
  ratio scales[KT_MAX_RANK];
} resizing;

static kt_sampling read_method(kt_node *node, bool is_old) {
  if (is_old) {
    bool linear = kt_choice_attribute(node, "mode", "nearest, linear, bilinear");
    return (kt_sampling){
        .filter = linear ? KT_LINEAR : KT_NEAREST, .alignment = KT_ASYMMETRIC, .rounding = KT_DOWN};
  }
  kt_sampling method = {.filter = kt_choice_attribute(node, "mode", "nearest, linear, cubic")};
  method.alignment =
      kt_choice_attribute(node, "coordinate_transformation_mode",
                          "half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, "
                          "asymmetric, tf_crop_and_resize, tf_half_pixel_for_nn");
  method.rounding = kt_choice_attribute(node, "nearest_mode",
                                        "round_prefer_floor, round_prefer_ceil, floor, ceil");
  method.antialias = kt_flag_attribute(node, "antialias", false);
  method.excludes_outside = kt_flag_attribute(node, "exclude_outside", false);
  method.cubic_coefficient = kt_real_attribute(node, "cubic_coeff_a", -0.75F);
  return method;
}

static resizing start(kt_node *node, kt_sampling method) {
  const kt_shape *shape = &node->inputs[0]->shape;
  kt_integers listed = kt_integers_attribute(node, "axes");
  kt_axis_set_of(node, listed, shape->rank);
  resizing r = {.count = listed.count ? listed.count : shape->rank};
  for (int k = 0; k < r.count; k++) {
    r.listed[k] = listed.count ? kt_axis(node, listed.items[k], shape->rank) : k;
  }
  for (int axis = 0; axis < shape->rank; axis++) {
    method.inputs = method.outputs = kt_bound_of(shape->dims[axis]);
    if (kt_is_ranged(shape->dims[axis])) r.ranged_outputs[axis] = shape->dims[axis];
    method.length = (double)method.inputs;
    method.crop_to = 1;
    r.axes[axis] = method;
  }
  return r;
}

static void need_count(kt_node *node, const char *what, int count, int needed) {
  if (count != needed) kt_invalid(node, "it has %d %s, but needs %d", count, what, needed);
}

static int64_t extent_from(double length) {
  return (int64_t)fmin(length, 0x1p62);
}

/* The simplest that rounds to `scale`, and not down, which could lose an output. */
static ratio ratio_of(float scale) {
  enum { LARGEST = 4096 };
  for (int64_t below = 1; below <= LARGEST && scale <= LARGEST; below++) {
    double above = floor((double)scale * (double)below), exact = above / (double)below;
    if ((float)exact == scale) return (ratio){(int64_t)above, below};
  }
  return (ratio){0};
}

static void scale_range(kt_node *node, resizing *r, int axis, float scale) {
  const kt_expr *inputs = kt_size_of(node, r->ranged_outputs[axis]);
  ratio own = r->scales[axis] = ratio_of(scale);
  if (!own.below) kt_fixed(node, r->ranged_outputs[axis]);
  r->ranged_outputs[axis] = kt_extent_from(
      node, kt_quotient(node->pool, kt_scale(node->pool, inputs, own.above), own.below));
}

static void take_scales(kt_node *node, resizing *r, kt_reals scales) {
  need_count(node, "scales", scales.count, r->count);
  for (int k = 0; k < r->count; k++) {
    kt_sampling *axis = &r->axes[r->listed[k]];
    float scale = scales.items[k];
    if (!(scale > 0) || isinf(scale)) kt_invalid(node, "a scale is %g; it must be above 0", scale);
    if (r->ranged_outputs[r->listed[k]]) scale_range(node, r, r->listed[k], scale);
    axis->length *= scale;
    /* Rounded as a float32 product, so that 10 * 0.7 is 7. */
    axis->outputs = extent_from(axis->length < 0x1p24 ? (float)axis->length : axis->length);
    /* ONNX's published cases divide by the fractional length here, and its present definition by
     * the whole one. */
    if (axis->alignment == KT_ALIGN_CORNERS && scale < 1 && axis->outputs > 1 &&
        (float)axis->length != (float)axis->outputs) {
      kt_unsupported(node,
                     "it shrinks an axis to %g with align_corners, on which ONNX's releases "
                     "disagree; export it with a size rather than a scale",
                     axis->length);
    }
  }
}

static void take_sizes(kt_node *node, resizing *r, kt_size_list given, int policy) {
  need_count(node, "sizes", given.count, r->count);
  kt_shape extents = kt_shape_from(node, given), sizes = kt_bounds_of(&extents);
  for (int k = 0; k < r->count; k++) {
    int64_t *ranged = &r->ranged_outputs[r->listed[k]];
    if (policy != STRETCH) kt_fixed(node, *ranged), kt_fixed(node, extents.dims[k]);
    if (*ranged || kt_is_ranged(extents.dims[k])) *ranged = extents.dims[k];
  }
  double common = policy == NOT_LARGER ? INFINITY : 0;
  for (int k = 0; k < r->count; k++) {
    double scale = (double)sizes.dims[k] / (double)kt_greater(r->axes[r->listed[k]].inputs, 1);
    common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
  }
  for (int k = 0; k < r->count; k++) {
    kt_sampling *axis = &r->axes[r->listed[k]];
    axis->length = policy == STRETCH ? (double)sizes.dims[k] : axis->length * common;
    axis->outputs = extent_from(axis->length + 0.5);
  }
}

static kt_reals old_scales(kt_node *node) {
  const kt_attribute *list =
      node->opset < 9 ? kt_find_attribute(node, "scales", KT_REALS_ATTRIBUTE) : NULL;
  if (list) return list->reals;
  if (node->opset > 6) return kt_constant_reals(node, 1);
  kt_need_rank(node, node->inputs[0], 4, 4);
  float scales[] = {1, 1, kt_real_attribute(node, "height_scale", NAN),
                    kt_real_attribute(node, "width_scale", NAN)};
  if (isnan(scales[2]) || isnan(scales[3])) {
    kt_invalid(node, "it needs the attributes 'height_scale' and 'width_scale'");
  }
  return (kt_reals){.items = kt_duplicate(node->scratch, scales, sizeof scales), .count = 4};
}

static resizing read_old(kt_node *node) {
  resizing r = start(node, read_method(node, true));
  take_scales(node, &r, old_scales(node));
  for (int k = 0; k < r.count; k++) {
    if (r.axes[k].length < (double)r.axes[k].inputs) r.axes[k].rounding = KT_UP;
  }
  return r;
}

static resizing read_current(kt_node *node) {
  kt_sampling method = read_method(node, false);
  resizing r = start(node, method);
  int policy =
      kt_choice_attribute(node, "keep_aspect_ratio_policy", "stretch, not_larger, not_smaller");
  kt_reals scales = kt_constant_reals(node, 2);
  kt_size_list sizes = kt_size_input(node, 3);
  if (!scales.count == !sizes.count) kt_invalid(node, "it needs either scales or sizes");
  if (scales.count) take_scales(node, &r, scales);
  if (sizes.count) take_sizes(node, &r, sizes, policy);
  if (method.alignment != KT_CROP) return r;

  kt_reals crop = kt_constant_reals(node, 1);
  need_count(node, "values in 'roi'", crop.count, 2 * r.count);
  for (int k = 0; k < r.count; k++) {
    r.axes[r.listed[k]].crop_from = crop.items[k];
    r.axes[r.listed[k]].crop_to = crop.items[r.count + k];
  }
  return r;
}

static bool is_unchanged(const kt_sampling *s) {
  bool shifts = s->alignment == KT_PIXEL_CENTRE && s->filter != KT_NEAREST;
  return s->length == (double)s->inputs && s->crop_from == 0 && s->crop_to == 1 &&
         (!shifts || s->inputs == 1);
}

/* Whether tap `tap`, or any if that is -1, has a weight of 0 at some output. */
static bool is_ever_absent(const kt_node_value *weights, int64_t tap) {

  for (int64_t k = 0; k < kt_most_elements(&weights->shape); k++) {
    if (kt_element_as_double(weights->dtype, weights->data, k) == 0 &&
        (tap < 0 || k % weights->shape.dims[1] == tap))
      return true;
  }
  return false;
}

/* A tap of weight 0 is left out, lest an infinity or a NaN under it spoil the sum. */
static const kt_node_value *resize_axis(kt_node *node, const kt_node_value *x, int axis,
                                        const kt_sampling *s) {
  kt_pool *pool = node->pool;
  int64_t taps = kt_sampling_taps(s);
  kt_shape shape = x->shape, table = {.rank = 2, .dims = {s->outputs, taps}},
           window = {.rank = 1, .dims = {taps}};
  shape.dims[axis] = s->outputs;
  kt_indices source = kt_axes(node, &shape), entry = {.at = {source.at[axis], kt_int(pool, 0)}};
  void *index_data, *weight_data;
  const kt_node_value *indices = kt_new_constant(node, KT_INT32, &table, &index_data);
  const kt_node_value *weights = kt_real_table(node, &table, &weight_data);
  double *own = KT_NEW(node->scratch, double, taps);
  for (int64_t place = 0; place < s->outputs; place++) {
    kt_sample(s, place, (int32_t *)index_data + place * taps, own);
    for (int64_t k = 0; k < taps; k++) kt_set_real(node, weight_data, place * taps + k, own[k]);
  }
  if (s->filter == KT_NEAREST) {
    source.at[axis] = kt_look_up_index(node, indices, entry, s->inputs);
    return kt_view(node, x, &shape, source);
  }

  if (taps > MOST_UNROLLED_TAPS) {
    /* An absent tap gets the index -1, and the guard leaves it out; the term stays a product. */
    for (int64_t k = 0; k < s->outputs * taps; k++) {
      if (kt_element_as_double(weights->dtype, weight_data, k) == 0)
        ((int32_t *)index_data)[k] = -1;
    }
    entry.at[1] = kt_reduction_axes(node, &window).at[0];
    const kt_expr *index = kt_at(node, indices, entry);
    source.at[axis] = kt_clamp(pool, index, 0, s->inputs - 1);
    const kt_expr *term = kt_mul(pool, kt_at(node, x, source), kt_at(node, weights, entry));
    const kt_expr *exists = kt_binary(pool, KT_LESS_EQUAL, kt_int(pool, 0), index);
    return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &window, term,
                     is_ever_absent(weights, -1) ? exists : NULL);
  }
  const kt_expr *sum = NULL, *zero = kt_float(pool, 0);
  for (int k = 0; k < taps; k++) {
    entry.at[1] = kt_int(pool, k);
    source.at[axis] = kt_clamp(pool, kt_at(node, indices, entry), 0, s->inputs - 1);
    const kt_expr *weight = kt_at(node, weights, entry);
    const kt_expr *term = kt_mul(pool, kt_at(node, x, source), weight);
    if (is_ever_absent(weights, k)) {
      term = kt_select(pool, kt_binary(pool, KT_EQUAL, weight, zero), zero, term);
    }
    sum = sum ? kt_add(pool, sum, term) : term;
  }
  return kt_compute(node, KT_FLOAT32, &shape, sum);
}

/* A fraction of formulas. */
typedef struct coordinate {
  const kt_expr *numerator, *denominator;
} coordinate;

/* Where output `place` falls in the input, if inputs and outputs are as `from` is to `to`. */
static coordinate coordinate_of(kt_pool *pool, kt_alignment alignment, const kt_expr *place,
                                const kt_expr *from, const kt_expr *to) {
  if (alignment == KT_ASYMMETRIC || alignment == KT_ALIGN_CORNERS)
    return (coordinate){kt_mul(pool, place, from), to};
  const kt_expr *centre = kt_mul(pool, kt_step(pool, place, 2, kt_int(pool, 1)), from);
  return (coordinate){alignment == KT_PIXEL_CENTRE ? centre : kt_sub(pool, centre, to),
                      kt_scale(pool, to, 2)};
}

static const kt_expr *rounded(kt_pool *pool, kt_rounding rounding, coordinate x) {
  const kt_expr *twice = kt_scale(pool, x.denominator, 2);
  const kt_expr *added[] = {[KT_HALF_DOWN] = kt_offset(pool, x.denominator, -1),
                            [KT_HALF_UP] = x.denominator,
                            [KT_DOWN] = kt_int(pool, 0),
                            [KT_UP] = kt_offset(pool, twice, -1)};
  return kt_binary(pool, KT_DIV, kt_step(pool, x.numerator, 2, added[rounding]), twice);
}

static coordinate ranged_coordinate(kt_node *node, const resizing *r, int axis, int64_t extent,
                                    const kt_expr *place) {
  kt_pool *pool = node->pool;
  kt_alignment alignment = r->axes[axis].alignment;
  const kt_expr *from = kt_size_of(node, extent), *to = kt_size_of(node, r->ranged_outputs[axis]);
  const kt_expr *one = kt_int(pool, 1), *is_single = kt_binary(pool, KT_EQUAL, to, one);
  int64_t times = to->most / from->most;
  if (alignment == KT_ALIGN_CORNERS) {
    if (r->scales[axis].below > 1) kt_fixed(node, extent);
    from = kt_offset(pool, from, -1), to = kt_binary(pool, KT_MAX, kt_offset(pool, to, -1), one);
  } else if (to == kt_scale(pool, from, times)) {
    from = one, to = kt_int(pool, times);
  } else if (r->scales[axis].below) {
    if (alignment == KT_HALF_PIXEL_SYMMETRIC) kt_fixed(node, extent);
    from = kt_int(pool, r->scales[axis].below), to = kt_int(pool, r->scales[axis].above);
  }
  coordinate x = coordinate_of(pool, alignment, place, from, to);
  if (alignment == KT_PYTORCH_HALF_PIXEL)
    x.numerator = kt_select(pool, is_single, kt_int(pool, 0), x.numerator);
  return x;
}

/* No table serves every size, so the indices and weights are formulas. */
static const kt_node_value *resize_range(kt_node *node, const kt_node_value *x, int axis,
                                         const resizing *r) {
  kt_pool *pool = node->pool;
  const kt_sampling *s = &r->axes[axis];
  kt_shape shape = x->shape;
  int64_t extent = shape.dims[axis];
  shape.dims[axis] = r->ranged_outputs[axis];
  if (s->alignment == KT_CROP || s->alignment == KT_PIXEL_CENTRE || shape.dims[axis] != extent) {
    bool has_formula = s->filter != KT_CUBIC && !s->antialias && s->alignment != KT_CROP;
    if (!has_formula) kt_fixed(node, extent), kt_fixed(node, shape.dims[axis]);
  } else {
    return x;
  }
  kt_require_at_least(node, kt_size_of(node, extent), 1);
  kt_indices source = kt_axes(node, &shape), next = source;
  coordinate at = ranged_coordinate(node, r, axis, extent, source.at[axis]);
  const kt_expr *index = rounded(pool, s->filter == KT_NEAREST ? s->rounding : KT_DOWN, at);
  bool is_repetition =
      s->outputs >= s->inputs &&
      kt_is(kt_sub(pool, kt_size_of(node, shape.dims[axis]),
                   kt_scale(pool, kt_size_of(node, extent), s->outputs / s->inputs)),
            0) &&
      index == kt_quotient(pool, source.at[axis], s->outputs / s->inputs);
  source.at[axis] = is_repetition ? index : kt_clamp_index(node, index, extent);
  if (s->filter == KT_NEAREST) return kt_view(node, x, &shape, source);

  next.at[axis] = kt_clamp_index(node, kt_offset(pool, index, 1), extent);
  const kt_expr *rest = kt_sub(pool, at.numerator, kt_mul(pool, index, at.denominator));
  const kt_expr *weight = kt_binary(pool, KT_DIV, kt_cast(pool, rest, KT_FLOAT32),
                                    kt_cast(pool, at.denominator, KT_FLOAT32));
  const kt_expr *own = kt_at(node, x, source);
  const kt_expr *mixed = kt_add(pool, kt_mul(pool, own, kt_sub(pool, kt_float(pool, 1), weight)),
                                kt_mul(pool, kt_at(node, x, next), weight));
  return kt_compute(node, KT_FLOAT32, &shape,
                    kt_select(pool, kt_binary(pool, KT_EQUAL, rest, kt_int(pool, 0)), own, mixed));
}

/* The places inside a crop are consecutive, since coordinates are linear. */
static const kt_node_value *extrapolate(kt_node *node, const resizing *r, const kt_node_value *y,
                                        float value) {
  kt_pool *pool = node->pool;
  kt_indices i = kt_axes(node, &y->shape);
  const kt_expr *inside = kt_bool(pool, true);
  for (int axis = 0; axis < y->shape.rank; axis++) {
    if (r->ranged_outputs[axis]) continue;
    int64_t first = 0, end = y->shape.dims[axis];
    while (first < end && kt_is_extrapolated(&r->axes[axis], first)) first++;
    while (first < end && kt_is_extrapolated(&r->axes[axis], end - 1)) end--;
    inside =
        kt_and(pool, inside, kt_inside(pool, kt_offset(pool, i.at[axis], -first), end - first));
  }
  if (kt_is(inside, true)) return y;
  const kt_expr *outside = kt_cast(pool, kt_float(pool, value), y->dtype);
  return kt_compute(node, y->dtype, &y->shape, kt_select(pool, inside, kt_at(node, y, i), outside));
}

static const kt_node_value *resize(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 1, KT_MAX_RANK);
  bool is_old = node->row->variant == UPSAMPLE || node->opset < 11;
  resizing r = is_old ? read_old(node) : read_current(node);
  float outside = kt_real_attribute(node, "extrapolation_value", 0);
  kt_dtype dtype = x->dtype;
  bool rounds = !kt_is_float(dtype) && r.axes[0].filter != KT_NEAREST;
  if (rounds && !kt_is_8_bit(dtype)) {
    kt_unsupported(node, "it interpolates %s; add a Cast to float32", kt_dtype_name(x->dtype));
  }
  kt_shape shape = x->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t fixed = kt_extent_from(node, kt_int(node->pool, r.axes[axis].outputs));
    shape.dims[axis] = r.ranged_outputs[axis] ? r.ranged_outputs[axis] : fixed;
  }
  kt_check_shape(node, &shape);
  if (kt_most_elements(&shape) == 0) {
    return kt_compute(node, x->dtype, &shape, kt_zero(node->pool, x->dtype));
  }
  if (kt_most_elements(&x->shape) == 0) kt_invalid(node, "its input is empty");
  if (rounds)
    x = kt_compute(node, KT_FLOAT32, &x->shape,
                   kt_cast(node->pool, kt_at(node, x, kt_axes(node, &x->shape)), KT_FLOAT32));
  for (int axis = 0; axis < shape.rank; axis++) {
    if (r.ranged_outputs[axis]) {
      x = resize_range(node, x, axis, &r);
    } else if (!is_unchanged(&r.axes[axis])) {
      x = resize_axis(node, x, axis, &r.axes[axis]);
    }
  }
  x = extrapolate(node, &r, x, outside);
  if (!rounds) return x;
  const kt_expr *nearest = kt_unary(node->pool, KT_ROUND16, kt_at(node, x, kt_axes(node, &shape)));
  const kt_dtype_traits *limits = kt_traits_of(dtype);
  return kt_compute(node, dtype, &shape,
                    kt_clamp(node->pool, nearest, limits->least, limits->most));
}

const kt_operator kt_resize_operators[] = {
    {"Resize", 10, "a|ffi", resize},
    {"Upsample", 6, "a|f", resize, .variant = UPSAMPLE},
    {0},
};
