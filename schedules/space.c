/* Spaces of schedules: making one, moving within it, and lowering a point of it. */
#include <math.h>
#include <string.h>

#include "schedules/schedule.h"

void kt_offer(kt_knob_values *choices, int64_t value) {
  int at = 0;
  while (at < choices->count && choices->values[at] < value) at++;
  if (at < choices->count && choices->values[at] == value) return;
  if (choices->count == KT_MOST_CHOICES || value > INT32_MAX) return;
  for (int i = choices->count++; i > at; i--) choices->values[i] = choices->values[i - 1];
  choices->values[at] = (int)value;
}

int kt_divisor_up_to(int64_t extent, int64_t limit) {
  int64_t best = 1;
  for (int64_t small = 1; small * small <= extent && small <= limit; small++) {
    if (extent % small) continue;
    if (extent / small <= limit) return (int)(extent / small);
    best = small;
  }
  return (int)best;
}

static bool legalize(kt_schedule *schedule) {
  return schedule->variant->template->legalize(schedule->variant->analysis, schedule->values);
}

static kt_schedule first_choices(const kt_variant *variant) {
  kt_schedule schedule = {.variant = variant};
  for (int i = 0; i < variant->template->knob_count; i++) {
    schedule.values[i] = variant->choices[i].values[0];
  }
  return schedule;
}

kt_status kt_space_create(kt_arena *arena, const kt_problem *problem, const kt_space **space) {
  kt_space *made = KT_NEW(arena, kt_space, 1);
  made->nest = kt_nest_derive(arena, problem);
  kt_backend backend = problem->target->device.backend;
  for (const kt_template *const *template = kt_templates_of(backend); *template; template ++) {
    kt_variant variant = {.template = *template};
    variant.analysis = (*template)->analyze(arena, made->nest, variant.choices);
    if (!variant.analysis) continue;
    kt_schedule first = first_choices(&variant);
    if (!legalize(&first)) continue;
    if (problem->is_strict && (*template)->mixes_inputs) {
      made->is_restricted = true;
    } else {
      KT_PUSH(arena, made->variants, kt_duplicate(arena, &variant, sizeof variant));
    }
  }
  *space = made;
  if (made->variants.count) return NULL;
  return kt_fail(KT_UNSUPPORTED, "there is no %s schedule for %s", kt_backend_name(backend),
                 problem->workload->label);
}

bool kt_mixes_inputs(kt_backend backend, const char *text) {
  text += strspn(text, " ");
  size_t length = strcspn(text, " ");
  for (const kt_template *const *template = kt_templates_of(backend); *template; template ++) {
    const char *name = (*template)->name;
    if (strlen(name) == length && memcmp(name, text, length) == 0) return (*template)->mixes_inputs;
  }
  return false;
}

bool kt_space_has_knobs(const kt_space *space) {
  return space->variants.count > 1 || space->variants.items[0]->template->knob_count > 0;
}

bool kt_set_knob(kt_schedule *schedule, int knob, int value) {
  kt_schedule changed = *schedule;
  changed.values[knob] = value;
  if (!legalize(&changed)) return false;
  *schedule = changed;
  return true;
}

bool kt_schedule_equal(const kt_schedule *a, const kt_schedule *b) {
  return a->variant == b->variant && memcmp(a->values, b->values, sizeof a->values) == 0;
}

double kt_estimate(const kt_schedule *schedule) {
  return schedule->variant->template->estimate(schedule->variant->analysis, schedule->values);
}

kt_schedule kt_descend(kt_schedule schedule, int kept_knobs) {
  enum { MOST_ROUNDS = 4 };
  const kt_variant *variant = schedule.variant;
  double least = kt_estimate(&schedule), before = INFINITY;
  for (int round = 0; round < MOST_ROUNDS && least < before; round++) {
    before = least;
    for (int knob = kept_knobs; knob < variant->template->knob_count; knob++) {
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

static void nominate(shortlist *list, const kt_schedule *schedule) {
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

/* Nominates every combination of the leading knobs from `knob` on, with the others as in `start`.
 */
static void seek(kt_schedule start, int knob, shortlist *list) {
  const kt_variant *variant = start.variant;
  if (knob == variant->template->leading_knobs) {
    if (legalize(&start)) nominate(list, &start);
    return;
  }
  for (int i = 0; i < variant->choices[knob].count; i++) {
    start.values[knob] = variant->choices[knob].values[i];
    seek(start, knob + 1, list);
  }
}

/* The other knobs are set by descent: first from one good point, to judge the leading knobs fairly,
 * and then from each of the best of those. */
static void find_leaders(const kt_space *space, shortlist *leaders) {
  leaders->count = 0;
  for (int v = 0; v < space->variants.count; v++) {
    const kt_variant *variant = space->variants.items[v];
    int leading = variant->template->leading_knobs;
    shortlist starts = {0};
    seek(first_choices(variant), 0, &starts);
    seek(kt_descend(starts.entries[0].schedule, leading), 0, &starts);
    for (int i = 0; i < starts.count; i++) {
      kt_schedule descended = kt_descend(starts.entries[i].schedule, leading);
      nominate(leaders, &descended);
    }
  }
}

kt_schedule kt_default_schedule(const kt_space *space) {
  shortlist leaders;
  find_leaders(space, &leaders);
  return leaders.entries[0].schedule;
}

kt_schedule_list kt_best_estimated(kt_arena *arena, const kt_space *space, int count) {
  shortlist leaders;
  find_leaders(space, &leaders);
  kt_schedule_list list = {0};
  for (int i = 0; i < leaders.count && i < count; i++) {
    KT_PUSH(arena, list, leaders.entries[i].schedule);
  }
  return list;
}

bool kt_transfer_schedule(const kt_space *space, const kt_schedule *other, kt_schedule *schedule) {
  for (int i = 0; i < space->variants.count; i++) {
    if (space->variants.items[i]->template != other->variant->template) continue;
    *schedule = *other;
    schedule->variant = space->variants.items[i];
    return legalize(schedule);
  }
  return false;
}

kt_schedule kt_random_schedule(const kt_space *space, kt_random *random) {
  enum { ATTEMPTS = 64 };
  const kt_variant *variant = space->variants.items[kt_random_below(random, space->variants.count)];
  kt_schedule schedule = {.variant = variant};
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    for (int i = 0; i < variant->template->knob_count; i++) {
      const kt_knob_values *choices = &variant->choices[i];
      schedule.values[i] = choices->values[kt_random_below(random, choices->count)];
    }
    if (legalize(&schedule)) return schedule;
  }
  schedule = first_choices(variant);
  legalize(&schedule);
  return schedule;
}

kt_status kt_lower(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                   const kt_routine **routine) {
  kt_builder *b = kt_builder_create(kt_pool_create(arena));
  kt_nest_add_buffers(b, space->nest);
  schedule->variant->template->build(b, schedule->variant->analysis, schedule->values);
  *routine = b->routine;
  return kt_verify_routine(b->routine);
}
