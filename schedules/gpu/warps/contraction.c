/* The warp contraction's space: which nests it suits, its legal knobs, and its estimate. */
#include "schedules/gpu/warps/contraction.h"

#include <math.h>

const kt_knob kt_warp_knobs[KT_WARP_KNOBS] = {
    {"rows"},
    {"columns"},
    {"row_warps"},
    {"column_warps"},
    {"split"},
    {"depth_warps"},
    {"depth"},
    {"stages"},
    {"instruction", kt_gpu_instruction_names},
    {"fragments", kt_fragment_words},
    {"shared", kt_shared_words},
    {"copies", kt_copy_words},
    {"order", (const char *const[]){"rows", "columns", NULL}},
    {"join", kt_join_words},
};

enum {
  MOST_TILE = 64,
  MOST_WARPS = 16,
  MOST_DEPTH_WARPS = 8,
  MOST_CHUNKS = 64,
  MOST_WRITTEN_PRODUCTS = 2048
};

/* The type in which both factors are exact, or 0. */
static kt_dtype exact_type(kt_arena *arena, const kt_gpu_contraction *product) {
  const kt_problem *problem = &product->nest->problem;
  int bytes = 0, halves = 0, dequantized = 0;
  for (int side = 0; side < 2; side++) {
    const kt_expr *factor = product->sides[side].factor;
    if (factor->type != KT_FLOAT32) {
      bytes += factor->least < 0 ? factor->least >= INT8_MIN && factor->most <= INT8_MAX
                                 : factor->most <= UINT8_MAX;
    } else if (kt_is_exact_half(problem, factor)) {
      halves++;
    } else {
      dequantized += kt_is_dequantized(arena, problem, factor);
    }
  }
  if (product->nest->term->type != KT_FLOAT32) return bytes == 2 ? KT_INT8 : 0;
  return halves && halves + dequantized == 2 ? KT_FLOAT16 : KT_FLOAT32;
}

/* The depth, ending in the axis that wastes least when it is padded to whole chunks. */
static kt_axis_group depth_in_chunks(const kt_gpu_contraction *product, int chunk) {
  const kt_axis_group *given = &product->depth;
  int best = 0;
  double least = INFINITY;
  for (int i = 0; i < given->count; i++) {
    double waste = (double)kt_round_up(given->bounds[i], chunk) / (double)given->bounds[i];
    /* The nest's own last axis is the one that lies along memory. */
    if (i + 1 == given->count) waste /= 1.5;
    if (waste <= least) least = waste, best = i;
  }
  kt_axis_group depth = kt_no_axes;
  for (int i = 0; i < given->count; i++) {
    if (i != best) kt_extend_group(&depth, product->nest, given->axes[i]);
  }
  kt_extend_group(&depth, product->nest, given->axes[best]);
  return depth;
}

/* Makes the source read its weight packed. */
static kt_packing pack(kt_arena *arena, const kt_gpu_contraction *product, int chunk,
                       kt_tile_source *source) {
  kt_pool *pool = kt_pool_create(arena);
  const kt_expr *given = source->factor->operands[0], *index = kt_int(pool, 0);
  const kt_axis_group *groups[] = {&product->batch, &source->side, &source->depth};
  kt_packing packing = {.offset = kt_constant_term(given),
                        .columns = source->depth.bounds[source->depth.count - 1]};
  for (int g = 0; g < KT_COUNT(groups); g++) {
    for (int i = 0; i < groups[g]->count; i++) {
      int name = groups[g]->axes[i];
      bool is_last = name == kt_last_axis(&source->depth);
      if (!is_last && !kt_uses(given, name)) continue;
      kt_packed_axis *axis = &packing.axes[packing.rank++];
      *axis = (kt_packed_axis){.extent = kt_round_up(groups[g]->bounds[i], is_last ? chunk : 1),
                               .column = is_last};
      kt_stride_of(given, name, &axis->stride);
      index = kt_step(pool, index, axis->extent, kt_variable(pool, name, 0, axis->extent - 1));
    }
  }
  kt_expr read = *source->factor;
  read.operands = (const kt_expr *[]){index, kt_bool(pool, true)};
  source->factor = kt_make(pool, &read);
  source->is_padded = true;
  return packing;
}

