/* Fusion by substitution. Going from the outputs back, each stage either dissolves into the stages
 * that read it or stays as a kernel. Expressions are kept small, so the pass is linear. */
#include "compiler/graph/views.h"
#include "ir/workload.h"

enum { MOST_LOADS = 16, MOST_RECOMPUTATIONS = 3 };

typedef KT_LIST(int) readers;

/* What a reduction's inner loop would pay for: choices by position, and divisions that splitting
 * an axis in two cannot remove. */
static int count_obstacles(kt_arena *arena, const kt_expr *value) {
  kt_expr_list nodes = {0};
  kt_collect(arena, value, KT_OP_COUNT, &nodes);
  int obstacles = 0;
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    obstacles += e->op == KT_SELECT && !(e->operands[0]->flags & KT_READS);
    if (e->type != KT_INT64) continue;
    obstacles += e->op == KT_TO_INT || e->op == KT_MIN || e->op == KT_MAX;
    if (e->op != KT_DIV && e->op != KT_MOD) continue;
    const kt_expr *axis =
        e->operands[0]->op == KT_DIV ? e->operands[0]->operands[0] : e->operands[0];
    obstacles += axis->op != KT_VARIABLE || (e->operands[1]->flags & KT_HAS_SIZES) ||
                 kt_floor_remainder(axis->most + 1, e->operands[1]->number) != 0;
  }
  return obstacles;
}

static bool is_no_worse(kt_arena *arena, const kt_tensor *before, const kt_tensor *after) {
  if (after->value->size > kt_greater(before->value->size, KT_LARGEST_EXPRESSION)) return false;
  if (after->guard && after->guard->size > KT_LARGEST_EXPRESSION) return false;
  if (kt_loads_of(arena, after).count > kt_greater(kt_loads_of(arena, before).count, MOST_LOADS)) {
    return false;
  }
  return !before->reducer ||
         count_obstacles(arena, after->value) <= count_obstacles(arena, before->value);
}

/* Whether `load` reads at a shift from the position of `stage`, as a concatenation does. */
static bool is_shifted(kt_pool *pool, const kt_tensor *stage, const kt_expr *load) {
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(pool, &stage->shape, 0, axes);
  bool is_so = !stage->reducer && load->count == stage->shape.rank;
  for (int i = 0; is_so && i < load->count; i++) {
    is_so = kt_sub(pool, load->operands[i], axes[i])->op == KT_CONSTANT;
  }
  return is_so;
}

static bool is_product(const kt_tensor *stage) {
  const kt_expr *term = stage->value;
  return stage->reducer && term->op == KT_MUL && term->operands[0] != term->operands[1];
}

/* Whether `reader` would compute each element of `source` about once, and lose no fast schedule by
 * it: those want a product of two loads. */
static bool computes_once(kt_arena *arena, const kt_graph *graph, int reader, int source) {
  const kt_tensor *stage = &graph->tensors.items[reader];
  kt_expr_list loads = kt_loads_of(arena, stage);
  const kt_expr *load = NULL;
  for (int i = 0; i < loads.count; i++) {
    if (loads.items[i]->number != source) continue;
    if (load) return false;
    load = loads.items[i];
  }
  int64_t points = kt_shape_elements(&stage->shape) * kt_shape_elements(&stage->reduction);
  const kt_tensor *computed = &graph->tensors.items[source];
  return load && !is_product(stage) &&
         (points <= kt_shape_elements(&computed->shape) || kt_is_data_movement(graph, stage) ||
          (kt_is_data_movement(graph, computed) && is_shifted(graph->pool, stage, load)));
}

/* One cheap operation on one tensor of its own size, such as subtracting a mean: doing it again
 * costs less than storing it. */
static bool is_cheap(kt_arena *arena, const kt_graph *graph, const kt_tensor *stage) {
  const kt_expr *e = stage->value;
  if (e->op < KT_ADD || e->op > KT_MUL) return false;
  int large = 0;
  for (int i = 0; i < e->count; i++) {
    if (e->operands[i]->op != KT_LOAD && e->operands[i]->op != KT_CONSTANT) return false;
  }
  kt_expr_list loads = kt_loads_of(arena, stage);
  for (int i = 0; i < loads.count; i++) {
    const kt_shape *shape = &graph->tensors.items[loads.items[i]->number].shape;
    large += kt_shape_elements(shape) >= kt_shape_elements(&stage->shape);
  }
  return large <= 1;
}

