/* Normalisations and softmax. A variance is taken around the mean, and a softmax after subtracting
 * the maximum: the one-pass forms lose everything in float32 when the values are large. */
#include <inttypes.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/opset6.h"
#include "compiler/ops/stage.h"

static const kt_expr *inverse_deviation(kt_node *node, const kt_expr *const *variance) {
  kt_pool *pool = node->pool;
  float usual = node->row->domain == KT_MICROSOFT_DOMAIN ? 1e-12F : 1e-5F;
  const kt_expr *epsilon = kt_float(pool, kt_real_attribute(node, "epsilon", usual));
  const kt_expr *deviation = kt_unary(pool, KT_SQRT, kt_add(pool, variance[0], epsilon));
  return kt_binary(pool, KT_DIV, kt_float(pool, 1), deviation);
}

static const kt_node_value *mean_square(kt_node *node, const kt_node_value *x, kt_axis_set axes) {
  return kt_mean(node, kt_combine(node, KT_MUL, x, x), axes, true);
}

typedef struct moments {
  const kt_node_value *mean, *variance, *inverse_deviation, *normalized;
} moments;

static moments standardize(kt_node *node, const kt_node_value *x, kt_axis_set axes) {
  moments m = {.mean = kt_mean(node, x, axes, true)};
  const kt_node_value *centred = kt_combine(node, KT_SUB, x, m.mean);
  m.variance = mean_square(node, centred, axes);
  m.inverse_deviation = kt_map_elements(node, inverse_deviation, 1, &m.variance);
  m.normalized = kt_combine(node, KT_MUL, centred, m.inverse_deviation);
  return m;
}

static const kt_node_value *scale_channels(kt_node *node, const kt_node_value *x,
                                           const kt_node_value *scale, const kt_node_value *shift) {
  return kt_per_channel(node, KT_ADD, kt_per_channel(node, KT_MUL, x, scale), shift);
}

/* running * momentum + current * (1 - momentum) */
static const kt_node_value *update(kt_node *node, const kt_node_value *running,
                                   const kt_node_value *current, double momentum) {
  const kt_node_value *kept = kt_times(node, running, momentum);
  const kt_node_value *gained =
      kt_times(node, kt_reshape(node, current, &running->shape), 1 - momentum);
  return kt_stored_as(node, kt_combine(node, KT_ADD, kept, gained), running->dtype);
}

static const kt_node_value *batch_normalization(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *gamma = node->inputs[1], *beta = node->inputs[2];
  const kt_node_value *mean = node->inputs[3], *variance = node->inputs[4];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  bool is_spatial = node->opset >= 9 || kt_flag_attribute(node, "spatial", true);
  /* At opset 6 the parameters are vectors, whatever the statistics were taken over. */
  bool per_channel = is_spatial || (node->opset == 6 && gamma->shape.rank == 1);
  kt_shape features = kt_shape_part(&x->shape, 1, per_channel ? 2 : x->shape.rank);
  for (int k = 1; k <= 4; k++) kt_need_shape(node, "a parameter", node->inputs[k], &features);
  float momentum = kt_real_attribute(node, "momentum", 0.9F);

  if (node->opset >= 14 ? kt_flag_attribute(node, "training_mode", false) : kt_is_not_test(node)) {
    if (!is_spatial) {
      kt_unsupported(node, "it trains with 'spatial' = 0; export the model for inference");
    }
    moments m = standardize(node, x, kt_axis_range(0, x->shape.rank) & ~kt_axis_range(1, 2));
    if (kt_wants(node, 1)) node->outputs[1] = update(node, mean, m.mean, momentum);
    if (kt_wants(node, 2)) node->outputs[2] = update(node, variance, m.variance, momentum);
    return scale_channels(node, m.normalized, gamma, beta);
  }
  const kt_node_value *scale =
      kt_combine(node, KT_MUL, gamma, kt_map_elements(node, inverse_deviation, 1, &variance));
  const kt_node_value *shift =
      kt_combine(node, KT_SUB, beta, kt_combine(node, KT_MUL, mean, scale));
  kt_indices i = kt_axes(node, &x->shape), c = {0};
  for (int axis = 0; axis < features.rank; axis++) c.at[axis] = i.at[1 + axis];
  const kt_expr *scaled = kt_mul(node->pool, kt_at(node, x, i), kt_at(node, scale, c));
  return kt_compute(node, KT_FLOAT32, &x->shape, kt_add(node->pool, scaled, kt_at(node, shift, c)));
}

static const kt_node_value *instance_normalization(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  moments m = standardize(node, x, kt_axis_range(2, x->shape.rank));
  return scale_channels(node, m.normalized, node->inputs[1], node->inputs[2]);
}

