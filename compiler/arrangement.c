/* Each arrangement gives all the feature maps one layout, where it fits them. */
#include "compiler/arrangement.h"

#include <string.h>

#include "base/map.h"

typedef struct arranger {
  kt_arena *arena;
  const kt_program *program;
  const kt_target *target;
  int threads;
  kt_map spaces; /* by a workload's position and layouts, so that arrangements share them */
} arranger;

static const char *spell_layouts(kt_arena *arena, const kt_workload *workload,
                                 const kt_layout *layouts) {
  kt_text text = {arena};
  for (int i = 0; i < workload->operand_count; i++) {
    if (workload->tensors[i].role == KT_WEIGHT) continue;
    kt_append(&text, "%s%s", text.size ? "," : "", kt_layout_name(arena, layouts[i]));
  }
  kt_append(&text, "->%s", kt_layout_name(arena, layouts[workload->operand_count]));
  return text.data;
}

static kt_status add_call(arranger *a, kt_arrangement *made, kt_map *positions, const kt_call *call,
                          int *position) {
  const kt_workload *workload = a->program->workloads.items[call->workload].workload;
  int key[KT_MOST_OPERANDS + 2] = {call->workload};
  for (int i = 0; i <= workload->operand_count; i++) {
    int tensor = call->tensors[i];
    kt_layout wanted = a->program->is_feature_map[tensor] ? made->activations : KT_PLAIN;
    key[i + 1] = kt_layout_fit(wanted, &a->program->graph->tensors.items[tensor].shape);
  }
  size_t size = (size_t)(workload->operand_count + 2) * sizeof *key;
  const int *known = kt_map_get(positions, key, size);
  *position = known ? *known : made->cases.count;
  if (!known) {
    const kt_space *space = kt_map_get(&a->spaces, key, size);
    if (!space) {
      const kt_layout *layouts = (const int *)kt_duplicate(a->arena, key, size) + 1;
      KT_TRY(kt_space_create(a->arena, &(kt_problem){workload, layouts, a->target, a->threads},
                             &space));
      kt_map_put(&a->spaces, key, size, (void *)space);
    }
    kt_map_put(positions, key, size, position);
    KT_PUSH(a->arena, made->cases,
            (kt_case){call->workload, 0, spell_layouts(a->arena, workload, key + 1), space});
  }
  made->cases.items[*position].count++;
  return NULL;
}

kt_status kt_arrange(kt_arena *arena, const kt_program *program, const kt_target *target,
                     int threads, kt_arrangement_list *arrangements) {
  const kt_layout layouts[] = {KT_CHANNELS_LAST,
                               target->device.backend == KT_CPU ? target->lanes : KT_PLAIN};
  arranger a = {arena, program, target, threads, {arena}};
  *arrangements = (kt_arrangement_list){0};
  for (int i = 0; i < KT_COUNT(layouts); i++) {
    kt_arrangement *made = KT_NEW(arena, kt_arrangement, 1);
    int *case_of_call = KT_NEW(arena, int, program->calls.count);
    *made = (kt_arrangement){layouts[i], .case_of_call = case_of_call};
    kt_map positions = {arena};
    size_t spaces_before = a.spaces.count;
    for (int call = 0; call < program->calls.count; call++) {
      KT_TRY(add_call(&a, made, &positions, &program->calls.items[call], &case_of_call[call]));
    }
    if (i == 0 || a.spaces.count > spaces_before) KT_PUSH(arena, *arrangements, made);
  }
  return NULL;
}
