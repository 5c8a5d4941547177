/* The loops of amx.h. */
#include "schedules/cpu/amx/amx.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

/* The first register of each kind. */
enum { TOTALS = 0, INPUTS = 4, WEIGHTS = 6 };

/* The epilogue takes this many vectors at once, which is how many it packs into bytes together. */
enum { ROUND_VECTORS = 4 };

typedef struct state {
  kt_builder *b;
  const kt_amx_plan *plan;
  int down, height, width; /* a tile's registers of rows, the rows of each, and its columns */
  int gathered, totals;    /* scratch buffers; the second holds two tiles */
  int64_t tap_bytes;       /* of a column tile's packed weights */

  kt_point point;
  const kt_expr *batch;
  kt_span row_tiles, column_tiles;
  const kt_expr *first_row; /* of the block */
} state;

typedef struct tile {
  const kt_expr *number; /* within the task */
  const kt_expr *first_row, *column_tile;
  const kt_expr *strip, *place; /* the strip's first column tile; the tile's number within it */
} tile;

static const kt_matrix_shape *shapes_of(const state *s) {
  const kt_axis_mapping *m = s->plan->mapping;
  int quads = s->plan->product->step_quads;
  kt_matrix_shape *all = KT_NEW(kt_pool_arena(s->b->pool), kt_matrix_shape, KT_MATRIX_REGISTERS);
  for (int i = 0; i < s->down * s->plan->vectors; i++) {
    all[TOTALS + i] =
        (kt_matrix_shape){.dtype = KT_INT32, .rows = s->height, .row_bytes = KT_MATRIX_ROW_BYTES};
    all[INPUTS + i / s->plan->vectors] =
        (kt_matrix_shape){.dtype = kt_element_type(m->nest, kt_input_factor(m)),
                          .rows = s->height,
                          .row_bytes = KT_QUAD_BYTES * quads};
    all[WEIGHTS + i % s->plan->vectors] =
        (kt_matrix_shape){.dtype = kt_element_type(m->nest, m->panel),
                          .rows = quads,
                          .row_bytes = KT_MATRIX_ROW_BYTES};
  }
  return all;
}

static const kt_expr *first_row_of(const state *s, const kt_expr *row_tile) {
  kt_pool *pool = s->b->pool;
  int64_t last = s->plan->product->pixels.points - s->plan->rows;
  return kt_let(
      s->b, kt_binary(pool, KT_MIN, kt_scale(pool, row_tile, s->plan->rows), kt_int(pool, last)), 0,
      last);
}

static const kt_expr *length_of(const state *s, kt_span span) {
  return kt_sub(s->b->pool, span.end, span.begin);
}

/* The tiles of a task are counted in three locals, which spares each tile its divisions. */
typedef struct counters {
  const kt_expr *strip, *row_tile, *column_tile;
} counters;

static void advance(const state *s, const counters *c) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *next_strip = kt_offset(pool, c->strip, s->plan->strip);
  kt_assign(b, c->column_tile, kt_offset(pool, c->column_tile, 1));
  const kt_expr *end = kt_binary(pool, KT_MIN, next_strip, s->column_tiles.end);
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_EQUAL, c->column_tile, end))) {
    kt_assign(b, c->row_tile, kt_offset(pool, c->row_tile, 1));
    KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_EQUAL, c->row_tile, s->row_tiles.end))) {
      kt_assign(b, c->row_tile, s->row_tiles.begin);
      kt_assign(b, c->strip, next_strip);
    }
    kt_assign(b, c->column_tile, c->strip);
  }
}

/* It leaves blocks open. */
static tile tile_at(const state *s, const counters *c, const kt_expr *number) {
  kt_builder *b = s->b;
  const kt_amx_plan *plan = s->plan;
  const kt_expr *row_tile = kt_let(b, c->row_tile, 0, plan->row_tiles - 1);
  tile t = {.number = number, .first_row = first_row_of(s, row_tile)};
  t.column_tile = kt_let(b, c->column_tile, 0, plan->column_tiles - 1);
  t.strip = kt_let(b, c->strip, 0, plan->column_tiles - 1);
  t.place = kt_step(b->pool, kt_sub(b->pool, row_tile, s->row_tiles.begin), plan->strip,
                    kt_sub(b->pool, t.column_tile, t.strip));
  return t;
}

