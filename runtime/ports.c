/* Binding a context's inputs and outputs, and the sizes that follow from them. */
#include <inttypes.h>

#include "runtime/context.h"

bool kt_is_state(const kt_context *context, int port) {
  int end = port < context->input_count ? context->input_count : context->port_count;
  return port >= end - context->table->state_count;
}

static kt_status check_input_index(const kt_context *context, int index) {
  if (kt_model_input(context->model, index)) return NULL;
  return kt_fail(KT_NOT_FOUND, "there is no input %d; the model has %d", index,
                 kt_model_input_count(context->model));
}

static kt_status check_output_index(const kt_context *context, int index) {
  if (kt_model_output(context->model, index)) return NULL;
  return kt_fail(KT_NOT_FOUND, "there is no output %d; the model has %d", index,
                 kt_model_output_count(context->model));
}

/* A tensor on a GPU comes from some stream: the default one, unless the caller names another. */
static kt_status take_device_memory(kt_context *context, const kt_tensor_info *info,
                                    const void *data) {
  if (!context->driver->check_address) {
    return kt_fail(KT_UNSUPPORTED,
                   "the tensor for '%s' is on a GPU, and this model is for %s; copy it to host "
                   "memory, or compile with --target cuda",
                   info->name, kt_backend_name(context->model->artifact.backend));
  }
  if (data)
    KT_TRY(kt_annotate(context->driver->check_address(context->device, data), "the tensor for '%s'",
                       info->name));
  return context->has_stream ? NULL : kt_context_set_stream(context, NULL);
}

static bool can_use_in_place(const kt_context *context, const kt_context_port *port) {
  enum { GPU_ALIGNMENT = 16 };
  if (!port->bound || port->is_ranged) return false;
  return context->driver->uses_host_memory ||
         (port->is_on_device && (uintptr_t)port->bound % GPU_ALIGNMENT == 0);
}

static kt_status bind(kt_context *context, kt_context_port *port, void *data, bool is_on_device,
                      size_t bytes) {
  const kt_tensor_info *info = port->info;
  if (!port->is_ranged && bytes != info->bytes) {
    return kt_fail(KT_INVALID, "'%s' takes %zu bytes, not %zu", info->name, info->bytes, bytes);
  }
  if ((!data && bytes) || (uintptr_t)data % kt_dtype_size(info->dtype)) {
    return kt_fail(KT_INVALID, "the memory for '%s' is null or not aligned to a %s", info->name,
                   kt_dtype_name(info->dtype));
  }
  if (is_on_device) {
    KT_TRY(take_device_memory(context, info, data));
  } else if (context->driver->allocate_pinned && !port->pinned.handle) {
    KT_TRY(context->driver->allocate_pinned(context->device, info->bytes, &port->pinned));
  }
  port->bound = data, port->bound_bytes = bytes;
  context->has_run &= port >= context->ports + context->input_count;
  port->is_bound = true, port->is_on_device = is_on_device, port->has_shape = false;
  if (can_use_in_place(context, port)) {
    port->memory = (kt_memory){.handle = data, .size = bytes};
  } else if (port->own.handle) {
    port->memory = port->own;
  }
  return NULL;
}

kt_status kt_check_port_shape(const kt_tensor_info *info, const kt_shape *shape) {
  bool fits = shape->rank == info->shape.rank;
  for (int axis = 0; fits && axis < shape->rank; axis++) {
    int64_t size = shape->dims[axis], least = info->least.dims[axis], most = info->shape.dims[axis];
    fits = size >= least && size <= most;
    if (fits || !info->dimensions[axis]) continue;
    return kt_fail(
        KT_INVALID,
        "the tensor for '%s' is %s, so the dimension '%s' is %" PRId64
        ", outside its range %" PRId64 "..%" PRId64 "; compile the model with a wider one",
        info->name, kt_shape_text(shape).text, info->dimensions[axis], size, least, most);
  }
  if (fits) return NULL;
  return kt_fail(KT_INVALID, "the tensor for '%s' is %s, but the model takes %s", info->name,
                 kt_shape_text(shape).text, kt_shape_range_text(&info->least, &info->shape).text);
}

kt_status kt_bind_input_at(kt_context *context, int index, const void *data, bool is_on_device,
                           const kt_shape *shape) {
  KT_TRY(check_input_index(context, index));
  kt_context_port *port = &context->ports[index];
  if (!shape) return kt_fail(KT_INVALID, "the shape for '%s' is null; give one", port->info->name);
  KT_TRY(kt_check_port_shape(port->info, shape));
  KT_TRY(
      bind(context, port, (void *)data, is_on_device, kt_tensor_bytes(port->info->dtype, shape)));
  context->has_sizes &= kt_shape_equal(shape, &port->shape);
  port->shape = *shape;
  return NULL;
}

kt_status kt_context_bind_input_shaped(kt_context *context, int index, const void *data,
                                       const kt_shape *shape) {
  return kt_bind_input_at(context, index, data, false, shape);
}

kt_status kt_context_bind_device_input(kt_context *context, int index, const void *data,
                                       const kt_shape *shape) {
  KT_TRY(check_input_index(context, index));
  const kt_context_port *port = &context->ports[index];
  return kt_bind_input_at(context, index, data, true,
                          shape || port->is_ranged ? shape : &port->info->shape);
}

