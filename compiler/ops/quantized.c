/* Dequantising, and finding the integers behind a tensor again. */
#include "compiler/ops/quantized.h"

#include <string.h>

#include "compiler/graph/views.h"

enum { SIGN_BIT = 128, DEEPEST_SEARCH = 16 };

bool kt_is_8_bit(kt_dtype dtype) {
  return dtype == KT_INT8 || dtype == KT_UINT8;
}

static bool is_uniform(const kt_node_value *x) {
  size_t size = kt_dtype_size(x->dtype), bytes = x->data ? kt_tensor_bytes(x->dtype, &x->shape) : 0;
  return bytes && memcmp(x->data, (const char *)x->data + size, bytes - size) == 0;
}

const kt_node_value *kt_quantization_parameter(kt_node *node, const kt_node_value *given,
                                               const kt_shape *shape) {
  if (!given) return NULL;
  bool is_one_zero_point = kt_is_integer(given->dtype) && is_uniform(given);
  if (is_one_zero_point && kt_integer_element(given->dtype, given->data, 0) == 0) return NULL;
  bool is_scalar = is_one_zero_point || kt_most_elements(&given->shape) == 1;
  return kt_as_operand(node, given, is_scalar ? &(kt_shape){0} : shape);
}

const kt_node_value *kt_scalar_parameter(kt_node *node, const char *role,
                                         const kt_node_value *given) {
  if (given) kt_need_scalar(node, role, given);
  return kt_quantization_parameter(node, given, &(kt_shape){0});
}

bool kt_is_per_tensor(const kt_quantized *q) {
  return (!q->scale || !q->scale->shape.rank) && (!q->zero_point || !q->zero_point->shape.rank);
}

static const kt_expr *parameter_at(kt_node *node, const kt_quantized *q,
                                   const kt_node_value *parameter, kt_indices i) {
  kt_shape shape = q->integers->shape;
  if (q->block) {
    i.at[q->axis] = kt_quotient(node->pool, i.at[q->axis], q->block);
    shape.dims[q->axis] = kt_ceil_quotient(shape.dims[q->axis], q->block);
  }
  return kt_at(node, parameter, kt_broadcast_indices(node, parameter, &shape, i));
}

const kt_expr *kt_scale_at(kt_node *node, const kt_quantized *q, kt_indices i) {
  return q->scale ? parameter_at(node, q, q->scale, i) : kt_float(node->pool, 1);
}

const kt_expr *kt_zero_point_at(kt_node *node, const kt_quantized *q, kt_indices i) {
  return q->zero_point ? parameter_at(node, q, q->zero_point, i) : kt_int(node->pool, 0);
}

const kt_expr *kt_steps_at(kt_node *node, const kt_quantized *q, kt_indices i) {
  return kt_sub(node->pool, kt_at(node, q->integers, i), kt_zero_point_at(node, q, i));
}

static const kt_quantized *remember(kt_node *node, int tensor, kt_quantized q) {
  kt_map *known = &node->builder->quantized;
  kt_quantized *kept = kt_duplicate(known->arena, &q, sizeof q);
  kt_map_put(known, &tensor, sizeof tensor, kept);
  return kept;
}

static bool has_positive_scale(const kt_quantized *q) {
  const kt_node_value *scale = q->scale;
  return !scale || (scale->data && kt_element_as_double(scale->dtype, scale->data, 0) > 0);
}

/* A parameter of the tensor that `view` loads, as one of the view. False unless each axis that it
 * varies along is one of the view's, whole. */
static bool move_parameter(kt_node *node, const kt_tensor *view, const kt_node_value **parameter) {
  const kt_node_value *old = *parameter;
  if (!old || !old->shape.rank) return true;
  kt_tensor moved = {.role = KT_STAGE, .dtype = old->dtype, .shape = view->shape};
  for (int axis = 0; axis < moved.shape.rank; axis++) moved.shape.dims[axis] = 1;
  kt_indices source = {0};
  for (int axis = 0, outer = view->value->count - old->shape.rank; axis < old->shape.rank; axis++) {
    const kt_expr *index = view->value->operands[outer + axis];
    source.at[axis] = old->shape.dims[axis] == 1 ? kt_int(node->pool, 0) : index;
    if (old->shape.dims[axis] == 1) continue;
    if (index->op != KT_VARIABLE) return false;
    moved.shape.dims[index->number] = index->most + 1;
  }
  moved.value = kt_at(node, old, source);
  *parameter = kt_tabulate(node, &moved);
  return true;
}

