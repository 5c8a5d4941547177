/* Copying a part of a tensor between two layouts, as runs of rows. */
#include <string.h>

#include "runtime/context.h"
#include "runtime/cpu/host.h"

typedef struct copy {
  const kt_context *context;
  kt_sequence_handle *sequence;
  kt_laid_out to, from;
  kt_shape part;
  size_t element;
} copy;

static size_t stride_of(const kt_shape *shape, int axis, size_t element) {
  for (int i = axis + 1; i < shape->rank; i++) element *= (size_t)shape->dims[i];
  return element;
}

static void move_along(copy *c, int axis, size_t steps) {
  c->to.place.offset += steps * stride_of(c->to.shape, axis, c->element);
  c->from.place.offset += steps * stride_of(c->from.shape, axis, c->element);
}

/* Whether the part has no gaps in either layout, from `axis` inwards. */
static bool is_contiguous(const copy *c, int axis) {
  size_t stride = stride_of(&c->part, axis, 1);
  return stride == stride_of(c->to.shape, axis, 1) && stride == stride_of(c->from.shape, axis, 1);
}

static kt_status copy_rows(const copy *c, kt_transfer t) {
  if (!t.to.is_on_host || !t.from.is_on_host) return c->context->driver->transfer(c->sequence, &t);
  for (size_t row = 0; row < t.rows; row++) {
    char *to = (char *)t.to.handle + t.to.offset + row * t.to.pitch;
    if (t.from.handle) {
      memcpy(to, (char *)t.from.handle + t.from.offset + row * t.from.pitch, t.row_bytes);
    } else {
      memset(to, 0, t.row_bytes);
    }
  }
  return NULL;
}

static kt_status copy_from_axis(copy c, int axis) {
  kt_transfer t = {.to = c.to.place,
                   .from = c.from.place,
                   .row_bytes = stride_of(&c.part, axis - 1, c.element),
                   .rows = 1};
  if (is_contiguous(&c, axis)) return copy_rows(&c, t);
  size_t count = (size_t)c.part.dims[axis];
  if (is_contiguous(&c, axis + 1)) {
    t.rows = count, t.row_bytes /= count;
    t.to.pitch = stride_of(c.to.shape, axis, c.element);
    t.from.pitch = stride_of(c.from.shape, axis, c.element);
    return copy_rows(&c, t);
  }
  for (size_t i = 0; i < count; i++, move_along(&c, axis, 1)) KT_TRY(copy_from_axis(c, axis + 1));
  return NULL;
}

/* Shares are cut along the first axis that has more than one element. */
static void copy_share(void *whole, int share, int shares) {
  copy c = *(const copy *)whole;
  int axis = 0;
  while (axis + 1 < c.part.rank && c.part.dims[axis] == 1) axis++;
  int64_t first = c.part.dims[axis] * share / shares;
  c.part.dims[axis] = c.part.dims[axis] * (share + 1) / shares - first;
  move_along(&c, axis, (size_t)first);
  if (c.part.dims[axis]) kt_status_free(copy_from_axis(c, 0));
}

kt_status kt_copy_part(const kt_context *context, kt_sequence_handle *sequence, kt_laid_out to,
                       kt_laid_out from, const kt_shape *part, kt_dtype dtype) {
  enum { WORTH_THREADS = 128 << 10 };
  size_t bytes = kt_tensor_bytes(dtype, part);
  if (!bytes) return NULL;
  /* A GPU clears a whole buffer sooner than it does the rows of a part. */
  if (!from.place.handle && !to.place.is_on_host) from.shape = part = to.shape;
  copy c = {.context = context,
            .sequence = sequence,
            .to = to,
            .from = from,
            .part = *part,
            .element = kt_dtype_size(dtype)};
  if (bytes < WORTH_THREADS || !context->driver->uses_host_memory) return copy_from_axis(c, 0);
  kt_share_work(context->threads, copy_share, &c);
  return NULL;
}
