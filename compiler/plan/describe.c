/* The parts of an artifact that describe it. */
#include "compiler/plan/describe.h"

#include "compiler/plan/size_table.h"

static kt_tensor_info describe_port(const kt_graph *graph, const kt_graph_port *port) {
  const kt_tensor *tensor = &graph->tensors.items[port->tensor];
  kt_shape least = tensor->shape;
  bool depends_on_data = false;
  for (int axis = 0; axis < least.rank; axis++) {
    depends_on_data |= kt_slot_of_sizes(graph->arena, graph, port->extents[axis]) > 0;
    if (port->extents[axis])
      least.dims[axis] = kt_bounded(port->extents[axis]->least, 0, least.dims[axis]);
  }
  return (kt_tensor_info){.name = port->name,
                          .least = least,
                          .depends_on_data = depends_on_data,
                          .dtype = tensor->dtype,
                          .shape = tensor->shape,
                          .bytes = kt_tensor_bytes(tensor->dtype, &tensor->shape)};
}

static void describe_ports(kt_arena *arena, const kt_graph *graph, kt_artifact *artifact) {
  for (int i = 0; i < graph->inputs.count; i++)
    KT_PUSH(arena, artifact->inputs, describe_port(graph, &graph->inputs.items[i]));
  for (int i = 0; i < graph->outputs.count; i++)
    KT_PUSH(arena, artifact->outputs, describe_port(graph, &graph->outputs.items[i]));
}

static const char *label_of(kt_arena *arena, const kt_graph *graph, const kt_problem *problem) {
  kt_text label = {.arena = arena};
  kt_append(&label, "%s", problem->workload->label);
  for (int i = 0, named = 0; problem->workload->has_sizes && i < kt_given_count(graph); i++) {
    if (graph->definitions[i]) continue;
    kt_append(&label, "%s%s=%lld", named++ ? ", " : " near ", graph->dimensions.items[i].name,
              (long long)problem->sizes[i]);
  }
  return label.data;
}

/* How often such an instance runs is not known. */
static const bool *find_repeated(kt_arena *arena, const kt_layout_assignment *assignment) {
  const kt_program *program = assignment->program;
  const int *regions = kt_regions_of_slots(arena, program->graph);
  bool *is_repeated = KT_NEW(arena, bool, assignment->instances.count);
  for (int i = 0; i < program->calls.count; i++) {
    is_repeated[assignment->instance_of_call[i]] |=
        kt_loops_around(&program->graph->control, regions[program->calls.items[i].slot]) > 0;
  }
  return is_repeated;
}

static void describe_instances(kt_arena *arena, const kt_selection *selection,
                               kt_artifact *artifact) {
  const bool *is_repeated = find_repeated(arena, selection->assignment);
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &selection->assignment->instances.items[i];
    const kt_workload *workload = instance->space->nest->problem.workload;
    const kt_choice *choice = &selection->choices[i];
    KT_PUSH(arena, artifact->notes,
            (kt_note){.text = workload->text,
                      .label = label_of(arena, selection->assignment->program->graph,
                                        &instance->space->nest->problem),
                      .layouts = kt_io_layouts_text(arena, &instance->layouts),
                      .schedule = kt_schedule_text(arena, &choice->schedule),
                      .origin = kt_origin_name(choice->origin),
                      .flops = workload->has_sizes || is_repeated[i] ? 0 : workload->flops});
  }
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
  int count = program->calls.count;
  for (int at = 0, step = 0; at < count * kt_greater(assignment->plans.count, 1); at++) {
    int i = at % count;
    const int *instance_of_call = assignment->plans.count
                                      ? assignment->plans.items[at / count].instance_of_call
                                      : assignment->instance_of_call;
    kt_call_note call = {
        .note = instance_of_call[i], .first_step = step, .nodes = program->calls.items[i].nodes};
    int *positions = KT_NEW(arena, int, call.nodes.count);
    for (int j = 0; j < call.nodes.count; j++) positions[j] = numbers[call.nodes.positions[j]];
    call.nodes.positions = positions;
    if (!assignment->is_in_place[i]) call.step_count = builds[call.note].kernels.count;
    step += call.step_count;
    KT_PUSH(arena, artifact->calls, call);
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
  for (int i = 0; i < batch->builds.count; i++)
    artifact->extends_launches |= batch->builds.items[i].extends_launches;
}

void kt_start_artifact(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                       const kt_selection *selection, const kt_batch *batch,
                       kt_artifact *artifact) {
  const kt_target *target = setting->target;
  *artifact = (kt_artifact){.format_version = KT_ARTIFACT_VERSION,
                            .backend = target->device.backend,
                            .architecture = kt_format(arena, "%s", target->device.architecture),
                            .compiler_version = kt_version(),
                            .threads = setting->threads};
  artifact->units.items = batch->units.items, artifact->units.count = batch->units.count;
  describe_target(arena, target, batch, artifact);
  describe_ports(arena, program->graph, artifact);
  kt_tabulate_sizes(arena, program->graph, &artifact->sizes, &artifact->control);
  describe_instances(arena, selection, artifact);
  describe_calls(arena, program, selection->assignment, batch->builds.items, artifact);
}
