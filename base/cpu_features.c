/* The table of CPU features. The x86 levels are the psABI's. */
#include "base/cpu_features.h"

#include <stdio.h>
#include <string.h>

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000 };

const kt_cpu_feature kt_cpu_feature_table[KT_CPU_FEATURE_COUNT] = {
    {KT_CPU_SSE2, "sse2", KT_CPUID_1_EDX, 26},
    {KT_CPU_SSSE3, "ssse3", KT_CPUID_1_ECX, 9, KT_CPU_SSE2},
    {KT_CPU_SSE4_1, "sse4.1", KT_CPUID_1_ECX, 19, KT_CPU_SSSE3},
    {KT_CPU_SSE4_2, "sse4.2", KT_CPUID_1_ECX, 20, KT_CPU_SSE4_1},
    {KT_CPU_POPCNT, "popcnt", KT_CPUID_1_ECX, 23, KT_CPU_SSE2},
    {KT_CPU_AVX, "avx", KT_CPUID_1_ECX, 28, KT_CPU_SSE4_2, .xcr0 = SAVES_YMM},
    {KT_CPU_AVX2, "avx2", KT_CPUID_7_0_EBX, 5, KT_CPU_AVX},
    {KT_CPU_FMA, "fma", KT_CPUID_1_ECX, 12, KT_CPU_AVX},
    {KT_CPU_F16C, "f16c", KT_CPUID_1_ECX, 29, KT_CPU_AVX},
    {KT_CPU_BMI, "bmi", KT_CPUID_7_0_EBX, 3, KT_CPU_SSE2},
    {KT_CPU_BMI2, "bmi2", KT_CPUID_7_0_EBX, 8, KT_CPU_SSE2},
    {KT_CPU_LZCNT, "lzcnt", KT_CPUID_80000001_ECX, 5, KT_CPU_SSE2},
    {KT_CPU_MOVBE, "movbe", KT_CPUID_1_ECX, 22, KT_CPU_SSE2},
    {KT_CPU_AVX512F, "avx512f", KT_CPUID_7_0_EBX, 16, KT_CPU_AVX2 | KT_CPU_FMA | KT_CPU_F16C,
     .xcr0 = SAVES_ZMM},
    {KT_CPU_AVX512BW, "avx512bw", KT_CPUID_7_0_EBX, 30, KT_CPU_AVX512F},
    {KT_CPU_AVX512CD, "avx512cd", KT_CPUID_7_0_EBX, 28, KT_CPU_AVX512F},
    {KT_CPU_AVX512DQ, "avx512dq", KT_CPUID_7_0_EBX, 17, KT_CPU_AVX512F},
    {KT_CPU_AVX512VL, "avx512vl", KT_CPUID_7_0_EBX, 31, KT_CPU_AVX512F},
    {KT_CPU_AVX512_VNNI, "avx512vnni", KT_CPUID_7_0_ECX, 11, KT_CPU_AVX512F},
    {KT_CPU_AVX512_BF16, "avx512bf16", KT_CPUID_7_1_EAX, 5, KT_CPU_AVX512BW},
    {KT_CPU_AVX512_FP16, "avx512fp16", KT_CPUID_7_0_EDX, 23, KT_CPU_AVX512BW},
    {KT_CPU_AVX_VNNI, "avxvnni", KT_CPUID_7_1_EAX, 4, KT_CPU_AVX2},
    {KT_CPU_AMX_TILE, "amx-tile", KT_CPUID_7_0_EDX, 24, KT_CPU_SSE2, .xcr0 = SAVES_TILES},
    {KT_CPU_AMX_INT8, "amx-int8", KT_CPUID_7_0_EDX, 25, KT_CPU_AMX_TILE},

    {KT_CPU_NEON, "neon", KT_HWCAP, 1},
    {KT_CPU_DOTPROD, "dotprod", KT_HWCAP, 20, KT_CPU_NEON},
    {KT_CPU_I8MM, "i8mm", KT_HWCAP2, 13, KT_CPU_NEON},
    {KT_CPU_FP16, "fullfp16", KT_HWCAP, 10, KT_CPU_NEON},
    {KT_CPU_BF16, "bf16", KT_HWCAP2, 14, KT_CPU_NEON},
};

enum {
  V2 = KT_CPU_SSE2 | KT_CPU_SSSE3 | KT_CPU_SSE4_1 | KT_CPU_SSE4_2 | KT_CPU_POPCNT,
  V3 = V2 | KT_CPU_AVX | KT_CPU_AVX2 | KT_CPU_FMA | KT_CPU_F16C | KT_CPU_BMI | KT_CPU_BMI2 |
       KT_CPU_LZCNT | KT_CPU_MOVBE,
  V4 = V3 | KT_CPU_AVX512F | KT_CPU_AVX512BW | KT_CPU_AVX512CD | KT_CPU_AVX512DQ | KT_CPU_AVX512VL,
};

