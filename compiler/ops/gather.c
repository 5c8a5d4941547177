/* Operators that take their indices from a tensor. Constant indices are checked here, and any
 * others as the model runs. */
#include <inttypes.h>

#include "compiler/ops/stage.h"

/* `index`, which may count from the end, within [0, extent). With a range, one from the end stays.
 */
static int64_t constant_index(kt_node *node, int64_t index, int64_t extent) {
  int64_t bound = kt_bound_of(extent);
  if (index < -bound || index >= bound)
    kt_invalid(node, "the index %" PRId64 " is out of range for an axis of %" PRId64, index, bound);
  kt_require_at_least(node, kt_size_of(node, extent), index < 0 ? -index : index + 1);
  return index < 0 && !kt_is_ranged(extent) ? index + extent : index;
}

/* The node's indices. They address `count` axes of the data in turn, from `first` on; if they are
 * constant, the result holds no negative ones for a fixed axis. */
static const kt_node_value *read_indices(kt_node *node, int first, int count) {
  const kt_node_value *indices = node->inputs[1];
  const int64_t *extents = node->inputs[0]->shape.dims + first;
  for (int k = 0; k < count && kt_most_elements(&indices->shape) > 0; k++) {
    if (extents[k] == 0) kt_invalid(node, "it indexes axis %d, which is empty", first + k);
  }
  if (!indices->data) return indices;
  kt_integers given = kt_constant_integers(node, 1);
  void *elements;
  const kt_node_value *table = kt_new_constant(node, KT_INT32, &indices->shape, &elements);
  for (int k = 0; count > 0 && k < given.count; k++) {
    ((int32_t *)elements)[k] = (int32_t)constant_index(node, given.items[k], extents[k % count]);
  }
  return table;
}

static const kt_expr *index_at(kt_node *node, const kt_node_value *indices, kt_indices i,
                               int64_t extent) {
  kt_pool *pool = node->pool;
  const kt_expr *index = kt_at(node, indices, i);
  if (!indices->data) return kt_checked_index(node, index, extent);
  if (!kt_is_ranged(extent)) return kt_clamp(pool, index, 0, extent - 1);
  index = kt_load_as_literal(pool, index, node->builder->graph);
  index = kt_select(pool, kt_binary(pool, KT_LESS, index, kt_int(pool, 0)),
                    kt_add(pool, index, kt_size_of(node, extent)), index);
  return kt_clamp_index(node, index, extent);
}

/* Sets `shape` from the data's to the result's, and gives where each element comes from. */
static kt_indices gathered(kt_node *node, const char *attribute, kt_shape *shape) {
  const kt_shape data = *shape;
  int rank = data.rank, axis = kt_axis(node, kt_integer_attribute(node, attribute, 0), rank);
  const kt_node_value *indices = read_indices(node, axis, 1);
  int own = indices->shape.rank;
  *shape = kt_join_shapes(node, kt_shape_part(&data, 0, axis), indices->shape);
  *shape = kt_join_shapes(node, *shape, kt_shape_part(&data, axis + 1, rank));

  kt_indices i = kt_axes(node, shape), source = i, place = {0};
  for (int k = 0; k < own; k++) place.at[k] = i.at[axis + k];
  for (int k = axis + 1; k < rank; k++) source.at[k] = i.at[k + own - 1];
  int64_t extent = data.dims[axis];
  source.at[axis] = indices->data && !kt_is_ranged(extent)
                        ? kt_look_up_index(node, indices, place, extent)
                        : index_at(node, indices, place, extent);
  return source;
}

static const kt_node_value *gather(kt_node *node) {
  kt_shape shape = node->inputs[0]->shape;
  kt_indices source = gathered(node, "axis", &shape);
  return kt_view(node, node->inputs[0], &shape, source);
}

/* Field `at` of bytes that hold `fields` each along their last axis, the low bits first. */
static const kt_expr *field_at(kt_node *node, const kt_node_value *x, kt_indices at,
                               int64_t fields) {
  kt_pool *pool = node->pool;
  const kt_expr **last = &at.at[x->shape.rank - 1], *field = kt_remainder(pool, *last, fields);
  *last = kt_quotient(pool, *last, fields);
  const kt_expr *byte = kt_at(node, kt_as_operand(node, x, &x->shape), at);
  if (fields == 1) return byte;
  return kt_remainder(pool,
                      kt_binary(pool, KT_SHIFT_RIGHT, byte, kt_scale(pool, field, 8 / fields)),
                      1 << 8 / fields);
}

