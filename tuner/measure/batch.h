/* A batch of candidates for one task, measured on one worker.
 *
 *   check    each candidate runs once, and its whole output is compared with the reference
 *   screen   all are timed, interleaved with the incumbent (the best so far), and the clearly slow
 *            drop out early. Where a run is long, the one that was checked decides
 *   confirm  the best few, and a close one that the estimate prefers, are interleaved with the
 *            incumbent and the default, on fresh samples, so that the luck which brought them there
 *            does not count */
#ifndef KT_TUNER_MEASURE_BATCH_H
#define KT_TUNER_MEASURE_BATCH_H

#include "compiler/codegen/build.h"
#include "tuner/measure/samples.h"

/* A schedule that has been built. */
typedef struct kt_runnable {
  kt_schedule schedule;
  kt_bytes unit;
  KT_LIST(kt_buffer) arguments;
  KT_LIST(kt_kernel_entry) kernels;
} kt_runnable;

/* Its parts stay in `built`. */
kt_runnable kt_runnable_of(const kt_batch *built, const kt_build *build);

typedef struct kt_candidate {
  kt_runnable code;
  uint64_t fingerprint;
  bool is_new; /* it has no trial yet */

  kt_outcome outcome;
  const char *message;
  bool has_result;      /* it has failed, or has a ratio */
  double ratio;         /* to the reference's time */
  double first_seconds; /* of the run that was checked */
  double load_seconds;  /* to load and check it, for which an OpenCL driver compiles it */
  kt_sample_series screening, confirmation;
  int lost_workers; /* that died or hung while they checked it */
} kt_candidate;

typedef struct kt_measure_batch {
  const kt_problem *problem;
  size_t model_bytes;
  KT_LIST(kt_candidate) candidates;
  int default_index, incumbent; /* positions of the default and of the best so far; -1: none */
  bool needs_confirmation;      /* even if no candidate is close to the reference */
  double deadline;              /* unless 0, the last candidates are dropped to finish by then */

  int reference;    /* what the ratios are to: the incumbent if it ran; -1 if nothing did */
  bool is_reliable; /* no other work on the machine spoilt the confirmation */
} kt_measure_batch;

/* About what a batch spends on each candidate, and on its confirmation, if a run takes `each`
 * seconds. */
double kt_screening_seconds(double each);
double kt_confirmation_seconds(double each);

/* A worker that dies or hangs is started again, and the candidate to blame gets that outcome. If
 * this fails, the results that candidates have still stand. */
kt_status kt_measure(kt_runner *runner, kt_arena *arena, kt_measure_batch *batch);

#endif
