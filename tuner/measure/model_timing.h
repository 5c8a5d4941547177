/* Timing a whole model, since a kernel also depends on its neighbours: on how they split their data
 * among threads, and on what they leave in the caches. */
#ifndef KT_TUNER_MEASURE_MODEL_TIMING_H
#define KT_TUNER_MEASURE_MODEL_TIMING_H

#include "tuner/context.h"

typedef struct kt_time_needed {
  double least, ample;
} kt_time_needed;

/* What kt_time_model needs; zeros if the model is not one to time. */
kt_time_needed kt_model_timing_seconds(const kt_tune_context *tuner, const kt_tune_model *model);

/* Times the whole model with each instance's finalists, and logs the model records beside the
 * default. Warns, and leaves `timed->seconds` at 0, if there is no time for it, or the machine is
 * too busy. */
kt_status kt_time_model(kt_tune_context *tuner, kt_arena *arena, const kt_tune_model *model,
                        double seconds, kt_timed_model *timed);

/* Corrects the tasks' times by timing each model's layout assignments whole, if it has new ones or
 * the search `is_last`, and that takes a small share of the run and at most `seconds`. A failure
 * leaves the times as they were; kt_time_model will meet it again and tell of it. */
void kt_calibrate(kt_tune_context *tuner, double seconds, bool is_last);

/* A timing's slowness is its time over what the tasks' times add up to. While other work shares the
 * cores that rises, and other schedules win. Returns the weight of such a timing against the
 * calibrations so far, from 0 to 1: a half if it is as slow as they were, or if there are none. */
double kt_trust_in(const kt_tune_model *model, double slowness);

#endif
