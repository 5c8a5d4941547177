/* Building the nodes, in the file's order except that each follows what it reads. A call of a local
 * function, the branch that an If takes, or a trip of a loop, is built in place, in a scope of its
 * own. */
#include <inttypes.h>

#include "compiler/onnx/model.h"
#include "compiler/onnx/tensor.h"
#include "compiler/ops/extents.h"

typedef struct task {
  const Kt__Onnx__Node *node;
  enum { WAITING, STARTED, BUILT } state;
  size_t inputs_seen;
  struct task *needed_by;
  kt_node_set self; /* once it is being built */
} task;

/* What a name stands for. With no value and no source of one, it is an omitted argument. */
typedef struct binding {
  const kt_node_value *value;
  const Kt__Onnx__Tensor *initializer;
  task *producer;
  const Kt__Onnx__Shape *declared; /* what the file says of it, or NULL */
} binding;

typedef struct scope {
  struct scope *outer; /* whose names a branch sees */
  int opset;
  kt_map names;
  int region;              /* of the graph's control flow, in which its nodes are built */
  const kt_map *arguments; /* within a function: from a name to the caller's attribute */
} scope;

typedef struct importer {
  const kt_onnx_model *model;
  kt_arena *arena;
  kt_assembly *builder;
  size_t nodes;
  int depth;
  bool has_surveyed_branches;
  const char *caller; /* the name of the node whose function is being built, or NULL */
} importer;

static kt_status build_task(importer *im, scope *in, task *wanted);

static kt_status read_opset(size_t count, Kt__Onnx__Opset *const *opsets, int *opset) {
  for (size_t i = 0; i < count; i++) {
    if (opsets[i]->domain.len && !kt_name_is(opsets[i]->domain, "ai.onnx")) continue;
    if (opsets[i]->version < 1 || opsets[i]->version > KT_NEWEST_OPSET) {
      return kt_fail(KT_UNSUPPORTED,
                     "opset %" PRId64 " is unknown; export the model at opset %d to %d",
                     opsets[i]->version, KT_OLDEST_OPSET, KT_NEWEST_OPSET);
    }
    *opset = (int)opsets[i]->version;
  }
  return NULL;
}

static binding *own_binding(const scope *in, kt_name name) {
  return name.len ? kt_map_get(&in->names, name.data, name.len) : NULL;
}

static kt_status define(importer *im, scope *in, kt_name name, binding meaning) {
  if (name.len == 0) return NULL;
  if (own_binding(in, name)) {
    return kt_fail(KT_INVALID, "the tensor '%s' is defined twice; export the model again",
                   kt_name_text(im->arena, name));
  }
  kt_map_put(&in->names, name.data, name.len, kt_duplicate(im->arena, &meaning, sizeof meaning));
  return NULL;
}

static kt_status add_weight(importer *im, const Kt__Onnx__Tensor *tensor,
                            const kt_node_value **value) {
  kt_graph *graph = im->builder->graph;
  const char *name = kt_name_text(graph->arena, tensor->name);
  bool has_4_bits = kt_is_4_bit_type(tensor->dtype);
  if (!kt_is_dtype(tensor->dtype) && !has_4_bits) {
    return kt_fail(KT_UNSUPPORTED, "the tensor '%s' is %s; convert it to %s", name,
                   kt_onnx_type_name(tensor->dtype), kt_dtype_names().text);
  }
  kt_tensor weight = {.role = KT_WEIGHT, .dtype = tensor->dtype};
  if (has_4_bits) weight.dtype = tensor->dtype == KT_ONNX_INT4 ? KT_INT8 : KT_UINT8;
  KT_TRY(kt_annotate(
      kt_tensor_elements(graph->arena, tensor, im->model->folder, &weight.shape, &weight.data),
      "the tensor '%s'", name));
  kt_node_value made = *kt_node_value_of(graph, kt_graph_add(graph, &weight, name));
  made.has_4_bits = has_4_bits;
  *value = kt_duplicate(graph->arena, &made, sizeof made);
  return NULL;
}

