/* Opening a log file and talking to SQLite. The journal is a rollback journal: readers of a
 * write-ahead log create files beside it, and it does not work across machines. */
#include "db/store.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "db/export.h"
#include "db/file.h"

enum { LONGEST_WAIT_SECONDS = 120 };

static bool is_interrupted(const kt_store *store) {
  return store->interrupted && *store->interrupted;
}

static kt_status failure_of(const kt_store *store, int code) {
  if (is_interrupted(store)) return kt_fail(KT_INTERRUPTED, "interrupted; nothing was changed");
  const char *path = store->path, *cause = sqlite3_errmsg(store->connection);
  int number = sqlite3_system_errno(store->connection);
  switch (code & 0xff) {
    case SQLITE_NOMEM: return kt_out_of_memory();
    case SQLITE_BUSY:
      return kt_fail(KT_TIMED_OUT, "another process has held the log %s for %d s; try again later",
                     path, LONGEST_WAIT_SECONDS);
    case SQLITE_LOCKED:
    case SQLITE_MISUSE: return kt_fail(KT_INTERNAL, "cannot use the log %s: %s", path, cause);
    case SQLITE_FULL: return kt_fail(KT_IO, "cannot write the log %s: the disk is full", path);
    case SQLITE_READONLY:
      return kt_fail(KT_IO, "the log %s or its folder is read-only; put a writable --db before it",
                     path);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
      return kt_fail(KT_IO, "cannot %s the log %s: %s",
                     store->mode == KT_LOG_WRITE ? "write" : "read", path,
                     number ? strerror(number) : cause);
    default:
      return kt_fail(KT_INVALID, "the log %s is damaged (%s); restore it, or use another --db",
                     path, cause);
  }
}

void kt_store_fail(kt_store *store, kt_status status) {
  if (store->failure) {
    kt_status_free(status);
  } else {
    store->failure = status;
  }
}

static bool succeeds(kt_store *store, int code) {
  if (code != SQLITE_OK) kt_store_fail(store, failure_of(store, code));
  return code == SQLITE_OK;
}

static bool can_execute(const kt_store *store) {
  return store->connection && !store->failure;
}

