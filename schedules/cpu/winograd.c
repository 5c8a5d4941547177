/* The Winograd templates, plain and compact: their knobs and their analytic cost. */
#include "schedules/cpu/winograd.h"

#include <math.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum {
  HEIGHT,
  ROWS,
  VECTORS,
  WIDTH,
  BLOCK,
  SPLIT,
  UNROLL,
  PREFETCH,
  PREFETCH_ROWS,
  PREFETCH_PRODUCTS,
  PREFETCH_OUTPUT,
  KNOB_COUNT
};
enum { FEWEST_CHANNELS = 8, MOST_SCRATCH_ELEMENTS = 1 << 22, MOST_UNROLL = 8 };

/* Of compact Winograd. A term passes through a chunk's additions and then one for each chunk, which
 * together keep within the bound of schedules/summation.h. */
enum { CHUNK = 64, MOST_CHUNKS = 80, FILTER_REGISTERS = 4 };

_Static_assert((int)KNOB_COUNT == KT_WINOGRAD_KNOBS && WIDTH + 1 == KT_LEADING_WINOGRAD_KNOBS,
               "winograd.h counts the knobs");

const kt_knob kt_winograd_knobs[KNOB_COUNT] = {
    [HEIGHT] = {"patch_height"},
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [WIDTH] = {"patch_width"},
    [BLOCK] = {"block_patches"}, /* 0: all, or a thread's share */
    [SPLIT] = {"split", (const char *const[]){"rows", "columns", NULL}},
    [UNROLL] = {"unroll", .absent = 1},
    [PREFETCH] = {"prefetch", (const char *const[]){"none", "next", "ahead", NULL}},
    [PREFETCH_ROWS] = {"prefetch_rows", .is_added = true},
    [PREFETCH_PRODUCTS] = {"prefetch_products", .is_added = true},
    [PREFETCH_OUTPUT] = {"prefetch_output", .is_added = true},
};

typedef struct analysis {
  kt_filter filter;
  kt_streams streams;
  kt_work result;
  double input_bytes, result_bytes;
  bool is_compact;
} analysis;

static analysis *analyze_filter(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  analysis s = {0};
  if (!kt_find_filter(arena, nest, &s.filter)) return NULL;
  const kt_filter *f = &s.filter;
  /* Transformed weights would lose their accuracy in a narrow type. */
  if (nest->problem.workload->tensors[f->weight->number].dtype != KT_FLOAT32) return NULL;
  const kt_target *target = nest->problem.target;
  int last = f->channels.axes[f->channels.count - 1];
  bool is_dense = kt_first_stride(arena, f->input->operands[0], last) == 1 &&
                  (f->channels.count == 1 || nest->extents[last] % target->lanes == 0);
  if (!is_dense || kt_lesser(f->channels.points, nest->extents[f->column]) < FEWEST_CHANNELS) {
    return NULL;
  }
  s.result = kt_result_work_along(arena, nest, f->column);
  s.input_bytes = kt_bytes_read(arena, nest, f->input);
  s.result_bytes = kt_bytes_read(arena, nest, nest->result) +
                   4.0 * (double)kt_nest_points(nest, 0, nest->spatial_count);

  kt_axis_list positions = f->images;
  for (int side = 0; side < 2; side++) kt_add_axis(nest, &positions, f->pixels[side]);
  s.streams = kt_find_streams(arena, nest, &positions);

  for (int is_on = 0; is_on <= 1; is_on++) {
    kt_offer(&choices[PREFETCH_ROWS], is_on && s.streams.count);
    kt_offer(&choices[PREFETCH_PRODUCTS], is_on), kt_offer(&choices[PREFETCH_OUTPUT], is_on);
  }
  for (int size = 2; size <= KT_LARGEST_WINOGRAD; size++) {
    kt_offer(&choices[HEIGHT], size), kt_offer(&choices[WIDTH], size);
  }
  for (int rows = 2; rows <= target->registers / 2; rows++) kt_offer(&choices[ROWS], rows);
  for (int vectors = 1; vectors <= 6; vectors++) kt_offer(&choices[VECTORS], vectors);
  kt_offer(&choices[BLOCK], 0);
  int64_t patches =
      f->images.points * nest->extents[f->pixels[0]] * nest->extents[f->pixels[1]] / 4;
  for (int64_t size = 6; size < patches && size <= 512; size += size / 2)
    kt_offer(&choices[BLOCK], size);
  kt_offer(&choices[SPLIT], KT_SPLIT_ROWS);
  if (nest->problem.threads > 1) kt_offer(&choices[SPLIT], KT_SPLIT_COLUMNS);
  for (int unroll = 1; unroll <= 4; unroll *= 2) kt_offer(&choices[UNROLL], unroll);
  for (int kind = 0; kind <= KT_PREFETCH_AHEAD; kind++) kt_offer(&choices[PREFETCH], kind);
  return kt_duplicate(arena, &s, sizeof s);
}

