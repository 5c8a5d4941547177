/* Schedules: a template and a value for each of its knobs.
 *
 * A schedule's text is the template's name and its knobs, such as
 * "contraction rows=6 vectors=4 order=weights". Logs store it, so a knob's name and meaning never
 * change within a template's version. */
#ifndef KT_SCHEDULES_SCHEDULE_H
#define KT_SCHEDULES_SCHEDULE_H

#include "schedules/nest.h"

enum { KT_MOST_KNOBS = 20, KT_MOST_CHOICES = 48 };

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
} kt_knob_values;

/* A study is what a template has worked out about a nest, in a type of its own. Threads share it,
 * so nothing but `study` may change it or add to the nest's pool. `values` has one for each knob.
 */
typedef struct kt_template {
  const char *name; /* unique among the templates of a back end */
  int version;
  const kt_knob *knobs;
  int knob_count;
  int leading_knobs; /* the default is sought over every combination of the first few knobs */

  /* NULL if the template does not apply. Otherwise fills `choices`, one zeroed entry a knob, such
   * that the first choices of all knobs together can be fitted. */
  const void *(*analyze)(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices);

  /* Gets any values from 0 to INT32_MAX (for a named knob, any of its own), and moves them to the
   * one spelling of the nearest legal schedule, which fitting again leaves alone. False if there is
   * none. Whatever it accepts builds a right answer, in bounded time: records are not trusted. */
  bool (*legalize)(const void *analysis, int *values);

  /* Seconds, by the analytic model. It should take about a microsecond. */
  double (*estimate)(const void *analysis, const int *values);

  /* Adds kernels to a routine that has the nest's buffers. It may pack those that can be. */
  void (*build)(kt_builder *b, const void *analysis, const int *values);

  /* For a template that is another algorithm: its operations, and the bytes that it reads beyond
   * the workload's operands. Otherwise NULL. */
  kt_effort (*effort)(const void *analysis, const int *values);

  /* An input takes part in outputs that the formula keeps it from, and cancels there only up to
   * rounding. A strict problem has no such schedules. */
  bool mixes_inputs;
} kt_template;

/* A template as it applies to one problem. */
typedef struct kt_variant {
  const kt_template *template;
  const void *analysis;
  kt_knob_values choices[KT_MOST_KNOBS];
} kt_variant;

/* Every schedule of a problem. */
typedef struct kt_space {
  const kt_nest *nest;
  KT_LIST(const kt_variant *) variants; /* at least one */
  bool is_restricted;                   /* the problem is strict, and that has cost it a template */
} kt_space;

/* Always legal. Values past the template's knobs are 0. */
typedef struct kt_schedule {
  const kt_variant *variant;
  int values[KT_MOST_KNOBS];
} kt_schedule;

typedef KT_LIST(kt_schedule) kt_schedule_list;

kt_status kt_space_create(kt_arena *arena, const kt_problem *problem, const kt_space **space);

bool kt_space_has_knobs(const kt_space *space);

/* The analytic model's pick, which depends on the problem alone. */
kt_schedule kt_default_schedule(const kt_space *space);

/* Up to `count` of its favourites that differ in their leading knobs; the first is the default. */
kt_schedule_list kt_best_estimated(kt_arena *arena, const kt_space *space, int count);

/* The time that the best algorithm of the space would take if it were held back only by a device's
 * arithmetic, or only by the bytes that have to reach its cores: the weights, and the activations
 * for which the cores' own caches have no room. */
double kt_roofline_seconds(const kt_space *space, const kt_peak *peak);

/* The nearest schedule in `space` to one of another space. False if there is none. */
bool kt_transfer_schedule(const kt_space *space, const kt_schedule *other, kt_schedule *schedule);

kt_schedule kt_random_schedule(const kt_space *space, kt_random *random);

/* Sets a knob and refits the rest. False, leaving `schedule` alone, if that is not legal. */
bool kt_set_knob(kt_schedule *schedule, int knob, int value);

/* Changes one knob at a time while the estimate falls, leaving the first `kept_knobs` alone. */
kt_schedule kt_descend(kt_schedule schedule, int kept_knobs);

bool kt_schedule_equal(const kt_schedule *a, const kt_schedule *b);
double kt_estimate(const kt_schedule *schedule);

/* Builds and verifies the routine, in a new pool in `arena`. Threads may lower at once. */
kt_status kt_lower(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                   const kt_routine **routine);

const char *kt_schedule_text(kt_arena *arena, const kt_schedule *schedule);

/* How a stored schedule suits a space. */
typedef enum kt_reading {
  KT_AS_WRITTEN,
  KT_LEGALIZED,      /* its knobs had to be moved */
  KT_NOT_APPLICABLE, /* its template or its knobs do not suit the problem */
  KT_UNREADABLE,     /* it is malformed, or from another version of its template */
} kt_reading;

/* Sets `*schedule` in the first two cases. */
kt_reading kt_read_schedule(const kt_space *space, const char *text, int version,
                            kt_schedule *schedule);

/* Whether this version can read a stored schedule, for whatever problem. */
bool kt_is_readable_schedule(kt_backend backend, const char *text, int version);

/* Whether a stored schedule names a template that mixes inputs. */
bool kt_mixes_inputs(kt_backend backend, const char *text);

/* For templates. Adds `value` in its place, unless it is there already or there is no room. */
void kt_offer(kt_knob_values *choices, int64_t value);

/* The greatest divisor of `extent` that is at most `limit`, and at least 1. */
int kt_divisor_up_to(int64_t extent, int64_t limit);

/* The templates of a back end, ending in NULL. */
const kt_template *const *kt_templates_of(kt_backend backend);

#endif
