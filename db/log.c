/* What tuning and compiling ask of the log. */
#include "db/log.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "db/stack.h"

kt_status kt_log_open(kt_arena *arena, const char *const *paths, int count, kt_log_mode mode,
                      const kt_listener *listener, kt_log **log) {
  *log = KT_NEW(arena, kt_log, 1);
  (*log)->arena = arena;
  kt_store **stores = KT_NEW(arena, kt_store *, count);
  /* Backwards, so that no file is created if another is refused. */
  for (int i = count - 1; i >= 0; i--) {
    bool is_repeat = false;
    for (int j = 0; j < i; j++) is_repeat |= kt_same_file(paths[i], paths[j]);
    if (is_repeat) continue;
    KT_TRY(kt_store_open(arena, paths[i], i == 0 ? mode : KT_LOG_READ, listener, &stores[i]));
  }
  for (int i = 0; i < count; i++) {
    if (stores[i]) KT_PUSH(arena, (*log)->stores, stores[i]);
  }
  return NULL;
}

void kt_log_set_usable(kt_log *log, kt_trial_filter *is_usable) {
  for (int i = 0; i < log->stores.count; i++) log->stores.items[i]->is_usable_trial = is_usable;
}

kt_status kt_log_append(kt_log *log, const kt_trial *trials, int count) {
  kt_store *store;
  KT_TRY(kt_writable_store(log, &store));
  if (count == 0) return NULL;
  kt_arena *scratch = kt_arena_child(log->arena);
  kt_writer writer = {.store = store, .arena = scratch};
  kt_store_begin(store, KT_LOG_WRITE);
  for (int i = 0; i < count; i++) {
    kt_trial trial = trials[i];
    trial.message = kt_printable(scratch, trial.message ? trial.message : "");
    if (!trial.caches) trial.caches = "";
    if (!trial.compiler_version) trial.compiler_version = "";
    const char *error = kt_key_error(scratch, &trial.key);
    if (!error) error = kt_trial_error(scratch, &trial);
    if (error) {
      kt_store_fail(store, kt_fail(KT_INVALID, "a trial cannot be logged: %s", error));
    } else {
      kt_write_trial(&writer, &trial);
    }
  }
  kt_flush_writer(&writer);
  kt_arena_destroy(scratch);
  return kt_store_end(store);
}

kt_status kt_log_trials(kt_log *log, kt_arena *arena, const kt_record_key *key,
                        kt_trial_list *trials) {
  kt_key_rows found = {0};
  kt_begin_reading(log);
  for (int i = 0; i < log->stores.count; i++) {
    kt_key_row row = kt_find_key(log->stores.items[i], key);
    if (row.id) KT_PUSH(arena, found, row);
  }
  kt_trial_rows rows =
      kt_read_trials(arena, (kt_key_group){.rows = found.items, .count = found.count});
  *trials = (kt_trial_list){0};
  for (int i = 0; i < rows.count; i++) KT_PUSH(arena, *trials, rows.items[i].trial);
  return kt_end_reading(log);
}

static int compare_device_names(const void *a, const void *b) {
  return strcmp(((const kt_device_count *)a)->device, ((const kt_device_count *)b)->device);
}

kt_status kt_log_devices(kt_log *log, kt_arena *arena, const uint64_t *family,
                         kt_device_count_list *devices) {
  kt_device_count_list all = {0};
  kt_begin_reading(log);
  for (int i = 0; i < log->stores.count; i++) {
    kt_read_devices(log->stores.items[i], arena, family, &all);
  }
  if (all.count) qsort(all.items, (size_t)all.count, sizeof *all.items, compare_device_names);
  *devices = (kt_device_count_list){0};
  for (int i = 0; i < all.count; i++) {
    if (i > 0 && compare_device_names(&all.items[i - 1], &all.items[i]) == 0) {
      devices->items[devices->count - 1].keys += all.items[i].keys;
    } else {
      KT_PUSH(arena, *devices, all.items[i]);
    }
  }
  return kt_end_reading(log);
}

kt_status kt_log_rankings(kt_log *log, kt_arena *arena, const kt_log_filter *filter,
                          kt_ranking_list *rankings) {
  kt_begin_reading(log);
  kt_key_group_list groups = kt_read_key_groups(log, arena, filter);
  for (int i = 0; i < groups.count; i++) {
    KT_PUSH(arena, *rankings, kt_read_ranking(arena, groups.items[i]));
  }
  return kt_end_reading(log);
}

kt_status kt_log_keys(kt_log *log, kt_arena *arena, const kt_log_filter *filter,
                      kt_ranking_list *rankings) {
  kt_begin_reading(log);
  kt_key_group_list groups = kt_read_key_groups(log, arena, filter);
  for (int i = 0; i < groups.count; i++)
    KT_PUSH(arena, *rankings, kt_ranking_without_records(groups.items[i]));
  return kt_end_reading(log);
}

static int64_t count_distinct(kt_arena *arena, kt_key_group group) {
  if (group.count == 1) {
    kt_store *store = group.rows[0].store;
    return kt_step_integer(store, kt_query(store, "SELECT count(*) FROM trials WHERE subject = ?",
                                           "l", group.rows[0].id));
  }
  kt_arena *scratch = kt_arena_child(arena);
  int count = kt_read_trials(scratch, group).count;
  kt_arena_destroy(scratch);
  return count;
}

kt_status kt_log_all_rankings(kt_log *log, kt_arena *arena, kt_ranking_list *rankings) {
  *rankings = (kt_ranking_list){0};
  kt_begin_reading(log);
  kt_key_group_list groups = kt_read_key_groups(log, arena, NULL);
  for (int i = 0; i < groups.count; i++) {
    kt_ranking ranking = kt_read_ranking(arena, groups.items[i]);
    ranking.trials = count_distinct(arena, groups.items[i]);
    if (ranking.trials) KT_PUSH(arena, *rankings, ranking);
  }
  return kt_end_reading(log);
}
