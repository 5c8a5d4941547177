/* Where the elements of a problem's ports lie in their buffers. */
#include "ir/sizes.h"
#include "schedules/nest.h"

static const kt_tensor *tensor_of(const kt_problem *problem, int port) {
  return &problem->workload->tensors[kt_port_position(problem->workload, port)];
}

static const kt_slice *slice_of(const kt_problem *problem, int port) {
  return problem->slices && problem->slices[port].extent ? &problem->slices[port] : NULL;
}

static bool is_apart(const kt_problem *problem, int port) {
  return slice_of(problem, port) && problem->slices[port].is_apart;
}

bool kt_owns_output(const kt_problem *problem) {
  const kt_slice *slice = slice_of(problem, problem->workload->operand_count);
  return !slice || slice->is_apart || slice->step == slice->extent;
}

kt_shape kt_sliced_shape(const kt_problem *problem, int port) {
  kt_shape shape = kt_shape_at(tensor_of(problem, port), problem->sizes);
  const kt_slice *slice = slice_of(problem, port);
  if (slice) shape.dims[slice->axis] = slice->extent;
  return shape;
}

double kt_sliced_bytes(const kt_problem *problem, int port) {
  kt_shape shape = kt_sliced_shape(problem, port);
  return (double)kt_tensor_bytes(tensor_of(problem, port)->dtype, &shape);
}

static kt_shape stored_shape(const kt_problem *problem, int port) {
  return is_apart(problem, port) ? kt_sliced_shape(problem, port) : tensor_of(problem, port)->shape;
}

const kt_expr *kt_slice_parameter(kt_pool *pool, const kt_problem *problem, int port) {
  const kt_slice *slice = &problem->slices[port];
  int64_t last = tensor_of(problem, port)->shape.dims[slice->axis] - slice->extent;
  return kt_variable(pool, KT_FIRST_PARAMETER + slice->parameter, 0, last / slice->step);
}

const kt_expr *kt_port_index(kt_pool *pool, const kt_problem *problem, int port,
                             const kt_expr *const *indices) {
  kt_shape shape = stored_shape(problem, port);
  const kt_expr *own[KT_MAX_RANK];
  for (int i = 0; i < shape.rank; i++) own[i] = indices[i];
  if (is_apart(problem, port)) {
    const kt_slice *slice = &problem->slices[port];
    own[slice->axis] =
        kt_step(pool, kt_slice_parameter(pool, problem, port), -slice->step, own[slice->axis]);
  }
  return kt_layout_position(pool, problem->layouts[port], &shape, own);
}

const kt_expr *kt_read_of_load(kt_pool *pool, const kt_problem *problem, const kt_expr *load) {
  const kt_tensor *source = &problem->workload->tensors[load->number];
  const kt_expr *parts[] = {kt_port_index(pool, problem, (int)load->number, load->operands),
                            kt_bool(pool, true)};
  for (int i = 0; i < load->count; i++) {
    parts[1] = kt_and(pool, parts[1], kt_is_inside_axis(pool, source, i, load->operands[i]));
  }
  return kt_make(pool, &(kt_expr){.op = KT_READ,
                                  .type = load->type,
                                  .least = load->least,
                                  .most = load->most,
                                  .number = load->number,
                                  .count = 2,
                                  .operands = parts});
}

void kt_nest_add_buffers(kt_builder *b, const kt_nest *nest) {
  const kt_problem *problem = &nest->problem;
  for (int port = 0; port < problem->workload->port_count; port++) {
    kt_shape shape = stored_shape(problem, port);
    bool is_output = port >= nest->output;
    kt_add_buffer(b, &(kt_buffer){.storage = KT_OPERAND,
                                  .dtype = tensor_of(problem, port)->dtype,
                                  .elements = kt_shape_elements(&shape),
                                  .tensor = kt_port_position(problem->workload, port),
                                  .is_written = is_output,
                                  .is_weight = tensor_of(problem, port)->role == KT_WEIGHT});
    if (!is_apart(problem, port) && !(is_output && slice_of(problem, port))) continue;
    const kt_expr *parameter = kt_slice_parameter(b->pool, problem, port);
    KT_PUSH(kt_pool_arena(b->pool), b->routine->parameters, parameter);
  }
  if (!problem->workload->has_sizes) return;
  kt_add_buffer(
      b, &(kt_buffer){.storage = KT_SIZES, .dtype = KT_INT64, .elements = KT_MOST_DIMENSIONS});
}
