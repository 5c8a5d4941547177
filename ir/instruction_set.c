/* The facts of each instruction set. The processors are the 64-bit ones that LLVM knows, each at
 * the highest level that it has whole. */
#include "ir/instruction_set.h"

#include <stdio.h>
#include <string.h>

#define X86 "x86_64-unknown-linux-gnu"
enum { KIB = 1024, MIB = 1024 * KIB };

const kt_instruction_set kt_instruction_sets[KT_INSTRUCTION_SET_COUNT] = {
    {"x86-64",
     " generic amdfam10 athlon-fx athlon64 athlon64-sse3 atom barcelona bonnell btver1 core2"
     " core_2_duo_sse4_1 core_2_duo_ssse3 k8 k8-sse3 nocona opteron opteron-sse3 penryn ",
     "+sse2",
     {{.caches = {32 * KIB, 256 * KIB, 4 * MIB}}, X86, "x86-64", 4, 16}},
    {"x86-64-v2",
     " atom_sse4_2 atom_sse4_2_movbe bdver1 bdver2 bdver3 btver2 core-avx-i core_2nd_gen_avx"
     " core_3rd_gen_avx core_aes_pclmulqdq core_i7_sse4_2 corei7 corei7-avx goldmont"
     " goldmont-plus goldmont_plus ivybridge nehalem sandybridge silvermont slm tremont westmere ",
     "+sse4.2",
     {{.caches = {32 * KIB, 256 * KIB, 8 * MIB}}, X86, "x86-64-v2", 4, 16}},
    {"x86-64-v3",
     " alderlake arrowlake arrowlake-s arrowlake_s bdver4 broadwell clearwaterforest core-avx2"
     " core_4th_gen_avx core_4th_gen_avx_tsx core_5th_gen_avx core_5th_gen_avx_tsx gracemont"
     " grandridge haswell knl knm lunarlake meteorlake mic_avx512 pantherlake raptorlake"
     " sierraforest skylake wildcatlake znver1 znver2 znver3 ",
     "+avx2",
     {{.caches = {32 * KIB, 256 * KIB, 8 * MIB}}, X86, "x86-64-v3", 8, 16, true}},
    {"x86-64-v4",
     " cannonlake cascadelake cooperlake diamondrapids emeraldrapids graniterapids"
     " graniterapids-d graniterapids_d icelake-client icelake-server icelake_client"
     " icelake_server novalake rocketlake sapphirerapids skx skylake-avx512 skylake_avx512"
     " tigerlake znver4 znver5 znver6 ",
     "+avx512f",
     {{.caches = {32 * KIB, MIB, 16 * MIB}}, X86, "x86-64-v4", 16, 32, true, true, true}},
    {"armv8-a",
     " a64fx ampere1 ampere1a ampere1b ampere1c apple-a7 apple-a8 apple-a9 apple-a10 apple-a11"
     " apple-a12 apple-a13 apple-a14 apple-a15 apple-a16 apple-a17 apple-a18 apple-a19"
     " apple-latest apple-m1 apple-m2 apple-m3 apple-m4 apple-m5 apple-s4 apple-s5 apple-s6"
     " apple-s7 apple-s8 apple-s9 apple-s10 c1-nano c1-premium c1-pro c1-ultra carmel cobalt-100"
     " cortex-a320 cortex-a34 cortex-a35 cortex-a510 cortex-a520 cortex-a520ae cortex-a53"
     " cortex-a55 cortex-a57 cortex-a65 cortex-a65ae cortex-a710 cortex-a715 cortex-a72"
     " cortex-a720 cortex-a720ae cortex-a725 cortex-a73 cortex-a75 cortex-a76 cortex-a76ae"
     " cortex-a77 cortex-a78 cortex-a78ae cortex-a78c cortex-r82 cortex-r82ae cortex-x1"
     " cortex-x1c cortex-x2 cortex-x3 cortex-x4 cortex-x925 cyclone exynos-m3 exynos-m4 exynos-m5"
     " falkor fujitsu-monaka gb10 grace kryo neoverse-512tvb neoverse-e1 neoverse-n1 neoverse-n2"
     " neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 neoverse-v3ae olympus oryon-1 saphira"
     " thunderx thunderx2t99 thunderx3t110 thunderxt81 thunderxt83 thunderxt88 tsv110 ",
     "+neon",
     {{.caches = {32 * KIB, 512 * KIB}}, "aarch64-unknown-linux-gnu", "generic", 4, 32, true}},
};

const kt_instruction_set *kt_instruction_set_of(const char *processor) {
  char word[48];
  snprintf(word, sizeof word, " %s ", processor);
  for (int i = 0; i < KT_INSTRUCTION_SET_COUNT && !strchr(processor, ' '); i++) {
    const kt_instruction_set *set = &kt_instruction_sets[i];
    if (strcmp(set->name, processor) == 0 || strstr(set->processors, word)) return set;
  }
  return NULL;
}
