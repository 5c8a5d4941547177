/* Bayesian optimisation, which needs no estimate but takes one as a hint, as it does the priors. It
 * never lists the space: it scores a sample, the priors' best, and the neighbours of the fastest
 * schedules and of the most promising. */
#include <math.h>
#include <stdlib.h>

#include "tuner/model/prior.h"
#include "tuner/search/search.h"

enum { FIRST_AT_RANDOM = 10, FIRST_FROM_PRIORS = 3, CHAIN_STEPS = 24, LOCAL_OPTIMUM_PERIOD = 4 };
enum {
  SAMPLES = 300,
  BEST_OF_A_PRIOR = 64,
  PARENTS = 4,
  MUTANTS = 40,
  CLIMBS = 3,
  MOST_STEPS = 160
};

typedef struct candidate {
  kt_schedule schedule;
  double score;
} candidate;

typedef struct scoring {
  const kt_proposal *proposal;
  const kt_gaussian_process *process; /* without one, the score is the hints' sum */
  const kt_variant *variant;
  kt_map seen;
  KT_LIST(candidate) all;
  candidate best;
} scoring;

/* Returns how many there are. */
static int add_hints(const kt_history *history, kt_process_input *input) {
  int count = 0;
  if (kt_space_has_estimate(history->space))
    input->hints[count++] =
        (float)fmin(history->default_estimate / kt_estimate(&input->schedule), 1);
  for (int i = 0; i < history->priors.count && count < KT_MOST_HINTS; i++)
    input->hints[count++] = kt_prior_speed(history->priors.items[i], &input->schedule);
  return count;
}

static void score(scoring *s, const kt_schedule *schedule) {
  const kt_history *history = s->proposal->history;
  if (schedule->variant != s->variant || kt_has_tried(history, schedule) ||
      kt_map_get(&s->seen, schedule, sizeof *schedule))
    return;
  kt_map_put(&s->seen, schedule, sizeof *schedule, s);
  kt_process_input input = {*schedule};
  candidate own = {*schedule, 0};
  for (int i = add_hints(history, &input) - 1; i >= 0; i--) own.score += input.hints[i];
  if (s->process) own.score = kt_expected_improvement(s->process, &input);
  KT_PUSH(s->proposal->arena, s->all, own);
  if (s->all.count == 1 || own.score > s->best.score) s->best = own;
}

/* Each other value of each knob, or where those are many, the next two and a sample. */
static void score_neighbours(scoring *s, kt_schedule centre, kt_random *random) {
  int steps = 0;
  for (int knob = 0; knob < s->variant->knob_count; knob++)
    steps += s->variant->choices[knob].count - 1;
  for (int knob = 0; knob < s->variant->knob_count; knob++) {
    const kt_knob_values *choices = &s->variant->choices[knob];
    for (int i = 0, own = kt_place_among(choices, centre.values[knob]); i < choices->count; i++) {
      if (steps > MOST_STEPS && abs(i - own) > 1 && kt_random_below(random, steps) >= MOST_STEPS)
        continue;
      kt_schedule next = centre;
      int value = kt_values_of(choices)[i];
      if (value != centre.values[knob] && kt_set_knob(&next, knob, value)) score(s, &next);
    }
  }
  for (int i = 0; i < MUTANTS; i++) {
    kt_schedule mutant = kt_mutate(centre, random);
    score(s, &mutant);
  }
}

static void score_best_of_priors(scoring *s) {
  const kt_history *history = s->proposal->history;
  for (int i = 0; i < history->priors.count; i++) {
    kt_observations known = history->priors.items[i]->observations;
    for (int k = 0; k < known.count && k < BEST_OF_A_PRIOR && isfinite(known.items[k].ratio); k++)
      score(s, &known.items[k].schedule);
  }
}

/* A region that was second best elsewhere may be the best here, and scores too low to be found. */
static void score_local_optima_of_priors(scoring *s) {
  const kt_history *history = s->proposal->history;
  for (int i = 0; i < history->priors.count; i++) {
    kt_schedule_list optima = history->priors.items[i]->local_optima;
    for (int k = 0; k < optima.count; k++) score(s, &optima.items[k]);
  }
}

static void score_widely(scoring *s, const kt_process_data *data, kt_random *random) {
  for (int i = 0; i < SAMPLES; i++) {
    kt_schedule sample = kt_random_schedule(s->proposal->history->space, random);
    score(s, &sample);
  }
  score_best_of_priors(s);
  for (int i = 0; i < PARENTS && i < data->count; i++)
    score_neighbours(s, data->inputs[i].schedule, random);
  for (int i = 0; i < CLIMBS && s->all.count; i++) score_neighbours(s, s->best.schedule, random);
}

static int compare_scores(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  return (a->score < b->score) - (a->score > b->score);
}

static void propose_best(scoring *s, kt_proposal *proposal, int count) {
  if (s->all.count) qsort(s->all.items, (size_t)s->all.count, sizeof *s->all.items, compare_scores);
  for (int i = 0; i < s->all.count && count > 0; i++)
    count -= kt_propose(proposal, &s->all.items[i].schedule);
}

static scoring begin_scoring(const kt_proposal *proposal) {
  return (scoring){.proposal = proposal,
                   .variant = proposal->history->best.variant,
                   .seen = {.arena = proposal->arena}};
}

void kt_propose_promising(kt_search *search, kt_proposal *proposal, int count) {
  kt_history *history = proposal->history;
  kt_random *random = &search->random;
  scoring s = begin_scoring(proposal);
  kt_observations own = {0};
  for (int i = 0; i < history->observations.count; i++) {
    if (history->observations.items[i].schedule.variant == s.variant)
      KT_PUSH(proposal->arena, own, history->observations.items[i]);
  }
  if (count < 1 || own.count < (history->priors.count ? FIRST_FROM_PRIORS : FIRST_AT_RANDOM))
    return;
  kt_process_data *data = kt_speeds_to_model(proposal->arena, own);
  for (int i = 0; i < data->count; i++) data->hint_count = add_hints(history, &data->inputs[i]);
  s.process = kt_fit_process(proposal->arena, data, CHAIN_STEPS, &history->hyperparameters, random);
  if (own.count % LOCAL_OPTIMUM_PERIOD == 0) score_local_optima_of_priors(&s);
  if (s.all.count < count) score_widely(&s, data, random);
  propose_best(&s, proposal, count);
}

/* What is fastest in the nearest prior, in all of them together, and in each other. */
static void propose_from_priors(kt_proposal *proposal) {
  const kt_history *history = proposal->history;
  scoring s = begin_scoring(proposal);
  for (int i = 0; i < history->priors.count; i++) {
    kt_propose(proposal, &history->priors.items[i]->observations.items[0].schedule);
    if (i > 0 || history->observations.count > 2) continue;
    score_best_of_priors(&s);
    propose_best(&s, proposal, 1);
  }
}

/* Other variants than the best are reached by a quarter of each batch. */
static kt_status propose(kt_search *search, kt_proposal *proposal) {
  propose_from_priors(proposal);
  if (proposal->history->space->variants.count > 1)
    kt_propose_at_random(search, proposal, proposal->wanted / 4);
  kt_propose_promising(search, proposal, proposal->wanted - proposal->schedules.count);
  kt_propose_at_random(search, proposal, proposal->wanted);
  return NULL;
}

const kt_strategy kt_bayesian_strategy = {.name = "bayesian", .propose = propose};
