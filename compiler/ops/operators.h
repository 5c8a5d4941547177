/* The table of operators. Each family's file holds its functions and its rows. */
#ifndef KT_COMPILER_OPS_OPERATORS_H
#define KT_COMPILER_OPS_OPERATORS_H

#include "compiler/ops/node.h"

enum { KT_OLDEST_OPSET = 6, KT_NEWEST_OPSET = 29 };

/* An element of the result, from the inputs' elements; NULL stands for an omitted input. */
typedef const kt_expr *kt_formula(kt_node *node, const kt_expr *const *x);

/* Some operators are in both: ONNX Runtime has moved them between its releases, or copied them. */
typedef enum kt_domain { KT_ONNX_DOMAIN, KT_MICROSOFT_DOMAIN, KT_BOTH_DOMAINS } kt_domain;

struct kt_operator {
  const char *name;
  int since; /* the oldest opset whose definition is followed */

  /* A letter for each input: f a float, i int32 or int64, q int8 or uint8, z any integer, n any
   * number, b bool, a any type, s the same as the first, l a sequence, v a sequence or a tensor.
   * Those after `|` are optional, and a final `*` repeats the last any number of times. */
  const char *signature;

  /* Returns the first output, and stores any others. An element-wise operator has a formula
   * instead, and its inputs broadcast. */
  const kt_node_value *(*build)(kt_node *node);
  kt_formula *formula;
  int variant; /* tells apart the rows that share a function */

  /* If not NULL, it runs first on a node of opset 6: see opset6.h. */
  void (*from_opset_6)(kt_node *node);

  kt_domain domain;
};

/* Each ends with a row of zeros. */
extern const kt_operator kt_activation_operators[], kt_arithmetic_operators[],
    kt_constant_operators[], kt_convolution_operators[], kt_einsum_operators[],
    kt_gather_operators[], kt_joining_operators[], kt_normalization_operators[],
    kt_pooling_operators[], kt_power_operators[], kt_product_operators[], kt_qlinear_operators[],
    kt_quantization_operators[], kt_nbits_operators[], kt_reduction_operators[],
    kt_resize_operators[], kt_attention_operators[], kt_runtime_attention_operators[],
    kt_view_operators[], kt_bitwise_operators[], kt_fused_operators[], kt_grid_operators[],
    kt_loop_operators[], kt_loss_operators[], kt_placement_operators[], kt_random_operators[],
    kt_recurrent_operators[], kt_sequence_operators[], kt_signal_operators[], kt_top_k_operators[],
    kt_trigonometry_operators[], kt_unpooling_operators[], kt_compaction_operators[],
    kt_suppression_operators[];

/* NULL if there is none. ONNX's own domain is "". */
const kt_operator *kt_find_operator(const char *domain, const char *name);

/* Appends the node's stages to the graph and fills the outputs that are wanted. */
kt_status kt_apply_operator(kt_node *node);

/* Within an operator: the first output of ONNX's operator `name`, on these inputs, which are not
 * checked, and with the node's attributes. */
const kt_node_value *kt_apply_as(kt_node *node, const char *name, int count,
                                 const kt_node_value *const *inputs);

/* The same with attributes of the caller's. */
const kt_node_value *kt_apply_with(kt_node *node, const char *name, int count,
                                   const kt_node_value *const *inputs, int attribute_count,
                                   kt_attribute *attributes);

/* Likewise with the one attribute 'axis'. */
const kt_node_value *kt_apply_along(kt_node *node, const char *name, int64_t axis, int count,
                                    const kt_node_value *const *inputs);

#endif
