/* What the passes and the planner ask of a graph's control flow. */
#include "compiler/graph/graph.h"
#include "ir/rewrite.h"

kt_port_list kt_stored_ports(kt_arena *arena, const kt_graph *graph) {
  kt_port_list ports = {0};
  for (int i = 0; i < graph->outputs.count; i++) KT_PUSH(arena, ports, &graph->outputs.items[i]);
  for (int i = 0; i < graph->control.variables.count; i++) {
    kt_graph_variable *variable = &graph->control.variables.items[i];
    if (variable->is_computed) KT_PUSH(arena, ports, &variable->port);
  }
  return ports;
}

int kt_given_count(const kt_graph *graph) {
  return graph->dimensions.count - graph->control.found.count;
}

int kt_slot_of_sizes(kt_arena *arena, const kt_graph *graph, const kt_expr *e) {
  kt_expr_list sizes = {0};
  if (graph->control.found.count) kt_collect(arena, e, KT_SIZE, &sizes);
  int64_t slot = 0;
  for (int i = 0; i < sizes.count; i++) {
    int64_t found = sizes.items[i]->number - kt_given_count(graph);
    if (found >= 0) slot = kt_greater(slot, graph->control.found.items[found].first_slot);
  }
  return (int)slot;
}

bool kt_is_within_region(const kt_graph *graph, int region) {
  int own = graph->control.open_region;
  while (own > region) own = kt_region_at(&graph->control, own)->outer;
  return own == region;
}

const int *kt_regions_of_slots(kt_arena *arena, const kt_graph *graph) {
  const kt_graph_control *control = &graph->control;
  int *regions = KT_NEW(arena, int, control->directives.count + 1);
  for (int number = 1; number <= control->regions.count; number++) {
    const kt_control_region *region = kt_region_at(control, number);
    for (int slot = region->first_slot; slot <= region->last_slot; slot++) regions[slot] = number;
  }
  return regions;
}

int kt_add_directive(kt_graph *graph, kt_graph_directive directive) {
  KT_PUSH(graph->arena, graph->control.directives, directive);
  return graph->control.directives.count - 1;
}

int kt_loops_around(const kt_graph_control *control, int region) {
  int count = 0;
  for (; region; region = kt_region_at(control, region)->outer)
    count += kt_region_at(control, region)->is_loop;
  return count;
}
