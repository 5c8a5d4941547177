/* The command to suggest to a user whose model is not fully tuned. */
#ifndef KT_API_TUNING_COMMAND_H
#define KT_API_TUNING_COMMAND_H

#include "api/job.h"

/* The shell command that tunes exactly what the job names. NULL if a model is in memory. */
const char *kt_tuning_command(kt_arena *arena, const kt_job *job);

#endif
