/* A block whose reductions all run along the rows of its output, as those of a softmax or of a
 * normalisation do. A team of threads takes a row, and a short one stays in their registers.
 *
 *   block (a few rows), thread (row, member):
 *     for each reduction: for every team-th vector: total = reduce(total, term); the team joins
 * them for every team-th vector: store the result */
#include <math.h>

#include "ir/sizes.h"
#include "schedules/blocks/expansion.h"
#include "schedules/gpu/team.h"
#include "schedules/scope.h"

enum { TEAM, ROWS, VECTOR };
static const kt_knob knobs[] = {{"team"}, {"rows"}, {"vector"}};

enum {
  MOST_PASSES = 4,
  MOST_THREADS = 512,
  MOST_WRITTEN_ROUNDS = 8,
  LOOP_UNROLL = 4,
  TEAM_ADDITIONS = 12
};

/* In a formula, the KT_LOCAL numbered i stands for the total of pass i. */
typedef struct pass {
  const kt_expr *load, *term;
  kt_reducer reducer;
} pass;

typedef struct analysis {
  const kt_problem *problem;
  kt_axis_group rows, along;
  int count;
  pass passes[MOST_PASSES];
  const kt_expr *result, *position;
  bool are_members_adjacent; /* or else rows are, since they lie side by side */
  double instructions, reads, footprint;
} analysis;

/* The axes that no load of a reduction uses are those of a row. */
static void find_axes(kt_expansion *m, const kt_tensor *output, const kt_expr *result,
                      analysis *s) {
  kt_expr_list loads = kt_reductions_in(m, result);
  s->rows = s->along = kt_no_axes;
  for (int axis = 0; axis < output->shape.rank; axis++) {
    bool is_used = false;
    for (int i = 0; i < loads.count; i++) is_used |= kt_uses(loads.items[i], axis);
    const kt_expr *extent = kt_extent_along(m->pool, output, axis);
    if (!kt_is(extent, 1))
      kt_extend_group_by(is_used ? &s->rows : &s->along, axis, extent, s->problem->sizes);
  }
}

/* The reduction's term, with the axes of a row for its own; NULL if they do not match. */
static const kt_expr *term_along_row(kt_expansion *m, const analysis *s, const kt_expr *load) {
  const kt_tensor *stage = &m->tensors[load->number],
                  *output = kt_workload_output(s->problem->workload);
  const kt_expr *reduced[KT_MAX_RANK];
  int matched = 0;
  for (int i = 0; i < stage->reduction.rank; i++) {
    const kt_expr *extent = kt_extent_along(m->pool, stage, KT_FIRST_REDUCTION + i);
    reduced[i] = kt_int(m->pool, 0);
    if (kt_is(extent, 1)) continue;
    if (matched == s->along.count ||
        extent != kt_extent_along(m->pool, output, s->along.axes[matched]))
      return NULL;
    reduced[i] = kt_variable(m->pool, s->along.axes[matched], 0, s->along.bounds[matched] - 1);
    if (kt_uses(load, s->along.axes[matched++])) return NULL;
  }
  bool suits = matched == s->along.count && !stage->guard && kt_is_float(stage->dtype);
  return suits ? kt_formula_at(m, load, reduced) : NULL;
}

/* `e` in terms of reads and of passes, which it adds as it needs them; NULL if it has no such form.
 */
static const kt_expr *with_passes(kt_expansion *m, analysis *s, const kt_expr *e) {
  kt_expr_list loads = kt_reductions_in(m, e);
  for (int i = 0; i < loads.count; i++) {
    const kt_expr *load = loads.items[i];
    int number = 0;
    while (number < s->count && s->passes[number].load != load) number++;
    if (number == s->count) {
      const kt_expr *term = term_along_row(m, s, load);
      if (!term || m->has_failed || !(term = with_passes(m, s, term)) || s->count == MOST_PASSES)
        return NULL;
      s->passes[number = s->count++] = (pass){load, term, m->tensors[load->number].reducer};
    }
    e = kt_replace(
        m->pool, e, load,
        kt_make(m->pool, &(kt_expr){.op = KT_LOCAL, .type = KT_FLOAT32, .number = number}));
  }
  return kt_reductions_in(m, e).count ? NULL : kt_with_reads(m->pool, s->problem, e);
}

