/* Bayesian optimisation, which needs no estimate. It never lists the space: it scores a sample, and
 * the neighbours of the fastest schedules and of the most promising. */
#include <stdlib.h>

#include "tuner/search/search.h"

enum { FIRST_AT_RANDOM = 10, SAMPLES = 300, PARENTS = 4, MUTANTS = 40, CLIMBS = 3 };

typedef struct candidate {
  kt_schedule schedule;
  double improvement;
} candidate;

typedef struct scoring {
  const kt_proposal *proposal;
  const kt_gaussian_process *process;
  const kt_variant *variant;
  KT_LIST(candidate) all;
  candidate best;
} scoring;

static void score(scoring *s, const kt_schedule *schedule) {
  if (schedule->variant != s->variant || kt_has_tried(s->proposal->history, schedule)) return;
  candidate own = {*schedule, kt_expected_improvement(s->process, schedule)};
  KT_PUSH(s->proposal->arena, s->all, own);
  if (s->all.count == 1 || own.improvement > s->best.improvement) s->best = own;
}

static void score_neighbours(scoring *s, kt_schedule centre, kt_random *random) {
  for (int knob = 0; knob < s->variant->knob_count; knob++) {
    for (int i = 0; i < s->variant->choices[knob].count; i++) {
      kt_schedule next = centre;
      int value = s->variant->choices[knob].values[i];
      if (value != centre.values[knob] && kt_set_knob(&next, knob, value)) score(s, &next);
    }
  }
  for (int i = 0; i < MUTANTS; i++) {
    kt_schedule mutant = kt_mutate(centre, random);
    score(s, &mutant);
  }
}

static int compare_improvements(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  return (a->improvement < b->improvement) - (a->improvement > b->improvement);
}

static int compare_ratios(const void *first, const void *second) {
  const kt_observation *a = first, *b = second;
  return (a->ratio > b->ratio) - (a->ratio < b->ratio);
}

/* The fastest of the best variant, and where there are too many, an even spread of the rest. What
 * is modelled is speed, which tells the best apart and makes a failure 0. */
static kt_schedule_list choose_points(const kt_proposal *proposal, double *speeds) {
  const kt_history *history = proposal->history;
  KT_LIST(kt_observation) own = {0};
  for (int i = 0; i < history->observations.count; i++) {
    if (history->observations.items[i].schedule.variant == history->best.variant)
      KT_PUSH(proposal->arena, own, history->observations.items[i]);
  }
  if (own.count) qsort(own.items, (size_t)own.count, sizeof *own.items, compare_ratios);
  kt_schedule_list points = {0};
  int count = (int)kt_lesser(own.count, KT_MOST_PROCESS_POINTS), half = count / 2;
  for (int i = 0; i < count; i++) {
    const kt_observation *chosen =
        &own.items[i < half ? i : half + (int64_t)(i - half) * (own.count - half) / (count - half)];
    KT_PUSH(proposal->arena, points, chosen->schedule);
    speeds[i] = 1 / chosen->ratio;
  }
  return points;
}

static void propose_promising(kt_search *search, kt_proposal *proposal, kt_schedule_list points,
                              const double *speeds) {
  kt_random *random = &search->random;
  scoring s = {.proposal = proposal,
               .process = kt_fit_process(proposal->arena, points, speeds,
                                         &proposal->history->hyperparameters, random),
               .variant = points.items[0].variant};
  for (int i = 0; i < SAMPLES; i++) {
    kt_schedule sample = kt_random_schedule(proposal->history->space, random);
    score(&s, &sample);
  }
  for (int i = 0; i < PARENTS; i++) score_neighbours(&s, points.items[i], random);
  for (int i = 0; i < CLIMBS && s.all.count; i++) score_neighbours(&s, s.best.schedule, random);
  if (s.all.count)
    qsort(s.all.items, (size_t)s.all.count, sizeof *s.all.items, compare_improvements);
  for (int i = 0; i < s.all.count; i++) kt_propose(proposal, &s.all.items[i].schedule);
}

/* Other variants than the best are reached by a quarter of each batch. */
static kt_status propose(kt_search *search, kt_proposal *proposal) {
  double speeds[KT_MOST_PROCESS_POINTS];
  kt_schedule_list points = choose_points(proposal, speeds);
  if (proposal->history->space->variants.count > 1)
    kt_propose_at_random(search, proposal, proposal->wanted / 4);
  if (points.count >= FIRST_AT_RANDOM) propose_promising(search, proposal, points, speeds);
  kt_propose_at_random(search, proposal, proposal->wanted);
  return NULL;
}

const kt_strategy kt_bayesian_strategy = {.name = "bayesian", .propose = propose};
