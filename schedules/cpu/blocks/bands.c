/* The template that takes a block band by band, along one axis of its output:
 *
 *   for each band, in parallel
 *     for each member: compute what this band needs of it, into the thread's scratch
 *
 * What lies between the members stays in the core's caches, and as a thread reads only what it has
 * written itself, no barrier parts them. Rows that two bands need are computed by both, unless a
 * line buffer keeps them. The last band overlaps the one before it. */
#include "schedules/cpu/templates.h"

#include <math.h>
#include <string.h>

#include "schedules/cpu/blocks/line_buffer.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"
#include "schedules/scope.h"

enum { AXIS, SIZE, FIRST_MEMBER_KNOB, KNOB_COUNT = FIRST_MEMBER_KNOB + KT_MEMBER_KNOBS };
enum { MOST_SIZES = 5, MOST_SCRATCH_BYTES = 32 << 20 };

static const kt_knob knobs[KNOB_COUNT] = {{"axis"}, {"size"}, KT_MEMBER_KNOB_NAMES};

/* Empirical, as schedules/cpu/core.h means it. */
#define CALL_CYCLES 60.0
#define MOVE_CYCLES 1.2 /* of a vector in a line buffer */
#define UNHIDDEN_TRAFFIC 0.4
#define MOST_EXTRA_WORK 1.35 /* no cache makes up for more than this */

typedef struct band_plan {
  int axis, size;
  kt_slicing slicing;
  kt_line_buffer lines;
  int64_t tasks; /* with a line buffer, each is a run of bands */
  kt_member_plans members;
  double flops;                   /* of a band */
  double scratch, shared_weights; /* bytes */
} band_plan;

typedef struct analysis {
  const kt_problem *problem;
  KT_LIST(band_plan) plans;
} analysis;

static kt_problem sliced(const kt_problem *members, const band_plan *plan, int index) {
  kt_problem problem = members[index];
  problem.is_repeated = plan->slicing.bands > problem.threads;
  problem.threads = 1, problem.slices = plan->slicing.slices[index];
  return problem;
}

static void measure(const kt_problem *members, int count, band_plan *plan) {
  for (int i = 0; i < count; i++) {
    kt_problem problem = sliced(members, plan, i);
    const kt_workload *member = problem.workload;
    double bytes = kt_sliced_bytes(&problem, member->operand_count);
    plan->flops += member->flops * bytes / kt_sliced_bytes(&members[i], member->operand_count);
    if (i + 1 < count) plan->scratch += bytes;
    if (kt_weight_rate(&problem) != KT_MEMORY_RATE)
      plan->shared_weights += kt_workload_effort(member).bytes;
  }
}

/* Each run has to fill the buffer first, but several for a thread let another take some over. */
static void plan_runs(kt_arena *arena, const kt_problem *members, int threads, band_plan *plan) {
  enum { RUN_ROWS = 28, MOST_RUNS = 4 };
  int64_t bands = plan->tasks = plan->slicing.bands;
  if (bands > threads) plan->lines = kt_plan_line_buffer(arena, members, &plan->slicing);
  if (!plan->lines.rows) return;
  int64_t runs = kt_bounded(bands * plan->lines.new_rows / RUN_ROWS / threads, 1, MOST_RUNS);
  plan->tasks =
      threads == 1 ? 1 : threads * kt_divisor_up_to(kt_ceil_quotient(bands, threads), runs);
  plan->tasks = kt_lesser(plan->tasks, bands);
  size_t size = kt_dtype_size(kt_workload_output(members->workload)->dtype);
  plan->scratch =
      (double)((plan->lines.rows - plan->lines.new_rows) * plan->lines.line) * (double)size;
}

