/* The contraction's space: which nests it suits, its legal knobs, and its estimate. */
#include "schedules/gpu/contraction.h"

#include <math.h>
#include <string.h>

static const char *const staging_words[] = {"early", "double", "single", "none", NULL};
static const char *const weight_words[] = {"packed", "given", NULL};
static const char *const order_words[] = {"rows", "columns", NULL};
static const char *const warp_words[] = {"line", "patch", NULL};
static const kt_knob knobs[KT_CONTRACTION_KNOBS] = {
    {"rows"},
    {"columns"},
    {"row_threads"},
    {"column_threads"},
    {"split"},
    {"vector"},
    {"depth"},
    {"staging", staging_words},
    {"padding"},
    {"unroll"},
    {"weights", weight_words},
    {"order", order_words},
    {"warp", warp_words},
    {"registers"},
    {"join", kt_join_words, .is_added = true},
};

enum { MOST_DEPTH = 64, MOST_PADDING = 8, MOST_SIDE_THREADS = 256, MOST_UNROLLED_PRODUCTS = 2048 };

/* With these, a core holds 16 warps or 12. */
static const int register_caps[] = {128, 168};

static void offer_choices(const kt_gpu_contraction *c, kt_knob_values *choices) {
  for (int side = 0; side < 2; side++) {
    int64_t points = c->sides[side].run.points;
    kt_offer_powers(&choices[KT_THREAD_TILE + side], kt_lesser(16, kt_power_from(points)));
    kt_offer(&choices[KT_THREAD_TILE + side], kt_divisor_up_to(points, 7));
    kt_offer_powers(&choices[KT_BLOCK_THREADS + side],
                    kt_lesser(side == KT_ROWS ? 32 : 64, points));
    kt_offer(&choices[KT_ORDER], side);
  }
  kt_offer_powers(&choices[KT_SPLIT],
                  kt_lesser(kt_lesser(32, kt_most_parts(c->nest)), c->depth.points / 32));
  kt_offer_powers(&choices[KT_VECTOR], kt_lesser(4, c->sides[KT_COLUMNS].run.points));
  for (int depth = 4; depth <= MOST_DEPTH; depth *= 2)
    kt_offer(&choices[KT_DEPTH], kt_lesser(depth, c->depth.points));
  kt_offer(&choices[KT_DEPTH], kt_divisor_up_to(c->depth.points, 32));
  for (int staging = 0; staging_words[staging]; staging++) kt_offer(&choices[KT_STAGING], staging);
  kt_offer(&choices[KT_PADDING], 0);
  kt_offer(&choices[KT_PADDING], 4);
  kt_offer_powers(&choices[KT_UNROLL], 32);
  kt_offer(&choices[KT_WEIGHTS], KT_PACKED_WEIGHTS);
  if (c->sides[0].can_pack || c->sides[1].can_pack)
    kt_offer(&choices[KT_WEIGHTS], KT_GIVEN_WEIGHTS);
  for (int shape = 0; warp_words[shape]; shape++) kt_offer(&choices[KT_WARP_SHAPE], shape);
  const kt_target *target = c->nest->problem.target;
  kt_offer_joins(target, &choices[KT_JOIN]);
  kt_offer(&choices[KT_REGISTERS], target->registers);
  for (int i = 0; kt_gpu_can_cap_registers(target) && i < KT_COUNT(register_caps); i++) {
    kt_offer(&choices[KT_REGISTERS], register_caps[i]);
  }
}

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_gpu_contraction *c =
      kt_nest_is_product(nest) ? kt_gpu_find_contraction(arena, nest) : NULL;
  if (!c) return NULL;
  offer_choices(c, choices);
  return c;
}

kt_gpu_tiling kt_gpu_tiling_of(const kt_gpu_contraction *c, const int *values, int side) {
  const kt_gpu_side *s = &c->sides[side];
  kt_gpu_tiling t = {.tile = values[KT_THREAD_TILE + side],
                     .threads = values[KT_BLOCK_THREADS + side]};
  int vector = values[KT_VECTOR];
  t.block_tile = t.tile * t.threads;
  t.tiles = kt_ceil_quotient(s->run.points, t.block_tile);
  t.group = t.tile % vector ? 1 : vector;
  t.is_packed = s->can_pack && values[KT_WEIGHTS] == KT_PACKED_WEIGHTS;
  t.copies_along_depth =
      !t.is_packed && (s->run.count == 0 ||
                       (s->depth_stride == 1 && s->stride != 1 && kt_last_extent(&c->depth) >= 4) ||
                       s->stride > 32);
  bool has_vectors =
      t.copies_along_depth
          ? s->depth_stride == 1 && values[KT_DEPTH] % vector == 0 &&
                kt_last_extent(&c->depth) % vector == 0
          : t.block_tile % vector == 0 &&
                (t.is_packed || (s->stride == 1 && kt_last_extent(&s->run) % vector == 0));
  t.width = has_vectors ? vector : 1;
  t.vectors = t.block_tile * values[KT_DEPTH] / t.width;
  t.rounds = (int)kt_ceil_quotient(t.vectors, (int64_t)values[KT_BLOCK_THREADS] *
                                                  values[KT_BLOCK_THREADS + 1]);
  t.pitch = t.block_tile + (t.copies_along_depth ? values[KT_PADDING] : 0);
  return t;
}

