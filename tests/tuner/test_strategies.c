/* The strategies, on a space that has no workload, no template and no estimate. */
#include <math.h>

#include "tests/support/check.h"
#include "tests/support/synthetic_space.h"
#include "tuner/search/search.h"

enum { BATCH = 12 };

static const char *const strategies[] = {"guided", "random", "grid", "genetic"};

static kt_search search_of(kt_arena *arena, const char *preset_name, const char *strategy,
                           kt_history *history, uint64_t seed) {
  kt_preset *preset = KT_NEW(arena, kt_preset, 1);
  assert_ok(kt_load_preset(arena, preset_name, preset));
  assert_ok(kt_find_strategy(strategy, &preset->strategy));
  kt_search search = {
      .preset = preset, .model = kt_cost_model_create(arena, true), .random = {.state = seed}};
  KT_PUSH(arena, search.histories, history);
  return search;
}

static kt_schedule_list propose(kt_arena *arena, kt_search *search) {
  kt_proposal proposal = {.arena = arena, .history = search->histories.items[0], .wanted = BATCH};
  assert_ok(search->preset->strategy->propose(search, &proposal));
  return proposal.schedules;
}

/* Returns the number of trials, each of which must be legal and new. */
static int run(kt_arena *arena, kt_search *search, int batches) {
  kt_history *history = search->histories.items[0];
  double default_seconds = kt_synthetic_seconds(&history->default_schedule);
  int trials = 0;
  for (int batch = 0; batch < batches; batch++) {
    kt_schedule_list proposed = propose(arena, search);
    for (int i = 0; i < proposed.count; i++) {
      const kt_schedule *schedule = &proposed.items[i];
      assert_in_range(schedule->values[0] * schedule->values[1], 1, KT_SYNTHETIC_MOST_PRODUCT);
      assert_false(kt_has_tried(history, schedule));
      kt_synthetic_observe(history, schedule, kt_synthetic_seconds(schedule) / default_seconds);
    }
    trials += proposed.count;
    if (!proposed.count) break;
  }
  return trials;
}

static kt_history *large_space(kt_arena *arena) {
  return kt_synthetic_history(arena, kt_synthetic_variant(arena, KT_SYNTHETIC_KNOBS, 16));
}

static void without_an_estimate_the_default_is_the_first_choices(void **state) {
  const kt_history *history = large_space(*state);
  assert_int_equal(history->best_estimated.count, 1);
  for (int knob = 0; knob < KT_SYNTHETIC_KNOBS; knob++) {
    assert_int_equal(history->default_schedule.values[knob], 1);
  }
  assert_false(kt_is_searched(history));
}

static void each_strategy_tries_every_legal_schedule_once(void **state) {
  enum { CHOICES = 11 };
  int legal = 0;
  for (int x = 1; x <= CHOICES; x++) {
    for (int y = 1; y <= CHOICES; y++) legal += x * y <= KT_SYNTHETIC_MOST_PRODUCT;
  }
  for (int i = 0; i < KT_COUNT(strategies); i++) {
    kt_history *history = kt_synthetic_history(*state, kt_synthetic_variant(*state, 2, CHOICES));
    kt_search search = search_of(*state, "default", strategies[i], history, 1);
    assert_int_equal(run(*state, &search, legal), legal - 1);
  }
}

/* The mean over seeds of the best time after 96 trials, of some 700,000 schedules. */
static double mean_best(kt_arena *arena, const char *preset, const char *strategy) {
  enum { SEEDS = 4 };
  double sum = 0;
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    kt_history *history = large_space(arena);
    kt_search search = search_of(arena, preset, strategy, history, seed);
    assert_int_equal(run(arena, &search, 8), 8 * BATCH);
    sum += kt_synthetic_seconds(&history->best);
  }
  return sum / SEEDS;
}

static double given_estimate(const void *seconds, const int *values) {
  (void)values;
  return *(const double *)seconds;
}

/* Of the trials in the next batch, after `tried` of a second variant at `ratio` times the best. Its
 * estimate is `estimated` times the first variant's. */