/* Gather from a table that has a scale for each block. */
static const kt_node_value *gather_block_quantized(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *scales = node->inputs[2], *zeros = kt_input(node, 3);
  kt_need_rank(node, x, 1, KT_MAX_RANK);
  kt_need_fixed(node, &x->shape, kt_axis_range(0, x->shape.rank));
  int last = x->shape.rank - 1;
  int axis = kt_axis(node, kt_integer_attribute(node, "quantize_axis", 1), x->shape.rank);
  int64_t bits = kt_integer_attribute(node, "bits", 4),
          block = kt_integer_attribute(node, "block_size", 128);
  if ((bits != 2 && bits != 4 && bits != 8) || block < 1 || block > KT_MAX_ELEMENTS)
    kt_invalid(node, "it has %" PRId64 " bits in blocks of %" PRId64 "; they must be 2, 4 or 8",
               bits, block);
  int64_t fields = x->has_4_bits ? 1 : 8 / bits;
  if (!x->has_4_bits &&
      (x->dtype != KT_UINT8 || axis != last || kt_integer_attribute(node, "gather_axis", 0) != 0))
    kt_invalid(
        node,
        "bytes must be uint8, gathered along their first axis and in blocks along their last");
  kt_shape shape = x->shape, blocks;
  shape.dims[last] *= fields, blocks = shape;
  blocks.dims[axis] = kt_ceil_quotient(shape.dims[axis], block);
  kt_need_shape(node, "the scales", scales, &blocks);
  blocks.dims[last] = kt_ceil_quotient(blocks.dims[last], fields);
  if (zeros) kt_need_shape(node, "the zero points", zeros, &blocks);

  kt_indices source = gathered(node, "gather_axis", &shape), of_block = source;
  of_block.at[axis] = kt_quotient(pool, source.at[axis], block);
  const kt_expr *zero = zeros ? field_at(node, zeros, of_block, fields)
                              : kt_int(pool, x->has_4_bits ? 0 : 1 << (bits - 1));
  const kt_expr *level =
      kt_cast(pool, kt_sub(pool, field_at(node, x, source, fields), zero), KT_FLOAT32);
  return kt_compute(node, KT_FLOAT32, &shape, kt_mul(pool, level, kt_at(node, scales, of_block)));
}

/* Those of GatherElements and ScatterElements. */
static const kt_node_value *read_element_indices(kt_node *node, int axis) {
  const kt_node_value *x = node->inputs[0];
  int rank = x->shape.rank;
  const kt_node_value *indices = read_indices(node, axis, 1);
  kt_need_rank(node, indices, rank, rank);
  for (int k = 0; k < rank; k++) {
    const kt_expr *spare = kt_sub(node->pool, kt_size_of(node, x->shape.dims[k]),
                                  kt_size_of(node, indices->shape.dims[k]));
    if (k == axis || kt_require_at_least(node, spare, 0)) continue;
    kt_invalid(node, "indices of shape %s reach past data of shape %s along axis %d",
               kt_shape_words(node, &indices->shape), kt_shape_words(node, &x->shape), k);
  }
  return indices;
}

static const kt_node_value *gather_elements(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  const kt_node_value *indices = read_element_indices(node, axis);
  kt_indices source = kt_axes(node, &indices->shape);
  source.at[axis] = index_at(node, indices, source, x->shape.dims[axis]);
  return kt_view(node, x, &indices->shape, source);
}

/* GatherND and ScatterND: the last axis of the indices holds tuples, each naming a slice. */
typedef struct tuples {
  const kt_node_value *indices;
  int length;
  kt_shape list;   /* how the tuples are arranged */
  kt_shape slices; /* of everything that they name */
} tuples;

static tuples read_tuples(kt_node *node, int batch) {
  const kt_shape *data = &node->inputs[0]->shape, *given = &node->inputs[1]->shape;
  kt_need_rank(node, node->inputs[1], batch + 1, KT_MAX_RANK);
  int64_t length = kt_fixed(node, given->dims[given->rank - 1]);
  bool fits = batch + length <= data->rank;
  for (int k = 0; fits && k < batch; k++)
    fits = kt_match_extents(node, given->dims[k], data->dims[k]);
  if (!fits) {
    kt_invalid(node, "indices of shape %s do not fit data of shape %s", kt_shape_words(node, given),
               kt_shape_words(node, data));
  }
  tuples t = {.indices = read_indices(node, batch, (int)length),
              .length = (int)length,
              .list = kt_shape_part(given, 0, given->rank - 1)};
  t.slices = kt_join_shapes(node, t.list, kt_shape_part(data, batch + t.length, data->rank));
  return t;
}

