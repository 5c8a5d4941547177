/* The processors that a target may name, and the devices that it then stands for. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "ir/target_match.h"
#include "tests/support/check.h"

#define ARM(model, l2) "llvm -mcpu=armv8-a -model='" model "' -l2=" #l2
#define FORMER(part, l2) ARM("AArch64 (implementer 0x41 part " #part ")", l2)
#define RK3399 ARM("Cortex-A53 (unused) + Cortex-A72", 1048576)
#define RK3399_LITTLE ARM("Cortex-A53 + Cortex-A72 (unused)", 524288)
#define PI_3 ARM("Cortex-A53", 524288)
#define PI_4 ARM("Cortex-A72", 1048576)
#define PROBED " -num-cores=2"
#define BOARD "llvm -mcpu=cortex-a72 -core-types=cortex-a53,cortex-a72 -model=rk3399"

static kt_target parsed(kt_arena *arena, const char *text) {
  kt_target target;
  assert_ok(kt_target_parse(arena, text, &target));
  return target;
}

static void a_target_means_only_devices_with_its_cores(void **state) {
  static const struct {
    const char *wanted, *device;
    bool means;
  } cases[] = {
      {BOARD, RK3399, true},
      {BOARD, RK3399_LITTLE, false},
      {BOARD, PI_4, false},
      {BOARD, FORMER(0xd03, 524288), false},
      {"llvm -mcpu=cortex-a72 -core-types=cortex-a72", PI_4, true},
      {"llvm -mcpu=cortex-a72 -core-types=cortex-a72", RK3399, false},
      {"llvm -mcpu=cortex-a72", RK3399, true},
      {"llvm -mcpu=cortex-a53", RK3399, false},
      {"llvm -mcpu=cortex-a78", ARM("Cortex-A78AE", 262144), true},
      {"llvm -mcpu=cortex-a76", ARM("Kryo-4XX-Silver (unused) + Kryo-4XX-Gold", 262144), true},
      {"llvm -mcpu=neoverse-v2", PI_3, false},
      {"llvm -mcpu=neoverse-v2", FORMER(0xd03, 524288), false},
      {"llvm -mcpu=neoverse-v2", ARM("AArch64", 524288), false},
      {"llvm -mcpu=neoverse-v2", FORMER(0xd4f, 2097152), true},
      {"llvm -mtriple=arm64-linux-android", RK3399, true},
      /* A probed device is only itself, under its present name or its former one. */
      {PI_3 PROBED, RK3399, false},
      {PI_3 PROBED, RK3399_LITTLE, false},
      {RK3399 PROBED, PI_3, false},
      {RK3399 PROBED, FORMER(0xd03, 524288), true},
      {RK3399 PROBED, FORMER(0xd08, 1048576), false},
      {RK3399 PROBED, ARM("AArch64", 524288), true},
      {PI_4 PROBED, FORMER(0xd08, 1048576), true},
      {PI_4 PROBED, FORMER(0xd08, 2097152), false},
      {FORMER(0xd08, 1048576) PROBED, PI_4, true},
      {FORMER(0xd03, 524288) PROBED, RK3399, false},
  };
  for (int i = 0; i < KT_COUNT(cases); i++) {
    kt_target wanted = parsed(*state, cases[i].wanted), device = parsed(*state, cases[i].device);
    if (kt_target_may_mean(&wanted, &device) == cases[i].means) continue;
    fail_msg("[%s] should%s mean [%s]", cases[i].wanted, cases[i].means ? "" : " not",
             cases[i].device);
  }
}

static void code_runs_on_its_architecture_and_later_ones(void **state) {
  static const char *const families[][5] = {
      {"llvm", "llvm -mcpu=nehalem", "llvm -mcpu=knl", "llvm -mcpu=znver4"},
      {"llvm -mcpu=carmel"},
      {"cuda -arch=sm_75", "cuda -arch=sm_90a", "cuda -arch=sm_100f", "cuda -arch=sm_120"},
      {"opencl"},
  };
  enum { EACH = KT_COUNT(families[0]), ALL = KT_COUNT(families) * EACH };
  for (int a = 0; a < ALL; a++) {
    for (int b = 0; b < ALL; b++) {
      const char *has = families[a / EACH][a % EACH], *needs = families[b / EACH][b % EACH];
      if (!has || !needs) continue;
      kt_target device = parsed(*state, has), code = parsed(*state, needs);
      assert_int_equal(kt_target_runs(&device, &code), a / EACH == b / EACH && a >= b);
    }
  }
}

/* What `llc -mcpu=help` prints. */
static char *processors_of(kt_arena *arena, const char *triple) {
  const char *path = kt_format(arena, "%s/help", kt_temporary_folder(arena));
  const char *command[] = {"llc-19",    "-mtriple", triple, "-mcpu=help",
                           "/dev/null", "-o",       "-",    NULL};
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  pid_t child;
  kt_status absence = kt_start_program(command, (int[]){-1, file, file}, &child);
  close(file);
  kt_status_free(absence);
  if (absence) skip();
  kt_wait_for_program(child, &(kt_exit_reason){0});
  kt_bytes help;
  assert_ok(kt_read_file(arena, path, &help));
  return (char *)help.data;
}

static bool has_32_bits(kt_arena *arena, const char *name) {
  return strncmp(name, "pentium", strlen("pentium")) == 0 ||
         strstr(
             " athlon athlon-4 athlon-mp athlon-tbird athlon-xp c3 c3-2 geode i386 i486 i586 i686"
             " k6 k6-2 k6-3 lakemont prescott winchip-c6 winchip2 yonah ",
             kt_format(arena, " %s ", name));
}

static void every_64_bit_processor_of_llvm_is_known(void **state) {
  const char *triples[] = {"aarch64-linux-gnu", "x86_64-linux-gnu"};
  for (int i = 0; i < KT_COUNT(triples); i++) {
    int count = 0;
    for (char *rest = processors_of(*state, triples[i]), *line; (line = strsep(&rest, "\n"));) {
      if (!strstr(line, "- Select the ")) continue;
      line += strspn(line, " ");
      const char *name = strsep(&line, " ");
      kt_target target;
      kt_status status = kt_target_parse(
          *state, kt_format(*state, "llvm -mtriple=%s -mcpu=%s", triples[i], name), &target);
      assert_fails(status, has_32_bits(*state, name) ? KT_UNSUPPORTED : KT_OK, "");
      count++;
    }
    assert_true(count > 50);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_target_means_only_devices_with_its_cores),
      cmocka_unit_test(code_runs_on_its_architecture_and_later_ones),
      cmocka_unit_test(every_64_bit_processor_of_llvm_is_known),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
