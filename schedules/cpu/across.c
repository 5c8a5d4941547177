/* Vectors that run along the reduction, for when memory does: a softmax's or a normalisation's
 * rows, a global pool of plain maps, a product with few outputs.
 *
 *   for each task, for each of its outputs:
 *     for each point of the other reduction axes:
 *       for each group of `totals` vectors along the vector axis: total[i] = reduce(total[i], term)
 *     output = the epilogue of the totals, folded across their lanes */
#include <math.h>

#include "schedules/cpu/axis_mapping.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/templates.h"
#include "schedules/scope.h"
#include "schedules/summation.h"

enum { LANES, TOTALS, THREADED, KNOB_COUNT };
enum { MOST_TOTALS = 8 };

/* Counted: a run's addresses and loop; a shuffle and an addition for each halving of the lanes. */
enum { RUN_START_CYCLES = 3, FOLD_CYCLES = 2 };

static const kt_knob knobs[KNOB_COUNT] = {{"lanes"}, {"totals"}, {"threaded"}};

typedef struct analysis {
  const kt_nest *nest;
  int axis;
  kt_axis_list outputs;
  kt_work term, result;
  double bytes;
} analysis;

static double cycles_per_point(const kt_nest *nest, int axis, kt_work term) {
  int64_t extent = nest->extents[axis];
  double vectors = (double)kt_ceil_quotient(extent, nest->problem.target->lanes);
  return (term.loads + term.arithmetic + KT_PORT_CYCLES) * vectors / (double)extent;
}

/* Whether a tiling fills its vectors from contiguous memory, which this template cannot beat. */
static bool suits_a_tiling(kt_arena *arena, const kt_nest *nest) {
  const kt_axis_mapping *mapping = kt_map_axes(arena, nest);
  bool reuses_panel = mapping->is_contraction && mapping->rows * mapping->lines.points >= 8;
  double loads = mapping->term_work.loads + (reuses_panel ? 0 : mapping->panel_work.loads);
  return mapping->columns * 2 >= nest->problem.target->lanes &&
         loads <= KT_PORT_CYCLES * kt_reads_of(arena, nest->term).count;
}

static const void *analyze_across(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (nest->axis_count == nest->spatial_count) return NULL;
  kt_arena *scratch = kt_arena_child(arena);
  analysis s = {.nest = nest,
                .axis = -1,
                .outputs = {.count = nest->spatial_count,
                            .points = kt_nest_points(nest, 0, nest->spatial_count)}};
  for (int axis = 0; axis < nest->spatial_count; axis++) s.outputs.axes[axis] = axis;
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    kt_work term = kt_work_along(scratch, nest, nest->term, axis);
    if (s.axis < 0 ||
        cycles_per_point(nest, axis, term) <= cycles_per_point(nest, s.axis, s.term)) {
      s.axis = axis, s.term = term;
    }
  }
  s.result = kt_result_work_along(scratch, nest, -1);
  s.bytes = kt_bytes_read(scratch, nest, nest->term);
  bool applies = !suits_a_tiling(scratch, nest);
  kt_arena_destroy(scratch);
  if (!applies) return NULL;

  for (int lanes = 4; lanes <= nest->problem.target->lanes; lanes *= 2)
    kt_offer(&choices[LANES], lanes);
  for (int totals = 1; totals <= MOST_TOTALS; totals += 1 + totals / 4)
    kt_offer(&choices[TOTALS], totals);
  kt_offer(&choices[THREADED], 0);
  kt_offer(&choices[THREADED], nest->problem.threads > 1);
  return kt_duplicate(arena, &s, sizeof s);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  int64_t extent = s->nest->extents[s->axis];
  int lanes = s->nest->problem.target->lanes;
  while (lanes > 4 && (lanes > values[LANES] || lanes / 2 >= extent)) lanes /= 2;
  values[LANES] = lanes;
  int64_t most = kt_lesser(MOST_TOTALS, kt_ceil_quotient(extent, lanes));
  values[TOTALS] = (int)kt_greater(1, kt_lesser(values[TOTALS], most));
  values[THREADED] = values[THREADED] && s->nest->problem.threads > 1 && s->outputs.points > 1;
  return true;
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_nest *nest = s->nest;
  int64_t extent = nest->extents[s->axis];
  int64_t runs = kt_nest_points(nest, nest->spatial_count, nest->axis_count) / extent;
  double step = fmax(s->term.loads + s->term.arithmetic + KT_PORT_CYCLES,
                     KT_ARITHMETIC_LATENCY / values[TOTALS]);
  double output =
      (double)runs * (RUN_START_CYCLES + step * (double)kt_ceil_quotient(extent, values[LANES]));
  output +=
      values[TOTALS] + FOLD_CYCLES * log2(values[LANES]) + s->result.loads + s->result.arithmetic;
  int threads = values[THREADED] ? nest->problem.threads : 1;
  double own = (double)kt_ceil_quotient(s->outputs.points, threads);
  double bytes = s->bytes * own / (double)s->outputs.points;
  double rate =
      bytes > (double)nest->problem.target->device.caches[1] ? KT_SHARED_RATE : KT_LEVEL_2_RATE;
  double cycles = own * output + bytes / rate + (threads > 1 ? KT_BARRIER_CYCLES : 0);
  return cycles / KT_CYCLES_PER_SECOND;
}

