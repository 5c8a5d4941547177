/* A workload is one stage, or a reduction with its epilogue. */
#include "compiler/partition/partition.h"

#include "compiler/graph/passes.h"
#include "compiler/graph/views.h"
#include "compiler/partition/placement.h"
#include "ir/feature_maps.h"
#include "ir/layout.h"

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

/* Marks the reshapes that leave memory as it is. A model's input or output owns the memory that it
 * shares. */
static const int *find_owners(const kt_graph *graph, const kt_usage *usage,
                              const bool *is_feature_map, bool *needs_no_call) {
  int count = graph->tensors.count, *owners = KT_NEW(graph->arena, int, count);
  for (int at = 0; at < count; at++) {
    const kt_tensor *stage = &graph->tensors.items[at];
    owners[at] = at;
    if (!usage[at].is_live || is_feature_map[at] || !is_reshape(graph, stage)) continue;
    int source = (int)stage->value->number, first = owners[source], owner = owners[first];
    bool is_port = graph->tensors.items[owner].role == KT_INPUT || usage[owner].is_output;
    if (is_feature_map[source] || (is_port && usage[at].is_output)) continue;
    needs_no_call[at] = true;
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
  bool *is_feature_map =
      kt_find_feature_maps(graph->arena, graph->tensors.items, graph->tensors.count);
  for (int i = 0; i < graph->feature_maps.count; i++)
    is_feature_map[graph->feature_maps.items[i]] = true;
  for (int at = 0; at < graph->tensors.count; at++) {
    const kt_tensor *tensor = &graph->tensors.items[at];
    is_feature_map[at] &= tensor->role == KT_STAGE && !usage[at].is_output &&
                          kt_legalize_layout(KT_CHANNELS_LAST, &tensor->shape) != KT_PLAIN;
  }
  return is_feature_map;
}

/* For each tensor, the reduction that it is the epilogue of, or -1. Of several it takes the last.
 */
static const int *find_anchors(kt_arena *arena, const kt_graph *graph, const kt_usage *usage,
                               bool fuses_epilogues, bool *needs_no_call) {
  int *anchors = KT_NEW(arena, int, graph->tensors.count);
  for (int at = 0; at < graph->tensors.count; at++) anchors[at] = -1;
  for (int at = graph->tensors.count - 1; at >= 0 && fuses_epilogues; at--) {
    if (!usage[at].is_live || !kt_has_epilogue(arena, graph, usage, at)) continue;
    if (needs_no_call[usage[at].reader] || anchors[usage[at].reader] >= 0) continue;
    anchors[usage[at].reader] = at;
    needs_no_call[at] = true;
  }
  return anchors;
}

kt_status kt_partition(const kt_graph *graph, bool fuses_epilogues, kt_program **program) {
  kt_arena *arena = graph->arena;
  const kt_usage *usage = kt_find_usage(arena, graph);
  bool *needs_no_call = KT_NEW(arena, bool, graph->tensors.count);
  kt_program_builder builder = kt_begin_program(graph);
  builder.program->is_feature_map = find_free_layouts(graph, usage);
  builder.program->owners =
      find_owners(graph, usage, builder.program->is_feature_map, needs_no_call);
  const int *anchors = find_anchors(arena, graph, usage, fuses_epilogues, needs_no_call);

  for (int at = 0; at < graph->tensors.count; at++) {
    const kt_tensor *stage = &graph->tensors.items[at];
    if (!usage[at].is_live || stage->role != KT_STAGE || needs_no_call[at] ||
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
    kt_add_call(&builder, workload, tensors, nodes);
  }
  kt_place_calls(builder.program);
  *program = builder.program;
  return NULL;
}
