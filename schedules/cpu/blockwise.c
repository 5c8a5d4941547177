/* The blockwise template: where it applies, its knobs and its analytic cost. */
#include "schedules/cpu/blockwise.h"

#include <math.h>
#include <string.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum { ROWS, VECTORS, DIGITS, BLOCK_ROWS, UNROLL, PREFETCH, KNOB_COUNT };
enum {
  WORD_BITS = 32,
  FLOAT_DIGITS = 3,
  MOST_SEGMENT_TERMS = 128,
  MOST_VECTORS = 12,
  MOST_UNROLL = 4,
  FARTHEST_PREFETCH = 1 << 14
};
enum { TASKS_PER_THREAD = 8 };

static const kt_knob knobs[KNOB_COUNT] = {
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [DIGITS] = {"digits"},
    [BLOCK_ROWS] = {"block_rows"}, /* 0: all */
    [UNROLL] = {"unroll", .absent = 1},
    [PREFETCH] = {"prefetch_bytes"},
};

/* The first operand of `e` if that is an `op`; otherwise NULL. */
static const kt_expr *under(const kt_expr *e, kt_op op) {
  return e && e->op == op ? e->operands[0] : NULL;
}

/* (float(shr(wrap32(words), bits * field) % 2^bits) - offset) * scale */
static bool find_weights(const kt_expr *weight, kt_blockwise_analysis *s) {
  const kt_expr *steps = under(weight, KT_MUL), *field = under(under(steps, KT_SUB), KT_TO_FLOAT);
  const kt_expr *shifted = under(field, KT_MOD);
  s->words = under(under(shifted, KT_SHIFT_RIGHT), KT_WRAP32);
  if (!s->words) return false;
  const kt_expr *shift = shifted->operands[1], *axis = under(shift, KT_SUM),
                *offset = steps->operands[1];
  if (!axis || axis->op != KT_VARIABLE || shift->count != 1 || shift->number) return false;
  s->bits = shift->factors[0] == 4 ? 4 : 8, s->field = (int)axis->number,
  s->scale = weight->operands[1];
  s->fixed_offset = offset->real;
  if (offset->op != KT_CONSTANT)
    s->offset = offset->op == KT_TO_FLOAT ? offset->operands[0] : offset;
  return shift->factors[0] == s->bits && kt_is(field->operands[1], 1 << s->bits) &&
         (axis->most + 1) * s->bits == WORD_BITS;
}

/* Each axis must play the part that MatMulNBits gives it. */
static bool find_axes(kt_arena *arena, kt_blockwise_analysis *s) {
  const kt_nest *nest = s->nest;
  const kt_expr *weights[] = {s->words, s->scale, s->offset};
  for (int i = 0; i < KT_COUNT(weights); i++) {
    if (weights[i] && (!kt_nest_can_pack(arena, nest, weights[i]) || kt_uses(weights[i], s->field)))
      return false;
  }
  if (nest->problem.workload->tensors[s->words->number].dtype != KT_INT32 ||
      s->field < nest->spatial_count)
    return false;
  for (int axis = 0; axis < nest->axis_count; axis++) {
    bool has_own_scale = kt_uses(s->scale, axis) || kt_uses(s->offset, axis);
    if (axis == s->field) continue;
    if (axis < nest->spatial_count && !has_own_scale && !kt_uses(s->words, axis)) {
      kt_add_axis(nest, &s->rows, axis);
      continue;
    }
    int *part = axis < nest->spatial_count ? &s->column : has_own_scale ? &s->block : &s->word;
    if (*part >= 0) return false;
    *part = axis;
  }
  return s->column >= 0 && !kt_uses(s->input, s->column) && !(s->input->flags & KT_MAY_FAIL);
}

static void find_integer_instruction(kt_blockwise_analysis *s) {
  kt_expr byte = kt_access_of(KT_READ, KT_INT8);
  kt_factors factors = {
      .input = &byte, .weight = &(kt_expr){.most = 15}, .sum = KT_INT32, .run = 4, .input_bits = 8};
  const kt_target *target = s->nest->problem.target;
  if (s->bits == 4)
    kt_legalize_instruction(target, &factors, kt_fastest_instruction(target, &factors),
                            &s->integer_instruction);
}

