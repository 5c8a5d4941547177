/* The loops of schedules/cpu/blockwise.h. */
#include <math.h>

#include "schedules/cpu/blockwise.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tiling.h"
#include "schedules/scope.h"

enum { WORD_BITS = 32, WORD_BYTES = 4, COPY_LANES = 4, WORDS_IN_A_TASK = 4096 };
/* What rounding leaves is at most a half, so the next digit is at most 127. */
#define RADIX 254.0F
#define LEAST_SEGMENT_SIZE 0x1p-100F /* whose reciprocal is finite */

enum { INPUT_SUM, INPUT_SCALE, SEGMENT_FACTS };

typedef struct state {
  kt_builder *b;
  const kt_blockwise_plan *plan;
  const kt_blockwise_analysis *analysis;
  int fields, planes; /* a plane holds one digit of the inputs, or the floats */
  int64_t segments;   /* of a row */
  int inputs;         /* [row][word][plane][field] */
  int facts;          /* [row][segment][INPUT_SUM and INPUT_SCALE] */
  int totals;         /* between the blocks of a long sum */

  const kt_expr *column_tile, *first_row, *segment;
} state;

kt_packing kt_blockwise_packing(const kt_blockwise_plan *plan, const kt_expr *read) {
  const kt_blockwise_analysis *a = plan->analysis;
  int64_t width = (int64_t)plan->vectors * plan->lanes;
  const int axes[] = {a->column, a->block, a->word, a->column};
  const int64_t extents[] = {plan->column_tiles, a->blocks, read == a->words ? a->block_words : 1,
                             width};
  const int64_t steps[] = {width, 1, 1, 1};
  kt_packing packing = {
      .rank = KT_COUNT(axes), .offset = kt_constant_term(read->operands[0]), .columns = a->columns};
  for (int i = 0; i < packing.rank; i++) {
    int64_t stride = 0;
    if (axes[i] >= 0) kt_stride_of(read->operands[0], axes[i], &stride);
    packing.axes[i] = (kt_packed_axis){.extent = extents[i],
                                       .stride = stride * steps[i],
                                       .column = axes[i] == a->column ? steps[i] : 0};
  }
  return packing;
}

static void pack(const state *s, const kt_expr *read) {
  if (!read) return;
  kt_buffer *buffer = &s->b->routine->buffers.items[read->number];
  buffer->packing = kt_blockwise_packing(s->plan, read);
  buffer->elements = kt_packed_elements(&buffer->packing);
}

/* `word` counts within the present segment. */
static const kt_expr *input_index(const state *s, const kt_expr *row, const kt_expr *word,
                                  int plane, const kt_expr *field) {
  const int64_t extents[] = {0, s->segments, s->analysis->segment_words, s->planes, s->fields};
  return kt_flatten(s->b->pool, KT_COUNT(extents), extents,
                    (const kt_expr *[]){row, s->segment, word, kt_int(s->b->pool, plane), field});
}

static const kt_expr *fact_index(const state *s, const kt_expr *row, int fact) {
  kt_pool *pool = s->b->pool;
  return kt_step(pool, kt_step(pool, row, s->segments, s->segment), SEGMENT_FACTS,
                 kt_int(pool, fact));
}

/* The last field is shifted down, since a mask would leave it the sign bit. */
static const kt_expr *smaller_by_place(const state *s, const kt_expr *field) {
  kt_pool *pool = s->b->pool;
  const kt_expr *factor = kt_float(pool, 1);
  for (int i = 1; i < s->fields - 1; i++) {
    factor = kt_select(pool, kt_binary(pool, KT_EQUAL, field, kt_int(pool, i)),
                       kt_float(pool, ldexpf(1, -i * s->analysis->bits)), factor);
  }
  return factor;
}

/* Opens a loop over the segment's words. */
static const kt_expr *for_words(const state *s, kt_point *point) {
  const kt_blockwise_analysis *a = s->analysis;
  kt_pool *pool = s->b->pool;
  const kt_expr *word = kt_for_range(s->b, 0, a->segment_words);
  if (a->word >= 0)
    point->at[a->word] =
        kt_step(pool, kt_remainder(pool, s->segment, a->segments), a->segment_words, word);
  return word;
}

