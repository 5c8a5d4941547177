/* Operators on quantised tensors. Each is its float operator between a dequantisation and a
 * quantisation, which is how a QDQ graph spells it, so both forms give the same kernels. */
#include "compiler/ops/quantization.h"

/* Which of a tensor's elements may have a scale and a zero point of their own. */
typedef enum granularity { PER_TENSOR, PER_FILTER, PER_ROW, PER_COLUMN } granularity;

/* The positions of a tensor and its parameters among the node's inputs; 0: it has none. */
typedef struct operand {
  int integers, scale, zero_point;
  granularity granularity;
} operand;

static const kt_node_value *read_parameter(kt_node *node, const char *role, int position,
                                           const kt_node_value *x, granularity g) {
  const kt_node_value *given = position ? kt_input(node, position) : NULL;
  int rank = x->shape.rank;
  if (!given || g == PER_TENSOR || rank < 2 || kt_most_elements(&given->shape) == 1) {
    return kt_scalar_parameter(node, role, given);
  }
  int axis = g == PER_FILTER ? 0 : g == PER_ROW ? rank - 2 : rank - 1;
  kt_shape shape = x->shape;
  if (given->shape.rank == 1 || g == PER_FILTER) {
    kt_need_shape(node, role, given, &(kt_shape){.rank = 1, .dims = {shape.dims[axis]}});
    for (int other = 0; other < rank; other++) {
      if (other != axis) shape.dims[other] = 1;
    }
    return kt_quantization_parameter(node, given, &shape);
  }
  shape.dims[g == PER_ROW ? rank - 1 : rank - 2] = 1;
  kt_broadcast_indices(node, given, &shape, kt_axes(node, &shape));
  return kt_quantization_parameter(node, given, &given->shape);
}

static const kt_node_value *dequantized(kt_node *node, operand o) {
  const kt_node_value *x = node->inputs[o.integers];
  kt_need_type_of(node, kt_input(node, o.zero_point), x->dtype);
  kt_quantized q = {.integers = x,
                    .scale = read_parameter(node, "a scale", o.scale, x, o.granularity),
                    .zero_point =
                        read_parameter(node, "a zero point", o.zero_point, x, o.granularity)};
  return kt_dequantize(node, q, KT_FLOAT32);
}

/* The tensor at `position`, with its scale and its zero point after it. */
static const kt_node_value *dequantized_at(kt_node *node, int position, granularity g) {
  return dequantized(node, (operand){position, position + 1, position + 2, g});
}

/* With the scale at `position` and the zero point after it; without one, to the first input's type.
 */
static const kt_node_value *quantized(kt_node *node, const kt_node_value *y, int position) {
  const kt_node_value *zero_point = kt_input(node, position + 1);
  if (!kt_input(node, position)) kt_invalid(node, "input %d is missing", position + 1);
  kt_quantized to = {
      .scale = kt_scalar_parameter(node, "the result's scale", node->inputs[position]),
      .zero_point = kt_scalar_parameter(node, "the result's zero point", zero_point)};
  return kt_quantize(
      node, y, to, (kt_integer_type){.dtype = (zero_point ? zero_point : node->inputs[0])->dtype});
}

static const kt_node_value *multiply(kt_node *node, const char *name, const kt_node_value *a,
                                     const kt_node_value *b, const kt_node_value *bias) {
  if (bias && bias->dtype != KT_INT32)
    kt_invalid(node, "its bias is %s, but must be int32", kt_dtype_name(bias->dtype));
  node->sums_in_int32 = true;
  return kt_apply_as(node, name, 3, (const kt_node_value *[]){a, b, bias});
}

/* Moves the channels from the last axis to the second, or back, if the node has them last. */
static const kt_node_value *move_channels(kt_node *node, const kt_node_value *x, bool to_last) {
  if (!kt_flag_attribute(node, "channels_last", false)) return x;
  kt_need_rank(node, x, 3, KT_MAX_RANK);
  int last = x->shape.rank - 1, order[KT_MAX_RANK] = {0};
  kt_shape shape = x->shape;
  for (int axis = 1; axis <= last; axis++) {
    order[axis] = to_last ? (axis == last ? 1 : axis + 1) : (axis == 1 ? last : axis - 1);
    shape.dims[axis] = x->shape.dims[order[axis]];
  }
  kt_indices i = kt_axes(node, &shape), source = {0};
  for (int axis = 0; axis <= last; axis++) source.at[order[axis]] = i.at[axis];
  return kt_view(node, x, &shape, source);
}

static const kt_node_value *qlinear_conv(kt_node *node) {
  const kt_node_value *x = move_channels(node, dequantized_at(node, 0, PER_TENSOR), false);
  const kt_node_value *y =
      multiply(node, "Conv", x, dequantized_at(node, 3, PER_FILTER), kt_input(node, 8));
  return move_channels(node, quantized(node, y, 6), true);
}

static const kt_node_value *qlinear_matmul(kt_node *node) {
  const kt_node_value *a = dequantized_at(node, 0, PER_ROW);
  return quantized(node, multiply(node, "MatMul", a, dequantized_at(node, 3, PER_COLUMN), NULL), 6);
}

static const kt_node_value *qgemm(kt_node *node) {
  const kt_node_value *a = dequantized_at(node, 0, PER_TENSOR);
  granularity g = kt_integer_attribute(node, "transB", 0) ? PER_ROW : PER_COLUMN;
  const kt_node_value *y = multiply(node, "Gemm", a, dequantized_at(node, 3, g), kt_input(node, 6));
  return kt_input(node, 7) ? quantized(node, y, 7) : y;
}

