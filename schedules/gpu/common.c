/* The helpers of the GPU templates. */
#include "schedules/gpu/common.h"

#include "ir/sizes.h"

const kt_axis_group kt_no_axes = {.points = 1, .bound = 1};

kt_axis_group kt_axis_group_of(const kt_nest *nest, int first, int end) {
  kt_axis_group run = kt_no_axes;
  for (int axis = first; axis < end; axis++) kt_extend_group(&run, nest, axis);
  return run;
}

static void add_axis(kt_axis_group *run, int axis, int64_t extent, int64_t bound,
                     const kt_expr *limit) {
  int at = run->count++;
  run->axes[at] = axis, run->extents[at] = extent, run->bounds[at] = bound, run->limits[at] = limit;
  run->points *= extent, run->bound *= bound;
}

void kt_extend_group(kt_axis_group *run, const kt_nest *nest, int axis) {
  add_axis(run, axis, nest->extents[axis], nest->bounds[axis], nest->limits[axis]);
}

void kt_extend_group_by(kt_axis_group *run, int axis, const kt_expr *limit, const int64_t *sizes) {
  bool is_fixed = limit->op == KT_CONSTANT;
  add_axis(run, axis,
           is_fixed ? limit->number : kt_bounded(kt_value_at(limit, sizes), 1, limit->most),
           limit->most, is_fixed ? NULL : limit);
}

kt_axis_group kt_cut_group(kt_pool *pool, const kt_axis_group *run, int at, int64_t size) {
  kt_axis_group cut = kt_no_axes;
  for (int i = 0; i < run->count; i++) {
    int64_t unit = i == at ? size : 1;
    add_axis(&cut, run->axes[i], kt_ceil_quotient(run->extents[i], unit),
             kt_ceil_quotient(run->bounds[i], unit),
             run->limits[i] ? kt_parts_of(pool, kt_group_extent(pool, run, i), unit) : NULL);
  }
  return cut;
}

int kt_last_axis(const kt_axis_group *run) {
  return run->count ? run->axes[run->count - 1] : -1;
}

int64_t kt_last_extent(const kt_axis_group *run) {
  if (!run->count) return 1;
  const kt_expr *limit = run->limits[run->count - 1];
  int64_t bound = run->bounds[run->count - 1], factor = 1;
  while (limit && bound % (2 * factor) == 0 && factor < bound && kt_is_multiple(limit, 2 * factor))
    factor *= 2;
  return limit ? factor : bound;
}

bool kt_is_ranged(const kt_axis_group *run) {
  for (int i = 0; i < run->count; i++) {
    if (run->limits[i]) return true;
  }
  return false;
}

const kt_expr *kt_group_extent(kt_pool *pool, const kt_axis_group *run, int at) {
  if (!run->limits[at]) return kt_int(pool, run->bounds[at]);
  const kt_expr *limit = kt_substitute(pool, run->limits[at], 0, NULL);
  /* A formula's range may be wider than its values. */
  return kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, limit, kt_int(pool, 0)),
                   kt_int(pool, run->bounds[at]));
}

const kt_expr *kt_group_vectors(kt_pool *pool, const kt_axis_group *run, int width) {
  const kt_expr *count = kt_int(pool, 1);
  for (int i = 0; i < run->count; i++)
    count =
        kt_mul(pool, count,
               kt_quotient(pool, kt_group_extent(pool, run, i), i + 1 < run->count ? 1 : width));
  return count;
}

const kt_expr *kt_take_digit(kt_builder *b, const kt_expr **number, const kt_expr *base) {
  /* With a base of 0 there is no number. A positive one makes for a cheap division. */
  base = kt_binary(b->pool, KT_MAX, base, kt_int(b->pool, 1));
  const kt_expr *digit = kt_binary(b->pool, KT_MOD, *number, base);
  *number = kt_binary(b->pool, KT_DIV, *number, base);
  return digit;
}

void kt_locate_vector(kt_builder *b, const kt_axis_group *run, const kt_expr *vector, int width,
                      kt_point *point) {
  for (int i = run->count - 1; i >= 0; i--, width = 1) {
    const kt_expr *extent = kt_quotient(b->pool, kt_group_extent(b->pool, run, i), width);
    point->at[run->axes[i]] = kt_spread(b, i ? kt_take_digit(b, &vector, extent) : vector, width);
  }
}

