/* Each part's new weights follow those of the parts before it, in their own order. */
#include "compiler/plan/merge.h"

#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "compiler/layout/aliases.h"
#include "runtime/alternatives.h"

typedef struct merged_weight {
  kt_bytes bytes;
  size_t offset;
} merged_weight;

typedef struct merger {
  kt_arena *arena;
  kt_map by_hash;
  KT_LIST(const merged_weight *) weights;
  size_t size;
} merger;

static merged_weight *add_weight(merger *m, kt_bytes bytes) {
  uint64_t hash = kt_hash(bytes.data, bytes.size);
  merged_weight *weight = kt_map_get(&m->by_hash, &hash, sizeof hash);
  if (weight && weight->bytes.size == bytes.size &&
      memcmp(weight->bytes.data, bytes.data, bytes.size) == 0)
    return weight;
  weight = KT_NEW(m->arena, merged_weight, 1);
  int64_t offset = kt_round_up((int64_t)m->size, (int64_t)kt_tensor_alignment(KT_CPU));
  *weight = (merged_weight){.bytes = bytes, .offset = (size_t)offset};
  m->size = weight->offset + bytes.size;
  kt_map_put(&m->by_hash, &hash, sizeof hash, weight);
  KT_PUSH(m->arena, m->weights, weight);
  return weight;
}

static void move_weights(merger *m, kt_artifact_part *part) {
  kt_map by_offset = {.arena = m->arena};
  for (int i = 0; i < part->weights.count; i++) {
    const kt_stored_weight *own = &part->weights.items[i];
    kt_bytes bytes = {(const char *)part->artifact.weights.data + own->offset,
                      (size_t)own->buffer->elements * kt_dtype_size(own->buffer->dtype)};
    kt_map_put(&by_offset, &own->offset, sizeof own->offset, add_weight(m, bytes));
  }
  for (int i = 0; i < part->artifact.operands.count; i++) {
    kt_place *place = &part->artifact.operands.items[i];
    if (place->region != KT_IN_WEIGHTS) continue;
    const merged_weight *moved = kt_map_get(&by_offset, &place->offset, sizeof place->offset);
    place->offset = moved->offset;
  }
}

kt_artifact kt_merge_artifacts(kt_arena *arena, kt_artifact_part *parts, int count) {
  if (count == 1) return parts->artifact;
  merger m = {.arena = arena, .by_hash = {.arena = arena}};
  int outer = 0;
  for (int i = 0; i < count; i++) {
    move_weights(&m, &parts[i]);
    if (kt_demand_of(&parts[i].artifact) < kt_demand_of(&parts[outer].artifact)) outer = i;
  }
  char *bytes = kt_allocate(arena, m.size, 1);
  for (int i = 0; i < m.weights.count; i++) {
    const merged_weight *weight = m.weights.items[i];
    memcpy(bytes + weight->offset, weight->bytes.data, weight->bytes.size);
  }
  kt_artifact merged = parts[outer].artifact;
  merged.weights = (kt_bytes){bytes, m.size};
  for (int i = 0; i < count; i++) {
    if (i != outer) KT_PUSH(arena, merged.alternatives, parts[i].artifact);
  }
  return merged;
}
