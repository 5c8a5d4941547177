/* One walk over the calls. Weights are laid out in the order in which they are read, so a kernel
 * that prefetches past its own fetches those of the next. */
#include "compiler/plan/assemble.h"

#include <string.h>

#include "base/parallel.h"
#include "compiler/plan/memory_plan.h"
#include "runtime/cpu/host.h"

typedef struct stored_weight {
  const kt_tensor *tensor;
  const kt_buffer *buffer;
  size_t offset;
  int previous; /* another packing of the same tensor, counting from 1; 0: none */
} stored_weight;

typedef struct home {
  kt_place place;
  bool is_placed;
  int last_call;
  int latest_packing; /* of a weight, counting from 1 */
} home;

typedef struct assembler {
  kt_arena *arena;
  const kt_program *program;
  const kt_layout_assignment *assignment;
  kt_artifact *artifact;
  home *homes; /* of each tensor that is a host */
  kt_memory_plan memory;
  KT_LIST(stored_weight) weights;
  char *weight_bytes;
} assembler;

static size_t bytes_of(const kt_buffer *buffer) {
  return (size_t)buffer->elements * kt_dtype_size(buffer->dtype);
}

static const kt_alias *alias_of(const assembler *a, const kt_call *call, int position) {
  return &a->assignment->aliases[a->program->owners[call->tensors[position]]];
}

static size_t bytes_of_host(const assembler *a, int host) {
  const kt_tensor *tensor = &a->program->graph->tensors.items[host];
  return kt_tensor_bytes(tensor->dtype, &tensor->shape);
}

static kt_place place_weight(assembler *a, int tensor, const kt_buffer *buffer) {
  int *latest = &a->homes[tensor].latest_packing, at = *latest;
  while (at && !kt_packing_equal(&a->weights.items[at - 1].buffer->packing, &buffer->packing)) {
    at = a->weights.items[at - 1].previous;
  }
  if (!at) {
    size_t offset =
        (size_t)kt_round_up((int64_t)a->artifact->weights.size, (int64_t)a->memory.alignment);
    KT_PUSH(a->arena, a->weights,
            (stored_weight){.tensor = &a->program->graph->tensors.items[tensor],
                            .buffer = buffer,
                            .offset = offset,
                            .previous = *latest});
    a->artifact->weights.size = offset + bytes_of(buffer);
    at = *latest = a->weights.count;
  }
  return (kt_place){.region = KT_IN_WEIGHTS, .index = 0, .offset = a->weights.items[at - 1].offset};
}

static kt_place place_argument(assembler *a, const kt_call *call, int position,
                               const kt_buffer *buffer) {
  if (buffer->storage == KT_TEMPORARY)
    return (kt_place){
        .region = KT_IN_ARENA, .index = 0, .offset = kt_plan_take(&a->memory, bytes_of(buffer))};
  const kt_alias *alias = alias_of(a, call, position);
  if (a->program->graph->tensors.items[alias->host].role == KT_WEIGHT)
    return place_weight(a, alias->host, buffer);
  home *h = &a->homes[alias->host];
  if (!h->is_placed) {
    h->place = (kt_place){.region = KT_IN_ARENA,
                          .index = 0,
                          .offset = kt_plan_take(&a->memory, bytes_of_host(a, alias->host))};
  }
  h->is_placed = true;
  return (kt_place){.region = h->place.region,
                    .index = h->place.index,
                    .offset = h->place.offset + alias->offset};
}

static void add_call(assembler *a, int index, int note, const kt_build *build) {
  const kt_call *call = &a->program->calls.items[index];
  kt_artifact *artifact = a->artifact;
  int count = build->arguments.count;
  kt_place *places = KT_NEW(a->arena, kt_place, count);
  for (int i = 0; i < count; i++)
    places[i] = place_argument(a, call, i, &build->arguments.items[i]);
  for (int k = 0; k < build->kernels.count; k++) {
    KT_PUSH(a->arena, artifact->steps,
            (kt_plan_step){.kernel = build->kernels.items[k],
                           .note = note,
                           .first_operand = artifact->operands.count,
                           .operand_count = count});
    for (int i = 0; i < count; i++) KT_PUSH(a->arena, artifact->operands, places[i]);
  }
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &build->arguments.items[i];
    if (places[i].region != KT_IN_ARENA) continue;
    if (buffer->storage != KT_OPERAND) {
      kt_plan_return(&a->memory, places[i].offset, bytes_of(buffer));
      continue;
    }
    int host = alias_of(a, call, i)->host;
    if (a->homes[host].last_call != index) continue;
    a->homes[host].last_call = -1;
    kt_plan_return(&a->memory, a->homes[host].place.offset, bytes_of_host(a, host));
  }
}

static void find_homes(assembler *a) {
  const kt_program *program = a->program;
  const kt_graph *graph = program->graph;
  for (int i = 0; i < graph->inputs.count; i++)
    a->homes[graph->inputs.items[i].tensor] =
        (home){.place = {.region = KT_IN_INPUT, .index = i}, .is_placed = true};
  for (int i = 0; i < graph->outputs.count; i++)
    a->homes[graph->outputs.items[i].tensor] =
        (home){.place = {.region = KT_IN_OUTPUT, .index = i}, .is_placed = true};
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *call = &program->calls.items[i];
    int count = program->workloads.items[call->workload].workload->operand_count + 1;
    for (int j = 0; j < count && !a->assignment->is_in_place[i]; j++) {
      a->homes[alias_of(a, call, j)->host].last_call = i;
    }
  }
}

static kt_status pack_weight(kt_arena *arena, int index, void *context) {
  const assembler *a = context;
  const stored_weight *weight = &a->weights.items[index];
  void *to = a->weight_bytes + weight->offset;
  if (weight->buffer->packing.rank) {
    KT_TRY(kt_pack(arena, 1, &weight->buffer->packing, weight->tensor, weight->buffer->dtype, to));
  } else if (weight->buffer->elements) {
    memcpy(to, weight->tensor->data, bytes_of(weight->buffer));
  }
  return NULL;
}

static assembler plan(kt_arena *arena, const kt_program *program,
                      const kt_layout_assignment *assignment, const kt_build *builds,
                      kt_artifact *artifact) {
  assembler a = {.arena = arena,
                 .program = program,
                 .assignment = assignment,
                 .artifact = artifact,
                 .homes = KT_NEW(arena, home, program->graph->tensors.count),
                 .memory = {.arena = arena, .alignment = kt_tensor_alignment(artifact->backend)}};
  find_homes(&a);
  for (int i = 0; i < program->calls.count; i++) {
    if (assignment->is_in_place[i]) continue;
    add_call(&a, i, assignment->instance_of_call[i], &builds[assignment->instance_of_call[i]]);
  }
  artifact->arena_bytes = a.memory.size;
  return a;
}

void kt_plan_calls(kt_arena *arena, const kt_program *program,
                   const kt_layout_assignment *assignment, const kt_build *builds,
                   kt_artifact *artifact) {
  plan(arena, program, assignment, builds, artifact);
}

kt_status kt_assemble(kt_arena *arena, const kt_program *program,
                      const kt_layout_assignment *assignment, const kt_build *builds,
                      kt_artifact *artifact) {
  assembler a = plan(arena, program, assignment, builds, artifact);
  artifact->weights.data = a.weight_bytes = kt_allocate(arena, artifact->weights.size, 1);
  return kt_parallel_for(arena, a.weights.count, kt_usable_cores(), pack_weight, &a);
}