static const void *analyze_winograd(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  return analyze_filter(arena, nest, choices);
}

static const void *analyze_compact(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (!nest->problem.target->has_memory_broadcast) return NULL;
  analysis *s = analyze_filter(arena, nest, choices);
  if (!s || s->filter.channels.points > (int64_t)CHUNK * MOST_CHUNKS) return NULL;
  s->is_compact = true, s->streams.count = 0;
  choices[ROWS].count = 5, choices[PREFETCH].count = KT_PREFETCH_NEXT_PANEL + 1;
  choices[VECTORS].count = choices[UNROLL].count = choices[PREFETCH_ROWS].count =
      choices[PREFETCH_PRODUCTS].count = choices[PREFETCH_OUTPUT].count = 1;
  return s;
}

/* The points 1 and -1 need no constants, for which a tile has no registers to spare. */
static void legalize_compact(const kt_target *target, int *values, kt_winograd_plan *plan) {
  if (plan->sides[1].pairs == 2) plan->sides[1].roots[0] = 0.5, plan->sides[1].roots[1] = 1;
  values[ROWS] =
      (int)kt_lesser(values[ROWS], (target->registers - FILTER_REGISTERS) / plan->sides[1].points);
  values[VECTORS] = values[UNROLL] = 1, values[PREFETCH_PRODUCTS] = values[PREFETCH_OUTPUT] = 0;
  values[PREFETCH] = (int)kt_lesser(values[PREFETCH], KT_PREFETCH_NEXT_PANEL);
  plan->is_compact = true, plan->chunk = (int)kt_balanced(plan->filter->channels.points, CHUNK);
}

static void legalize_patches(const kt_filter *f, int *values, kt_winograd_plan *plan) {
  int *sizes[] = {&values[HEIGHT], &values[WIDTH]};
  int64_t *counts[] = {&plan->down, &plan->across};
  for (int side = 0; side < 2; side++) {
    int64_t extent = f->nest->extents[f->pixels[side]];
    *sizes[side] =
        (int)kt_greater(2, kt_balanced(f->nest->bounds[f->pixels[side]],
                                       kt_bounded(*sizes[side], 2, KT_LARGEST_WINOGRAD)));
    plan->sides[side] = kt_winograd_of(*sizes[side]);
    *counts[side] = kt_ceil_quotient(extent, *sizes[side]);
  }
  plan->points = plan->sides[0].points * plan->sides[1].points;
  plan->patches = f->images.points * plan->down * plan->across;
}

