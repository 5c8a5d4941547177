/* The warp contraction's loop nest; see contraction.h. */
#include "schedules/gpu/warps/contraction.h"
#include "schedules/scope.h"

typedef struct builder {
  kt_builder *b;
  const kt_warp_contraction *c;
  const int *values;
  kt_warp_plan plan;
  kt_warp warp;
  kt_staged_tile tiles[2];
  kt_warp_span spans[2];
  kt_pipeline pipeline;
  const kt_expr *part, *tile; /* the second numbers the blocks of one part */
  const kt_expr *depth_warp;
  kt_totals totals;
} builder;

static void place_block(builder *job) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_gpu_contraction *product = job->c->product;
  const kt_expr *counts[2], *tiles = kt_group_vectors(pool, &product->batch, 1);
  for (int side = 0; side < 2; side++) {
    counts[side] = kt_parts_of(pool, kt_group_vectors(pool, &product->sides[side].run, 1),
                               job->plan.tiles[side].side);
    tiles = kt_mul(pool, tiles, counts[side]);
  }
  int parts = job->values[KT_WARP_SPLIT], near = job->values[KT_WARP_ORDER];
  job->part =
      kt_begin_blocks(b, kt_scale(pool, tiles, parts), kt_warp_work(job->c, job->values).blocks,
                      job->plan.threads, KT_TILE_LANES);
  const kt_expr *batch = job->tile = kt_take_digit(b, &job->part, tiles);
  job->part = kt_let(b, job->part, 0, parts - 1);
  job->tiles[near].side_tile = kt_take_digit(b, &batch, counts[near]);
  job->tiles[!near].side_tile = kt_take_digit(b, &batch, counts[!near]);
  const kt_expr *chunks = kt_group_vectors(pool, &job->plan.tiles[0].source->chunks, 1);
  job->pipeline = (kt_pipeline){.tiles = {&job->tiles[0], &job->tiles[1]},
                                .count = kt_parts_of(pool, chunks,
                                                     (int64_t)parts * job->values[KT_WARP_DEPTH] /
                                                         kt_chunk_elements(job->plan.instruction)),
                                .awaits_inputs = tiles->op == KT_CONSTANT};
  for (int side = 0; side < 2; side++) {
    kt_locate(b, &product->batch, batch, &job->tiles[side].point);
    job->tiles[side].depth_tile = kt_scale(pool, job->part, job->plan.most_k_tiles);
  }
}

static void place_warp(builder *job) {
  kt_builder *b = job->b;
  job->depth_warp = kt_quotient(b->pool, b->kernel->thread, KT_WARP);
  for (int side = KT_COLUMNS; side >= KT_ROWS; side--) {
    int count = job->values[KT_WARP_TILE + side];
    const kt_expr *number =
        kt_take_digit(b, &job->depth_warp, kt_int(b->pool, job->values[KT_WARPS + side]));
    job->spans[side] =
        (kt_warp_span){&job->tiles[side], side, kt_scale(b->pool, number, count), count};
  }
}

static int own_steps(const builder *job) {
  return job->values[KT_WARP_DEPTH] / kt_step_elements(job->plan.instruction) /
         job->values[KT_DEPTH_WARPS];
}

static void load_step(const builder *job, const kt_expr *k_tile, int step,
                      kt_fragments fragments[2]) {
  kt_pool *pool = job->b->pool;
  for (int side = 0; side < 2; side++) {
    fragments[side] =
        kt_load_fragments(&job->warp, &job->spans[side], k_tile,
                          kt_step(pool, job->depth_warp, own_steps(job), kt_int(pool, step)));
  }
}

/* Each step is loaded before the one before it is multiplied, across the barrier too, so that the
 * tensor cores never wait for shared memory. `carried` holds the first. */
