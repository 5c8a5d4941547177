/* A tiling: the loops around one register tile, which serve convolutions, matrix products, pools
 * and element-wise stages alike.
 *
 *   for each task: a batch, a block of row tiles and a block of column tiles
 *     order=weights                        order=inputs
 *     for each column tile                 for each chunk of the reduction
 *       for each chunk of the reduction      for each row tile
 *         for each row tile                    for each column tile
 *           the tile                             the tile
 *
 * The first keeps a small panel of weights near while a block of inputs passes it, and reads the
 * weights in the order in which they are packed. The second keeps a few rows of inputs near, and
 * writes the output in order. */
#ifndef KT_SCHEDULES_CPU_TILING_H
#define KT_SCHEDULES_CPU_TILING_H

#include "schedules/cpu/axis_mapping.h"
#include "schedules/cpu/register_tile.h"
#include "schedules/schedule.h"

/* The knobs. A template that has only the first few leaves the others at 0. */
enum {
  KT_KNOB_LANES,
  KT_KNOB_ROWS,    /* of a tile; a line is cut into tiles of this many rows or one fewer */
  KT_KNOB_VECTORS, /* across a tile */
  KT_KNOB_ORDER,
  KT_KNOB_SPLIT,         /* which blocks are outermost, and so divide the work among threads */
  KT_KNOB_BLOCK_ROWS,    /* in elements; 0: all, or a thread's share */
  KT_KNOB_BLOCK_COLUMNS, /* likewise */
  KT_KNOB_UNROLL,        /* of the innermost reduction loop */
  KT_KNOB_PREFETCH_OUTPUT,
  KT_KNOB_EPILOGUE,
  KT_KNOB_INSTRUCTION,
  KT_KNOB_PREFETCH_ROWS,    /* the activations of the next row tile, or of the next block */
  KT_KNOB_PREFETCH_WEIGHTS, /* of a window: those of the next columns */
  KT_WINDOW_KNOBS,

  KT_KNOB_DEPTH = KT_WINDOW_KNOBS, /* of a chunk, not counting the window; 0: all */
  KT_KNOB_PACKING,
  KT_KNOB_PREFETCH,
  KT_KNOB_WIDEN_INPUT, /* a kernel of its own first widens the input to the instruction's type */
  /* Each column has two lanes, for its even terms and its odd ones. Half a vector of columns then
   * fills a whole one, and one broadcast brings two inputs. */
  KT_KNOB_TWO_LANES,
  KT_TILING_KNOBS,
};
extern const kt_knob kt_tiling_knobs[KT_TILING_KNOBS];

enum { KT_WEIGHTS_OUTER, KT_INPUTS_OUTER };
enum {
  KT_UNROLLED_EPILOGUE,
  KT_LOOPED_EPILOGUE,    /* over totals set aside in scratch, which frees their registers for it */
  KT_PIPELINED_EPILOGUE, /* a costly activation is worked out during the next tile's sum */
};
enum { KT_SPLIT_ROWS, KT_SPLIT_COLUMNS, KT_SPLIT_NONE };
enum {
  KT_PACK_PANELS,  /* at compile time: [batch][column tile][chunk][step][a tile's columns][k] */
  KT_PACK_VECTORS, /* at compile time: [batch][vector][chunk][step][lanes][k] */
  KT_PACK_SCRATCH, /* at run time, each panel before its first row tile: [step][a tile's columns] */
  KT_PACK_NOTHING,
};
enum {
  KT_PREFETCH_NOTHING,
  KT_PREFETCH_NEXT_PANEL, /* spread evenly over the row tiles that use this one */
  KT_PREFETCH_AHEAD,      /* a fixed distance ahead */
};

typedef struct kt_tiling {
  const kt_axis_mapping *mapping;
  int knobs[KT_TILING_KNOBS];

  kt_instruction instruction;
  int width;          /* of a tile, in elements */
  int64_t line_tiles; /* in a line */
  int64_t row_tiles, column_tiles;
  int64_t row_blocks, column_blocks;
  int64_t chunks, steps;         /* a step is `k` points of the reduction; `steps` are a chunk's */
  int64_t extents[KT_MOST_AXES]; /* of each reduction axis within a chunk, in steps */
} kt_tiling;

/* Legalises the first `count` knobs, in place, and works out the rest. False if the tile is too
 * large for the registers. */
bool kt_legalize_tiling(const kt_axis_mapping *mapping, int *values, int count, kt_tiling *tiling);

/* The same for knobs that are already legal. */
kt_tiling kt_tiling_of(const kt_axis_mapping *mapping, const int *values, int count);

/* Fills the choices of the first `count` knobs. */
void kt_offer_tilings(const kt_axis_mapping *mapping, int count, kt_knob_values *choices);

/* Offers 0, and sizes that grow by about half, up to half of `total`. */
void kt_offer_blocks(kt_knob_values *choices, int64_t least, int64_t total);

/* Whether a row tile is finished before the next begins. Otherwise only a block of them is. */
bool kt_finishes_row_tiles(const kt_tiling *tiling);

/* Of KT_KNOB_PREFETCH_ROWS: a pass is what is finished at a time, and a part is a row tile. */
kt_stream_pace kt_pace_of(const kt_tiling *tiling);

/* How far the next columns are, in column tiles: those that follow a pass over a block's rows. */
int64_t kt_column_lead(const kt_tiling *tiling);

/* The points of reduction axis `axis` that one step takes. */
int kt_group_along(const kt_tiling *tiling, int axis);

/* The bytes that a step reads of the panel for each lane. */
int kt_panel_lane_bytes(const kt_tiling *tiling);

/* The vectors of totals that a row of `columns` has during the reduction. */
int kt_summed_vectors(const kt_tiling *tiling, int64_t columns);

/* The rows that one round of a looped epilogue takes. */
int kt_epilogue_rows(const kt_tiling *tiling);

/* The least size of part that needs no more parts than `size` does. */
int64_t kt_balanced(int64_t total, int64_t size);

/* Legalises a block's size in elements, where 0 means as large as can be, and returns the number of
 * blocks: a multiple of `parts` if there are tiles enough. */
int64_t kt_legalize_block(int *block, int64_t tiles, int tile_size, int64_t parts);

/* The tiles of block number `block` of `blocks` nearly equal ones. */
kt_span kt_block_of(kt_pool *pool, const kt_expr *block, int64_t blocks, int64_t tiles);

double kt_estimate_tiling(const kt_tiling *tiling);
void kt_build_tiling(kt_builder *b, const kt_tiling *tiling);

/* Of a panel that is packed at compile time; of rank 0 for any other. */
kt_packing kt_panel_packing(const kt_tiling *tiling);

#endif
