/* What makes a trial fit to store, its identity, and the order of unconfirmed trials. */
#ifndef KT_DB_TRIAL_H
#define KT_DB_TRIAL_H

#include "db/log.h"

/* XXH3-128 of everything that a subject or a trial holds. Stored: never change it. */
typedef struct kt_identity {
  uint8_t bytes[16];
} kt_identity;

kt_identity kt_subject_identity(kt_arena *arena, const kt_subject *subject);

/* `scratch` is a buffer to reuse, and `subject` is the identity of the trial's subject. */
kt_identity kt_trial_identity(kt_text *scratch, const kt_identity *subject, const kt_trial *trial);

/* What is wrong with it, or NULL. A trial's subject is checked separately. */
const char *kt_subject_flaw(kt_arena *arena, const kt_subject *subject);
const char *kt_trial_flaw(kt_arena *arena, const kt_trial *trial);

/* KT_OUTCOME_COUNT for an unknown name. */
kt_outcome kt_outcome_named(const char *name);

/* The median sample in whole nanoseconds, at least 1; 0 if the trial failed. */
int64_t kt_trial_nanoseconds(const kt_trial *trial);

/* The date before which a subject's confirmed trials lie outside KT_CONFIRMED_WINDOW. */
int64_t kt_window_start(kt_arena *arena, const kt_trial *trials, int count);

/* Whether it rules its schedule out. */
bool kt_trial_disqualifies(const kt_trial *trial);

int kt_compare_subjects(const kt_subject *a, const kt_subject *b);
int kt_compare_schedules(const kt_trial *a, const kt_trial *b);

/* By ratio to the baseline, an unknown ratio last, then by time. The index `trials_by_speed` has
 * the same order. */
int kt_compare_speeds(const kt_trial *a, const kt_trial *b);

#define KT_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
