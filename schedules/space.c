/* Moving within a space, and finding its best schedules by the estimate. */
#include "schedules/space.h"

#include <math.h>
#include <string.h>

void kt_offer(kt_knob_values *choices, int64_t value) {
  int at = 0;
  while (at < choices->count && choices->values[at] < value) at++;
  if (at < choices->count && choices->values[at] == value) return;
  if (choices->count == KT_MOST_CHOICES || value > INT32_MAX) return;
  for (int i = choices->count++; i > at; i--) choices->values[i] = choices->values[i - 1];
  choices->values[at] = (int)value;
}

bool kt_legalize_schedule(kt_schedule *schedule) {
  return schedule->variant->legalize(schedule->variant->analysis, schedule->values);
}

static kt_schedule first_choices(const kt_variant *variant) {
  kt_schedule schedule = {.variant = variant};
  for (int i = 0; i < variant->knob_count; i++) {
    schedule.values[i] = *kt_values_of(&variant->choices[i]);
  }
  return schedule;
}

bool kt_first_schedule(const kt_variant *variant, kt_schedule *schedule) {
  *schedule = first_choices(variant);
  return kt_legalize_schedule(schedule);
}

bool kt_space_has_estimate(const kt_space *space) {
  return space->variants.items[0]->estimate != NULL;
}

int kt_place_among(const kt_knob_values *choices, int value) {
  int low = 0, high = choices->count - 1;
  while (low < high) {
    int middle = (low + high) / 2;
    if (kt_values_of(choices)[middle] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

bool kt_space_has_knobs(const kt_space *space) {
  return space->variants.count > 1 || space->variants.items[0]->knob_count > 0;
}

bool kt_set_knob(kt_schedule *schedule, int knob, int value) {
  kt_schedule changed = *schedule;
  changed.values[knob] = value;
  if (!kt_legalize_schedule(&changed)) return false;
  *schedule = changed;
  return true;
}

bool kt_schedule_equal(const kt_schedule *a, const kt_schedule *b) {
  return a->variant == b->variant && memcmp(a->values, b->values, sizeof a->values) == 0;
}

double kt_estimate(const kt_schedule *schedule) {
  return schedule->variant->estimate(schedule->variant->analysis, schedule->values);
}

kt_schedule kt_descend(kt_schedule schedule, int kept_knobs) {
  enum { MOST_ROUNDS = 4 };
  const kt_variant *variant = schedule.variant;
  double least = kt_estimate(&schedule), before = INFINITY;
  for (int round = 0; round < MOST_ROUNDS && least < before; round++) {
    before = least;
    for (int knob = kept_knobs; knob < variant->knob_count; knob++) {
      for (int i = 0; i < variant->choices[knob].count; i++) {
        kt_schedule next = schedule;
        if (!kt_set_knob(&next, knob, variant->choices[knob].values[i])) continue;
        double seconds = kt_estimate(&next);
        if (seconds < least) least = seconds, schedule = next;
      }
    }
  }
  return schedule;
}

enum { SHORTLIST = 48 };

/* The best so far, in order. */
typedef struct shortlist {
  int count;
  struct {
    kt_schedule schedule;
    double seconds;
  } entries[SHORTLIST + 1];
} shortlist;

static void add_to_shortlist(shortlist *list, const kt_schedule *schedule) {
  double seconds = kt_estimate(schedule);
  int at = list->count;
  while (at > 0 && list->entries[at - 1].seconds > seconds) at--;
  for (int i = at - 1; i >= 0 && list->entries[i].seconds == seconds; i--) {
    if (kt_schedule_equal(&list->entries[i].schedule, schedule)) return;
  }
  memmove(&list->entries[at + 1], &list->entries[at],
          (size_t)(list->count - at) * sizeof *list->entries);
  list->entries[at].schedule = *schedule, list->entries[at].seconds = seconds;
  list->count += list->count < SHORTLIST;
}

/* Adds every combination of the leading knobs from `knob` on, with the others as in `start`. */
static void add_combinations(kt_schedule start, int knob, shortlist *list) {
  const kt_variant *variant = start.variant;
  if (knob == variant->leading_knobs) {
    if (kt_legalize_schedule(&start)) add_to_shortlist(list, &start);
    return;
  }
  for (int i = 0; i < variant->choices[knob].count; i++) {
    start.values[knob] = variant->choices[knob].values[i];
    add_combinations(start, knob + 1, list);
  }
}

/* The other knobs are set by descent: first from one good point, to judge the leading knobs fairly,
 * and then from each of the best of those. */
static void find_best_estimated(const kt_space *space, shortlist *best) {
  if (!kt_space_has_estimate(space)) {
    best->count = 1;
    kt_first_schedule(space->variants.items[0], &best->entries[0].schedule);
    return;
  }
  best->count = 0;
  for (int v = 0; v < space->variants.count; v++) {
    const kt_variant *variant = space->variants.items[v];
    if (variant->needs_trial && space->variants.count > 1) continue;
    int leading = variant->leading_knobs;
    shortlist starts = {0};
    add_combinations(first_choices(variant), 0, &starts);
    add_combinations(kt_descend(starts.entries[0].schedule, leading), 0, &starts);
    for (int i = 0; i < starts.count; i++) {
      kt_schedule descended = kt_descend(starts.entries[i].schedule, leading);
      add_to_shortlist(best, &descended);
    }
  }
}

kt_schedule kt_default_schedule(const kt_space *space) {
  shortlist best;
  find_best_estimated(space, &best);
  return best.entries[0].schedule;
}

kt_schedule kt_default_of_variant(const kt_variant *variant) {
  return kt_default_schedule(&(kt_space){.variants = {.items = &variant, .count = 1}});
}

kt_schedule_list kt_best_estimated(kt_arena *arena, const kt_space *space, int count) {
  shortlist best;
  find_best_estimated(space, &best);
  kt_schedule_list list = {0};
  for (int i = 0; i < best.count && i < count; i++) {
    KT_PUSH(arena, list, best.entries[i].schedule);
  }
  return list;
}

static bool have_same_knobs(const kt_variant *a, const kt_variant *b) {
  if (strcmp(a->name, b->name) != 0 || a->knob_count != b->knob_count) return false;
  for (int i = 0; a->knobs != b->knobs && i < a->knob_count; i++) {
    if (strcmp(a->knobs[i].name, b->knobs[i].name) != 0) return false;
  }
  return true;
}

bool kt_transfer_schedule(const kt_space *space, const kt_schedule *other, kt_schedule *schedule) {
  for (int i = 0; i < space->variants.count; i++) {
    if (!have_same_knobs(space->variants.items[i], other->variant)) continue;
    *schedule = *other;
    schedule->variant = space->variants.items[i];
    return kt_legalize_schedule(schedule);
  }
  return false;
}

kt_schedule kt_random_schedule(const kt_space *space, kt_random *random) {
  enum { ATTEMPTS = 64 };
  const kt_variant *variant = space->variants.items[kt_random_below(random, space->variants.count)];
  kt_schedule schedule = {.variant = variant};
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    for (int i = 0; i < variant->knob_count; i++) {
      const kt_knob_values *choices = &variant->choices[i];
      schedule.values[i] = kt_values_of(choices)[kt_random_below(random, choices->count)];
    }
    if (kt_legalize_schedule(&schedule)) return schedule;
  }
  kt_first_schedule(variant, &schedule);
  return schedule;
}

kt_status kt_lower(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                   const struct kt_routine **routine) {
  return schedule->variant->build(arena, space, schedule, routine);
}
