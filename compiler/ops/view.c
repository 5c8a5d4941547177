/* Views: operators that are one load at other indices. */
#include <inttypes.h>

#include "compiler/ops/found_sizes.h"

/* Gives each extent that depends on data its meaning, where it is 0 or -1, and a size. */
static void find_extents(kt_node *node, kt_size_list dims, bool zero_copies) {
  kt_pool *pool = node->pool;
  const kt_shape *source = &node->inputs[0]->shape;
  const kt_expr *count = kt_count_of(node, source, ~0U), *others = kt_int(pool, 1), *one = others;
  for (int axis = 0; axis < dims.count; axis++) {
    const kt_expr **size = &dims.items[axis];
    if (zero_copies && axis < source->rank) {
      *size = kt_select(pool, kt_binary(pool, KT_EQUAL, *size, kt_int(pool, 0)),
                        kt_size_of(node, source->dims[axis]), *size);
    }
    others = kt_mul(pool, others,
                    kt_select(pool, kt_binary(pool, KT_LESS, *size, kt_int(pool, 0)), one, *size));
  }
  const kt_expr *rest = kt_binary(pool, KT_DIV, count, kt_binary(pool, KT_MAX, others, one));
  int64_t most = count->most ? count->most : kt_default_bound(dims.count);
  if (node->open_extents > 1) most = kt_lesser(most, kt_default_bound(node->open_extents));
  for (int axis = 0; axis < dims.count; axis++) {
    const kt_expr **size = &dims.items[axis];
    if (!((*size)->flags & KT_READS)) continue;
    *size = kt_found_size(
        node, kt_select(pool, kt_binary(pool, KT_EQUAL, *size, kt_int(pool, -1)), rest, *size),
        most);
  }
}

static const kt_node_value *reshape(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_size_list dims = kt_size_input(node, 1);
  bool zero_copies = !kt_flag_attribute(node, "allowzero", false);
  if (node->open_extents && dims.count <= KT_MAX_RANK) find_extents(node, dims, zero_copies);
  kt_shape shape = {0};
  int open = -1;
  for (int axis = 0; axis < dims.count; axis++) {
    int64_t extent = kt_extent_from(node, dims.items[axis]);
    if (extent == 0 && zero_copies) extent = x->shape.dims[kt_axis(node, axis, x->shape.rank)];
    if (extent == -1 && open < 0) open = axis, extent = 1;
    kt_append_axis(node, &shape, extent);
  }
  kt_check_shape(node, &shape);
  if (open >= 0) {
    const kt_expr *rest = kt_ratio_of_counts(node, &x->shape, &shape);
    shape.dims[open] = -1;
    if (!rest) {
      kt_invalid(node, "a tensor of shape %s cannot become %s; check the input shapes",
                 kt_shape_words(node, &x->shape), kt_shape_words(node, &shape));
    }
    shape.dims[open] = kt_extent_from(node, rest);
  }
  return kt_reshape(node, x, &shape);
}

static const kt_node_value *flatten(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int rank = x->shape.rank;
  int64_t axis = kt_integer_attribute(node, "axis", 1);
  kt_axis_set outer = kt_axis_range(0, axis == rank ? rank : kt_axis(node, axis, rank));
  return kt_reshape(node, x,
                    &(kt_shape){.rank = 2,
                                .dims = {kt_extent_of(node, &x->shape, outer),
                                         kt_extent_of(node, &x->shape, ~outer)}});
}

static const kt_node_value *squeeze(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_axis_set axes = kt_axis_set_of(node, kt_moved_integers(node, "axes", 13, 1), x->shape.rank);
  kt_shape shape = {0};
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int64_t extent = x->shape.dims[axis];
    bool listed = axes >> axis & 1;
    if (!axes && kt_size_of(node, extent)->least <= 1) kt_fixed(node, extent);
    if (listed && !kt_match_extents(node, extent, 1)) {
      kt_invalid(node, "axis %d of the shape %s is not 1; check the input shapes", axis,
                 kt_shape_words(node, &x->shape));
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
static const kt_expr *slice_bound(kt_pool *pool, const kt_expr *bound, const kt_expr *extent,
                                  int64_t least, const kt_expr *most) {
  const int64_t far = 2 * KT_MAX_ELEMENTS;
  bound = kt_clamp(pool, bound, -far, far);
  bound = kt_select(pool, kt_binary(pool, KT_LESS, bound, kt_int(pool, 0)),
                    kt_add(pool, bound, extent), bound);
  return kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, bound, kt_int(pool, least)), most);
}