/* Where they are bytes, the inputs of the even fields come first. */
static const kt_expr *inputs_at(const state *s, kt_point point, int part) {
  kt_builder *b = s->b;
  const kt_blockwise_analysis *a = s->analysis;
  const kt_expr *lane = kt_lane(b, COPY_LANES);
  point.at[a->field] = s->plan->digits ? kt_step(b->pool, lane, 2, kt_int(b->pool, part))
                                       : kt_offset(b->pool, lane, (int64_t)part * COPY_LANES);
  return kt_at_point(b, a->bytes ? a->bytes : a->input, &point);
}

/* The value of a first digit of 1. */
static const kt_expr *digit_unit(const state *s, kt_point point) {
  kt_builder *b = s->b;
  const kt_expr *largest = kt_local(b, kt_float(b->pool, LEAST_SEGMENT_SIZE), true);
  KT_WITHIN(b, for_words(s, &point)) {
    for (int part = 0; part * COPY_LANES < s->fields; part++) {
      kt_assign(b, largest,
                kt_binary(b->pool, KT_MAX, largest,
                          kt_unary(b->pool, KT_ABS, inputs_at(s, point, part))));
    }
  }
  return kt_mul(b->pool, kt_fold_lanes(b, KT_REDUCE_MAX, largest),
                kt_float(b->pool, 1.0F / INT8_MAX));
}

/* Returns them as floats, to be added up. */
static const kt_expr *store_inputs(const state *s, const kt_expr *x, const kt_expr *row,
                                   const kt_expr *word, int part) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *place = kt_offset(pool, kt_lane(b, COPY_LANES), (int64_t)part * COPY_LANES);
  if (s->planes == 1) {
    kt_store(b, s->inputs, input_index(s, row, word, 0, place),
             s->plan->digits ? x : kt_mul(pool, x, smaller_by_place(s, place)));
    return kt_cast(pool, x, KT_FLOAT32);
  }
  const kt_expr *whole = kt_local(b, x, true), *rest = kt_local(b, whole, true);
  for (int plane = 0; plane < s->planes; plane++) {
    const kt_expr *digit = kt_unary(pool, KT_ROUND16, rest);
    kt_store(b, s->inputs, input_index(s, row, word, plane, place), digit);
    kt_assign(b, rest,
              kt_mul(pool, kt_sub(pool, rest, kt_unary(pool, KT_TO_FLOAT, digit)),
                     kt_float(pool, RADIX)));
  }
  return whole;
}

static void prepare_inputs(state s) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_blockwise_analysis *a = s.analysis;
  int64_t all = a->rows.points * s.segments,
          tasks = kt_bounded(all * a->segment_words / WORDS_IN_A_TASK, 1, all);
  kt_span own =
      kt_share_of(pool, kt_begin_kernel(b, tasks, 0, COPY_LANES)->task, kt_int(pool, tasks),
                  kt_scale(pool, kt_run_points(pool, a->nest, &a->rows), s.segments));
  const kt_expr *number = kt_for(b, own.begin, own.end), *word;
  const kt_expr *row = kt_let(b, kt_quotient(pool, number, s.segments), 0, a->most_rows - 1);
  s.segment = kt_let(b, kt_remainder(pool, number, s.segments), 0, s.segments - 1);
  kt_point point = {0};
  kt_place_axes(pool, a->nest, &a->rows, row, &point);
  if (a->block >= 0) point.at[a->block] = kt_quotient(pool, s.segment, a->segments);
  const kt_expr *unit = a->bytes         ? kt_at_point(b, a->input_scale, &point)
                        : s.plan->digits ? digit_unit(&s, point)
                                         : NULL;
  const kt_expr *inverse =
      s.planes > 1 ? kt_local(b, kt_binary(pool, KT_DIV, kt_float(pool, 1), unit), false) : NULL;
  const kt_expr *sum = kt_local(b, kt_float(pool, 0), true);
  KT_WITHIN(b, word = for_words(&s, &point)) {
    const kt_expr *both = NULL;
    for (int part = 0; part * COPY_LANES < s.fields; part++) {
      const kt_expr *x = inputs_at(&s, point, part);
      x = store_inputs(&s, inverse ? kt_mul(pool, x, inverse) : x, row, word, part);
      both = both ? kt_add(pool, both, x) : x;
    }
    kt_assign(b, sum, kt_add(pool, sum, both));
  }
  const kt_expr *factor = kt_float(pool, a->offset ? -1 : -a->fixed_offset);
  kt_store(b, s.facts, fact_index(&s, row, INPUT_SUM),
           kt_mul(pool, kt_fold_lanes(b, KT_REDUCE_SUM, sum), factor));
  if (unit) kt_store(b, s.facts, fact_index(&s, row, INPUT_SCALE), unit);
}

