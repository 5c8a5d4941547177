/* Any reduction, with each thread folding whole outputs: pooling and depthwise convolution. A
 * thread has a vector of the innermost axis in each of a few rows of the next, and the innermost
 * reduction axes are written out, so that rows read what their windows share only once.
 *
 *   block, thread:
 *     for the outer reduction axes:
 *       unrolled, for the inner ones, for each row: total[row] = reduce(total[row], term)
 *     for each row: store the result */
#include <math.h>

#include "schedules/gpu/common.h"

enum { THREADS, VECTOR, ROWS, UNROLL };
static const kt_knob knobs[] = {{"threads"}, {"vector"}, {"rows"}, {"unroll"}};

enum { MOST_ROWS = 8, MOST_UNROLL = 64, MOST_THREADS = 256, MOST_WRITTEN_READS = 320 };

typedef struct analysis {
  const kt_nest *nest;
  kt_axis_group outputs, reduction;
  int row_axis; /* -1: none */
  kt_expr_list reads;
  int64_t *strides; /* of each read along the innermost axis */
  bool *has_rows;   /* whether each differs between rows */
  double term_instructions, result_instructions, footprint;
} analysis;

static int64_t row_extent(const analysis *s) {
  return s->row_axis < 0 ? 1 : s->nest->extents[s->row_axis];
}

/* The most points, up to `limit`, in whole innermost reduction axes; `*first` is the outermost. */
static int inner_points(const analysis *s, int64_t limit, int *first) {
  int64_t points = 1;
  for (*first = s->nest->axis_count; *first > s->nest->spatial_count; --*first) {
    int64_t extent = s->nest->extents[*first - 1];
    if (points * extent > limit || s->nest->limits[*first - 1]) break;
    points *= extent;
  }
  return (int)points;
}

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (!nest->reducer) return NULL;
  analysis *s = KT_NEW(arena, analysis, 1);
  kt_expr_list reads = kt_reads_of(arena, nest->term);
  *s = (analysis){.nest = nest,
                  .outputs = kt_axis_group_of(nest, 0, nest->spatial_count),
                  .reduction = kt_axis_group_of(nest, nest->spatial_count, nest->axis_count),
                  .row_axis = (int)kt_greater(nest->spatial_count - 2, -1),
                  .reads = reads,
                  .strides = KT_NEW(arena, int64_t, reads.count),
                  .has_rows = KT_NEW(arena, bool, reads.count),
                  .term_instructions = kt_gpu_instructions(arena, nest->term) +
                                       !kt_nest_is_product(nest) + !kt_is(nest->guard, true),
                  .result_instructions = kt_gpu_instructions(arena, nest->result),
                  .footprint = kt_gpu_footprint(nest)};
  if (s->row_axis >= 0 && nest->limits[s->row_axis]) s->row_axis = -1;
  for (int i = 0; i < reads.count; i++) {
    s->strides[i] = kt_gpu_stride(arena, reads.items[i], kt_last_axis(&s->outputs));
    s->has_rows[i] = kt_uses(reads.items[i], s->row_axis);
  }
  kt_offer_powers(&choices[THREADS], kt_lesser(MOST_THREADS, kt_power_from(s->outputs.points)));
  kt_offer_powers(&choices[VECTOR], kt_vector_for(4, kt_last_extent(&s->outputs)));
  kt_offer_powers(&choices[ROWS], kt_lesser(MOST_ROWS, row_extent(s)));
  kt_offer(&choices[ROWS], kt_divisor_up_to(row_extent(s), MOST_ROWS));
  for (int limit = 1, first; limit <= MOST_UNROLL; limit++)
    kt_offer(&choices[UNROLL], inner_points(s, limit, &first));
  return s;
}

static int64_t tiles_of(const analysis *s, const int *values) {
  return kt_ceil_quotient(s->outputs.points / row_extent(s), values[VECTOR]) *
         kt_ceil_quotient(row_extent(s), values[ROWS]);
}

static bool legalize(const void *facts, int *values) {
  const analysis *s = facts;
  values[VECTOR] = kt_vector_for(values[VECTOR], kt_last_extent(&s->outputs));
  values[ROWS] = kt_within(values[ROWS], kt_lesser(MOST_ROWS, row_extent(s)));
  int first,
      room = MOST_WRITTEN_READS / (values[ROWS] * kt_within(s->reads.count, MOST_WRITTEN_READS));
  values[UNROLL] = inner_points(s, kt_within(values[UNROLL], kt_lesser(MOST_UNROLL, room)), &first);
  int limit = kt_within(MOST_THREADS, kt_gpu_block_limit(s->nest->problem.target));
  values[THREADS] =
      kt_within(values[THREADS], kt_lesser(limit, kt_power_from(tiles_of(s, values))));
  return true;
}

static double estimate(const void *facts, const int *values) {
  const analysis *s = facts;
  double points = (double)s->reduction.points, rows = values[ROWS], width = values[VECTOR];
  double loads = 0, lines = 0, elements = 0; /* at a point of the reduction */
  /* Rows share about half of a window that is written out. */
  bool shares = values[UNROLL] > 1 && s->nest->is_window[s->nest->axis_count - 1];
  for (int i = 0; i < s->reads.count; i++) {
    double copies = !s->has_rows[i] ? 1 : shares ? (rows + 1) / 2 : rows;
    loads += copies * (s->strides[i] > 1 ? width : 1);
    lines += copies * (s->strides[i] ? kt_gpu_lines(KT_WARP * width, s->strides[i]) : 1);
    elements += copies * (s->strides[i] ? width : 1);
  }
  double in_flight = values[UNROLL] > 1 ? values[UNROLL] : 4;
  double registers = 24 + rows * width + elements * in_flight;
  kt_gpu_work work = {
      .blocks = kt_ceil_quotient(tiles_of(s, values), values[THREADS]),
      .shared_bytes = 0,
      .threads = values[THREADS],
      .registers = (int)fmin(registers, 255),
      .instructions = 10 + 6 * s->outputs.count + rows * (4 + width * s->result_instructions) +
                      points * (2 * loads + rows * width * s->term_instructions + 6 / in_flight),
      .waits = 1 + points / in_flight,
      .accesses = points * lines + rows * width,
      .cache_bytes = 2 * s->footprint * values[THREADS] / (double)tiles_of(s, values),
      .memory_bytes = s->footprint};
  return kt_gpu_seconds(s->nest->problem.target, &work) * fmax(1, registers / 128);
}