kt_status kt_context_bind_input(kt_context *context, int index, const void *data, size_t bytes) {
  KT_TRY(check_input_index(context, index));
  kt_context_port *port = &context->ports[index];
  const kt_tensor_info *info = port->info;
  if (!port->is_ranged) return bind(context, port, (void *)data, false, bytes);
  if (bytes == info->bytes) return kt_context_bind_input_shaped(context, index, data, &info->shape);
  return kt_fail(KT_INVALID,
                 "'%s' is %s, so %zu bytes do not tell its shape; bind it with "
                 "kt_context_bind_input_shaped",
                 info->name, kt_shape_range_text(&info->least, &info->shape).text, bytes);
}

kt_status kt_bind_output_at(kt_context *context, int index, void *data, bool is_on_device,
                            size_t bytes, const kt_shape *shape) {
  KT_TRY(check_output_index(context, index));
  kt_context_port *port = &context->ports[context->input_count + index];
  KT_TRY(bind(context, port, data, is_on_device, bytes));
  if (shape) port->shape = *shape, port->has_shape = true;
  return NULL;
}

kt_status kt_context_bind_output(kt_context *context, int index, void *data, size_t bytes) {
  return kt_bind_output_at(context, index, data, false, bytes, NULL);
}

kt_status kt_context_bind_device_output(kt_context *context, int index, void *data, size_t bytes) {
  return kt_bind_output_at(context, index, data, true, bytes, NULL);
}

static kt_status check_bound(const kt_context_port *port, const char *kind) {
  if (port->is_bound || !port->info->bytes) return NULL;
  return kt_fail(KT_INVALID, "the %s '%s' is not bound; bind it before the run", kind,
                 port->info->name);
}

/* `sources` has the port that gave each size so far. */
static kt_status take_sizes(kt_context *context, int index, const kt_context_port **sources) {
  const kt_size_table *table = context->table;
  const kt_context_port *port = &context->ports[index];
  for (int axis = 0; port->is_ranged && axis < port->shape.rank; axis++) {
    int term = table->ports.items[index].terms[axis];
    if (term == KT_NO_TERM) continue;
    int64_t number = table->terms.items[term].first, size = port->shape.dims[axis];
    const kt_dimension *dimension = &table->dimensions[number];
    if (size > dimension->most && kt_is_state(context, index)) {
      return kt_fail(KT_INVALID,
                     "the state '%s' is full: it holds %" PRId64
                     " along the dimension '%s', whose range is %" PRId64 "..%" PRId64
                     "; reset the context, or compile the model with a wider range",
                     port->info->name, size, dimension->name, dimension->least, dimension->most);
    }
    if (sources[number] && context->sizes.of[number] != size) {
      return kt_fail(KT_INVALID,
                     "the dimension '%s' is %" PRId64 " in '%s', but %" PRId64 " in '%s'; %s",
                     dimension->name, context->sizes.of[number], sources[number]->info->name, size,
                     port->info->name,
                     kt_is_state(context, index) ? "keep to the state's size, or reset the context"
                                                 : "give them the same size");
    }
    context->sizes.of[number] = size, sources[number] = port;
  }
  return NULL;
}

kt_status kt_find_sizes(kt_context *context) {
  if (context->has_sizes) return NULL;
  context->has_run = false;
  const kt_context_port *sources[KT_MOST_DIMENSIONS] = {0};
  for (int i = 0; i < KT_MOST_DIMENSIONS; i++) context->sizes.of[i] = -1;
  for (int i = 0; i < context->input_count; i++) {
    bool is_state = kt_is_state(context, i);
    if (!is_state) KT_TRY(check_bound(&context->ports[i], "input"));
    if (!is_state || context->has_state) KT_TRY(take_sizes(context, i, sources));
  }
  kt_evaluate_terms(context->table, &context->sizes, context->values);
  KT_TRY(kt_check_sizes(context->table, &context->sizes, context->values));
  context->has_sizes = true;
  return NULL;
}

kt_shape kt_shape_in_run(const kt_context *context, int port) {
  return kt_port_shape(context->table, port, &context->ports[port].info->shape, context->values);
}

kt_status kt_context_output_shape(kt_context *context, int index, kt_shape *shape) {
  KT_TRY(check_output_index(context, index));
  int port = context->input_count + index;
  if (context->ports[port].is_ranged && !context->has_run) KT_TRY(kt_find_sizes(context));
  const kt_tensor_info *info = context->ports[port].info;
  *shape =
      info->depends_on_data && !context->has_run ? info->shape : kt_shape_in_run(context, port);
  return NULL;
}

kt_status kt_check_outputs(const kt_context *context, bool has_found_sizes) {
  for (int i = context->input_count; i < context->port_count && !kt_is_state(context, i); i++) {
    const kt_context_port *port = &context->ports[i];
    KT_TRY(check_bound(port, "output"));
    if (!port->is_ranged || port->info->depends_on_data != has_found_sizes) continue;
    kt_shape shape = kt_shape_in_run(context, i);
    size_t bytes = kt_tensor_bytes(port->info->dtype, &shape);
    if (port->has_shape && !has_found_sizes && !kt_shape_equal(&shape, &port->shape)) {
      return kt_fail(KT_INVALID, "the tensor for '%s' is %s, but these inputs give %s",
                     port->info->name, kt_shape_text(&port->shape).text,
                     kt_shape_text(&shape).text);
    }
    if (bytes <= port->bound_bytes) continue;
    return kt_fail(KT_INVALID,
                   "these inputs make '%s' %s, which takes %zu bytes, but %zu are bound",
                   port->info->name, kt_shape_text(&shape).text, bytes, port->bound_bytes);
  }
  return NULL;
}
