/* Tuning: searches the schedules of programs on a device, and appends every trial to the log. */
#ifndef KT_TUNER_TUNE_H
#define KT_TUNER_TUNE_H

#include <signal.h>

#include "compiler/select/selection.h"
#include "tuner/search/preset.h"

typedef struct kt_progress {
  double seconds; /* since the start */
  int64_t trials; /* candidates built, checked and timed, or found to fail; all are in the log */
  int64_t failed;
  double default_latency, latency; /* estimated: of one run of every program */
  const char *label;               /* of what was just worked on */
} kt_progress;

typedef struct kt_tune_options {
  /* For each worker, the program and arguments that start it, ending in NULL. They measure side by
   * side, and must all reach the same kind of device. */
  const char *const *const *workers;
  int worker_count;
  int device_index;

  kt_preset preset;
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

typedef struct kt_tuned_instance {
  const kt_workload *workload;
  const char *layouts, *schedule;
  int count;                       /* calls, in all the programs */
  int64_t trials;                  /* in this run */
  bool is_measured;                /* if not, the times are estimates */
  double default_seconds, seconds; /* of one call */
} kt_tuned_instance;

/* A whole model, timed against its untuned self. */
typedef struct kt_timed_model {
  int program;
  double default_seconds, seconds;
  int overruled; /* instances whose best schedule alone is not the fastest in this model */
} kt_timed_model;

typedef struct kt_tuning {
  kt_progress totals;
  const kt_target *target; /* as the workers found it */
  bool is_emulated, has_converged;
  double needed_seconds; /* of another run, to search the workloads that were not; 0: none */
  KT_LIST(kt_tuned_instance) instances; /* those with knobs that compiling would now use */
  KT_LIST(kt_timed_model) models;
} kt_tuning;

/* The setting's log is open for writing. `tuning` is filled even if the run is interrupted. */
kt_status kt_tune(kt_arena *arena, const kt_program *const *programs, int count,
                  const kt_setting *setting, const kt_tune_options *options, kt_tuning *tuning);

#endif
