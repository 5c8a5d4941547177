/* Any reduction with too few outputs to occupy a GPU, or one that runs along memory. A team of
 * threads shares each output, and the reduction may be split across blocks as well.
 *
 *   block (part, a few outputs), thread (output, member):
 *     for every team-th point of the part: total = reduce(total, term)
 *     the team halves its totals in shared memory until one is left, and stores the result
 *
 * `neighbours` says whether adjacent threads, and so a warp's reads, run along the reduction or
 * across outputs. A vector's lanes run the same way. */
#include <math.h>

#include "schedules/gpu/common.h"

enum { TEAM, OUTPUTS, NEIGHBOURS, VECTOR, SPLIT, UNROLL };
enum { MEMBERS_ADJACENT, OUTPUTS_ADJACENT };
static const char *const neighbour_words[] = {"members", "outputs", NULL};
static const kt_knob knobs[] = {{"team"},   {"outputs"}, {"neighbours", neighbour_words},
                                {"vector"}, {"split"},   {"unroll"}};

enum { MOST_THREADS = 512, MOST_UNROLL = 8, LEAST_POINTS = 16 };
enum { MOST_TEAM_ADDITIONS = 12 }; /* nine halvings, and four lanes */

typedef struct analysis {
  const kt_nest *nest;
  kt_axis_group runs[2]; /* by the value of `neighbours`: the reduction, and the outputs */
  int read_count;
  int64_t (*strides)[2]; /* of each read along the end of each run */
  double term_instructions, result_instructions, footprint;
} analysis;

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_axis_group reduction = kt_axis_group_of(nest, nest->spatial_count, nest->axis_count),
                outputs = kt_axis_group_of(nest, 0, nest->spatial_count);
  if (!nest->reducer || reduction.points < LEAST_POINTS) return NULL;
  analysis *s = KT_NEW(arena, analysis, 1);
  kt_expr_list reads = kt_reads_of(arena, nest->term);
  *s = (analysis){.nest = nest,
                  .runs = {reduction, outputs},
                  .read_count = reads.count,
                  .strides = kt_allocate(arena, (size_t)reads.count, sizeof *s->strides),
                  .term_instructions = kt_gpu_instructions(arena, nest->term) +
                                       !kt_nest_is_product(nest) + !kt_is(nest->guard, true),
                  .result_instructions = kt_gpu_instructions(arena, nest->result),
                  .footprint = kt_gpu_footprint(nest)};
  for (int way = 0; way < 2; way++) {
    for (int i = 0; i < reads.count; i++)
      s->strides[i][way] = kt_gpu_stride(arena, reads.items[i], kt_last_axis(&s->runs[way]));
    kt_offer(&choices[NEIGHBOURS], way);
    kt_offer_powers(&choices[VECTOR], kt_vector_for(4, kt_last_extent(&s->runs[way])));
  }
  kt_offer_powers(&choices[TEAM], kt_lesser(MOST_THREADS, reduction.points));
  kt_offer_powers(&choices[OUTPUTS], kt_lesser(128, outputs.points));
  kt_offer_powers(&choices[SPLIT], kt_lesser(kt_most_parts(nest), reduction.points / 256));
  kt_offer_powers(&choices[UNROLL], MOST_UNROLL);
  return s;
}

/* The lanes along run `way`, and the vectors in it. */
static int width_of(const int *values, int way) {
  return values[NEIGHBOURS] == way ? values[VECTOR] : 1;
}

static int64_t vectors_of(const analysis *s, const int *values, int way) {
  return s->runs[way].points / width_of(values, way);
}

static int64_t rounds_of(const analysis *s, const int *values) {
  return kt_ceil_quotient(vectors_of(s, values, MEMBERS_ADJACENT),
                          (int64_t)values[TEAM] * values[SPLIT]);
}

static int64_t groups_of(const analysis *s, const int *values) {
  return kt_ceil_quotient(vectors_of(s, values, OUTPUTS_ADJACENT), values[OUTPUTS]);
}

static int64_t total_bytes(const analysis *s, const int *values) {
  return (int64_t)kt_dtype_size(s->nest->identity->type) * values[VECTOR];
}

