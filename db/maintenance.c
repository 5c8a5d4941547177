/* Merging, exporting, pruning and checking, a record key at a time. */
#include "db/maintenance.h"

#include <string.h>
#include <sys/stat.h>

#include "db/export.h"
#include "db/file.h"
#include "db/stack.h"

void kt_log_set_interrupt_flag(kt_log *log, const volatile sig_atomic_t *flag) {
  for (int i = 0; i < log->stores.count; i++) log->stores.items[i]->interrupted = flag;
}

void kt_log_check_schedules(kt_log *log, kt_schedule_check *check) {
  for (int i = 0; i < log->stores.count; i++) log->stores.items[i]->check_schedule = check;
}

/* Reads each sound trial of a file, and writes it unless `writer` is NULL. Returns how many. */
static int64_t scan(kt_arena *arena, kt_store *store, kt_writer *writer) {
  enum { BATCH = 64 };
  kt_key_rows keys = {0};
  kt_read_keys(store, arena, NULL, &keys);
  int64_t count = 0;
  for (int i = 0; i < keys.count && !(writer && writer->store->failure); i++) {
    kt_arena *key = kt_arena_child(arena), *batch = kt_arena_child(key);
    kt_cursor cursor = kt_open_cursor(key, &keys.items[i], KT_ALL_TRIALS);
    for (kt_trial_row row; kt_next_trial(&cursor, batch, &row);) {
      if (writer) kt_write_trial(writer, &row.trial);
      if (++count % BATCH) continue;
      kt_arena_destroy(batch);
      batch = kt_arena_child(key);
    }
    kt_arena_destroy(key);
  }
  return count;
}

static kt_status merge_file(kt_arena *arena, kt_writer *writer, const char *path,
                            kt_merge_result *result) {
  struct stat facts;
  if (stat(path, &facts) != 0) return kt_fail_errno("cannot open %s", path);
  if (kt_same_file(path, writer->store->path)) return NULL;
  kt_file_kind kind = KT_FILE_EXPORT; /* all that can come through a pipe */
  if (S_ISREG(facts.st_mode)) KT_TRY(kt_detect_file_kind(path, &kind));
  if (kind == KT_FILE_EXPORT || kind == KT_FILE_UNKNOWN) {
    kt_read_export(writer, path);
    return NULL;
  }
  kt_store *source;
  KT_TRY(kt_store_open(arena, path, KT_LOG_READ, &writer->store->listener, &source));
  source->check_schedule = writer->store->check_schedule;
  kt_store_begin(source, KT_LOG_READ);
  scan(arena, source, writer);
  result->skipped += source->skipped;
  return kt_store_end(source);
}

kt_status kt_log_merge(kt_log *log, kt_words sources, kt_trial_list others,
                       kt_merge_result *result) {
  *result = (kt_merge_result){0};
  kt_writer writer = {.arena = log->arena};
  KT_TRY(kt_writable_store(log, &writer.store));
  kt_store_begin(writer.store, KT_LOG_WRITE);
  for (int i = 0; i < others.count && !writer.store->failure; i++)
    kt_write_trial(&writer, &others.items[i]);
  for (int i = 0; i < sources.count && !writer.store->failure; i++) {
    kt_arena *scratch = kt_arena_child(log->arena);
    kt_store_fail(writer.store, merge_file(scratch, &writer, sources.items[i], result));
    kt_arena_destroy(scratch);
  }
  kt_flush_writer(&writer);
  result->added = writer.added;
  result->known = writer.known;
  return kt_store_end(writer.store);
}

static kt_trial_rows read_best(kt_arena *arena, kt_key_group group) {
  kt_trial_rows rows = kt_read_leading_trials(arena, group);
  kt_read_set(arena, group, KT_DEFAULT_TRIALS, &rows);
  kt_sort_trials(&rows);
  return rows;
}

static kt_status export_rows(kt_arena *arena, kt_trial_rows rows, kt_atomic_file *output) {
  kt_text lines = {.arena = arena};
  for (int i = 0; i < rows.count; i++) {
    KT_TRY(kt_print_trial(&lines, &rows.items[i].trial));
    if (lines.size < 1 << 16 && i + 1 < rows.count) continue;
    KT_TRY(kt_atomic_file_write(output, lines.data, lines.size));
    lines.size = 0;
  }
  return NULL;
}

