/* The loop nest of attention on a GPU; see attention.h. */
#include <float.h>
#include <math.h>

#include "schedules/gpu/team.h"
#include "schedules/gpu/warps/attention.h"
#include "schedules/scope.h"

enum { MOST_ROWS = 4, MOST_HELD_STEPS = 16 };

typedef struct builder {
  kt_builder *b;
  const kt_gpu_attention *a;
  const int *values;
  kt_gpu_attention_plan plan;
  kt_warp warp;
  kt_team team;
  kt_staged_tile tiles[KT_ATTENTION_TILES];
  kt_warp_span spans[KT_ATTENTION_TILES];
  const kt_expr *key_warp;
  kt_fragments
      queries[MOST_HELD_STEPS]; /* where the weights are not staged, these are not either */

  /* For each of the thread's rows. Until the end, a sum is of the thread's own weights. */
  int rows;
  kt_point points[MOST_ROWS];
  const kt_expr *exists[MOST_ROWS], *maxima[MOST_ROWS], *sums[MOST_ROWS];
  kt_totals outputs;
} builder;

static void place_warp(builder *job) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const int *values = job->values;
  job->key_warp = kt_quotient(pool, b->kernel->thread, KT_WARP);
  const kt_expr *first =
      kt_scale(pool, kt_take_digit(b, &job->key_warp, kt_int(pool, values[KT_QUERY_WARPS])),
               values[KT_OWN_QUERIES]);
  job->spans[KT_QUERIES] =
      (kt_warp_span){&job->tiles[KT_QUERIES], KT_ROWS, first, values[KT_OWN_QUERIES]};
  job->spans[KT_WEIGHTS_TILE] =
      (kt_warp_span){&job->tiles[KT_WEIGHTS_TILE], KT_ROWS, first, values[KT_OWN_QUERIES]};
  job->spans[KT_KEYS] =
      (kt_warp_span){&job->tiles[KT_KEYS], KT_COLUMNS,
                     kt_scale(pool, job->key_warp, values[KT_OWN_KEYS]), values[KT_OWN_KEYS]};
  job->spans[KT_VALUES] = (kt_warp_span){&job->tiles[KT_VALUES], KT_COLUMNS, kt_int(pool, 0),
                                         job->plan.tiles[KT_VALUES].side};
}

static const kt_expr *line_of_row(const builder *job, int row) {
  kt_builder *b = job->b;
  return kt_add(b->pool, job->spans[KT_QUERIES].first,
                kt_offset(b->pool, kt_own_row(b), (int64_t)row * KT_GROUP));
}

static void place_block(builder *job) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  kt_staged_tile *queries = &job->tiles[KT_QUERIES];
  const kt_expr *count = kt_group_vectors(pool, &job->a->queries, 1),
                *tiles = kt_parts_of(pool, count, queries->plan.side);
  const kt_expr *head =
      kt_begin_blocks(b, kt_mul(pool, tiles, kt_group_vectors(pool, &job->a->heads, 1)),
                      job->plan.blocks, job->plan.threads, KT_TILE_LANES);
  queries->side_tile = kt_take_digit(b, &head, tiles);
  kt_locate(b, &job->a->heads, head, &queries->point);
  job->tiles[KT_KEYS].point = job->tiles[KT_VALUES].point = queries->point;
  place_warp(job);
  for (int row = 0; row < job->rows; row++) {
    const kt_expr *query =
        kt_step(pool, queries->side_tile, queries->plan.side, line_of_row(job, row));
    job->exists[row] = kt_less(b, query, count);
    job->points[row] = queries->point;
    kt_locate(b, &job->a->queries, kt_clamp_below(b, query, count), &job->points[row]);
    job->maxima[row] = kt_local(b, kt_float(pool, -FLT_MAX), false);
    job->sums[row] = kt_local(b, kt_float(pool, 0), false);
  }
}

static int depth_steps(const builder *job) {
  return job->plan.tiles[KT_KEYS].depth / kt_step_elements(job->plan.instruction);
}

/* Calls `step` for each of `count`. Products that are not a matrix instruction's are too many to
 * write out. */
typedef void step_function(const builder *job, const kt_totals *totals, const kt_expr *tile,
                           const kt_expr *step);

static void for_steps(const builder *job, int count, step_function *multiply,
                      const kt_totals *totals, const kt_expr *tile) {
  kt_builder *b = job->b;
  const kt_expr *step;
  KT_WITHIN(b, step = kt_for_range(b, 0, count)) {
    kt_unroll(b, 2);
    multiply(job, totals, tile, step);
  }
}

