/* Which operators take float64. See kt_is_double in ir/tensor.h. */
#ifndef KT_COMPILER_OPS_FLOAT64_H
#define KT_COMPILER_OPS_FLOAT64_H

#include "compiler/ops/operators.h"

/* Whether the stages that the node makes of float32 are to be float64. Refuses a node with a
 * float64 input if its operator would not keep that precision. */
bool kt_computes_in_float64(kt_node *node);

#endif
