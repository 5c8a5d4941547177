/* The template for members that read none of each other, such as the products for queries, keys and
 * values: one kernel, with no barrier between them, whose tasks are theirs.
 *
 *   for each part, in parallel
 *     for each member: its tasks of that part
 *
 * So a thread takes the same share of each, and finds their common input in its cache. */
#include "schedules/cpu/templates.h"

#include <string.h>

#include "schedules/blocks/members.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"

enum { PARTS, FIRST_MEMBER_KNOB, KNOB_COUNT = FIRST_MEMBER_KNOB + KT_MEMBER_KNOBS };
enum { MOST_PARTS = 8 };

static const kt_knob knobs[KNOB_COUNT] = {{"parts"} /* for each thread */, KT_MEMBER_KNOB_NAMES};

typedef struct analysis {
  const kt_problem *problem;
  kt_member_plans members;
} analysis;

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_workload *block = nest->problem.workload;
  if (block->port_count - block->operand_count < block->member_count ||
      !kt_can_call_members(arena, block))
    return NULL;
  analysis s = {.problem = &nest->problem};
  for (int parts = 1; parts <= MOST_PARTS; parts *= 2) kt_offer(&choices[PARTS], parts);
  for (int knob = FIRST_MEMBER_KNOB; knob < KNOB_COUNT; knob++) kt_offer(&choices[knob], 0);
  for (int i = 0; i < block->member_count; i++) {
    kt_problem own = kt_member_problem(arena, s.problem, i);
    if (!kt_plan_member(arena, &own, NULL, &s.members, choices + FIRST_MEMBER_KNOB) ||
        !kt_has_one_kernel(arena, s.members.spaces[i], &s.members.defaults[i]))
      return NULL;
  }
  return kt_duplicate(arena, &s, sizeof s);
}

static void plan_of(const analysis *s, int *values, kt_schedule *schedules) {
  values[PARTS] = (int)kt_bounded(values[PARTS], 1, MOST_PARTS);
  kt_legalize_members(&s->members, values + FIRST_MEMBER_KNOB, schedules);
}

static void legal_plan(const analysis *s, const int *values, kt_schedule *schedules) {
  int copy[KNOB_COUNT];
  plan_of(s, memcpy(copy, values, sizeof copy), schedules);
}

static bool legalize(const void *s, int *values) {
  kt_schedule schedules[KT_MOST_MEMBERS];
  plan_of(s, values, schedules);
  return true;
}

static void inherit(const void *given, const kt_schedule *alone, int *values) {
  const analysis *s = given;
  kt_inherit_member_tiles(&s->members, alone, values + FIRST_MEMBER_KNOB);
}

/* More parts let a fast thread take over from a slow one, and cost next to nothing. */
static double estimate(const void *given, const int *values) {
  const double part_cycles = 10;
  const analysis *s = given;
  kt_schedule schedules[KT_MOST_MEMBERS];
  legal_plan(s, values, schedules);
  bool has_barriers = s->problem->threads > 1;
  double cycles = has_barriers ? part_cycles * (MOST_PARTS - values[PARTS]) -
                                     (s->members.count - 1) * KT_BARRIER_CYCLES
                               : part_cycles * values[PARTS];
  double seconds = 0;
  for (int i = 0; i < s->members.count; i++) seconds += kt_estimate(&schedules[i]);
  return seconds + (cycles > -seconds * KT_CYCLES_PER_SECOND / 2 ? cycles / KT_CYCLES_PER_SECOND
                                                                 : -seconds / 2);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  const kt_workload *block = s->problem->workload;
  kt_schedule schedules[KT_MOST_MEMBERS];
  legal_plan(s, values, schedules);
  int buffers[KT_MOST_TENSORS];
  kt_place_ports(block, buffers);
  int64_t parts = (int64_t)values[PARTS] * s->problem->threads;
  const kt_expr *part = kt_begin_kernel(b, parts, 0, 1)->task;
  for (int i = 0; i < block->member_count; i++) {
    kt_callee callee =
        kt_lower_member(b, &block->members[i], s->members.spaces[i], &schedules[i], buffers, NULL);
    kt_span own = kt_block_of(b->pool, part, parts, callee.routine->kernels.items[0]->tasks);
    kt_call_kernel(b, &(kt_call_site){.callee = callee.routine, .arguments = callee.arguments},
                   own.begin, own.end);
  }
}

const kt_template kt_siblings_template = {
    .name = "siblings",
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
