/* The loops of schedules/cpu/winograd.h. Each transform makes two passes, down and along, with a
 * small buffer between them, since a patch does not fit the registers. */
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/winograd.h"

enum { LINE = 16, AHEAD = 768 }; /* in floats */

/* [point][patch][channel or column] */
typedef struct store {
  int buffer;
  int64_t row, plane;
} store;

typedef struct site {
  kt_builder *b;
  const kt_winograd_plan *plan;
  store inputs, products;
  int between; /* the buffer of a transform's first pass */
  int aside;   /* and that of a tile's totals, between the blocks of a long sum */
  kt_summation summation;

  const kt_expr *first_tile, *end_tile, *first_patch, *end_patch; /* of the block */
  const kt_expr *column_tile;
  const kt_expr *patch; /* within the block */
  const kt_expr *corner[2];
  kt_point point;
} site;

/* An odd number of cache lines, so that strided accesses spread over all the cache's sets. */
static int64_t odd_lines(int64_t floats) {
  return (kt_ceil_quotient(floats, LINE) | 1) * LINE;
}

static int add_scratch(kt_builder *b, int64_t floats) {
  return kt_add_buffer(
      b, &(kt_buffer){
             .storage = KT_SHARED, .dtype = KT_FLOAT32, .elements = floats, .is_written = true});
}

static store add_store(kt_builder *b, const kt_winograd_plan *plan, int64_t row) {
  int64_t plane = odd_lines(row * plan->block_patches);
  return (store){.buffer = add_scratch(b, plane * plan->points), .row = row, .plane = plane};
}

static const kt_expr *index_in(const site *s, const store *in, const kt_expr *point,
                               const kt_expr *patch, const kt_expr *element) {
  return kt_step(s->b->pool, point, in->plane, kt_step(s->b->pool, patch, in->row, element));
}

/* Vector number `vector` of something that holds whole vectors. */
static const kt_expr *lanes_of(const site *s, const kt_expr *vector) {
  return kt_step(s->b->pool, vector, s->plan->lanes, kt_lane(s->b, s->plan->lanes));
}

/* Point (y, x), as its number. */
static const kt_expr *point_at(const site *s, const kt_expr *y, const kt_expr *x) {
  return kt_step(s->b->pool, y, s->plan->sides[1].points, x);
}

/* Stores would make the reads under a transform stale, and so be followed by new ones. */
static void hold(kt_builder *b, const kt_expr **values, int count) {
  for (int i = 0; i < count; i++) values[i] = kt_local(b, values[i], true);
}

static void set_pixel(site *s, const kt_expr *y, const kt_expr *x) {
  s->point.at[s->plan->filter->pixels[0]] = kt_add(s->b->pool, s->corner[0], y);
  s->point.at[s->plan->filter->pixels[1]] = kt_add(s->b->pool, s->corner[1], x);
}

/* Opens the loop over the block's patches; close it with end_patches. */
static void for_patches(site *s) {
  kt_builder *b = s->b;
  const kt_winograd_plan *plan = s->plan;
  const kt_expr *number = kt_for(b, s->first_patch, s->end_patch);
  const kt_expr *place[3];
  const int64_t extents[] = {plan->filter->images.points, plan->down, plan->across};
  kt_unflatten(b->pool, number, KT_COUNT(extents), extents, place);
  for (int i = 0; i < KT_COUNT(extents); i++) place[i] = kt_let(b, place[i], 0, extents[i] - 1);
  kt_place_axes(b->pool, plan->filter->nest, &plan->filter->images, place[0], &s->point);
  for (int side = 0; side < 2; side++) {
    s->corner[side] = kt_scale(b->pool, place[1 + side], plan->sides[side].outputs);
  }
  s->patch = kt_sub(b->pool, number, s->first_patch);
}

static void end_patches(const site *s) {
  for (int i = 0; i < 4; i++) kt_end(s->b);
}

