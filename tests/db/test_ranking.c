/* Which schedule is the best: luck and a machine's drift must not decide. */
#include "db/log.h"
#include "tests/support/check.h"

typedef struct history {
  kt_arena *arena;
  kt_trial_list trials;
} history;

static kt_trial *add(history *h, const char *schedule, int64_t time, int samples) {
  int64_t *times = KT_NEW(h->arena, int64_t, samples);
  for (int i = 0; i < samples; i++) times[i] = time;
  KT_PUSH(h->arena, h->trials,
          (kt_trial){.schedule = schedule, .samples = times, .sample_count = samples});
  return &h->trials.items[h->trials.count - 1];
}

static void add_confirmation(history *h, int64_t baseline, const char *schedule, int64_t time) {
  int64_t date = h->trials.count;
  for (int i = 0; i < 2; i++) {
    kt_trial *trial = add(h, i ? schedule : "default", i ? time : baseline, 15);
    trial->is_confirmed = true, trial->is_default = !i;
    trial->baseline = baseline, trial->date = date;
  }
}

static const char *best_of(const history *h) {
  return kt_rank_trials(h->arena, h->trials.items, h->trials.count).items->schedule;
}

static void a_lucky_sample_does_not_beat_a_confirmation(void **state) {
  history h = {.arena = *state};
  add_confirmation(&h, 1000, "steady", 900);
  add(&h, "lucky", 100, 1)->baseline = 1000;
  assert_string_equal(best_of(&h), "steady");
}

static void days_compare_by_their_ratios_to_the_default(void **state) {
  history h = {.arena = *state};
  add_confirmation(&h, 1000, "on a quiet day", 900);
  add_confirmation(&h, 2000, "on a busy day", 1400);
  assert_string_equal(best_of(&h), "on a busy day");
}

static void the_default_yields_only_to_a_clear_gain(void **state) {
  history h = {.arena = *state};
  add_confirmation(&h, 1000, "as good", 997);
  assert_string_equal(best_of(&h), "default");
  add_confirmation(&h, 1000, "better", 950);
  assert_string_equal(best_of(&h), "better");
}

static void wrong_and_emulated_schedules_never_win(void **state) {
  history h = {.arena = *state};
  add_confirmation(&h, 1000, "wrong", 500);
  add(&h, "wrong", 0, 0)->outcome = KT_TRIAL_WRONG;
  add_confirmation(&h, 1000, "emulated", 100);
  h.trials.items[h.trials.count - 1].is_emulated = true;
  assert_string_equal(best_of(&h), "default");
}

static void only_the_latest_confirmations_count(void **state) {
  history h = {.arena = *state};
  add_confirmation(&h, 1000, "long ago", 500);
  while (h.trials.count < KT_CONFIRMED_WINDOW) add_confirmation(&h, 1000, "lately", 900);
  assert_string_equal(best_of(&h), "long ago");
  add_confirmation(&h, 1000, "lately", 900);
  assert_string_equal(best_of(&h), "lately");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_lucky_sample_does_not_beat_a_confirmation),
      cmocka_unit_test(days_compare_by_their_ratios_to_the_default),
      cmocka_unit_test(the_default_yields_only_to_a_clear_gain),
      cmocka_unit_test(wrong_and_emulated_schedules_never_win),
      cmocka_unit_test(only_the_latest_confirmations_count),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
