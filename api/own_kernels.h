/* The calls of a job that concern a kernel of the user's, and no model. */
#ifndef KT_API_OWN_KERNELS_H
#define KT_API_OWN_KERNELS_H

#include "api/job.h"
#include "tuner/tune.h"

bool kt_is_specification(kt_arena *arena, const kt_model_source *model);

kt_status kt_describe_specification(const kt_job_call *call);
kt_status kt_tune_by_replay(const kt_job_call *call, const kt_tune_options *options);

#endif
