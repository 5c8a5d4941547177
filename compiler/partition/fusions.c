/* A chain grows backwards from its last call, by the latest call that only its members read. */
#include "compiler/partition/fusions.h"

#include <math.h>
#include <string.h>

#include "compiler/partition/masks.h"

enum { MOST_MEMBERS = 7, MOST_LARGE_PRODUCTS = 3, MOST_SIBLINGS = 4 };

typedef enum kind {
  MAP,
  PRODUCT,
  WINDOW,    /* a depthwise convolution or a pool */
  STATISTIC, /* any other reduction, such as a row's mean or maximum */
} kind;

typedef KT_LIST(int) call_list;

typedef struct finder {
  kt_arena *arena;
  kt_program *program;
  const kt_tensor *tensors; /* that blocks are cut from */
  kind *kinds;              /* of each workload */
  int *producers;           /* of each tensor, from 1 */
  call_list *readers;       /* of each tensor's memory */
  bool *is_output;
} finder;

static const kt_workload *workload_of(const finder *f, int call) {
  return f->program->workloads.items[f->program->calls.items[call].workload].workload;
}

static kind kind_of(const finder *f, int call) {
  return f->kinds[f->program->calls.items[call].workload];
}

static int output_of(const finder *f, int call) {
  return f->program->calls.items[call].tensors[workload_of(f, call)->operand_count];
}

static kind classify(kt_arena *arena, const kt_workload *workload) {
  const kt_tensor *anchor = kt_workload_anchor(workload);
  if (!anchor) return MAP;
  const kt_expr *term = anchor->value;
  for (int axis = 0; axis < anchor->shape.rank && term->op == KT_MUL; axis++) {
    if (kt_uses(term->operands[1], axis) && !kt_uses(term->operands[0], axis)) return PRODUCT;
  }
  for (int axis = 0; axis < anchor->reduction.rank; axis++) {
    if (kt_window_axis(arena, anchor, axis) >= 0) return WINDOW;
  }
  return STATISTIC;
}

/* A rounding step may go either way after a sum of floats or a function, and no check could then
 * tell whether what is made of it is right. */
static bool rounds_inexactly_within(kt_arena *arena, const kt_workload *block) {
  bool is_inexact[KT_MOST_TENSORS] = {0};
  for (int at = block->operand_count; at < block->count; at++) {
    const kt_tensor *stage = &block->tensors[at];
    is_inexact[at] = kt_is_float(stage->dtype) &&
                     (stage->reducer == KT_REDUCE_SUM || stage->reducer == KT_REDUCE_PRODUCT);
    is_inexact[at] |= (stage->value->flags & KT_IS_COSTLY) != 0;
    kt_expr_list loads = kt_loads_of(arena, stage);
    for (int i = 0; i < loads.count; i++) {
      int64_t source = loads.items[i]->number;
      if (is_inexact[source] && kt_is_integer(block->tensors[source].dtype)) return true;
      is_inexact[at] |= is_inexact[source];
    }
  }
  return false;
}

/* The stage that a call's epilogue finishes: the one that it loads and that is no operand. */
static int anchor_of(const finder *f, int call) {
  const kt_workload *workload = workload_of(f, call);
  kt_expr_list loads = kt_loads_of(f->arena, &f->program->graph->tensors.items[output_of(f, call)]);
  for (int i = 0; i < loads.count && workload->count > workload->port_count; i++) {
    int source = (int)loads.items[i]->number;
    if (f->tensors[source].reducer && !f->producers[source]) return source;
  }
  return -1;
}

static void add_fusion(finder *f, const int *calls, int count) {
  kt_arena *arena = f->program->graph->arena;
  int stages[2 * MOST_MEMBERS], stage_count = 0, ports[KT_MOST_TENSORS];
  for (int i = 0; i < count; i++) {
    if (f->program->calls.items[calls[i]].slot != f->program->calls.items[calls[0]].slot) return;
    if (workload_of(f, calls[i])->has_doubles) return;
    int anchor = anchor_of(f, calls[i]);
    if (anchor >= 0) stages[stage_count++] = anchor;
    stages[stage_count++] = output_of(f, calls[i]);
  }
  const kt_workload *block;
  kt_status status =
      kt_extract_stages(f->program->graph->pool, f->tensors, stages, stage_count, ports, &block);
  kt_status_free(status);
  if (status || block->member_count != count || rounds_inexactly_within(f->arena, block)) return;
  for (int port = block->operand_count; port < block->port_count; port++) {
    ports[port] = stages[kt_port_position(block, port) - block->operand_count];
  }
  KT_PUSH(
      arena, f->program->fusions,
      (kt_fusion){.block = block,
                  .tensors = kt_duplicate(arena, ports, (size_t)block->port_count * sizeof *ports),
                  .calls = kt_duplicate(arena, calls, (size_t)count * sizeof *calls)});
}

typedef struct chain {
  int count;
  int calls[MOST_MEMBERS + 1]; /* rising */
} chain;

static bool has(const chain *c, int call) {
  for (int i = 0; i < c->count; i++) {
    if (c->calls[i] == call) return true;
  }
  return false;
}

/* Whether the members are all that read `tensor`, and under that name. */
static bool is_private(const finder *f, const chain *c, int tensor) {
  const call_list *readers = &f->readers[tensor];
  if (f->is_output[tensor] || f->program->owners[tensor] != tensor || readers->count > c->count)
    return false;
  for (int i = 0; i < readers->count; i++) {
    const int *tensors = f->program->calls.items[readers->items[i]].tensors;
    if (!has(c, readers->items[i])) return false;
    for (int j = 0; j < workload_of(f, readers->items[i])->operand_count; j++) {
      if (f->program->owners[tensors[j]] == tensor && tensors[j] != tensor) return false;
    }
  }
  return true;
}

