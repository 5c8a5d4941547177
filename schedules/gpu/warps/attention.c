/* The space of attention on a GPU: its legal knobs, and its estimate. */
#include "schedules/gpu/warps/attention.h"

#include <math.h>

#include "schedules/gpu/team.h"

static const kt_knob knobs[KT_ATTENTION_KNOBS] = {
    {"queries"},
    {"keys"},
    {"query_warps"},
    {"key_warps"},
    {"stages"},
    {"instruction", kt_gpu_instruction_names},
    {"fragments", kt_fragment_words},
    {"shared", kt_shared_words},
    {"copies", kt_copy_words},
};

enum { MOST_QUERIES = 32, MOST_KEYS = 128, MOST_WARPS = 16, MOST_STAGES = 4, MOST_WIDTH = 256 };

/* In a float16 model the graph rounds all three factors, and the weights, as tensor cores need. */
static bool is_of_halves(kt_arena *arena, const kt_attention *a) {
  const kt_workload *block = a->problem->workload;
  const kt_expr *factors[] = {a->query, a->key, a->value};
  for (int i = 0; i < KT_COUNT(factors); i++) {
    kt_expr_list reads = kt_reads_of(arena, factors[i]);
    for (int j = 0; j < reads.count; j++) {
      if (block->tensors[reads.items[j]->number].dtype == KT_FLOAT32) return false;
    }
  }
  return kt_workload_output(block)->dtype == KT_FLOAT16;
}

static void find_groups(kt_arena *arena, kt_gpu_attention *a, kt_axis_group *depth) {
  const kt_attention *f = &a->formulas;
  kt_pool *pool = kt_pool_create(arena);
  a->heads = a->queries = a->keys = a->width = *depth = kt_no_axes;
  for (int axis = 0; axis < kt_workload_output(f->problem->workload)->shape.rank; axis++) {
    kt_axis_group *group = axis == f->query_axis   ? &a->queries
                           : axis == f->value_axis ? &a->width
                                                   : &a->heads;
    kt_extend_group_by(group, axis, kt_attention_extent(pool, f, axis), f->problem->sizes);
  }
  kt_extend_group_by(&a->keys, KT_KEY_AXIS, f->run_keys, f->problem->sizes);
  kt_extend_group_by(depth, KT_DEPTH_AXIS, kt_int(pool, f->depth), NULL);
}

static const kt_tile_source *sources_for(kt_arena *arena, const kt_gpu_attention *a,
                                         const kt_axis_group *depth,
                                         const kt_gpu_instruction *instruction) {
  kt_tile_source *sources = KT_NEW(arena, kt_tile_source, KT_ATTENTION_TILES);
  sources[KT_QUERIES] =
      (kt_tile_source){.factor = a->formulas.query, .side = a->queries, .depth = *depth};
  sources[KT_KEYS] = (kt_tile_source){.factor = a->formulas.key, .side = a->keys, .depth = *depth};
  sources[KT_VALUES] =
      (kt_tile_source){.factor = a->formulas.value, .side = a->width, .depth = a->keys};
  for (int i = 0; i < KT_WEIGHTS_TILE; i++)
    kt_analyze_source(arena, a->formulas.problem, instruction, &sources[i]);
  sources[KT_WEIGHTS_TILE] =
      (kt_tile_source){.element = KT_FLOAT32, .staging = KT_COMPUTED_ALONG_DEPTH};
  return sources;
}