static bool feeds_product(const kt_graph *graph, const readers *all) {
  for (int i = 0; i < all->count; i++) {
    if (is_product(&graph->tensors.items[all->items[i]])) return true;
  }
  return false;
}

static bool is_worth_dissolving(kt_arena *arena, const kt_graph *graph, int source,
                                const int *anchors, const readers *all) {
  const kt_tensor *stage = &graph->tensors.items[source];
  if (stage->reducer) return false;
  if (kt_is_view(graph, stage) || kt_is_padded_view(graph, stage)) return true;
  if (kt_is_widened_view(graph, stage)) return true;
  if (kt_is_dequantization(graph, stage) && !feeds_product(graph, all)) return true;
  bool is_epilogue = anchors[source] >= 0;
  if (all->count == 1 && !graph->tensors.items[all->items[0]].reducer &&
      kt_reads_in_place(arena, graph, all->items[0], source)) {
    /* Of two sums that meet, one is stored: as bytes, where it is quantised on the way. */
    return !is_epilogue || kt_traits_of(stage->dtype)->bits > 8 || stage->dtype == KT_BOOL ||
           anchors[all->items[0]] == anchors[source];
  }
  /* An epilogue costs no pass of its own; and an index check must see no point but its own. */
  if (is_epilogue || stage->value->flags & KT_MAY_FAIL) return false;
  if (all->count > (is_cheap(arena, graph, stage) ? MOST_RECOMPUTATIONS : 1)) return false;
  for (int i = 0; i < all->count; i++) {
    if (!computes_once(arena, graph, all->items[i], source)) return false;
  }
  return true;
}

static bool dissolve(kt_arena *arena, kt_graph *graph, int source, const readers *all) {
  kt_tensor *results = KT_NEW(arena, kt_tensor, all->count);
  for (int i = 0; i < all->count; i++) {
    const kt_tensor *before = &graph->tensors.items[all->items[i]];
    results[i] = kt_substitute_stage(arena, graph, source, before);
    if (!is_no_worse(arena, before, &results[i])) return false;
  }
  for (int i = 0; i < all->count; i++) {
    graph->tensors.items[all->items[i]] = results[i];
    kt_graph_credit(graph, all->items[i], graph->node_sets.items[source]);
  }
  return true;
}

/* For each tensor: the latest reduction whose kernel it can end, which may be itself; or -1. */
static int *find_anchors(kt_arena *arena, const kt_graph *graph, const kt_usage *usage) {
  const kt_tensor *tensors = graph->tensors.items;
  int *anchors = KT_NEW(arena, int, graph->tensors.count);
  for (int at = 0; at < graph->tensors.count; at++) {
    anchors[at] = tensors[at].reducer ? at : -1;
    kt_expr_list loads = kt_loads_of(arena, &tensors[at]);
    for (int i = 0; i < loads.count; i++) {
      int64_t source = loads.items[i]->number;
      if (usage[source].is_output || usage[source].is_reduced) continue;
      if (!kt_is_own_position(&tensors[at], &tensors[source], loads.items[i])) continue;
      anchors[at] = (int)kt_greater(anchors[at], anchors[source]);
    }
  }
  return anchors;
}

/* Readers mostly arrive in falling order, so a repeat is near the end or the list is short. */
static void add_reader(kt_arena *arena, readers *list, int reader) {
  for (int i = list->count - 1; i >= 0 && i >= list->count - 64; i--) {
    if (list->items[i] == reader) return;
  }
  KT_PUSH(arena, *list, reader);
}

void kt_inline_stages(kt_graph *graph) {
  kt_simplify_graph(graph);
  kt_separate_outputs(graph);
  kt_arena *arena = kt_arena_child(graph->arena);
  const kt_usage *usage = kt_find_usage(arena, graph);
  const int *anchors = find_anchors(arena, graph, usage);
  readers *readers_of = KT_NEW(arena, readers, graph->tensors.count);
  for (int at = graph->tensors.count - 1; at >= 0; at--) {
    if (!usage[at].is_live || graph->tensors.items[at].role != KT_STAGE) continue;
    kt_arena *scratch = kt_arena_child(arena);
    bool dissolved = !usage[at].is_output &&
                     is_worth_dissolving(scratch, graph, at, anchors, &readers_of[at]) &&
                     dissolve(scratch, graph, at, &readers_of[at]);
    readers heirs = dissolved ? readers_of[at] : (readers){.items = &at, .count = 1};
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
