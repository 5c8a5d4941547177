/* The loops of schedules/cpu/winograd/plan.h. Each transform makes two passes, down and along, with
 * a small buffer between them, since a patch does not fit the registers. */
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tile.h"
#include "schedules/cpu/winograd/state.h"
#include "schedules/scope.h"

enum { AHEAD = 768 }; /* in floats */

static patch_buffer add_patch_buffer(kt_builder *b, const kt_winograd_plan *plan, int64_t row) {
  int64_t plane = kt_odd_lines(row * plan->scratch_patches);
  return (patch_buffer){.buffer = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, plane * plan->points),
                        .row = row,
                        .plane = plane};
}

/* Stores would make the reads under a transform stale, and so be followed by new ones. */
static void hold(kt_builder *b, const kt_expr **values, int count) {
  for (int i = 0; i < count; i++) values[i] = kt_local(b, values[i], true);
}

static void set_pixel(winograd_state *s, const kt_expr *y, const kt_expr *x) {
  s->point.at[s->plan->filter->pixels[0]] = kt_add(s->b->pool, s->corner[0], y);
  s->point.at[s->plan->filter->pixels[1]] = kt_add(s->b->pool, s->corner[1], x);
}

static void place_patch(winograd_state *s, const kt_expr *number) {
  kt_builder *b = s->b;
  const kt_winograd_plan *plan = s->plan;
  const kt_expr *line = kt_binary(b->pool, KT_DIV, number, s->counts[1]);
  const kt_expr *place[] = {kt_binary(b->pool, KT_DIV, line, s->counts[0]),
                            kt_binary(b->pool, KT_MOD, line, s->counts[0]),
                            kt_binary(b->pool, KT_MOD, number, s->counts[1])};
  const kt_expr *extents[] = {kt_run_points(b->pool, plan->filter->nest, &plan->filter->images),
                              s->counts[0], s->counts[1]};
  for (int i = 0; i < KT_COUNT(extents); i++)
    place[i] = kt_let(b, place[i], 0, extents[i]->most - 1);
  kt_place_axes(b->pool, plan->filter->nest, &plan->filter->images, place[0], &s->point);
  for (int side = 0; side < 2; side++) {
    s->corner[side] = kt_scale(b->pool, place[1 + side], plan->sides[side].outputs);
  }
  s->patch = kt_sub(b->pool, number, s->first_patch);
}

/* Opens the loop over the block's patches. */
static void for_patches(winograd_state *s) {
  place_patch(s, kt_for(s->b, s->first_patch, s->end_patch));
}

/* The outputs that a patch has on one side, which at the image's edge may be fewer. */
static const kt_expr *outputs_along(const winograd_state *s, int side) {
  kt_pool *pool = s->b->pool;
  const kt_filter *filter = s->plan->filter;
  const kt_expr *left =
      kt_sub(pool, kt_run_extent(pool, filter->nest, filter->pixels[side]), s->corner[side]);
  return kt_binary(pool, KT_MIN, left, kt_int(pool, s->plan->sides[side].outputs));
}

static void transform_down(winograd_state s, bool is_inside) {
  kt_builder *b = s.b;
  const kt_winograd *sides = s.plan->sides;
  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *x;
  KT_WITHIN(b, x = kt_for_range(b, 0, sides[1].points)) {
    for (int y = 0; y < sides[0].points; y++) {
      set_pixel(&s, kt_int(b->pool, y), x);
      from[y] = kt_filter_input(b, s.plan->filter, s.point, is_inside);
    }
    kt_transform_inputs(b->pool, &sides[0], from, to);
    for (int y = 0; y < sides[0].points; y++) {
      kt_store(b, s.between, lanes_of(&s, point_at(&s, kt_int(b->pool, y), x)), to[y]);
    }
  }
}

