/* Winograd's F(2x2, 3x3) in one kernel: 16 products of patches by output channels, one for each
 * point of the transform, of which each has a sixteenth of the block's threads.
 *
 *   block (part of the channels, tile of patches, tile of columns), thread (point, rows, columns):
 *     for each k tile of `depth` channels:
 *       the block transforms its patches' inputs into shared memory, and copies its filters there
 *       for each channel: the thread's totals += transformed input * transformed filter
 *     a few rows at a time, totals meet in shared memory, and each thread transforms one patch back
 */
#include <math.h>

#include "schedules/filter.h"
#include "schedules/gpu/split.h"
#include "schedules/scope.h"

enum { ROWS, COLUMNS, ROW_THREADS, COLUMN_THREADS, SPLIT, DEPTH, JOIN, KNOB_COUNT };
static const kt_knob knobs[KNOB_COUNT] = {
    {"rows"},  {"columns"}, {"row_threads"},        {"column_threads"},
    {"split"}, {"depth"},   {"join", kt_join_words}};

enum { OUTPUTS = 2, SIDE = 4, POINTS = SIDE * SIDE, LANES = 4, FEWEST_CHANNELS = 16 };
enum {
  MOST_TILE = 8,
  MOST_THREADS = 4,
  MOST_DEPTH = 16,
  MOST_INPUT_ROUNDS = 2,
  MOST_FILTER_ROUNDS = 8
};

typedef struct analysis {
  kt_filter filter;
  kt_axis_group patches, channels;
  int64_t columns;
  bool has_adjacent_channels;
  double result_instructions, footprint;
} analysis;

static const void *analyze_nest(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  analysis s = {.patches = kt_no_axes, .channels = kt_no_axes};
  const kt_filter *f = &s.filter;
  /* Transformed weights would lose their accuracy in a narrow type. */
  if (!kt_find_filter(arena, nest, &s.filter) ||
      nest->problem.workload->tensors[f->weight->number].dtype != KT_FLOAT32)
    return NULL;
  for (int i = 0; i < f->images.count; i++) kt_extend_group(&s.patches, nest, f->images.axes[i]);
  for (int i = 0; i < f->channels.count; i++)
    kt_extend_group(&s.channels, nest, f->channels.axes[i]);
  for (int side = 0; side < 2; side++) {
    kt_extend_group(&s.patches, nest, f->pixels[side]);
    s.patches = kt_cut_group(NULL, &s.patches, s.patches.count - 1, OUTPUTS);
  }
  s.columns = nest->extents[f->column];
  if (kt_lesser(s.channels.points, s.columns) < FEWEST_CHANNELS) return NULL;
  s.has_adjacent_channels = kt_gpu_stride(arena, f->input, kt_last_axis(&s.channels)) == 1;
  s.result_instructions = kt_gpu_instructions(arena, nest->result),
  s.footprint = kt_gpu_footprint(nest);
  for (int side = 0; side < 2; side++) {
    kt_offer(&choices[ROWS + side], LANES), kt_offer(&choices[ROWS + side], MOST_TILE);
    kt_offer_powers(&choices[ROW_THREADS + side], MOST_THREADS);
  }
  kt_offer_powers(&choices[SPLIT],
                  kt_lesser(kt_lesser(16, kt_most_parts(nest)), s.channels.points / MOST_DEPTH));
  for (int depth = 4; depth <= MOST_DEPTH; depth *= 2) kt_offer(&choices[DEPTH], depth);
  kt_offer_joins(nest->problem.target, &choices[JOIN]);
  return kt_duplicate(arena, &s, sizeof s);
}

typedef struct plan {
  int patches, columns, threads; /* of a block */
  int pitch;                     /* of a channel's transformed inputs, spread over the banks */
  int input_rounds, filter_rounds;
  int64_t patch_tiles, column_tiles, k_tiles;
  int64_t input_elements,
      filter_elements; /* in shared memory; the totals then take the second's place */
} plan;