/* float(bytes) * scale, if the target can multiply those by four fields at once. */
static void find_bytes(kt_blockwise_analysis *s) {
  const kt_expr *bytes = under(under(s->input, KT_MUL), KT_TO_FLOAT);
  if (!bytes || s->integer_instruction.k != 4 || bytes->least < INT8_MIN || bytes->most > INT8_MAX)
    return;
  const kt_expr *scale = s->input->operands[1];
  if (kt_uses(scale, s->field) || (s->word >= 0 && kt_uses(scale, s->word))) return;
  s->bytes = bytes, s->input_scale = scale;
}

static bool can_use_digits(const kt_blockwise_analysis *s) {
  return !s->bytes && s->integer_instruction.k == 4;
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (!kt_nest_is_product(nest) || !kt_is(nest->guard, true)) return NULL;
  kt_blockwise_analysis s = {.nest = nest,
                             .input = nest->term->operands[0],
                             .column = -1,
                             .block = -1,
                             .word = -1,
                             .rows.points = 1};
  if (!find_weights(nest->term->operands[1], &s) || !find_axes(arena, &s)) return NULL;
  find_integer_instruction(&s);
  find_bytes(&s);
  s.columns = nest->extents[s.column];
  s.most_rows = kt_run_points(kt_pool_create(arena), nest, &s.rows)->most;
  s.blocks = s.block < 0 ? 1 : nest->extents[s.block];
  s.block_words = s.word < 0 ? 1 : nest->extents[s.word];
  s.segment_words = kt_divisor_up_to(s.block_words, MOST_SEGMENT_TERMS * s.bits / WORD_BITS);
  s.segments = s.block_words / s.segment_words;
  s.result = kt_result_work_along(arena, nest, s.column);

  for (int rows = 1; rows <= nest->problem.target->registers / 2; rows++)
    kt_offer(&choices[ROWS], kt_balanced(s.rows.points, rows));
  for (int vectors = 1; vectors <= MOST_VECTORS; vectors += 1 + vectors / 6)
    kt_offer(&choices[VECTORS], vectors);
  kt_offer(&choices[DIGITS], 0);
  if (can_use_digits(&s)) kt_offer(&choices[DIGITS], 1);
  kt_offer(&choices[BLOCK_ROWS], 0);
  for (int64_t size = 16; size < s.rows.points && size <= 1024; size *= 2)
    kt_offer(&choices[BLOCK_ROWS], size);
  for (int unroll = 1; unroll <= MOST_UNROLL; unroll *= 2) kt_offer(&choices[UNROLL], unroll);
  kt_offer(&choices[PREFETCH], 0);
  for (int bytes = 512; bytes <= FARTHEST_PREFETCH / 2; bytes *= 2)
    kt_offer(&choices[PREFETCH], bytes);
  return kt_duplicate(arena, &s, sizeof s);
}

/* Beside the sums, a word of each vector stays in a register, and a few more serve its fields. */
static bool plan_of(const kt_blockwise_analysis *s, int *values, kt_blockwise_plan *plan) {
  const kt_problem *problem = &s->nest->problem;
  *plan = (kt_blockwise_plan){.analysis = s, .lanes = problem->target->lanes};
  int64_t vectors = kt_ceil_quotient(s->columns, plan->lanes);
  plan->rows = values[ROWS] =
      (int)kt_balanced(s->rows.points, kt_bounded(values[ROWS], 1, KT_MOST_TILE));
  plan->vectors = values[VECTORS] =
      (int)kt_balanced(vectors, kt_bounded(values[VECTORS], 1, MOST_VECTORS));
  values[DIGITS] = values[DIGITS] && can_use_digits(s);
  plan->digits = values[DIGITS] ? FLOAT_DIGITS : s->bytes != NULL;
  plan->unroll = values[UNROLL] =
      kt_divisor_up_to(s->segment_words, kt_lesser(values[UNROLL], MOST_UNROLL));
  plan->prefetch = values[PREFETCH] = (int)kt_lesser(values[PREFETCH], FARTHEST_PREFETCH);
  plan->row_tiles = kt_ceil_quotient(s->rows.points, plan->rows);
  plan->column_tiles = kt_ceil_quotient(vectors, plan->vectors);
  plan->row_blocks = kt_legalize_block(&values[BLOCK_ROWS], plan->row_tiles, plan->rows, 1);
  int64_t tasks = problem->threads > 1 ? (int64_t)TASKS_PER_THREAD * problem->threads : 1;
  plan->column_blocks = kt_lesser(plan->column_tiles, tasks);
  double terms = (double)(s->blocks * s->block_words) * WORD_BITS / s->bits;
  if (FLOAT_DIGITS * terms * (double)kt_round_up(s->most_rows, plan->rows) >= KT_MAX_ELEMENTS ||
      (double)(s->blocks * s->block_words) *
              (double)(plan->column_tiles * plan->vectors * plan->lanes) >=
          KT_MAX_ELEMENTS) {
    return false;
  }
  int rows = plan->rows * (int)kt_greater(plan->digits, 1);
  return (rows + 1) * plan->vectors + (int)kt_lesser(rows, plan->vectors) + 2 <=
         problem->target->registers;
}