static void read_row(const winograd_state *s, const kt_expr *y, const kt_expr **values) {
  int count = s->plan->sides[1].points;
  for (int x = 0; x < count; x++) {
    const kt_expr *point = point_at(s, y, kt_int(s->b->pool, x));
    values[x] = kt_read(s->b, s->between, lanes_of(s, point), NULL);
  }
  hold(s->b, values, count);
}

static void transform_channels(winograd_state s, const kt_expr *vector, int64_t active,
                               const kt_expr *is_inside) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  kt_place_axes(b->pool, plan->filter->nest, &plan->filter->channels,
                kt_step(b->pool, vector, plan->lanes, kt_lane(b, active)), &s.point);
  KT_WITHIN(b, kt_if(b, is_inside)) {
    transform_down(s, true);
    kt_else(b);
    transform_down(s, false);
  }

  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *y;
  KT_WITHIN(b, y = kt_for_range(b, 0, plan->sides[0].points)) {
    read_row(&s, y, from);
    kt_transform_inputs(b->pool, &plan->sides[1], from, to);
    for (int x = 0; x < plan->sides[1].points; x++) {
      const kt_expr *point = point_at(&s, y, kt_int(b->pool, x));
      const kt_expr *element = kt_add(b->pool, s.first_channel, lanes_of(&s, vector));
      kt_store(b, s.inputs.buffer, index_in(&s, &s.inputs, point, s.patch, element), to[x]);
    }
  }
}

static const kt_expr *is_patch_inside(winograd_state s) {
  kt_builder *b = s.b;
  const kt_winograd *sides = s.plan->sides;
  set_pixel(&s, kt_int(b->pool, 0), kt_int(b->pool, 0));
  const kt_expr *first = kt_filter_covers(b, s.plan->filter, s.point);
  set_pixel(&s, kt_int(b->pool, sides[0].points - 1), kt_int(b->pool, sides[1].points - 1));
  return kt_and(b->pool, first, kt_filter_covers(b, s.plan->filter, s.point));
}

/* Opens a loop over the pairs of phases, as kt_phase_in_pair orders them. */
static void for_phases(winograd_state *s) {
  kt_pool *pool = s->b->pool;
  const kt_filter *filter = s->plan->filter;
  const kt_expr *pair = kt_for_range(s->b, 0, filter->stride == 1 ? 1 : KT_PHASE_PAIRS);
  s->first_channel = kt_scale(pool, pair, filter->channels.points);
  for (int side = 0; side < 2 && filter->stride > 1; side++) {
    const kt_expr *turned = kt_offset(pool, pair, (int64_t)side * (KT_PHASE_PAIRS - 1));
    s->point.at[filter->taps[side]] =
        kt_let(s->b, kt_quotient(pool, kt_remainder(pool, turned, KT_PHASE_PAIRS), 2), 0, 1);
  }
}

static void transform_inputs(winograd_state s) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  int64_t whole = plan->filter->channels.points / plan->lanes;
  int64_t rest = plan->filter->channels.points % plan->lanes;
  KT_WITHIN(b, for_patches(&s)) {
    for_phases(&s);
    const kt_expr *is_inside = is_patch_inside(s), *vector;
    if (whole) {
      KT_WITHIN(b, vector = kt_for_range(b, 0, whole))
        transform_channels(s, vector, plan->lanes, is_inside);
    }
    if (rest) transform_channels(s, kt_int(b->pool, whole), rest, is_inside);
  }
}

/* One register tile of the product at one point. */
typedef struct product {
  const winograd_state *s;
  const kt_expr *point, *row_tile, *first_patch;
  const kt_expr *panel; /* where its weights start */
  const kt_expr *steps, *first_channel;
} product;

static const kt_expr *product_input(const void *context, const kt_expr *channel, int row) {
  const product *p = context;
  const winograd_state *s = p->s;
  const kt_expr *patch = kt_offset(s->b->pool, p->first_patch, row);
  channel = kt_add(s->b->pool, p->first_channel, channel);
  return kt_read(s->b, s->inputs.buffer, index_in(s, &s->inputs, p->point, patch, channel), NULL);
}