static void multiply_ahead(const builder *job, const kt_expr *k_tile,
                           const kt_fragments carried[2]) {
  kt_fragments now[] = {carried[0], carried[1]}, next[2];
  bool has_more = job->pipeline.count->most > 1;
  for (int step = 1; step <= own_steps(job); step++) {
    bool is_last = step == own_steps(job);
    if (is_last) kt_advance_pipeline(job->b, &job->pipeline, k_tile);
    if (!is_last || has_more)
      load_step(job, kt_offset(job->b->pool, k_tile, is_last), is_last ? 0 : step, next);
    if (is_last) kt_refill_pipeline(job->b, &job->pipeline, k_tile);
    kt_multiply_fragments(&job->warp, &job->totals, &now[0], &now[1]);
    if (!is_last || has_more) now[0] = next[0], now[1] = next[1];
  }
  for (int side = 0; side < 2 && has_more; side++)
    kt_assign_fragments(job->b, &carried[side], &now[side]);
}

static void multiply_in_turn(const builder *job, const kt_expr *k_tile) {
  for (int step = 0; step < own_steps(job); step++) {
    kt_fragments fragments[2];
    load_step(job, k_tile, step, fragments);
    kt_multiply_fragments(&job->warp, &job->totals, &fragments[0], &fragments[1]);
  }
  kt_advance_pipeline(job->b, &job->pipeline, k_tile);
  kt_refill_pipeline(job->b, &job->pipeline, k_tile);
}

static void multiply(builder *job) {
  kt_builder *b = job->b;
  kt_fill_pipeline(b, &job->pipeline);
  kt_fragments carried[2];
  if (job->plan.instruction->shape) load_step(job, kt_int(b->pool, 0), 0, carried);
  kt_sum sum = {.b = b,
                .plan = kt_warp_summation(job->c, job->values, &job->plan),
                .totals = job->totals.all,
                .count = job->totals.count};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_run_blocks(&sum, 0, job->pipeline.count);
  const kt_expr *k_tile;
  KT_WITHIN(b, k_tile = kt_for_span(b, block.rounds)) {
    kt_unroll(b, 1);
    job->plan.instruction->shape ? multiply_ahead(job, k_tile, carried)
                                 : multiply_in_turn(job, k_tile);
  }
  kt_end_blocks(&block);
  kt_end_sum(&sum);
  kt_drain_pipeline(b, &job->pipeline);
}

/* As [warp of the depth, from the second][chunk of totals][thread]. */
static kt_address exchange_address(const builder *job, int buffer, const kt_expr *depth_warp,
                                   int total) {
  kt_pool *pool = job->b->pool;
  int threads = job->plan.threads / job->values[KT_DEPTH_WARPS];
  const kt_expr *first =
      kt_step(pool, kt_offset(pool, depth_warp, -1), job->totals.count, kt_int(pool, total));
  return (kt_address){
      buffer,
      kt_step(pool, first, threads,
              kt_scale(pool, kt_remainder(pool, job->b->kernel->thread, threads), KT_CHUNK_WORDS))};
}

/* Leaves the sums in the first warp of the depth. */
static void join_warps(const builder *job, int buffer) {
  kt_builder *b = job->b;
  const kt_expr *const *totals = job->totals.all, *is_first = kt_below(b, job->depth_warp, 1);
  KT_WITHIN(b, kt_if(b, kt_unary(b->pool, KT_NOT, is_first))) {
    for (int i = 0; i < job->totals.count; i += KT_CHUNK_WORDS) {
      kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_STORE_WORDS,
                                           .to = exchange_address(job, buffer, job->depth_warp, i),
                                           .operand_count = KT_CHUNK_WORDS,
                                           .operands = totals + i});
    }
  }
  kt_barrier(b);
  KT_WITHIN(b, kt_if(b, is_first)) {
    const kt_expr *other = kt_for_range(b, 1, job->values[KT_DEPTH_WARPS]), *words[KT_CHUNK_WORDS];
    for (int i = 0; i < job->totals.count; i++) {
      if (i % KT_CHUNK_WORDS == 0)
        kt_load_words(b, exchange_address(job, buffer, other, i), NULL,
                      job->plan.instruction->element, KT_CHUNK_WORDS, words);
      kt_assign(b, totals[i],
                kt_reduce_into(b->pool, KT_REDUCE_SUM, totals[i], words[i % KT_CHUNK_WORDS]));
    }
  }
}