static const void *analyze_block(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  const kt_workload *block = nest->problem.workload;
  const kt_tensor *output = kt_workload_output(block);
  if (block->port_count > block->operand_count + 1 || output->reducer || output->appended_at)
    return NULL;
  kt_expansion m = {.pool = kt_pool_create(arena),
                    .tensors = block->tensors,
                    .operand_count = block->operand_count};
  analysis s = {.problem = &nest->problem, .footprint = kt_gpu_footprint(nest)};
  const kt_expr *result = kt_expanded(&m, output->value), *axes[KT_MAX_RANK];
  if (m.has_failed) return NULL;
  find_axes(&m, output, result, &s);
  if (!s.along.count || !(s.result = with_passes(&m, &s, result)) || !s.count) return NULL;
  kt_axes_of(m.pool, &output->shape, 0, axes);
  s.position = kt_port_index(m.pool, s.problem, block->operand_count, axes);
  s.are_members_adjacent =
      !s.rows.count || kt_first_stride(arena, s.position, kt_last_axis(&s.along)) == 1;
  for (int i = 0; i <= s.count; i++) {
    const kt_expr *formula = i < s.count ? s.passes[i].term : s.result;
    s.instructions += 1 + kt_gpu_instructions(arena, formula),
        s.reads += kt_reads_of(arena, formula).count;
  }
  kt_offer_powers(&choices[TEAM], kt_lesser(MOST_THREADS, kt_power_from(s.along.points)));
  kt_offer_powers(&choices[ROWS], kt_lesser(64, s.rows.points));
  kt_offer_powers(&choices[VECTOR],
                  s.are_members_adjacent ? kt_vector_for(4, kt_last_extent(&s.along)) : 1);
  return kt_duplicate(arena, &s, sizeof s);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  const kt_target *target = s->problem->target;
  values[VECTOR] =
      s->are_members_adjacent ? kt_vector_for(values[VECTOR], kt_last_extent(&s->along)) : 1;
  int limit = kt_within(kt_lesser(MOST_THREADS, target->device.shared_bytes / 4),
                        kt_gpu_block_limit(target));
  values[TEAM] = kt_power_up_to(
      kt_within(values[TEAM], kt_lesser(limit, kt_power_from(s->along.bound / values[VECTOR]))));
  values[ROWS] = kt_within(values[ROWS], kt_lesser(limit / values[TEAM], s->rows.bound));
  return true;
}

static int stride_of(const analysis *s, const int *values) {
  return s->are_members_adjacent ? 1 : values[ROWS];
}

static bool is_written_out(const analysis *s, const int *values) {
  return s->along.bound <= (int64_t)MOST_WRITTEN_ROUNDS * values[TEAM] * values[VECTOR];
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_target *target = s->problem->target;
  int threads = values[TEAM] * values[ROWS];
  bool is_held = is_written_out(s, values);
  double rounds =
      ceil((double)(is_held ? s->along.bound : s->along.points) / (values[TEAM] * values[VECTOR]));
  double adjacent =
      fmin(KT_WARP, s->are_members_adjacent ? values[TEAM] * values[VECTOR] : values[ROWS]);
  double reads = rounds * (is_held ? s->reads - s->count + 1 : s->reads + 1);
  kt_gpu_work work = {
      .blocks = kt_ceil_quotient(s->rows.points, values[ROWS]),
      .threads = threads,
      .registers = (int)fmin(128, 32 + (is_held ? reads : LOOP_UNROLL) * values[VECTOR]),
      .instructions = 30 + 3 * reads + rounds * values[VECTOR] * s->instructions +
                      3 * s->count * log2(values[TEAM]),
      .waits = (is_held ? 2 : (s->count + 1) * ceil(rounds / LOOP_UNROLL)) +
               s->count * kt_team_waits(target, values[TEAM], stride_of(s, values), threads),
      .accesses = reads * values[VECTOR] * fmin(threads, KT_WARP) / adjacent,
      .cache_bytes = 4 * reads * values[VECTOR] * threads / 2,
      .memory_bytes = s->footprint};
  return kt_gpu_seconds(target, &work);
}

typedef struct builder {
  kt_builder *b;
  const analysis *s;
  const int *values;
  kt_point point;
  const kt_expr *member, *has_row, *vectors;
  const kt_expr *totals[MOST_PASSES];
} builder;

static const kt_expr *bind_total(kt_pool *pool, const kt_expr *local, void *totals) {
  (void)pool;
  return local->number < MOST_PASSES ? ((const kt_expr **)totals)[local->number] : local;
}

/* A member past the end reads the last vector again rather than branching, so that rounds overlap,
 * and later passes find what earlier ones read. The pass after the last stores. */
