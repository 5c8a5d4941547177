/* The pass list, and the cut into workloads. */
#include "compiler/partition/program.h"

#include <string.h>

#include "base/map.h"
#include "compiler/graph/views.h"
#include "compiler/layout/feature_maps.h"

typedef struct cutter {
  kt_program *program;
  kt_arena *arena;
  kt_map positions; /* of the workloads, by their text */
} cutter;

static kt_status run_passes(kt_graph *graph, int level) {
  if (level >= KT_LEVEL_INLINE) {
    kt_inline_stages(graph);
  } else {
    kt_separate_outputs(graph);
  }
  return level >= KT_LEVEL_FOLD_SCALES ? kt_fold_scales(graph) : NULL;
}

static void add_call(cutter *c, const kt_workload *workload, const int *tensors,
                     kt_node_set nodes) {
  kt_program *program = c->program;
  const int *position = kt_map_get(&c->positions, workload->text, strlen(workload->text));
  if (!position) {
    position = kt_duplicate(c->arena, &program->workloads.count, sizeof(int));
    kt_map_put(&c->positions, workload->text, strlen(workload->text), (void *)position);
    KT_PUSH(c->arena, program->workloads, (kt_counted_workload){.workload = workload});
  }
  program->workloads.items[*position].count++;
  size_t bytes = (size_t)(workload->operand_count + 1) * sizeof *tensors;
  KT_PUSH(c->arena, program->calls,
          (kt_call){.workload = *position,
                    .tensors = kt_duplicate(c->arena, tensors, bytes),
                    .nodes = nodes});
}

static bool is_reshape(const kt_graph *graph, const kt_tensor *stage) {
  if (!kt_is_view(graph, stage) || !kt_stays_inside(graph, stage->value)) return false;
  const kt_tensor *source = &graph->tensors.items[stage->value->number];
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(graph->pool, &stage->shape, 0, axes);
  return source->role != KT_WEIGHT &&
         kt_shape_elements(&source->shape) == kt_shape_elements(&stage->shape) &&
         kt_flatten(graph->pool, stage->shape.rank, stage->shape.dims, axes) ==
             kt_flatten(graph->pool, source->shape.rank, source->shape.dims,
                        stage->value->operands);
}

/* Marks the reshapes that need no kernel in `is_free`. A port owns the memory that it shares. */
static const int *find_owners(const kt_graph *graph, const kt_usage *usage, const bool *is_map,
                              bool *is_free) {
  int count = graph->tensors.count, *owners = KT_NEW(graph->arena, int, count);
  for (int at = 0; at < count; at++) {
    const kt_tensor *stage = &graph->tensors.items[at];
    owners[at] = at;
    if (!usage[at].is_live || is_map[at] || !is_reshape(graph, stage)) continue;
    int source = (int)stage->value->number, first = owners[source], owner = owners[first];
    bool is_port = graph->tensors.items[owner].role == KT_INPUT || usage[owner].is_output;
    if (is_map[source] || (is_port && usage[at].is_output)) continue;
    is_free[at] = true;
    if (usage[at].is_output) {
      owners[first] = at;
    } else {
      owners[at] = first;
    }
  }
  for (int at = 0; at < count; at++) owners[at] = owners[owners[at]];
  return owners;
}

static const bool *find_free_layouts(const kt_graph *graph, const kt_usage *usage) {
  bool *is_map = kt_find_feature_maps(graph->arena, graph->tensors.items, graph->tensors.count);
  for (int at = 0; at < graph->tensors.count; at++) {
    const kt_tensor *tensor = &graph->tensors.items[at];
    is_map[at] &= tensor->role == KT_STAGE && !usage[at].is_output &&
                  kt_legalize_layout(KT_CHANNELS_LAST, &tensor->shape) != KT_PLAIN;
  }
  return is_map;
}

/* For each tensor, the reduction that it is the epilogue of, or -1. Of several it takes the last.
 */
