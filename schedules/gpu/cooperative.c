/* Any reduction with too few outputs to occupy a GPU, or one that runs along memory. A team of
 * threads shares each output, and the reduction may be split across blocks as well.
 *
 *   block (part, a few outputs), thread (output, member):
 *     for every team-th run of points of the part: total = reduce(total, term)
 *     the team joins its totals, and its first member stores the result
 *
 * `neighbours` says whether adjacent threads, and so a warp's reads, run along the reduction or
 * across outputs. A vector's lanes run the same way. A run longer than 1 is written out, so
 * that its points share a word of packed weights, and their scale. */
#include <math.h>

#include "schedules/gpu/split.h"
#include "schedules/gpu/team.h"

enum { TEAM, OUTPUTS, NEIGHBOURS, VECTOR, SPLIT, UNROLL, JOIN, RUN };
enum { MEMBERS_ADJACENT, OUTPUTS_ADJACENT };
static const char *const neighbour_words[] = {"members", "outputs", NULL};
static const kt_knob knobs[] = {{"team"},
                                {"outputs"},
                                {"neighbours", neighbour_words},
                                {"vector"},
                                {"split"},
                                {"unroll"},
                                {"join", kt_join_words, .is_added = true},
                                {"run", .absent = 1, .is_added = true}};

enum { MOST_THREADS = 512, MOST_UNROLL = 8, MOST_RUN = 32, LEAST_POINTS = 16 };
enum { MOST_TEAM_ADDITIONS = 12 }; /* nine halvings, and four lanes */

typedef struct analysis {
  const kt_nest *nest;
  kt_axis_group runs[2]; /* by the value of `neighbours`: the reduction, and the outputs */
  int read_count;
  int longest_run;
  bool *is_shared;       /* whether each read stays put along the reduction's last axis */
  int64_t (*strides)[2]; /* of each read along the end of each run */
  double term_instructions, result_instructions, footprint;
} analysis;

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_axis_group reduction = kt_axis_group_of(nest, nest->spatial_count, nest->axis_count),
                outputs = kt_axis_group_of(nest, 0, nest->spatial_count);
  if (!nest->reducer || reduction.bound < LEAST_POINTS) return NULL;
  analysis *s = KT_NEW(arena, analysis, 1);
  kt_expr_list reads = kt_reads_of(arena, nest->term);
  *s = (analysis){.nest = nest,
                  .runs = {reduction, outputs},
                  .read_count = reads.count,
                  .longest_run = 1,
                  .is_shared = KT_NEW(arena, bool, reads.count),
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
  for (int i = 0; i < reads.count && reduction.count > 1 && !kt_is_ranged(&reduction); i++) {
    s->is_shared[i] = !kt_uses(reads.items[i], kt_last_axis(&reduction));
    if (s->is_shared[i])
      s->longest_run = (int)kt_lesser(MOST_RUN, reduction.points & -reduction.points);
  }
  kt_offer_powers(&choices[RUN], s->longest_run);
  kt_offer_joins(nest->problem.target, &choices[JOIN]);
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
  return kt_ceil_quotient(s->runs[way].points, (int64_t)width_of(values, way) *
                                                   (way == MEMBERS_ADJACENT ? values[RUN] : 1));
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
  values[RUN] = values[NEIGHBOURS] == MEMBERS_ADJACENT
                    ? 1
                    : kt_power_up_to(kt_within(values[RUN], s->longest_run));
  int limit =
      kt_within(kt_lesser(MOST_THREADS, target->device.shared_bytes / total_bytes(s, values)),
                kt_gpu_block_limit(target));
  int64_t vectors = vectors_of(s, values, MEMBERS_ADJACENT);
  values[TEAM] = kt_power_up_to(kt_within(values[TEAM], kt_lesser(limit, kt_power_from(vectors))));
  values[OUTPUTS] = kt_within(
      values[OUTPUTS], kt_lesser(limit / values[TEAM], vectors_of(s, values, OUTPUTS_ADJACENT)));
  values[SPLIT] = kt_within(values[SPLIT], kt_most_parts(s->nest));
  values[SPLIT] = (int)kt_ceil_quotient(vectors, rounds_of(s, values) * values[TEAM]);
  values[UNROLL] =
      kt_within(values[UNROLL],
                kt_lesser(kt_lesser(MOST_UNROLL, MOST_RUN / values[RUN]), rounds_of(s, values)));
  values[JOIN] = kt_legalize_join(
      target, values[JOIN], values[SPLIT],
      kt_ceil_quotient(s->runs[OUTPUTS_ADJACENT].bound / width_of(values, OUTPUTS_ADJACENT),
                       values[OUTPUTS]));
  return true;
}