static const kt_expr *product_weight(const void *context, const kt_expr *channel, int vector) {
  const product *p = context;
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_expr *index = kt_step(pool, channel, s->plan->width, lanes_of(s, kt_int(pool, vector)));
  return kt_read(s->b, (int)s->plan->filter->weight->number, kt_add(pool, p->panel, index), NULL);
}

static void prefetch_weights(const product *p, const kt_expr *channel) {
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_winograd_plan *plan = s->plan;

  bool is_next = plan->prefetch == KT_PREFETCH_NEXT_PANEL;
  int64_t tiles = (2 * plan->row_tiles + plan->row_blocks - 1) / (2 * plan->row_blocks);
  int64_t pace = kt_ceil_quotient(plan->width, is_next ? tiles : 1);
  const kt_expr *place_in_block = kt_sub(pool, p->row_tile, s->first_tile);
  const kt_expr *progress =
      is_next ? kt_add(pool, kt_mul(pool, place_in_block, p->steps), channel) : channel;
  int64_t distance = is_next ? kt_greater(plan->steps * plan->width, AHEAD) : AHEAD;
  const kt_expr *first = kt_step(pool, progress, pace, kt_offset(pool, p->panel, distance));
  for (int64_t offset = 0; offset < pace * plan->unroll; offset += LINE) {
    kt_prefetch_at(s->b, (int)plan->filter->weight->number, kt_offset(pool, first, offset),
                   is_next ? KT_TO_LEVEL_2 : KT_TO_LEVEL_1);
  }
}

static void prefetch_products(const product *p, const kt_expr *channel) {
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_winograd_plan *plan = s->plan;
  int64_t pace = kt_ceil_quotient((int64_t)plan->rows * plan->width, plan->steps);
  const kt_expr *first =
      index_in(s, &s->products, p->point, p->first_patch, kt_scale(pool, channel, pace));
  for (int64_t offset = 0; offset < pace * plan->unroll; offset += LINE)
    kt_prefetch_at(s->b, s->products.buffer, kt_offset(pool, first, offset), KT_FOR_WRITING);
}

/* A row of patches takes up all its rows of pixels at once, so the streams keep that far ahead. */
static void prefetch_streams(const product *p, const kt_expr *channel) {
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_winograd_plan *plan = s->plan;
  kt_stream_pace pace = kt_winograd_pace(plan);
  const kt_expr *tile =
      kt_step(pool, kt_step(pool, s->column_tile, plan->points, p->point),
              plan->block_patches / plan->rows, kt_sub(pool, p->row_tile, s->first_tile));
  const kt_expr *first = kt_offset(pool, s->first_patch, plan->block_patches + plan->across);
  for (int i = 0; i < plan->streams->count; i++)
    kt_prefetch_stream(s->b, &plan->streams->items[i], &pace, first, tile, channel, plan->unroll);
}

static void prefetch(const void *context, const kt_expr *channel) {
  const product *p = context;
  const kt_winograd_plan *plan = p->s->plan;
  if (plan->prefetch != KT_PREFETCH_NOTHING) prefetch_weights(p, channel);
  if (plan->prefetches_products) prefetch_products(p, channel);
  if (plan->streams) prefetch_streams(p, channel);
}

