/* What all strategies do with schedules. */
#include <math.h>
#include <stdlib.h>

#include "tuner/search/search.h"

bool kt_propose(kt_proposal *proposal, const kt_schedule *schedule) {
  if (proposal->schedules.count >= proposal->wanted) return false;
  if (kt_task_has_tried(proposal->task, schedule)) return false;
  if (kt_schedule_equal(schedule, &proposal->task->leaders.items[0])) return false;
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
    kt_schedule schedule = kt_random_schedule(proposal->task->instance->space, &search->random);
    bool is_new = kt_propose(proposal, &schedule);
    count -= is_new, misses += !is_new;
  }
}

static int compare_attempts(const void *first, const void *second) {
  const kt_attempt *a = first, *b = second;
  return (a->ratio > b->ratio) - (a->ratio < b->ratio);
}

kt_schedule_list kt_fastest_attempts(kt_arena *arena, const kt_task *task, int count) {
  size_t all = (size_t)task->attempts.count;
  kt_attempt *sorted = kt_duplicate(arena, task->attempts.items, all * sizeof *sorted);
  qsort(sorted, all, sizeof *sorted, compare_attempts);
  kt_schedule_list fastest = {0};
  for (size_t i = 0; i < all && fastest.count < count && isfinite(sorted[i].ratio); i++) {
    KT_PUSH(arena, fastest, sorted[i].schedule);
  }
  return fastest;
}

int kt_choice_of(const kt_schedule *schedule, int knob) {
  const kt_knob_values *choices = &schedule->variant->choices[knob];
  int value = schedule->values[knob], nearest = 0;
  for (int i = 1; i < choices->count; i++) {
    if (abs(choices->values[i] - value) < abs(choices->values[nearest] - value)) nearest = i;
  }
  return nearest;
}

kt_schedule kt_mutate(kt_schedule schedule, kt_random *random) {
  enum { MOST_TRIES = 16 };
  const kt_variant *variant = schedule.variant;
  int changes = variant->template->knob_count ? 1 + kt_random_below(random, 2) : 0;
  for (int tries = 0; changes > 0 && tries < MOST_TRIES; tries++) {
    int knob = kt_random_below(random, variant->template->knob_count);
    const kt_knob_values *choices = &variant->choices[knob];
    int choice = kt_choice_of(&schedule, knob) + kt_random_below(random, 5) - 2;
    if (choice < 0 || choice >= choices->count || kt_random_below(random, 3) == 0) {
      choice = kt_random_below(random, choices->count);
    }
    kt_schedule before = schedule;
    kt_set_knob(&schedule, knob, choices->values[choice]);
    changes -= !kt_schedule_equal(&before, &schedule);
  }
  return schedule;
}

kt_schedule kt_cross(kt_schedule a, const kt_schedule *b, kt_random *random) {
  if (a.variant != b->variant || !a.variant->template->knob_count) return a;
  kt_schedule child = a;
  for (int knob = 0; knob < a.variant->template->knob_count; knob++) {
    if (kt_random_below(random, 2)) child.values[knob] = b->values[knob];
  }
  return kt_set_knob(&child, 0, child.values[0]) ? child : a;
}
