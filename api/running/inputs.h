/* The --input options of `run` and `bench`. */
#ifndef KT_API_RUNNING_INPUTS_H
#define KT_API_RUNNING_INPUTS_H

#include "api/job.h"
#include "runtime/artifact.h"

typedef struct kt_run_inputs {
  void **elements;        /* of each input; NULL for one that is not given and may be absent */
  kt_sizes sizes;         /* from the files, --dim and --shape */
  const kt_shape *shapes; /* of each port, at those sizes */
} kt_run_inputs;

kt_status kt_read_inputs(const kt_job_call *call, const kt_artifact *model, bool may_be_absent,
                         kt_run_inputs *inputs);

#endif
