/* Reading a stack of files as their union. */
#include "db/stack.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"

void kt_begin_reading(kt_log *log) {
  for (int i = 0; i < log->stores.count; i++) kt_store_begin(log->stores.items[i], KT_LOG_READ);
}

kt_status kt_end_reading(kt_log *log) {
  kt_status first = NULL;
  for (int i = 0; i < log->stores.count; i++) {
    kt_status status = kt_store_end(log->stores.items[i]);
    if (first) {
      kt_status_free(status);
    } else {
      first = status;
    }
  }
  return first;
}

kt_status kt_writable_store(kt_log *log, kt_store **store) {
  *store = log->stores.count ? log->stores.items[0] : NULL;
  if (*store && (*store)->mode == KT_LOG_WRITE) return NULL;
  return kt_fail(KT_INTERNAL, "the log is not open for writing");
}

static int compare_key_rows(const void *a, const void *b) {
  return kt_compare_keys(&((const kt_key_row *)a)->key, &((const kt_key_row *)b)->key);
}

kt_key_group_list kt_read_key_groups(kt_log *log, kt_arena *arena, const kt_log_filter *filter) {
  kt_key_rows rows = {0};
  for (int i = 0; i < log->stores.count; i++) {
    kt_read_keys(log->stores.items[i], arena, filter, &rows);
  }
  if (rows.count) qsort(rows.items, (size_t)rows.count, sizeof *rows.items, compare_key_rows);
  kt_key_group_list groups = {0};
  for (int first = 0, end = 0; first < rows.count; first = end) {
    while (end < rows.count && !compare_key_rows(&rows.items[first], &rows.items[end])) end++;
    KT_PUSH(arena, groups, (kt_key_group){.rows = &rows.items[first], .count = end - first});
  }
  return groups;
}

static int compare_trial_rows(const void *first, const void *second) {
  const kt_trial_row *a = first, *b = second;
  int order = KT_ORDER(a->trial.date, b->trial.date);
  if (!order) order = kt_compare_schedules(&a->trial, &b->trial);
  return order ? order : memcmp(&a->identity, &b->identity, sizeof a->identity);
}

void kt_sort_trials(kt_trial_rows *rows) {
  if (rows->count == 0) return;
  qsort(rows->items, (size_t)rows->count, sizeof *rows->items, compare_trial_rows);
  int kept = 1;
  for (int i = 1; i < rows->count; i++) {
    if (compare_trial_rows(&rows->items[kept - 1], &rows->items[i]) != 0) {
      rows->items[kept++] = rows->items[i];
    }
  }
  rows->count = kept;
}

void kt_read_set(kt_arena *arena, kt_key_group group, kt_trial_set set, kt_trial_rows *rows) {
  for (int i = 0; i < group.count; i++) {
    kt_cursor cursor = kt_open_cursor(arena, &group.rows[i], set);
    for (kt_trial_row row; kt_next_trial(&cursor, arena, &row);) KT_PUSH(arena, *rows, row);
  }
}

kt_trial_rows kt_read_trials(kt_arena *arena, kt_key_group group) {
  kt_trial_rows rows = {0};
  kt_read_set(arena, group, KT_ALL_TRIALS, &rows);
  kt_sort_trials(&rows);
  return rows;
}

static const kt_trial *trials_of(kt_arena *arena, kt_trial_rows rows) {
  kt_trial *trials = KT_NEW(arena, kt_trial, rows.count);
  for (int i = 0; i < rows.count; i++) trials[i] = rows.items[i].trial;
  return trials;
}

static kt_record_list rank(kt_arena *arena, kt_trial_rows rows) {
  return kt_rank_trials(arena, trials_of(arena, rows), rows.count);
}

/* Which trials a read takes, and whether it has left any out. */
typedef struct read_filter {
  kt_trial_filter *accepts; /* NULL: all */
  bool has_rejected;
} read_filter;

static read_filter usable_only(kt_key_group group) {
  return (read_filter){.accepts = group.rows[0].store->is_usable_trial};
}

static bool next_accepted(kt_cursor *cursor, kt_arena *arena, read_filter *filter,
                          kt_trial_row *row) {
  while (kt_next_trial(cursor, arena, row)) {
    if (!filter->accepts || filter->accepts(&row->trial)) return true;
    filter->has_rejected = true;
  }
  return false;
}