int64_t kt_gpu_k_tiles_of(const kt_gpu_contraction *c, const int *values) {
  return kt_ceil_quotient(c->depth.points, (int64_t)values[KT_DEPTH] * values[KT_SPLIT]);
}

kt_summation kt_gpu_summation_of(const kt_gpu_contraction *c, const int *values) {
  int64_t k_tiles = kt_gpu_k_tiles_of(c, values);
  return kt_plan_summation(c->nest,
                           &(kt_sum_loops){.count = 1,
                                           .extents = &k_tiles,
                                           .unrolled = values[KT_DEPTH],
                                           .later = kt_joining_additions(values[KT_SPLIT])});
}

int kt_gpu_buffers_of(int staging) {
  return staging == KT_NO_STAGING ? 0 : staging == KT_SINGLE_STAGING ? 1 : 2;
}

static int64_t shared_bytes(const int *values, const kt_gpu_tiling t[2]) {
  int buffers = kt_gpu_buffers_of(values[KT_STAGING]);
  int64_t bytes = 0;
  for (int side = 0; side < 2; side++)
    bytes += kt_round_up(4L * buffers * values[KT_DEPTH] * t[side].pitch, 64);
  return bytes;
}

static int registers(const int *values, const kt_gpu_tiling t[2]) {
  int count = 28 + t[0].tile * t[1].tile;
  for (int side = 0; side < 2; side++) {
    bool is_staged = values[KT_STAGING] != KT_NO_STAGING;
    count += is_staged
                 ? t[side].tile + kt_within(t[side].rounds, KT_MOST_ROUNDS) * (t[side].width + 3)
                 : 3 * t[side].tile;
  }
  return count;
}

static void legalize_tiles(const kt_gpu_contraction *c, int *values) {
  int *tile = &values[KT_THREAD_TILE], *threads = &values[KT_BLOCK_THREADS];
  for (int side = 0; side < 2; side++) {
    tile[side] = kt_within(
        tile[side], kt_lesser(KT_MOST_THREAD_TILE, kt_power_from(c->sides[side].run.points)));
  }
  values[KT_VECTOR] = kt_vector_for(values[KT_VECTOR], tile[KT_COLUMNS]);
  tile[KT_ROWS] = kt_within(tile[KT_ROWS], KT_MOST_TOTALS / tile[KT_COLUMNS]);
  for (int side = 0; side < 2; side++) {
    int64_t needed = kt_power_from(kt_ceil_quotient(c->sides[side].run.points, tile[side]));
    threads[side] = kt_within(threads[side], kt_lesser(MOST_SIDE_THREADS, needed));
  }
}

/* One move towards the device's limits. Every move lowers a number or simplifies the staging. */
static void approach_limits(const kt_gpu_contraction *c, int *values) {
  const kt_target *target = c->nest->problem.target;
  kt_gpu_tiling t[] = {kt_gpu_tiling_of(c, values, 0), kt_gpu_tiling_of(c, values, 1)};
  int *threads = &values[KT_BLOCK_THREADS], all = threads[0] * threads[1];
  bool fits_registers =
      kt_round_up(all, 4L * KT_WARP) * kt_lesser(registers(values, t), target->registers) <=
      KT_BLOCK_REGISTERS;
  if (all > kt_gpu_block_limit(target) || !fits_registers) {
    threads[threads[1] > threads[0]] /= 2;
  } else if (kt_gpu_buffers_of(values[KT_STAGING]) == 2 &&
             (kt_greater(t[0].rounds, t[1].rounds) > KT_MOST_ROUNDS ||
              kt_gpu_k_tiles_of(c, values) < 2)) {
    values[KT_STAGING] = KT_SINGLE_STAGING;
  } else if (shared_bytes(values, t) > target->device.shared_bytes) {
    if (values[KT_DEPTH] == 1) values[KT_STAGING]++;
    values[KT_DEPTH] = kt_within(values[KT_DEPTH] / 2, MOST_DEPTH);
  }
}

