/* A row's inputs are copied with the scales of the weights' rows, and then brought to a root mean
 * square of about 1 by a power of two. Neither rounds them. */
#include <math.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/inner_product/plan.h"
#include "schedules/scope.h"

/* Sums of squares outside these have lost their accuracy, or may when they are scaled. */
static const float least_squares = 1e-30F, most_squares = 1e30F;

kt_scaled_rows kt_add_scaled_rows(kt_builder *b, const kt_inner_product_plan *plan) {
  int64_t rows = plan->block_tiles * plan->rows;
  kt_scaled_rows scaled = {.pitch = kt_odd_lines(plan->terms)};
  scaled.inputs = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, rows * scaled.pitch);
  scaled.scales = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, rows);
  scaled.corrections = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, rows);
  scaled.is_paired = kt_add_scratch(b, KT_SHARED, KT_BOOL, plan->block_tiles);
  return scaled;
}

static const kt_expr *for_rows(kt_builder *b, const kt_inner_product_plan *plan,
                               const kt_row_tile *tile) {
  return kt_let(b, kt_for(b, tile->rows.begin, tile->rows.end), 0,
                plan->block_tiles * plan->rows - 1);
}

const kt_expr *kt_for_tile_rows(kt_builder *b, const kt_inner_product_plan *plan,
                                const kt_row_tile *tile, kt_point *point) {
  const kt_nest *nest = plan->mapping->nest;
  const kt_expr *row = for_rows(b, plan, tile);
  const kt_expr *position = kt_let(b, kt_add(b->pool, tile->first_row, row), 0,
                                   kt_run_points(b->pool, nest, &plan->positions)->most - 1);
  kt_place_axes(b->pool, nest, &plan->positions, position, point);
  return row;
}

typedef struct scaler {
  kt_builder *b;
  const kt_inner_product_plan *plan;
  const kt_scaled_rows *scaled;
  kt_balanced_matrix matrix;
  const kt_expr *row;
  const kt_expr *squares[2]; /* which take turns, since a sum has to wait for the one before */
} scaler;

static const kt_expr *weight_at(const scaler *s, const kt_expr *index) {
  return kt_read(s->b, (int)s->plan->mapping->panel->number, index, NULL);
}

static const kt_expr *place_of(const scaler *s, const kt_expr *term) {
  kt_pool *pool = s->b->pool;
  return kt_step(pool, s->row, s->scaled->pitch, kt_add(pool, term, kt_lane(s->b, KT_PAIRED_RUN)));
}

/* `active` inputs from number `first` of the last axis on, which is term number `before + first`.
 */
static void copy_vector(const scaler *s, kt_point point, const kt_expr *before,
                        const kt_expr *first, int64_t active) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_axis_mapping *mapping = s->plan->mapping;
  const kt_nest *nest = mapping->nest;
  const kt_expr *lane = kt_lane(b, KT_PAIRED_RUN), *term = kt_add(pool, before, first);
  point.at[nest->axis_count - 1] = kt_add(pool, first, kt_lane(b, active));
  const kt_expr *input = kt_at_point(b, s->plan->input, &point);
  const kt_expr *wanted = kt_inside(pool, lane, active);
  bool is_guarded = s->plan->input->op == KT_READ && s->plan->input->operands[1] == nest->guard;
  if (!is_guarded) wanted = kt_and(pool, wanted, kt_at_point(b, nest->guard, &point));
  const kt_expr *scale =
      weight_at(s, kt_add(pool, kt_offset(pool, term, s->matrix.row_scales), lane));
  const kt_expr *value =
      kt_local(b, kt_mul(pool, kt_select(pool, wanted, input, kt_float(pool, 0)), scale), true);
  kt_store(b, s->scaled->inputs, place_of(s, term), value);
  const kt_expr *sum = kt_local(b, kt_add(pool, s->squares[0], kt_mul(pool, value, value)), true);
  kt_assign(b, s->squares[0], s->squares[1]);
  kt_assign(b, s->squares[1], sum);
}

/* Returns the sum of the squares. */
static const kt_expr *copy_row(scaler s, kt_point point) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_nest *nest = s.plan->mapping->nest;
  int depth = b->open.count, last = nest->axis_count - 1;
  int64_t run = nest->extents[last], rest = run % KT_PAIRED_RUN;
  for (int i = 0; i < KT_COUNT(s.squares); i++) s.squares[i] = kt_local(b, kt_float(pool, 0), true);
  const kt_expr *before = kt_int(pool, 0), *vector;
  for (int axis = nest->spatial_count; axis < last; axis++) {
    point.at[axis] = kt_for_range(b, 0, nest->extents[axis]);
    before = kt_step(pool, before, nest->extents[axis], point.at[axis]);
  }
  before = kt_scale(pool, before, run);
  KT_WITHIN(b, vector = kt_for_range(b, 0, run / KT_PAIRED_RUN)) {
    copy_vector(&s, point, before, kt_scale(pool, vector, KT_PAIRED_RUN), KT_PAIRED_RUN);
  }
  if (rest) copy_vector(&s, point, before, kt_int(pool, run - rest), rest);
  kt_end_to(b, depth);
  return kt_fold_lanes(b, KT_REDUCE_SUM, kt_add(pool, s.squares[0], s.squares[1]));
}

