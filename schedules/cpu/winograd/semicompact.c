/* The products of semicompact Winograd, whose filters are packed with three taps for each row of
 * points. Their polynomial is evaluated at a point as it is needed.
 *
 *   for each row of points, for each chunk of channels, for each point, for each row tile:
 *     for each channel of the chunk:
 *       total[patch][vector] += input[patch] * (tap0 + point * (tap1 + point * tap2))[vector]
 *     products += total * the point's Lagrange weight
 *
 * A chunk's taps stay in the first cache for all its tiles, and it is a block of the sum. */
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/winograd/state.h"
#include "schedules/scope.h"

enum { TAPS = KT_WINOGRAD_TAPS };

typedef struct product {
  const winograd_state *s;
  kt_span channels;
  const kt_expr *y, *x, *row_tile, *first_patch;
  const kt_expr *root; /* NULL at 0 and infinity, where the value is a tap */
} product;

static const kt_expr *tap_index(const product *p, const kt_expr *tap, const kt_expr *channel) {
  const kt_winograd_plan *plan = p->s->plan;
  const int64_t extents[] = {plan->column_tiles, plan->sides[0].points, TAPS,
                             plan->filter->channels.points};
  const kt_expr *place[] = {p->s->column_tile, p->y, tap, channel};
  kt_pool *pool = p->s->b->pool;
  return kt_scale(pool, kt_flatten(pool, KT_COUNT(extents), extents, place), plan->width);
}

static const kt_expr *read_tap(const product *p, const kt_expr *tap, const kt_expr *step,
                               int vector) {
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_expr *first = tap_index(p, tap, kt_add(pool, p->channels.begin, step));
  return kt_read(s->b, (int)s->plan->filter->weight->number,
                 kt_add(pool, first, lanes_of(s, kt_int(pool, vector))), NULL);
}

static const kt_expr *product_weight(const void *context, const kt_expr *step, int vector) {
  const product *p = context;
  kt_pool *pool = p->s->b->pool;
  if (!p->root) {
    const kt_expr *from_end = kt_offset(pool, p->x, 1 - p->s->plan->sides[1].points);
    return read_tap(p, kt_step(pool, from_end, TAPS - 1, kt_int(pool, TAPS - 1)), step, vector);
  }
  const kt_expr *value = read_tap(p, kt_int(pool, TAPS - 1), step, vector);
  for (int tap = TAPS - 2; tap >= 0; tap--)
    value = kt_fused(pool, value, p->root, read_tap(p, kt_int(pool, tap), step, vector));
  return value;
}

static const kt_expr *product_input(const void *context, const kt_expr *step, int row) {
  const product *p = context;
  const winograd_state *s = p->s;
  kt_pool *pool = s->b->pool;
  const kt_expr *index =
      index_in(s, &s->inputs, point_at(s, p->y, p->x), kt_offset(pool, p->first_patch, row),
               kt_add(pool, p->channels.begin, step));
  return kt_read(s->b, s->inputs.buffer, index, NULL);
}

/* The tiles of a chunk take the taps of the next in turn. After the last chunk, that one belongs to
 * the next row of points. */
static void prefetch_taps(const void *context, const kt_expr *step) {
  const product *p = context;
  const winograd_state *s = p->s;
  const kt_winograd_plan *plan = s->plan;
  kt_pool *pool = s->b->pool;
  int64_t channels = plan->filter->channels.points;
  int64_t tiles = kt_greater(plan->row_tiles / plan->row_blocks, 1);
  int64_t pace = kt_ceil_quotient(plan->width, tiles * plan->sides[1].points / TAPS);
  const kt_expr *tile = kt_step(pool, p->x, tiles, kt_sub(pool, p->row_tile, s->first_tile));
  const kt_expr *next =
      kt_select(pool, kt_binary(pool, KT_LESS, p->channels.end, kt_int(pool, channels)),
                p->channels.end, kt_int(pool, TAPS * channels));
  const kt_expr *progress = kt_step(pool, kt_quotient(pool, tile, TAPS), plan->chunk, step);
  const kt_expr *first =
      kt_step(pool, progress, pace, tap_index(p, kt_remainder(pool, tile, TAPS), next));
  for (int64_t offset = 0; offset < pace; offset += LINE)
    kt_prefetch_at(s->b, (int)plan->filter->weight->number, kt_offset(pool, first, offset),
                   KT_TO_LEVEL_2);
}

static void multiply_tile(product p, int rows) {
  const winograd_state *s = p.s;
  const kt_winograd_plan *plan = s->plan;
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  p.first_patch = kt_let(b, kt_sub(pool, first_patch_of(s, p.row_tile), s->first_patch), 0,
                         plan->scratch_patches);
  kt_register_tile tile = {.b = b,
                           .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
                           .accumulator = KT_FLOAT32,
                           .rows = rows,
                           .vectors = plan->vectors,
                           .summation.loop = -1};
  kt_tile_operands operands = {.context = &p,
                               .input = product_input,
                               .weight = product_weight,
                               .prefetch = plan->prefetch ? prefetch_taps : NULL};
  kt_multiply_rounds(&tile, &operands, kt_sub(pool, p.channels.end, p.channels.begin), 1);
  const kt_expr *scale = kt_by_point(pool, &plan->sides[1], kt_lagrange_weight, p.x);
  const kt_expr *indices[KT_MOST_TILE];
  int count = rows * tile.vectors;
  for (int i = 0; i < count; i++) {
    indices[i] = index_in(s, &s->products, point_at(s, p.y, p.x),
                          kt_offset(pool, p.first_patch, i / tile.vectors),
                          lanes_of(s, kt_int(pool, i % tile.vectors)));
  }
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_EQUAL, p.channels.begin, kt_int(pool, 0)))) {
    for (int i = 0; i < count; i++)
      kt_store(b, s->products.buffer, indices[i], kt_mul(pool, tile.totals[i], scale));
    kt_else(b);
    for (int i = 0; i < count; i++) {
      const kt_expr *earlier = kt_read(b, s->products.buffer, indices[i], NULL);
      kt_store(b, s->products.buffer, indices[i], kt_fused(pool, tile.totals[i], scale, earlier));
    }
  }
  kt_end(b);
}

/* The points from `begin` to `end`, which are all of pairs or none. */
static void multiply_points(product p, int begin, int end) {
  const winograd_state *s = p.s;
  const kt_winograd *along = &s->plan->sides[1];
  kt_builder *b = s->b;
  KT_WITHIN(b, p.x = kt_for_range(b, begin, end)) {
    p.root = begin < 2 * along->pairs ? kt_by_point(b->pool, along, kt_winograd_point, p.x) : NULL;
    p.row_tile = kt_for(b, s->first_tile, s->end_tile);
    kt_if(b, kt_binary(b->pool, KT_LESS, p.row_tile, s->full_tiles));
    multiply_tile(p, s->plan->rows);
    kt_else(b);
    if (has_short_tiles(s)) multiply_tile(p, s->plan->rows - 1);
  }
}

void kt_multiply_semicompact(const winograd_state *s) {
  const kt_winograd_plan *plan = s->plan;
  kt_builder *b = s->b;
  product p = {.s = s};
  KT_WITHIN(b, p.y = kt_for_range(b, 0, plan->sides[0].points)) {
    int64_t chunks = kt_ceil_quotient(plan->filter->channels.points, plan->chunk);
    p.channels = channels_of_chunk(s, kt_for_range(b, 0, chunks));
    multiply_points(p, 0, 2 * plan->sides[1].pairs);
    multiply_points(p, 2 * plan->sides[1].pairs, plan->sides[1].points);
  }
}