/* The union's window lies within the windows of its files. */
static kt_trial_rows read_window(kt_arena *arena, kt_key_group group, read_filter *filter) {
  kt_trial_rows rows = {0};
  for (int i = 0; i < group.count; i++) {
    kt_cursor cursor = kt_open_cursor(arena, &group.rows[i], KT_CONFIRMED_TRIALS);
    kt_trial_row row;
    for (int found = 0; next_accepted(&cursor, arena, filter, &row); found++) {
      if (found >= KT_CONFIRMED_WINDOW && row.trial.date < rows.items[rows.count - 1].trial.date)
        break;
      KT_PUSH(arena, rows, row);
    }
  }
  kt_sort_trials(&rows);
  if (rows.count == 0) return rows;
  int64_t start = kt_window_start(arena, trials_of(arena, rows), rows.count);
  kt_trial_rows window = {0};
  for (int i = 0; i < rows.count; i++) {
    if (rows.items[i].trial.date >= start) KT_PUSH(arena, window, rows.items[i]);
  }
  return window;
}

/* Marks the trial's schedule with `mark`, and returns the mark that it had. */
static const void *mark_schedule(kt_map *marks, const kt_trial *trial, void *mark) {
  const char *key = kt_format(marks->arena, "%d %s", trial->template_version, trial->schedule);
  void *earlier = kt_map_get(marks, key, strlen(key));
  if (earlier != marks) kt_map_put(marks, key, strlen(key), mark);
  return earlier;
}

static kt_trial_rows read_leading(kt_arena *arena, kt_key_group group, read_filter *filter) {
  kt_trial_rows rows = read_window(arena, group, filter);
  bool is_full = rows.count >= KT_CONFIRMED_WINDOW;
  kt_read_set(arena, group, KT_DISQUALIFYING_TRIALS, &rows);
  /* With a full window one record will do: the unconfirmed may hold thousands of repeats. */
  int wanted = (is_full ? 1 : KT_LEADING_RECORDS) - rank(arena, rows).count;

  /* A schedule is marked with the map itself once its place is settled, and otherwise with the
   * last file in which it was met. */
  kt_map marks = {.arena = arena};
  for (int i = 0; wanted > 0 && i < rows.count; i++) {
    const kt_trial *trial = &rows.items[i].trial;
    if (kt_trial_disqualifies(trial) || (!trial->is_emulated && trial->outcome == KT_TRIAL_OK)) {
      mark_schedule(&marks, trial, &marks);
    }
  }
  for (int i = 0; wanted > 0 && i < group.count; i++) {
    kt_store *file = group.rows[i].store;
    kt_cursor cursor = kt_open_cursor(arena, &group.rows[i], KT_UNCONFIRMED_TRIALS);
    kt_trial_row row;
    for (int found = 0; found < wanted && next_accepted(&cursor, arena, filter, &row);) {
      const void *earlier = mark_schedule(&marks, &row.trial, file);
      if (earlier == &marks || earlier == file) continue;
      KT_PUSH(arena, rows, row);
      found++;
    }
  }
  kt_sort_trials(&rows);
  return rows;
}

kt_trial_rows kt_read_leading_trials(kt_arena *arena, kt_key_group group) {
  read_filter usable = usable_only(group);
  kt_trial_rows rows = read_leading(arena, group, &usable);
  if (!usable.has_rejected) return rows;
  /* Another release that shares the log may be able to use the rest. */
  kt_trial_rows unfiltered = read_leading(arena, group, &(read_filter){0});
  for (int i = 0; i < unfiltered.count; i++) KT_PUSH(arena, rows, unfiltered.items[i]);
  kt_sort_trials(&rows);
  return rows;
}

kt_ranking kt_ranking_without_records(kt_key_group group) {
  kt_ranking ranking = {.key = group.rows[0].key};
  for (int i = 0; i < group.count; i++) ranking.trials += group.rows[i].trials;
  return ranking;
}

/* Every confirmed record is kept: the best ones may not be legal for the workload. */
static void append_leading(kt_arena *arena, kt_record_list records, kt_ranking *ranking) {
  for (int i = 0; i < records.count; i++) {
    if (i >= KT_LEADING_RECORDS && !records.items[i].is_confirmed) break;
    records.items[i].schedule = kt_format(arena, "%s", records.items[i].schedule);
    KT_PUSH(arena, ranking->records, records.items[i]);
  }
}

kt_ranking kt_read_ranking(kt_arena *arena, kt_key_group group) {
  kt_ranking ranking = kt_ranking_without_records(group);
  kt_arena *scratch = kt_arena_child(arena);
  read_filter usable = usable_only(group);
  append_leading(arena, rank(scratch, read_leading(scratch, group, &usable)), &ranking);
  if (usable.has_rejected) {
    kt_trial_rows all = read_leading(scratch, group, &(read_filter){0}), unusable = {0};
    for (int i = 0; i < all.count; i++) {
      if (!usable.accepts(&all.items[i].trial)) KT_PUSH(scratch, unusable, all.items[i]);
    }
    append_leading(arena, rank(scratch, unusable), &ranking);
  }
  kt_arena_destroy(scratch);
  return ranking;
}
