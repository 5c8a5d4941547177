/* The memory planner: offsets in a run's one arena, allocated and freed in the order of the calls.
 */
#ifndef KT_COMPILER_PLAN_MEMORY_PLAN_H
#define KT_COMPILER_PLAN_MEMORY_PLAN_H

#include <stdbool.h>

#include "base/arena.h"

/* Starts as `{arena, alignment, keeps_sizes}`. */
typedef struct kt_memory_plan {
  kt_arena *arena;
  size_t alignment;
  /* A place is reused only by a buffer of its own size. Threads that divide all such buffers alike
   * then each find their part in their own caches, and in no other's. */
  bool keeps_sizes;
  size_t size;
  KT_LIST(struct kt_gap) gaps; /* by rising offset; none touch, unless sizes are kept */
} kt_memory_plan;

/* The lowest offset with room. Keeping low keeps a run within as little cache as it can be. */
size_t kt_plan_allocate(kt_memory_plan *plan, size_t bytes);

/* `offset` and `bytes` are those of an allocation. */
void kt_plan_free(kt_memory_plan *plan, size_t offset, size_t bytes);

#endif
