/* The sizes that `run` and `bench` use: those of the input files, and of --dim and --shape. */
#ifndef KT_API_RUNNING_RUN_SIZES_H
#define KT_API_RUNNING_RUN_SIZES_H

#include "api/job.h"

/* `given` has a shape for each input, with a rank of -1 where there is no file. A size that only a
 * state has, or that follows from others, stays negative unless it is given. */
kt_status kt_find_run_sizes(const kt_job_call *call, const kt_artifact *model,
                            const kt_shape *given, kt_sizes *sizes);

#endif
