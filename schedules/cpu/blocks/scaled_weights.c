/* The template for a map that scales each channel, and the product that sums over those channels,
 * as at the end of a squeeze-and-excitation. Where there are more pixels than output channels, it
 * is less work to scale the weights:
 *
 *   for each part, in parallel
 *     copy the packed weights into scratch, each times the scale of its channel
 *     the product's tasks of that part, on the unscaled input */
#include <string.h>

#include "schedules/blocks/members.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"
#include "schedules/scope.h"

enum { PARTS, FIRST_MEMBER_KNOB, KNOB_COUNT = FIRST_MEMBER_KNOB + KT_MEMBER_KNOBS };
enum { MOST_PARTS = 4, CHANNEL_AXIS = 1 };

static const kt_knob knobs[KNOB_COUNT] = {{"parts"} /* for each thread */, KT_MEMBER_KNOB_NAMES};

/* Tensors are named by their positions in the block, and the first three are operands. */
typedef struct analysis {
  const kt_problem *problem;
  int input, scales, weights, scaled;
  int64_t channels;
  kt_member_plans members; /* the product alone */
} analysis;

/* One image times a number for each of its channels. */
static bool find_scaling(const kt_workload *block, analysis *s) {
  s->scaled = block->operand_count;
  const kt_tensor *map = &block->tensors[s->scaled];
  const kt_expr *value = map->value;
  if (map->reducer || map->dtype != KT_FLOAT32 || map->shape.rank < 3 || map->shape.dims[0] != 1 ||
      value->op != KT_MUL || value->operands[0]->op != KT_LOAD || value->operands[1]->op != KT_LOAD)
    return false;
  int side =
      kt_is_own_position(map, &block->tensors[value->operands[1]->number], value->operands[1]);
  const kt_expr *input = value->operands[side], *scale = value->operands[!side];
  s->input = (int)input->number, s->scales = (int)scale->number;
  s->channels = map->shape.dims[CHANNEL_AXIS];
  int indices = 0;
  for (int i = 0; i < scale->count; i++) {
    const kt_expr *index = scale->operands[i];
    indices += index->op == KT_VARIABLE && index->number == CHANNEL_AXIS ? 1 : 2 * !kt_is(index, 0);
  }
  return indices == 1 && kt_shape_elements(&block->tensors[s->scales].shape) == s->channels &&
         block->tensors[s->input].dtype == KT_FLOAT32 &&
         block->tensors[s->input].role != KT_WEIGHT &&
         kt_is_own_position(map, &block->tensors[s->input], input);
}

/* [output channel][channel], and the scaled map is read nowhere else. */
static bool find_weights(kt_arena *arena, const kt_workload *block, analysis *s) {
  const kt_tensor *sum = &block->tensors[s->scaled + 1];
  const kt_expr *term = sum->value;
  if (sum->reducer != KT_REDUCE_SUM || term->op != KT_MUL) return false;
  const kt_expr *input = term->operands[0], *weight = term->operands[1];
  if (input->op != KT_LOAD || input->number != s->scaled || weight->op != KT_LOAD) return false;
  s->weights = (int)weight->number;
  const kt_tensor *weights = &block->tensors[s->weights];
  for (int at = s->scaled + 2; at < block->count; at++) {
    if (kt_stage_reads(arena, &block->tensors[at], s->scaled)) return false;
  }
  return weights->role == KT_WEIGHT && weights->dtype == KT_FLOAT32 &&
         weight->count > CHANNEL_AXIS &&
         weight->operands[CHANNEL_AXIS] == input->operands[CHANNEL_AXIS] &&
         weights->shape.dims[CHANNEL_AXIS] == s->channels &&
         kt_shape_elements(&weights->shape) == weights->shape.dims[0] * s->channels;
}

static int port_of_member(const kt_member *member, int tensor) {
  int port = 0;
  while (member->tensors[port] != tensor) port++;
  return port;
}

static kt_packing packing_of(const kt_schedule *schedule) {
  const kt_variant *variant = schedule->variant;
  if (variant->template != &kt_contraction_template) return (kt_packing){0};
  return variant->template->packing(variant->analysis, schedule->values);
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_workload *block = nest->problem.workload;
  analysis s = {.problem = &nest->problem};
  if (block->member_count != 2 || block->port_count != block->operand_count + 1 ||
      !kt_can_call_members(arena, block) || !find_scaling(block, &s) ||
      !find_weights(arena, block, &s) ||
      kt_sliced_bytes(s.problem, s.weights) > (double)s.problem->target->device.caches[1] / 2)
    return NULL;
  kt_problem product = kt_member_problem(arena, s.problem, 1);
  kt_layout *layouts =
      kt_duplicate(arena, product.layouts, (size_t)product.workload->port_count * sizeof *layouts);
  layouts[port_of_member(&block->members[1], s.scaled)] = s.problem->layouts[s.input];
  product.layouts = layouts;
  for (int parts = 1; parts <= MOST_PARTS; parts *= 2) kt_offer(&choices[PARTS], parts);
  for (int knob = FIRST_MEMBER_KNOB; knob < KNOB_COUNT; knob++) kt_offer(&choices[knob], 0);
  if (!kt_plan_member(arena, &product, NULL, &s.members, choices + FIRST_MEMBER_KNOB) ||
      !packing_of(s.members.defaults).rank ||
      !kt_has_one_kernel(arena, s.members.spaces[0], s.members.defaults))
    return NULL;
  return kt_duplicate(arena, &s, sizeof s);
}

