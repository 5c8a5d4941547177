/* Reading the lanes' positions off an index. */
#include "ir/lanes.h"

#include "ir/rewrite.h"

int kt_active_lanes(const kt_expr *e) {
  if (e->op == KT_LANE) return (int)e->most + 1;
  int fewest = 0;
  for (int i = 0; (e->flags & KT_VARIES) && i < e->count; i++) {
    int active = kt_active_lanes(e->operands[i]);
    if (active && (!fewest || active < fewest)) fewest = active;
  }
  return fewest;
}

kt_lane_walk kt_walk_lanes(kt_pool *pool, const kt_expr *index) {
  kt_lane_walk walk = {.active = kt_active_lanes(index),
                       .is_regular = true,
                       .stride = index->op == KT_LANE,
                       .first = index};
  if (index->op == KT_LANE) walk.first = kt_int(pool, 0);
  for (int i = 0; index->op == KT_SUM && i < index->count; i++) {
    if (index->operands[i]->op != KT_LANE) continue;
    walk.stride += index->factors[i];
    walk.first = kt_step(pool, index->operands[i], -index->factors[i], walk.first);
  }
  walk.is_regular = !(walk.first->flags & KT_VARIES);
  return walk;
}

static const kt_expr *one_lane(kt_pool *pool, const kt_expr *lane, void *number) {
  (void)lane;
  return kt_int(pool, *(int *)number);
}

/* Fills `first` and the offsets. */
static bool find_offsets(kt_pool *pool, const kt_expr *index, int active, kt_lane_runs *runs) {
  kt_lane_walk walk = kt_walk_lanes(pool, index);
  if (!walk.is_regular && (index->flags & (KT_READS | KT_MAY_FAIL))) return false;
  runs->first =
      walk.is_regular ? walk.first : kt_rewrite(pool, index, KT_LANE, one_lane, &(int){0});
  if (runs->first->flags & KT_VARIES) return false;
  for (int i = 0; i < active; i++) {
    const kt_expr *offset =
        walk.is_regular ? kt_scale(pool, kt_int(pool, walk.stride), i)
                        : kt_sub(pool, kt_rewrite(pool, index, KT_LANE, one_lane, &i), runs->first);
    if (offset->op != KT_CONSTANT || offset->number < INT32_MIN || offset->number > INT32_MAX) {
      return false;
    }
    runs->offsets[i] = offset->number;
  }
  return true;
}

bool kt_find_lane_runs(kt_pool *pool, const kt_expr *index, int width, kt_lane_runs *runs) {
  int active = kt_active_lanes(index);
  if (!active || !find_offsets(pool, index, active, runs)) return false;
  int64_t lowest = 0, highest = 0;
  for (int i = 0; i < active; i++) {
    lowest = kt_lesser(lowest, runs->offsets[i]), highest = kt_greater(highest, runs->offsets[i]);
  }
  runs->length = (int)kt_lesser(width, highest - lowest + 1);
  runs->count = 0;
  for (int64_t next = lowest; next <= highest;) {
    if (runs->count == KT_MOST_LANE_RUNS) return false;
    int64_t end = kt_lesser(next + runs->length, highest + 1);
    runs->starts[runs->count++] = end - runs->length;
    next = INT64_MAX;
    for (int i = 0; i < active; i++) {
      if (runs->offsets[i] >= end) next = kt_lesser(next, runs->offsets[i]);
    }
  }
  return true;
}

const kt_expr *kt_clamped_term(const kt_expr *index) {
  const kt_expr *term = index->op == KT_SUM ? NULL : index;
  for (int i = 0; index->op == KT_SUM && i < index->count; i++) {
    if (!(index->operands[i]->flags & KT_VARIES)) continue;
    if (term || index->factors[i] != 1) return NULL;
    term = index->operands[i];
  }
  bool is_clamped = term && (term->op == KT_MIN || term->op == KT_MAX);
  return is_clamped && term->least >= 0 && term->most <= INT32_MAX ? term : NULL;
}
