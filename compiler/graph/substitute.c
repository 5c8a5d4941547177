/* Computing one stage inside another. A load gives 0 outside its tensor, so its replacement keeps
 * the bounds that may fail; in a reduction they join the guard, as a convolution's padding does. */
#include "compiler/graph/views.h"

typedef struct substitution {
  const kt_graph *graph;
  int source;
  kt_expr_list given; /* conditions that hold wherever the reader's value counts */
} substitution;

/* Whether condition `a` makes `b` hold, as inside(i - 1, 8) does inside(i, 10). */
static bool implies(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  if (a == b || kt_is(b, true)) return true;
  if (a->op != KT_INSIDE || b->op != KT_INSIDE) return false;
  const kt_expr *gap = kt_sub(pool, b->operands[0], a->operands[0]);
  return gap->op == KT_CONSTANT && gap->number >= 0 &&
         gap->number <= kt_sub(pool, b->operands[1], a->operands[1])->least;
}

static bool follows(kt_pool *pool, const kt_expr_list *given, const kt_expr *condition) {
  for (int i = 0; i < given->count; i++) {
    if (implies(pool, given->items[i], condition)) return true;
  }
  return false;
}

/* For each index of `load`, the condition that it is inside the tensor. */
static kt_expr_list bounds_of(const kt_graph *graph, const kt_expr *load, const kt_expr **room) {
  const kt_tensor *source = &graph->tensors.items[load->number];
  for (int i = 0; i < load->count; i++)
    room[i] = kt_is_inside_axis(graph->pool, source, i, load->operands[i]);
  return (kt_expr_list){.items = room, .count = load->count};
}

static const kt_expr *value_at(kt_pool *pool, const kt_expr *load, void *context) {
  const substitution *job = context;
  if (load->number != job->source) return load;
  const kt_tensor *source = &job->graph->tensors.items[job->source];
  const kt_expr *value = kt_substitute(pool, source->value, load->count, load->operands);
  /* An integer wraps as if it had been stored. A float16 keeps the precision that it has. */
  if (kt_is_integer(source->dtype) && !kt_is_data_movement(job->graph, source)) {
    value = kt_cast(pool, value, source->dtype);
  }
  const kt_expr *room[2][KT_MAX_RANK], *inside = kt_bool(pool, true);
  kt_expr_list bounds = bounds_of(job->graph, load, room[0]), kept = {0};
  if (value->op == KT_LOAD) kept = bounds_of(job->graph, value, room[1]);
  for (int i = 0; i < bounds.count; i++) {
    if (follows(pool, &job->given, bounds.items[i]) || follows(pool, &kept, bounds.items[i]))
      continue;
    inside = kt_and(pool, inside, bounds.items[i]);
  }
  return kt_select(pool, inside, value, kt_zero(pool, value->type));
}

/* The bounds under which `e` takes its first side, if its other side is `filler`. */
static kt_expr_list padding_of(kt_arena *arena, const kt_expr *e, const kt_expr *filler) {
  kt_expr_list bounds = {0};
  if (e->op != KT_SELECT || e->operands[2] != filler || e->operands[0]->flags & KT_READS) {
    return bounds;
  }
  kt_collect_conjuncts(arena, e->operands[0], &bounds);
  for (int i = 0; i < bounds.count; i++) {
    if (bounds.items[i]->op != KT_INSIDE) return (kt_expr_list){0};
  }
  return bounds;
}

static const kt_expr *strip_padding(kt_arena *arena, const kt_expr *e, const kt_expr *filler,
                                    kt_expr_list *guard) {
  for (kt_expr_list bounds; (bounds = padding_of(arena, e, filler)).count; e = e->operands[1]) {
    for (int i = 0; i < bounds.count; i++) KT_PUSH(arena, *guard, bounds.items[i]);
  }
  return e;
}

/* Zeros count in a maximum, so they cannot join its guard; but a load gives them by itself. */
static const kt_expr *drop_own_bounds(kt_arena *arena, const kt_graph *graph, const kt_expr *e) {
  kt_expr_list bounds = padding_of(arena, e, kt_zero(graph->pool, e->type));
  if (bounds.count == 0 || e->operands[1]->op != KT_LOAD) return e;
  const kt_expr *room[KT_MAX_RANK];
  kt_expr_list own = bounds_of(graph, e->operands[1], room);
  for (int i = 0; i < bounds.count; i++) {
    if (!follows(graph->pool, &own, bounds.items[i])) return e;
  }
  return e->operands[1];
}

/* The conditions joined, each in the place of any weaker one before it. NULL for none. */
static const kt_expr *join_strongest(kt_pool *pool, kt_expr_list conditions) {
  kt_expr_list kept = {.items = conditions.items};
  for (int i = 0; i < conditions.count; i++) {
    const kt_expr *next = conditions.items[i];
    if (follows(pool, &kept, next)) continue;
    int place = 0;
    while (place < kept.count && !implies(pool, next, kept.items[place])) place++;
    kept.items[place] = next;
    kept.count += place == kept.count;
  }
  const kt_expr *all = NULL;
  for (int i = 0; i < kept.count; i++) all = all ? kt_and(pool, all, kept.items[i]) : kept.items[i];
  return all;
}

static void absorb_padding(kt_arena *arena, const kt_graph *graph, kt_expr_list guard,
                           kt_tensor *stage) {
  kt_pool *pool = graph->pool;
  const kt_expr *identity = kt_reducer_identity(pool, stage->reducer, stage->dtype);
  const kt_expr *term = strip_padding(arena, stage->value, identity, &guard);
  if (stage->reducer == KT_REDUCE_SUM && term->op == KT_MUL) {
    const kt_expr *first = strip_padding(arena, term->operands[0], identity, &guard);
    term = kt_mul(pool, first, strip_padding(arena, term->operands[1], identity, &guard));
  }
  stage->value = drop_own_bounds(arena, graph, term);
  stage->guard = join_strongest(pool, guard);
}

kt_tensor kt_substitute_stage(kt_arena *arena, kt_graph *graph, int source,
                              const kt_tensor *reader) {
  substitution job = {.graph = graph, .source = source};
  kt_tensor result = *reader;
  result.guard = kt_rewrite(graph->pool, reader->guard, KT_LOAD, value_at, &job);
  kt_collect_conjuncts(arena, result.guard, &job.given);
  result.value = kt_rewrite(graph->pool, reader->value, KT_LOAD, value_at, &job);
  result.value = kt_prune_choices(arena, graph->pool, result.value);
  if (result.reducer) absorb_padding(arena, graph, job.given, &result);
  return result;
}