static const kt_node_value *mean_variance_normalization(kt_node *node) {
  static const int64_t usual[] = {0, 2, 3};
  const kt_node_value *x = node->inputs[0];
  kt_integers given = kt_integers_attribute(node, "axes");
  kt_axis_set axes = kt_axis_set_of(
      node, given.count ? given : (kt_integers){usual, KT_COUNT(usual)}, x->shape.rank);
  const kt_node_value *centred = kt_combine(node, KT_SUB, x, kt_mean(node, x, axes, true));
  const kt_node_value *deviation = kt_apply(node, KT_SQRT, mean_square(node, centred, axes));
  return kt_combine(node, KT_DIV, centred,
                    kt_combine(node, KT_ADD, deviation, kt_scalar(node, 1e-9F)));
}

static void need_float32_statistics(kt_node *node) {
  int64_t type = kt_integer_attribute(node, "stash_type", KT_FLOAT32);
  if (type == KT_FLOAT32 || (type == KT_FLOAT64 && node->is_double)) return;
  kt_unsupported(node, "the attribute 'stash_type' is %" PRId64 "; only 1, float32, is supported",
                 type);
}

static const kt_node_value *group_normalization(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *scale = node->inputs[1], *shift = node->inputs[2];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  need_float32_statistics(node);
  int64_t groups = kt_required_integer(node, "num_groups", 1, KT_MAX_ELEMENTS);
  int64_t channels = kt_fixed(node, x->shape.dims[1]);
  if (channels % groups) {
    kt_invalid(node, "%" PRId64 " channels do not divide into %" PRId64 " groups", channels,
               groups);
  }
  kt_shape grouped = kt_join_shapes(
      node, (kt_shape){.rank = 3, .dims = {x->shape.dims[0], groups, channels / groups}},
      kt_shape_part(&x->shape, 2, x->shape.rank));
  moments m = standardize(node, kt_reshape(node, x, &grouped), kt_axis_range(2, grouped.rank));
  /* Before opset 21 the scale and the shift belong to a group, not to a channel. */
  if (node->opset >= 21)
    return scale_channels(node, kt_reshape(node, m.normalized, &x->shape), scale, shift);
  return kt_reshape(node, scale_channels(node, m.normalized, scale, shift), &x->shape);
}

static kt_axis_set trailing_axes(kt_node *node, int64_t otherwise) {
  int rank = node->inputs[0]->shape.rank;
  return kt_axis_range(kt_axis(node, kt_integer_attribute(node, "axis", otherwise), rank), rank);
}

/* x * scale + shift, in the shape of `x`. */
static const kt_node_value *scale_elements(kt_node *node, const kt_node_value *x,
                                           const kt_node_value *scale, const kt_node_value *shift) {
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *y =
      kt_mul(node->pool, kt_at(node, x, i), kt_broadcast_at(node, scale, &x->shape, i));
  if (shift) y = kt_add(node->pool, y, kt_broadcast_at(node, shift, &x->shape, i));
  return kt_compute(node, KT_FLOAT32, &x->shape, y);
}

static const kt_node_value *layer_normalization(kt_node *node) {
  need_float32_statistics(node);
  moments m = standardize(node, node->inputs[0], trailing_axes(node, -1));
  const kt_node_value *y = scale_elements(node, m.normalized, node->inputs[1], kt_input(node, 2));
  kt_dtype stash = kt_type_attribute(node, "stash_type", KT_FLOAT32);
  node->is_double = false;
  if (kt_wants(node, 1)) node->outputs[1] = kt_convert(node, m.mean, stash);
  if (kt_wants(node, 2)) node->outputs[2] = kt_convert(node, m.inverse_deviation, stash);
  return y;
}

static const kt_node_value *inverse_root_mean_square(kt_node *node, const kt_node_value *x,
                                                     kt_axis_set axes) {
  const kt_node_value *power = mean_square(node, x, axes);
  return kt_map_elements(node, inverse_deviation, 1, &power);
}

static const kt_node_value *rms_normalization(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  need_float32_statistics(node);
  node->result_float = node->inputs[1]->dtype;
  const kt_node_value *inverse = inverse_root_mean_square(node, x, trailing_axes(node, -1));
  if (kt_wants(node, 1)) node->outputs[1] = inverse;
  return scale_elements(node, kt_combine(node, KT_MUL, x, inverse), node->inputs[1], NULL);
}

enum { CENTRED, ROOT_MEAN_SQUARE };

/* Of input + skip + bias, along the last axis. That sum is the fourth output. */
static const kt_node_value *skip_normalization(kt_node *node) {
  bool is_centred = node->row->variant == CENTRED;
  const kt_node_value *x = node->inputs[0], *scale = node->inputs[2],
                      *bias = kt_input(node, is_centred ? 4 : 3);
  kt_need_rank(node, x, 1, KT_MAX_RANK);
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *sum =
      kt_add(node->pool, kt_at(node, x, i), kt_broadcast_at(node, node->inputs[1], &x->shape, i));
  if (bias) sum = kt_add(node->pool, sum, kt_broadcast_at(node, bias, &x->shape, i));
  x = kt_compute(node, x->dtype, &x->shape, sum);
  if (kt_wants(node, 3)) node->outputs[3] = x;
  kt_axis_set last = 1U << (x->shape.rank - 1);
  if (is_centred)
    return scale_elements(node, standardize(node, x, last).normalized, scale, kt_input(node, 3));
  return scale_elements(node, kt_combine(node, KT_MUL, x, inverse_root_mean_square(node, x, last)),
                        scale, NULL);
}

