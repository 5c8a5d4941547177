/* Templates, and the space of schedules that they give a workload.
 *
 * A schedule's text is the template's name and its knobs, such as
 * "contraction rows=6 vectors=4 order=weights". Logs store it, so a knob's name and meaning never
 * change within a template's version. */
#ifndef KT_SCHEDULES_SCHEDULE_H
#define KT_SCHEDULES_SCHEDULE_H

#include "schedules/nest.h"
#include "schedules/space.h"

/* Each template that applies to a nest becomes a kt_variant of its space; schedules/space.h gives
 * the contracts of the members that they share. The analysis is what the template has worked out
 * about the nest, in a type of its own. Threads share it, so nothing but `analyze` may change it or
 * add to the nest's pool. */
typedef struct kt_template {
  const char *name; /* unique among the templates of a back end */
  int version;
  const kt_knob *knobs;
  int knob_count;
  int leading_knobs; /* the default is sought over every combination of the first few knobs */

  /* NULL if the template does not apply. Otherwise fills `choices`, one zeroed entry a knob, such
   * that the first choices of all knobs together can be legalised. */
  const void *(*analyze)(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices);

  /* Whatever it accepts builds a right answer, in bounded time: records are not trusted. */
  bool (*legalize)(const void *analysis, int *values);

  double (*estimate)(const void *analysis, const int *values);
  void (*features)(const void *analysis, const int *values, float *features); /* may be NULL */

  /* Adds kernels to a routine that has the nest's buffers. It may pack those that can be. */
  void (*build)(kt_builder *b, const void *analysis, const int *values);

  /* For a template that is another algorithm: its operations, and the bytes that it reads beyond
   * the workload's operands. Otherwise NULL. */
  kt_effort (*effort)(const void *analysis, const int *values);

  /* For a template that calls a block's members: gives them the register tiles of `alone`, which
   * has a schedule for each on its own, or zeros. The values need legalising. Otherwise NULL. */
  void (*inherit)(const void *analysis, const kt_schedule *alone, int *values);

  /* For a block's template that runs its last member by another, with the rest folded in: that
   * template, whose knobs it has. Otherwise NULL. */
  const struct kt_template *extends;

  /* How it packs the first weight that it does pack, so that several schedules can share one copy.
   * NULL if it packs none, or does not serve ranges. */
  kt_packing (*packing)(const void *analysis, const int *values);

  /* Whether it stores each element of the output once, and nothing else there. NULL: it may not. */
  bool (*stores_once)(const void *analysis, const int *values);

  bool serves_doubles; /* it keeps every float in a local, so its code is right in float64 too */
  bool serves_ranges;  /* its loops follow a nest's limits */

  /* An input takes part in outputs that the formula keeps it from, and cancels there only up to
   * rounding. A strict problem has no such schedules. */
  bool mixes_inputs;

  /* It is never a default. Strict runs and others then time candidates against the same one, and
   * go on sharing their records. */
  bool needs_trial;

  bool serves_blocks; /* and nothing else */
} kt_template;

/* Every schedule of a problem. */
kt_status kt_space_create(kt_arena *arena, const kt_problem *problem, const kt_space **space);

/* NULL if the template does not apply. */
const kt_variant *kt_variant_of(const kt_space *space, const kt_template *template);

/* The time that the best algorithm of the space would take if it were held back only by a device's
 * arithmetic, or only by the bytes that have to reach its cores: the weights, and the activations
 * for which the cores' own caches have no room. */
double kt_roofline_seconds(const kt_space *space, const kt_peak *peak);

/* A schedule of that algorithm. The estimate, whose rates are a typical core's, may prefer another.
 * False if it is the workload's own formula. */
bool kt_roofline_schedule(const kt_space *space, const kt_peak *peak, kt_schedule *schedule);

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

/* For a problem whose template was released without knobs: the one schedule that it had then, with
 * every added knob absent. No earlier log has a record of it. False for any other problem. */
bool kt_knobless_schedule(const kt_space *space, kt_schedule *schedule);

/* Whether this version can read a stored schedule, for whatever problem. */
bool kt_is_readable_schedule(kt_backend backend, const char *text, int version);

/* Whether a stored schedule names a template that mixes inputs. */
bool kt_mixes_inputs(kt_backend backend, const char *text);

/* Whether a GPU's schedules may round the factors of float products to 10 bits of mantissa: if the
 * user allows TF32, or where a float16 workload dequantises its weights. */
bool kt_may_round_factors(const kt_problem *problem);

/* For kt_template's `stores_once`, where every schedule does. */
bool kt_always_stores_once(const void *analysis, const int *values);

/* Whether the output may take an operand's memory: each of its elements is read only for the
 * output's element in the same place. */
bool kt_can_overwrite(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                      int operand);

/* The greatest divisor of `extent` that is at most `limit`, and at least 1. */
int kt_divisor_up_to(int64_t extent, int64_t limit);

/* The templates of a back end, ending in NULL. */
const kt_template *const *kt_templates_of(kt_backend backend);

#endif
