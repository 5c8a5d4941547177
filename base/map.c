/* Open addressing with linear probing, at most half full. */
#include "base/map.h"

#include <string.h>

#include "base/hash.h"

typedef struct kt_map_entry {
  uint64_t hash;
  const void *key; /* NULL in a free entry */
  size_t key_size;
  void *value;
} entry;

static entry *find(const kt_map *map, uint64_t hash, const void *key, size_t key_size) {
  for (size_t at = hash;; at++) {
    entry *found = &map->entries[at & (map->capacity - 1)];
    if (!found->key) return found;
    if (found->hash != hash || found->key_size != key_size) continue;
    if (key_size == 0 || memcmp(found->key, key, key_size) == 0) return found;
  }
}

void *kt_map_get(const kt_map *map, const void *key, size_t key_size) {
  return map->count ? find(map, kt_hash(key, key_size), key, key_size)->value : NULL;
}

static void enlarge(kt_map *map) {
  kt_map old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 16;
  map->entries = KT_NEW(map->arena, entry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++) {
    const entry *moved = &old.entries[i];
    if (moved->key) *find(map, moved->hash, moved->key, moved->key_size) = *moved;
  }
}

void kt_map_put(kt_map *map, const void *key, size_t key_size, void *value) {
  if (2 * (map->count + 1) > map->capacity) enlarge(map);
  uint64_t hash = kt_hash(key, key_size);
  entry *found = find(map, hash, key, key_size);
  if (!found->key) {
    *found = (entry){.hash = hash,
                     .key = kt_duplicate(map->arena, key, key_size),
                     .key_size = key_size,
                     .value = NULL};
    map->count++;
  }
  found->value = value;
}
