/* One log file: its connection, transactions and statements.
 *
 * Within a transaction the first failure sticks: later statements do nothing and return no rows,
 * and kt_store_end reports it. */
#ifndef KT_DB_STORE_H
#define KT_DB_STORE_H

#include <signal.h>
#include <sqlite3.h>

#include "db/log.h"

enum { KT_APPLICATION_ID = 0x4b544c47 /* "KTLG" */, KT_SCHEMA_VERSION = 1 };

typedef struct kt_store kt_store;

typedef struct kt_prepared_query {
  const char *sql;
  sqlite3_stmt *prepared;
} kt_prepared_query;

struct kt_store {
  kt_arena *arena;
  const char *path;
  kt_listener listener;
  kt_log_mode mode;
  sqlite3 *connection; /* NULL if there is no log to read at `path` */
  KT_LIST(kt_prepared_query) statements;
  kt_status failure;
  const volatile sig_atomic_t *interrupted; /* may be NULL */
  kt_schedule_check *check_schedule;        /* may be NULL */
  kt_trial_filter *is_usable_trial;         /* may be NULL */
  double waiting_since;
  int64_t skipped; /* rows that were read and found damaged */
};

/* It is closed when `arena` dies. An export can be opened to read, and is loaded into memory. */
kt_status kt_store_open(kt_arena *arena, const char *path, kt_log_mode mode,
                        const kt_listener *listener, kt_store **store);

void kt_store_begin(kt_store *store, kt_log_mode mode);

/* Commits, unless something failed. */
kt_status kt_store_end(kt_store *store);

/* Makes `status`, if it is a failure, the transaction's. */
void kt_store_fail(kt_store *store, kt_status status);

/* Readies the statement `sql`, a string that outlives the store. `types` has a letter for each
 * parameter: i int, l int64_t, s string, h 16 bytes. Those in memory must last until the last step.
 */
sqlite3_stmt *kt_query(kt_store *store, const char *sql, const char *types, ...);

/* True if there is another row. */
bool kt_next_row(kt_store *store, sqlite3_stmt *statement);

/* The first column of the first row, or 0. */
int64_t kt_step_integer(kt_store *store, sqlite3_stmt *statement);

/* Runs statements that have no parameters. */
void kt_execute(kt_store *store, const char *sql);

/* Within a write transaction, brings the schema from `version` to KT_SCHEMA_VERSION. */
void kt_migrate(kt_store *store, int version);

/* A trial's place in the index `trials_by_speed`, and the conditions of the partial indexes. A
 * query uses an index only if it spells these alike. */
#define KT_SQL_RATIO "(CASE WHEN baseline > 0 THEN CAST(time AS REAL) / baseline ELSE 1e300 END)"
#define KT_SQL_UNCONFIRMED "(NOT emulated AND outcome = 'ok' AND NOT confirmed)"
#define KT_SQL_CONFIRMED "(NOT emulated AND outcome = 'ok' AND confirmed)"
#define KT_SQL_DISQUALIFYING "(outcome = 'wrong' OR outcome = 'crashed')"

#endif
