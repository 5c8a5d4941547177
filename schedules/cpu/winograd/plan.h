/* Winograd's algorithm for 3x3 convolutions. The output is cut into patches; each patch's inputs
 * become a value at each of a few points, and at each point the convolution is a matrix product of
 * patches by channels with fewer multiplications.
 *
 *   for each task: a block of patches and a block of column tiles
 *     transform the block's inputs into scratch
 *     for each column tile
 *       for each point, for each row tile of patches: a register tile, into scratch
 *       transform those products back, and store them through the epilogue
 *
 * The weights are transformed when they are packed, and are read in order, once for each block.
 * Compact Winograd packs them as they are instead, and transforms them at each use. That costs a
 * third more arithmetic, and pays where there are few patches and the weights come from memory.
 * Semicompact Winograd is between the two: it packs them transformed down, but not along.
 *
 * With a stride, each pair of phases of a channel counts as a channel of its own, except at the
 * points where it has no product. */
#ifndef KT_SCHEDULES_CPU_WINOGRAD_PLAN_H
#define KT_SCHEDULES_CPU_WINOGRAD_PLAN_H

#include "schedules/cpu/axis_mapping.h"
#include "schedules/filter.h"
#include "schedules/space.h"

enum { KT_WINOGRAD_KNOBS = 11, KT_LEADING_WINOGRAD_KNOBS = 4 };
extern const kt_knob kt_winograd_knobs[KT_WINOGRAD_KNOBS];

typedef enum kt_filter_form { KT_TRANSFORMED, KT_SEMICOMPACT, KT_COMPACT } kt_filter_form;

typedef struct kt_winograd_plan {
  const kt_filter *filter;
  kt_filter_form form; /* a compact tile is a row of points by `rows` patches, with one vector */
  kt_work result;
  double input_bytes, result_bytes;

  kt_winograd sides[2];
  int lanes, rows, vectors, unroll; /* of the register tile; the last row tiles have a row fewer */
  int prefetch;                     /* KT_PREFETCH_... */
  bool prefetches_products;         /* the lines that a tile will store */
  bool prefetches_results;          /* and those of the epilogue, while the products are made */
  bool splits_columns;              /* among the threads; otherwise patches */

  int chunk; /* the channels that a tile sums, unless the filters are transformed */

  const kt_streams *streams; /* to prefetch; may be NULL */

  int points, width;
  int products;                  /* of a channel and a column, at all the points */
  int64_t steps;                 /* the most that a register tile has */
  int64_t across, down, patches; /* patches along an image, down it, and in all */
  int64_t columns, row_tiles, column_tiles, row_blocks, column_blocks;
  int64_t block_patches;   /* the most in a block */
  int64_t scratch_patches; /* likewise, at any size */
  int parts;               /* the blocks are a multiple of this, if there are tiles enough */
} kt_winograd_plan;

/* Of the prefetches of streams: a pass is a block, and a part is a patch. */
kt_stream_pace kt_winograd_pace(const kt_winograd_plan *plan);

kt_packing kt_winograd_packing(const kt_winograd_plan *plan);

double kt_estimate_winograd(const kt_winograd_plan *plan);
kt_effort kt_winograd_effort(const kt_winograd_plan *plan);
void kt_build_winograd(kt_builder *b, const kt_winograd_plan *plan);

#endif
