/* A device's facts, completed with its instruction set's and with typical values. */
#include "ir/target.h"

#include <stdio.h>
#include <string.h>

#include "ir/instruction_set.h"

enum { KIB = 1024 };

static void fall_back(int64_t *value, int64_t typical) {
  if (*value <= 0) *value = typical;
}

static kt_status complete_gpu(kt_target *target) {
  kt_device_facts *device = &target->device;
  bool cuda = device->backend == KT_CUDA;
  int64_t number;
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
  fall_back(&device->block_limit, cuda ? 1024 : 256);
  fall_back(&device->shared_bytes, cuda ? 48 * KIB : 32 * KIB);
  target->lanes = 4;
  target->registers = 255;
  target->has_fma = true;
  return NULL;
}

kt_status kt_target_from_device(const kt_device_facts *device, kt_target *target) {
  *target = (kt_target){.device = *device};
  if (device->backend != KT_CPU) return complete_gpu(target);
  const kt_instruction_set *set = kt_instruction_set_of(device->architecture);
  if (!set) {
    return kt_fail(KT_UNSUPPORTED, "the architecture '%s' is unknown; upgrade Kerntune",
                   device->architecture);
  }
  kt_device_facts facts = *device;
  snprintf(facts.architecture, sizeof facts.architecture, "%s", set->name);
  if (!facts.caches[0]) fall_back(&facts.caches[2], set->facts.device.caches[2]);
  fall_back(&facts.caches[0], set->facts.device.caches[0]);
  fall_back(&facts.caches[1], set->facts.device.caches[1]);
  *target = set->facts;
  target->device = facts;
  return NULL;
}