static plan plan_of(const analysis *s, const int *values) {
  plan p = {.patches = values[ROWS] * values[ROW_THREADS],
            .columns = values[COLUMNS] * values[COLUMN_THREADS],
            .threads = POINTS * values[ROW_THREADS] * values[COLUMN_THREADS],
            .k_tiles =
                kt_ceil_quotient(s->channels.points, (int64_t)values[DEPTH] * values[SPLIT])};
  p.pitch = p.patches + (s->has_adjacent_channels ? LANES : 0);
  p.input_rounds = (int)kt_ceil_quotient((int64_t)p.patches * values[DEPTH], p.threads);
  p.filter_rounds =
      (int)kt_ceil_quotient((int64_t)POINTS * values[DEPTH] * p.columns / LANES, p.threads);
  p.patch_tiles = kt_ceil_quotient(s->patches.points, p.patches),
  p.column_tiles = kt_ceil_quotient(s->columns, p.columns);
  p.input_elements = (int64_t)POINTS * values[DEPTH] * p.pitch;
  p.filter_elements = POINTS * kt_greater((int64_t)values[DEPTH] * p.columns, p.threads);
  return p;
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  const kt_target *target = s->filter.nest->problem.target;
  for (int side = 0; side < 2; side++) {
    values[ROWS + side] = values[ROWS + side] < MOST_TILE ? LANES : MOST_TILE;
    values[ROW_THREADS + side] =
        kt_power_up_to(kt_within(values[ROW_THREADS + side], MOST_THREADS));
  }
  values[DEPTH] = kt_power_up_to(kt_within(values[DEPTH], MOST_DEPTH));
  values[SPLIT] = kt_within(values[SPLIT], kt_most_parts(s->filter.nest));
  plan p = plan_of(s, values);
  for (; values[DEPTH] > 1; values[DEPTH] /= 2, p = plan_of(s, values)) {
    if (p.input_rounds <= MOST_INPUT_ROUNDS && p.filter_rounds <= MOST_FILTER_ROUNDS &&
        4 * (p.input_elements + p.filter_elements) <= target->most_shared_bytes)
      break;
  }
  values[SPLIT] = (int)kt_ceil_quotient(s->channels.points, p.k_tiles * values[DEPTH]);
  values[JOIN] =
      kt_legalize_join(target, values[JOIN], values[SPLIT], p.patch_tiles * p.column_tiles);
  return values[DEPTH] > 1 && p.threads <= kt_gpu_block_limit(target);
}

static kt_summation summation_of(const analysis *s, const int *values, const plan *p) {
  return kt_plan_summation(s->filter.nest,
                           &(kt_sum_loops){.count = 1,
                                           .extents = &p->k_tiles,
                                           .unrolled = values[DEPTH],
                                           .later = SIDE + kt_joining_additions(values[SPLIT])});
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  const kt_nest *nest = s->filter.nest;
  plan p = plan_of(s, values);
  int totals = values[ROWS] * values[COLUMNS], outputs = totals / POINTS * OUTPUTS * OUTPUTS;
  double depth = values[DEPTH], k_tiles = (double)p.k_tiles,
         reads = depth * (values[ROWS] + values[COLUMNS]) / LANES;
  double in_a_round = depth * totals + reads + 110 * p.input_rounds + 4 * p.filter_rounds + 15;
  kt_gpu_work work = {
      .blocks = p.patch_tiles * p.column_tiles * values[SPLIT],
      .shared_bytes = 4 * (p.input_elements + p.filter_elements),
      .threads = p.threads,
      .registers = 48 + totals * (summation_of(s, values, &p).loop < 0 ? 1 : 2) +
                   POINTS * p.input_rounds + LANES * p.filter_rounds,
      .instructions =
          150 + k_tiles * in_a_round + 4 * totals + outputs * (8 + s->result_instructions),
      .waits = 3 + k_tiles * (0.25 + fmax(0, 1 - in_a_round / 300)) + 0.3 * totals / POINTS,
      .accesses = k_tiles * (2 * reads + 5 * POINTS * p.input_rounds + 8 * p.filter_rounds) +
                  2 * totals + 2 * outputs,
      .cache_bytes =
          4 * k_tiles * (fmax(depth, 8) * SIDE * p.patches * 2 + depth * POINTS * p.columns),
      .memory_bytes =
          s->footprint + 4.0 * (POINTS - 9) * (double)(s->columns * s->channels.points)};
  return kt_gpu_seconds(nest->problem.target, &work) *
             kt_gpu_spilling(nest->problem.target, p.threads, work.registers) +
         kt_joining_seconds(nest, values[SPLIT], values[JOIN], (int64_t)outputs * p.threads,
                            outputs);
}

