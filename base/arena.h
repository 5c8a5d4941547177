/* Arenas: many small allocations that are freed together.
 *
 * An allocation never returns NULL, so that code which builds expressions reads as expressions.
 * When memory runs out, control leaves through the kt_arena_run that made the arena, which frees
 * it and returns KT_OUT_OF_MEMORY. An arena and its children belong to that call's thread. */
#ifndef KT_BASE_ARENA_H
#define KT_BASE_ARENA_H

#include <stddef.h>

#include "base/status.h"

typedef struct kt_arena kt_arena;

/* Calls `job` with a new arena and frees the arena afterwards. */
kt_status kt_arena_run(kt_status (*job)(kt_arena *arena, void *context), void *context);

/* An arena that outlives a call, or NULL if memory has run out. Allocate from it only within
 * kt_arena_run_in, and free it with kt_arena_destroy. */
kt_arena *kt_arena_create(void);

/* An arena that dies with `parent`, or earlier through kt_arena_destroy. */
KT_NEVER_NULL kt_arena *kt_arena_child(kt_arena *parent);
void kt_arena_destroy(kt_arena *child);

/* Calls `job` with `child`, on any thread, and keeps what it allocates. If memory runs out, it
 * is this call that returns KT_OUT_OF_MEMORY. */
kt_status kt_arena_run_in(kt_arena *child, kt_status (*job)(kt_arena *arena, void *context),
                          void *context);

/* Calls `release(resource)` when the arena dies, the latest first. */
void kt_arena_defer(kt_arena *arena, void (*release)(void *resource), void *resource);

/* Zeroed memory for `count` items, aligned to 16 bytes. */
KT_NEVER_NULL void *kt_allocate(kt_arena *arena, size_t count, size_t size);
#define KT_NEW(arena, type, count) ((type *)kt_allocate(arena, (size_t)(count), sizeof(type)))

/* Likewise on a cache line, so that a kernel's time does not depend on where the memory starts. */
KT_NEVER_NULL void *kt_allocate_aligned(kt_arena *arena, size_t size);

KT_NEVER_NULL void *kt_duplicate(kt_arena *arena, const void *bytes, size_t size);

/* A growing array. It starts zeroed, and its items move when it grows. */
#define KT_LIST(type)                                                                              \
  struct {                                                                                         \
    type *items;                                                                                   \
    int count;                                                                                     \
  }

/* Appends the remaining arguments, which must not append to the same list. */
#define KT_PUSH(arena, list, ...)                                                                  \
  do {                                                                                             \
    (list).items = kt_grow(arena, (list).items, (list).count, sizeof(__typeof__(*(list).items)));  \
    (list).items[(list).count] = (__VA_ARGS__);                                                    \
    (list).count++;                                                                                \
  } while (0)

/* For KT_PUSH: makes room for item `count`. The capacity is the next power of two. */
KT_NEVER_NULL void *kt_grow(kt_arena *arena, void *items, int count, size_t size);

#endif
