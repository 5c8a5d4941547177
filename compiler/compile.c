/* Builds each case once, describes the model, and leaves the plan to assemble.c. */
#include "compiler/compile.h"

#include <string.h>

#include "base/file.h"
#include "compiler/assemble.h"
#include "compiler/graph/passes.h"

static kt_tensor_info describe_port(const kt_graph *graph, const kt_port *port) {
  const kt_tensor *tensor = &graph->tensors.items[port->tensor];
  return (kt_tensor_info){port->name, tensor->dtype, tensor->shape,
                          kt_tensor_bytes(tensor->dtype, &tensor->shape)};
}

static void describe(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                     const kt_selection *selection, kt_artifact *artifact) {
  const kt_graph *graph = program->graph;
  const kt_target *target = setting->target;
  *artifact = (kt_artifact){KT_ARTIFACT_VERSION,
                            target->device.backend,
                            kt_format(arena, "%s", target->device.architecture),
                            kt_target_text(arena, target),
                            kt_version(),
                            setting->threads};
  for (int i = 0; i < graph->inputs.count; i++)
    KT_PUSH(arena, artifact->inputs, describe_port(graph, &graph->inputs.items[i]));
  for (int i = 0; i < graph->outputs.count; i++)
    KT_PUSH(arena, artifact->outputs, describe_port(graph, &graph->outputs.items[i]));
  for (int i = 0; i < selection->arrangement->cases.count; i++) {
    const kt_case *c = &selection->arrangement->cases.items[i];
    const kt_workload *workload = c->space->nest->problem.workload;
    const kt_choice *choice = &selection->choices[i];
    KT_PUSH(arena, artifact->notes,
            (kt_note){workload->text, workload->label, c->layouts,
                      kt_schedule_text(arena, &choice->schedule), kt_origin_name(choice->origin),
                      workload->flops});
  }
}

static kt_status write_listing(kt_arena *arena, const char *stem, const char *suffix,
                               const char *text) {
  return text ? kt_write_file(arena, kt_format(arena, "%s.%s", stem, suffix),
                              (kt_bytes){text, strlen(text)})
              : NULL;
}

static kt_status dump(kt_arena *arena, const char *folder, const kt_graph *graph,
                      const kt_generator *generator, const kt_build *builds,
                      const kt_artifact *artifact) {
  KT_TRY(kt_make_directories(arena, folder));
  KT_TRY(write_listing(arena, kt_format(arena, "%s/graph", folder), "txt",
                       kt_print_graph(arena, graph)));
  for (int i = 0; i < artifact->notes.count; i++) {
    const kt_note *note = &artifact->notes.items[i];
    const char *stem = kt_format(arena, "%s/%03d", folder, i);
    const char *loops =
        kt_format(arena, "# %s\n# %s\n# %s\n# %s\n%s", note->label, note->text, note->layouts,
                  note->schedule, builds[i].loops ? builds[i].loops : "");
    KT_TRY(write_listing(arena, stem, "loops", loops));
    KT_TRY(write_listing(arena, stem, generator->source_suffix, builds[i].object.source));
    KT_TRY(write_listing(arena, stem, generator->assembly_suffix, builds[i].object.assembly));
  }
  return NULL;
}

kt_status kt_compile(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                     const kt_selection *selection, const char *dump_folder,
                     kt_compilation *compilation) {
  *compilation = (kt_compilation){0};
  kt_artifact *artifact = &compilation->artifact;
  describe(arena, program, setting, selection, artifact);

  kt_toolchain toolchain;
  KT_TRY(kt_toolchain_open(arena, setting->target, &toolchain));
  kt_batch batch = {.wants_listings = dump_folder != NULL};
  for (int i = 0; i < selection->arrangement->cases.count; i++) {
    KT_PUSH(
        arena, batch.builds,
        (kt_build){selection->arrangement->cases.items[i].space, selection->choices[i].schedule});
  }
  KT_TRY(kt_build_batch(arena, &toolchain, &batch));
  if (dump_folder)
    KT_TRY(dump(arena, dump_folder, program->graph, toolchain.generator, batch.builds.items,
                artifact));
  for (int i = 0; i < batch.builds.count; i++) {
    const kt_build *build = &batch.builds.items[i];
    if (build->failure)
      return kt_fail(build->failure_code, "cannot build %s: %s", artifact->notes.items[i].label,
                     build->failure);
    compilation->spilling_cases += build->object.spilled_bytes > 0;
  }
  artifact->units.items = batch.units.items, artifact->units.count = batch.units.count;
  return kt_assemble(arena, program, selection->arrangement, batch.builds.items, artifact);
}
