/* A compiled model that is ready to run, for `run` and `bench`. */
#ifndef KT_API_RUNNING_INFERENCE_H
#define KT_API_RUNNING_INFERENCE_H

#include "api/job.h"
#include "runtime/model.h"
#include "tuner/measure/runner.h"

typedef struct kt_inference {
  const kt_job *job;
  const kt_artifact *artifact;
  kt_sizes sizes;
  int threads;
  bool is_emulated;
  KT_LIST(kt_tensor_info) output_infos; /* at the run's sizes, and without the states */
  const void **outputs;                 /* after a run that asked for them */

  kt_context *context; /* here, */
  kt_runner *runner;   /* or behind --runner */
} kt_inference;

/* Loads the call's first path and binds everything, until the call ends. An input that
 * has no --input is an error, unless `invents_inputs`. */
kt_status kt_prepare_inference(const kt_job_call *call, bool invents_inputs,
                               kt_inference *inference);

typedef struct kt_run_time {
  double seconds;   /* of the whole call, where the model runs */
  kt_timing timing; /* without the copies; by launch if that was asked for */
} kt_run_time;

typedef enum kt_run_yield { KT_TOTALS, KT_LAUNCHES, KT_OUTPUTS } kt_run_yield;

/* Fills `count` runs, at most KT_MOST_ROUNDS. */
kt_status kt_infer(kt_arena *arena, const kt_inference *inference, kt_run_yield yield,
                   kt_run_time *runs, int count);

/* Of the CPU that runs the model; 0 for another device. */
kt_status kt_inference_peak(kt_arena *arena, const kt_inference *inference, size_t model_bytes,
                            kt_peak *peak);

#endif