static bool legalize(const void *facts, int *values) {
  const analysis *s = facts;
  const kt_target *target = s->nest->problem.target;
  values[VECTOR] = kt_vector_for(values[VECTOR], kt_last_extent(&s->runs[values[NEIGHBOURS]]));
  int limit =
      kt_within(kt_lesser(MOST_THREADS, target->device.shared_bytes / total_bytes(s, values)),
                kt_gpu_block_limit(target));
  int64_t vectors = vectors_of(s, values, MEMBERS_ADJACENT);
  values[TEAM] = kt_power_up_to(kt_within(values[TEAM], kt_lesser(limit, kt_power_from(vectors))));
  values[OUTPUTS] = kt_within(
      values[OUTPUTS], kt_lesser(limit / values[TEAM], vectors_of(s, values, OUTPUTS_ADJACENT)));
  values[SPLIT] = kt_within(values[SPLIT], kt_most_parts(s->nest));
  values[SPLIT] = (int)kt_ceil_quotient(vectors, rounds_of(s, values) * values[TEAM]);
  values[UNROLL] = kt_within(values[UNROLL], kt_lesser(MOST_UNROLL, rounds_of(s, values)));
  return true;
}

static double estimate(const void *facts, const int *values) {
  const analysis *s = facts;
  int way = values[NEIGHBOURS], threads = values[TEAM] * values[OUTPUTS];
  double width = values[VECTOR], rounds = (double)rounds_of(s, values),
         halvings = log2(values[TEAM]);
  double adjacent = fmin(KT_WARP, values[way == MEMBERS_ADJACENT ? TEAM : OUTPUTS]),
         apart = fmin(KT_WARP, threads) / adjacent;
  double loads = 0, lines = 0; /* in a round */
  for (int i = 0; i < s->read_count; i++) {
    const int64_t *strides = s->strides[i];
    loads += strides[way] > 1 ? width : 1;
    lines += (strides[way] ? kt_gpu_lines(adjacent * width, strides[way]) : 1) *
             kt_gpu_lines(apart, strides[!way]);
  }
  double indexing = 3 + 6 * (s->runs[MEMBERS_ADJACENT].count - 1) + 4.0 / values[UNROLL];
  double registers = 32 + 2 * width * s->read_count * values[UNROLL];
  kt_gpu_work work = {.blocks = groups_of(s, values) * values[SPLIT],
                      .shared_bytes = threads * total_bytes(s, values),
                      .threads = threads,
                      .registers = (int)fmin(registers, 128),
                      .instructions =
                          30 + rounds * (indexing + 2 * loads + width * s->term_instructions) +
                          10 * halvings + s->result_instructions,
                      .waits = 1 + rounds / values[UNROLL] + 0.15 * halvings,
                      .accesses = rounds * lines + 3 * width,
                      .cache_bytes = 4 * rounds * width * threads,
                      .memory_bytes = s->footprint};
  return kt_gpu_seconds(s->nest->problem.target, &work) * fmax(1, registers / 96) +
         kt_joining_seconds(s->nest, values[SPLIT]);
}

static void fold_part(kt_builder *b, const analysis *s, const int *values, const kt_expr *part,
                      const kt_expr *member, kt_point point, const kt_expr *total) {
  int64_t rounds = rounds_of(s, values);
  kt_sum_loops loops = {.count = 1,
                        .extents = &rounds,
                        .unrolled = 1,
                        .unroll_request = values[UNROLL],
                        .later = MOST_TEAM_ADDITIONS + kt_joining_additions(values[SPLIT])};
  kt_sum sum = {.b = b, .plan = kt_plan_summation(s->nest, &loops), .totals = &total, .count = 1};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_blocks(&sum, 0, rounds);
  const kt_expr *round = kt_for_span(b, block.rounds);
  kt_unroll(b, values[UNROLL]);
  const kt_expr *vector =
      kt_step(b->pool, kt_step(b->pool, part, rounds, round), values[TEAM], member);
  /* A member past the end reads the last point again rather than branching, so rounds overlap. */
  const kt_axis_group *reduction = &s->runs[MEMBERS_ADJACENT];
  kt_locate(b, reduction,
            kt_spread_within(b, vector, width_of(values, MEMBERS_ADJACENT), reduction->points),
            &point);
  const kt_expr *is_due = kt_below(b, vector, vectors_of(s, values, MEMBERS_ADJACENT));
  kt_assign(b, total, kt_select(b->pool, is_due, kt_fold_term(b, s->nest, &point, total), total));
  kt_end(b);
  kt_end_blocks(&block);
  kt_end_sum(&sum);
}

