/* A specimen: random operands for a workload, and the answer that the plain evaluator gives. */
#ifndef KT_TUNER_WORKER_SPECIMEN_H
#define KT_TUNER_WORKER_SPECIMEN_H

#include "ir/workload.h"

/* Every byte of an output before a candidate runs. As a float it is a NaN that none computes. */
enum { KT_POISON = 0xff };

typedef struct kt_specimen {
  const kt_workload *workload;
  const kt_tensor *tensors; /* the workload's, with the row-major data of operands and output */

  /* For each element of the output, how far rounding alone can move it. It is infinite where the
   * answer hangs on the last bits of a sum, or is not finite. */
  const float *slack;
  size_t bytes; /* that all this takes */
} kt_specimen;

kt_status kt_specimen_create(kt_arena *arena, const kt_workload *workload, uint64_t seed,
                             const kt_specimen **specimen);

/* The same with the activations, and the slack, in `layouts`, which has one for each operand and
 * one for the output. */
const kt_specimen *kt_specimen_arrange(kt_arena *arena, const kt_specimen *plain,
                                       const kt_layout *layouts);

/* NULL if `output` is right. Otherwise says how it is not. */
const char *kt_specimen_fault(kt_arena *arena, const kt_specimen *specimen, const void *output);

#endif
