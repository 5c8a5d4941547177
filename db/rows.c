/* The SQL that reads and writes record keys and trials. */
#include "db/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"

static const char *text_at(kt_arena *arena, sqlite3_stmt *row, int column) {
  const unsigned char *text = sqlite3_column_text(row, column);
  return text ? kt_string_of(arena, text, (size_t)sqlite3_column_bytes(row, column)) : "";
}

static void skip(kt_store *store, const char *table, int64_t id, const char *error) {
  if (store->skipped++ == 0) {
    kt_tell(&store->listener, KT_WARNING,
            "%s has records that were edited or damaged, which are skipped; `kerntune db check` "
            "lists them",
            store->path);
  }
  kt_tell(&store->listener, KT_DETAIL, "%s: row %" PRId64 " of %s: %s", store->path, id, table,
          error);
}

#define FROM_KEYS                                                                                  \
  " FROM workloads w CROSS JOIN subjects s ON s.workload = w.id"                                   \
  " CROSS JOIN devices d ON d.id = s.device"
/* Spelled so, it uses the record keys' index; a join on the name would scan every device's. */
#define AND_DEVICE " AND s.device = (SELECT id FROM devices WHERE target = ?)"
#define SELECT_KEYS                                                                                \
  "SELECT s.id, s.trials, w.text, w.family, d.target, s.threads, s.layouts" FROM_KEYS

static sqlite3_stmt *select_keys(kt_store *store, const kt_log_filter *filter) {
  if (!filter) return kt_query(store, SELECT_KEYS, "");
  if (filter->has_all_families) {
    return kt_query(store, SELECT_KEYS " WHERE true" AND_DEVICE, "s", filter->device);
  }
  return kt_query(store, SELECT_KEYS " WHERE w.family = ?" AND_DEVICE, "ls",
                  (int64_t)filter->family, filter->device);
}

void kt_read_keys(kt_store *store, kt_arena *arena, const kt_log_filter *filter,
                  kt_key_rows *rows) {
  sqlite3_stmt *row = select_keys(store, filter);
  while (kt_next_row(store, row)) {
    int64_t id = sqlite3_column_int64(row, 0);
    int64_t trials = kt_greater(0, kt_lesser(sqlite3_column_int64(row, 1), INT32_MAX));
    kt_record_key key = {.workload = text_at(arena, row, 2),
                         .family = (uint64_t)sqlite3_column_int64(row, 3),
                         .device = text_at(arena, row, 4),
                         .threads = sqlite3_column_int(row, 5),
                         .layouts = text_at(arena, row, 6)};
    const char *error = kt_key_error(arena, &key);
    if (error) {
      skip(store, "subjects", id, error);
    } else {
      KT_PUSH(arena, *rows, (kt_key_row){.key = key, .store = store, .id = id, .trials = trials});
    }
  }
}

void kt_read_devices(kt_store *store, kt_arena *arena, const uint64_t *family,
                     kt_device_count_list *devices) {
  sqlite3_stmt *row =
      family ? kt_query(store,
                        "SELECT d.target, count(*)" FROM_KEYS " WHERE w.family = ? GROUP BY d.id",
                        "l", (int64_t)*family)
             : kt_query(store, "SELECT d.target, count(*)" FROM_KEYS " GROUP BY d.id", "");
  while (kt_next_row(store, row)) {
    KT_PUSH(
        arena, *devices,
        (kt_device_count){.device = text_at(arena, row, 0), .keys = sqlite3_column_int64(row, 1)});
  }
}

kt_key_row kt_find_key(kt_store *store, const kt_record_key *key) {
  sqlite3_stmt *row = kt_query(
      store,
      "SELECT s.id" FROM_KEYS " WHERE w.family = ? AND w.text = ?" AND_DEVICE
      " AND s.threads = ? AND s.layouts = ?",
      "lssis", (int64_t)key->family, key->workload, key->device, key->threads, key->layouts);
  return (kt_key_row){.key = *key, .store = store, .id = kt_step_integer(store, row)};
}

