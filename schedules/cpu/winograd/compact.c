/* The products of compact Winograd, which transforms each filter in registers as it is needed.
 *
 *   products = 0
 *   for each chunk of channels, for each row of points, for each row tile of patches:
 *     for each channel of the chunk:
 *       transform the filter down to that row, and then along it
 *       total[point][patch] += input[point][patch] * filter[point]
 *     products += total * the point's Lagrange weight
 *
 * A chunk's weights stay in the first cache for all its tiles, and it is a block of the sum. */
#include "schedules/cpu/register_tile.h"
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/winograd/state.h"
#include "schedules/scope.h"

enum { TAPS = KT_WINOGRAD_TAPS, POINTS = KT_MOST_WINOGRAD_POINTS };

typedef struct point_row {
  const winograd_state *s;
  kt_span channels;
  const kt_expr *y, *row_tile;
  const kt_expr *root; /* where the filter is evaluated; NULL at 0 and infinity */
  const kt_expr *scale;
} point_row;

static const kt_expr *filter_index(const winograd_state *s, const kt_expr *channel) {
  kt_pool *pool = s->b->pool;
  return kt_scale(pool, kt_step(pool, s->column_tile, s->plan->filter->channels.points, channel),
                  (int64_t)TAPS * TAPS * s->plan->lanes);
}

static const kt_expr *read_tap(const winograd_state *s, const kt_expr *channel, const kt_expr *y,
                               int x) {
  kt_pool *pool = s->b->pool;
  const kt_expr *tap = lanes_of(s, kt_step(pool, y, TAPS, kt_int(pool, x)));
  return kt_read(s->b, (int)s->plan->filter->weight->number,
                 kt_add(pool, filter_index(s, channel), tap), NULL);
}

static const kt_expr *transform_down(const point_row *r, const kt_expr *channel, int x) {
  kt_pool *pool = r->s->b->pool;
  if (!r->root) {
    const kt_expr *from_end = kt_offset(pool, r->y, 1 - r->s->plan->sides[0].points);
    return read_tap(r->s, channel, kt_step(pool, from_end, TAPS - 1, kt_int(pool, TAPS - 1)), x);
  }
  const kt_expr *value = read_tap(r->s, channel, kt_int(pool, TAPS - 1), x);
  for (int y = TAPS - 2; y >= 0; y--)
    value = kt_fused(pool, value, r->root, read_tap(r->s, channel, kt_int(pool, y), x));
  return value;
}

/* The next chunk's, spread over this one's tiles. */
static void prefetch_filters(const point_row *r, const kt_expr *channel) {
  const winograd_state *s = r->s;
  const kt_winograd_plan *plan = s->plan;
  kt_pool *pool = s->b->pool;
  int64_t tiles = kt_greater(plan->row_tiles / plan->row_blocks, 1);
  int64_t pace =
      kt_ceil_quotient((int64_t)TAPS * TAPS * plan->lanes, tiles * plan->sides[0].points);
  const kt_expr *tile = kt_step(pool, r->y, tiles, kt_sub(pool, r->row_tile, s->first_tile));
  const kt_expr *progress =
      kt_step(pool, tile, plan->chunk, kt_sub(pool, channel, r->channels.begin));
  const kt_expr *first = kt_step(pool, progress, pace, filter_index(s, r->channels.end));
  for (int64_t offset = 0; offset < pace; offset += LINE)
    kt_prefetch_at(s->b, (int)plan->filter->weight->number, kt_offset(pool, first, offset),
                   KT_TO_LEVEL_2);
}

static void multiply_tile(const point_row *r, int rows) {
  const winograd_state *s = r->s;
  const kt_winograd *along = &s->plan->sides[1];
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *first = kt_let(b, kt_sub(pool, first_patch_of(s, r->row_tile), s->first_patch), 0,
                                s->plan->scratch_patches);
  const kt_expr *totals[KT_MOST_TILE], *points[KT_MOST_TILE], *patches[KT_MOST_TILE], *channel;
  int count = along->points * rows;
  for (int i = 0; i < count; i++) {
    totals[i] = kt_new_total(b, KT_FLOAT32, kt_float(pool, 0));
    points[i] = point_at(s, r->y, kt_int(pool, i / rows)),
    patches[i] = kt_offset(pool, first, i % rows);
  }
  KT_WITHIN(b, channel = kt_for(b, r->channels.begin, r->channels.end)) {
    const kt_expr *taps[TAPS], *values[POINTS];
    if (s->plan->prefetch != KT_PREFETCH_NOTHING) prefetch_filters(r, channel);
    for (int x = 0; x < TAPS; x++) taps[x] = transform_down(r, channel, x);
    kt_transform_taps(pool, along, taps, values);
    for (int i = 0; i < count; i++) {
      const kt_expr *input = kt_read(b, s->inputs.buffer,
                                     index_in(s, &s->inputs, points[i], patches[i], channel), NULL);
      kt_assign(b, totals[i], kt_fused(pool, input, values[i / rows], totals[i]));
    }
  }
  for (int i = 0; i < count; i++) {
    const kt_expr *at =
        index_in(s, &s->products, points[i], patches[i], kt_lane(b, s->plan->lanes));
    const kt_expr *scale =
        kt_mul(pool, r->scale, kt_float(pool, (float)kt_lagrange_weight(along, i / rows)));
    kt_store(b, s->products.buffer, at,
             kt_fused(pool, totals[i], scale, kt_read(b, s->products.buffer, at, NULL)));
  }
  kt_end(b);
}

/* The rows of points from `begin` to `end`, which are all of pairs or none. */
static void multiply_rows(point_row r, int begin, int end) {
  const winograd_state *s = r.s;
  const kt_winograd *down = &s->plan->sides[0];
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  KT_WITHIN(b, r.y = kt_for_range(b, begin, end)) {
    r.scale = kt_by_point(pool, down, kt_lagrange_weight, r.y);
    r.root = begin < 2 * down->pairs ? kt_by_point(pool, down, kt_winograd_point, r.y) : NULL;
    KT_WITHIN(b, r.row_tile = kt_for(b, s->first_tile, s->end_tile)) {
      kt_if(b, kt_binary(pool, KT_LESS, r.row_tile, s->full_tiles));
      multiply_tile(&r, s->plan->rows);
      kt_else(b);
      if (has_short_tiles(s)) multiply_tile(&r, s->plan->rows - 1);
    }
  }
}

void kt_multiply_compact(const winograd_state *s) {
  const kt_winograd_plan *plan = s->plan;
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_expr *vector, *chunk;
  KT_WITHIN(b, vector = kt_for_range(b, 0, s->products.plane * plan->points / plan->lanes))
    kt_store(b, s->products.buffer, lanes_of(s, vector), kt_float(pool, 0));
  int64_t channels = plan->filter->channels.points;
  KT_WITHIN(b, chunk = kt_for_range(b, 0, kt_ceil_quotient(channels, plan->chunk))) {
    point_row r = {.s = s, .channels = channels_of_chunk(s, chunk)};
    multiply_rows(r, 0, 2 * plan->sides[0].pairs);
    multiply_rows(r, 2 * plan->sides[0].pairs, plan->sides[0].points);
  }
}
