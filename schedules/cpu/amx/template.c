/* The template of amx.h: where it applies, and its knobs. */
#include "schedules/cpu/templates.h"

#include <string.h>

#include "schedules/cpu/amx/amx.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"
#include "schedules/filter.h"

enum {
  GATHER,
  STRIP,
  BLOCK,
  SPLIT,
  ROWS,
  VECTORS,
  STREAM,
  PREFETCH,
  SLOTS,
  PREFETCH_OUTPUT,
  KNOB_COUNT
};
enum { MOST_SCRATCH_WORDS = 1 << 20 };

static const kt_knob knobs[KNOB_COUNT] = {
    [GATHER] = {"gather", (const char *const[]){"none", "lines", "windows", NULL}},
    [STRIP] = {"strip_columns"}, /* 0: all of a task's */
    [BLOCK] = {"block_rows"},    /* 0: all, or a thread's share */
    [SPLIT] = {"split", (const char *const[]){"rows", "columns", NULL}},
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [STREAM] = {"stream", (const char *const[]){"none", "inputs", "weights", NULL}},
    [PREFETCH] = {"prefetch"},
    [SLOTS] = {"slots"},
    [PREFETCH_OUTPUT] = {"prefetch_output"},
};

typedef struct analysis {
  const kt_axis_mapping *mapping;
  kt_amx_product products[KT_GATHER_COUNT];
} analysis;

/* Rows are numbered by the pixel axes from `first_pixel` on, and `taps` has a bit for each tap. */
static kt_amx_product product_of(const kt_axis_mapping *m, int first_pixel, uint64_t taps) {
  const kt_nest *nest = m->nest;
  kt_amx_product p = {.images.points = 1, .pixels.points = 1, .taps.points = 1, .runs.points = 1};
  for (int axis = 0; axis < nest->axis_count; axis++) {
    if (axis >= nest->spatial_count && axis != m->grouped)
      kt_add_axis(nest, taps >> axis & 1 ? &p.taps : &p.runs, axis);
    if (axis < nest->spatial_count && !kt_uses(m->panel, axis))
      kt_add_axis(nest, axis < first_pixel ? &p.images : &p.pixels, axis);
  }
  p.row_quads = p.runs.points * m->factors.run / KT_QUAD_BYTES;
  p.step_quads = (int)kt_lesser(p.row_quads, KT_AMX_LANES);
  p.steps = kt_ceil_quotient(p.row_quads, p.step_quads);
  p.is_possible = true;
  return p;
}

static kt_amx_product product_in_place(const kt_axis_mapping *m) {
  const kt_expr *input = kt_input_factor(m);
  kt_amx_product p = product_of(m, m->row, UINT64_MAX);
  int64_t stride;
  p.is_possible = kt_is(m->nest->guard, true) && kt_is(input->operands[1], true) &&
                  kt_stride_of(input->operands[0], m->row, &stride);
  p.step_quads = kt_divisor_up_to(p.row_quads, KT_AMX_LANES);
  p.steps = p.row_quads / p.step_quads;
  return p;
}

static kt_amx_product product_of_lines(kt_arena *arena, const kt_axis_mapping *m) {
  const kt_nest *nest = m->nest;
  kt_pool *pool = kt_pool_create(arena);
  for (int tap = nest->spatial_count; tap < nest->axis_count; tap++) {
    for (int pixel = 0; pixel < nest->spatial_count && nest->is_window[tap] && tap != m->grouped;
         pixel++) {
      if (kt_uses(m->panel, pixel) || !kt_slides_along(pool, nest, kt_input_factor(m), tap, pixel))
        continue;
      kt_amx_product p = product_of(m, pixel, (uint64_t)1 << tap);
      p.tap_rows = p.pixels.points / nest->extents[pixel];
      return p;
    }
  }
  return (kt_amx_product){0};
}