/* NULL for an omitted input. `reader` names who asks, for the message. */
static kt_status look_up(importer *im, scope *in, kt_name name, const char *reader,
                         const kt_node_value **value) {
  *value = NULL;
  if (name.len == 0) return NULL;
  while (in->outer && !own_binding(in, name)) in = in->outer;
  binding *found = own_binding(in, name);
  if (!found) {
    return kt_fail(KT_INVALID, "%s reads '%s', which nothing defines; export the model again",
                   reader, kt_name_text(im->arena, name));
  }
  if (!found->value && found->initializer)
    KT_TRY(add_weight(im, found->initializer, &found->value));
  if (!found->value && found->producer && in->region != im->builder->graph->control.open_region) {
    return kt_fail(
        KT_INVALID,
        "%s reads '%s' before the node that computes it; sort the model's nodes topologically",
        reader, kt_name_text(im->arena, name));
  }
  if (!found->value && found->producer) KT_TRY(build_task(im, in, found->producer));
  *value = found->value;
  return NULL;
}

static kt_status look_up_result(importer *im, scope *in, kt_name name,
                                const kt_node_value **value) {
  KT_TRY(look_up(im, in, name, "an output", value));
  if (*value) return NULL;
  return kt_fail(KT_INVALID, "the output '%s' has no value; export the model again",
                 kt_name_text(im->arena, name));
}

/* Follows a reference to the caller's attribute; NULL if the caller has none. */
static const Kt__Onnx__Attribute *resolve(const scope *in, const Kt__Onnx__Attribute *attribute) {
  if (!attribute || attribute->reference.len == 0) return attribute;
  if (!in->arguments) return NULL;
  return kt_map_get(in->arguments, attribute->reference.data, attribute->reference.len);
}

/* Old files leave the kind to be told from the field that is set. */
static kt_attribute_kind kind_of(const Kt__Onnx__Attribute *attribute) {
  if (attribute->kind) return attribute->kind;
  if (attribute->has_real) return KT_REAL_ATTRIBUTE;
  if (attribute->has_integer) return KT_INTEGER_ATTRIBUTE;
  if (attribute->has_text) return KT_TEXT_ATTRIBUTE;
  if (attribute->tensor) return KT_TENSOR_ATTRIBUTE;
  if (attribute->graph) return KT_GRAPH_ATTRIBUTE;
  if (attribute->n_texts) return KT_TEXTS_ATTRIBUTE;
  return attribute->n_reals ? KT_REALS_ATTRIBUTE : KT_INTEGERS_ATTRIBUTE;
}

static kt_status build_graph(importer *im, scope *in, const Kt__Onnx__Graph *graph,
                             const kt_node_value **results);

static scope scope_within(const importer *im, scope *in) {
  return (scope){.outer = in,
                 .opset = in->opset,
                 .region = im->builder->graph->control.open_region,
                 .names = {.arena = im->arena},
                 .arguments = in->arguments};
}

static kt_status check_depth(const importer *im) {
  if (im->depth < KT_DEEPEST_NESTING) return NULL;
  return kt_fail(
      KT_UNSUPPORTED,
      "functions, branches and loops nest past the limit of %d, or a function calls itself",
      KT_DEEPEST_NESTING);
}

typedef struct inner_graph {
  kt_body body;
  importer *im;
  scope *outer;
  const Kt__Onnx__Graph *proto;
} inner_graph;

static kt_status build_body(const kt_body *body, const kt_node_value *const *arguments,
                            const kt_node_value **results) {
  const inner_graph *graph = (const inner_graph *)body;
  importer *im = graph->im;
  scope inner = scope_within(im, graph->outer);
  KT_TRY(check_depth(im));
  for (int i = 0; i < body->input_count; i++)
    KT_TRY(define(im, &inner, graph->proto->inputs[i]->name, (binding){.value = arguments[i]}));
  im->nodes++, im->depth++;
  kt_status status = build_graph(im, &inner, graph->proto, results);
  im->depth--;
  return status;
}

static kt_status survey_body(const kt_body *body) {
  importer *im = ((const inner_graph *)body)->im;
  if (im->has_surveyed_branches) return NULL;
  im->has_surveyed_branches = true;
  return kt_survey(im->model, true);
}

static kt_status read_body(importer *im, scope *in, const Kt__Onnx__Graph *proto,
                           kt_attribute *out) {
  if (!proto) return kt_fail(KT_INVALID, "the attribute '%s' holds no graph", out->name);
  inner_graph graph = {
      {(int)proto->n_inputs, (int)proto->n_outputs, build_body, survey_body}, im, in, proto};
  out->body = kt_duplicate(im->arena, &graph, sizeof graph);
  return NULL;
}

