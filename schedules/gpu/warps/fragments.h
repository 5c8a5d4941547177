/* A warp's part of a product: it loads fragments of two staged tiles, and multiplies them into its
 * totals. See instructions.h for which thread holds what. */
#ifndef KT_SCHEDULES_GPU_WARPS_FRAGMENTS_H
#define KT_SCHEDULES_GPU_WARPS_FRAGMENTS_H

#include "schedules/gpu/sides.h"
#include "schedules/gpu/warps/tiles.h"

/* The knob `fragments`. A transposed tile is always read by ldmatrix. */
enum { KT_BY_LDMATRIX, KT_BY_WORDS };
extern const char *const kt_fragment_words[];

typedef struct kt_warp {
  kt_builder *b;
  const kt_gpu_instruction *instruction;
  int loading;
} kt_warp;

/* The thread's row in each group of 8, and the first of its two columns. */
const kt_expr *kt_own_row(kt_builder *b);
const kt_expr *kt_own_column(kt_builder *b);

/* A step of some rows, or of some columns. */
typedef struct kt_fragments {
  int groups;
  kt_dtype element;
  /* For each group: a word of each chunk, for a matrix instruction; otherwise the chunk of the
   * thread's row, or those of its two columns. */
  const kt_expr *(*words)[2 * KT_CHUNK_WORDS];
} kt_fragments;

/* The warp's positions along a tile's side. */
typedef struct kt_warp_span {
  const kt_staged_tile *tile;
  int side;
  const kt_expr *first;
  int count;
} kt_warp_span;

kt_fragments kt_load_fragments(const kt_warp *w, const kt_warp_span *span,
                               const kt_expr *tile_number, const kt_expr *step);

/* Gives the locals of `to` the values of `from`. */
void kt_assign_fragments(kt_builder *b, const kt_fragments *to, const kt_fragments *from);

typedef struct kt_totals {
  int row_groups, column_groups, count;
  const kt_expr **all; /* locals, by row group and then by the thread's column */
} kt_totals;

/* They start at 0. */
kt_totals kt_new_totals(const kt_warp *w, int rows, int columns);

/* The thread's totals in a row group: two for each group of columns. */
const kt_expr **kt_row_of_totals(const kt_totals *totals, int group);

void kt_multiply_fragments(const kt_warp *w, const kt_totals *totals, const kt_fragments *rows,
                           const kt_fragments *columns);

/* Step `step` of float totals, rounded, as the rows' factor of a float16 matrix instruction. */
kt_fragments kt_fragments_of_totals(const kt_warp *w, const kt_totals *totals, int step);

/* One vector whose lanes are these `width` values. */
const kt_expr *kt_vector_of(kt_builder *b, const kt_expr *const *values, int width);

/* Adds what a warp's tile takes over a depth of `depth` elements, but for its registers. */
void kt_add_product_work(const kt_gpu_instruction *instruction, int loading, int rows, int columns,
                         double depth, kt_gpu_work *work);

/* Those that its fragments take. */
int kt_fragment_registers(const kt_gpu_instruction *instruction, int rows, int columns);

#endif
