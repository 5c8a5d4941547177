/* Strategies: what to measure next, from a space and its history alone. */
#ifndef KT_TUNER_SEARCH_SEARCH_H
#define KT_TUNER_SEARCH_SEARCH_H

#include "tuner/model/cost_model.h"
#include "tuner/search/preset.h"

typedef struct kt_search {
  const kt_preset *preset;
  kt_history_list histories; /* of all the run's spaces */
  kt_cost_model *model;
  kt_random random;
} kt_search;

/* A batch in the making. */
typedef struct kt_proposal {
  kt_arena *arena;
  kt_history *history;
  int wanted;
  kt_schedule_list schedules;
} kt_proposal;

typedef struct kt_strategy {
  const char *name;

  /* Fills the proposal through kt_propose. If it stays empty, the space is exhausted. */
  kt_status (*propose)(kt_search *search, kt_proposal *proposal);
} kt_strategy;

extern const kt_strategy kt_guided_strategy, kt_bayesian_strategy;

kt_status kt_find_strategy(const char *name, const kt_strategy **strategy);

/* Adds the schedule unless it has been tried, is there already, or the proposal is full. */
bool kt_propose(kt_proposal *proposal, const kt_schedule *schedule);

/* Up to `count` more, as far as untried ones can be found. */
void kt_propose_at_random(kt_search *search, kt_proposal *proposal, int count);

/* Up to `count` more of the best schedule's variant, by their expected improvement under a Gaussian
 * process. None until there are enough observations for one. */
void kt_propose_promising(kt_search *search, kt_proposal *proposal, int count);

/* Changes a knob or two, numbers mostly to a value nearby. */
kt_schedule kt_mutate(kt_schedule schedule, kt_random *random);

/* Takes each knob from either parent; just `a` if they have different variants. */
kt_schedule kt_crossover(kt_schedule a, const kt_schedule *b, kt_random *random);

#endif
