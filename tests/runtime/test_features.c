/* The way of CPU features from a routine to LLVM, through an artifact, and from a worker. */
#include <string.h>

#include "base/hash.h"
#include "compiler/codegen/codegen.h"
#include "runtime/artifact.h"
#include "runtime/cpu/host.h"
#include "tests/support/rig.h"
#include "tuner/worker/protocol.h"

/* Compiles an addition for `target`, as a routine that states `features`. */
static kt_status compile_addition(kt_arena *arena, const char *target, kt_cpu_features features,
                                  kt_object *object) {
  kt_rig rig = {.arena = arena};
  assert_ok(kt_target_parse(arena, target, &rig.target));
  const kt_space *space = kt_rig_space(&rig, "A:f32[64]; B:f32[i:64]=A[i]+1.0", (kt_layout){0});
  kt_schedule schedule = kt_default_schedule(space);
  const kt_routine *lowered;
  assert_ok(kt_lower(arena, space, &schedule, &lowered));
  kt_routine routine = *lowered;
  routine.features = features;
  const kt_generator *generator;
  kt_status absence = kt_generator_for(KT_CPU, &generator);
  kt_status_free(absence);
  if (absence) skip();
  void *toolchain;
  assert_ok(generator->open(arena, &rig.target, &toolchain));
  return generator->compile(arena, toolchain, &routine, 0, true, object);
}

static void only_a_routine_that_states_a_feature_uses_it(void **state) {
  kt_object plain, unstated, stated;
  assert_ok(compile_addition(*state, "llvm -mcpu=x86-64-v2", 0, &plain));
  assert_ok(compile_addition(*state, "llvm -mcpu=sandybridge", 0, &unstated));
  assert_ok(compile_addition(*state, "llvm -mcpu=sandybridge", KT_CPU_AVX, &stated));
  assert_string_equal(unstated.assembly, plain.assembly);
  assert_non_null(strstr(plain.assembly, "\taddps"));
  assert_non_null(strstr(stated.assembly, "\tvaddps"));
  assert_fails(compile_addition(*state, "llvm -mcpu=nehalem", KT_CPU_AVX, &stated), KT_INTERNAL,
               "uses avx, which the target lacks");
}

/* A model of no steps, for this CPU's level. */
static kt_bytes artifact_with(kt_arena *arena, kt_cpu_features features) {
  kt_device_facts host;
  kt_probe_cpu(&host);
  return kt_artifact_encode(arena, &(kt_artifact){.architecture = host.architecture,
                                                  .features = features,
                                                  .target = "",
                                                  .compiler_version = "",
                                                  .threads = 1});
}

static kt_status load(kt_bytes file) {
  kt_model *model;
  kt_status status = kt_model_load_memory(file.data, file.size, NULL, &model);
  kt_model_free(model);
  return status;
}

/* Replaces a word with one as long, and mends the checksum. */
static kt_bytes respelled(kt_bytes file, const char *word, const char *other) {
  char *start = (char *)file.data, *at = memmem(start, file.size, word, strlen(word));
  assert_non_null(at);
  for (size_t i = 0; word[i]; i++) at[i] = other[i];
  uint64_t checksum =
      kt_hash(start + KT_ARTIFACT_HEADER_BYTES, file.size - KT_ARTIFACT_HEADER_BYTES);
  memcpy(start + KT_ARTIFACT_HEADER_BYTES - sizeof checksum, &checksum, sizeof checksum);
  return file;
}

static void an_artifact_loads_only_where_its_features_are(void **state) {
  kt_device_facts host;
  kt_probe_cpu(&host);
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *feature = &kt_cpu_feature_table[i];
    bool is_here = host.features & feature->bit;
    const char *words = kt_format(*state, "lacks %s; compile it with --target \"llvm -mcpu=%s",
                                  feature->name, host.architecture);
    assert_fails(load(artifact_with(*state, host.features | feature->bit)),
                 is_here ? KT_OK : KT_WRONG_DEVICE, is_here ? "" : words);
  }
}

static void a_runtime_refuses_features_that_it_does_not_know(void **state) {
  assert_fails(load(respelled(artifact_with(*state, KT_CPU_DOTPROD), "dotprod", "sme2p99")),
               KT_UNSUPPORTED, "'sme2p99'; upgrade");
  /* As a runtime that does not know the section sees it. */
  assert_fails(
      load(respelled(artifact_with(*state, KT_CPU_DOTPROD), "cpu-features", "cpu-novelty!")),
      KT_UNSUPPORTED, "needs support for");
  kt_bytes plain = artifact_with(*state, 0);
  assert_null(memmem(plain.data, plain.size, "cpu-features", strlen("cpu-features")));
}

static kt_cpu_features features_read_from(kt_text reply) {
  kt_reader in = kt_reader_of((kt_bytes){reply.data, reply.size});
  kt_device_facts facts = kt_get_facts(&in);
  assert_false(in.failed);
  kt_target target;
  assert_ok(kt_target_from_device(&facts, &target));
  return target.device.features;
}

static void a_worker_may_report_fewer_features_or_newer_ones(void **state) {
  kt_text reply = {.arena = *state}, list = {.arena = *state};
  kt_put_facts(&reply, &(kt_device_facts){.architecture = "armv8-a", .features = KT_CPU_I8MM});
  assert_int_equal(features_read_from(reply), KT_CPU_NEON | KT_CPU_I8MM);
  kt_put_string(&list, "i8mm");
  reply.size -= list.size;
  assert_int_equal(features_read_from(reply), KT_CPU_NEON);
  kt_put_string(&reply, "neon,sme2,dotprod");
  assert_int_equal(features_read_from(reply), KT_CPU_NEON | KT_CPU_DOTPROD);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_routine_that_states_a_feature_uses_it),
      cmocka_unit_test(an_artifact_loads_only_where_its_features_are),
      cmocka_unit_test(a_runtime_refuses_features_that_it_does_not_know),
      cmocka_unit_test(a_worker_may_report_fewer_features_or_newer_ones),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
