/* Building a graph, with constants folded as it grows. */
#include "compiler/graph/graph.h"

#include "ir/evaluate.h"
#include "ir/rewrite.h"

kt_graph *kt_graph_create(kt_arena *arena) {
  kt_graph *graph = KT_NEW(arena, kt_graph, 1);
  graph->arena = arena;
  graph->pool = kt_pool_create(arena);
  graph->ranged_extents.arena = arena;
  return graph;
}

int kt_graph_add(kt_graph *graph, const kt_tensor *tensor, const char *origin) {
  KT_PUSH(graph->arena, graph->tensors, *tensor);
  KT_PUSH(graph->arena, graph->origins, origin);
  KT_PUSH(graph->arena, graph->node_sets, (kt_node_set){0});
  return graph->tensors.count - 1;
}

kt_graph_port kt_port_of_tensor(const kt_graph *graph, const char *name, int tensor) {
  kt_graph_port port = {.name = name, .tensor = tensor};
  for (int axis = 0; axis < KT_MAX_RANK; axis++)
    port.extents[axis] = graph->tensors.items[tensor].extents[axis];
  return port;
}

const kt_expr *kt_graph_load(const kt_graph *graph, int tensor, const kt_expr *const *indices) {
  const kt_tensor *source = &graph->tensors.items[tensor];
  return kt_load(graph->pool, tensor, source->dtype, source->shape.rank, indices);
}

const kt_expr *kt_load_as_literal(kt_pool *pool, const kt_expr *load, void *graph) {
  const kt_tensor *source = &((const kt_graph *)graph)->tensors.items[load->number];
  int64_t position = 0;
  bool fixed = source->role == KT_WEIGHT && !source->is_opaque && source->dtype != KT_FLOAT64;
  for (int i = 0; i < load->count; i++) {
    const kt_expr *index = load->operands[i];
    int64_t extent = source->shape.dims[i];
    if (extent == 0 || index->most < 0 || index->least >= extent) return kt_zero(pool, load->type);
    fixed = fixed && index->op == KT_CONSTANT;
    if (fixed) position = position * extent + index->number;
  }
  return fixed ? kt_element_literal(pool, source->dtype, source->data, position) : load;
}

/* Whether computing `stage` now would put a larger table, of a wider type, in the place of the
 * narrow weight `source`. Vectors, such as biases and scales, and small tables do not count. */
static bool enlarges(const kt_tensor *stage, const kt_tensor *source) {
  enum { SMALL_TABLE = 64 };
  int64_t elements = kt_shape_elements(&source->shape);
  bool is_vector = false;
  for (int i = 0; i < source->shape.rank; i++) is_vector |= source->shape.dims[i] == elements;
  return kt_is_narrow(source->dtype) && !is_vector && elements > SMALL_TABLE &&
         kt_traits_of(stage->dtype)->bits > kt_traits_of(source->dtype)->bits &&
         kt_tensor_bytes(stage->dtype, &stage->shape) >
             kt_tensor_bytes(source->dtype, &source->shape);
}

bool kt_would_enlarge(kt_arena *arena, const kt_graph *graph, const kt_tensor *stage) {
  kt_expr_list loads = {0};
  kt_collect(arena, stage->value, KT_LOAD, &loads);
  kt_collect(arena, stage->guard, KT_LOAD, &loads);
  for (int i = 0; i < loads.count; i++) {
    if (enlarges(stage, &graph->tensors.items[loads.items[i]->number])) return true;
  }
  return false;
}

static bool reads_only_weights(kt_arena *arena, const kt_graph *graph, const kt_tensor *stage) {
  kt_expr_list loads = {0};
  kt_collect(arena, stage->value, KT_LOAD, &loads);
  kt_collect(arena, stage->guard, KT_LOAD, &loads);
  for (int i = 0; i < loads.count; i++) {
    if (graph->tensors.items[loads.items[i]->number].role != KT_WEIGHT) return false;
  }
  return true;
}

/* A reduction of no terms is its identity, and one of a single term is that term. */
static void drop_trivial_reduction(kt_pool *pool, kt_tensor *stage) {
  if (stage->guard && kt_is(stage->guard, true)) stage->guard = NULL;
  if (!stage->reducer) return;
  int64_t terms =
      stage->guard && kt_is(stage->guard, false) ? 0 : kt_shape_elements(&stage->reduction);
  if (terms > 1) return;
  for (int name = KT_FIRST_REDUCTION; name < KT_AXIS_NAMES; name++) {
    if (terms && stage->extents[name]) return;
    stage->extents[name] = NULL;
  }
  const kt_expr *identity = kt_reducer_identity(pool, stage->reducer, stage->dtype);
  if (terms == 0) {
    stage->value = identity;
  } else if (stage->guard) {
    stage->value = kt_select(pool, stage->guard, stage->value, identity);
  }
  stage->reducer = KT_NO_REDUCER;
  stage->reduction = (kt_shape){0};
  stage->guard = NULL;
}

static kt_status fold_constants(kt_arena *scratch, kt_graph *graph, int position,
                                bool may_enlarge) {
  kt_tensor *stage = &graph->tensors.items[position];
  KT_TRY(kt_verify_tensor(scratch, graph->tensors.items, position));
  bool takes_literals = !kt_is_double(scratch, graph->tensors.items, stage);
  if (takes_literals) {
    stage->value = kt_rewrite(graph->pool, stage->value, KT_LOAD, kt_load_as_literal, graph);
    stage->guard = kt_rewrite(graph->pool, stage->guard, KT_LOAD, kt_load_as_literal, graph);
  }
  drop_trivial_reduction(graph->pool, stage);
  if (takes_literals && graph->dimensions.count) kt_fold_sizes(graph, stage);

  int64_t elements = kt_shape_elements(&stage->shape);
  bool folds = !kt_has_sizes(stage) && reads_only_weights(scratch, graph, stage) &&
               (may_enlarge || !kt_would_enlarge(scratch, graph, stage));
  if (elements > 0 && !folds) return NULL;
  void *data = kt_allocate(graph->arena, (size_t)elements, kt_dtype_size(stage->dtype));
  KT_TRY(kt_evaluate(scratch, graph->tensors.items, position, 0, elements, data));
  *stage =
      (kt_tensor){.role = KT_WEIGHT, .dtype = stage->dtype, .shape = stage->shape, .data = data};
  return NULL;
}

kt_status kt_graph_add_stage(kt_graph *graph, const kt_tensor *stage, const char *origin,
                             bool may_enlarge, int *position) {
  *position = kt_graph_add(graph, stage, origin);
  kt_arena *scratch = kt_arena_child(graph->arena);
  kt_status status = fold_constants(scratch, graph, *position, may_enlarge);
  kt_arena_destroy(scratch);
  return status;
}