/* Adds the `active` terms that start at `first` along the vector axis. */
static void update(kt_builder *b, const analysis *s, kt_point *point, const kt_expr *total,
                   const kt_expr *first, int64_t active) {
  int lanes = b->kernel->lanes;
  point->at[s->axis] = kt_add(b->pool, first, kt_lane(b, active));
  const kt_expr *next =
      kt_reduce_into(b->pool, s->nest->reducer, total, kt_at_point(b, s->nest->term, point));
  const kt_expr *wanted = kt_and(b->pool, kt_inside(b->pool, kt_lane(b, lanes), active),
                                 kt_at_point(b, s->nest->guard, point));
  kt_assign(b, total, kt_select(b->pool, wanted, next, total));
}

/* The vectors after the whole groups, where a run decides how many terms there are. */
static void reduce_rest(kt_builder *b, const analysis *s, kt_point *point, const kt_expr *total,
                        const kt_expr *first_vector) {
  kt_pool *pool = b->pool;
  int lanes = b->kernel->lanes;
  const kt_expr *extent = kt_run_extent(pool, s->nest, s->axis), *vector;
  KT_WITHIN(b, vector = kt_for(b, first_vector, kt_parts_of(pool, extent, lanes))) {
    point->at[s->axis] = kt_step(pool, vector, lanes, kt_lane(b, lanes));
    const kt_expr *exists = kt_binary(pool, KT_LESS, point->at[s->axis], extent);
    const kt_expr *term = kt_confine_reads(pool, kt_at_point(b, s->nest->term, point), exists);
    const kt_expr *guard = kt_confine_reads(pool, kt_at_point(b, s->nest->guard, point), exists);
    kt_assign(b, total,
              kt_select(pool, kt_and(pool, exists, guard),
                        kt_reduce_into(pool, s->nest->reducer, total, term), total));
  }
}

static void reduce_run(const analysis *s, kt_point *point, const kt_sum *sum, int loop) {
  kt_builder *b = sum->b;
  int64_t lanes = b->kernel->lanes, extent = s->nest->bounds[s->axis], width = lanes * sum->count;
  int64_t whole = extent / width;
  const kt_expr *groups = kt_quotient(b->pool, kt_run_extent(b->pool, s->nest, s->axis), width);
  kt_sum_block block = kt_for_run_blocks(sum, loop, whole ? groups : kt_int(b->pool, 1));
  if (whole > 0) {
    const kt_expr *group;
    KT_WITHIN(b, group = kt_for_span(b, block.rounds)) {
      for (int i = 0; i < sum->count; i++) {
        update(b, s, point, sum->totals[i],
               kt_step(b->pool, group, width, kt_int(b->pool, i * lanes)), lanes);
      }
    }
  }
  kt_end_blocks(&block);
  if (s->nest->limits[s->axis]) {
    reduce_rest(b, s, point, sum->totals[0], kt_scale(b->pool, groups, sum->count));
    return;
  }
  for (int64_t first = whole * width, i = 0; first < extent; first += lanes, i++) {
    update(b, s, point, sum->totals[i], kt_int(b->pool, first), kt_lesser(lanes, extent - first));
  }
}

static void reduce(kt_builder *b, const analysis *s, kt_point point, const kt_expr *const *totals,
                   int count) {
  enum { MOST_FOLDS = 4 };
  const kt_nest *nest = s->nest;
  int axes[KT_MOST_AXES], outer = 0;
  int64_t extents[KT_MOST_AXES];
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    if (axis != s->axis) axes[outer] = axis, extents[outer++] = nest->bounds[axis];
  }
  extents[outer] = kt_ceil_quotient(nest->bounds[s->axis], (int64_t)b->kernel->lanes * count);
  kt_sum_loops loops = {.count = outer + 1,
                        .extents = extents,
                        .unrolled = 1,
                        .later = count + MOST_FOLDS,
                        .has_idle_adder = true};
  kt_sum sum = {.b = b, .plan = kt_plan_summation(nest, &loops), .totals = totals, .count = count};
  kt_sum_block blocks[KT_MOST_AXES];
  kt_begin_sum(&sum);
  for (int i = 0; i < outer; i++) {
    blocks[i] = kt_for_run_blocks(&sum, i, kt_run_extent(b->pool, nest, axes[i]));
    point.at[axes[i]] = kt_for_span(b, blocks[i].rounds);
  }
  reduce_run(s, &point, &sum, outer);
  for (int i = outer - 1; i >= 0; i--) {
    kt_end(b);
    kt_end_blocks(&blocks[i]);
  }
  kt_end_sum(&sum);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  const kt_nest *nest = s->nest;
  bool is_alone = !values[THREADED] && nest->problem.threads > 1;
  const kt_expr *output = kt_begin_units(b, is_alone ? 1 : s->outputs.points, values[LANES],
                                         kt_run_points(b->pool, nest, &s->outputs));
  kt_point point = {0};
  kt_place_axes(b->pool, nest, &s->outputs, output, &point);

  const kt_expr *totals[MOST_TOTALS], *identity = kt_at_point(b, nest->identity, &point);
  for (int i = 0; i < values[TOTALS]; i++) totals[i] = kt_new_total(b, nest->accumulator, identity);
  reduce(b, s, point, totals, values[TOTALS]);

  const kt_expr *all = identity;
  for (int i = 0; i < values[TOTALS]; i++) {
    all = i ? kt_reduce_into(b->pool, nest->reducer, all, totals[i]) : totals[0];
  }
  kt_store_result(b, nest, &point, kt_fold_lanes(b, nest->reducer, all));
}

const kt_template kt_across_template = {.name = "across",
                                        .version = 1,
                                        .knobs = knobs,
                                        .knob_count = KNOB_COUNT,
                                        .leading_knobs = 1,
                                        .analyze = analyze_across,
                                        .legalize = legalize,
                                        .estimate = estimate,
                                        .build = build,
                                        .serves_ranges = true,
                                        .serves_doubles = true};