/* Fills `point` with the tuple at `place`, as indices into axes of these extents. */
static void tuple_at(kt_node *node, const tuples *t, kt_indices place, const int64_t *extents,
                     const kt_expr **point) {
  for (int k = 0; k < t->length; k++) {
    place.at[t->list.rank] = kt_int(node->pool, k);
    point[k] = index_at(node, t->indices, place, extents[k]);
  }
}

static const kt_node_value *gather_nd(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  bool batched = kt_find_attribute(node, "batch_dims", KT_INTEGER_ATTRIBUTE);
  int batch = batched ? (int)kt_required_integer(node, "batch_dims", 0, KT_MAX_RANK - 1) : 0;
  tuples t = read_tuples(node, batch);
  kt_indices i = kt_axes(node, &t.slices), source = i;
  tuple_at(node, &t, i, x->shape.dims + batch, source.at + batch);
  for (int k = t.list.rank; k < t.slices.rank; k++) {
    source.at[batch + t.length + k - t.list.rank] = i.at[k];
  }
  return kt_view(node, x, &t.slices, source);
}

/* A stage computes each of its elements, so a scatter is turned around: a slice of the data asks
 * which updates are its own. For each update, this is the number of its slice. */
static const kt_node_value *scatter_targets(kt_node *node, const tuples *t) {
  kt_shape bounds = kt_bounds_of(&node->inputs[0]->shape);
  kt_indices point = {0};
  tuple_at(node, t, kt_axes(node, &t->list), node->inputs[0]->shape.dims, point.at);
  const kt_node_value *targets = kt_compute(
      node, KT_INT32, &t->list, kt_flatten(node->pool, t->length, bounds.dims, point.at));
  return kt_reshape(node, targets,
                    &(kt_shape){.rank = 1, .dims = {kt_extent_of(node, &t->list, ~0U)}});
}

/* For each slice, one more than the number of its last update, or 0. */
static const kt_node_value *last_updates(kt_node *node, const kt_node_value *targets,
                                         int64_t slices) {
  kt_pool *pool = node->pool;
  kt_shape shape = {.rank = 1, .dims = {slices}};
  if (targets->data) {
    void *elements;
    const kt_node_value *table = kt_new_constant(node, KT_INT32, &shape, &elements);
    for (int32_t k = 0; k < targets->shape.dims[0]; k++) {
      ((int32_t *)elements)[((const int32_t *)targets->data)[k]] = k + 1;
    }
    return table;
  }
  kt_indices update = kt_reduction_axes(node, &targets->shape);
  const kt_expr *is_own =
      kt_binary(pool, KT_EQUAL, kt_at(node, targets, update), kt_axes(node, &shape).at[0]);
  return kt_reduce(node, KT_REDUCE_MAX, KT_INT32, &shape, &targets->shape,
                   kt_select(pool, is_own, kt_offset(pool, update.at[0], 1), kt_int(pool, 0)),
                   NULL);
}

/* From a total, and the number of updates in it beside the data's own element. */
static const kt_expr *mean_of(kt_node *node, const kt_expr *const *x) {
  const kt_expr *terms = kt_cast(node->pool, kt_offset(node->pool, x[1], 1), x[0]->type);
  return kt_binary(node->pool, KT_DIV, x[0], terms);
}

/* By a scatter's attribute 'reduction'. */
static const kt_reducer reducers[] = {KT_NO_REDUCER, KT_REDUCE_SUM, KT_REDUCE_PRODUCT,
                                      KT_REDUCE_MAX, KT_REDUCE_MIN, KT_REDUCE_SUM};

