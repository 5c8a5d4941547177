/* Placing attention's formulas in a kernel. */
#include <math.h>

#include "ir/sizes.h"
#include "schedules/blocks/attention.h"

const kt_expr *kt_attention_extent(kt_pool *pool, const kt_attention *a, int axis) {
  return axis < 0 ? kt_int(pool, 1)
                  : kt_extent_along(pool, kt_workload_output(a->problem->workload), axis);
}

static const kt_expr *bind_local(kt_pool *pool, const kt_expr *local, void *values) {
  (void)pool;
  return local->number < KT_ATTENTION_LOCALS ? ((const kt_expr **)values)[local->number] : local;
}

const kt_expr *kt_attention_formula(kt_builder *b, const kt_expr *e, const kt_point *point,
                                    const kt_expr *exists, const kt_expr **locals) {
  e = kt_at_point(b, e, point);
  if (exists) e = kt_confine_reads(b->pool, e, exists);
  return kt_rewrite(b->pool, e, KT_LOCAL, bind_local, locals);
}

static const kt_expr *groups_along(kt_pool *pool, const kt_attention *a, kt_head_group group,
                                   int axis) {
  if (axis == a->query_axis || axis == a->value_axis) return NULL;
  return kt_quotient(pool, kt_attention_extent(pool, a, axis), axis == group.axis ? group.size : 1);
}

const kt_expr *kt_count_head_groups(kt_pool *pool, const kt_attention *a, kt_head_group group) {
  const kt_expr *count = kt_int(pool, 1);
  for (int axis = 0; axis < kt_workload_output(a->problem->workload)->shape.rank; axis++) {
    const kt_expr *groups = groups_along(pool, a, group, axis);
    if (groups) count = kt_mul(pool, count, groups);
  }
  return count;
}

void kt_place_head_group(kt_builder *b, const kt_attention *a, kt_head_group group,
                         const kt_expr *number, kt_point *point) {
  kt_pool *pool = b->pool;
  for (int axis = kt_workload_output(a->problem->workload)->shape.rank - 1; axis >= 0; axis--) {
    const kt_expr *groups = groups_along(pool, a, group, axis);
    if (!groups) continue;
    const kt_expr *own = kt_let(b, kt_binary(pool, KT_MOD, number, groups), 0, groups->most - 1);
    point->at[axis] = kt_scale(pool, own, axis == group.axis ? group.size : 1);
    number = kt_binary(pool, KT_DIV, number, groups);
  }
}

void kt_set_row_locals(kt_pool *pool, const kt_expr *sum, const kt_expr *maximum,
                       const kt_expr **locals) {
  const kt_expr *is_hidden = kt_binary(pool, KT_EQUAL, sum, kt_float(pool, 0));
  locals[KT_SUM_OF_WEIGHTS] = kt_select(pool, is_hidden, kt_float(pool, NAN), sum);
  locals[KT_GREATEST_SCORE] = kt_select(pool, is_hidden, kt_float(pool, -INFINITY), maximum);
}
