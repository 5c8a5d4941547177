/* One walk over the calls. Weights are laid out in the order in which they are read, so a kernel
 * that prefetches past its own fetches those of the next. */
#include "compiler/plan/plan.h"

#include "compiler/plan/memory_plan.h"

typedef struct allocation {
  kt_place place;
  bool is_placed;
  int last_call;
} allocation;

typedef struct planner {
  kt_arena *arena;
  const kt_program *program;
  const kt_layout_assignment *assignment;
  kt_artifact *artifact;
  allocation *allocations; /* of each tensor that lies within no other */
  kt_memory_plan memory;
  kt_weight_list weights;
  int *latest_packings;          /* for each tensor, one of those, from 1; 0: none */
  KT_LIST(int) earlier_packings; /* for each stored weight, likewise another of its tensor */
} planner;

static size_t bytes_of(const kt_buffer *buffer) {
  return (size_t)buffer->elements * kt_dtype_size(buffer->dtype);
}

static const kt_alias *alias_of(const planner *p, const kt_call *call, int position) {
  return &p->assignment->aliases[p->program->owners[call->tensors[position]]];
}

static size_t tensor_bytes(const planner *p, int base) {
  const kt_tensor *tensor = &p->program->graph->tensors.items[base];
  return kt_tensor_bytes(tensor->dtype, &tensor->shape);
}

static kt_place place_weight(planner *p, int tensor, const kt_buffer *buffer) {
  int *latest = &p->latest_packings[tensor], at = *latest;
  while (at && !kt_packing_equal(&p->weights.items[at - 1].buffer->packing, &buffer->packing)) {
    at = p->earlier_packings.items[at - 1];
  }
  if (!at) {
    size_t offset =
        (size_t)kt_round_up((int64_t)p->artifact->weights.size, (int64_t)p->memory.alignment);
    KT_PUSH(p->arena, p->weights,
            (kt_stored_weight){.tensor = &p->program->graph->tensors.items[tensor],
                               .buffer = buffer,
                               .offset = offset});
    KT_PUSH(p->arena, p->earlier_packings, *latest);
    p->artifact->weights.size = offset + bytes_of(buffer);
    at = *latest = p->weights.count;
  }
  return (kt_place){.region = KT_IN_WEIGHTS, .offset = p->weights.items[at - 1].offset};
}

static kt_place place_argument(planner *p, const kt_call *call, int position,
                               const kt_buffer *buffer) {
  if (buffer->storage == KT_SIZES) return (kt_place){.region = KT_IN_ARENA};
  if (buffer->storage == KT_TEMPORARY)
    return (kt_place){.region = KT_IN_ARENA,
                      .offset = kt_plan_allocate(&p->memory, bytes_of(buffer))};
  const kt_alias *alias = alias_of(p, call, position);
  if (p->program->graph->tensors.items[alias->base].role == KT_WEIGHT)
    return place_weight(p, alias->base, buffer);
  allocation *allocated = &p->allocations[alias->base];
  if (!allocated->is_placed) {
    allocated->place =
        (kt_place){.region = KT_IN_ARENA,
                   .offset = kt_plan_allocate(&p->memory, tensor_bytes(p, alias->base))};
  }
  allocated->is_placed = true;
  return (kt_place){.region = allocated->place.region,
                    .index = allocated->place.index,
                    .offset = allocated->place.offset + alias->offset};
}