static void transform_down(site s, bool is_inside) {
  kt_builder *b = s.b;
  const kt_winograd *sides = s.plan->sides;
  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *x = kt_for_range(b, 0, sides[1].points);
  for (int y = 0; y < sides[0].points; y++) {
    set_pixel(&s, kt_int(b->pool, y), x);
    from[y] = kt_filter_input(b, s.plan->filter, s.point, is_inside);
  }
  kt_transform_inputs(b->pool, &sides[0], from, to);
  for (int y = 0; y < sides[0].points; y++) {
    kt_store(b, s.between, lanes_of(&s, point_at(&s, kt_int(b->pool, y), x)), to[y]);
  }
  kt_end(b);
}

static void read_row(const site *s, const kt_expr *y, const kt_expr **values) {
  int count = s->plan->sides[1].points;
  for (int x = 0; x < count; x++) {
    const kt_expr *point = point_at(s, y, kt_int(s->b->pool, x));
    values[x] = kt_read(s->b, s->between, lanes_of(s, point), NULL);
  }
  hold(s->b, values, count);
}

static void transform_channels(site s, const kt_expr *vector, int64_t active,
                               const kt_expr *is_inside) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  kt_place_axes(b->pool, plan->filter->nest, &plan->filter->channels,
                kt_step(b->pool, vector, plan->lanes, kt_lane(b, active)), &s.point);
  kt_if(b, is_inside);
  transform_down(s, true);
  kt_else(b);
  transform_down(s, false);
  kt_end(b);

  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *y = kt_for_range(b, 0, plan->sides[0].points);
  read_row(&s, y, from);
  kt_transform_inputs(b->pool, &plan->sides[1], from, to);
  for (int x = 0; x < plan->sides[1].points; x++) {
    const kt_expr *point = point_at(&s, y, kt_int(b->pool, x));
    kt_store(b, s.inputs.buffer, index_in(&s, &s.inputs, point, s.patch, lanes_of(&s, vector)),
             to[x]);
  }
  kt_end(b);
}

static void transform_inputs(site s) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  for_patches(&s);
  set_pixel(&s, kt_int(b->pool, 0), kt_int(b->pool, 0));
  const kt_expr *is_inside = kt_filter_covers(b, plan->filter, s.point);
  set_pixel(&s, kt_int(b->pool, plan->sides[0].points - 1),
            kt_int(b->pool, plan->sides[1].points - 1));
  is_inside = kt_and(b->pool, is_inside, kt_filter_covers(b, plan->filter, s.point));
  int64_t whole = plan->filter->channels.points / plan->lanes;
  int64_t rest = plan->filter->channels.points % plan->lanes;
  if (whole) {
    transform_channels(s, kt_for_range(b, 0, whole), plan->lanes, is_inside);
    kt_end(b);
  }
  if (rest) transform_channels(s, kt_int(b->pool, whole), rest, is_inside);
  end_patches(&s);
}

static void prefetch_weights(const site *s, const kt_expr *panel, const kt_expr *channel,
                             const kt_expr *turn) {
  kt_pool *pool = s->b->pool;
  const kt_winograd_plan *plan = s->plan;
  if (plan->prefetch == KT_FETCH_NOTHING) return;
  bool is_next = plan->prefetch == KT_FETCH_NEXT_PANEL;
  int64_t channels = plan->filter->channels.points;
  int64_t pace = kt_ceil_quotient(plan->width, is_next ? plan->row_tiles / plan->row_blocks : 1);
  const kt_expr *progress = is_next ? kt_step(pool, turn, channels, channel) : channel;
  const kt_expr *first =
      kt_step(pool, progress, pace,
              kt_offset(pool, panel, is_next ? kt_greater(channels * plan->width, AHEAD) : AHEAD));
  for (int64_t offset = 0; offset < pace * plan->unroll; offset += LINE) {
    kt_prefetch_at(s->b, (int)plan->filter->weight->number, kt_offset(pool, first, offset),
                   is_next ? KT_TO_LEVEL_2 : KT_TO_LEVEL_1);
  }
}

static const kt_expr *first_patch_of(const site *s, const kt_expr *row_tile) {
  const kt_winograd_plan *plan = s->plan;
  const kt_expr *full = kt_int(s->b->pool, plan->patches - plan->row_tiles * (plan->rows - 1));
  return kt_step(s->b->pool, row_tile, plan->rows - 1,
                 kt_binary(s->b->pool, KT_MIN, row_tile, full));
}

