/* The --input options of `run` and `bench`. */
#ifndef KT_API_RUNNING_INPUTS_H
#define KT_API_RUNNING_INPUTS_H

#include "api/job.h"
#include "runtime/artifact.h"

/* The elements of each of the model's inputs, or NULL for one that is not given and may be absent.
 */
kt_status kt_read_inputs(const kt_job_call *call, const kt_artifact *model, bool may_be_absent,
                         void ***inputs);

#endif
