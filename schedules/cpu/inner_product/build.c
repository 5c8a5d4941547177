/* The loops of plan.h, from the scaled rows to the output. */
#include "schedules/cpu/core.h"
#include "schedules/cpu/inner_product/plan.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

enum { LANES = KT_PAIRED_RUN };

typedef struct state {
  kt_builder *b;
  const kt_inner_product_plan *plan;
  kt_balanced_matrix matrix;
  kt_scaled_rows scaled;
  int weights, totals; /* buffers; the second is [row][width] */

  const kt_expr *all_rows, *full_tiles;
  kt_span tiles; /* of the block */
  kt_row_tile tile;
  const kt_expr *column_tile, *chunk;
  int64_t columns; /* of the column tile */
  kt_register_tile registers;
} state;

static const kt_expr *first_row_of(const state *s, const kt_expr *row_tile) {
  return kt_first_row_of(s->b->pool, row_tile, s->full_tiles, s->plan->rows);
}

/* Opens the loop over the block's row tiles, and returns the number of one among all. */
static const kt_expr *for_row_tiles(state *s) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_inner_product_plan *plan = s->plan;
  const kt_expr *tile = kt_for(b, s->tiles.begin, s->tiles.end);
  const kt_expr *end =
      kt_binary(pool, KT_MIN, first_row_of(s, kt_offset(pool, tile, 1)), s->all_rows);
  s->tile.number = kt_let(b, kt_sub(pool, tile, s->tiles.begin), 0, plan->block_tiles - 1);
  s->tile.rows.begin = kt_let(b, kt_sub(pool, first_row_of(s, tile), s->tile.first_row), 0,
                              (plan->block_tiles - 1) * plan->rows);
  s->tile.rows.end = kt_sub(pool, end, s->tile.first_row);
  return tile;
}

static const kt_expr *lanes_of(const state *s, const kt_expr *first, int vector) {
  return kt_add(s->b->pool, first,
                kt_offset(s->b->pool, kt_lane(s->b, LANES), (int64_t)vector * LANES));
}

static const kt_expr *panel_index(const state *s, const kt_expr *term) {
  kt_pool *pool = s->b->pool;
  return kt_scale(pool, kt_step(pool, s->column_tile, s->plan->terms, term), s->plan->width);
}

/* One term's operands, each of which is loaded when it is first asked for. */
typedef struct operands {
  const kt_expr *term, *inputs[KT_MOST_TILE], *weights[KT_MOST_TILE];
} operands;

static void load(const state *s, operands *of, kt_tile_cell cell) {
  kt_builder *b = s->b;
  const kt_expr *row = kt_offset(b->pool, s->tile.rows.begin, cell.row);
  if (!of->inputs[cell.row]) {
    const kt_expr *index = kt_step(b->pool, row, s->scaled.pitch, of->term);
    of->inputs[cell.row] = kt_local(b, kt_read(b, s->scaled.inputs, index, NULL), false);
  }
  of->weights[cell.vector] =
      kt_read(b, s->weights, lanes_of(s, panel_index(s, of->term), cell.vector), NULL);
}

static void add_pair(const state *s, const kt_expr *term, const kt_expr *run) {
  kt_pool *pool = s->b->pool;
  operands first = {.term = term}, second = {.term = kt_add(pool, term, run)};
  for (int i = 0; i < s->registers.rows * s->registers.vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(&s->registers, i);
    load(s, &first, cell), load(s, &second, cell);
    const kt_expr *total = kt_total_at(&s->registers, cell);
    kt_assign(s->b, total,
              kt_fused(pool, kt_add(pool, first.inputs[cell.row], second.weights[cell.vector]),
                       kt_add(pool, second.inputs[cell.row], first.weights[cell.vector]), total));
  }
}

static void add_plain(const state *s, const kt_expr *term) {
  operands own = {.term = term};
  for (int i = 0; i < s->registers.rows * s->registers.vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(&s->registers, i);
    load(s, &own, cell);
    const kt_expr *total = kt_total_at(&s->registers, cell);
    kt_assign(s->b, total,
              kt_fused(s->b->pool, own.inputs[cell.row], own.weights[cell.vector], total));
  }
}