static const kt_expr *total_index(const state *s, const tile *t, const kt_expr *row, int vector) {
  kt_pool *pool = s->b->pool;
  row = kt_step(pool, kt_remainder(pool, t->number, 2), s->plan->rows, row);
  return kt_step(pool, row, s->width, kt_int(pool, (int64_t)vector * KT_AMX_LANES));
}

/* The first row of register `i`. With an odd number of rows, the two share one. */
static int register_row(const state *s, int i) {
  return i * (s->plan->rows - s->height);
}

static kt_matrix_place inputs_at(const state *s, const kt_expr *row, const kt_expr *tap,
                                 const kt_expr *quad) {
  kt_pool *pool = s->b->pool;
  const kt_axis_mapping *m = s->plan->mapping;
  const kt_amx_product *product = s->plan->product;
  if (s->plan->gather != KT_GATHER_NONE) {
    int64_t stride = kt_gathered_stride(product);
    row = kt_step(pool, tap, product->tap_rows, kt_sub(pool, row, s->first_row));
    return (kt_matrix_place){
        .buffer = s->gathered, .index = kt_step(pool, row, stride, quad), .stride = stride};
  }
  kt_point point = s->point;
  point.at[m->row] = row, point.at[m->grouped] = kt_scale(pool, quad, KT_QUAD_BYTES);
  kt_place_axes(pool, m->nest, &product->taps, tap, &point);
  const kt_expr *input = kt_input_factor(m);
  return (kt_matrix_place){.buffer = (int)input->number,
                           .index = kt_at_point(s->b, input->operands[0], &point),
                           .stride = m->row_stride};
}

static const kt_expr *weight_index(const state *s, const kt_expr *column_tile, const kt_expr *tap) {
  kt_pool *pool = s->b->pool;
  column_tile = kt_step(pool, s->batch, s->plan->column_tiles, column_tile);
  return kt_scale(pool, kt_step(pool, column_tile, s->plan->product->taps.points, tap),
                  s->tap_bytes);
}

/* Product number `i` of a step, with the loads that it is the first to need. An operand is cleared
 * after its last use: that costs nothing, and while the core's other thread is busy it halves the
 * time of a step (measured on Emerald Rapids). */
static void multiply_registers(const state *s, const tile *t, const kt_expr *tap,
                               const kt_expr *step, int i) {
  kt_builder *b = s->b;
  const kt_amx_plan *plan = s->plan;
  const kt_expr *quad = kt_scale(b->pool, step, plan->product->step_quads);
  int row = i / plan->vectors, vector = i % plan->vectors;
  if (vector == 0) {
    kt_matrix_place from =
        inputs_at(s, kt_offset(b->pool, t->first_row, register_row(s, row)), tap, quad);
    kt_load_matrix(b, INPUTS + row, from, plan->streamed == KT_STREAM_INPUTS);
  }
  if (row == 0) {
    kt_matrix_place from = {.buffer = (int)plan->mapping->panel->number,
                            .stride = (int64_t)s->width * KT_QUAD_BYTES};
    from.index = kt_step(b->pool, quad, from.stride,
                         kt_offset(b->pool, weight_index(s, t->column_tile, tap),
                                   (int64_t)vector * KT_MATRIX_ROW_BYTES));
    kt_load_matrix(b, WEIGHTS + vector, from, plan->streamed == KT_STREAM_WEIGHTS);
  }
  kt_multiply_matrices(b, TOTALS + i, INPUTS + row, WEIGHTS + vector);
  if (vector == plan->vectors - 1) kt_clear_matrix(b, INPUTS + row);
  if (row == s->down - 1) kt_clear_matrix(b, WEIGHTS + vector);
}

