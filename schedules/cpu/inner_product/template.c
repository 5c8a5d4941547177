/* The inner-product template: where it applies, its knobs and its analytic cost. */
#include <math.h>
#include <string.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/inner_product/plan.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum {
  ROWS,
  VECTORS,
  SPLIT,
  BLOCK_ROWS,
  BLOCK_COLUMNS,
  DEPTH,
  PREFETCH,
  PREFETCH_OUTPUT,
  PREFETCH_ROWS,
  EPILOGUE,
  KNOB_COUNT
};
enum {
  LANES = KT_PAIRED_RUN,
  FEWEST_COLUMNS = 32,
  FEWEST_ROWS = 8,
  MOST_SCRATCH_ELEMENTS = 1 << 22
};
enum { MOST_VECTORS = 6, MOST_GROUPS = 3, FARTHEST_PREFETCH = 2, CORRECTION_OPERATIONS = 3 };

_Static_assert((int)KNOB_COUNT == KT_INNER_PRODUCT_KNOBS &&
                   SPLIT + 1 == KT_LEADING_INNER_PRODUCT_KNOBS,
               "plan.h counts the knobs");

const kt_knob kt_inner_product_knobs[KNOB_COUNT] = {
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [SPLIT] = {"split", (const char *const[]){"rows", "columns", NULL}},
    [BLOCK_ROWS] = {"block_rows"}, /* 0: all, or a thread's share */
    [BLOCK_COLUMNS] = {"block_columns"},
    [DEPTH] = {"depth"},
    [PREFETCH] = {"prefetch_chunks"},
    [PREFETCH_OUTPUT] = {"prefetch_output"},
    [PREFETCH_ROWS] = {"prefetch_rows"},
    [EPILOGUE] = {"epilogue", (const char *const[]){"unrolled", "looped", NULL}},
};

/* A term passes through a chunk's additions, and then one for each other chunk. */
static bool is_accurate(int64_t terms, int64_t depth) {
  return depth + kt_ceil_quotient(terms, depth) - 1 <= KT_MOST_ADDITIONS;
}

/* A row is copied in whole vectors along the last axis. */
static bool has_dense_rows(kt_arena *arena, const kt_nest *nest, const kt_expr *input) {
  int last = nest->axis_count - 1;
  kt_expr_list reads = kt_reads_of(arena, input);
  return reads.count && kt_first_stride(arena, reads.items[0]->operands[0], last) == 1 &&
         (last == nest->spatial_count || nest->extents[last] % LANES == 0) &&
         !kt_uses(nest->guard, last) && !(input->flags & KT_MAY_FAIL);
}

/* The analysis is a plan without its knobs. */
static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_problem *problem = &nest->problem;
  if (problem->target->lanes != LANES || problem->target->has_basic_packing || problem->slices ||
      !kt_nest_is_product(nest) || kt_has_range(nest, nest->spatial_count, nest->axis_count))
    return NULL;
  int64_t terms = kt_nest_points(nest, nest->spatial_count, nest->axis_count);
  if (terms < KT_PAIRED_GROUP || !is_accurate(terms, 2L * KT_PAIRED_GROUP)) return NULL;
  const kt_axis_mapping *m = kt_map_axes_for_copied_rows(arena, nest);
  if (!m->is_contraction || !m->can_pack || m->batches.count || m->row < 0 ||
      m->columns < FEWEST_COLUMNS || kt_uses(nest->guard, m->column) ||
      problem->workload->tensors[m->panel->number].dtype != KT_FLOAT32)
    return NULL;
  kt_inner_product_plan plan = {.mapping = m,
                                .input = nest->term->operands[nest->term->operands[0] == m->panel],
                                .positions = m->lines,
                                .terms = terms};
  kt_add_axis(nest, &plan.positions, m->row);
  if (!has_dense_rows(arena, nest, plan.input) ||
      kt_run_points(kt_pool_create(arena), nest, &plan.positions)->most < FEWEST_ROWS)
    return NULL;

  for (int rows = 3; rows <= 12; rows++) kt_offer(&choices[ROWS], rows);
  for (int vectors = 2; vectors <= MOST_VECTORS; vectors++) kt_offer(&choices[VECTORS], vectors);
  kt_offer(&choices[SPLIT], KT_SPLIT_ROWS);
  if (problem->threads > 1) kt_offer(&choices[SPLIT], KT_SPLIT_COLUMNS);
  kt_offer_blocks(&choices[BLOCK_ROWS], 16, kt_lesser(plan.positions.points, 1024));
  kt_offer_blocks(&choices[BLOCK_COLUMNS], 128, problem->threads > 1 ? m->columns : 0);
  for (int groups = 2; groups <= MOST_GROUPS; groups++)
    kt_offer(&choices[DEPTH], (int64_t)groups * KT_PAIRED_GROUP);
  for (int chunks = 0; chunks <= FARTHEST_PREFETCH; chunks++) kt_offer(&choices[PREFETCH], chunks);
  for (int is_on = 0; is_on <= 1; is_on++)
    kt_offer(&choices[PREFETCH_OUTPUT], is_on), kt_offer(&choices[PREFETCH_ROWS], is_on);
  kt_offer(&choices[EPILOGUE], KT_UNROLLED_EPILOGUE),
      kt_offer(&choices[EPILOGUE], KT_LOOPED_EPILOGUE);
  return kt_duplicate(arena, &plan, sizeof plan);
}