static kt_effort effort(const void *given, const int *values) {
  (void)values;
  const analysis *s = given;
  double filters = (double)(s->columns * s->channels.points);
  return (kt_effort){.flops = 2.0 * POINTS * filters * (double)s->patches.points,
                     .bytes = 4 * (POINTS - 9) * filters};
}

typedef struct builder {
  kt_builder *b;
  const analysis *s;
  const int *values;
  plan p;
  kt_winograd sides[2];
  int inputs, filters; /* in shared memory, as [point][channel][patch or column] */
  const kt_expr *part, *patch_tile, *column_tile;
  const kt_expr *point, *row_thread, *column_thread;
  const kt_expr *fetched[MOST_INPUT_ROUNDS][SIDE][SIDE], *fetched_filters[MOST_FILTER_ROUNDS];
  const kt_expr *totals[MOST_TILE * MOST_TILE / LANES]; /* by row, then by vector */
} builder;

/* Sets `point` to the first pixel of the block's patch number `patch`, and says whether there is
 * one. */
static const kt_expr *place_patch(const builder *job, const kt_expr *patch, kt_point *point) {
  kt_builder *b = job->b;
  patch = kt_step(b->pool, job->patch_tile, job->p.patches, patch);
  kt_locate(b, &job->s->patches, kt_spread_within(b, patch, 1, job->s->patches.points), point);
  for (const int *pixel = job->s->filter.pixels; pixel < job->s->filter.pixels + 2; pixel++)
    point->at[*pixel] = kt_scale(b->pool, point->at[*pixel], OUTPUTS);
  return kt_below(b, patch, job->s->patches.points);
}

static kt_point moved(const builder *job, kt_point point, int down, int along) {
  const int *pixels = job->s->filter.pixels;
  point.at[pixels[0]] = kt_offset(job->b->pool, point.at[pixels[0]], down);
  point.at[pixels[1]] = kt_offset(job->b->pool, point.at[pixels[1]], along);
  return point;
}

/* Sets `at` to the digits of a thread's item in a round, and says whether it has one. */
static const kt_expr *item_of(const builder *job, int round, int rank, const int64_t *extents,
                              const kt_expr **at) {
  kt_builder *b = job->b;
  int64_t count = 1;
  for (int i = 0; i < rank; i++) count *= extents[i];
  const kt_expr *number = kt_offset(b->pool, b->kernel->thread, (int64_t)round * job->p.threads);
  kt_unflatten(b->pool, kt_spread_within(b, number, 1, count), rank, extents, at);
  return kt_below(b, number, count);
}

static const kt_expr *input_item(const builder *job, int round, const kt_expr **patch,
                                 const kt_expr **channel) {
  bool is_last = job->s->has_adjacent_channels;
  int64_t extents[2];
  extents[is_last] = job->values[DEPTH], extents[!is_last] = job->p.patches;
  const kt_expr *at[2], *is_due = item_of(job, round, 2, extents, at);
  *channel = at[is_last], *patch = at[!is_last];
  return is_due;
}

