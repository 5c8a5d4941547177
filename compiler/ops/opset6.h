/* What opset 7 dropped. Each function turns a node of opset 6 into one that the operator's later
 * definition serves, by reading its old attributes and reshaping its inputs. */
#ifndef KT_COMPILER_OPS_OPSET6_H
#define KT_COMPILER_OPS_OPSET6_H

#include "compiler/ops/node.h"

/* `broadcast` and `axis`: the second input's axes pair with the first's from `axis` on. */
void kt_broadcast_from_axis(kt_node *node);

/* PRelu: a vector of slopes has one for each channel. */
void kt_slopes_by_channel(kt_node *node);

/* Gemm's `broadcast`, which allows what later opsets always do. */
void kt_allow_broadcast(kt_node *node);

/* Whether the node is of opset 6 and says `is_test` = 0. One that says nothing is for inference,
 * as it is to ONNX's version converter. */
bool kt_is_not_test(kt_node *node);

#endif
