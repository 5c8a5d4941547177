/* The executor: one inference's memory, and each plan as a prepared sequence. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/cpu/host.h"

static bool is_appended(const kt_context *context, int port) {
  return context->table->ports.count && context->table->ports.items[port].is_appended;
}

static const kt_memory *memory_of(const kt_context *context, const kt_place *place) {
  int port = context->input_count + place->index;
  switch (place->region) {
    case KT_IN_INPUT: return &context->ports[place->index].memory;
    case KT_IN_OUTPUT:
      if (is_appended(context, port)) port -= context->port_count - context->input_count;
      return &context->ports[port].memory;
    case KT_IN_ARENA: return &context->arena[place->index];
    case KT_IN_WEIGHTS: break;
  }
  return &context->model->weights[place->index];
}

static kt_status allocate_port(kt_context *context, int index) {
  kt_context_port *port = &context->ports[index];
  port->info = kt_artifact_port(&context->model->artifact, index);
  port->shape = port->info->shape;
  port->is_ranged = !kt_shape_equal(&port->info->least, &port->info->shape);
  if (is_appended(context, index)) return NULL;
  if (!context->driver->uses_host_memory) {
    KT_TRY(context->driver->allocate(context->device, port->info->bytes, &port->own));
  } else if (port->is_ranged || kt_is_state(context, index)) {
    KT_TRY(kt_host_allocate(port->info->bytes, &port->own));
  }
  /* An empty tensor need not be bound. */
  port->memory = port->own.handle ? port->own : (kt_memory){.handle = context->arena->handle};
  return NULL;
}

static kt_status allocate_and_prepare(kt_context *context) {
  const kt_artifact *artifact = &context->model->artifact;
  const kt_buffer_plan *buffers = &context->model->buffers;
  context->ports = calloc((size_t)context->port_count + 1, sizeof(kt_context_port));
  context->arguments = calloc((size_t)artifact->operands.count + 1, sizeof(kt_argument));
  context->launches = calloc((size_t)artifact->steps.count + 1, sizeof(kt_launch));
  context->arena = calloc((size_t)buffers->arena.count, sizeof(kt_memory));
  context->values = calloc((size_t)artifact->sizes.terms.count + 1, sizeof(int64_t));
  context->is_pending = calloc((size_t)context->sequence_count, sizeof(bool));
  context->launch_seconds = calloc((size_t)artifact->steps.count + 1, sizeof(double));
  if (!context->launch_seconds || !context->is_pending || !context->ports || !context->arguments ||
      !context->launches || !context->arena || !context->values) {
    return kt_out_of_memory();
  }

  for (int i = 0; i < buffers->arena.count; i++) {
    KT_TRY(context->driver->allocate(context->device, buffers->arena.items[i], &context->arena[i]));
  }
  for (int i = 0; i < context->port_count; i++)
    KT_TRY(kt_annotate(allocate_port(context, i), "for '%s'", kt_artifact_port(artifact, i)->name));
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
  const kt_artifact *artifact = &model->artifact;
  **context = (kt_context){.model = model,
                           .table = &artifact->sizes,
                           .driver = model->device.driver,
                           .device = model->device.handle,
                           .input_count = artifact->inputs.count,
                           .port_count = artifact->inputs.count + artifact->outputs.count,
                           .sequence_count = (int)(kt_greater(artifact->sizes.plans.count, 1) *
                                                   kt_greater(artifact->control.segment_count, 1))};
  kt_status status = allocate_and_prepare(*context);
  if (status) {
    kt_context_free(*context);
    *context = NULL;
  }
  return status;
}

static void discard_sequences(const kt_context *context, kt_sequence_handle **sequences) {
  for (int i = 0; sequences && i < context->sequence_count; i++)
    context->driver->discard(sequences[i]);
  free(sequences);
}

void kt_context_free(kt_context *context) {
  if (!context) return;
  const kt_driver *driver = context->driver;
  if (context->sequences) kt_status_free(kt_context_wait(context));
  discard_sequences(context, context->sequences);
  for (int i = 0; context->ports && i < context->port_count; i++) {
    kt_context_port *port = &context->ports[i];
    driver->uses_host_memory ? kt_host_release(&port->own)
                             : driver->release(context->device, &port->own);
    if (port->pinned.handle) driver->release_pinned(context->device, &port->pinned);
  }
  for (int i = 0; context->arena && i < context->model->buffers.arena.count; i++) {
    driver->release(context->device, &context->arena[i]);
  }
  free(context->arena);
  free(context->ports);
  free(context->arguments);
  free(context->launches);
  free(context->values);
  free(context->is_pending);
  free(context->launch_seconds);
  free(context);
}