/* Every row of a product reads all of its second factor, so every band would have to compute that.
 */
static bool is_second_factor(const finder *f, int call, int operand) {
  if (kind_of(f, call) != PRODUCT) return false;
  const kt_expr *factor = kt_workload_anchor(workload_of(f, call))->value->operands[1];
  return factor->op == KT_LOAD && factor->number == operand;
}

/* Returns the call to add next, or -1. A chain is not whole while it leaves out a statistic that
 * belongs to it, or starts at one whose map it could take in. */
static int next_call(const finder *f, const chain *c, bool *is_whole) {
  int latest = -1;
  *is_whole = true;
  for (int i = 0; i < c->count; i++) {
    const kt_workload *workload = workload_of(f, c->calls[i]);
    for (int j = 0; j < workload->operand_count; j++) {
      int tensor = f->program->calls.items[c->calls[i]].tensors[j],
          producer = f->producers[tensor] - 1;
      if (producer < 0 || has(c, producer) || is_second_factor(f, c->calls[i], j)) continue;
      kind own = kind_of(f, c->calls[i]), other = kind_of(f, producer);
      if (!is_private(f, c, tensor)) continue;
      bool is_squeezed = own == PRODUCT && j == 0;
      if ((other == STATISTIC && !is_squeezed) || (other == MAP && own == STATISTIC))
        *is_whole = false;
      if (producer < c->calls[0]) latest = (int)kt_greater(latest, producer);
    }
  }
  return latest;
}

static bool has_too_many_products(const finder *f, const chain *c) {
  double most = 0;
  int large = 0;
  for (int i = 0; i < c->count; i++) most = fmax(most, workload_of(f, c->calls[i])->flops);
  for (int i = 0; i < c->count; i++)
    large += kind_of(f, c->calls[i]) == PRODUCT && 8 * workload_of(f, c->calls[i])->flops > most;
  return large > MOST_LARGE_PRODUCTS;
}

static bool has_reduction(const finder *f, const chain *c) {
  for (int i = 0; i < c->count; i++) {
    if (kind_of(f, c->calls[i]) != MAP) return true;
  }
  return false;
}

static void find_chains(finder *f, int last) {
  for (chain c = {.count = 1, .calls = {last}};
       c.count <= MOST_MEMBERS && !has_too_many_products(f, &c);) {
    bool is_whole;
    int next = next_call(f, &c, &is_whole);
    if (is_whole && c.count > 1 && has_reduction(f, &c)) add_fusion(f, c.calls, c.count);
    if (next < 0) return;
    memmove(c.calls + 1, c.calls, (size_t)c.count++ * sizeof *c.calls);
    c.calls[0] = next;
  }
}

static bool is_product_of(const finder *f, int call, int input) {
  const kt_workload *workload = workload_of(f, call);
  for (int i = 0; i < workload->operand_count; i++) {
    if (workload->tensors[i].role == KT_WEIGHT) continue;
    /* What is ready before the input, such as its scale, is ready for the first sibling too. */
    int tensor = f->program->owners[f->program->calls.items[call].tensors[i]];
    if (i == 0 ? tensor != input : f->producers[tensor] > f->readers[input].items[0]) return false;
  }
  return kind_of(f, call) == PRODUCT && workload->tensors[0].role != KT_WEIGHT;
}

static void find_siblings(finder *f, int input) {
  int calls[MOST_SIBLINGS], count = 0;
  for (int i = 0; i < f->readers[input].count && count < MOST_SIBLINGS; i++) {
    if (is_product_of(f, f->readers[input].items[i], input))
      calls[count++] = f->readers[input].items[i];
  }
  if (count > 1) add_fusion(f, calls, count);
}

void kt_find_fusions(kt_program *program) {
  const kt_graph *graph = program->graph;
  kt_arena *arena = kt_arena_child(graph->arena);
  finder f = {.arena = arena,
              .program = program,
              .tensors = kt_with_mask_formulas(arena, graph),
              .kinds = KT_NEW(arena, kind, program->workloads.count),
              .producers = KT_NEW(arena, int, graph->tensors.count),
              .readers = KT_NEW(arena, call_list, graph->tensors.count),
              .is_output = KT_NEW(arena, bool, graph->tensors.count)};
  for (int i = 0; i < program->workloads.count; i++)
    f.kinds[i] = classify(arena, program->workloads.items[i].workload);
  kt_port_list stored = kt_stored_ports(arena, graph);
  for (int i = 0; i < stored.count; i++) f.is_output[stored.items[i]->tensor] = true;
  for (int call = 0; call < program->calls.count; call++) {
    f.producers[output_of(&f, call)] = f.producers[program->owners[output_of(&f, call)]] = call + 1;
    for (int i = 0; i < workload_of(&f, call)->operand_count; i++) {
      call_list *readers = &f.readers[program->owners[program->calls.items[call].tensors[i]]];
      if (!readers->count || readers->items[readers->count - 1] != call)
        KT_PUSH(arena, *readers, call);
    }
  }
  for (int call = 0; call < program->calls.count; call++) find_chains(&f, call);
  for (int tensor = 0; tensor < graph->tensors.count; tensor++) find_siblings(&f, tensor);
  kt_arena_destroy(arena);
}