static void offer_choices(const kt_gpu_attention *a, kt_knob_values *choices) {
  bool has_copies = kt_has_asynchronous_copies(a->formulas.problem->target);
  kt_offer_instructions(a->instructions, &choices[KT_ATTENTION_INSTRUCTION]);
  for (int count = KT_LEAST_TILE; count <= MOST_QUERIES; count *= 2)
    kt_offer(&choices[KT_OWN_QUERIES], count);
  for (int count = KT_LEAST_TILE; count <= MOST_KEYS; count += count < 64 ? 16 : 32)
    kt_offer(&choices[KT_OWN_KEYS], count);
  kt_offer_powers(&choices[KT_QUERY_WARPS], 8);
  kt_offer(&choices[KT_QUERY_WARPS], 3);
  kt_offer_powers(&choices[KT_KEY_WARPS], 8);
  for (int stages = 1; stages <= (has_copies ? MOST_STAGES : 2); stages++)
    kt_offer(&choices[KT_ATTENTION_STAGES], stages);
  for (int way = 0; way < 2; way++) {
    kt_offer(&choices[KT_ATTENTION_FRAGMENTS], way);
    kt_offer(&choices[KT_ATTENTION_SHARED], way);
    kt_offer(&choices[KT_ATTENTION_COPIES], has_copies ? way : KT_COPIES_BY_REGISTERS);
  }
}

static const void *analyze_block(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_attention formulas;
  if (!kt_find_attention(arena, &nest->problem, &formulas) ||
      kt_greater(formulas.depth, formulas.width) > MOST_WIDTH)
    return NULL;
  kt_gpu_attention *a = KT_NEW(arena, kt_gpu_attention, 1);
  *a = (kt_gpu_attention){
      .formulas = formulas,
      .instructions = kt_usable_instructions(
          nest->problem.target, is_of_halves(arena, &formulas) ? KT_FLOAT16 : KT_FLOAT32),
      .score_instructions =
          kt_gpu_instructions(arena, formulas.score) + 2 * kt_reads_of(arena, formulas.score).count,
      .result_instructions = kt_gpu_instructions(arena, formulas.result),
      .footprint = kt_gpu_footprint(nest)};
  kt_axis_group depth;
  find_groups(arena, a, &depth);
  for (int row = 0; row < KT_GPU_INSTRUCTIONS; row++) {
    if (a->instructions >> row & 1)
      a->sources[row] = sources_for(arena, a, &depth, &kt_gpu_instructions_table[row]);
  }
  offer_choices(a, choices);
  return a;
}

kt_gpu_attention_plan kt_gpu_attention_plan_of(const kt_gpu_attention *a, const int *values) {
  const kt_gpu_instruction *instruction =
      &kt_gpu_instructions_table[values[KT_ATTENTION_INSTRUCTION]];
  int queries = values[KT_OWN_QUERIES] * values[KT_QUERY_WARPS],
      keys = values[KT_OWN_KEYS] * values[KT_KEY_WARPS];
  int depth = (int)kt_round_up(a->formulas.depth, 2L * kt_chunk_elements(instruction));
  int width = (int)kt_round_up(a->formulas.width, KT_LEAST_TILE),
      sharing = KT_WARP * values[KT_QUERY_WARPS];
  kt_gpu_attention_plan plan = {.instruction = instruction,
                                .stages_weights = instruction->element != KT_FLOAT16,
                                .threads = sharing * values[KT_KEY_WARPS],
                                .outputs = values[KT_OWN_QUERIES] * width / KT_WARP,
                                .blocks =
                                    a->heads.points * kt_ceil_quotient(a->queries.points, queries)};
  plan.exchanged =
      (int64_t)(plan.threads - sharing) * (plan.outputs + 2 * values[KT_OWN_QUERIES] / KT_GROUP);
  const int sides[] = {queries, keys, width, queries}, depths[] = {depth, depth, keys, keys};
  for (int i = 0; i < KT_ATTENTION_TILES; i++) {
    plan.tiles[i] =
        (kt_tile_plan){.source = &a->sources[values[KT_ATTENTION_INSTRUCTION]][i],
                       .side = sides[i],
                       .depth = depths[i],
                       .threads = plan.threads,
                       .shared = values[KT_ATTENTION_SHARED],
                       .copies = values[KT_ATTENTION_COPIES],
                       .stages = i == KT_KEYS || i == KT_VALUES ? values[KT_ATTENTION_STAGES] : 1};
  }
  return plan;
}

