/* From the options to what the compiler and the tuner take. */
#ifndef KT_API_SETTING_H
#define KT_API_SETTING_H

#include "api/job.h"
#include "compiler/select/selection.h"

/* The --db files, or the default one. */
kt_words kt_log_paths(kt_arena *arena, const kt_job *job);

/* Those files, and then the packs if `with_packs`. */
kt_status kt_open_logs(kt_arena *arena, const kt_job *job, kt_log_mode mode, bool with_packs,
                       kt_log **log);

/* The target, the threads, and the log for reading. */
kt_status kt_open_setting(kt_arena *arena, const kt_job *job, kt_setting *setting);

/* The same in two steps, so that tuning creates no log for a model that it refuses. */
kt_status kt_begin_setting(kt_arena *arena, const kt_job *job, bool needs_device,
                           kt_setting *setting);
kt_status kt_open_setting_logs(kt_arena *arena, const kt_job *job, kt_log_mode mode,
                               kt_setting *setting);

/* Refuses an output that is one of the job's models or logs. */
kt_status kt_check_output(kt_arena *arena, const kt_job *job, const char *path);

#endif