static const kt_node_value *slice(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_size_list starts = kt_moved_sizes(node, "starts", 10, 1),
               ends = kt_moved_sizes(node, "ends", 10, 2);
  kt_integers axes = kt_moved_integers(node, "axes", 10, 3), steps = kt_constant_integers(node, 4);
  if (node->opset >= 10 && !kt_input(node, 1)) kt_invalid(node, "input 2 is missing");
  if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
      (steps.count && steps.count != starts.count)) {
    kt_invalid(node, "its starts, ends, axes and steps differ in number");
  }
  kt_axis_set_of(node, axes, x->shape.rank);

  kt_shape shape = x->shape;
  const kt_expr *firsts[KT_MAX_RANK] = {0};
  int64_t strides[KT_MAX_RANK] = {0};
  for (int k = 0; k < starts.count; k++) {
    int axis = kt_axis(node, axes.count ? axes.items[k] : k, shape.rank);
    int64_t step = steps.count ? steps.items[k] : 1;
    if (step == 0) kt_invalid(node, "a step is 0");
    step = kt_lesser(kt_greater(step, -KT_MAX_ELEMENTS), KT_MAX_ELEMENTS);
    int64_t back = step < 0, forward = back ? -1 : 1;
    const kt_expr *extent = kt_size_of(node, shape.dims[axis]),
                  *last = kt_offset(pool, extent, -back);
    firsts[axis] = slice_bound(pool, starts.items[k], extent, 0, last);
    const kt_expr *distance = kt_scale(
        pool, kt_sub(pool, slice_bound(pool, ends.items[k], extent, -back, last), firsts[axis]),
        forward);
    distance = kt_clamp(pool, distance, 0, extent->most);
    shape.dims[axis] = kt_extent_from(
        node, kt_quotient(pool, kt_offset(pool, distance, step * forward - 1), step * forward));
    strides[axis] = step;
  }
  kt_indices source = kt_axes(node, &shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (strides[axis] == 0) continue;
    source.at[axis] = kt_step(pool, source.at[axis], strides[axis], firsts[axis]);
  }
  return kt_view(node, x, &shape, source);
}

const kt_node_value *kt_slice_from(kt_node *node, const kt_node_value *x, int axis,
                                   const kt_expr *first, int64_t extent) {
  kt_shape shape = x->shape;
  shape.dims[axis] = extent;
  kt_indices source = kt_axes(node, &shape);
  source.at[axis] = kt_add(node->pool, source.at[axis], first);
  return kt_view(node, x, &shape, source);
}

const kt_node_value *kt_slice_at(kt_node *node, const kt_node_value *x, int axis, int64_t index) {
  kt_shape shape = kt_join_shapes(node, kt_shape_part(&x->shape, 0, axis),
                                  kt_shape_part(&x->shape, axis + 1, x->shape.rank));
  kt_indices i = kt_axes(node, &shape), source = i;
  source.at[axis] = kt_int(node->pool, index);
  for (int k = axis; k < shape.rank; k++) source.at[k + 1] = i.at[k];
  return kt_view(node, x, &shape, source);
}

/* Without a list, the parts are equal but for a shorter last one. */
static kt_size_list split_sizes(kt_node *node, const kt_expr *extent) {
  kt_pool *pool = node->pool;
  int count = node->output_count;
  kt_size_list sizes = kt_moved_sizes(node, "split", 13, 1);
  if (node->opset >= 18 && kt_integer_attribute(node, "num_outputs", count) != count) {
    kt_invalid(node, "the attribute 'num_outputs' differs from its %d outputs", count);
  }
  if (sizes.count) return sizes;
  sizes = (kt_size_list){KT_NEW(node->scratch, const kt_expr *, count), count};
  const kt_expr *each =
      kt_quotient(pool, kt_offset(pool, extent, node->opset >= 18 ? count - 1 : 0), count);
  for (int k = 0; k < count; k++) {
    const kt_expr *left = kt_binary(pool, KT_MAX, kt_step(pool, each, -k, extent), kt_int(pool, 0));
    sizes.items[k] = kt_binary(pool, KT_MIN, each, left);
  }
  return sizes;
}

