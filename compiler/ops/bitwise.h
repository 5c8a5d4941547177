/* Operations on the bits of 64-bit integers, all from KT_BIT_AND. */
#ifndef KT_COMPILER_OPS_BITWISE_H
#define KT_COMPILER_OPS_BITWISE_H

#include "compiler/ops/stage.h"

const kt_expr *kt_bit_xor(kt_pool *pool, const kt_expr *a, const kt_expr *b);

#endif