static void multiply_tile(const site *s, const kt_expr *point, const kt_expr *row_tile, int rows) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_winograd_plan *plan = s->plan;
  int vectors = plan->vectors, size = rows * vectors;
  int64_t channels = plan->filter->channels.points;
  const kt_expr *totals[KT_MOST_TILE], *weights[KT_MOST_TILE], *inputs[KT_MOST_TILE];
  const kt_expr *patch =
      kt_let(b, kt_sub(pool, first_patch_of(s, row_tile), s->first_patch), 0, plan->block_patches);
  const kt_expr *panel =
      kt_scale(pool, kt_step(pool, s->column_tile, plan->points, point), channels * plan->width);
  for (int i = 0; i < size; i++) totals[i] = kt_local(b, kt_float(pool, 0), true);
  kt_sum sum = {
      .b = b, .plan = s->summation, .totals = totals, .count = size, .scratch = &s->aside};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_blocks(&sum, 0, channels / plan->unroll);
  const kt_expr *round = kt_for_span(b, block.rounds);
  for (int step = 0; step < plan->unroll; step++) {
    const kt_expr *channel = kt_step(pool, round, plan->unroll, kt_int(pool, step));
    if (step == 0) prefetch_weights(s, panel, channel, kt_sub(pool, row_tile, s->first_tile));
    for (int v = 0; v < vectors; v++) {
      const kt_expr *index = kt_step(pool, channel, plan->width, lanes_of(s, kt_int(pool, v)));
      weights[v] = kt_read(b, (int)plan->filter->weight->number, kt_add(pool, panel, index), NULL);
    }
    /* The shorter side of the tile is innermost, and so is the one held in registers. */
    for (int i = 0; i < size; i++) {
      int row = vectors <= rows ? i / vectors : i % rows,
          v = vectors <= rows ? i % vectors : i / rows;
      const kt_expr *index = index_in(s, &s->inputs, point, kt_offset(pool, patch, row), channel);
      if (v == 0) inputs[row] = kt_local(b, kt_read(b, s->inputs.buffer, index, NULL), true);
      const kt_expr *total = totals[row * vectors + v];
      kt_assign(b, total, kt_fused(pool, inputs[row], weights[v], total));
    }
  }
  kt_end(b);
  kt_end_blocks(&block);
  kt_end_sum(&sum);
  for (int i = 0; i < size; i++) {
    const kt_expr *index = index_in(s, &s->products, point, kt_offset(pool, patch, i / vectors),
                                    lanes_of(s, kt_int(pool, i % vectors)));
    kt_store(b, s->products.buffer, index, totals[i]);
  }
  kt_end(b);
}

static void multiply(const site *s) {
  kt_builder *b = s->b;
  const kt_winograd_plan *plan = s->plan;
  const kt_expr *point = kt_for_range(b, 0, plan->points);
  const kt_expr *row_tile = kt_for(b, s->first_tile, s->end_tile);
  int64_t full = plan->patches - plan->row_tiles * (plan->rows - 1);
  kt_if(b, kt_binary(b->pool, KT_LESS, row_tile, kt_int(b->pool, full)));
  multiply_tile(s, point, row_tile, plan->rows);
  kt_else(b);
  if (full < plan->row_tiles) multiply_tile(s, point, row_tile, plan->rows - 1);
  kt_end(b);
  kt_end(b);
  kt_end(b);
}

