/* Element-wise arithmetic, comparisons, logic and casts. */
#include <inttypes.h>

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

/* PyTorch's attention asks this of its softmax, whose rows are NaN as a whole or not at all. */
static const kt_value *find_nans(kt_node *node) {
  const kt_value *x = node->inputs[0];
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

/* Has the sign of `a`. A quotient that rounded up to a whole number is put right at the end. */
static const kt_expr *real_remainder(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  const kt_expr *size = kt_unary(pool, KT_ABS, a), *unit = kt_unary(pool, KT_ABS, b);
  const kt_expr *whole = kt_unary(pool, KT_FLOOR, kt_binary(pool, KT_DIV, size, unit));
  const kt_expr *rest = kt_sub(pool, size, kt_mul(pool, whole, unit));
  rest = kt_add(pool, rest, kt_select(pool, is_negative(pool, rest), unit, kt_float(pool, 0)));
  rest = kt_mul(pool, rest,
                kt_select(pool, is_negative(pool, a), kt_float(pool, -1), kt_float(pool, 1)));
  return kt_select(pool, kt_binary(pool, KT_LESS, size, unit), a, rest);
}

static const kt_expr *modulo(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  bool as_in_c = kt_flag_attribute(node, "fmod", false);
  if (x[0]->type == KT_FLOAT32) {
    const kt_expr *rest = real_remainder(pool, x[0], x[1]);
    if (as_in_c) return rest;
    if (node->opset < 28) kt_invalid(node, "on floats the attribute 'fmod' must be 1");
    const kt_expr *opposed = is_negative(pool, kt_mul(pool, rest, sign(node, &x[1])));
    return kt_add(pool, rest, kt_select(pool, opposed, x[1], kt_float(pool, 0)));
  }
  if (!as_in_c) return kt_binary(pool, KT_MOD, x[0], x[1]);
  return kt_sub(pool, x[0], kt_mul(pool, kt_truncated_quotient(pool, x[0], x[1]), x[1]));
}

static const kt_expr *real_power(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *base = kt_cast(pool, x[0], KT_FLOAT32),
                *exponent = kt_cast(pool, x[1], KT_FLOAT32);
  const kt_expr *square = kt_mul(pool, base, base),
                *result = kt_binary(pool, KT_POW, base, exponent);
  if (exponent == kt_float(pool, 1)) return x[0];
  if (exponent == kt_float(pool, 2)) result = square;
  if (exponent == kt_float(pool, 3)) result = kt_mul(pool, square, base);
  if (exponent == kt_float(pool, 0.5F)) result = kt_unary(pool, KT_SQRT, base);
  if (x[0]->type == KT_FLOAT32) return result;

  /* A whole result that came out a hair short must not be cut to the integer below. */
  const kt_expr *nudged = kt_mul(pool, result, kt_float(pool, 1 + 0x1p-21F));
  return kt_cast(pool, nudged, KT_INT64);
}

/* Exact, as a product of up to 63 factors: any base but 0, 1 and -1 overflows by then. */
static const kt_value *integer_power(kt_node *node, const kt_value *x, const kt_value *y) {
  kt_pool *pool = node->pool;
  kt_shape shape = kt_broadcast_shapes(node, &x->shape, &y->shape), factors = {1, {63}};
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *base = kt_broadcast_at(node, x, &shape, i);
  const kt_expr *exponent = kt_broadcast_at(node, y, &shape, i);
  const kt_expr *count = kt_select(pool, kt_inside(pool, exponent, 64), exponent,
                                   kt_offset(pool, kt_remainder(pool, exponent, 2), 62));
  if (count->op == KT_CONSTANT) factors.dims[0] = count->number;
  const kt_expr *is_unit = kt_inside(pool, kt_offset(pool, base, 1), 3);
  const kt_expr *inverse = kt_select(pool, is_unit, base, kt_int(pool, 0));
  const kt_expr *factor = kt_select(pool, is_negative(pool, exponent), inverse, base);
  const kt_expr *counts = kt_binary(pool, KT_LESS, kt_reduction_axes(node, &factors).at[0], count);
  return kt_reduce(node, KT_REDUCE_PRODUCT, x->dtype, &shape, &factors, factor, counts);
}

static const kt_value *power(kt_node *node) {
  const kt_value *x = node->inputs[0], *y = node->inputs[1];
  if (x->dtype != KT_FLOAT32 && y->dtype != KT_FLOAT32) return integer_power(node, x, y);
  return kt_map_elements(node, real_power, 2, node->inputs);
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

static const kt_value *fold_group(kt_node *node, int count, const kt_value *const *parts) {
  return kt_map_elements(node, fold_operands, count, parts);
}

static const kt_value *fold_inputs(kt_node *node) {
  return kt_join_in_groups(node, fold_group, OPERANDS_IN_A_STAGE, node->input_count, node->inputs);
}

static const kt_value *mean(kt_node *node) {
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

static const kt_value *cast_to(kt_node *node, kt_dtype dtype) {
  /* These bear only on casts to 8-bit floats. */
  kt_flag_attribute(node, "saturate", true);
  kt_choice_attribute(node, "round_mode", "up, down, nearest");
  return kt_convert(node, node->inputs[0], dtype);
}

static const kt_value *cast(kt_node *node) {
  int64_t to = kt_required_integer(node, "to", 1, UINT8_MAX);
  if (kt_dtype_name((kt_dtype)to)) return cast_to(node, (kt_dtype)to);
  kt_unsupported(node, "it casts to ONNX's type %" PRId64 "; use float32, int64, int32 or bool",
                 to);
}

static const kt_value *cast_like(kt_node *node) {
  return cast_to(node, node->inputs[1]->dtype);
}

const kt_operator kt_arithmetic_operators[] = {
    {"Add", 7, "ns", .formula = binary, KT_ADD},
    {"Sub", 7, "ns", .formula = binary, KT_SUB},
    {"Mul", 7, "ns", .formula = binary, KT_MUL},
    {"Div", 7, "ns", .formula = divide},
    {"Mod", 1, "ns", .formula = modulo},
    {"Pow", 7, "nn", power},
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
    {"Equal", 7, "as", .formula = binary, KT_EQUAL},
    {"Less", 7, "ns", .formula = binary, KT_LESS},
    {"LessOrEqual", 1, "ns", .formula = binary, KT_LESS_EQUAL},
    {"Greater", 7, "ns", .formula = swapped, KT_LESS},
    {"GreaterOrEqual", 1, "ns", .formula = swapped, KT_LESS_EQUAL},
    {"And", 7, "bb", .formula = binary, KT_AND},
    {"Or", 7, "bb", .formula = binary, KT_OR},
    {"Xor", 7, "bb", .formula = exclusive_or},
    {"Not", 1, "b", .formula = unary, KT_NOT},
    {"IsNaN", 1, "f", find_nans},
    {"Where", 1, "baa", .formula = where},
    {"Cast", 6, "a", cast},
    {"CastLike", 1, "aa", cast_like},
    {0},
};
