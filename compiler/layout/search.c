/* Dynamic programming over the calls. A state is the layouts of the feature maps that are still to
 * be read, so branches and residuals are handled exactly. Only the cheapest states are kept. */
#include "compiler/layout/search.h"

#include <stdlib.h>

#include "base/map.h"
#include "compiler/layout/aliases.h"

enum { MOST_STATES = 64 };

typedef struct state {
  uint64_t choices; /* a bit for each slot */
  double seconds;
  int choice; /* for the output of its call */
  const struct state *before;
} state;

typedef KT_LIST(state) state_list;

typedef struct layout_search {
  kt_arena *arena;
  const kt_program *program;
  const kt_target *target;
  kt_call_cost *call_cost;
  void *context;
  int *last_call; /* of each tensor */
  int *slots;     /* of each tensor, from 1; 0 if it has no choice */
  uint64_t used_slots;
} layout_search;

_Static_assert(KT_LAYOUT_CHOICES == 2, "a state has one bit for a layout");

static const kt_workload *workload_of(const layout_search *search, int call) {
  return search->program->workloads.items[search->program->calls.items[call].workload].workload;
}

static kt_layout layout_for(const layout_search *search, int tensor, int choice) {
  return kt_layout_of(search->program, tensor, kt_layout_choice(search->target, choice));
}

static double cost_of(const layout_search *search, kt_map *known, int call, uint64_t choices) {
  const kt_workload *workload = workload_of(search, call);
  kt_layout layouts[KT_MOST_OPERANDS + 1];
  for (int i = 0; i <= workload->operand_count; i++) {
    int tensor = search->program->calls.items[call].tensors[i], slot = search->slots[tensor];
    layouts[i] = layout_for(search, tensor, slot && (choices >> (slot - 1) & 1));
  }
  size_t offsets[KT_MOST_OPERANDS];
  if (kt_can_be_in_place(workload, layouts, search->target, offsets)) return 0;
  size_t size = ((size_t)workload->operand_count + 1) * sizeof *layouts;
  double *cost = kt_map_get(known, layouts, size);
  if (cost) return *cost;
  cost = KT_NEW(known->arena, double, 1);
  kt_io_layouts io = kt_io_layouts_of(workload, layouts);
  *cost = search->call_cost(search->context, call, &io);
  kt_map_put(known, layouts, size, cost);
  return *cost;
}

static int compare_states(const void *first, const void *second) {
  const state *a = first, *b = second;
  if (a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
  return (a->choices > b->choices) - (a->choices < b->choices);
}

static void keep_cheapest(const layout_search *search, state_list *states, state next) {
  for (int i = 0; i < states->count; i++) {
    if (states->items[i].choices != next.choices) continue;
    if (next.seconds < states->items[i].seconds) states->items[i] = next;
    return;
  }
  KT_PUSH(search->arena, *states, next);
}

static state_list advance(layout_search *search, state_list before, int call) {
  const int *tensors = search->program->calls.items[call].tensors;
  int operands = workload_of(search, call)->operand_count, output = tensors[operands];
  uint64_t bit = 0, freed_slots = 0;
  if (layout_for(search, output, 0) != layout_for(search, output, 1) && ~search->used_slots) {
    search->slots[output] = __builtin_ctzll(~search->used_slots) + 1;
    search->used_slots |= bit = (uint64_t)1 << (search->slots[output] - 1);
  }
  for (int i = 0; i <= operands; i++) {
    int slot = search->slots[tensors[i]];
    if (slot && search->last_call[tensors[i]] == call) freed_slots |= (uint64_t)1 << (slot - 1);
  }
  kt_map known = {.arena = kt_arena_child(search->arena)};
  state_list after = {0};
  for (const state *s = before.items; s != before.items + before.count; s++) {
    for (int choice = 0; choice <= (bit != 0); choice++) {
      uint64_t choices = s->choices | (choice ? bit : 0);
      keep_cheapest(search, &after,
                    (state){.choices = choices & ~freed_slots,
                            .seconds = s->seconds + cost_of(search, &known, call, choices),
                            .choice = choice,
                            .before = s});
    }
  }
  kt_arena_destroy(known.arena);
  search->used_slots &= ~freed_slots;
  qsort(after.items, (size_t)after.count, sizeof(state), compare_states);
  after.count = (int)kt_lesser(after.count, MOST_STATES);
  return after;
}

const kt_layout *kt_search_layouts(kt_arena *arena, const kt_program *program,
                                   const kt_target *target, kt_call_cost *call_cost, void *context,
                                   double *seconds) {
  int count = program->graph->tensors.count;
  layout_search search = {.arena = arena,
                          .program = program,
                          .target = target,
                          .call_cost = call_cost,
                          .context = context,
                          .last_call = KT_NEW(arena, int, count),
                          .slots = KT_NEW(arena, int, count)};
  for (int call = 0; call < program->calls.count; call++) {
    for (int i = 0; i <= workload_of(&search, call)->operand_count; i++) {
      search.last_call[program->calls.items[call].tensors[i]] = call;
    }
  }
  state_list states = {.items = &(state){0}, .count = 1};
  for (int call = 0; call < program->calls.count; call++) states = advance(&search, states, call);

  kt_layout *layouts = KT_NEW(arena, kt_layout, count);
  const state *s = states.items;
  *seconds = s->seconds;
  for (int call = program->calls.count - 1; call >= 0; call--, s = s->before) {
    int output = program->calls.items[call].tensors[workload_of(&search, call)->operand_count];
    layouts[output] = layout_for(&search, output, s->choice);
  }
  return layouts;
}
