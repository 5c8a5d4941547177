/* A call first goes as late as its readers allow, which takes it into the branch that needs it.
 * It then leaves each region that it was made outside of, and each loop that it is invariant in. */
#include "compiler/partition/placement.h"

#include <limits.h>

typedef struct span {
  int first, last;
} span;

typedef struct placer {
  kt_arena *arena;
  kt_program *program;
  const kt_graph_control *control;
  const int *regions; /* of each slot */
  span *reads;        /* of each tensor's memory: the slots in which it is needed */
  int *ready;         /* likewise: the first in which it has its value */
} placer;

static const kt_workload *workload_of(const placer *p, const kt_call *call) {
  return p->program->workloads.items[call->workload].workload;
}

static int memory_of(const placer *p, const kt_call *call, int port) {
  return p->program->owners[call->tensors[port]];
}

static void note_read(placer *p, int tensor, int slot) {
  span *reads = &p->reads[tensor];
  *reads = (span){(int)kt_lesser(reads->first, slot), (int)kt_greater(reads->last, slot)};
}

static void place_late(placer *p, kt_call *call) {
  int operands = workload_of(p, call)->operand_count;
  span reads = p->reads[memory_of(p, call, operands)];
  call->slot = (int)kt_lesser(reads.first, p->control->directives.count);
  while (p->regions[call->slot]) {
    const kt_control_region *region = kt_region_at(p->control, p->regions[call->slot]);
    if (reads.last <= region->last_slot) break;
    call->slot = region->slot_before;
  }
  for (int i = 0; i < operands; i++) note_read(p, memory_of(p, call, i), call->slot);
}

static int earliest_slot(const placer *p, const kt_call *call) {
  const kt_graph *graph = p->program->graph;
  const kt_workload *workload = workload_of(p, call);
  int64_t slot = 0;
  for (int i = 0; i < workload->operand_count; i++)
    slot = kt_greater(slot, p->ready[memory_of(p, call, i)]);
  for (const kt_tensor *t = workload->tensors; t != workload->tensors + workload->count; t++) {
    slot = kt_greater(slot, kt_slot_of_sizes(p->arena, graph, t->value));
    slot = kt_greater(slot, kt_slot_of_sizes(p->arena, graph, t->guard));
    for (int name = 0; name < KT_AXIS_NAMES; name++)
      slot = kt_greater(slot, kt_slot_of_sizes(p->arena, graph, t->extents[name]));
  }
  return (int)slot;
}

static bool may_fail(const kt_workload *workload) {
  for (int i = workload->operand_count; i < workload->count; i++) {
    if (workload->tensors[i].value->flags & KT_MAY_FAIL) return true;
  }
  return false;
}

/* What may fail stays in a loop that it was made in, since that may take no trip. */
static void hoist(placer *p, kt_call *call) {
  const kt_workload *workload = workload_of(p, call);
  int earliest = p->regions[call->slot] ? earliest_slot(p, call) : 0;
  while (p->regions[call->slot]) {
    const kt_control_region *region = kt_region_at(p->control, p->regions[call->slot]);
    bool is_outer = call->tensors[workload->operand_count] <
                    p->control->variables.items[region->marker].port.tensor;
    if (earliest > region->slot_before || !(is_outer || (region->is_loop && !may_fail(workload))))
      break;
    call->slot = region->slot_before;
  }
  p->ready[memory_of(p, call, workload->operand_count)] = call->slot;
}

static void sort_by_slots(placer *p) {
  kt_call *calls = p->program->calls.items;
  int count = p->program->calls.count, slots = p->control->directives.count + 1;
  int *starts = KT_NEW(p->arena, int, slots + 1);
  const kt_call *old = kt_duplicate(p->arena, calls, (size_t)count * sizeof *calls);
  for (int i = 0; i < count; i++) starts[old[i].slot + 1]++;
  for (int slot = 0; slot < slots; slot++) starts[slot + 1] += starts[slot];
  for (int i = 0; i < count; i++) calls[starts[old[i].slot]++] = old[i];
}

void kt_place_calls(kt_program *program) {
  const kt_graph *graph = program->graph;
  const kt_graph_control *control = &graph->control;
  if (!control->directives.count) return;
  kt_arena *arena = kt_arena_child(graph->arena);
  placer p = {.arena = arena,
              .program = program,
              .control = control,
              .regions = kt_regions_of_slots(arena, graph),
              .reads = KT_NEW(arena, span, graph->tensors.count),
              .ready = KT_NEW(arena, int, graph->tensors.count)};
  for (int i = 0; i < graph->tensors.count; i++) p.reads[i].first = INT_MAX;
  for (int i = 0; i < graph->outputs.count; i++)
    note_read(&p, graph->outputs.items[i].tensor, control->directives.count);
  for (int i = 0; i < control->variables.count; i++)
    p.ready[control->variables.items[i].port.tensor] = control->variables.items[i].first_slot;
  for (int i = 0; i < control->directives.count; i++) {
    const kt_graph_directive *d = &control->directives.items[i];
    if (d->source_slot >= 0)
      note_read(&p, control->variables.items[d->directive.second].port.tensor, d->source_slot);
  }
  for (int i = program->calls.count - 1; i >= 0; i--) place_late(&p, &program->calls.items[i]);
  for (int i = 0; i < program->calls.count; i++) hoist(&p, &program->calls.items[i]);
  sort_by_slots(&p);
  kt_arena_destroy(arena);
}