static kt_status read_attribute(importer *im, scope *in, const Kt__Onnx__Attribute *given,
                                kt_attribute *out) {
  out->kind = kind_of(given);
  switch (out->kind) {
    case KT_GRAPH_ATTRIBUTE: return read_body(im, in, given->graph, out);
    case KT_TEXTS_ATTRIBUTE:
      for (size_t i = 0; i < given->n_texts; i++)
        KT_PUSH(im->arena, out->texts, kt_name_text(im->arena, given->texts[i]));
      break;
    case KT_REAL_ATTRIBUTE: out->reals = (kt_reals){.items = &given->real, .count = 1}; break;
    case KT_INTEGER_ATTRIBUTE:
      out->integers = (kt_integers){.items = &given->integer, .count = 1};
      break;
    case KT_TEXT_ATTRIBUTE: out->text = kt_name_text(im->arena, given->text); break;
    case KT_REALS_ATTRIBUTE:
      out->reals = (kt_reals){.items = given->reals, .count = (int)given->n_reals};
      break;
    case KT_INTEGERS_ATTRIBUTE:
      out->integers = (kt_integers){.items = given->integers, .count = (int)given->n_integers};
      break;
    case KT_TENSOR_ATTRIBUTE:
      if (given->tensor) return add_weight(im, given->tensor, &out->tensor);
      return kt_fail(KT_INVALID, "the attribute '%s' holds no tensor", out->name);
  }
  return NULL;
}

/* An extent that the file leaves open is -1. */
static const kt_shape *declared_shape(importer *im, const binding *output) {
  const Kt__Onnx__Shape *declared = output ? output->declared : NULL;
  if (!declared || declared->n_dims > KT_MAX_RANK) return NULL;
  kt_shape *shape = KT_NEW(im->arena, kt_shape, 1);
  for (size_t axis = 0; axis < declared->n_dims; axis++) {
    int64_t extent = declared->dims[axis]->extent;
    shape->dims[shape->rank++] = extent > 0 && extent <= KT_MAX_ELEMENTS ? extent : -1;
  }
  return shape;
}

/* `node` has all but its attributes and the facts about its outputs. */
static kt_status apply_operator(importer *im, scope *in, const Kt__Onnx__Node *proto,
                                kt_node *node) {
  node->attributes = KT_NEW(im->arena, kt_attribute, proto->n_attributes);
  for (size_t i = 0; i < proto->n_attributes; i++) {
    const Kt__Onnx__Attribute *given = resolve(in, proto->attributes[i]);
    if (!given) continue;
    kt_attribute *attribute = &node->attributes[node->attribute_count++];
    attribute->name = kt_name_text(im->arena, proto->attributes[i]->name);
    KT_TRY(kt_annotate(read_attribute(im, in, given, attribute), "%s", node->origin));
  }
  bool *wanted = KT_NEW(im->arena, bool, proto->n_outputs);
  for (size_t i = 0; i < proto->n_outputs; i++) wanted[i] = proto->outputs[i].len > 0;
  node->wanted = wanted;
  if (proto->n_outputs) node->declared = declared_shape(im, own_binding(in, proto->outputs[0]));
  return kt_apply_operator(node);
}

static kt_status plan_nodes(importer *im, scope *in, size_t count, Kt__Onnx__Node *const *nodes,
                            task **tasks) {
  im->nodes += count;
  if (im->nodes > KT_MOST_NODES) {
    return kt_fail(KT_UNSUPPORTED, "the model is past the limit of %d nodes; split it",
                   KT_MOST_NODES);
  }
  *tasks = KT_NEW(im->arena, task, count);
  for (size_t i = 0; i < count; i++) {
    (*tasks)[i].node = nodes[i];
    for (size_t k = 0; k < nodes[i]->n_outputs; k++) {
      KT_TRY(define(im, in, nodes[i]->outputs[k], (binding){.producer = &(*tasks)[i]}));
    }
  }
  return NULL;
}

static void note_declarations(scope *in, size_t count, Kt__Onnx__Declaration *const *declarations) {
  for (size_t i = 0; i < count; i++) {
    binding *found = own_binding(in, declarations[i]->name);
    const Kt__Onnx__Type *type = declarations[i]->type;
    if (found && type && type->tensor && type->tensor->shape) found->declared = type->tensor->shape;
  }
}