/* Returns what is, in the first member, the reduction of the whole team's totals. */
static const kt_expr *join_team(kt_builder *b, const analysis *s, const int *values,
                                const kt_expr *member, const kt_expr *total) {
  int width = values[VECTOR], lanes_to_join = width_of(values, MEMBERS_ADJACENT);
  if (values[TEAM] == 1 && lanes_to_join == 1) return total;
  kt_pool *pool = b->pool;
  kt_op reduce = kt_reducer_op(s->nest->reducer);
  int shared = kt_add_scratch(b, KT_SHARED, total->type, (int64_t)b->kernel->block_threads * width);
  int64_t next_member =
      (int64_t)width * (values[NEIGHBOURS] == MEMBERS_ADJACENT ? 1 : values[OUTPUTS]);
  const kt_expr *own = kt_spread(b, b->kernel->thread, width);
  kt_store(b, shared, own, total);
  for (int half = values[TEAM] / 2; half > 0; half /= 2) {
    kt_barrier(b);
    kt_if(b, kt_below(b, member, half));
    const kt_expr *other = kt_read(b, shared, kt_offset(pool, own, half * next_member), NULL);
    kt_store(b, shared, own, kt_binary(pool, reduce, kt_read(b, shared, own, NULL), other));
    kt_end(b);
  }
  if (lanes_to_join == 1) return kt_read(b, shared, own, NULL);
  const kt_expr *first = kt_scale(pool, b->kernel->thread, width),
                *joined = kt_read(b, shared, first, NULL);
  for (int lane = 1; lane < width; lane++) {
    joined =
        kt_binary(pool, reduce, joined, kt_read(b, shared, kt_offset(pool, first, lane), NULL));
  }
  return joined;
}

static void build(kt_builder *b, const void *facts, const int *values) {
  const analysis *s = facts;
  kt_pool *pool = b->pool;
  kt_split split = kt_begin_split(b, s->nest, values[SPLIT]);
  int64_t groups = groups_of(s, values);
  const kt_kernel *kernel =
      kt_begin_kernel(b, groups * values[SPLIT], values[TEAM] * values[OUTPUTS], values[VECTOR]);
  bool by_members = values[NEIGHBOURS] == MEMBERS_ADJACENT;
  const kt_expr *near = kt_remainder(pool, kernel->thread, values[by_members ? TEAM : OUTPUTS]);
  const kt_expr *far = kt_quotient(pool, kernel->thread, values[by_members ? TEAM : OUTPUTS]);
  const kt_expr *member = by_members ? near : far, *part = kt_quotient(pool, kernel->task, groups);
  const kt_expr *output = kt_step(pool, kt_remainder(pool, kernel->task, groups), values[OUTPUTS],
                                  by_members ? far : near);

  kt_point point = {0};
  const kt_axis_group *outputs = &s->runs[OUTPUTS_ADJACENT];
  kt_locate(b, outputs,
            kt_spread_within(b, output, width_of(values, OUTPUTS_ADJACENT), outputs->points),
            &point);
  const kt_expr *total = kt_local(b, kt_at_point(b, s->nest->identity, &point), true);
  fold_part(b, s, values, part, member, point, total);
  total = join_team(b, s, values, member, total);
  kt_if(b, kt_and(pool, kt_below(b, member, 1),
                  kt_below(b, output, vectors_of(s, values, OUTPUTS_ADJACENT))));
  kt_store_part(b, &split, part, &point, total);
  kt_end(b);
  kt_join_parts(b, &split);
}

const kt_template kt_gpu_cooperative_template = {.name = "cooperative",
                                                 .version = 1,
                                                 .knobs = knobs,
                                                 .knob_count = KT_COUNT(knobs),
                                                 .leading_knobs = 5,
                                                 .analyze = analyze_nest,
                                                 .legalize = legalize,
                                                 .estimate = estimate,
                                                 .build = build};
