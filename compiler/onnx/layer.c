/* Wraps a layer in a model of one node, imports that, and cuts out its reduction. */
#include "compiler/onnx/layer.h"

#include <string.h>

#include "compiler/onnx/decode.h"
#include "compiler/onnx/import.h"

enum { OPSET = 17, IR_VERSION = 8, INTEGER_KIND = 2, INTEGERS_KIND = 7 };

static void *new_message(kt_arena *arena, const ProtobufCMessageDescriptor *descriptor) {
  void *message = kt_allocate(arena, 1, descriptor->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}

static kt_name name_of(const char *text) {
  return (kt_name){.len = strlen(text), .data = (uint8_t *)text};
}

static Kt__Onnx__Type *tensor_type(kt_arena *arena, const kt_shape *shape) {
  Kt__Onnx__Shape *extents = new_message(arena, &kt__onnx__shape__descriptor);
  extents->n_dims = (size_t)shape->rank;
  extents->dims = KT_NEW(arena, Kt__Onnx__Dimension *, shape->rank);
  for (int i = 0; i < shape->rank; i++) {
    extents->dims[i] = new_message(arena, &kt__onnx__dimension__descriptor);
    extents->dims[i]->has_extent = true;
    extents->dims[i]->extent = shape->dims[i];
  }
  Kt__Onnx__Type *type = new_message(arena, &kt__onnx__type__descriptor);
  type->tensor = new_message(arena, &kt__onnx__tensor_type__descriptor);
  type->tensor->has_dtype = true;
  type->tensor->dtype = KT_FLOAT32;
  type->tensor->shape = extents;
  return type;
}

static Kt__Onnx__Declaration *declare(kt_arena *arena, kt_name name, const kt_shape *shape) {
  Kt__Onnx__Declaration *declaration = new_message(arena, &kt__onnx__declaration__descriptor);
  declaration->has_name = true;
  declaration->name = name;
  declaration->type = shape ? tensor_type(arena, shape) : NULL;
  return declaration;
}

static Kt__Onnx__Attribute *attribute_of(kt_arena *arena, const kt_layer_attribute *given) {
  Kt__Onnx__Attribute *attribute = new_message(arena, &kt__onnx__attribute__descriptor);
  attribute->has_name = attribute->has_kind = true;
  attribute->name = name_of(given->name);
  attribute->kind = given->count ? INTEGERS_KIND : INTEGER_KIND;
  attribute->has_integer = given->count == 0;
  attribute->integer = given->values[0];
  attribute->n_integers = (size_t)given->count;
  attribute->integers = (int64_t *)given->values;
  return attribute;
}

/* The weights are declared as an input, so that no memory is needed for their values. */
static kt_bytes encode(kt_arena *arena, const kt_layer *layer) {
  kt_name names[] = {name_of("input"), name_of("weights"), name_of("output")};
  Kt__Onnx__Attribute *attributes[KT_MOST_LAYER_ATTRIBUTES];
  Kt__Onnx__Node node = KT__ONNX__NODE__INIT, *nodes = &node;
  node.has_operator_name = true;
  node.operator_name = name_of(layer->operator_name);
  node.n_inputs = 2;
  node.inputs = names;
  node.n_outputs = 1;
  node.outputs = &names[2];
  node.attributes = attributes;
  for (int i = 0; i < KT_MOST_LAYER_ATTRIBUTES && layer->attributes[i].name; i++) {
    attributes[node.n_attributes++] = attribute_of(arena, &layer->attributes[i]);
  }

  Kt__Onnx__Declaration *ports[] = {declare(arena, names[0], &layer->input),
                                    declare(arena, names[1], &layer->weights),
                                    declare(arena, names[2], NULL)};
  Kt__Onnx__Graph graph = KT__ONNX__GRAPH__INIT;
  graph.n_nodes = graph.n_outputs = 1;
  graph.nodes = &nodes;
  graph.n_inputs = 2;
  graph.inputs = ports;
  graph.outputs = &ports[2];

  Kt__Onnx__Opset opset = KT__ONNX__OPSET__INIT, *opsets = &opset;
  opset.has_version = true;
  opset.version = OPSET;
  Kt__Onnx__Model model = KT__ONNX__MODEL__INIT;
  model.has_ir_version = true;
  model.ir_version = IR_VERSION;
  model.graph = &graph;
  model.n_opsets = 1;
  model.opsets = &opsets;
  uint8_t *bytes = kt_allocate(arena, kt__onnx__model__get_packed_size(&model), 1);
  return (kt_bytes){bytes, kt__onnx__model__pack(&model, bytes)};
}

kt_status kt_layer_workload(kt_arena *arena, const kt_layer *layer, const kt_workload **workload) {
  kt_graph *graph;
  KT_TRY(kt_import_bytes(arena, encode(arena, layer), "the layer", NULL, &(kt_import_options){0},
                         &graph));
  /* Whatever comes before the reduction, other than the input, is made from the weights. */
  for (int i = 0; i < graph->tensors.count; i++) {
    kt_tensor *tensor = &graph->tensors.items[i];
    if (tensor->reducer) {
      int sources[KT_MOST_OPERANDS];
      return kt_workload_extract(graph->pool, graph->tensors.items, -1, i, sources, workload);
    }
    if (i != graph->inputs.items[0].tensor) tensor->role = KT_WEIGHT;
  }
  return kt_fail(KT_UNSUPPORTED, "the layer sums nothing, so there is nothing to tune");
}
