/* The one weight packer, used by the compiler and the worker alike. */
#include "ir/packing.h"

#include <string.h>

int64_t kt_packed_elements(const kt_packing *packing) {
  int64_t elements = 1;
  for (int i = 0; i < packing->rank; i++) elements *= packing->axes[i].extent;
  return elements;
}

bool kt_packing_equal(const kt_packing *a, const kt_packing *b) {
  return a->rank == b->rank && a->offset == b->offset && a->columns == b->columns &&
         memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

typedef struct packer {
  const kt_packing *packing;
  const float *source;
  int64_t source_elements;
} packer;

static float *pack_from(const packer *job, int depth, int64_t position, int64_t column, float *to) {
  const kt_packed_axis *axis = &job->packing->axes[depth];
  bool innermost = depth + 1 == job->packing->rank;
  for (int64_t i = 0; i < axis->extent; i++, position += axis->stride, column += axis->column) {
    if (innermost) {
      bool real =
          column < job->packing->columns && (uint64_t)position < (uint64_t)job->source_elements;
      *to++ = real ? job->source[position] : 0;
    } else {
      to = pack_from(job, depth + 1, position, column, to);
    }
  }
  return to;
}

void kt_pack(const kt_packing *packing, const float *source, int64_t source_elements,
             float *packed) {
  pack_from(&(packer){packing, source, source_elements}, 0, packing->offset, 0, packed);
}
