/* The 64-bit processors that LLVM knows, each at the highest level that it has whole. */
#include "ir/processors.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/suggestion.h"

static const struct processor_group {
  int level;
  kt_cpu_features more;
  const char *names; /* each between spaces */
} groups[] = {
    {KT_X86_64, 0,
     " generic athlon-fx athlon64 athlon64-sse3 k8 k8-sse3 nocona opteron opteron-sse3 "},
    {KT_X86_64, KT_CPU_SSSE3, " core2 core_2_duo_ssse3 "},
    {KT_X86_64, KT_CPU_POPCNT | KT_CPU_LZCNT, " amdfam10 barcelona "},
    {KT_X86_64, KT_CPU_SSSE3 | KT_CPU_MOVBE, " atom bonnell "},
    {KT_X86_64, KT_CPU_SSSE3 | KT_CPU_SSE4_1, " core_2_duo_sse4_1 penryn "},
    {KT_X86_64, KT_CPU_SSSE3 | KT_CPU_POPCNT | KT_CPU_LZCNT, " btver1 "},
    {KT_X86_64_V2, 0, " core_aes_pclmulqdq core_i7_sse4_2 corei7 nehalem westmere "},
    {KT_X86_64_V2, KT_CPU_MOVBE,
     " atom_sse4_2 atom_sse4_2_movbe goldmont goldmont-plus goldmont_plus silvermont slm"
     " tremont "},
    {KT_X86_64_V2, KT_CPU_AVX, " core_2nd_gen_avx corei7-avx sandybridge "},
    {KT_X86_64_V2, KT_CPU_AVX | KT_CPU_LZCNT, " bdver1 "},
    {KT_X86_64_V2, KT_CPU_AVX | KT_CPU_F16C, " core-avx-i core_3rd_gen_avx ivybridge "},
    {KT_X86_64_V2, KT_CPU_AVX | KT_CPU_FMA | KT_CPU_F16C | KT_CPU_BMI | KT_CPU_LZCNT,
     " bdver2 bdver3 "},
    {KT_X86_64_V2, KT_CPU_AVX | KT_CPU_F16C | KT_CPU_BMI | KT_CPU_LZCNT | KT_CPU_MOVBE, " btver2 "},
    {KT_X86_64_V3, 0,
     " bdver4 broadwell core-avx2 core_4th_gen_avx core_4th_gen_avx_tsx core_5th_gen_avx"
     " core_5th_gen_avx_tsx haswell skylake znver1 znver2 znver3 "},
    {KT_X86_64_V3, KT_CPU_AVX_VNNI,
     " alderlake arrowlake arrowlake-s arrowlake_s clearwaterforest gracemont grandridge"
     " lunarlake meteorlake pantherlake raptorlake sierraforest wildcatlake "},
    {KT_X86_64_V3, KT_CPU_AVX512F | KT_CPU_AVX512CD, " knl knm mic_avx512 "},
    {KT_X86_64_V4, 0, " cannonlake skx skylake-avx512 skylake_avx512 "},
    {KT_X86_64_V4, KT_CPU_AVX512_VNNI,
     " cascadelake icelake-client icelake-server icelake_client icelake_server rocketlake"
     " tigerlake "},
    {KT_X86_64_V4, KT_CPU_AVX512_VNNI | KT_CPU_AVX512_BF16, " cooperlake znver4 "},
    {KT_X86_64_V4, KT_CPU_AVX512_VNNI | KT_CPU_AVX512_BF16 | KT_CPU_AVX_VNNI, " znver5 znver6 "},
    {KT_X86_64_V4, KT_CPU_AVX512_VNNI | KT_CPU_AVX512_BF16 | KT_CPU_AVX512_FP16 | KT_CPU_AVX_VNNI,
     " novalake "},
    {KT_X86_64_V4,
     KT_CPU_AVX512_VNNI | KT_CPU_AVX512_BF16 | KT_CPU_AVX512_FP16 | KT_CPU_AVX_VNNI |
         KT_CPU_AMX_TILE | KT_CPU_AMX_INT8,
     " diamondrapids emeraldrapids graniterapids graniterapids-d graniterapids_d sapphirerapids "},
    {KT_ARMV8, 0,
     " apple-a7 apple-a8 apple-a9 apple-a10 cortex-a34 cortex-a35 cortex-a53 cortex-a57"
     " cortex-a72 cortex-a73 cyclone exynos-m3 falkor kryo thunderx thunderx2t99 thunderx3t110"
     " thunderxt81 thunderxt83 thunderxt88 "},
    {KT_ARMV8, KT_CPU_FP16, " a64fx apple-a11 apple-a12 apple-s4 apple-s5 carmel "},
    {KT_ARMV8, KT_CPU_DOTPROD, " saphira "},
    {KT_ARMV8, KT_CPU_DOTPROD | KT_CPU_FP16,
     " apple-a13 apple-a14 apple-m1 apple-s6 apple-s7 apple-s8 cortex-a55 cortex-a65"
     " cortex-a65ae cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae"
     " cortex-a78c cortex-r82 cortex-r82ae cortex-x1 cortex-x1c exynos-m4 exynos-m5 neoverse-e1"
     " neoverse-n1 tsv110 "},
    {KT_ARMV8, KT_CPU_DOTPROD | KT_CPU_I8MM | KT_CPU_FP16 | KT_CPU_BF16,
     " ampere1 ampere1a ampere1b ampere1c apple-a15 apple-a16 apple-a17 apple-a18 apple-a19"
     " apple-latest apple-m2 apple-m3 apple-m4 apple-m5 apple-s9 apple-s10 c1-nano c1-premium"
     " c1-pro c1-ultra cobalt-100 cortex-a320 cortex-a510 cortex-a520 cortex-a520ae cortex-a710"
     " cortex-a715 cortex-a720 cortex-a720ae cortex-a725 cortex-x2 cortex-x3 cortex-x4"
     " cortex-x925 fujitsu-monaka gb10 grace neoverse-512tvb neoverse-n2 neoverse-n3"
     " neoverse-v1 neoverse-v2 neoverse-v3 neoverse-v3ae olympus oryon-1 "},
};