static const kt_expr *divide_unless_zero(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *zero = kt_float(pool, 0);
  return kt_select(pool, kt_binary(pool, KT_EQUAL, x[1], zero), zero,
                   kt_binary(pool, KT_DIV, x[0], x[1]));
}

static const kt_node_value *lp_normalization(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axis = 1U << kt_axis(node, kt_integer_attribute(node, "axis", -1), x->shape.rank);
  int64_t p = kt_integer_attribute(node, "p", 2);
  if (p != 1 && p != 2) kt_invalid(node, "the attribute 'p' is %" PRId64 "; it must be 1 or 2", p);
  const kt_node_value *norm =
      p == 1 ? kt_reduce_axes(node, KT_REDUCE_SUM, kt_apply(node, KT_ABS, x), axis, true)
             : kt_apply(node, KT_SQRT, kt_sum_squares(node, x, axis, true));
  return kt_map_elements(node, divide_unless_zero, 2, (const kt_node_value *[]){x, norm});
}

/* x / (bias + alpha / size * the sum of the squares of the nearby channels) ^ beta */
static const kt_node_value *local_response_normalization(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  int64_t size = kt_required_integer(node, "size", 1, KT_MAX_ELEMENTS);
  kt_shape window = {.rank = 1, .dims = {size}};
  kt_indices i = kt_axes(node, &x->shape), near = i;
  near.at[1] = kt_offset(pool, kt_add(pool, i.at[1], kt_reduction_axes(node, &window).at[0]),
                         -((size - 1) / 2));
  const kt_expr *square = kt_at(node, kt_combine(node, KT_MUL, x, x), near);
  const kt_node_value *sum = kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &x->shape, &window, square,
                                       kt_within_extent(node, near.at[1], x->shape.dims[1]));

  const kt_expr *alpha = kt_real(node, kt_real_attribute(node, "alpha", 1e-4F) / (double)size);
  const kt_expr *base = kt_add(pool, kt_mul(pool, kt_at(node, sum, i), alpha),
                               kt_float(pool, kt_real_attribute(node, "bias", 1)));
  const kt_expr *exponent = kt_float(pool, -kt_real_attribute(node, "beta", 0.75F));
  return kt_compute(node, KT_FLOAT32, &x->shape,
                    kt_mul(pool, kt_at(node, x, i), kt_binary(pool, KT_POW, base, exponent)));
}

/* Before opset 13 it spans every axis from the given one on. */
static const kt_node_value *softmax(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes =
      node->opset < 13 ? trailing_axes(node, 1)
                       : 1U << kt_axis(node, kt_integer_attribute(node, "axis", -1), x->shape.rank);
  const kt_node_value *shifted =
      kt_combine(node, KT_SUB, x, kt_reduce_axes(node, KT_REDUCE_MAX, x, axes, true));
  const kt_node_value *powers = kt_apply(node, KT_EXP, shifted);
  const kt_node_value *sum = kt_reduce_axes(node, KT_REDUCE_SUM, powers, axes, true);
  if (node->row->variant == KT_LOG)
    return kt_combine(node, KT_SUB, shifted, kt_apply(node, KT_LOG, sum));
  kt_node_value shares = *kt_combine(node, KT_DIV, powers, sum);
  shares.nans = sum;
  return kt_duplicate(node->builder->graph->arena, &shares, sizeof shares);
}

const kt_operator kt_normalization_operators[] = {
    {"BatchNormalization", 6, "fffff", batch_normalization},
    {"InstanceNormalization", 6, "fff", instance_normalization},
    {"GroupNormalization", 1, "fff", group_normalization},
    {"LayerNormalization", 1, "ff|f", layer_normalization},
    {"RMSNormalization", 1, "ff", rms_normalization},
    {"SimplifiedLayerNormalization", 1, "ff", rms_normalization},
    {"SkipLayerNormalization", 1, "fss|ss", skip_normalization, .variant = CENTRED,
     .domain = KT_MICROSOFT_DOMAIN},
    {"SkipSimplifiedLayerNormalization", 1, "fss|s", skip_normalization,
     .variant = ROOT_MEAN_SQUARE, .domain = KT_MICROSOFT_DOMAIN},
    {"MeanVarianceNormalization", 9, "f", mean_variance_normalization},
    {"LpNormalization", 1, "f", lp_normalization},
    {"LRN", 1, "f", local_response_normalization},
    {"Softmax", 1, "f", softmax},
    {"LogSoftmax", 1, "f", softmax, .variant = KT_LOG},
    {0},
};
