/* What every template asks of a nest, and the pieces that all of them build. */
#include "schedules/nest.h"

int64_t kt_nest_points(const kt_nest *nest, int first, int end) {
  int64_t points = 1;
  for (int i = first; i < end; i++) points *= nest->extents[i];
  return points;
}

bool kt_has_range(const kt_nest *nest, int first, int end) {
  for (int i = first; i < end; i++) {
    if (i >= 0 && nest->limits[i]) return true;
  }
  return false;
}

const kt_expr *kt_run_extent(kt_pool *pool, const kt_nest *nest, int axis) {
  if (axis < 0) return kt_int(pool, 1);
  return nest->limits[axis] ? kt_substitute(pool, nest->limits[axis], 0, NULL)
                            : kt_int(pool, nest->extents[axis]);
}

bool kt_nest_is_product(const kt_nest *nest) {
  return nest->reducer == KT_REDUCE_SUM && nest->term->type == KT_FLOAT32 &&
         nest->term->op == KT_MUL && !nest->problem.workload->has_doubles;
}

static bool is_short(const kt_expr *e) {
  return e->least >= INT16_MIN && e->most <= UINT16_MAX;
}

bool kt_nest_is_integer_product(const kt_nest *nest) {
  return nest->reducer == KT_REDUCE_SUM && nest->accumulator == KT_INT32 &&
         nest->term->op == KT_MUL && is_short(nest->term->operands[0]) &&
         is_short(nest->term->operands[1]);
}

kt_point kt_zero_point(kt_pool *pool) {
  kt_point point;
  for (int i = 0; i < KT_MOST_AXES; i++) point.at[i] = kt_int(pool, 0);
  return point;
}

int64_t kt_first_stride(kt_arena *arena, const kt_expr *e, int axis) {
  int64_t stride;
  if (kt_stride_of(e, axis, &stride)) return stride;
  kt_pool *pool = kt_pool_create(arena);
  kt_point point = kt_zero_point(pool);
  const kt_expr *first = kt_substitute(pool, e, KT_MOST_AXES, point.at);
  point.at[axis] = kt_int(pool, 1);
  const kt_expr *step = kt_sub(pool, kt_substitute(pool, e, KT_MOST_AXES, point.at), first);
  return step->op == KT_CONSTANT ? step->number : INT32_MAX;
}

kt_expr_list kt_reads_of(kt_arena *arena, const kt_expr *e) {
  kt_expr_list reads = {0};
  kt_collect(arena, e, KT_READ, &reads);
  return reads;
}

bool kt_nest_can_pack(kt_arena *arena, const kt_nest *nest, const kt_expr *read) {
  if (read->op != KT_READ) return false;
  if (nest->problem.workload->tensors[read->number].role != KT_WEIGHT) return false;
  kt_expr_list reads = kt_reads_of(arena, nest->term);
  kt_collect(arena, nest->guard, KT_READ, &reads);
  kt_collect(arena, nest->result, KT_READ, &reads);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i] != read && reads.items[i]->number == read->number) return false;
  }
  for (int axis = 0; axis < nest->axis_count; axis++) {
    if (nest->limits[axis] && kt_uses(read, axis)) return false;
  }
  return kt_is_affine(read->operands[0]) && kt_is(read->operands[1], true);
}

void kt_add_axis(const kt_nest *nest, kt_axis_list *list, int axis) {
  list->axes[list->count++] = axis;
  list->points *= nest->extents[axis];
}

const kt_expr *kt_run_points(kt_pool *pool, const kt_nest *nest, const kt_axis_list *list) {
  const kt_expr *points = kt_int(pool, 1);
  for (int i = 0; i < list->count; i++)
    points = kt_mul(pool, points, kt_run_extent(pool, nest, list->axes[i]));
  return points;
}

void kt_place_axes(kt_pool *pool, const kt_nest *nest, const kt_axis_list *list,
                   const kt_expr *position, kt_point *point) {
  for (int i = list->count - 1; i >= 0; i--) {
    const kt_expr *extent = kt_run_extent(pool, nest, list->axes[i]);
    point->at[list->axes[i]] = i ? kt_binary(pool, KT_MOD, position, extent) : position;
    position = kt_binary(pool, KT_DIV, position, extent);
  }
}

