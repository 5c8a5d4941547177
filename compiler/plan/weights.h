/* An artifact's weights, packed as its kernels read them. */
#ifndef KT_COMPILER_PLAN_WEIGHTS_H
#define KT_COMPILER_PLAN_WEIGHTS_H

#include "ir/loop.h"
#include "ir/tensor.h"
#include "runtime/artifact.h"

/* A weight in one packing. A tensor that kernels read in several is stored once for each. */
typedef struct kt_stored_weight {
  const kt_tensor *tensor;
  const kt_buffer *buffer; /* the kernel's argument, which has the packing */
  size_t offset;           /* in the artifact's weights */
} kt_stored_weight;

typedef KT_LIST(kt_stored_weight) kt_weight_list;

/* Fills the artifact's weights, whose size the plan has set, on all cores. */
kt_status kt_pack_weights(kt_arena *arena, kt_weight_list weights, kt_artifact *artifact);

#endif
