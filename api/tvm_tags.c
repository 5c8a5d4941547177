/* The tags that TVM registers, as of its 0.27, for the hardware that Kerntune serves. */
#include <string.h>
#include <strings.h>

#include "api/tvm_target.h"
#include "base/numbers.h"
#include "base/suggestion.h"

static const struct tags {
  const char *family, *text;
  const char *names; /* each between spaces */
} tags[] = {
    {"nvidia/", "cuda -arch=sm_50",
     " geforce-830m geforce-840m geforce-930m geforce-940m geforce-gtx-750 geforce-gtx-750-ti"
     " geforce-gtx-850m geforce-gtx-860m-sm-50 geforce-gtx-950m geforce-gtx-960m nvidia-nvs-810"
     " quadro-k1200 quadro-k2200 quadro-k620 quadro-k620m quadro-m1000m quadro-m1200"
     " quadro-m2000m quadro-m3000m quadro-m4000m quadro-m5000m quadro-m500m quadro-m520"
     " quadro-m600m "},
    {"nvidia/", "cuda -arch=sm_52",
     " geforce-910m geforce-gtx-950 geforce-gtx-960 geforce-gtx-965m geforce-gtx-970"
     " geforce-gtx-970m geforce-gtx-980 geforce-gtx-980-ti geforce-gtx-980m geforce-gtx-titan-x"
     " quadro-m2000 quadro-m2200 quadro-m4000 quadro-m5000 quadro-m5500m quadro-m6000"
     " quadro-m6000-24gb quadro-m620 tesla-m40 tesla-m60 "},
    {"nvidia/", "cuda -arch=sm_53", " jetson-nano jetson-tx1 tegra-x1 "},
    {"nvidia/", "cuda -arch=sm_60", " quadro-gp100 tesla-p100 "},
    {"nvidia/", "cuda -arch=sm_61",
     " geforce-gtx-1050 geforce-gtx-1060 geforce-gtx-1070 geforce-gtx-1070-ti geforce-gtx-1080"
     " geforce-gtx-1080-ti nvidia-titan-x nvidia-titan-xp p520 p620 quadro-p1000 quadro-p2000"
     " quadro-p2200 quadro-p3000 quadro-p3200 quadro-p400 quadro-p4000 quadro-p4200 quadro-p500"
     " quadro-p5000 quadro-p5200 quadro-p600 quadro-p6000 quadro-p620 tesla-p4 tesla-p40 "},
    {"nvidia/", "cuda -arch=sm_62", " jetson-tx2 "},
    {"nvidia/", "cuda -arch=sm_70", " nvidia-titan-v nvidia-v100 quadro-gv100 "},
    {"nvidia/", "cuda -arch=sm_72", " jetson-agx-xavier "},
    {"nvidia/", "cuda -arch=sm_75",
     " geforce-rtx-2060 geforce-rtx-2070 geforce-rtx-2080 geforce-rtx-2080-ti nvidia-t4"
     " nvidia-titan-rtx quadro-rtx-4000 quadro-rtx-5000 quadro-rtx-6000 quadro-rtx-8000 rtx-3000"
     " rtx-4000 rtx-5000 t1000 t2000 "},
    {"nvidia/", "cuda -arch=sm_80", " nvidia-a100 nvidia-a30 "},
    {"nvidia/", "cuda -arch=sm_86",
     " geforce-rtx-3060 geforce-rtx-3070 geforce-rtx-3070-ti geforce-rtx-3080 geforce-rtx-3080-ti"
     " geforce-rtx-3090 geforce-rtx-3090-ti nvidia-a10 nvidia-a10g nvidia-a16 nvidia-a2"
     " nvidia-a40 rtx-a6000 "},
    {"nvidia/", "cuda -arch=sm_87", " jetson-agx-orin-32gb jetson-agx-orin-64gb jetson-orin-nano "},
    {"nvidia/", "cuda -arch=sm_89", " geforce-rtx-4070-ti geforce-rtx-4090 "},
    {"nvidia/", "cuda -arch=sm_90", " nvidia-h100 "},
    {"nvidia/", "cuda -arch=sm_100", " nvidia-b100 "},
    {"nvidia/", "cuda -arch=sm_110", " jetson-agx-thor "},
    {"nvidia/", "cuda -arch=sm_120", " geforce-rtx-5060-ti "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=1", " c5.large "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=2", " c5.xlarge "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=4", " c5.2xlarge "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=8", " c5.4xlarge "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=18", " c5.9xlarge "},
    {"aws/cpu/", "llvm -mcpu=cascadelake -num-cores=24", " c5.12xlarge "},
    {"aws/cpu/", "llvm -mcpu=skylake-avx512 -num-cores=36", " c5.18xlarge "},
    {"aws/cpu/", "llvm -mcpu=cascadelake -num-cores=48", " c5.24xlarge "},
    {"raspberry-pi/", "llvm -mcpu=cortex-a72 -model=bcm2711", " 4b-aarch64 "},
    {"arm/", "llvm -mcpu=cortex-a72 -model=bcm2711", " rasp4b64 "},
    {"arm/", "llvm -mcpu=cortex-a72 -model=rk3399", " rk3399 "},
    {"arm/", "llvm -mcpu=cortex-a73 -model=snapdragon835", " pixel2 "},
    {"arm/", "llvm -mcpu=cortex-a73 -model=kirin970", " mate10 "},
    {"arm/", "llvm -mcpu=cortex-a53 -model=ultra96", " ultra96 "},
    {"arm/", "llvm -mcpu=thunderxt88 -model=thunderx", " thunderx "},
    {"qcom/", "opencl -model=Adreno -max_shared_memory_per_block=16384",
     " adreno-opencl adreno-opencl-clml adreno-opencl-texture "},
};

static const struct family {
  const char *prefix, *remedy;
} families[] = {
    {"nvidia/", "GPUs from sm_50 on are served: give the architecture, as in 'cuda -arch=sm_86'"},
    {"aws/", "give the CPU, as in graviton3 or 'llvm -mcpu=cascadelake -num-cores=8'"},
    {"raspberry-pi/", "with a 64-bit system, use raspberry-pi-3, raspberry-pi-4 or raspberry-pi-5"},
    {"arm/", "32-bit Arm is not served: for a 64-bit system give the core, as in 'llvm "
             "-mcpu=cortex-a53'"},
    {"qcom/", "Hexagon and Vulkan are not served: use qcom/adreno-opencl or android-arm64"},
    {"apple/", "Metal and macOS are not served: under Linux, use 'llvm -mcpu=apple-m1'"},
    {"riscv/", "RISC-V is not served: the CPUs are x86-64 and AArch64"},
};

static bool starts_with(const char *text, const char *prefix) {
  return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

kt_status kt_tag_string(kt_arena *arena, const char *tag, const char **text) {
  kt_suggestion suggestion = {.given = tag};
  const char *family = "";
  for (const struct tags *row = tags; row < tags + KT_COUNT(tags); row++) {
    if (!starts_with(tag, row->family)) continue;
    family = row->family;
    suggestion.given = tag + strlen(family);
    if (!strchr(tag, ' ') && strcasestr(row->names, kt_format(arena, " %s ", suggestion.given))) {
      *text = row->text;
      return NULL;
    }
    kt_suggest_words(arena, &suggestion, row->names);
  }
  for (int i = 0; i < KT_COUNT(families); i++) {
    if (!starts_with(tag, families[i].prefix)) continue;
    return kt_fail(KT_UNSUPPORTED,
                   "'%s' is no file, and no tag of TVM's that Kerntune serves%s; %s", tag,
                   kt_did_you_mean(arena, &suggestion, family), families[i].remedy);
  }
  return kt_fail(KT_NOT_FOUND, "'%s' is not one of TVM's tags, such as nvidia/nvidia-a100", tag);
}
