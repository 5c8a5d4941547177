/* Building, checking and timing configurations of a user's kernel, in a worker that they may kill.
 */
#ifndef KT_TUNER_KERNELS_MEASURE_H
#define KT_TUNER_KERNELS_MEASURE_H

#include "compiler/codegen/gpu/nvrtc.h"
#include "db/log.h"
#include "ir/target.h"
#include "spec/kernel.h"
#include "tuner/kernels/parameter_space.h"
#include "tuner/measure/runner.h"

typedef struct kt_kernel_measurer {
  const kt_own_kernel *kernel;
  const kt_parameter_space *space;
  kt_runner *runner;
  const kt_target *target;
  int threads;
  kt_nvrtc nvrtc;

  /* What the worker holds. A slot without a variant is empty. */
  bool has_kernel;
  kt_schedule slots[KT_KERNEL_SLOTS];
  int builds;

  /* The longest that a sound configuration took to be built, and the first to be checked. */
  double build_seconds, check_seconds;
} kt_kernel_measurer;

/* What became of a configuration. `message` lives in the call's arena. */
typedef struct kt_kernel_verdict {
  kt_outcome outcome;
  const char *message;
  double seconds; /* of the run that was checked; 0 if it was in its slot already */
} kt_kernel_verdict;

/* These fail only where the whole run must end. */

/* Starts a worker with the kernel's data, unless one is fit to go on; a new one's slots are empty.
 */
kt_status kt_ready_measurer(kt_kernel_measurer *measurer, kt_arena *arena);

/* Builds it in the slot and checks it, unless it is there already. The default's outputs become the
 * reference for those that have none, so it comes first. */
kt_status kt_load_configuration(kt_kernel_measurer *measurer, kt_arena *arena, int slot,
                                const kt_schedule *schedule, kt_kernel_verdict *verdict);

/* Runs a slot's kernel on fresh data, and checks its outputs. */
kt_status kt_check_configuration(kt_kernel_measurer *measurer, kt_arena *arena, int slot,
                                 kt_kernel_verdict *verdict);

/* Times `count` slots in turns. `seconds[i]` gets a time of slot i for each round. */
kt_status kt_sample_configurations(kt_kernel_measurer *measurer, kt_arena *arena, const int *slots,
                                   int count, int rounds, double **seconds,
                                   kt_kernel_verdict *verdict);

#endif