const kt_cpu_level kt_cpu_levels[KT_CPU_LEVEL_COUNT] = {
    [KT_X86_64] = {.name = "x86-64", .features = KT_CPU_SSE2, .key_feature = KT_CPU_SSE2},
    [KT_X86_64_V2] = {.name = "x86-64-v2", .features = V2, .key_feature = KT_CPU_SSE4_2},
    [KT_X86_64_V3] = {.name = "x86-64-v3", .features = V3, .key_feature = KT_CPU_AVX2},
    [KT_X86_64_V4] = {.name = "x86-64-v4", .features = V4, .key_feature = KT_CPU_AVX512F},
    [KT_ARMV8] = {.name = "armv8-a", .features = KT_CPU_NEON, .key_feature = KT_CPU_NEON},
};

static bool is_spelling_of(const char *known, const char *name, size_t length) {
  for (size_t i = 0; i < length; i++) {
    if (*known && (name[i] == *known || (name[i] == '_' && *known == '-'))) {
      known++;
    } else if (name[i] != '_') {
      return false;
    }
  }
  return !*known;
}

kt_cpu_features kt_cpu_feature_named(const char *name, size_t length) {
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *feature = &kt_cpu_feature_table[i];
    if (is_spelling_of(feature->name, name, length)) return feature->bit;
  }
  return 0;
}

kt_cpu_features kt_cpu_with_prerequisites(kt_cpu_features features) {
  for (int i = KT_CPU_FEATURE_COUNT - 1; i >= 0; i--) {
    if (features & kt_cpu_feature_table[i].bit) features |= kt_cpu_feature_table[i].prerequisites;
  }
  return features;
}

kt_cpu_features kt_cpu_without(kt_cpu_features features, kt_cpu_features removed) {
  features &= ~removed;
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    if (kt_cpu_feature_table[i].prerequisites & ~features) features &= ~kt_cpu_feature_table[i].bit;
  }
  return features;
}

kt_feature_list kt_cpu_feature_list(kt_cpu_features features, const char *prefix) {
  kt_feature_list list = {""};
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    if (!(features & kt_cpu_feature_table[i].bit)) continue;
    size_t size = strlen(list.text);
    snprintf(list.text + size, sizeof list.text - size, "%s%s%s", size ? "," : "", prefix,
             kt_cpu_feature_table[i].name);
  }
  return list;
}

bool kt_parse_cpu_features(const char *list, kt_cpu_features *features) {
  bool are_known = true;
  for (*features = 0; *list; list += strspn(list, ",")) {
    size_t length = strcspn(list, ",");
    kt_cpu_features bit = kt_cpu_feature_named(list, length);
    are_known &= bit != 0;
    *features |= bit;
    list += length;
  }
  return are_known;
}

kt_words kt_cpu_feature_names(kt_arena *arena, kt_cpu_features features) {
  kt_words names = {0};
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    if (features & kt_cpu_feature_table[i].bit) KT_PUSH(arena, names, kt_cpu_feature_table[i].name);
  }
  return names;
}

kt_status kt_check_cpu_features(kt_cpu_features has, kt_cpu_features needs) {
  if (!(needs & ~has)) return NULL;
  return kt_fail(KT_WRONG_DEVICE, "this CPU lacks %s", kt_cpu_feature_list(needs & ~has, "").text);
}

const kt_cpu_level *kt_cpu_level_named(const char *name) {
  for (int i = 0; i < KT_CPU_LEVEL_COUNT; i++) {
    if (strcmp(kt_cpu_levels[i].name, name) == 0) return &kt_cpu_levels[i];
  }
  return NULL;
}

const kt_cpu_level *kt_cpu_level_within(kt_cpu_features features) {
  for (int i = KT_CPU_LEVEL_COUNT - 1; i >= 0; i--) {
    if (!(kt_cpu_levels[i].features & ~features)) return &kt_cpu_levels[i];
  }
  return NULL;
}

kt_cpu_features kt_cpu_extensions(const kt_cpu_level *level, kt_cpu_features features) {
  kt_cpu_features key_features = 0;
  for (int i = 0; i < KT_CPU_LEVEL_COUNT; i++) key_features |= kt_cpu_levels[i].key_feature;
  return kt_cpu_without(level->features | features, key_features & ~level->features) &
         ~level->features;
}
