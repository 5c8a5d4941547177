/* A reduction over the positions of a map whose channels lie side by side, such as a global pool,
 * with the positions shared among the threads. Each then reads what it has written itself; shared
 * out by channels, most of the map would pass between their caches.
 *
 *   for each part of the positions, in parallel
 *     for each tile of `vectors` vectors of outputs: partial[part] = the reduction of that part
 *   for each vector of outputs: output = the epilogue of the reduction of the partials */
#include <math.h>

#include "schedules/cpu/axis_mapping.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"
#include "schedules/scope.h"

enum { VECTORS, KNOB_COUNT };
enum { MOST_VECTORS = 12, FEWEST_POSITIONS = 8 /* of a part */ };

static const kt_knob knobs[KNOB_COUNT] = {{"vectors"}};

/* The last spatial axis is the column axis, and the one reduction axis numbers the positions. */
typedef struct analysis {
  const kt_nest *nest;
  kt_axis_list outer; /* the other spatial axes */
  int lanes;
  int64_t columns, positions, parts;
  int64_t line_vectors, vectors; /* along the column axis, and in all */
  kt_work term, result;
  double bytes;
} analysis;

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  int column = nest->spatial_count - 1;
  if (nest->problem.threads == 1 || column < 0 || nest->axis_count != nest->spatial_count + 1 ||
      !kt_is(nest->guard, 1) || kt_dtype_size(nest->accumulator) != 4)
    return NULL;
  analysis s = {.nest = nest,
                .outer.points = 1,
                .lanes = nest->problem.target->lanes,
                .columns = nest->extents[column],
                .positions = nest->extents[column + 1]};
  s.parts = kt_lesser(kt_lesser(nest->problem.threads, KT_MOST_LATER_ADDITIONS),
                      s.positions / FEWEST_POSITIONS);
  kt_expr_list reads = kt_reads_of(arena, nest->term);
  if (s.parts < 2 || reads.count != 1 ||
      kt_first_stride(arena, reads.items[0]->operands[0], column) != 1)
    return NULL;
  for (int axis = 0; axis < column; axis++) kt_add_axis(nest, &s.outer, axis);
  s.line_vectors = kt_ceil_quotient(s.columns, s.lanes);
  s.vectors = s.outer.points * s.line_vectors;
  if (s.outer.points > 1 && s.line_vectors > 1 && s.columns % s.lanes) return NULL;
  if ((double)(s.parts * s.vectors) * s.lanes >= KT_MAX_ELEMENTS) return NULL;
  s.term = kt_work_along(arena, nest, nest->term, column);
  s.result = kt_result_work_along(arena, nest, column);
  s.bytes = kt_bytes_read(arena, nest, nest->term);
  for (int vectors = 1; vectors <= MOST_VECTORS; vectors++)
    kt_offer(&choices[VECTORS], kt_balanced(s.vectors, vectors));
  return kt_duplicate(arena, &s, sizeof s);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  values[VECTORS] = (int)kt_balanced(s->vectors, kt_bounded(values[VECTORS], 1, MOST_VECTORS));
  return true;
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_problem *problem = &s->nest->problem;
  double step = fmax(values[VECTORS] * fmax(s->term.loads, s->term.arithmetic + KT_PORT_CYCLES),
                     KT_ARITHMETIC_LATENCY);
  double tiles = (double)kt_ceil_quotient(s->vectors, values[VECTORS]);
  double bytes = s->bytes / (double)s->parts;
  double waiting = bytes / KT_LEVEL_2_RATE +
                   bytes * kt_miss_rate(bytes, problem->target->device.caches[1]) / KT_SHARED_RATE;
  double reducing = tiles * (KT_TILE_START_CYCLES + step * (double)s->positions / (double)s->parts);
  double joining = (double)s->vectors * ((double)s->parts * KT_CACHE_LINE / KT_SHARED_RATE +
                                         s->result.loads + s->result.arithmetic);
  return (kt_overlapped(reducing, waiting) + joining + KT_BARRIER_CYCLES) / KT_CYCLES_PER_SECOND;
}

/* Of the vectors of outputs. Only those that end a line can be partial. */
static kt_point point_of(kt_builder *b, const analysis *s, const kt_expr *vector, bool is_last) {
  kt_pool *pool = b->pool;
  kt_point point = {0};
  kt_place_axes(pool, s->nest, &s->outer, kt_quotient(pool, vector, s->line_vectors), &point);
  bool ends_line = is_last || s->line_vectors == 1;
  int64_t active = ends_line ? s->columns - (s->line_vectors - 1) * s->lanes : s->lanes;
  point.at[s->nest->spatial_count - 1] =
      kt_step(pool, kt_remainder(pool, vector, s->line_vectors), s->lanes, kt_lane(b, active));
  return point;
}

