/* Who reads what: liveness, and the questions that the passes share. */
#include "compiler/graph/passes.h"
#include "ir/print.h"
#include "ir/workload.h"

kt_usage *kt_find_usage(kt_arena *arena, const kt_graph *graph) {
  kt_usage *usage = KT_NEW(arena, kt_usage, graph->tensors.count);
  int *latest_reader = KT_NEW(arena, int, graph->tensors.count);
  kt_port_list stored = kt_stored_ports(arena, graph);
  for (int i = 0; i < stored.count; i++)
    usage[stored.items[i]->tensor] = (kt_usage){.is_live = true, .is_output = true};
  for (int reader = graph->tensors.count - 1; reader >= 0; reader--) {
    if (!usage[reader].is_live) continue;
    kt_expr_list loads = kt_loads_of(arena, &graph->tensors.items[reader]);
    bool is_double = kt_is_double(arena, graph->tensors.items, &graph->tensors.items[reader]);
    usage[reader].is_output |= is_double;
    for (int i = 0; i < loads.count; i++) {
      int64_t source = loads.items[i]->number;
      usage[source].is_output |= is_double;
      if (usage[source].readers && latest_reader[source] == reader) continue;
      if (usage[source].readers++ == 0) usage[source].reader = reader;
      usage[source].is_live = true;
      usage[source].is_reduced |= graph->tensors.items[reader].reducer != KT_NO_REDUCER;
      latest_reader[source] = reader;
    }
  }
  return usage;
}

bool kt_reads_in_place(kt_arena *arena, const kt_graph *graph, int reader, int source) {
  const kt_tensor *tensors = graph->tensors.items;
  kt_expr_list loads = kt_loads_of(arena, &tensors[reader]);
  for (int i = 0; i < loads.count; i++) {
    if (loads.items[i]->number != source) continue;
    if (!kt_is_own_position(&tensors[reader], &tensors[source], loads.items[i])) return false;
  }
  return true;
}

bool kt_has_epilogue(kt_arena *arena, const kt_graph *graph, const kt_usage *usage, int reduction) {
  const kt_usage *use = &usage[reduction];
  if (!graph->tensors.items[reduction].reducer || use->is_output || use->readers != 1) return false;
  const kt_tensor *reader = &graph->tensors.items[use->reader];
  /* The unused lanes of a total hold anything, and must not reach an index check. */
  return !reader->reducer && !(reader->value->flags & KT_MAY_FAIL) &&
         kt_reads_in_place(arena, graph, use->reader, reduction);
}

void kt_separate_outputs(kt_graph *graph) {
  bool *taken = KT_NEW(graph->arena, bool, graph->tensors.count);
  kt_port_list stored = kt_stored_ports(graph->arena, graph);
  for (int i = 0; i < stored.count; i++) {
    kt_graph_port *port = stored.items[i];
    int source = port->tensor;
    const kt_tensor *tensor = &graph->tensors.items[source];
    if (tensor->role != KT_STAGE || taken[source]) {
      const kt_expr *axes[KT_MAX_RANK];
      kt_axes_of(graph->pool, &tensor->shape, 0, axes);

      kt_tensor copy = kt_stage_like(tensor);
      copy.value = kt_graph_load(graph, source, axes);
      for (int axis = 0; axis < KT_MAX_RANK; axis++) copy.extents[axis] = port->extents[axis];
      port->tensor = kt_graph_add(graph, &copy, graph->origins.items[source]);
      kt_graph_credit(graph, port->tensor, port->nodes);
    }
    taken[source] = true;
  }
}

const char *kt_print_graph(kt_arena *arena, const kt_graph *graph) {
  const kt_usage *usage = kt_find_usage(arena, graph);
  kt_text text = {.arena = arena};
  for (int i = 0; i < graph->tensors.count; i++) {
    if (!usage[i].is_live) continue;
    kt_print_tensor(&text, graph->tensors.items, i);
    const char *origin = graph->origins.items[i];
    kt_append(&text, "  # %s\n", origin ? kt_printable(arena, origin) : "");
  }
  return kt_text_string(&text);
}
