/* What a task makes of a log's trials. */
#include "compiler/select/record_key.h"
#include "tests/support/rig.h"
#include "tuner/tasks/task.h"

static const char product[] = "A:f32[96,128]; B:const f32[128,192]; "
                              "C:f32[i:96,j:192]=sum[r:128] A[i,r]*B[r,j]";

/* The log holds one confirmation of the best by the estimate, with these times. */
static kt_task *load_task(kt_arena *arena, const int64_t *nanoseconds, int count) {
  kt_kernel_instance *instance = KT_NEW(arena, kt_kernel_instance, 1);
  instance->space = kt_rig_space(kt_rig_open(arena), product, KT_PLAIN);
  instance->layouts.input_count = 1;
  kt_task *task = KT_NEW(arena, kt_task, 1);
  *task = (kt_task){.arena = arena, .instance = instance, .key = kt_record_key_of(arena, instance)};
  kt_schedule_list estimated = kt_best_estimated(arena, instance->space, count);
  assert_int_equal(estimated.count, count);

  kt_log *log;
  const char *path = kt_format(arena, "%s/log.db", kt_temporary_folder(arena));
  assert_ok(kt_log_open(arena, &path, 1, KT_LOG_WRITE, NULL, &log));
  for (int i = 0; i < count; i++) {
    kt_trial trial = {.key = task->key,
                      .schedule = kt_schedule_text(arena, &estimated.items[i]),
                      .template_version = estimated.items[i].variant->template->version,
                      .message = "",
                      .samples = &nanoseconds[i],
                      .sample_count = 1,
                      .caches = "warm",
                      .is_confirmed = true,
                      .is_default = i == 0,
                      .baseline = nanoseconds[0],
                      .compiler_version = "",
                      .date = 1};
    assert_ok(kt_log_append(log, &trial, 1));
  }
  assert_ok(kt_task_load(task, estimated, log));
  return task;
}

static void the_times_and_the_estimate_pick_finalists_in_turns(void **state) {
  const int64_t times[] = {1070, 2000, 1060, 1050, 1040, 1030, 1020, 1010, 1000};
  const kt_task *task = load_task(*state, times, KT_COUNT(times));
  const kt_schedule *estimated = task->history.best_estimated.items;
  const int places[] = {8, 0, 7, 2, 6, 3}; /* number 1 is too slow */
  assert_int_equal(task->finalists.count, KT_COUNT(places));
  for (int i = 0; i < KT_COUNT(places); i += 2) {
    assert_true(kt_schedule_equal(&task->finalists.items[i], &estimated[places[i]]));
    assert_true(kt_estimate(&task->finalists.items[i + 1]) ==
                kt_estimate(&estimated[places[i + 1]]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_times_and_the_estimate_pick_finalists_in_turns)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
