/* Finding the CPU's name, features and caches. */
#include <stdio.h>

#include "runtime/cpu/affinity.h"
#include "runtime/cpu/host.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const kt_cpu_level *const baseline = &kt_cpu_levels[KT_X86_64];

/* Returns XCR0. The compiler's __builtin_cpu_supports would see no features on a CPU that is
 * neither Intel's nor AMD's. */
static unsigned read_feature_words(unsigned *words) {
  unsigned ignored, last_subleaf = 0, xcr0 = 0;
  __get_cpuid(1, &ignored, &ignored, &words[KT_CPUID_1_ECX], &words[KT_CPUID_1_EDX]);
  __get_cpuid_count(7, 0, &last_subleaf, &words[KT_CPUID_7_0_EBX], &words[KT_CPUID_7_0_ECX],
                    &words[KT_CPUID_7_0_EDX]);
  if (last_subleaf >= 1) {
    __get_cpuid_count(7, 1, &words[KT_CPUID_7_1_EAX], &ignored, &ignored, &ignored);
  }
  __get_cpuid(0x80000001, &ignored, &ignored, &words[KT_CPUID_80000001_ECX], &ignored);
  if (words[KT_CPUID_1_ECX] & bit_OSXSAVE) {
    __asm__ volatile("xgetbv" : "=a"(xcr0), "=d"(ignored) : "c"(0));
  }
  return xcr0;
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

kt_status kt_enable_cpu_features(kt_cpu_features features) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* older headers lack them */
  if (!(features & KT_CPU_AMX_TILE) ||
      syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0) {
    return NULL;
  }
  return kt_fail(KT_WRONG_DEVICE, "Linux does not let this process use AMX (%s); %s",
                 errno == ENOSPC ? "a thread's signal stack is too small for it" : strerror(errno),
                 "compile with -mattr=-amx-tile in the target to do without");
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static const kt_cpu_level *const baseline = &kt_cpu_levels[KT_ARMV8];

/* Linux reports only what all of a chip's cores have. There is no XCR0. */
static unsigned read_feature_words(unsigned *words) {
  words[KT_HWCAP] = (unsigned)getauxval(AT_HWCAP);
  words[KT_HWCAP2] = (unsigned)getauxval(AT_HWCAP2);
  return 0;
}

static void describe(kt_device_facts *facts) {
  cpu_set_t allowed;
  kt_allowed_cores(&allowed);
  kt_describe_chip("", kt_host_topology(), &allowed, facts);
}

kt_status kt_enable_cpu_features(kt_cpu_features features) {
  (void)features;
  return NULL;
}

#else
#error "Kerntune runs on x86-64 and AArch64"
#endif

static kt_cpu_features probe_features(void) {
  unsigned words[KT_FEATURE_WORD_COUNT] = {0}, xcr0 = read_feature_words(words);
  kt_cpu_features features = baseline->features;
  for (int i = 0; i < KT_CPU_FEATURE_COUNT; i++) {
    const kt_cpu_feature *feature = &kt_cpu_feature_table[i];
    bool is_reported = words[feature->word] >> feature->position & 1;
    bool is_usable = !(feature->xcr0 & ~xcr0) && !(feature->prerequisites & ~features);
    if (is_reported && is_usable) features |= feature->bit;
  }
  return features;
}

void kt_probe_cpu(kt_device_facts *facts) {
  *facts = (kt_device_facts){
      .backend = KT_CPU, .features = probe_features(), .cores = kt_default_threads()};
  snprintf(facts->architecture, sizeof facts->architecture, "%s",
           kt_cpu_level_within(facts->features)->name);
  describe(facts);
}

kt_status kt_cpu_accepts(const char *architecture) {
  const kt_cpu_level *level = kt_cpu_level_named(architecture);
  if (!level || !(level->features & baseline->features)) {
    return kt_fail(KT_WRONG_DEVICE, "this CPU is %s", baseline->name);
  }
  return kt_check_cpu_features(probe_features(), level->features);
}
