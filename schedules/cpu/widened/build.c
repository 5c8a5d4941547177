/* The loops of widened.h, and its register tile. */
#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/widened/state.h"

enum { LINE = KT_CACHE_LINE / sizeof(int32_t) };

static kt_word_buffer add_word_buffer(const kt_widened_state *s, int64_t lines, int64_t line) {
  int64_t point = kt_odd_lines(lines * line);
  return (kt_word_buffer){.buffer = kt_add_word_scratch(s->b, point * s->analysis->points),
                          .line = line,
                          .point = point};
}

static void add_buffers(kt_widened_state *s) {
  const kt_widened_plan *plan = s->plan;
  const kt_widened_analysis *a = s->analysis;
  kt_buffer *weight = &s->b->routine->buffers.items[a->weight->number];
  weight->packing = kt_widened_packing(plan);
  weight->elements = kt_packed_elements(&weight->packing);
  int64_t lanes = plan->lanes, width = plan->strip * lanes;
  int64_t line =
      kt_round_up(a->quads + (a->run_quads % lanes || plan->depth % lanes ? lanes - 1 : 0), lanes);
  s->inputs = add_word_buffer(s, KT_HALVES * plan->block_rows,
                              line >= 4 * LINE ? kt_odd_lines(line) : line);
  s->weights = add_word_buffer(s, plan->strip, kt_odd_lines(plan->depth * KT_HALVES * lanes));
  s->sums = add_word_buffer(s, a->filter ? plan->block_rows : plan->rows, width);
  s->row_terms = add_word_buffer(s, plan->chunks, plan->block_rows);
  s->column_terms = kt_add_word_scratch(s->b, width);
  s->between = kt_add_word_scratch(s->b, lanes * KT_HALVES * a->points);
}

static const kt_expr *add_products(const kt_widened_state *s, const kt_expr *x, const kt_expr *y,
                                   const kt_expr *total) {
  return kt_multiply_add(s->b, &s->analysis->instruction, x, y, total);
}

/* Even times odd, for a vector of a row's quads from `first` on. */
static const kt_expr *add_row_products(const kt_widened_state *s, const kt_expr *point,
                                       const kt_expr *row, const kt_expr *first,
                                       const kt_expr *total) {
  const kt_expr *quads = kt_add(s->b->pool, first, kt_lane(s->b, s->plan->lanes)),
                *words[KT_HALVES];
  for (int half = 0; half < KT_HALVES; half++) {
    words[half] = kt_read_word(s, s->inputs.buffer, kt_input_index(s, point, row, half, quads));
  }
  return add_products(s, words[KT_EVEN], words[KT_ODD], total);
}

static void find_row_terms(const kt_widened_state *s) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_widened_plan *plan = s->plan;
  int64_t lanes = plan->lanes, whole = plan->depth / lanes, rest = plan->depth % lanes;
  const kt_expr *point, *vector;
  KT_WITHIN(b, point = kt_for_range(b, 0, s->analysis->points)) {
    const kt_expr *row = kt_for(b, kt_int(pool, 0), kt_sub(pool, s->end_row, s->first_row));
    const kt_expr *chunk = kt_for_range(b, 0, plan->chunks),
                  *first = kt_scale(pool, chunk, plan->depth);
    const kt_expr *total = kt_hold_word(b, kt_int(pool, 0));
    if (rest) {
      const kt_expr *products =
          add_row_products(s, point, row, kt_offset(pool, first, whole * lanes), total);
      const kt_expr *exists = kt_binary(pool, KT_LESS, kt_lane(b, lanes), kt_int(pool, rest));
      kt_assign(b, total, kt_select(pool, exists, products, total));
    }
    if (whole) {
      KT_WITHIN(b, vector = kt_for_range(b, 0, whole)) {
        kt_assign(b, total,
                  add_row_products(s, point, row, kt_step(pool, vector, lanes, first), total));
      }
    }
    kt_store(b, s->row_terms.buffer, kt_word_index(s, &s->row_terms, point, chunk, row),
             kt_unary(pool, KT_NEG, kt_fold_lanes(b, KT_REDUCE_SUM, total)));
  }
}

static const kt_expr *weight_at(const kt_widened_state *s, const kt_expr *point,
                                const kt_expr *vector, const kt_expr *quad, int half) {
  return kt_read_word(s, s->weights.buffer, kt_weight_index(s, point, vector, quad, half));
}

/* Like those of the rows, they are kept negated. */
static void find_column_terms(const kt_widened_state *s, const kt_expr *point) {
  kt_builder *b = s->b;
  const kt_widened_plan *plan = s->plan;
  int unroll = kt_divisor_up_to(plan->depth, kt_greater(4 / plan->strip, 1));
  const kt_expr *totals[KT_MOST_STRIP], *round;
  for (int i = 0; i < plan->strip; i++) totals[i] = kt_hold_word(b, kt_int(b->pool, 0));
  KT_WITHIN(b, round = kt_for_range(b, 0, plan->depth / unroll)) {
    for (int i = 0; i < plan->strip * unroll; i++) {
      const kt_expr *quad = kt_step(b->pool, round, unroll, kt_int(b->pool, i / plan->strip));
      const kt_expr *vector = kt_int(b->pool, i % plan->strip), *total = totals[vector->number];
      kt_assign(b, total,
                add_products(s, weight_at(s, point, vector, quad, KT_EVEN),
                             weight_at(s, point, vector, quad, KT_ODD), total));
    }
  }
  for (int i = 0; i < plan->strip; i++) {
    const kt_expr *negated = kt_cast(b->pool, kt_unary(b->pool, KT_NEG, totals[i]), KT_INT32);
    kt_store(b, s->column_terms, kt_lanes_of(s, kt_int(b->pool, i)), negated);
  }
}

