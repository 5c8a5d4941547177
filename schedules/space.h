/* A search space: knobs, their values, and the few functions that a search needs of them.
 *
 * This is all that tuner/search and tuner/model know of what they tune. schedules/schedule.h makes
 * the space of a workload from templates; any other source fills in the same structs. */
#ifndef KT_SCHEDULES_SPACE_H
#define KT_SCHEDULES_SPACE_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/numbers.h"

enum { KT_MOST_KNOBS = 48, KT_MOST_CHOICES = 48, KT_MOST_FEATURES = 8 };

/* A knob that is added to a released template has `is_added` set, and an `absent` value that builds
 * what the template built before and that `legalize` leaves alone. The text leaves the knob out
 * while it has that value, so every earlier schedule keeps its text, and with it its records. */
typedef struct kt_knob {
  const char *name;
  const char *const *words; /* names of the values 0, 1, ..., then NULL; NULL for a number */
  int absent;               /* its value in a record that does not name it */
  bool is_added;
} kt_knob;

/* The values worth trying for a knob; numbers rise. */
typedef struct kt_knob_values {
  int count;
  int values[KT_MOST_CHOICES];
  const int
      *many; /* takes the place of those where there are more; no template's knob has so many */
} kt_knob_values;

static inline const int *kt_values_of(const kt_knob_values *choices) {
  return choices->many ? choices->many : choices->values;
}

/* The position of the first that is at least `value`, or else of the last. */
int kt_place_among(const kt_knob_values *choices, int value);

/* Adds `value` in its place, unless it is there already or there is no room. */
void kt_offer(kt_knob_values *choices, int64_t value);

typedef struct kt_space kt_space;
typedef struct kt_schedule kt_schedule;
struct kt_routine;

/* One algorithm of a space, with its own knobs. Threads share it. In its functions, `values` has
 * one for each knob, and is legal unless the function is `legalize`. */
typedef struct kt_variant {
  const char *name; /* unique in its space */
  const kt_knob *knobs;
  int knob_count;
  int leading_knobs; /* the first few depend on each other, and so are chosen together; may be 0 */
  bool needs_trial;  /* only a measurement chooses it over another; never the estimate */
  kt_knob_values choices[KT_MOST_KNOBS]; /* the first of each, together, can be legalised */
  const void *analysis;                  /* the source's own data, for the functions */

  /* Gets any values from 0 to INT32_MAX (for a named knob, any of its own), and moves them to the
   * one spelling of the nearest legal schedule, which a second call leaves alone. False if there is
   * none, so a space with constraints may simply test them. */
  bool (*legalize)(const void *analysis, int *values);

  /* Seconds, by an analytic model, in about a microsecond. Optional, for all of a space or none. */
  double (*estimate)(const void *analysis, const int *values);

  /* Sets up to KT_MOST_FEATURES numbers that tell the cost model more than the knobs do one by one.
   * Optional. The first is by convention the number of values that a thread holds in registers. */
  void (*features)(const void *analysis, const int *values, float *features);

  /* Called through kt_lower. A space that is only searched needs none. */
  kt_status (*build)(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                     const struct kt_routine **routine);

  const struct kt_template *template; /* that it was made from, if any */
} kt_variant;

struct kt_space {
  KT_LIST(const kt_variant *) variants; /* at least one */

  /* What lets one cost model tell this space from others of the same source. */
  double flops; /* 0 if unknown */
  int feature_count;
  float features[KT_MOST_FEATURES];

  /* Of a workload's space alone. */
  const struct kt_nest *nest;
  bool is_restricted; /* the problem is strict, and that has cost it a template */
};

/* A point of a space. Always legal. Values past the variant's knobs are 0. */
struct kt_schedule {
  const kt_variant *variant;
  int values[KT_MOST_KNOBS];
};

typedef KT_LIST(kt_schedule) kt_schedule_list;

bool kt_space_has_knobs(const kt_space *space);
bool kt_space_has_estimate(const kt_space *space);

/* Makes any values legal, as `legalize` does. If that fails, they are no schedule. */
bool kt_legalize_schedule(kt_schedule *schedule);

/* The first choice of every knob, legalised. False if the variant has no such schedule. */
bool kt_first_schedule(const kt_variant *variant, kt_schedule *schedule);

/* The analytic model's pick, or without one the first variant's first schedule. */
kt_schedule kt_default_schedule(const kt_space *space);
kt_schedule kt_default_of_variant(const kt_variant *variant);

/* The default, and then the best by the estimate that differ in their leading knobs: up to `count`
 * in all. */
kt_schedule_list kt_best_estimated(kt_arena *arena, const kt_space *space, int count);

/* The nearest schedule in `space` to one of another space, by a variant of the same name and knobs.
 * False if there is none. */
bool kt_transfer_schedule(const kt_space *space, const kt_schedule *other, kt_schedule *schedule);

kt_schedule kt_random_schedule(const kt_space *space, kt_random *random);

/* Sets a knob and legalises the rest. False, leaving `schedule` alone, if that fails. */
bool kt_set_knob(kt_schedule *schedule, int knob, int value);

bool kt_schedule_equal(const kt_schedule *a, const kt_schedule *b);

/* These two need a space that has an estimate. kt_descend changes one knob at a time while the
 * estimate falls, leaving the first `kept_knobs` alone. */
double kt_estimate(const kt_schedule *schedule);
kt_schedule kt_descend(kt_schedule schedule, int kept_knobs);

/* Builds and verifies the routine, in a new pool in `arena`. Threads may lower at once. */
kt_status kt_lower(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                   const struct kt_routine **routine);

#endif
