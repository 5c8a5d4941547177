/* Whatever one job does with a log's file, the locks of the process's other jobs stay. */
#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "db/export.h"
#include "db/maintenance.h"
#include "kerntune/compiler.h"
#include "tests/support/check.h"

static const kt_record_key key = {
    .workload = "A:f32[1]", .family = 1, .device = "llvm", .threads = 1, .layouts = "plain->plain"};

/* Writes an export of one trial, which its date tells apart. */
static kt_status write_export(kt_arena *arena, const char *path, int64_t date) {
  kt_trial trial = {.key = key,
                    .schedule = "map",
                    .message = "",
                    .samples = &(int64_t){1},
                    .sample_count = 1,
                    .caches = "",
                    .compiler_version = "",
                    .date = date};
  kt_text line = {.arena = arena};
  KT_TRY(kt_print_trial(&line, &trial));
  return kt_write_file(arena, path, (kt_bytes){line.data, line.size});
}

static void free_job(void *job) {
  kt_job_free(job);
}

static kt_status make_job(kt_arena *arena, const char *log, kt_job **job) {
  KT_TRY(kt_job_create(job));
  kt_arena_defer(arena, free_job, *job);
  KT_TRY(kt_job_set(*job, "no-packs", NULL));
  return kt_job_set(*job, "db", log);
}

/* A log of one trial, in the middle of another connection's transaction. */
typedef struct locked_log {
  kt_arena *arena;
  const char *path, *other; /* the other is a log too, but is free */
  sqlite3 *connection;
  int witness; /* stays open, so as not to drop the locks itself */
} locked_log;

static void unlock(void *resource) {
  locked_log *log = resource;
  sqlite3_close(log->connection);
  close(log->witness);
}

static kt_job *job_on(const locked_log *log, const char *path) {
  kt_job *job;
  assert_ok(make_job(log->arena, path, &job));
  return job;
}

static locked_log *lock_log(kt_arena *arena) {
  const char *folder = kt_temporary_folder(arena), *export = kt_format(arena, "%s/one", folder);
  locked_log *log = KT_NEW(arena, locked_log, 1);
  *log = (locked_log){.arena = arena,
                      .path = kt_format(arena, "%s/log.db", folder),
                      .other = kt_format(arena, "%s/other.db", folder)};
  assert_ok(write_export(arena, export, 0));
  assert_ok(kt_job_db_merge(job_on(log, log->path), &export, 1));
  assert_ok(kt_job_db_merge(job_on(log, log->other), &export, 1));
  log->witness = open(log->path, O_RDONLY | O_CLOEXEC);
  kt_arena_defer(arena, unlock, log);
  assert_int_equal(sqlite3_open(log->path, &log->connection), SQLITE_OK);
  assert_int_equal(sqlite3_exec(log->connection, "BEGIN; DELETE FROM trials", NULL, NULL, NULL),
                   SQLITE_OK);
  return log;
}

/* A lock of an open file description conflicts with the process's own, as another process's does.
 */
