/* Operators that choose each element from among several sources by its position. */
#include <inttypes.h>

#include "compiler/ops/stage.h"

enum { PARTS_IN_A_STAGE = 12 };

static int concat_axis(kt_node *node) {
  int64_t axis = kt_required_integer(node, "axis", INT64_MIN, INT64_MAX);
  return kt_axis(node, axis, node->inputs[0]->shape.rank);
}

static const kt_node_value *concat_group(kt_node *node, int count,
                                         const kt_node_value *const *parts) {
  kt_pool *pool = node->pool;
  int axis = concat_axis(node);
  kt_shape shape = parts[0]->shape;
  const kt_expr *end = kt_int(pool, 0), *element = NULL;
  for (int k = 0; k < count; k++)
    end = kt_add(pool, end, kt_size_of(node, parts[k]->shape.dims[axis]));
  shape.dims[axis] = kt_extent_from(node, end);
  kt_indices i = kt_axes(node, &shape), source = i;
  for (int k = count - 1; k >= 0; k--) {
    const kt_expr *is_before_end = kt_binary(pool, KT_LESS, i.at[axis], end);
    end = kt_sub(pool, end, kt_size_of(node, parts[k]->shape.dims[axis]));
    source.at[axis] = kt_sub(pool, i.at[axis], end);
    const kt_expr *own = kt_at(node, parts[k], source);
    element = element ? kt_select(pool, is_before_end, own, element) : own;
  }
  return kt_compute(node, parts[0]->dtype, &shape, element);
}

static const kt_node_value *concat(kt_node *node) {
  int axis = concat_axis(node), count = 0;
  const kt_node_value **parts = KT_NEW(node->scratch, const kt_node_value *, node->input_count);
  for (int k = 0; k < node->input_count; k++) {
    const kt_node_value *part = node->inputs[k];
    kt_shape expected = node->inputs[0]->shape;
    expected.dims[axis] = part->shape.dims[axis];
    kt_need_shape(node, "an input", part, &expected);
    if (expected.dims[axis]) parts[count++] = part;
  }
  if (count == 0) return node->inputs[0];
  return kt_join_in_groups(node, concat_group, PARTS_IN_A_STAGE, count, parts);
}

const kt_node_value *kt_stack(kt_node *node, int64_t axis, int count,
                              const kt_node_value *const *parts) {
  const kt_shape *each = &parts[0]->shape;
  int at = kt_axis(node, axis, each->rank + 1);
  kt_shape shape = kt_shape_part(each, 0, at);
  kt_append_axis(node, &shape, 1);
  shape = kt_join_shapes(node, shape, kt_shape_part(each, at, each->rank));
  const kt_node_value **layers = KT_NEW(node->scratch, const kt_node_value *, count);
  for (int k = 0; k < count; k++) {
    if (parts[k]->is_sequence || parts[k]->dtype != parts[0]->dtype)
      kt_invalid(node, "it stacks values that are not tensors of one type");
    kt_need_shape(node, "a tensor to stack", parts[k], each);
    layers[k] = kt_reshape(node, parts[k], &shape);
  }
  return kt_apply_along(node, "Concat", at, count, layers);
}

typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

/* Brings an index that lies outside [0, extent) back in. */
static const kt_expr *fold_back(kt_node *node, pad_mode mode, const kt_expr *index,
                                int64_t extent) {
  kt_pool *pool = node->pool;
  const kt_expr *size = kt_size_of(node, extent);
  if (mode == EDGE || extent == 1) return kt_clamp_index(node, index, extent);
  if (mode == WRAP) return kt_binary(pool, KT_MOD, index, size);
  if (index->least >= 0 && index->most < size->least) return index;
  const kt_expr *period = kt_step(pool, size, 2, kt_int(pool, -2));
  bool reflects_once = index->least > -size->least && index->most <= period->least;
  index = reflects_once ? kt_binary(pool, KT_MAX, index, kt_unary(pool, KT_NEG, index))
                        : kt_binary(pool, KT_MOD, index, period);
  return kt_binary(pool, KT_MIN, index, kt_sub(pool, period, index));
}

