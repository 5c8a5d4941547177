/* Element-wise arithmetic, comparisons, logic and casts. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/opset6.h"
#include "compiler/ops/stage.h"

enum { OPERANDS_IN_A_STAGE = 8 };

static const kt_expr *unary(kt_node *node, const kt_expr *const *x) {
  return kt_unary(node->pool, node->row->variant, x[0]);
}

static const kt_expr *binary(kt_node *node, const kt_expr *const *x) {
  return kt_binary(node->pool, node->row->variant, x[0], x[1]);
}

static const kt_expr *swapped(kt_node *node, const kt_expr *const *x) {
  return kt_binary(node->pool, node->row->variant, x[1], x[0]);
}

static const kt_expr *is_negative(kt_pool *pool, const kt_expr *x) {
  return kt_binary(pool, KT_LESS, x, kt_zero(pool, x->type));
}

static const kt_expr *differ(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_unary(pool, KT_NOT, kt_binary(pool, KT_EQUAL, a, b));
}

static const kt_expr *exclusive_or(kt_node *node, const kt_expr *const *x) {
  return differ(node->pool, x[0], x[1]);
}

static const kt_expr *is_nan(kt_node *node, const kt_expr *const *x) {
  return differ(node->pool, x[0], x[0]);
}

static const kt_expr *is_infinite(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *found = kt_bool(pool, false);
  if (kt_flag_attribute(node, "detect_positive", true))
    found = kt_binary(pool, KT_EQUAL, x[0], kt_float(pool, INFINITY));
  if (!kt_flag_attribute(node, "detect_negative", true)) return found;
  return kt_binary(pool, KT_OR, found, kt_binary(pool, KT_EQUAL, x[0], kt_float(pool, -INFINITY)));
}

/* PyTorch's attention asks this of its softmax, whose rows are NaN as a whole or not at all. */
static const kt_node_value *find_nans(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  const kt_expr *element =
      kt_broadcast_at(node, x->nans ? x->nans : x, &x->shape, kt_axes(node, &x->shape));
  return kt_compute(node, KT_BOOL, &x->shape, is_nan(node, &element));
}

static const kt_expr *absolute(kt_node *node, const kt_expr *const *x) {
  if (x[0]->type == KT_FLOAT32) return kt_unary(node->pool, KT_ABS, x[0]);
  return kt_binary(node->pool, KT_MAX, x[0], kt_unary(node->pool, KT_NEG, x[0]));
}

static const kt_expr *sign(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *is_positive = kt_binary(pool, KT_LESS, kt_zero(pool, x[0]->type), x[0]);
  return kt_select(pool, is_positive, kt_literal_like(pool, x[0], 1),
                   kt_select(pool, is_negative(pool, x[0]), kt_literal_like(pool, x[0], -1), x[0]));
}

static const kt_expr *ceiling(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  return kt_unary(pool, KT_NEG, kt_unary(pool, KT_FLOOR, kt_unary(pool, KT_NEG, x[0])));
}

static const kt_expr *reciprocal(kt_node *node, const kt_expr *const *x) {
  return kt_binary(node->pool, KT_DIV, kt_float(node->pool, 1), x[0]);
}

static const kt_expr *divide(kt_node *node, const kt_expr *const *x) {
  if (x[0]->type == KT_FLOAT32) return kt_binary(node->pool, KT_DIV, x[0], x[1]);
  return kt_truncated_quotient(node->pool, x[0], x[1]);
}

/* The remainder with the sign of `b`, from the one with the dividend's. */
static const kt_expr *floored_remainder(kt_pool *pool, const kt_expr *rest, const kt_expr *b) {
  const kt_expr *zero = kt_float(pool, 0), *falls = is_negative(pool, b);
  const kt_expr *opposed = differ(pool, is_negative(pool, rest), falls);
  return kt_select(pool, kt_binary(pool, KT_EQUAL, rest, zero),
                   kt_select(pool, falls, kt_float(pool, -0.0F), zero),
                   kt_select(pool, opposed, kt_add(pool, rest, b), rest));
}

static const kt_expr *modulo(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  bool as_in_c = kt_flag_attribute(node, "fmod", false);
  if (x[0]->type == KT_FLOAT32) {
    const kt_expr *rest = kt_binary(pool, KT_FMOD, x[0], x[1]);
    if (as_in_c) return rest;
    if (node->opset < 28) kt_invalid(node, "on floats the attribute 'fmod' must be 1");
    return floored_remainder(pool, rest, x[1]);
  }
  if (!as_in_c) return kt_binary(pool, KT_MOD, x[0], x[1]);
  const kt_expr *zero = kt_int(pool, 0), *quotient = kt_truncated_quotient(pool, x[0], x[1]);
  return kt_select(pool, kt_binary(pool, KT_EQUAL, x[1], zero), zero,
                   kt_sub(pool, x[0], kt_mul(pool, quotient, x[1])));
}

/* A NaN in any operand is the result. */
static const kt_expr *fold_operands(kt_node *node, const kt_expr *const *x) {
  kt_op op = node->row->variant;
  const kt_expr *result = x[0];
  for (x++; *x; x++) {
    result = kt_binary(node->pool, op, result, *x);
    if (op != KT_ADD) result = kt_select(node->pool, is_nan(node, x), *x, result);
  }
  return result;
}

