#include "tests/support/synthetic_space.h"

#include <math.h>

static const kt_knob all_knobs[KT_SYNTHETIC_KNOBS] = {
    {.name = "x"}, {.name = "y"}, {.name = "z"}, {.name = "u"}, {.name = "v"}};
static const int optimum[KT_SYNTHETIC_KNOBS] = {12, 7, 3, 14, 5};

static bool is_legal(const void *unused, int *values) { // NOLINT(readability-non-const-parameter)
  (void)unused;
  return (int64_t)values[0] * values[1] <= KT_SYNTHETIC_MOST_PRODUCT;
}

kt_variant *kt_synthetic_variant(kt_arena *arena, int knobs, int choices) {
  kt_variant variant = {
      .name = "synthetic", .knobs = all_knobs, .knob_count = knobs, .legalize = is_legal};
  for (int knob = 0; knob < knobs; knob++) {
    for (int value = 1; value <= choices; value++) kt_offer(&variant.choices[knob], value);
  }
  return kt_duplicate(arena, &variant, sizeof variant);
}

kt_history *kt_synthetic_history(kt_arena *arena, const kt_variant *variant) {
  kt_space *space = KT_NEW(arena, kt_space, 1);
  KT_PUSH(arena, space->variants, variant);
  kt_history *history = KT_NEW(arena, kt_history, 1);
  *history = kt_history_create(arena, space, kt_best_estimated(arena, space, 8));
  kt_observe(history, &history->default_schedule, 1);
  return history;
}

double kt_synthetic_seconds(const kt_schedule *schedule) {
  double seconds = 1;
  for (int knob = 0; knob < schedule->variant->knob_count; knob++) {
    seconds += 0.3 * fabs(log((double)schedule->values[knob] / optimum[knob]));
  }
  return seconds;
}

void kt_synthetic_observe(kt_history *history, const kt_schedule *schedule, double ratio) {
  kt_observe(history, schedule, ratio);
  if (ratio < history->best_ratio) history->best = *schedule, history->best_ratio = ratio;
}
