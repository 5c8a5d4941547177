/* The attention template: its knobs and its analytic cost. */
#include "schedules/cpu/blocks/attention.h"

#include <math.h>
#include <string.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"

enum { ROWS, VECTORS, KEY_BLOCK, QUERY_BLOCK, PARTS, UNROLL, KNOB_COUNT };
enum {
  MOST_ROWS = 16,
  MOST_VECTORS = 6,
  MOST_KEY_BLOCK = 512,
  MOST_QUERY_BLOCK = 1024,
  MOST_UNROLL = 4
};

static const kt_knob knobs[KNOB_COUNT] = {
    [ROWS] = {"rows"},
    [VECTORS] = {"vectors"},
    [KEY_BLOCK] = {"block_keys"},
    [QUERY_BLOCK] = {"block_queries"},
    [PARTS] = {"parts"}, /* of a head */
    [UNROLL] = {"unroll", .absent = 1},
};

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_attention a;
  if (!kt_find_attention(arena, &nest->problem, &a)) return NULL;
  for (int rows = 2; rows <= 14; rows++) kt_offer(&choices[ROWS], kt_balanced(a.queries, rows));
  for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) kt_offer(&choices[VECTORS], vectors);
  for (int keys = 64; keys <= MOST_KEY_BLOCK; keys += 64) kt_offer(&choices[KEY_BLOCK], keys);
  for (int queries = 32; queries <= MOST_QUERY_BLOCK; queries *= 2)
    kt_offer(&choices[QUERY_BLOCK], queries);
  kt_offer(&choices[PARTS], 1);
  for (int parts = nest->problem.threads; parts > 1; parts /= 2) kt_offer(&choices[PARTS], parts);
  for (int unroll = 1; unroll <= MOST_UNROLL; unroll *= 2) kt_offer(&choices[UNROLL], unroll);
  return kt_duplicate(arena, &a, sizeof a);
}

static bool plan_of(const kt_attention *a, int *values, kt_attention_plan *plan) {
  const kt_target *target = a->problem->target;
  int lanes = target->lanes;
  int64_t key_vectors = kt_ceil_quotient(a->keys, lanes);
  *plan = (kt_attention_plan){.attention = a, .lanes = lanes};
  plan->rows = values[ROWS] = (int)kt_balanced(a->queries, kt_bounded(values[ROWS], 1, MOST_ROWS));
  plan->vectors = values[VECTORS] =
      (int)kt_bounded(values[VECTORS], 1, kt_lesser(MOST_VECTORS, key_vectors));
  plan->value_vectors = (int)kt_balanced(kt_ceil_quotient(a->width, lanes), plan->vectors);
  plan->unroll = values[UNROLL] = kt_divisor_up_to(MOST_UNROLL, values[UNROLL]);
  int64_t tile = (int64_t)plan->vectors * lanes;
  plan->key_block = tile * kt_bounded(kt_lesser(values[KEY_BLOCK], MOST_KEY_BLOCK) / tile, 1,
                                      kt_ceil_quotient(a->keys, tile));
  values[KEY_BLOCK] = (int)plan->key_block;
  plan->row_tiles = kt_ceil_quotient(a->queries, plan->rows);
  plan->parts = values[PARTS] =
      (int)kt_bounded(values[PARTS], 1, kt_lesser(a->problem->threads, plan->row_tiles));
  int64_t wanted =
      kt_bounded(kt_lesser(values[QUERY_BLOCK], MOST_QUERY_BLOCK) / plan->rows, 1, plan->row_tiles);
  plan->query_blocks = kt_lesser(
      kt_round_up(kt_ceil_quotient(plan->row_tiles, wanted), plan->parts), plan->row_tiles);
  plan->block_tiles = kt_ceil_quotient(plan->row_tiles, plan->query_blocks);
  values[QUERY_BLOCK] = (int)(plan->block_tiles * plan->rows);
  return kt_tile_fits(target, &kt_instructions[KT_PLAIN_MULTIPLY_ADD], plan->rows, plan->vectors);
}

static bool legalize(const void *a, int *values) {
  kt_attention_plan plan;
  return plan_of(a, values, &plan);
}

