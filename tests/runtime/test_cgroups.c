/* The default number of threads respects a container's quota. */
#include <string.h>

#include "base/file.h"
#include "runtime/cpu/host.h"
#include "tests/support/check.h"

static const char *put(kt_arena *arena, const char *root, const char *name, const char *text) {
  char *path = kt_format(arena, "%s/%s", root, name);
  assert_ok(kt_make_directories(arena, kt_string_of(arena, path, strrchr(path, '/') - path)));
  assert_ok(kt_write_file(arena, path, (kt_bytes){text, strlen(text)}));
  return path;
}

static void the_tightest_quota_of_any_ancestor_holds(void **state) {
  const char *root = kt_temporary_folder(*state);
  const char *membership = put(*state, root, "membership", "0::/pod/job\n");
  put(*state, root, "pod/job/cpu.max", "max 100000\n");
  assert_int_equal(kt_cgroup_core_limit(membership, root), 0);
  put(*state, root, "pod/cpu.max", "300000 100000\n");
  assert_int_equal(kt_cgroup_core_limit(membership, root), 3);
  put(*state, root, "pod/job/cpu.max", "50000 100000\n");
  assert_int_equal(kt_cgroup_core_limit(membership, root), 1);
}

static void version_1_is_read_too(void **state) {
  const char *root = kt_temporary_folder(*state);
  const char *membership = put(*state, root, "membership", "5:memory:/x\n4:cpu,cpuacct:/job\n");
  put(*state, root, "cpu/job/cpu.cfs_period_us", "100000\n");
  put(*state, root, "cpu/job/cpu.cfs_quota_us", "-1\n");
  assert_int_equal(kt_cgroup_core_limit(membership, root), 0);
  put(*state, root, "cpu/job/cpu.cfs_quota_us", "400000\n");
  assert_int_equal(kt_cgroup_core_limit(membership, root), 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_tightest_quota_of_any_ancestor_holds),
      cmocka_unit_test(version_1_is_read_too),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