static int64_t shared_bytes(const kt_gpu_attention *a, const kt_gpu_attention_plan *plan) {
  int64_t bytes =
      kt_round_up(4 * plan->exchanged, 64) +
      4 * kt_team_elements(a->formulas.problem->target, KT_ROW_TEAM, 1, plan->threads, 1);
  for (int i = 0; i < KT_WEIGHTS_TILE + plan->stages_weights; i++)
    bytes += kt_round_up(kt_tile_bytes(&plan->tiles[i]), 64);
  return bytes;
}

static void legalize_shape(const kt_gpu_attention *a, int *values) {
  const kt_target *target = a->formulas.problem->target;
  int room = kt_within(kt_gpu_block_limit(target) / KT_WARP, MOST_WARPS);
  int row = values[KT_ATTENTION_INSTRUCTION] =
      kt_legalize_gpu_instruction(a->instructions, values[KT_ATTENTION_INSTRUCTION]);
  const int64_t counts[] = {a->queries.bound, a->keys.bound};
  const int64_t most[] = {a->formulas.width > MOST_WIDTH / 2 ? KT_LEAST_TILE : MOST_QUERIES,
                          MOST_KEYS};
  for (int i = 0; i < 2; i++) {
    int *own = &values[KT_OWN_QUERIES + i], *warps = &values[KT_QUERY_WARPS + i];
    *own =
        KT_LEAST_TILE * kt_within(*own / KT_LEAST_TILE,
                                  kt_ceil_quotient(kt_lesser(most[i], counts[i]), KT_LEAST_TILE));
    /* Warps that have nothing to multiply still help to stage the tiles. */
    *warps = kt_within(*warps,
                       kt_lesser(room, kt_greater(i ? 1 : 4, kt_ceil_quotient(counts[i], *own))));
    room /= *warps;
  }
  if (!kt_gpu_instructions_table[row].shape) values[KT_ATTENTION_FRAGMENTS] = KT_BY_WORDS;
  if (!kt_has_asynchronous_copies(target)) values[KT_ATTENTION_COPIES] = KT_COPIES_BY_REGISTERS;
  int64_t tiles =
      kt_ceil_quotient(a->keys.bound, (int64_t)values[KT_OWN_KEYS] * values[KT_KEY_WARPS]);
  values[KT_ATTENTION_STAGES] = kt_within(
      values[KT_ATTENTION_STAGES],
      kt_lesser(tiles, values[KT_ATTENTION_COPIES] == KT_ASYNCHRONOUS_COPIES ? MOST_STAGES : 2));
}

static bool has_too_many_rounds(const kt_gpu_attention_plan *plan) {
  for (int i = 0; i < KT_WEIGHTS_TILE; i++) {
    if (kt_tile_rounds(&plan->tiles[i]) > KT_MOST_TILE_ROUNDS) return true;
  }
  return false;
}

/* Sheds shared memory in this order. False if there is none to shed. */
static bool shrink(int *values) {
  const int order[][2] = {{KT_ATTENTION_STAGES, 2}, {KT_OWN_KEYS, KT_LEAST_TILE},
                          {KT_KEY_WARPS, 1},        {KT_OWN_QUERIES, KT_LEAST_TILE},
                          {KT_ATTENTION_STAGES, 1}, {KT_QUERY_WARPS, 1}};
  for (int i = 0; i < KT_COUNT(order); i++) {
    int *value = &values[order[i][0]];
    if (*value <= order[i][1]) continue;
    *value = (int)kt_greater(order[i][1], *value / 2);
    return true;
  }
  return false;
}