static void take_round(builder *job, int number, const kt_expr *round, const kt_expr *total) {
  kt_builder *b = job->b;
  const analysis *s = job->s;
  const kt_expr *vector = kt_step(b->pool, round, job->values[TEAM], job->member),
                *is_due = kt_less(b, vector, job->vectors);
  kt_locate_vector(b, &s->along, kt_clamp_below(b, vector, job->vectors), job->values[VECTOR],
                   &job->point);
  const kt_expr *value =
      kt_at_point(b, number < s->count ? s->passes[number].term : s->result, &job->point);
  value = kt_rewrite(b->pool, value, KT_LOCAL, bind_total, job->totals);
  if (number < s->count) {
    kt_assign(b, total,
              kt_select(b->pool, is_due,
                        kt_reduce_into(b->pool, s->passes[number].reducer, total, value), total));
    return;
  }
  value = kt_local(b, value, true);
  KT_WITHIN(b, kt_if(b, kt_and(b->pool, job->has_row, is_due))) {
    kt_store(b, s->problem->workload->operand_count, kt_at_point(b, s->position, &job->point),
             value);
  }
}

static void take_pass(builder *job, int number, const kt_nest *reduction, const kt_expr *total) {
  kt_builder *b = job->b;
  const kt_expr *rounds = kt_parts_of(b->pool, job->vectors, job->values[TEAM]), *round;
  if (is_written_out(job->s, job->values)) {
    for (int i = 0; i < rounds->most; i++) take_round(job, number, kt_int(b->pool, i), total);
    return;
  }
  kt_sum_loops loops = {.count = 1,
                        .extents = &rounds->most,
                        .unrolled = 1,
                        .unroll_request = LOOP_UNROLL,
                        .later = TEAM_ADDITIONS};
  kt_sum sum = {.b = b, .plan = kt_plan_summation(reduction, &loops), .totals = &total, .count = 1};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_run_blocks(&sum, 0, rounds);
  KT_WITHIN(b, round = kt_for_span(b, block.rounds)) {
    kt_unroll(b, LOOP_UNROLL);
    take_round(job, number, round, total);
  }
  kt_end_blocks(&block);
  kt_end_sum(&sum);
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  kt_pool *pool = b->pool;
  int threads = values[TEAM] * values[ROWS];
  kt_team team = kt_form_team(b, s->problem->target, values[TEAM], stride_of(s, values), threads, 1,
                              KT_FLOAT32);
  const kt_expr *rows = kt_group_vectors(pool, &s->rows, 1);
  const kt_expr *block =
      kt_begin_blocks(b, kt_parts_of(pool, rows, values[ROWS]),
                      kt_ceil_quotient(s->rows.points, values[ROWS]), threads, values[VECTOR]);
  const kt_expr *far = b->kernel->thread,
                *near = kt_take_digit(b, &far,
                                      kt_int(pool, values[s->are_members_adjacent ? TEAM : ROWS]));
  const kt_expr *row = kt_step(pool, block, values[ROWS], s->are_members_adjacent ? far : near);
  builder job = {.b = b,
                 .s = s,
                 .values = values,
                 .member = s->are_members_adjacent ? near : far,
                 .has_row = kt_less(b, row, rows),
                 .vectors = kt_group_vectors(pool, &s->along, values[VECTOR])};
  kt_locate(b, &s->rows, kt_clamp_below(b, row, rows), &job.point);
  for (int i = 0; i < s->count; i++) {
    kt_reducer reducer = s->passes[i].reducer;
    kt_nest reduction = {.reducer = reducer,
                         .identity = kt_reducer_identity(pool, reducer, KT_FLOAT32)};
    const kt_expr *total = kt_local(b, reduction.identity, true);
    take_pass(&job, i, &reduction, total);
    job.totals[i] = kt_fold_lanes(b, reducer, total);
    kt_reduce_team(b, &team, reducer, job.totals[i]);
  }
  take_pass(&job, s->count, &(kt_nest){0}, NULL);
}

const kt_template kt_gpu_rows_template = {.name = "rows",
                                          .version = 1,
                                          .knobs = knobs,
                                          .knob_count = KT_COUNT(knobs),
                                          .leading_knobs = KT_COUNT(knobs),
                                          .analyze = analyze_block,
                                          .legalize = legalize,
                                          .estimate = estimate,
                                          .build = build,
                                          .serves_ranges = true,
                                          .serves_blocks = true};
