/* Quantised tensors: (integers - zero_point) * scale.
 *
 * Dequantising adds an ordinary stage, and remembers what it was made from. An operator that can
 * work on the integers asks for them, and the stage is then dead unless another reads it. Scales
 * and zero points stay operands, so layers that differ only in their calibration are one workload.
 */
#ifndef KT_COMPILER_OPS_QUANTIZED_H
#define KT_COMPILER_OPS_QUANTIZED_H

#include "compiler/ops/stage.h"

typedef struct kt_quantized {
  const kt_node_value *integers;
  /* NULL for 1 and for 0. They broadcast to the integers, except that with a `block`, each of their
   * elements serves that many along `axis`. */
  const kt_node_value *scale, *zero_point;
  int axis;
  int64_t block;
} kt_quantized;

bool kt_is_8_bit(kt_dtype dtype);

/* A scale or a zero point in `shape`, or as a scalar if it has one element. A constant zero point
 * that is the same all over is a scalar too, and NULL if it is 0. NULL gives NULL. */
const kt_node_value *kt_quantization_parameter(kt_node *node, const kt_node_value *given,
                                               const kt_shape *shape);

/* The same for one that must be a single number. `role` names it in the message. */
const kt_node_value *kt_scalar_parameter(kt_node *node, const char *role,
                                         const kt_node_value *given);

bool kt_is_per_tensor(const kt_quantized *q);

/* The scale, the zero point, and their integer less that zero point, at element `i`. */
const kt_expr *kt_scale_at(kt_node *node, const kt_quantized *q, kt_indices i);
const kt_expr *kt_zero_point_at(kt_node *node, const kt_quantized *q, kt_indices i);
const kt_expr *kt_steps_at(kt_node *node, const kt_quantized *q, kt_indices i);

/* The same values from 8-bit integers of `dtype`: they and the zero point move by 128. */
kt_quantized kt_with_type(kt_node *node, kt_quantized q, kt_dtype dtype);

/* `x` plus or minus 128, in the other 8-bit type. Doing it twice gives `x` back. */
const kt_node_value *kt_flip_sign(kt_node *node, const kt_node_value *x);

/* The same for a zero point of `dtype`, which may be NULL. */
const kt_node_value *kt_flip_zero_point(kt_node *node, const kt_node_value *zero_point,
                                        kt_dtype dtype);

/* The values as the float type `dtype`; without a scale, as int32. */
const kt_node_value *kt_dequantize(kt_node *node, kt_quantized q, kt_dtype dtype);

/* What `x` was dequantised from, or NULL. It sees through views and maxima. */
const kt_quantized *kt_quantized_of(kt_node *node, const kt_node_value *x);

/* `x` as a constant, if it was dequantised from one without blocks; otherwise `x`. */
const kt_node_value *kt_folded(kt_node *node, const kt_node_value *x);

/* As kt_reduce, of the elements of `x` at `source`. A sum of quantised values adds integers. */
const kt_node_value *kt_reduce_tensor(kt_node *node, kt_reducer reducer, const kt_node_value *x,
                                      kt_indices source, const kt_shape *shape,
                                      const kt_shape *reduction, const kt_expr *guard);

/* If an input of the node is quantised, notes for the user why it is multiplied as floats. */
void kt_note_float_fallback(kt_node *node, const char *reason);

/* quantize.c */

typedef struct kt_integer_type {
  kt_dtype dtype;
  bool has_4_bits;
} kt_integer_type;

/* saturate(round(x / scale) + zero_point), halves to even. The `integers` of `to` are not read. */
const kt_node_value *kt_quantize(kt_node *node, const kt_node_value *x, kt_quantized to,
                                 kt_integer_type type);

#endif
