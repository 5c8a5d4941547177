/* Running independent jobs on several threads. The threads end with the call: OpenMP's would go on
 * spinning into the measurement that follows. */
#ifndef KT_BASE_PARALLEL_H
#define KT_BASE_PARALLEL_H

#include "base/arena.h"

/* `arena` is the thread's own, and lives as long as the caller's. */
typedef kt_status kt_parallel_job(kt_arena *arena, int index, void *context);

/* Calls `job` for each index in [0, count), starting them in order, on the caller's thread and up
 * to `threads - 1` others. After a failure no more are started, and the earliest index's is
 * returned. */
kt_status kt_parallel_for(kt_arena *arena, int count, int threads, kt_parallel_job *job,
                          void *context);

#endif
