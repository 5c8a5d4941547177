/* Any nest without a reduction. Neighbouring threads store neighbouring vectors:
 *
 *   block, thread:
 *     for item: output[(block * items + item) * threads + thread] = result */
#include "schedules/gpu/common.h"

enum { THREADS, VECTOR, ITEMS };
static const kt_knob knobs[] = {{"threads"}, {"vector"}, {"items"}};

enum { MOST_ITEMS = 256, MOST_REGISTERS = 128 };

typedef struct analysis {
  const kt_nest *nest;
  kt_axis_group outputs;
  int reads, strided_reads; /* the second are those that a vector must gather */
  double instructions, footprint;
} analysis;

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  if (nest->reducer) return NULL;
  analysis *s = KT_NEW(arena, analysis, 1);
  kt_expr_list reads = kt_reads_of(arena, nest->result);
  *s = (analysis){.nest = nest,
                  .outputs = kt_axis_group_of(nest, 0, nest->spatial_count),
                  .reads = reads.count,
                  .instructions = kt_gpu_instructions(arena, nest->result),
                  .footprint = kt_gpu_footprint(nest)};
  for (int i = 0; i < reads.count; i++) {
    s->strided_reads += kt_gpu_stride(arena, reads.items[i], kt_last_axis(&s->outputs)) > 1;
  }
  kt_offer_powers(&choices[THREADS], kt_lesser(512, kt_power_from(s->outputs.points)));
  kt_offer_powers(&choices[VECTOR], kt_vector_for(4, kt_last_extent(&s->outputs)));
  kt_offer_powers(&choices[ITEMS], kt_lesser(MOST_ITEMS, s->outputs.points));
  return s;
}

static int registers(const analysis *s, const int *values) {
  return (int)kt_lesser(24 + (s->reads + 1) * values[VECTOR] * 2, MOST_REGISTERS);
}

static bool legalize(const void *facts, int *values) {
  const analysis *s = facts;
  values[VECTOR] = kt_vector_for(values[VECTOR], kt_last_extent(&s->outputs));
  int64_t vectors = s->outputs.bound / values[VECTOR];
  int limit =
      kt_within(KT_BLOCK_REGISTERS / MOST_REGISTERS, kt_gpu_block_limit(s->nest->problem.target));
  values[THREADS] = kt_within(values[THREADS], kt_lesser(limit, kt_power_from(vectors)));
  values[ITEMS] =
      kt_within(values[ITEMS], kt_lesser(MOST_ITEMS, kt_ceil_quotient(vectors, values[THREADS])));
  return true;
}

static int64_t blocks_of(const analysis *s, const int *values) {
  return kt_ceil_quotient(s->outputs.points,
                          (int64_t)values[VECTOR] * values[THREADS] * values[ITEMS]);
}

static double estimate(const void *facts, const int *values) {
  const analysis *s = facts;
  double width = values[VECTOR], items = values[ITEMS], streams = s->reads - s->strided_reads + 1;
  kt_gpu_work work = {.blocks = blocks_of(s, values),
                      .shared_bytes = 0,
                      .threads = values[THREADS],
                      .registers = registers(s, values),
                      .instructions =
                          10 + items * (4 * s->outputs.count + 3 * streams +
                                        width * (s->instructions + 3 * s->strided_reads)),
                      .waits = items,
                      .accesses = items * width * (streams + 8 * s->strided_reads),
                      .cache_bytes = 4 * items * width * values[THREADS] * (s->reads + 1),
                      .memory_bytes = s->footprint};
  return kt_gpu_seconds(s->nest->problem.target, &work);
}

static void build(kt_builder *b, const void *facts, const int *values) {
  const analysis *s = facts;
  const kt_expr *vectors = kt_group_vectors(b->pool, &s->outputs, values[VECTOR]);
  const kt_expr *block =
      kt_begin_blocks(b, kt_parts_of(b->pool, vectors, (int64_t)values[THREADS] * values[ITEMS]),
                      blocks_of(s, values), values[THREADS], values[VECTOR]);
  const kt_expr *item = kt_for_range(b, 0, values[ITEMS]);
  kt_unroll(b, 1);
  const kt_expr *vector = kt_step(b->pool, kt_step(b->pool, block, values[ITEMS], item),
                                  values[THREADS], b->kernel->thread);
  kt_if(b, kt_less(b, vector, vectors));
  kt_point point = {0};
  kt_locate_vector(b, &s->outputs, vector, values[VECTOR], &point);
  kt_store_result(b, s->nest, &point, NULL);
  kt_end(b);
  kt_end(b);
}

static void features(const void *given, const int *values, float *out) {
  (void)given;
  out[0] = (float)(values[VECTOR] * values[ITEMS]);
}

const kt_template kt_gpu_elementwise_template = {.name = "elementwise",
                                                 .version = 1,
                                                 .knobs = knobs,
                                                 .knob_count = KT_COUNT(knobs),
                                                 .leading_knobs = 3,
                                                 .analyze = analyze_nest,
                                                 .legalize = legalize,
                                                 .estimate = estimate,
                                                 .features = features,
                                                 .build = build,
                                                 .serves_ranges = true};
