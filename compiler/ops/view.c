/* Views: operators that are one load at other indices. */
#include <inttypes.h>

#include "compiler/ops/stage.h"

static const kt_node_value *reshape(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_integers dims = kt_constant_integers(node, 1);
  bool zero_copies = !kt_flag_attribute(node, "allowzero", false);
  kt_shape shape = {0};
  int open = -1;
  for (int axis = 0; axis < dims.count; axis++) {
    int64_t extent = dims.items[axis];
    if (extent == 0 && zero_copies) extent = x->shape.dims[kt_axis(node, axis, x->shape.rank)];
    if (extent == -1 && open < 0) open = axis, extent = 1;
    kt_append_axis(node, &shape, extent);
  }
  kt_check_shape(node, &shape);
  if (open >= 0) {
    int64_t elements = kt_shape_elements(&x->shape), others = kt_shape_elements(&shape);
    shape.dims[open] = -1;
    if (others == 0 || elements % others != 0) {
      kt_invalid(node, "a tensor of shape %s cannot become %s; check the input shapes",
                 kt_shape_text(&x->shape).text, kt_shape_text(&shape).text);
    }
    shape.dims[open] = elements / others;
  }
  return kt_reshape(node, x, &shape);
}

static const kt_node_value *flatten(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int rank = x->shape.rank;
  int64_t axis = kt_integer_attribute(node, "axis", 1);
  kt_axis_set outer = kt_axis_range(0, axis == rank ? rank : kt_axis(node, axis, rank));
  return kt_reshape(
      node, x,
      &(kt_shape){.rank = 2,
                  .dims = {kt_extent_of(&x->shape, outer), kt_extent_of(&x->shape, ~outer)}});
}

static const kt_node_value *squeeze(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes = kt_axis_set_of(node, kt_moved_integers(node, "axes", 13, 1), x->shape.rank);
  kt_shape shape = {0};
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int64_t extent = x->shape.dims[axis];
    bool listed = axes >> axis & 1;
    if (listed && extent != 1) {
      kt_invalid(node, "axis %d of the shape %s is not 1; check the input shapes", axis,
                 kt_shape_text(&x->shape).text);
    }
    if (axes ? !listed : extent != 1) kt_append_axis(node, &shape, extent);
  }
  return kt_reshape(node, x, &shape);
}

static const kt_node_value *unsqueeze(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_integers listed = kt_moved_integers(node, "axes", 13, 1);
  kt_shape shape = x->shape;
  for (int i = 0; i < listed.count; i++) kt_append_axis(node, &shape, 1);
  kt_axis_set axes = kt_axis_set_of(node, listed, shape.rank);
  for (int axis = 0, next = 0; axis < shape.rank; axis++) {
    shape.dims[axis] = axes >> axis & 1 ? 1 : x->shape.dims[next++];
  }
  return kt_reshape(node, x, &shape);
}

static const kt_node_value *transpose(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int rank = x->shape.rank, order[KT_MAX_RANK];
  kt_integers given = kt_integers_attribute(node, "perm");
  if (given.count && kt_axis_set_of(node, given, rank) != kt_axis_range(0, rank)) {
    kt_invalid(node, "the attribute 'perm' has %d values, but needs %d", given.count, rank);
  }
  kt_shape shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++) {
    order[axis] = given.count ? kt_axis(node, given.items[axis], rank) : rank - 1 - axis;
    shape.dims[axis] = x->shape.dims[order[axis]];
  }
  kt_indices i = kt_axes(node, &shape), source = {0};
  for (int axis = 0; axis < rank; axis++) source.at[order[axis]] = i.at[axis];
  return kt_view(node, x, &shape, source);
}

/* A bound that may count from the end, held within [least, most]. */
static int64_t slice_bound(int64_t bound, int64_t extent, int64_t least, int64_t most) {
  return kt_lesser(kt_greater(bound < 0 ? bound + extent : bound, least), most);
}

