/* A bump allocator over calloc'd blocks. Blocks, children and deferred releases are one list. */
#include "base/arena.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 32 * 1024 };
#endif

typedef struct holding {
  _Alignas(16) struct holding *next;
  void (*release)(void *resource); /* NULL for a block, whose bytes follow */
  void *resource;
} holding;

struct kt_arena {
  jmp_buf *escape;
  kt_arena *parent, *first_child, *next_sibling;
  holding *holdings;
  char *free_space;
  size_t free_bytes;
};

static void empty(kt_arena *arena) {
  while (arena->first_child) {
    kt_arena *child = arena->first_child;
    arena->first_child = child->next_sibling;
    empty(child);
    free(child);
  }
  for (holding *held = arena->holdings; held; held = held->next) {
    if (held->release) held->release(held->resource);
  }
  while (arena->holdings) {
    holding *held = arena->holdings;
    arena->holdings = held->next;
    free(held);
  }
}

static kt_status run_guarded(kt_arena *arena, kt_status (*job)(kt_arena *, void *), void *context) {
  if (setjmp(*arena->escape)) return kt_out_of_memory();
  return job(arena, context);
}

kt_status kt_arena_run(kt_status (*job)(kt_arena *arena, void *context), void *context) {
  jmp_buf escape;
  kt_arena arena = {.escape = &escape};
  kt_status status = run_guarded(&arena, job, context);
  empty(&arena);
  return status;
}

static void set_escape(kt_arena *arena, jmp_buf *escape) {
  arena->escape = escape;
  for (kt_arena *child = arena->first_child; child; child = child->next_sibling) {
    set_escape(child, escape);
  }
}

kt_status kt_arena_lend(kt_arena *child, kt_status (*job)(kt_arena *arena, void *context),
                        void *context) {
  jmp_buf escape, *own = child->escape;
  set_escape(child, &escape);
  kt_status status = run_guarded(child, job, context);
  set_escape(child, own);
  return status;
}

kt_arena *kt_arena_create(void) {
  return calloc(1, sizeof(kt_arena));
}

kt_arena *kt_arena_child(kt_arena *parent) {
  kt_arena *child = malloc(sizeof *child);
  if (!child) longjmp(*parent->escape, 1);
  *child =
      (kt_arena){.escape = parent->escape, .parent = parent, .next_sibling = parent->first_child};
  parent->first_child = child;
  return child;
}

void kt_arena_destroy(kt_arena *child) {
  if (!child) return;
  if (child->parent) {
    kt_arena **link = &child->parent->first_child;
    while (*link != child) link = &(*link)->next_sibling;
    *link = child->next_sibling;
  }
  empty(child);
  free(child);
}

void kt_arena_defer(kt_arena *arena, void (*release)(void *resource), void *resource) {
  holding *held = malloc(sizeof *held);
  if (!held) {
    release(resource);
    longjmp(*arena->escape, 1);
  }
  *held = (holding){.next = arena->holdings, .release = release, .resource = resource};
  arena->holdings = held;
}

static char *new_block(kt_arena *arena, size_t bytes) {
  holding *block = calloc(1, sizeof *block + bytes);
  if (!block) longjmp(*arena->escape, 1);
  block->next = arena->holdings;
  arena->holdings = block;
  return (char *)(block + 1);
}

void *kt_allocate(kt_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
    longjmp(*arena->escape, 1);
  }
  if (bytes + 1 > BLOCK_BYTES / 4) return new_block(arena, bytes);
  bytes = (bytes + 15) / 16 * 16;
  if (bytes >= arena->free_bytes) {
    arena->free_space = new_block(arena, BLOCK_BYTES);
    arena->free_bytes = BLOCK_BYTES;
  }
  arena->free_space += bytes;
  arena->free_bytes -= bytes;
  return arena->free_space - bytes;
}

void *kt_allocate_lines(kt_arena *arena, size_t size) {
  enum { LINE = 64 };
  char *memory = kt_allocate(arena, size / LINE + 2, LINE);
  return memory + (0 - (uintptr_t)memory) % LINE;
}

void *kt_duplicate(kt_arena *arena, const void *bytes, size_t size) {
  void *copy = kt_allocate(arena, size, 1);
  if (size) memcpy(copy, bytes, size);
  return copy;
}

void *kt_grow(kt_arena *arena, void *items, int count, size_t size) {
  if (items && (count & (count - 1)) != 0) return items;
  void *larger = kt_allocate(arena, count ? 2 * (size_t)count : 1, size);
  if (items) memcpy(larger, items, (size_t)count * size);
  return larger;
}
