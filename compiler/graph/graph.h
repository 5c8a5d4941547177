/* The graph: a model as a list of tensors, each an index expression over earlier ones. */
#ifndef KT_COMPILER_GRAPH_GRAPH_H
#define KT_COMPILER_GRAPH_GRAPH_H

#include "ir/tensor.h"
#include "runtime/nodes.h"

typedef struct kt_graph_port {
  const char *name;
  int tensor;
  kt_node_set nodes; /* of an output: the node that gives it, even if that computes nothing */
} kt_graph_port;

/* A product that has quantised operands, and yet runs on floats. */
typedef struct kt_float_fallback {
  const char *node, *reason;
} kt_float_fallback;

/* Everything in it lives in `arena`. A tensor is named by its position, and pointers into
 * `tensors` do not survive an addition. An output may be any tensor, and may be listed twice. */
typedef struct kt_graph {
  kt_arena *arena;
  kt_pool *pool;
  KT_LIST(kt_tensor) tensors;
  KT_LIST(const char *) origins;  /* for each tensor: the model's node that made it, for messages */
  KT_LIST(kt_source_node) nodes;  /* of the model, each after those that it reads */
  KT_LIST(kt_node_set) node_sets; /* for each tensor: the nodes whose work it does */
  KT_LIST(kt_graph_port) inputs;
  KT_LIST(kt_graph_port) outputs;
  KT_LIST(kt_float_fallback) float_fallbacks;
} kt_graph;

kt_graph *kt_graph_create(kt_arena *arena);

/* Appends `tensor` as it is and returns its position. */
int kt_graph_add(kt_graph *graph, const kt_tensor *tensor, const char *origin);

/* Verifies and appends a stage. One that is empty or loads only weights is computed here and
 * becomes a weight, so that a later operator can take a shape from it; if that would enlarge them,
 * then only with `may_enlarge`. Loads of one fixed element of a weight become literals. */
kt_status kt_graph_add_stage(kt_graph *graph, const kt_tensor *stage, const char *origin,
                             bool may_enlarge, int *position);

/* Whether `stage` is a larger table, of a wider type, than a matrix of narrow elements it loads. */
bool kt_would_enlarge(kt_arena *arena, const kt_graph *graph, const kt_tensor *stage);

const kt_expr *kt_graph_load(const kt_graph *graph, int tensor, const kt_expr *const *indices);

/* Appends a copy of the node, and returns the set of it alone. */
kt_node_set kt_graph_add_node(kt_graph *graph, const char *name, const char *operator_type);

kt_node_set kt_unite_nodes(kt_arena *arena, kt_node_set a, kt_node_set b);

/* Notes that `tensor` does the work of `nodes` too. */
void kt_graph_credit(kt_graph *graph, int tensor, kt_node_set nodes);

#endif