/* The points share out the rows of outputs of the tile's patches. */
static void prefetch_results(const product *p) {
  winograd_state s = *p->s;
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_winograd_plan *plan = s.plan;
  const kt_filter *filter = plan->filter;
  int depth = b->open.count, height = plan->sides[0].outputs;
  const kt_expr *row =
      kt_for_span(b, kt_block_of(pool, p->point, plan->points, (int64_t)plan->rows * height));
  const kt_expr *number =
      kt_add(pool, first_patch_of(&s, p->row_tile), kt_quotient(pool, row, height));
  kt_if(b, kt_binary(pool, KT_LESS, number, s.end_patch));
  place_patch(&s, kt_let(b, number, 0, s.patches->most - 1));
  const kt_expr *y = kt_remainder(pool, row, height);
  kt_if(b, kt_binary(pool, KT_LESS, y, outputs_along(&s, 0)));
  set_pixel(&s, y, kt_for(b, kt_int(pool, 0), outputs_along(&s, 1)));
  for (int column = 0; column < plan->width; column += LINE) {
    s.point.at[filter->column] =
        kt_binary(pool, KT_MIN, kt_step(pool, s.column_tile, plan->width, kt_int(pool, column)),
                  kt_int(pool, plan->columns - 1));
    kt_prefetch_result(b, filter->nest, filter->pixels[1], &s.point);
  }
  kt_end_to(b, depth);
}

/* The last point of a side has just its even phase. */
static void place_panel(product *p) {
  kt_pool *pool = p->s->b->pool;
  const kt_winograd_plan *plan = p->s->plan;
  int64_t channels = plan->filter->channels.points;
  const kt_expr *before = p->point;
  p->steps = kt_int(pool, channels), p->first_channel = kt_int(pool, 0);
  if (plan->filter->stride > 1) {
    const kt_expr *at[] = {kt_quotient(pool, p->point, plan->sides[1].points),
                           kt_remainder(pool, p->point, plan->sides[1].points)};
    const kt_expr *phases[2];
    for (int side = 0; side < 2; side++)
      phases[side] =
          kt_sub(pool, kt_int(pool, 2), kt_quotient(pool, at[side], plan->sides[side].points - 1));
    before = kt_step(pool, at[0], 2L * kt_winograd_products(&plan->sides[1]),
                     kt_scale(pool, kt_mul(pool, at[1], phases[0]), 2));
    p->steps = kt_let(p->s->b, kt_scale(pool, kt_mul(pool, phases[0], phases[1]), channels),
                      channels, plan->steps);
    p->first_channel = kt_step(pool, phases[1], -channels, kt_int(pool, 2 * channels));
  }
  p->panel = kt_scale(pool, kt_step(pool, p->s->column_tile, plan->products, before),
                      channels * plan->width);
}

static void multiply_tile(product p, int rows) {
  const winograd_state *s = p.s;
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_winograd_plan *plan = s->plan;
  p.first_patch = kt_let(b, kt_sub(pool, first_patch_of(s, p.row_tile), s->first_patch), 0,
                         plan->scratch_patches);
  kt_register_tile tile = {.b = b,
                           .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
                           .accumulator = KT_FLOAT32,
                           .rows = rows,
                           .vectors = plan->vectors,
                           .summation = s->summation,
                           .spill = s->spill};
  kt_tile_operands operands = {
      .context = &p, .input = product_input, .weight = product_weight, .prefetch = prefetch};
  kt_multiply_rounds(&tile, &operands, kt_quotient(pool, p.steps, plan->unroll), plan->unroll);
  for (int i = 0; i < rows * tile.vectors; i++) {
    const kt_expr *patch = kt_offset(pool, p.first_patch, i / tile.vectors);
    const kt_expr *column = lanes_of(s, kt_int(pool, i % tile.vectors));
    kt_store(b, s->products.buffer, index_in(s, &s->products, p.point, patch, column),
             tile.totals[i]);
  }
  kt_end(b);
}

static void multiply(const winograd_state *s) {
  kt_builder *b = s->b;
  const kt_winograd_plan *plan = s->plan;
  product p = {.s = s};
  KT_WITHIN(b, p.point = kt_for_range(b, 0, plan->points)) {
    place_panel(&p);
    KT_WITHIN(b, p.row_tile = kt_for(b, s->first_tile, s->end_tile)) {
      if (plan->prefetches_results) prefetch_results(&p);
      kt_if(b, kt_binary(b->pool, KT_LESS, p.row_tile, s->full_tiles));
      multiply_tile(p, plan->rows);
      kt_else(b);
      if (has_short_tiles(s)) multiply_tile(p, plan->rows - 1);
    }
  }
}