/* Where vector `vector` of the packed row number `number`, of `count` in a column tile, starts. */
static const kt_expr *packed_index(const state *s, const kt_expr *number, int64_t count,
                                   int vector) {
  kt_pool *pool = s->b->pool;
  const kt_expr *row = kt_step(pool, s->column_tile, count, number);
  return kt_scale(pool, kt_step(pool, row, s->plan->vectors, kt_int(pool, vector)), s->plan->lanes);
}

static const kt_expr *read_packed(const state *s, const kt_expr *read, const kt_expr *first) {
  return kt_read(s->b, (int)read->number, kt_add(s->b->pool, first, kt_lane(s->b, s->plan->lanes)),
                 NULL);
}

/* For `rows` packed rows of a weight that has `in_a_block` of them for each block. */
static void prefetch(const state *s, const kt_expr *read, const kt_expr *first, int64_t rows,
                     int64_t in_a_block) {
  if (!s->plan->prefetch) return;
  int64_t size = (int64_t)kt_dtype_size(s->b->routine->buffers.items[read->number].dtype);
  int64_t width = (int64_t)s->plan->vectors * s->plan->lanes;
  int64_t ahead =
      kt_greater(s->plan->prefetch / WORD_BYTES * in_a_block / s->analysis->block_words, 2 * width);
  for (int64_t offset = 0; offset < rows * width; offset += KT_CACHE_LINE / size) {
    kt_prefetch_at(s->b, (int)read->number, kt_offset(s->b->pool, first, ahead + offset),
                   KT_TO_LEVEL_1);
  }
}

static const kt_expr *field_of(const state *s, const kt_expr *word, int step) {
  kt_pool *pool = s->b->pool;
  int bits = s->analysis->bits;
  int64_t mask = (1 << bits) - 1;
  if (s->plan->digits || step == s->fields - 1) {
    if (step) word = kt_binary(pool, KT_SHIFT_RIGHT, word, kt_int(pool, (int64_t)step * bits));
    if (s->plan->digits) return kt_binary(pool, KT_BIT_AND, word, kt_int(pool, mask * 0x01010101));
    step = 0;
  }
  return kt_unary(pool, KT_TO_FLOAT,
                  kt_binary(pool, KT_BIT_AND, word, kt_int(pool, mask << step * bits)));
}

static const kt_expr *row_of(const state *s, int row) {
  return kt_offset(s->b->pool, s->first_row, row);
}

static void multiply_word(const state *s, const kt_register_tile *tile, const kt_expr *word) {
  kt_builder *b = s->b;
  const kt_blockwise_analysis *a = s->analysis;
  const kt_expr *number = kt_step(b->pool, s->segment, a->segment_words, word),
                *words[KT_MOST_TILE];
  for (int v = 0; v < tile->vectors; v++) {
    const kt_expr *first = packed_index(s, number, a->blocks * a->block_words, v);
    words[v] = kt_unary(b->pool, KT_WRAP32, read_packed(s, a->words, first));
  }
  int group = tile->instruction->k;
  for (int step = 0; step < s->fields / group; step++) {
    const kt_expr *inputs[KT_MOST_TILE] = {0};
    for (int i = 0; i < tile->rows * tile->vectors; i++) {
      kt_tile_cell cell = kt_cell_in_order(tile, i);
      if (!inputs[cell.row]) {
        const kt_expr *index =
            input_index(s, row_of(s, cell.row / s->planes), word, cell.row % s->planes,
                        kt_int(b->pool, (int64_t)step * group));
        const kt_expr *x =
            kt_read_operand(b->pool, tile->instruction, kt_read(b, s->inputs, index, NULL));
        inputs[cell.row] = kt_bounded_local(b, x, x->least, x->most);
      }
      const kt_expr *total = kt_total_at(tile, cell);
      kt_assign(b, total,
                kt_multiply_add(b, tile->instruction, inputs[cell.row],
                                field_of(s, words[cell.vector], step), total));
    }
  }
}

