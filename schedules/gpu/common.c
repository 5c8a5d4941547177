/* The helpers of the GPU templates. */
#include "schedules/gpu/common.h"

enum {
  MOST_PARTS = 256,
  MOST_PARTIAL_TOTALS = 1 << 22,
  JOINING_THREADS = 128,
  JOINED_AT_ONCE = 32,
  MOST_PLAIN_PARTS = 8, /* more are joined by a compensated sum */
};

kt_axis_group kt_axis_group_of(const kt_nest *nest, int first, int end) {
  kt_axis_group run = {.points = 1};
  for (int axis = first; axis < end; axis++) kt_extend_group(&run, nest, axis);
  return run;
}

void kt_extend_group(kt_axis_group *run, const kt_nest *nest, int axis) {
  run->axes[run->count] = axis;
  run->extents[run->count++] = nest->extents[axis];
  run->points *= nest->extents[axis];
}

int kt_last_axis(const kt_axis_group *run) {
  return run->count ? run->axes[run->count - 1] : -1;
}

int64_t kt_last_extent(const kt_axis_group *run) {
  return run->count ? run->extents[run->count - 1] : 1;
}

void kt_locate(kt_builder *b, const kt_axis_group *run, const kt_expr *position, kt_point *point) {
  const kt_expr *indices[KT_MOST_AXES];
  kt_unflatten(b->pool, position, run->count, run->extents, indices);
  for (int i = 0; i < run->count; i++) point->at[run->axes[i]] = indices[i];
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

int kt_add_scratch(kt_builder *b, kt_storage storage, kt_dtype dtype, int64_t elements) {
  return kt_add_buffer(
      b,
      &(kt_buffer){.storage = storage, .dtype = dtype, .elements = elements, .is_written = true});
}

static int64_t outputs_of(const kt_nest *nest) {
  return kt_nest_points(nest, 0, nest->spatial_count);
}

int kt_most_parts(const kt_nest *nest) {
  return kt_within(MOST_PARTIAL_TOTALS / outputs_of(nest), MOST_PARTS);
}

kt_split kt_begin_split(kt_builder *b, const kt_nest *nest, int parts) {
  if (parts == 1) return (kt_split){.nest = nest, .parts = 1};
  return (kt_split){
      .nest = nest,
      .parts = parts,
      .buffer = kt_add_scratch(b, KT_TEMPORARY, nest->identity->type, parts * outputs_of(nest))};
}

void kt_store_part(kt_builder *b, const kt_split *split, const kt_expr *part, const kt_point *point,
                   const kt_expr *total) {
  const kt_nest *nest = split->nest;
  if (split->parts == 1) {
    kt_store_result(b, nest, point, total);
    return;
  }
  const kt_expr *position = kt_flatten(b->pool, nest->spatial_count, nest->extents, point->at);
  kt_store(b, split->buffer, kt_step(b->pool, part, outputs_of(nest), position), total);
}

static int joining_threads(const kt_nest *nest) {
  return kt_within(kt_lesser(JOINING_THREADS, outputs_of(nest)),
                   kt_gpu_block_limit(nest->problem.target));
}

void kt_join_parts(kt_builder *b, const kt_split *split) {
  if (split->parts == 1) return;
  const kt_nest *nest = split->nest;
  kt_axis_group outputs = kt_axis_group_of(nest, 0, nest->spatial_count);
  int threads = joining_threads(nest);
  const kt_kernel *kernel =
      kt_begin_kernel(b, kt_ceil_quotient(outputs.points, threads), threads, 1);
  const kt_expr *position = kt_step(b->pool, kernel->task, threads, kernel->thread);
  kt_if(b, kt_below(b, position, outputs.points));
  kt_point point = {0};
  kt_locate(b, &outputs, position, &point);
  const kt_expr *total = kt_local(b, kt_read(b, split->buffer, position, NULL), false);
  bool is_compensated = kt_is_float_sum(nest) && split->parts > MOST_PLAIN_PARTS;
  const kt_expr *dropped = is_compensated ? kt_local(b, kt_float(b->pool, 0), false) : NULL;
  const kt_expr *part = kt_for_range(b, 1, split->parts);
  kt_unroll(b, kt_within(split->parts - 1, JOINED_AT_ONCE));
  const kt_expr *partial =
      kt_read(b, split->buffer, kt_step(b->pool, part, outputs.points, position), NULL);
  if (is_compensated) {
    kt_assign(b, dropped, kt_add(b->pool, dropped, partial));
    kt_assign(b, total, kt_add_compensated(b, total, dropped));
  } else {
    kt_assign(b, total, kt_binary(b->pool, kt_reducer_op(nest->reducer), total, partial));
  }
  kt_end(b);
  kt_store_result(b, nest, &point, total);
  kt_end(b);
}

int kt_joining_additions(int parts) {
  return parts > MOST_PLAIN_PARTS ? KT_COMPENSATED_ADDITIONS : parts - 1;
}

double kt_joining_seconds(const kt_nest *nest, int parts) {
  if (parts == 1) return 0;
  int threads = joining_threads(nest);
  kt_gpu_work work = {.blocks = kt_ceil_quotient(outputs_of(nest), threads),
                      .shared_bytes = 0,
                      .threads = threads,
                      .registers = 32,
                      .instructions = 30 + 3 * parts,
                      .waits = 2 + (double)parts / JOINED_AT_ONCE,
                      .accesses = parts + 1,
                      .cache_bytes = 4.0 * threads * (parts + 1)};
  return kt_gpu_seconds(nest->problem.target, &work);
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