/* The least that is at least `x`. Beside 2^24 x, it rounds to that; or to 0 if it is one itself. */
static const kt_expr *power_of_two_from(kt_pool *pool, const kt_expr *x) {
  const kt_expr *large = kt_mul(pool, x, kt_float(pool, 1 << 24));
  return kt_binary(pool, KT_MAX, x, kt_sub(pool, kt_add(pool, large, x), large));
}

static const kt_expr *scale_vector(const scaler *s, const kt_expr *term, const kt_expr *factor) {
  kt_builder *b = s->b;
  const kt_expr *place = place_of(s, term);
  const kt_expr *value =
      kt_local(b, kt_mul(b->pool, kt_read(b, s->scaled->inputs, place, NULL), factor), true);
  kt_store(b, s->scaled->inputs, place, value);
  return value;
}

static const kt_expr *short_run(const scaler *s, int64_t first, int64_t length) {
  kt_builder *b = s->b;
  const kt_expr *place = place_of(s, kt_int(b->pool, first));
  return kt_read(b, s->scaled->inputs, place,
                 kt_inside(b->pool, kt_lane(b, KT_PAIRED_RUN), length));
}

static void normalize_row(const scaler *s) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  int64_t terms = s->plan->terms, groups = terms / KT_PAIRED_GROUP;
  const kt_expr *scale = kt_read(b, s->scaled->scales, s->row, NULL), *group;
  const kt_expr *factor = kt_local(b, kt_binary(pool, KT_DIV, kt_float(pool, 1), scale), true);
  const kt_expr *unwanted = kt_local(b, kt_float(pool, 0), true), *runs[3];
  KT_WITHIN(b, group = kt_for_range(b, 0, groups)) {
    for (int i = 0; i < KT_COUNT(runs); i++) {
      runs[i] = scale_vector(
          s, kt_step(pool, group, KT_PAIRED_GROUP, kt_int(pool, (int64_t)i * KT_PAIRED_RUN)),
          factor);
    }
    kt_assign(b, unwanted, kt_fused(pool, runs[0], runs[1], unwanted));
  }
  for (int64_t term = groups * KT_PAIRED_GROUP; term < terms; term += KT_PAIRED_RUN)
    scale_vector(s, kt_int(pool, term), factor);
  int64_t first = groups * KT_PAIRED_GROUP, run = kt_last_run(terms);
  if (run) {
    kt_assign(b, unwanted,
              kt_fused(pool, short_run(s, first, run), short_run(s, first + run, run), unwanted));
  }
  kt_store(b, s->scaled->corrections, s->row, kt_fold_lanes(b, KT_REDUCE_SUM, unwanted));
}

void kt_scale_rows(kt_builder *b, const kt_inner_product_plan *plan, const kt_scaled_rows *scaled,
                   const kt_row_tile *tile) {
  kt_pool *pool = b->pool;
  kt_packing packing = kt_inner_product_packing(plan);
  scaler s = {.b = b, .plan = plan, .scaled = scaled, .matrix = kt_packed_matrix(&packing)};
  const kt_expr *refusal = weight_at(&s, kt_int(pool, s.matrix.refusal));
  const kt_expr *is_paired =
      kt_local(b, kt_binary(pool, KT_LESS, refusal, kt_float(pool, INFINITY)), false);
  kt_point point = {0};
  KT_WITHIN(b, s.row = kt_for_tile_rows(b, plan, tile, &point)) {
    const kt_expr *squares = copy_row(s, point);
    const kt_expr *has_scale =
        kt_and(pool, kt_binary(pool, KT_LESS, kt_float(pool, least_squares), squares),
               kt_binary(pool, KT_LESS, squares, kt_float(pool, most_squares)));
    kt_assign(b, is_paired, kt_and(pool, is_paired, has_scale));
    const kt_expr *half_mean = kt_mul(pool, squares, kt_float(pool, 0.5F / (float)plan->terms));
    kt_store(b, scaled->scales, s.row, power_of_two_from(pool, kt_unary(pool, KT_SQRT, half_mean)));
  }
  kt_store(b, scaled->is_paired, tile->number, is_paired);
  KT_WITHIN(b, kt_if(b, is_paired)) {
    KT_WITHIN(b, s.row = for_rows(b, plan, tile)) normalize_row(&s);
    kt_else(b);
    KT_WITHIN(b, s.row = for_rows(b, plan, tile)) {
      kt_store(b, scaled->scales, s.row, kt_float(pool, 1));
      kt_store(b, scaled->corrections, s.row, kt_float(pool, 0));
    }
  }
}
