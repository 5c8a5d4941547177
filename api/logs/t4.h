/* Other tuners' results in and out of the log. */
#ifndef KT_API_LOGS_T4_H
#define KT_API_LOGS_T4_H

#include "api/logs/filter.h"
#include "base/file.h"

/* Appends a trial for each result in a cache of Kernel Tuner's or a T4 file. */
kt_status kt_import_results(kt_arena *arena, const char *path, kt_trial_list *trials);

/* A result for each schedule of each key that the filter keeps. */
kt_status kt_export_t4(const kt_job_call *call, kt_log *log, kt_atomic_file *output,
                       int64_t *count);

#endif