static bool is_locked(const locked_log *log) {
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  return fcntl(log->witness, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}

static void reading_a_log_leaves_its_locks(void **state) {
  const locked_log *log = lock_log(*state);
  assert_true(is_locked(log));
  assert_ok(kt_job_db_list(job_on(log, log->path)));
  assert_true(is_locked(log));
  assert_ok(kt_job_db_check(job_on(log, log->path)));
  assert_true(is_locked(log));
  assert_ok(kt_job_db_export(job_on(log, log->path), "/dev/null"));
  assert_true(is_locked(log));
  assert_ok(kt_job_db_merge(job_on(log, log->other), &log->path, 1));
  assert_true(is_locked(log));
  kt_job *stack = job_on(log, log->other);
  assert_ok(kt_job_set(stack, "db", log->path));
  assert_ok(kt_job_db_prune(stack));
  assert_true(is_locked(log));
}

static kt_status as_target(kt_job *job, const char *path) {
  KT_TRY(kt_job_set(job, "target", path));
  return kt_job_devices(job);
}

static kt_status as_list(kt_job *job, const char *path) {
  KT_TRY(kt_job_set(job, "workloads", path));
  return kt_job_workloads(job);
}

static kt_status as_model(kt_job *job, const char *path) {
  KT_TRY(kt_job_add_model_file(job, path));
  return kt_job_workloads(job);
}

static kt_status as_new_target_file(kt_job *job, const char *path) {
  KT_TRY(kt_job_set(job, "export", path));
  return kt_job_devices(job);
}

static int lowest_free_descriptor(void) {
  int descriptor = dup(STDERR_FILENO);
  close(descriptor);
  return descriptor;
}

static void a_log_in_the_place_of_another_file_is_refused_and_keeps_its_locks(void **state) {
  kt_status (*const mistakes[])(kt_job *, const char *) = {
      as_target,          as_list,         as_model, kt_job_inspect, kt_job_bench,
      as_new_target_file, kt_job_db_export};
  const locked_log *log = lock_log(*state);
  const char *journal = kt_format(*state, "%s-journal", log->path);
  int first_free = 0;
  for (int i = 0; i < KT_COUNT(mistakes); i++) {
    assert_fails(mistakes[i](job_on(log, log->other), log->path), KT_INVALID, "is a Kerntune log");
    assert_fails(mistakes[i](job_on(log, log->other), journal), KT_INVALID, "is part of the");
    assert_true(is_locked(log));
    if (i == 0) first_free = lowest_free_descriptor();
  }
  assert_int_equal(lowest_free_descriptor(), first_free);
  assert_fails(kt_job_db_list(job_on(log, journal)), KT_INVALID, "is part of the");
  assert_fails(kt_job_db_merge(job_on(log, log->other), &journal, 1), KT_INVALID, "is part of the");
  assert_int_equal(sqlite3_exec(log->connection, "ROLLBACK", NULL, NULL, NULL), SQLITE_OK);
  kt_job *job = job_on(log, log->path);
  assert_ok(kt_job_db_check(job));
  assert_non_null(strstr(kt_job_result(job), "\"trials\": 1,"));
}

enum { PROCESSES = 2, THREADS = 3, IMPORTS = 40 };

typedef struct importer {
  const char *log;
  int64_t number;
  kt_status status;
} importer;

static kt_status import_trials(kt_arena *arena, void *context) {
  const importer *self = context;
  const char *export = kt_format(arena, "%s.%d", self->log, (int)self->number);
  kt_job *job;
  KT_TRY(make_job(arena, self->log, &job));
  for (int i = 0; i < IMPORTS; i++) {
    KT_TRY(write_export(arena, export, self->number * IMPORTS + i));
    KT_TRY(kt_job_db_merge(job, &export, 1));
  }
  return NULL;
}

static void *run_importer(void *context) {
  importer *self = context;
  self->status = kt_arena_run(import_trials, self);
  return NULL;
}

static void jobs_in_one_process_beside_other_processes_lose_no_trial(void **state) {
  const char *path = kt_format(*state, "%s/log.db", kt_temporary_folder(*state));
  for (int i = 0; i < PROCESSES; i++) {
    if (fork()) continue;
    _exit(kt_arena_run(import_trials, &(importer){.log = path, .number = THREADS + i}) != NULL);
  }
  importer importers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    importers[i] = (importer){.log = path, .number = i};
    assert_int_equal(pthread_create(&threads[i], NULL, run_importer, &importers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  int failures = 0;
  for (int status; wait(&status) > 0;) failures += status != 0;
  for (int i = 0; i < THREADS; i++) assert_ok(importers[i].status);
  assert_int_equal(failures, 0);

  kt_log *log;
  kt_check_result checked;
  assert_ok(kt_log_open(*state, &path, 1, KT_LOG_READ, NULL, &log));
  assert_ok(kt_log_check(log, *state, &checked));
  assert_int_equal(checked.problems.count, 0);
  assert_int_equal(checked.trials, (PROCESSES + THREADS) * IMPORTS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(jobs_in_one_process_beside_other_processes_lose_no_trial),
      cmocka_unit_test(reading_a_log_leaves_its_locks),
      cmocka_unit_test(a_log_in_the_place_of_another_file_is_refused_and_keeps_its_locks),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
