/* A CPU as a set of features, and the levels: the sets that all of a model's code may use. A kernel
 * that uses more says so (kt_routine.features). Files and messages spell features by name, so the
 * bits may be renumbered. */
#ifndef KT_BASE_CPU_FEATURES_H
#define KT_BASE_CPU_FEATURES_H

#include "base/status.h"
#include "base/text.h"

typedef uint64_t kt_cpu_features;

/* Each comes after its prerequisites. */
enum {
  KT_CPU_SSE2 = 1 << 0,
  KT_CPU_SSSE3 = 1 << 1,
  KT_CPU_SSE4_1 = 1 << 2,
  KT_CPU_SSE4_2 = 1 << 3,
  KT_CPU_POPCNT = 1 << 4,
  KT_CPU_AVX = 1 << 5,
  KT_CPU_AVX2 = 1 << 6,
  KT_CPU_FMA = 1 << 7,
  KT_CPU_F16C = 1 << 8,
  KT_CPU_BMI = 1 << 9,
  KT_CPU_BMI2 = 1 << 10,
  KT_CPU_LZCNT = 1 << 11,
  KT_CPU_MOVBE = 1 << 12,
  KT_CPU_AVX512F = 1 << 13,
  KT_CPU_AVX512BW = 1 << 14,
  KT_CPU_AVX512CD = 1 << 15,
  KT_CPU_AVX512DQ = 1 << 16,
  KT_CPU_AVX512VL = 1 << 17,
  KT_CPU_AVX512_VNNI = 1 << 18,
  KT_CPU_AVX512_BF16 = 1 << 19,
  KT_CPU_AVX512_FP16 = 1 << 20,
  KT_CPU_AVX_VNNI = 1 << 21,
  KT_CPU_AMX_TILE = 1 << 22,
  KT_CPU_AMX_INT8 = 1 << 23,

  KT_CPU_NEON = 1 << 24,
  KT_CPU_DOTPROD = 1 << 25, /* sdot, udot */
  KT_CPU_I8MM = 1 << 26,    /* usdot, smmla */
  KT_CPU_FP16 = 1 << 27,    /* arithmetic; conversions are part of NEON */
  KT_CPU_BF16 = 1 << 28,
};
enum { KT_CPU_FEATURE_COUNT = 29 };

/* The words in which a CPU (by CPUID leaf and subleaf) or Linux (on Arm) reports features. */
typedef enum kt_feature_word {
  KT_CPUID_1_ECX,
  KT_CPUID_1_EDX,
  KT_CPUID_7_0_EBX,
  KT_CPUID_7_0_ECX,
  KT_CPUID_7_0_EDX,
  KT_CPUID_7_1_EAX,
  KT_CPUID_80000001_ECX,
  KT_HWCAP,
  KT_HWCAP2,
  KT_FEATURE_WORD_COUNT,
} kt_feature_word;

typedef struct kt_cpu_feature {
  kt_cpu_features bit;
  const char *name; /* LLVM's, as in -mattr */
  kt_feature_word word;
  int position;                  /* of its bit in `word` */
  kt_cpu_features prerequisites; /* the direct ones */
  unsigned xcr0;                 /* x86: the registers that the operating system must save */
} kt_cpu_feature;

extern const kt_cpu_feature kt_cpu_feature_table[KT_CPU_FEATURE_COUNT];

/* By LLVM's name, or with the underscores of /proc/cpuinfo; 0 if there is none. */
kt_cpu_features kt_cpu_feature_named(const char *name, size_t length);

/* Adds all that `features` need. */
kt_cpu_features kt_cpu_with_prerequisites(kt_cpu_features features);

/* Takes away `removed`, and then each feature that lacks a prerequisite. */
kt_cpu_features kt_cpu_without(kt_cpu_features features, kt_cpu_features removed);

/* The names in the table's order, each after `prefix` ("" or "+"), with commas between them. */
typedef struct kt_feature_list {
  char text[16 * KT_CPU_FEATURE_COUNT];
} kt_feature_list;
kt_feature_list kt_cpu_feature_list(kt_cpu_features features, const char *prefix);

/* Reads such a list, made without a prefix. False if it also has names that are not known. */
bool kt_parse_cpu_features(const char *list, kt_cpu_features *features);

kt_words kt_cpu_feature_names(kt_arena *arena, kt_cpu_features features);

/* KT_WRONG_DEVICE, naming what is missing, unless a CPU that `has` these has all that code `needs`.
 */
kt_status kt_check_cpu_features(kt_cpu_features has, kt_cpu_features needs);

typedef struct kt_cpu_level {
  const char *name; /* stored in artifacts and logs, as the architecture */
  kt_cpu_features features;
  kt_cpu_features key_feature; /* stands for the whole level in -mattr */
} kt_cpu_level;

/* Within an architecture, each includes those before it. */
enum { KT_X86_64, KT_X86_64_V2, KT_X86_64_V3, KT_X86_64_V4, KT_ARMV8, KT_CPU_LEVEL_COUNT };
extern const kt_cpu_level kt_cpu_levels[KT_CPU_LEVEL_COUNT];

/* By its name, or the highest that `features` include; NULL if there is none. */
const kt_cpu_level *kt_cpu_level_named(const char *name);
const kt_cpu_level *kt_cpu_level_within(kt_cpu_features features);

/* Those of `features` that code for `level` may use besides the level's own. Features that build on
 * a higher level's key feature are not among them: AVX-512 VNNI counts only with x86-64-v4. */
kt_cpu_features kt_cpu_extensions(const kt_cpu_level *level, kt_cpu_features features);

#endif