/* Each row tile asks for its share of a later chunk. `step` counts within this one. */
static void prefetch_weights(const state *s, const kt_expr *step) {
  kt_pool *pool = s->b->pool;
  const kt_inner_product_plan *plan = s->plan;
  int64_t paired = 3 * kt_paired_steps(plan->terms);
  int64_t each = kt_ceil_quotient(3 * plan->terms * plan->width,
                                  paired * (plan->row_tiles / plan->row_blocks));
  const kt_expr *first = kt_scale(pool, s->chunk, plan->depth);
  const kt_expr *left = kt_sub(pool, kt_int(pool, paired), first);
  const kt_expr *steps =
      kt_quotient(pool, kt_binary(pool, KT_MIN, left, kt_int(pool, plan->depth)), 3);
  const kt_expr *progress = kt_add(pool, kt_mul(pool, s->tile.number, steps), step);
  const kt_expr *ahead =
      panel_index(s, kt_offset(pool, first, (int64_t)plan->prefetch * plan->depth));
  for (int64_t offset = 0; offset < each; offset += LANES) {
    kt_prefetch_at(s->b, s->weights, kt_step(pool, progress, each, kt_offset(pool, ahead, offset)),
                   KT_TO_LEVEL_2);
  }
}

static void prefetch_rows(const state *s, const kt_expr *step) {
  kt_pool *pool = s->b->pool;
  const kt_inner_product_plan *plan = s->plan;
  const kt_streams *streams = &plan->mapping->streams;
  kt_stream_pace pace = kt_inner_product_pace(plan);
  const kt_expr *tile = kt_step(pool, s->column_tile, pace.size, s->tile.number);
  step = kt_step(pool, s->chunk, plan->depth / 3, step);
  for (int i = 0; i < streams->count; i++)
    kt_prefetch_stream(s->b, &streams->items[i], &pace, s->tiles.end, tile, step, 1);
}

static void reduce_chunk(const state *s) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_inner_product_plan *plan = s->plan;
  int depth = b->open.count;
  const kt_expr *first = kt_scale(pool, s->chunk, plan->depth), *group, *place;
  const kt_expr *left = kt_sub(pool, kt_int(pool, kt_paired_steps(plan->terms)),
                               kt_scale(pool, s->chunk, plan->depth / 3));
  const kt_expr *steps = kt_let(
      b,
      kt_select(pool, kt_read(b, s->scaled.is_paired, s->tile.number, NULL),
                kt_binary(pool, KT_MIN, left, kt_int(pool, plan->depth / 3)), kt_int(pool, 0)),
      0, plan->depth / 3);
  KT_WITHIN(b, group = kt_for(b, kt_int(pool, 0), kt_parts_of(pool, steps, KT_PAIRED_RUN))) {
    const kt_expr *run = kt_int(pool, KT_PAIRED_RUN);
    if (kt_last_run(plan->terms)) {
      run = kt_let(b, kt_binary(pool, KT_MIN, run, kt_step(pool, group, -KT_PAIRED_RUN, steps)), 1,
                   KT_PAIRED_RUN);
    }
    place = kt_for(b, kt_int(pool, 0), run);
    const kt_expr *term = kt_add(pool, first, kt_step(pool, group, KT_PAIRED_GROUP, place));
    if (plan->prefetch) prefetch_weights(s, kt_step(pool, group, KT_PAIRED_RUN, place));
    if (plan->prefetches_rows) prefetch_rows(s, kt_step(pool, group, KT_PAIRED_RUN, place));
    add_plain(s, kt_step(pool, run, 2, term));
    add_pair(s, term, run);
  }
  const kt_expr *count = kt_binary(pool, KT_MIN, kt_sub(pool, kt_int(pool, plan->terms), first),
                                   kt_int(pool, plan->depth));
  KT_WITHIN(b, place = kt_for(b, kt_scale(pool, steps, 3), count)) {
    add_plain(s, kt_add(pool, first, place));
  }
  kt_end_to(b, depth);
}

static const kt_expr *total_index(const state *s, const kt_expr *row, int vector) {
  return lanes_of(s, kt_scale(s->b->pool, row, s->plan->width), vector);
}

static const kt_expr *of_columns(const state *s, int64_t start, int vector) {
  kt_pool *pool = s->b->pool;
  const kt_expr *first = kt_step(pool, s->column_tile, s->plan->width, kt_int(pool, start));
  return kt_read(s->b, s->weights, lanes_of(s, first, vector), NULL);
}

static kt_point at_vector(const state *s, kt_point point, int vector) {
  kt_pool *pool = s->b->pool;
  int64_t column = (int64_t)vector * LANES;
  const kt_expr *lane = kt_lane(s->b, kt_lesser(LANES, s->columns - column));
  point.at[s->plan->mapping->column] =
      kt_step(pool, s->column_tile, s->plan->width, kt_offset(pool, lane, column));
  return point;
}

