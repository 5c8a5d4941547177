/* The operators that convert between floats and quantised integers. */
#include "compiler/ops/quantization.h"

#include <inttypes.h>

#include "compiler/onnx/tensor.h"

void kt_need_type_of(kt_node *node, const kt_node_value *zero_point, kt_dtype dtype) {
  if (!zero_point || zero_point->dtype == dtype) return;
  kt_invalid(node, "a zero point is %s, but its tensor is %s; quantise the model again",
             kt_dtype_name(zero_point->dtype), kt_dtype_name(dtype));
}

/* A scale and a zero point for the whole of `x`, for each place along an axis, or for each block.
 */
static kt_quantized read_parameters(kt_node *node, const kt_node_value *x) {
  const kt_node_value *scale = node->inputs[1], *zero_point = kt_input(node, 2);
  int64_t axis = kt_integer_attribute(node, "axis", 1);
  kt_quantized q = {.integers = x, .block = kt_integer_attribute(node, "block_size", 0)};
  if (q.block < 0)
    kt_invalid(node, "its block_size is %" PRId64 ", but must not be negative", q.block);
  kt_shape shape = {0};
  if (kt_most_elements(&scale->shape) == 1) {
    q.block = 0;
    if (zero_point) kt_need_scalar(node, "the zero point", zero_point);
  } else {
    q.axis = kt_axis(node, axis, x->shape.rank);
    shape = x->shape;
    if (q.block) kt_fixed(node, shape.dims[q.axis]);
    q.block = kt_lesser(q.block, kt_round_up(shape.dims[q.axis], 32));
    if (q.block) shape.dims[q.axis] = kt_ceil_quotient(shape.dims[q.axis], q.block);
    kt_shape given = q.block ? shape : kt_shape_part(&shape, q.axis, q.axis + 1);
    kt_need_shape(node, "the scale", scale, &given);
    if (zero_point) kt_need_shape(node, "the zero point", zero_point, &given);
    for (int other = 0; other < shape.rank && !q.block; other++) {
      if (other != q.axis) shape.dims[other] = 1;
    }
  }
  q.scale = kt_quantization_parameter(node, scale, &shape);
  q.zero_point = kt_quantization_parameter(node, zero_point, &shape);
  return q;
}

static kt_integer_type read_integer_type(kt_node *node) {
  const kt_node_value *zero_point = kt_input(node, 2);
  int64_t named = kt_integer_attribute(node, "output_dtype", 0);
  kt_integer_type type = {.dtype = KT_UINT8,
                          .has_4_bits = named == KT_ONNX_UINT4 || named == KT_ONNX_INT4};
  if (named == KT_ONNX_INT4) named = KT_INT8;
  if (named && named != KT_ONNX_UINT4) type.dtype = kt_traits_of(named) ? (kt_dtype)named : KT_BOOL;
  if (zero_point && !named) type = (kt_integer_type){zero_point->dtype, zero_point->has_4_bits};
  if (!kt_is_integer(type.dtype) || !kt_is_narrow(type.dtype)) {
    kt_unsupported(
        node,
        "the type of its result is not supported; quantise to int8, uint8, int16, int4 or uint4");
  }
  kt_need_type_of(node, zero_point, type.dtype);
  return type;
}

static kt_dtype read_float_type(kt_node *node, const char *attribute, kt_dtype otherwise) {
  int64_t named = kt_integer_attribute(node, attribute, 0);
  if (named == 0 || named == KT_FLOAT32 || named == KT_FLOAT16)
    return named ? (kt_dtype)named : otherwise;
  kt_unsupported(node, "the attribute '%s' names a type other than float32 and float16; remove it",
                 attribute);
}

static const kt_node_value *quantize_linear(kt_node *node) {
  kt_flag_attribute(node, "saturate", true); /* It concerns only 8-bit floats. */
  kt_quantized to = read_parameters(node, node->inputs[0]);
  kt_dtype precision = read_float_type(node, "precision", to.scale->dtype);
  if (precision != to.scale->dtype) to.scale = kt_convert(node, to.scale, precision);
  return kt_quantize(node, node->inputs[0], to, read_integer_type(node));
}

static const kt_node_value *dequantize_linear(kt_node *node) {
  kt_need_type_of(node, kt_input(node, 2), node->inputs[0]->dtype);
  node->result_float = read_float_type(node, "output_dtype", node->inputs[1]->dtype);
  return kt_dequantize(node, read_parameters(node, node->inputs[0]), node->result_float);
}

/* A tensor of zeros has no range, and gets the scale 1. */
kt_quantized kt_quantize_dynamically(kt_node *node, const kt_node_value *x) {
  kt_pool *pool = node->pool;
  const kt_shape scalar = {0};
  const kt_indices only = {0};
  kt_axis_set all = kt_axis_range(0, x->shape.rank);
  const kt_expr *zero = kt_float(pool, 0);
  const kt_expr *least = kt_at(node, kt_reduce_axes(node, KT_REDUCE_MIN, x, all, false), only);
  const kt_expr *most = kt_at(node, kt_reduce_axes(node, KT_REDUCE_MAX, x, all, false), only);
  least = kt_binary(pool, KT_MIN, least, zero);
  const kt_expr *range = kt_sub(pool, kt_binary(pool, KT_MAX, most, zero), least);
  const kt_expr *scale = kt_select(pool, kt_binary(pool, KT_EQUAL, range, zero), kt_float(pool, 1),
                                   kt_binary(pool, KT_DIV, range, kt_float(pool, UINT8_MAX)));
  kt_quantized q = {.scale = kt_compute(node, KT_FLOAT32, &scalar, scale)};
  const kt_expr *steps =
      kt_binary(pool, KT_DIV, kt_sub(pool, zero, least), kt_at(node, q.scale, only));
  q.zero_point = kt_compute(node, KT_UINT8, &scalar,
                            kt_clamp(pool, kt_unary(pool, KT_ROUND16, steps), 0, UINT8_MAX));
  q.integers = kt_quantize(node, x, q, (kt_integer_type){.dtype = KT_UINT8});
  return q;
}

static const kt_node_value *dynamic_quantize_linear(kt_node *node) {
  kt_quantized q = kt_quantize_dynamically(node, node->inputs[0]);
  if (kt_wants(node, 1)) node->outputs[1] = q.scale;
  if (kt_wants(node, 2)) node->outputs[2] = q.zero_point;
  return q.integers;
}

const kt_operator kt_quantization_operators[] = {
    {"QuantizeLinear", 1, "nf|z", quantize_linear, .domain = KT_BOTH_DOMAINS},
    {"DequantizeLinear", 1, "zf|z", dequantize_linear, .domain = KT_BOTH_DOMAINS},
    {"DynamicQuantizeLinear", 1, "f", dynamic_quantize_linear},
    {0},
};
