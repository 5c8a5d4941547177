/* What the parts of a Winograd kernel's builder share. */
#ifndef KT_SCHEDULES_CPU_WINOGRAD_STATE_H
#define KT_SCHEDULES_CPU_WINOGRAD_STATE_H

#include "schedules/cpu/ranges.h"
#include "schedules/cpu/winograd/plan.h"
#include "schedules/summation.h"

enum { LINE = 16 }; /* floats */

/* [point][patch][channel or column] */
typedef struct patch_buffer {
  int buffer;
  int64_t row, plane;
} patch_buffer;

typedef struct winograd_state {
  kt_builder *b;
  const kt_winograd_plan *plan;
  patch_buffer inputs, products;
  int between; /* the buffer of a transform's first pass */
  int spill;   /* and that of a tile's totals, between the blocks of a long sum */
  kt_summation summation;

  const kt_expr *counts[2]; /* of patches down and along an image */
  const kt_expr *patches, *row_tiles, *full_tiles;

  const kt_expr *first_tile, *end_tile, *first_patch, *end_patch; /* of the block */
  const kt_expr *column_tile;
  const kt_expr *patch; /* within the block */
  const kt_expr *corner[2];
  const kt_expr *first_channel; /* of a pair of phases, in a row of `inputs` */
  kt_point point;
} winograd_state;

static inline const kt_expr *index_in(const winograd_state *s, const patch_buffer *in,
                                      const kt_expr *point, const kt_expr *patch,
                                      const kt_expr *element) {
  return kt_step(s->b->pool, point, in->plane, kt_step(s->b->pool, patch, in->row, element));
}

/* Vector number `vector` of something that holds whole vectors. */
static inline const kt_expr *lanes_of(const winograd_state *s, const kt_expr *vector) {
  return kt_step(s->b->pool, vector, s->plan->lanes, kt_lane(s->b, s->plan->lanes));
}

/* Point (y, x), as its number. */
static inline const kt_expr *point_at(const winograd_state *s, const kt_expr *y, const kt_expr *x) {
  return kt_step(s->b->pool, y, s->plan->sides[1].points, x);
}

static inline const kt_expr *first_patch_of(const winograd_state *s, const kt_expr *row_tile) {
  return kt_first_row_of(s->b->pool, row_tile, s->full_tiles, s->plan->rows);
}

static inline bool has_short_tiles(const winograd_state *s) {
  return s->plan->rows > 1 && s->full_tiles != s->row_tiles;
}

static inline kt_span channels_of_chunk(const winograd_state *s, const kt_expr *chunk) {
  kt_pool *pool = s->b->pool;
  const kt_expr *begin = kt_scale(pool, chunk, s->plan->chunk);
  return (kt_span){.begin = begin,
                   .end = kt_binary(pool, KT_MIN, kt_offset(pool, begin, s->plan->chunk),
                                    kt_int(pool, s->plan->filter->channels.points))};
}

/* The products of the block and the column tile, from filters in those forms. */
void kt_multiply_semicompact(const winograd_state *s);
void kt_multiply_compact(const winograd_state *s);

#endif
