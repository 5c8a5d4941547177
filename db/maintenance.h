/* Whole logs: merging, exporting, pruning and checking them. */
#ifndef KT_DB_MAINTENANCE_H
#define KT_DB_MAINTENANCE_H

#include <signal.h>

#include "base/file.h"
#include "db/log.h"

/* Once `*flag` is set, the work in hand is undone and fails with KT_INTERRUPTED. */
void kt_log_set_interrupt_flag(kt_log *log, const volatile sig_atomic_t *flag);

/* From now on a row whose schedule fails `check` counts as damaged, in the log and in the logs that
 * are merged into it, and such a line of an export is refused. */
void kt_log_check_schedules(kt_log *log, kt_schedule_check *check);

typedef struct kt_merge_result {
  int64_t added, known; /* trials that were new, and that were there already */
  int64_t skipped;      /* rows of the sources that were edited or damaged */
} kt_merge_result;

/* Adds the trials of logs and exports, told apart by content, and the `others` to the log's first
 * file: all or nothing. It needs the same memory for files of any size. */
kt_status kt_log_merge(kt_log *log, kt_words sources, kt_trial_list others,
                       kt_merge_result *result);

/* Writes the union of the log's files in an order that depends on the trials alone. With
 * `best_only`, just what pruning would keep. */
kt_status kt_log_export(kt_log *log, bool best_only, kt_atomic_file *output, int64_t *trials);

typedef struct kt_prune_result {
  int64_t kept, removed;
} kt_prune_result;

/* Shrinks the log's first file to the defaults' trials and those that decide its rankings. */
kt_status kt_log_prune(kt_log *log, kt_prune_result *result);

typedef struct kt_check_result {
  int64_t trials; /* that are sound, in each file */
  kt_words problems;
} kt_check_result;

/* Reads every page and every row of each file. */
kt_status kt_log_check(kt_log *log, kt_arena *arena, kt_check_result *result);

#endif