static int trials_of_other_variant(kt_arena *arena, int tried, double ratio, double estimated) {
  kt_history *history = large_space(arena);
  kt_search search = search_of(arena, "default", "guided", history, 1);
  run(arena, &search, 4);
  kt_variant *other = kt_synthetic_variant(arena, KT_SYNTHETIC_KNOBS, 16);
  other->name = "other";
  kt_variant *own = (kt_variant *)history->best.variant;
  own->estimate = other->estimate = given_estimate;
  own->analysis = &(double){1}, other->analysis = &estimated;
  kt_space space = {0};
  KT_PUSH(arena, space.variants, own);
  KT_PUSH(arena, space.variants, other);
  history->space = &space, history->default_estimate = 1;
  kt_schedule first;
  assert_true(kt_first_schedule(other, &first));
  for (; first.values[0] <= tried; first.values[0]++)
    kt_synthetic_observe(history, &first, ratio * history->best_ratio);
  kt_schedule_list proposed = propose(arena, &search);
  int count = 0;
  for (int i = 0; i < BATCH / 3; i++) count += proposed.items[i].variant == other;
  return count;
}

static void a_variant_that_is_a_little_behind_gets_more_trials(void **state) {
  assert_int_equal(trials_of_other_variant(*state, 1, 1.2, 1), 2);
  assert_int_equal(trials_of_other_variant(*state, 1, 2, 1), 0);
}

static void a_variant_that_the_estimate_prefers_is_not_given_up(void **state) {
  assert_int_equal(trials_of_other_variant(*state, 14, 1.2, 1), 0);
  assert_int_equal(trials_of_other_variant(*state, 14, 1.2, 0.99), 1);
  assert_int_equal(trials_of_other_variant(*state, 14, 2, 0.99), 0);
}

static void the_guided_search_halves_the_random_ones_distance_from_the_optimum(void **state) {
  double half = (mean_best(*state, "default", "random") - 1) / 2;
  assert_true(mean_best(*state, "default", "guided") - 1 < half);
  assert_true(mean_best(*state, "thorough", "guided") - 1 < half);
}

static void a_seed_fixes_the_search(void **state) {
  const kt_variant *variant = kt_synthetic_variant(*state, KT_SYNTHETIC_KNOBS, 16);
  kt_history *histories[3];
  for (int i = 0; i < KT_COUNT(histories); i++) {
    histories[i] = kt_synthetic_history(*state, variant);
    kt_search search = search_of(*state, "default", "guided", histories[i], (uint64_t)i / 2);
    run(*state, &search, 3);
  }
  size_t bytes = (size_t)histories[0]->observations.count * sizeof(kt_observation);
  assert_memory_equal(histories[0]->observations.items, histories[1]->observations.items, bytes);
  assert_memory_not_equal(histories[0]->observations.items, histories[2]->observations.items,
                          bytes);
}

static void the_best_of_similar_spaces_and_of_the_family_come_first(void **state) {
  kt_history *history = large_space(*state), *relative = large_space(*state);
  kt_schedule similar = {.variant = history->best.variant, .values = {2, 3, 5, 7, 11}};
  kt_schedule its_best = {.variant = relative->best.variant, .values = {9, 8, 7, 6, 5}};
  KT_PUSH(*state, history->similar, similar);
  kt_synthetic_observe(relative, &its_best, 0.5);
  kt_search search = search_of(*state, "default", "guided", history, 1);
  KT_PUSH(*state, search.histories, relative);
  kt_schedule_list proposed = propose(*state, &search);
  assert_true(kt_schedule_equal(&proposed.items[0], &similar));
  its_best.variant = history->best.variant;
  assert_true(kt_schedule_equal(&proposed.items[1], &its_best));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(without_an_estimate_the_default_is_the_first_choices),
      cmocka_unit_test(each_strategy_tries_every_legal_schedule_once),
      cmocka_unit_test(a_variant_that_is_a_little_behind_gets_more_trials),
      cmocka_unit_test(a_variant_that_the_estimate_prefers_is_not_given_up),
      cmocka_unit_test(the_guided_search_halves_the_random_ones_distance_from_the_optimum),
      cmocka_unit_test(a_seed_fixes_the_search),
      cmocka_unit_test(the_best_of_similar_spaces_and_of_the_family_come_first),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
