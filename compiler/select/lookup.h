/* What a log knows of a program's kernel instances: their own records, and similar ones. */
#ifndef KT_COMPILER_SELECT_LOOKUP_H
#define KT_COMPILER_SELECT_LOOKUP_H

#include "compiler/select/selection.h"

/* The kt_trial_filter of every log that is opened: whether this release can read the schedule. */
bool kt_is_usable_trial(const kt_trial *trial);

typedef struct kt_lookup kt_lookup;

/* Reads the rankings of the program's families, on the target and on devices like it. */
kt_status kt_lookup_create(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                           kt_lookup **lookup);

/* The device whose records stand for the target. */
const char *kt_lookup_device(const kt_lookup *lookup);

/* The best usable record of exactly this instance. A restricted space that has none of its own
 * takes one from the unrestricted key. */
bool kt_find_exact(kt_lookup *lookup, const kt_kernel_instance *instance, kt_choice *choice);

typedef KT_LIST(kt_choice) kt_choice_list;

/* The top usable records of exactly this instance, the best first. */
kt_choice_list kt_find_records(const kt_lookup *lookup, const kt_kernel_instance *instance);

/* The time of the best record of a workload in `layouts`, whatever its knobs; infinite if none.
 * In a strict setting, those that mix inputs do not count. */
double kt_recorded_seconds(const kt_lookup *lookup, const kt_workload *workload,
                           const kt_io_layouts *layouts);

/* The confirmed record of exactly this instance that has that kt_schedule_hash. */
bool kt_find_confirmed(const kt_lookup *lookup, const kt_kernel_instance *instance, uint32_t hash,
                       kt_choice *choice);

/* The records of the program as a whole, from strict runs or from the others, the best first. */
kt_record_list kt_find_model_records(const kt_lookup *lookup, bool is_strict);

typedef struct kt_similar_record {
  kt_schedule schedule; /* legalised for the instance */
  double distance;
  bool is_same_anchor;
  bool is_strict; /* it won in a restricted space */
} kt_similar_record;

typedef KT_LIST(kt_similar_record) kt_similar_list;

/* The best records of the instance's family, the nearest first: the same anchor with another
 * epilogue, other layouts or threads, on a compatible device, or at another batch or resolution. */
kt_similar_list kt_find_similar(kt_lookup *lookup, const kt_kernel_instance *instance);

#endif