/* `at` gets a point, a channel and a vector of columns. */
static const kt_expr *filter_item(const builder *job, int round, const kt_expr **at) {
  return item_of(job, round, 3,
                 (const int64_t[]){POINTS, job->values[DEPTH], job->p.columns / LANES}, at);
}

static void hold(kt_builder *b, const kt_expr **local, const kt_expr *value, bool varies) {
  *local ? kt_assign(b, *local, value) : (void)(*local = kt_local(b, value, varies));
}

static void fetch(builder *job, const kt_expr *k_tile) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_filter *f = &job->s->filter;
  int64_t channels = job->s->channels.points;
  const kt_expr *first = kt_scale(pool, kt_step(pool, job->part, job->p.k_tiles, k_tile),
                                  job->values[DEPTH]),
                *patch, *channel, *at[3];
  for (int round = 0; round < job->p.input_rounds; round++) {
    kt_point corner = {0};
    input_item(job, round, &patch, &channel);
    place_patch(job, patch, &corner);
    kt_locate(b, &job->s->channels, channel = kt_add(pool, first, channel), &corner);
    corner.at[f->taps[0]] = corner.at[f->taps[1]] = kt_int(pool, 0);
    for (int i = 0; i < POINTS; i++) {
      kt_point point = moved(job, corner, i / SIDE, i % SIDE);
      hold(b, &job->fetched[round][i / SIDE][i % SIDE],
           kt_read(b, (int)f->input->number, kt_at_point(b, f->input->operands[0], &point),
                   kt_and(pool, kt_filter_covers(b, f, point), kt_below(b, channel, channels))),
           false);
    }
  }
  for (int round = 0; round < job->p.filter_rounds; round++) {
    filter_item(job, round, at);
    channel = kt_add(pool, first, at[1]);
    const kt_expr *line =
        kt_step(pool, kt_step(pool, job->column_tile, POINTS, at[0]), channels, channel);
    hold(b, &job->fetched_filters[round],
         kt_read(b, (int)f->weight->number,
                 kt_step(pool, line, job->p.columns, kt_spread(b, at[2], LANES)),
                 kt_below(b, channel, channels)),
         true);
  }
}

static const kt_expr *shared_index(const builder *job, const kt_expr *point, const kt_expr *channel,
                                   int pitch, const kt_expr *position) {
  return kt_step(job->b->pool, kt_step(job->b->pool, point, job->values[DEPTH], channel), pitch,
                 position);
}

static void deposit(const builder *job) {
  kt_builder *b = job->b;
  const kt_expr *patch, *channel, *at[3];
  for (int round = 0; round < job->p.input_rounds; round++) {
    KT_WITHIN(b, kt_if(b, input_item(job, round, &patch, &channel))) {
      const kt_expr *rows[SIDE][SIDE], *column[SIDE], *values[SIDE];
      for (int i = 0; i < SIDE; i++)
        kt_transform_inputs(b->pool, &job->sides[1], job->fetched[round][i], rows[i]);
      for (int j = 0; j < SIDE; j++) {
        for (int i = 0; i < SIDE; i++) column[i] = rows[i][j];
        kt_transform_inputs(b->pool, &job->sides[0], column, values);
        for (int i = 0; i < SIDE; i++)
          kt_store(b, job->inputs,
                   shared_index(job, kt_int(b->pool, i * SIDE + j), channel, job->p.pitch, patch),
                   values[i]);
      }
    }
  }
  for (int round = 0; round < job->p.filter_rounds; round++) {
    KT_WITHIN(b, kt_if(b, filter_item(job, round, at))) {
      kt_store(b, job->filters,
               shared_index(job, at[0], at[1], job->p.columns, kt_spread(b, at[2], LANES)),
               job->fetched_filters[round]);
    }
  }
}

/* A thread's vectors are interleaved with the other threads', so that a warp's are neighbours. */
static const kt_expr *own_columns(const builder *job, int vector) {
  return kt_spread(
      job->b,
      kt_offset(job->b->pool, job->column_thread, (int64_t)vector * job->values[COLUMN_THREADS]),
      LANES);
}

