/* Lineups: what timing a whole model showed, for that model alone.
 *
 * A model is a subject in the log, named "model" and a hash of its calls, and a lineup is one of
 * its schedules. It gives the layouts of the calls' outputs, as runs, and then a word for each
 * case:
 *
 *   lineup last*12,block16*8,plain*2 3fa2c1d0 77aa01bc>0c41e9d2 ...
 *
 * A word is a hash of the schedule that was the case's best at the time, followed by that of
 * another confirmed schedule if the model ran that instead. Once a case has a new best, that is
 * used. */
#ifndef KT_COMPILER_LINEUP_H
#define KT_COMPILER_LINEUP_H

#include "compiler/selection.h"

enum { KT_LINEUP_VERSION = 1 };

/* Its layouts are empty, or "strict" if the setting is. */
/* `spellings`, unless it is NULL, has a workload to stand for each of the program's. */
kt_subject kt_model_subject(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                            const kt_workload *const *spellings);

/* Whether a subject's workload names a model. */
bool kt_is_model_subject(const kt_subject *subject);

/* `bests` and `played` have a schedule for each case. */
const char *kt_lineup_text(kt_arena *arena, const kt_program *program,
                           const kt_arrangement *arrangement, const kt_schedule *bests,
                           const kt_schedule *played);

typedef struct kt_casting {
  uint32_t best, played;
} kt_casting;

typedef struct kt_lineup {
  const kt_layout *layouts; /* for each tensor */
  KT_LIST(kt_casting) cases;
} kt_lineup;

/* False if it is malformed, or does not suit the program and the target. */
bool kt_read_lineup(kt_arena *arena, const kt_program *program, const kt_target *target,
                    const char *text, kt_lineup *lineup);

/* What a word holds of a schedule's text. */
uint32_t kt_casting_hash(const char *schedule);

#endif
