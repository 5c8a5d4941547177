/* Timing loaded candidates, interleaved, and what their samples come to. */
#ifndef KT_TUNER_MEASURE_SAMPLES_H
#define KT_TUNER_MEASURE_SAMPLES_H

#include "db/log.h"
#include "tuner/measure/runner.h"

typedef KT_LIST(double) kt_samples; /* seconds, a sample for each round */

/* One of those timed together. */
typedef struct kt_sample_series {
  int loaded_id; /* its number in the worker */
  int launches;  /* if they are to be timed each; otherwise 0 */
  kt_samples totals;
  KT_LIST(const double *) by_launch;
} kt_sample_series;

/* Adds `rounds` samples to each series; a round should take about `seconds`. Sets `*is_reliable`,
 * which may be NULL, to whether the machine was quiet enough for them to mean something. */
kt_status kt_time_interleaved(kt_runner *runner, kt_arena *arena, kt_sample_series *const *series,
                              int count, int rounds, double seconds, bool *is_reliable);

/* As many rounds of `each` seconds as fit in `seconds`, within the limits. */
int kt_rounds_within(double seconds, double each, int least, int most);

/* The least rounds that a step takes: `usual`, or as few as `fewest` where a run is so long that
 * one sample already spans most of the machine's jitter. */
int kt_least_rounds(double each, int usual, int fewest);

double kt_median(kt_arena *arena, kt_samples samples);

/* The median over the rounds that both had of a's time over b's. */
double kt_paired_ratio(kt_arena *arena, kt_samples a, kt_samples b);

/* Sets the samples of a trial. */
void kt_set_samples(kt_arena *arena, kt_samples samples, kt_trial *trial);

#endif
