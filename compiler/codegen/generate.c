/* Each kernel instance is built once, however many calls it has. */
#include "compiler/codegen/generate.h"

#include "compiler/codegen/dump.h"

static kt_status refuse_known_failures(const kt_selection *selection) {
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    if (!selection->choices[i].has_failed) continue;
    return kt_fail(KT_DEVICE_FAILED,
                   "the log says that every schedule found for %s fails on this device; `kerntune "
                   "report` shows why. If the cause is gone, tune again into a new log",
                   selection->assignment->instances.items[i].space->nest->problem.workload->label);
  }
  return NULL;
}

kt_status kt_generate_code(kt_arena *arena, const kt_program *program, const kt_target *target,
                           const kt_selection *selection, const char *dump_folder,
                           kt_batch *batch) {
  KT_TRY(refuse_known_failures(selection));
  kt_toolchain toolchain;
  KT_TRY(kt_toolchain_open(arena, target, &toolchain));
  *batch = (kt_batch){.wants_listings = dump_folder != NULL};
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    KT_PUSH(arena, batch->builds,
            (kt_build){.space = selection->assignment->instances.items[i].space,
                       .schedule = selection->choices[i].schedule});
  }
  KT_TRY(kt_build_batch(arena, &toolchain, batch));
  if (dump_folder) {
    KT_TRY(kt_dump_listings(arena, dump_folder, program->graph, toolchain.generator, batch));
  }
  for (int i = 0; i < batch->builds.count; i++) {
    const kt_build *build = &batch->builds.items[i];
    if (!build->failure) continue;
    return kt_fail(build->failure_code, "cannot build %s: %s",
                   build->space->nest->problem.workload->label, build->failure);
  }
  return NULL;
}
