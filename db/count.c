/* The indexes hold the trials that are ok and not emulated. Where those are all that a record key
 * has, none has to be read. */
#include "db/count.h"

#include <string.h>

#include "db/stack.h"

#define COUNT_TRIALS "SELECT count(*) FROM trials WHERE subject = ?"

static int64_t count_rows(const kt_key_row *row, const char *sql) {
  return kt_step_integer(row->store, kt_query(row->store, sql, "l", row->id));
}

/* -1 unless the indexes hold all of the row's trials. */
static int64_t count_unconfirmed(const kt_key_row *row) {
  int64_t count = count_rows(row, COUNT_TRIALS " AND " KT_SQL_UNCONFIRMED);
  int64_t confirmed = count_rows(row, COUNT_TRIALS " AND " KT_SQL_CONFIRMED);
  return count + confirmed == count_rows(row, COUNT_TRIALS) ? count : -1;
}

static void count_group(kt_arena *arena, kt_key_group group, kt_trial_count *count) {
  int64_t indexed = 0;
  bool must_read = false;
  for (int i = 0; i < group.count; i++) {
    int64_t own = count_unconfirmed(&group.rows[i]);
    must_read |= own < 0 || (own > 0 && indexed > 0); /* two files may hold the same trial */
    indexed += own;
  }
  if (!must_read) {
    count->trials += indexed;
    return;
  }
  kt_arena *scratch = kt_arena_child(arena);
  kt_trial_rows rows = kt_read_trials(scratch, group);
  for (int i = 0; i < rows.count; i++) {
    count->trials += !rows.items[i].trial.is_confirmed;
    count->failed += rows.items[i].trial.outcome != KT_TRIAL_OK;
  }
  kt_arena_destroy(scratch);
}

kt_status kt_log_count_trials(kt_log *log, kt_arena *arena, const kt_record_key *key,
                              kt_trial_count *count) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_begin_reading(log);
  kt_key_group_list groups = kt_read_key_groups(
      log, scratch, &(kt_log_filter){.family = key->family, .device = key->device});
  for (int i = 0; i < groups.count; i++) {
    const kt_record_key *other = &groups.items[i].rows[0].key;
    if (other->threads != key->threads || strcmp(other->workload, key->workload) != 0) {
      continue;
    }
    count_group(scratch, groups.items[i], count);
  }
  kt_arena_destroy(scratch);
  return kt_end_reading(log);
}

kt_status kt_log_may_hold_failures(kt_log *log, const kt_record_key *key, bool *may_hold) {
  *may_hold = false;
  kt_begin_reading(log);
  for (int i = 0; i < log->stores.count; i++) {
    kt_key_row row = kt_find_key(log->stores.items[i], key);
    *may_hold |= row.id && count_unconfirmed(&row) < 0;
  }
  return kt_end_reading(log);
}