typedef struct tile {
  const kt_widened_state *s;
  kt_register_tile registers;
  const kt_expr *point, *row,
      *vector;           /* the last two are its first, within the block and the strip */
  const kt_expr *number; /* among those that use the present weights */
} tile;

static const kt_expr *input_of(const tile *t, int row, const kt_expr *quad, int half) {
  const kt_widened_state *s = t->s;
  kt_pool *pool = s->b->pool;
  quad = kt_step(pool, s->chunk, s->plan->depth, quad);
  return kt_hold_word(
      s->b, kt_read_word(s, s->inputs.buffer,
                         kt_input_index(s, t->point, kt_offset(pool, t->row, row), half, quad)));
}

/* Takes both halves of a quad at once if they are paired, and otherwise just `first`. */
static void multiply_halves(const tile *t, const kt_expr *quad, int first) {
  const kt_widened_state *s = t->s;
  kt_builder *b = s->b;
  const kt_expr *inputs[KT_MOST_TILE][KT_HALVES] = {0}, *weights[KT_MOST_TILE][KT_HALVES] = {0};
  for (int i = 0; i < t->registers.rows * t->registers.vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(&t->registers, i);
    const kt_expr **x = inputs[cell.row], **w = weights[cell.vector];
    for (int half = first; half <= first + s->plan->is_paired; half++) {
      if (!w[half])
        w[half] = kt_hold_word(
            b, weight_at(s, t->point, kt_offset(b->pool, t->vector, cell.vector), quad, half));
      if (!x[half]) x[half] = input_of(t, cell.row, quad, half);
    }
    const kt_expr *total = kt_total_at(&t->registers, cell);
    kt_assign(b, total,
              s->plan->is_paired
                  ? add_products(s, kt_step_halves(b->pool, x[KT_EVEN], 1, w[KT_ODD]),
                                 kt_step_halves(b->pool, x[KT_ODD], 1, w[KT_EVEN]), total)
                  : add_products(s, x[first], w[first], total));
  }
}

/* The next chunk's bytes come in while this one's are multiplied, a share for each tile. */
static void prefetch_weights(const tile *t) {
  enum { MOST_LINES = 24 };
  const kt_widened_state *s = t->s;
  const kt_widened_plan *plan = s->plan;
  kt_pool *pool = s->b->pool;
  int64_t bytes = kt_packed_chunk_bytes(plan);
  int64_t tiles =
      s->analysis->points * (plan->row_tiles / plan->row_blocks) * (plan->strip / plan->vectors);
  int64_t share = kt_lesser(kt_ceil_quotient(bytes, tiles), (int64_t)MOST_LINES * KT_CACHE_LINE);
  const kt_expr *first =
      kt_step(pool, t->number, share, kt_offset(pool, kt_packed_start(s), bytes));
  for (int64_t offset = 0; offset < share; offset += KT_CACHE_LINE) {
    kt_prefetch_at(s->b, (int)s->analysis->weight->number, kt_offset(pool, first, offset),
                   KT_TO_LEVEL_2);
  }
}

static const kt_expr *sum_index(const tile *t, int i) {
  const kt_widened_state *s = t->s;
  kt_pool *pool = s->b->pool;
  int vectors = t->registers.vectors;
  const kt_expr *row = kt_offset(pool, s->analysis->filter ? t->row : kt_int(pool, 0), i / vectors);
  return kt_word_index(s, &s->sums, t->point, row,
                       kt_lanes_of(s, kt_offset(pool, t->vector, i % vectors)));
}

static void multiply_tile(tile t, int rows) {
  const kt_widened_state *s = t.s;
  const kt_widened_plan *plan = s->plan;
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  int size = rows * plan->vectors;
  t.registers = (kt_register_tile){.b = b,
                                   .accumulator = KT_INT32,
                                   .rows = rows,
                                   .vectors = plan->vectors,
                                   .summation.loop = -1};
  kt_begin_tile(&t.registers, kt_int(pool, 0));
  const kt_expr **totals = t.registers.totals, *round;
  for (int i = 0; i < size && plan->is_paired; i++) {
    const kt_expr *row = kt_word_index(s, &s->row_terms, t.point, s->chunk,
                                       kt_offset(pool, t.row, i / plan->vectors));
    const kt_expr *column = kt_read_word(
        s, s->column_terms, kt_lanes_of(s, kt_offset(pool, t.vector, i % plan->vectors)));
    kt_assign(
        b, totals[i],
        kt_cast(pool, kt_add(pool, column, kt_read_word(s, s->row_terms.buffer, row)), KT_INT32));
  }
  KT_WITHIN(b, round = kt_for_range(b, 0, plan->depth / plan->unroll)) {
    for (int i = 0; i < plan->unroll * KT_HALVES; i += 1 + plan->is_paired) {
      multiply_halves(&t, kt_step(pool, round, plan->unroll, kt_int(pool, i / KT_HALVES)),
                      i % KT_HALVES);
    }
  }
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_LESS, kt_int(pool, 0), s->chunk))) {
    for (int i = 0; i < size; i++) {
      kt_assign(b, totals[i],
                kt_reduce_into(pool, KT_REDUCE_SUM, totals[i],
                               kt_read_word(s, s->sums.buffer, sum_index(&t, i))));
    }
  }
  for (int i = 0; i < size; i++) kt_store(b, s->sums.buffer, sum_index(&t, i), totals[i]);
}