/* Bands for each thread, then twice as many, and so on until they fit the first cache. */
static void add_plans(kt_arena *arena, const kt_problem *members, int axis, analysis *s,
                      kt_knob_values *choices) {
  const kt_problem *problem = s->problem;
  const kt_workload *block = problem->workload;
  const int64_t *caches = problem->target->device.caches;
  int64_t whole = kt_workload_output(block)->shape.dims[axis];
  for (int64_t bands = kt_greater(problem->threads, 2), added = 0;
       bands < 2 * whole && added < MOST_SIZES; bands *= 2) {
    band_plan plan = {.axis = axis, .size = (int)kt_ceil_quotient(whole, bands)};
    if (!kt_slice_block(arena, block, axis, plan.size, &plan.slicing)) return;
    plan_runs(arena, members, problem->threads, &plan);
    measure(members, block->member_count, &plan);
    double rounds = (double)kt_ceil_quotient(plan.slicing.bands, problem->threads);
    if (plan.flops * rounds * problem->threads > MOST_EXTRA_WORK * block->flops) return;
    if (plan.slicing.slices_weights && plan.size % problem->target->lanes) return;
    if (rounds > 1 && plan.shared_weights > (double)caches[1]) return;
    if (plan.scratch > fmin(MOST_SCRATCH_BYTES, fmax((double)caches[1], 2 * plan.shared_weights)))
      continue;
    const band_plan *before = added++ ? &s->plans.items[s->plans.count - 1] : NULL;
    for (int i = 0; i < block->member_count; i++) {
      kt_problem own = sliced(members, &plan, i);
      if (!kt_plan_member(arena, &own, before ? &before->members.defaults[i] : NULL, &plan.members,
                          choices + FIRST_MEMBER_KNOB))
        return;
    }
    KT_PUSH(arena, s->plans, plan);
    if (plan.scratch < (double)caches[0] / 2) return;
  }
}

/* All in one task: for a block that takes less than the barriers would. */
static void add_single_band(kt_arena *arena, const kt_problem *members, analysis *s,
                            kt_knob_values *choices) {
  const double most_flops = 1 << 20;
  const kt_workload *block = s->problem->workload;
  band_plan plan = {.size = (int)kt_workload_output(block)->shape.dims[0], .tasks = 1};
  if (block->flops > most_flops || !kt_slice_block(arena, block, 0, plan.size, &plan.slicing))
    return;
  measure(members, block->member_count, &plan);
  for (int i = 0; i < block->member_count; i++) {
    kt_problem own = sliced(members, &plan, i);
    if (!kt_plan_member(arena, &own, NULL, &plan.members, choices + FIRST_MEMBER_KNOB)) return;
  }
  if (plan.scratch <= MOST_SCRATCH_BYTES) KT_PUSH(arena, s->plans, plan);
}

/* Whether `axis` is the innermost of the pixels, along which a band would be in many short pieces.
 */
static bool is_width(const kt_problem *problem, int axis) {
  const kt_shape *shape = &kt_workload_output(problem->workload)->shape;
  return shape->rank > 3 && axis == shape->rank - 1 && shape->dims[axis - 1] > 1;
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_workload *block = nest->problem.workload;
  const kt_shape *shape = &kt_workload_output(block)->shape;
  if (block->port_count > block->operand_count + 1 || !shape->rank ||
      !kt_can_call_members(arena, block))
    return NULL;
  analysis s = {.problem = &nest->problem};
  kt_problem members[KT_MOST_MEMBERS];
  for (int i = 0; i < block->member_count; i++) members[i] = kt_member_problem(arena, s.problem, i);
  for (int knob = FIRST_MEMBER_KNOB; knob < KNOB_COUNT; knob++) kt_offer(&choices[knob], 0);
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] > 1 && !is_width(s.problem, axis))
      add_plans(arena, members, axis, &s, choices);
  }
  if (!s.plans.count && s.problem->threads > 1) add_single_band(arena, members, &s, choices);
  for (int i = 0; i < s.plans.count; i++) {
    kt_offer(&choices[AXIS], s.plans.items[i].axis);
    kt_offer(&choices[SIZE], s.plans.items[i].size);
  }
  return s.plans.count ? kt_duplicate(arena, &s, sizeof s) : NULL;
}

