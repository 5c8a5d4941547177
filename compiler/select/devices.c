/* Matching a target to the devices that a log names. */
#include "compiler/select/devices.h"

#include <string.h>

#include "base/map.h"
#include "ir/target_match.h"

typedef struct device {
  const char *identity;
  bool is_compatible; /* it runs the same code as the target */
  bool is_described;  /* and the target may mean it */
  int64_t keys;
  kt_target target; /* if it is compatible */
} device;

struct kt_device_match {
  kt_arena *arena;
  const kt_target *target;
  KT_LIST(device *) devices;
  kt_map by_identity;
  const char *chosen, *former;
};

kt_device_match *kt_device_match_create(kt_arena *arena, const kt_target *target) {
  kt_device_match match = {.arena = arena, .target = target, .by_identity = {.arena = arena}};
  return kt_duplicate(arena, &match, sizeof match);
}

static device *device_of(kt_device_match *match, const char *identity) {
  device *known = kt_map_get(&match->by_identity, identity, strlen(identity));
  if (known) return known;
  const kt_device_facts *wanted = &match->target->device;
  device found = {.identity = identity};
  kt_target other;
  kt_status status = kt_target_parse(match->arena, identity, &other);
  if (!status && other.device.backend == wanted->backend) {
    bool is_same_code = strcmp(other.device.architecture, wanted->architecture) == 0;
    found.target = other;
    found.is_compatible =
        is_same_code || wanted->backend != KT_CPU || kt_target_was_known_as(match->target, &other);
    found.is_described = kt_target_may_mean(match->target, &other);
  }
  kt_status_free(status);
  known = kt_duplicate(match->arena, &found, sizeof found);
  kt_map_put(&match->by_identity, identity, strlen(identity), known);
  KT_PUSH(match->arena, match->devices, known);
  return known;
}

void kt_count_device(kt_device_match *match, const char *identity, int64_t keys) {
  device_of(match, identity)->keys += keys;
}

/* Whether `former` is an earlier release's name for `present`, with times of the same code. */
static bool is_former_name(const kt_target *present, const device *former) {
  return former->is_compatible && kt_target_was_known_as(present, &former->target) &&
         strcmp(present->device.architecture, former->target.device.architecture) == 0;
}

static bool has_later_name(const kt_device_match *match, const device *former) {
  for (int i = 0; i < match->devices.count; i++) {
    const device *d = match->devices.items[i];
    if (d->is_described && is_former_name(&d->target, former)) return true;
  }
  return false;
}

static const char *find_described(const kt_device_match *match, const kt_listener *listener) {
  const char *own = kt_target_identity(match->arena, match->target);
  if (kt_map_get(&match->by_identity, own, strlen(own))) return own;
  const device *best = NULL;
  kt_text described = {.arena = match->arena};
  int count = 0;
  for (int i = 0; i < match->devices.count; i++) {
    const device *d = match->devices.items[i];
    if (!d->is_described || has_later_name(match, d)) continue;
    kt_append(&described, "%s[%s]", count++ ? ", " : "", d->identity);
    if (!best || d->keys > best->keys) best = d;
  }
  if (count > 1) {
    kt_tell(listener, KT_NOTE,
            "the log has %d devices that match the target: %s; using [%s], which has the most "
            "records; give one as --target to choose",
            count, described.data, best->identity);
  }
  return best ? best->identity : own;
}

static const char *find_former(kt_device_match *match) {
  const device *chosen = device_of(match, match->chosen), *best = NULL;
  for (int i = 0; chosen->is_compatible && i < match->devices.count; i++) {
    const device *d = match->devices.items[i];
    if (is_former_name(&chosen->target, d) && (!best || d->keys > best->keys)) best = d;
  }
  return best ? best->identity : NULL;
}

void kt_choose_device(kt_device_match *match, const kt_listener *listener) {
  match->chosen = find_described(match, listener);
  match->former = find_former(match);
}

const char *kt_chosen_device(const kt_device_match *match) {
  return match->chosen;
}

const char *kt_former_device(const kt_device_match *match) {
  return match->former;
}

bool kt_is_chosen_device(const kt_device_match *match, const char *identity) {
  return strcmp(identity, match->chosen) == 0 ||
         (match->former && strcmp(identity, match->former) == 0);
}

bool kt_is_compatible_device(kt_device_match *match, const char *identity) {
  return device_of(match, identity)->is_compatible;
}