static const kt_warp_factors *factors_for(kt_arena *arena, const kt_gpu_contraction *product,
                                          const kt_gpu_instruction *instruction) {
  kt_warp_factors *factors = KT_NEW(arena, kt_warp_factors, 1);
  int chunk = kt_chunk_elements(instruction);
  kt_axis_group depth = depth_in_chunks(product, chunk);
  for (int side = 0; side < 2; side++) {
    const kt_gpu_side *given = &product->sides[side];
    kt_tile_source *source = &factors->sources[side];
    *source = (kt_tile_source){.factor = given->factor,
                               .conditions = given->conditions,
                               .side = given->run,
                               .depth = depth};
    bool can_pack = given->can_pack && !depth.limits[depth.count - 1];
    for (int i = 0; i < given->conditions.count; i++)
      can_pack &= !kt_uses(given->conditions.items[i], kt_last_axis(&depth));
    if (can_pack) factors->packings[side] = pack(arena, product, chunk, source);
    kt_analyze_source(arena, &product->nest->problem, instruction, source);
  }
  return factors;
}

static void offer_choices(const kt_warp_contraction *c, kt_knob_values *choices) {
  const kt_target *target = c->product->nest->problem.target;
  kt_offer_instructions(c->instructions, &choices[KT_WARP_INSTRUCTION]);
  int row = choices[KT_WARP_INSTRUCTION].values[0];
  const kt_gpu_instruction *instruction = &kt_gpu_instructions_table[row];
  int64_t chunks = c->factors[row]->sources[0].chunks.points;
  for (int side = 0; side < 2; side++) {
    int64_t points = c->product->sides[side].run.points;
    for (int tile = KT_LEAST_TILE; tile <= MOST_TILE && tile - KT_LEAST_TILE < points;
         tile += KT_LEAST_TILE)
      kt_offer(&choices[KT_WARP_TILE + side], tile);
    kt_offer_powers(&choices[KT_WARPS + side],
                    kt_lesser(4, kt_power_from(kt_ceil_quotient(points, KT_LEAST_TILE))));
    kt_offer(&choices[KT_WARP_ORDER], side);
  }
  for (int parts = 1;
       parts <=
       kt_greater(1, kt_lesser(kt_lesser(16, kt_most_parts(c->product->nest)), chunks / 8));
       parts += parts < 4   ? 1
                : parts < 8 ? 2
                            : 4)
    kt_offer(&choices[KT_WARP_SPLIT], parts);
  kt_offer_powers(&choices[KT_DEPTH_WARPS], kt_lesser(MOST_DEPTH_WARPS, chunks / 4));
  for (int64_t count = 2; count <= kt_greater(2, kt_lesser(MOST_CHUNKS, kt_power_from(chunks)));
       count *= 2)
    kt_offer(&choices[KT_WARP_DEPTH], count * kt_chunk_elements(instruction));
  if (chunks < MOST_CHUNKS)
    kt_offer(&choices[KT_WARP_DEPTH], kt_round_up(chunks, 2) * kt_chunk_elements(instruction));
  bool has_copies = kt_has_asynchronous_copies(target);
  for (int stages = 1; stages <= (has_copies ? KT_MOST_STAGES : 2); stages += stages < 6 ? 1 : 2)
    kt_offer(&choices[KT_WARP_STAGES], stages);
  for (int way = 0; way < 2; way++) {
    kt_offer(&choices[KT_WARP_FRAGMENTS], instruction->shape ? way : KT_BY_WORDS);
    kt_offer(&choices[KT_WARP_SHARED], way);
    kt_offer(&choices[KT_WARP_COPIES], has_copies ? way : KT_COPIES_BY_REGISTERS);
  }
  kt_offer_joins(target, &choices[KT_WARP_JOIN]);
}

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_gpu_contraction *product = kt_gpu_find_contraction(arena, nest);
  kt_dtype exact = product && !(nest->term->flags & KT_MAY_FAIL) ? exact_type(arena, product) : 0;
  if (!exact) return NULL;
  kt_warp_contraction *c = KT_NEW(arena, kt_warp_contraction, 1);
  *c = (kt_warp_contraction){.product = product,
                             .instructions = kt_usable_instructions(nest->problem.target, exact)};
  for (int row = 0; row < KT_GPU_INSTRUCTIONS; row++) {
    if (c->instructions >> row & 1)
      c->factors[row] = factors_for(arena, product, &kt_gpu_instructions_table[row]);
  }
  offer_choices(c, choices);
  return c;
}