/* The entry of an 8-bit tensor has no scale, and its integers are those of kt_flip_sign. */
static const kt_quantized *find(kt_node *node, int tensor, int depth) {
  const kt_quantized *known = kt_map_get(&node->builder->quantized, &tensor, sizeof tensor);
  kt_tensor stage = kt_stage_of(node, tensor);
  if (known || depth == DEEPEST_SEARCH || stage.role != KT_STAGE) return known;
  const kt_expr *load = stage.value;
  bool selects = !stage.reducer || stage.reducer == KT_REDUCE_MAX || stage.reducer == KT_REDUCE_MIN;
  if (!selects || load->op != KT_LOAD) return NULL;
  kt_dtype loaded = kt_stage_of(node, load->number).dtype;
  if (loaded != stage.dtype && !(kt_is_float(loaded) && kt_is_float(stage.dtype))) return NULL;
  /* Outside its tensor a load gives 0, and not the zero point. */
  if (!stage.guard && !kt_stays_inside(node->builder->graph, load)) return NULL;
  const kt_quantized *source = find(node, (int)load->number, depth + 1);
  if (!source || source->block) return NULL;
  if (stage.reducer && !(kt_is_per_tensor(source) && has_positive_scale(source))) return NULL;
  kt_quantized q = *source;
  if (!move_parameter(node, &stage, &q.scale) || !move_parameter(node, &stage, &q.zero_point)) {
    return NULL;
  }
  stage.dtype = q.integers->dtype;
  stage.value = kt_graph_load(node->builder->graph, q.integers->tensor, load->operands);
  q.integers = kt_restate(node, tensor, &stage);
  return remember(node, tensor, q);
}

const kt_quantized *kt_quantized_of(kt_node *node, const kt_node_value *x) {
  bool may_be = node->builder->quantized.count && !kt_is_8_bit(x->dtype);
  return may_be ? find(node, x->tensor, 0) : NULL;
}

const kt_node_value *kt_flip_sign(kt_node *node, const kt_node_value *x) {
  kt_dtype other = x->dtype == KT_INT8 ? KT_UINT8 : KT_INT8;
  if (x->data) {
    void *elements;
    const kt_node_value *flipped = kt_new_constant(node, other, &x->shape, &elements);
    for (int64_t i = 0, count = kt_most_elements(&x->shape); i < count; i++) {
      ((uint8_t *)elements)[i] = ((const uint8_t *)x->data)[i] ^ SIGN_BIT;
    }
    return flipped;
  }
  const kt_quantized *known = find(node, x->tensor, 0);
  if (known) return known->integers;
  const kt_expr *element = kt_at(node, x, kt_axes(node, &x->shape));
  const kt_node_value *flipped =
      kt_compute(node, other, &x->shape,
                 kt_offset(node->pool, element, other == KT_INT8 ? -SIGN_BIT : SIGN_BIT));
  remember(node, flipped->tensor, (kt_quantized){.integers = x});
  return flipped;
}

const kt_node_value *kt_flip_zero_point(kt_node *node, const kt_node_value *zero_point,
                                        kt_dtype dtype) {
  void *zero;
  if (!zero_point) zero_point = kt_new_constant(node, dtype, &(kt_shape){0}, &zero);
  return kt_quantization_parameter(node, kt_flip_sign(node, zero_point), &zero_point->shape);
}

kt_quantized kt_with_type(kt_node *node, kt_quantized q, kt_dtype dtype) {
  if (q.integers->dtype == dtype) return q;
  q.zero_point = kt_flip_zero_point(node, q.zero_point, q.integers->dtype);
  q.integers = kt_flip_sign(node, q.integers);
  return q;
}

