/* Activation functions. */
#include "compiler/ops/activation.h"

#include <float.h>
#include <math.h>
#include <strings.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/opset6.h"
#include "compiler/ops/stage.h"
#include "compiler/ops/trigonometry.h"

static const kt_expr *parameter(kt_node *node, const char *name, float otherwise) {
  return kt_float(node->pool, kt_real_attribute(node, name, otherwise));
}

/* `below` where x < 0, and x elsewhere. */
static const kt_expr *if_negative(kt_pool *pool, const kt_expr *x, const kt_expr *below) {
  return kt_select(pool, kt_binary(pool, KT_LESS, x, kt_zero(pool, x->type)), below, x);
}

static const kt_expr *between(kt_pool *pool, const kt_expr *x, const kt_expr *low,
                              const kt_expr *high) {
  if (low) x = kt_binary(pool, KT_MAX, x, low);
  return high ? kt_binary(pool, KT_MIN, x, high) : x;
}

static const kt_expr *relu(kt_node *node, const kt_expr *const *x) {
  return between(node->pool, x[0], kt_zero(node->pool, x[0]->type), NULL);
}

/* From dy and the Relu's input or output. */
static const kt_expr *relu_grad(kt_node *node, const kt_expr *const *x) {
  const kt_expr *zero = kt_float(node->pool, 0);
  return kt_select(node->pool, kt_binary(node->pool, KT_LESS, zero, x[1]), x[0], zero);
}

static const kt_expr *leaky_relu(kt_node *node, const kt_expr *const *x) {
  return if_negative(node->pool, x[0], kt_mul(node->pool, x[0], parameter(node, "alpha", 0.01F)));
}

static const kt_node_value *prelu(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *element = kt_at(node, x, i);
  const kt_expr *slope = kt_broadcast_at(node, node->inputs[1], &x->shape, i);
  return kt_compute(node, x->dtype, &x->shape,
                    if_negative(node->pool, element, kt_mul(node->pool, element, slope)));
}

/* NULL if there is none. As an attribute, it is `extreme` by default. */
static const kt_expr *clip_bound(kt_node *node, const char *name, int input, float extreme) {
  const kt_node_value *bound = kt_input(node, input);
  if (node->opset < 11 && !bound) {
    kt_dtype type = kt_value_type(node->inputs[0]->dtype);
    if ((type != KT_FLOAT32 || node->is_double) &&
        !kt_find_attribute(node, name, KT_REAL_ATTRIBUTE))
      return NULL;
    return kt_cast(node->pool, parameter(node, name, extreme), type);
  }
  if (!bound) return NULL;
  kt_need_scalar(node, "a bound", bound);
  return kt_broadcast_at(node, bound, &bound->shape, (kt_indices){0});
}

static const kt_node_value *clip(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  const kt_expr *low = clip_bound(node, "min", 1, -FLT_MAX),
                *high = clip_bound(node, "max", 2, FLT_MAX);
  if (!low && !high) return x;
  const kt_expr *element = kt_at(node, x, kt_axes(node, &x->shape));
  return kt_compute(node, x->dtype, &x->shape, between(node->pool, element, low, high));
}

static const kt_expr *sigmoid(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *decay = kt_unary(pool, KT_EXP, kt_unary(pool, KT_NEG, x[0]));
  return kt_binary(pool, KT_DIV, kt_float(pool, 1), kt_plus_real(pool, decay, 1));
}

static const kt_expr *ramp(kt_node *node, const kt_expr *x, double alpha, float beta) {
  kt_pool *pool = node->pool;
  return between(pool, kt_plus_real(pool, kt_mul(pool, x, kt_real(node, alpha)), beta),
                 kt_float(pool, 0), kt_float(pool, 1));
}

static const kt_expr *hard_sigmoid(kt_node *node, const kt_expr *const *x) {
  return ramp(node, x[0], kt_real_attribute(node, "alpha", 0.2F),
              kt_real_attribute(node, "beta", 0.5F));
}

static const kt_expr *hard_swish(kt_node *node, const kt_expr *const *x) {
  return kt_mul(node->pool, x[0], ramp(node, x[0], 1.0 / 6, 0.5F));
}

enum { WITH_TANH = 1 };