kt_warp_plan kt_warp_plan_of(const kt_warp_contraction *c, const int *values) {
  const kt_warp_factors *factors = c->factors[values[KT_WARP_INSTRUCTION]];
  int sharing = KT_WARP * values[KT_WARPS] * values[KT_WARPS + 1];
  kt_warp_plan plan = {.instruction = &kt_gpu_instructions_table[values[KT_WARP_INSTRUCTION]],
                       .threads = sharing * values[KT_DEPTH_WARPS],
                       .totals = values[KT_WARP_TILE] * values[KT_WARP_TILE + 1] / KT_WARP};
  int64_t in_a_round =
      (int64_t)values[KT_WARP_SPLIT] * values[KT_WARP_DEPTH] / kt_chunk_elements(plan.instruction);
  plan.k_tiles = kt_ceil_quotient(factors->sources[0].chunks.points, in_a_round);
  plan.most_k_tiles = kt_ceil_quotient(factors->sources[0].chunks.bound, in_a_round);
  plan.exchanged = (int64_t)(plan.threads - sharing) * plan.totals;
  for (int side = 0; side < 2; side++) {
    plan.tiles[side] = (kt_tile_plan){.source = &factors->sources[side],
                                      .side = values[KT_WARP_TILE + side] * values[KT_WARPS + side],
                                      .depth = values[KT_WARP_DEPTH],
                                      .threads = plan.threads,
                                      .shared = values[KT_WARP_SHARED],
                                      .copies = values[KT_WARP_COPIES],
                                      .stages = values[KT_WARP_STAGES]};
    plan.tile_counts[side] =
        kt_ceil_quotient(factors->sources[side].side.points, plan.tiles[side].side);
  }
  return plan;
}

/* A matrix instruction cuts its sum short, and so errs as two additions do. An output of 16 bits,
 * or factors of 10, can bear far more of those. */
kt_summation kt_warp_summation(const kt_warp_contraction *c, const int *values,
                               const kt_warp_plan *plan) {
  const kt_nest *nest = c->product->nest;
  int own = values[KT_WARP_DEPTH] / values[KT_DEPTH_WARPS];
  int additions = plan->instruction->shape
                      ? 2 * own / (kt_chunk_elements(plan->instruction) * plan->instruction->chunks)
                      : own;
  bool is_coarse = kt_workload_output(nest->problem.workload)->dtype == KT_FLOAT16 ||
                   values[KT_WARP_INSTRUCTION] == KT_MMA_TF32;
  return kt_plan_summation(
      nest, &(kt_sum_loops){.count = 1,
                            .extents = &plan->most_k_tiles,
                            .unrolled = is_coarse ? (int)kt_ceil_quotient(additions, 8) : additions,
                            .later = values[KT_DEPTH_WARPS] - 1 +
                                     kt_joining_additions(values[KT_WARP_SPLIT])});
}

static void legalize_shape(const kt_warp_contraction *c, int *values) {
  const kt_target *target = c->product->nest->problem.target;
  int row = values[KT_WARP_INSTRUCTION] =
      kt_legalize_gpu_instruction(c->instructions, values[KT_WARP_INSTRUCTION]);
  const kt_gpu_instruction *instruction = &kt_gpu_instructions_table[row];
  int room = kt_within(kt_gpu_block_limit(target) / KT_WARP, MOST_WARPS);
  for (int side = 0; side < 2; side++) {
    int64_t points = c->product->sides[side].run.bound;
    int *tile = &values[KT_WARP_TILE + side], *warps = &values[KT_WARPS + side];
    *tile =
        KT_LEAST_TILE * kt_within(*tile / KT_LEAST_TILE,
                                  kt_ceil_quotient(kt_lesser(MOST_TILE, points), KT_LEAST_TILE));
    *warps = kt_power_up_to(
        kt_within(*warps, kt_lesser(room, kt_power_from(kt_ceil_quotient(points, *tile)))));
    room /= *warps;
  }
  int chunk = kt_chunk_elements(instruction);
  int64_t chunks = kt_lesser(MOST_CHUNKS, kt_power_from(c->factors[row]->sources[0].chunks.bound));
  int pairs = kt_within(values[KT_WARP_DEPTH] / (2 * chunk), chunks / 2);
  values[KT_WARP_DEPTH] = 2 * chunk * pairs;
  int steps = values[KT_WARP_DEPTH] / kt_step_elements(instruction);
  values[KT_DEPTH_WARPS] = kt_power_up_to(kt_within(
      values[KT_DEPTH_WARPS], kt_lesser(kt_lesser(room, MOST_DEPTH_WARPS), steps & -steps)));
  if (!instruction->shape) values[KT_WARP_FRAGMENTS] = KT_BY_WORDS;
  const kt_tile_source *sources = c->factors[row]->sources;
  if (!kt_has_asynchronous_copies(target) ||
      kt_lesser(sources[0].staging, sources[1].staging) > KT_COPIED_TRANSPOSED)
    values[KT_WARP_COPIES] = KT_COPIES_BY_REGISTERS;
}

