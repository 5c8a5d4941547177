/* A plan has one block of weights and one arena, but an OpenCL device limits the size of a buffer.
 * Where they are larger, their tensors are spread over several buffers. */
#ifndef KT_RUNTIME_BUFFERS_H
#define KT_RUNTIME_BUFFERS_H

#include "runtime/artifact.h"

typedef struct kt_byte_range {
  size_t offset, size;
} kt_byte_range;

typedef KT_LIST(kt_byte_range) kt_byte_range_list;

typedef struct kt_buffer_plan {
  kt_byte_range_list weights; /* what each buffer holds of the artifact's; at least one */
  KT_LIST(size_t) arena;      /* the size of each buffer; at least one */
  /* The artifact's operands. In the weights and the arena, `index` numbers the buffers. */
  kt_place *operands;
  kt_place sizes; /* of a run's sizes, likewise */
} kt_buffer_plan;

/* No buffer of the plan has more than `limit` bytes. kt_size_failure() if one tensor has. */
kt_status kt_plan_buffers(kt_arena *arena, const kt_artifact *artifact, size_t limit,
                          kt_buffer_plan *plan);

/* Cuts `bytes` of weights between tensors, and moves the `places` there into the pieces. */
kt_status kt_cut_weights(kt_arena *arena, size_t bytes, size_t limit, kt_place *places, int count,
                         kt_byte_range_list *pieces);

#endif