static const kt_node_value *slice(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_integers starts = kt_moved_integers(node, "starts", 10, 1);
  kt_integers ends = kt_moved_integers(node, "ends", 10, 2);
  kt_integers axes = kt_moved_integers(node, "axes", 10, 3), steps = kt_constant_integers(node, 4);
  if (node->opset >= 10 && !kt_input(node, 1)) kt_invalid(node, "input 2 is missing");
  if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
      (steps.count && steps.count != starts.count)) {
    kt_invalid(node, "its starts, ends, axes and steps differ in number");
  }
  kt_axis_set_of(node, axes, x->shape.rank);

  kt_shape shape = x->shape;
  int64_t firsts[KT_MAX_RANK] = {0}, strides[KT_MAX_RANK] = {0};
  for (int k = 0; k < starts.count; k++) {
    int axis = kt_axis(node, axes.count ? axes.items[k] : k, shape.rank);
    int64_t extent = shape.dims[axis], step = steps.count ? steps.items[k] : 1;
    if (step == 0) kt_invalid(node, "a step is 0");
    step = kt_lesser(kt_greater(step, -KT_MAX_ELEMENTS), KT_MAX_ELEMENTS);
    int64_t back = step < 0, forward = back ? -1 : 1;
    firsts[axis] = slice_bound(starts.items[k], extent, 0, extent - back);
    int64_t distance = slice_bound(ends.items[k], extent, -back, extent - back) - firsts[axis];
    shape.dims[axis] = kt_ceil_quotient(kt_greater(distance * forward, 0), step * forward);
    strides[axis] = step;
  }
  kt_indices source = kt_axes(node, &shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (strides[axis] == 0) continue;
    source.at[axis] =
        kt_step(node->pool, source.at[axis], strides[axis], kt_int(node->pool, firsts[axis]));
  }
  return kt_view(node, x, &shape, source);
}

/* Without a list, the parts are equal but for a shorter last one. */
static kt_integers split_sizes(kt_node *node, int64_t extent) {
  int count = node->output_count;
  kt_integers sizes = kt_moved_integers(node, "split", 13, 1);
  if (node->opset >= 18 && kt_integer_attribute(node, "num_outputs", count) != count) {
    kt_invalid(node, "the attribute 'num_outputs' differs from its %d outputs", count);
  }
  if (sizes.count) return sizes;
  int64_t *equal = KT_NEW(node->scratch, int64_t, count);
  int64_t each = node->opset >= 18 ? kt_ceil_quotient(extent, count) : extent / count;
  for (int k = 0; k < count; k++) equal[k] = kt_lesser(each, kt_greater(extent - k * each, 0));
  return (kt_integers){.items = equal, .count = count};
}

static const kt_node_value *split(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  int64_t extent = x->shape.dims[axis], first = 0;
  kt_integers sizes = split_sizes(node, extent);
  for (int k = 0; k < sizes.count && sizes.count == node->output_count; k++) {
    kt_shape shape = x->shape;
    shape.dims[axis] = sizes.items[k];
    kt_indices source = kt_axes(node, &shape);
    source.at[axis] = kt_offset(node->pool, source.at[axis], first);
    node->outputs[k] = kt_view(node, x, &shape, source);
    first += sizes.items[k];
  }
  if (first == extent && sizes.count == node->output_count) return node->outputs[0];
  kt_invalid(node,
             "its sizes do not split an axis of %" PRId64 " into %d parts; check the input shapes",
             extent, node->output_count);
}

static const kt_node_value *expand(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_shape given = kt_shape_from(node, kt_constant_integers(node, 1));
  kt_shape shape = kt_broadcast_shapes(node, &given, &x->shape);
  if (kt_shape_equal(&shape, &x->shape)) return x;
  return kt_compute(node, x->dtype, &shape,
                    kt_broadcast_at(node, x, &shape, kt_axes(node, &shape)));
}