/* Sets one side of the output to a vector of `width`, from `offset` past the warp's first position.
 */
static void place_output(const builder *job, int side, const kt_expr *offset, int width,
                         kt_output *output) {
  kt_builder *b = job->b;
  const kt_staged_tile *tile = &job->tiles[side];
  const kt_axis_group *run = &tile->plan.source->side;
  const kt_expr *position = kt_step(b->pool, tile->side_tile, tile->plan.side,
                                    kt_add(b->pool, job->spans[side].first, offset));
  const kt_expr *vector = kt_quotient(b->pool, position, width),
                *count = kt_group_vectors(b->pool, run, width);
  output->is_due = kt_and(b->pool, output->is_due, kt_less(b, vector, count));
  kt_locate_vector(b, run, kt_clamp_below(b, vector, count), width, &output->point);
}

static kt_output_list outputs_of(const builder *job) {
  kt_builder *b = job->b;
  int run = job->tiles[KT_COLUMNS].is_interleaved ? 4 : 2; /* of neighbouring columns in a thread */
  int width = kt_vector_for(run, kt_last_extent(&job->c->product->sides[KT_COLUMNS].run));
  kt_output_list outputs = {0};
  for (int row = 0; row < job->totals.row_groups; row++) {
    for (int i = 0; i < 2 * job->totals.column_groups; i += width) {
      kt_output output = {.point = job->tiles[KT_ROWS].point,
                          .is_due = kt_below(b, job->depth_warp, 1),
                          .total = kt_vector_of(b, kt_row_of_totals(&job->totals, row) + i, width)};
      place_output(job, KT_ROWS, kt_offset(b->pool, kt_own_row(b), (int64_t)row * KT_GROUP), 1,
                   &output);
      place_output(
          job, KT_COLUMNS,
          kt_step(b->pool, kt_own_column(b), run / 2, kt_int(b->pool, i / run * 4 * run + i % run)),
          width, &output);
      KT_PUSH(kt_pool_arena(b->pool), outputs, output);
    }
  }
  return outputs;
}

void kt_build_warp_contraction(kt_builder *b, const void *analysis, const int *values) {
  const kt_warp_contraction *c = analysis;
  builder job = {.b = b, .c = c, .values = values, .plan = kt_warp_plan_of(c, values)};
  job.warp = (kt_warp){b, job.plan.instruction, values[KT_WARP_FRAGMENTS]};
  kt_dtype sum = kt_is_float(job.plan.instruction->element) ? KT_FLOAT32 : KT_INT32;
  kt_split split =
      kt_begin_split(b, c->product->nest, values[KT_WARP_SPLIT], values[KT_WARP_JOIN], sum);
  for (int side = 0; side < 2; side++) {
    job.tiles[side] = kt_new_tile(b, &job.plan.tiles[side]);
    const kt_packing *packing = &c->factors[values[KT_WARP_INSTRUCTION]]->packings[side];
    if (!packing->rank) continue;
    kt_buffer *weight = &b->routine->buffers.items[job.plan.tiles[side].source->factor->number];
    weight->packing = *packing, weight->elements = kt_packed_elements(packing);
  }
  job.tiles[KT_COLUMNS].is_interleaved =
      job.plan.tiles[KT_COLUMNS].source->staging != KT_COPIED_TRANSPOSED;
  int exchange = job.plan.exchanged ? kt_add_scratch(b, KT_SHARED, sum, job.plan.exchanged) : -1;

  place_block(&job);
  place_warp(&job);
  job.totals = kt_new_totals(&job.warp, values[KT_WARP_TILE], values[KT_WARP_TILE + 1]);
  multiply(&job);
  if (job.plan.exchanged) join_warps(&job, exchange);
  kt_store_outputs(b, &split, job.part, job.tile, outputs_of(&job));
  kt_end_split(b, &split);
}