static const kt_expr *join_planes(const state *s, const kt_register_tile *sums, kt_tile_cell cell) {
  kt_pool *pool = s->b->pool;
  const kt_expr *all = NULL;
  for (int plane = s->planes - 1; plane >= 0; plane--) {
    kt_tile_cell own = {.row = cell.row * s->planes + plane, .vector = cell.vector};
    const kt_expr *sum = kt_cast(pool, kt_total_at(sums, own), KT_FLOAT32);
    all = all ? kt_fused(pool, all, kt_float(pool, 1 / RADIX), sum) : sum;
  }
  return all;
}

static void add_segment(const state *s, const kt_register_tile *totals) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_blockwise_analysis *a = s->analysis;
  int unroll = s->plan->unroll;
  kt_register_tile sums = {.b = b,
                           .instruction = s->plan->digits ? &a->integer_instruction
                                                          : &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
                           .accumulator = s->plan->digits ? KT_INT32 : KT_FLOAT32,
                           .rows = totals->rows * s->planes,
                           .vectors = totals->vectors,
                           .summation.loop = -1};
  const kt_expr *block = kt_quotient(pool, s->segment, a->segments), *round;
  prefetch(s, a->scale, packed_index(s, block, a->blocks, 0), 1, 1);
  kt_begin_tile(&sums, kt_zero(pool, sums.accumulator));
  KT_WITHIN(b, round = kt_for_range(b, 0, a->segment_words / unroll)) {
    const kt_expr *first = kt_scale(pool, round, unroll),
                  *number = kt_step(pool, s->segment, a->segment_words, first);
    prefetch(s, a->words, packed_index(s, number, a->blocks * a->block_words, 0), unroll,
             a->block_words);
    for (int i = 0; i < unroll; i++) multiply_word(s, &sums, kt_offset(pool, first, i));
  }
  for (int i = 0; i < totals->rows * totals->vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(totals, i);
    const kt_expr *row = row_of(s, cell.row),
                  *first = packed_index(s, block, a->blocks, cell.vector);
    const kt_expr *sum = join_planes(s, &sums, cell);
    const kt_expr *correction = kt_read(b, s->facts, fact_index(s, row, INPUT_SUM), NULL);
    sum = a->offset ? kt_fused(pool, kt_cast(pool, read_packed(s, a->offset, first), KT_FLOAT32),
                               correction, sum)
                    : kt_add(pool, sum, correction);
    if (s->plan->digits)
      sum = kt_mul(pool, sum, kt_read(b, s->facts, fact_index(s, row, INPUT_SCALE), NULL));
    const kt_expr *total = kt_total_at(totals, cell);
    kt_assign(b, total, kt_fused(pool, sum, read_packed(s, a->scale, first), total));
  }
}

static void store_results(const state *s, const kt_register_tile *tile, const kt_expr *column_tile,
                          int64_t columns) {
  kt_pool *pool = s->b->pool;
  int64_t lanes = s->plan->lanes;
  for (int row = 0; row < tile->rows; row++) {
    kt_point point = {0};
    kt_place_axes(pool, s->analysis->nest, &s->analysis->rows, row_of(s, row), &point);
    for (int v = 0; v * lanes < columns; v++) {
      const kt_expr *vector = kt_step(pool, column_tile, tile->vectors, kt_int(pool, v));
      point.at[s->analysis->column] =
          kt_step(pool, vector, lanes, kt_lane(s->b, kt_lesser(lanes, columns - v * lanes)));
      kt_store_result(s->b, s->analysis->nest, &point,
                      kt_total_at(tile, (kt_tile_cell){.row = row, .vector = v}));
    }
  }
}