static const band_plan *plan_of(const analysis *s, int *values, kt_schedule *schedules) {
  const band_plan *nearest = NULL;
  double least = INFINITY;
  for (const band_plan *plan = s->plans.items; plan < s->plans.items + s->plans.count; plan++) {
    double distance =
        fabs(log((values[SIZE] + 1.0) / (plan->size + 1.0))) + 100 * (plan->axis != values[AXIS]);
    if (!nearest || distance < least) nearest = plan, least = distance;
  }
  values[AXIS] = nearest->axis, values[SIZE] = nearest->size;
  kt_legalize_members(&nearest->members, values + FIRST_MEMBER_KNOB, schedules);
  return nearest;
}

static const band_plan *legal_plan(const analysis *s, const int *values, kt_schedule *schedules) {
  int copy[KNOB_COUNT];
  return plan_of(s, memcpy(copy, values, sizeof copy), schedules);
}

static bool legalize(const void *s, int *values) {
  kt_schedule schedules[KT_MOST_MEMBERS];
  return plan_of(s, values, schedules);
}

static void inherit(const void *s, const kt_schedule *alone, int *values) {
  kt_schedule schedules[KT_MOST_MEMBERS];
  kt_inherit_member_tiles(&plan_of(s, values, schedules)->members, alone,
                          values + FIRST_MEMBER_KNOB);
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_problem *problem = s->problem;
  const kt_workload *block = problem->workload;
  kt_schedule schedules[KT_MOST_MEMBERS];
  const band_plan *plan = legal_plan(s, values, schedules);
  double band = 0, activations = 0;
  for (int i = 0; i < block->member_count; i++)
    band += kt_estimate(&schedules[i]) * KT_CYCLES_PER_SECOND + CALL_CYCLES;
  for (int port = 0; port < block->port_count; port++) {
    if (block->tensors[kt_port_position(block, port)].role != KT_WEIGHT)
      activations += kt_sliced_bytes(problem, port);
  }
  int64_t cache = problem->target->device.caches[1];
  double bands = (double)plan->slicing.bands, rounds = ceil(bands / problem->threads);
  double near = plan->scratch + plan->shared_weights;
  activations *= rounds / bands;
  double traffic =
      activations * kt_miss_rate(activations + near, cache) +
      rounds * (near + plan->scratch) * kt_miss_rate(near + activations / rounds, cache);
  double cycles = rounds * band + UNHIDDEN_TRAFFIC * traffic / KT_SHARED_RATE;
  if (plan->lines.rows) {
    const kt_line_buffer *lines = &plan->lines;
    double filling = (double)(kt_ceil_quotient(lines->rows, lines->new_rows) - 1) *
                     kt_estimate(&schedules[0]) * KT_CYCLES_PER_SECOND;
    double moved = (double)((lines->rows - lines->new_rows) * lines->line) / problem->target->lanes;
    cycles += (double)kt_ceil_quotient(plan->tasks, problem->threads) * filling +
              rounds * moved * MOVE_CYCLES;
  }
  double cold = plan->shared_weights / KT_MEMORY_RATE;
  cycles += kt_overlapped(band, cold) - band + KT_UNHIDDEN_SHARE * cold;
  return (cycles + (bands > 1 && problem->threads > 1 ? KT_BARRIER_CYCLES : 0)) /
         KT_CYCLES_PER_SECOND;
}