/* ONNX Runtime's variants add a bias first. */
static const kt_expr *gelu(kt_node *node, const kt_expr *const *inputs) {
  kt_pool *pool = node->pool;
  const kt_expr *x[] = {inputs[1] ? kt_add(pool, inputs[0], inputs[1]) : inputs[0]}, *curve;
  if (node->row->variant == WITH_TANH || kt_choice_attribute(node, "approximate", "none, tanh")) {
    const kt_expr *cube = kt_mul(pool, kt_mul(pool, x[0], x[0]), x[0]);
    const kt_expr *cubic = kt_add(pool, x[0], kt_mul(pool, cube, kt_real(node, 0.044715)));
    curve = kt_unary(pool, KT_TANH, kt_mul(pool, cubic, kt_real(node, sqrt(M_2_PI))));
  } else {
    curve = kt_unary(pool, KT_ERF, kt_mul(pool, x[0], kt_real(node, M_SQRT1_2)));
  }
  return kt_mul(pool, kt_times_real(pool, x[0], 0.5F), kt_plus_real(pool, curve, 1));
}

static const kt_expr *exponential_unit(kt_pool *pool, const kt_expr *x, const kt_expr *alpha) {
  return if_negative(pool, x,
                     kt_mul(pool, kt_plus_real(pool, kt_unary(pool, KT_EXP, x), -1), alpha));
}

static const kt_expr *elu(kt_node *node, const kt_expr *const *x) {
  return exponential_unit(node->pool, x[0], parameter(node, "alpha", 1));
}

static const kt_expr *selu(kt_node *node, const kt_expr *const *x) {
  const kt_expr *unit = exponential_unit(node->pool, x[0], parameter(node, "alpha", 1.6732632F));
  return kt_mul(node->pool, unit, parameter(node, "gamma", 1.050701F));
}

/* max(x, 0) + log(1 + e), where e = exp(-|x|). Adding 1 would lose a small e, so there the
 * logarithm is its series. */
static const kt_expr *softplus(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *e = kt_unary(pool, KT_EXP, kt_unary(pool, KT_NEG, kt_unary(pool, KT_ABS, x[0])));
  if (node->is_double) return kt_add(pool, relu(node, x), kt_log_of_one_plus(pool, e));
  const kt_expr *series = kt_mul(
      pool, e,
      kt_plus_real(
          pool, kt_mul(pool, e, kt_plus_real(pool, kt_times_real(pool, e, 1.0F / 3), -0.5F)), 1));
  const kt_expr *is_small = kt_binary(pool, KT_LESS, e, kt_float(pool, 0.02F));
  return kt_add(
      pool, relu(node, x),
      kt_select(pool, is_small, series, kt_unary(pool, KT_LOG, kt_plus_real(pool, e, 1))));
}

/* tanh(softplus(x)) is n / (n + 2), where n = e * (e + 2) and e = exp(x). Past 20 it is 1. */
static const kt_expr *mish(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *e = kt_unary(pool, KT_EXP, between(pool, x[0], NULL, kt_float(pool, 20)));
  const kt_expr *n = kt_mul(pool, e, kt_plus_real(pool, e, 2));
  return kt_mul(pool, x[0], kt_binary(pool, KT_DIV, n, kt_plus_real(pool, n, 2)));
}

static const kt_expr *celu(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *alpha = parameter(node, "alpha", 1);
  const kt_expr *growth = kt_unary(pool, KT_EXP, kt_binary(pool, KT_DIV, x[0], alpha));
  return if_negative(pool, x[0], kt_mul(pool, kt_plus_real(pool, growth, -1), alpha));
}

static const kt_expr *softsign(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  return kt_binary(pool, KT_DIV, x[0], kt_plus_real(pool, kt_unary(pool, KT_ABS, x[0]), 1));
}

static const kt_expr *thresholded_relu(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  return kt_select(pool, kt_binary(pool, KT_LESS, parameter(node, "alpha", 1), x[0]), x[0],
                   kt_float(pool, 0));
}

static const kt_expr *shrink(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  float limit = kt_real_attribute(node, "lambd", 0.5F), bias = kt_real_attribute(node, "bias", 0);
  const kt_expr *real = kt_cast(pool, x[0], KT_FLOAT32), *y = kt_zero(pool, x[0]->type);
  for (int side = 1; side >= -1; side -= 2) {
    const kt_expr *is_past =
        kt_binary(pool, KT_LESS, kt_float(pool, limit), kt_times_real(pool, real, (float)side));
    /* A whole bias keeps a large integer exact. */
    const kt_expr *moved =
        bias == floorf(bias)
            ? kt_sub(pool, x[0], kt_literal_like(pool, x[0], (float)side * bias))
            : kt_cast(pool, kt_plus_real(pool, real, (float)-side * bias), x[0]->type);
    y = kt_select(pool, is_past, moved, y);
  }
  return y;
}

static const kt_expr *swish(kt_node *node, const kt_expr *const *x) {
  float usual = node->row->domain == KT_MICROSOFT_DOMAIN ? 1.702F : 1;
  const kt_expr *scaled = kt_mul(node->pool, x[0], parameter(node, "alpha", usual));
  return kt_mul(node->pool, x[0], sigmoid(node, &scaled));
}

