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

typedef struct resource_node {
  _Alignas(16) struct resource_node *next;
  void (*release)(void *resource); /* NULL for a block, whose bytes follow */
  void *resource;
} resource_node;

struct kt_arena {
  jmp_buf *out_of_memory;
  kt_arena *parent, *first_child, *next_sibling;
  resource_node *resources;
  char *free_space;
  size_t free_bytes;
};

static void free_contents(kt_arena *arena) {
  while (arena->first_child) {
    kt_arena *child = arena->first_child;
    arena->first_child = child->next_sibling;
    free_contents(child);
    free(child);
  }
  for (resource_node *node = arena->resources; node; node = node->next) {
    if (node->release) node->release(node->resource);
  }
  while (arena->resources) {
    resource_node *node = arena->resources;
    arena->resources = node->next;
    free(node);
  }
}

static kt_status run_guarded(kt_arena *arena, kt_status (*job)(kt_arena *, void *), void *context) {
  if (setjmp(*arena->out_of_memory)) return kt_out_of_memory();
  return job(arena, context);
}

kt_status kt_arena_run(kt_status (*job)(kt_arena *arena, void *context), void *context) {
  jmp_buf out_of_memory;
  kt_arena arena = {.out_of_memory = &out_of_memory};
  kt_status status = run_guarded(&arena, job, context);
  free_contents(&arena);
  return status;
}

static void set_jump_target(kt_arena *arena, jmp_buf *out_of_memory) {
  arena->out_of_memory = out_of_memory;
  for (kt_arena *child = arena->first_child; child; child = child->next_sibling) {
    set_jump_target(child, out_of_memory);
  }
}

kt_status kt_arena_run_in(kt_arena *child, kt_status (*job)(kt_arena *arena, void *context),
                          void *context) {
  jmp_buf out_of_memory, *own = child->out_of_memory;
  set_jump_target(child, &out_of_memory);
  kt_status status = run_guarded(child, job, context);
  set_jump_target(child, own);
  return status;
}

kt_arena *kt_arena_create(void) {
  return calloc(1, sizeof(kt_arena));
}

kt_arena *kt_arena_child(kt_arena *parent) {
  kt_arena *child = malloc(sizeof *child);
  if (!child) longjmp(*parent->out_of_memory, 1);
  *child = (kt_arena){.out_of_memory = parent->out_of_memory,
                      .parent = parent,
                      .next_sibling = parent->first_child};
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
  free_contents(child);
  free(child);
}

void kt_arena_defer(kt_arena *arena, void (*release)(void *resource), void *resource) {
  resource_node *node = malloc(sizeof *node);
  if (!node) {
    release(resource);
    longjmp(*arena->out_of_memory, 1);
  }
  *node = (resource_node){.next = arena->resources, .release = release, .resource = resource};
  arena->resources = node;
}

static char *new_block(kt_arena *arena, size_t bytes) {
  resource_node *block = calloc(1, sizeof *block + bytes);
  if (!block) longjmp(*arena->out_of_memory, 1);
  block->next = arena->resources;
  arena->resources = block;
  return (char *)(block + 1);
}

void *kt_allocate(kt_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
    longjmp(*arena->out_of_memory, 1);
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

void *kt_allocate_aligned(kt_arena *arena, size_t size) {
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