static int vectors_of(const state *s) {
  return (int)kt_ceil_quotient(s->columns, LANES);
}

/* What each vector of columns adds to its totals: nothing, if they were summed plainly. */
static void hold_corrections(const state *s, const kt_expr **corrections) {
  kt_builder *b = s->b;
  const kt_expr *sign = kt_select(b->pool, kt_read(b, s->scaled.is_paired, s->tile.number, NULL),
                                  kt_float(b->pool, -1), kt_float(b->pool, 0));
  for (int v = 0; v < vectors_of(s); v++)
    corrections[v] =
        kt_local(b, kt_mul(b->pool, of_columns(s, s->matrix.corrections, v), sign), true);
}

static void store_row(const state *s, const kt_expr *row, kt_point point,
                      const kt_expr *const *totals, const kt_expr *const *corrections) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *scale = kt_local(b, kt_read(b, s->scaled.scales, row, NULL), false);
  const kt_expr *unwanted = kt_local(b, kt_read(b, s->scaled.corrections, row, NULL), false);
  const kt_expr *sums[KT_MOST_TILE];
  int vectors = vectors_of(s);
  for (int v = 0; v < vectors; v++) {
    const kt_expr *sum = kt_fused(pool, kt_sub(pool, totals[v], unwanted),
                                  of_columns(s, s->matrix.column_scales, v), corrections[v]);
    sums[v] = kt_local(b, kt_mul(pool, sum, scale), true);
  }
  for (int v = 0; v < vectors; v++) {
    kt_point own = at_vector(s, point, v);
    kt_store_result(b, s->plan->mapping->nest, &own, sums[v]);
  }
}

static void store_from_scratch(const state *s) {
  const kt_expr *corrections[KT_MOST_TILE] = {0}, *totals[KT_MOST_TILE] = {0}, *row;
  hold_corrections(s, corrections);
  kt_point point = {0};
  KT_WITHIN(s->b, row = kt_for_tile_rows(s->b, s->plan, &s->tile, &point)) {
    for (int v = 0; v < vectors_of(s); v++)
      totals[v] = kt_read(s->b, s->totals, total_index(s, row, v), NULL);
    store_row(s, row, point, totals, corrections);
  }
}

static void store_from_registers(const state *s) {
  kt_builder *b = s->b;
  const kt_inner_product_plan *plan = s->plan;
  const kt_expr *corrections[KT_MOST_TILE] = {0};
  hold_corrections(s, corrections);
  const kt_expr *first = kt_let(b, kt_add(b->pool, s->tile.first_row, s->tile.rows.begin), 0,
                                plan->positions.points - s->registers.rows);
  for (int i = 0; i < s->registers.rows; i++) {
    kt_point point = {0};
    kt_place_axes(b->pool, plan->mapping->nest, &plan->positions, kt_offset(b->pool, first, i),
                  &point);
    store_row(s, kt_offset(b->pool, s->tile.rows.begin, i), point,
              s->registers.totals + (ptrdiff_t)i * s->registers.vectors, corrections);
  }
  kt_end(b);
}

static void multiply_tile(state s, int rows, const kt_expr *is_last) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  int vectors = vectors_of(&s), depth = b->open.count;
  s.registers = (kt_register_tile){
      .b = b, .accumulator = KT_FLOAT32, .rows = rows, .vectors = vectors, .summation.loop = -1};
  kt_begin_tile(&s.registers, kt_float(pool, 0));
  reduce_chunk(&s);
  const kt_expr *indices[KT_MOST_TILE], **totals = s.registers.totals;
  for (int i = 0; i < rows * vectors; i++)
    indices[i] = total_index(&s, kt_offset(pool, s.tile.rows.begin, i / vectors), i % vectors);
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_LESS, kt_int(pool, 0), s.chunk))) {
    for (int i = 0; i < rows * vectors; i++)
      kt_assign(b, totals[i], kt_add(pool, totals[i], kt_read(b, s.totals, indices[i], NULL)));
  }
  if (s.plan->unrolls_epilogue) {
    kt_if(b, is_last);
    store_from_registers(&s);
    kt_else(b);
  }
  for (int i = 0; i < rows * vectors; i++) kt_store(b, s.totals, indices[i], totals[i]);
  kt_end_to(b, depth);
}

static void prefetch_results(const state *s) {
  kt_point point = {0};
  KT_WITHIN(s->b, kt_for_tile_rows(s->b, s->plan, &s->tile, &point)) {
    for (int v = 0; (int64_t)v * LANES < s->columns; v++) {
      kt_point own = at_vector(s, point, v);
      kt_prefetch_result(s->b, s->plan->mapping->nest, s->plan->mapping->row, &own);
    }
  }
}

