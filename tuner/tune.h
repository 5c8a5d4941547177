/* Tuning: searches the schedules of programs on a device, and appends every trial to the log. */
#ifndef KT_TUNER_TUNE_H
#define KT_TUNER_TUNE_H

#include <signal.h>

#include "compiler/selection.h"

typedef struct kt_progress {
  double seconds; /* since the start */
  int64_t trials; /* candidates built, checked and timed, or found to fail; all are in the log */
  int64_t failed;
  double default_latency, latency; /* estimated: of one run of every program */
  const char *label;               /* of the workload just worked on */
} kt_progress;

typedef struct kt_tune_options {
  /* The program and arguments that start a worker, ending in NULL. */
  const char *const *worker;
  double started; /* kt_now() when the user's wait began */
  double seconds; /* the ceiling, from `started`; 0: none */
  int64_t trials; /* likewise; 0: none */
  uint64_t seed;
  int shard, shard_count; /* tunes only that part of the workloads; a count of 0 means all */

  /* Once it is set, tuning saves what it has measured and returns KT_INTERRUPTED. May be NULL. */
  const volatile sig_atomic_t *interrupted;

  /* Called after each batch is saved. May be NULL. */
  void (*report)(void *context, const kt_progress *progress);
  void *context;
} kt_tune_options;

typedef struct kt_tuned_case {
  const kt_workload *workload;
  const char *layouts, *schedule;
  int count;                       /* calls, in all the programs */
  int64_t trials;                  /* in this run */
  bool is_measured;                /* if not, the times are estimates */
  double default_seconds, seconds; /* of one call */
} kt_tuned_case;

typedef struct kt_tuning {
  kt_progress totals;
  KT_LIST(kt_tuned_case) cases; /* those with knobs that compiling would now use */
} kt_tuning;

/* The setting's log is open for writing. `tuning` is filled even if the run is interrupted. */
kt_status kt_tune(kt_arena *arena, const kt_program *const *programs, int count,
                  const kt_setting *setting, const kt_tune_options *options, kt_tuning *tuning);

/* Starts a worker just to ask for the facts of its first device of the kind. */
kt_status kt_probe_worker(kt_arena *arena, const char *const *worker, kt_backend backend,
                          kt_device_facts *facts);

#endif