/* A packed weight of which each band has its own part gets an outermost axis of bands. */
static void pack_by_bands(kt_builder *b, const kt_nest *nest, const kt_callee *callee,
                          int64_t bands, const kt_expr *band) {
  kt_expr_list reads = kt_reads_of(kt_pool_arena(b->pool), nest->term);
  for (int i = 0; i < reads.count; i++) {
    kt_address *argument = &callee->arguments[reads.items[i]->number];
    kt_buffer *weight = &b->routine->buffers.items[argument->buffer];
    kt_packing *packing = &weight->packing;
    int64_t stride;
    if (!packing->rank || !kt_stride_of(reads.items[i]->operands[0], KT_FIRST_PARAMETER, &stride) ||
        !stride)
      continue;
    memmove(packing->axes + 1, packing->axes, (size_t)packing->rank++ * sizeof *packing->axes);
    packing->axes[0] = (kt_packed_axis){.extent = bands, .stride = stride};
    argument->index = kt_scale(b->pool, band, weight->elements);
    weight->elements *= bands;
  }
}

/* `row` is that of the line buffer from which the member computes, or NULL. */
static void call_member(kt_builder *b, const band_plan *plan, const kt_callee *callee,
                        const kt_expr *band, const kt_expr *row) {
  const kt_routine *routine = callee->routine;
  const kt_expr **parameters =
      KT_NEW(kt_pool_arena(b->pool), const kt_expr *, routine->parameters.count);
  for (int p = 0; p < routine->parameters.count; p++) {
    int window = (int)routine->parameters.items[p]->number - KT_FIRST_PARAMETER;
    parameters[p] = kt_window_parameter(b->pool, &plan->slicing, window, band);
    if (row) parameters[p] = kt_add(b->pool, parameters[p], row);
  }
  for (int k = 0; k < routine->kernels.count; k++) {
    kt_call_site site = {
        .callee = routine, .kernel = k, .arguments = callee->arguments, .parameters = parameters};
    kt_call_kernel(b, &site, kt_int(b->pool, 0), kt_int(b->pool, routine->kernels.items[k]->tasks));
  }
}

static int add_band_buffer(kt_builder *b, const band_plan *plan, int index) {
  const kt_problem *problem = &plan->members.spaces[index]->nest->problem;
  kt_shape shape = kt_sliced_shape(problem, problem->workload->operand_count);
  int64_t lines = index == 0 ? plan->lines.rows * plan->lines.line : 0;
  return kt_add_buffer(
      b, &(kt_buffer){.storage = KT_SHARED,
                      .dtype = kt_workload_output(problem->workload)->dtype,
                      .elements = lines ? lines + b->kernel->lanes : kt_shape_elements(&shape),
                      .is_written = true});
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  const kt_workload *block = s->problem->workload;
  kt_schedule schedules[KT_MOST_MEMBERS];
  const band_plan *plan = legal_plan(s, values, schedules);
  const kt_expr *band = kt_begin_kernel(b, plan->tasks, 0, s->problem->target->lanes)->task;
  kt_span run = kt_block_of(b->pool, band, plan->tasks, plan->slicing.bands);
  if (plan->lines.rows) band = kt_let(b, kt_for_span(b, run), 0, plan->slicing.bands - 1);
  int buffers[KT_MOST_TENSORS];
  kt_place_ports(block, buffers);
  for (int i = 0; i < block->member_count; i++) {
    const kt_member *member = &block->members[i];
    const kt_space *space = plan->members.spaces[i];
    int output = member->workload->operand_count, depth = b->open.count;
    if (i + 1 < block->member_count) buffers[member->tensors[output]] = add_band_buffer(b, plan, i);
    kt_callee callee = kt_lower_member(b, member, space, &schedules[i], buffers, NULL);
    pack_by_bands(b, space->nest, &callee, plan->slicing.bands, band);
    const kt_expr *row = NULL;
    if (i == 0 && plan->lines.rows) {
      row = kt_advance_lines(b, &plan->lines, &plan->slicing, callee.arguments[output].buffer, band,
                             run.begin);
      callee.arguments[output].index = kt_scale(b->pool, row, plan->lines.line);
    }
    call_member(b, plan, &callee, band, row);
    kt_end_to(b, depth);
  }
}

const kt_template kt_bands_template = {
    .name = "bands",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = SIZE + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .build = build,
    .inherit = inherit,
    .serves_blocks = true,
};
