/* What a program can do with a job and the command line cannot. */
#include <string.h>
#include <unistd.h>

#include "kerntune/compiler.h"
#include "tests/support/check.h"

static void free_job(void *job) {
  kt_job_free(job);
}

static kt_job *new_job(kt_arena *arena) {
  kt_job *job;
  assert_ok(kt_job_create(&job));
  kt_arena_defer(arena, free_job, job);
  assert_ok(kt_job_set(job, "db", kt_format(arena, "%s/log.db", kt_temporary_folder(arena))));
  return job;
}

static void what_a_call_lacks_is_named(void **state) {
  kt_job *job = new_job(*state);
  assert_fails(kt_job_inspect(job, NULL), KT_INVALID, "null");
  assert_fails(kt_job_run(job, "n.ktm", NULL), KT_INVALID, "null");
  assert_fails(kt_job_db_merge(job, NULL, 1), KT_INVALID, "null");
  assert_fails(kt_job_db_merge(job, NULL, 0), KT_INVALID, "give a source");
  assert_fails(kt_job_history(job), KT_INVALID, "the job has 0");
  assert_fails(kt_job_set(job, "rnus", "1"), KT_NOT_FOUND, "did you mean runs?");
  assert_null(kt_job_result(job));
}

static void one_job_makes_calls_in_turn(void **state) {
  kt_job *job = new_job(*state);
  assert_fails(kt_job_db_check(job), KT_NOT_FOUND, "log.db");
  assert_ok(kt_job_db_merge(job, (const char *[]){"/dev/null"}, 1));
  assert_non_null(strstr(kt_job_result(job), "\"added\": 0"));
  assert_ok(kt_job_db_check(job));
  assert_non_null(strstr(kt_job_result(job), "\"problems\": []"));
}

static void interrupt(void *job, const kt_job_progress *progress) {
  assert_null(progress->label);
  kt_job_interrupt(job);
}

static void the_handler_can_stop_a_call_before_it_writes(void **state) {
  kt_job *job = new_job(*state);
  const char *path = kt_format(*state, "%s/host.target", kt_temporary_folder(*state));
  assert_ok(kt_job_set(job, "export", path));
  kt_job_on_progress(job, interrupt, job);
  assert_fails(kt_job_devices(job), KT_INTERRUPTED, "nothing was written");
  assert_int_not_equal(access(path, F_OK), 0);
  kt_job_on_progress(job, NULL, NULL);
  assert_ok(kt_job_devices(job));
  assert_int_equal(access(path, F_OK), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_a_call_lacks_is_named),
      cmocka_unit_test(one_job_makes_calls_in_turn),
      cmocka_unit_test(the_handler_can_stop_a_call_before_it_writes),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
