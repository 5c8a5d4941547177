/* Weights lie end to end, and are cut between tensors. An arena reuses its addresses, so that no
 * cut may suit all of its tensors: those are found again from the steps, and placed anew. */
#include "runtime/buffers.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "runtime/operand_sizes.h"

enum { ALIGNMENT = 256 };

kt_status kt_cut_weights(kt_arena *arena, size_t bytes, size_t limit, kt_place *places, int count,
                         kt_byte_range_list *pieces) {
  KT_LIST(int64_t) bounds = {0};
  for (int i = 0; i < count; i++) {
    if (places[i].region == KT_IN_WEIGHTS) KT_PUSH(arena, bounds, (int64_t)places[i].offset);
  }
  KT_PUSH(arena, bounds, (int64_t)bytes);
  qsort(bounds.items, (size_t)bounds.count, sizeof *bounds.items, kt_compare_integers);

  *pieces = (kt_byte_range_list){0};
  kt_byte_range piece = {0};
  for (int i = 0; i < bounds.count; i++) {
    size_t start = piece.offset + piece.size, size = (size_t)bounds.items[i] - start;
    if (size > limit) return kt_annotate(kt_size_failure(size, limit), "among the weights");
    if (size > limit - piece.size) {
      KT_PUSH(arena, *pieces, piece);
      piece = (kt_byte_range){.offset = start};
    }
    piece.size += size;
  }
  KT_PUSH(arena, *pieces, piece);

  for (int i = 0; i < count; i++) {
    kt_place *place = &places[i];
    if (place->region != KT_IN_WEIGHTS) continue;
    place->index = pieces->count - 1;
    while (pieces->items[place->index].offset > place->offset) place->index--;
    place->offset -= pieces->items[place->index].offset;
  }
  return NULL;
}

/* At first, one operand of one step. Those that pass data to each other are joined, which also
 * brings together the parts of a concatenation that is written in place. */
typedef struct tensor {
  size_t begin, end; /* in the artifact's arena */
  int first_step, last_step;
  struct tensor *whole; /* what it was joined to, if anything */
  int buffer;
  size_t offset; /* there */
} tensor;

typedef KT_LIST(tensor *) tensor_list;

static tensor *whole_of(tensor *part) {
  while (part->whole) part = part->whole;
  return part;
}

static void join(tensor *earlier, tensor *later) {
  tensor *a = whole_of(earlier), *b = whole_of(later);
  if (a == b) return;
  b->whole = a;
  if (b->begin < a->begin) a->begin = b->begin;
  if (b->end > a->end) a->end = b->end;
  if (b->first_step < a->first_step) a->first_step = b->first_step;
  if (b->last_step > a->last_step) a->last_step = b->last_step;
}

/* Bytes that a step wrote, and that no later one has yet written over. */
typedef struct written {
  size_t begin, end;
  tensor *writer;
} written;

typedef KT_LIST(written) written_list;

static void follow_data(kt_arena *arena, written_list *held, tensor *operand, bool is_written) {
  written own = {.begin = operand->begin, .end = operand->end, .writer = operand};
  int kept = 0;
  for (int i = 0; i < held->count; i++) {
    written other = held->items[i];
    bool overlaps = other.begin < own.end && own.begin < other.end;
    if (overlaps && !is_written) join(other.writer, operand);
    if (!overlaps || !is_written) held->items[kept++] = other;
  }
  held->count = kept;
  if (is_written) KT_PUSH(arena, *held, own);
}

/* The kernels of one workload have the same operands, and pass data through those they write. */
static bool continues_call(const kt_artifact *artifact, const kt_plan_step *step) {
  if (step == artifact->steps.items) return false;
  if (step[-1].note != step->note || step[-1].operand_count != step->operand_count) return false;
  const kt_place *own = &artifact->operands.items[step->first_operand];
  for (const kt_place *a = own - step->operand_count, *b = own; a != own; a++, b++) {
    if (a->region != b->region || a->index != b->index || a->offset != b->offset) return false;
  }
  return true;
}

/* An artifact that does not say them has only workloads whose notes do. */
static bool describe_operands(kt_arena *arena, const kt_note *note, kt_place *places, int count) {
  size_t *bytes = KT_NEW(arena, size_t, count);
  int output;
  if (!kt_operand_sizes(note, count, bytes, &output)) return false;
  for (int i = 0; i < count; i++)
    places[i].bytes = bytes[i], places[i].use = i < output ? KT_IS_READ : KT_IS_WRITTEN;
  return true;
}

