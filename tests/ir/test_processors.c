/* The tables of processors and features, against LLVM's. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/process.h"
#include "ir/processors.h"
#include "tests/support/check.h"

static const struct architecture {
  const char *triple;
  kt_cpu_features baseline;
  const char *plain_cpu;
  const char *not_universal; /* removes the plain CPU's features and tuning that some others lack */
} architectures[] = {
    {"aarch64-linux-gnu", KT_CPU_NEON, "generic",
     "-ete,-trbe,-fuse-aes,-fuse-adrp-add,-use-postra-scheduler,-enable-select-opt,"},
    {"x86_64-linux-gnu", KT_CPU_SSE2, "x86-64", "-mmx,"}};

/* All that the command prints. Skips the test if there is no such program. */
static char *output_of(kt_arena *arena, const char *const *command) {
  const char *path = kt_format(arena, "%s/output", kt_temporary_folder(arena));
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  pid_t child;
  kt_status absence = kt_start_program(command, (int[]){-1, file, file}, &child);
  close(file);
  kt_status_free(absence);
  if (absence) skip();
  assert_true(kt_wait_for_program(child, &(kt_exit_reason){0}));
  kt_bytes output;
  assert_ok(kt_read_file(arena, path, &output));
  return (char *)output.data;
}

static bool has_32_bits(kt_arena *arena, const char *name) {
  return strncmp(name, "pentium", strlen("pentium")) == 0 ||
         strstr(" athlon athlon-4 athlon-mp athlon-tbird athlon-xp c3 c3-2 geode i386 i486 i586 "
                "i686 k6 k6-2 k6-3 lakemont prescott winchip-c6 winchip2 yonah ",
                kt_format(arena, " %s ", name));
}

static kt_words processors_of(kt_arena *arena, const struct architecture *a) {
  const char *command[] = {"llc-19",    "-mtriple", a->triple, "-mcpu=help",
                           "/dev/null", "-o",       "-",       NULL};
  kt_words names = {0};
  for (char *rest = output_of(arena, command), *line; (line = strsep(&rest, "\n"));) {
    if (!strstr(line, "- Select the ")) continue;
    line += strspn(line, " ");
    const char *name = strsep(&line, " ");
    kt_cpu cpu;
    assert_int_equal(kt_find_processor(name, &cpu), !has_32_bits(arena, name));
    if (!has_32_bits(arena, name) && strcmp(name, "generic") != 0) KT_PUSH(arena, names, name);
  }
  assert_true(names.count > 50);
  return names;
}

static bool belongs_to(const struct architecture *a, kt_cpu_features feature) {
  return kt_cpu_with_prerequisites(feature) & a->baseline;
}

/* No tool of LLVM lists a processor's features. But it inlines a function only into one that has
 * all of its features, so the calls that are left tell which are missing. */
static kt_cpu_features features_in_llvm(const char *inlined, const struct architecture *a,
                                        int number, kt_arena *arena) {
  const char *start = strstr(inlined, kt_format(arena, "@caller%d(", number));
  assert_non_null(start);
  const char *body = kt_string_of(arena, start, strcspn(start, "}"));
  kt_cpu_features features = 0;
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *f = &kt_cpu_feature_table[i];
    if (belongs_to(a, f->bit) && !strstr(body, kt_format(arena, ".%s(", f->name)))
      features |= f->bit;
  }
  return features;
}

static void append_caller(kt_text *module, const struct architecture *a, int number,
                          const char *cpu, const char *mattr) {
  kt_append(module, "define void @caller%d() \"target-cpu\"=\"%s\" \"target-features\"=\"%s\" {\n",
            number, cpu, mattr);
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *f = &kt_cpu_feature_table[i];
    if (belongs_to(a, f->bit)) kt_append(module, "call void @needs.%s()\n", f->name);
  }
  kt_append(module, "ret void }\n");
}

static const char *inline_calls(kt_text *module, const struct architecture *a) {
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *f = &kt_cpu_feature_table[i];
    if (!belongs_to(a, f->bit)) continue;
    kt_append(module,
              "define void @needs.%s() \"target-cpu\"=\"%s\" \"target-features\"=\"%s+%s\" { ret "
              "void }\n",
              f->name, a->plain_cpu, a->not_universal, f->name);
  }
  const char *path = kt_format(module->arena, "%s/calls.ll", kt_temporary_folder(module->arena));
  assert_ok(kt_write_file(module->arena, path, (kt_bytes){module->data, module->size}));
  const char *command[] = {"opt-19", "-mtriple", a->triple, "-passes=inline", "-S", path, NULL};
  const char *inlined = output_of(module->arena, command);
  assert_null(strstr(inlined, "not a recognized"));
  return inlined;
}

static void each_64_bit_processor_of_llvm_has_its_features(void **state) {
  kt_arena *arena = *state;
  for (const struct architecture *a = architectures; a < architectures + KT_COUNT(architectures);
       a++) {
    kt_words names = processors_of(arena, a);
    kt_text module = {.arena = arena};
    for (int i = 0; i < names.count; i++) append_caller(&module, a, i, names.items[i], "");
    const char *inlined = inline_calls(&module, a);
    for (int i = 0; i < names.count; i++) {
      kt_cpu cpu;
      assert_true(kt_find_processor(names.items[i], &cpu));
      kt_cpu_features expected = features_in_llvm(inlined, a, i, arena);
      if (cpu.features == expected && cpu.level == kt_cpu_level_within(expected)) continue;
      fail_msg("%s should have %s", names.items[i], kt_cpu_feature_list(expected, "").text);
    }
  }
}

/* Otherwise a routine's code could use a feature that its artifact does not ask for. LLVM 19 also
 * takes avx512fp16 to imply avx512dq and avx512vl, which are part of the level that it extends. */
static void a_feature_enables_nothing_beyond_its_prerequisites_and_level(void **state) {
  kt_arena *arena = *state;
  for (const struct architecture *a = architectures; a < architectures + KT_COUNT(architectures);
       a++) {
    kt_text module = {.arena = arena};
    for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
      const kt_cpu_feature *f = &kt_cpu_feature_table[i];
      assert_int_equal(f->bit, 1U << i);
      assert_true(f->prerequisites < f->bit);
      if (belongs_to(a, f->bit))
        append_caller(&module, a, i, a->plain_cpu, kt_format(arena, "+%s", f->name));
    }
    const char *inlined = inline_calls(&module, a);
    for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
      kt_cpu_features bit = kt_cpu_feature_table[i].bit;
      if (!belongs_to(a, bit)) continue;
      kt_cpu_features of_level = bit == KT_CPU_AVX512_FP16 ? KT_CPU_AVX512DQ | KT_CPU_AVX512VL : 0;
      assert_string_equal(kt_cpu_feature_list(kt_cpu_with_prerequisites(bit) | of_level, "").text,
                          kt_cpu_feature_list(features_in_llvm(inlined, a, i, arena), "").text);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_64_bit_processor_of_llvm_has_its_features),
      cmocka_unit_test(a_feature_enables_nothing_beyond_its_prerequisites_and_level),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