void kt_locate(kt_builder *b, const kt_axis_group *run, const kt_expr *position, kt_point *point) {
  kt_locate_vector(b, run, position, 1, point);
}

const kt_expr *kt_begin_blocks(kt_builder *b, const kt_expr *blocks, int64_t usual, int threads,
                               int lanes) {
  enum { HEADROOM = 2, FEWEST = 256 };
  if (blocks->op == KT_CONSTANT) return kt_begin_kernel(b, blocks->number, threads, lanes)->task;
  int64_t tasks = kt_lesser(blocks->most, kt_greater(HEADROOM * usual, FEWEST));
  const kt_expr *task = kt_begin_kernel(b, tasks, threads, lanes)->task;
  const kt_expr *turn =
      kt_for(b, kt_int(b->pool, 0), kt_parts_of(b->pool, kt_sub(b->pool, blocks, task), tasks));
  kt_unroll(b, 1);
  /* The last turn may still be reading shared memory. */
  if (turn->op != KT_CONSTANT && b->routine->buffers.count > kt_routine_argument_count(b->routine))
    kt_barrier(b);
  return kt_let(b, kt_step(b->pool, turn, tasks, task), 0, blocks->most - 1);
}

const kt_expr *kt_clamp_below(kt_builder *b, const kt_expr *value, const kt_expr *count) {
  const kt_expr *last =
      kt_binary(b->pool, KT_MAX, kt_offset(b->pool, count, -1), kt_int(b->pool, 0));
  return kt_binary(b->pool, KT_MIN, value, last);
}

const kt_expr *kt_less(kt_builder *b, const kt_expr *value, const kt_expr *limit) {
  return kt_binary(b->pool, KT_LESS, value, limit);
}

const kt_expr *kt_spread(kt_builder *b, const kt_expr *vector, int width) {
  return kt_step(b->pool, vector, width, kt_lane(b, width));
}

static const kt_expr *at_most(kt_builder *b, const kt_expr *value, int64_t most) {
  return kt_binary(b->pool, KT_MIN, value, kt_int(b->pool, most));
}

const kt_expr *kt_spread_within(kt_builder *b, const kt_expr *vector, int width, int64_t points) {
  if (points % width) return at_most(b, kt_spread(b, vector, width), points - 1);
  return kt_spread(b, at_most(b, vector, points / width - 1), width);
}

const kt_expr *kt_below(kt_builder *b, const kt_expr *value, int64_t limit) {
  return kt_binary(b->pool, KT_LESS, value, kt_int(b->pool, limit));
}

static const kt_expr *excuse(kt_pool *pool, const kt_expr *check, void *condition) {
  if (check->op != KT_CHECKED) return check;
  const kt_expr *index = kt_select(pool, condition, check->operands[0], kt_int(pool, 0));
  return kt_binary(pool, KT_CHECKED, index, check->operands[1]);
}

const kt_expr *kt_check_only_if(kt_pool *pool, const kt_expr *e, const kt_expr *condition) {
  return e->flags & KT_MAY_FAIL ? kt_rewrite(pool, e, KT_CHECKED, excuse, (void *)condition) : e;
}

const kt_expr *kt_fold_term(kt_builder *b, const kt_nest *nest, const kt_point *point,
                            const kt_expr *total) {
  const kt_expr *guard = kt_at_point(b, nest->guard, point);
  const kt_expr *term = kt_check_only_if(b->pool, kt_at_point(b, nest->term, point), guard);
  return kt_select(b->pool, guard, kt_reduce_into(b->pool, nest->reducer, total, term), total);
}

int kt_within(int64_t value, int64_t most) {
  return (int)kt_greater(1, kt_lesser(value, most));
}

int kt_power_up_to(int64_t value) {
  int power = 1;
  while (power <= value / 2) power *= 2;
  return power;
}

int64_t kt_power_from(int64_t value) {
  int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

int kt_vector_for(int wanted, int64_t extent) {
  int width = kt_power_up_to(kt_within(wanted, 4));
  while (extent % width) width /= 2;
  return width;
}

void kt_offer_powers(kt_knob_values *choices, int64_t most) {
  for (int64_t power = 1; power <= kt_greater(most, 1); power *= 2) kt_offer(choices, power);
}
