/* Following a model's directives. On a GPU, work is queued on one sequence at a time, and the host
 * waits when it changes to another or needs a value. */
#include <inttypes.h>

#include "base/numbers.h"
#include "runtime/context.h"

typedef struct follower {
  kt_context *context;
  const kt_control *control;
  int first_sequence;
  kt_sequence_handle *sequence; /* that was used last */
  kt_timing *timing;
  bool has_stale_terms, has_stale_sizes; /* the second are the kernels' */
  int next;
  int64_t trips[KT_DEEPEST_NESTING + 1];
} follower;

static kt_laid_out memory_of(const follower *f, const kt_control_variable *variable,
                             const kt_shape *layout) {
  return (kt_laid_out){{.handle = f->context->arena->handle,
                        .is_on_host = f->context->driver->uses_host_memory,
                        .offset = variable->offset},
                       layout};
}

static kt_status move_scalar(const follower *f, int index, void *value, bool reads) {
  static const kt_shape scalar = {0};
  const kt_control_variable *variable = &f->control->variables.items[index];
  kt_laid_out sides[] = {{{.handle = value, .is_on_host = true}, &scalar},
                         memory_of(f, variable, &scalar)};
  return kt_settle(
      f->context, f->sequence,
      kt_copy_part(f->context, f->sequence, sides[!reads], sides[reads], &scalar, variable->dtype));
}

/* The layout of a variable, or of its slice for this trip. */
static kt_status narrow(kt_laid_out *side, kt_shape *layout, kt_dtype dtype, int64_t trip) {
  if (trip >= layout->dims[0]) return kt_index_failure();
  layout->rank--;
  for (int axis = 0; axis < layout->rank; axis++) layout->dims[axis] = layout->dims[axis + 1];
  side->place.offset += (size_t)trip * kt_tensor_bytes(dtype, layout);
  return NULL;
}

static kt_status copy(const follower *f, const kt_directive *d) {
  const kt_control_variable *to = &f->control->variables.items[d->first];
  const kt_control_variable *from = &f->control->variables.items[d->second];
  kt_shape layouts[] = {to->shape, from->shape};
  kt_laid_out sides[] = {memory_of(f, to, &layouts[0]), memory_of(f, from, &layouts[1])};
  bool takes = d->op == KT_DO_TAKE_SLICE;
  if (d->op != KT_DO_COPY)
    KT_TRY(narrow(&sides[takes], &layouts[takes], to->dtype, f->trips[d->loop]));
  const kt_control_variable *whole = takes ? to : from;
  kt_shape part = kt_shape_within(&whole->extents, &whole->shape, f->context->values);
  for (int axis = 0; axis < part.rank; axis++)
    part.dims[axis] = kt_lesser(part.dims[axis], layouts[takes].dims[axis]);
  return kt_copy_part(f->context, f->sequence, sides[0], sides[1], &part, to->dtype);
}

static kt_status set_size(follower *f, int number, int64_t size) {
  const kt_dimension *dimension = &f->context->table->dimensions[number];
  const char *finder = f->control->finders[number];
  if (size < dimension->least) {
    return kt_fail(KT_INVALID,
                   "%s gets a size of %" PRId64 " from these inputs, but needs at least %" PRId64
                   "; check their values",
                   finder, size, dimension->least);
  }
  if (size > dimension->most) {
    return kt_fail(
        KT_INVALID,
        "%s gets a size of %" PRId64 " from these inputs, past its bound of %" PRId64
        "; check their values, or compile the model with a greater one: --dim %s=0..%" PRId64,
        finder, size, dimension->most, dimension->name, 2 * kt_lesser(size, KT_MAX_ELEMENTS / 2));
  }
  if (f->context->sizes.of[number] != size) f->has_stale_terms = f->has_stale_sizes = true;
  f->context->sizes.of[number] = size;
  return NULL;
}

static void update_terms(follower *f) {
  if (f->has_stale_terms)
    kt_evaluate_terms(f->context->table, &f->context->sizes, f->context->values);
  f->has_stale_terms = false;
}