/* The row tiles that have all their rows; the others have one fewer. */
static int64_t full_tiles(const kt_widened_plan *plan) {
  return plan->analysis->rows - plan->row_tiles * (plan->rows - 1);
}

static const kt_expr *first_row_of(const kt_widened_state *s, const kt_expr *row_tile) {
  kt_pool *pool = s->b->pool;
  return kt_step(pool, row_tile, s->plan->rows - 1,
                 kt_binary(pool, KT_MIN, row_tile, kt_int(pool, full_tiles(s->plan))));
}

static void multiply_row_tile(const kt_widened_state *s, const kt_expr *point,
                              const kt_expr *row_tile) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_widened_plan *plan = s->plan;
  int64_t each = plan->strip / plan->vectors,
          all = kt_ceil_quotient(s->analysis->columns, (int64_t)plan->vectors * plan->lanes);
  const kt_expr *left = kt_binary(pool, KT_MIN, kt_step(pool, s->strip, -each, kt_int(pool, all)),
                                  kt_int(pool, each));
  const kt_expr *first = kt_let(b, first_row_of(s, row_tile), 0, s->analysis->rows - 1),
                *column_tile;
  const kt_expr *is_full = kt_binary(pool, KT_LESS, row_tile, kt_int(pool, full_tiles(plan)));
  tile t = {.s = s,
            .point = point,
            .row = kt_let(b, kt_sub(pool, first, s->first_row), 0, plan->block_rows - 1)};
  KT_WITHIN(b, column_tile = kt_for(b, kt_int(pool, 0), left)) {
    t.vector = kt_scale(pool, column_tile, plan->vectors);
    t.number = kt_step(pool, point, plan->row_tiles / plan->row_blocks,
                       kt_sub(pool, row_tile, s->first_tile));
    t.number = kt_step(pool, t.number, each, column_tile);
    prefetch_weights(&t);
    kt_if(b, is_full);
    multiply_tile(t, plan->rows);
    kt_else(b);
    if (full_tiles(plan) < plan->row_tiles) multiply_tile(t, plan->rows - 1);
  }
  if (s->analysis->filter) return;
  kt_store_rows(s, first,
                kt_select(pool, is_full, kt_int(pool, plan->rows), kt_int(pool, plan->rows - 1)));
}

void kt_build_widened(kt_builder *b, const kt_widened_plan *plan) {
  kt_pool *pool = b->pool;
  const kt_widened_analysis *a = plan->analysis;
  kt_widened_state s = {.b = b, .plan = plan, .analysis = a};
  add_buffers(&s);
  const int64_t blocks[] = {a->batches.points, plan->column_blocks, plan->row_blocks};
  const kt_expr *task = kt_begin_kernel(b, blocks[0] * blocks[1] * blocks[2], 0, plan->lanes)->task,
                *block[3];
  kt_unflatten(pool, task, KT_COUNT(blocks), blocks, block);
  s.batch = kt_let(b, block[0], 0, blocks[0] - 1);
  kt_place_axes(pool, a->nest, &a->batches, s.batch, &s.point);
  kt_span strips = kt_block_of(pool, block[1], blocks[1], plan->strips);
  kt_span tiles = kt_block_of(pool, block[2], blocks[2], plan->row_tiles);
  s.first_tile = kt_let(b, tiles.begin, 0, plan->row_tiles - 1);
  s.end_tile = kt_let(b, tiles.end, 1, plan->row_tiles);
  s.first_row = kt_let(b, first_row_of(&s, s.first_tile), 0, a->rows - 1);
  s.end_row = kt_let(b, first_row_of(&s, s.end_tile), 1, a->rows);

  kt_widen_inputs(s);
  if (plan->is_paired) find_row_terms(&s);
  KT_WITHIN(b, s.strip = kt_for(b, strips.begin, strips.end)) {
    KT_WITHIN(b, s.chunk = kt_for_range(b, 0, plan->chunks)) {
      kt_widen_weights(&s);
      const kt_expr *point = kt_for_range(b, 0, a->points);
      if (plan->is_paired) find_column_terms(&s, point);
      multiply_row_tile(&s, point, kt_for(b, s.first_tile, s.end_tile));
    }
    if (a->filter) kt_store_patches(s);
  }
}
