/* Within tuner/: the state of one run of kt_tune, and its stages. */
#ifndef KT_TUNER_CAMPAIGN_H
#define KT_TUNER_CAMPAIGN_H

#include "tuner/search/search.h"
#include "tuner/tune.h"

/* An arrangement, with the task of each of its cases; NULL for one that is not tuned here. */
typedef struct kt_prospect {
  const kt_arrangement *arrangement;
  kt_task **tasks;
  double fixed_seconds; /* estimated: of the cases without a task */
} kt_prospect;

typedef struct kt_entry {
  const kt_program *program;
  kt_arranger *arranger;
  kt_lookup *lookup;
  KT_LIST(kt_prospect) prospects; /* the first is what compiling takes when nothing is tuned */
} kt_entry;

typedef struct kt_campaign {
  kt_arena *arena;
  const kt_tune_options *options;
  kt_setting setting;
  kt_toolchain toolchain;
  KT_LIST(kt_link *) links;
  kt_peak peak;
  kt_trial stamp; /* what all the trials have in common */

  KT_LIST(kt_entry) entries;
  kt_task_list tasks;
  kt_map tasks_by_subject; /* by their layouts, a space and their workloads' text */
  kt_map workloads;        /* the position of each that has knobs, by its key */
  kt_map units;            /* of the code that tasks keep, by hash */
  kt_search search;

  int64_t trials, failed;
  double build_seconds; /* of a candidate, on average, with all cores building */
  int unsound_heats;    /* in a row */
  int mixtures;         /* the times that they were considered */
  bool is_resumed;      /* the log had trials of some task */
  bool has_converged, has_warned_of_noise;
} kt_campaign;

bool kt_is_interrupted(const kt_campaign *campaign);

/* Starts the workers, and sets the target to the device that they reach. */
kt_status kt_enlist_workers(kt_campaign *campaign);

/* Adds a program with all its arrangements, or a further arrangement of one. */
kt_status kt_add_entry(kt_campaign *campaign, const kt_program *program);
kt_status kt_add_prospect(kt_campaign *campaign, kt_entry *entry,
                          const kt_arrangement *arrangement);

/* The run's task of the subject's workload and layouts, or NULL. */
kt_task *kt_find_task(const kt_campaign *campaign, const kt_subject *subject);

/* One that knows nothing yet, and is not among the run's. */
kt_task *kt_make_task(kt_campaign *campaign, const kt_case *c);

/* Gives the cost model what the log has of workloads other than the entries'. */
kt_status kt_recall_mentors(kt_campaign *campaign);

/* Adds arrangements that mix layouts, if it is time to and they look faster. */
kt_status kt_consider_mixtures(kt_campaign *campaign);

/* The time of one run with the best schedules so far, or with the defaults. */
double kt_prospect_seconds(const kt_prospect *prospect, bool with_defaults);
bool kt_prospect_is_measured(const kt_prospect *prospect);

/* The fastest of those that are measured; the first if none is. */
const kt_prospect *kt_leading_prospect(const kt_entry *entry);

/* The part of the time or of the trials that is spent, whichever is greater. */
double kt_campaign_progress(const kt_campaign *campaign);

/* A task and the candidates that it is to try; 0 of them measures just its default. */
typedef struct kt_turn {
  kt_task *task;
  int candidates;
} kt_turn;
typedef KT_LIST(kt_turn) kt_turn_list;

/* The next round, within `seconds`; none once every task is finished. */
kt_turn_list kt_allot_turns(kt_campaign *campaign, kt_arena *arena, double seconds);

/* About how long it takes to give a turn to each workload that has had none; 0 if all have. */
double kt_seconds_to_search(const kt_campaign *campaign);

/* Proposes, builds, measures and logs. Nothing is begun after `deadline`, if that is not 0. */
kt_status kt_run_round(kt_campaign *campaign, kt_arena *arena, kt_turn_list turns, double deadline);

/* A trial of now, later than any before. */
kt_trial kt_stamp_trial(kt_campaign *campaign);

typedef struct kt_time_needed {
  double least, ample;
} kt_time_needed;

/* What kt_rehearse needs for the entry; zeros if it is not a model to time. */
kt_time_needed kt_rehearsal_seconds(const kt_campaign *campaign, const kt_entry *entry);

/* Times the whole model with each case's finalists, and logs the lineups beside the default. Warns,
 * and leaves `timed->seconds` at 0, if there is no time for it, or the machine is too busy. */
kt_status kt_rehearse(kt_campaign *campaign, kt_arena *arena, const kt_entry *entry, double seconds,
                      kt_timed_model *timed);

#endif
