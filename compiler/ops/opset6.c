/* The attributes and the broadcasting of opset 6. */
#include "compiler/ops/opset6.h"

#include "compiler/ops/stage.h"

/* Appends axes of 1 to the second input, until NumPy's rule pairs its first axis with `axis`. */
static void align_second_input(kt_node *node, int axis) {
  const kt_node_value *a = node->inputs[0], *b = node->inputs[1];
  kt_shape shape = b->shape;
  while (axis + shape.rank < a->shape.rank) kt_append_axis(node, &shape, 1);
  const kt_node_value **inputs = KT_NEW(node->builder->graph->arena, const kt_node_value *, 2);
  inputs[0] = a, inputs[1] = kt_reshape(node, b, &shape);
  node->inputs = inputs, node->input_count = 2;
}

void kt_broadcast_from_axis(kt_node *node) {
  const kt_shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
  kt_allow_broadcast(node);
  const kt_attribute *given = kt_find_attribute(node, "axis", KT_INTEGER_ATTRIBUTE);
  if (!given || kt_shape_equal(a, b) || kt_most_elements(b) == 1) return;
  int axis = kt_axis(node, given->integers.items[0], a->rank);
  bool fits = axis + b->rank <= a->rank;
  for (int k = 0; fits && k < b->rank; k++)
    fits = b->dims[k] == 1 || b->dims[k] == a->dims[axis + k];
  if (!fits) {
    kt_invalid(node, "the shape %s does not match %s from axis %d on; check the input shapes",
               kt_shape_words(node, b), kt_shape_words(node, a), axis);
  }
  align_second_input(node, axis);
}

void kt_slopes_by_channel(kt_node *node) {
  const kt_shape *x = &node->inputs[0]->shape, *slopes = &node->inputs[1]->shape;
  if (x->rank > 2 && slopes->rank == 1 && slopes->dims[0] == x->dims[1])
    align_second_input(node, 1);
}

void kt_allow_broadcast(kt_node *node) {
  kt_integer_attribute(node, "broadcast", 0);
}

bool kt_is_not_test(kt_node *node) {
  return node->opset == 6 && kt_integer_attribute(node, "is_test", 1) == 0;
}
