/* The executor: one inference's memory, its bindings, and the plan as a prepared sequence. */
#include <stdlib.h>

#include "base/numbers.h"
#include "runtime/model.h"

typedef struct port {
  const kt_tensor_info *info;
  void *bound;
  kt_memory memory; /* on the CPU, a view of `bound` */
} port;

struct kt_context {
  const kt_model *model;
  const kt_driver *driver;
  kt_device_handle *device;
  int threads, input_count, port_count;
  port *ports;      /* the inputs, then the outputs */
  kt_memory *arena; /* one for each of the model's buffers */
  kt_argument *arguments;
  kt_launch *launches;
  kt_sequence_handle *sequence;
};

static const kt_memory *memory_of(const kt_context *context, const kt_place *place) {
  switch (place->region) {
    case KT_IN_INPUT: return &context->ports[place->index].memory;
    case KT_IN_OUTPUT: return &context->ports[context->input_count + place->index].memory;
    case KT_IN_ARENA: return &context->arena[place->index];
    case KT_IN_WEIGHTS: break;
  }
  return &context->model->weights[place->index];
}

static kt_status allocate_and_prepare(kt_context *context) {
  const kt_artifact *artifact = &context->model->artifact;
  const kt_buffer_plan *buffers = &context->model->buffers;
  context->ports = calloc((size_t)context->port_count + 1, sizeof(port));
  context->arguments = calloc((size_t)artifact->operands.count + 1, sizeof(kt_argument));
  context->launches = calloc((size_t)artifact->steps.count + 1, sizeof(kt_launch));
  context->arena = calloc((size_t)buffers->arena.count, sizeof(kt_memory));
  if (!context->ports || !context->arguments || !context->launches || !context->arena) {
    return kt_out_of_memory();
  }

  for (int i = 0; i < buffers->arena.count; i++) {
    KT_TRY(context->driver->allocate(context->device, buffers->arena.items[i], &context->arena[i]));
  }
  for (int i = 0; i < context->port_count; i++) {
    port *p = &context->ports[i];
    p->info = i < context->input_count ? &artifact->inputs.items[i]
                                       : &artifact->outputs.items[i - context->input_count];
    if (context->driver->uses_host_memory) {
      /* An empty tensor need not be bound. */
      p->memory = (kt_memory){.handle = context->arena->handle};
    } else {
      KT_TRY(kt_annotate(context->driver->allocate(context->device, p->info->bytes, &p->memory),
                         "for '%s'", p->info->name));
    }
  }
  for (int i = 0; i < artifact->operands.count; i++) {
    const kt_place *place = &buffers->operands[i];
    context->arguments[i] =
        (kt_argument){.memory = memory_of(context, place), .offset = place->offset};
  }
  for (int i = 0; i < artifact->steps.count; i++) {
    const kt_plan_step *step = &artifact->steps.items[i];
    context->launches[i] = (kt_launch){.code = context->model->units[step->kernel.unit],
                                       .kernel = step->kernel,
                                       .argument_count = step->operand_count,
                                       .arguments = &context->arguments[step->first_operand]};
  }
  return kt_context_set_threads(context, 0);
}

kt_status kt_context_create(const kt_model *model, kt_context **context) {
  *context = calloc(1, sizeof **context);
  if (!*context) return kt_out_of_memory();
  int inputs = model->artifact.inputs.count;
  **context = (kt_context){.model = model,
                           .driver = model->device.driver,
                           .device = model->device.handle,
                           .input_count = inputs,
                           .port_count = inputs + model->artifact.outputs.count};
  kt_status status = allocate_and_prepare(*context);
  if (status) {
    kt_context_free(*context);
    *context = NULL;
  }
  return status;
}

void kt_context_free(kt_context *context) {
  if (!context) return;
  const kt_driver *driver = context->driver;
  driver->discard(context->sequence);
  for (int i = 0; context->ports && !driver->uses_host_memory && i < context->port_count; i++) {
    driver->release(context->device, &context->ports[i].memory);
  }
  for (int i = 0; context->arena && i < context->model->buffers.arena.count; i++) {
    driver->release(context->device, &context->arena[i]);
  }
  free(context->arena);
  free(context->ports);
  free(context->arguments);
  free(context->launches);
  free(context);
}

kt_status kt_context_set_threads(kt_context *context, int threads) {
  const kt_model *model = context->model;
  if (threads < 0 || threads > KT_MOST_THREADS) {
    return kt_fail(KT_INVALID, "cannot use %d threads; give 1 to %d, or 0 for the default", threads,
                   KT_MOST_THREADS);
  }
  if (threads == 0) threads = (int)kt_lesser(model->artifact.threads, model->device.facts.cores);
  if (model->artifact.backend != KT_CPU) threads = 1;
  if (threads == context->threads) return NULL;
  kt_sequence_handle *sequence;
  KT_TRY(context->driver->prepare(context->device, context->launches, model->artifact.steps.count,
                                  threads, &sequence));
  context->driver->discard(context->sequence);
  context->sequence = sequence;
  context->threads = threads;
  return NULL;
}

const kt_model *kt_context_model(const kt_context *context) {
  return context->model;
}

int kt_context_threads(const kt_context *context) {
  return context->threads;
}

static kt_status bind(kt_context *context, port *p, void *data, size_t bytes) {
  const kt_tensor_info *info = p->info;
  if (bytes != info->bytes) {
    return kt_fail(KT_INVALID, "'%s' takes %zu bytes, not %zu", info->name, info->bytes, bytes);
  }
  if ((!data && bytes) || (uintptr_t)data % kt_dtype_size(info->dtype)) {
    return kt_fail(KT_INVALID, "the memory for '%s' is null or not aligned to a %s", info->name,
                   kt_dtype_name(info->dtype));
  }
  p->bound = data;
  if (context->driver->uses_host_memory && data)
    p->memory = (kt_memory){.handle = data, .size = bytes};
  return NULL;
}

kt_status kt_context_bind_input(kt_context *context, int index, const void *data, size_t bytes) {
  if (kt_model_input(context->model, index)) {
    return bind(context, &context->ports[index], (void *)data, bytes);
  }
  return kt_fail(KT_NOT_FOUND, "there is no input %d; the model has %d", index,
                 context->input_count);
}

kt_status kt_context_bind_output(kt_context *context, int index, void *data, size_t bytes) {
  if (kt_model_output(context->model, index)) {
    return bind(context, &context->ports[context->input_count + index], data, bytes);
  }
  return kt_fail(KT_NOT_FOUND, "there is no output %d; the model has %d", index,
                 kt_model_output_count(context->model));
}

kt_status kt_context_run_timed(kt_context *context, kt_timing *timing) {
  const kt_driver *driver = context->driver;
  for (int i = 0; i < context->port_count; i++) {
    const port *p = &context->ports[i];
    bool is_input = i < context->input_count;
    if (!p->bound && p->info->bytes) {
      return kt_fail(KT_INVALID, "the %s '%s' is not bound; bind it before the run",
                     is_input ? "input" : "output", p->info->name);
    }
    if (is_input && !driver->uses_host_memory) {
      KT_TRY(driver->upload(context->device, &p->memory, (kt_bytes){p->bound, p->info->bytes}));
    }
  }
  KT_TRY(driver->run(context->sequence, timing));
  for (int i = context->input_count; !driver->uses_host_memory && i < context->port_count; i++) {
    const port *p = &context->ports[i];
    KT_TRY(driver->download(context->device, &p->memory, p->bound, p->info->bytes));
  }
  return NULL;
}

kt_status kt_context_run(kt_context *context) {
  return kt_context_run_timed(context, NULL);
}
