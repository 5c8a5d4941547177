/* Dropping the choices that an enclosing one has already made. Substituting into a concatenation
 * leaves many: select(i < 8, select(inside(i, 8), a, 0), b) is select(i < 8, a, b). */
#include "compiler/graph/views.h"

/* Far past any index, and far from overflow. */
#define UNBOUNDED ((int64_t)1 << 60)

/* `index` lies in [least, most], and so do the indices of the `outer` spans. */
typedef struct span {
  const kt_expr *index;
  int64_t least, most;
  const struct span *outer;
} span;

static bool is_modest(const kt_expr *e) {
  return e->type == KT_INT64 && e->least > -UNBOUNDED && e->most < UNBOUNDED;
}

/* Where `condition` holds, if it compares a position with a constant. */
static bool read_span(kt_pool *pool, const kt_expr *condition, span *found) {
  if (condition->op != KT_LESS && condition->op != KT_INSIDE) return false;
  const kt_expr *index = condition->operands[0], *end = condition->operands[1];
  if (index->flags & KT_READS || end->op != KT_CONSTANT || !is_modest(index) || !is_modest(end)) {
    return false;
  }
  int64_t shift = kt_constant_term(index);
  if (shift <= -UNBOUNDED || shift >= UNBOUNDED) return false;
  *found = (span){.index = kt_offset(pool, index, -shift),
                  .least = condition->op == KT_INSIDE ? -shift : INT64_MIN,
                  .most = end->number - shift - 1};
  return true;
}

static span narrowest(const kt_expr *index, const span *known) {
  for (const span *s = known; s; s = s->outer) {
    if (s->index == index)
      return (span){.index = index, .least = s->least, .most = s->most, .outer = known};
  }
  return (span){.index = index, .least = index->least, .most = index->most, .outer = known};
}

static const kt_expr *prune(kt_arena *arena, kt_pool *pool, const kt_expr *e, const span *known) {
  if (e->count == 0) return e;
  span holds;
  if (e->op == KT_SELECT && read_span(pool, e->operands[0], &holds)) {
    span yes = narrowest(holds.index, known), no = yes;
    if (holds.least <= yes.least) no.least = kt_greater(no.least, holds.most + 1);
    yes.least = kt_greater(yes.least, holds.least);
    yes.most = kt_lesser(yes.most, holds.most);
    if (no.least > no.most) return prune(arena, pool, e->operands[1], known);
    if (yes.least > yes.most) return prune(arena, pool, e->operands[2], known);
    const kt_expr *first = prune(arena, pool, e->operands[1], &yes);
    return kt_select(pool, e->operands[0], first, prune(arena, pool, e->operands[2], &no));
  }
  kt_expr model = *e;
  const kt_expr **operands = KT_NEW(arena, const kt_expr *, e->count);
  bool has_changed = false;
  for (int i = 0; i < e->count; i++) {
    operands[i] = prune(arena, pool, e->operands[i], known);
    has_changed |= operands[i] != e->operands[i];
  }
  model.operands = operands;
  return has_changed ? kt_make(pool, &model) : e;
}

const kt_expr *kt_prune_choices(kt_arena *arena, kt_pool *pool, const kt_expr *e) {
  /* It walks the expression as a tree. */
  return e->size > 4 * KT_LARGEST_EXPRESSION ? e : prune(arena, pool, e, NULL);
}