/* A register cap is kept only where the kernel may come near it, and can hope to live within it. */
static int legalize_register_cap(const kt_target *target, int wanted, int needed, int threads) {
  for (int i = 0; kt_gpu_can_cap_registers(target) && i < KT_COUNT(register_caps); i++) {
    bool binds = needed <= register_caps[i] && 3 * needed > 2 * register_caps[i];
    if (wanted == register_caps[i] && binds && kt_gpu_resident_blocks(threads, wanted) > 1)
      return wanted;
  }
  return target->registers;
}

static bool legalize(const void *analysis, int *values) {
  const kt_gpu_contraction *c = analysis;
  legalize_tiles(c, values);
  if (!c->sides[0].can_pack && !c->sides[1].can_pack) values[KT_WEIGHTS] = KT_PACKED_WEIGHTS;
  values[KT_DEPTH] = kt_within(values[KT_DEPTH], kt_lesser(MOST_DEPTH, c->depth.points));
  values[KT_PADDING] =
      (int)kt_lesser(values[KT_PADDING], MOST_PADDING) / values[KT_VECTOR] * values[KT_VECTOR];
  values[KT_SPLIT] = kt_within(values[KT_SPLIT], kt_most_parts(c->nest));
  int before[KT_CONTRACTION_KNOBS];
  do {
    memcpy(before, values, sizeof before);
    values[KT_SPLIT] =
        (int)kt_ceil_quotient(c->depth.points, kt_gpu_k_tiles_of(c, values) * values[KT_DEPTH]);
    approach_limits(c, values);
  } while (memcmp(before, values, sizeof before) != 0);

  kt_gpu_tiling t[] = {kt_gpu_tiling_of(c, values, 0), kt_gpu_tiling_of(c, values, 1)};
  values[KT_UNROLL] =
      kt_within(values[KT_UNROLL],
                kt_lesser(values[KT_DEPTH], MOST_UNROLLED_PRODUCTS / (t[0].tile * t[1].tile)));
  if (values[KT_STAGING] == KT_NO_STAGING || !(t[0].copies_along_depth || t[1].copies_along_depth))
    values[KT_PADDING] = 0;
  if (t[0].tiles == 1 || t[1].tiles == 1) values[KT_ORDER] = KT_ROWS;
  values[KT_JOIN] = kt_legalize_join(c->nest->problem.target, values[KT_JOIN], values[KT_SPLIT],
                                     c->batch.points * t[0].tiles * t[1].tiles);
  if (t[0].threads % KT_PATCH_ROWS || t[1].threads % KT_PATCH_COLUMNS)
    values[KT_WARP_SHAPE] = KT_WARP_LINE;
  values[KT_REGISTERS] = legalize_register_cap(c->nest->problem.target, values[KT_REGISTERS],
                                               registers(values, t), t[0].threads * t[1].threads);
  return true;
}

/* The cache lines that a warp touches when it reads `along_side` by `along_depth` elements. */
static double lines_of(const kt_gpu_side *side, const kt_gpu_tiling *t, double along_side,
                       double along_depth) {
  if (t->is_packed) return fmax(1, along_side * along_depth / 32);
  return kt_gpu_lines(along_side, side->stride) * kt_gpu_lines(along_depth, side->depth_stride);
}

/* Adds what one side of one k tile costs. */
static void add_k_tile(const kt_gpu_contraction *c, const int *values, int side,
                       const kt_gpu_tiling *t, kt_gpu_work *work) {
  const kt_gpu_side *s = &c->sides[side];
  bool is_patch = values[KT_WARP_SHAPE] == KT_WARP_PATCH;
  double depth = values[KT_DEPTH], columns_in_warp = fmin(is_patch ? KT_PATCH_COLUMNS : KT_WARP,
                                                          values[KT_BLOCK_THREADS + KT_COLUMNS]);
  double in_warp =
      side == KT_COLUMNS ? columns_in_warp : fmin(t->threads, KT_WARP / columns_in_warp);
  double indexing = t->is_packed ? 1 : 2 + 4 * (c->depth.count - 1) + 2 * s->conditions.count;
  double reads = depth * t->tile / t->group;
  if (values[KT_STAGING] == KT_NO_STAGING) {
    bool has_vectors = t->is_packed || (s->stride == 1 && side == KT_COLUMNS);
    if (!has_vectors) reads *= t->group;
    work->instructions += reads * (1 + indexing / 2) + depth * t->tile * s->instructions;
    work->accesses += reads * lines_of(s, t, in_warp * (has_vectors ? t->group : 1), 1);
  } else {
    double copied = KT_WARP * t->width,
           adjacent = fmin(copied, t->copies_along_depth ? depth : t->block_tile);
    double lines = t->copies_along_depth ? lines_of(s, t, copied / adjacent, adjacent)
                                         : lines_of(s, t, adjacent, copied / adjacent);
    double conflicts =
        !t->copies_along_depth ? 1 : fmax(1, adjacent / t->width / (t->pitch % 8 ? 2 : 1));
    work->instructions +=
        reads + t->rounds * (2 + indexing + t->width * (s->instructions + t->copies_along_depth));
    /* A vector read takes half the turns where neighbouring threads read the same one. */
    bool is_paired = is_patch || (side == KT_ROWS) == (columns_in_warp > 1);
    work->accesses += reads * fmax(1, t->group / (is_paired ? 2.0 : 1.0)) +
                      t->rounds * (lines + t->width * conflicts);
  }
  /* The second cache deals in sectors of 32 bytes. */
  work->cache_bytes += 4 * t->block_tile * (t->copies_along_depth ? fmax(depth, 8) : depth);
}