static void multiply_column_tile(state s, const kt_expr *row_tiles) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_inner_product_plan *plan = s.plan;
  s.chunk = kt_for_range(b, 0, plan->chunks);
  const kt_expr *tile = for_row_tiles(&s);
  const kt_expr *is_last = kt_binary(pool, KT_EQUAL, s.chunk, kt_int(pool, plan->chunks - 1));
  if (plan->prefetches_results) {
    KT_WITHIN(b, kt_if(b, is_last)) prefetch_results(&s);
  }
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_LESS, tile, s.full_tiles))) {
    multiply_tile(s, plan->rows, is_last);
    kt_else(b);
    if (plan->rows > 1 && s.full_tiles != row_tiles) multiply_tile(s, plan->rows - 1, is_last);
  }
  if (plan->unrolls_epilogue) return;
  KT_WITHIN(b, kt_if(b, is_last)) store_from_scratch(&s);
}

/* Begins the kernel, places its block of row tiles, and returns its column tiles. */
static kt_span begin_task(state *s, const kt_expr *row_tiles) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_inner_product_plan *plan = s->plan;
  const kt_expr *blocks = kt_int(pool, plan->row_blocks),
                *strips = kt_int(pool, plan->column_blocks);
  if (row_tiles->op != KT_CONSTANT) {
    const kt_expr *fewest = kt_parts_of(pool, row_tiles, plan->block_tiles);
    blocks = kt_scale(pool, kt_parts_of(pool, fewest, plan->parts), plan->parts);
  }
  const kt_expr *unit = kt_begin_units(b, plan->row_blocks * plan->column_blocks, LANES,
                                       kt_mul(pool, blocks, strips));
  const kt_expr *inner = plan->splits_columns ? blocks : strips;
  const kt_expr *major = kt_binary(pool, KT_DIV, unit, inner),
                *minor = kt_binary(pool, KT_MOD, unit, inner);
  kt_span tiles = kt_share_of(pool, plan->splits_columns ? minor : major, blocks, row_tiles);
  if (blocks->op != KT_CONSTANT) kt_if(b, kt_binary(pool, KT_LESS, tiles.begin, tiles.end));
  s->tiles.begin = kt_let(b, tiles.begin, 0, row_tiles->most - 1);
  s->tiles.end = kt_let(b, tiles.end, 1, row_tiles->most);
  s->tile.first_row = kt_let(b, first_row_of(s, s->tiles.begin), 0, s->all_rows->most - 1);
  const kt_expr *strip =
      kt_let(b, plan->splits_columns ? major : minor, 0, plan->column_blocks - 1);
  return kt_block_of(pool, strip, plan->column_blocks, plan->column_tiles);
}

void kt_build_inner_product(kt_builder *b, const kt_inner_product_plan *plan) {
  kt_pool *pool = b->pool;
  const kt_axis_mapping *mapping = plan->mapping;
  state s = {.b = b, .plan = plan, .weights = (int)mapping->panel->number};
  kt_buffer *weights = &b->routine->buffers.items[s.weights];
  weights->packing = kt_inner_product_packing(plan);
  s.matrix = kt_packed_matrix(&weights->packing);
  weights->elements = s.matrix.elements;
  s.scaled = kt_add_scaled_rows(b, plan);
  s.totals = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, plan->block_tiles * plan->rows * plan->width);
  s.all_rows = kt_run_points(pool, mapping->nest, &plan->positions);
  const kt_expr *row_tiles = kt_parts_of(pool, s.all_rows, plan->rows);
  s.full_tiles = kt_full_tiles(pool, s.all_rows, row_tiles, plan->rows);

  kt_span columns = begin_task(&s, row_tiles);
  KT_WITHIN(b, for_row_tiles(&s)) kt_scale_rows(b, plan, &s.scaled, &s.tile);
  const kt_expr *whole = kt_int(pool, mapping->columns / plan->width);
  if (whole->number) {
    s.columns = plan->width;
    KT_WITHIN(b, s.column_tile =
                     kt_for(b, columns.begin, kt_binary(pool, KT_MIN, columns.end, whole))) {
      multiply_column_tile(s, row_tiles);
    }
  }
  s.columns = mapping->columns % plan->width, s.column_tile = whole;
  if (s.columns) {
    KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_LESS, whole, columns.end)))
      multiply_column_tile(s, row_tiles);
  }
}