static bool legalize(const void *s, int *values) {
  kt_blockwise_plan plan;
  return plan_of(s, values, &plan);
}

static kt_blockwise_plan legal_plan(const kt_blockwise_analysis *s, const int *values) {
  int copy[KNOB_COUNT];
  memcpy(copy, values, sizeof copy);
  kt_blockwise_plan plan;
  plan_of(s, copy, &plan);
  return plan;
}

/* Counted: a field is masked, and converted or shifted; a sum is converted, corrected, scaled twice
 * and added to a total that may be in memory; four inputs get a digit at once. Empirical: the
 * prefetch that hides the most. */
#define UNPACK_OPERATIONS 2.0
#define SCALE_OPERATIONS 5.0
#define DIGIT_CYCLES 1.0
#define BEST_PREFETCH 2048.0

static double estimate(const void *given, const int *values) {
  const kt_blockwise_analysis *s = given;
  kt_blockwise_plan plan = legal_plan(s, values);
  const kt_problem *problem = &s->nest->problem;
  double rows = plan.rows * fmax(plan.digits, 1), totals = rows * plan.vectors;
  double steps = plan.digits ? 2 : (double)WORD_BITS / s->bits;
  double each = plan.digits ? s->integer_instruction.cycles : KT_PORT_CYCLES;
  /* Architectural: of the three vector ports of Intel's cores, two take 512 bits. */
  double ports = plan.lanes == 16 ? 2 : 3;
  double issue = (totals * each / KT_PORT_CYCLES + UNPACK_OPERATIONS * plan.vectors) / ports +
                 rows / KT_ISSUE_WIDTH;
  double step = fmax(fmax(totals * each, issue), KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN);
  double word = steps * (step + KT_CODE_SIZE_CYCLES * plan.unroll * totals) +
                KT_LOOP_BRANCH_CYCLES / plan.unroll;
  double segment = (double)s->segment_words * word +
                   (plan.rows * plan.vectors * SCALE_OPERATIONS + totals) / ports +
                   KT_ARITHMETIC_LATENCY;
  double tile = (double)(s->blocks * s->segments) * segment +
                totals * (s->result.loads + s->result.arithmetic);
  double tiles = (double)kt_ceil_quotient(plan.column_tiles, problem->threads);

  double words = (double)(s->blocks * s->block_words),
         weights = 4 * (words + (double)s->blocks) * plan.vectors * plan.lanes;
  double inputs =
      (plan.digits ? plan.digits : 4.0) * words * WORD_BITS / s->bits * (double)s->rows.points;
  double missed =
      kt_miss_rate(inputs / (double)plan.row_blocks + weights, problem->target->device.caches[1]);
  double slowness = plan.prefetch ? 1 + fabs(log2(plan.prefetch / BEST_PREFETCH)) / 100
                                  : KT_UNPREFETCHED_SLOWDOWN;
  double waiting = weights * slowness / kt_weight_rate(problem) +
                   (weights * (double)(plan.row_blocks - 1) + inputs * missed) / KT_SHARED_RATE;
  double cycles = tiles * kt_overlapped(tile * (double)plan.row_tiles, waiting);
  if (plan.digits > 1) cycles += DIGIT_CYCLES * inputs / problem->threads;
  return (cycles + (problem->threads > 1 ? 2 * KT_BARRIER_CYCLES : 0)) / KT_CYCLES_PER_SECOND;
}

static void build(kt_builder *b, const void *s, const int *values) {
  kt_blockwise_plan plan = legal_plan(s, values);
  kt_build_blockwise(b, &plan);
}

static kt_packing packing(const void *s, const int *values) {
  kt_blockwise_plan plan = legal_plan(s, values);
  return kt_blockwise_packing(&plan, plan.analysis->words);
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

/* An input whose weight is the zero point is added, and taken off again. */
const kt_template kt_blockwise_template = {
    .name = "blockwise",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = DIGITS + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .packing = packing,
    .serves_ranges = true,
    .mixes_inputs = true,
};