static void multiply_tile(state s, const kt_expr *first_row, int rows) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_blockwise_analysis *a = s.analysis;
  kt_sum_loops loops = {.count = 1,
                        .extents = &s.segments,
                        .unrolled = 1,
                        .later = s.plan->digits ? 0 : a->segment_words * s.fields};
  kt_register_tile totals = {.b = b,
                             .accumulator = KT_FLOAT32,
                             .rows = rows,
                             .vectors = s.plan->vectors,
                             .spill = s.totals};
  totals.summation = kt_plan_summation(a->nest, &loops);
  KT_WITHIN(b, s.first_row = kt_let(b, first_row, 0, a->most_rows - rows)) {
    kt_begin_tile(&totals, kt_float(pool, 0));
    kt_sum_block block = kt_for_blocks(totals.sum, 0, s.segments);
    KT_WITHIN(b, s.segment = kt_for_span(b, block.rounds)) add_segment(&s, &totals);
    kt_end_blocks(&block);
    kt_end_tile(&totals);

    int64_t width = (int64_t)totals.vectors * s.plan->lanes, whole = a->columns / width;
    kt_if(b, kt_binary(pool, KT_LESS, s.column_tile, kt_int(pool, whole)));
    if (whole) {
      const kt_expr *column_tile;
      KT_WITHIN(b, column_tile = kt_let(b, s.column_tile, 0, whole - 1))
        store_results(&s, &totals, column_tile, width);
    }
    kt_else(b);
    store_results(&s, &totals, kt_int(pool, whole), a->columns % width);
  }
}

static void multiply_rows(state s, const kt_expr *row_tile, const kt_expr *all) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  int rows = s.plan->rows;
  const kt_expr *first = kt_scale(pool, row_tile, rows);
  if (all->op != KT_CONSTANT) {
    for (kt_row_piece piece = {0}; kt_next_row_piece(b, &piece, first, all, rows);)
      multiply_tile(s, piece.first, piece.rows);
    return;
  }
  int64_t full = all->number - s.plan->row_tiles * (rows - 1);
  kt_if(b, kt_binary(pool, KT_LESS, row_tile, kt_int(pool, full)));
  multiply_tile(s, first, rows);
  kt_else(b);
  if (full < s.plan->row_tiles)
    multiply_tile(s, kt_step(pool, row_tile, rows - 1, kt_int(pool, full)), rows - 1);
}

void kt_build_blockwise(kt_builder *b, const kt_blockwise_plan *plan) {
  kt_pool *pool = b->pool;
  const kt_blockwise_analysis *a = plan->analysis;
  state s = {.b = b,
             .plan = plan,
             .analysis = a,
             .fields = WORD_BITS / a->bits,
             .planes = (int)kt_greater(plan->digits, 1),
             .segments = a->blocks * a->segments};
  pack(&s, a->words), pack(&s, a->scale), pack(&s, a->offset);
  int64_t all = a->most_rows * s.segments;
  s.inputs = kt_add_scratch(b, KT_TEMPORARY, plan->digits ? KT_INT8 : KT_FLOAT32,
                            all * a->segment_words * s.planes * s.fields);
  s.facts = kt_add_scratch(b, KT_TEMPORARY, KT_FLOAT32, all * SEGMENT_FACTS);
  s.totals =
      kt_add_scratch(b, KT_SHARED, KT_FLOAT32, (int64_t)plan->rows * plan->vectors * plan->lanes);
  prepare_inputs(s);

  const kt_expr *task =
      kt_begin_kernel(b, plan->column_blocks * plan->row_blocks, 0, plan->lanes)->task;
  kt_span columns = kt_block_of(pool, kt_quotient(pool, task, plan->row_blocks),
                                plan->column_blocks, plan->column_tiles);
  const kt_expr *all_rows = kt_run_points(pool, a->nest, &a->rows);
  kt_span rows =
      kt_share_of(pool, kt_remainder(pool, task, plan->row_blocks), kt_int(pool, plan->row_blocks),
                  kt_parts_of(pool, all_rows, plan->rows));
  s.column_tile = kt_for(b, columns.begin, columns.end);
  multiply_rows(s, kt_for(b, rows.begin, rows.end), all_rows);
}