static int64_t shared_bytes(const kt_warp_plan *plan) {
  return kt_round_up(kt_tile_bytes(&plan->tiles[0]), 64) +
         kt_round_up(kt_tile_bytes(&plan->tiles[1]), 64) + 4 * plan->exchanged;
}

/* False if it is as small as can be. */
static bool halve_block(int *values) {
  for (int first = KT_WARPS; first >= KT_WARP_TILE; first -= 2) {
    int *larger = &values[first + (values[first + 1] > values[first])];
    if (*larger > (first == KT_WARPS ? 1 : KT_LEAST_TILE)) return *larger /= 2, true;
  }
  return false;
}

static bool is_too_long(const kt_warp_plan *plan, const int *values) {
  enum { MOST_ADDITIONS = 64 };
  int own = values[KT_WARP_DEPTH] / values[KT_DEPTH_WARPS],
      words = own / kt_chunk_elements(plan->instruction) * KT_CHUNK_WORDS;
  if (kt_greater(kt_tile_rounds(&plan->tiles[0]), kt_tile_rounds(&plan->tiles[1])) >
      KT_MOST_TILE_ROUNDS)
    return true;
  return plan->instruction->shape
             ? words > 2 * MOST_ADDITIONS
             : words > MOST_ADDITIONS || words * plan->totals > MOST_WRITTEN_PRODUCTS;
}

/* Every move towards the device's limits lowers a number. */
static bool legalize(const void *analysis, int *values) {
  const kt_warp_contraction *c = analysis;
  const kt_nest *nest = c->product->nest;
  const kt_target *target = nest->problem.target;
  values[KT_WARP_SPLIT] =
      kt_is_ranged(&c->product->depth) ? 1 : kt_within(values[KT_WARP_SPLIT], kt_most_parts(nest));
  kt_warp_plan plan;
  for (;;) {
    legalize_shape(c, values);
    plan = kt_warp_plan_of(c, values);
    int most_stages = values[KT_WARP_COPIES] == KT_ASYNCHRONOUS_COPIES ? KT_MOST_STAGES : 2;
    int *stages = &values[KT_WARP_STAGES], *depth = &values[KT_WARP_DEPTH];
    plan.tiles[0].stages = plan.tiles[1].stages = *stages =
        kt_within(*stages, kt_lesser(most_stages, plan.most_k_tiles));
    bool is_too_large = shared_bytes(&plan) > target->most_shared_bytes,
         is_long = is_too_long(&plan, values);
    bool is_shallowest = *depth == 2 * kt_chunk_elements(plan.instruction);
    if (!is_too_large && !is_long) break;
    if (!is_long && *stages > (is_shallowest ? 1 : 2)) {
      --*stages;
    } else if (!is_shallowest) {
      *depth /= 2;
    } else if (!halve_block(values)) {
      return false;
    }
  }
  const kt_axis_group *chunks = &plan.tiles[0].source->chunks;
  values[KT_WARP_SPLIT] = (int)kt_ceil_quotient(chunks->bound * kt_chunk_elements(plan.instruction),
                                                plan.most_k_tiles * values[KT_WARP_DEPTH]);
  int64_t tiles[2];
  for (int side = 0; side < 2; side++)
    tiles[side] = kt_ceil_quotient(c->product->sides[side].run.bound, plan.tiles[side].side);
  if (tiles[0] == 1 || tiles[1] == 1) values[KT_WARP_ORDER] = KT_ROWS;
  values[KT_WARP_JOIN] = kt_legalize_join(target, values[KT_WARP_JOIN], values[KT_WARP_SPLIT],
                                          c->product->batch.bound * tiles[0] * tiles[1]);
  return plan.threads <= kt_gpu_block_limit(target);
}

