/* One register tile, as the loops of a tiling place it in a nest. */
#ifndef KT_SCHEDULES_CPU_TILE_H
#define KT_SCHEDULES_CPU_TILE_H

#include "schedules/cpu/tiling.h"

/* What is known of the rows at one end of a tile that may meet the padding. */
typedef enum kt_edge_rows { KT_EDGE_UNKNOWN, KT_EDGE_INSIDE, KT_EDGE_OUTSIDE } kt_edge_rows;

/* Of KT_PIPELINED_EPILOGUE: the vectors of the tile before that are yet to be activated. */
typedef struct kt_pending {
  int values, places;   /* buffers */
  const kt_expr *count; /* a local */
} kt_pending;

typedef struct kt_tile {
  kt_builder *b;
  const kt_tiling *tiling;
  kt_register_tile registers; /* its `spill` also serves KT_LOOPED_EPILOGUE */
  int scratch;                /* the buffer of KT_PACK_SCRATCH */
  int partial_sums; /* that in which totals wait between chunks: the output, if it has their type */
  int compensation; /* that of what rounding drops between chunks, if they are that many; or -1 */
  int widened_input; /* that of KT_KNOB_WIDEN_INPUT, or -1 */
  kt_pending pending;

  kt_point point; /* the batch, the line, and the reduction axes so far */
  const kt_expr *batch, *chunk;
  const kt_expr *column_tile, *first_row;
  const kt_expr *first_row_tile; /* of the block */
  const kt_expr *place_in_block; /* the number of this row tile within its block */
  int rows, columns;
  kt_edge_rows first_rows, last_rows; /* at the present tap */
  bool is_at_edge;                    /* the mapping's edges have to be tested */
} kt_tile;

/* A tile that is not yet placed, with the buffers that it needs added to the routine. */
kt_tile kt_prepare_tile(kt_builder *b, const kt_tiling *tiling);

/* Computes the tile's chunk, adds the partial sums if it is not the first, and goes through the
 * epilogue if it is the last. */
void kt_build_tile(kt_tile tile);

/* The tile's point at one of its rows and vectors. */
kt_point kt_tile_point(const kt_tile *tile, int row, int vector);

/* Where total number `i` lies in the output. */
const kt_expr *kt_tile_position(const kt_tile *tile, int i);

/* tile_reduction.c */

/* The loops of one chunk, which update the totals. */
void kt_reduce_chunk(const kt_tile *tile);

/* Sets reduction axis `axis` to `offset` within the chunk, and returns the step number so far. */
const kt_expr *kt_advance(kt_tile *tile, int axis, const kt_expr *offset, const kt_expr *step);

/* tile_epilogue.c */

/* Ask for the lines that the epilogue will read and write, so that they come during the sum: at one
 * point, and all over a tile. */
void kt_prefetch_result(kt_builder *b, const kt_nest *nest, int row, const kt_point *point);
void kt_prefetch_results(const kt_tile *tile);

void kt_store_tile(const kt_tile *tile);

/* tile_pipeline.c. These do nothing for another kind of epilogue, except kt_set_tile_aside. */

/* At the start of a task, and at its end. */
void kt_begin_pipeline(kt_tile *tile);
void kt_finish_all_pending(const kt_tile *tile);

/* The share that goes with `steps` steps. It has branches, so it must start a loop's round: LLVM
 * would move the multiply-adds before it to its end, and spill their operands. */
void kt_finish_some_pending(const kt_tile *tile, int steps);

void kt_set_tile_aside(const kt_tile *tile);

/* tile_panel.c */

/* Sets the packing of the panel's weight, or adds the scratch buffer and returns it. */
int kt_prepare_panel(kt_builder *b, const kt_tiling *tiling);

/* For KT_PACK_SCRATCH: copies the panel of the tile's columns and chunk. */
void kt_copy_panel(const kt_tile *tile);

/* A vector of the panel, at step number `step` of the chunk and the tile's point. */
const kt_expr *kt_panel_at(const kt_tile *tile, const kt_expr *step, int vector);

/* For KT_KNOB_PREFETCH_WEIGHTS: this tile's part of them. */
void kt_prefetch_next_weights(const kt_tile *tile);

/* The prefetches that go with `count` steps from `step` on. */
void kt_prefetch_panel(const kt_tile *tile, const kt_expr *step, int count);

#endif
