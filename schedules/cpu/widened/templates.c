/* The two templates of widened.h: where they apply, and their knobs. */
#include "schedules/cpu/templates.h"

#include <string.h>

#include "schedules/cpu/tiling.h"
#include "schedules/cpu/widened/widened.h"

enum {
  ROWS,
  VECTORS,
  PAIRED,
  STRIP,
  BLOCK,
  SPLIT,
  UNROLL,
  IM2COL_KNOBS,
  DEPTH = IM2COL_KNOBS,
  KNOB_COUNT
};
enum { FEWEST_ROWS = 4, FEWEST_CHANNELS = 8, MOST_UNROLL = 4, MOST_SCRATCH_WORDS = 1 << 21 };

static const kt_knob knobs[KNOB_COUNT] = {
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [PAIRED] = {"paired"},
    [STRIP] = {"strip_vectors"},
    [BLOCK] = {"block_rows"}, /* 0: all, or a thread's share */
    [SPLIT] = {"split", (const char *const[]){"rows", "columns", NULL}},
    [UNROLL] = {"unroll", .absent = 1},
    [DEPTH] = {"depth"}, /* in channels; 0: all */
};

/* False unless the nest multiplies whole quads of bytes by packed signed ones. */
static bool find_operands(kt_arena *arena, const kt_nest *nest, kt_widened_analysis *s) {
  const kt_axis_mapping *mapping = kt_map_quads(arena, nest);
  if (!mapping || kt_element_type(nest, mapping->panel) != KT_INT8) return false;
  *s = (kt_widened_analysis){.nest = nest,
                             .mapping = mapping,
                             .weight = mapping->panel,
                             .column = mapping->column,
                             .run = mapping->grouped,
                             .batches = mapping->batches,
                             .pixels.points = 1,
                             .runs.points = 1,
                             .columns = mapping->columns,
                             .run_quads = mapping->factors.run / KT_QUAD_BYTES,
                             .result = mapping->result_work};

  kt_expr half = kt_access_of(KT_READ, KT_INT16);
  kt_factors halves = {
      .input = &half, .weight = &half, .sum = KT_INT32, .run = 2, .input_bits = 16};
  const kt_target *target = nest->problem.target;
  kt_legalize_instruction(target, &halves, kt_fastest_instruction(target, &halves),
                          &s->instruction);
  return s->instruction.op == KT_DOT_I16;
}

static void offer(const kt_widened_analysis *s, kt_knob_values *choices) {
  const kt_problem *problem = &s->nest->problem;
  for (int rows = 2; rows <= problem->target->registers - 4; rows += 1 + rows / 12) {
    kt_offer(&choices[ROWS], kt_balanced(s->rows, rows));
  }
  for (int vectors = 1; vectors <= 4; vectors++) kt_offer(&choices[VECTORS], vectors);
  kt_offer(&choices[PAIRED], 0);
  if (s->instruction.temporaries) kt_offer(&choices[PAIRED], 1);
  for (int strip = 1; strip <= KT_MOST_STRIP; strip += 1 + strip / 4)
    kt_offer(&choices[STRIP], strip);
  kt_offer(&choices[BLOCK], 0);
  for (int64_t size = 8; size < s->rows && size <= 1024; size += size / 2)
    kt_offer(&choices[BLOCK], size);
  kt_offer(&choices[SPLIT], KT_SPLIT_ROWS);
  if (problem->threads > 1) kt_offer(&choices[SPLIT], KT_SPLIT_COLUMNS);
  for (int unroll = 1; unroll <= MOST_UNROLL; unroll *= 2) kt_offer(&choices[UNROLL], unroll);
  if (!s->filter) return;
  kt_offer(&choices[DEPTH], 0);
  for (int64_t quads = 8; quads < s->quads; quads *= 2)
    kt_offer(&choices[DEPTH], KT_QUAD_BYTES * quads);
}

/* Where the CPU multiplies bytes, widening them gains nothing. */
static const void *analyze_im2col(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_widened_analysis s;
  if (!find_operands(arena, nest, &s) || !s.instruction.temporaries) return NULL;
  for (int axis = 0; axis < nest->axis_count; axis++) {
    if (axis >= nest->spatial_count && axis != s.run) kt_add_axis(nest, &s.runs, axis);
    if (axis < nest->spatial_count && !kt_uses(s.weight, axis)) kt_add_axis(nest, &s.pixels, axis);
  }
  s.points = s.taps = 1;
  s.rows = s.pixels.points, s.quads = s.runs.points * s.run_quads;
  if (s.rows < FEWEST_ROWS) return NULL;
  offer(&s, choices);
  return kt_duplicate(arena, &s, sizeof s);
}

static const void *analyze_winograd(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_widened_analysis s;
  kt_filter *f = KT_NEW(arena, kt_filter, 1);
  if (!find_operands(arena, nest, &s) || !kt_find_filter(arena, nest, f)) return NULL;
  if (f->column != s.column || nest->is_window[s.run] || f->channels.points < FEWEST_CHANNELS)
    return NULL;
  s.filter = f, s.pixels = f->images;
  s.points = KT_PATCH_POINTS * KT_PATCH_POINTS, s.taps = KT_WINOGRAD_TAPS * KT_WINOGRAD_TAPS;
  int64_t largest_term = kt_greater(-nest->term->least, nest->term->most);
  if (largest_term * s.taps * f->channels.points >= KT_PATCH_SUM_LIMIT) return NULL;
  for (int i = 0; i < f->channels.count; i++) {
    if (f->channels.axes[i] != s.run) kt_add_axis(nest, &s.runs, f->channels.axes[i]);
  }
  s.down = kt_ceil_quotient(nest->extents[f->pixels[0]], KT_PATCH_OUTPUTS);
  s.across = kt_ceil_quotient(nest->extents[f->pixels[1]], KT_PATCH_OUTPUTS);
  s.rows = s.pixels.points * s.down * s.across, s.quads = s.runs.points * s.run_quads;
  offer(&s, choices);
  return kt_duplicate(arena, &s, sizeof s);
}