static const kt_expr *patch_of_row(const builder *job, const kt_expr *row_thread,
                                   const kt_expr *row) {
  kt_pool *pool = job->b->pool;
  return kt_step(pool,
                 kt_step(pool, kt_quotient(pool, row, LANES), job->values[ROW_THREADS], row_thread),
                 LANES, kt_remainder(pool, row, LANES));
}

static void multiply_channel(const builder *job, const kt_expr *channel) {
  kt_builder *b = job->b;
  int vectors = job->values[COLUMNS] / LANES;
  const kt_expr *filters[MOST_TILE / LANES], *inputs[LANES];
  for (int v = 0; v < vectors; v++)
    filters[v] = kt_local(
        b,
        kt_read(b, job->filters,
                shared_index(job, job->point, channel, job->p.columns, own_columns(job, v)), NULL),
        true);
  for (int row = 0; row < job->values[ROWS]; row++) {
    if (row % LANES == 0) {
      const kt_expr *patch = patch_of_row(job, job->row_thread, kt_int(b->pool, row));
      kt_load_words(
          b, (kt_address){job->inputs, shared_index(job, job->point, channel, job->p.pitch, patch)},
          NULL, KT_FLOAT32, LANES, inputs);
    }
    for (int v = 0; v < vectors; v++) {
      const kt_expr *total = job->totals[row * vectors + v];
      kt_assign(b, total, kt_fused(b->pool, inputs[row % LANES], filters[v], total));
    }
  }
}

static void multiply(builder *job) {
  kt_builder *b = job->b;
  kt_sum sum = {.b = b,
                .plan = summation_of(job->s, job->values, &job->p),
                .totals = job->totals,
                .count = job->values[ROWS] * job->values[COLUMNS] / LANES};
  for (int i = 0; i < sum.count; i++) job->totals[i] = kt_local(b, kt_float(b->pool, 0), true);
  fetch(job, kt_int(b->pool, 0));
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_blocks(&sum, 0, job->p.k_tiles);
  const kt_expr *k_tile, *channel;
  KT_WITHIN(b, k_tile = kt_for_span(b, block.rounds)) {
    kt_unroll(b, 1);
    deposit(job);
    const kt_expr *next = kt_offset(b->pool, k_tile, 1);
    KT_WITHIN(b, kt_if(b, kt_below(b, next, job->p.k_tiles))) fetch(job, next);
    kt_barrier(b);
    KT_WITHIN(b, channel = kt_for_range(b, 0, job->values[DEPTH])) {
      kt_unroll(b, (int)kt_lesser(job->values[DEPTH], 8));
      multiply_channel(job, channel);
    }
    kt_barrier(b);
  }
  kt_end_blocks(&block);
  kt_end_sum(&sum);
}

/* Adds the four outputs of the patch and the column whose products lie at the thread's number. */
static void transform_back(const builder *job, int first_row, kt_output_list *outputs) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_filter *f = &job->s->filter;
  const kt_expr *row = b->kernel->thread,
                *column = kt_step(pool, job->column_tile, job->p.columns,
                                  kt_take_digit(b, &row, kt_int(pool, job->p.columns)));
  const kt_expr *row_thread = kt_take_digit(b, &row, kt_int(pool, job->values[ROW_THREADS]));
  kt_point corner = {0};
  const kt_expr *exists = kt_and(
      pool,
      place_patch(job, patch_of_row(job, row_thread, kt_offset(pool, row, first_row)), &corner),
      kt_below(b, column, job->s->columns));
  corner.at[f->column] = kt_spread_within(b, column, 1, job->s->columns);
  const kt_expr *products[SIDE], *rows[SIDE][OUTPUTS], *results[OUTPUTS];
  for (int i = 0; i < SIDE; i++) {
    for (int j = 0; j < SIDE; j++)
      products[j] = kt_local(
          b,
          kt_read(b, job->filters,
                  kt_offset(pool, b->kernel->thread, (int64_t)(i * SIDE + j) * job->p.threads),
                  NULL),
          false);
    kt_transform_products(pool, &job->sides[1], products, rows[i]);
  }
  for (int j = 0; j < OUTPUTS; j++) {
    for (int i = 0; i < SIDE; i++) products[i] = rows[i][j];
    kt_transform_products(pool, &job->sides[0], products, results);
    for (int i = 0; i < OUTPUTS; i++) {
      kt_output output = {.point = moved(job, corner, i, j),
                          .is_due = exists,
                          .total = kt_local(b, results[i], false)};
      for (const int *pixel = f->pixels; pixel < f->pixels + 2; pixel++) {
        const kt_expr **at = &output.point.at[*pixel];
        output.is_due = kt_and(pool, output.is_due, kt_below(b, *at, f->nest->extents[*pixel]));
        *at = kt_spread_within(b, *at, 1, f->nest->extents[*pixel]);
      }
      KT_PUSH(kt_pool_arena(pool), *outputs, output);
    }
  }
}

