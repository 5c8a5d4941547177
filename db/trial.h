/* What makes a trial fit to store, its identity, and the order of unconfirmed trials. */
#ifndef KT_DB_TRIAL_H
#define KT_DB_TRIAL_H

#include "db/log.h"

/* XXH3-128 of everything that a record key or a trial holds. Stored: never change it. */
typedef struct kt_identity {
  uint8_t bytes[16];
} kt_identity;

kt_identity kt_key_identity(kt_arena *arena, const kt_record_key *key);

/* `scratch` is a buffer to reuse, and `key` is the identity of the trial's record key. */
kt_identity kt_trial_identity(kt_text *scratch, const kt_identity *key, const kt_trial *trial);

/* What is wrong with it, or NULL. A trial's record key is checked separately. */
const char *kt_key_error(kt_arena *arena, const kt_record_key *key);
const char *kt_trial_error(kt_arena *arena, const kt_trial *trial);

/* KT_OUTCOME_COUNT for an unknown name. */
kt_outcome kt_outcome_named(const char *name);

/* The median sample in whole nanoseconds, at least 1; 0 if the trial failed. */
int64_t kt_trial_nanoseconds(const kt_trial *trial);

/* The date before which a record key's confirmed trials lie outside KT_CONFIRMED_WINDOW. */
int64_t kt_window_start(kt_arena *arena, const kt_trial *trials, int count);

/* Whether it rules its schedule out. */
bool kt_trial_disqualifies(const kt_trial *trial);

int kt_compare_keys(const kt_record_key *a, const kt_record_key *b);
int kt_compare_schedules(const kt_trial *a, const kt_trial *b);

/* By ratio to the baseline, an unknown ratio last, then by time. The index `trials_by_speed` has
 * the same order. */
int kt_compare_speeds(const kt_trial *a, const kt_trial *b);

#define KT_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
