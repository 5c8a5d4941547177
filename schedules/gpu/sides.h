/* A sum of products as a batch of matrix products. The axes that only one factor has are its
 * side's: the rows, or the columns, which hold the output's innermost axis. Those that both have
 * are the batch, and the reduction axes are the depth. So this is also a convolution's implicit
 * matrix product, and a group is a batch. */
#ifndef KT_SCHEDULES_GPU_SIDES_H
#define KT_SCHEDULES_GPU_SIDES_H

#include "schedules/gpu/common.h"

enum { KT_ROWS, KT_COLUMNS };

typedef struct kt_gpu_side {
  kt_axis_group run;
  const kt_expr *factor;
  kt_expr_list conditions; /* of the guard: where one fails, the factor counts as 0 */
  bool can_pack;
  int64_t stride, depth_stride; /* of its main read, along the end of its run and of the depth */
  double instructions;          /* for an element, beside reading it */
} kt_gpu_side;

typedef struct kt_gpu_contraction {
  const kt_nest *nest;
  kt_gpu_side sides[2];
  kt_axis_group batch, depth;
  double result_instructions, footprint;
} kt_gpu_contraction;

/* NULL if the nest is no product of floats or of short integers, or has no factor to share. */
const kt_gpu_contraction *kt_gpu_find_contraction(kt_arena *arena, const kt_nest *nest);

#endif