static const kt_expr *place_output(winograd_state *s, const kt_expr *y, int x) {
  const kt_filter *filter = s->plan->filter;
  set_pixel(s, y, kt_int(s->b->pool, x));
  return kt_binary(s->b->pool, KT_INSIDE, s->point.at[filter->pixels[1]],
                   kt_run_extent(s->b->pool, filter->nest, filter->pixels[1]));
}

/* The functions of an epilogue overlap only in stores with no branch between them. */
static void store_row(winograd_state s, const kt_expr *y, const kt_expr **totals) {
  kt_builder *b = s.b;
  const kt_nest *nest = s.plan->filter->nest;
  int count = s.plan->sides[1].outputs;
  bool is_costly = nest->result->flags & KT_IS_COSTLY;
  if (is_costly) hold(b, totals, count);
  KT_WITHIN(b, kt_if(b, is_costly ? place_output(&s, y, count - 1) : kt_bool(b->pool, false))) {
    for (int x = 0; x < count && is_costly; x++) {
      place_output(&s, y, x);
      kt_store_result(b, nest, &s.point, totals[x]);
    }
    kt_else(b);
    for (int x = 0; x < count; x++) {
      KT_WITHIN(b, kt_if(b, place_output(&s, y, x))) kt_store_result(b, nest, &s.point, totals[x]);
    }
  }
}

/* `vector` counts within the column tile. */
static void finish_columns(winograd_state s, const kt_expr *vector, int64_t active) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_winograd *sides = s.plan->sides;
  const kt_filter *filter = s.plan->filter;
  const kt_expr *from[KT_MOST_WINOGRAD_POINTS], *to[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *x, *y;
  KT_WITHIN(b, x = kt_for_range(b, 0, sides[1].points)) {
    for (int row = 0; row < sides[0].points; row++) {
      const kt_expr *point = point_at(&s, kt_int(pool, row), x);
      from[row] = kt_read(b, s.products.buffer,
                          index_in(&s, &s.products, point, s.patch, lanes_of(&s, vector)), NULL);
    }
    hold(b, from, sides[0].points);
    kt_transform_products(pool, &sides[0], from, to);
    for (int row = 0; row < sides[0].outputs; row++) {
      kt_store(b, s.between, lanes_of(&s, point_at(&s, kt_int(pool, row), x)), to[row]);
    }
  }

  const kt_expr *number = kt_let(b, kt_step(pool, s.column_tile, s.plan->vectors, vector), 0,
                                 (s.plan->columns - active) / s.plan->lanes);
  s.point.at[filter->column] = kt_step(pool, number, s.plan->lanes, kt_lane(b, active));
  KT_WITHIN(b, y = kt_for(b, kt_int(pool, 0), outputs_along(&s, 0))) {
    read_row(&s, y, from);
    kt_transform_products(pool, &sides[1], from, to);
    store_row(s, y, to);
  }
}

static void transform_products(winograd_state s) {
  kt_builder *b = s.b;
  const kt_winograd_plan *plan = s.plan;
  const kt_expr *vector, *vectors = kt_int(b->pool, plan->vectors);
  const kt_expr *whole =
      kt_step(b->pool, s.column_tile, -plan->vectors, kt_int(b->pool, plan->columns / plan->lanes));
  KT_WITHIN(b, for_patches(&s)) {
    if (plan->columns >= plan->lanes) {
      const kt_expr *end = kt_binary(b->pool, KT_MIN, whole, vectors);
      KT_WITHIN(b, vector = kt_for(b, kt_int(b->pool, 0), end))
        finish_columns(s, vector, plan->lanes);
    }
    if (plan->columns % plan->lanes) {
      KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_LESS, whole, vectors))) {
        finish_columns(s, whole, plan->columns % plan->lanes);
      }
    }
  }
}

