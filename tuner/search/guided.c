/* The guided search. A batch takes, in this order: the best of similar spaces, the best by the
 * estimate, changes to the best so far if the preset has descent, those that a Gaussian process
 * finds promising, and the top of a population that has evolved under the cost model. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/search/search.h"

enum { PARENTS = 6, RANDOM_STARTS = 64, GENERATIONS = 3, OFFSPRING = 160, SURVIVORS = 32 };
enum { MOST_REVISITS = 12 };

typedef struct scored {
  const kt_schedule *schedule;
  double score;
} scored;

static int compare_scores(const void *first, const void *second) {
  const scored *a = first, *b = second;
  if (a->score != b->score) return a->score < b->score ? -1 : 1;
  return (a->schedule > b->schedule) - (a->schedule < b->schedule);
}

/* The distinct untried ones among `schedules`, the best score first. A little noise keeps a
 * model that is sure and wrong from offering the same kind again and again. */
static kt_status sort_by_score(kt_search *search, const kt_proposal *proposal,
                               kt_schedule_list *schedules) {
  kt_arena *arena = proposal->arena;
  kt_schedule_list fresh = {0};
  kt_map seen = {.arena = arena};
  for (int i = 0; i < schedules->count; i++) {
    kt_schedule *schedule = &schedules->items[i];
    if (kt_has_tried(proposal->history, schedule)) continue;
    if (kt_map_get(&seen, schedule, sizeof *schedule)) continue;
    kt_map_put(&seen, schedule, sizeof *schedule, schedule);
    KT_PUSH(arena, fresh, *schedule);
  }
  const float *scores;
  KT_TRY(kt_cost_model_score(search->model, arena, proposal->history, fresh, &scores));
  scored *order = KT_NEW(arena, scored, fresh.count);
  for (int i = 0; i < fresh.count; i++) {
    order[i] = (scored){.schedule = &fresh.items[i],
                        .score = scores[i] + 0.02 * kt_random_unit(&search->random)};
  }
  qsort(order, (size_t)fresh.count, sizeof *order, compare_scores);
  *schedules = (kt_schedule_list){0};
  for (int i = 0; i < fresh.count; i++) KT_PUSH(arena, *schedules, *order[i].schedule);
  return NULL;
}

/* Where a variant has no leading knobs, no two schedules are alike in this sense. */
static bool has_same_leading_knobs(const kt_schedule *a, const kt_schedule *b) {
  for (int i = 0; a->variant == b->variant && i < a->variant->leading_knobs; i++) {
    if (a->values[i] != b->values[i]) return false;
  }
  return a->variant == b->variant && a->variant->leading_knobs > 0;
}

/* The first `count` that can be proposed, with at most `alike` that share their leading knobs. */
static void take(kt_proposal *proposal, kt_schedule_list from, int count, int alike) {
  int first = proposal->schedules.count;
  for (int i = 0; i < from.count && proposal->schedules.count - first < count; i++) {
    int same = 0;
    for (int j = first; j < proposal->schedules.count; j++) {
      same += has_same_leading_knobs(&from.items[i], &proposal->schedules.items[j]);
    }
    if (same < alike) kt_propose(proposal, &from.items[i]);
  }
}

/* The best of similar spaces and of its family, and then those of the run's other spaces. */
static kt_status transfer(kt_search *search, kt_proposal *proposal, int count) {
  const kt_history *history = proposal->history;
  kt_schedule_list near = {0}, others = {0};
  for (int i = 0; i < history->similar.count; i++) {
    KT_PUSH(proposal->arena, near, history->similar.items[i]);
  }
  for (int i = 0; i < search->histories.count; i++) {
    const kt_history *other = search->histories.items[i];
    kt_schedule schedule;
    if (other == history || !kt_is_searched(other)) continue;
    if (!kt_transfer_schedule(history->space, &other->best, &schedule)) continue;
    if (other->family == history->family) KT_PUSH(proposal->arena, near, schedule);
    KT_PUSH(proposal->arena, others, schedule);
  }
  int before = proposal->schedules.count;
  take(proposal, near, count, count);
  KT_TRY(sort_by_score(search, proposal, &others));
  take(proposal, others, count - (proposal->schedules.count - before), 1);
  return NULL;
}

