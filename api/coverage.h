/* Which workloads the log shows a search of. A measured default is an exact record, but no search.
 */
#ifndef KT_API_COVERAGE_H
#define KT_API_COVERAGE_H

#include "api/job.h"
#include "base/map.h"
#include "compiler/select/selection.h"
#include "db/count.h"

/* Of one program or several. Starts as kt_begin_coverage gives it. */
typedef struct kt_coverage {
  const kt_job_call *call;
  kt_map workloads;                      /* those that have knobs, by their keys */
  kt_log *packs;                         /* NULL until it is needed */
  int tunable, unsearched, default_only; /* distinct workloads; each kind includes the next */
  double seconds, unsearched_seconds;    /* sums of kernels */
  double needed_seconds;                 /* to search those, if a tuning has found out; or 0 */
} kt_coverage;

kt_coverage kt_begin_coverage(const kt_job_call *call);

kt_status kt_add_coverage(kt_coverage *coverage, const kt_setting *setting,
                          const kt_selection *selection);

/* Whether no candidate but the default was tried in one of the workload's selected layouts. */
bool kt_is_unsearched(const kt_coverage *coverage, const kt_workload *workload);

/* Adds the workload's trials in the log, on the selection's device and in all layouts. */
kt_status kt_count_trials(kt_arena *arena, const kt_setting *setting, const kt_selection *selection,
                          const kt_workload *workload, kt_trial_count *count);

/* {workloads, default_only, tunable, share, command} */
json_t *kt_json_coverage(const kt_coverage *coverage);

#endif
