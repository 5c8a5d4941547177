/* The graph: a model as a list of tensors, each an index expression over earlier ones. */
#ifndef KT_COMPILER_GRAPH_GRAPH_H
#define KT_COMPILER_GRAPH_GRAPH_H

#include "base/map.h"
#include "compiler/graph/control.h"

/* What the sizes of a run must satisfy. */
typedef struct kt_size_requirement {
  const kt_expr *left, *right;
  bool is_equality; /* otherwise `left` is at least `right` */
  const char *node;
  bool is_deferred; /* to a directive, since it is in a region or of found sizes */
  int region;
} kt_size_requirement;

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
  KT_LIST(int) feature_maps; /* stages that are such even where their readers do not show it */
  KT_LIST(kt_dimension) dimensions;               /* that have a range; a KT_SIZE numbers them */
  const kt_expr *definitions[KT_MOST_DIMENSIONS]; /* of one that follows from others, or NULL */
  KT_LIST(kt_size_requirement) requirements;
  kt_map ranged_extents; /* see compiler/ops/extents.h */
  int state_count; /* the last so many inputs get the values of as many last outputs, in order */
  kt_graph_control control;
} kt_graph;

kt_graph *kt_graph_create(kt_arena *arena);

/* Appends `tensor` as it is and returns its position. */
int kt_graph_add(kt_graph *graph, const kt_tensor *tensor, const char *origin);

/* Verifies and appends a stage. One that is empty or loads only weights is computed here and
 * becomes a weight, so that a later operator can take a shape from it; if that would enlarge them,
 * then only with `may_enlarge`. Loads of one fixed element of a weight become literals. */
kt_status kt_graph_add_stage(kt_graph *graph, const kt_tensor *stage, const char *origin,
                             bool may_enlarge, int *position);

/* `load` as a literal if it is of one fixed element of a weight, or 0 outside its tensor. */
const kt_expr *kt_load_as_literal(kt_pool *pool, const kt_expr *load, void *graph);

/* Shapes are data in ONNX. So a small tensor that is worked out from sizes alone, as what follows a
 * Shape node is, gets a formula for each element, and the stages that load it get those formulas.
 */
void kt_fold_sizes(kt_graph *graph, kt_tensor *stage);

/* A stage whose elements are `formulas`, in row-major order. */
kt_tensor kt_stage_of_formulas(kt_pool *pool, kt_dtype dtype, const kt_shape *shape,
                               const kt_expr *const *formulas);

/* Element `position` of a weight or of such a tensor; NULL for any other. */
const kt_expr *kt_element_formula(kt_graph *graph, int tensor, int64_t position);

/* Notes a requirement, unless it always holds. False if it never does. */
bool kt_require(kt_graph *graph, kt_size_requirement requirement);

/* Whether `stage` is a larger table, of a wider type, than a matrix of narrow elements it loads. */
bool kt_would_enlarge(kt_arena *arena, const kt_graph *graph, const kt_tensor *stage);

kt_graph_port kt_port_of_tensor(const kt_graph *graph, const char *name, int tensor);

const kt_expr *kt_graph_load(const kt_graph *graph, int tensor, const kt_expr *const *indices);

/* Appends a copy of the node, and returns the set of it alone. */
kt_node_set kt_graph_add_node(kt_graph *graph, const char *name, const char *operator_type);

kt_node_set kt_unite_nodes(kt_arena *arena, kt_node_set a, kt_node_set b);

/* Notes that `tensor` does the work of `nodes` too. */
void kt_graph_credit(kt_graph *graph, int tensor, kt_node_set nodes);

/* What kernels must store, each in memory of its own: the outputs, and what the host reads. */
typedef KT_LIST(kt_graph_port *) kt_port_list;
kt_port_list kt_stored_ports(kt_arena *arena, const kt_graph *graph);

/* The number of dimensions whose sizes are known before a run. They come first. */
int kt_given_count(const kt_graph *graph);

/* The first slot in which all the sizes in `e`, which may be NULL, are known. */
int kt_slot_of_sizes(kt_arena *arena, const kt_graph *graph, const kt_expr *e);

/* Whether the region that is being built is `region`, or lies within it. */
bool kt_is_within_region(const kt_graph *graph, int region);

/* For each slot, the innermost. */
const int *kt_regions_of_slots(kt_arena *arena, const kt_graph *graph);

/* Returns its position. */
int kt_add_directive(kt_graph *graph, kt_graph_directive directive);

#endif
