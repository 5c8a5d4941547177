/* Fusion by substitution. Going from the outputs back, each stage either dissolves into the stages
 * that read it or stays as a kernel. Expressions are kept small, so the pass is linear. */
#include "compiler/graph/passes.h"

enum { LARGEST_EXPRESSION = 256, MOST_LOADS = 16 };

typedef KT_LIST(int) readers;

typedef struct inlining {
  const kt_tensor *source;
  int position;
  kt_expr_list given; /* conditions that hold wherever the reader's value counts */
} inlining;

static bool is_given(const inlining *job, const kt_expr *condition) {
  for (int i = 0; i < job->given.count; i++) {
    if (job->given.items[i] == condition) return true;
  }
  return false;
}

static const kt_expr *value_at(kt_pool *pool, const kt_expr *load, void *context) {
  const inlining *job = context;
  if (load->number != job->position) return load;
  const kt_expr *value = kt_substitute(pool, job->source->value, load->count, load->operands);
  if (job->source->dtype == KT_INT32 && value->op != KT_LOAD)
    value = kt_cast(pool, value, KT_INT32);
  const kt_expr *inside = kt_bool(pool, true);
  for (int i = 0; i < load->count; i++) {
    const kt_expr *condition = kt_inside(pool, load->operands[i], job->source->shape.dims[i]);
    if (!is_given(job, condition)) inside = kt_and(pool, inside, condition);
  }
  return kt_select(pool, inside, value, kt_zero(pool, value->type));
}

/* One load, at indices that depend on no data, with no change of type. */
static bool is_view(const kt_graph *graph, const kt_tensor *stage) {
  const kt_expr *load = stage->value;
  if (load->op != KT_LOAD || graph->tensors.items[load->number].dtype != stage->dtype) return false;
  for (int i = 0; i < load->count; i++) {
    if (load->operands[i]->flags & (KT_READS | KT_MAY_FAIL)) return false;
  }
  return true;
}

/* What a reduction's inner loop would pay for: choices, and divisions that splitting an axis in
 * two cannot remove. */
static int count_obstacles(kt_arena *arena, const kt_expr *value) {
  kt_expr_list nodes = {0};
  kt_collect(arena, value, KT_OP_COUNT, &nodes);
  int obstacles = 0;
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    obstacles += e->op == KT_SELECT || e->op == KT_TO_INT;
    if (e->type != KT_INT64 || (e->op != KT_DIV && e->op != KT_MOD)) continue;
    const kt_expr *axis =
        e->operands[0]->op == KT_DIV ? e->operands[0]->operands[0] : e->operands[0];
    obstacles +=
        axis->op != KT_VARIABLE || kt_floor_remainder(axis->most + 1, e->operands[1]->number) != 0;
  }
  return obstacles;
}

/* Sets `*result` to `reader` with `source` substituted; false if that would make it worse. */
static bool substitute(kt_arena *arena, kt_graph *graph, int source, int reader,
                       kt_tensor *result) {
  const kt_tensor *before = &graph->tensors.items[reader];
  inlining job = {&graph->tensors.items[source], source};
  *result = *before;
  result->guard = kt_rewrite(graph->pool, before->guard, KT_LOAD, value_at, &job);
  kt_collect_conjuncts(arena, result->guard, &job.given);
  result->value = kt_rewrite(graph->pool, before->value, KT_LOAD, value_at, &job);
  if (result->value->size > kt_greater(before->value->size, LARGEST_EXPRESSION)) return false;
  if (kt_loads_of(arena, result).count > kt_greater(kt_loads_of(arena, before).count, MOST_LOADS)) {
    return false;
  }
  return !before->reducer ||
         count_obstacles(arena, result->value) <= count_obstacles(arena, before->value);
}

static bool dissolve(kt_arena *arena, kt_graph *graph, int source, const readers *all) {
  const kt_tensor *stage = &graph->tensors.items[source];
  if (stage->reducer) return false;
  if (!is_view(graph, stage)) {
    if (all->count != 1 || graph->tensors.items[all->items[0]].reducer) return false;
    if (!kt_reads_in_place(arena, graph, all->items[0], source)) return false;
  }
  kt_tensor *results = KT_NEW(arena, kt_tensor, all->count);
  for (int i = 0; i < all->count; i++) {
    if (!substitute(arena, graph, source, all->items[i], &results[i])) return false;
  }
  for (int i = 0; i < all->count; i++) graph->tensors.items[all->items[i]] = results[i];
  return true;
}

/* Readers mostly arrive in falling order, so a repeat is near the end or the list is short. */
static void add_reader(kt_arena *arena, readers *list, int reader) {
  for (int i = list->count - 1; i >= 0 && i >= list->count - 64; i--) {
    if (list->items[i] == reader) return;
  }
  KT_PUSH(arena, *list, reader);
}

void kt_inline_stages(kt_graph *graph) {
  kt_arena *arena = kt_arena_child(graph->arena);
  const kt_usage *usage = kt_find_usage(arena, graph);
  readers *readers_of = KT_NEW(arena, readers, graph->tensors.count);
  for (int at = graph->tensors.count - 1; at >= 0; at--) {
    if (!usage[at].is_live || graph->tensors.items[at].role != KT_STAGE) continue;
    kt_arena *scratch = kt_arena_child(arena);
    bool dissolved = !usage[at].is_output && dissolve(scratch, graph, at, &readers_of[at]);
    readers heirs = dissolved ? readers_of[at] : (readers){&at, 1};
    kt_expr_list loads = kt_loads_of(scratch, &graph->tensors.items[at]);
    for (int i = 0; i < loads.count; i++) {
      for (int j = 0; j < heirs.count; j++) {
        add_reader(arena, &readers_of[loads.items[i]->number], heirs.items[j]);
      }
    }
    kt_arena_destroy(scratch);
  }
  kt_arena_destroy(arena);
}
