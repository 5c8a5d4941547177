/* The three templates that are tilings, told apart by what a tile can reuse.
 *
 *   contraction  convolutions and matrix products: each input serves a row of totals, and each
 *                weight a column
 *   window       depthwise convolutions, pools and any other reduction
 *   map          element-wise stages and copies, which memory bounds, so they have no knobs */
#include "schedules/cpu/piecewise.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

typedef struct analysis {
  const kt_axis_mapping *mapping;
  int knob_count;
} analysis;

static const analysis *analyze_tilings(kt_arena *arena, const kt_nest *nest, bool contracts,
                                       kt_knob_values *choices) {
  if (!nest->reducer) return NULL;
  analysis made = {.mapping = kt_map_axes(arena, nest),
                   .knob_count = contracts ? KT_TILING_KNOBS : KT_WINDOW_KNOBS};
  if (made.mapping->is_contraction != contracts) return NULL;
  kt_offer_tilings(made.mapping, made.knob_count, choices);
  return kt_duplicate(arena, &made, sizeof made);
}

static const void *analyze_contraction(kt_arena *arena, const kt_nest *nest,
                                       kt_knob_values *choices) {
  return analyze_tilings(arena, nest, true, choices);
}

static const void *analyze_window(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  return analyze_tilings(arena, nest, false, choices);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  kt_tiling tiling;
  return kt_legalize_tiling(s->mapping, values, s->knob_count, &tiling);
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  kt_tiling tiling = kt_tiling_of(s->mapping, values, s->knob_count);
  return kt_estimate_tiling(&tiling);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  kt_tiling tiling = kt_tiling_of(s->mapping, values, s->knob_count);
  kt_build_tiling(b, &tiling);
}

static kt_packing packing(const void *given, const int *values) {
  const analysis *s = given;
  kt_tiling tiling = kt_tiling_of(s->mapping, values, s->knob_count);
  return kt_panel_packing(&tiling);
}

/* Between chunks, the output holds the partial sums. */
static bool stores_once(const void *given, const int *values) {
  const analysis *s = given;
  return kt_tiling_of(s->mapping, values, s->knob_count).chunks == 1;
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[KT_KNOB_ROWS] * values[KT_KNOB_VECTORS]);
}

const kt_template kt_contraction_template = {.name = "contraction",
                                             .version = 1,
                                             .knobs = kt_tiling_knobs,
                                             .knob_count = KT_TILING_KNOBS,
                                             .leading_knobs = KT_KNOB_ORDER + 1,
                                             .analyze = analyze_contraction,
                                             .legalize = legalize,
                                             .estimate = estimate,
                                             .features = features,
                                             .build = build,
                                             .packing = packing,
                                             .stores_once = stores_once,
                                             .serves_ranges = true};

const kt_template kt_window_template = {.name = "window",
                                        .version = 1,
                                        .knobs = kt_tiling_knobs,
                                        .knob_count = KT_WINDOW_KNOBS,
                                        .leading_knobs = KT_KNOB_ORDER + 1,
                                        .analyze = analyze_window,
                                        .legalize = legalize,
                                        .estimate = estimate,
                                        .features = features,
                                        .build = build,
                                        .packing = packing,
                                        .stores_once = stores_once,
                                        .serves_ranges = true,
                                        .serves_doubles = true};

/* A map's analysis is its one tiling. A transposition goes down the rows, so that it uses up the
 * cache lines that it gathers from. */
static const void *analyze_map(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  (void)choices;
  if (nest->reducer) return NULL;
  const kt_axis_mapping *mapping = kt_map_axes(arena, nest);
  bool is_large = kt_largest_piece(kt_pool_create(arena), nest->result)->size > 64;
  bool transposes = mapping->row_stride == 1;
  int lanes = nest->problem.target->lanes, tile = is_large || transposes ? 1 : 4;
  int vectors = (int)kt_lesser(tile, kt_ceil_quotient(mapping->columns, lanes));
  kt_tiling *best = KT_NEW(arena, kt_tiling, 1);
  for (int split = KT_SPLIT_ROWS; split <= KT_SPLIT_NONE; split++) {
    const int values[KT_WINDOW_KNOBS] = {
        [KT_KNOB_LANES] = lanes,
        [KT_KNOB_ROWS] = tile / vectors,
        [KT_KNOB_VECTORS] = vectors,
        [KT_KNOB_ORDER] = transposes ? KT_WEIGHTS_OUTER : KT_INPUTS_OUTER,
        [KT_KNOB_SPLIT] = split,
        [KT_KNOB_BLOCK_ROWS] = transposes ? 256 : 0,
    };
    kt_tiling tiling = kt_tiling_of(mapping, values, KT_WINDOW_KNOBS);
    if (!best->mapping || kt_estimate_tiling(&tiling) < kt_estimate_tiling(best)) *best = tiling;
  }
  return best;
}

static bool legalize_map(const void *tiling,
                         int *values) { // NOLINT(readability-non-const-parameter)
  (void)tiling, (void)values;
  return true;
}

static double estimate_map(const void *tiling, const int *values) {
  (void)values;
  return kt_estimate_tiling(tiling);
}

static void build_map(kt_builder *b, const void *tiling, const int *values) {
  (void)values;
  kt_build_tiling(b, tiling);
}

const kt_template kt_map_template = {.name = "map",
                                     .version = 1,
                                     .knobs = NULL,
                                     .knob_count = 0,
                                     .leading_knobs = 0,
                                     .analyze = analyze_map,
                                     .legalize = legalize_map,
                                     .estimate = estimate_map,
                                     .build = build_map,
                                     .stores_once = kt_always_stores_once,
                                     .serves_ranges = true,
                                     .serves_doubles = true};
