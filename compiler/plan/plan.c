/* One walk over the calls. Weights are laid out in the order in which they are read, so a kernel
 * that prefetches past its own fetches those of the next. */
#include "compiler/plan/plan.h"

#include "compiler/plan/centring.h"
#include "compiler/plan/directives.h"
#include "compiler/plan/memory_plan.h"
#include "compiler/plan/size_table.h"

typedef struct allocation {
  kt_place place;
  bool is_placed, is_overwritten; /* by another tensor, which then frees its place */
  int buffer;                     /* from 1; 0: it is in none of the planner's */
  int first_call, last_call;      /* from 1; 0: it is never freed */
  int next_freed;                 /* another tensor with the same last call, from 1 */
} allocation;

typedef struct planner {
  kt_arena *arena;
  const kt_program *program;
  const kt_layout_assignment *assignment;
  kt_artifact *artifact;
  allocation *allocations; /* of each tensor that lies within no other */
  int *first_freed;        /* after each call: a tensor, from 1 */
  kt_memory_plan memory;
  kt_buffer_list buffers;
  KT_LIST(int) buffer_of_operand; /* from 1; 0: none */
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

static bool is_straight(const kt_graph *graph) {
  return !graph->dimensions.count && !graph->control.directives.count;
}

static allocation allocate(planner *p, size_t bytes, allocation made) {
  made.place = (kt_place){.region = KT_IN_ARENA, .offset = kt_plan_allocate(&p->memory, bytes)};
  KT_PUSH(p->arena, p->buffers,
          (kt_planned_buffer){.bytes = bytes,
                              .offset = made.place.offset,
                              .first_call = made.first_call,
                              .last_call = made.last_call});
  made.is_placed = true, made.buffer = p->buffers.count;
  return made;
}

/* An operand that nothing reads afterwards gives its place to the output, which then needs no more
 * of the caches. A loop's next trip may read it, and a range may have tiles that overlap. */
static void place_over_operand(planner *p, int index, const kt_build *build) {
  const kt_graph *graph = p->program->graph;
  const kt_call *call = &p->program->calls.items[index];
  int output = p->program->workloads.items[call->workload].workload->operand_count;
  int base = alias_of(p, call, output)->base;
  allocation *own = &p->allocations[base];
  size_t bytes = bytes_of(&build->arguments.items[output]);
  if (own->is_placed || bytes != tensor_bytes(p, base) || !is_straight(graph)) return;
  for (int i = 0; i < output; i++) {
    int other = alias_of(p, call, i)->base, readings = 0;
    allocation *operand = &p->allocations[other];
    if (!operand->buffer || operand->last_call != index + 1 || tensor_bytes(p, other) != bytes ||
        bytes_of(&build->arguments.items[i]) != bytes)
      continue;
    for (int j = 0; j < output; j++) readings += alias_of(p, call, j)->base == other;
    if (readings > 1 || !kt_can_overwrite(p->arena, build->space, &build->schedule, i)) continue;
    own->place = operand->place, own->buffer = operand->buffer;
    own->is_placed = operand->is_overwritten = true;
    p->buffers.items[own->buffer - 1].last_call = own->last_call;
    return;
  }
}

static kt_place place_argument(planner *p, int index, int position, const kt_buffer *buffer,
                               int *planned) {
  if (buffer->storage == KT_SIZES) return (kt_place){.region = KT_IN_ARENA};
  if (buffer->storage == KT_TEMPORARY) {
    allocation own = allocate(p, bytes_of(buffer),
                              (allocation){.first_call = index + 1, .last_call = index + 1});
    *planned = own.buffer;
    return own.place;
  }
  const kt_alias *alias = alias_of(p, &p->program->calls.items[index], position);
  if (p->program->graph->tensors.items[alias->base].role == KT_WEIGHT)
    return place_weight(p, alias->base, buffer);
  allocation *allocated = &p->allocations[alias->base];
  if (!allocated->is_placed) *allocated = allocate(p, tensor_bytes(p, alias->base), *allocated);
  *planned = allocated->buffer;
  return (kt_place){.region = allocated->place.region,
                    .index = allocated->place.index,
                    .offset = allocated->place.offset + alias->offset};
}

static void add_call(planner *p, int index, int note, const kt_build *build) {
  kt_artifact *artifact = p->artifact;
  int count = build->arguments.count;
  kt_place *places = KT_NEW(p->arena, kt_place, count);
  int *planned = KT_NEW(p->arena, int, count);
  place_over_operand(p, index, build);
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &build->arguments.items[i];
    places[i] = place_argument(p, index, i, buffer, &planned[i]);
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
    for (int i = 0; i < count; i++) {
      KT_PUSH(p->arena, artifact->operands, places[i]);
      KT_PUSH(p->arena, p->buffer_of_operand, planned[i]);
    }
  }
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &build->arguments.items[i];
    if (buffer->storage == KT_TEMPORARY)
      kt_plan_free(&p->memory, places[i].offset, bytes_of(buffer));
  }
}

