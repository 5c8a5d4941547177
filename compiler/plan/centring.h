/* Another placement of a run's buffers, for a CPU with several threads. The arena is cut into
 * slots, and a buffer lies in the middle of one. The first half of the threads then always writes
 * below that middle and the second above it, so a buffer that is reused stays in the same caches.
 * Under first fit, half of a new buffer would come from other cores, only to be overwritten. */
#ifndef KT_COMPILER_PLAN_CENTRING_H
#define KT_COMPILER_PLAN_CENTRING_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct kt_planned_buffer {
  size_t bytes, offset;
  int first_call, last_call; /* that use it */
} kt_planned_buffer;

typedef KT_LIST(kt_planned_buffer) kt_buffer_list;

/* Sets the offsets of buffers that are in the order of their first calls, and `*size` to the
 * arena's. Where that would grow by more than a few megabytes, it changes nothing and is false. */
bool kt_centre_buffers(kt_arena *arena, kt_buffer_list buffers, size_t alignment, size_t *size);

#endif
