/* Within schedules/cpu/widened/: the scratch of a task, and where its loops stand. */
#ifndef KT_SCHEDULES_CPU_WIDENED_STATE_H
#define KT_SCHEDULES_CPU_WIDENED_STATE_H

#include "schedules/cpu/widened/widened.h"
#include "schedules/scope.h"

enum { KT_EVEN, KT_ODD, KT_HALVES };

/* Words, as [point][line][element]. */
typedef struct kt_word_buffer {
  int buffer;
  int64_t line, point; /* their strides */
} kt_word_buffer;

typedef struct kt_widened_state {
  kt_builder *b;
  const kt_widened_plan *plan;
  const kt_widened_analysis *analysis;

  kt_word_buffer inputs;  /* a line for each row and half: its quads */
  kt_word_buffer weights; /* a line for each vector of the strip: [quad of the chunk][half][lane] */
  kt_word_buffer sums;    /* a line for each row: the strip's columns */
  kt_word_buffer row_terms; /* a line for each chunk: its rows */
  int column_terms;         /* the strip's columns, at the present point */
  int between;              /* the first pass of a transform */

  kt_point point; /* the batch, and what else the loops have fixed */
  const kt_expr *batch, *strip, *chunk;
  const kt_expr *first_tile, *end_tile, *first_row, *end_row; /* of the block */
  const kt_expr *corner[2];                                   /* of a patch */
} kt_widened_state;

static inline const kt_expr *kt_word_index(const kt_widened_state *s, const kt_word_buffer *in,
                                           const kt_expr *point, const kt_expr *line,
                                           const kt_expr *element) {
  return kt_step(s->b->pool, point, in->point, kt_step(s->b->pool, line, in->line, element));
}

static inline const kt_expr *kt_read_word(const kt_widened_state *s, int buffer,
                                          const kt_expr *index) {
  return kt_unary(s->b->pool, KT_WRAP32, kt_read(s->b, buffer, index, NULL));
}

/* The lanes of vector number `vector`. */
static inline const kt_expr *kt_lanes_of(const kt_widened_state *s, const kt_expr *vector) {
  return kt_step(s->b->pool, vector, s->plan->lanes, kt_lane(s->b, s->plan->lanes));
}

/* `row` counts within the block. */
static inline const kt_expr *kt_input_index(const kt_widened_state *s, const kt_expr *point,
                                            const kt_expr *row, int half, const kt_expr *quad) {
  kt_pool *pool = s->b->pool;
  return kt_word_index(s, &s->inputs, point, kt_step(pool, row, KT_HALVES, kt_int(pool, half)),
                       quad);
}

static inline const kt_expr *kt_weight_index(const kt_widened_state *s, const kt_expr *point,
                                             const kt_expr *vector, const kt_expr *quad, int half) {
  kt_pool *pool = s->b->pool;
  return kt_word_index(s, &s->weights, point, vector,
                       kt_lanes_of(s, kt_step(pool, quad, KT_HALVES, kt_int(pool, half))));
}

/* operands.c */

/* Moves `point`, and a patch's `corner`, to a row of the product. It leaves blocks open. */
void kt_place_row(kt_widened_state *s, const kt_expr *row);

kt_packing kt_widened_packing(const kt_widened_plan *plan);

/* Where the packed weights of the present strip and chunk start, and their size in bytes. */
const kt_expr *kt_packed_start(const kt_widened_state *s);
int64_t kt_packed_chunk_bytes(const kt_widened_plan *plan);

/* Fill `inputs` for the block, and `weights` for the strip and the chunk. */
void kt_widen_inputs(kt_widened_state s);
void kt_widen_weights(const kt_widened_state *s);

/* outputs.c */

/* im2col: the strip's columns of `count` rows from `first` on, which start the sums. */
void kt_store_rows(const kt_widened_state *s, const kt_expr *first, const kt_expr *count);

/* Winograd: those of the whole block. */
void kt_store_patches(kt_widened_state s);

#endif
