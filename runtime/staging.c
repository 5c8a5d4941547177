/* The context's own copies of ports: of those with ranges, which kernels need in the layout of the
 * greatest shape, and of the states. */
#include <string.h>

#include "runtime/context.h"
#include "runtime/cpu/host.h"

/* Memory in the row-major layout of `shape`. */
typedef struct laid_out {
  char *data;
  const kt_shape *shape;
} laid_out;

static size_t stride_of(const kt_shape *shape, int axis, size_t element) {
  for (int i = axis + 1; i < shape->rank; i++) element *= (size_t)shape->dims[i];
  return element;
}

/* Copies the elements within `part`, from `axis` inwards; zeros if `from` has no data. */
static void copy_part(laid_out to, laid_out from, const kt_shape *part, int axis, size_t element) {
  size_t count = axis < part->rank ? (size_t)part->dims[axis] : 1;
  size_t row = stride_of(part, axis, element);
  size_t to_stride = stride_of(to.shape, axis, element);
  size_t from_stride = stride_of(from.shape, axis, element);
  if (count * row == 0) return;
  if (to_stride == row && from_stride == row) {
    from.data ? memcpy(to.data, from.data, count * row) : memset(to.data, 0, count * row);
    return;
  }
  for (size_t i = 0; i < count; i++) {
    copy_part((laid_out){to.data + i * to_stride, to.shape},
              (laid_out){from.data ? from.data + i * from_stride : NULL, from.shape}, part,
              axis + 1, element);
  }
}

typedef struct copy {
  laid_out to, from;
  const kt_shape *part;
  size_t element;
} copy;

/* Shares are cut along the first axis that has more than one element. */
static void copy_share(void *context, int share, int shares) {
  copy c = *(const copy *)context;
  kt_shape part = *c.part;
  int axis = 0;
  while (axis + 1 < part.rank && part.dims[axis] == 1) axis++;
  int64_t first = part.dims[axis] * share / shares;
  part.dims[axis] = part.dims[axis] * (share + 1) / shares - first;
  c.to.data += (size_t)first * stride_of(c.to.shape, axis, c.element);
  if (c.from.data) c.from.data += (size_t)first * stride_of(c.from.shape, axis, c.element);
  copy_part(c.to, c.from, &part, axis, c.element);
}

static void copy_elements(const kt_context *context, laid_out to, laid_out from,
                          const kt_shape *part, kt_dtype dtype) {
  enum { WORTH_THREADS = 128 << 10 };
  copy c = {.to = to, .from = from, .part = part, .element = kt_dtype_size(dtype)};
  if (kt_tensor_bytes(dtype, part) < WORTH_THREADS) {
    copy_part(to, from, part, 0, c.element);
  } else {
    kt_share_work(context->threads, copy_share, &c);
  }
}

static laid_out own_copy(const kt_context_port *port) {
  return (laid_out){port->host.handle, &port->info->shape};
}

/* From the port's `shape` of row-major `data`, or of zeros. */
static void fill(const kt_context *context, const kt_context_port *port, void *data) {
  copy_elements(context, own_copy(port), (laid_out){data, &port->shape}, &port->shape,
                port->info->dtype);
}

static void start_states(kt_context *context) {
  for (int i = context->input_count - context->table->state_count; i < context->input_count; i++) {
    context->ports[i].shape = kt_shape_in_run(context, i);
    fill(context, &context->ports[i], NULL);
  }
}

void kt_stage_inputs(kt_context *context) {
  for (int i = 0; i < context->input_count && !kt_is_state(context, i); i++) {
    if (context->ports[i].is_ranged) fill(context, &context->ports[i], context->ports[i].bound);
  }
  if (!context->has_state) start_states(context);
}

static void pass_state(kt_context *context, int output) {
  kt_context_port *next = &context->ports[output];
  kt_context_port *last = next - (context->port_count - context->input_count);
  last->shape = kt_shape_in_run(context, output);
  if (context->table->ports.items[output].is_appended) return;
  if (kt_shape_equal(&last->info->shape, &next->info->shape)) {
    kt_memory spare = last->host;
    last->host = next->host, next->host = spare;
    if (context->driver->uses_host_memory) last->memory = last->host, next->memory = next->host;
    return;
  }
  /* A state that has outgrown its input is full, and no run reads it. */
  for (int axis = 0; axis < last->shape.rank; axis++) {
    if (last->shape.dims[axis] > last->info->shape.dims[axis]) return;
  }
  copy_elements(context, own_copy(last), own_copy(next), &last->shape, last->info->dtype);
}

void kt_deliver_outputs(kt_context *context) {
  for (int i = context->input_count; i < context->port_count; i++) {
    const kt_context_port *port = &context->ports[i];
    if (kt_is_state(context, i)) {
      if (!context->holds_state) pass_state(context, i);
    } else if (port->is_ranged) {
      kt_shape shape = kt_shape_in_run(context, i);
      copy_elements(context, (laid_out){port->bound, &shape}, own_copy(port), &shape,
                    port->info->dtype);
    }
  }
  context->has_state = context->has_run = true;
  context->has_sizes = context->table->state_count == 0;
}

void kt_context_reset(kt_context *context) {
  context->has_state = context->holds_state = context->has_sizes = context->has_run = false;
}

void kt_context_hold_state(kt_context *context, const kt_sizes *sizes) {
  kt_context_reset(context);
  context->sizes = *sizes;
  kt_evaluate_terms(context->table, &context->sizes, context->values);
  start_states(context);
  context->has_state = context->holds_state = true;
}
