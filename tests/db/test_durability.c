/* A trial that was reported as saved is in the log, whatever happens to its writer. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "db/maintenance.h"
#include "tests/support/check.h"

enum { WRITERS = 8, BATCHES = 25, BATCH = 5, KILLS = 100 };

static const kt_record_key key = {
    .workload = "A:f32[1]", .family = 1, .device = "llvm", .threads = 1, .layouts = "plain->plain"};

/* Shared with the child that does the writing. */
typedef struct writer {
  const char *path;
  int64_t first, end; /* its batches, which are told apart by their dates */
  int64_t saved;      /* the first that has not been reported as saved */
  rlim_t room;
  kt_code outcome;
} writer;

static kt_status write_batches(kt_arena *arena, void *context) {
  writer *w = context;
  kt_log *log;
  KT_TRY(kt_log_open(arena, &w->path, 1, KT_LOG_WRITE, NULL, &log));
  for (; w->saved < w->end; w->saved++) {
    static const int64_t samples[BATCH] = {1, 2, 3, 4, 5};
    kt_trial trials[BATCH];
    for (int i = 0; i < BATCH; i++) {
      trials[i] = (kt_trial){.key = key,
                             .schedule = "map",
                             .template_version = 1,
                             .outcome = KT_TRIAL_OK,
                             .message = "",
                             .samples = &samples[i],
                             .sample_count = 1,
                             .date = w->saved};
    }
    KT_TRY(kt_log_append(log, trials, BATCH));
  }
  return NULL;
}

static pid_t start(writer *w) {
  pid_t child = fork();
  assert_true(child >= 0);
  if (child) return child;
  signal(SIGXFSZ, SIG_IGN);
  if (w->room) setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = w->room, .rlim_max = w->room});
  w->outcome = kt_status_code(kt_arena_run(write_batches, w));
  _exit(0);
}

static writer *make_writer(const char *path, int64_t first, int64_t count) {
  writer *w = mmap(NULL, sizeof *w, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  assert_true(w != MAP_FAILED);
  *w = (writer){
      .path = path, .first = first, .end = first + count, .saved = first, .outcome = KT_INTERNAL};
  return w;
}

static const char *new_log(kt_arena *arena) {
  return kt_format(arena, "%s/log.db", kt_temporary_folder(arena));
}

/* The log holds whole batches from the first on, with no gap. Returns how many. */
static int64_t count_batches(kt_arena *parent, const char *path) {
  kt_arena *arena = kt_arena_child(parent);
  kt_log *log;
  kt_check_result checked;
  kt_trial_list trials;
  assert_ok(kt_log_open(arena, &path, 1, KT_LOG_READ, NULL, &log));
  assert_ok(kt_log_check(log, arena, &checked));
  assert_int_equal(checked.problems.count, 0);
  assert_ok(kt_log_trials(log, arena, &key, &trials));
  assert_int_equal(trials.count % BATCH, 0);
  for (int i = 0; i < trials.count; i++) assert_int_equal(trials.items[i].date, i / BATCH);
  kt_arena_destroy(arena);
  return trials.count / BATCH;
}

static void eight_processes_create_and_write_one_log(void **state) {
  const char *path = new_log(*state);
  writer *writers[WRITERS];
  for (int i = 0; i < WRITERS; i++) {
    start(writers[i] = make_writer(path, (int64_t)i * BATCHES, BATCHES));
  }
  while (wait(NULL) > 0) continue;
  for (int i = 0; i < WRITERS; i++) assert_int_equal(writers[i]->outcome, KT_OK);
  assert_int_equal(count_batches(*state, path), WRITERS * BATCHES);
}

/* Each kill comes at a random moment after the start, or after the writer's first batch. */
static void a_kill_loses_nothing_that_was_saved(void **state) {
  const char *path = new_log(*state);
  kt_random random = {.state = 1};
  writer *w = make_writer(path, 0, INT32_MAX);
  for (int round = 0; round < KILLS; round++) {
    int64_t before = w->saved;
    pid_t child = start(w);
    for (int naps = 0; round % 2 && *(volatile int64_t *)&w->saved == before; naps++) {
      assert_true(naps < 600000);
      usleep(100);
    }
    usleep((unsigned)kt_random_below(&random, 3000));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_in_range(count_batches(*state, path), w->saved, w->saved + 1);
  }
  assert_true(w->saved >= KILLS / 2);
}

static void a_write_without_room_fails_and_damages_nothing(void **state) {
  writer *w = make_writer(new_log(*state), 0, INT32_MAX);
  for (w->room = 1000; w->room < 120000; w->room += 7000) {
    waitpid(start(w), NULL, 0);
    assert_int_equal(w->outcome, KT_IO);
    assert_int_equal(count_batches(*state, w->path), w->saved);
  }
  assert_true(w->saved > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(eight_processes_create_and_write_one_log),
      cmocka_unit_test(a_kill_loses_nothing_that_was_saved),
      cmocka_unit_test(a_write_without_room_fails_and_damages_nothing),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