static bool plan_of(const analysis *s, int *values, kt_amx_plan *plan) {
  const kt_axis_mapping *m = s->mapping;
  int threads = m->nest->problem.threads;
  while (!s->products[values[GATHER]].is_possible) values[GATHER]++;
  const kt_amx_product *product = &s->products[values[GATHER]];
  *plan = (kt_amx_plan){.mapping = m,
                        .product = product,
                        .gather = (kt_gather)values[GATHER],
                        .streamed = (kt_streamed)values[STREAM]};
  plan->prefetches = values[PREFETCH] > 0;
  plan->prefetches_output = values[PREFETCH_OUTPUT] > 0;
  values[PREFETCH] = plan->prefetches, values[PREFETCH_OUTPUT] = plan->prefetches_output;
  plan->slots = values[SLOTS] = values[SLOTS] >= 16 ? 16 : values[SLOTS] >= 4 ? 4 : 1;
  plan->rows = values[ROWS] =
      (int)kt_balanced(product->pixels.points,
                       kt_bounded(values[ROWS], KT_MATRIX_ROWS, 2 * (int64_t)KT_MATRIX_ROWS));
  plan->vectors = values[VECTORS] = m->columns > KT_AMX_LANES && values[VECTORS] > 1 ? 2 : 1;
  int width = plan->vectors * KT_AMX_LANES;
  plan->row_tiles = kt_ceil_quotient(product->pixels.points, plan->rows);
  plan->column_tiles = kt_ceil_quotient(m->columns, width);

  bool splits_columns = threads > 1 && plan->column_tiles > 1 && values[SPLIT] == KT_SPLIT_COLUMNS;
  values[SPLIT] = splits_columns ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  plan->column_blocks = splits_columns ? kt_lesser(threads, plan->column_tiles) : 1;
  int64_t own = kt_ceil_quotient(plan->column_tiles, plan->column_blocks);
  plan->strip = values[STRIP] ? kt_balanced(own, kt_ceil_quotient(values[STRIP], width)) : own;
  values[STRIP] = plan->strip == own ? 0 : (int)(plan->strip * width);

  int64_t outer = m->batches.points * product->images.points;
  int64_t parts =
      outer % threads && outer < 8 * (int64_t)threads ? threads / plan->column_blocks : 1;
  plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  int64_t most =
      plan->gather == KT_GATHER_NONE ? INT64_MAX : MOST_SCRATCH_WORDS / kt_gathered_stride(product);
  if (kt_gathered_rows(plan) > most) {
    values[BLOCK] = (int)kt_bounded(most / 2, 1, 256);
    plan->row_blocks = kt_legalize_block(&values[BLOCK], plan->row_tiles, plan->rows, parts);
  }
  double packed = (double)(m->batches.points * plan->column_tiles * width) *
                  (double)product->taps.points * (double)(2 * KT_QUAD_BYTES * product->row_quads);
  return kt_gathered_rows(plan) <= most && packed < KT_MAX_ELEMENTS;
}

static bool legalize(const void *s, int *values) {
  kt_amx_plan plan;
  return plan_of(s, values, &plan);
}

static void offer(const analysis *s, kt_knob_values *choices) {
  const kt_axis_mapping *m = s->mapping;
  for (int gather = 0; gather < KT_GATHER_COUNT; gather++) {
    if (s->products[gather].is_possible) kt_offer(&choices[GATHER], gather);
  }
  for (int slots = 1; slots <= 16; slots *= 4) kt_offer(&choices[SLOTS], slots);
  for (int is_on = 0; is_on <= 1; is_on++) {
    kt_offer(&choices[PREFETCH], is_on), kt_offer(&choices[PREFETCH_OUTPUT], is_on);
  }
  kt_offer(&choices[STRIP], 0);
  for (int64_t size = 32; size < m->columns && size <= 512; size *= 2)
    kt_offer(&choices[STRIP], size);
  kt_offer(&choices[BLOCK], 0);
  for (int64_t size = 32; size < m->rows * m->lines.points && size <= 4096; size *= 2)
    kt_offer(&choices[BLOCK], size);
  kt_offer(&choices[SPLIT], KT_SPLIT_ROWS);
  if (m->nest->problem.threads > 1) kt_offer(&choices[SPLIT], KT_SPLIT_COLUMNS);
  for (int registers = 1; registers <= 2; registers++) {
    kt_offer(&choices[ROWS], (int64_t)registers * KT_MATRIX_ROWS);
    kt_offer(&choices[VECTORS], registers);
  }
  for (int streamed = 0; streamed <= KT_STREAM_WEIGHTS; streamed++)
    kt_offer(&choices[STREAM], streamed);
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_target *target = nest->problem.target;
  if (!kt_target_has(target, KT_CPU_AMX_INT8) || target->lanes != KT_AMX_LANES) return NULL;
  const kt_axis_mapping *m = kt_map_quads(arena, nest);
  if (!m || m->row < 0) return NULL;
  analysis s = {.mapping = m,
                .products = {[KT_GATHER_NONE] = product_in_place(m),
                             [KT_GATHER_LINES] = product_of_lines(arena, m),
                             [KT_GATHER_WINDOWS] = product_of(m, 0, 0)}};
  offer(&s, choices);
  int first[KNOB_COUNT];
  for (int knob = 0; knob < KNOB_COUNT; knob++) first[knob] = choices[knob].values[0];
  return legalize(&s, first) ? kt_duplicate(arena, &s, sizeof s) : NULL;
}

static kt_amx_plan legal_plan(const analysis *s, const int *values) {
  int copy[KNOB_COUNT];
  memcpy(copy, values, sizeof copy);
  kt_amx_plan plan;
  plan_of(s, copy, &plan);
  return plan;
}

static double estimate(const void *s, const int *values) {
  kt_amx_plan plan = legal_plan(s, values);
  return kt_estimate_amx(&plan);
}

static void build(kt_builder *b, const void *s, const int *values) {
  kt_amx_plan plan = legal_plan(s, values);
  kt_build_amx(b, &plan);
}

/* In the operations of float32 that would take as long. */
static kt_effort effort(const void *given, const int *values) {
  (void)values;
  const kt_nest *nest = ((const analysis *)given)->mapping->nest;
  double speedup = KT_MATRIX_ROWS * KT_MATRIX_ROW_BYTES * KT_PORT_CYCLES / KT_MATRIX_PRODUCT_CYCLES;
  return (kt_effort){.flops = 2 * (double)kt_nest_points(nest, 0, nest->axis_count) / speedup};
}

const kt_template kt_amx_template = {
    .name = "amx",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = SPLIT + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .build = build,
    .effort = effort,
};
