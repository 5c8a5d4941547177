/* The cost model's order of schedules that it has not seen, on spaces whose times are formulas. */
#include <math.h>

#include "tests/support/check.h"
#include "tests/support/synthetic_space.h"
#include "tuner/model/cost_model.h"

typedef double time_formula(const kt_schedule *schedule);

static double reversed_seconds(const kt_schedule *schedule) {
  return 1 / kt_synthetic_seconds(schedule);
}

/* No tree can find this from the knobs one by one. */
static double parity_seconds(const kt_schedule *schedule) {
  return 1 + (schedule->values[2] + schedule->values[3] + schedule->values[4]) % 2;
}

static double failing_seconds(const kt_schedule *schedule) {
  return schedule->values[4] > 8 ? INFINITY : 1;
}

static void parity_feature(const void *unused, const int *values, float *features) {
  (void)unused;
  features[0] = (float)((values[2] + values[3] + values[4]) % 2);
}

/* Wrong, as it leaves out all knobs but one, whose best value is not the least. */
static double poor_estimate(const void *unused, const int *values) {
  (void)unused;
  return 1 + 0.05 * values[3];
}

static double poor_seconds(const kt_schedule *schedule) {
  return poor_estimate(NULL, schedule->values);
}

static kt_variant *new_variant(kt_arena *arena) {
  return kt_synthetic_variant(arena, KT_SYNTHETIC_KNOBS, 16);
}

static void observe(kt_history *history, time_formula *seconds, int count) {
  kt_random random = {.state = (uint64_t)history->observations.count};
  for (int i = 0; i < count; i++) {
    kt_schedule schedule = kt_random_schedule(history->space, &random);
    kt_synthetic_observe(history, &schedule,
                         seconds(&schedule) / seconds(&history->default_schedule));
  }
}

static kt_history *observed(kt_arena *arena, const kt_variant *variant, time_formula *seconds,
                            int count) {
  kt_history *history = kt_synthetic_history(arena, variant);
  observe(history, seconds, count);
  return history;
}

static void train(kt_cost_model *model, kt_history *history) {
  assert_ok(kt_cost_model_train(model, (kt_history_list){.items = &history, .count = 1}));
}

/* Of the pairs of fresh schedules whose times differ, the part that the scores put in the right
 * order. Equal scores count half. */
static double accuracy(kt_arena *arena, kt_cost_model *model, const kt_history *history,
                       time_formula *seconds) {
  kt_random random = {.state = 1234567};
  kt_schedule_list fresh = {0};
  while (fresh.count < 100) KT_PUSH(arena, fresh, kt_random_schedule(history->space, &random));
  const float *scores;
  assert_ok(kt_cost_model_score(model, arena, history, fresh, &scores));
  double right = 0, pairs = 0;
  for (int i = 0; i < fresh.count; i++) {
    for (int j = 0; j < fresh.count; j++) {
      if (seconds(&fresh.items[i]) >= seconds(&fresh.items[j])) continue;
      right += scores[i] < scores[j] ? 1 : scores[i] == scores[j] ? 0.5 : 0;
      pairs++;
    }
  }
  return right / pairs;
}

static void untrained_it_follows_the_estimate_if_there_is_one(void **state) {
  kt_variant *variant = new_variant(*state);
  variant->estimate = poor_estimate;
  kt_history *with = observed(*state, variant, kt_synthetic_seconds, 5);
  kt_history *without = kt_synthetic_history(*state, new_variant(*state));
  kt_cost_model *model = kt_cost_model_create(*state, true);
  train(model, with); /* too few to train on */
  assert_true(accuracy(*state, model, with, poor_seconds) == 1);
  assert_true(accuracy(*state, model, without, poor_seconds) == 0.5);
  assert_true(accuracy(*state, kt_cost_model_create(*state, false), with, poor_seconds) == 0.5);
}

static void it_learns_the_order_without_an_estimate(void **state) {
  kt_history *history = observed(*state, new_variant(*state), kt_synthetic_seconds, 200);
  kt_cost_model *model = kt_cost_model_create(*state, true);
  train(model, history);
  assert_true(accuracy(*state, model, history, kt_synthetic_seconds) > 0.8);
}

static void it_corrects_a_wrong_estimate_to_the_log_of_the_ratio(void **state) {
  kt_variant *variant = new_variant(*state);
  variant->estimate = poor_estimate;
  kt_history *history = observed(*state, variant, kt_synthetic_seconds, 200);
  kt_cost_model *model = kt_cost_model_create(*state, true);
  assert_true(accuracy(*state, model, history, kt_synthetic_seconds) < 0.5);
  train(model, history);
  assert_true(accuracy(*state, model, history, kt_synthetic_seconds) > 0.75);
  const float *score;
  assert_ok(kt_cost_model_score(model, *state, history,
                                (kt_schedule_list){.items = &history->best, .count = 1}, &score));
  assert_true(fabs(*score - log(history->best_ratio)) < 0.1);
}

static void failures_rank_last(void **state) {
  kt_history *history = observed(*state, new_variant(*state), failing_seconds, 100);
  kt_cost_model *model = kt_cost_model_create(*state, true);
  train(model, history);
  assert_true(accuracy(*state, model, history, failing_seconds) > 0.95);
}

static void it_uses_a_variants_features(void **state) {
  for (int has_feature = 0; has_feature < 2; has_feature++) {
    kt_variant *variant = new_variant(*state);
    variant->features = has_feature ? parity_feature : NULL;
    kt_history *history = observed(*state, variant, parity_seconds, 100);
    kt_cost_model *model = kt_cost_model_create(*state, true);
    train(model, history);
    double got = accuracy(*state, model, history, parity_seconds);
    assert_true(has_feature ? got == 1 : got < 0.7);
  }
}

static void it_tells_spaces_apart_by_their_features(void **state) {
  time_formula *formulas[] = {kt_synthetic_seconds, reversed_seconds};
  kt_history *histories[2];
  for (int i = 0; i < 2; i++) {
    histories[i] = observed(*state, new_variant(*state), formulas[i], 200);
    kt_space *space = (kt_space *)histories[i]->space;
    space->features[space->feature_count++] = (float)i;
  }
  kt_cost_model *model = kt_cost_model_create(*state, true);
  assert_ok(kt_cost_model_train(model, (kt_history_list){.items = histories, .count = 2}));
  for (int i = 0; i < 2; i++) assert_true(accuracy(*state, model, histories[i], formulas[i]) > 0.7);
}

static void a_warm_start_serves_until_the_run_knows_more(void **state) {
  kt_history *prior = observed(*state, new_variant(*state), reversed_seconds, 150);
  kt_history *own = kt_synthetic_history(*state, new_variant(*state));
  kt_cost_model *model = kt_cost_model_create(*state, true);
  kt_cost_model_warm_start(model, (kt_history_list){.items = &prior, .count = 1});
  train(model, own);
  assert_true(accuracy(*state, model, own, reversed_seconds) > 0.7);
  observe(own, kt_synthetic_seconds, 200);
  train(model, own);
  assert_true(accuracy(*state, model, own, kt_synthetic_seconds) > 0.8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(untrained_it_follows_the_estimate_if_there_is_one),
      cmocka_unit_test(it_learns_the_order_without_an_estimate),
      cmocka_unit_test(it_corrects_a_wrong_estimate_to_the_log_of_the_ratio),
      cmocka_unit_test(failures_rank_last),
      cmocka_unit_test(it_uses_a_variants_features),
      cmocka_unit_test(it_tells_spaces_apart_by_their_features),
      cmocka_unit_test(a_warm_start_serves_until_the_run_knows_more),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
