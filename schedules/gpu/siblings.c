/* Products that read none of each other, such as those for queries, keys and values, as one kernel.
 * They share one schedule of the warp contraction, and each has its own blocks. */
#include <math.h>
#include <string.h>

#include "schedules/blocks/members.h"
#include "schedules/gpu/warps/contraction.h"
#include "schedules/scope.h"

static const kt_template *const inner = &kt_gpu_warp_contraction_template;

typedef struct analysis {
  const kt_problem *problem;
  int count;
  const kt_space *spaces[KT_MOST_MEMBERS];
  const kt_variant *variants[KT_MOST_MEMBERS];
} analysis;

static const kt_variant *inner_variant(kt_arena *arena, const kt_problem *problem,
                                       const kt_space **space) {
  kt_status status = kt_space_create(arena, problem, space);
  kt_status_free(status);
  for (int i = 0; !status && i < (*space)->variants.count; i++) {
    if ((*space)->variants.items[i]->template == inner) return (*space)->variants.items[i];
  }
  return NULL;
}

static const void *analyze_block(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_workload *block = nest->problem.workload;
  if (block->port_count - block->operand_count < block->member_count ||
      !kt_can_call_members(arena, block))
    return NULL;
  analysis s = {.problem = &nest->problem, .count = block->member_count};
  for (int i = 0; i < s.count; i++) {
    kt_problem own = kt_member_problem(arena, s.problem, i);
    if (!(s.variants[i] = inner_variant(arena, &own, &s.spaces[i]))) return NULL;
  }
  memcpy(choices, s.variants[0]->choices, KT_WARP_KNOBS * sizeof *choices);
  choices[KT_WARP_SPLIT].count = choices[KT_WARP_JOIN].count = 1;
  return kt_duplicate(arena, &s, sizeof s);
}

/* Until no member moves them. */
static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  values[KT_WARP_SPLIT] = 1;
  for (int turn = 0, agreed = 0; turn < 4 * s->count; turn++) {
    int before[KT_WARP_KNOBS];
    memcpy(before, values, sizeof before);
    if (!inner->legalize(s->variants[turn % s->count]->analysis, values)) return false;
    agreed = memcmp(before, values, sizeof before) == 0 ? agreed + 1 : 1;
    if (agreed == s->count) return true;
  }
  return false;
}

static void inherit(const void *given, const kt_schedule *alone, int *values) {
  (void)given;
  if (alone->variant && alone->variant->template == inner)
    memcpy(values, alone->values, KT_WARP_KNOBS * sizeof *values);
}

/* As if all were like the longest. */
static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  kt_gpu_work longest = {0};
  int64_t blocks = 0;
  double bytes = 0;
  for (int i = 0; i < s->count; i++) {
    kt_gpu_work own = kt_warp_work(s->variants[i]->analysis, values);
    blocks += own.blocks, bytes += own.memory_bytes;
    if (own.instructions > longest.instructions) longest = own;
  }
  longest.blocks = blocks, longest.memory_bytes = bytes;
  return kt_gpu_seconds(s->problem->target, &longest) *
         kt_gpu_spilling(s->problem->target, longest.threads, longest.registers);
}

static void features(const void *given, const int *values, float *out) {
  inner->features(((const analysis *)given)->variants[0]->analysis, values, out);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  const kt_workload *block = s->problem->workload;
  int buffers[KT_MOST_TENSORS], scratch = kt_add_scratch(b, KT_SHARED, KT_UINT8, 0);
  kt_place_ports(block, buffers);
  kt_callee callees[KT_MOST_MEMBERS];
  int64_t firsts[KT_MOST_MEMBERS + 1] = {0};
  int threads = 0;
  for (int i = 0; i < s->count; i++) {
    kt_schedule own = {.variant = s->variants[i]};
    memcpy(own.values, values, KT_WARP_KNOBS * sizeof *values);
    callees[i] = kt_lower_member(b, &block->members[i], s->spaces[i], &own, buffers, &scratch);
    const kt_kernel *kernel = callees[i].routine->kernels.items[0];
    firsts[i + 1] = firsts[i] + kernel->tasks, threads = kernel->block_threads;
  }
  kt_kernel *kernel = kt_begin_kernel(b, firsts[s->count], threads, 1);
  kernel->awaits_inputs = true; /* in each member */
  for (int i = 0; i < s->count; i++) {
    const kt_expr *own = kt_offset(b->pool, kernel->task, -firsts[i]);
    kt_if(b, kt_below(b, kernel->task, firsts[i + 1]));
    kt_call_kernel(b,
                   &(kt_call_site){.callee = callees[i].routine, .arguments = callees[i].arguments},
                   own, kt_offset(b->pool, own, 1));
    kt_else(b);
  }
}

const kt_template kt_gpu_siblings_template = {.name = "siblings",
                                              .version = 1,
                                              .knobs = kt_warp_knobs,
                                              .knob_count = KT_WARP_KNOBS,
                                              .leading_knobs = KT_WARP_SPLIT,
                                              .analyze = analyze_block,
                                              .legalize = legalize,
                                              .estimate = estimate,
                                              .features = features,
                                              .build = build,
                                              .inherit = inherit,
                                              .serves_blocks = true};
