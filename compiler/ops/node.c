/* Reading and checking a node's inputs and attributes. */
#include "compiler/ops/node.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/ops/extents.h"

const kt_node_value *kt_node_value_of(kt_graph *graph, int tensor) {
  const kt_tensor *entry = &graph->tensors.items[tensor];
  kt_node_value value = {.tensor = tensor,
                         .dtype = entry->dtype,
                         .shape = kt_join_extents(graph, entry),
                         .data = entry->data};
  return kt_duplicate(graph->arena, &value, sizeof value);
}

static _Noreturn void leave(kt_node *node, kt_status refusal) {
  node->refusal = refusal;
  longjmp(node->escape, 1);
}

void kt_invalid(kt_node *node, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kt_status refusal = kt_fail_list(KT_INVALID, format, arguments);
  va_end(arguments);
  leave(node, refusal);
}

void kt_unsupported(kt_node *node, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kt_status refusal = kt_fail_list(KT_UNSUPPORTED, format, arguments);
  va_end(arguments);
  leave(node, refusal);
}

void kt_insist(kt_node *node, kt_status status) {
  if (status) leave(node, status);
}

const kt_node_value *kt_input(const kt_node *node, int index) {
  return index < node->input_count ? node->inputs[index] : NULL;
}

bool kt_wants(const kt_node *node, int output) {
  return output < node->output_count && node->wanted[output];
}

static const char *kind_name(kt_attribute_kind kind) {
  switch (kind) {
    case KT_REAL_ATTRIBUTE: return "a float";
    case KT_INTEGER_ATTRIBUTE: return "an integer";
    case KT_TEXT_ATTRIBUTE: return "a string";
    case KT_TENSOR_ATTRIBUTE: return "a tensor";
    case KT_GRAPH_ATTRIBUTE: return "a graph";
    case KT_TEXTS_ATTRIBUTE: return "a list of strings";
    case KT_REALS_ATTRIBUTE: return "a list of floats";
    case KT_INTEGERS_ATTRIBUTE: return "a list of integers";
  }
  return "another kind of value";
}

static bool is_empty_list(const kt_attribute *attribute) {
  return (attribute->kind == KT_REALS_ATTRIBUTE || attribute->kind == KT_INTEGERS_ATTRIBUTE) &&
         attribute->integers.count + attribute->reals.count == 0;
}

const kt_attribute *kt_find_attribute(kt_node *node, const char *name, kt_attribute_kind kind) {
  for (int i = 0; i < node->attribute_count; i++) {
    kt_attribute *attribute = &node->attributes[i];
    if (strcmp(attribute->name, name) != 0) continue;
    attribute->was_read = true;
    if (attribute->kind == kind) return attribute;
    /* An empty list has no elements to tell its writer which kind it is. */
    if (is_empty_list(attribute)) return NULL;
    kt_invalid(node, "the attribute '%s' must be %s, not %s", name, kind_name(kind),
               kind_name(attribute->kind));
  }
  return NULL;
}

int64_t kt_integer_attribute(kt_node *node, const char *name, int64_t otherwise) {
  const kt_attribute *attribute = kt_find_attribute(node, name, KT_INTEGER_ATTRIBUTE);
  return attribute ? attribute->integers.items[0] : otherwise;
}

int64_t kt_required_integer(kt_node *node, const char *name, int64_t least, int64_t most) {
  const kt_attribute *attribute = kt_find_attribute(node, name, KT_INTEGER_ATTRIBUTE);
  if (!attribute) kt_invalid(node, "the attribute '%s' is missing", name);
  int64_t value = attribute->integers.items[0];
  if (value >= least && value <= most) return value;
  kt_invalid(node, "the attribute '%s' is %" PRId64 "; it must be from %" PRId64 " to %" PRId64,
             name, value, least, most);
}

bool kt_flag_attribute(kt_node *node, const char *name, bool otherwise) {
  if (!kt_find_attribute(node, name, KT_INTEGER_ATTRIBUTE)) return otherwise;
  return kt_required_integer(node, name, 0, 1);
}

float kt_real_attribute(kt_node *node, const char *name, float otherwise) {
  const kt_attribute *attribute = kt_find_attribute(node, name, KT_REAL_ATTRIBUTE);
  return attribute ? attribute->reals.items[0] : otherwise;
}

kt_integers kt_integers_attribute(kt_node *node, const char *name) {
  const kt_attribute *attribute = kt_find_attribute(node, name, KT_INTEGERS_ATTRIBUTE);
  return attribute ? attribute->integers : (kt_integers){0};
}

