/* Within compiler/onnx/: a decoded model, and the steps that turn it into a graph. */
#ifndef KT_COMPILER_ONNX_MODEL_H
#define KT_COMPILER_ONNX_MODEL_H

#include "base/map.h"
#include "compiler/onnx/decode.h"
#include "compiler/onnx/import.h"
#include "compiler/ops/operators.h"

/* Nodes count once for each call of their function. Nesting is of branches and calls. */
enum { KT_MOST_NODES = 200000 };

/* An input that --constant has given a value. */
typedef struct kt_constant_input {
  kt_name name;
  const kt_node_value *value;
} kt_constant_input;

typedef struct kt_onnx_model {
  kt_arena *scratch; /* dies when the import ends */
  const Kt__Onnx__Model *proto;
  const char *folder;
  bool is_for_gpu;
  kt_map functions;
  KT_LIST(kt_constant_input) constants;
  const kt_expr *const *definitions; /* for the graph's, in another pool */
} kt_onnx_model;

static inline bool kt_is_fixed_dimension(const Kt__Onnx__Dimension *dimension) {
  return dimension->has_extent && dimension->extent >= 0;
}

void kt_index_functions(kt_onnx_model *model);

/* The local function that `node` calls, or NULL. */
const Kt__Onnx__Function *kt_function_of(const kt_onnx_model *model, const Kt__Onnx__Node *node);

/* The row for `node`, or NULL. */
const kt_operator *kt_operator_of(const kt_onnx_model *model, const Kt__Onnx__Node *node);

bool kt_is_branching(const Kt__Onnx__Node *node);

/* Fails with a list of every unsupported operator and type in the model, if there is one. Without
 * `in_branches` it skips the branches of If nodes, since those that are not taken do not matter. */
kt_status kt_survey(const kt_onnx_model *model, bool in_branches);

/* Adds a weight for each input that the options give a value, and lists it in the model. */
kt_status kt_add_constants(kt_onnx_model *model, const kt_import_options *options, kt_graph *graph);

/* Adds the model's other inputs to the graph, with their shapes and ranges. `declarations` gets
 * theirs.
 */
kt_status kt_add_inputs(const kt_onnx_model *model, const kt_import_options *options,
                        kt_graph *graph, const Kt__Onnx__Declaration ***declarations);

/* Adds the nodes and the outputs to a graph that has its inputs. */
kt_status kt_add_nodes(const kt_onnx_model *model, kt_assembly *builder,
                       const Kt__Onnx__Declaration *const *inputs);

/* Moves the inputs and outputs that the options make into states to the ends of their lists. */
kt_status kt_pair_states(kt_arena *arena, const kt_import_options *options, kt_graph *graph);

/* Makes a state of the scalar input `count`, which grows by one with each run. */
kt_status kt_count_runs(kt_graph *graph, const kt_node_value *count);

#endif