/* A quad takes two registers for each row or vector that is held, and two for the other side. */
static bool legalize_tile(int *values, kt_widened_plan *plan) {
  const kt_widened_analysis *s = plan->analysis;
  int64_t vectors = kt_ceil_quotient(s->columns, plan->lanes);
  plan->is_paired = values[PAIRED] && s->instruction.temporaries;
  values[PAIRED] = plan->is_paired;
  plan->rows = values[ROWS] = (int)kt_balanced(s->rows, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  plan->vectors = values[VECTORS] = (int)kt_balanced(vectors, kt_bounded(values[VECTORS], 1, 4));
  int64_t tiles = kt_ceil_quotient(vectors, plan->vectors);
  int64_t wanted = kt_greater(kt_lesser(values[STRIP], KT_MOST_STRIP) / plan->vectors, 1);
  plan->strip = values[STRIP] = plan->vectors * (int)kt_balanced(tiles, wanted);
  plan->strips = kt_ceil_quotient(vectors, plan->strip);
  plan->row_tiles = kt_ceil_quotient(s->rows, plan->rows);
  const kt_target *target = s->nest->problem.target;
  if (!plan->is_paired) return kt_tile_fits(target, &s->instruction, plan->rows, plan->vectors);
  int held = (int)kt_lesser(plan->rows, plan->vectors);
  return plan->rows * plan->vectors + 2 * held + (held > 1 ? 4 : 2) <= target->registers;
}

static bool plan_of(const kt_widened_analysis *s, int *values, kt_widened_plan *plan) {
  int threads = s->nest->problem.threads;
  *plan =
      (kt_widened_plan){.analysis = s, .lanes = s->nest->problem.target->lanes, .depth = s->quads};
  if (!legalize_tile(values, plan)) return false;
  if (s->filter && values[DEPTH])
    plan->depth = kt_divisor_up_to(s->quads, values[DEPTH] / KT_QUAD_BYTES);
  plan->chunks = s->quads / plan->depth;
  if (s->filter) values[DEPTH] = plan->chunks > 1 ? (int)(KT_QUAD_BYTES * plan->depth) : 0;
  plan->unroll = values[UNROLL] =
      kt_divisor_up_to(plan->depth, kt_lesser(values[UNROLL], MOST_UNROLL));

  bool splits_columns = threads > 1 && plan->strips > 1 &&
                        (values[SPLIT] == KT_SPLIT_COLUMNS || plan->row_tiles == 1);
  values[SPLIT] = splits_columns ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  plan->column_blocks = splits_columns ? kt_lesser(threads, plan->strips) : 1;
  int parts = s->batches.points % threads ? (int)(threads / plan->column_blocks) : 1;
  int64_t width = (int64_t)plan->strip * plan->lanes;
  int64_t most = MOST_SCRATCH_WORDS / s->points / (2 * s->quads + width + plan->chunks);
  plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  if (kt_ceil_quotient(plan->row_tiles, plan->row_blocks) * plan->rows > most) {
    values[BLOCK] = (int)kt_bounded(most - plan->rows, 1, 64);
    plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  }
  plan->block_rows = kt_ceil_quotient(plan->row_tiles, plan->row_blocks) * plan->rows;
  double packed = (double)s->batches.points * (double)(plan->strips * width) * (double)s->quads *
                  s->taps * KT_QUAD_BYTES;
  return plan->block_rows <= most && 2 * plan->depth * width * s->points <= MOST_SCRATCH_WORDS &&
         packed < KT_MAX_ELEMENTS;
}

static bool legalize(const void *s, int *values) {
  kt_widened_plan plan;
  return plan_of(s, values, &plan);
}

static kt_widened_plan legal_plan(const kt_widened_analysis *s, const int *values) {
  int copy[KNOB_COUNT] = {0};
  memcpy(copy, values, (s->filter ? KNOB_COUNT : IM2COL_KNOBS) * sizeof *values);
  kt_widened_plan plan;
  plan_of(s, copy, &plan);
  return plan;
}

static double estimate(const void *s, const int *values) {
  kt_widened_plan plan = legal_plan(s, values);
  return kt_estimate_widened(&plan);
}

static void build(kt_builder *b, const void *s, const int *values) {
  kt_widened_plan plan = legal_plan(s, values);
  kt_build_widened(b, &plan);
}

static kt_effort winograd_effort(const void *given, const int *values) {
  (void)values;
  const kt_widened_analysis *s = given;
  return (kt_effort){.flops = 2.0 * KT_QUAD_BYTES * (double)s->quads * (double)s->columns *
                              s->points * (double)s->rows};
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

const kt_template kt_im2col_template = {
    .name = "im2col",
    .version = 1,
    .knobs = knobs,
    .knob_count = IM2COL_KNOBS,
    .leading_knobs = STRIP + 1,
    .analyze = analyze_im2col,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
};

const kt_template kt_integer_winograd_template = {
    .name = "integer_winograd",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = STRIP + 1,
    .analyze = analyze_winograd,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .effort = winograd_effort,
};
