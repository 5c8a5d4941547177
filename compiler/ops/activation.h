/* Activations that another operator names in an attribute. */
#ifndef KT_COMPILER_OPS_ACTIVATION_H
#define KT_COMPILER_OPS_ACTIVATION_H

#include "compiler/ops/operators.h"

typedef struct kt_activation {
  kt_formula *formula;
  int parameter_count;
  float parameters[2]; /* alpha and beta, for the caller to set; NaN: the default */
} kt_activation;

/* In any letter case. */
kt_activation kt_activation_named(kt_node *node, const char *name);

const kt_expr *kt_activate(kt_node *node, const kt_activation *activation, const kt_expr *x);

#endif
