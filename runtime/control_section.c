/* Encoding, checking and decoding an artifact's directives. */
#include "runtime/control_section.h"

#include "base/numbers.h"
#include "base/shape.h"

static void put_variable(kt_text *out, const kt_control_variable *variable) {
  kt_put_integer(out, variable->dtype);
  kt_put_integer(out, (int64_t)variable->offset);
  kt_put_integer(out, variable->shape.rank);
  for (int axis = 0; axis < variable->shape.rank; axis++) {
    kt_put_integer(out, variable->shape.dims[axis]);
    kt_put_integer(out, variable->extents.terms[axis]);
  }
}

void kt_put_control(kt_text *out, const kt_artifact *artifact) {
  const kt_control *control = &artifact->control;
  const kt_size_table *table = &artifact->sizes;
  kt_put_integer(out, table->found_count);
  for (int i = kt_given_dimensions(table); i < table->dimension_count; i++)
    kt_put_string(out, control->finders[i]);
  for (int i = 0; i < table->checks.count; i++)
    kt_put_integer(out, table->checks.items[i].is_deferred);
  for (int i = 0; i < artifact->outputs.count; i++)
    kt_put_integer(out, artifact->outputs.items[i].depends_on_data);
  kt_put_integer(out, control->variables.count);
  for (int i = 0; i < control->variables.count; i++)
    put_variable(out, &control->variables.items[i]);
  kt_put_integer(out, control->segments.count);
  for (int i = 0; i < control->segments.count; i++) {
    kt_put_integer(out, control->segments.items[i].first);
    kt_put_integer(out, control->segments.items[i].count);
  }
  kt_put_integer(out, control->directives.count);
  for (int i = 0; i < control->directives.count; i++) {
    const kt_directive *d = &control->directives.items[i];
    const int fields[] = {(int)d->op, d->first, d->second, d->loop};
    for (int k = 0; k < KT_COUNT(fields); k++) kt_put_integer(out, fields[k]);
  }
}

static void get_variable(kt_reader *in, const kt_artifact *artifact, kt_control_variable *v) {
  int64_t dtype = kt_get_integer(in, 0, INT32_MAX);
  v->offset = (size_t)kt_get_integer(in, 0, (int64_t)artifact->arena_bytes);
  v->shape.rank = (int)kt_get_integer(in, 0, KT_MAX_RANK);
  for (int axis = 0; axis < v->shape.rank; axis++) {
    v->shape.dims[axis] = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
    v->extents.terms[axis] = (int)kt_get_integer(in, KT_NO_TERM, artifact->sizes.terms.count - 1);
  }
  in->failed |= !kt_traits_of(dtype) || !kt_shape_is_valid(&v->shape);
  if (in->failed) return;
  v->dtype = (kt_dtype)dtype;
  in->failed = kt_tensor_bytes(v->dtype, &v->shape) > artifact->arena_bytes - v->offset;
}

static const kt_control_variable *variable_at(const kt_control *control, int index) {
  return index < control->variables.count ? &control->variables.items[index] : NULL;
}

static bool is_scalar(const kt_control_variable *v, kt_dtype dtype) {
  return v && v->dtype == dtype && kt_shape_elements(&v->shape) == 1;
}

static bool can_copy(const kt_control *control, const kt_directive *d, int more_axes) {
  const kt_control_variable *to = variable_at(control, d->first);
  const kt_control_variable *from = variable_at(control, d->second);
  return to && from && to->dtype == from->dtype && to->shape.rank == from->shape.rank + more_axes;
}

static bool is_valid(const kt_artifact *artifact, const kt_directive *d) {
  const kt_control *control = &artifact->control;
  const kt_size_table *table = &artifact->sizes;
  bool is_found = d->first >= kt_given_dimensions(table) && d->first < table->dimension_count;
  bool has_target = d->first <= control->directives.count;
  bool has_term = d->second < table->terms.count;
  const kt_control_variable *second = variable_at(control, d->second);
  switch (d->op) {
    case KT_DO_STEPS: return d->first < control->segment_count;
    case KT_DO_COPY: return can_copy(control, d, 0);
    case KT_DO_TAKE_SLICE: return can_copy(control, d, -1);
    case KT_DO_PUT_SLICE: return can_copy(control, d, 1);
    case KT_DO_STORE_TRIP: return is_scalar(variable_at(control, d->first), KT_INT64);
    case KT_DO_READ_SIZE: return is_found && is_scalar(second, KT_INT64);
    case KT_DO_SET_SIZE: return is_found && has_term;
    case KT_DO_COUNT_TRIPS: return is_found;
    case KT_DO_CHECK: return d->first < table->checks.count;
    case KT_DO_JUMP_UNLESS: return has_target && is_scalar(second, KT_BOOL);
    case KT_DO_JUMP_AT: return has_target && has_term;
    case KT_DO_JUMP_AT_LIMIT: return has_target && is_scalar(second, KT_INT64);
    default: return has_target;
  }
}

static void get_segments(kt_reader *in, kt_artifact *artifact) {
  kt_control *control = &artifact->control;
  int plans = artifact->sizes.plans.count;
  control->segment_count = plans ? control->segments.count / plans : 0;
  in->failed |= !control->segment_count || control->segments.count % plans;
  for (int i = 0; i < control->segments.count; i++) {
    kt_step_range *steps = &control->segments.items[i];
    steps->first = (int)kt_get_integer(in, 0, artifact->steps.count);
    steps->count = (int)kt_get_integer(in, 0, artifact->steps.count - steps->first);
  }
}

kt_status kt_get_control(kt_reader *in, kt_artifact *artifact) {
  kt_control *control = &artifact->control;
  kt_size_table *table = &artifact->sizes;
  table->found_count = (int)kt_get_integer(in, 0, table->dimension_count);
  for (int i = kt_given_dimensions(table); i < table->dimension_count; i++)
    control->finders[i] = kt_get_string(in);
  for (int i = 0; i < table->checks.count; i++)
    table->checks.items[i].is_deferred = kt_get_integer(in, 0, 1);
  for (int i = 0; i < artifact->outputs.count; i++)
    artifact->outputs.items[i].depends_on_data = kt_get_integer(in, 0, 1);
  control->variables.items =
      kt_get_list(in, &control->variables.count, sizeof(kt_control_variable));
  if (!control->variables.items) return kt_out_of_memory();
  for (int i = 0; i < control->variables.count; i++)
    get_variable(in, artifact, &control->variables.items[i]);
  control->segments.items = kt_get_list(in, &control->segments.count, sizeof(kt_step_range));
  if (!control->segments.items) return kt_out_of_memory();
  get_segments(in, artifact);
  control->directives.items = kt_get_list(in, &control->directives.count, sizeof(kt_directive));
  if (!control->directives.items) return kt_out_of_memory();
  for (int i = 0; i < control->directives.count && !in->failed; i++) {
    kt_directive *d = &control->directives.items[i];
    d->op = (kt_directive_op)kt_get_integer(in, 0, KT_DO_JUMP_AT_LIMIT);
    d->first = (int)kt_get_integer(in, 0, INT32_MAX);
    d->second = (int)kt_get_integer(in, 0, INT32_MAX);
    d->loop = (int)kt_get_integer(in, 0, KT_DEEPEST_NESTING);
    in->failed |= !is_valid(artifact, d);
  }
  return NULL;
}