static kt_attention_plan legal_plan(const kt_attention *a, const int *values) {
  int copy[KNOB_COUNT];
  kt_attention_plan plan;
  plan_of(a, memcpy(copy, values, sizeof copy), &plan);
  return plan;
}

/* Counted in the generated code, in cycles. */
#define SCORE_CYCLES 9.0 /* of a vector: its formula, the maximum, the exponential and the sum */
#define ROW_CYCLES 22.0  /* of a row in a block of keys: its new maximum, and what that rescales */
#define GATHERED_LANE_CYCLES 0.8

/* Empirical: with no register to spare, LLVM now and then spills the totals themselves. */
#define SPILL_SLOWDOWN 1.1

static double product_cycles(const kt_attention_plan *plan, double vectors, double steps,
                             double missed) {
  double totals = plan->rows * vectors, loads = (plan->rows + vectors) * KT_PORT_CYCLES;
  double step = fmax(totals * (plan->attention->problem->target->has_fma ? 1 : 2) * KT_PORT_CYCLES,
                     fmax(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN));
  const kt_target *target = plan->attention->problem->target;
  step += kt_load_interference(target) * loads + KT_LOOP_BRANCH_CYCLES / plan->unroll +
          KT_CODE_SIZE_CYCLES * plan->unroll * totals;
  if (kt_tile_is_crowded(target, plan->rows, (int)vectors)) step *= KT_CROWDED_SLOWDOWN;
  if (totals + fmin(plan->rows, vectors) + 1 >= target->registers) step *= SPILL_SLOWDOWN;
  return steps * kt_overlapped(step, missed * 4 * vectors * plan->lanes / kt_panel_rate(target)) +
         KT_TILE_START_CYCLES + totals;
}

static double estimate(const void *given, const int *values) {
  const kt_attention *a = given;
  kt_attention_plan plan = legal_plan(a, values);
  const int64_t *caches = a->problem->target->device.caches;
  double keys = (double)a->keys, depth = (double)a->depth, width = (double)a->width;
  double blocks = ceil(keys / (double)plan.key_block), key_bytes = 4 * (depth + width);
  double missed = kt_miss_rate(keys / blocks * (key_bytes + 4 * plan.rows), caches[0]);
  int64_t key_vectors = kt_ceil_quotient(a->keys, plan.lanes), whole = key_vectors / plan.vectors;
  double tile = (double)whole * product_cycles(&plan, plan.vectors, depth, missed);
  if (key_vectors % plan.vectors)
    tile += product_cycles(&plan, (double)(key_vectors % plan.vectors), depth, missed);
  tile += plan.rows * ((double)key_vectors * SCORE_CYCLES + blocks * ROW_CYCLES);
  tile += blocks * ceil(width / (plan.value_vectors * plan.lanes)) *
          product_cycles(&plan, plan.value_vectors, keys / blocks, missed);

  double own = (double)kt_ceil_quotient(plan.query_blocks, plan.parts),
         queries = (double)(plan.block_tiles * plan.rows);
  double task = own * (double)plan.row_tiles / (double)plan.query_blocks * tile +
                keys * (depth * GATHERED_LANE_CYCLES + width / plan.lanes);
  task += own * keys * key_bytes *
          (1 / KT_LEVEL_2_RATE + KT_UNHIDDEN_SHARE * 2 *
                                     kt_miss_rate((keys + queries) * key_bytes, caches[1]) /
                                     KT_SHARED_RATE);
  task += own * blocks * queries * key_bytes * kt_miss_rate(queries * key_bytes, caches[1] / 2) /
          KT_SHARED_RATE;
  double cycles = (double)kt_ceil_quotient(a->heads * plan.parts, a->problem->threads) * task;
  return (cycles + (a->problem->threads > 1 ? KT_BARRIER_CYCLES : 0)) / KT_CYCLES_PER_SECOND;
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[ROWS] * values[VECTORS]);
}

static void build(kt_builder *b, const void *a, const int *values) {
  kt_attention_plan plan = legal_plan(a, values);
  kt_build_attention(b, &plan);
}

const kt_template kt_attention_template = {
    .name = "attention",
    .version = 1,
    .knobs = knobs,
    .knob_count = KNOB_COUNT,
    .leading_knobs = KEY_BLOCK + 1,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .serves_ranges = true,
    .serves_blocks = true,
};