static kt_output_list outputs_of(const builder *job) {
  kt_builder *b = job->b;
  int vectors = job->values[COLUMNS] / LANES, at_once = POINTS / job->values[COLUMNS];
  kt_output_list outputs = {0};
  for (int first = 0; first < job->values[ROWS]; first += at_once) {
    if (first) kt_barrier(b);
    for (int i = 0; i < at_once * vectors; i++) {
      const kt_expr *line =
          kt_step(b->pool, kt_step(b->pool, job->point, at_once, kt_int(b->pool, i / vectors)),
                  job->values[ROW_THREADS], job->row_thread);
      kt_store(b, job->filters,
               kt_step(b->pool, line, job->p.columns, own_columns(job, i % vectors)),
               job->totals[first * vectors + i]);
    }
    kt_barrier(b);
    transform_back(job, first, &outputs);
  }
  return outputs;
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  kt_pool *pool = b->pool;
  builder job = {.b = b,
                 .s = s,
                 .values = values,
                 .p = plan_of(s, values),
                 .sides = {kt_winograd_of(OUTPUTS), kt_winograd_of(OUTPUTS)}};
  kt_buffer *weight = &b->routine->buffers.items[s->filter.weight->number];
  weight->packing = kt_filter_packing(&s->filter, job.sides, job.p.columns);
  weight->elements = kt_packed_elements(&weight->packing);
  kt_split split = kt_begin_split(b, s->filter.nest, values[SPLIT], values[JOIN], KT_FLOAT32);
  job.inputs = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, job.p.input_elements);
  job.filters = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, job.p.filter_elements);

  int64_t tiles = job.p.patch_tiles * job.p.column_tiles;
  job.part = kt_begin_kernel(b, tiles * values[SPLIT], job.p.threads, LANES)->task;
  const kt_expr *tile = job.column_tile = kt_take_digit(b, &job.part, kt_int(pool, tiles));
  job.patch_tile = kt_take_digit(b, &job.column_tile, kt_int(pool, job.p.patch_tiles));
  job.point = b->kernel->thread;
  job.column_thread = kt_take_digit(b, &job.point, kt_int(pool, values[COLUMN_THREADS]));
  job.row_thread = kt_take_digit(b, &job.point, kt_int(pool, values[ROW_THREADS]));
  multiply(&job);
  kt_store_outputs(b, &split, job.part, tile, outputs_of(&job));
  kt_end_split(b, &split);
}

const kt_template kt_gpu_winograd_template = {.name = "winograd",
                                              .version = 1,
                                              .knobs = knobs,
                                              .knob_count = KNOB_COUNT,
                                              .leading_knobs = DEPTH,
                                              .analyze = analyze_nest,
                                              .legalize = legalize,
                                              .estimate = estimate,
                                              .build = build,
                                              .effort = effort,
                                              .mixes_inputs = true};