static kt_step_range steps_of(const kt_artifact *artifact, int sequence) {
  if (artifact->control.segment_count) return artifact->control.segments.items[sequence];
  kt_sized_plan plan = kt_plan_at(artifact, sequence);
  return (kt_step_range){plan.first_step, plan.step_count};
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
  kt_sequence_handle **sequences = calloc((size_t)context->sequence_count, sizeof *sequences);
  kt_status status = sequences ? NULL : kt_out_of_memory();
  for (int i = 0; sequences && !status && i < context->sequence_count; i++) {
    kt_step_range steps = steps_of(&model->artifact, i);
    status = context->driver->prepare(context->device, context->launches + steps.first, steps.count,
                                      threads, &sequences[i]);
  }
  discard_sequences(context, status ? sequences : context->sequences);
  if (!status) context->sequences = sequences, context->threads = threads;
  return status;
}

const kt_model *kt_context_model(const kt_context *context) {
  return context->model;
}

int kt_context_threads(const kt_context *context) {
  return context->threads;
}

kt_status kt_context_set_stream(kt_context *context, void *stream) {
  if (!context->driver->set_stream) {
    return kt_fail(KT_UNSUPPORTED, "a model for %s has no stream; compile it with --target cuda",
                   kt_backend_name(context->model->artifact.backend));
  }
  if (context->has_stream && stream == context->stream) return NULL;
  kt_status earlier = kt_context_wait(context);
  for (int i = 0; i < context->sequence_count; i++)
    context->driver->set_stream(context->sequences[i], stream);
  context->has_stream = true, context->stream = stream;
  return earlier;
}

static kt_status run_plan(kt_context *context, kt_sequence_handle *sequence, kt_timing *timing) {
  const kt_driver *driver = context->driver;
  KT_TRY(kt_stage_inputs(context, sequence));
  KT_TRY((driver->start ? driver->start : driver->run)(sequence, timing));
  return kt_stage_outputs(context, sequence);
}

/* Whether a run leaves the host nothing to do at its end. */
static bool stays_on_device(const kt_context *context) {
  for (int i = 0; i < context->port_count; i++) {
    if (context->ports[i].bound && !context->ports[i].is_on_device) return false;
  }
  return context->has_stream && !context->table->state_count;
}

static kt_status run(kt_context *context, kt_timing *timing, bool waits) {
  KT_TRY(kt_find_sizes(context));
  KT_TRY(kt_check_outputs(context, false));
  int plan = kt_nearest_plan(context->table, &context->sizes);
  if (context->model->artifact.control.directives.count) {
    context->has_run = false;
    return kt_follow_directives(context, plan, timing);
  }
  kt_sequence_handle *sequence = context->sequences[plan];
  kt_timing own = timing ? *timing : (kt_timing){0};
  if (own.launches) own.launches += kt_plan_at(&context->model->artifact, plan).first_step;
  kt_status status = run_plan(context, sequence, timing ? &own : NULL);
  if (context->driver->finish) {
    context->is_pending[plan] = !status && !waits && stays_on_device(context);
    if (!context->is_pending[plan])
      status = kt_finish_after(context->driver, sequence, timing ? &own : NULL, status);
  }
  if (timing) timing->total = own.total;
  return status ? status : kt_complete_run(context, sequence);
}

kt_status kt_context_wait(kt_context *context) {
  kt_status status = NULL;
  for (int i = 0; i < context->sequence_count; i++) {
    if (context->is_pending[i])
      status = kt_finish_after(context->driver, context->sequences[i], NULL, status);
    context->is_pending[i] = false;
  }
  return status;
}

kt_status kt_context_start(kt_context *context) {
  return run(context, NULL, false);
}

kt_status kt_context_run_timed(kt_context *context, kt_timing *timing) {
  KT_TRY(kt_context_wait(context));
  return run(context, timing, true);
}

kt_status kt_context_run(kt_context *context) {
  return kt_context_run_timed(context, NULL);
}