/* `tensors` has one for each of the `operands`. A run's sizes are written before its first step. */
static kt_status find_tensors(kt_arena *arena, const kt_artifact *artifact, kt_place *operands,
                              tensor *tensors) {
  written_list held = {0};
  tensor *sizes = NULL;
  for (int s = 0; s < artifact->steps.count; s++) {
    const kt_plan_step *step = &artifact->steps.items[s];
    if (!artifact->describes_operands &&
        !describe_operands(arena, &artifact->notes.items[step->note],
                           operands + step->first_operand, step->operand_count)) {
      return kt_fail(KT_INVALID, "its step %d does not match its note; compile it again", s);
    }
    bool continues = continues_call(artifact, step);
    for (int i = 0; i < step->operand_count; i++) {
      const kt_place *place = &operands[step->first_operand + i];
      if (place->region != KT_IN_ARENA) continue;
      tensor *own = &tensors[step->first_operand + i];
      *own = (tensor){.begin = place->offset,
                      .end = place->offset + place->bytes,
                      .first_step = s,
                      .last_step = s};
      if (place->use == KT_HOLDS_SIZES) {
        own->first_step = 0;
        join(sizes = sizes ? sizes : own, own);
      } else if (continues) {
        join(own - step->operand_count, own);
      } else {
        follow_data(arena, &held, own, place->use == KT_IS_WRITTEN);
      }
    }
  }
  return NULL;
}

static size_t size_of(const tensor *t) {
  return t->end - t->begin;
}

static int compare_largest_first(const void *first, const void *second) {
  const tensor *a = *(tensor *const *)first, *b = *(tensor *const *)second;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? -1 : 1;
  return (a > b) - (a < b);
}

static bool collide(const tensor *a, const tensor *b) {
  return a->buffer == b->buffer && a->first_step <= b->last_step && b->first_step <= a->last_step &&
         a->offset < b->offset + size_of(b) && b->offset < a->offset + size_of(a);
}

/* At the first place that those before it leave free for its whole life. */
static void place_tensor(tensor_list all, int index, size_t limit) {
  tensor *own = all.items[index];
  for (int i = 0; i < index; i++) {
    const tensor *other = all.items[i];
    if (!collide(own, other)) continue;
    own->offset = (size_t)kt_round_up((int64_t)(other->offset + size_of(other)), ALIGNMENT);
    if (own->offset + size_of(own) > limit) own->buffer++, own->offset = 0;
    i = -1;
  }
}

static kt_status spread_arena(kt_arena *arena, const kt_artifact *artifact, size_t limit,
                              kt_buffer_plan *plan) {
  int count = artifact->operands.count;
  tensor *tensors = KT_NEW(arena, tensor, count);
  KT_TRY(find_tensors(arena, artifact, plan->operands, tensors));
  tensor_list all = {0};
  for (int i = 0; i < count; i++) {
    if (plan->operands[i].region != KT_IN_ARENA || tensors[i].whole) continue;
    if (size_of(&tensors[i]) > limit) {
      const kt_note *note =
          &artifact->notes.items[artifact->steps.items[tensors[i].first_step].note];
      return kt_annotate(kt_size_failure(size_of(&tensors[i]), limit), "at %s", note->label);
    }
    KT_PUSH(arena, all, &tensors[i]);
  }
  if (all.count) qsort(all.items, (size_t)all.count, sizeof(tensor *), compare_largest_first);
  KT_PUSH(arena, plan->arena, 0);
  for (int i = 0; i < all.count; i++) {
    place_tensor(all, i, limit);
    const tensor *own = all.items[i];
    if (own->buffer == plan->arena.count) KT_PUSH(arena, plan->arena, 0);
    size_t end = own->offset + size_of(own), *size = &plan->arena.items[own->buffer];
    if (end > *size) *size = end;
  }
  for (int i = 0; i < count; i++) {
    kt_place *place = &plan->operands[i];
    if (place->region != KT_IN_ARENA) continue;
    const tensor *whole = whole_of(&tensors[i]);
    place->index = whole->buffer;
    place->offset += whole->offset - whole->begin;
    if (place->use == KT_HOLDS_SIZES) plan->sizes = *place;
  }
  return NULL;
}

kt_status kt_plan_buffers(kt_arena *arena, const kt_artifact *artifact, size_t limit,
                          kt_buffer_plan *plan) {
  int count = artifact->operands.count;
  *plan = (kt_buffer_plan){
      .operands = kt_duplicate(arena, artifact->operands.items, (size_t)count * sizeof(kt_place))};
  KT_TRY(
      kt_cut_weights(arena, artifact->weights.size, limit, plan->operands, count, &plan->weights));
  if (artifact->arena_bytes > limit && artifact->control.directives.count) {
    return kt_annotate(kt_size_failure(artifact->arena_bytes, limit),
                       "a model with control flow keeps its tensors in one buffer");
  }
  if (artifact->arena_bytes > limit) return spread_arena(arena, artifact, limit, plan);
  KT_PUSH(arena, plan->arena, artifact->arena_bytes);
  return NULL;
}