/* Estimates err most between algorithms, so each that may be the best gets a trial. */
static void try_other_variants(kt_proposal *proposal) {
  const double hopeless = 1.5;
  const kt_history *history = proposal->history;
  for (int i = 0; i < history->space->variants.count && kt_space_has_estimate(history->space);
       i++) {
    const kt_variant *variant = history->space->variants.items[i];
    if (variant == history->default_schedule.variant) continue;
    kt_schedule own = kt_default_of_variant(variant);
    if (kt_estimate(&own) < hopeless * history->default_estimate) kt_propose(proposal, &own);
  }
}

/* The untried schedules of one variant that are worth scoring: near its best, and anywhere. */
static kt_schedule_list population_of(kt_search *search, const kt_proposal *proposal,
                                      const kt_schedule *best) {
  const kt_variant *variant = best->variant;
  const kt_space alone = {.variants = {.items = &variant, .count = 1}};
  kt_schedule_list population = {0};
  for (int i = 0; i < OFFSPRING; i++) {
    kt_schedule step = kt_random_schedule(&alone, &search->random), mixed = *best;
    memcpy(mixed.values, step.values, (size_t)variant->leading_knobs * sizeof *step.values);
    KT_PUSH(proposal->arena, population, kt_legalize_schedule(&mixed) ? mixed : step);
    if (i % 4 == 0) KT_PUSH(proposal->arena, population, kt_mutate(*best, &search->random));
  }
  return population;
}

/* An algorithm's first schedule is seldom its best. One that is behind would get no more trials, so
 * it gets some for as long as it is near, and the nearer it is the longer. One that should win by
 * the estimate goes on getting one: it may have lost only while the core's other thread was busy.
 */
static kt_status revisit_other_variants(kt_search *search, kt_proposal *proposal, int count) {
  const double first_margin = 0.5, trials_to_halve = 3, doubtful_margin = 0.3;
  const kt_history *history = proposal->history;
  for (int i = 0; i < history->space->variants.count; i++) {
    const kt_variant *variant = history->space->variants.items[i];
    const kt_observation *best = NULL;
    int trials = 0;
    for (int j = 0; j < history->observations.count && variant != history->best.variant; j++) {
      const kt_observation *observation = &history->observations.items[j];
      if (observation->schedule.variant != variant) continue;
      trials++;
      if (!best || observation->ratio < best->ratio) best = observation;
    }
    double margin = first_margin * exp2(-trials / trials_to_halve);
    if (!best) continue;
    bool is_near = trials < MOST_REVISITS && best->ratio <= history->best_ratio * (1 + margin);
    bool should_win = kt_space_has_estimate(history->space) &&
                      best->ratio <= history->best_ratio * (1 + doubtful_margin) &&
                      kt_estimate(&best->schedule) < kt_estimate(&history->best);
    if (!is_near && !should_win) continue;
    kt_schedule_list population = population_of(search, proposal, &best->schedule);
    KT_TRY(sort_by_score(search, proposal, &population));
    take(proposal, population, is_near ? count : count > 0, 1);
  }
  return NULL;
}

/* The best so far, with the estimate's choice of all but its leading knobs. */
static void descend_by_estimate(kt_proposal *proposal) {
  const kt_schedule *best = &proposal->history->best;
  if (!kt_space_has_estimate(proposal->history->space)) return;
  kt_schedule descended = kt_descend(*best, best->variant->leading_knobs);
  kt_propose(proposal, &descended);
}

/* Coordinate descent: every other value of each knob, in the model's order. */
static kt_status descend(kt_search *search, kt_proposal *proposal, int count) {
  const kt_schedule *best = &proposal->history->best;
  kt_schedule_list steps = {0};
  for (int knob = 0; knob < best->variant->knob_count; knob++) {
    const kt_knob_values *choices = &best->variant->choices[knob];
    for (int i = 0; i < choices->count; i++) {
      kt_schedule step = *best;
      if (kt_set_knob(&step, knob, kt_values_of(choices)[i])) KT_PUSH(proposal->arena, steps, step);
    }
  }
  KT_TRY(sort_by_score(search, proposal, &steps));
  take(proposal, steps, count, count);
  return NULL;
}

