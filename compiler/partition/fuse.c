/* Choosing among a program's fusions, and applying them. */
#include <stdlib.h>

#include "compiler/partition/fusions.h"

typedef struct ranked_fusion {
  double gain;
  int index;
} ranked_fusion;

static int compare_gains(const void *first, const void *second) {
  const ranked_fusion *a = first, *b = second;
  return a->gain != b->gain ? (a->gain < b->gain) - (a->gain > b->gain) : a->index - b->index;
}

/* Marks its calls with it, unless one of them is marked. */
static bool claim(const kt_fusion *fusion, const kt_fusion **fusion_of) {
  for (int i = 0; i < fusion->block->member_count; i++) {
    if (fusion_of[fusion->calls[i]]) return false;
  }
  for (int i = 0; i < fusion->block->member_count; i++) fusion_of[fusion->calls[i]] = fusion;
  return true;
}

/* The best set of fusions whose spans of calls do not overlap, by dynamic programming. */
static void choose_disjoint_spans(kt_arena *arena, const kt_program *program, const double *gains,
                                  bool *is_fused) {
  int count = program->calls.count;
  double *best = KT_NEW(arena, double, count + 1); /* for the calls before this one */
  int *last = KT_NEW(arena, int, count + 1);       /* the fusion that then ends there, from 1 */
  KT_LIST(int) *ending = kt_allocate(arena, (size_t)count + 1, sizeof *ending);
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    if (gains[i] > 0) KT_PUSH(arena, ending[fusion->calls[fusion->block->member_count - 1] + 1], i);
  }
  for (int end = 1; end <= count; end++) {
    best[end] = best[end - 1];
    for (int j = 0; j < ending[end].count; j++) {
      int i = ending[end].items[j];
      double total = best[program->fusions.items[i].calls[0]] + gains[i];
      if (total > best[end]) best[end] = total, last[end] = i + 1;
    }
  }
  for (int end = count; end > 0;
       end = last[end] ? program->fusions.items[last[end] - 1].calls[0] : end - 1) {
    if (last[end]) is_fused[last[end] - 1] = true;
  }
}

const bool *kt_choose_fusions(kt_arena *arena, const kt_program *program, const double *gains) {
  KT_LIST(ranked_fusion) ranked = {0};
  for (int i = 0; i < program->fusions.count; i++) {
    if (gains[i] > 0) KT_PUSH(arena, ranked, (ranked_fusion){.gain = gains[i], .index = i});
  }
  if (!ranked.count) return NULL;
  qsort(ranked.items, (size_t)ranked.count, sizeof *ranked.items, compare_gains);
  bool *is_fused = KT_NEW(arena, bool, program->fusions.count);
  const kt_fusion **fusion_of = KT_NEW(arena, const kt_fusion *, program->calls.count);
  choose_disjoint_spans(arena, program, gains, is_fused);
  for (int i = 0; i < program->fusions.count; i++) {
    if (is_fused[i]) claim(&program->fusions.items[i], fusion_of);
  }
  /* Those of other branches may lie within the spans. */
  for (int i = 0; i < ranked.count; i++) {
    is_fused[ranked.items[i].index] |=
        claim(&program->fusions.items[ranked.items[i].index], fusion_of);
  }
  return is_fused;
}

/* A chain runs where its last call did, and siblings where their first did. */
static int place_of(const kt_fusion *fusion) {
  const kt_workload *block = fusion->block;
  return fusion->calls[block->port_count > block->operand_count + 1 ? 0 : block->member_count - 1];
}

static const kt_workload *workload_at(const kt_program *program, const kt_fusion *fusion,
                                      int call) {
  return fusion ? fusion->block
                : program->workloads.items[program->calls.items[call].workload].workload;
}

/* A block may compute for itself a mask that had a call of its own. */
static bool *find_needed_calls(kt_arena *arena, const kt_program *program,
                               const kt_fusion *const *fusion_of) {
  const kt_graph *graph = program->graph;
  bool *is_needed = KT_NEW(arena, bool, program->calls.count),
       *is_read = KT_NEW(arena, bool, graph->tensors.count);
  kt_port_list stored = kt_stored_ports(arena, graph);
  for (int i = 0; i < stored.count; i++) is_read[program->owners[stored.items[i]->tensor]] = true;
  for (int call = program->calls.count - 1; call >= 0; call--) {
    const kt_fusion *fusion = fusion_of[call];
    if (fusion && place_of(fusion) != call) continue;
    const kt_workload *workload = workload_at(program, fusion, call);
    const int *tensors = fusion ? fusion->tensors : program->calls.items[call].tensors;
    is_needed[call] = fusion || is_read[program->owners[tensors[workload->operand_count]]];
    for (int i = 0; is_needed[call] && i < workload->operand_count; i++)
      is_read[program->owners[tensors[i]]] = true;
  }
  return is_needed;
}

const kt_program *kt_fuse(const kt_program *program, const bool *is_fused) {
  kt_arena *arena = program->graph->arena;
  const kt_fusion **fusion_of = KT_NEW(arena, const kt_fusion *, program->calls.count);
  for (int i = 0; i < program->fusions.count; i++) {
    if (is_fused[i] && !claim(&program->fusions.items[i], fusion_of)) return NULL;
  }
  const bool *is_needed = find_needed_calls(arena, program, fusion_of);
  kt_program_builder builder = kt_begin_program(program->graph);
  builder.program->owners = program->owners,
  builder.program->is_feature_map = program->is_feature_map;
  for (int call = 0; call < program->calls.count; call++) {
    const kt_fusion *fusion = fusion_of[call];
    if (!is_needed[call]) continue;
    kt_node_set nodes = program->calls.items[call].nodes;
    for (int i = 0; fusion && i < fusion->block->member_count; i++) {
      nodes = kt_unite_nodes(arena, nodes, program->calls.items[fusion->calls[i]].nodes);
    }
    kt_add_call(&builder, workload_at(program, fusion, call),
                fusion ? fusion->tensors : program->calls.items[call].tensors, nodes);
    builder.program->calls.items[builder.program->calls.count - 1].slot =
        program->calls.items[call].slot;
  }
  return builder.program;
}