static kt_status run_segment(follower *f, int segment) {
  kt_context *context = f->context;
  if (f->has_stale_sizes) KT_TRY(kt_stage_sizes(context, f->sequence));
  f->has_stale_sizes = false;
  KT_TRY(kt_settle(context, f->sequence, NULL));
  f->sequence = context->sequences[f->first_sequence + segment];
  if (!f->timing) return context->driver->run(f->sequence, NULL);
  kt_step_range steps = f->control->segments.items[f->first_sequence + segment];
  kt_timing own = {.launches = f->timing->launches ? context->launch_seconds : NULL};
  KT_TRY(context->driver->run(f->sequence, &own));
  f->timing->total += own.total;
  for (int i = 0; own.launches && i < steps.count; i++)
    f->timing->launches[steps.first + i] += own.launches[i];
  return NULL;
}

static kt_status check_interrupt(kt_context *context) {
  if (!atomic_exchange(&context->is_interrupted, false) &&
      !(context->job_is_interrupted && *context->job_is_interrupted))
    return NULL;
  return kt_fail(KT_INTERRUPTED, "the run was interrupted in a loop");
}

static kt_status jump(follower *f, const kt_directive *d) {
  int64_t *trips = &f->trips[d->loop], limit = INT64_MIN;
  uint8_t holds = false;
  update_terms(f);
  if (d->op == KT_DO_REPEAT) {
    ++*trips;
    KT_TRY(check_interrupt(f->context));
  }
  if (d->op == KT_DO_JUMP_AT) limit = f->context->values[d->second];
  if (d->op == KT_DO_JUMP_AT_LIMIT) KT_TRY(move_scalar(f, d->second, &limit, true));
  if (d->op == KT_DO_JUMP_UNLESS) KT_TRY(move_scalar(f, d->second, &holds, true));
  if (!holds && *trips >= limit) f->next = d->first;
  return NULL;
}

static kt_status read_size(follower *f, const kt_directive *d) {
  int64_t size = 0;
  KT_TRY(move_scalar(f, d->second, &size, true));
  KT_TRY(set_size(f, d->first, size));
  update_terms(f);
  return NULL;
}

static kt_status follow(follower *f, const kt_directive *d) {
  kt_context *context = f->context;
  switch (d->op) {
    case KT_DO_NOTHING: return NULL;
    case KT_DO_STEPS: return run_segment(f, d->first);
    case KT_DO_COPY:
    case KT_DO_TAKE_SLICE:
    case KT_DO_PUT_SLICE: return copy(f, d);
    case KT_DO_STORE_TRIP: return move_scalar(f, d->first, &f->trips[d->loop], false);
    case KT_DO_READ_SIZE: return read_size(f, d);
    case KT_DO_SET_SIZE: return set_size(f, d->first, context->values[d->second]);
    case KT_DO_COUNT_TRIPS: return set_size(f, d->first, f->trips[d->loop] + 1);
    case KT_DO_CHECK:
      return kt_check_size(context->table, d->first, &context->sizes, context->values);
    case KT_DO_LOOP:
      f->trips[d->loop] = 0;
      update_terms(f);
      return NULL;
    default: return jump(f, d);
  }
}

kt_status kt_follow_directives(kt_context *context, int plan, kt_timing *timing) {
  const kt_artifact *artifact = &context->model->artifact;
  follower f = {.context = context,
                .control = &artifact->control,
                .first_sequence = plan * artifact->control.segment_count,
                .timing = timing};
  f.sequence = context->sequences[f.first_sequence];
  if (timing) timing->total = 0;
  for (int i = 0; timing && timing->launches && i < artifact->steps.count; i++)
    timing->launches[i] = 0;
  kt_status status = kt_stage_inputs(context, f.sequence);
  while (!status && f.next < f.control->directives.count)
    status = follow(&f, &f.control->directives.items[f.next++]);
  if (!status) status = kt_check_outputs(context, true);
  if (!status) status = kt_stage_outputs(context, f.sequence);
  KT_TRY(kt_settle(context, f.sequence, status));
  return kt_complete_run(context, f.sequence);
}

void kt_context_interrupt(kt_context *context) {
  context->is_interrupted = true;
}
