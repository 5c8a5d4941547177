/* From --constant to weights that stand in for inputs. */
#include <string.h>

#include "compiler/onnx/model.h"

/* Open extents are 1, but for the last of them, which takes what is left of `count`. */
static kt_shape shape_for(const Kt__Onnx__Shape *declared, int64_t count) {
  if (!declared) return (kt_shape){.rank = count != 1, .dims = {count}};
  kt_shape shape = {.rank = (int)declared->n_dims};
  int open = -1;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Kt__Onnx__Dimension *dimension = declared->dims[axis];
    bool is_fixed = kt_is_fixed_dimension(dimension);
    shape.dims[axis] = is_fixed ? dimension->extent : 1;
    if (!is_fixed) open = axis;
    if (shape.dims[axis]) count /= shape.dims[axis];
  }
  if (open >= 0) shape.dims[open] = count;
  return shape;
}

static bool fits(const Kt__Onnx__Shape *declared, const kt_shape *shape) {
  bool is_alike = !declared || declared->n_dims == (size_t)shape->rank;
  for (int axis = 0; is_alike && declared && axis < shape->rank; axis++) {
    const Kt__Onnx__Dimension *dimension = declared->dims[axis];
    is_alike = !kt_is_fixed_dimension(dimension) || dimension->extent == shape->dims[axis];
  }
  return is_alike;
}

static kt_status read_weight(kt_arena *arena, const kt_import_options *options, const char *text,
                             const Kt__Onnx__Type *type, kt_tensor *weight) {
  const Kt__Onnx__Shape *declared = type && type->tensor ? type->tensor->shape : NULL;
  if (!type || !type->tensor || !kt_is_dtype(type->tensor->dtype) ||
      (declared && declared->n_dims > KT_MAX_RANK))
    return kt_fail(KT_INVALID, "the input has no type, or too many axes; export the model again");
  kt_stored_tensor given = {.type = type->tensor->dtype};
  bool has_shape;
  KT_TRY(options->read_constant(arena, text, &given, &has_shape));
  int64_t count = kt_shape_elements(&given.shape);
  *weight = (kt_tensor){.role = KT_WEIGHT,
                        .dtype = given.type,
                        .data = given.elements,
                        .shape = has_shape ? given.shape : shape_for(declared, count)};
  if (kt_shape_is_valid(&weight->shape) && kt_shape_elements(&weight->shape) == count &&
      fits(declared, &weight->shape))
    return NULL;
  kt_shape least = shape_for(declared, count);
  return kt_fail(KT_INVALID, "its value has the shape %s, but the input takes one such as %s",
                 kt_shape_text(&given.shape).text, kt_shape_text(&least).text);
}

static kt_status add_constant(kt_onnx_model *model, const kt_import_options *options,
                              const kt_given_constant *given, kt_graph *graph) {
  const Kt__Onnx__Graph *proto = model->proto->graph;
  kt_text others = {.arena = model->scratch};
  for (size_t i = 0; i < proto->n_inputs; i++) {
    const Kt__Onnx__Declaration *port = proto->inputs[i];
    const char *name = kt_name_text(graph->arena, port->name);
    kt_append(&others, "%s'%s'", i ? ", " : "", name);
    if (strcmp(name, kt_printable(model->scratch, given->input)) != 0) continue;
    for (int k = 0; k < model->constants.count; k++) {
      if (kt_same_name(model->constants.items[k].name, port->name)) return NULL;
    }
    kt_tensor weight;
    KT_TRY(kt_annotate(read_weight(graph->arena, options, given->value, port->type, &weight),
                       "--constant %s", name));
    kt_constant_input made = {port->name,
                              kt_node_value_of(graph, kt_graph_add(graph, &weight, name))};
    KT_PUSH(model->scratch, model->constants, made);
    return NULL;
  }
  return kt_fail(KT_NOT_FOUND, "--constant names '%s', but the model's inputs are: %s",
                 given->input, others.size ? others.data : "none");
}

/* Of two options for one name, the last counts. */
kt_status kt_add_constants(kt_onnx_model *model, const kt_import_options *options,
                           kt_graph *graph) {
  for (int i = options->constants.count - 1; i >= 0; i--)
    KT_TRY(add_constant(model, options, &options->constants.items[i], graph));
  return NULL;
}