/* The float operator's name is what follows this. */
static const char *float_operator(const kt_node *node) {
  return node->row->name + sizeof "QLinear" - 1;
}

static const kt_node_value *qlinear_binary(kt_node *node) {
  if (!kt_input(node, 3) || !kt_input(node, 4)) kt_invalid(node, "input 4 or 5 is missing");
  const kt_node_value *a = dequantized_at(node, 0, PER_TENSOR),
                      *b = dequantized_at(node, 3, PER_TENSOR);
  return quantized(node,
                   kt_apply_as(node, float_operator(node), 2, (const kt_node_value *[]){a, b}), 6);
}

static const kt_node_value *qlinear_where(kt_node *node) {
  const kt_node_value *a = dequantized_at(node, 1, PER_TENSOR),
                      *b = dequantized_at(node, 4, PER_TENSOR);
  return quantized(
      node, kt_apply_as(node, "Where", 3, (const kt_node_value *[]){node->inputs[0], a, b}), 7);
}

static const kt_node_value *qlinear_unary(kt_node *node) {
  const kt_node_value *x = dequantized_at(node, 0, PER_TENSOR);
  return quantized(node, kt_apply_as(node, float_operator(node), 1, &x), 3);
}

static const kt_node_value *qlinear_pool(kt_node *node) {
  const kt_node_value *x = move_channels(node, dequantized_at(node, 0, PER_TENSOR), false);
  return move_channels(node, quantized(node, kt_apply_as(node, float_operator(node), 1, &x), 3),
                       true);
}

static const kt_node_value *qlinear_softmax(kt_node *node) {
  node->opset = (int)kt_required_integer(node, "opset", 1, KT_NEWEST_OPSET);
  return qlinear_unary(node);
}

static const kt_node_value *qlinear_concat(kt_node *node) {
  int count = (node->input_count - 2) / 3;
  if (!count || 2 + 3 * count != node->input_count) {
    kt_invalid(node, "it needs a tensor, a scale and a zero point for each part");
  }
  const kt_node_value **parts = KT_NEW(node->scratch, const kt_node_value *, count);
  for (int k = 0, at = 2; k < count; k++, at += 3) {
    if (!kt_is_8_bit(node->inputs[at]->dtype) || !kt_is_float(node->inputs[at + 1]->dtype)) {
      kt_invalid(node, "input %d must be int8 or uint8, and the next a float", at + 1);
    }
    parts[k] = dequantized_at(node, at, PER_TENSOR);
  }
  return quantized(node, kt_apply_as(node, "Concat", count, parts), 0);
}

static const kt_node_value *matmul_integer(kt_node *node) {
  const kt_node_value *a = dequantized(node, (operand){0, 0, 2, PER_ROW});
  return multiply(node, "MatMul", a, dequantized(node, (operand){1, 0, 3, PER_COLUMN}), NULL);
}

static const kt_node_value *conv_integer(kt_node *node) {
  const kt_node_value *x = dequantized(node, (operand){0, 0, 2, PER_TENSOR});
  return multiply(node, "Conv", x, dequantized(node, (operand){1, 0, 3, PER_FILTER}), NULL);
}

static const kt_node_value *plus_bias(kt_node *node, const kt_node_value *y, int position) {
  return kt_input(node, position) ? kt_combine(node, KT_ADD, y, node->inputs[position]) : y;
}

static const kt_node_value *matmul_integer_to_float(kt_node *node) {
  const kt_node_value *a = dequantized(node, (operand){0, 2, 4, PER_ROW});
  const kt_node_value *b = dequantized(node, (operand){1, 3, 5, PER_COLUMN});
  return plus_bias(node, multiply(node, "MatMul", a, b, NULL), 6);
}

static const kt_node_value *dynamic_quantize_matmul(kt_node *node) {
  const kt_node_value *a =
      kt_dequantize(node, kt_quantize_dynamically(node, node->inputs[0]), KT_FLOAT32);
  return plus_bias(node, multiply(node, "MatMul", a, dequantized_at(node, 1, PER_COLUMN), NULL), 4);
}

const kt_operator kt_qlinear_operators[] = {
    {"QLinearConv", 1, "qfqqfqfq|i", qlinear_conv, .domain = KT_BOTH_DOMAINS},
    {"QLinearMatMul", 1, "qfqqfqfq", qlinear_matmul},
    {"QGemm", 1, "qfqqfq|ifq", qgemm, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearAdd", 1, "qf|qqfqfq", qlinear_binary, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearMul", 1, "qf|qqfqfq", qlinear_binary, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearWhere", 1, "bqfqqfqfq", qlinear_where, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearConcat", 1, "fq|n*", qlinear_concat, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearAveragePool", 1, "qf|qfq", qlinear_pool, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearGlobalAveragePool", 1, "qf|qfq", qlinear_pool, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearSigmoid", 1, "qf|qfq", qlinear_unary, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearLeakyRelu", 1, "qf|qfq", qlinear_unary, .domain = KT_MICROSOFT_DOMAIN},
    {"QLinearSoftmax", 1, "qf|qfq", qlinear_softmax, .domain = KT_MICROSOFT_DOMAIN},
    {"MatMulInteger", 1, "qq|qq", matmul_integer},
    {"ConvInteger", 1, "qq|qq", conv_integer},
    {"MatMulIntegerToFloat", 1, "qqff|qqf", matmul_integer_to_float, .domain = KT_MICROSOFT_DOMAIN},
    {"DynamicQuantizeMatMul", 1, "fqf|qf", dynamic_quantize_matmul, .domain = KT_MICROSOFT_DOMAIN},
    {0},
};
