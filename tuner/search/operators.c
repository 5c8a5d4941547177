/* What the strategies share: filling a proposal, mutation and crossover. */
#include <stdlib.h>

#include "tuner/search/search.h"

bool kt_propose(kt_proposal *proposal, const kt_schedule *schedule) {
  if (proposal->schedules.count >= proposal->wanted) return false;
  if (kt_has_tried(proposal->history, schedule)) return false;
  if (kt_schedule_equal(schedule, &proposal->history->default_schedule)) return false;
  for (int i = 0; i < proposal->schedules.count; i++) {
    if (kt_schedule_equal(schedule, &proposal->schedules.items[i])) return false;
  }
  KT_PUSH(proposal->arena, proposal->schedules, *schedule);
  return true;
}

void kt_propose_at_random(kt_search *search, kt_proposal *proposal, int count) {
  enum { MOST_MISSES = 2000 };
  count = (int)kt_lesser(count, proposal->wanted - proposal->schedules.count);
  for (int misses = 0; count > 0 && misses < MOST_MISSES;) {
    kt_schedule schedule = kt_random_schedule(proposal->history->space, &search->random);
    bool is_new = kt_propose(proposal, &schedule);
    count -= is_new, misses += !is_new;
  }
}

/* The position among a knob's choices of the one nearest to its value. */
static int nearest_choice(const kt_schedule *schedule, int knob) {
  const kt_knob_values *choices = &schedule->variant->choices[knob];
  const int *values = kt_values_of(choices);
  int value = schedule->values[knob], above = kt_place_among(choices, value);
  return above - (above > 0 && abs(values[above - 1] - value) <= abs(values[above] - value));
}

kt_schedule kt_mutate(kt_schedule schedule, kt_random *random) {
  enum { MOST_TRIES = 16 };
  const kt_variant *variant = schedule.variant;
  int changes = variant->knob_count ? 1 + kt_random_below(random, 2) : 0;
  for (int tries = 0; changes > 0 && tries < MOST_TRIES; tries++) {
    int knob = kt_random_below(random, variant->knob_count);
    const kt_knob_values *choices = &variant->choices[knob];
    int choice = nearest_choice(&schedule, knob) + kt_random_below(random, 5) - 2;
    if (choice < 0 || choice >= choices->count || kt_random_below(random, 3) == 0) {
      choice = kt_random_below(random, choices->count);
    }
    kt_schedule before = schedule;
    kt_set_knob(&schedule, knob, kt_values_of(choices)[choice]);
    changes -= !kt_schedule_equal(&before, &schedule);
  }
  return schedule;
}

kt_schedule kt_crossover(kt_schedule a, const kt_schedule *b, kt_random *random) {
  if (a.variant != b->variant || !a.variant->knob_count) return a;
  kt_schedule child = a;
  for (int knob = 0; knob < a.variant->knob_count; knob++) {
    if (kt_random_below(random, 2)) child.values[knob] = b->values[knob];
  }
  return kt_legalize_schedule(&child) ? child : a;
}