static kt_status build_graph(importer *im, scope *in, const Kt__Onnx__Graph *graph,
                             const kt_node_value **results) {
  for (size_t i = 0; i < graph->n_initializers; i++) {
    const Kt__Onnx__Tensor *tensor = graph->initializers[i];
    const binding *given = in->outer ? NULL : own_binding(in, tensor->name);
    if (given && given->value) continue; /* --constant replaces an input's default */
    KT_TRY(define(im, in, tensor->name, (binding){.initializer = tensor}));
  }
  task *tasks = NULL;
  KT_TRY(plan_nodes(im, in, graph->n_nodes, graph->nodes, &tasks));
  note_declarations(in, graph->n_declarations, graph->declarations);
  note_declarations(in, graph->n_outputs, graph->outputs);
  for (size_t i = 0; i < graph->n_nodes; i++) KT_TRY(build_task(im, in, &tasks[i]));
  for (size_t i = 0; i < graph->n_outputs; i++) {
    KT_TRY(look_up_result(im, in, graph->outputs[i]->name, &results[i]));
  }
  return NULL;
}

static void pass_attributes(kt_map *arguments, const scope *caller, size_t count,
                            Kt__Onnx__Attribute *const *attributes) {
  for (size_t i = 0; i < count; i++) {
    const Kt__Onnx__Attribute *given = resolve(caller, attributes[i]);
    kt_name name = attributes[i]->name;
    if (given && name.len) kt_map_put(arguments, name.data, name.len, (void *)given);
  }
}

static kt_status call_function(importer *im, scope *caller, const Kt__Onnx__Function *function,
                               const Kt__Onnx__Node *proto, kt_node *node) {
  if (proto->n_inputs > function->n_inputs || proto->n_outputs > function->n_outputs) {
    return kt_fail(KT_INVALID, "%s: its function has only %zu inputs and %zu outputs", node->origin,
                   function->n_inputs, function->n_outputs);
  }
  kt_map arguments = {.arena = im->arena};
  scope inner = {.outer = NULL,
                 .opset = caller->opset,
                 .region = caller->region,
                 .names = {.arena = im->arena}};
  pass_attributes(&arguments, &inner, function->n_attribute_defaults, function->attribute_defaults);
  pass_attributes(&arguments, caller, proto->n_attributes, proto->attributes);
  inner.arguments = &arguments;
  KT_TRY(read_opset(function->n_opsets, function->opsets, &inner.opset));
  for (size_t i = 0; i < function->n_inputs; i++) {
    KT_TRY(define(im, &inner, function->inputs[i], (binding){.value = kt_input(node, (int)i)}));
  }
  task *tasks = NULL;
  KT_TRY(plan_nodes(im, &inner, function->n_nodes, function->nodes, &tasks));
  for (size_t i = 0; i < function->n_nodes; i++) KT_TRY(build_task(im, &inner, &tasks[i]));
  for (size_t i = 0; i < proto->n_outputs; i++) {
    if (proto->outputs[i].len)
      KT_TRY(look_up_result(im, &inner, function->outputs[i], &node->outputs[i]));
  }
  return NULL;
}

static kt_status build_nested(importer *im, scope *in, const task *t, kt_node *node) {
  const Kt__Onnx__Node *proto = t->node;
  const Kt__Onnx__Function *function = kt_function_of(im->model, proto);
  /* Only a branch can hold an unknown operator, since the rest has been surveyed. */
  if (!function) return kt_survey(im->model, true);
  KT_TRY(kt_annotate(check_depth(im), "%s", node->origin));
  const char *caller = im->caller;
  im->caller = im->builder->graph->nodes.items[t->self.positions[0]].name;
  im->depth++;
  kt_status status = call_function(im, in, function, proto, node);
  im->depth--;
  im->caller = caller;
  return status;
}

/* Within a function it is named "caller/node", since each call has kernels of its own. */
static kt_node_set add_source_node(const importer *im, const Kt__Onnx__Node *proto) {
  const char *name = kt_node_name(im->arena, proto);
  if (im->caller) name = kt_format(im->arena, "%s/%s", im->caller, name);
  return kt_graph_add_node(im->builder->graph, name, kt_name_text(im->arena, proto->operator_name));
}

