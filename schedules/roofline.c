/* The least time that a problem can take, over the algorithms of its space. */
#include <math.h>

#include "schedules/blocks/members.h"
#include "schedules/cpu/axis_mapping.h"
#include "schedules/cpu/core.h"
#include "schedules/schedule.h"

typedef struct roofline {
  const kt_peak *peak;
  double waiting; /* for the operands */
  double least;
  kt_schedule fastest; /* that takes it; zeros for the workload's own formula */
} roofline;

static double seconds_of(const roofline *r, kt_effort effort) {
  return fmax(effort.flops / r->peak->flops, r->waiting + effort.bytes / r->peak->weight_bytes);
}

static void consider(roofline *r, const kt_schedule *schedule) {
  const kt_variant *variant = schedule->variant;
  double seconds = seconds_of(r, variant->template->effort(variant->analysis, schedule->values));
  if (seconds < r->least || (seconds == r->least && r->fastest.variant &&
                             kt_estimate(schedule) < kt_estimate(&r->fastest)))
    r->least = seconds, r->fastest = *schedule;
}

static void consider_from(kt_schedule start, int knob, roofline *r) {
  const kt_variant *variant = start.variant;
  const kt_template *template = variant->template;
  if (knob == template->knob_count) {
    if (template->legalize(variant->analysis, start.values)) consider(r, &start);
    return;
  }
  for (int i = 0; i < (knob < template->leading_knobs ? variant->choices[knob].count : 1); i++) {
    start.values[knob] = variant->choices[knob].values[i];
    consider_from(start, knob + 1, r);
  }
}

/* An element-wise stage may read just a part of an input, as a slice does. */
static double activation_bytes(const kt_workload *workload) {
  const kt_tensor *output = kt_workload_output(workload);
  double written = (double)kt_tensor_bytes(output->dtype, &output->shape), bytes = written;
  for (int i = 0; i < workload->operand_count; i++) {
    const kt_tensor *input = &workload->tensors[i];
    double size = (double)kt_tensor_bytes(input->dtype, &input->shape);
    if (input->role != KT_WEIGHT)
      bytes += kt_workload_anchor(workload) ? size : fmin(size, written);
  }
  return bytes;
}

/* The device's peak is measured in float32; an integer instruction may do more in a cycle. */
static double speedup_over_float32(const kt_nest *nest) {
  const kt_target *target = nest->problem.target;
  if (target->device.backend != KT_CPU || !kt_nest_is_integer_product(nest)) return 1;
  kt_arena *arena = kt_arena_create();
  const kt_factors *factors = &kt_map_axes(arena, nest)->factors;
  kt_instruction fastest;
  kt_legalize_instruction(target, factors, kt_fastest_instruction(target, factors), &fastest);
  kt_arena_destroy(arena);
  return fastest.k * (target->has_fma ? 1 : 2) * KT_PORT_CYCLES / fastest.cycles;
}

/* `room` is what the cores' own caches hold. */
static roofline roofline_of(const kt_space *space, const kt_peak *peak, double room) {
  const kt_problem *problem = &space->nest->problem;
  kt_effort direct = kt_workload_effort(problem->workload);
  double spilt = fmax(0, activation_bytes(problem->workload) - room);
  roofline r = {.peak = peak, .waiting = direct.bytes / peak->weight_bytes + spilt / peak->bytes};
  r.least = seconds_of(&r, (kt_effort){.flops = direct.flops / speedup_over_float32(space->nest)});
  for (int i = 0; i < space->variants.count; i++) {
    const kt_variant *variant = space->variants.items[i];
    if (variant->template->effort) consider_from((kt_schedule){.variant = variant}, 0, &r);
  }
  return r;
}

/* The roofline has allowed for the weights, so the other knobs are chosen as if those were near. */
bool kt_roofline_schedule(const kt_space *space, const kt_peak *peak, kt_schedule *schedule) {
  kt_problem problem = space->nest->problem;
  if (problem.workload->member_count) return false;
  kt_schedule fastest = roofline_of(space, peak, INFINITY).fastest, own;
  if (!fastest.variant) return false;
  kt_arena *arena = kt_arena_create();
  const kt_space *warm;
  problem.is_repeated = true;
  kt_status status = kt_space_create(arena, &problem, &warm);
  bool is_found = !status && kt_transfer_schedule(warm, &fastest, &own);
  if (is_found) own = kt_descend(own, own.variant->leading_knobs);
  is_found = is_found && kt_transfer_schedule(space, &own, schedule);
  kt_status_free(status);
  kt_arena_destroy(arena);
  return is_found;
}

/* Between a block's members, nothing has to leave the caches. */
double kt_roofline_seconds(const kt_space *space, const kt_peak *peak) {
  const kt_problem *problem = &space->nest->problem;
  double room = (double)problem->target->device.caches[1] * problem->threads, seconds = 0;
  if (!problem->workload->member_count) return roofline_of(space, peak, room).least;
  kt_arena *arena = kt_arena_create();
  for (int i = 0; i < problem->workload->member_count; i++) {
    kt_problem own = kt_member_problem(arena, problem, i);
    const kt_space *member;
    kt_status status = kt_space_create(arena, &own, &member);
    if (!status) seconds += roofline_of(member, peak, INFINITY).least;
    kt_status_free(status);
  }
  kt_arena_destroy(arena);
  return fmax(seconds, (activation_bytes(problem->workload) - room) / peak->bytes);
}
