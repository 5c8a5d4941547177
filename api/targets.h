/* What --target can name: a device at hand, a named target, a target file, a string, or
 * TVM's JSON or tag. */
#ifndef KT_API_TARGETS_H
#define KT_API_TARGETS_H

#include "api/job.h"
#include "ir/target.h"

/* With --runner, the devices at hand are the worker's. Unless `needs_device`, `cuda` or `opencl`
 * without such a device means a typical one, with a note. */
kt_status kt_resolve_target(kt_arena *arena, const kt_job *job, bool needs_device,
                            kt_target *target);

/* What --device names. Without it, `*backend` stays and the index is 0. */
kt_status kt_named_device(const kt_job *job, kt_backend *backend, int *index);

/* The names of the targets in configs/targets. */
kt_words kt_target_names(kt_arena *arena);

#endif