void kt_execute(kt_store *store, const char *sql) {
  if (can_execute(store)) succeeds(store, sqlite3_exec(store->connection, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(kt_store *store, const char *sql) {
  for (int i = 0; i < store->statements.count; i++) {
    if (store->statements.items[i].sql == sql) return store->statements.items[i].prepared;
  }
  sqlite3_stmt *prepared;
  if (!succeeds(store, sqlite3_prepare_v2(store->connection, sql, -1, &prepared, NULL))) {
    return NULL;
  }
  KT_PUSH(store->arena, store->statements, (kt_prepared_query){.sql = sql, .prepared = prepared});
  return prepared;
}

sqlite3_stmt *kt_query(kt_store *store, const char *sql, const char *types, ...) {
  sqlite3_stmt *statement = can_execute(store) ? prepare(store, sql) : NULL;
  if (!statement) return NULL;
  sqlite3_reset(statement);
  va_list values;
  va_start(values, types);
  for (int n = 1; *types; types++, n++) {
    int code;
    switch (*types) {
      case 'i': code = sqlite3_bind_int(statement, n, va_arg(values, int)); break;
      case 'l': code = sqlite3_bind_int64(statement, n, va_arg(values, int64_t)); break;
      case 'h': code = sqlite3_bind_blob(statement, n, va_arg(values, void *), 16, NULL); break;
      default: code = sqlite3_bind_text(statement, n, va_arg(values, char *), -1, NULL); break;
    }
    succeeds(store, code);
  }
  va_end(values);
  return statement;
}

bool kt_next_row(kt_store *store, sqlite3_stmt *statement) {
  if (!can_execute(store)) return false;
  int code = is_interrupted(store) ? SQLITE_INTERRUPT : sqlite3_step(statement);
  if (code != SQLITE_ROW && code != SQLITE_DONE) succeeds(store, code);
  return code == SQLITE_ROW;
}

int64_t kt_step_integer(kt_store *store, sqlite3_stmt *statement) {
  int64_t value = kt_next_row(store, statement) ? sqlite3_column_int64(statement, 0) : 0;
  sqlite3_reset(statement);
  return value;
}

/* Short, uneven sleeps: SQLite's own back-off lets busy writers starve one that has waited. */
static int wait_for_lock(void *context, int attempts) {
  kt_store *store = context;
  if (attempts == 0) store->waiting_since = kt_now();
  usleep(500 + (unsigned)(getpid() + attempts) * 2654435761U % 4000);
  return !is_interrupted(store) && kt_now() - store->waiting_since < LONGEST_WAIT_SECONDS;
}

static void disconnect(kt_store *store) {
  if (!store->connection) return;
  for (sqlite3_stmt *open; (open = sqlite3_next_stmt(store->connection, NULL));) {
    sqlite3_finalize(open);
  }
  sqlite3_close(store->connection);
  store->connection = NULL;
  store->statements.count = 0;
}

static void close_store(void *resource) {
  kt_store *store = resource;
  disconnect(store);
  kt_status_free(store->failure);
}

static void connect_to(kt_store *store, const char *path, int flags) {
  disconnect(store);
  /* SQLite gives names such as ":memory:" and "file:x" meanings of their own. */
  const char *name = path[0] == '/' ? path : kt_format(store->arena, "./%s", path);
  if (!succeeds(store,
                sqlite3_open_v2(name, &store->connection, flags | SQLITE_OPEN_NOMUTEX, NULL))) {
    return;
  }
  sqlite3_extended_result_codes(store->connection, true);
  sqlite3_busy_handler(store->connection, wait_for_lock, store);
  /* A log is data: whatever views and triggers it has do not run. */
  sqlite3_db_config(store->connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
  sqlite3_db_config(store->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
  sqlite3_db_config(store->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
}

/* False if someone else has rolled the journal back meanwhile, so that the copy is of no use. */
static bool copy_with_journal(kt_store *store, kt_arena *arena, const char *copy) {
  const char *name = sqlite3_db_filename(store->connection, "main");
  const char *journal = sqlite3_filename_journal(name);
  kt_bytes before = {0}, log = {0}, after = {0};
  kt_status status = kt_read_log_file(arena, journal, &before);
  if (!status) status = kt_read_log_file(arena, name, &log);
  if (!status) status = kt_read_log_file(arena, journal, &after);
  if (!status) status = kt_write_file(arena, kt_format(arena, "%s-journal", copy), after);
  if (!status) status = kt_write_file(arena, copy, log);
  if (!status) return before.size == after.size && !memcmp(before.data, after.data, after.size);
  if (kt_status_code(status) == KT_NOT_FOUND) {
    kt_status_free(status);
  } else {
    kt_store_fail(store, status);
  }
  return false;
}

/* A writer was killed in mid-commit. Undoing that would change the file, which a reader never
 * does, so it goes on with a private copy. */
static void recover_privately(kt_store *store) {
  const char *parent = getenv("TMPDIR");
  kt_arena *arena = kt_arena_child(store->arena);
  char *folder = kt_format(arena, "%s/kerntune-XXXXXX", parent && *parent ? parent : "/tmp");
  if (mkdtemp(folder)) {
    const char *copy = kt_format(arena, "%s/log", folder);
    if (copy_with_journal(store, arena, copy)) {
      connect_to(store, copy, SQLITE_OPEN_READWRITE);
      kt_execute(store, "PRAGMA schema_version");
    }
    unlink(kt_format(arena, "%s-journal", copy));
    unlink(copy);
    rmdir(folder);
  } else {
    kt_store_fail(store, kt_fail_errno("cannot make a temporary copy of %s", store->path));
  }
  kt_arena_destroy(arena);
}

void kt_store_begin(kt_store *store, kt_log_mode mode) {
  const char *sql = mode == KT_LOG_WRITE ? "BEGIN IMMEDIATE" : "BEGIN; PRAGMA schema_version";
  for (int attempt = 0; can_execute(store); attempt++) {
    int code = sqlite3_exec(store->connection, sql, NULL, NULL, NULL);
    if (code != SQLITE_READONLY_ROLLBACK || store->mode == KT_LOG_WRITE || attempt == 3) {
      succeeds(store, code);
      return;
    }
    sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    recover_privately(store);
  }
}

static bool is_in_transaction(const kt_store *store) {
  return store->connection && !sqlite3_get_autocommit(store->connection);
}

kt_status kt_store_end(kt_store *store) {
  for (int i = 0; i < store->statements.count; i++) {
    sqlite3_reset(store->statements.items[i].prepared);
  }
  if (is_in_transaction(store)) kt_execute(store, "COMMIT");
  if (is_in_transaction(store)) sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
  kt_status status = store->failure;
  store->failure = NULL;
  return status;
}

static kt_status not_a_log(const char *path) {
  return kt_fail(KT_INVALID, "%s is not a Kerntune log, and is left as it is; name another file",
                 path);
}

static kt_status load_export(kt_store *store) {
  connect_to(store, "memory", SQLITE_OPEN_READWRITE | SQLITE_OPEN_MEMORY);
  kt_writer writer = {.store = store, .arena = store->arena};
  kt_store_begin(store, KT_LOG_WRITE);
  kt_migrate(store, 0);
  kt_read_export(&writer, store->path);
  kt_flush_writer(&writer);
  return kt_store_end(store);
}

static kt_status read_version(kt_store *store, kt_log_mode mode, int64_t *version) {
  kt_store_begin(store, mode);
  *version = kt_step_integer(store, kt_query(store, "PRAGMA user_version", ""));
  if (*version > KT_SCHEMA_VERSION) {
    kt_store_fail(store, kt_fail(KT_UNSUPPORTED,
                                 "the log %s has schema version %d, and Kerntune %s reads up to "
                                 "version %d; upgrade Kerntune",
                                 store->path, (int)*version, kt_version(), KT_SCHEMA_VERSION));
  } else if (*version < 1 &&
             kt_step_integer(store, kt_query(store, "SELECT count(*) FROM sqlite_schema", ""))) {
    kt_store_fail(store, not_a_log(store->path));
  } else if (mode == KT_LOG_WRITE && *version < KT_SCHEMA_VERSION) {
    kt_migrate(store, *version < 0 ? 0 : (int)*version);
  }
  return kt_store_end(store);
}

kt_status kt_store_open(kt_arena *arena, const char *path, kt_log_mode mode,
                        const kt_listener *listener, kt_store **result) {
  kt_store *store = *result = KT_NEW(arena, kt_store, 1);
  *store = (kt_store){.arena = arena, .path = kt_format(arena, "%s", path), .mode = mode};
  if (listener) store->listener = *listener;
  kt_arena_defer(arena, close_store, store);
  if (mode == KT_LOG_READ && kt_same_file(path, "/dev/null")) return NULL;

  /* SQLite would take a one-byte file for an empty database, and may leave files beside another
   * program's, so it only gets to see what has a log's header. */
  kt_file_kind kind;
  KT_TRY(kt_detect_file_kind(path, &kind));
  if (mode == KT_LOG_READ && kind == KT_FILE_EMPTY) return NULL;
  if (mode == KT_LOG_READ && kind == KT_FILE_EXPORT) return load_export(store);
  if (kind != KT_FILE_EMPTY && kind != KT_FILE_LOG) return not_a_log(path);

  connect_to(store, path,
             mode == KT_LOG_READ ? SQLITE_OPEN_READONLY
                                 : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  int64_t version;
  KT_TRY(read_version(store, KT_LOG_READ, &version));
  if (mode == KT_LOG_READ) {
    if (version < 1) disconnect(store);
    return NULL;
  }
  if (sqlite3_db_readonly(store->connection, "main")) return failure_of(store, SQLITE_READONLY);
  kt_execute(store, "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768");
  return read_version(store, version < KT_SCHEMA_VERSION ? KT_LOG_WRITE : KT_LOG_READ, &version);
}
