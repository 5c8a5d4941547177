/* Counting trials without reading them. */
#ifndef KT_DB_COUNT_H
#define KT_DB_COUNT_H

#include "db/log.h"

/* Of candidates, as `tune` counts them: timing one again to confirm it adds none. */
typedef struct kt_trial_count {
  int64_t trials, failed;
} kt_trial_count;

/* Adds those of the record key's workload, device and threads, in all layouts. */
kt_status kt_log_count_trials(kt_log *log, kt_arena *arena, const kt_record_key *key,
                              kt_trial_count *count);

/* False only if none of the record key's trials failed. */
kt_status kt_log_may_hold_failures(kt_log *log, const kt_record_key *key, bool *may_hold);

#endif
