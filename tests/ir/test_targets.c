/* What a target string means, and the devices that it then stands for. */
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

static void code_runs_only_with_all_of_its_features(void **state) {
  static const struct {
    const char *device, *code;
    bool runs;
  } cases[] = {
      {"znver5", "alderlake", true},       {"znver4", "alderlake", false},
      {"znver4", "cascadelake", true},     {"cascadelake", "znver4", false},
      {"skx", "cascadelake", false},       {"alderlake", "haswell", true},
      {"neoverse-v1", "cortex-a76", true}, {"cortex-a76", "neoverse-v1", false},
  };
  for (int i = 0; i < KT_COUNT(cases); i++) {
    kt_target device = parsed(*state, kt_format(*state, "llvm -mcpu=%s", cases[i].device));
    kt_target code = parsed(*state, kt_format(*state, "llvm -mcpu=%s", cases[i].code));
    assert_int_equal(kt_target_runs(&device, &code), cases[i].runs);
  }
}

static void options_give_a_level_and_the_features_beyond_it(void **state) {
  static const char *const cases[][3] = {
      {"-mcpu=haswell", "x86-64-v3", ""},
      {"-mcpu=x86-64-v4", "x86-64-v4", ""},
      {"-mcpu=znver4", "x86-64-v4", "avx512vnni,avx512bf16"},
      {"-mcpu=znver4 -mcpu=x86-64-v4", "x86-64-v4", ""},
      {"-mcpu=x86-64-v3 -mattr=+avxvnni", "x86-64-v3", "avxvnni"},
      {"-mcpu=skx -mattr=+avx512_vnni,+sha,+dotprod", "x86-64-v4", "avx512vnni"},
      {"-mcpu=znver4 -mattr=-avx512vnni", "x86-64-v4", "avx512bf16"},
      {"-mcpu=znver5 -mattr=-avx512f", "x86-64-v3", "avxvnni"},
      {"-mcpu=znver5 -mattr=-avx512vl", "x86-64-v3", "avxvnni"},
      {"-mcpu=alderlake -mattr=-avx", "x86-64-v2", "bmi,bmi2,lzcnt,movbe"},
      {"-mcpu=haswell -mattr=-avx2,+avx2", "x86-64-v3", ""},
      {"-mcpu=nehalem -mattr=+fma", "x86-64-v2", "avx,fma"},
      {"-mcpu=cortex-a76", "armv8-a", "dotprod,fullfp16"},
      {"-mcpu=cortex-a76 -mattr=+i8mm,-fullfp16,+avx2", "armv8-a", "dotprod,i8mm"},
      {"-mcpu=cortex-a76 -core-types=cortex-a53,cortex-a76", "armv8-a", ""},
      {"-mattr=+dotprod,+neon", "armv8-a", "dotprod"},
      /* Logs were made under these strings, so their levels must stay. */
      {"-mcpu=armv8-a -core=cortex-a76", "armv8-a", ""},
      {"-mattr=+sse4.2", "x86-64-v2", ""},
      {"-mattr=+avx512f,+avx2", "x86-64-v4", ""},
      {"-mattr=+avx512fp16", "x86-64-v4", "avx512fp16"},
      {"-mattr=+avx,+popcnt", "x86-64", "ssse3,sse4.1,popcnt"},
      {"-mcpu=haswell -mattr=+avx512vnni", "x86-64-v3", ""},
      {"-mcpu=haswell -mattr=+neon", "x86-64-v3", ""},
  };
  for (int i = 0; i < KT_COUNT(cases); i++) {
    kt_target target = parsed(*state, kt_format(*state, "llvm %s", cases[i][0]));
    kt_cpu_features extensions = kt_target_extensions(&target, target.device.features);
    assert_string_equal(target.device.architecture, cases[i][1]);
    assert_string_equal(kt_cpu_feature_list(extensions, "").text, cases[i][2]);
  }
}

static void what_cannot_be_removed_gets_a_remedy(void **state) {
  kt_target target;
  assert_fails(kt_target_parse(*state, "llvm -mcpu=znver4 -mattr=-avx512vni", &target),
               KT_UNSUPPORTED, "did you mean avx512vnni?");
  assert_fails(kt_target_parse(*state, "llvm -mcpu=carmel -mattr=-neon", &target), KT_UNSUPPORTED,
               "drop -neon");
}

static void any_features_read_back_and_leave_the_identity_alone(void **state) {
  static const char *const processors[] = {"core2", "bdver2", "knl",        "alderlake",
                                           "skx",   "znver5", "cortex-a53", "neoverse-v2"};
  kt_arena *arena = *state;
  kt_random random = {.state = 1};
  for (int round = 0; round < 2000; round++) {
    kt_text text = {.arena = arena};
    kt_append(&text, "llvm -mcpu=%s -mattr=", processors[round % KT_COUNT(processors)]);
    for (int left = kt_random_below(&random, 6); left > 0; left--) {
      const kt_cpu_feature *f =
          &kt_cpu_feature_table[kt_random_below(&random, KT_CPU_FEATURE_COUNT)];
      kt_append(&text, "%c%s,", f->prerequisites && kt_random_below(&random, 2) ? '-' : '+',
                f->name);
    }
    kt_target target = parsed(arena, text.data),
              again = parsed(arena, kt_target_text(arena, &target));
    assert_ptr_equal(again.level, target.level);
    assert_int_equal(again.device.features, target.device.features);
    kt_target level = parsed(arena, kt_format(arena, "llvm -mcpu=%s", target.level->name));
    assert_string_equal(kt_target_identity(arena, &target), kt_target_text(arena, &level));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_target_means_only_devices_with_its_cores),
      cmocka_unit_test(code_runs_on_its_architecture_and_later_ones),
      cmocka_unit_test(code_runs_only_with_all_of_its_features),
      cmocka_unit_test(options_give_a_level_and_the_features_beyond_it),
      cmocka_unit_test(what_cannot_be_removed_gets_a_remedy),
      cmocka_unit_test(any_features_read_back_and_leave_the_identity_alone),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