static const kt_expr *hyperbolic_tangent(kt_node *node, const kt_expr *const *x) {
  return kt_unary(node->pool, KT_TANH, x[0]);
}

static const kt_expr *affine(kt_node *node, const kt_expr *const *x) {
  return kt_add(node->pool, kt_mul(node->pool, x[0], parameter(node, "alpha", 1)),
                parameter(node, "beta", 0));
}

static const kt_expr *scaled_tanh(kt_node *node, const kt_expr *const *x) {
  const kt_expr *scaled = kt_mul(node->pool, x[0], parameter(node, "beta", 1));
  return kt_mul(node->pool, hyperbolic_tangent(node, &scaled), parameter(node, "alpha", 1));
}

static const kt_expr *clip_to_parameters(kt_node *node, const kt_expr *const *x) {
  return between(node->pool, x[0], parameter(node, "alpha", -INFINITY),
                 parameter(node, "beta", INFINITY));
}

kt_activation kt_activation_named(kt_node *node, const char *name) {
  static const struct {
    const char *name;
    kt_formula *formula;
    int parameters;
  } known[] = {
      {"Relu", relu, 0},
      {"Tanh", hyperbolic_tangent, 0},
      {"Sigmoid", sigmoid, 0},
      {"Softsign", softsign, 0},
      {"Softplus", softplus, 0},
      {"HardSwish", hard_swish, 0},
      {"LeakyRelu", leaky_relu, 1},
      {"ThresholdedRelu", thresholded_relu, 1},
      {"Elu", elu, 1},
      {"Affine", affine, 2},
      {"ScaledTanh", scaled_tanh, 2},
      {"HardSigmoid", hard_sigmoid, 2},
      {"Clip", clip_to_parameters, 2},
  };
  kt_text names = {.arena = node->scratch};
  for (int i = 0; i < KT_COUNT(known); i++) {
    if (strcasecmp(name, known[i].name) == 0)
      return (kt_activation){known[i].formula, known[i].parameters, {NAN, NAN}};
    kt_append(&names, "%s%s", i ? ", " : "", known[i].name);
  }
  kt_unsupported(node, "its activation is '%s'; the choices are %s", name, names.data);
}

const kt_expr *kt_activate(kt_node *node, const kt_activation *activation, const kt_expr *x) {
  kt_attribute given[2], *own = node->attributes;
  int own_count = node->attribute_count;
  node->attributes = given, node->attribute_count = 0;
  for (int i = 0; i < activation->parameter_count; i++) {
    if (isnan(activation->parameters[i])) continue;
    given[node->attribute_count++] = (kt_attribute){.name = i ? "beta" : "alpha",
                                                    .kind = KT_REAL_ATTRIBUTE,
                                                    .reals = {&activation->parameters[i], 1}};
  }
  x = activation->formula(node, &x);
  node->attributes = own, node->attribute_count = own_count;
  return x;
}

const kt_operator kt_activation_operators[] = {
    {"Relu", 6, "n", .formula = relu},
    {"ReluGrad", 1, "ff", .formula = relu_grad, .domain = KT_BOTH_DOMAINS},
    {"LeakyRelu", 6, "f", .formula = leaky_relu},
    {"PRelu", 6, "ns", prelu, .from_opset_6 = kt_slopes_by_channel},
    {"Clip", 6, "n|ss", clip},
    {"Sigmoid", 6, "f", .formula = sigmoid},
    {"HardSigmoid", 6, "f", .formula = hard_sigmoid},
    {"HardSwish", 1, "f", .formula = hard_swish},
    {"Gelu", 1, "f", .formula = gelu, .domain = KT_BOTH_DOMAINS},
    {"BiasGelu", 1, "fs", .formula = gelu, .domain = KT_MICROSOFT_DOMAIN},
    {"FastGelu", 1, "f|s", .formula = gelu, .variant = WITH_TANH, .domain = KT_MICROSOFT_DOMAIN},
    {"QuickGelu", 1, "f", .formula = swish, .domain = KT_MICROSOFT_DOMAIN},
    {"Swish", 1, "f", .formula = swish},
    {"Celu", 1, "f", .formula = celu},
    {"Softsign", 1, "f", .formula = softsign},
    {"ThresholdedRelu", 1, "f", .formula = thresholded_relu},
    {"Shrink", 1, "n", .formula = shrink},
    {"Elu", 6, "f", .formula = elu},
    {"Selu", 6, "f", .formula = selu},
    {"Softplus", 1, "f", .formula = softplus},
    {"Mish", 1, "f", .formula = mish},
    {0},
};