kt_gpu_work kt_warp_work(const kt_warp_contraction *c, const int *values) {
  kt_warp_plan plan = kt_warp_plan_of(c, values);
  int rows = values[KT_WARP_TILE], columns = values[KT_WARP_TILE + 1];
  double k_tiles = (double)plan.k_tiles;
  kt_gpu_work work = {.blocks = c->product->batch.points * plan.tile_counts[0] *
                                plan.tile_counts[1] * values[KT_WARP_SPLIT],
                      .shared_bytes = 4 * plan.exchanged,
                      .threads = plan.threads,
                      .registers =
                          28 + plan.totals + kt_fragment_registers(plan.instruction, rows, columns),
                      .instructions = 12 * k_tiles,
                      .memory_bytes = c->product->footprint};
  if (kt_warp_summation(c, values, &plan).loop >= 0) work.registers += plan.totals;
  kt_add_product_work(plan.instruction, values[KT_WARP_FRAGMENTS], rows, columns,
                      k_tiles * values[KT_WARP_DEPTH] / values[KT_DEPTH_WARPS], &work);
  for (int side = 0; side < 2; side++) kt_add_staging_work(&plan.tiles[side], k_tiles, &work);
  work.waits = 1.5 + kt_pipeline_waits(
                         plan.tiles, k_tiles,
                         kt_gpu_hidden_waits(c->product->nest->problem.target, &work) / k_tiles);
  work.instructions += 40 + plan.totals * (1.5 + c->product->result_instructions +
                                           0.75 * (values[KT_DEPTH_WARPS] - 1));
  work.waits += (plan.exchanged ? 0.3 : 0) + plan.totals / 64.0;
  work.accesses +=
      plan.totals * 2.0 / values[KT_DEPTH_WARPS] + (plan.exchanged ? 2 * plan.totals : 0);
  work.cache_bytes += 4.0 * plan.tiles[0].side * plan.tiles[1].side;
  return work;
}

static double estimate(const void *analysis, const int *values) {
  const kt_warp_contraction *c = analysis;
  const kt_nest *nest = c->product->nest;
  kt_gpu_work work = kt_warp_work(c, values);
  int totals = values[KT_WARP_TILE] * values[KT_WARP_TILE + 1];
  return kt_gpu_seconds(nest->problem.target, &work) *
             kt_gpu_spilling(nest->problem.target, work.threads, work.registers) +
         kt_joining_seconds(nest, values[KT_WARP_SPLIT], values[KT_WARP_JOIN],
                            (int64_t)totals * values[KT_WARPS] * values[KT_WARPS + 1],
                            totals / KT_WARP / KT_TILE_LANES);
}

static void features(const void *analysis, const int *values, float *out) {
  kt_gpu_work work = kt_warp_work(analysis, values);
  const double all[] = {values[KT_WARP_TILE] * values[KT_WARP_TILE + 1] / (double)KT_WARP,
                        (double)work.blocks,
                        work.threads,
                        (double)work.shared_bytes,
                        work.cache_bytes,
                        work.waits};
  for (int i = 0; i < KT_COUNT(all); i++) out[i] = (float)all[i];
}

static kt_packing packing_of(const void *analysis, const int *values) {
  const kt_packing *packings =
      ((const kt_warp_contraction *)analysis)->factors[values[KT_WARP_INSTRUCTION]]->packings;
  return packings[packings[0].rank == 0];
}

const kt_template kt_gpu_warp_contraction_template = {.name = "warp_contraction",
                                                      .version = 1,
                                                      .knobs = kt_warp_knobs,
                                                      .knob_count = KT_WARP_KNOBS,
                                                      .leading_knobs = KT_DEPTH_WARPS,
                                                      .analyze = analyze_nest,
                                                      .legalize = legalize,
                                                      .estimate = estimate,
                                                      .features = features,
                                                      .build = kt_build_warp_contraction,
                                                      .packing = packing_of,
                                                      .serves_ranges = true};
