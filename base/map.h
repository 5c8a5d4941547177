/* A hash table from byte strings to pointers, in an arena. */
#ifndef KT_BASE_MAP_H
#define KT_BASE_MAP_H

#include "base/arena.h"

/* Starts as `{arena}`. Keys are copied. */
typedef struct kt_map {
  kt_arena *arena;
  struct kt_map_entry *entries;
  size_t count, capacity;
} kt_map;

/* The value under the key, or NULL. */
void *kt_map_get(const kt_map *map, const void *key, size_t key_size);

/* Adds the key, or replaces its value. */
void kt_map_put(kt_map *map, const void *key, size_t key_size, void *value);

#endif
