/* Weight packing: a weight copied, at compile time, into the order in which a kernel reads it. */
#ifndef KT_IR_PACKING_H
#define KT_IR_PACKING_H

#include "base/arena.h"
#include "ir/balancing.h"
#include "ir/tensor.h"

enum { KT_MAX_PACKED_RANK = 40 };

typedef struct kt_packed_axis {
  int64_t extent;
  int64_t stride; /* in the source, in elements */
  int64_t column; /* how far a step moves along the one axis that is padded */
} kt_packed_axis;

/* Winograd's transform of 3x3 filters (see ir/winograd.h). The source position is that of a
 * filter's first tap, and the packed array holds its value at each point along one of its axes. If
 * that is longer, the convolution has a stride of 2, and a point has a value for each of its pairs
 * of phases. */
typedef struct kt_filter_transform {
  int64_t outputs[2]; /* down and along; 0: there is no transform; 1: none on that side */
  int64_t strides[2]; /* of the taps, in the source */
  int64_t axis;       /* not the last */
} kt_filter_transform;

/* The packed array is row-major over `axes`. Its element at a point comes from the source at
 * `offset` plus each coordinate times its stride, or is zero where the coordinates times their
 * `column` steps reach `columns`. A rank of 0 means that the weight is used as it is. */
typedef struct kt_packing {
  int rank;
  kt_packed_axis axes[KT_MAX_PACKED_RANK];
  int64_t offset, columns;
  kt_filter_transform filter;
  bool is_balanced; /* as a float32 matrix: its first axis has the tiles, and its last the width */
} kt_packing;

kt_balanced_matrix kt_packed_matrix(const kt_packing *packing);

int64_t kt_packed_elements(const kt_packing *packing);
bool kt_packing_equal(const kt_packing *a, const kt_packing *b);

bool kt_filter_is_valid(const kt_packing *packing);

/* Packs `source` into `packed`, on up to `threads` threads. A position outside the source gives
 * zero. The two have one type, except that a filter transform goes from any float type to any
 * other. */
kt_status kt_pack(kt_arena *arena, int threads, const kt_packing *packing, const kt_tensor *source,
                  kt_dtype packed_dtype, void *packed);

#endif
