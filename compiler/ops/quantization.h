/* What the operators on quantised tensors share with those that make them. */
#ifndef KT_COMPILER_OPS_QUANTIZATION_H
#define KT_COMPILER_OPS_QUANTIZATION_H

#include "compiler/ops/quantized.h"

/* Refuses a zero point, which may be NULL, of another type than its tensor's. */
void kt_need_type_of(kt_node *node, const kt_node_value *zero_point, kt_dtype dtype);

/* To uint8, over the range of `x` and 0. */
kt_quantized kt_quantize_dynamically(kt_node *node, const kt_node_value *x);

#endif