static kt_status build_node(importer *im, scope *in, task *t) {
  const Kt__Onnx__Node *proto = t->node;
  kt_graph *graph = im->builder->graph;
  const kt_node_value **inputs = KT_NEW(im->arena, const kt_node_value *, proto->n_inputs);
  kt_node node = {.builder = im->builder,
                  .row = kt_operator_of(im->model, proto),
                  .origin = kt_format(graph->arena, "%s", kt_node_text(im->arena, proto)),
                  .opset = in->opset,
                  .input_count = (int)proto->n_inputs,
                  .output_count = (int)proto->n_outputs,
                  .inputs = inputs,
                  .outputs = KT_NEW(im->arena, const kt_node_value *, proto->n_outputs)};
  for (size_t i = 0; i < proto->n_inputs; i++) {
    KT_TRY(look_up(im, in, proto->inputs[i], node.origin, &inputs[i]));
  }
  node.self = t->self = add_source_node(im, proto);
  int first = graph->tensors.count;
  KT_TRY(node.row ? apply_operator(im, in, proto, &node) : build_nested(im, in, t, &node));
  for (int i = first; node.row && i < graph->tensors.count; i++) {
    if (!kt_is_branching(proto) || !graph->node_sets.items[i].count)
      kt_graph_credit(graph, i, t->self);
  }
  for (size_t i = 0; i < proto->n_outputs; i++) {
    binding *output = own_binding(in, proto->outputs[i]);
    if (output) output->value = node.outputs[i];
  }
  return NULL;
}

static kt_status start(importer *im, task *next, task *needed_by) {
  if (next->state == STARTED) {
    return kt_fail(KT_INVALID, "%s depends on its own result: the graph has a cycle",
                   kt_node_text(im->arena, next->node));
  }
  next->state = STARTED;
  next->needed_by = needed_by;
  return NULL;
}

/* A depth-first walk without recursion, since a chain may be as long as the model. */
static kt_status build_task(importer *im, scope *in, task *wanted) {
  if (wanted->state == BUILT) return NULL;
  KT_TRY(start(im, wanted, NULL));
  for (task *top = wanted; top;) {
    if (top->inputs_seen == top->node->n_inputs) {
      KT_TRY(build_node(im, in, top));
      top->state = BUILT;
      top = top->needed_by;
      continue;
    }
    const binding *input = own_binding(in, top->node->inputs[top->inputs_seen++]);
    if (!input || !input->producer || input->producer->state == BUILT) continue;
    KT_TRY(start(im, input->producer, top));
    top = input->producer;
  }
  return NULL;
}

kt_status kt_add_nodes(const kt_onnx_model *model, kt_assembly *builder,
                       const Kt__Onnx__Declaration *const *inputs) {
  const Kt__Onnx__Graph *proto = model->proto->graph;
  kt_graph *graph = builder->graph;
  importer im = {.model = model, .arena = model->scratch, .builder = builder};
  scope top = {.opset = 1, .names = {.arena = im.arena}};
  if (model->proto->n_opsets == 0) {
    return kt_fail(KT_INVALID,
                   "it names no opset, so it may be truncated; export or download it again");
  }
  if (proto->n_outputs == 0) return kt_fail(KT_INVALID, "it has no outputs; export it again");
  KT_TRY(read_opset(model->proto->n_opsets, model->proto->opsets, &top.opset));
  for (int i = 0; i < graph->inputs.count; i++) {
    const kt_node_value *value = kt_node_value_of(graph, graph->inputs.items[i].tensor);
    KT_TRY(define(&im, &top, inputs[i]->name, (binding){.value = value}));
  }
  for (int i = 0; i < model->constants.count; i++) {
    const kt_constant_input *given = &model->constants.items[i];
    KT_TRY(define(&im, &top, given->name, (binding){.value = given->value}));
  }
  const kt_node_value **results = KT_NEW(im.arena, const kt_node_value *, proto->n_outputs);
  KT_TRY(build_graph(&im, &top, proto, results));
  for (size_t i = 0; i < proto->n_outputs; i++) {
    const char *name = kt_name_text(graph->arena, proto->outputs[i]->name);
    if (results[i]->is_sequence)
      return kt_fail(KT_UNSUPPORTED, "the output '%s' is a sequence; add a ConcatFromSequence",
                     name);
    kt_graph_port port = kt_port_of_tensor(graph, name, results[i]->tensor);
    const task *producer = own_binding(&top, proto->outputs[i]->name)->producer;
    if (producer) port.nodes = producer->self;
    KT_PUSH(graph->arena, graph->outputs, port);
  }
  return NULL;
}
