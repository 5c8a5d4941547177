/* Test vectors: random operands for a workload, and the answer that the plain evaluator gives.
 * Those of a large workload are periodic, and only their compact forms are kept. */
#ifndef KT_TUNER_WORKER_TEST_VECTORS_H
#define KT_TUNER_WORKER_TEST_VECTORS_H

#include "tuner/worker/periods.h"

/* Every byte of an output before a candidate runs. As a float it is a NaN that none computes. */
enum { KT_POISON = 0xff };

typedef struct kt_test_vectors {
  const kt_workload *workload;
  const kt_tensor *tensors; /* the compact workload's, with the data of operands and output */
  const kt_periods *periods;
  const kt_layout *layouts; /* of each port; NULL: all are plain */

  /* By its port, for each element of an output: how far rounding alone can move it. It is infinite
   * where the answer hangs on the last bits of a sum, or is not finite. */
  const float *const *tolerances;
  size_t bytes; /* that all this takes */
} kt_test_vectors;

/* `budget` is that of kt_compact. With `rounds_factors`, the tolerances allow for products whose
 * factors keep just 10 bits of mantissa. */
kt_status kt_test_vectors_create(kt_arena *arena, const kt_workload *workload, double budget,
                                 bool rounds_factors, const kt_test_vectors **vectors);

/* The same for activations in `layouts`. */
const kt_test_vectors *kt_test_vectors_in_layouts(kt_arena *arena, const kt_test_vectors *plain,
                                                  const kt_layout *layouts);

/* The workload's own tensor at a port, and not its compact form. */
const kt_tensor *kt_whole_operand(const kt_test_vectors *vectors, int operand);

/* Writes out the whole of an operand. */
kt_status kt_test_vectors_write(kt_arena *arena, const kt_test_vectors *vectors, int operand,
                                void *to);

/* Sets `*fault` to NULL if `output` is right, and otherwise to how it is not. */
kt_status kt_test_vectors_check(kt_arena *arena, const kt_test_vectors *vectors, int port,
                                const void *output, const char **fault);

#endif