static void multiply_staged_queries(const builder *job, const kt_totals *scores,
                                    const kt_expr *tile, const kt_expr *step) {
  kt_fragments queries =
      kt_load_fragments(&job->warp, &job->spans[KT_QUERIES], kt_int(job->b->pool, 0), step);
  kt_fragments keys = kt_load_fragments(&job->warp, &job->spans[KT_KEYS], tile, step);
  kt_multiply_fragments(&job->warp, scores, &queries, &keys);
}

static kt_totals dot_products(const builder *job, const kt_expr *tile) {
  kt_totals scores =
      kt_new_totals(&job->warp, job->values[KT_OWN_QUERIES], job->values[KT_OWN_KEYS]);
  if (job->plan.stages_weights)
    for_steps(job, depth_steps(job), multiply_staged_queries, &scores, tile);
  for (int step = 0; step < depth_steps(job) && !job->plan.stages_weights; step++) {
    kt_fragments keys =
        kt_load_fragments(&job->warp, &job->spans[KT_KEYS], tile, kt_int(job->b->pool, step));
    kt_multiply_fragments(&job->warp, &scores, &job->queries[step], &keys);
  }
  return scores;
}

/* Within a tile, of the thread's total number `i` in a row. */
static const kt_expr *own_key(const builder *job, int i) {
  kt_builder *b = job->b;
  return kt_add(b->pool, job->spans[KT_KEYS].first,
                kt_offset(b->pool, kt_own_column(b), i / 2 * KT_GROUP + i % 2));
}

static const kt_expr *decay(kt_builder *b, const kt_expr *value, const kt_expr *maximum) {
  return kt_unary(b->pool, KT_EXP_NONPOSITIVE, kt_sub(b->pool, value, maximum));
}

/* Turns a row of dot products into weights, and returns what its former sums are to be scaled by.
 */
static const kt_expr *weigh_row(const builder *job, const kt_totals *scores, const kt_expr *tile,
                                int row) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_expr **own = kt_row_of_totals(scores, row),
                *keys = kt_group_vectors(pool, &job->a->keys, 1);
  const kt_expr *maximum = kt_local(b, job->maxima[row], false);
  kt_point point = job->points[row];
  for (int i = 0; i < 2 * scores->column_groups; i++) {
    const kt_expr *key = kt_step(pool, tile, job->plan.tiles[KT_KEYS].side, own_key(job, i));
    point.at[KT_KEY_AXIS] = kt_clamp_below(b, key, keys);
    const kt_expr *score =
        kt_attention_formula(b, job->a->formulas.score, &point, NULL,
                             (const kt_expr *[KT_ATTENTION_LOCALS]){[KT_DOT_PRODUCT] = own[i]});
    kt_assign(b, own[i], kt_select(pool, kt_less(b, key, keys), score, kt_float(pool, -INFINITY)));
    kt_assign(b, maximum, kt_binary(pool, KT_MAX, maximum, own[i]));
  }
  kt_reduce_team(b, &job->team, KT_REDUCE_MAX, maximum);
  const kt_expr *scale = kt_local(b, decay(b, job->maxima[row], maximum), false),
                *sum = kt_local(b, kt_float(pool, 0), false);
  kt_assign(b, job->maxima[row], maximum);
  for (int i = 0; i < 2 * scores->column_groups; i++) {
    kt_assign(b, own[i], decay(b, own[i], maximum));
    kt_assign(b, sum, kt_add(pool, sum, own[i]));
  }
  kt_assign(b, job->sums[row], kt_fused(pool, job->sums[row], scale, sum));
  return scale;
}

static int key_steps(const builder *job) {
  return job->values[KT_OWN_KEYS] / kt_step_elements(job->plan.instruction);
}

static void multiply_staged_weights(const builder *job, const kt_totals *sums, const kt_expr *tile,
                                    const kt_expr *step) {
  step = kt_step(job->b->pool, job->key_warp, key_steps(job), step);
  kt_fragments weights = kt_load_fragments(&job->warp, &job->spans[KT_WEIGHTS_TILE], tile, step);
  kt_fragments values = kt_load_fragments(&job->warp, &job->spans[KT_VALUES], tile, step);
  kt_multiply_fragments(&job->warp, sums, &weights, &values);
}