/* Returns the number of blocks. */
static const kt_expr *count_patches(winograd_state *s) {
  kt_pool *pool = s->b->pool;
  const kt_winograd_plan *plan = s->plan;
  const kt_filter *filter = plan->filter;
  s->patches = kt_run_points(pool, filter->nest, &filter->images);
  for (int side = 0; side < 2; side++) {
    s->counts[side] = kt_parts_of(pool, kt_run_extent(pool, filter->nest, filter->pixels[side]),
                                  plan->sides[side].outputs);
    s->patches = kt_mul(pool, s->patches, s->counts[side]);
  }
  s->row_tiles = kt_parts_of(pool, s->patches, plan->rows);
  s->full_tiles = kt_full_tiles(pool, s->patches, s->row_tiles, plan->rows);
  if (s->patches->op == KT_CONSTANT) return kt_int(pool, plan->row_blocks);
  const kt_expr *fewest = kt_parts_of(pool, s->row_tiles, plan->scratch_patches / plan->rows);
  return kt_scale(pool, kt_parts_of(pool, fewest, plan->parts), plan->parts);
}

void kt_build_winograd(kt_builder *b, const kt_winograd_plan *plan) {
  kt_pool *pool = b->pool;
  kt_buffer *weight = &b->routine->buffers.items[plan->filter->weight->number];
  weight->packing = kt_winograd_packing(plan);
  weight->elements = kt_packed_elements(&weight->packing);
  winograd_state s = {.b = b, .plan = plan};
  s.between = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, (int64_t)plan->points * plan->lanes);
  s.inputs = add_patch_buffer(b, plan, kt_odd_lines(plan->steps));
  s.products = add_patch_buffer(b, plan, plan->width);
  int64_t rounds = plan->steps / plan->unroll;
  s.summation =
      kt_plan_summation(plan->filter->nest,
                        &(kt_sum_loops){.count = 1, .extents = &rounds, .unrolled = plan->unroll});
  if (s.summation.loop >= 0 && plan->form == KT_TRANSFORMED)
    s.spill = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, (int64_t)plan->rows * plan->width);

  const kt_expr *blocks = count_patches(&s);
  const kt_expr *unit = kt_begin_units(b, plan->row_blocks * plan->column_blocks, plan->lanes,
                                       kt_scale(pool, blocks, plan->column_blocks));
  kt_span rows = kt_share_of(pool, kt_binary(pool, KT_MOD, unit, blocks), blocks, s.row_tiles);
  const kt_expr *strip = kt_binary(pool, KT_DIV, unit, blocks);
  if (blocks->op != KT_CONSTANT) {
    kt_if(b, kt_binary(pool, KT_LESS, rows.begin, rows.end));
    strip = kt_let(b, strip, 0, plan->column_blocks - 1);
  }
  kt_span columns = kt_block_of(pool, strip, plan->column_blocks, plan->column_tiles);
  s.first_tile = kt_let(b, rows.begin, 0, s.row_tiles->most - 1);
  s.end_tile = kt_let(b, rows.end, 1, s.row_tiles->most);
  s.first_patch = kt_let(b, first_patch_of(&s, s.first_tile), 0, s.patches->most - 1);
  s.end_patch = kt_let(b, kt_binary(pool, KT_MIN, first_patch_of(&s, s.end_tile), s.patches), 1,
                       s.patches->most);
  transform_inputs(s);
  KT_WITHIN(b, s.column_tile = kt_for(b, columns.begin, columns.end)) {
    switch (plan->form) {
      case KT_TRANSFORMED: multiply(&s); break;
      case KT_SEMICOMPACT: kt_multiply_semicompact(&s); break;
      case KT_COMPACT: kt_multiply_compact(&s); break;
    }
    transform_products(s);
  }
}
