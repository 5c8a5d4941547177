/* A configuration is legal if it has a result. */
#include "tuner/kernels/replay.h"

#include <math.h>

#include "base/clock.h"
#include "tuner/kernels/records.h"

typedef struct measured_space {
  const kt_results *results;
  const kt_parameter_space *space;
  kt_map by_choices;
} measured_space;

static const kt_result *result_at(const measured_space *s, const int *choices) {
  return kt_map_get(&s->by_choices, choices,
                    (size_t)s->results->parameters.count * sizeof *choices);
}

static bool is_measured(void *space, int *choices) { // NOLINT(readability-non-const-parameter)
  return result_at(space, choices);
}

static void spend_trial(const measured_space *s, const kt_schedule *schedule, kt_history *history,
                        kt_replay *replay) {
  int choices[KT_MOST_PARAMETERS];
  kt_choices_of_schedule(s->space, schedule, choices);
  const kt_result *result = result_at(s, choices);
  bool has_failed = isinf(result->milliseconds);
  replay->trials++, replay->failed += has_failed;
  kt_observe(history, schedule, result->milliseconds);
  if (has_failed || (replay->best && replay->best->milliseconds <= result->milliseconds)) return;
  replay->best = result, history->best = *schedule, history->best_ratio = result->milliseconds;
}

/* From a random place on. `history` may be NULL. */
static kt_schedule find_untried(const measured_space *s, const kt_history *history,
                                kt_random *random) {
  int count = s->results->all.count, start = kt_random_below(random, count);
  for (int i = 0; i < count; i++) {
    kt_schedule found =
        kt_schedule_of_choices(s->space, s->results->all.items[(start + i) % count].choices);
    if (!history || !kt_has_tried(history, &found)) return found;
  }
  return (kt_schedule){0};
}

kt_status kt_replay_search(kt_arena *arena, const kt_results *results, kt_log *log,
                           const kt_listener *listener, const kt_tune_options *options,
                           kt_replay *replay) {
  measured_space s = {.results = results, .by_choices = {.arena = arena}};
  for (kt_result *result = results->all.items; result != results->all.items + results->all.count;
       result++)
    kt_map_put(&s.by_choices, result->choices, (size_t)results->parameters.count * sizeof(int),
               result);
  KT_TRY(kt_parameter_space_create(arena, results->parameters, is_measured, &s, &s.space));
  kt_search search = {.preset = &options->preset, .random = {.state = options->seed}};
  kt_schedule next = find_untried(&s, NULL, &search.random); /* in the place of a default */
  kt_history history =
      kt_history_create(arena, &s.space->space, (kt_schedule_list){.items = &next, .count = 1});
  kt_record_key key = kt_kernel_key(arena, &results->kernel, results->device, results->threads);
  double start = kt_now();
  if (options->preset.transfer) KT_TRY(kt_add_priors(log, &key, s.space, NULL, listener, &history));
  *replay = (kt_replay){.priors = history.priors.count};
  while (next.variant) {
    spend_trial(&s, &next, &history, replay);
    replay->search_seconds = kt_now() - start;
    if (*options->interrupted) return kt_fail(KT_INTERRUPTED, "interrupted");
    if (replay->trials == options->trials ||
        (options->seconds > 0 && kt_now() - options->started > options->seconds))
      break;
    KT_TRY(kt_next_schedule(&search, &history, &next));
    if (!next.variant) next = find_untried(&s, &history, &search.random);
  }
  return NULL;
}
