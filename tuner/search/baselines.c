/* Random, grid and genetic search, for comparison, and the table of strategies. */
#include <string.h>

#include "tuner/search/search.h"

static kt_status propose_random(kt_search *search, kt_proposal *proposal) {
  kt_propose_at_random(search, proposal, proposal->wanted);
  return NULL;
}

/* Point number `position` of the grid, on which the variants alternate and the first knob moves
 * fastest. False if it is past the end of its variant's part, or not legal. */
static bool point_of_grid(const kt_space *space, int64_t position, kt_schedule *point) {
  const kt_variant *variant = space->variants.items[position % space->variants.count];
  position /= space->variants.count;
  *point = (kt_schedule){.variant = variant};
  for (int knob = 0; knob < variant->knob_count; knob++) {
    point->values[knob] =
        kt_values_of(&variant->choices[knob])[position % variant->choices[knob].count];
    position /= variant->choices[knob].count;
  }
  return position == 0 && kt_legalize_schedule(point);
}

static kt_status propose_grid(kt_search *search, kt_proposal *proposal) {
  enum { MOST_MISSES = 2000000 };
  (void)search;
  kt_history *history = proposal->history;
  for (int misses = 0; proposal->schedules.count < proposal->wanted && misses < MOST_MISSES;) {
    kt_schedule point;
    misses += !point_of_grid(history->space, history->grid_position++, &point) ||
              !kt_propose(proposal, &point);
  }
  return NULL;
}

static kt_status propose_genetic(kt_search *search, kt_proposal *proposal) {
  enum { FIRST_GENERATION = 24, ELITE = 8, MOST_CHILDREN = 1000 };
  kt_random *random = &search->random;
  kt_schedule_list elite = kt_fastest_observed(proposal->arena, proposal->history, ELITE);
  bool has_parents = elite.count && proposal->history->observations.count >= FIRST_GENERATION;
  for (int i = 0; has_parents && i < MOST_CHILDREN && proposal->schedules.count < proposal->wanted;
       i++) {
    kt_schedule first = elite.items[kt_random_below(random, elite.count)];
    const kt_schedule *second = &elite.items[kt_random_below(random, elite.count)];
    kt_schedule child = kt_mutate(kt_crossover(first, second, random), random);
    kt_propose(proposal, &child);
  }
  return propose_random(search, proposal);
}

kt_status kt_find_strategy(const char *name, const kt_strategy **strategy) {
  static const kt_strategy random = {.name = "random", .propose = propose_random},
                           grid = {.name = "grid", .propose = propose_grid},
                           genetic = {.name = "genetic", .propose = propose_genetic};
  static const kt_strategy *const strategies[] = {&kt_guided_strategy, &kt_bayesian_strategy,
                                                  &random, &grid, &genetic};
  for (int i = 0; i < KT_COUNT(strategies); i++) {
    *strategy = strategies[i];
    if (strcmp(name, strategies[i]->name) == 0) return NULL;
  }
  return kt_fail(KT_NOT_FOUND,
                 "there is no search '%s'; use guided, bayesian, random, grid or genetic", name);
}
