/* First fit, over a list of gaps. */
#include "compiler/plan/memory_plan.h"

#include <string.h>

#include "base/numbers.h"

typedef struct kt_gap {
  size_t begin, end;
} gap;

static size_t padded(const kt_memory_plan *plan, size_t bytes) {
  return (size_t)kt_round_up(kt_greater((int64_t)bytes, 1), (int64_t)plan->alignment);
}

static void remove_gap(kt_memory_plan *plan, int at) {
  gap *gaps = plan->gaps.items;
  memmove(&gaps[at], &gaps[at + 1], (size_t)(--plan->gaps.count - at) * sizeof *gaps);
}

size_t kt_plan_allocate(kt_memory_plan *plan, size_t bytes) {
  size_t size = padded(plan, bytes), offset = plan->size;
  for (int i = 0; i < plan->gaps.count; i++) {
    gap *g = &plan->gaps.items[i];
    if (g->end - g->begin < size && g->end < plan->size) continue;
    offset = g->begin;
    g->begin += size;
    if (g->begin >= g->end) remove_gap(plan, i);
    break;
  }
  if (offset + size > plan->size) plan->size = offset + size;
  return offset;
}

void kt_plan_free(kt_memory_plan *plan, size_t offset, size_t bytes) {
  gap freed = {.begin = offset, .end = offset + padded(plan, bytes)};
  KT_PUSH(plan->arena, plan->gaps, freed);
  gap *gaps = plan->gaps.items;
  int at = plan->gaps.count - 1;
  for (; at > 0 && gaps[at - 1].begin > offset; at--) gaps[at] = gaps[at - 1];
  gaps[at] = freed;
  for (int left = at; left >= 0 && left >= at - 1; left--) {
    if (left + 1 == plan->gaps.count || gaps[left].end != gaps[left + 1].begin) continue;
    gaps[left].end = gaps[left + 1].end;
    remove_gap(plan, left + 1);
  }
}
