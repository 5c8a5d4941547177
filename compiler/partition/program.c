/* Building a program call by call, and what can be asked of one. */
#include "compiler/partition/program.h"

#include <string.h>

#include "ir/feature_maps.h"

kt_program_builder kt_begin_program(const kt_graph *graph) {
  kt_program *program = KT_NEW(graph->arena, kt_program, 1);
  program->graph = graph;
  return (kt_program_builder){.program = program, .positions = {.arena = graph->arena}};
}

void kt_add_call(kt_program_builder *builder, const kt_workload *workload, const int *tensors,
                 kt_node_set nodes) {
  kt_arena *arena = builder->positions.arena;
  kt_program *program = builder->program;
  const int *position = kt_map_get(&builder->positions, workload->text, strlen(workload->text));
  if (!position) {
    position = kt_duplicate(arena, &program->workloads.count, sizeof(int));
    kt_map_put(&builder->positions, workload->text, strlen(workload->text), (void *)position);
    KT_PUSH(arena, program->workloads, (kt_counted_workload){.workload = workload});
  }
  program->workloads.items[*position].count++;
  size_t bytes = (size_t)workload->port_count * sizeof *tensors;
  KT_PUSH(arena, program->calls,
          (kt_call){.workload = *position,
                    .tensors = kt_duplicate(arena, tensors, bytes),
                    .nodes = nodes});
}

const kt_program *kt_program_of_workloads(kt_arena *arena, const kt_workload *const *workloads,
                                          int count) {
  kt_graph *graph = kt_graph_create(arena);
  kt_program_builder builder = kt_begin_program(graph);
  KT_LIST(int) owners = {0};
  KT_LIST(bool) feature_maps = {0};
  for (int i = 0; i < count; i++) {
    const kt_workload *workload = workloads[i];
    const bool *is_feature_map = kt_find_feature_maps(arena, workload->tensors, workload->count);
    const kt_tensor *output = kt_workload_output(workload);
    int tensors[KT_MOST_TENSORS];
    for (int j = 0; j < workload->port_count; j++) {
      const kt_tensor *own = &workload->tensors[kt_port_position(workload, j)];
      bool is_like_output = own->role != KT_WEIGHT && kt_shape_equal(&own->shape, &output->shape);
      tensors[j] = kt_graph_add(graph,
                                &(kt_tensor){.role = own->role == KT_WEIGHT ? KT_WEIGHT : KT_INPUT,
                                             .dtype = own->dtype,
                                             .shape = own->shape},
                                NULL);
      KT_PUSH(arena, owners, tensors[j]);
      KT_PUSH(arena, feature_maps,
              is_feature_map[is_like_output ? workload->count - 1 : kt_port_position(workload, j)]);
    }
    kt_add_call(&builder, workload, tensors, (kt_node_set){0});
  }
  builder.program->owners = owners.items;
  builder.program->is_feature_map = feature_maps.items;
  return builder.program;
}

kt_workload_list kt_possible_workloads(kt_arena *arena, const kt_program *program) {
  kt_workload_list all = {0};
  kt_map seen = {.arena = arena};
  for (int i = 0; i < program->workloads.count; i++)
    KT_PUSH(arena, all, program->workloads.items[i].workload);
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_workload *block = program->fusions.items[i].block;
    if (kt_map_get(&seen, &block->key, sizeof block->key)) continue;
    kt_map_put(&seen, &block->key, sizeof block->key, &seen);
    KT_PUSH(arena, all, block);
  }
  return all;
}

bool kt_program_is_model(const kt_program *program) {
  return program->graph->outputs.count > 0;
}

size_t kt_program_weight_bytes(const kt_program *program) {
  size_t bytes = 0;
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_counted_workload *counted = &program->workloads.items[i];
    for (int j = 0; j < counted->workload->operand_count; j++) {
      const kt_tensor *operand = &counted->workload->tensors[j];
      if (operand->role == KT_WEIGHT)
        bytes += (size_t)counted->count * kt_tensor_bytes(operand->dtype, &operand->shape);
    }
  }
  return bytes;
}