/* Beside the totals: two operands for each of the shorter side, two of the other, and two sums. */
static bool legalize_tile(int *values, kt_inner_product_plan *plan) {
  int64_t vectors = kt_ceil_quotient(plan->mapping->columns, LANES);
  plan->vectors = values[VECTORS] =
      (int)kt_balanced(vectors, kt_bounded(values[VECTORS], 1, MOST_VECTORS));
  plan->rows = values[ROWS] =
      (int)kt_balanced(plan->positions.points, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  plan->width = plan->vectors * LANES;
  plan->row_tiles = kt_ceil_quotient(plan->positions.points, plan->rows);
  plan->column_tiles = kt_ceil_quotient(vectors, plan->vectors);
  return plan->rows * plan->vectors + 2 * kt_lesser(plan->rows, plan->vectors) + 4 <=
         plan->mapping->nest->problem.target->registers;
}

static void legalize_blocks(int *values, kt_inner_product_plan *plan) {
  const kt_nest *nest = plan->mapping->nest;
  int threads = nest->problem.threads;
  plan->splits_columns = threads > 1 && plan->column_tiles > 1 &&
                         (values[SPLIT] == KT_SPLIT_COLUMNS || plan->row_tiles == 1);
  values[SPLIT] = plan->splits_columns ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  plan->parts = plan->splits_columns ? 1 : threads;
  plan->column_blocks = kt_legalize_block(&values[BLOCK_COLUMNS], plan->column_tiles, plan->width,
                                          threads / plan->parts);
  int64_t most = MOST_SCRATCH_ELEMENTS / (plan->terms + plan->width) / plan->rows;
  plan->row_blocks =
      kt_legalize_block(&values[BLOCK_ROWS], plan->row_tiles, plan->rows, plan->parts);
  if (kt_ceil_quotient(plan->row_tiles, plan->row_blocks) > most) {
    values[BLOCK_ROWS] = (int)most * plan->rows;
    plan->row_blocks =
        kt_legalize_block(&values[BLOCK_ROWS], plan->row_tiles, plan->rows, plan->parts);
  }
  plan->block_tiles = kt_ceil_quotient(plan->row_tiles, plan->row_blocks);
  /* Each further block reads all the weights again, so a block has room to grow. */
  if (kt_has_range(nest, 0, nest->spatial_count))
    plan->block_tiles = kt_lesser(most, plan->block_tiles * (values[BLOCK_ROWS] ? 5 : 12) / 4);
}

static bool plan_of(const void *analysis, int *values, kt_inner_product_plan *plan) {
  *plan = *(const kt_inner_product_plan *)analysis;
  if (!legalize_tile(values, plan)) return false;
  legalize_blocks(values, plan);
  bool is_deep = values[DEPTH] > 2 * KT_PAIRED_GROUP && plan->terms > 2L * KT_PAIRED_GROUP &&
                 is_accurate(plan->terms, (int64_t)MOST_GROUPS * KT_PAIRED_GROUP);
  plan->depth = values[DEPTH] = (is_deep ? MOST_GROUPS : 2) * KT_PAIRED_GROUP;
  plan->chunks = kt_ceil_quotient(plan->terms, plan->depth);
  plan->prefetch = values[PREFETCH] = (int)kt_lesser(values[PREFETCH], FARTHEST_PREFETCH);
  values[PREFETCH_OUTPUT] = plan->prefetches_results = values[PREFETCH_OUTPUT];
  values[PREFETCH_ROWS] = plan->prefetches_rows =
      values[PREFETCH_ROWS] && plan->mapping->streams.count && plan->column_blocks == 1 &&
      plan->row_blocks > plan->parts;
  /* With a range, a tile may reach past the last row. */
  const kt_nest *nest = plan->mapping->nest;
  if (kt_has_range(nest, 0, nest->spatial_count)) values[EPILOGUE] = KT_LOOPED_EPILOGUE;
  plan->unrolls_epilogue = values[EPILOGUE] == KT_UNROLLED_EPILOGUE;
  return (double)(plan->terms + 3) * (double)(plan->column_tiles * plan->width) < KT_MAX_ELEMENTS;
}

kt_stream_pace kt_inner_product_pace(const kt_inner_product_plan *plan) {
  int64_t size = kt_ceil_quotient(plan->row_tiles, plan->row_blocks);
  return (kt_stream_pace){.parts = plan->row_tiles,
                          .size = size,
                          .tiles = size * plan->column_tiles,
                          .steps = kt_paired_steps(plan->terms)};
}

kt_packing kt_inner_product_packing(const kt_inner_product_plan *plan) {
  const kt_axis_mapping *m = plan->mapping;
  kt_axis_list terms = {.points = 1};
  for (int axis = m->nest->spatial_count; axis < m->nest->axis_count; axis++)
    kt_add_axis(m->nest, &terms, axis);
  kt_packing packing =
      kt_panels_along(m->nest, m->panel->operands[0], m->column, &terms, plan->width);
  packing.is_balanced = true;
  return packing;
}

static bool legalize(const void *analysis, int *values) {
  kt_inner_product_plan plan;
  return plan_of(analysis, values, &plan);
}

static kt_inner_product_plan legal_plan(const void *analysis, const int *values) {
  int copy[KNOB_COUNT];
  kt_inner_product_plan plan;
  plan_of(analysis, memcpy(copy, values, sizeof copy), &plan);
  return plan;
}

/* Empirical: the cycles of a total's three terms, whose four operations could take 1 with separate
 * adders; and what scaling takes for a vector and for a row. */
#define PAIRED_CYCLES 1.2
#define SCALING_CYCLES 4.0
#define ROW_CYCLES 30.0
#define PREFETCH_CYCLES 0.15
#define UNHIDDEN_TRAFFIC 0.5

/* Of the whole reduction. */
static double tile_cycles(const kt_inner_product_plan *plan, double vectors) {
  const kt_axis_mapping *m = plan->mapping;
  const kt_target *target = m->nest->problem.target;
  double rows = (double)plan->positions.points / (double)plan->row_tiles, totals = rows * vectors;
  double loading = (rows + vectors) * KT_PORT_CYCLES * kt_load_interference(target);
  double paired = kt_has_vector_adders(target) ? PAIRED_CYCLES : 4 * KT_PORT_CYCLES;
  double step = fmax(totals * paired, 2 * KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN) + 3 * loading +
                (plan->prefetch > 0) * PREFETCH_CYCLES +
                plan->prefetches_rows * m->streams.count * PREFETCH_CYCLES;
  bool spills = plan->unrolls_epilogue == ((m->nest->result->flags & KT_IS_COSTLY) != 0);
  int64_t rest = plan->terms - 3 * kt_paired_steps(plan->terms);
  return (double)(plan->terms - rest) / 3 * step +
         (double)rest * (totals * KT_PORT_CYCLES + loading) +
         (double)plan->chunks * (KT_TILE_START_CYCLES + 2 * totals * KT_PORT_CYCLES) +
         totals * (CORRECTION_OPERATIONS * KT_PORT_CYCLES + m->result_work.loads +
                   m->result_work.arithmetic + plan->prefetches_results * KT_PORT_CYCLES +
                   (spills ? 2 * KT_PORT_CYCLES : 0));
}

static double estimate(const void *analysis, const int *values) {
  kt_inner_product_plan plan = legal_plan(analysis, values);
  const kt_axis_mapping *m = plan.mapping;
  const kt_problem *problem = &m->nest->problem;
  int64_t cache = problem->target->device.caches[1], vectors = kt_ceil_quotient(m->columns, LANES);
  double tasks = (double)kt_ceil_quotient(plan.row_blocks * plan.column_blocks, problem->threads);
  double tiles = (double)plan.row_tiles / (double)plan.row_blocks;
  double strip =
      (double)kt_ceil_quotient(plan.column_tiles, plan.column_blocks) / (double)plan.column_tiles;
  if (tasks == 1) tiles = ceil(tiles);
  double rows = tiles * (double)plan.positions.points / (double)plan.row_tiles;
  int64_t whole = vectors / plan.vectors, narrow = vectors % plan.vectors;
  double across = (double)whole * tile_cycles(&plan, plan.vectors) +
                  (narrow ? tile_cycles(&plan, (double)narrow) : 0);
  double multiplying = tasks * tiles * strip * across;

  double weights = m->panel_bytes * strip, inputs = 4 * rows * (double)plan.terms;
  double visits =
      ceil(fmin(tasks, (double)plan.row_blocks * (plan.splits_columns ? 1 : 1.0 / plan.parts)));
  double again = (visits - 1) / visits * kt_miss_rate(weights + inputs, cache);
  double fetching =
      tasks * weights * (1 / visits / kt_weight_rate(problem) + again / KT_SHARED_RATE);
  double hiding = plan.prefetch ? multiplying : multiplying / tiles;
  double cycles = multiplying - hiding +
                  kt_overlapped(hiding, fetching * (plan.prefetch ? 1 : KT_UNPREFETCHED_SLOWDOWN));
  double panel = 4.0 * plan.width * (double)plan.terms;
  cycles += KT_UNHIDDEN_SHARE * tasks * inputs * strip * (double)plan.column_tiles *
            kt_miss_rate(inputs + panel, cache) / KT_SHARED_RATE;

  double share = tasks * rows / (double)plan.positions.points;
  double read = share * m->input_bytes, written = share * strip * m->result_bytes;
  double far = kt_miss_rate(read + written + inputs, cache) / KT_SHARED_RATE;
  cycles += tasks * rows * (ROW_CYCLES + SCALING_CYCLES * (double)plan.terms / LANES);
  cycles += far * (plan.prefetches_rows ? KT_UNHIDDEN_SHARE : UNHIDDEN_TRAFFIC) * read;
  cycles +=
      far * written *
      (plan.prefetches_rows || plan.prefetches_results ? KT_UNHIDDEN_SHARE : UNHIDDEN_TRAFFIC);
  if (problem->threads > 1) cycles += KT_BARRIER_CYCLES;
  return cycles / KT_CYCLES_PER_SECOND;
}

static void build(kt_builder *b, const void *analysis, const int *values) {
  kt_inner_product_plan plan = legal_plan(analysis, values);
  kt_build_inner_product(b, &plan);
}

static kt_packing packing(const void *analysis, const int *values) {
  kt_inner_product_plan plan = legal_plan(analysis, values);
  return kt_inner_product_packing(&plan);
}

/* The additions of a pair count only where they take the ports of the multiply-adds. */
static kt_effort effort(const void *analysis, const int *values) {
  (void)values;
  const kt_inner_product_plan *plan = analysis;
  int64_t pairs = kt_paired_steps(plan->terms);
  int64_t operations = plan->terms + CORRECTION_OPERATIONS +
                       (kt_has_vector_adders(plan->mapping->nest->problem.target) ? -pairs : pairs);
  return (kt_effort){.flops = 2.0 * (double)operations * (double)plan->positions.points *
                              (double)plan->mapping->columns};
}

static void features(const void *analysis, const int *values, float *out) {
  (void)analysis;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

const kt_template kt_inner_product_template = {
    .name = "inner_product",
    .version = 1,
    .knobs = kt_inner_product_knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = SPLIT + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .effort = effort,
    .packing = packing,
    .stores_once = kt_always_stores_once,
    .serves_ranges = true,
    .mixes_inputs = true,
    .needs_trial = true,
};