kt_dtype kt_type_attribute(kt_node *node, const char *name, kt_dtype otherwise) {
  int64_t type = kt_integer_attribute(node, name, otherwise);
  if (kt_traits_of(type)) return (kt_dtype)type;
  kt_unsupported(node, "the attribute '%s' is ONNX's type %" PRId64 "; use %s", name, type,
                 kt_dtype_names().text);
}

int kt_choice_attribute(kt_node *node, const char *name, const char *choices) {
  const kt_attribute *attribute = kt_find_attribute(node, name, KT_TEXT_ATTRIBUTE);
  if (!attribute || !*attribute->text) return 0;
  const char *choice = choices;
  for (int position = 0; *choice; position++) {
    size_t length = strcspn(choice, ",");
    if (strncmp(choice, attribute->text, length) == 0 && !attribute->text[length]) return position;
    choice += length + strspn(choice + length, ", ");
  }
  kt_invalid(node, "the attribute '%s' is '%s'; the choices are %s", name, attribute->text,
             choices);
}

static const kt_node_value *constant_input(kt_node *node, int input) {
  const kt_node_value *x = kt_input(node, input);
  if (!x || x->data) return x;
  if (kt_element_formula(node->builder->graph, x->tensor, 0)) {
    kt_unsupported(node,
                   "input %d depends on a dimension that has a range, and must be a constant; give "
                   "that dimension one size",
                   input + 1);
  }
  kt_unsupported(node,
                 "input %d decides a shape, but is known only at run time; export the model with "
                 "that value as a constant, or give it with --constant",
                 input + 1);
}

kt_integers kt_constant_integers(kt_node *node, int input) {
  const kt_node_value *x = constant_input(node, input);
  if (!x) return (kt_integers){0};
  int count = (int)kt_most_elements(&x->shape);
  if (x->dtype == KT_INT64) return (kt_integers){.items = x->data, .count = count};
  int64_t *widened = KT_NEW(node->scratch, int64_t, count);
  for (int i = 0; i < count; i++) widened[i] = kt_integer_element(x->dtype, x->data, i);
  return (kt_integers){.items = widened, .count = count};
}

int64_t kt_constant_integer(kt_node *node, const char *role, int input) {
  kt_need_scalar(node, role, node->inputs[input]);
  return kt_constant_integers(node, input).items[0];
}

kt_reals kt_constant_reals(kt_node *node, int input) {
  const kt_node_value *x = constant_input(node, input);
  if (!x) return (kt_reals){0};
  int count = (int)kt_most_elements(&x->shape);
  float *widened = KT_NEW(node->scratch, float, count);
  for (int i = 0; i < count; i++) widened[i] = (float)kt_element_as_double(x->dtype, x->data, i);
  return (kt_reals){.items = widened, .count = count};
}

kt_integers kt_moved_integers(kt_node *node, const char *name, int moved, int input) {
  if (node->opset >= moved) return kt_constant_integers(node, input);
  if (!kt_input(node, input)) return kt_integers_attribute(node, name);
  kt_invalid(node, "'%s' is an attribute before opset %d, not an input, and this is opset %d", name,
             moved, node->opset);
}

int kt_axis(kt_node *node, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  kt_invalid(node, "the axis %" PRId64 " is out of range for %d axes", axis, rank);
}

kt_axis_set kt_axis_set_of(kt_node *node, kt_integers axes, int rank) {
  kt_axis_set set = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis = kt_axis(node, axes.items[i], rank);
    if (set >> axis & 1) kt_invalid(node, "the axis %d is listed twice", axis);
    set |= 1U << axis;
  }
  return set;
}

kt_axis_set kt_axis_range(int first, int end) {
  return ((1U << end) - 1) & ~((1U << first) - 1);
}

void kt_need_rank(kt_node *node, const kt_node_value *x, int least, int most) {
  if (x->shape.rank >= least && x->shape.rank <= most) return;
  bool few = x->shape.rank < least;
  const char *bound = few ? "at least " : "at most ";
  kt_invalid(node, "an input has the shape %s, but needs %s%d axes",
             kt_shape_words(node, &x->shape), least == most ? "" : bound, few ? least : most);
}

void kt_need_shape(kt_node *node, const char *role, const kt_node_value *x, const kt_shape *shape) {
  bool fits = x->shape.rank == shape->rank;
  for (int i = 0; fits && i < shape->rank; i++)
    fits = kt_match_extents(node, x->shape.dims[i], shape->dims[i]);
  if (fits) return;
  kt_invalid(node, "%s has the shape %s, but needs %s", role, kt_shape_words(node, &x->shape),
             kt_shape_words(node, shape));
}

void kt_need_scalar(kt_node *node, const char *role, const kt_node_value *x) {
  kt_need_fixed(node, &x->shape, ~0U);
  if (kt_most_elements(&x->shape) != 1) kt_need_shape(node, role, x, &(kt_shape){0});
}
