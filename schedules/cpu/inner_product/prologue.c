/* The template for an element-wise stage and the product that alone reads it, such as the scaling
 * at the end of a squeeze-and-excitation. The inner product copies its rows anyway, so it works the
 * stage out as it does that. The knobs are that template's. */
#include <string.h>

#include "schedules/blocks/expansion.h"
#include "schedules/blocks/members.h"
#include "schedules/cpu/inner_product/plan.h"
#include "schedules/cpu/templates.h"

typedef struct analysis {
  const kt_workload *block;
  const kt_space *space; /* of the product, with the stage in its term */
  const kt_variant *product;
  int tensors[KT_MOST_TENSORS]; /* of the block, for each of that one's ports */
} analysis;

/* NULL if the stage is read by the epilogue too, or outside itself. */
static const kt_workload *substituted(kt_arena *arena, const kt_workload *block, int *sources) {
  int map = block->operand_count, anchor = map + 1;
  if (block->tensors[map].reducer || block->tensors[map].dtype != KT_FLOAT32 ||
      !block->tensors[anchor].reducer)
    return NULL;
  for (int at = anchor + 1; at < block->count; at++) {
    if (kt_stage_reads(arena, &block->tensors[at], map)) return NULL;
  }
  kt_tensor *tensors = kt_duplicate(arena, block->tensors, (size_t)block->count * sizeof *tensors);
  kt_expansion m = {.pool = kt_pool_create(arena), .tensors = block->tensors, .operand_count = map};
  tensors[anchor].value = kt_expanded(&m, tensors[anchor].value);
  if (m.has_failed || kt_stage_reads(arena, &tensors[anchor], map)) return NULL;
  const int stages[] = {anchor, block->count - 1};
  const kt_workload *workload;
  kt_status status =
      kt_extract_stages(m.pool, tensors, stages, block->count - anchor, sources, &workload);
  kt_status_free(status);
  return status ? NULL : workload;
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  analysis s = {.block = nest->problem.workload};
  kt_problem problem = nest->problem;
  if (problem.target->lanes != KT_PAIRED_RUN || s.block->member_count != 2 ||
      s.block->port_count != s.block->operand_count + 1 || !kt_can_call_members(arena, s.block))
    return NULL;
  problem.workload = substituted(arena, s.block, s.tensors);
  if (!problem.workload) return NULL;
  s.tensors[problem.workload->operand_count] = s.block->count - 1;
  kt_layout *layouts = KT_NEW(arena, kt_layout, problem.workload->port_count);
  for (int port = 0; port < problem.workload->port_count; port++)
    layouts[port] = nest->problem.layouts[kt_port_of(s.block, s.tensors[port])];
  problem.layouts = layouts, problem.is_strict = false;
  kt_status status = kt_space_create(arena, &problem, &s.space);
  kt_status_free(status);
  s.product = status ? NULL : kt_variant_of(s.space, &kt_inner_product_template);
  if (!s.product) return NULL;
  memcpy(choices, s.product->choices, sizeof s.product->choices);
  return kt_duplicate(arena, &s, sizeof s);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  return s->product->legalize(s->product->analysis, values);
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  return s->product->estimate(s->product->analysis, values);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  kt_schedule schedule = {.variant = s->product};
  memcpy(schedule.values, values, KT_INNER_PRODUCT_KNOBS * sizeof *values);
  int buffers[KT_MOST_TENSORS];
  kt_place_ports(s->block, buffers);
  kt_member member = {.workload = s->space->nest->problem.workload, .tensors = s->tensors};
  kt_call_in_turn(b, kt_lower_member(b, &member, s->space, &schedule, buffers, NULL));
}

const kt_template kt_prologue_template = {
    .name = "prologue_inner_product",
    .version = 1,
    .knobs = kt_inner_product_knobs,
    .knob_count = KT_INNER_PRODUCT_KNOBS,
    .leading_knobs = KT_LEADING_INNER_PRODUCT_KNOBS,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .build = build,
    .extends = &kt_inner_product_template,
    .mixes_inputs = true,
    .needs_trial = true,
    .serves_blocks = true,
};
