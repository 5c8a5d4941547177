/* Recognising activation functions in an expression, for labels. */
#ifndef KT_IR_ACTIVATIONS_H
#define KT_IR_ACTIVATIONS_H

#include "ir/expr.h"

/* Such as "silu", if the float `e` is that function of a part of it, which `*argument` is set to.
 * Otherwise NULL. */
const char *kt_activation_name(const kt_expr *e, const kt_expr **argument);

#endif
