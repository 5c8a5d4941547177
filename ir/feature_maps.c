/* The graph holds no operators, so a convolution is known by its indices. */
#include "ir/feature_maps.h"

#include "ir/workload.h"

/* An image of this many channels is read as well from any layout. */
enum { FEW_CHANNELS = 4 };

static bool uses_pixels(const kt_expr *e, int rank) {
  for (int axis = 2; axis < rank; axis++) {
    if (kt_uses(e, axis)) return true;
  }
  return false;
}

/* What quantising a product's input by blocks starts with. It has a pool's indices, but its last
 * axis holds features, and must stay the innermost. */
static bool finds_largest_magnitude(const kt_tensor *stage) {
  return stage->reducer == KT_REDUCE_MAX && stage->value->op == KT_SELECT &&
         stage->value->operands[1]->op == KT_ABS;
}

/* It slides a window over the pixels, or has weights for each channel that all the pixels share. */
static bool is_convolution_or_pool(kt_arena *arena, const kt_tensor *tensors,
                                   const kt_tensor *stage) {
  if (!stage->reducer || stage->shape.rank < 3 || finds_largest_magnitude(stage)) return false;
  for (int axis = 0; axis < stage->reduction.rank; axis++) {
    if (kt_window_axis(arena, stage, axis) >= 2) return true;
  }
  for (int side = 0; stage->value->op == KT_MUL && side < 2; side++) {
    const kt_expr *factor = stage->value->operands[side];
    if (factor->op != KT_LOAD || tensors[factor->number].role != KT_WEIGHT) continue;
    if (kt_uses(factor, 1) && !uses_pixels(factor, stage->shape.rank)) return true;
  }
  return false;
}

static bool keeps_channels_apart(const kt_tensor *stage, const kt_expr *load) {
  if (load->count != stage->shape.rank || load->count < 3) return false;
  for (int i = 2; i < load->count; i++) {
    if (kt_uses(load->operands[i], 1)) return false;
  }
  return !uses_pixels(load->operands[1], stage->shape.rank);
}

bool *kt_find_feature_maps(kt_arena *arena, const kt_tensor *tensors, int count) {
  bool *is_map = KT_NEW(arena, bool, count);
  for (int at = 0; at < count; at++) {
    const kt_tensor *stage = &tensors[at];
    if (stage->role != KT_STAGE) continue;
    kt_arena *scratch = kt_arena_child(arena);
    bool convolves = is_map[at] = is_convolution_or_pool(scratch, tensors, stage);
    kt_expr_list loads = kt_loads_of(scratch, stage);
    for (int i = 0; i < loads.count; i++) {
      int64_t source = loads.items[i]->number;
      if (tensors[source].role == KT_WEIGHT || !keeps_channels_apart(stage, loads.items[i]))
        continue;
      is_map[source] |= convolves && tensors[source].shape.dims[1] > FEW_CHANNELS;
      is_map[at] |= is_map[source];
    }
    kt_arena_destroy(scratch);
  }
  return is_map;
}
