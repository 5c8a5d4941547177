/* The memory planner: offsets in a run's one arena, allocated and freed in the order of the calls.
 */
#ifndef KT_COMPILER_PLAN_MEMORY_PLAN_H
#define KT_COMPILER_PLAN_MEMORY_PLAN_H

#include "base/arena.h"

/* Starts as `{arena, alignment}`. */
typedef struct kt_memory_plan {
  kt_arena *arena;
  size_t alignment;
  size_t size;
  KT_LIST(struct kt_gap) gaps; /* by rising offset, and none touching */
} kt_memory_plan;

/* The lowest offset with room. Keeping low keeps a run within as little cache as it can be. */
size_t kt_plan_allocate(kt_memory_plan *plan, size_t bytes);

/* `offset` and `bytes` are those of an allocation. */
void kt_plan_free(kt_memory_plan *plan, size_t offset, size_t bytes);

#endif