static bool has_tried_leading_knobs(const kt_history *history, const kt_schedule *schedule) {
  for (int i = 0; i < history->observations.count; i++) {
    if (has_same_leading_knobs(&history->observations.items[i].schedule, schedule)) return true;
  }
  return false;
}

/* The leading knobs as one coordinate: the best so far, with untried values for all of them. They
 * share the registers, so changing one alone seldom gains. */
static kt_status change_leading_knobs(kt_search *search, kt_proposal *proposal, int count) {
  const kt_history *history = proposal->history;
  kt_schedule_list steps = {0};
  for (int i = 0; i < history->best_estimated.count + OFFSPRING; i++) {
    kt_schedule step = history->best;
    kt_schedule source = i < history->best_estimated.count
                             ? history->best_estimated.items[i]
                             : kt_random_schedule(history->space, &search->random);
    if (source.variant != step.variant) continue;
    memcpy(step.values, source.values, (size_t)step.variant->leading_knobs * sizeof *step.values);
    if (kt_legalize_schedule(&step) && !has_tried_leading_knobs(history, &step)) {
      KT_PUSH(proposal->arena, steps, step);
    }
  }
  KT_TRY(sort_by_score(search, proposal, &steps));
  take(proposal, steps, count, 1);
  return NULL;
}

static kt_status evolve(kt_search *search, kt_proposal *proposal) {
  kt_arena *arena = proposal->arena;
  kt_random *random = &search->random;
  const kt_history *history = proposal->history;
  kt_schedule_list parents = kt_fastest_observed(arena, history, PARENTS), population = {0};
  for (int i = 0; i < RANDOM_STARTS; i++) {
    KT_PUSH(arena, population, kt_random_schedule(history->space, random));
  }
  for (int i = 0; search->preset->analytic_start && i < history->best_estimated.count; i++) {
    KT_PUSH(arena, population, history->best_estimated.items[i]);
  }
  for (int generation = 0; generation < GENERATIONS && population.count; generation++) {
    int previous = population.count;
    for (int i = 0; i < OFFSPRING; i++) {
      kt_schedule pair[2];
      for (int j = 0; j < 2; j++) {
        pair[j] = parents.count && kt_random_below(random, 2)
                      ? parents.items[kt_random_below(random, parents.count)]
                      : population.items[kt_random_below(random, previous)];
      }
      kt_schedule child = i % 2 ? kt_crossover(pair[0], &pair[1], random) : pair[0];
      KT_PUSH(arena, population, i % 4 == 1 ? child : kt_mutate(child, random));
    }
    KT_TRY(sort_by_score(search, proposal, &population));
    if (generation < GENERATIONS - 1)
      population.count = (int)kt_lesser(population.count, SURVIVORS);
  }
  take(proposal, population, proposal->wanted, 2);
  return NULL;
}

static kt_status propose_guided(kt_search *search, kt_proposal *proposal) {
  const kt_preset *preset = search->preset;
  const kt_history *history = proposal->history;
  int wanted = proposal->wanted;
  bool is_first = !kt_is_searched(history);
  if (preset->learning) KT_TRY(kt_cost_model_train(search->model, search->histories));
  kt_propose_at_random(search, proposal,
                       (int)(preset->exploration * wanted + kt_random_unit(&search->random)));
  if (preset->transfer) KT_TRY(transfer(search, proposal, is_first ? wanted / 3 : wanted / 8));
  if (preset->analytic_start && is_first) {
    try_other_variants(proposal);
    take(proposal, history->best_estimated, wanted / 2, 1);
  }
  if (preset->descent && !is_first) {
    KT_TRY(change_leading_knobs(search, proposal, wanted / 4));
    KT_TRY(descend(search, proposal, history->idle_batches % 2 ? wanted / 2 : wanted / 3));
  }
  if (preset->analytic_start && !is_first) descend_by_estimate(proposal);
  if (!is_first) KT_TRY(revisit_other_variants(search, proposal, wanted / 6));
  if (!is_first) kt_propose_promising(search, proposal, (int)(preset->bayesian * wanted));
  KT_TRY(evolve(search, proposal));
  kt_propose_at_random(search, proposal, wanted);
  return NULL;
}

const kt_strategy kt_guided_strategy = {.name = "guided", .propose = propose_guided};
