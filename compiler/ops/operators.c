/* Finding an operator, and the checks that all of them share. */
#include "compiler/ops/operators.h"

#include <string.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/stage.h"

static const kt_operator *const families[] = {
    kt_activation_operators,
    kt_arithmetic_operators,
    kt_constant_operators,
    kt_convolution_operators,
    kt_einsum_operators,
    kt_gather_operators,
    kt_joining_operators,
    kt_normalization_operators,
    kt_pooling_operators,
    kt_power_operators,
    kt_product_operators,
    kt_reduction_operators,
    kt_resize_operators,
    kt_attention_operators,
    kt_view_operators,
    kt_qlinear_operators,
    kt_quantization_operators,
    kt_nbits_operators,
    kt_runtime_attention_operators,
    kt_bitwise_operators,
    kt_fused_operators,
    kt_grid_operators,
    kt_loop_operators,
    kt_loss_operators,
    kt_placement_operators,
    kt_random_operators,
    kt_recurrent_operators,
    kt_sequence_operators,
    kt_signal_operators,
    kt_top_k_operators,
    kt_trigonometry_operators,
    kt_unpooling_operators,
    kt_compaction_operators,
    kt_suppression_operators,
};

const kt_operator *kt_find_operator(const char *domain, const char *name) {
  if (*domain && strcmp(domain, "com.microsoft") != 0) return NULL;
  kt_domain other = *domain ? KT_ONNX_DOMAIN : KT_MICROSOFT_DOMAIN;
  for (int i = 0; i < KT_COUNT(families); i++) {
    for (const kt_operator *row = families[i]; row->name; row++) {
      if (row->domain != other && strcmp(row->name, name) == 0) return row;
    }
  }
  return NULL;
}

/* NULL if `dtype` suits the letter of a signature; otherwise what would. */
static const char *type_needed(char letter, kt_dtype dtype, kt_dtype first) {
  switch (letter) {
    case 'f': return kt_is_float(dtype) ? NULL : "float32 or float16";
    case 'i': return kt_is_integer(dtype) && !kt_is_narrow(dtype) ? NULL : "int32 or int64";
    case 'q': return dtype == KT_INT8 || dtype == KT_UINT8 ? NULL : "int8 or uint8";
    case 'z': return kt_is_integer(dtype) ? NULL : "an integer";
    case 'n': return dtype != KT_BOOL ? NULL : "a number";
    case 'b': return dtype == KT_BOOL ? NULL : "bool";
    case 's': return dtype == first ? NULL : kt_dtype_name(first);
    default: return NULL;
  }
}

static void check_inputs(kt_node *node) {
  const char *letter = node->row->signature;
  bool optional = false;
  for (int i = 0; i < node->input_count || (!optional && *letter); i++) {
    if (*letter == '|') optional = true, letter++;
    bool repeats = *letter && letter[1] == '*';
    const kt_node_value *x = kt_input(node, i);
    if (x && !*letter) kt_invalid(node, "it has %d inputs, which is too many", node->input_count);
    if (!x && (!optional || (repeats && i < node->input_count))) {
      kt_invalid(node, "input %d is missing", i + 1);
    }
    if (x && *letter != 'v' && x->is_sequence != (*letter == 'l')) {
      kt_invalid(node, "input %d must be a %s", i + 1, x->is_sequence ? "tensor" : "sequence");
    }
    const kt_node_value *first = x && node->inputs[0] ? node->inputs[0] : x;
    const char *needed = x ? type_needed(*letter, x->dtype, first->dtype) : NULL;
    if (needed) {
      kt_invalid(node, "input %d is %s, but must be %s; add a Cast", i + 1, kt_dtype_name(x->dtype),
                 needed);
    }
    if (*letter && !repeats) letter++;
  }
}

static void check_nothing_is_left(kt_node *node) {
  for (int i = 0; i < node->attribute_count; i++) {
    if (node->attributes[i].was_read) continue;
    kt_unsupported(node, "the attribute '%s' is repeated, or unknown at opset %d; remove it",
                   node->attributes[i].name, node->opset);
  }
  for (int i = 0; i < node->output_count; i++) {
    if (!node->wanted[i] || node->outputs[i]) continue;
    kt_unsupported(node, "output %d is not supported; export the model for inference, without it",
                   i + 1);
  }
}

static kt_dtype first_float_type(const kt_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i] && kt_is_float(node->inputs[i]->dtype)) return node->inputs[i]->dtype;
  }
  return KT_FLOAT32;
}

static const kt_node_value *build(kt_node *node) {
  const kt_operator *row = node->row;
  return row->build ? row->build(node)
                    : kt_map_elements(node, row->formula, node->input_count, node->inputs);
}

const kt_node_value *kt_apply_as(kt_node *node, const char *name, int count,
                                 const kt_node_value *const *inputs) {
  const kt_operator *own_row = node->row;
  const kt_node_value *const *own_inputs = node->inputs;
  int own_count = node->input_count;
  node->row = kt_find_operator("", name), node->inputs = inputs, node->input_count = count;
  const kt_node_value *result = build(node);
  node->row = own_row, node->inputs = own_inputs, node->input_count = own_count;
  return result;
}

const kt_node_value *kt_apply_with(kt_node *node, const char *name, int count,
                                   const kt_node_value *const *inputs, int attribute_count,
                                   kt_attribute *attributes) {
  kt_attribute *own = node->attributes;
  int own_count = node->attribute_count, own_opset = node->opset, outputs = node->output_count;
  node->attributes = attributes, node->attribute_count = attribute_count;
  node->opset = KT_NEWEST_OPSET, node->output_count = 1;
  const kt_node_value *result = kt_apply_as(node, name, count, inputs);
  node->attributes = own, node->attribute_count = own_count, node->opset = own_opset;
  node->output_count = outputs;
  return result;
}

const kt_node_value *kt_apply_along(kt_node *node, const char *name, int64_t axis, int count,
                                    const kt_node_value *const *inputs) {
  kt_attribute along = {.name = "axis", .kind = KT_INTEGER_ATTRIBUTE, .integers = {&axis, 1}};
  return kt_apply_with(node, name, count, inputs, 1, &along);
}

static void run(kt_node *node) {
  if (setjmp(node->escape)) return;
  const kt_operator *row = node->row;
  if (node->opset < row->since) {
    kt_unsupported(node, "opset %d is too old; convert the model to opset %d or later", node->opset,
                   (int)kt_greater(row->since, KT_OLDEST_OPSET));
  }
  if (node->output_count == 0) kt_invalid(node, "it has no output");
  check_inputs(node);
  if (node->opset == 6) {
    /* A hint on memory from earlier opsets, which exporters went on writing. */
    kt_integers_attribute(node, "consumed_inputs");
    if (row->from_opset_6) row->from_opset_6(node);
  }
  node->result_float = first_float_type(node);
  node->is_double = kt_computes_in_float64(node);
  node->outputs[0] = build(node);
  if (node->outputs[0]) node->outputs[0] = kt_stored_as(node, node->outputs[0], node->result_float);
  check_nothing_is_left(node);
}

kt_status kt_apply_operator(kt_node *node) {
  node->pool = node->builder->graph->pool;
  node->scratch = kt_arena_child(node->builder->graph->arena);
  node->refusal = NULL;
  run(node);
  kt_arena_destroy(node->scratch);
  return kt_annotate(node->refusal, "%s", node->origin);
}