kt_status kt_log_export(kt_log *log, bool best_only, kt_atomic_file *output, int64_t *trials) {
  *trials = 0;
  kt_begin_reading(log);
  kt_key_group_list groups = kt_read_key_groups(log, log->arena, NULL);
  for (int i = 0; i < groups.count && !log->stores.items[0]->failure; i++) {
    kt_arena *scratch = kt_arena_child(log->arena);
    kt_trial_rows rows = (best_only ? read_best : kt_read_trials)(scratch, groups.items[i]);
    kt_store_fail(log->stores.items[0], export_rows(scratch, rows, output));
    *trials += rows.count;
    kt_arena_destroy(scratch);
  }
  return kt_end_reading(log);
}

static int64_t count_trials(kt_store *store) {
  return kt_step_integer(store, kt_query(store, "SELECT count(*) FROM trials", ""));
}

kt_status kt_log_prune(kt_log *log, kt_prune_result *result) {
  kt_store *store;
  KT_TRY(kt_writable_store(log, &store));
  kt_store_begin(store, KT_LOG_WRITE);
  int64_t before = count_trials(store);
  /* It is emptied, not dropped: SQLite drops no table while a cursor is left in mid-query. */
  kt_execute(store, "CREATE TEMP TABLE IF NOT EXISTS kept (id INTEGER PRIMARY KEY)");
  kt_key_rows keys = {0};
  kt_read_keys(store, log->arena, NULL, &keys);
  for (int s = 0; s < keys.count; s++) {
    kt_arena *scratch = kt_arena_child(log->arena);
    kt_trial_rows rows = read_best(scratch, (kt_key_group){.rows = &keys.items[s], .count = 1});
    for (int i = 0; i < rows.count; i++) {
      kt_next_row(store, kt_query(store, "INSERT INTO kept VALUES (?)", "l", rows.items[i].id));
    }
    kt_arena_destroy(scratch);
  }
  kt_execute(
      store,
      "DELETE FROM trials WHERE id NOT IN kept; DELETE FROM kept;"
      "UPDATE subjects SET trials = (SELECT count(*) FROM trials WHERE subject = subjects.id);"
      "DELETE FROM subjects WHERE trials = 0;"
      "DELETE FROM workloads WHERE id NOT IN (SELECT workload FROM subjects);"
      "DELETE FROM devices WHERE id NOT IN (SELECT device FROM subjects)");
  result->kept = count_trials(store);
  result->removed = before - result->kept;
  KT_TRY(kt_store_end(store));
  kt_execute(store, "VACUUM");
  return kt_annotate(kt_store_end(store), "the trials were pruned, but the file has not shrunk");
}

typedef struct problem_collector {
  kt_arena *arena;
  kt_check_result *result;
} problem_collector;

static void collect_problem(void *context, kt_severity severity, const char *message) {
  const problem_collector *i = context;
  if (severity != KT_DETAIL) return;
  KT_PUSH(i->arena, i->result->problems, kt_printable(i->arena, message));
}

/* Each row of the query describes a problem. */
static void report_rows(kt_store *store, const char *sql) {
  for (sqlite3_stmt *row = kt_query(store, sql, ""); kt_next_row(store, row);) {
    const char *problem = (const char *)sqlite3_column_text(row, 0);
    if (!problem || strcmp(problem, "ok") == 0) continue;
    kt_tell(&store->listener, KT_DETAIL, "%s: %s", store->path, problem);
  }
}

kt_status kt_log_check(kt_log *log, kt_arena *arena, kt_check_result *result) {
  *result = (kt_check_result){0};
  problem_collector context = {.arena = arena, .result = result};
  kt_begin_reading(log);
  for (int i = 0; i < log->stores.count; i++) {
    kt_store *store = log->stores.items[i];
    kt_listener usual = store->listener;
    store->listener = (kt_listener){.on_message = collect_problem, .context = &context};
    report_rows(store, "PRAGMA integrity_check");
    report_rows(store, "SELECT 'row ' || rowid || ' of ' || \"table\" || ': its row in ' || parent"
                       " || ' is gone' FROM pragma_foreign_key_check");
    result->trials += scan(arena, store, NULL);
    store->listener = usual;
  }
  return kt_end_reading(log);
}
