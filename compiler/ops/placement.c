/* Operators that place values at positions which an input gives. */
#include <inttypes.h>

#include "compiler/ops/stage.h"

static const kt_node_value *one_hot(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *indices = node->inputs[0], *values = node->inputs[2];
  kt_need_scalar(node, "the depth", node->inputs[1]);
  kt_need_shape(node, "the pair of values", values, &(kt_shape){.rank = 1, .dims = {2}});
  const kt_expr *depth =
      kt_is_float(node->inputs[1]->dtype)
          ? kt_cast(pool, kt_float(pool, kt_constant_reals(node, 1).items[0]), KT_INT64)
          : kt_size_input(node, 1).items[0];
  int rank = indices->shape.rank;
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", -1), rank + 1);
  kt_shape shape = kt_shape_part(&indices->shape, 0, axis);
  kt_append_axis(node, &shape, kt_extent_from(node, depth));
  shape = kt_join_shapes(node, shape, kt_shape_part(&indices->shape, axis, rank));

  kt_indices i = kt_axes(node, &shape), source = i;
  for (int k = axis; k < rank; k++) source.at[k] = i.at[k + 1];
  const kt_expr *index = kt_cast(pool, kt_at(node, indices, source), KT_INT64);
  const kt_expr *is_hot = kt_binary(pool, KT_EQUAL, index, i.at[axis]);
  if (node->opset >= 11) {
    is_hot = kt_binary(pool, KT_OR, is_hot,
                       kt_binary(pool, KT_EQUAL, index, kt_sub(pool, i.at[axis], depth)));
  }
  node->result_float = KT_FLOAT32;
  return kt_compute(node, values->dtype, &shape,
                    kt_select(pool, is_hot, kt_at(node, values, (kt_indices){{kt_int(pool, 1)}}),
                              kt_at(node, values, (kt_indices){{kt_int(pool, 0)}})));
}

static const kt_node_value *reverse_sequence(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *lengths = node->inputs[1];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  int batch = kt_flag_attribute(node, "batch_axis", true);
  int time = kt_flag_attribute(node, "time_axis", false);
  if (batch == time) kt_invalid(node, "its batch_axis and its time_axis are both %d", time);
  kt_need_shape(node, "the tensor of lengths", lengths,
                &(kt_shape){.rank = 1, .dims = {x->shape.dims[batch]}});
  kt_indices source = kt_axes(node, &x->shape);
  const kt_expr *t = source.at[time];
  const kt_expr *length =
      kt_binary(pool, KT_CHECKED, kt_at(node, lengths, (kt_indices){{source.at[batch]}}),
                kt_offset(pool, kt_size_of(node, x->shape.dims[time]), 1));
  source.at[time] = kt_select(pool, kt_binary(pool, KT_LESS, t, length),
                              kt_offset(pool, kt_sub(pool, length, t), -1), t);
  return kt_view(node, x, &x->shape, source);
}

/* Writes each batch's update into a cache, from that batch's index on. */
static const kt_node_value *tensor_scatter(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *past = node->inputs[0], *update = node->inputs[1],
                      *starts = kt_input(node, 2);
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", -2), past->shape.rank);
  bool wraps = kt_choice_attribute(node, "mode", "linear, circular");
  if (axis == 0) kt_invalid(node, "its axis is the batch's");
  kt_shape fitting = past->shape;
  fitting.dims[axis] = update->shape.dims[axis];
  kt_need_shape(node, "the update", update, &fitting);
  const kt_expr *room = kt_size_of(node, past->shape.dims[axis]);
  const kt_expr *spare = kt_sub(pool, room, kt_size_of(node, fitting.dims[axis]));
  if (!kt_require_at_least(node, spare, 0)) kt_invalid(node, "its update is longer than its cache");

  kt_indices i = kt_axes(node, &past->shape), source = i;
  if (starts) {
    kt_need_shape(node, "the tensor of indices", starts,
                  &(kt_shape){.rank = 1, .dims = {fitting.dims[0]}});
    const kt_expr *start = kt_at(node, starts, i);
    if (!wraps) start = kt_binary(pool, KT_CHECKED, start, kt_offset(pool, spare, 1));
    source.at[axis] = kt_sub(pool, i.at[axis], start);
    if (wraps) source.at[axis] = kt_binary(pool, KT_MOD, source.at[axis], room);
  }
  return kt_compute(node, past->dtype, &past->shape,
                    kt_select(pool, kt_within_extent(node, source.at[axis], fitting.dims[axis]),
                              kt_at(node, update, source), kt_at(node, past, i)));
}

static const kt_node_value *center_crop_pad(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_shape given = kt_shape_from(node, kt_size_input(node, 1)), shape = x->shape;
  kt_integers axes = kt_integers_attribute(node, "axes");
  kt_axis_set_of(node, axes, shape.rank);
  int count = axes.count ? axes.count : shape.rank;
  if (given.rank != count) kt_invalid(node, "it has %d sizes, but needs %d", given.rank, count);
  for (int k = 0; k < count; k++)
    shape.dims[axes.count ? kt_axis(node, axes.items[k], shape.rank) : k] = given.dims[k];

  kt_indices source = kt_axes(node, &shape);
  const kt_expr *inside = kt_bool(pool, true);
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t extent = x->shape.dims[axis];
    if (shape.dims[axis] == extent) continue;
    const kt_expr *excess =
        kt_sub(pool, kt_size_of(node, extent), kt_size_of(node, shape.dims[axis]));
    source.at[axis] =
        kt_add(pool, source.at[axis], kt_truncated_quotient(pool, excess, kt_int(pool, 2)));
    inside = kt_and(pool, inside, kt_within_extent(node, source.at[axis], extent));
  }
  return kt_compute(node, x->dtype, &shape,
                    kt_select(pool, inside, kt_at(node, x, source), kt_zero(pool, x->dtype)));
}

const kt_operator kt_placement_operators[] = {
    {"OneHot", 1, "nna", one_hot},
    {"ReverseSequence", 1, "ai", reverse_sequence},
    {"TensorScatter", 1, "as|i", tensor_scatter},
    {"CenterCropPad", 1, "ai", center_crop_pad},
    {0},
};
