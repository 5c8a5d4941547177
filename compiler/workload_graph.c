/* A workload is tuned as a layer within some model, where its feature maps are in the layouts that
 * suit it. A model's ports are plain, so each of those gets a copy. */
#include "compiler/workload_graph.h"

#include <string.h>

#include "base/shape.h"
#include "compiler/partition/program.h"

typedef struct builder {
  kt_graph *graph;
  const kt_workload *workload;
  const kt_import_options *options;
  int positions[KT_MOST_TENSORS]; /* in the graph */
} builder;

static const char *name_of(const builder *b, int tensor) {
  return b->workload->given_names[tensor];
}

static int add_copy(kt_graph *graph, int source) {
  const kt_expr *axes[KT_MAX_RANK];
  kt_tensor copy = kt_stage_like(&graph->tensors.items[source]);
  kt_axes_of(graph->pool, &copy.shape, 0, axes);
  copy.value = kt_graph_load(graph, source, axes);
  return kt_graph_add(graph, &copy, NULL);
}

static const kt_expr *move_load(kt_pool *pool, const kt_expr *load, void *context) {
  const builder *b = context;
  (void)pool;
  return kt_graph_load(b->graph, b->positions[load->number], load->operands);
}

static kt_status read_weight(const builder *b, const char *value, kt_tensor *weight) {
  kt_stored_tensor given = {.type = weight->dtype};
  bool has_shape;
  KT_TRY(b->options->read_constant(b->graph->arena, value, &given, &has_shape));
  weight->data = given.elements;
  if (has_shape ? kt_shape_equal(&given.shape, &weight->shape)
                : kt_shape_elements(&given.shape) == kt_shape_elements(&weight->shape))
    return NULL;
  return kt_fail(KT_INVALID, "its value has the shape %s, but the operand has %s",
                 kt_shape_text(&given.shape).text, kt_shape_text(&weight->shape).text);
}

static kt_status add_operand(builder *b, int operand, bool is_feature_map, kt_text *valueless) {
  kt_graph *graph = b->graph;
  kt_tensor tensor = b->workload->tensors[operand];
  const char *name = name_of(b, operand), *value = NULL;
  for (int i = 0; i < b->options->constants.count; i++) {
    if (strcmp(b->options->constants.items[i].input, name) == 0)
      value = b->options->constants.items[i].value;
  }
  if (tensor.role == KT_WEIGHT && !value) kt_append(valueless, " --constant %s=FILE.npy", name);
  tensor.role = value ? KT_WEIGHT : KT_INPUT;
  if (value) KT_TRY(kt_annotate(read_weight(b, value, &tensor), "--constant %s", name));
  int position = kt_graph_add(graph, &tensor, name);
  if (!value) KT_PUSH(graph->arena, graph->inputs, kt_port_of_tensor(graph, name, position));
  b->positions[operand] = is_feature_map && !value ? add_copy(graph, position) : position;
  if (is_feature_map) KT_PUSH(graph->arena, graph->feature_maps, b->positions[operand]);
  return NULL;
}

static kt_status check_names(const builder *b) {
  for (int i = 0; i < b->options->constants.count; i++) {
    const char *given = b->options->constants.items[i].input;
    int operand = b->workload->operand_count - 1;
    while (operand >= 0 && strcmp(name_of(b, operand), given) != 0) operand--;
    if (operand < 0)
      return kt_fail(KT_NOT_FOUND, "--constant names '%s', which is no operand of the workload",
                     given);
  }
  return NULL;
}

kt_status kt_graph_of_workload(kt_arena *arena, const kt_workload *workload,
                               const kt_import_options *options, kt_graph **graph) {
  kt_graph *made = *graph = kt_graph_create(arena);
  builder b = {made, workload, options};
  KT_TRY(check_names(&b));
  const bool *is_feature_map =
      kt_program_of_workloads(arena, &workload, 1)->is_feature_map; /* of each port */
  kt_text valueless = {.arena = arena};
  for (int i = 0; i < workload->operand_count; i++)
    KT_TRY(add_operand(&b, i, is_feature_map[i], &valueless));
  for (int i = workload->operand_count; i < workload->count; i++) {
    kt_tensor stage = workload->tensors[i];
    stage.value = kt_rewrite(made->pool, stage.value, KT_LOAD, move_load, &b);
    stage.guard = kt_rewrite(made->pool, stage.guard, KT_LOAD, move_load, &b);
    b.positions[i] = kt_graph_add(made, &stage, name_of(&b, i));
  }
  for (int port = workload->operand_count; port < workload->port_count; port++) {
    int own = kt_port_position(workload, port), position = b.positions[own];
    if (is_feature_map[port]) position = add_copy(made, position);
    KT_PUSH(arena, made->outputs, kt_port_of_tensor(made, name_of(&b, own), position));
  }
  if (valueless.size) {
    kt_tell(&options->listener, KT_NOTE,
            "const operands without a value are inputs, which makes it another workload than was "
            "tuned; add%s",
            valueless.data);
  }
  return NULL;
}