/* `vector` counts within the column tile. */
static void finish_columns(site s, const kt_expr *vector, int64_t active) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_winograd *sides = s.plan->sides;
  const kt_filter *filter = s.plan->filter;
  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *x = kt_for_range(b, 0, sides[1].points);
  for (int y = 0; y < sides[0].points; y++) {
    const kt_expr *point = point_at(&s, kt_int(pool, y), x);
    from[y] = kt_read(b, s.products.buffer,
                      index_in(&s, &s.products, point, s.patch, lanes_of(&s, vector)), NULL);
  }
  hold(b, from, sides[0].points);
  kt_transform_products(pool, &sides[0], from, to);
  for (int y = 0; y < sides[0].outputs; y++) {
    kt_store(b, s.between, lanes_of(&s, point_at(&s, kt_int(pool, y), x)), to[y]);
  }
  kt_end(b);

  const kt_expr *number = kt_let(b, kt_step(pool, s.column_tile, s.plan->vectors, vector), 0,
                                 (s.plan->columns - active) / s.plan->lanes);
  s.point.at[filter->column] = kt_step(pool, number, s.plan->lanes, kt_lane(b, active));
  const kt_expr *left =
      kt_sub(pool, kt_int(pool, filter->nest->extents[filter->pixels[0]]), s.corner[0]);
  const kt_expr *y =
      kt_for(b, kt_int(pool, 0), kt_binary(pool, KT_MIN, left, kt_int(pool, sides[0].outputs)));
  read_row(&s, y, from);
  kt_transform_products(pool, &sides[1], from, to);
  for (int i = 0; i < sides[1].outputs; i++) {
    set_pixel(&s, y, kt_int(pool, i));
    kt_if(b,
          kt_inside(pool, s.point.at[filter->pixels[1]], filter->nest->extents[filter->pixels[1]]));
    kt_store_result(b, filter->nest, &s.point, to[i]);
    kt_end(b);
  }
  kt_end(b);
  kt_end(b);
}

static void finish(site s) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  for_patches(&s);
  const kt_expr *vectors = kt_int(b->pool, plan->vectors);
  const kt_expr *whole =
      kt_step(b->pool, s.column_tile, -plan->vectors, kt_int(b->pool, plan->columns / plan->lanes));
  if (plan->columns >= plan->lanes) {
    finish_columns(s, kt_for(b, kt_int(b->pool, 0), kt_binary(b->pool, KT_MIN, whole, vectors)),
                   plan->lanes);
    kt_end(b);
  }
  if (plan->columns % plan->lanes) {
    kt_if(b, kt_binary(b->pool, KT_LESS, whole, vectors));
    finish_columns(s, whole, plan->columns % plan->lanes);
    kt_end(b);
  }
  end_patches(&s);
}

void kt_build_winograd(kt_builder *b, const kt_winograd_plan *plan) {
  kt_pool *pool = b->pool;
  kt_buffer *weight = &b->routine->buffers.items[plan->filter->weight->number];
  weight->packing = kt_filter_packing(plan->filter, plan->sides, plan->width);
  weight->elements = kt_packed_elements(&weight->packing);
  site s = {.b = b, .plan = plan};
  s.between = add_scratch(b, (int64_t)plan->points * plan->lanes);
  s.inputs = add_store(b, plan, odd_lines(plan->filter->channels.points));
  s.products = add_store(b, plan, plan->width);
  int64_t rounds = plan->filter->channels.points / plan->unroll;
  s.summation =
      kt_plan_summation(plan->filter->nest,
                        &(kt_sum_loops){.count = 1, .extents = &rounds, .unrolled = plan->unroll});
  if (s.summation.loop >= 0) s.aside = add_scratch(b, (int64_t)plan->rows * plan->width);

  const kt_expr *task =
      kt_begin_kernel(b, plan->row_blocks * plan->column_blocks, 0, plan->lanes)->task;
  kt_span rows = kt_block_of(pool, kt_remainder(pool, task, plan->row_blocks), plan->row_blocks,
                             plan->row_tiles);
  kt_span columns = kt_block_of(pool, kt_quotient(pool, task, plan->row_blocks),
                                plan->column_blocks, plan->column_tiles);
  s.first_tile = kt_let(b, rows.begin, 0, plan->row_tiles - 1);
  s.end_tile = kt_let(b, rows.end, 1, plan->row_tiles);
  s.first_patch = kt_let(b, first_patch_of(&s, s.first_tile), 0, plan->patches - 1);
  s.end_patch = kt_let(b, first_patch_of(&s, s.end_tile), 1, plan->patches);
  transform_inputs(s);
  s.column_tile = kt_for(b, columns.begin, columns.end);
  multiply(&s);
  finish(s);
  for (int i = 0; i < 5; i++) kt_end(b);
}