const kt_expr *kt_at_point(kt_builder *b, const kt_expr *e, const kt_point *point) {
  return kt_substitute(b->pool, e, KT_MOST_AXES, point->at);
}

static const kt_expr *the_total(kt_pool *pool, const kt_expr *placeholder, void *total) {
  (void)pool;
  return placeholder->number < KT_FIRST_LOOP_NAME ? total : placeholder;
}

const kt_expr *kt_with_total(kt_pool *pool, const kt_expr *e, const kt_expr *total) {
  return kt_rewrite(pool, e, KT_LOCAL, the_total, (void *)total);
}

const kt_expr *kt_result_at(kt_builder *b, const kt_nest *nest, const kt_point *point,
                            const kt_expr *total) {
  const kt_expr *value = kt_at_point(b, nest->result, point);
  return nest->reducer ? kt_with_total(b->pool, value, total) : value;
}

void kt_store_result(kt_builder *b, const kt_nest *nest, const kt_point *point,
                     const kt_expr *total) {
  const kt_expr *value = kt_result_at(b, nest, point, total);
  kt_store(b, nest->output, kt_at_point(b, nest->position, point), value);
}

const kt_expr *kt_fused(kt_pool *pool, const kt_expr *a, const kt_expr *b, const kt_expr *c) {
  return kt_make(pool,
                 &(kt_expr){.op = KT_FMA, .count = 3, .operands = (const kt_expr *[]){a, b, c}});
}

const kt_expr *kt_new_total(kt_builder *b, kt_dtype accumulator, const kt_expr *initial) {
  if (accumulator != KT_INT32) return kt_local(b, initial, true);
  return kt_bounded_local(b, kt_cast(b->pool, initial, KT_INT32), INT32_MIN, INT32_MAX);
}

const kt_expr *kt_reduce_into(kt_pool *pool, kt_reducer reducer, const kt_expr *total,
                              const kt_expr *term) {
  if (reducer == KT_REDUCE_SUM && term->type == KT_FLOAT32 && term->op == KT_MUL) {
    return kt_fused(pool, term->operands[0], term->operands[1], total);
  }
  const kt_expr *next = kt_binary(pool, kt_reducer_op(reducer), total, term);
  return total->most == INT32_MAX ? kt_unary(pool, KT_WRAP32, next) : next;
}

const kt_expr *kt_assume(kt_pool *pool, const kt_expr *e, const kt_expr *condition) {
  kt_expr_list known = {0};
  kt_collect_conjuncts(kt_pool_arena(pool), kt_substitute(pool, condition, 0, NULL), &known);
  e = kt_substitute(pool, e, 0, NULL);
  for (int i = 0; i < known.count; i++)
    e = kt_replace(pool, e, known.items[i], kt_bool(pool, true));
  return e;
}

static const kt_expr *confine(kt_pool *pool, const kt_expr *read, void *wanted) {
  if (read->op != KT_READ || !(read->flags & KT_VARIES)) return read;
  kt_expr confined = *read;
  const kt_expr *operands[] = {read->operands[0], kt_and(pool, read->operands[1], wanted)};
  confined.operands = operands;
  return kt_make(pool, &confined);
}

const kt_expr *kt_confine_reads(kt_pool *pool, const kt_expr *e, const kt_expr *wanted) {
  return kt_rewrite(pool, e, KT_READ, confine, (void *)wanted);
}

kt_packing kt_panels_along(const kt_nest *nest, const kt_expr *index, int column,
                           const kt_axis_list *axes, int64_t width) {
  int64_t across, stride, columns = nest->extents[column];
  kt_stride_of(index, column, &across);
  kt_packing packing = {.rank = 1,
                        .axes[0] = {kt_ceil_quotient(columns, width), width * across, width},
                        .offset = kt_constant_term(index),
                        .columns = columns};
  for (int i = 0; i < axes->count; i++) {
    kt_stride_of(index, axes->axes[i], &stride);
    packing.axes[packing.rank++] = (kt_packed_axis){nest->extents[axes->axes[i]], stride, 0};
  }
  packing.axes[packing.rank++] = (kt_packed_axis){width, across, 1};
  return packing;
}