static int team_stride(const int *values) {
  return values[NEIGHBOURS] == MEMBERS_ADJACENT ? 1 : values[OUTPUTS];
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
    double times =
        s->is_shared[i]
            ? ceil((double)values[RUN] / (double)kt_last_extent(&s->runs[MEMBERS_ADJACENT]))
            : values[RUN];
    loads += times * (strides[way] > 1 ? width : 1);
    lines += times * (strides[way] ? kt_gpu_lines(adjacent * width, strides[way]) : 1) *
             kt_gpu_lines(apart, strides[!way]);
  }
  double indexing = 3 + 6 * (s->runs[MEMBERS_ADJACENT].count - 1) + 4.0 / values[UNROLL];
  double registers = 32 + 2 * width * s->read_count * values[UNROLL];
  kt_gpu_work work = {
      .blocks = groups_of(s, values) * values[SPLIT],
      .shared_bytes = threads * total_bytes(s, values),
      .threads = threads,
      .registers = (int)fmin(registers, 128),
      .instructions = 30 +
                      rounds * (indexing + 2 * loads + values[RUN] * width * s->term_instructions) +
                      10 * halvings + s->result_instructions,
      .waits = 1 + rounds / values[UNROLL] +
               kt_team_waits(s->nest->problem.target, values[TEAM], team_stride(values), threads),
      .accesses = rounds * lines + 3 * width,
      .cache_bytes = 4 * rounds * width * threads,
      .memory_bytes = s->footprint};
  return kt_gpu_seconds(s->nest->problem.target, &work) * fmax(1, registers / 96) +
         kt_joining_seconds(s->nest, values[SPLIT], values[JOIN],
                            (int64_t)values[OUTPUTS] * width_of(values, OUTPUTS_ADJACENT), 1);
}

static void fold_part(kt_builder *b, const analysis *s, const int *values, const kt_expr *part,
                      const kt_expr *member, kt_point point, const kt_expr *total) {
  const kt_axis_group *reduction = &s->runs[MEMBERS_ADJACENT];
  int width = width_of(values, MEMBERS_ADJACENT);
  const kt_expr *runs =
      kt_quotient(b->pool, kt_group_vectors(b->pool, reduction, width), values[RUN]);
  const kt_expr *rounds = kt_parts_of(b->pool, runs, (int64_t)values[TEAM] * values[SPLIT]);
  kt_sum_loops loops = {.count = 1,
                        .extents = &rounds->most,
                        .unrolled = values[RUN],
                        .unroll_request = values[UNROLL],
                        .later = MOST_TEAM_ADDITIONS + kt_joining_additions(values[SPLIT])};
  kt_sum sum = {.b = b, .plan = kt_plan_summation(s->nest, &loops), .totals = &total, .count = 1};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_run_blocks(&sum, 0, rounds);
  const kt_expr *round = kt_for_span(b, block.rounds);
  kt_unroll(b, values[UNROLL]);
  const kt_expr *run =
      kt_step(b->pool, kt_add(b->pool, kt_mul(b->pool, part, rounds), round), values[TEAM], member);
  /* A member past the end reads the last run again rather than branching, so rounds overlap. */
  const kt_expr *first = kt_scale(b->pool, kt_clamp_below(b, run, runs), values[RUN]),
                *next = total;
  for (int i = 0; i < values[RUN]; i++) {
    kt_locate_vector(b, reduction, kt_offset(b->pool, first, i), width, &point);
    next = kt_fold_term(b, s->nest, &point, next);
  }
  kt_assign(b, total, kt_select(b->pool, kt_less(b, run, runs), next, total));
  kt_end(b);
  kt_end_blocks(&block);
  kt_end_sum(&sum);
}

static void build(kt_builder *b, const void *facts, const int *values) {
  const analysis *s = facts;
  const kt_nest *nest = s->nest;
  kt_pool *pool = b->pool;
  int threads = values[TEAM] * values[OUTPUTS], width = width_of(values, OUTPUTS_ADJACENT);
  kt_split split = kt_begin_split(b, nest, values[SPLIT], values[JOIN], nest->identity->type);
  kt_team team = kt_form_team(b, nest->problem.target, values[TEAM], team_stride(values), threads,
                              width, nest->identity->type);
  const kt_expr *vectors = kt_group_vectors(pool, &s->runs[OUTPUTS_ADJACENT], width);
  const kt_expr *groups = kt_parts_of(pool, vectors, values[OUTPUTS]);
  const kt_expr *part =
      kt_begin_blocks(b, kt_scale(pool, groups, values[SPLIT]),
                      groups_of(s, values) * values[SPLIT], threads, values[VECTOR]);
  const kt_expr *group = kt_take_digit(b, &part, groups);
  bool by_members = values[NEIGHBOURS] == MEMBERS_ADJACENT;
  const kt_expr *near = kt_remainder(pool, b->kernel->thread, values[by_members ? TEAM : OUTPUTS]);
  const kt_expr *far = kt_quotient(pool, b->kernel->thread, values[by_members ? TEAM : OUTPUTS]);
  const kt_expr *member = by_members ? near : far,
                *vector = kt_step(pool, group, values[OUTPUTS], by_members ? far : near);

  kt_output output = {.is_due = kt_and(pool, kt_below(b, member, 1), kt_less(b, vector, vectors))};
  kt_locate_vector(b, &s->runs[OUTPUTS_ADJACENT], kt_clamp_below(b, vector, vectors), width,
                   &output.point);
  output.total = kt_local(b, kt_at_point(b, nest->identity, &output.point), true);
  fold_part(b, s, values, part, member, output.point, output.total);
  if (by_members) output.total = kt_fold_lanes(b, nest->reducer, output.total);
  kt_reduce_team(b, &team, nest->reducer, output.total);
  kt_store_outputs(b, &split, part, group, (kt_output_list){.items = &output, .count = 1});
  kt_end_split(b, &split);
}

const kt_template kt_gpu_cooperative_template = {.name = "cooperative",
                                                 .version = 1,
                                                 .knobs = knobs,
                                                 .knob_count = KT_COUNT(knobs),
                                                 .leading_knobs = 5,
                                                 .analyze = analyze_nest,
                                                 .legalize = legalize,
                                                 .estimate = estimate,
                                                 .build = build,
                                                 .serves_ranges = true};
