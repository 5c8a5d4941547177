/* A device's facts, completed with its level's and with typical values. */
#include "ir/target.h"

#include <stdio.h>
#include <string.h>

enum { KIB = 1024, MIB = 1024 * KIB };

#define X86_TRIPLE "x86_64-unknown-linux-gnu"

/* What templates and LLVM need to know of each level, and its typical caches. */
static const kt_target level_facts[KT_CPU_LEVEL_COUNT] = {
    [KT_X86_64] = {.device.caches = {32 * KIB, 256 * KIB, 4 * MIB},
                   .triple = X86_TRIPLE,
                   .llvm_cpu = "x86-64",
                   .lanes = 4,
                   .registers = 16},
    [KT_X86_64_V2] = {.device.caches = {32 * KIB, 256 * KIB, 8 * MIB},
                      .triple = X86_TRIPLE,
                      .llvm_cpu = "x86-64-v2",
                      .lanes = 4,
                      .registers = 16},
    [KT_X86_64_V3] = {.device.caches = {32 * KIB, 256 * KIB, 8 * MIB},
                      .triple = X86_TRIPLE,
                      .llvm_cpu = "x86-64-v3",
                      .lanes = 8,
                      .registers = 16,
                      .has_fma = true},
    [KT_X86_64_V4] = {.device.caches = {32 * KIB, MIB, 16 * MIB},
                      .triple = X86_TRIPLE,
                      .llvm_cpu = "x86-64-v4",
                      .lanes = 16,
                      .registers = 32,
                      .has_fma = true,
                      .has_masks = true,
                      .has_memory_broadcast = true},
    [KT_ARMV8] = {.device.caches = {32 * KIB, 512 * KIB},
                  .triple = "aarch64-unknown-linux-gnu",
                  .llvm_cpu = "generic",
                  .lanes = 4,
                  .registers = 32,
                  .has_fma = true},
};

static void set_default(int64_t *value, int64_t typical) {
  if (*value <= 0) *value = typical;
}

/* "Technical Specifications per Compute Capability" in NVIDIA's programming guide. Code for no
 * particular GPU keeps to the least of those that can run it. */
static int64_t opt_in_shared_bytes(int capability, bool is_particular) {
  if (capability < 70) return 48L * KIB;
  if (capability < 80) return (is_particular && capability < 75 ? 96L : 64L) * KIB;
  if (is_particular && (capability == 80 || capability == 87)) return 163L * KIB;
  return (is_particular && capability >= 90 && capability < 110 ? 227L : 99L) * KIB;
}

void kt_limit_to_basic_launches(kt_target *target) {
  target->has_basic_launches = true;
  target->most_shared_bytes = target->device.shared_bytes;
}

static kt_status complete_gpu(kt_target *target) {
  kt_device_facts *device = &target->device;
  bool cuda = device->backend == KT_CUDA;
  int64_t number = 0;
  if (!device->architecture[0]) {
    snprintf(device->architecture, sizeof device->architecture, cuda ? "sm_75" : "opencl-1.2");
  }
  if (cuda ? strncmp(device->architecture, "sm_", 3) != 0 ||
                 !kt_parse_integer(device->architecture + 3, 10, 999, &number)
           : strcmp(device->architecture, "opencl-1.2") != 0) {
    return kt_fail(KT_INVALID, "'%s' is not an architecture of %s; write -arch=%s",
                   device->architecture, kt_backend_name(device->backend),
                   cuda ? "sm_80 or the like" : "opencl-1.2");
  }
  set_default(&device->block_limit, cuda ? 1024 : 256);
  set_default(&device->shared_bytes, cuda ? 48 * KIB : 32 * KIB);
  device->features = 0;
  target->lanes = 4;
  target->registers = 255;
  target->capability = (int)number;
  target->most_shared_bytes = device->shared_bytes < 48L * KIB
                                  ? device->shared_bytes
                                  : opt_in_shared_bytes(target->capability, *device->model);
  if (!cuda) kt_limit_to_basic_launches(target);
  target->has_fma = true;
  return NULL;
}

kt_status kt_target_from_device(const kt_device_facts *device, kt_target *target) {
  *target = (kt_target){.device = *device};
  if (device->backend != KT_CPU) return complete_gpu(target);
  const kt_cpu_level *level = kt_cpu_level_named(device->architecture);
  if (!level) {
    return kt_fail(KT_UNSUPPORTED, "the architecture '%s' is unknown; upgrade Kerntune",
                   device->architecture);
  }
  const kt_target *typical = &level_facts[level - kt_cpu_levels];
  kt_device_facts facts = *device;
  facts.features = level->features | kt_cpu_extensions(level, facts.features);
  if (!facts.caches[0]) set_default(&facts.caches[2], typical->device.caches[2]);
  set_default(&facts.caches[0], typical->device.caches[0]);
  set_default(&facts.caches[1], typical->device.caches[1]);
  *target = *typical;
  target->device = facts;
  target->level = level;
  return NULL;
}

kt_cpu_features kt_target_extensions(const kt_target *target, kt_cpu_features features) {
  return target->level ? features & ~target->level->features : 0;
}

kt_target kt_target_limited_to(const kt_target *target, kt_cpu_features features) {
  kt_target limited = *target;
  if (target->level) limited.device.features &= target->level->features | features;
  return limited;
}