static void store_register(const state *s, const tile *t, int i) {
  const kt_expr *row = kt_int(s->b->pool, register_row(s, i / s->plan->vectors));
  kt_store_matrix(s->b, TOTALS + i,
                  (kt_matrix_place){.buffer = s->totals,
                                    .index = total_index(s, t, row, i % s->plan->vectors),
                                    .stride = s->width});
  kt_clear_matrix(s->b, TOTALS + i);
}

/* The next strip's weights come in while this one's are multiplied, a share at each step. */
static void prefetch_weights(const state *s, const tile *t, const kt_expr *step, int64_t steps) {
  kt_pool *pool = s->b->pool;
  const kt_amx_plan *plan = s->plan;
  int64_t bytes = s->tap_bytes * plan->product->taps.points;
  int64_t share = kt_ceil_quotient(bytes, steps * (plan->row_tiles / plan->row_blocks));
  const kt_expr *next = weight_index(s, kt_offset(pool, t->strip, plan->strip), kt_int(pool, 0));
  const kt_expr *first = kt_step(pool, kt_step(pool, t->place, steps, step), share, next);
  for (int64_t offset = 0; offset < share; offset += KT_CACHE_LINE) {
    kt_prefetch_at(s->b, (int)plan->mapping->panel->number, kt_offset(pool, first, offset),
                   KT_TO_LEVEL_2);
  }
}

static kt_point point_in(const state *s, const tile *t, int columns, const kt_expr *row,
                         int vector) {
  kt_pool *pool = s->b->pool;
  const kt_axis_mapping *m = s->plan->mapping;
  int first = vector * KT_AMX_LANES;
  const kt_expr *lane = kt_lane(s->b, kt_lesser(KT_AMX_LANES, columns - first));
  kt_point point = s->point;
  point.at[m->column] = kt_step(pool, t->column_tile, s->width, kt_offset(pool, lane, first));
  kt_place_axes(pool, m->nest, &s->plan->product->pixels, kt_add(pool, t->first_row, row), &point);
  return point;
}

/* What the epilogue reads for the columns alone, such as scales, stays in registers from here on.
 */
static void hold_column_operands(const state *s, const tile *t, int columns) {
  const kt_axis_mapping *m = s->plan->mapping;
  const kt_axis_list *pixels = &s->plan->product->pixels;
  kt_expr_list reads = kt_reads_of(kt_pool_arena(s->b->pool), m->nest->result);
  for (int i = 0; i < reads.count; i++) {
    const kt_expr *read = reads.items[i];
    bool is_held = kt_uses(read, m->column) && !(read->flags & (KT_CHANGES | KT_MAY_FAIL));
    for (int j = 0; j < pixels->count; j++) is_held &= !kt_uses(read, pixels->axes[j]);
    for (int vector = 0; is_held && vector * KT_AMX_LANES < columns; vector++) {
      kt_point point = point_in(s, t, columns, kt_int(s->b->pool, 0), vector);
      kt_local(s->b, kt_at_point(s->b, read, &point), true);
    }
  }
}

static int round_rows(const state *s, int columns) {
  return (int)kt_lesser(ROUND_VECTORS / kt_ceil_quotient(columns, KT_AMX_LANES), s->plan->rows);
}

/* Like the last tile, the last round may overlap the one before it. */
static void store_round(const state *s, const tile *t, const tile *next, int columns,
                        const kt_expr *round) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  int rows = round_rows(s, columns), vectors = (int)kt_ceil_quotient(columns, KT_AMX_LANES),
      last = s->plan->rows - rows;
  const kt_expr *totals[ROUND_VECTORS];
  const kt_expr *first =
      kt_let(b, kt_binary(pool, KT_MIN, kt_scale(pool, round, rows), kt_int(pool, last)), 0, last);
  for (int i = 0; i < rows * vectors; i++) {
    const kt_expr *index = total_index(s, t, kt_offset(pool, first, i / vectors), i % vectors);
    totals[i] = kt_new_total(
        b, KT_INT32, kt_read(b, s->totals, kt_add(pool, index, kt_lane(b, KT_AMX_LANES)), NULL));
  }
  const kt_nest *nest = s->plan->mapping->nest;
  bool is_wide = kt_dtype_size(b->routine->buffers.items[nest->output].dtype) > 2;
  for (int i = 0; i < rows * vectors && s->plan->prefetches_output; i += is_wide ? 1 : vectors) {
    kt_point point = point_in(s, next, columns, kt_offset(pool, first, i / vectors), i % vectors);
    kt_prefetch_result(b, s->plan->mapping->nest, s->plan->mapping->row, &point);
  }
  for (int i = 0; i < rows * vectors; i++) {
    kt_point point = point_in(s, t, columns, kt_offset(pool, first, i / vectors), i % vectors);
    kt_store_result(b, nest, &point, totals[i]);
  }
}

