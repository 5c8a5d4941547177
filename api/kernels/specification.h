/* The calls of a job whose model is a T1 specification: a kernel of the user's. */
#ifndef KT_API_KERNELS_SPECIFICATION_H
#define KT_API_KERNELS_SPECIFICATION_H

#include "api/job.h"
#include "tuner/kernels/records.h"
#include "tuner/tune.h"

bool kt_is_specification(const kt_model_source *model);

/* Whether the job has one such model and nothing else to work on. */
bool kt_job_has_specification(const kt_job *job);

kt_status kt_load_kernel(const kt_job_call *call, kt_own_kernel *kernel);

/* The target is by default this machine's device for the kernel's language. */
kt_status kt_begin_kernel_setting(const kt_job_call *call, const kt_own_kernel *kernel,
                                  bool needs_device, kt_setting *setting);

typedef struct kt_kernel_lookup {
  kt_own_kernel kernel;
  kt_setting setting;
  kt_found_configuration found;
} kt_kernel_lookup;

kt_status kt_look_up_kernel(const kt_job_call *call, kt_kernel_lookup *lookup);

kt_status kt_describe_specification(const kt_job_call *call);
kt_status kt_compile_specification(const kt_job_call *call);
kt_status kt_specification_history(const kt_job_call *call);

/* These may change the options' limits. */
kt_status kt_tune_specification(const kt_job_call *call, kt_tune_options *options);
kt_status kt_tune_by_replay(const kt_job_call *call, const kt_tune_options *options);

#endif
