/* Finding the CPU's name, instruction set and caches. */
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/cpu/affinity.h"
#include "runtime/cpu/host.h"

#if defined(__x86_64__)
#include <cpuid.h>

static const char *const levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

/* The bits of XCR0 that say that the kernel saves those registers. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

/* The first feature of the psABI's levels up to `level` that this CPU or its kernel lacks. The
 * compiler's __builtin_cpu_supports sees none on a CPU that is neither Intel's nor AMD's. */
static const char *missing_feature(int level) {
  unsigned ignored, basic = 0, structured = 0, extended = 0, saved = 0;
  __get_cpuid(1, &ignored, &ignored, &basic, &ignored);
  __get_cpuid_count(7, 0, &ignored, &structured, &ignored, &ignored);
  __get_cpuid(0x80000001, &ignored, &ignored, &extended, &ignored);
  if (basic & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(ignored) : "c"(0));
  bool has_ymm = basic & bit_AVX && (saved & SAVES_YMM) == SAVES_YMM;
  bool has_zmm = (saved & SAVES_ZMM) == SAVES_ZMM;
  const struct {
    int level;
    bool present;
    const char *name;
  } features[] = {
      {1, basic & bit_SSSE3, "ssse3"},
      {1, basic & bit_SSE4_2, "sse4.2"},
      {1, basic & bit_POPCNT, "popcnt"},
      {2, has_ymm && structured & bit_AVX2, "avx2"},
      {2, basic & bit_FMA, "fma"},
      {2, structured & bit_BMI, "bmi"},
      {2, structured & bit_BMI2, "bmi2"},
      {2, basic & bit_MOVBE, "movbe"},
      {2, basic & bit_F16C, "f16c"},
      {2, extended & bit_LZCNT, "lzcnt"},
      {3, has_zmm && structured & bit_AVX512F, "avx512f"},
      {3, structured & bit_AVX512BW, "avx512bw"},
      {3, structured & bit_AVX512CD, "avx512cd"},
      {3, structured & bit_AVX512DQ, "avx512dq"},
      {3, structured & bit_AVX512VL, "avx512vl"},
  };
  for (int i = 0; i < KT_COUNT(features); i++) {
    if (features[i].level <= level && !features[i].present) return features[i].name;
  }
  return NULL;
}

/* Hypervisors give different generations one brand string, so the family and model follow it. */
static void describe(kt_device_facts *facts) {
  unsigned brand[13] = {0}, signature = 0, ignored;
  for (size_t i = 0; i < 3; i++) {
    unsigned *part = &brand[4 * i];
    __get_cpuid(0x80000002 + (unsigned)i, &part[0], &part[1], &part[2], &part[3]);
  }
  __get_cpuid(1, &signature, &ignored, &ignored, &ignored);
  char name[96];
  snprintf(name, sizeof name, "%s (family %u model %u)", (const char *)brand,
           (signature >> 8 & 15) + (signature >> 20 & 255),
           (signature >> 4 & 15) | (signature >> 12 & 240));
  kt_set_device_model(facts, name);
  kt_read_caches("", 0, facts);
}

#elif defined(__aarch64__)

static const char *const levels[] = {"armv8-a"};

/* NEON and FMA are part of every AArch64 CPU. */
static const char *missing_feature(int level) {
  (void)level;
  return NULL;
}

static void describe(kt_device_facts *facts) {
  cpu_set_t allowed;
  kt_allowed_cores(&allowed);
  kt_describe_chip("", kt_host_topology(), &allowed, facts);
}

#else
#error "Kerntune runs on x86-64 and AArch64"
#endif

void kt_probe_cpu(kt_device_facts *facts) {
  *facts = (kt_device_facts){.backend = KT_CPU, .cores = kt_default_threads()};
  int level = KT_COUNT(levels) - 1;
  while (level > 0 && missing_feature(level)) level--;
  snprintf(facts->architecture, sizeof facts->architecture, "%s", levels[level]);
  describe(facts);
}

kt_status kt_cpu_accepts(const char *architecture) {
  for (int level = 0; level < KT_COUNT(levels); level++) {
    if (strcmp(architecture, levels[level]) != 0) continue;
    const char *missing = missing_feature(level);
    return missing ? kt_fail(KT_WRONG_DEVICE, "this CPU lacks %s", missing) : NULL;
  }
  return kt_fail(KT_WRONG_DEVICE, "this CPU is %s", levels[0]);
}
