/* Telling a schedule that no release could have written from one that this release cannot use. */
#ifndef KT_API_LOGS_SCHEDULE_SYNTAX_H
#define KT_API_LOGS_SCHEDULE_SYNTAX_H

#include "db/log.h"

/* What is wrong with the trial's schedule, or NULL. A template, a version, a knob or a knob's word
 * that is unknown here may be a later release's, and is not wrong. */
const char *kt_schedule_syntax_error(kt_arena *arena, const kt_trial *trial);

#endif
