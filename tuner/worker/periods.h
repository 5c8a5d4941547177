/* Periodic test data, which make a large workload's reference cheap.
 *
 * If a matrix's rows repeat every 61, so do those of its product, and a convolution's outputs
 * repeat as its pixels do, away from the padding. So the reference is worked out for one period and
 * the borders, and every element of a candidate's output is still compared with its own right
 * value. The period is a prime that divides no axis, so that no stride or tile lines up with it. */
#ifndef KT_TUNER_WORKER_PERIODS_H
#define KT_TUNER_WORKER_PERIODS_H

#include "ir/workload.h"

/* Along an axis, the elements in [begin, end) repeat every `length`; 0: none do. */
typedef struct kt_period {
  int64_t begin, end, length;
} kt_period;

typedef struct kt_periods {
  kt_period axes[KT_MAX_RANK];
} kt_periods;

/* A workload whose tensors keep only the first period of each axis, and its borders. */
typedef struct kt_compact_workload {
  kt_workload workload;
  const kt_periods *periods; /* of each tensor */
} kt_compact_workload;

/* Takes the longest period that leaves at most `budget` terms to evaluate, or else the cheapest. A
 * workload within the budget stays as it is, as does any axis not proved to repeat. */
kt_compact_workload kt_compact(kt_arena *arena, const kt_workload *workload, double budget);

#endif