#define TRIAL_COLUMNS                                                                              \
  "hash, schedule, template_version, outcome, message, samples, time, caches, confirmed,"          \
  " is_default, baseline, emulated, compiler_version, date"
#define SELECT_TRIALS "SELECT " TRIAL_COLUMNS ", id FROM trials WHERE subject = ?"
enum {
  HASH,
  SCHEDULE,
  TEMPLATE_VERSION,
  OUTCOME,
  MESSAGE,
  SAMPLES,
  TIME,
  CACHES,
  CONFIRMED,
  IS_DEFAULT,
  BASELINE,
  EMULATED,
  COMPILER_VERSION,
  DATE,
  ID,
};

kt_cursor kt_open_cursor(kt_arena *arena, const kt_key_row *key, kt_trial_set set) {
  static const char *const queries[] = {
      [KT_ALL_TRIALS] = SELECT_TRIALS,
      [KT_DEFAULT_TRIALS] = SELECT_TRIALS " AND is_default",
      [KT_DISQUALIFYING_TRIALS] = SELECT_TRIALS " AND " KT_SQL_DISQUALIFYING,
      [KT_CONFIRMED_TRIALS] = SELECT_TRIALS " AND " KT_SQL_CONFIRMED " ORDER BY date DESC",
      [KT_UNCONFIRMED_TRIALS] = SELECT_TRIALS " AND " KT_SQL_UNCONFIRMED " ORDER BY " KT_SQL_RATIO
                                              ", time, schedule, template_version, hash",
  };
  return (kt_cursor){.key = *key,
                     .identity = kt_key_identity(arena, &key->key),
                     .statement = kt_query(key->store, queries[set], "l", key->id),
                     .scratch = {.arena = arena}};
}

/* Reads "[12,34]". Other text gives other numbers, which the hash then rejects. */
static void read_samples(kt_arena *arena, const char *text, kt_trial *trial) {
  KT_LIST(int64_t) samples = {0};
  while (text && *(text += strcspn(text, "0123456789"))) {
    uint64_t value = 0;
    for (; *text >= '0' && *text <= '9'; text++) value = value * 10 + (uint64_t)(*text - '0');
    KT_PUSH(arena, samples, (int64_t)value);
  }
  trial->samples = samples.items;
  trial->sample_count = samples.count;
}

/* Returns the row's error, or NULL. */
static const char *read_trial(kt_cursor *cursor, kt_arena *arena, kt_trial_row *result) {
  sqlite3_stmt *row = cursor->statement;
  kt_trial *trial = &result->trial;
  result->id = sqlite3_column_int64(row, ID);
  *trial = (kt_trial){
      .key = cursor->key.key,
      .schedule = text_at(arena, row, SCHEDULE),
      .template_version = sqlite3_column_int(row, TEMPLATE_VERSION),
      .outcome = kt_outcome_named(text_at(arena, row, OUTCOME)),
      .message = text_at(arena, row, MESSAGE),
      .caches = text_at(arena, row, CACHES),
      .is_confirmed = sqlite3_column_double(row, CONFIRMED) != 0,
      .is_default = sqlite3_column_double(row, IS_DEFAULT) != 0,
      .baseline = sqlite3_column_int64(row, BASELINE),
      .is_emulated = sqlite3_column_double(row, EMULATED) != 0,
      .compiler_version = text_at(arena, row, COMPILER_VERSION),
      .date = sqlite3_column_int64(row, DATE),
  };
  read_samples(arena, (const char *)sqlite3_column_text(row, SAMPLES), trial);
  const char *error = kt_trial_error(arena, trial);
  if (error) return error;
  if (sqlite3_column_int64(row, TIME) != kt_trial_nanoseconds(trial)) {
    return "its time is not the median of its samples";
  }
  result->identity = kt_trial_identity(&cursor->scratch, &cursor->identity, trial);
  const void *hash = sqlite3_column_blob(row, HASH);
  bool matches = hash && sqlite3_column_bytes(row, HASH) == sizeof result->identity &&
                 memcmp(hash, &result->identity, sizeof result->identity) == 0;
  if (!matches) return "its hash does not match its contents";
  kt_schedule_check *check = cursor->key.store->check_schedule;
  return check ? check(arena, trial) : NULL;
}