bool kt_find_processor(const char *name, kt_cpu *cpu) {
  const kt_cpu_level *level = kt_cpu_level_named(name);
  kt_cpu_features more = 0;
  char word[48];
  snprintf(word, sizeof word, " %s ", name);
  for (int i = 0; i < KT_COUNT(groups) && !level && !strchr(name, ' '); i++) {
    if (!strstr(groups[i].names, word)) continue;
    level = &kt_cpu_levels[groups[i].level];
    more = groups[i].more;
  }
  if (level) *cpu = (kt_cpu){.level = level, .features = level->features | more};
  return level != NULL;
}

kt_status kt_unknown_processor(kt_arena *arena, const char *name) {
  kt_suggestion suggestion = {.given = name};
  for (int i = 0; i < KT_CPU_LEVEL_COUNT; i++) kt_suggest(&suggestion, kt_cpu_levels[i].name);
  for (int i = 0; i < KT_COUNT(groups); i++) kt_suggest_words(arena, &suggestion, groups[i].names);
  return kt_fail(KT_UNSUPPORTED,
                 "'%s' is not a known 64-bit x86 or Arm CPU%s; -mcpu takes x86-64, x86-64-v2, "
                 "x86-64-v3 (AVX2), x86-64-v4 (AVX-512), armv8-a or a processor such as haswell",
                 name, kt_did_you_mean(arena, &suggestion, ""));
}

static void add_feature(kt_cpu *cpu, const char *name) {
  kt_cpu_features bit = kt_cpu_feature_named(name, strlen(name));
  kt_cpu_features added = kt_cpu_with_prerequisites(bit);
  if (!(added & cpu->level->features)) return;
  cpu->features |= added;
  /* Logs made under -mattr=+avx512fp16 have the level of +avx512f, which begins that name. */
  if (bit == KT_CPU_AVX512_FP16) bit = KT_CPU_AVX512F;
  for (const kt_cpu_level *l = cpu->level; l < kt_cpu_levels + KT_CPU_LEVEL_COUNT; l++) {
    if (l->key_feature == bit) *cpu = (kt_cpu){.level = l, .features = cpu->features | l->features};
  }
}

static kt_status remove_feature(kt_arena *arena, kt_cpu *cpu, const char *name) {
  kt_cpu_features bit = kt_cpu_feature_named(name, strlen(name));
  if (!bit) {
    kt_suggestion suggestion = {.given = name};
    for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
      kt_suggest(&suggestion, kt_cpu_feature_table[i].name);
    }
    return kt_fail(KT_UNSUPPORTED, "-mattr cannot remove '%s'%s; this CPU's features are %s", name,
                   kt_did_you_mean(arena, &suggestion, ""),
                   kt_cpu_feature_list(cpu->features, "").text);
  }
  cpu->features = kt_cpu_without(cpu->features, bit);
  const kt_cpu_level *level = kt_cpu_level_within(cpu->features & cpu->level->features);
  if (!level) return kt_fail(KT_UNSUPPORTED, "all code needs %s; drop -%s from -mattr", name, name);
  cpu->level = level;
  return NULL;
}

kt_status kt_apply_mattr(kt_arena *arena, const char *mattr, kt_cpu *cpu) {
  for (char *rest = kt_format(arena, "%s", mattr); rest;) {
    const char *word = strsep(&rest, ", ");
    if (*word == '+') add_feature(cpu, word + 1);
    if (*word == '-') KT_TRY(remove_feature(arena, cpu, word + 1));
  }
  return NULL;
}