static const kt_expr *partial_index(kt_builder *b, const analysis *s, const kt_expr *part,
                                    const kt_expr *vector) {
  return kt_step(b->pool, kt_step(b->pool, part, s->vectors, vector), s->lanes,
                 kt_lane(b, s->lanes));
}

static void reduce_tile(kt_builder *b, const analysis *s, int partials, const kt_expr *first,
                        int count, bool is_last) {
  kt_pool *pool = b->pool;
  const kt_nest *nest = s->nest;
  const kt_expr *part = b->kernel->task, *totals[MOST_VECTORS], *position;
  kt_point points[MOST_VECTORS];
  for (int i = 0; i < count; i++) {
    points[i] = point_of(b, s, kt_offset(pool, first, i), is_last && i == count - 1);
    totals[i] = kt_new_total(b, nest->accumulator, kt_at_point(b, nest->identity, &points[i]));
  }
  int64_t longest = kt_ceil_quotient(s->positions, s->parts);
  kt_sum_loops loops = {
      .count = 1, .extents = &longest, .unrolled = 1, .later = s->parts, .has_idle_adder = true};
  kt_sum sum = {.b = b, .plan = kt_plan_summation(nest, &loops), .totals = totals, .count = count};
  kt_span own = kt_block_of(pool, part, s->parts, s->positions);
  int depth = b->open.count;
  kt_begin_sum(&sum);
  kt_sum_block block =
      kt_for_run_blocks(&sum, 0, kt_let(b, kt_sub(pool, own.end, own.begin), 1, longest));
  KT_WITHIN(b, position = kt_for_span(b, block.rounds)) {
    position = kt_let(b, kt_add(pool, own.begin, position), 0, s->positions - 1);
    for (int i = 0; i < count; i++) {
      points[i].at[nest->spatial_count] = position;
      const kt_expr *term = kt_at_point(b, nest->term, &points[i]);
      kt_assign(b, totals[i], kt_reduce_into(pool, nest->reducer, totals[i], term));
    }
  }
  kt_end_blocks(&block);
  kt_end_sum(&sum);
  for (int i = 0; i < count; i++)
    kt_store(b, partials, partial_index(b, s, part, kt_offset(pool, first, i)), totals[i]);
  kt_end_to(b, depth);
}

static void join(kt_builder *b, const analysis *s, int partials, const kt_expr *vector,
                 bool is_last) {
  const kt_nest *nest = s->nest;
  const kt_expr *total = NULL;
  for (int64_t part = 0; part < s->parts; part++) {
    const kt_expr *partial =
        kt_read(b, partials, partial_index(b, s, kt_int(b->pool, part), vector), NULL);
    if (total) {
      kt_assign(b, total, kt_reduce_into(b->pool, nest->reducer, total, partial));
    } else {
      total = kt_new_total(b, nest->accumulator, partial);
    }
  }
  kt_point point = point_of(b, s, vector, is_last);
  kt_store_result(b, nest, &point, total);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  kt_pool *pool = b->pool;
  int partials =
      kt_add_scratch(b, KT_TEMPORARY, s->nest->accumulator, s->parts * s->vectors * s->lanes);
  int each = values[VECTORS];
  int64_t whole = (s->vectors - 1) / each;
  const kt_expr *at;
  kt_begin_kernel(b, s->parts, 0, s->lanes);
  if (whole) {
    KT_WITHIN(b, at = kt_for_range(b, 0, whole))
      reduce_tile(b, s, partials, kt_scale(pool, at, each), each, false);
  }
  reduce_tile(b, s, partials, kt_int(pool, whole * each), (int)(s->vectors - whole * each), true);

  kt_begin_kernel(b, 1, 0, s->lanes);
  if (s->vectors > 1) {
    KT_WITHIN(b, at = kt_for_range(b, 0, s->vectors - 1)) join(b, s, partials, at, false);
  }
  join(b, s, partials, kt_int(pool, s->vectors - 1), true);
}

const kt_template kt_partial_sums_template = {.name = "partial_sums",
                                              .version = 1,
                                              .knobs = knobs,
                                              .knob_count = KNOB_COUNT,
                                              .leading_knobs = 1,
                                              .analyze = analyze,
                                              .legalize = legalize,
                                              .estimate = estimate,
                                              .build = build};