static void free_after(planner *p, int call) {
  for (int next = p->first_freed[call]; next; next = p->allocations[next - 1].next_freed) {
    const allocation *a = &p->allocations[next - 1];
    if (!a->is_overwritten) kt_plan_free(&p->memory, a->place.offset, tensor_bytes(p, next - 1));
  }
}

/* Every trip of a loop reads what was made before it. */
static void extend_over_loops(const planner *p, const int *regions, allocation *a) {
  const kt_call *calls = p->program->calls.items;
  int end = -1;
  for (int number = regions[calls[a->last_call - 1].slot]; number;) {
    const kt_control_region *region = kt_region_at(&p->program->graph->control, number);
    if (region->is_loop && calls[a->first_call - 1].slot < region->first_slot)
      end = region->last_slot;
    number = region->outer;
  }
  while (a->last_call < p->program->calls.count && calls[a->last_call].slot <= end) a->last_call++;
}

static void place_variables(planner *p) {
  const kt_graph_control *control = &p->program->graph->control;
  for (int i = 0; i < control->variables.count; i++) {
    const kt_graph_variable *variable = &control->variables.items[i];
    allocation *own = &p->allocations[variable->port.tensor];
    *own = p->allocations[control->variables.items[variable->memory].port.tensor];
    if (!own->is_placed) {
      size_t offset = kt_plan_allocate(&p->memory, tensor_bytes(p, variable->port.tensor));
      *own = (allocation){.place = {.region = KT_IN_ARENA, .offset = offset}, .is_placed = true};
    }
    if (p->artifact->control.variables.count)
      p->artifact->control.variables.items[i].offset = own->place.offset;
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
  place_variables(p);
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *call = &program->calls.items[i];
    int count = program->workloads.items[call->workload].workload->port_count;
    for (int j = 0; j < count && !p->assignment->is_in_place[i]; j++) {
      int base = alias_of(p, call, j)->base;
      allocation *a = &p->allocations[base];
      if (a->is_placed || graph->tensors.items[base].role == KT_WEIGHT) continue;
      a->last_call = i + 1;
      if (!a->first_call) a->first_call = i + 1;
    }
  }
  const int *regions = kt_regions_of_slots(p->arena, graph);
  p->first_freed = KT_NEW(p->arena, int, program->calls.count);
  for (int i = 0; i < graph->tensors.count; i++) {
    allocation *a = &p->allocations[i];
    if (!a->last_call) continue;
    extend_over_loops(p, regions, a);
    a->next_freed = p->first_freed[a->last_call - 1];
    p->first_freed[a->last_call - 1] = i + 1;
  }
}

/* For a graph with nothing but its tensors in the arena, and so with one plan. */
static void centre_buffers(planner *p) {
  kt_buffer_list moved = p->buffers;
  if (!moved.count) return;
  moved.items = kt_duplicate(p->arena, moved.items, (size_t)moved.count * sizeof *moved.items);
  if (!kt_centre_buffers(p->arena, moved, p->memory.alignment, &p->memory.size)) return;
  for (int i = 0; i < p->buffer_of_operand.count; i++) {
    int at = p->buffer_of_operand.items[i] - 1;
    if (at >= 0)
      p->artifact->operands.items[i].offset += moved.items[at].offset - p->buffers.items[at].offset;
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
  int *first_steps = KT_NEW(p->arena, int, p->program->calls.count + 1);
  first_steps[0] = first;
  for (int i = 0; i < p->program->calls.count; i++) {
    int instance = plan->instance_of_call[i];
    if (!p->assignment->is_in_place[i]) add_call(p, i, instance, &builds[instance]);
    free_after(p, i);
    first_steps[i + 1] = artifact->steps.count;
  }
  if (artifact->control.directives.count)
    kt_add_segments(p->arena, p->program, first_steps, &artifact->control);
  if (artifact->threads > 1 && is_straight(graph) && !graph->control.variables.count)
    centre_buffers(p);
  if (p->memory.size > artifact->arena_bytes) artifact->arena_bytes = p->memory.size;
  if (!kt_needs_size_table(graph)) return;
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
  if (artifact->control.directives.count)
    kt_interleave_segments(arena, program, &artifact->control);
  return p.weights;
}
