/* A space and what has been measured of it: all that the search and the cost model go by. */
#ifndef KT_TUNER_MODEL_HISTORY_H
#define KT_TUNER_MODEL_HISTORY_H

#include "base/map.h"
#include "tuner/model/gaussian_process.h"

typedef struct kt_observation {
  kt_schedule schedule;
  double ratio; /* its time over the default's; infinite if it failed */
} kt_observation;

typedef KT_LIST(kt_observation) kt_observations;

typedef struct kt_history {
  kt_arena *arena;
  const kt_space *space;
  uint64_t family; /* spaces that share it are likely to share their best schedules */

  /* Known before anything is measured. */
  kt_schedule default_schedule;
  double default_estimate;         /* seconds; NaN if the space has no estimate */
  kt_schedule_list best_estimated; /* the first is the default */
  kt_schedule_list similar;        /* the best of similar spaces, the nearest first */

  KT_LIST(const struct kt_prior *) priors; /* of the same space elsewhere, the nearest first */

  kt_observations observations;
  kt_map tried; /* by kt_schedule: those observed, and those whose code was another's */

  /* The owner says which is best, since a lucky observation does not make it so. */
  kt_schedule best;
  double best_ratio;
  int idle_batches; /* since the last gain */

  int64_t grid_position;              /* of the grid search */
  kt_hyperparameters hyperparameters; /* of the Bayesian search */
} kt_history;

typedef KT_LIST(kt_history *) kt_history_list;

/* One with no observations, whose best is the default. It grows in `arena`. `best_estimated` is
 * from kt_best_estimated, or any list that starts with the schedule to compare with. */
kt_history kt_history_create(kt_arena *arena, const kt_space *space,
                             kt_schedule_list best_estimated);

/* Adds an observation, or replaces the ratio of the schedule's earlier one. */
void kt_observe(kt_history *history, const kt_schedule *schedule, double ratio);

bool kt_has_tried(const kt_history *history, const kt_schedule *schedule);
void kt_mark_tried(kt_history *history, const kt_schedule *schedule);

/* Whether more than one schedule has been observed: the default alone is no search. */
bool kt_is_searched(const kt_history *history);

/* The fastest first. */
void kt_sort_observations(kt_observations observations);

/* The `count` fastest that were observed, or as many as did not fail. */
kt_schedule_list kt_fastest_observed(kt_arena *arena, const kt_history *history, int count);

#endif
