/* Builds each instance once, describes the model, and leaves the plan to assemble.c. */
#include "compiler/compile.h"

#include <string.h>

#include "base/file.h"
#include "compiler/graph/passes.h"
#include "compiler/plan/assemble.h"

static kt_tensor_info describe_port(const kt_graph *graph, const kt_graph_port *port) {
  const kt_tensor *tensor = &graph->tensors.items[port->tensor];
  return (kt_tensor_info){.name = port->name,
                          .dtype = tensor->dtype,
                          .shape = tensor->shape,
                          .bytes = kt_tensor_bytes(tensor->dtype, &tensor->shape)};
}

static void describe(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                     const kt_selection *selection, kt_artifact *artifact) {
  const kt_graph *graph = program->graph;
  const kt_target *target = setting->target;
  *artifact = (kt_artifact){.format_version = KT_ARTIFACT_VERSION,
                            .backend = target->device.backend,
                            .architecture = kt_format(arena, "%s", target->device.architecture),
                            .compiler_version = kt_version(),
                            .threads = setting->threads};
  for (int i = 0; i < graph->inputs.count; i++)
    KT_PUSH(arena, artifact->inputs, describe_port(graph, &graph->inputs.items[i]));
  for (int i = 0; i < graph->outputs.count; i++)
    KT_PUSH(arena, artifact->outputs, describe_port(graph, &graph->outputs.items[i]));
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &selection->assignment->instances.items[i];
    const kt_workload *workload = instance->space->nest->problem.workload;
    const kt_choice *choice = &selection->choices[i];
    KT_PUSH(arena, artifact->notes,
            (kt_note){.text = workload->text,
                      .label = workload->label,
                      .layouts = kt_io_layouts_text(arena, &instance->layouts),
                      .schedule = kt_schedule_text(arena, &choice->schedule),
                      .origin = kt_origin_name(choice->origin),
                      .flops = workload->flops});
  }
}

/* The artifact's target has only the features that its kernels use. */
static void describe_target(kt_arena *arena, const kt_target *target, const kt_batch *batch,
                            kt_artifact *artifact) {
  kt_cpu_features used = 0;
  for (int i = 0; i < batch->builds.count; i++) used |= batch->builds.items[i].features;
  kt_target needed = kt_target_limited_to(target, used);
  artifact->target = kt_target_text(arena, &needed);
  artifact->features = kt_target_extensions(target, used);
}

/* Of the model's nodes, the artifact lists only those that a call names. */
static void describe_calls(kt_arena *arena, const kt_program *program,
                           const kt_layout_assignment *assignment, const kt_build *builds,
                           kt_artifact *artifact) {
  const kt_graph *graph = program->graph;
  int *numbers = KT_NEW(arena, int, graph->nodes.count);
  for (int i = 0; i < program->calls.count; i++) {
    const kt_node_set *nodes = &program->calls.items[i].nodes;
    for (int j = 0; j < nodes->count; j++) numbers[nodes->positions[j]] = 1;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    if (!numbers[i]) continue;
    numbers[i] = artifact->nodes.count;
    KT_PUSH(arena, artifact->nodes, graph->nodes.items[i]);
  }
  for (int i = 0, step = 0; i < program->calls.count; i++) {
    kt_call_note call = {.note = assignment->instance_of_call[i],
                         .first_step = step,
                         .nodes = program->calls.items[i].nodes};
    int *positions = KT_NEW(arena, int, call.nodes.count);
    for (int j = 0; j < call.nodes.count; j++) positions[j] = numbers[call.nodes.positions[j]];
    call.nodes.positions = positions;
    if (!assignment->is_in_place[i]) call.step_count = builds[call.note].kernels.count;
    step += call.step_count;
    KT_PUSH(arena, artifact->calls, call);
  }
}

static kt_status refuse_failures(const kt_selection *selection) {
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    if (!selection->choices[i].has_failed) continue;
    return kt_fail(KT_DEVICE_FAILED,
                   "the log says that every schedule found for %s fails on this device; `kerntune "
                   "report` shows why. If the cause is gone, tune again into a new log",
                   selection->assignment->instances.items[i].space->nest->problem.workload->label);
  }
  return NULL;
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
  KT_TRY(refuse_failures(selection));
  describe(arena, program, setting, selection, artifact);

  kt_toolchain toolchain;
  KT_TRY(kt_toolchain_open(arena, setting->target, &toolchain));
  kt_batch batch = {.wants_listings = dump_folder != NULL};
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    KT_PUSH(arena, batch.builds,
            (kt_build){.space = selection->assignment->instances.items[i].space,
                       .schedule = selection->choices[i].schedule});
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
    compilation->spilling_instances += build->object.spilled_bytes > 0;
  }
  describe_target(arena, setting->target, &batch, artifact);
  artifact->units.items = batch.units.items, artifact->units.count = batch.units.count;
  describe_calls(arena, program, selection->assignment, batch.builds.items, artifact);
  return kt_assemble(arena, program, selection->assignment, batch.builds.items, artifact);
}