static const kt_node_value *tile(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_shape shape = kt_shape_from(node, kt_constant_integers(node, 1));
  kt_need_rank(node, x, shape.rank, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] *= x->shape.dims[axis];
  kt_indices source = kt_axes(node, &shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    source.at[axis] = kt_remainder(node->pool, source.at[axis], x->shape.dims[axis]);
  }
  return kt_view(node, x, &shape, source);
}

/* How a deep tensor's channel splits into a shallow one's channel and a place in the block. */
typedef struct blocks {
  int64_t size, dims[3];
  int channel, row, column; /* positions in `dims` */
} blocks;

static blocks read_blocks(kt_node *node) {
  kt_need_rank(node, node->inputs[0], 4, 4);
  int64_t size = kt_required_integer(node, "blocksize", 1, INT16_MAX);
  bool channel_first = kt_choice_attribute(node, "mode", "DCR, CRD");
  return (blocks){.size = size,
                  .dims = {size, size, size},
                  .channel = channel_first ? 0 : 2,
                  .row = channel_first,
                  .column = channel_first + 1};
}

static _Noreturn void refuse_blocks(kt_node *node, const blocks *b) {
  kt_invalid(node, "blocks of %" PRId64 " do not divide the shape %s; check the input shapes",
             b->size, kt_shape_text(&node->inputs[0]->shape).text);
}

static const kt_node_value *depth_to_space(kt_node *node) {
  kt_pool *pool = node->pool;
  blocks b = read_blocks(node);
  const int64_t *dims = node->inputs[0]->shape.dims;
  if (dims[1] % (b.size * b.size)) refuse_blocks(node, &b);
  b.dims[b.channel] = dims[1] / (b.size * b.size);
  kt_shape shape = {.rank = 4,
                    .dims = {dims[0], b.dims[b.channel], dims[2] * b.size, dims[3] * b.size}};
  kt_indices i = kt_axes(node, &shape), parts = {0};
  parts.at[b.channel] = i.at[1];
  parts.at[b.row] = kt_remainder(pool, i.at[2], b.size);
  parts.at[b.column] = kt_remainder(pool, i.at[3], b.size);
  kt_indices source = {.at = {i.at[0], kt_flatten(pool, 3, b.dims, parts.at),
                              kt_quotient(pool, i.at[2], b.size),
                              kt_quotient(pool, i.at[3], b.size)}};
  return kt_view(node, node->inputs[0], &shape, source);
}

static const kt_node_value *space_to_depth(kt_node *node) {
  kt_pool *pool = node->pool;
  blocks b = read_blocks(node);
  const int64_t *dims = node->inputs[0]->shape.dims;
  if (dims[2] % b.size || dims[3] % b.size) refuse_blocks(node, &b);
  b.dims[b.channel] = dims[1];
  kt_shape shape = {
      .rank = 4, .dims = {dims[0], dims[1] * b.size * b.size, dims[2] / b.size, dims[3] / b.size}};
  kt_indices i = kt_axes(node, &shape), parts = {0};
  kt_unflatten(pool, i.at[1], 3, b.dims, parts.at);
  kt_indices source = {.at = {i.at[0], parts.at[b.channel],
                              kt_step(pool, i.at[2], b.size, parts.at[b.row]),
                              kt_step(pool, i.at[3], b.size, parts.at[b.column])}};
  return kt_view(node, node->inputs[0], &shape, source);
}

const kt_operator kt_view_operators[] = {
    {"Reshape", 5, "ai", reshape},
    {"Flatten", 1, "a", flatten},
    {"Squeeze", 1, "a|i", squeeze},
    {"Unsqueeze", 1, "a|i", unsqueeze},
    {"Transpose", 1, "a", transpose},
    {"Slice", 1, "a|iiii", slice},
    {"Split", 2, "a|i", split},
    {"Expand", 1, "ai", expand},
    {"Tile", 6, "ai", tile},
    {"DepthToSpace", 1, "a", depth_to_space},
    {"SpaceToDepth", 1, "a", space_to_depth},
    {0},
};
