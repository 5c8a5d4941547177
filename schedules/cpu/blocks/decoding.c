/* The decoding template: where it applies, its knobs and its analytic cost. */
#include "schedules/cpu/blocks/decoding.h"

#include <math.h>
#include <string.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum { HEADS, VECTORS, PARTS, PREFETCH, KNOB_COUNT };
enum {
  MOST_QUERIES = 16,
  MOST_HEADS = 8,
  MOST_VECTORS = 8,
  MOST_QUERY_VECTORS = 64,
  MOST_PARTS = 64,
  FARTHEST_PREFETCH = 64
};

static const kt_knob knobs[KNOB_COUNT] = {
    [HEADS] = {"heads"}, /* that are taken together */
    [VECTORS] = {"vectors"},
    [PARTS] = {"parts"},
    [PREFETCH] = {"prefetch_keys"},
};

typedef struct analysis {
  kt_attention attention;
  kt_head_group sharing; /* the most heads that have the same keys and values */
  kt_work key_work;      /* of a vector along the depth */
} analysis;

static bool shares_keys(kt_pool *pool, const kt_attention *a, kt_head_group group) {
  enum { MEMBER = KT_MOST_AXES };
  const kt_expr *extent = kt_attention_extent(pool, a, group.axis), *at[KT_MAX_RANK] = {0};
  if (extent->op != KT_CONSTANT || extent->number % group.size) return false;
  at[group.axis] = kt_step(pool, kt_variable(pool, group.axis, 0, extent->number / group.size - 1),
                           group.size, kt_variable(pool, MEMBER, 0, group.size - 1));
  return !kt_uses(kt_substitute(pool, a->key, KT_MAX_RANK, at), MEMBER) &&
         !kt_uses(kt_substitute(pool, a->value, KT_MAX_RANK, at), MEMBER);
}

static kt_head_group find_sharing(kt_pool *pool, const kt_attention *a) {
  kt_head_group best = {.axis = -1, .size = 1};
  for (int axis = 0; axis < kt_workload_output(a->problem->workload)->shape.rank; axis++) {
    if (axis == a->query_axis || axis == a->value_axis) continue;
    for (kt_head_group group = {axis, best.size + 1}; group.size <= MOST_HEADS; group.size++) {
      if (shares_keys(pool, a, group)) best = group;
    }
  }
  return best;
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  analysis s;
  const kt_attention *a = &s.attention;
  if (!kt_find_attention(arena, &nest->problem, &s.attention) || a->queries > MOST_QUERIES)
    return NULL;
  s.sharing = find_sharing(kt_pool_create(arena), a);
  kt_nest along_depth = {.problem = nest->problem, .extents[KT_DEPTH_AXIS] = a->depth};
  s.key_work = kt_work_along(arena, &along_depth, a->key, KT_DEPTH_AXIS);
  for (int heads = 1; heads <= s.sharing.size; heads++)
    kt_offer(&choices[HEADS], kt_divisor_up_to(s.sharing.size, heads));
  for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) kt_offer(&choices[VECTORS], vectors);
  kt_offer(&choices[PARTS], 1);
  for (int parts = 2 * nest->problem.threads; parts > 1 && nest->problem.threads > 1; parts /= 2)
    kt_offer(&choices[PARTS], parts);
  kt_offer(&choices[PREFETCH], 0);
  for (int keys = 4; keys <= FARTHEST_PREFETCH; keys *= 2) kt_offer(&choices[PREFETCH], keys);
  return kt_duplicate(arena, &s, sizeof s);
}

const kt_expr *kt_count_key_parts(kt_pool *pool, const kt_decoding_plan *plan,
                                  const kt_expr *keys) {
  const kt_expr *turns =
      kt_parts_of(pool, keys, (int64_t)plan->lanes * KT_MOST_PART_VECTORS * plan->parts);
  return kt_scale(pool, kt_binary(pool, KT_MAX, turns, kt_int(pool, 1)), plan->parts);
}

