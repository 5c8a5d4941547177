#include "schedules/cpu/instructions.h"
const kt_instruction kt_instructions[1] = {{1, 0}};
const kt_expr *kt_multiply_add(kt_builder *b, const kt_instruction *instruction,
                               const kt_expr *input, const kt_expr *weight, const kt_expr *total) {
  (void)instruction;
  const kt_expr *product = kt_mul(b->pool, input, weight);
  if (product->type != KT_FLOAT32 || product->op != KT_MUL) return kt_add(b->pool, total, product);
  return kt_fused(b->pool, input, weight, total);
}