static const kt_node_value *split(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  int64_t extent = x->shape.dims[axis];
  const kt_expr *first = kt_int(node->pool, 0);
  kt_size_list sizes = split_sizes(node, kt_size_of(node, extent));
  for (int k = 0; k < sizes.count && sizes.count == node->output_count; k++) {
    node->outputs[k] = kt_slice_from(node, x, axis, first, kt_extent_from(node, sizes.items[k]));
    first = kt_add(node->pool, first, sizes.items[k]);
  }
  if (sizes.count == node->output_count &&
      kt_match_extents(node, kt_extent_from(node, first), extent))
    return node->outputs[0];
  kt_invalid(node,
             "its sizes do not split an axis of %" PRId64 " into %d parts; check the input shapes",
             kt_bound_of(extent), node->output_count);
}

static const kt_node_value *expand(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_pool *pool = node->pool;
  kt_size_list dims = kt_size_input(node, 1);
  for (int axis = 0; axis < dims.count; axis++) {
    const kt_expr **size = &dims.items[axis];
    int own = axis + x->shape.rank - dims.count;
    if (!((*size)->flags & KT_READS) || own < 0 || x->shape.dims[own] == 1) continue;
    const kt_expr *extent = kt_size_of(node, x->shape.dims[own]);
    if (extent->least <= 1 && kt_is_found(node, extent)) continue;
    *size = kt_select(pool, kt_binary(pool, KT_EQUAL, *size, kt_int(pool, 1)), extent, *size);
    *size = kt_found_size(node, *size, extent->most);
    if (kt_match_extents(node, kt_extent_from(node, *size), x->shape.dims[own])) *size = extent;
    node->open_extents--;
  }
  kt_shape given = kt_shape_from(node, dims);
  kt_shape shape = kt_broadcast_shapes(node, &given, &x->shape);
  if (kt_shape_equal(&shape, &x->shape)) return x;
  return kt_compute(node, x->dtype, &shape,
                    kt_broadcast_at(node, x, &shape, kt_axes(node, &shape)));
}

static const kt_node_value *tile(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_shape shape = kt_shape_from(node, kt_size_input(node, 1));
  kt_need_rank(node, x, shape.rank, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    kt_shape both = {.rank = 2, .dims = {shape.dims[axis], x->shape.dims[axis]}};
    shape.dims[axis] = kt_extent_of(node, &both, ~0U);
  }
  kt_indices source = kt_axes(node, &shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] == x->shape.dims[axis]) continue;
    source.at[axis] =
        kt_binary(node->pool, KT_MOD, source.at[axis], kt_size_of(node, x->shape.dims[axis]));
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
             b->size, kt_shape_words(node, &node->inputs[0]->shape));
}

static const kt_node_value *depth_to_space(kt_node *node) {
  kt_pool *pool = node->pool;
  blocks b = read_blocks(node);
  const int64_t *dims = node->inputs[0]->shape.dims;
  if (kt_fixed(node, dims[1]) % (b.size * b.size)) refuse_blocks(node, &b);
  b.dims[b.channel] = dims[1] / (b.size * b.size);
  kt_shape shape = {.rank = 4,
                    .dims = {dims[0], b.dims[b.channel], kt_step_extent(node, dims[2], b.size, 0),
                             kt_step_extent(node, dims[3], b.size, 0)}};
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
  b.dims[b.channel] = kt_fixed(node, dims[1]);
  kt_shape shape = {.rank = 4, .dims = {dims[0], dims[1] * b.size * b.size}};
  for (int axis = 2; axis < shape.rank; axis++) {
    shape.dims[axis] =
        kt_extent_from(node, kt_quotient(pool, kt_size_of(node, dims[axis]), b.size));
    if (!kt_match_extents(node, dims[axis], kt_step_extent(node, shape.dims[axis], b.size, 0)))
      refuse_blocks(node, &b);
  }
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