/* Multiplies tile `next` if `has_next`, and meanwhile stores tile `last` if `has_last`. */
typedef struct stage {
  tile next, last;
  const kt_expr *has_next, *has_last;
  int columns;   /* of `last` */
  int64_t slots; /* the places between matrix instructions that take rounds of the epilogue */
} stage;

/* The rounds go in the last slots, by when the totals have surely arrived. */
static void fill_slot(const state *s, const stage *g, const kt_expr *slot) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  int64_t rounds = kt_ceil_quotient(s->plan->rows, round_rows(s, g->columns)),
          each = kt_ceil_quotient(rounds, g->slots);
  const kt_expr *end = kt_step(pool, slot, each, kt_int(pool, rounds - (g->slots - 1) * each));
  const kt_expr *begin = kt_binary(pool, KT_MAX, kt_offset(pool, end, -each), kt_int(pool, 0));
  if (end->most <= 0) return;
  KT_WITHIN(b,
            kt_if(b, kt_and(pool, g->has_last, kt_binary(pool, KT_LESS, kt_int(pool, 0), end)))) {
    store_round(s, &g->last, &g->next, g->columns,
                each == 1 ? kt_offset(pool, end, -1) : kt_for(b, begin, end));
  }
}

/* The core looks only so far ahead, so the two kinds of work overlap only if they are finely mixed.
 */
static void build_stage(const state *s, stage g, int columns) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_amx_product *product = s->plan->product;
  int64_t steps = product->taps.points * product->steps;
  int count = s->down * s->plan->vectors;
  int step_slots = kt_divisor_up_to(count, s->plan->slots / steps),
      store_slots = kt_divisor_up_to(count, s->plan->slots / 2);
  g.columns = columns, g.slots = steps * step_slots + store_slots;
  hold_column_operands(s, &g.last, columns);
  const kt_expr *tap;
  KT_WITHIN(b, tap = kt_for_range(b, 0, product->taps.points)) {
    const kt_expr *step = kt_for_range(b, 0, product->steps),
                  *number = kt_step(pool, tap, product->steps, step);
    for (int slot = 0, i = 0; slot < step_slots; slot++) {
      KT_WITHIN(b, kt_if(b, g.has_next)) {
        for (; i < (slot + 1) * count / step_slots; i++)
          multiply_registers(s, &g.next, tap, step, i);
        if (s->plan->prefetches && slot == 0) prefetch_weights(s, &g.next, number, steps);
      }
      fill_slot(s, &g, kt_step(pool, number, step_slots, kt_int(pool, slot)));
    }
  }
  for (int slot = 0, i = 0; slot < store_slots; slot++) {
    fill_slot(s, &g, kt_int(pool, steps * step_slots + slot));
    KT_WITHIN(b, kt_if(b, g.has_next)) {
      for (; i < (slot + 1) * count / store_slots; i++) store_register(s, &g.next, i);
    }
  }
}

/* The code for a whole tile, and that for a last one with fewer columns. */
static void build_stages(const state *s, stage g) {
  kt_builder *b = s->b;
  int64_t whole = s->plan->mapping->columns / s->width, rest = s->plan->mapping->columns % s->width;
  KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_LESS, g.last.column_tile, kt_int(b->pool, whole)))) {
    if (whole) {
      KT_WITHIN(b, g.last.column_tile = kt_let(b, g.last.column_tile, 0, whole - 1))
        build_stage(s, g, s->width);
    }
    kt_else(b);
    g.last.column_tile = kt_int(b->pool, whole);
    if (rest) build_stage(s, g, (int)rest);
  }
}