static void plan_of(const analysis *s, int *values, kt_schedule *schedule) {
  values[PARTS] = (int)kt_bounded(values[PARTS], 1, s->problem->threads > 1 ? MOST_PARTS : 1);
  kt_legalize_members(&s->members, values + FIRST_MEMBER_KNOB, schedule);
}

static kt_schedule schedule_of(const analysis *s, const int *values) {
  int copy[KNOB_COUNT];
  kt_schedule schedule;
  plan_of(s, memcpy(copy, values, sizeof copy), &schedule);
  return schedule;
}

static bool legalize(const void *s, int *values) {
  kt_schedule schedule;
  plan_of(s, values, &schedule);
  return true;
}

static void inherit(const void *given, const kt_schedule *alone, int *values) {
  const analysis *s = given;
  kt_inherit_member_tiles(&s->members, alone + 1, values + FIRST_MEMBER_KNOB);
}

/* The copy waits for the weights, as the product would not have. */
static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  kt_schedule schedule = schedule_of(s, values);
  double bytes = kt_sliced_bytes(s->problem, s->weights);
  double cycles = bytes / KT_SHARED_RATE + values[PARTS] * 2 * bytes / KT_LEVEL_2_RATE;
  return kt_estimate(&schedule) + cycles / KT_CYCLES_PER_SECOND;
}

/* Loops over the packed axes, of which the last, or the last two, make whole vectors. */
static void scale_weights(kt_builder *b, const analysis *s, int scratch) {
  kt_pool *pool = b->pool;
  const kt_packing packing = b->routine->buffers.items[s->weights].packing;
  int depth = b->open.count, outer = packing.rank - 1;
  if (!packing.axes[outer].column) outer--;
  const kt_expr *index = kt_int(pool, 0), *source = kt_int(pool, packing.offset);
  for (int axis = 0; axis < outer; axis++) {
    const kt_expr *at = kt_for_range(b, 0, packing.axes[axis].extent);
    index = kt_step(pool, index, packing.axes[axis].extent, at);
    source = kt_step(pool, at, packing.axes[axis].stride, source);
  }
  int64_t terms = outer + 1 < packing.rank ? packing.axes[outer + 1].extent : 1;
  int64_t count = packing.axes[outer].extent * terms;
  for (int64_t first = 0; first < count; first += b->kernel->lanes) {
    const kt_expr *lane = kt_lane(b, kt_lesser(b->kernel->lanes, count - first));
    const kt_expr *channel =
        kt_add(pool, kt_remainder(pool, source, s->channels), kt_remainder(pool, lane, terms));
    const kt_expr *at = kt_step(pool, index, count, kt_offset(pool, lane, first));
    kt_store(b, scratch, at,
             kt_mul(pool, kt_read(b, s->weights, at, NULL), kt_read(b, s->scales, channel, NULL)));
  }
  kt_end_to(b, depth);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  const kt_workload *block = s->problem->workload;
  kt_schedule schedule = schedule_of(s, values);
  int buffers[KT_MOST_TENSORS];
  kt_place_ports(block, buffers);
  buffers[s->scaled] = s->input;
  int64_t parts = (int64_t)values[PARTS] * s->problem->threads;
  const kt_expr *part = kt_begin_kernel(b, parts, 0, s->problem->target->lanes)->task;
  kt_callee callee =
      kt_lower_member(b, &block->members[1], s->members.spaces[0], &schedule, buffers, NULL);
  int scratch =
      kt_add_scratch(b, KT_SHARED, KT_FLOAT32, b->routine->buffers.items[s->weights].elements);
  callee.arguments[port_of_member(&block->members[1], s->weights)].buffer = scratch;
  kt_span own = kt_block_of(b->pool, part, parts, callee.routine->kernels.items[0]->tasks);
  kt_if(b, kt_binary(b->pool, KT_LESS, own.begin, own.end));
  scale_weights(b, s, scratch);
  kt_call_kernel(b, &(kt_call_site){.callee = callee.routine, .arguments = callee.arguments},
                 own.begin, own.end);
}

const kt_template kt_scaled_weights_template = {
    .name = "scaled_weights",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = PARTS + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .build = build,
    .inherit = inherit,
    .serves_blocks = true,
};
