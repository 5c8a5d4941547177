/* The Winograd templates, one for each form of the filters: where they apply, and their knobs. */
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/winograd/plan.h"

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

/* Of the compact forms. A term passes through a chunk's additions and then one for each chunk,
 * which together keep within the bound of schedules/summation.h. */
enum { CHUNK = 64, MOST_CHUNKS = 80, FILTER_REGISTERS = 4 };

_Static_assert((int)KNOB_COUNT == KT_WINOGRAD_KNOBS && WIDTH + 1 == KT_LEADING_WINOGRAD_KNOBS,
               "plan.h counts the knobs");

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
  kt_winograd_plan plan; /* without its knobs */
} analysis;

static analysis *analyze_filter(kt_arena *arena, const kt_nest *nest, int stride,
                                kt_knob_values *choices) {
  analysis s = {0};
  if (!kt_find_strided_filter(arena, nest, stride, &s.filter)) return NULL;
  const kt_filter *f = &s.filter;
  /* Transformed weights would lose their accuracy in a narrow type. */
  if (nest->problem.workload->tensors[f->weight->number].dtype != KT_FLOAT32) return NULL;
  const kt_target *target = nest->problem.target;
  int last = f->channels.axes[f->channels.count - 1];
  bool is_dense =
      kt_first_stride(arena, f->input->operands[0], last) == 1 &&
      ((f->channels.count == 1 && stride == 1) || nest->extents[last] % target->lanes == 0);
  if (!is_dense || kt_lesser(f->channels.points, nest->extents[f->column]) < FEWEST_CHANNELS) {
    return NULL;
  }
  s.plan.lanes = target->lanes, s.plan.columns = nest->extents[f->column];
  s.plan.steps = f->channels.points * stride * stride;
  s.plan.result = kt_result_work_along(arena, nest, f->column);
  s.plan.input_bytes = kt_bytes_read(arena, nest, f->input);
  s.plan.result_bytes = kt_bytes_read(arena, nest, nest->result) +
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
  return analyze_filter(arena, nest, 1, choices);
}

static const void *analyze_strided(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (nest->problem.target->has_basic_packing) return NULL;
  return analyze_filter(arena, nest, 2, choices);
}

static analysis *analyze_in_chunks(kt_arena *arena, const kt_nest *nest, kt_filter_form form,
                                   kt_knob_values *choices) {
  analysis *s = analyze_filter(arena, nest, 1, choices);
  if (!s || s->filter.channels.points > (int64_t)CHUNK * MOST_CHUNKS) return NULL;
  s->plan.form = form, s->plan.chunk = (int)kt_balanced(s->filter.channels.points, CHUNK);
  s->streams.count = 0;
  choices[PREFETCH].count = KT_PREFETCH_NEXT_PANEL + 1;
  choices[UNROLL].count = choices[PREFETCH_ROWS].count = choices[PREFETCH_PRODUCTS].count =
      choices[PREFETCH_OUTPUT].count = 1;
  return s;
}

static const void *analyze_semicompact(kt_arena *arena, const kt_nest *nest,
                                       kt_knob_values *choices) {
  if (nest->problem.target->has_basic_packing || !nest->problem.target->has_fma) return NULL;
  return analyze_in_chunks(arena, nest, KT_SEMICOMPACT, choices);
}

static const void *analyze_compact(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (!nest->problem.target->has_memory_broadcast) return NULL;
  const analysis *s = analyze_in_chunks(arena, nest, KT_COMPACT, choices);
  choices[ROWS].count = 5, choices[VECTORS].count = 1;
  return s;
}

/* The points 1 and -1 need no constants, for which a tile has no registers to spare. */
static void legalize_compact(const kt_target *target, int *values, kt_winograd_plan *plan) {
  if (plan->sides[1].pairs == 2) plan->sides[1].roots[0] = 0.5, plan->sides[1].roots[1] = 1;
  values[ROWS] =
      (int)kt_lesser(values[ROWS], (target->registers - FILTER_REGISTERS) / plan->sides[1].points);
  values[VECTORS] = 1;
}

