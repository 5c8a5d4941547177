/* A heat: a batch of candidates for one task, measured on one worker.
 *
 *   check    each candidate runs once, and its whole output is compared with the reference
 *   race     all take turns with the incumbent, and the clear losers drop out early. Where a run is
 *            long, the one that was checked decides
 *   contest  the best few take turns with the incumbent and the default, on fresh samples, so the
 *            luck that brought them there does not count. Only a contest confirms. */
#ifndef KT_TUNER_HEAT_H
#define KT_TUNER_HEAT_H

#include "compiler/build.h"
#include "tuner/samples.h"

/* A schedule that has been built. */
typedef struct kt_runnable {
  kt_schedule schedule;
  kt_bytes unit;
  kt_bytes buffers; /* as the protocol spells them */
  KT_LIST(kt_kernel_entry) kernels;
} kt_runnable;

/* The unit stays in the batch. */
kt_runnable kt_runnable_of(kt_arena *arena, const kt_batch *batch, const kt_build *build);

typedef struct kt_entrant {
  kt_runnable code;
  uint64_t fingerprint;
  bool is_new; /* it has no trial yet */

  kt_outcome outcome;
  const char *message;
  bool is_judged;       /* it has failed, or has a ratio */
  double ratio;         /* to the pacer's time */
  double first_seconds; /* of the run that was checked */
  double entry_seconds; /* to load and check it, for which an OpenCL driver compiles it */
  kt_rival race, contest;
  int deaths; /* of workers, under it */
} kt_entrant;

typedef struct kt_heat {
  const kt_problem *problem;
  size_t model_bytes;
  KT_LIST(kt_entrant) entrants;
  int standard, incumbent; /* positions of the default and of the best so far; -1: none */
  bool needs_contest;      /* even without a challenger */
  double deadline;         /* unless 0, the last entrants are dropped to finish by then */

  int pacer;     /* what the ratios are to: the incumbent if it ran; -1 if nothing did */
  bool is_sound; /* the contest, if there was one, was not spoilt by other work on the machine */
} kt_heat;

/* About what a heat spends on each entrant, and on its contest, if a run takes `each` seconds. */
double kt_entrant_seconds(double each);
double kt_contest_seconds(double each);

/* A worker that dies or hangs is started again, and the candidate to blame gets that outcome. If
 * this fails, the entrants that are judged still stand. */
kt_status kt_run_heat(kt_link *link, kt_arena *arena, kt_heat *heat);

#endif