static double estimate(const void *analysis, const int *values) {
  const kt_gpu_contraction *c = analysis;
  kt_gpu_tiling t[] = {kt_gpu_tiling_of(c, values, 0), kt_gpu_tiling_of(c, values, 1)};
  int staging = values[KT_STAGING], totals = t[0].tile * t[1].tile, needed = registers(values, t);
  /* The totals of a long sum's earlier blocks. Fitting leaves them out: they are seldom touched, so
   * where they spill the schedule is slower, and no less legal. */
  if (kt_gpu_summation_of(c, values).loop >= 0) needed += totals;
  double depth = values[KT_DEPTH], k_tiles = (double)kt_gpu_k_tiles_of(c, values),
         batches = depth / values[KT_UNROLL];
  kt_gpu_work work = {.blocks = c->batch.points * t[0].tiles * t[1].tiles * values[KT_SPLIT],
                      .shared_bytes = shared_bytes(values, t),
                      .threads = t[0].threads * t[1].threads,
                      .registers = needed,
                      .instructions = depth * totals + 6 * batches + 10,
                      .memory_bytes = c->footprint};
  for (int side = 0; side < 2; side++) add_k_tile(c, values, side, &t[side], &work);
  /* A k tile's reads hide behind the one before it, as far as that takes long enough. */
  work.waits =
      staging == KT_NO_STAGING ? 0.3 * batches + 0.7 * fmax(1, depth / 8)
      : staging == KT_SINGLE_STAGING
          ? 0.2 + (double)kt_ceil_quotient(kt_greater(t[0].rounds, t[1].rounds), KT_MOST_ROUNDS)
          : (staging == KT_EARLY_STAGING ? 0.1 : 0.12) + fmax(0, 1 - work.instructions / 300);
  if (staging != KT_NO_STAGING) work.waits += 0.06 * batches;
  work.waits = work.waits * k_tiles + 3;
  work.instructions = work.instructions * k_tiles + 60 +
                      totals * (2 + c->result_instructions + 6.0 / values[KT_VECTOR]);
  work.accesses =
      work.accesses * k_tiles + totals * fmax(1, 32.0 / (t[1].threads * values[KT_VECTOR]));
  work.cache_bytes = work.cache_bytes * k_tiles + 4.0 * t[0].block_tile * t[1].block_tile;
  /* The count of registers is rough, so the default stays well clear of a spill, and leaves it to
   * measurement to pick a cap. */
  double spilling = fmax(1, needed / (0.62 * fmin(c->nest->problem.target->registers,
                                                  (double)KT_BLOCK_REGISTERS / work.threads)));
  if (values[KT_REGISTERS] < c->nest->problem.target->registers) spilling *= 1.005;
  return kt_gpu_seconds(c->nest->problem.target, &work) * spilling +
         kt_joining_seconds(c->nest, values[KT_SPLIT], values[KT_JOIN],
                            (int64_t)t[0].block_tile * t[1].block_tile, totals / values[KT_VECTOR]);
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[KT_THREAD_TILE + KT_ROWS] * values[KT_THREAD_TILE + KT_COLUMNS]);
}

const kt_template kt_gpu_contraction_template = {.name = "contraction",
                                                 .version = 1,
                                                 .knobs = knobs,
                                                 .knob_count = KT_CONTRACTION_KNOBS,
                                                 .leading_knobs = 3,
                                                 .analyze = analyze_nest,
                                                 .legalize = legalize,
                                                 .estimate = estimate,
                                                 .features = features,
                                                 .build = kt_gpu_build_contraction};
