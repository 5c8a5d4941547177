/* Short spellings of common layers, for `tune --workload` and for tests:
 *
 *   conv(1x64x56x56, 64x64x3x3, stride=2, pad=1, dilation=1, groups=1, bias, residual, relu)
 *   matmul(128x384, 384x1536, bias, dynamic)
 *   maxpool(1x64x112x112, 3x3, stride=2, pad=1)      avgpool(1x512x7x7, 7x7)
 *
 * Everything after the two shapes is optional. A number stands for every spatial axis, or lists
 * them (stride=2x1; pad=1x0, or 0x0x1x1 for the beginnings and then the ends). `relu6` may replace
 * `relu`. The second operand of conv and matmul is a weight unless `dynamic` is given. */
#ifndef KT_COMPILER_OPS_SHORTHAND_H
#define KT_COMPILER_OPS_SHORTHAND_H

#include "compiler/graph/graph.h"

/* Whether `text` starts like a shorthand: a lower-case word and a parenthesis. */
bool kt_is_shorthand(const char *text);

/* Builds the layer through the ONNX operators, so that it is the workload a model would give.
 * Weights hold seeded random values. */
kt_status kt_shorthand_graph(kt_arena *arena, const char *text, kt_graph **graph);

#endif