static bool legalize(const void *analysis, int *values) {
  const kt_gpu_attention *a = analysis;
  const kt_target *target = a->formulas.problem->target;
  for (int attempt = 0; attempt < 4 * KT_ATTENTION_KNOBS; attempt++) {
    legalize_shape(a, values);
    kt_gpu_attention_plan plan = kt_gpu_attention_plan_of(a, values);
    bool fits = shared_bytes(a, &plan) <= target->most_shared_bytes;
    if (fits && !has_too_many_rounds(&plan)) return plan.threads <= kt_gpu_block_limit(target);
    if (fits && values[KT_OWN_KEYS] == KT_LEAST_TILE && values[KT_OWN_QUERIES] == KT_LEAST_TILE) {
      values[KT_QUERY_WARPS] *= 2, values[KT_KEY_WARPS] = (int)kt_greater(values[KT_KEY_WARPS], 2);
    } else if (fits) {
      values[values[KT_OWN_KEYS] > KT_LEAST_TILE ? KT_OWN_KEYS : KT_OWN_QUERIES] /= 2;
    } else if (!shrink(values)) {
      return false;
    }
  }
  return false;
}

static kt_gpu_work work_of(const kt_gpu_attention *a, const int *values) {
  const kt_target *target = a->formulas.problem->target;
  kt_gpu_attention_plan plan = kt_gpu_attention_plan_of(a, values);
  int queries = values[KT_OWN_QUERIES], keys = values[KT_OWN_KEYS],
      scores = queries * keys / KT_WARP;
  int depth = plan.tiles[KT_KEYS].depth, width = plan.tiles[KT_VALUES].side,
      rows = queries / KT_GROUP;
  double tiles = ceil((double)a->keys.points / plan.tiles[KT_KEYS].side);
  kt_gpu_work work = {
      .blocks = plan.blocks,
      .threads = plan.threads,
      .registers =
          40 + scores + plan.outputs * (plan.stages_weights ? 2 : 1) +
          (plan.stages_weights ? 0 : queries * depth / 64) +
          kt_fragment_registers(plan.instruction, queries, (int)kt_greater(keys, width)) / 2,
      .instructions =
          tiles * (scores * (8 + a->score_instructions) + plan.outputs + 16 * rows + 12),
      .memory_bytes = a->footprint};
  kt_add_product_work(plan.instruction, values[KT_ATTENTION_FRAGMENTS], queries, keys,
                      tiles * depth, &work);
  kt_add_product_work(plan.instruction, values[KT_ATTENTION_FRAGMENTS], queries, width,
                      tiles * keys, &work);
  for (int i = 0; i < KT_WEIGHTS_TILE; i++)
    kt_add_staging_work(&plan.tiles[i], i == KT_QUERIES ? 1 : tiles, &work);
  work.shared_bytes = shared_bytes(a, &plan);
  work.waits =
      1 +
      kt_pipeline_waits(&plan.tiles[KT_KEYS], tiles, kt_gpu_hidden_waits(target, &work) / tiles) +
      tiles * (0.3 + kt_team_waits(target, KT_ROW_TEAM, 1, plan.threads)) +
      (plan.exchanged ? 0.4 : 0);
  work.instructions +=
      60 + plan.outputs * (2 + a->result_instructions + 2.5 * (values[KT_KEY_WARPS] - 1));
  return work;
}

static double estimate(const void *analysis, const int *values) {
  const kt_target *target = ((const kt_gpu_attention *)analysis)->formulas.problem->target;
  kt_gpu_work work = work_of(analysis, values);
  return kt_gpu_seconds(target, &work) * kt_gpu_spilling(target, work.threads, work.registers);
}

static void features(const void *analysis, const int *values, float *out) {
  kt_gpu_work work = work_of(analysis, values);
  const double all[] = {work.registers, (double)work.blocks, work.threads,
                        (double)work.shared_bytes, work.cache_bytes};
  for (int i = 0; i < KT_COUNT(all); i++) out[i] = (float)all[i];
}

const kt_template kt_gpu_attention_template = {.name = "attention",
                                               .version = 1,
                                               .knobs = knobs,
                                               .knob_count = KT_ATTENTION_KNOBS,
                                               .leading_knobs = KT_ATTENTION_STAGES,
                                               .analyze = analyze_block,
                                               .legalize = legalize,
                                               .estimate = estimate,
                                               .features = features,
                                               .build = kt_gpu_build_attention,
                                               .serves_ranges = true,
                                               .serves_blocks = true};
