/* Each function undoes what one of compiler/ops adds. */
#include "compiler/select/former_workloads.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/rewrite.h"

static bool is_real(const kt_expr *e, float value) {
  return e->op == KT_CONSTANT && e->type == KT_FLOAT32 && e->real == value;
}

/* select(x==-inf,inf,abs(sqrt(x))) and select(w==0.0,0.0,x*w) */
static const kt_expr *without_select(kt_pool *pool, const kt_expr *e, void *context) {
  (void)pool, (void)context;
  if (e->op != KT_SELECT || e->operands[0]->op != KT_EQUAL) return e;
  const kt_expr *special = e->operands[0]->operands[1], *usual = e->operands[2];
  if (is_real(special, -INFINITY) && usual->op == KT_ABS) return usual->operands[0];
  return is_real(special, 0) && is_real(e->operands[1], 0) && usual->op == KT_MUL ? usual : e;
}

static const kt_expr *without_bound(kt_pool *pool, const kt_expr *e, void *context) {
  (void)pool, (void)context;
  bool is_bound = (e->op == KT_MIN && is_real(e->operands[1], FLT_MAX)) ||
                  (e->op == KT_MAX && is_real(e->operands[1], -FLT_MAX));
  return is_bound ? e->operands[0] : e;
}

/* The conditions on a table of taps, and those on a phase: an axis of the output that the input
 * does not have. */
static const kt_expr *without_absent_taps(kt_pool *pool, const kt_tensor *stage) {
  if (!stage->guard || stage->value->op != KT_MUL) return stage->guard;
  kt_expr_list conditions = {0};
  kt_collect_conjuncts(kt_pool_arena(pool), kt_substitute(pool, stage->guard, 0, NULL),
                       &conditions);
  const kt_expr *kept = kt_bool(pool, true);
  for (int i = 0; i < conditions.count; i++) {
    bool is_of_taps = conditions.items[i]->flags & KT_READS;
    for (int axis = 0; axis < stage->shape.rank; axis++) {
      is_of_taps |= kt_uses(conditions.items[i], axis) && !kt_uses(stage->value->operands[0], axis);
    }
    if (!is_of_taps) kept = kt_and(pool, kept, conditions.items[i]);
  }
  return kt_is(kept, true) ? NULL : kept;
}

const kt_workload *kt_former_workload(kt_arena *arena, const kt_workload *workload) {
  const char *text = workload->text;
  if (workload->member_count) return workload;
  if (!strstr(text, "select(") && !strstr(text, "e+38") && !strstr(text, " if ")) return workload;
  kt_pool *pool = kt_pool_create(arena);
  int first = workload->operand_count, last = workload->count - 1, sources[KT_MOST_OPERANDS];
  kt_tensor *tensors = kt_duplicate(arena, workload->tensors, (size_t)(last + 1) * sizeof *tensors);
  for (kt_tensor *stage = &tensors[first]; stage <= &tensors[last]; stage++) {
    stage->value = kt_rewrite(pool, stage->value, KT_SELECT, without_select, NULL);
    stage->value = kt_rewrite(pool, stage->value, KT_MIN, without_bound, NULL);
    stage->value = kt_rewrite(pool, stage->value, KT_MAX, without_bound, NULL);
    stage->guard = without_absent_taps(pool, stage);
  }
  const kt_workload *former;
  kt_status status =
      kt_workload_extract(pool, tensors, first < last ? first : -1, last, sources, &former);
  kt_status_free(status);
  return status || former->key == workload->key ? workload : former;
}
