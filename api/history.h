/* What the histories of a model and of a user's kernel share. */
#ifndef KT_API_HISTORY_H
#define KT_API_HISTORY_H

#include "api/json.h"
#include "db/log.h"

/* {schedule, outcome, message, over_default} for each trial that is no confirmation. */
json_t *kt_json_candidates(kt_arena *arena, kt_trial_list trials, double default_seconds);

#endif