static const kt_node_value *fold_group(kt_node *node, int count,
                                       const kt_node_value *const *parts) {
  return kt_map_elements(node, fold_operands, count, parts);
}

static const kt_node_value *fold_inputs(kt_node *node) {
  return kt_join_in_groups(node, fold_group, OPERANDS_IN_A_STAGE, node->input_count, node->inputs);
}

static const kt_node_value *mean(kt_node *node) {
  return kt_times(node, fold_inputs(node), 1 / (float)node->input_count);
}

static const kt_expr *where(kt_node *node, const kt_expr *const *x) {
  kt_dtype a = node->inputs[1]->dtype, b = node->inputs[2]->dtype;
  if (a != b) {
    kt_invalid(node, "it chooses between %s and %s; add a Cast", kt_dtype_name(a),
               kt_dtype_name(b));
  }
  return kt_select(node->pool, x[0], x[1], x[2]);
}

static const kt_node_value *cast_to(kt_node *node, kt_dtype dtype) {
  /* These bear only on casts to 8-bit floats. */
  kt_flag_attribute(node, "saturate", true);
  kt_choice_attribute(node, "round_mode", "up, down, nearest");
  node->result_float = KT_FLOAT32;
  return kt_convert(node, node->inputs[0], dtype);
}

static const kt_node_value *cast(kt_node *node) {
  int64_t to = kt_required_integer(node, "to", 1, UINT8_MAX);
  if (kt_traits_of(to)) return cast_to(node, (kt_dtype)to);
  kt_unsupported(node, "it casts to ONNX's type %" PRId64 "; use %s", to, kt_dtype_names().text);
}

static const kt_node_value *cast_like(kt_node *node) {
  return cast_to(node, node->inputs[1]->dtype);
}

const kt_operator kt_arithmetic_operators[] = {
    {"Add", 6, "ns", .formula = binary, KT_ADD, .from_opset_6 = kt_broadcast_from_axis},
    {"Sub", 6, "ns", .formula = binary, KT_SUB, .from_opset_6 = kt_broadcast_from_axis},
    {"Mul", 6, "ns", .formula = binary, KT_MUL, .from_opset_6 = kt_broadcast_from_axis},
    {"Div", 6, "ns", .formula = divide, .from_opset_6 = kt_broadcast_from_axis},
    {"Mod", 1, "ns", .formula = modulo},
    {"Neg", 6, "n", .formula = unary, KT_NEG},
    {"Abs", 6, "n", .formula = absolute},
    {"Sign", 1, "n", .formula = sign},
    {"Reciprocal", 6, "f", .formula = reciprocal},
    {"Sqrt", 6, "f", .formula = unary, KT_SQRT},
    {"Exp", 6, "f", .formula = unary, KT_EXP},
    {"Log", 6, "f", .formula = unary, KT_LOG},
    {"Sin", 1, "f", .formula = unary, KT_SIN},
    {"Cos", 1, "f", .formula = unary, KT_COS},
    {"Tanh", 6, "f", .formula = unary, KT_TANH},
    {"Erf", 1, "f", .formula = unary, KT_ERF},
    {"Floor", 6, "f", .formula = unary, KT_FLOOR},
    {"Ceil", 6, "f", .formula = ceiling},
    {"Round", 1, "f", .formula = unary, KT_ROUND},
    {"Min", 6, "n|s*", fold_inputs, .variant = KT_MIN},
    {"Max", 6, "n|s*", fold_inputs, .variant = KT_MAX},
    {"Sum", 6, "n|s*", fold_inputs, .variant = KT_ADD},
    {"Mean", 6, "f|s*", mean, .variant = KT_ADD},
    {"Equal", 6, "as", .formula = binary, KT_EQUAL, .from_opset_6 = kt_broadcast_from_axis},
    {"Less", 6, "ns", .formula = binary, KT_LESS, .from_opset_6 = kt_broadcast_from_axis},
    {"LessOrEqual", 1, "ns", .formula = binary, KT_LESS_EQUAL},
    {"Greater", 6, "ns", .formula = swapped, KT_LESS, .from_opset_6 = kt_broadcast_from_axis},
    {"GreaterOrEqual", 1, "ns", .formula = swapped, KT_LESS_EQUAL},
    {"And", 6, "bb", .formula = binary, KT_AND, .from_opset_6 = kt_broadcast_from_axis},
    {"Or", 6, "bb", .formula = binary, KT_OR, .from_opset_6 = kt_broadcast_from_axis},
    {"Xor", 6, "bb", .formula = exclusive_or, .from_opset_6 = kt_broadcast_from_axis},
    {"Not", 1, "b", .formula = unary, KT_NOT},
    {"IsNaN", 1, "f", find_nans},
    {"IsInf", 1, "f", .formula = is_infinite},
    {"Where", 1, "baa", .formula = where},
    {"Cast", 6, "a", cast},
    {"CastLike", 1, "aa", cast_like},
    {0},
};
