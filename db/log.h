/* The log: every trial ever measured, in SQLite files that only grow. It holds text and numbers,
 * and knows nothing of what they mean. docs/formats.md gives the schema. */
#ifndef KT_DB_LOG_H
#define KT_DB_LOG_H

#include "base/listener.h"
#include "base/text.h"

/* What a trial measured. Times compete only within one record key. */
typedef struct kt_record_key {
  const char *workload; /* its canonical text, whose XXH3-64 is its key */
  uint64_t family;      /* shared by the workloads that differ only in their epilogues */
  const char *device;   /* as kt_target_identity spells it */
  int threads;
  const char *layouts; /* such as "last,last->last" */
} kt_record_key;

/* Stored by name. */
typedef enum kt_outcome {
  KT_TRIAL_OK,         /* "ok" */
  KT_TRIAL_UNBUILT,    /* "build-failed": also a GPU kernel that spills registers */
  KT_TRIAL_UNLAUNCHED, /* "launch-failed" */
  KT_TRIAL_CRASHED,    /* "crashed" */
  KT_TRIAL_HUNG,       /* "timed-out" */
  KT_TRIAL_WRONG,      /* "wrong" */
  KT_OUTCOME_COUNT,
} kt_outcome;
const char *kt_outcome_name(kt_outcome outcome);

typedef struct kt_trial {
  kt_record_key key;
  const char *schedule; /* the template's name and its knobs */
  int template_version;
  kt_outcome outcome;
  const char *message; /* why it failed; "" if it did not */

  const int64_t *samples; /* nanoseconds; at least one if it is ok */
  int sample_count;
  const char *caches; /* where the weights were before each sample: "warm", "shared" or "memory" */

  /* A confirmation times the fastest candidates again, interleaved with the default schedule, which
   * took `baseline`. Its trials are the confirmed ones, and have the same date. */
  bool is_confirmed;
  bool is_default;
  int64_t baseline; /* nanoseconds; 0 if it is not known */

  bool is_emulated; /* such a time never stands for the device */
  const char *compiler_version;
  int64_t date; /* microseconds since 1970, UTC */
} kt_trial;

typedef KT_LIST(kt_trial) kt_trial_list;

/* Says what is wrong with a trial's schedule, or NULL. */
typedef const char *kt_schedule_check(kt_arena *arena, const kt_trial *trial);

/* The median sample of a trial that is ok. */
double kt_trial_seconds(const kt_trial *trial);

/* A schedule, with the time that all its trials together give it. */
typedef struct kt_record {
  const char *schedule;
  int template_version;
  bool is_confirmed;
  double ratio; /* to the default's time; 1 if that is not known */
  double seconds;
} kt_record;

typedef KT_LIST(kt_record) kt_record_list;

/* Only the confirmations that hold a record key's latest so many confirmed trials count, so that a
 * lookup stays quick however long the tuning. The best so far is in every confirmation, and so is
 * not lost. */
enum { KT_CONFIRMED_WINDOW = 128 };

/* Ranks the schedules in the trials of one record key, the best first and whatever the trials'
 * order. Confirmed ones come before the rest. Emulated trials do not count, and a schedule that
 * ever gave a wrong answer or crashed is left out. */
kt_record_list kt_rank_trials(kt_arena *arena, const kt_trial *trials, int count);

typedef struct kt_ranking {
  kt_record_key key;
  int64_t trials;
  kt_record_list records; /* the start of its ranking; none if every trial failed */
} kt_ranking;

typedef KT_LIST(kt_ranking) kt_ranking_list;

/* A stack of log files, read as their union. One that is only read may be an export. It is closed
 * when its arena dies. */
typedef struct kt_log kt_log;

typedef enum kt_log_mode {
  KT_LOG_READ,  /* no file is created or changed, and an absent one counts as empty */
  KT_LOG_WRITE, /* the first file is created if it is absent, and takes what is appended */
} kt_log_mode;

kt_status kt_log_open(kt_arena *arena, const char *const *paths, int count, kt_log_mode mode,
                      const kt_listener *listener, kt_log **log);

typedef bool kt_trial_filter(const kt_trial *trial);

/* From now on the trials that are usable are ranked among themselves, so that no number of others,
 * such as those of another version of a template, displaces one. The others' records follow theirs,
 * and pruning keeps both. Until this is called every trial is usable. */
void kt_log_set_usable(kt_log *log, kt_trial_filter *is_usable);

/* All or nothing, and safe from a kill once it returns. A trial that is there already is skipped.
 */
kt_status kt_log_append(kt_log *log, const kt_trial *trials, int count);

/* The results of queries live in `arena`, in an order that depends on the trials alone. */
kt_status kt_log_trials(kt_log *log, kt_arena *arena, const kt_record_key *key,
                        kt_trial_list *trials);

typedef struct kt_device_count {
  const char *device;
  int64_t keys;
} kt_device_count;

typedef KT_LIST(kt_device_count) kt_device_count_list;

/* The devices on which the family was measured, or with NULL anything, in the order of their names.
 */
kt_status kt_log_devices(kt_log *log, kt_arena *arena, const uint64_t *family,
                         kt_device_count_list *devices);

/* The record keys of one device: those of one family, or all. */
typedef struct kt_log_filter {
  uint64_t family;
  const char *device;
  bool has_all_families;
} kt_log_filter;

/* Appends the ranking of each record key that matches. Its cost does not grow with the usable
 * trials, and so a trial that is in several files counts once for each. */
kt_status kt_log_rankings(kt_log *log, kt_arena *arena, const kt_log_filter *filter,
                          kt_ranking_list *rankings);

/* The same without the records, which take most of the time. */
kt_status kt_log_keys(kt_log *log, kt_arena *arena, const kt_log_filter *filter,
                      kt_ranking_list *rankings);

/* Every record key, with each trial counted once. */
kt_status kt_log_all_rankings(kt_log *log, kt_arena *arena, kt_ranking_list *rankings);

#endif