bool kt_next_trial(kt_cursor *cursor, kt_arena *arena, kt_trial_row *row) {
  while (kt_next_row(cursor->key.store, cursor->statement)) {
    const char *error = read_trial(cursor, arena, row);
    if (!error) return true;
    skip(cursor->key.store, "trials", row->id, error);
  }
  return false;
}

static kt_key_row add_key(kt_store *store, const kt_record_key *s) {
  kt_next_row(store,
              kt_query(store, "INSERT OR IGNORE INTO workloads (key, family, text) VALUES (?,?,?)",
                       "lls", (int64_t)kt_hash_string(s->workload), (int64_t)s->family,
                       s->workload));
  kt_next_row(store,
              kt_query(store, "INSERT OR IGNORE INTO devices (target) VALUES (?)", "s", s->device));
  kt_next_row(store, kt_query(store,
                              "INSERT INTO subjects (workload, device, threads, layouts)"
                              " SELECT w.id, d.id, ?, ? FROM workloads w, devices d"
                              " WHERE w.family = ? AND w.text = ? AND d.target = ?",
                              "islss", s->threads, s->layouts, (int64_t)s->family, s->workload,
                              s->device));
  return kt_find_key(store, s);
}

void kt_flush_writer(kt_writer *writer) {
  if (writer->current && writer->key.trials) {
    kt_next_row(writer->store,
                kt_query(writer->store, "UPDATE subjects SET trials = trials + ? WHERE id = ?",
                         "ll", writer->key.trials, writer->key.id));
  }
  kt_arena_destroy(writer->current);
  writer->current = NULL;
}

static void switch_key(kt_writer *writer, const kt_record_key *key) {
  if (writer->current && kt_compare_keys(key, &writer->key.key) == 0) return;
  kt_flush_writer(writer);
  kt_arena *arena = writer->current = kt_arena_child(writer->arena);
  kt_record_key copy = {.workload = kt_format(arena, "%s", key->workload),
                        .family = key->family,
                        .device = kt_format(arena, "%s", key->device),
                        .threads = key->threads,
                        .layouts = kt_format(arena, "%s", key->layouts)};
  writer->key = kt_find_key(writer->store, &copy);
  if (!writer->key.id) writer->key = add_key(writer->store, &copy);
  writer->identity = kt_key_identity(arena, key);
  writer->scratch = (kt_text){.arena = arena};
}

static const char *samples_text(kt_text *text, const kt_trial *trial) {
  text->size = 0;
  kt_append_bytes(text, "[", 1);
  for (int i = 0; i < trial->sample_count; i++) {
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%s%" PRId64, i ? "," : "", trial->samples[i]);
    kt_append_bytes(text, digits, (size_t)size);
  }
  kt_append_bytes(text, "]", 1);
  return text->data;
}

void kt_write_trial(kt_writer *writer, const kt_trial *t) {
  kt_store *store = writer->store;
  switch_key(writer, &t->key);
  kt_identity identity = kt_trial_identity(&writer->scratch, &writer->identity, t);
  kt_next_row(store, kt_query(store,
                              "INSERT OR IGNORE INTO trials (subject, " TRIAL_COLUMNS ")"
                              " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                              "lhsissslsiilisl", writer->key.id, identity.bytes, t->schedule,
                              t->template_version, kt_outcome_name(t->outcome), t->message,
                              samples_text(&writer->scratch, t), kt_trial_nanoseconds(t), t->caches,
                              t->is_confirmed, t->is_default, t->baseline, t->is_emulated,
                              t->compiler_version, t->date));
  if (store->failure) return;
  int added = sqlite3_changes(store->connection);
  writer->key.trials += added;
  writer->added += added;
  writer->known += !added;
}