/* Sets `points` to the rows of tile number `tile`. The last tile is moved back to end with its
 * axis, and `*repeated` gets the number of its rows that the one before it has too. */
static void place_tile(kt_builder *b, const analysis *s, const int *values,
                       const kt_axis_group *tiles, const kt_expr *tile, kt_point *points,
                       const kt_expr **repeated) {
  kt_locate_vector(b, tiles, tile, values[VECTOR], &points[0]);
  *repeated = kt_int(b->pool, 0);
  if (values[ROWS] == 1) return;
  const kt_expr *due = kt_scale(b->pool, points[0].at[s->row_axis], values[ROWS]), *first = due;
  if (row_extent(s) % values[ROWS])
    first = kt_binary(b->pool, KT_MIN, due, kt_int(b->pool, row_extent(s) - values[ROWS]));
  *repeated = kt_sub(b->pool, due, first);
  for (int row = 0; row < values[ROWS]; row++) {
    points[row] = points[0];
    points[row].at[s->row_axis] = kt_offset(b->pool, first, row);
  }
}

static int unroll_request(const kt_nest *nest, int axis) {
  return axis >= 0 && axis + 1 == nest->axis_count && nest->extents[axis] >= 16 ? 4 : 1;
}

static void reduce(kt_builder *b, const analysis *s, const int *values, kt_point *points,
                   const kt_expr *const *totals) {
  const kt_nest *nest = s->nest;
  int first_inner;
  inner_points(s, values[UNROLL], &first_inner);
  kt_sum_loops loops = {.count = first_inner - nest->spatial_count,
                        .extents = &nest->bounds[nest->spatial_count],
                        .unrolled = values[UNROLL],
                        .unroll_request = unroll_request(nest, first_inner - 1)};
  kt_sum sum = {
      .b = b, .plan = kt_plan_summation(nest, &loops), .totals = totals, .count = values[ROWS]};
  kt_sum_block blocks[KT_MOST_AXES];
  kt_begin_sum(&sum);
  for (int axis = nest->spatial_count; axis < first_inner; axis++) {
    blocks[axis] =
        kt_for_run_blocks(&sum, axis - nest->spatial_count, kt_run_extent(b->pool, nest, axis));
    const kt_expr *index = kt_for_span(b, blocks[axis].rounds);
    kt_unroll(b, unroll_request(nest, axis));
    for (int row = 0; row < values[ROWS]; row++) points[row].at[axis] = index;
  }
  kt_axis_group inner = kt_axis_group_of(nest, first_inner, nest->axis_count);
  for (int step = 0; step < inner.points; step++) {
    for (int row = 0; row < values[ROWS]; row++) {
      kt_locate(b, &inner, kt_int(b->pool, step), &points[row]);
      kt_assign(b, totals[row], kt_fold_term(b, nest, &points[row], totals[row]));
    }
  }
  for (int axis = first_inner - 1; axis >= nest->spatial_count; axis--) {
    kt_end(b);
    kt_end_blocks(&blocks[axis]);
  }
  kt_end_sum(&sum);
}

static void build(kt_builder *b, const void *facts, const int *values) {
  const analysis *s = facts;
  kt_axis_group tiles = kt_cut_group(b->pool, &s->outputs, s->row_axis, values[ROWS]);
  const kt_expr *count = kt_group_vectors(b->pool, &tiles, values[VECTOR]);
  const kt_expr *block = kt_begin_blocks(b, kt_parts_of(b->pool, count, values[THREADS]),
                                         kt_ceil_quotient(tiles_of(s, values), values[THREADS]),
                                         values[THREADS], values[VECTOR]);
  const kt_expr *number = kt_step(b->pool, block, values[THREADS], b->kernel->thread);
  kt_if(b, kt_less(b, number, count));
  kt_point points[MOST_ROWS] = {0};
  const kt_expr *totals[MOST_ROWS], *repeated;
  place_tile(b, s, values, &tiles, kt_let(b, number, 0, count->most - 1), points, &repeated);
  for (int row = 0; row < values[ROWS]; row++) {
    totals[row] =
        kt_new_total(b, s->nest->accumulator, kt_at_point(b, s->nest->identity, &points[row]));
  }
  reduce(b, s, values, points, totals);
  for (int row = 0; row < values[ROWS]; row++) {
    kt_if(b, kt_below(b, repeated, row + 1));
    kt_store_result(b, s->nest, &points[row], totals[row]);
    kt_end(b);
  }
  kt_end(b);
  kt_end(b);
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[VECTOR] * values[ROWS]);
}

const kt_template kt_gpu_direct_template = {.name = "direct",
                                            .version = 1,
                                            .knobs = knobs,
                                            .knob_count = KT_COUNT(knobs),
                                            .leading_knobs = 4,
                                            .analyze = analyze_nest,
                                            .legalize = legalize,
                                            .estimate = estimate,
                                            .features = features,
                                            .build = build,
                                            .serves_ranges = true};