static bool plan_of(const analysis *s, int *values, kt_winograd_plan *plan) {
  const kt_filter *f = &s->filter;
  const kt_target *target = f->nest->problem.target;
  int threads = f->nest->problem.threads;
  *plan = (kt_winograd_plan){
      .filter = f, .lanes = target->lanes, .columns = f->nest->extents[f->column]};
  legalize_patches(f, values, plan);
  if (s->is_compact) legalize_compact(target, values, plan);
  int64_t vectors = kt_ceil_quotient(plan->columns, plan->lanes), channels = f->channels.points;
  plan->vectors = values[VECTORS] =
      (int)kt_balanced(vectors, kt_bounded(values[VECTORS], 1, KT_MOST_TILE));
  plan->rows = values[ROWS] =
      (int)kt_balanced(plan->patches, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  if (!kt_tile_fits(target, &kt_instructions[KT_PLAIN_MULTIPLY_ADD], plan->rows, plan->vectors))
    return false;
  plan->width = plan->vectors * plan->lanes;
  plan->row_tiles = kt_ceil_quotient(plan->patches, plan->rows);
  plan->column_tiles = kt_ceil_quotient(vectors, plan->vectors);

  plan->splits_columns = threads > 1 && plan->column_tiles > 1 &&
                         (values[SPLIT] == KT_SPLIT_COLUMNS || plan->row_tiles == 1);
  values[SPLIT] = plan->splits_columns ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  plan->column_blocks = plan->splits_columns ? kt_lesser(threads, plan->column_tiles) : 1;
  int64_t most = MOST_SCRATCH_ELEMENTS / plan->points / (channels + plan->width) - plan->rows;
  if (most < plan->rows) return false;
  int parts = plan->parts = (int)(threads / plan->column_blocks);
  plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  if (kt_ceil_quotient(plan->row_tiles, plan->row_blocks) * plan->rows > most + plan->rows) {
    values[BLOCK] = (int)kt_lesser(most, 64);
    plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  }
  plan->block_patches = kt_ceil_quotient(plan->row_tiles, plan->row_blocks) * plan->rows;
  /* Each further block reads all the weights again, so a block has room to grow. */
  int64_t room = values[BLOCK] ? plan->block_patches * 5 / 4 : plan->block_patches * 3;
  if (!kt_has_range(f->nest, 0, f->nest->spatial_count)) room = 0;
  plan->scratch_patches =
      kt_greater(plan->block_patches, kt_lesser(room, most) / plan->rows * plan->rows);
  plan->unroll = values[UNROLL] =
      kt_divisor_up_to(channels, kt_lesser(values[UNROLL], MOST_UNROLL));
  plan->prefetch = values[PREFETCH];
  values[PREFETCH_ROWS] = values[PREFETCH_ROWS] && s->streams.count && !plan->splits_columns &&
                          plan->row_blocks > threads;
  plan->streams = values[PREFETCH_ROWS] ? &s->streams : NULL;
  values[PREFETCH_PRODUCTS] = values[PREFETCH_PRODUCTS] > 0;
  plan->prefetches_products = values[PREFETCH_PRODUCTS];
  values[PREFETCH_OUTPUT] = plan->prefetches_results = values[PREFETCH_OUTPUT] > 0;
  return (double)plan->points * (double)channels * (double)(plan->column_tiles * plan->width) <
         KT_MAX_ELEMENTS;
}

kt_stream_pace kt_winograd_pace(const kt_winograd_plan *plan) {
  return (kt_stream_pace){.parts = plan->patches,
                          .size = plan->block_patches,
                          .tiles = plan->column_tiles * plan->points *
                                   (plan->block_patches / plan->rows),
                          .steps = plan->filter->channels.points};
}

kt_packing kt_winograd_packing(const kt_winograd_plan *plan) {
  return plan->is_compact ? kt_compact_filter_packing(plan->filter, plan->width)
                          : kt_filter_packing(plan->filter, plan->sides, plan->width);
}

static bool legalize(const void *s, int *values) {
  kt_winograd_plan plan;
  return plan_of(s, values, &plan);
}

static kt_winograd_plan legal_plan(const analysis *s, const int *values) {
  int copy[KNOB_COUNT];
  for (int i = 0; i < KNOB_COUNT; i++) copy[i] = values[i];
  kt_winograd_plan plan;
  plan_of(s, copy, &plan);
  return plan;
}

/* Empirical: the output's transform makes fewer values than it takes; and half of the traffic of
 * activations hides under the transforms. */
#define OUTPUT_TRANSFORM_SHARE 0.8
#define UNHIDDEN_TRAFFIC 0.5
#define COMPACT_LOAD_INTERFERENCE                                                                  \
  0.4 /* the share of the loads that shows, with as many as multiply-adds */
#define PREFETCHING_SLOWDOWN 0.005 /* of the products, for each stream */

#define OUTPUT_PREFETCH_CYCLES 1.0
#define FOREIGN_STORE_CYCLES 3.0

/* Of one patch and one vector of channels. Counted: over the two passes a point takes three loads
 * and stores, and an addition for each pair of opposite interpolation points. */
static double transform_cycles(const kt_winograd_plan *plan) {
  return plan->points * KT_PORT_CYCLES * (3 + (plan->sides[0].pairs + plan->sides[1].pairs));
}

/* Of all the products of one block and one column tile. */
static double product_cycles(const kt_winograd_plan *plan, double tiles) {
  const kt_target *target = plan->filter->nest->problem.target;
  double rows = (double)plan->patches / (double)plan->row_tiles, totals = rows * plan->vectors;
  double channels = (double)plan->filter->channels.points;
  double loads =
      (rows + plan->vectors * (plan->prefetch == KT_PREFETCH_AHEAD ? 2 : 1)) * KT_PORT_CYCLES;
  double step = fmax(totals * (target->has_fma ? 1 : 2) * KT_PORT_CYCLES,
                     fmax(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN));
  step += kt_load_interference(target) * loads + KT_LOOP_BRANCH_CYCLES / plan->unroll +
          KT_CODE_SIZE_CYCLES * plan->unroll * totals;
  if (kt_tile_is_crowded(target, plan->rows, plan->vectors)) step *= KT_CROWDED_SLOWDOWN;
  double missed = kt_miss_rate(4 * channels * (plan->width + 2 * rows), target->device.caches[0]);
  double bytes = 4 * (plan->width * fmax(missed, 1 / tiles) + rows);
  double storing =
      plan->prefetches_products ? totals / 2 + channels * step * PREFETCHING_SLOWDOWN : totals;
  return plan->points * tiles *
         (channels * kt_overlapped(step, bytes / kt_panel_rate(target)) + KT_TILE_START_CYCLES +
          storing);
}

/* The values that are stored of a filter. */
static int stored_points(const kt_winograd_plan *plan) {
  return plan->is_compact ? KT_WINOGRAD_TAPS * KT_WINOGRAD_TAPS : plan->points;
}

/* The multiply-adds that transform one filter for one row tile. */
static double filter_operations(const kt_winograd_plan *plan) {
  if (!plan->is_compact) return 0;
  return 4 * KT_WINOGRAD_TAPS * plan->sides[0].pairs +
         3 * plan->sides[0].points * plan->sides[1].pairs;
}

/* As product_cycles. Each multiply-add loads its input. */
static double compact_product_cycles(const kt_winograd_plan *plan, double tiles) {
  const kt_winograd *down = &plan->sides[0];
  double totals = plan->points * (double)plan->patches / (double)plan->row_tiles;
  double loads = totals + KT_WINOGRAD_TAPS * (down->points + 4 * down->pairs);
  double step =
      (totals + filter_operations(plan) + COMPACT_LOAD_INTERFERENCE * loads) * KT_PORT_CYCLES;
  double channels = (double)plan->filter->channels.points;
  return tiles * channels *
         (step + (totals + down->points * 2 * KT_TILE_START_CYCLES) / plan->chunk);
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  kt_winograd_plan plan = legal_plan(s, values);
  const kt_problem *problem = &s->filter.nest->problem;
  int64_t cache = problem->target->device.caches[1];
  double tasks = (double)kt_ceil_quotient(plan.row_blocks * plan.column_blocks, problem->threads);
  double tiles = (double)plan.row_tiles / (double)plan.row_blocks;
  if (tasks == 1) tiles = ceil(tiles);
  double patches = tiles * (double)plan.patches / (double)plan.row_tiles;
  double column_tiles = (double)kt_ceil_quotient(plan.column_tiles, plan.column_blocks);
  double channels = (double)s->filter.channels.points, vectors = column_tiles * plan.vectors;

  double weights = 4 * channels * stored_points(&plan) * column_tiles * plan.width;
  double inputs = 4 * channels * plan.points * patches,
         products = 4.0 * plan.width * plan.points * patches;
  double again = (tasks - 1) * kt_miss_rate(weights + inputs + products, cache);
  double fetching =
      weights / kt_weight_rate(&plan.filter->nest->problem) + weights * again / KT_SHARED_RATE;
  double spilt = kt_miss_rate(inputs + products + weights / column_tiles, cache);
  fetching +=
      tasks * spilt * (inputs * (column_tiles + 1) + 2 * products * column_tiles) / KT_SHARED_RATE;
  double multiplying = tasks * column_tiles *
                       (plan.is_compact ? compact_product_cycles : product_cycles)(&plan, tiles);
  double hiding = plan.prefetch == KT_PREFETCH_NEXT_PANEL ? multiplying : multiplying / tiles;
  double cycles = multiplying - hiding +
                  kt_overlapped(hiding, fetching * (plan.prefetch ? 1 : KT_UNPREFETCHED_SLOWDOWN));

  double outputs = plan.sides[0].outputs * plan.sides[1].outputs;
  cycles +=
      tasks * patches *
      (transform_cycles(&plan) * (ceil(channels / plan.lanes) + OUTPUT_TRANSFORM_SHARE * vectors) +
       vectors * outputs * (s->result.loads + s->result.arithmetic));
  double share = tasks * patches / (double)plan.patches;
  double data = share * (s->input_bytes + s->result_bytes / (double)plan.column_blocks);
  cycles += (plan.streams ? KT_UNHIDDEN_SHARE : UNHIDDEN_TRAFFIC) * data *
            kt_miss_rate(data + inputs + products, cache) / KT_SHARED_RATE;
  if (plan.streams) cycles += PREFETCHING_SLOWDOWN * plan.streams->count * multiplying;
  /* Columns divide the output otherwise than its readers do, so half of its lines are elsewhere. */
  double lines = tasks * patches * vectors * outputs;
  cycles += lines * (plan.prefetches_results ? OUTPUT_PREFETCH_CYCLES
                                             : plan.splits_columns * FOREIGN_STORE_CYCLES);
  if (problem->threads > 1) cycles += KT_BARRIER_CYCLES;
  return cycles / KT_CYCLES_PER_SECOND;
}

static void build(kt_builder *b, const void *s, const int *values) {
  kt_winograd_plan plan = legal_plan(s, values);
  kt_build_winograd(b, &plan);
}

static kt_packing packing(const void *s, const int *values) {
  kt_winograd_plan plan = legal_plan(s, values);
  return kt_winograd_packing(&plan);
}

static kt_effort effort(const void *s, const int *values) {
  kt_winograd_plan plan = legal_plan(s, values);
  double filters = (double)plan.filter->channels.points * (double)plan.columns;
  return (kt_effort){
      .flops =
          2 * filters *
          (plan.points * (double)plan.patches + filter_operations(&plan) * (double)plan.row_tiles),
      .bytes = 4 * filters * (stored_points(&plan) - KT_WINOGRAD_TAPS * KT_WINOGRAD_TAPS)};
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

const kt_template kt_winograd_template = {
    .name = "winograd",
    .version = 1,
    .knobs = kt_winograd_knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = WIDTH + 1,
    .analyze = analyze_winograd,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .effort = effort,
    .packing = packing,
    .serves_ranges = true,
    .mixes_inputs = true,
};

const kt_template kt_compact_winograd_template = {
    .name = "compact_winograd",
    .version = 1,
    .knobs = kt_winograd_knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = WIDTH + 1,
    .analyze = analyze_compact,
    .legalize = legalize,
    .estimate = estimate,
    .build = build,
    .effort = effort,
    .packing = packing,
    .serves_ranges = true,
    .mixes_inputs = true,
};
