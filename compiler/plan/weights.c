/* Each weight is packed by one thread. */
#include "compiler/plan/weights.h"

#include <string.h>

#include "base/parallel.h"
#include "runtime/cpu/host.h"

typedef struct packer {
  kt_weight_list weights;
  char *bytes;
} packer;

static kt_status pack_weight(kt_arena *arena, int index, void *context) {
  const packer *p = context;
  const kt_stored_weight *weight = &p->weights.items[index];
  void *to = p->bytes + weight->offset;
  if (weight->buffer->packing.rank) {
    KT_TRY(kt_pack(arena, 1, &weight->buffer->packing, weight->tensor, weight->buffer->dtype, to));
  } else if (weight->buffer->elements) {
    memcpy(to, weight->tensor->data,
           (size_t)weight->buffer->elements * kt_dtype_size(weight->buffer->dtype));
  }
  return NULL;
}

kt_status kt_pack_weights(kt_arena *arena, kt_weight_list weights, kt_artifact *artifact) {
  packer p = {.weights = weights, .bytes = kt_allocate(arena, artifact->weights.size, 1)};
  artifact->weights.data = p.bytes;
  return kt_parallel_for(arena, weights.count, kt_usable_cores(), pack_weight, &p);
}
