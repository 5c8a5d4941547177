/* The rows stay in order, so the members that read them need know nothing of it. */
#include "schedules/cpu/blocks/line_buffer.h"

#include "schedules/scope.h"

/* Whether a row is one piece of memory. */
static bool is_outermost(kt_arena *arena, const kt_problem *problem, int axis) {
  int output = problem->workload->operand_count;
  kt_pool *pool = kt_pool_create(arena);
  const kt_shape *shape = &kt_workload_output(problem->workload)->shape;
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(pool, shape, 0, axes);
  int64_t stride;
  return kt_stride_of(kt_layout_position(pool, problem->layouts[output], shape, axes), axis,
                      &stride) &&
         stride * shape->dims[axis] == kt_shape_elements(shape);
}

kt_line_buffer kt_plan_line_buffer(kt_arena *arena, const kt_problem *first_member,
                                   kt_slicing *slicing) {
  kt_slice *slices = slicing->slices[0], *output = &slices[first_member->workload->operand_count];
  if (!output->extent || slicing->slices_weights ||
      !is_outermost(arena, first_member, output->axis))
    return (kt_line_buffer){0};
  kt_line_buffer lines = {
      .window = output->parameter, .rows = output->extent, .new_rows = slicing->windows->extent};
  for (int at = lines.window; at > 0 && lines.new_rows < lines.rows;
       at = slicing->windows[at].parent)
    lines.new_rows *= slicing->windows[at].stride;
  if (lines.new_rows >= lines.rows) return (kt_line_buffer){0};
  const kt_shape *shape = &kt_workload_output(first_member->workload)->shape;
  lines.line = kt_shape_elements(shape) / shape->dims[output->axis];
  for (kt_slice *slice = slices; slice <= output; slice++)
    slice->extent = kt_ceil_quotient(slice->extent * lines.new_rows, lines.rows);
  return lines;
}

const kt_expr *kt_advance_lines(kt_builder *b, const kt_line_buffer *lines,
                                const kt_slicing *slicing, int buffer, const kt_expr *band,
                                const kt_expr *first_band) {
  kt_pool *pool = b->pool;
  const kt_expr *zero = kt_int(pool, 0), *rows = kt_int(pool, lines->rows), *vector;
  const kt_expr *before = kt_binary(pool, KT_MAX, kt_offset(pool, band, -1), zero);
  const kt_expr *moved = kt_sub(pool, kt_window_parameter(pool, slicing, lines->window, band),
                                kt_window_parameter(pool, slicing, lines->window, before));
  const kt_expr *missing = kt_let(
      b, kt_select(pool, kt_binary(pool, KT_LESS, first_band, band), moved, rows), 0, lines->rows);
  int lanes = b->kernel->lanes;
  const kt_expr *kept = kt_scale(pool, kt_sub(pool, rows, missing), lines->line);
  KT_WITHIN(b,
            vector = kt_for(b, zero, kt_quotient(pool, kt_offset(pool, kept, lanes - 1), lanes))) {
    const kt_expr *to = kt_step(pool, vector, lanes, kt_lane(b, lanes));
    kt_store(b, buffer, to, kt_read(b, buffer, kt_step(pool, missing, lines->line, to), NULL));
  }
  const kt_expr *call = kt_for(
      b, zero, kt_quotient(pool, kt_offset(pool, missing, lines->new_rows - 1), lines->new_rows));
  return kt_binary(
      pool, KT_MAX,
      kt_step(pool, call, -lines->new_rows, kt_int(pool, lines->rows - lines->new_rows)), zero);
}
