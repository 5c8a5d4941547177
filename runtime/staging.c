/* The context's own copies of ports: of those with ranges, which kernels need in the layout of the
 * greatest shape, of the states, and on a GPU of whatever is bound in host memory. */
#include <string.h>

#include "runtime/context.h"

static kt_laid_out own_copy(const kt_context *context, const kt_context_port *port) {
  return (kt_laid_out){
      {.handle = port->own.handle, .is_on_host = context->driver->uses_host_memory},
      &port->info->shape};
}

static bool is_pinned(const kt_context_port *port) {
  return port->pinned.handle && !port->is_on_device;
}

static kt_laid_out callers_side(const kt_context_port *port, const kt_shape *shape) {
  return (kt_laid_out){{.handle = is_pinned(port) ? port->pinned.handle : port->bound,
                        .is_on_host = !port->is_on_device},
                       shape};
}

static bool is_copied(const kt_context_port *port) {
  return port->bound && port->memory.handle != port->bound;
}

static int first_state(const kt_context *context, int end) {
  return end - context->table->state_count;
}

static kt_status start_states(kt_context *context, kt_sequence_handle *sequence) {
  for (int i = first_state(context, context->input_count); i < context->input_count; i++) {
    kt_context_port *port = &context->ports[i];
    port->shape = kt_shape_in_run(context, i);
    KT_TRY(kt_copy_part(context, sequence, own_copy(context, port),
                        (kt_laid_out){{.is_on_host = true}, &port->shape}, &port->shape,
                        port->info->dtype));
  }
  return NULL;
}

kt_status kt_stage_sizes(kt_context *context, kt_sequence_handle *sequence) {
  kt_shape count = {.rank = 1, .dims = {context->table->dimension_count}};
  const kt_place *place = &context->model->buffers.sizes;
  kt_rows to = {.handle = context->arena[place->index].handle,
                .is_on_host = context->driver->uses_host_memory,
                .offset = place->offset};
  return kt_copy_part(context, sequence, (kt_laid_out){to, &count},
                      (kt_laid_out){{.handle = &context->sizes, .is_on_host = true}, &count},
                      &count, KT_INT64);
}

kt_status kt_stage_inputs(kt_context *context, kt_sequence_handle *sequence) {
  for (int i = 0; i < first_state(context, context->input_count); i++) {
    const kt_context_port *port = &context->ports[i];
    if (!is_copied(port)) continue;
    kt_dtype dtype = port->info->dtype;
    if (is_pinned(port))
      memcpy(port->pinned.handle, port->bound, kt_tensor_bytes(dtype, &port->shape));
    KT_TRY(kt_copy_part(context, sequence, own_copy(context, port),
                        callers_side(port, &port->shape), &port->shape, dtype));
  }
  if (!context->has_state) KT_TRY(start_states(context, sequence));
  return kt_stage_sizes(context, sequence);
}

kt_status kt_stage_outputs(kt_context *context, kt_sequence_handle *sequence) {
  for (int i = context->input_count; i < first_state(context, context->port_count); i++) {
    const kt_context_port *port = &context->ports[i];
    if (!is_copied(port)) continue;
    kt_shape shape = kt_shape_in_run(context, i);
    KT_TRY(kt_copy_part(context, sequence, callers_side(port, &shape), own_copy(context, port),
                        &shape, port->info->dtype));
  }
  return NULL;
}

kt_status kt_settle(const kt_context *context, kt_sequence_handle *sequence, kt_status queueing) {
  return context->driver->finish ? kt_finish_after(context->driver, sequence, NULL, queueing)
                                 : queueing;
}

static kt_status pass_state(kt_context *context, kt_sequence_handle *sequence, int output) {
  kt_context_port *next = &context->ports[output];
  kt_context_port *last = next - (context->port_count - context->input_count);
  last->shape = kt_shape_in_run(context, output);
  if (context->table->ports.items[output].is_appended) return NULL;
  if (kt_shape_equal(&last->info->shape, &next->info->shape)) {
    kt_memory spare = last->own;
    last->memory = last->own = next->own;
    next->memory = next->own = spare;
    return NULL;
  }
  /* A state that has outgrown its input is full, and no run reads it. */
  for (int axis = 0; axis < last->shape.rank; axis++) {
    if (last->shape.dims[axis] > last->info->shape.dims[axis]) return NULL;
  }
  return kt_settle(context, sequence,
                   kt_copy_part(context, sequence, own_copy(context, last), own_copy(context, next),
                                &last->shape, last->info->dtype));
}

kt_status kt_complete_run(kt_context *context, kt_sequence_handle *sequence) {
  for (int i = context->input_count; i < context->port_count; i++) {
    const kt_context_port *port = &context->ports[i];
    if (kt_is_state(context, i)) {
      if (!context->holds_state) KT_TRY(pass_state(context, sequence, i));
    } else if (is_copied(port) && is_pinned(port)) {
      kt_shape shape = kt_shape_in_run(context, i);
      memcpy(port->bound, port->pinned.handle, kt_tensor_bytes(port->info->dtype, &shape));
    }
  }
  context->has_state = context->has_run = true;
  context->has_sizes = context->table->state_count == 0;
  return NULL;
}

void kt_context_reset(kt_context *context) {
  context->has_state = context->holds_state = context->has_sizes = context->has_run = false;
}

kt_status kt_context_hold_state(kt_context *context, const kt_sizes *sizes) {
  kt_context_reset(context);
  context->sizes = *sizes;
  kt_evaluate_terms(context->table, &context->sizes, context->values);
  context->has_state = context->holds_state = true;
  return kt_settle(context, context->sequences[0], start_states(context, context->sequences[0]));
}
