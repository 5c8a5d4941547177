/* The polyphase Winograd template: where it applies, its knobs and its analytic cost. */
#include <math.h>
#include <string.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/polyphase/plan.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum { POINTS, ROWS, VECTORS, BAND, PREFETCH_OUTPUT, KNOB_COUNT };
enum { FEWEST_POINTS = 6, FEWEST_TAPS = 5, MOST_PHASE_TAPS = 5, LARGEST_STRIDE = 4 };
enum { MOST_STEPS = 144, MOST_BAND = 32, MOST_SCRATCH_ELEMENTS = 1 << 20, TASKS_PER_THREAD = 2 };

static const kt_knob knobs[KNOB_COUNT] = {
    {"points"}, {"rows"}, {"vectors"}, {"band"}, {"prefetch_output"}};

/* Whether a pixel moves `e` as far as a stride of taps does. */
static bool moves_alike(const kt_expr *e, const kt_polyphase_side *side) {
  int64_t by_pixel, by_tap;
  return kt_is_affine(e) && kt_stride_of(e, side->pixel, &by_pixel) &&
         kt_stride_of(e, side->tap, &by_tap) && by_pixel == side->stride * by_tap;
}

static bool find_side(kt_arena *arena, const kt_polyphase_plan *plan, int pixel,
                      kt_polyphase_side *side) {
  const kt_nest *nest = plan->mapping->nest;
  const kt_expr *index = plan->input->operands[0];
  kt_expr_list conditions = {0};
  kt_collect_conjuncts(arena, nest->guard, &conditions);
  kt_collect_conjuncts(arena, plan->input->operands[1], &conditions);
  for (int tap = nest->spatial_count; tap < nest->axis_count; tap++) {
    int64_t unit = kt_first_stride(arena, index, tap);
    if (!nest->is_window[tap] || unit <= 0) continue;
    *side = (kt_polyphase_side){.pixel = pixel,
                                .tap = tap,
                                .pixels = nest->extents[pixel],
                                .taps = nest->extents[tap],
                                .stride = kt_first_stride(arena, index, pixel) / unit};
    bool slides = side->stride > 0 && side->stride <= LARGEST_STRIDE && moves_alike(index, side);
    for (int i = 0; slides && i < conditions.count; i++) {
      const kt_expr *condition = conditions.items[i];
      slides = condition->op == KT_INSIDE && moves_alike(condition->operands[0], side);
    }
    if (slides) return true;
  }
  return false;
}

static bool find_axes(kt_arena *arena, kt_polyphase_plan *plan) {
  const kt_axis_mapping *m = plan->mapping;
  const kt_nest *nest = m->nest;
  if (!m->lines.count || !find_side(arena, plan, m->row, &plan->along) ||
      !find_side(arena, plan, m->lines.axes[m->lines.count - 1], &plan->down) ||
      plan->down.tap == plan->along.tap)
    return false;
  for (int i = 0; i < m->lines.count - 1; i++) kt_add_axis(nest, &plan->images, m->lines.axes[i]);
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    if (axis != plan->down.tap && axis != plan->along.tap) kt_add_axis(nest, &plan->channels, axis);
  }
  plan->phase_taps = (int)kt_ceil_quotient(plan->along.taps, plan->along.stride);
  plan->steps = plan->down.taps * plan->channels.points * plan->along.stride;
  return true;
}