/* The element of a 4-bit constant, from a copy that has two to a byte. */
static const kt_expr *packed_element(kt_node *node, const kt_node_value *x, kt_indices i) {
  kt_pool *pool = node->pool;
  int last = x->shape.rank - 1, least = x->dtype == KT_INT8 ? -8 : 0;
  kt_shape shape = x->shape;
  int64_t extent = shape.dims[last], bytes = shape.dims[last] = kt_ceil_quotient(extent, 2);
  void *elements;
  const kt_node_value *packed = kt_new_constant(node, KT_UINT8, &shape, &elements);
  for (int64_t row = 0, rows = kt_extent_of(node, &shape, kt_axis_range(0, last)); row < rows;
       row++) {
    uint8_t *to = (uint8_t *)elements + row * bytes;
    const int8_t *from = (const int8_t *)x->data + row * extent;
    for (int64_t k = 0; k < extent; k++) to[k / 2] |= (uint8_t)((from[k] - least) << k % 2 * 4);
  }
  const kt_expr *shift = kt_scale(pool, kt_remainder(pool, i.at[last], 2), 4);
  i.at[last] = kt_quotient(pool, i.at[last], 2);
  const kt_expr *bits = kt_binary(pool, KT_SHIFT_RIGHT, kt_at(node, packed, i), shift);
  return kt_offset(pool, kt_remainder(pool, bits, 16), least);
}

const kt_node_value *kt_dequantize(kt_node *node, kt_quantized q, kt_dtype dtype) {
  kt_pool *pool = node->pool;
  bool is_activation = kt_is_8_bit(q.integers->dtype) && !q.integers->data;
  const kt_quantized *stored = is_activation ? find(node, q.integers->tensor, 0) : NULL;
  if (stored) q = kt_with_type(node, q, stored->integers->dtype);

  const kt_node_value *x = q.integers;
  kt_indices i = kt_axes(node, &x->shape);
  bool is_packed = x->has_4_bits && x->data && x->shape.rank > 1;
  const kt_expr *element = kt_sub(pool, is_packed ? packed_element(node, x, i) : kt_at(node, x, i),
                                  kt_zero_point_at(node, &q, i));
  if (q.scale) element = kt_mul(pool, kt_cast(pool, element, KT_FLOAT32), kt_scale_at(node, &q, i));
  const kt_node_value *values = kt_compute(node, q.scale ? dtype : KT_INT32, &x->shape, element);
  remember(node, values->tensor, q);
  return values;
}

const kt_node_value *kt_folded(kt_node *node, const kt_node_value *x) {
  const kt_quantized *q = x->data ? NULL : kt_quantized_of(node, x);
  if (!q || !q->integers->data || !q->scale || q->block) return x;
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *steps = kt_cast(node->pool, kt_steps_at(node, q, i), KT_FLOAT32);
  return kt_tabulate(node,
                     &(kt_tensor){.role = KT_STAGE,
                                  .dtype = x->dtype,
                                  .shape = x->shape,
                                  .value = kt_mul(node->pool, steps, kt_scale_at(node, q, i))});
}

const kt_node_value *kt_reduce_tensor(kt_node *node, kt_reducer reducer, const kt_node_value *x,
                                      kt_indices source, const kt_shape *shape,
                                      const kt_shape *reduction, const kt_expr *guard) {
  const kt_quantized *q = reducer == KT_REDUCE_SUM ? kt_quantized_of(node, x) : NULL;
  if (!q || !q->scale || !kt_is_per_tensor(q) || !kt_is_8_bit(q->integers->dtype) ||
      kt_most_elements(reduction) > INT32_MAX / UINT8_MAX) {
    return kt_reduce(node, reducer, x->dtype, shape, reduction, kt_at(node, x, source), guard);
  }
  const kt_node_value *sum =
      kt_reduce(node, reducer, KT_INT32, shape, reduction, kt_steps_at(node, q, source), guard);
  const kt_expr *steps = kt_unary(node->pool, KT_WRAP32, kt_at(node, sum, kt_axes(node, shape)));
  return kt_compute(
      node, KT_FLOAT32, shape,
      kt_mul(node->pool, kt_cast(node->pool, steps, KT_FLOAT32), kt_scale_at(node, q, source)));
}

void kt_note_float_fallback(kt_node *node, const char *reason) {
  kt_graph *graph = node->builder->graph;
  for (int i = 0; i < node->input_count && i < 2; i++) {
    if (!node->inputs[i] || !kt_quantized_of(node, node->inputs[i])) continue;
    KT_PUSH(graph->arena, graph->float_fallbacks,
            (kt_float_fallback){.node = node->origin, .reason = reason});
    return;
  }
}