/* Each tile is summed from zero, which keeps a long sum accurate. */
static void add_staged_weights(const builder *job, const kt_totals *weights, const kt_expr *tile,
                               const kt_expr *const *scales) {
  kt_builder *b = job->b;
  for (int row = 0; row < job->rows; row++) {
    for (int i = 0; i < 2 * weights->column_groups; i += 2) {
      kt_address to = kt_tile_address(b, &job->tiles[KT_WEIGHTS_TILE], tile, line_of_row(job, row),
                                      own_key(job, i));
      kt_store(b, to.buffer, kt_add(b->pool, to.index, kt_lane(b, 2)),
               kt_vector_of(b, kt_row_of_totals(weights, row) + i, 2));
    }
  }
  kt_barrier(b);
  kt_totals sums =
      kt_new_totals(&job->warp, job->values[KT_OWN_QUERIES], job->spans[KT_VALUES].count);
  for_steps(job, key_steps(job), multiply_staged_weights, &sums, tile);
  for (int i = 0; i < sums.count; i++) {
    const kt_expr *output = job->outputs.all[i];
    kt_assign(b, output,
              kt_fused(b->pool, output, scales[i / (2 * sums.column_groups)], sums.all[i]));
  }
}

static void add_held_weights(const builder *job, const kt_totals *weights, const kt_expr *tile,
                             const kt_expr *const *scales) {
  kt_builder *b = job->b;
  for (int i = 0; i < job->outputs.count; i++) {
    const kt_expr *output = job->outputs.all[i];
    kt_assign(b, output, kt_mul(b->pool, output, scales[i / (2 * job->outputs.column_groups)]));
  }
  for (int step = 0; step < key_steps(job); step++) {
    kt_fragments rounded = kt_fragments_of_totals(&job->warp, weights, step);
    kt_fragments values =
        kt_load_fragments(&job->warp, &job->spans[KT_VALUES], tile,
                          kt_step(b->pool, job->key_warp, key_steps(job), kt_int(b->pool, step)));
    kt_multiply_fragments(&job->warp, &job->outputs, &rounded, &values);
  }
}

static void attend(builder *job) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  kt_pipeline pipeline = {.tiles = {&job->tiles[KT_KEYS], &job->tiles[KT_VALUES]},
                          .constant = &job->tiles[KT_QUERIES],
                          .count = kt_parts_of(pool, kt_group_vectors(pool, &job->a->keys, 1),
                                               job->plan.tiles[KT_KEYS].side)};
  kt_fill_pipeline(b, &pipeline);
  for (int step = 0; step < depth_steps(job) && !job->plan.stages_weights; step++)
    job->queries[step] =
        kt_load_fragments(&job->warp, &job->spans[KT_QUERIES], kt_int(pool, 0), kt_int(pool, step));
  const kt_expr *tile, *scales[MOST_ROWS];
  KT_WITHIN(b, tile = kt_for(b, kt_int(pool, 0), pipeline.count)) {
    kt_unroll(b, 1);
    kt_totals scores = dot_products(job, tile);
    for (int row = 0; row < job->rows; row++) scales[row] = weigh_row(job, &scores, tile, row);
    (job->plan.stages_weights ? add_staged_weights : add_held_weights)(job, &scores, tile, scales);
    kt_advance_pipeline(b, &pipeline, tile);
    kt_refill_pipeline(b, &pipeline, tile);
  }
  kt_drain_pipeline(b, &pipeline);
}

/* Value number `i` of a row, in a warp of the keys other than the first: its maximum, its sum, and
 * then its outputs. */
static const kt_expr *exchange_index(const builder *job, const kt_expr *key_warp, int row, int i) {
  kt_pool *pool = job->b->pool;
  int64_t threads = (int64_t)KT_WARP * job->values[KT_QUERY_WARPS];
  const int64_t extents[] = {job->values[KT_KEY_WARPS] - 1, job->rows,
                             2 + 2 * job->outputs.column_groups, threads};
  const kt_expr *at[] = {kt_offset(pool, key_warp, -1), kt_int(pool, row), kt_int(pool, i),
                         kt_remainder(pool, job->b->kernel->thread, threads)};
  return kt_flatten(pool, KT_COUNT(at), extents, at);
}