/* The analysis is a plan without its knobs. */
static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_problem *problem = &nest->problem;
  if (problem->slices || !kt_nest_is_product(nest) || nest->axis_count < nest->spatial_count + 2 ||
      kt_nest_points(nest, nest->spatial_count, nest->axis_count) > MOST_STEPS * MOST_PHASE_TAPS)
    return NULL;
  const kt_axis_mapping *m = kt_map_axes(arena, nest);
  kt_polyphase_plan plan = {.mapping = m,
                            .input = nest->term->operands[nest->term->operands[0] == m->panel],
                            .images.points = 1,
                            .channels.points = 1,
                            .lanes = problem->target->lanes};
  if (!m->is_contraction || !m->can_pack || m->batches.count || plan.input->op != KT_READ ||
      m->columns % plan.lanes || kt_uses(nest->guard, m->column) || !find_axes(arena, &plan))
    return NULL;
  if (plan.along.taps < FEWEST_TAPS || plan.phase_taps > MOST_PHASE_TAPS ||
      !kt_is_power_of_two(plan.along.stride) || plan.steps > MOST_STEPS ||
      plan.along.pixels < KT_MOST_WINOGRAD_POINTS ||
      m->columns * KT_MOST_WINOGRAD_POINTS * plan.steps > MOST_SCRATCH_ELEMENTS)
    return NULL;
  for (int points = FEWEST_POINTS; points <= KT_MOST_WINOGRAD_POINTS; points++)
    kt_offer(&choices[POINTS], points);
  for (int rows = 2; rows < problem->target->registers / 2; rows++) kt_offer(&choices[ROWS], rows);
  for (int vectors = 1; vectors <= 6; vectors++) kt_offer(&choices[VECTORS], vectors);
  for (int band = 2; band <= MOST_BAND; band *= 2) kt_offer(&choices[BAND], band);
  for (int is_on = 0; is_on <= 1; is_on++) kt_offer(&choices[PREFETCH_OUTPUT], is_on);
  return kt_duplicate(arena, &plan, sizeof plan);
}

static double input_floats(const kt_polyphase_plan *plan) {
  return (double)(kt_input_lines(plan, plan->band) * plan->channels.points * plan->patches *
                  plan->patch_floats);
}

