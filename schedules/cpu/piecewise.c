/* A binary tree of branches. Each side narrows the range of one term of the position, and the
 * simplifier drops the choices and the bounds checks that this decides. */
#include "schedules/cpu/piecewise.h"

#include <stdlib.h>

/* Enough for the parts of a concatenation's stage, with a piece between each two. What is undecided
 * below that stays a selection. */
enum { MOST_DEPTH = 5 };

/* A condition changes between `term` < `at` and the rest of the term's range. */
typedef struct cut {
  const kt_expr *term;
  int64_t at;
} cut;
typedef KT_LIST(cut) cut_list;

static bool is_modest(const kt_expr *e) {
  return e->least > INT32_MIN && e->most < INT32_MAX;
}

/* Whether `condition` compares a position with a constant. */
static bool is_by_position(const kt_expr *condition) {
  if (condition->op == KT_AND) {
    return is_by_position(condition->operands[0]) && is_by_position(condition->operands[1]);
  }
  if (condition->op != KT_LESS && condition->op != KT_INSIDE) return false;
  const kt_expr *index = condition->operands[0];
  return condition->operands[1]->op == KT_CONSTANT && index->type == KT_INT64 &&
         !(index->flags & (KT_READS | KT_MAY_FAIL)) && is_modest(index) &&
         is_modest(condition->operands[1]);
}

/* Where `index` < `bound` stops being certain, and where it stops being possible, along the term of
 * `index` that moves it most. The list keeps to one term. */
static void add_cuts(kt_pool *pool, const kt_expr *index, int64_t bound, cut_list *cuts) {
  const kt_expr *term = index;
  int64_t factor = index->op != KT_SUM && !(index->flags & KT_VARIES);
  for (int i = 0; index->op == KT_SUM && i < index->count; i++) {
    if (index->operands[i]->flags & KT_VARIES || index->factors[i] <= factor) continue;
    term = index->operands[i], factor = index->factors[i];
  }
  if (!factor || (cuts->count && cuts->items->term != term)) return;
  const kt_expr *rest = kt_step(pool, term, -factor, index);
  const int64_t reaches[] = {rest->most, rest->least};
  for (int i = 0; i < KT_COUNT(reaches); i++) {
    cut made = {.term = term, .at = -kt_floor_quotient(reaches[i] - bound, factor)};
    bool is_new = made.at > term->least && made.at <= term->most;
    for (int j = 0; is_new && j < cuts->count; j++) is_new = cuts->items[j].at != made.at;
    if (is_new) KT_PUSH(kt_pool_arena(pool), *cuts, made);
  }
}

static int compare_cuts(const void *first, const void *second) {
  const cut *a = first, *b = second;
  return (a->at > b->at) - (a->at < b->at);
}

typedef struct store {
  const kt_expr *position, *value;
} store;

/* The middle one of the cuts along the first term that has any; its term is NULL if none has. */
static cut middle_cut(kt_pool *pool, const store *stores, int count) {
  kt_arena *arena = kt_pool_arena(pool);
  kt_expr_list choices = {0}, conditions = {0};
  for (int i = 0; i < count; i++) kt_collect(arena, stores[i].value, KT_SELECT, &choices);
  for (int i = 0; i < choices.count; i++) {
    kt_collect_conjuncts(arena, choices.items[i]->operands[0], &conditions);
  }
  cut_list cuts = {0};
  for (int i = 0; i < conditions.count; i++) {
    const kt_expr *condition = conditions.items[i];
    if (!is_by_position(condition)) continue;
    add_cuts(pool, condition->operands[0], condition->operands[1]->number, &cuts);
    if (condition->op == KT_INSIDE) add_cuts(pool, condition->operands[0], 0, &cuts);
  }
  if (!cuts.count) return (cut){0};
  qsort(cuts.items, (size_t)cuts.count, sizeof(cut), compare_cuts);
  return cuts.items[cuts.count / 2];
}

static void store_all(kt_builder *b, int output, const store *stores, int count, int depth) {
  kt_pool *pool = b->pool;
  cut middle = depth < MOST_DEPTH ? middle_cut(pool, stores, count) : (cut){0};
  if (!middle.term) {
    for (int i = 0; i < count; i++) kt_store(b, output, stores[i].position, stores[i].value);
    return;
  }
  const int64_t ends[] = {middle.term->least, middle.at, middle.term->most + 1};
  store *narrowed = KT_NEW(kt_pool_arena(pool), store, count);
  kt_if(b, kt_binary(pool, KT_LESS, middle.term, kt_int(pool, middle.at)));
  for (int side = 0; side < 2; side++) {
    if (side) kt_else(b);
    const kt_expr *known = kt_let(b, middle.term, ends[side], ends[side + 1] - 1);
    for (int i = 0; i < count; i++) {
      narrowed[i] = (store){.position = kt_replace(pool, stores[i].position, middle.term, known),
                            .value = kt_replace(pool, stores[i].value, middle.term, known)};
    }
    store_all(b, output, narrowed, count, depth + 1);
    kt_end(b);
  }
  kt_end(b);
}

void kt_store_piecewise(kt_builder *b, const kt_nest *nest, const kt_point *points, int count) {
  store *stores = KT_NEW(kt_pool_arena(b->pool), store, count);
  for (int i = 0; i < count; i++) {
    stores[i] = (store){.position = kt_at_point(b, nest->position, &points[i]),
                        .value = kt_at_point(b, nest->result, &points[i])};
  }
  store_all(b, nest->output, stores, count, 0);
}

static const kt_expr *larger_choice(kt_pool *pool, const kt_expr *e, void *context) {
  (void)pool, (void)context;
  if (e->op != KT_SELECT || !is_by_position(e->operands[0])) return e;
  return e->operands[e->operands[1]->size >= e->operands[2]->size ? 1 : 2];
}

const kt_expr *kt_largest_piece(kt_pool *pool, const kt_expr *e) {
  return kt_rewrite(pool, e, KT_SELECT, larger_choice, NULL);
}
