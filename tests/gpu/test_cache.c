/* The cache of OpenCL program binaries. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/opencl/cache.h"
#include "tests/support/check.h"

enum { SIZE = 1000, ROOM_FOR_THREE = 3500 };

static const char *use_new_folder(kt_arena *arena) {
  const char *root = kt_temporary_folder(arena);
  setenv("XDG_CACHE_HOME", root, 1);
  return kt_format(arena, "%s/kerntune/opencl", root);
}

static const char *path_of(kt_arena *arena, const char *folder, uint8_t key) {
  return kt_format(arena, "%s/%02x%030d", folder, key, 0);
}

/* Entry `key` is that byte, many times. */
static void put(uint8_t key) {
  char bytes[SIZE];
  kt_cache_put(&(kt_cache_key){.digest = {key}}, (kt_bytes){memset(bytes, key, SIZE), SIZE},
               ROOM_FOR_THREE);
}

static bool has(uint8_t key) {
  char expected[SIZE];
  size_t size = 0;
  void *bytes = kt_cache_get(&(kt_cache_key){.digest = {key}}, &size);
  if (!bytes) return false;
  assert_int_equal(size, SIZE);
  assert_memory_equal(bytes, memset(expected, key, SIZE), SIZE);
  free(bytes);
  return true;
}

static void drops_what_was_used_longest_ago(void **state) {
  const char *folder = use_new_folder(*state), *foreign = kt_format(*state, "%s/notes", folder);
  for (uint8_t key = 1; key <= 3; key++) {
    put(key);
    assert_int_equal(
        utimensat(AT_FDCWD, path_of(*state, folder, key), (struct timespec[]){{key}, {key}}, 0), 0);
  }
  close(creat(foreign, 0600));
  assert_int_equal(utimensat(AT_FDCWD, foreign, (struct timespec[]){{0}, {0}}, 0), 0);
  assert_true(has(1));
  put(4);
  assert_true(has(1) && !has(2) && has(3) && has(4));
  assert_int_equal(access(foreign, F_OK), 0);
}

static void ignores_a_cut_or_misnamed_entry(void **state) {
  const char *folder = use_new_folder(*state);
  put(1), put(2);
  assert_int_equal(truncate(path_of(*state, folder, 1), SIZE), 0);
  assert_int_equal(rename(path_of(*state, folder, 2), path_of(*state, folder, 3)), 0);
  assert_false(has(1) || has(3));
  put(1);
  assert_true(has(1));
}

static void does_without_a_folder(void **state) {
  const char *file = kt_format(*state, "%s/file", kt_temporary_folder(*state));
  close(creat(file, 0600));
  setenv("XDG_CACHE_HOME", file, 1);
  put(1);
  assert_false(has(1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(drops_what_was_used_longest_ago),
      cmocka_unit_test(ignores_a_cut_or_misnamed_entry),
      cmocka_unit_test(does_without_a_folder),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