static void take_in_row(const builder *job, int buffer, const kt_expr *other, int row) {
  kt_builder *b = job->b;
  const kt_expr *theirs =
      kt_local(b, kt_read(b, buffer, exchange_index(job, other, row, 0), NULL), false);
  const kt_expr *maximum = kt_local(b, kt_binary(b->pool, KT_MAX, job->maxima[row], theirs), false);
  const kt_expr *own_scale = kt_local(b, decay(b, job->maxima[row], maximum), false),
                *their_scale = kt_local(b, decay(b, theirs, maximum), false);
  kt_assign(b, job->maxima[row], maximum);
  for (int i = 0; i <= 2 * job->outputs.column_groups; i++) {
    const kt_expr *own = i ? kt_row_of_totals(&job->outputs, row)[i - 1] : job->sums[row];
    kt_assign(b, own,
              kt_fused(b->pool, kt_read(b, buffer, exchange_index(job, other, row, 1 + i), NULL),
                       their_scale, kt_mul(b->pool, own, own_scale)));
  }
}

static void join_warps(const builder *job, int buffer) {
  kt_builder *b = job->b;
  const kt_expr *is_first = kt_below(b, job->key_warp, 1);
  KT_WITHIN(b, kt_if(b, kt_unary(b->pool, KT_NOT, is_first))) {
    for (int row = 0; row < job->rows; row++) {
      kt_store(b, buffer, exchange_index(job, job->key_warp, row, 0), job->maxima[row]);
      kt_store(b, buffer, exchange_index(job, job->key_warp, row, 1), job->sums[row]);
      for (int i = 0; i < 2 * job->outputs.column_groups; i++)
        kt_store(b, buffer, exchange_index(job, job->key_warp, row, 2 + i),
                 kt_row_of_totals(&job->outputs, row)[i]);
    }
  }
  kt_barrier(b);
  KT_WITHIN(b, kt_if(b, is_first)) {
    const kt_expr *other = kt_for_range(b, 1, job->values[KT_KEY_WARPS]);
    for (int row = 0; row < job->rows; row++) take_in_row(job, buffer, other, row);
  }
}

static void store_row(const builder *job, int row) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_attention *f = &job->a->formulas;
  int width = kt_vector_for(2, f->width);
  const kt_expr *locals[KT_ATTENTION_LOCALS] = {0};
  kt_set_row_locals(pool, job->sums[row], job->maxima[row], locals);
  kt_point point = job->points[row];
  for (int i = 0; i < 2 * job->outputs.column_groups; i += width) {
    const kt_expr *vector =
        kt_quotient(pool, kt_offset(pool, kt_own_column(b), i / 2 * KT_GROUP + i % 2), width);
    KT_WITHIN(b, kt_if(b, kt_below(b, vector, f->width / width))) {
      point.at[f->value_axis] = kt_spread(b, vector, width);
      locals[KT_WEIGHTED_VALUES] = kt_vector_of(b, kt_row_of_totals(&job->outputs, row) + i, width);
      kt_store(b, f->problem->workload->operand_count, kt_at_point(b, f->position, &point),
               kt_attention_formula(b, f->result, &point, NULL, locals));
    }
  }
}

void kt_gpu_build_attention(kt_builder *b, const void *analysis, const int *values) {
  const kt_gpu_attention *a = analysis;
  builder job = {.b = b,
                 .a = a,
                 .values = values,
                 .plan = kt_gpu_attention_plan_of(a, values),
                 .rows = values[KT_OWN_QUERIES] / KT_GROUP};
  job.warp = (kt_warp){b, job.plan.instruction, values[KT_ATTENTION_FRAGMENTS]};
  for (int i = 0; i < KT_WEIGHTS_TILE + job.plan.stages_weights; i++)
    job.tiles[i] = kt_new_tile(b, &job.plan.tiles[i]);
  job.tiles[KT_KEYS].moves_along_side = true;
  int exchange =
      job.plan.exchanged ? kt_add_scratch(b, KT_SHARED, KT_FLOAT32, job.plan.exchanged) : -1;
  job.team =
      kt_form_team(b, a->formulas.problem->target, KT_ROW_TEAM, 1, job.plan.threads, 1, KT_FLOAT32);

  place_block(&job);
  job.outputs = kt_new_totals(&job.warp, values[KT_OWN_QUERIES], job.plan.tiles[KT_VALUES].side);
  attend(&job);
  if (job.plan.exchanged) join_warps(&job, exchange);
  for (int row = 0; row < job.rows; row++) {
    kt_reduce_team(b, &job.team, KT_REDUCE_SUM, job.sums[row]);
    KT_WITHIN(b, kt_if(b, kt_and(b->pool, job.exists[row], kt_below(b, job.key_warp, 1))))
      store_row(&job, row);
  }
}
