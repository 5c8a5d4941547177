/* Keeping track of which of the model's nodes each tensor computes, as passes fuse them. */
#include <string.h>

#include "compiler/graph/graph.h"

/* The end of a long name tells most, as in "/encoder/layer.3/attention/MatMul". */
static const char *shorten(kt_arena *arena, const char *text) {
  size_t length = strlen(text);
  if (length <= KT_LONGEST_NODE_NAME) return kt_format(arena, "%s", text);
  const char *tail = text + length - (KT_LONGEST_NODE_NAME - strlen("..."));
  while ((*tail & 0xc0) == 0x80) tail++;
  return kt_format(arena, "...%s", tail);
}

kt_node_set kt_graph_add_node(kt_graph *graph, const char *name, const char *operator_type) {
  kt_arena *arena = graph->arena;
  const int *position = kt_duplicate(arena, &graph->nodes.count, sizeof *position);
  KT_PUSH(arena, graph->nodes,
          (kt_source_node){.name = shorten(arena, name),
                           .operator_type = shorten(arena, operator_type)});
  return (kt_node_set){.positions = position, .count = 1};
}

kt_node_set kt_unite_nodes(kt_arena *arena, kt_node_set a, kt_node_set b) {
  if (!a.count || !b.count) return a.count ? a : b;
  int merged[KT_MOST_NAMED_NODES], count = 0, i = 0, j = 0;
  while (count < KT_MOST_NAMED_NODES && (i < a.count || j < b.count)) {
    bool takes_a = j == b.count || (i < a.count && a.positions[i] <= b.positions[j]);
    int next = merged[count++] = takes_a ? a.positions[i++] : b.positions[j];
    j += j < b.count && b.positions[j] == next;
  }
  return (kt_node_set){
      .positions = kt_duplicate(arena, merged, (size_t)count * sizeof *merged),
      .count = count,
      .is_partial = a.is_partial || b.is_partial || i < a.count || j < b.count,
  };
}

void kt_graph_credit(kt_graph *graph, int tensor, kt_node_set nodes) {
  kt_node_set *own = &graph->node_sets.items[tensor];
  *own = kt_unite_nodes(graph->arena, *own, nodes);
}
