/* Record keys and trials as the rows of one file, within a transaction. A row that was edited or
 * damaged is skipped, with one warning for the file. */
#ifndef KT_DB_ROWS_H
#define KT_DB_ROWS_H

#include "db/store.h"
#include "db/trial.h"

typedef struct kt_key_row {
  kt_record_key key;
  kt_store *store;
  int64_t id, trials;
} kt_key_row;

typedef KT_LIST(kt_key_row) kt_key_rows;

/* Appends the record keys that match, or all of them if `filter` is NULL. */
void kt_read_keys(kt_store *store, kt_arena *arena, const kt_log_filter *filter, kt_key_rows *rows);

/* Appends the devices that have record keys of the family. */
void kt_read_devices(kt_store *store, kt_arena *arena, const uint64_t *family,
                     kt_device_count_list *devices);

/* Its id is 0 if the file does not have it. */
kt_key_row kt_find_key(kt_store *store, const kt_record_key *key);

typedef struct kt_trial_row {
  kt_trial trial;
  kt_identity identity;
  int64_t id;
} kt_trial_row;

typedef KT_LIST(kt_trial_row) kt_trial_rows;

typedef enum kt_trial_set {
  KT_ALL_TRIALS,
  KT_DEFAULT_TRIALS,
  KT_DISQUALIFYING_TRIALS,
  KT_CONFIRMED_TRIALS,   /* those that count, the latest first */
  KT_UNCONFIRMED_TRIALS, /* those that count, in the order of kt_compare_speeds */
} kt_trial_set;

typedef struct kt_cursor {
  kt_key_row key;
  kt_identity identity;
  sqlite3_stmt *statement;
  kt_text scratch;
} kt_cursor;

/* A file has one cursor of each set at a time. */
kt_cursor kt_open_cursor(kt_arena *arena, const kt_key_row *key, kt_trial_set set);
bool kt_next_trial(kt_cursor *cursor, kt_arena *arena, kt_trial_row *row);

/* Adds trials to a file. Starts as `{store, arena}`; flush it before the transaction ends. */
typedef struct kt_writer {
  kt_store *store;
  kt_arena *arena;
  int64_t added, known; /* trials that were new, and that were there already */

  kt_arena *current; /* holds what follows, for the last trial's record key */
  kt_key_row key;
  kt_identity identity;
  kt_text scratch;
} kt_writer;

/* The trial and its record key are valid. */
void kt_write_trial(kt_writer *writer, const kt_trial *trial);
void kt_flush_writer(kt_writer *writer);

#endif
