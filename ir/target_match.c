/* Which devices a target stands for. An Arm chip's model lists its cores; see base/arm_cores.h. */
#include "ir/target_match.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arm_cores.h"

bool kt_target_runs(const kt_target *device, const kt_target *code) {
  const char *has = device->device.architecture, *needs = code->device.architecture;
  if (device->device.backend != code->device.backend) return false;
  if (device->device.backend == KT_CUDA) {
    return strtol(has + strlen("sm_"), NULL, 10) >= strtol(needs + strlen("sm_"), NULL, 10);
  }
  if (device->device.backend != KT_CPU) return strcmp(has, needs) == 0;
  return kt_target_has(device, code->device.features);
}

static bool chip_of(const kt_target *target, kt_chip *chip) {
  return target->device.backend == KT_CPU && kt_parse_chip(target->device.model, chip);
}

static bool uses(const kt_chip *chip, const char *processor) {
  for (int i = 0; i < chip->count; i++) {
    if (chip->clusters[i].is_used && kt_core_is(chip->clusters[i].type, processor)) return true;
  }
  return false;
}

/* Whether the chip has each of the processors in a list, and no others. */
static bool is_made_of(const kt_chip *chip, const char *processors) {
  unsigned listed = 0;
  for (const char *at = processors; *at; at += strspn(at, ",")) {
    char processor[32];
    int length = (int)strcspn(at, ",");
    snprintf(processor, sizeof processor, "%.*s", length, at);
    unsigned such = 0;
    for (int i = 0; i < chip->count; i++) {
      if (kt_core_is(chip->clusters[i].type, processor)) such |= 1U << i;
    }
    if (!such) return false;
    listed |= such;
    at += length;
  }
  return listed == (1U << chip->count) - 1;
}

static bool has_same_caches(const kt_target *a, const kt_target *b) {
  return memcmp(a->device.caches, b->device.caches, sizeof a->device.caches) == 0;
}

/* Whether `partial` is what cpu0 alone tells of `chip`. */
static bool starts_like(const kt_chip *chip, const kt_chip *partial) {
  return partial->is_partial && !chip->is_partial &&
         (!partial->count || partial->clusters[0].type == chip->clusters[0].type);
}

bool kt_target_was_known_as(const kt_target *present, const kt_target *former) {
  const kt_device_facts *now = &present->device, *then = &former->device;
  if (now->backend != KT_CPU || then->backend != KT_CPU || !*now->model) return false;
  if (!kt_target_has(present, former->level->features)) return false;
  kt_chip chip, partial;
  if (chip_of(present, &chip) && chip_of(former, &partial)) {
    /* cpu0's caches are not those of a chip's other clusters. */
    return starts_like(&chip, &partial) && (chip.count > 1 || has_same_caches(present, former));
  }
  return strcmp(now->model, then->model) == 0 && has_same_caches(present, former) &&
         present->level != former->level && former->level == &kt_cpu_levels[KT_X86_64];
}

bool kt_target_fits_model(const kt_target *wanted, const kt_target *device) {
  const char *model = wanted->device.model;
  kt_chip chip, named;
  if (!chip_of(device, &chip)) {
    return strcasestr(device->device.model, model) && (*model || !*wanted->processor);
  }
  if (chip_of(wanted, &named)) {
    return strcasecmp(model, device->device.model) == 0 || starts_like(&chip, &named) ||
           (chip.count && starts_like(&named, &chip)) || !named.count;
  }
  /* No probe gives a board's name, so beside its cores that is only a label. */
  if (!*wanted->processor && !*wanted->core_types) return strcasestr(device->device.model, model);
  return (!*wanted->processor || uses(&chip, wanted->processor)) &&
         (!*wanted->core_types || is_made_of(&chip, wanted->core_types));
}

bool kt_target_may_mean(const kt_target *wanted, const kt_target *device) {
  const kt_device_facts *a = &wanted->device, *b = &device->device;
  if (wanted->allows_tf32 != device->allows_tf32) return false;
  if (strcmp(a->architecture, b->architecture) != 0) return false;
  /* A target with the full name and the cores is one device, and other caches make another. */
  kt_chip chip;
  bool is_particular =
      a->cores > 0 && *a->model && (strcmp(a->model, b->model) == 0 || chip_of(wanted, &chip));
  if (!is_particular) return kt_target_fits_model(wanted, device);
  return kt_target_was_known_as(wanted, device) ||
         (kt_target_was_known_as(device, wanted) && chip_of(device, &chip) && chip.count == 1);
}
