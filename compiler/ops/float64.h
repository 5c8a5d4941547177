/* Operators in float64. See kt_is_double in ir/tensor.h. */
#ifndef KT_COMPILER_OPS_FLOAT64_H
#define KT_COMPILER_OPS_FLOAT64_H

#include "compiler/ops/stage.h"

/* Whether its stages are to be float64. Refuses an operator that is not defined for that. */
bool kt_computes_in_float64(kt_node *node);

/* A constant in the node's precision, and a table of them to be filled. */
const kt_expr *kt_real(kt_node *node, double value);
const kt_node_value *kt_real_table(kt_node *node, const kt_shape *shape, void **elements);
void kt_set_real(const kt_node *node, void *elements, int64_t position, double value);

#endif
