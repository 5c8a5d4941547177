/* Traversals. Each visits a shared node once, so its cost follows the nodes, not the tree. */
#include "ir/rewrite.h"

#include "base/map.h"

/* What became of each node. Most expressions are small enough never to need the map. */
enum { NEAR_NODES = 64 };
typedef struct memo {
  int count;
  const kt_expr *from[NEAR_NODES], *to[NEAR_NODES];
  kt_map far;
} memo;

static const kt_expr *recall(const memo *seen, const kt_expr *e) {
  for (int i = 0; i < seen->count; i++) {
    if (seen->from[i] == e) return seen->to[i];
  }
  return kt_map_get(&seen->far, &e, sizeof(const kt_expr *));
}

static const kt_expr *remember(memo *seen, const kt_expr *from, const kt_expr *to) {
  if (seen->count == NEAR_NODES) {
    kt_map_put(&seen->far, &from, sizeof(const kt_expr *), (void *)to);
  } else {
    seen->from[seen->count] = from;
    seen->to[seen->count++] = to;
  }
  return to;
}

typedef struct rewriting {
  kt_pool *pool;
  kt_op op;
  kt_rewriter rewriter;
  void *context;
  memo seen;
} rewriting;

static const kt_expr *rebuild(rewriting *job, const kt_expr *e) {
  const kt_expr *known = recall(&job->seen, e);
  if (known) return known;
  const kt_expr *few[KT_MAX_RANK], **operands = few;
  if (e->count > KT_MAX_RANK) operands = KT_NEW(job->seen.far.arena, const kt_expr *, e->count);
  for (int i = 0; i < e->count; i++) operands[i] = rebuild(job, e->operands[i]);
  kt_expr model = *e;
  model.operands = operands;
  const kt_expr *node = kt_make(job->pool, &model);
  if (e->op == job->op) node = job->rewriter(job->pool, node, job->context);
  return remember(&job->seen, e, node);
}

const kt_expr *kt_rewrite(kt_pool *pool, const kt_expr *e, kt_op op, kt_rewriter rewriter,
                          void *context) {
  if (!e) return NULL;
  rewriting job = {.pool = pool,
                   .op = op,
                   .rewriter = rewriter,
                   .context = context,
                   .seen = {.far = {.arena = kt_pool_arena(pool)}}};
  return rebuild(&job, e);
}

typedef struct substitution {
  int count;
  const kt_expr *const *values;
} substitution;

static const kt_expr *value_of(kt_pool *pool, const kt_expr *variable, void *context) {
  (void)pool;
  const substitution *given = context;
  bool named = variable->number < given->count && given->values[variable->number];
  return named ? given->values[variable->number] : variable;
}

const kt_expr *kt_substitute(kt_pool *pool, const kt_expr *e, int count,
                             const kt_expr *const *values) {
  return kt_rewrite(pool, e, KT_VARIABLE, value_of,
                    &(substitution){.count = count, .values = values});
}

const kt_expr *kt_replace(kt_pool *pool, const kt_expr *e, const kt_expr *from, const kt_expr *to) {
  if (!e) return NULL;
  rewriting job = {.pool = pool,
                   .op = KT_OP_COUNT,
                   .rewriter = NULL,
                   .context = NULL,
                   .seen = {.far = {.arena = kt_pool_arena(pool)}}};
  remember(&job.seen, from, to);
  return rebuild(&job, e);
}

static void gather(memo *seen, const kt_expr *e, kt_op op, kt_expr_list *found) {
  if (recall(seen, e)) return;
  remember(seen, e, e);
  for (int i = 0; i < e->count; i++) gather(seen, e->operands[i], op, found);
  if (e->op == op || op == KT_OP_COUNT) KT_PUSH(seen->far.arena, *found, e);
}

void kt_collect(kt_arena *arena, const kt_expr *e, kt_op op, kt_expr_list *found) {
  memo seen = {.far = {.arena = arena}};
  for (int i = 0; i < found->count; i++) remember(&seen, found->items[i], found->items[i]);
  if (e) gather(&seen, e, op, found);
}

void kt_collect_conjuncts(kt_arena *arena, const kt_expr *e, kt_expr_list *found) {
  if (!e || kt_is(e, true)) return;
  if (e->op != KT_AND) {
    KT_PUSH(arena, *found, e);
    return;
  }
  kt_collect_conjuncts(arena, e->operands[0], found);
  kt_collect_conjuncts(arena, e->operands[1], found);
}

bool kt_uses(const kt_expr *e, int name) {
  if (!e) return false;
  if (e->op == KT_VARIABLE) return e->number == name;
  for (int i = 0; i < e->count; i++) {
    if (kt_uses(e->operands[i], name)) return true;
  }
  return false;
}

bool kt_stride_of(const kt_expr *e, int name, int64_t *factor) {
  *factor = e->op == KT_VARIABLE && e->number == name;
  if (e->op != KT_SUM) return *factor || !kt_uses(e, name);
  for (int i = 0; i < e->count; i++) {
    if (!kt_uses(e->operands[i], name)) continue;
    if (e->operands[i]->op != KT_VARIABLE) return false;
    *factor = e->factors[i];
  }
  return true;
}

bool kt_is_affine(const kt_expr *e) {
  if (e->op != KT_SUM) return e->op == KT_CONSTANT || e->op == KT_VARIABLE;
  for (int i = 0; i < e->count; i++) {
    if (e->operands[i]->op != KT_VARIABLE) return false;
  }
  return true;
}

int64_t kt_constant_term(const kt_expr *e) {
  return e->op == KT_SUM || e->op == KT_CONSTANT ? e->number : 0;
}

bool kt_holds(kt_arena *arena, const kt_expr *e, kt_op op, int64_t number) {
  kt_expr_list found = {0};
  kt_collect(arena, e, op, &found);
  for (int i = 0; i < found.count; i++) {
    if (found.items[i]->number == number) return true;
  }
  return false;
}

bool kt_is_multiple(const kt_expr *e, int64_t unit) {
  const kt_expr *const *x = e->operands;
  switch (e->op) {
    case KT_CONSTANT: return e->number % unit == 0;
    case KT_MIN:
    case KT_MAX:
    case KT_MOD: return kt_is_multiple(x[0], unit) && kt_is_multiple(x[1], unit);
    case KT_SUM:
      for (int i = 0; i < e->count; i++) {
        int64_t factor = e->factors[i], left = unit;
        for (; left > 1 && factor % 2 == 0; factor /= 2) left /= 2;
        if (!kt_is_multiple(x[i], left)) return false;
      }
      return e->number % unit == 0;
    default: return unit == 1;
  }
}
