/* A walk through the whole tensor's memory, with the innermost rows cut where they repeat. */
#include "tuner/worker/segments.h"

#include "base/parallel.h"
#include "runtime/cpu/host.h"

enum { PART = 1 << 22, CHANNEL_BLOCKS = -1 };

typedef struct level {
  int axis; /* or CHANNEL_BLOCKS */
  int64_t extent;
  int64_t stride, compact_stride;
} level;

typedef struct walk {
  const kt_periods *periods;
  level levels[KT_MAX_RANK + 1];
  int count;
  kt_segment_visitor *visit;
  void *context;
  int64_t begin, end; /* it takes the rows that start here */
} walk;

static bool is_compacted(const kt_periodic_tensor *tensor) {
  return !kt_shape_equal(tensor->shape, tensor->compact_shape);
}

kt_layout kt_compact_layout(const kt_periodic_tensor *tensor) {
  return is_compacted(tensor) && tensor->layout != KT_PLAIN ? KT_CHANNELS_LAST : tensor->layout;
}

/* `*left` gets how many indices from here on stay neighbours. */
static int64_t compact_index(const kt_period *period, int64_t index, int64_t *left) {
  if (index >= period->end) {
    *left = INT64_MAX;
    return index - period->end + period->begin + period->length;
  }
  int64_t kept = period->begin + period->length;
  int64_t at = index < kept ? index : period->begin + (index - period->begin) % period->length;
  *left = kt_lesser(kept - at, period->end - index);
  return at;
}

/* `first` is the index at which the innermost rows start. */
static void walk_from(const walk *w, int depth, int64_t whole, int64_t compact, int64_t first) {
  const level *l = &w->levels[depth];
  int64_t left;
  if (depth + 1 == w->count) {
    for (int64_t i = 0; i < l->extent && whole >= w->begin; i += left) {
      int64_t at = compact_index(&w->periods->axes[l->axis], first + i, &left);
      left = kt_lesser(left, l->extent - i);
      w->visit(w->context, whole + i, compact + at, left);
    }
    return;
  }
  int64_t i = w->begin > whole ? (w->begin - whole) / l->stride : 0;
  for (; i < l->extent && whole + i * l->stride < w->end; i++) {
    bool is_block = l->axis == CHANNEL_BLOCKS;
    int64_t at = is_block ? 0 : compact_index(&w->periods->axes[l->axis], i, &left);
    walk_from(w, depth + 1, whole + i * l->stride, compact + at * l->compact_stride,
              is_block ? i * w->levels[w->count - 1].extent : first);
  }
}

static kt_status walk_part(kt_arena *arena, int part, void *context) {
  (void)arena;
  walk w = *(const walk *)context;
  w.begin = (int64_t)part * PART, w.end = w.begin + PART;
  walk_from(&w, 0, 0, 0, 0);
  return NULL;
}

kt_status kt_visit_segments(kt_arena *arena, const kt_periodic_tensor *tensor,
                            kt_segment_visitor *visit, void *context) {
  const kt_shape *shape = tensor->shape;
  int64_t elements = kt_shape_elements(shape);
  if (!is_compacted(tensor)) {
    visit(context, 0, 0, elements);
    return NULL;
  }
  walk w = {.periods = tensor->periods, .visit = visit, .context = context};
  for (int axis = 0; axis < shape->rank; axis++) {
    w.levels[w.count++] = (level){.axis = axis, .extent = shape->dims[axis]};
  }
  if (tensor->layout != KT_PLAIN) {
    int64_t block = tensor->layout == KT_CHANNELS_LAST ? shape->dims[1] : tensor->layout;
    w.levels[1] = (level){.axis = CHANNEL_BLOCKS, .extent = shape->dims[1] / block};
    w.levels[w.count++] = (level){.axis = 1, .extent = block};
  }
  int64_t stride = 1, compact_stride = 1;
  for (int depth = w.count - 1; depth >= 0; depth--) {
    level *l = &w.levels[depth];
    l->stride = stride, l->compact_stride = compact_stride;
    stride *= l->extent;
    if (l->axis != CHANNEL_BLOCKS) compact_stride *= tensor->compact_shape->dims[l->axis];
  }
  int parts = (int)kt_ceil_quotient(elements, PART);
  return kt_parallel_for(arena, parts, parts > 1 ? kt_usable_cores() : 1, walk_part, &w);
}
