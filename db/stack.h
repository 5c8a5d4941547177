/* The files of a log, and what is read from all of them at once. */
#ifndef KT_DB_STACK_H
#define KT_DB_STACK_H

#include "db/rows.h"

/* Unconfirmed records fill a ranking up to this many. */
enum { KT_LEADING_RECORDS = 5 };

struct kt_log {
  kt_arena *arena;
  KT_LIST(kt_store *) stores;
};

/* One record key's row in each file that has it. */
typedef struct kt_key_group {
  const kt_key_row *rows;
  int count;
} kt_key_group;

typedef KT_LIST(kt_key_group) kt_key_group_list;

/* Starts a read transaction on every file, or ends them. The rest of this header needs one. */
void kt_begin_reading(kt_log *log);
kt_status kt_end_reading(kt_log *log);

/* The record keys that match, or all if `filter` is NULL, in the order of kt_compare_keys. */
kt_key_group_list kt_read_key_groups(kt_log *log, kt_arena *arena, const kt_log_filter *filter);

/* Appends the trials of the set in each file. */
void kt_read_set(kt_arena *arena, kt_key_group group, kt_trial_set set, kt_trial_rows *rows);

/* Every trial once, the oldest first. */
kt_trial_rows kt_read_trials(kt_arena *arena, kt_key_group group);

/* Just the trials that decide the ranking, among the usable ones or among all, in the same order.
 */
kt_trial_rows kt_read_leading_trials(kt_arena *arena, kt_key_group group);

kt_ranking kt_ranking_without_records(kt_key_group group);
kt_ranking kt_read_ranking(kt_arena *arena, kt_key_group group);

/* Sorts by date, and drops repeats. */
void kt_sort_trials(kt_trial_rows *rows);

/* The file that takes what is written. */
kt_status kt_writable_store(kt_log *log, kt_store **store);

#endif
