/* Interning: a hash table in which each distinct expression stands once. */
#include "ir/pool.h"

#include <string.h>

struct kt_pool {
  kt_arena *arena;
  const kt_expr **table;
  int count, capacity;
};

kt_pool *kt_pool_create(kt_arena *arena) {
  kt_pool *pool = KT_NEW(arena, kt_pool, 1);
  *pool = (kt_pool){
      .arena = arena, .table = KT_NEW(arena, const kt_expr *, 256), .count = 0, .capacity = 256};
  return pool;
}

kt_arena *kt_pool_arena(const kt_pool *pool) {
  return pool->arena;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  return kt_random_bits(&(kt_random){.state = hash * 31 + value});
}

/* Compared as bits, so that NaN equals itself and 0 differs from -0. */
static uint32_t bits_of(float real) {
  uint32_t bits;
  memcpy(&bits, &real, sizeof bits);
  return bits;
}

static uint64_t hash_of(const kt_expr *e) {
  uint64_t hash = mix(e->op * 16U + e->type, (uint64_t)e->number + bits_of(e->real));
  if (e->count == 0) hash = mix(mix(hash, (uint64_t)e->least), (uint64_t)e->most);
  for (int i = 0; i < e->count; i++) {
    hash = mix(hash, e->operands[i]->hash + (e->factors ? (uint64_t)e->factors[i] : 0));
  }
  return hash;
}

static bool same(const kt_expr *a, const kt_expr *b) {
  if (a->hash != b->hash || a->op != b->op || a->type != b->type || a->count != b->count ||
      a->number != b->number || bits_of(a->real) != bits_of(b->real) || a->least != b->least ||
      a->most != b->most) {
    return false;
  }
  for (int i = 0; i < a->count; i++) {
    if (a->operands[i] != b->operands[i]) return false;
    if (a->factors && a->factors[i] != b->factors[i]) return false;
  }
  return true;
}

static const kt_expr **slot_of(const kt_pool *pool, const kt_expr *e) {
  for (uint64_t at = e->hash;; at++) {
    const kt_expr **slot = &pool->table[at & (uint64_t)(pool->capacity - 1)];
    if (!*slot || same(*slot, e)) return slot;
  }
}

static void enlarge(kt_pool *pool) {
  kt_pool old = *pool;
  pool->capacity *= 4;
  pool->table = KT_NEW(pool->arena, const kt_expr *, pool->capacity);
  for (int i = 0; i < old.capacity; i++) {
    if (old.table[i]) *slot_of(pool, old.table[i]) = old.table[i];
  }
}

static int own_flags(const kt_expr *e) {
  switch (e->op) {
    case KT_LANE: return KT_VARIES;
    case KT_LOCAL: return KT_CHANGES | (e->flags & KT_VARIES);
    case KT_READ: return KT_READS | (e->flags & KT_CHANGES);
    case KT_LOAD: return KT_READS;
    case KT_CHECKED: return KT_MAY_FAIL;
    case KT_SIZE: return KT_HAS_SIZES;
    default: return kt_is_costly(e->op) ? KT_IS_COSTLY : 0;
  }
}

const kt_expr *kt_intern(kt_pool *pool, const kt_expr *model) {
  if (2 * pool->count >= pool->capacity) enlarge(pool);
  kt_expr node = *model;
  if (node.type == KT_FLOAT32) node.least = node.most = 0;
  node.hash = hash_of(&node);
  const kt_expr **slot = slot_of(pool, &node);
  if (*slot) return *slot;

  size_t count = (size_t)node.count;
  node.id = pool->count++;
  node.flags = own_flags(model);
  node.size = 1;
  for (size_t i = 0; i < count; i++) {
    node.flags |= node.operands[i]->flags;
    node.size = (int)kt_lesser((int64_t)node.size + node.operands[i]->size, INT32_MAX);
  }
  node.operands = kt_duplicate(pool->arena, node.operands, count * sizeof(const kt_expr *));
  if (node.factors) node.factors = kt_duplicate(pool->arena, node.factors, count * sizeof(int64_t));
  return *slot = kt_duplicate(pool->arena, &node, sizeof node);
}