static void add_call(planner *p, int index, int note, const kt_build *build) {
  const kt_call *call = &p->program->calls.items[index];
  kt_artifact *artifact = p->artifact;
  int count = build->arguments.count;
  kt_place *places = KT_NEW(p->arena, kt_place, count);
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &build->arguments.items[i];
    places[i] = place_argument(p, call, i, buffer);
    places[i].bytes = bytes_of(buffer);
    places[i].use = buffer->storage == KT_SIZES ? KT_HOLDS_SIZES
                    : buffer->is_written        ? KT_IS_WRITTEN
                                                : KT_IS_READ;
  }
  for (int k = 0; k < build->kernels.count; k++) {
    KT_PUSH(p->arena, artifact->steps,
            (kt_plan_step){.kernel = build->kernels.items[k],
                           .note = note,
                           .first_operand = artifact->operands.count,
                           .operand_count = count});
    for (int i = 0; i < count; i++) KT_PUSH(p->arena, artifact->operands, places[i]);
  }
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &build->arguments.items[i];
    if (places[i].region != KT_IN_ARENA || buffer->storage == KT_SIZES) continue;
    if (buffer->storage != KT_OPERAND) {
      kt_plan_free(&p->memory, places[i].offset, bytes_of(buffer));
      continue;
    }
    int base = alias_of(p, call, i)->base;
    if (p->allocations[base].last_call != index) continue;
    p->allocations[base].last_call = -1;
    kt_plan_free(&p->memory, p->allocations[base].place.offset, tensor_bytes(p, base));
  }
}

static void find_lifetimes(planner *p) {
  const kt_program *program = p->program;
  const kt_graph *graph = program->graph;
  for (int i = 0; i < graph->tensors.count; i++) p->allocations[i] = (allocation){0};
  for (int i = 0; i < graph->inputs.count; i++)
    p->allocations[graph->inputs.items[i].tensor] =
        (allocation){.place = {.region = KT_IN_INPUT, .index = i}, .is_placed = true};
  for (int i = 0; i < graph->outputs.count; i++)
    p->allocations[graph->outputs.items[i].tensor] =
        (allocation){.place = {.region = KT_IN_OUTPUT, .index = i}, .is_placed = true};
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *call = &program->calls.items[i];
    int count = program->workloads.items[call->workload].workload->port_count;
    for (int j = 0; j < count && !p->assignment->is_in_place[i]; j++) {
      p->allocations[alias_of(p, call, j)->base].last_call = i;
    }
  }
}

/* Plans share the weights, and each has the whole arena. */
static void add_plan(planner *p, const kt_build *builds, const kt_sized_calls *plan) {
  kt_artifact *artifact = p->artifact;
  const kt_graph *graph = p->program->graph;
  int first = artifact->steps.count;
  p->memory =
      (kt_memory_plan){.arena = p->arena, .alignment = kt_tensor_alignment(artifact->backend)};
  if (graph->dimensions.count) kt_plan_allocate(&p->memory, sizeof(kt_sizes));
  find_lifetimes(p);
  for (int i = 0; i < p->program->calls.count; i++) {
    int instance = plan->instance_of_call[i];
    if (!p->assignment->is_in_place[i]) add_call(p, i, instance, &builds[instance]);
  }
  if (p->memory.size > artifact->arena_bytes) artifact->arena_bytes = p->memory.size;
  if (!graph->dimensions.count && !graph->state_count) return;
  KT_PUSH(p->arena, artifact->sizes.plans,
          (kt_sized_plan){.first_step = first,
                          .step_count = artifact->steps.count - first,
                          .sizes = plan->sizes});
}

kt_weight_list kt_plan_calls(kt_arena *arena, const kt_program *program,
                             const kt_layout_assignment *assignment, const kt_build *builds,
                             kt_artifact *artifact) {
  planner p = {.arena = arena,
               .program = program,
               .assignment = assignment,
               .artifact = artifact,
               .allocations = KT_NEW(arena, allocation, program->graph->tensors.count),
               .latest_packings = KT_NEW(arena, int, program->graph->tensors.count)};
  artifact->describes_operands = artifact->backend == KT_OPENCL;
  for (int i = 0; i < assignment->plans.count; i++)
    add_plan(&p, builds, &assignment->plans.items[i]);
  if (!assignment->plans.count)
    add_plan(&p, builds, &(kt_sized_calls){.instance_of_call = assignment->instance_of_call});
  return p.weights;
}
