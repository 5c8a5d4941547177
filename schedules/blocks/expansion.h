/* A block's element-wise stages substituted into their readers, so that a template can match what
 * is left: formulas of the operands and of the reductions. */
#ifndef KT_SCHEDULES_BLOCKS_EXPANSION_H
#define KT_SCHEDULES_BLOCKS_EXPANSION_H

#include "schedules/nest.h"

typedef struct kt_expansion {
  kt_pool *pool;
  const kt_tensor *tensors;
  int operand_count;
  bool has_failed; /* a stage is read outside itself, or is too long to substitute */
} kt_expansion;

const kt_expr *kt_expanded(kt_expansion *m, const kt_expr *e);

/* A stage's formula at the position that `load` reads, with `reduced` for its reduction axes. */
const kt_expr *kt_formula_at(kt_expansion *m, const kt_expr *load, const kt_expr *const *reduced);

/* The loads of reductions in an expanded formula. */
kt_expr_list kt_reductions_in(const kt_expansion *m, const kt_expr *e);

/* A formula that loads only operands, with reads in their layouts instead. */
const kt_expr *kt_with_reads(kt_pool *pool, const kt_problem *problem, const kt_expr *e);

#endif
