/* A key's layouts are such as "last,last->last", followed by " strict" if it is restricted. */
#include "compiler/select/record_key.h"

#include <string.h>

static const char strict_suffix[] = " strict";

kt_record_key kt_record_key_on(kt_arena *arena, const kt_kernel_instance *instance,
                               const char *device, bool is_restricted) {
  const kt_problem *problem = &instance->space->nest->problem;
  const char *layouts = kt_io_layouts_text(arena, &instance->layouts);
  return (kt_record_key){.workload = problem->workload->text,
                         .family = problem->workload->family,
                         .device = device,
                         .threads = problem->threads,
                         .layouts = is_restricted ? kt_format(arena, "%s%s", layouts, strict_suffix)
                                                  : layouts};
}

kt_record_key kt_record_key_of(kt_arena *arena, const kt_kernel_instance *instance) {
  const char *device = kt_target_identity(arena, instance->space->nest->problem.target);
  return kt_record_key_on(arena, instance, device, instance->space->is_restricted);
}

bool kt_read_key_layouts(const kt_record_key *key, kt_key_layouts *layouts) {
  const char *rest = key->layouts;
  if (!kt_read_io_layouts(&rest, &layouts->io)) return false;
  layouts->is_restricted = strcmp(rest, strict_suffix) == 0;
  return layouts->is_restricted || !*rest;
}
