/* Tuning a user's kernel, with the workers, the search and the log that tune models. */
#ifndef KT_TUNER_KERNELS_TUNE_KERNEL_H
#define KT_TUNER_KERNELS_TUNE_KERNEL_H

#include "spec/kernel.h"
#include "tuner/tune.h"

typedef struct kt_kernel_tuning {
  kt_progress totals; /* the latencies are 0 while they are not known */
  const kt_target *target;
  const int *best_choices; /* of all the log's trials; NULL if none was sound */
  bool is_emulated, is_exhausted;
  double search_seconds;
} kt_kernel_tuning;

/* The setting's log is open for writing, and there is one worker. `tuning` is filled even if the
 * run is interrupted. */
kt_status kt_tune_kernel(kt_arena *arena, const kt_own_kernel *kernel, const kt_setting *setting,
                         const kt_tune_options *options, kt_kernel_tuning *tuning);

#endif