static void read_pads(kt_node *node, int rank, const kt_expr **before, const kt_expr **after) {
  kt_size_list pads = kt_moved_sizes(node, "pads", 11, 1);
  kt_integers axes = kt_constant_integers(node, 3);
  kt_axis_set_of(node, axes, rank);
  int count = kt_input(node, 3) ? axes.count : rank;
  if (pads.count != 2 * count)
    kt_invalid(node, "it has %d pads, but needs %d", pads.count, 2 * count);
  for (int axis = 0; axis < rank; axis++) before[axis] = after[axis] = kt_int(node->pool, 0);
  for (int k = 0; k < pads.count; k++) {
    const kt_expr *pad = pads.items[k];
    if (!(pad->flags & KT_READS) &&
        (pad->least < -KT_MAX_ELEMENTS || pad->most > KT_MAX_ELEMENTS)) {
      kt_unsupported(node, "the pad %" PRId64 " is past the limit of %" PRId64,
                     pad->most > 0 ? pad->most : pad->least, KT_MAX_ELEMENTS);
    }
    int axis = axes.count ? kt_axis(node, axes.items[k % count], rank) : k % count;
    (k < count ? before : after)[axis] = pad;
  }
}

static const kt_expr *pad_value(kt_node *node, kt_dtype dtype) {
  const kt_node_value *given = kt_input(node, 2);
  if (given && kt_most_elements(&given->shape) > 0) {
    kt_need_scalar(node, "the value", given);
    return kt_broadcast_at(node, given, &given->shape, (kt_indices){0});
  }
  float value = node->opset < 11 ? kt_real_attribute(node, "value", 0) : 0;
  return kt_cast(node->pool, kt_float(node->pool, value), dtype);
}

/* A negative pad crops, before anything is reflected or wrapped. */
static const kt_node_value *pad(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  pad_mode mode = kt_choice_attribute(node, "mode", "constant, reflect, edge, wrap");
  const kt_expr *value = pad_value(node, x->dtype), *inside = kt_bool(pool, true);
  const kt_expr *before[KT_MAX_RANK], *after[KT_MAX_RANK], *zero = kt_int(pool, 0);
  kt_shape shape = x->shape;
  read_pads(node, shape.rank, before, after);
  for (int axis = 0; axis < shape.rank; axis++) {
    const kt_expr *both = kt_add(pool, before[axis], after[axis]);
    shape.dims[axis] = kt_extent_from(node, kt_add(pool, kt_size_of(node, shape.dims[axis]), both));
  }

  kt_indices source = kt_axes(node, &shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (before[axis] == zero && after[axis] == zero) continue;
    const kt_expr *index = kt_sub(pool, source.at[axis], before[axis]);
    if (mode == CONSTANT) {
      inside = kt_and(pool, inside, kt_within_extent(node, index, x->shape.dims[axis]));
    } else if (shape.dims[axis] > 0) {
      const kt_expr *first = kt_binary(pool, KT_MAX, kt_scale(pool, before[axis], -1), zero);
      const kt_expr *kept = kt_add(pool, kt_sub(pool, kt_size_of(node, x->shape.dims[axis]), first),
                                   kt_binary(pool, KT_MIN, after[axis], zero));
      if (!kt_require_at_least(node, kept, 1))
        kt_invalid(node, "axis %d has no elements to pad with", axis);
      index = fold_back(node, mode, kt_sub(pool, index, first), kt_extent_from(node, kept));
      index = kt_add(pool, index, first);
    }
    source.at[axis] = index;
  }
  if (kt_is(inside, true)) return kt_view(node, x, &shape, source);
  return kt_compute(node, x->dtype, &shape, kt_select(pool, inside, kt_at(node, x, source), value));
}

static const kt_node_value *trilu(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *k = kt_input(node, 1);
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  if (k) kt_need_scalar(node, "the diagonal", k);
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *edge = k ? kt_broadcast_at(node, k, &k->shape, i) : kt_int(pool, 0);
  const kt_expr *diagonal = kt_sub(pool, i.at[x->shape.rank - 1], i.at[x->shape.rank - 2]);
  const kt_expr *kept = kt_flag_attribute(node, "upper", true)
                            ? kt_binary(pool, KT_LESS_EQUAL, edge, diagonal)
                            : kt_binary(pool, KT_LESS_EQUAL, diagonal, edge);
  return kt_compute(node, x->dtype, &x->shape,
                    kt_select(pool, kept, kt_at(node, x, i), kt_zero(pool, x->dtype)));
}

const kt_operator kt_joining_operators[] = {
    {"Concat", 4, "a|s*", concat},
    {"Pad", 2, "a|isi", pad},
    {"Trilu", 1, "a|i", trilu},
    {0},
};