static const int *find_anchors(kt_arena *arena, const kt_graph *graph, const kt_usage *usage,
                               int level, bool *is_free) {
  int *anchors = KT_NEW(arena, int, graph->tensors.count);
  for (int at = 0; at < graph->tensors.count; at++) anchors[at] = -1;
  for (int at = graph->tensors.count - 1; at >= 0 && level >= KT_LEVEL_EPILOGUES; at--) {
    if (!usage[at].is_live || !kt_has_epilogue(arena, graph, usage, at)) continue;
    if (is_free[usage[at].reader] || anchors[usage[at].reader] >= 0) continue;
    anchors[usage[at].reader] = at;
    is_free[at] = true;
  }
  return anchors;
}

kt_status kt_program_create(kt_graph *graph, int level, const kt_program **program) {
  KT_TRY(run_passes(graph, level));
  kt_arena *arena = graph->arena;
  const kt_usage *usage = kt_find_usage(arena, graph);
  bool *is_free = KT_NEW(arena, bool, graph->tensors.count);
  cutter c = {
      .program = KT_NEW(arena, kt_program, 1), .arena = arena, .positions = {.arena = arena}};
  c.program->graph = graph;
  c.program->is_feature_map = find_free_layouts(graph, usage);
  c.program->owners = find_owners(graph, usage, c.program->is_feature_map, is_free);
  const int *anchors = find_anchors(arena, graph, usage, level, is_free);

  for (int at = 0; at < graph->tensors.count; at++) {
    const kt_tensor *stage = &graph->tensors.items[at];
    if (!usage[at].is_live || stage->role != KT_STAGE || is_free[at] ||
        !kt_shape_elements(&stage->shape))
      continue;
    int tensors[KT_MOST_OPERANDS + 1];
    const kt_workload *workload;
    kt_status status =
        kt_workload_extract(graph->pool, graph->tensors.items, anchors[at], at, tensors, &workload);
    KT_TRY(kt_annotate(status, "%s",
                       graph->origins.items[at] ? graph->origins.items[at] : "an output"));
    tensors[workload->operand_count] = at;
    kt_node_set nodes = graph->node_sets.items[at];
    if (anchors[at] >= 0) nodes = kt_unite_nodes(arena, nodes, graph->node_sets.items[anchors[at]]);
    add_call(&c, workload, tensors, nodes);
  }
  *program = c.program;
  return NULL;
}

const kt_program *kt_program_of_workloads(kt_arena *arena, const kt_workload *const *workloads,
                                          int count) {
  kt_graph *graph = kt_graph_create(arena);
  cutter c = {
      .program = KT_NEW(arena, kt_program, 1), .arena = arena, .positions = {.arena = arena}};
  KT_LIST(int) owners = {0};
  KT_LIST(bool) maps = {0};
  for (int i = 0; i < count; i++) {
    const kt_workload *workload = workloads[i];
    const bool *is_map = kt_find_feature_maps(arena, workload->tensors, workload->count);
    const kt_tensor *output = kt_workload_output(workload);
    int tensors[KT_MOST_OPERANDS + 1];
    for (int j = 0; j <= workload->operand_count; j++) {
      const kt_tensor *own = j < workload->operand_count ? &workload->tensors[j] : output;
      bool is_like_output = own->role != KT_WEIGHT && kt_shape_equal(&own->shape, &output->shape);
      tensors[j] = kt_graph_add(graph,
                                &(kt_tensor){.role = own->role == KT_WEIGHT ? KT_WEIGHT : KT_INPUT,
                                             .dtype = own->dtype,
                                             .shape = own->shape},
                                NULL);
      KT_PUSH(arena, owners, tensors[j]);
      KT_PUSH(arena, maps, is_map[is_like_output ? workload->count - 1 : j]);
    }
    add_call(&c, workload, tensors, (kt_node_set){0});
  }
  c.program->graph = graph, c.program->owners = owners.items,
  c.program->is_feature_map = maps.items;
  return c.program;
}

bool kt_program_is_model(const kt_program *program) {
  return program->graph->outputs.count > 0;
}

size_t kt_program_weight_bytes(const kt_program *program) {
  size_t bytes = 0;
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_counted_workload *counted = &program->workloads.items[i];
    for (int j = 0; j < counted->workload->operand_count; j++) {
      const kt_tensor *operand = &counted->workload->tensors[j];
      if (operand->role == KT_WEIGHT)
        bytes += (size_t)counted->count * kt_tensor_bytes(operand->dtype, &operand->shape);
    }
  }
  return bytes;
}
