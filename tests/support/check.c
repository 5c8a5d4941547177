/* The shared frame of the C tests. */
#include "tests/support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct suite {
  const struct CMUnitTest *tests;
  int count, failures;
} suite;

static int enter(void **state) {
  *state = kt_arena_child(*state);
  return 0;
}

static int leave(void **state) {
  kt_arena_destroy(*state);
  return 0;
}

static kt_status run_suite(kt_arena *arena, void *context) {
  suite *all = context;
  struct CMUnitTest *tests = KT_NEW(arena, struct CMUnitTest, all->count);
  for (int i = 0; i < all->count; i++) {
    tests[i] = (struct CMUnitTest){.name = all->tests[i].name,
                                   .test_func = all->tests[i].test_func,
                                   .setup_func = enter,
                                   .teardown_func = leave,
                                   .initial_state = arena};
  }
  all->failures = _cmocka_run_group_tests("kerntune", tests, (size_t)all->count, NULL, NULL);
  return NULL;
}

int kt_run_tests(const struct CMUnitTest *tests, int count) {
  suite all = {.tests = tests, .count = count, .failures = 0};
  return kt_arena_run(run_suite, &all) != NULL || all.failures != 0;
}

void kt_assert_status(kt_status status, kt_code code, const char *words, const char *file,
                      int line) {
  bool as_expected = kt_status_code(status) == code && strstr(kt_status_message(status), words);
  if (!as_expected) {
    print_error("expected code %d with \"%s\", got code %d: %s\n", code, words,
                kt_status_code(status), kt_status_message(status));
  }
  kt_status_free(status);
  if (!as_expected) _fail(file, line);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  return remove(path);
}

static void remove_folder(void *path) {
  nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *kt_temporary_folder(kt_arena *arena) {
  const char *parent = getenv("TMPDIR");
  char *path = kt_format(arena, "%s/kerntune-test-XXXXXX", parent ? parent : "/tmp");
  assert_non_null(mkdtemp(path));
  kt_arena_defer(arena, remove_folder, path);
  return path;
}
