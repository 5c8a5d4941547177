/* Pairing a whole tensor's memory with that of its compact form, a contiguous segment at a time. */
#ifndef KT_TUNER_WORKER_SEGMENTS_H
#define KT_TUNER_WORKER_SEGMENTS_H

#include "tuner/worker/periods.h"

typedef struct kt_periodic_tensor {
  const kt_shape *shape, *compact_shape;
  const kt_periods *periods;
  kt_layout layout; /* of the whole */
} kt_periodic_tensor;

/* The layout that the compact form must have. */
kt_layout kt_compact_layout(const kt_periodic_tensor *tensor);

/* `count` elements from `whole` on are those from `compact` on. */
typedef void kt_segment_visitor(void *context, int64_t whole, int64_t compact, int64_t count);

/* Visits all of the whole tensor; a large one on several threads at once. */
kt_status kt_visit_segments(kt_arena *arena, const kt_periodic_tensor *tensor,
                            kt_segment_visitor *visit, void *context);

#endif
