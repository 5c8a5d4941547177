/* Medians throughout: a sample is as likely to be lucky as to be interrupted. */
#include "tuner/measure/samples.h"

#include <math.h>

#include "base/clock.h"

/* The middle half of reliable samples lies within this part of their median, plus the jitter. */
static const double widest_spread = 0.6, jitter = 10e-6;

/* With less of its cores than this, a sample longer than a time slice is mostly waiting. */
static const double least_share = 0.75, time_slice = 1e-3;

static const double long_run = 15e-3;

static double *sorted(kt_arena *arena, kt_samples samples, double *median) {
  double *copy = kt_duplicate(arena, samples.items, (size_t)samples.count * sizeof *copy);
  *median = kt_sort_for_median(copy, samples.count);
  return copy;
}

double kt_median(kt_arena *arena, kt_samples samples) {
  double median;
  sorted(arena, samples, &median);
  return median;
}

static bool are_reliable(kt_arena *arena, kt_samples samples, double share) {
  double median;
  const double *values = sorted(arena, samples, &median);
  double spread = values[(samples.count - 1) * 3 / 4] - values[samples.count / 4];
  return spread <= widest_spread * median + jitter && (share >= least_share || median < time_slice);
}

kt_status kt_time_interleaved(kt_runner *runner, kt_arena *arena, kt_sample_series *const *series,
                              int count, int rounds, double seconds, bool *is_reliable) {
  kt_text request = kt_begin_request(arena, KT_TIME);
  kt_put_integer(&request, rounds);
  kt_put_integer(&request, series[0]->launches > 0);
  kt_put_integer(&request, count);
  for (int i = 0; i < count; i++) kt_put_integer(&request, series[i]->loaded_id);
  kt_reader reply;
  KT_TRY(kt_runner_call(runner, &request, 30 + 20 * seconds * rounds, &reply));
  for (int round = 0; round < rounds; round++) {
    for (int i = 0; i < count; i++) {
      kt_timing timing = kt_get_timing(arena, &reply, series[i]->launches);
      KT_PUSH(arena, series[i]->totals, timing.total);
      KT_PUSH(arena, series[i]->by_launch, timing.launches);
    }
  }
  double share = kt_get_real(&reply);
  int reliable = 0;
  for (int i = 0; is_reliable && i < count; i++)
    reliable += are_reliable(arena, series[i]->totals, share);
  if (is_reliable) *is_reliable = 2 * reliable > count;
  return kt_runner_check(runner, &reply);
}

int kt_rounds_within(double seconds, double each, int least, int most) {
  return (int)fmax(least, fmin(most, seconds / fmax(each, 1e-9)));
}

int kt_least_rounds(double each, int usual, int fewest) {
  return kt_rounds_within(usual * long_run, each, fewest, usual);
}

double kt_paired_ratio(kt_arena *arena, kt_samples a, kt_samples b) {
  int count = (int)kt_lesser(a.count, b.count);
  double *ratios = KT_NEW(arena, double, count);
  for (int i = 0; i < count; i++) ratios[i] = a.items[i] / b.items[i];
  return kt_sort_for_median(ratios, count);
}

void kt_set_samples(kt_arena *arena, kt_samples samples, kt_trial *trial) {
  int64_t *nanoseconds = KT_NEW(arena, int64_t, samples.count);
  for (int i = 0; i < samples.count; i++) nanoseconds[i] = llround(samples.items[i] * 1e9);
  trial->samples = nanoseconds, trial->sample_count = samples.count;
}