static const kt_node_value *scatter_elements(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *updates = node->inputs[2];
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  int mode = kt_choice_attribute(node, "reduction", "none, add, mul, max, min");
  if (mode && x->dtype == KT_BOOL) kt_unsupported(node, "it reduces bools; add a Cast");
  const kt_node_value *indices = read_element_indices(node, axis);
  const kt_shape *listed = &indices->shape;
  kt_need_shape(node, "the tensor of updates", updates, listed);
  if (kt_most_elements(listed) == 0) return x;
  const kt_node_value *targets = kt_compute(
      node, KT_INT32, listed, index_at(node, indices, kt_axes(node, listed), x->shape.dims[axis]));

  kt_shape along = kt_shape_part(listed, axis, axis + 1);
  kt_indices i = kt_axes(node, &x->shape), source = i;
  source.at[axis] = kt_reduction_axes(node, &along).at[0];
  const kt_expr *is_own = kt_binary(pool, KT_EQUAL, kt_at(node, targets, source), i.at[axis]);
  for (int k = 0; k < listed->rank; k++) {
    if (k != axis && listed->dims[k] != x->shape.dims[k])
      is_own = kt_and(pool, is_own, kt_within_extent(node, i.at[k], listed->dims[k]));
  }
  if (mode) {
    return kt_combine(node, kt_reducer_op(reducers[mode]), x,
                      kt_reduce(node, reducers[mode], x->dtype, &x->shape, &along,
                                kt_at(node, updates, source), is_own));
  }
  const kt_node_value *last =
      kt_reduce(node, KT_REDUCE_MAX, KT_INT32, &x->shape, &along,
                kt_select(pool, is_own, source.at[axis], kt_int(pool, -1)), NULL);
  const kt_expr *update = kt_at(node, last, i);
  source.at[axis] = kt_clamp_index(node, update, along.dims[0]);
  return kt_compute(node, x->dtype, &x->shape,
                    kt_select(pool, kt_binary(pool, KT_LESS, update, kt_int(pool, 0)),
                              kt_at(node, x, i), kt_at(node, updates, source)));
}

static const kt_node_value *scatter_nd(kt_node *node) {
  enum { MEAN = 5 };
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  int mode = kt_choice_attribute(node, "reduction", "none, add, mul, max, min, mean");
  if (mode && x->dtype == KT_BOOL) kt_unsupported(node, "it reduces bools; add a Cast");
  tuples t = read_tuples(node, 0);
  kt_need_shape(node, "the tensor of updates", node->inputs[2], &t.slices);
  if (kt_most_elements(&t.slices) == 0) return x;

  const kt_node_value *targets = scatter_targets(node, &t);
  kt_shape listed =
      kt_join_shapes(node, targets->shape, kt_shape_part(&x->shape, t.length, x->shape.rank));
  const kt_node_value *updates = kt_reshape(node, node->inputs[2], &listed);
  kt_indices i = kt_axes(node, &x->shape), source = {0};
  for (int k = 1; k < listed.rank; k++) source.at[k] = i.at[t.length + k - 1];
  kt_shape bounds = kt_bounds_of(&x->shape);
  const kt_expr *slice = kt_flatten(pool, t.length, bounds.dims, i.at);

  if (mode) {
    source.at[0] = kt_reduction_axes(node, &targets->shape).at[0];
    const kt_expr *is_own = kt_binary(pool, KT_EQUAL, kt_at(node, targets, source), slice);
    const kt_node_value *change = kt_reduce(node, reducers[mode], x->dtype, &x->shape,
                                            &targets->shape, kt_at(node, updates, source), is_own);
    const kt_node_value *y = kt_combine(node, kt_reducer_op(reducers[mode]), x, change);
    if (mode != MEAN) return y;
    const kt_node_value *counts = kt_reduce(node, KT_REDUCE_SUM, KT_INT32, &x->shape,
                                            &targets->shape, kt_int(pool, 1), is_own);
    return kt_map_elements(node, mean_of, 2, (const kt_node_value *[]){y, counts});
  }
  const kt_node_value *last =
      last_updates(node, targets, kt_extent_of(node, &bounds, kt_axis_range(0, t.length)));
  const kt_expr *update = kt_offset(pool, kt_at(node, last, (kt_indices){.at = {slice}}), -1);
  source.at[0] = kt_clamp(pool, update, 0, kt_bound_of(listed.dims[0]) - 1);
  const kt_expr *is_kept = kt_binary(pool, KT_LESS, update, kt_int(pool, 0));
  return kt_compute(node, x->dtype, &x->shape,
                    kt_select(pool, is_kept, kt_at(node, x, i), kt_at(node, updates, source)));
}

const kt_operator kt_gather_operators[] = {
    {"Gather", 1, "ai", gather},
    {"GatherBlockQuantized", 1, "qif|s", gather_block_quantized, .domain = KT_MICROSOFT_DOMAIN},
    {"GatherElements", 1, "ai", gather_elements},
    {"GatherND", 1, "ai", gather_nd},
    {"Scatter", 1, "ais", scatter_elements},
    {"ScatterElements", 1, "ais", scatter_elements},
    {"ScatterND", 1, "ais", scatter_nd},
    {0},
};