static counters first_counters(const state *s) {
  counters c = {.strip = kt_local(s->b, s->column_tiles.begin, false)};
  c.row_tile = kt_local(s->b, s->row_tiles.begin, false);
  c.column_tile = kt_local(s->b, s->column_tiles.begin, false);
  return c;
}

static void build_tiles(const state *s) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *count = kt_mul(pool, length_of(s, s->row_tiles), length_of(s, s->column_tiles)),
                *number;
  counters next = first_counters(s), last = first_counters(s);
  KT_WITHIN(b, number =
                   kt_for(b, kt_int(pool, 0), kt_let(b, kt_offset(pool, count, 1), 2, INT64_MAX))) {
    stage g = {.has_next = kt_binary(pool, KT_LESS, number, count),
               .has_last = kt_binary(pool, KT_LESS, kt_int(pool, 0), number)};
    g.next = tile_at(s, &next, number);
    g.last = tile_at(s, &last, kt_offset(pool, number, 1));
    build_stages(s, g);
    kt_assign(b, last.row_tile, next.row_tile);
    kt_assign(b, last.column_tile, next.column_tile);
    advance(s, &next);
  }
}

static void add_buffers(state *s) {
  const kt_amx_plan *plan = s->plan;
  kt_buffer *weight = &s->b->routine->buffers.items[plan->mapping->panel->number];
  weight->packing = kt_amx_packing(plan);
  weight->elements = kt_packed_elements(&weight->packing);
  s->tap_bytes = weight->elements /
                 (plan->mapping->batches.points * plan->column_tiles * plan->product->taps.points);
  s->totals = kt_add_word_scratch(s->b, 2 * (int64_t)plan->rows * s->width);
  if (plan->gather == KT_GATHER_NONE) return;
  s->gathered = kt_add_word_scratch(
      s->b, kt_gathered_rows(plan) * kt_gathered_stride(plan->product) + KT_AMX_LANES);
}

void kt_build_amx(kt_builder *b, const kt_amx_plan *plan) {
  kt_pool *pool = b->pool;
  const kt_axis_mapping *m = plan->mapping;
  state s = {.b = b,
             .plan = plan,
             .down = (int)kt_ceil_quotient(plan->rows, KT_MATRIX_ROWS),
             .width = plan->vectors * KT_AMX_LANES};
  s.height = (int)kt_ceil_quotient(plan->rows, s.down);
  add_buffers(&s);
  const int64_t blocks[] = {m->batches.points, plan->column_blocks, plan->product->images.points,
                            plan->row_blocks};
  kt_kernel *kernel =
      kt_begin_kernel(b, blocks[0] * blocks[1] * blocks[2] * blocks[3], 0, KT_AMX_LANES);
  kernel->matrices = shapes_of(&s);
  b->routine->features |= KT_CPU_AMX_TILE | KT_CPU_AMX_INT8;
  const kt_expr *block[KT_COUNT(blocks)];
  kt_unflatten(pool, kernel->task, KT_COUNT(blocks), blocks, block);
  s.batch = kt_let(b, block[0], 0, blocks[0] - 1);
  kt_place_axes(pool, m->nest, &m->batches, s.batch, &s.point);
  kt_place_axes(pool, m->nest, &plan->product->images, kt_let(b, block[2], 0, blocks[2] - 1),
                &s.point);
  s.column_tiles = kt_block_of(pool, block[1], blocks[1], plan->column_tiles);
  s.row_tiles = kt_block_of(pool, block[3], blocks[3], plan->row_tiles);

  if (plan->gather != KT_GATHER_NONE) {
    s.first_row = first_row_of(&s, s.row_tiles.begin);
    const kt_expr *end =
        kt_offset(pool, first_row_of(&s, kt_offset(pool, s.row_tiles.end, -1)), plan->rows);
    kt_gather_rows(b, plan, s.point, (kt_span){.begin = s.first_row, .end = end}, s.gathered);
  }
  build_tiles(&s);
}