static void legalize_patches(const kt_filter *f, int *values, kt_winograd_plan *plan) {
  int *sizes[] = {&values[HEIGHT], &values[WIDTH]};
  int64_t *counts[] = {&plan->down, &plan->across};
  for (int side = 0; side < 2; side++) {
    int64_t extent = f->nest->extents[f->pixels[side]];
    *sizes[side] =
        (int)kt_greater(2, kt_balanced(f->nest->bounds[f->pixels[side]],
                                       kt_bounded(*sizes[side], 2, KT_LARGEST_WINOGRAD)));
    plan->sides[side] = kt_strided_winograd_of(*sizes[side], f->stride);
    *counts[side] = kt_ceil_quotient(extent, *sizes[side]);
  }
  plan->points = plan->sides[0].points * plan->sides[1].points;
  plan->products = kt_winograd_products(&plan->sides[0]) * kt_winograd_products(&plan->sides[1]);
  plan->patches = f->images.points * plan->down * plan->across;
}

static bool plan_of(const analysis *s, int *values, kt_winograd_plan *plan) {
  const kt_filter *f = &s->filter;
  const kt_target *target = f->nest->problem.target;
  int threads = f->nest->problem.threads;
  *plan = s->plan, plan->filter = f;
  legalize_patches(f, values, plan);
  if (plan->form == KT_COMPACT) legalize_compact(target, values, plan);
  if (plan->form != KT_TRANSFORMED) {
    values[UNROLL] = 1, values[PREFETCH_PRODUCTS] = values[PREFETCH_OUTPUT] = 0;
    values[PREFETCH] = (int)kt_lesser(values[PREFETCH], KT_PREFETCH_NEXT_PANEL);
  }
  int64_t vectors = kt_ceil_quotient(plan->columns, plan->lanes), channels = f->channels.points;
  plan->vectors = values[VECTORS] =
      (int)kt_balanced(vectors, kt_bounded(values[VECTORS], 1, KT_MOST_TILE));
  plan->rows = values[ROWS] =
      (int)kt_balanced(plan->patches, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  kt_instruction instruction = kt_instructions[KT_PLAIN_MULTIPLY_ADD];
  instruction.temporaries += plan->form == KT_SEMICOMPACT; /* for the point */
  if (!kt_tile_fits(target, &instruction, plan->rows, plan->vectors)) return false;
  plan->width = plan->vectors * plan->lanes;
  plan->row_tiles = kt_ceil_quotient(plan->patches, plan->rows);
  plan->column_tiles = kt_ceil_quotient(vectors, plan->vectors);

  plan->splits_columns = threads > 1 && plan->column_tiles > 1 &&
                         (values[SPLIT] == KT_SPLIT_COLUMNS || plan->row_tiles == 1);
  values[SPLIT] = plan->splits_columns ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  plan->column_blocks = plan->splits_columns ? kt_lesser(threads, plan->column_tiles) : 1;
  int64_t most = MOST_SCRATCH_ELEMENTS / plan->points / (plan->steps + plan->width) - plan->rows;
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
  return (double)plan->products * (double)channels * (double)(plan->column_tiles * plan->width) <
         KT_MAX_ELEMENTS;
}

kt_stream_pace kt_winograd_pace(const kt_winograd_plan *plan) {
  return (kt_stream_pace){.parts = plan->patches,
                          .size = plan->block_patches,
                          .tiles = plan->column_tiles * plan->points *
                                   (plan->block_patches / plan->rows),
                          .steps = plan->steps};
}

kt_packing kt_winograd_packing(const kt_winograd_plan *plan) {
  if (plan->form == KT_COMPACT) return kt_compact_filter_packing(plan->filter, plan->width);
  kt_winograd sides[] = {plan->sides[0], plan->sides[1]};
  if (plan->form == KT_SEMICOMPACT) sides[1] = kt_winograd_of(1);
  return kt_filter_packing(plan->filter, sides, plan->width);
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

static double estimate(const void *s, const int *values) {
  kt_winograd_plan plan = legal_plan(s, values);
  return kt_estimate_winograd(&plan);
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
  return kt_winograd_effort(&plan);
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
    .stores_once = kt_always_stores_once,
    .serves_ranges = true,
    .mixes_inputs = true,
};

const kt_template kt_strided_winograd_template = {
    .name = "strided_winograd",
    .version = 1,
    .knobs = kt_winograd_knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = WIDTH + 1,
    .analyze = analyze_strided,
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

const kt_template kt_semicompact_winograd_template = {
    .name = "semicompact_winograd",
    .version = 1,
    .knobs = kt_winograd_knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = WIDTH + 1,
    .analyze = analyze_semicompact,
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
    .stores_once = kt_always_stores_once,
    .serves_ranges = true,
    .mixes_inputs = true,
};
