/* What other operators share with the hyperbolic functions. */
#ifndef KT_COMPILER_OPS_TRIGONOMETRY_H
#define KT_COMPILER_OPS_TRIGONOMETRY_H

#include "ir/expr.h"

/* log(1 + u), without losing a small u. */
const kt_expr *kt_log_of_one_plus(kt_pool *pool, const kt_expr *u);

#endif
