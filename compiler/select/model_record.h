/* Model records: what timing a whole model showed, for that model alone.
 *
 * A model has a record key in the log, named "model" and a hash of its calls, and a model record is
 * one of that key's schedules. After the fixed word "lineup" it gives the layouts of the calls'
 * outputs, run-length coded, and then a word for each kernel instance:
 *
 *   lineup last*12,block16*8,plain*2 3fa2c1d0 77aa01bc>0c41e9d2 ...
 *
 * The calls are those before fusion. If blocks are fused, the layouts are followed by the first and
 * the last call of each, as in "fused=3-7,9-11", and the instances are those after it.
 *
 * A word is a hash of the schedule that was the instance's best at the time, followed by that of
 * another confirmed schedule if the model ran that instead. Once an instance has a new best, that
 * is used. */
#ifndef KT_COMPILER_SELECT_MODEL_RECORD_H
#define KT_COMPILER_SELECT_MODEL_RECORD_H

#include "compiler/select/selection.h"

enum { KT_MODEL_RECORD_VERSION = 1 };
#define KT_FUSED_WORD "fused="

/* Its layouts are empty, or "strict" if the setting is.
 * `spellings`, unless it is NULL, has a workload to stand for each of the program's. */
kt_record_key kt_model_key(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                           const kt_workload *const *spellings);

/* Whether a record key's workload names a model. */
bool kt_is_model_key(const kt_record_key *key);
bool kt_is_strict_model_key(const kt_record_key *key);

/* `bests` and `used` have a schedule for each kernel instance. */
const char *kt_model_record_text(kt_arena *arena, const kt_program *program,
                                 const kt_layout_assignment *assignment, const kt_schedule *bests,
                                 const kt_schedule *used);

typedef struct kt_schedule_hashes {
  uint32_t best, used;
} kt_schedule_hashes;

typedef struct kt_model_record {
  const kt_layout *layouts; /* for each tensor */
  const bool *is_fused;     /* for each fusion; may be NULL */
  KT_LIST(kt_schedule_hashes) instances;
} kt_model_record;

/* False if it is malformed, or does not suit the program and the target. */
bool kt_read_model_record(kt_arena *arena, const kt_program *program, const kt_target *target,
                          const char *text, kt_model_record *model_record);

/* What a word holds of a schedule: a hash of its text as kt_schedule_text spells it. */
uint32_t kt_schedule_hash(kt_arena *arena, const kt_schedule *schedule);

#endif
