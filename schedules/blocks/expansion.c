/* The substitutions of expansion.h. */
#include "schedules/blocks/expansion.h"

const kt_expr *kt_formula_at(kt_expansion *m, const kt_expr *load, const kt_expr *const *reduced) {
  enum { LONGEST = 2048 };
  const kt_tensor *stage = &m->tensors[load->number];
  const kt_expr *at[KT_AXIS_NAMES] = {0};
  for (int i = 0; i < stage->reduction.rank; i++) at[KT_FIRST_REDUCTION + i] = reduced[i];
  for (int i = 0; i < load->count; i++) {
    at[i] = load->operands[i];
    m->has_failed |= at[i]->least < 0 || at[i]->most >= stage->shape.dims[i];
  }
  if (m->has_failed) return load;
  const kt_expr *value = kt_expanded(m, kt_substitute(m->pool, stage->value, KT_AXIS_NAMES, at));
  m->has_failed |= value->size > LONGEST;
  return value;
}

/* What is not stored is not rounded. */
static const kt_expr *expand_load(kt_pool *pool, const kt_expr *load, void *context) {
  kt_expansion *m = context;
  const kt_tensor *source = &m->tensors[load->number];
  if (source->role != KT_STAGE || source->reducer) return load;
  const kt_expr *value = kt_formula_at(m, load, NULL);
  return kt_is_float(source->dtype) ? value : kt_cast(pool, value, source->dtype);
}

const kt_expr *kt_expanded(kt_expansion *m, const kt_expr *e) {
  return kt_rewrite(m->pool, e, KT_LOAD, expand_load, m);
}

kt_expr_list kt_reductions_in(const kt_expansion *m, const kt_expr *e) {
  kt_expr_list loads = {0}, found = {0};
  kt_collect(kt_pool_arena(m->pool), e, KT_LOAD, &loads);
  for (int i = 0; i < loads.count; i++) {
    if (loads.items[i]->number >= m->operand_count)
      KT_PUSH(kt_pool_arena(m->pool), found, loads.items[i]);
  }
  return found;
}

static const kt_expr *read_of(kt_pool *pool, const kt_expr *load, void *problem) {
  return kt_read_of_load(pool, problem, load);
}

const kt_expr *kt_with_reads(kt_pool *pool, const kt_problem *problem, const kt_expr *e) {
  return kt_rewrite(pool, e, KT_LOAD, read_of, (void *)problem);
}
