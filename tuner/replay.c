/* A parameter that has several values is a knob, and a configuration is legal if it has a result.
 */
#include "tuner/replay.h"

#include <math.h>

#include "base/clock.h"
#include "tuner/search/search.h"

typedef struct measured_space {
  const kt_results *results;
  int parameters[KT_MOST_KNOBS];      /* of each knob */
  bool is_by_position[KT_MOST_KNOBS]; /* its values are not all integers that a knob can hold */
  kt_knob knobs[KT_MOST_KNOBS];
  kt_variant variant;
  kt_map by_values;
} measured_space;

static const kt_result *result_at(const measured_space *s, const int *values) {
  return kt_map_get(&s->by_values, values, KT_MOST_KNOBS * sizeof *values);
}

static bool is_measured(const void *space, int *values) { // NOLINT(readability-non-const-parameter)
  return result_at(space, values);
}

static int knob_value(const measured_space *s, int knob, int position) {
  const kt_parameter *parameter = &s->results->parameters.items[s->parameters[knob]];
  return s->is_by_position[knob] ? position : (int)parameter->values.items[position].integer;
}

static kt_status add_knob(measured_space *s, int number) {
  const kt_parameter *parameter = &s->results->parameters.items[number];
  if (s->variant.knob_count == KT_MOST_KNOBS || parameter->values.count > KT_MOST_CHOICES) {
    return kt_fail(
        KT_UNSUPPORTED,
        "'%s' is past the search's limit of %d parameters that vary, with %d values each; fix it",
        parameter->name, KT_MOST_KNOBS, KT_MOST_CHOICES);
  }
  int knob = s->variant.knob_count++;
  s->parameters[knob] = number, s->knobs[knob].name = parameter->name;
  for (int i = 0; i < parameter->values.count; i++) {
    kt_datum value = parameter->values.items[i];
    s->is_by_position[knob] |=
        value.kind != KT_INTEGER_DATUM || value.integer < 0 || value.integer > INT32_MAX;
  }
  for (int i = 0; i < parameter->values.count; i++)
    kt_offer(&s->variant.choices[knob], knob_value(s, knob, i));
  return NULL;
}

static kt_schedule schedule_of(const measured_space *s, const kt_result *result) {
  kt_schedule schedule = {.variant = &s->variant};
  for (int knob = 0; knob < s->variant.knob_count; knob++)
    schedule.values[knob] = knob_value(s, knob, result->choices[s->parameters[knob]]);
  return schedule;
}

static kt_status fill_space(kt_arena *arena, const kt_results *results, measured_space *s) {
  *s = (measured_space){.results = results, .by_values = {.arena = arena}};
  s->variant =
      (kt_variant){.name = "measured", .knobs = s->knobs, .analysis = s, .legalize = is_measured};
  for (int i = 0; i < results->parameters.count; i++) {
    if (results->parameters.items[i].values.count > 1) KT_TRY(add_knob(s, i));
  }
  for (int i = 0; i < results->all.count; i++) {
    kt_schedule schedule = schedule_of(s, &results->all.items[i]);
    kt_map_put(&s->by_values, schedule.values, sizeof schedule.values, &results->all.items[i]);
  }
  return NULL;
}

static void spend_trial(const measured_space *s, const kt_schedule *schedule, kt_history *history,
                        kt_replay *replay) {
  const kt_result *result = result_at(s, schedule->values);
  bool has_failed = isinf(result->milliseconds);
  replay->trials++, replay->failed += has_failed;
  kt_observe(history, schedule, result->milliseconds);
  if (has_failed || (replay->best && replay->best->milliseconds <= result->milliseconds)) return;
  replay->best = result, history->best = *schedule, history->best_ratio = result->milliseconds;
}

/* From a random place on, for a space so sparse that the strategy finds nothing legal. */
static bool find_untried(const measured_space *s, const kt_history *history, kt_random *random,
                         kt_schedule *found) {
  int count = s->results->all.count, start = kt_random_below(random, count);
  for (int i = 0; i < count; i++) {
    *found = schedule_of(s, &s->results->all.items[(start + i) % count]);
    if (!kt_has_tried(history, found)) return true;
  }
  return false;
}

kt_status kt_replay_search(kt_arena *arena, const kt_results *results,
                           const kt_tune_options *options, kt_replay *replay) {
  measured_space *s = KT_NEW(arena, measured_space, 1);
  KT_TRY(fill_space(arena, results, s));
  kt_space space = {0};
  KT_PUSH(arena, space.variants, &s->variant);
  kt_search search = {.preset = &options->preset, .random = {.state = options->seed}};
  kt_schedule next =
      schedule_of(s, &results->all.items[kt_random_below(&search.random, results->all.count)]);
  kt_history history =
      kt_history_create(arena, &space, (kt_schedule_list){.items = &next, .count = 1});
  double start = kt_now();
  *replay = (kt_replay){0};
  for (bool has_next = true; has_next;) {
    spend_trial(s, &next, &history, replay);
    replay->search_seconds = kt_now() - start;
    if (*options->interrupted) return kt_fail(KT_INTERRUPTED, "interrupted");
    if (replay->trials == options->trials ||
        (options->seconds > 0 && kt_now() - options->started > options->seconds))
      break;
    kt_proposal proposal = {.arena = kt_arena_child(arena), .history = &history, .wanted = 1};
    KT_TRY(options->preset.strategy->propose(&search, &proposal));
    if (proposal.schedules.count) next = proposal.schedules.items[0];
    has_next = (proposal.schedules.count && result_at(s, next.values)) ||
               find_untried(s, &history, &search.random, &next);
    kt_arena_destroy(proposal.arena);
  }
  return NULL;
}
