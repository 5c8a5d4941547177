/* Operators whose results are known at compile time, and those that pass their input on. */
#include <math.h>
#include <string.h>

#include "compiler/ops/found_sizes.h"
#include "compiler/ops/opset6.h"

static const kt_node_value *constant_of(kt_node *node, kt_dtype dtype, kt_shape shape,
                                        const void *items) {
  void *elements;
  const kt_node_value *value = kt_new_constant(node, dtype, &shape, &elements);
  size_t size = kt_tensor_bytes(dtype, &shape);
  if (size) memcpy(elements, items, size);
  return value;
}

static const kt_node_value *constant(kt_node *node) {
  const kt_attribute *given = kt_find_attribute(node, "value", KT_TENSOR_ATTRIBUTE);
  if (given) return given->tensor;
  given = kt_find_attribute(node, "value_float", KT_REAL_ATTRIBUTE);
  if (given) return constant_of(node, KT_FLOAT32, (kt_shape){0}, given->reals.items);
  given = kt_find_attribute(node, "value_floats", KT_REALS_ATTRIBUTE);
  if (given)
    return constant_of(node, KT_FLOAT32, (kt_shape){.rank = 1, .dims = {given->reals.count}},
                       given->reals.items);
  given = kt_find_attribute(node, "value_int", KT_INTEGER_ATTRIBUTE);
  if (given) return constant_of(node, KT_INT64, (kt_shape){0}, given->integers.items);
  given = kt_find_attribute(node, "value_ints", KT_INTEGERS_ATTRIBUTE);
  if (!given) kt_unsupported(node, "it needs a dense tensor of numbers in the attribute 'value'");
  return constant_of(node, KT_INT64, (kt_shape){.rank = 1, .dims = {given->integers.count}},
                     given->integers.items);
}

/* The one element of `x`. */
static const kt_expr *scalar_of(kt_node *node, const char *role, const kt_node_value *x) {
  kt_need_scalar(node, role, x);
  return kt_broadcast_at(node, x, &x->shape, (kt_indices){0});
}

static const kt_node_value *constant_of_shape(kt_node *node) {
  const kt_attribute *given = kt_find_attribute(node, "value", KT_TENSOR_ATTRIBUTE);
  const kt_node_value *fill = given ? given->tensor : kt_scalar(node, 0);
  kt_shape shape = kt_shape_from(node, kt_size_input(node, 0));
  return kt_compute(node, fill->dtype, &shape, scalar_of(node, "the attribute 'value'", fill));
}

static int clamped_axis(int64_t axis, int rank) {
  return (int)kt_lesser(kt_greater(axis < 0 ? axis + rank : axis, 0), rank);
}

static const kt_node_value *extents_as_tensor(kt_node *node, kt_shape shape,
                                              const int64_t *extents) {
  const kt_expr *sizes[KT_MAX_RANK];
  int ranged = 0;
  for (int i = 0; i < kt_most_elements(&shape); i++)
    sizes[i] = kt_size_of(node, extents[i]), ranged += kt_is_ranged(extents[i]);
  if (!ranged) return constant_of(node, KT_INT64, shape, extents);
  return kt_compute(node, KT_INT64, &shape,
                    kt_stage_of_formulas(node->pool, KT_INT64, &shape, sizes).value);
}

static const kt_node_value *shape_of(kt_node *node) {
  const kt_shape *shape = &node->inputs[0]->shape;
  int first = clamped_axis(kt_integer_attribute(node, "start", 0), shape->rank);
  int end = clamped_axis(kt_integer_attribute(node, "end", shape->rank), shape->rank);
  return extents_as_tensor(node, (kt_shape){.rank = 1, .dims = {kt_greater(end - first, 0)}},
                           shape->dims + first);
}

static const kt_node_value *size_of(kt_node *node) {
  int64_t size = kt_extent_of(node, &node->inputs[0]->shape, ~0U);
  return extents_as_tensor(node, (kt_shape){0}, &size);
}

static long double range_parameter(kt_node *node, int input) {
  kt_need_scalar(node, "each input", node->inputs[input]);
  if (kt_is_float(node->inputs[input]->dtype)) return kt_constant_reals(node, input).items[0];
  return (long double)kt_constant_integers(node, input).items[0];
}

static int64_t constant_range_length(kt_node *node) {
  long double start = range_parameter(node, 0), limit = range_parameter(node, 1);
  long double steps = (limit - start) / range_parameter(node, 2);
  if (!isfinite(steps)) kt_invalid(node, "its step is 0, or an input is not finite");
  /* In finer arithmetic than the model's, 0.3 / 0.1 would be a little over 3. */
  if (kt_is_float(node->inputs[0]->dtype)) steps = (float)steps;
  int64_t length = (int64_t)fminl(fmaxl(ceill(steps), 0), 0x1p62L);
  return kt_extent_from(node, kt_int(node->pool, length));
}

