/* Each buffer takes the smallest free slot that holds it, or else enlarges the largest. */
#include "compiler/plan/centring.h"

#include "base/numbers.h"

/* A larger arena loses more in the shared cache than centring gains. */
enum { MOST_SLOTS = 64, MOST_GROWTH = 4 << 20 };

typedef struct slot {
  size_t bytes, offset;
  int last_call;
} slot;

static bool suits_better(const slot *a, const slot *b, size_t bytes) {
  return b->bytes < bytes ? a->bytes > b->bytes : a->bytes >= bytes && a->bytes < b->bytes;
}

bool kt_centre_buffers(kt_arena *arena, kt_buffer_list buffers, size_t alignment, size_t *size) {
  slot slots[MOST_SLOTS] = {0}, *end = slots, **taken = KT_NEW(arena, slot *, buffers.count);
  for (int i = 0; i < buffers.count; i++) {
    const kt_planned_buffer *buffer = &buffers.items[i];
    for (slot *s = slots; s < end; s++) {
      if (s->last_call < buffer->first_call &&
          (!taken[i] || suits_better(s, taken[i], buffer->bytes)))
        taken[i] = s;
    }
    if (!taken[i] && end == slots + MOST_SLOTS) return false;
    if (!taken[i]) taken[i] = end++;
    int64_t bytes = kt_round_up(kt_greater((int64_t)buffer->bytes, 1), (int64_t)alignment);
    taken[i]->bytes = (size_t)kt_greater((int64_t)taken[i]->bytes, bytes);
    taken[i]->last_call = buffer->last_call;
  }
  size_t all = 0;
  for (slot *s = slots; s < end; all += s++->bytes) s->offset = all;
  if (all > *size + MOST_GROWTH) return false;
  for (int i = 0; i < buffers.count; i++) {
    size_t margin = (taken[i]->bytes - buffers.items[i].bytes) / 2;
    buffers.items[i].offset = taken[i]->offset + margin / alignment * alignment;
  }
  *size = all;
  return true;
}
