/* Searching a space whose every configuration has been measured, with no device. */
#ifndef KT_TUNER_KERNELS_REPLAY_H
#define KT_TUNER_KERNELS_REPLAY_H

#include "spec/results.h"
#include "tuner/tune.h"

typedef struct kt_replay {
  int64_t trials, failed;
  const kt_result *best; /* of those that were tried; NULL if all failed */
  int priors;
  double search_seconds;
} kt_replay;

/* The strategy learns a result only by spending a trial on it. It starts from what the log has of
 * other devices and sizes. Of the options, the strategy, the limits, the seed and the interruption
 * count. */
kt_status kt_replay_search(kt_arena *arena, const kt_results *results, kt_log *log,
                           const kt_listener *listener, const kt_tune_options *options,
                           kt_replay *replay);

#endif
