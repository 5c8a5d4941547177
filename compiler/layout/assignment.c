/* From the layouts of tensors to the instances of calls. */
#include "compiler/layout/assignment.h"

#include <string.h>

#include "base/map.h"

struct kt_layout_assigner {
  kt_arena *arena;
  const kt_program *program;
  const kt_target *target;
  int threads;
  bool is_strict;
  kt_map spaces; /* by a workload's position and layouts */
};

kt_layout kt_layout_choice(const kt_target *target, int choice) {
  if (choice == 0) return KT_CHANNELS_LAST;
  return target->device.backend == KT_CPU ? target->lanes : KT_PLAIN;
}

kt_layout kt_layout_of(const kt_program *program, int tensor, kt_layout wanted) {
  if (!program->is_feature_map[tensor]) return KT_PLAIN;
  return kt_legalize_layout(wanted, &program->graph->tensors.items[tensor].shape);
}

kt_layout_assigner *kt_layout_assigner_create(kt_arena *arena, const kt_program *program,
                                              const kt_target *target, int threads,
                                              bool is_strict) {
  kt_layout_assigner made = {.arena = arena,
                             .program = program,
                             .target = target,
                             .threads = threads,
                             .is_strict = is_strict,
                             .spaces = {.arena = arena}};
  return kt_duplicate(arena, &made, sizeof made);
}

static kt_status add_call(kt_layout_assigner *a, kt_layout_assignment *made, kt_map *positions,
                          const kt_call *call, int *position) {
  const kt_workload *workload = a->program->workloads.items[call->workload].workload;
  int key[KT_MOST_OPERANDS + 2] = {call->workload};
  for (int i = 0; i <= workload->operand_count; i++) key[i + 1] = made->layouts[call->tensors[i]];
  size_t size = (size_t)(workload->operand_count + 2) * sizeof *key;
  const int *known = kt_map_get(positions, key, size);
  *position = known ? *known : made->instances.count;
  if (!known) {
    const kt_space *space = kt_map_get(&a->spaces, key, size);
    if (!space) {
      const kt_layout *layouts = (const int *)kt_duplicate(a->arena, key, size) + 1;
      kt_problem problem = {.workload = workload,
                            .layouts = layouts,
                            .target = a->target,
                            .threads = a->threads,
                            .is_strict = a->is_strict};
      KT_TRY(kt_space_create(a->arena, &problem, &space));
      kt_map_put(&a->spaces, key, size, (void *)space);
    }
    kt_map_put(positions, key, size, position);
    KT_PUSH(a->arena, made->instances,
            (kt_kernel_instance){.workload = call->workload,
                                 .count = 0,
                                 .layouts = kt_io_layouts_of(workload, key + 1),
                                 .space = space});
  }
  return NULL;
}

kt_status kt_assign_layouts(kt_layout_assigner *a, const kt_layout *wanted,
                            const kt_layout_assignment **assignment) {
  const kt_program *program = a->program;
  kt_layout *layouts = KT_NEW(a->arena, kt_layout, program->graph->tensors.count);
  for (int i = 0; i < program->graph->tensors.count; i++) {
    layouts[i] = kt_layout_of(program, i, wanted[i]);
  }
  int *instance_of_call = KT_NEW(a->arena, int, program->calls.count);
  kt_layout_assignment *made = KT_NEW(a->arena, kt_layout_assignment, 1);
  bool *is_in_place = KT_NEW(a->arena, bool, program->calls.count);
  *made = (kt_layout_assignment){
      .layouts = layouts,
      .instances = {0},
      .instance_of_call = instance_of_call,
      .is_in_place = is_in_place,
      .aliases = kt_find_aliases(a->arena, program, layouts, a->target, is_in_place)};
  *assignment = made;
  kt_map positions = {.arena = a->arena};
  for (int call = 0; call < program->calls.count; call++) {
    KT_TRY(add_call(a, made, &positions, &program->calls.items[call], &instance_of_call[call]));
    made->instances.items[instance_of_call[call]].count += !is_in_place[call];
  }
  return NULL;
}

kt_status kt_uniform_assignments(kt_layout_assigner *a, kt_assignment_list *assignments) {
  int count = a->program->graph->tensors.count;
  kt_layout *wanted = KT_NEW(a->arena, kt_layout, count);
  *assignments = (kt_assignment_list){0};
  for (int choice = 0; choice < KT_LAYOUT_CHOICES; choice++) {
    for (int i = 0; i < count; i++) wanted[i] = kt_layout_choice(a->target, choice);
    const kt_layout_assignment *made;
    KT_TRY(kt_assign_layouts(a, wanted, &made));
    bool is_new = choice == 0;
    for (int call = 0; !is_new && call < a->program->calls.count; call++) {
      const kt_layout_assignment *first = assignments->items[0];
      is_new = first->instances.items[first->instance_of_call[call]].space !=
               made->instances.items[made->instance_of_call[call]].space;
    }
    if (is_new) KT_PUSH(a->arena, *assignments, made);
  }
  return NULL;
}

kt_status kt_workload_assignments(kt_arena *arena, const char *text, const kt_target *target,
                                  int threads, kt_assignment_list *assignments) {
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(arena, text, &workload));
  const kt_program *program = kt_program_of_workloads(arena, &workload, 1);
  return kt_uniform_assignments(kt_layout_assigner_create(arena, program, target, threads, false),
                                assignments);
}
