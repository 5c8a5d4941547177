/* Operators on sequences. They rearrange a list of tensors, and add no stage for it. */
#include "compiler/ops/sequence.h"

#include <inttypes.h>

static void check_length(kt_node *node, int64_t count) {
  if (count > KT_MOST_STEPS)
    kt_unsupported(node, "a sequence of %" PRId64 " is past the limit of %d tensors", count,
                   KT_MOST_STEPS);
}

const kt_node_value *kt_sequence_of(kt_node *node, kt_dtype dtype, int count,
                                    const kt_node_value *const *items) {
  kt_arena *arena = node->builder->graph->arena;
  check_length(node, count);
  const kt_node_value **own = KT_NEW(arena, const kt_node_value *, count);
  for (int k = 0; k < count; k++) {
    if (items[k]->is_sequence || items[k]->dtype != dtype)
      kt_invalid(node, "a sequence must hold tensors of %s alone; add a Cast",
                 kt_dtype_name(dtype));
    own[k] = items[k];
  }
  kt_node_value sequence = {
      .tensor = -1, .dtype = dtype, .is_sequence = true, .item_count = count, .items = own};
  return kt_duplicate(arena, &sequence, sizeof sequence);
}

static const kt_node_value *construct(kt_node *node) {
  return kt_sequence_of(node, node->inputs[0]->dtype, node->input_count, node->inputs);
}

static const kt_node_value *empty(kt_node *node) {
  return kt_sequence_of(node, kt_type_attribute(node, "dtype", KT_FLOAT32), 0, NULL);
}

/* Within [0, last], and `last` if it is omitted. */
static int position_in(kt_node *node, int input, int last) {
  int count = node->inputs[0]->item_count;
  int64_t given = kt_input(node, input) ? kt_constant_integer(node, "the position", input) : last;
  if (given >= -count && given <= last) return (int)(given < 0 ? given + count : given);
  kt_invalid(node, "the position %" PRId64 " is out of range for a sequence of %d", given, count);
}

static const kt_node_value *item_at(kt_node *node) {
  const kt_node_value *list = node->inputs[0];
  return list->items[position_in(node, 1, list->item_count - 1)];
}

static const kt_node_value *insert(kt_node *node) {
  const kt_node_value *list = node->inputs[0];
  int at = position_in(node, 2, list->item_count), count = list->item_count + 1;
  const kt_node_value **items = KT_NEW(node->scratch, const kt_node_value *, count);
  for (int k = 0; k < count; k++) items[k] = k == at ? node->inputs[1] : list->items[k - (k > at)];
  return kt_sequence_of(node, list->item_count ? list->dtype : items[0]->dtype, count, items);
}

static const kt_node_value *erase(kt_node *node) {
  const kt_node_value *list = node->inputs[0];
  int count = list->item_count - 1, at = position_in(node, 1, count);
  const kt_node_value **items = KT_NEW(node->scratch, const kt_node_value *, count);
  for (int k = 0; k < count; k++) items[k] = list->items[k + (k >= at)];
  return kt_sequence_of(node, list->dtype, count, items);
}

static const kt_node_value *length(kt_node *node) {
  return kt_compute(node, KT_INT64, &(kt_shape){0},
                    kt_int(node->pool, node->inputs[0]->item_count));
}

static const kt_node_value *join(kt_node *node) {
  const kt_node_value *list = node->inputs[0];
  int64_t axis = kt_required_integer(node, "axis", INT64_MIN, INT64_MAX);
  if (list->item_count == 0) kt_invalid(node, "its sequence is empty");
  if (kt_flag_attribute(node, "new_axis", false))
    return kt_stack(node, axis, list->item_count, list->items);
  return kt_apply_along(node, "Concat", axis, list->item_count, list->items);
}

static const kt_node_value *split(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *given = kt_input(node, 1);
  int axis = kt_axis(node, kt_integer_attribute(node, "axis", 0), x->shape.rank);
  bool keeps_axis = kt_flag_attribute(node, "keepdims", true) || given;
  bool is_listed = given && given->shape.rank > 0;
  kt_integers sizes = kt_constant_integers(node, 1);
  int64_t extent = kt_fixed(node, x->shape.dims[axis]),
          each = given && !is_listed ? sizes.items[0] : 1;
  if (each < 1) kt_invalid(node, "its parts have the size %" PRId64, each);
  int64_t count =
              is_listed ? sizes.count : kt_ceil_quotient(extent, kt_lesser(each, KT_MAX_ELEMENTS)),
          first = 0;
  check_length(node, count);
  const kt_node_value **items = KT_NEW(node->scratch, const kt_node_value *, count);
  for (int k = 0; k < count; k++) {
    int64_t size = is_listed ? sizes.items[k] : kt_lesser(each, extent - first);
    size = kt_extent_from(node, kt_int(node->pool, size));
    items[k] = keeps_axis ? kt_slice_from(node, x, axis, kt_int(node->pool, first), size)
                          : kt_slice_at(node, x, axis, k);
    first += size;
  }
  if (first != extent) kt_invalid(node, "its sizes do not add up to the axis of %" PRId64, extent);
  return kt_sequence_of(node, x->dtype, (int)count, items);
}

const kt_operator kt_sequence_operators[] = {
    {"SequenceConstruct", 1, "a|s*", construct},
    {"SequenceEmpty", 1, "", empty},
    {"SequenceAt", 1, "li", item_at},
    {"SequenceInsert", 1, "la|i", insert},
    {"SequenceErase", 1, "l|i", erase},
    {"SequenceLength", 1, "l", length},
    {"ConcatFromSequence", 1, "l", join},
    {"SplitToSequence", 1, "a|i", split},
    {0},
};