static bool plan_of(const void *analysis, int *values, kt_polyphase_plan *plan) {
  *plan = *(const kt_polyphase_plan *)analysis;
  const kt_problem *problem = &plan->mapping->nest->problem;
  int points = values[POINTS] =
      (int)kt_bounded(values[POINTS], FEWEST_POINTS, KT_MOST_WINOGRAD_POINTS);
  plan->winograd = kt_winograd_of(points - KT_WINOGRAD_TAPS + 1);
  plan->winograd.outputs = points - plan->phase_taps + 1;
  plan->patches = kt_ceil_quotient(plan->along.pixels, plan->winograd.outputs);
  plan->patch_floats = kt_round_up(points * plan->along.stride, plan->lanes);
  int64_t vectors = plan->mapping->columns / plan->lanes;
  plan->vectors = values[VECTORS] =
      kt_divisor_up_to(vectors, kt_bounded(values[VECTORS], 1, KT_MOST_TILE));
  plan->rows = values[ROWS] =
      (int)kt_balanced(plan->patches, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  plan->row_tiles = kt_ceil_quotient(plan->patches, plan->rows);
  plan->column_tiles = vectors / plan->vectors;
  plan->band = values[BAND] =
      (int)kt_bounded(values[BAND], 1, kt_lesser(MOST_BAND, plan->down.pixels));
  int64_t parts = problem->threads > 1 ? (int64_t)TASKS_PER_THREAD * problem->threads : 1;
  plan->bands = kt_lesser(kt_round_up(kt_ceil_quotient(plan->down.pixels, plan->band), parts),
                          plan->down.pixels);
  plan->band = (int)kt_ceil_quotient(plan->down.pixels, plan->bands);
  plan->tasks = kt_lesser(parts, plan->bands * plan->images.points);
  values[PREFETCH_OUTPUT] = plan->prefetches_results = values[PREFETCH_OUTPUT];
  return input_floats(plan) <= MOST_SCRATCH_ELEMENTS &&
         kt_tile_fits(problem->target, &kt_instructions[KT_PLAIN_MULTIPLY_ADD], plan->rows,
                      plan->vectors);
}

static bool legalize(const void *analysis, int *values) {
  kt_polyphase_plan plan;
  return plan_of(analysis, values, &plan);
}

static kt_polyphase_plan legal_plan(const void *analysis, const int *values) {
  int copy[KNOB_COUNT];
  kt_polyphase_plan plan;
  plan_of(analysis, memcpy(copy, values, sizeof copy), &plan);
  return plan;
}

/* Counted: a point's share of the output's transform, with its store and its load. Empirical: the
 * part of the output's traffic that shows unless it is prefetched. */
#define POINT_CYCLES 2.0
#define UNHIDDEN_TRAFFIC 0.4

/* Of one line of outputs. */
static double line_cycles(const kt_polyphase_plan *plan) {
  const kt_axis_mapping *m = plan->mapping;
  const kt_target *target = m->nest->problem.target;
  double rows = (double)plan->patches / (double)plan->row_tiles, totals = rows * plan->vectors;
  double loads = (rows + plan->vectors) * KT_PORT_CYCLES;
  double step = fmax(totals * (target->has_fma ? 1 : 2) * KT_PORT_CYCLES,
                     fmax(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN)) +
                kt_load_interference(target) * loads + KT_LOOP_BRANCH_CYCLES;
  if (kt_tile_is_crowded(target, plan->rows, plan->vectors)) step *= KT_CROWDED_SLOWDOWN;
  double tile =
      plan->winograd.points *
          ((double)plan->steps * step + KT_TILE_START_CYCLES + totals * POINT_CYCLES) +
      totals * plan->winograd.outputs * (m->result_work.loads + m->result_work.arithmetic);
  return tile * (double)(plan->row_tiles * plan->column_tiles);
}

static double estimate(const void *analysis, const int *values) {
  kt_polyphase_plan plan = legal_plan(analysis, values);
  const kt_axis_mapping *m = plan.mapping;
  const kt_problem *problem = &m->nest->problem;
  int64_t cache = problem->target->device.caches[1];
  double tasks = (double)kt_ceil_quotient(plan.tasks, problem->threads);
  double share = tasks / (double)plan.tasks, images = share * (double)plan.images.points;
  double weights = (double)(m->columns * plan.winograd.points * plan.steps);
  double inputs = input_floats(&plan), transformed = images * (double)plan.bands * inputs;
  double cycles = images * (double)plan.down.pixels * line_cycles(&plan);
  cycles += tasks * weights / plan.lanes * plan.phase_taps * KT_PORT_CYCLES;
  cycles += transformed / plan.lanes * (plan.winograd.points * KT_PORT_CYCLES + POINT_CYCLES);
  cycles += 4 * transformed * (double)plan.column_tiles *
            kt_miss_rate(8 * (inputs + weights), cache) / KT_SHARED_RATE;
  double data = share * (m->input_bytes + m->result_bytes);
  cycles += (plan.prefetches_results ? KT_UNHIDDEN_SHARE : UNHIDDEN_TRAFFIC) * data *
            kt_miss_rate(data, cache) / KT_SHARED_RATE;
  return (cycles + (problem->threads > 1 ? KT_BARRIER_CYCLES : 0)) / KT_CYCLES_PER_SECOND;
}

static void build(kt_builder *b, const void *analysis, const int *values) {
  kt_polyphase_plan plan = legal_plan(analysis, values);
  kt_build_polyphase(b, &plan);
}

static kt_effort effort(const void *analysis, const int *values) {
  kt_polyphase_plan plan = legal_plan(analysis, values);
  double patches = (double)(plan.images.points * plan.down.pixels * plan.patches);
  return (kt_effort){.flops = 2 * patches * plan.winograd.points *
                              (double)(plan.steps * plan.mapping->columns)};
}

static void features(const void *analysis, const int *values, float *out) {
  (void)analysis;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

const kt_template kt_polyphase_winograd_template = {
    .name = "polyphase_winograd",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = VECTORS + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .effort = effort,
    .mixes_inputs = true,
    .needs_trial = true,
};
