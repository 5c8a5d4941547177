/* What each member of a block has to compute for one band of the output. */
#ifndef KT_SCHEDULES_CPU_BLOCKS_SLICING_H
#define KT_SCHEDULES_CPU_BLOCKS_SLICING_H

#include "schedules/blocks/members.h"

/* A run of positions along an axis that has `whole` of them. The first is the band itself. Any
 * other starts at `stride` times its parent's start plus `offset`, moved just enough to lie inside.
 */
typedef struct kt_window {
  int parent;
  int64_t stride, offset, extent, whole;
} kt_window;

typedef struct kt_slicing {
  int64_t bands;
  int window_count;
  kt_window windows[KT_MOST_MEMBERS];
  kt_slice *slices[KT_MOST_MEMBERS]; /* of each member's ports; a parameter is a window's number */
  bool slices_weights;               /* that a reduction reads, so that each band has its own */
} kt_slicing;

/* For bands of `size` along `axis` of the one output. False if some member reads another in a way
 * that no window describes. */
bool kt_slice_block(kt_arena *arena, const kt_workload *block, int axis, int64_t size,
                    kt_slicing *slicing);

/* The value of a window's parameter at band number `band`. */
const kt_expr *kt_window_parameter(kt_pool *pool, const kt_slicing *slicing, int window,
                                   const kt_expr *band);

#endif