static bool plan_of(const analysis *s, int *values, kt_decoding_plan *plan) {
  const kt_attention *a = &s->attention;
  const kt_target *target = a->problem->target;
  *plan = (kt_decoding_plan){.attention = a, .group = s->sharing, .lanes = target->lanes};
  plan->group.size = values[HEADS] = kt_divisor_up_to(s->sharing.size, values[HEADS]);
  plan->vectors = values[VECTORS] = (int)kt_balanced(kt_ceil_quotient(a->width, plan->lanes),
                                                     kt_bounded(values[VECTORS], 1, MOST_VECTORS));
  plan->parts = values[PARTS] = (int)kt_bounded(values[PARTS], 1, MOST_PARTS);
  plan->prefetch = values[PREFETCH] = (int)kt_lesser(values[PREFETCH], FARTHEST_PREFETCH);
  double most_parts =
      (double)a->run_keys->most / (plan->lanes * KT_MOST_PART_VECTORS) + plan->parts;
  double rows = (double)kt_shape_elements(&kt_workload_output(a->problem->workload)->shape) /
                (double)a->width;
  return plan->group.size * kt_ceil_quotient(a->depth, plan->lanes) <= MOST_QUERY_VECTORS &&
         rows * most_parts * (double)(a->width + 3 * (int64_t)plan->lanes) < KT_MAX_ELEMENTS &&
         kt_tile_fits(target, &kt_instructions[KT_PLAIN_MULTIPLY_ADD], plan->group.size,
                      plan->vectors);
}

static bool legalize(const void *s, int *values) {
  kt_decoding_plan plan;
  return plan_of(s, values, &plan);
}

static kt_decoding_plan legal_plan(const analysis *s, const int *values) {
  int copy[KNOB_COUNT];
  kt_decoding_plan plan;
  plan_of(s, memcpy(copy, values, sizeof copy), &plan);
  return plan;
}

/* Counted: a shuffle and an addition for each halving of the lanes; a part's set-up and its
 * joining. Empirical: the prefetch that hides the most. */
#define FOLD_CYCLES 0.8
#define PART_CYCLES 150.0
#define BEST_PREFETCH 16.0

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_attention *a = &s->attention;
  kt_decoding_plan plan = legal_plan(s, values);
  double heads = plan.group.size, depth = ceil((double)a->depth / plan.lanes);
  double key = depth * (s->key_work.loads + s->key_work.arithmetic) +
               heads * (depth * KT_PORT_CYCLES + FOLD_CYCLES * log2(plan.lanes) + 1);
  key += ceil((double)a->width / (plan.vectors * plan.lanes)) *
         fmax(heads * plan.vectors * KT_PORT_CYCLES + 1, KT_ARITHMETIC_LATENCY);
  double slowness = plan.prefetch ? 1 + fabs(log2(plan.prefetch / BEST_PREFETCH)) / 100
                                  : KT_UNPREFETCHED_SLOWDOWN;
  key = kt_overlapped(key, 4 * (double)(a->depth + a->width) * slowness / KT_SHARED_RATE);
  int64_t units = a->heads / plan.group.size * a->queries * plan.parts;
  double unit = key * (double)a->keys / plan.parts + heads * PART_CYCLES;
  int threads = a->problem->threads;
  return ((double)kt_ceil_quotient(units, threads) * unit +
          (threads > 1 ? 2 * KT_BARRIER_CYCLES : 0)) /
         KT_CYCLES_PER_SECOND;
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[HEADS] * values[VECTORS]);
}

static void build(kt_builder *b, const void *s, const int *values) {
  kt_decoding_plan plan = legal_plan(s, values);
  kt_build_decoding(b, &plan);
}

const kt_template kt_decoding_template = {
    .name = "decoding",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = VECTORS + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .serves_ranges = true,
    .serves_blocks = true,
};