/* A float must be a size, or a whole number. */
static const kt_expr *whole_parameter(kt_node *node, int input) {
  kt_need_scalar(node, "each input", node->inputs[input]);
  if (!kt_is_float(node->inputs[input]->dtype)) return kt_size_input(node, input).items[0];
  const kt_expr *x = kt_element_formula(node->builder->graph, node->inputs[input]->tensor, 0);
  if (x && x->op == KT_TO_FLOAT) return x->operands[0];
  long double real = range_parameter(node, input);
  if (real == floorl(real) && fabsl(real) < KT_MAX_ELEMENTS)
    return kt_int(node->pool, (int64_t)real);
  kt_unsupported(node, "with a limit that has a range, its start and step must be whole numbers");
}

/* A step of 0 gives no elements. */
static int64_t found_range_length(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *zero = kt_zero(pool, x[0]->type), *stays = kt_binary(pool, KT_EQUAL, x[2], zero);
  const kt_expr *back = kt_binary(pool, KT_DIV, kt_sub(pool, x[0], x[1]),
                                  kt_select(pool, stays, kt_literal_like(pool, zero, 1), x[2]));
  if (zero->type == KT_FLOAT32) back = kt_cast(pool, kt_unary(pool, KT_FLOOR, back), KT_INT64);
  const kt_expr *length = kt_binary(pool, KT_MAX, kt_scale(pool, back, -1), kt_int(pool, 0));
  return kt_extent_from(node, kt_select(pool, stays, kt_int(pool, 0), length));
}

static int64_t range_length(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_expr *given[3];
  unsigned flags = 0;
  for (int k = 0; k < KT_COUNT(given); k++) {
    kt_need_scalar(node, "each input", node->inputs[k]);
    given[k] = kt_element_of(node, node->inputs[k], 0), flags |= given[k]->flags;
  }
  if (flags & KT_READS) return found_range_length(node, given);
  if (!node->inputs[2]->data || (node->inputs[0]->data && node->inputs[1]->data))
    return constant_range_length(node);
  const kt_expr *start = whole_parameter(node, 0), *limit = whole_parameter(node, 1);
  const kt_expr *back =
      kt_binary(pool, KT_DIV, kt_sub(pool, start, limit), whole_parameter(node, 2));
  if (kt_is(whole_parameter(node, 2), -1)) back = kt_sub(pool, limit, start);
  if (kt_is(whole_parameter(node, 2), 0)) kt_invalid(node, "its step is 0");
  return kt_extent_from(node, kt_binary(pool, KT_MAX, kt_scale(pool, back, -1), kt_int(pool, 0)));
}

static const kt_node_value *range(kt_node *node) {
  kt_pool *pool = node->pool;
  kt_dtype dtype = node->inputs[0]->dtype;
  kt_integer_attribute(node, "stash_type", 0); /* It bears only on 16-bit floats. */
  kt_shape shape = {.rank = 1, .dims = {range_length(node)}};
  const kt_expr *i = kt_cast(pool, kt_axes(node, &shape).at[0], kt_value_type(dtype));
  const kt_expr *distance = kt_mul(pool, i, scalar_of(node, "the step", node->inputs[2]));
  return kt_compute(node, dtype, &shape,
                    kt_add(pool, scalar_of(node, "the start", node->inputs[0]), distance));
}

static const kt_node_value *eye_like(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 2, 2);
  kt_dtype dtype = kt_type_attribute(node, "dtype", x->dtype);
  node->result_float = KT_FLOAT32;
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *is_one = kt_binary(pool, KT_EQUAL, kt_sub(pool, i.at[1], i.at[0]),
                                    kt_int(pool, kt_integer_attribute(node, "k", 0)));
  return kt_compute(node, dtype, &x->shape, kt_cast(pool, is_one, dtype));
}

static const kt_node_value *identity(kt_node *node) {
  return node->inputs[0];
}

static bool is_constant_zero(kt_node *node, const kt_node_value *x) {
  const kt_expr *element = scalar_of(node, "each of the ratio and the training mode", x);
  return element == kt_zero(node->pool, x->dtype);
}

static const kt_node_value *dropout(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *ratio = kt_input(node, 1),
                      *training = kt_input(node, 2);
  kt_integer_attribute(node, "seed", 0); /* It bears only on training. */
  bool has_ratio = node->opset >= 12 || kt_real_attribute(node, "ratio", 0.5F) != 0;
  bool trains = kt_is_not_test(node) || (training && !is_constant_zero(node, training));
  if (trains && has_ratio && !(ratio && is_constant_zero(node, ratio))) {
    kt_unsupported(node, "training mode drops elements at random; export the model for inference");
  }
  if (kt_wants(node, 1)) {
    kt_dtype dtype = node->opset < 10 ? x->dtype : KT_BOOL;
    const kt_expr *kept = kt_cast(node->pool, kt_bool(node->pool, true), dtype);
    node->outputs[1] = kt_compute(node, dtype, &x->shape, kept);
  }
  return x;
}

const kt_operator kt_constant_operators[] = {
    {"Constant", 1, "", constant},
    {"ConstantOfShape", 1, "i", constant_of_shape},
    {"Shape", 1, "a", shape_of},
    {"Size", 1, "a", size_of},
    {"Range", 1, "nss", range},
    {"Identity", 1, "v", identity},
    {"EyeLike", 1, "a", eye_like},
    {"Dropout", 6, "f|fb", dropout},
    {0},
};
