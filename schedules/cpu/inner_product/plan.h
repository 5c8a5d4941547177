/* Matrix products and convolutions by Winograd's inner product (ir/balancing.h), for cores that add
 * vectors in ports of their own. Of three terms, two are paired and one is plain, which takes two
 * additions and two multiply-adds instead of three multiply-adds.
 *
 *   for each task: a block of row tiles and a block of column tiles
 *     for each row: copy its inputs into scratch, scaled to the size of the weights
 *     for each column tile, for each chunk of the reduction, for each row tile
 *       add a register tile to the totals in scratch
 *       after the last chunk: take off the unwanted products, undo the scales, and store
 *
 * A row tile is multiplied plainly if the weights were refused, or if one of its rows has no scale:
 * it is zero, huge or not finite. */
#ifndef KT_SCHEDULES_CPU_INNER_PRODUCT_PLAN_H
#define KT_SCHEDULES_CPU_INNER_PRODUCT_PLAN_H

#include "schedules/cpu/axis_mapping.h"
#include "schedules/space.h"
#include "schedules/summation.h"

enum { KT_INNER_PRODUCT_KNOBS = 10, KT_LEADING_INNER_PRODUCT_KNOBS = 3 };
extern const kt_knob kt_inner_product_knobs[KT_INNER_PRODUCT_KNOBS];

typedef struct kt_inner_product_plan {
  const kt_axis_mapping *mapping;
  const kt_expr *input;     /* the factor that is not the panel */
  kt_axis_list positions;   /* the axes that number the rows */
  int rows, vectors, width; /* of the register tile; the last row tiles have a row fewer */
  int depth;                /* the terms of a chunk: whole groups */
  int prefetch;             /* how many chunks ahead weights are asked for; 0: they are not */
  bool prefetches_results;  /* the lines that a tile's epilogue reads and writes */
  bool prefetches_rows;     /* the next block's activations */
  bool unrolls_epilogue;
  bool splits_columns; /* among the threads; otherwise rows */

  int64_t terms, chunks;
  int64_t row_tiles, column_tiles, row_blocks, column_blocks;
  int64_t block_tiles; /* the most row tiles in a block, at any size */
  int parts;           /* the row blocks are a multiple of this, if there are tiles enough */
} kt_inner_product_plan;

/* Of the prefetches of activations: a pass is a block, and a part is a row tile. */
kt_stream_pace kt_inner_product_pace(const kt_inner_product_plan *plan);

kt_packing kt_inner_product_packing(const kt_inner_product_plan *plan);

void kt_build_inner_product(kt_builder *b, const kt_inner_product_plan *plan);

/* A block's rows in scratch. */
typedef struct kt_scaled_rows {
  int inputs; /* [row][pitch] */
  int64_t pitch;
  int scales;      /* of each row: what undoes its scaling */
  int corrections; /* of each row: the sum of its a0 a1 */
  int is_paired;   /* of each row tile */
} kt_scaled_rows;

/* A row tile of a block. */
typedef struct kt_row_tile {
  const kt_expr *number;    /* within the block */
  const kt_expr *first_row; /* of the block, among all */
  kt_span rows;             /* within the block */
} kt_row_tile;

kt_scaled_rows kt_add_scaled_rows(kt_builder *b, const kt_inner_product_plan *plan);
void kt_scale_rows(kt_builder *b, const kt_inner_product_plan *plan, const kt_scaled_rows *scaled,
                   const kt_row_tile *tile);

/* Opens a loop over the tile's rows, places `point` there, and returns the row within the block. */
const kt_expr *kt_for_tile_rows(kt_builder *b, const kt_inner_product_plan *plan,
                                const kt_row_tile *tile, kt_point *point);

#endif
