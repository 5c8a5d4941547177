/* Where a compiled model's time goes, and how far each kernel is from its floor. */
#ifndef KT_API_RUNNING_PROFILE_H
#define KT_API_RUNNING_PROFILE_H

#include "api/running/inference.h"

/* All the steps that share a note: a workload in its layouts. */
typedef struct kt_profiled_kernel {
  const kt_note *note;
  int launches, calls;
  double seconds, floor_seconds; /* of all the calls */
} kt_profiled_kernel;

/* The floors are 0 where the device's peak is not known. */
typedef struct kt_profile {
  KT_LIST(kt_profiled_kernel) kernels; /* the slowest first */
  const kt_artifact *artifact;
  kt_sized_plan plan;         /* that ran */
  const double *call_seconds; /* for each of its calls */
  double floor_seconds;
  kt_peak peak;
} kt_profile;

kt_status kt_take_profile(kt_arena *arena, const kt_inference *inference, int runs,
                          kt_profile *profile);

void kt_add_profile_to_json(kt_arena *arena, const kt_profile *profile, json_t *object);

#endif
