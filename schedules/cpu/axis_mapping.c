/* Choosing the vector axis by what its memory accesses cost, and the parts of the other axes after
 * it. */
#include "schedules/cpu/axis_mapping.h"

#include <math.h>

#include "ir/lanes.h"
#include "ir/sizes.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/piecewise.h"

/* Empirical, as schedules/cpu/core.h means it. */
#define STRIDED_LANE_CYCLES 0.8  /* a gather or scatter whose offsets are constants */
#define GATHERED_LANE_CYCLES 1.2 /* and one that works them out */
#define PERMUTED_CYCLES 5        /* a read along an axis that is resized */
#define INDEX_CYCLES 1.5         /* a scalar division by a constant, or a vector's bounds check */
#define MASKED_STEP_CYCLES 2
#define TYPICAL_VECTORS 4 /* of a tile, which share an input */
#define MOST_PANEL_REUSE 64
#define CLEARLY_BETTER 0.98 /* otherwise the axis that is innermost in the output stays */

static double access_cycles(kt_arena *arena, const kt_nest *nest, const kt_expr *index, int axis,
                            const kt_tensor *source) {
  if (axis < 0 || !kt_uses(index, axis)) return KT_PORT_CYCLES;
  kt_pool *pool = kt_pool_create(arena);
  int64_t extent = nest->extents[axis], lanes = kt_lesser(nest->problem.target->lanes, extent);
  kt_point point = {0};
  point.at[axis] =
      kt_step(pool, kt_variable(pool, axis, 0, extent / lanes - 1), lanes,
              kt_make(pool, &(kt_expr){.op = KT_LANE, .type = KT_INT64, .most = lanes - 1}));
  index = kt_substitute(pool, index, KT_MOST_AXES, point.at);
  kt_lane_walk walk = kt_walk_lanes(pool, index);
  kt_lane_runs runs;
  bool is_in_map = source && !nest->reducer;
  bool is_table = is_in_map && source->role == KT_WEIGHT && walk.is_regular && walk.stride > 1;
  if ((!walk.is_regular || is_table) && kt_find_lane_runs(pool, index, (int)lanes, &runs))
    return runs.count;
  const kt_expr *clamped = is_in_map && source->dtype == KT_FLOAT32 ? kt_clamped_term(index) : NULL;
  if (clamped && clamped->most < KT_MOST_LANE_RUNS * extent &&
      kt_target_has(nest->problem.target, KT_CPU_AVX2))
    return PERMUTED_CYCLES + (double)kt_floor_quotient(clamped->most, extent);
  if (walk.is_regular && (walk.stride == 0 || walk.stride == 1)) return KT_PORT_CYCLES;
  return (walk.is_regular ? STRIDED_LANE_CYCLES : GATHERED_LANE_CYCLES) * (double)lanes;
}

/* Integers that come from data and fill 32-bit lanes, as quantised ones do; an index does not. */
static bool is_narrow_arithmetic(const kt_expr *e) {
  bool is_data = (e->flags & (KT_READS | KT_CHANGES)) && !(e->flags & KT_MAY_FAIL);
  return e->type == KT_INT64 && is_data && e->least >= INT32_MIN && e->most <= INT32_MAX;
}

/* Such a formula is worked out before the loops. */
static bool is_of_sizes_alone(kt_arena *arena, const kt_expr *e) {
  if ((e->flags & (KT_HAS_SIZES | KT_READS | KT_CHANGES)) != KT_HAS_SIZES) return false;
  kt_expr_list variables = {0};
  kt_collect(arena, e, KT_VARIABLE, &variables);
  return variables.count == 0;
}

kt_work kt_work_along(kt_arena *arena, const kt_nest *nest, const kt_expr *e, int axis) {
  kt_expr_list nodes = {0};
  kt_collect(arena, e, KT_OP_COUNT, &nodes);
  kt_work work = {0};
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *node = nodes.items[i];
    if (is_of_sizes_alone(arena, node)) continue;
    if (node->op == KT_READ) {
      work.loads += access_cycles(arena, nest, node->operands[0], axis,
                                  &nest->problem.workload->tensors[node->number]);
    } else if (node->type == KT_FLOAT32 && node->op >= KT_ADD && node->op != KT_LOCAL) {
      bool is_slow = node->op == KT_DIV || node->op == KT_SQRT;
      work.arithmetic +=
          is_slow || kt_is_costly(node->op) ? KT_SLOW_OPERATION_CYCLES : KT_PORT_CYCLES;
    } else if (is_narrow_arithmetic(node)) {
      work.arithmetic += KT_PORT_CYCLES;
    } else if (node->op == KT_DIV || node->op == KT_MOD) {
      work.arithmetic += axis >= 0 && kt_uses(node, axis) ? KT_PORT_CYCLES : INDEX_CYCLES;
    } else if (node->op == KT_INSIDE && axis >= 0 && kt_uses(node, axis)) {
      work.arithmetic += INDEX_CYCLES;
    }
  }
  return work;
}

kt_work kt_result_work_along(kt_arena *arena, const kt_nest *nest, int axis) {
  const kt_expr *result =
      nest->reducer ? nest->result : kt_largest_piece(kt_pool_create(arena), nest->result);
  kt_work work = kt_work_along(arena, nest, result, axis);
  work.loads += 2 * access_cycles(arena, nest, nest->position, axis, NULL);
  return work;
}

double kt_bytes_read(kt_arena *arena, const kt_nest *nest, const kt_expr *e) {
  kt_expr_list reads = kt_reads_of(arena, e);
  uint64_t seen = 0;
  double bytes = 0;
  for (int i = 0; i < reads.count; i++) {
    uint64_t bit = (uint64_t)1 << reads.items[i]->number;
    if (!(seen & bit)) bytes += kt_sliced_bytes(&nest->problem, (int)reads.items[i]->number);
    seen |= bit;
  }
  return bytes;
}

static bool uses_axis(const kt_expr *e, int axis) {
  return axis >= 0 && kt_uses(e, axis);
}

static bool packs_well(kt_arena *arena, const kt_nest *nest, const kt_expr *factor) {
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    if (!kt_uses(factor, axis)) return false;
  }
  return kt_nest_can_pack(arena, nest, factor);
}

/* Returns the rest of the term. */
static const kt_expr *find_panel(kt_arena *arena, kt_axis_mapping *mapping) {
  const kt_nest *nest = mapping->nest;
  bool is_product = kt_nest_is_product(nest) || kt_nest_is_integer_product(nest);
  for (int side = 1; side >= 0 && is_product; side--) {
    const kt_expr *factor = nest->term->operands[side], *other = nest->term->operands[!side];
    if (!uses_axis(factor, mapping->column) || (factor->flags & KT_MAY_FAIL)) continue;
    mapping->can_pack = packs_well(arena, nest, factor);
    mapping->is_contraction = !uses_axis(other, mapping->column);
    if (!mapping->can_pack && !mapping->is_contraction) continue;
    mapping->panel = factor;
    return other;
  }
  return nest->term;
}

static kt_axis_mapping map_with_column(kt_arena *arena, const kt_nest *nest, int column) {
  kt_axis_mapping mapping = {.nest = nest,
                             .column = column,
                             .row = -1,
                             .columns = column < 0 ? 1 : nest->extents[column],
                             .rows = 1,
                             .batches.points = 1,
                             .lines.points = 1};
  mapping.checked_term = find_panel(arena, &mapping);
  for (int axis = 0; axis < nest->spatial_count; axis++) {
    if (axis != column && !kt_uses(mapping.panel, axis)) mapping.row = axis;
  }
  for (int axis = 0; axis < nest->spatial_count; axis++) {
    if (axis == column || axis == mapping.row) continue;
    kt_add_axis(nest, kt_uses(mapping.panel, axis) ? &mapping.batches : &mapping.lines, axis);
  }
  if (mapping.row >= 0) mapping.rows = nest->extents[mapping.row];
  mapping.term_work = kt_work_along(arena, nest, mapping.checked_term, column);
  mapping.panel_work = kt_work_along(arena, nest, mapping.panel, mapping.can_pack ? -1 : column);
  mapping.result_work = kt_result_work_along(arena, nest, column);
  return mapping;
}

static double cycles_per_element(const kt_axis_mapping *mapping) {
  const kt_nest *nest = mapping->nest;
  double step = KT_PORT_CYCLES + mapping->term_work.arithmetic;
  step += mapping->term_work.loads / (mapping->is_contraction ? TYPICAL_VECTORS : 1);
  step += (mapping->panel_work.loads + mapping->panel_work.arithmetic) /
          (double)kt_lesser(mapping->rows * mapping->lines.points, MOST_PANEL_REUSE);
  if (uses_axis(nest->guard, mapping->column)) step += MASKED_STEP_CYCLES;
  double steps = (double)kt_nest_points(nest, nest->spatial_count, nest->axis_count);
  double vector = steps * step + mapping->result_work.loads + mapping->result_work.arithmetic;
  return vector * (double)kt_ceil_quotient(mapping->columns, nest->problem.target->lanes) /
         (double)mapping->columns;
}

/* If `condition` is that of a window along the rows: how far a row moves it. Otherwise 0. */
static int64_t window_stride(const kt_axis_mapping *mapping, const kt_expr *condition) {
  int64_t stride;
  if (condition->op != KT_INSIDE || mapping->row < 0) return 0;
  const kt_expr *index = condition->operands[0];
  if (!kt_is_affine(index) || !kt_stride_of(index, mapping->row, &stride)) return 0;
  return index->least < INT32_MIN || index->most > INT32_MAX ? 0 : kt_greater(stride, 0);
}

/* Narrows the inner rows to those where `condition`, if it is a window's, holds at every tap. */
static void narrow_inner_rows(kt_axis_mapping *mapping, const kt_expr *condition) {
  int64_t stride = window_stride(mapping, condition);
  if (!stride || mapping->nest->limits[mapping->row]) return;
  const kt_expr *index = condition->operands[0];
  int64_t reach = index->most - stride * (mapping->rows - 1),
          last = condition->operands[1]->least - 1;
  mapping->inner_begin = kt_greater(mapping->inner_begin, -kt_floor_quotient(index->least, stride));
  mapping->inner_end = kt_lesser(mapping->inner_end, kt_floor_quotient(last - reach, stride) + 1);
}

static bool add_edge(kt_arena *arena, kt_pool *pool, kt_axis_mapping *mapping,
                     const kt_expr *condition) {
  const kt_nest *nest = mapping->nest;
  int64_t stride = window_stride(mapping, condition);
  if (!stride || !nest->limits[mapping->row] || uses_axis(condition, mapping->column)) return false;
  const kt_expr *index = condition->operands[0],
                *extent = kt_substitute(pool, condition->operands[1], 0, NULL);
  int64_t reach = index->most - stride * (nest->bounds[mapping->row] - 1);
  const kt_expr *inner_end = kt_parts_of(pool, kt_offset(pool, extent, -reach), stride);
  const kt_expr *beyond = kt_sub(pool, kt_run_extent(pool, nest, mapping->row), inner_end);
  mapping->first_edge_rows =
      kt_greater(mapping->first_edge_rows, -kt_floor_quotient(index->least, stride));
  mapping->last_edge_rows = kt_greater(mapping->last_edge_rows, kt_greatest_value(arena, beyond));
  KT_PUSH(arena, mapping->edges, condition);
  return true;
}

static int taps_between_rows(kt_arena *arena, const kt_axis_mapping *mapping) {
  enum { MOST = 4 };
  kt_expr_list reads = kt_reads_of(arena, mapping->checked_term);
  if (!mapping->slides || mapping->row < 0 || !reads.count) return 1;
  const kt_expr *index = reads.items[0]->operands[0];
  int64_t tap = kt_first_stride(arena, index, mapping->nest->axis_count - 1);
  return tap ? (int)kt_bounded(kt_first_stride(arena, index, mapping->row) / tap, 1, MOST) : 1;
}

static void sort_conditions(kt_arena *arena, kt_axis_mapping *mapping) {
  kt_pool *pool = kt_pool_create(arena);
  kt_expr_list conditions = {0};
  kt_collect_conjuncts(arena, mapping->nest->guard, &conditions);
  int last = mapping->nest->axis_count - 1;
  mapping->inner_end = mapping->rows;
  mapping->slides = !mapping->is_contraction && last >= 0 && mapping->nest->is_window[last];
  for (int i = 0; i < conditions.count; i++) {
    const kt_expr *condition = conditions.items[i];
    if (add_edge(arena, pool, mapping, condition)) {
      mapping->checked_term = kt_assume(pool, mapping->checked_term, condition);
    } else if (uses_axis(condition, mapping->row) || uses_axis(condition, mapping->column)) {
      KT_PUSH(arena, mapping->varying, condition);
      narrow_inner_rows(mapping, condition);
    } else {
      KT_PUSH(arena, mapping->uniform, condition);
      mapping->slides &= !uses_axis(condition, last);
      mapping->checked_term = kt_assume(pool, mapping->checked_term, condition);
    }
  }
  mapping->bare_term = kt_assume(pool, mapping->checked_term, mapping->nest->guard);
  mapping->taps_apart = taps_between_rows(arena, mapping);
}

static void find_chunked_axis(kt_axis_mapping *mapping) {
  const kt_nest *nest = mapping->nest;
  mapping->chunked = -1, mapping->chunk_unit = 1;
  if (!mapping->is_contraction || kt_has_range(nest, nest->spatial_count, nest->axis_count)) return;
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    if (nest->is_window[axis]) continue;
    if (mapping->chunked < 0) {
      mapping->chunked = axis;
    } else {
      mapping->chunk_unit *= nest->extents[axis];
    }
  }
}

static int element_size(const kt_nest *nest, const kt_expr *read) {
  return (int)kt_dtype_size(nest->problem.workload->tensors[read->number].dtype);
}

/* An instruction takes neighbouring elements as one word, which is read whole or not at all. */
static bool runs_along(const kt_nest *nest, const kt_expr *read, int axis) {
  int64_t stride;
  return read->op == KT_READ && kt_stride_of(read->operands[0], axis, &stride) && stride == 1 &&
         !nest->limits[axis] && !kt_uses(nest->guard, axis) && !kt_uses(read->operands[1], axis);
}

static void find_factors(kt_axis_mapping *mapping) {
  const kt_nest *nest = mapping->nest;
  const kt_expr *input = mapping->checked_term, *panel = mapping->panel;
  mapping->factors =
      (kt_factors){.input = input, .weight = panel, .sum = nest->accumulator, .run = 1};
  mapping->grouped = -1;
  for (int axis = nest->spatial_count; mapping->is_contraction && axis < nest->axis_count; axis++) {
    if (!runs_along(nest, input, axis)) continue;
    mapping->grouped = axis;
    mapping->factors.run = nest->extents[axis];
    mapping->factors.input_bits = 8 * element_size(nest, input);
    mapping->is_panel_grouped = runs_along(nest, panel, axis) && element_size(nest, panel) == 1;
  }
  mapping->panel_size = mapping->can_pack ? element_size(nest, panel) : 0;
}

/* The innermost node through which alone `e` depends on anything; NULL if it is a constant. */
static const kt_expr *sole_argument(const kt_expr *e) {
  if (e->op == KT_CONSTANT) return NULL;
  const kt_expr *found = NULL;
  for (int i = 0; i < e->count && e->op != KT_READ; i++) {
    const kt_expr *argument = sole_argument(e->operands[i]);
    if (found && argument && argument != found) return e;
    if (argument) found = argument;
  }
  return found ? found : e;
}

/* For vectors of any width that divides the columns. */
static bool stores_whole_vectors(kt_arena *arena, const kt_nest *nest, int column) {
  int64_t stride;
  if (nest->limits[column]) return false;
  if (kt_stride_of(nest->position, column, &stride)) return stride == 1;
  return nest->extents[column] % nest->problem.target->lanes == 0 &&
         access_cycles(arena, nest, nest->position, column, NULL) == KT_PORT_CYCLES;
}

static void find_activation(kt_arena *arena, kt_axis_mapping *mapping) {
  enum { MOST_NODES = 256 };
  const kt_nest *nest = mapping->nest;
  if (!mapping->panel || nest->accumulator != KT_FLOAT32 || !(nest->result->flags & KT_IS_COSTLY) ||
      nest->result->size > MOST_NODES || !stores_whole_vectors(arena, nest, mapping->column))
    return;
  kt_pool *pool = kt_pool_create(arena);
  const kt_expr *result = kt_substitute(pool, nest->result, 0, NULL),
                *argument = sole_argument(result);
  if (!argument || argument->type != KT_FLOAT32 || (argument->flags & KT_IS_COSTLY)) return;
  mapping->preactivation = argument;
  mapping->activation =
      kt_replace(pool, result, argument, kt_substitute(pool, nest->total, 0, NULL));
}

static void measure_data(kt_arena *arena, kt_axis_mapping *mapping) {
  const kt_nest *nest = mapping->nest;
  mapping->input_bytes = kt_bytes_read(arena, nest, mapping->checked_term);
  mapping->panel_bytes = kt_bytes_read(arena, nest, mapping->panel);
  mapping->result_bytes =
      kt_bytes_read(arena, nest, nest->result) + kt_sliced_bytes(&nest->problem, nest->output);
  kt_expr_list reads = kt_reads_of(arena, nest->reducer ? mapping->checked_term : nest->result);
  if (reads.count && mapping->row >= 0) {
    mapping->row_stride = kt_first_stride(arena, reads.items[0]->operands[0], mapping->row);
    mapping->input_size = element_size(nest, reads.items[0]);
  }
  if (mapping->row < 0 || mapping->batches.points > 1) return;
  kt_axis_list positions = mapping->lines;
  kt_add_axis(nest, &positions, mapping->row);
  mapping->streams = kt_find_streams(arena, nest, &positions);
}

static const kt_axis_mapping *map_axes(kt_arena *arena, const kt_nest *nest, bool prefers_packing) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_axis_mapping best = map_with_column(scratch, nest, nest->spatial_count - 1);
  for (int column = nest->spatial_count - 2; column >= 0; column--) {
    kt_axis_mapping other = map_with_column(scratch, nest, column);
    if (prefers_packing && best.can_pack != other.can_pack) {
      if (other.can_pack && other.result_work.loads <= best.result_work.loads) best = other;
      continue;
    }
    if (cycles_per_element(&other) < CLEARLY_BETTER * cycles_per_element(&best)) best = other;
  }
  sort_conditions(arena, &best);
  find_chunked_axis(&best);
  find_factors(&best);
  find_activation(arena, &best);
  measure_data(scratch, &best);
  kt_arena_destroy(scratch);
  return kt_duplicate(arena, &best, sizeof best);
}

const kt_axis_mapping *kt_map_axes(kt_arena *arena, const kt_nest *nest) {
  return map_axes(arena, nest, false);
}

const kt_axis_mapping *kt_map_axes_for_copied_rows(kt_arena *arena, const kt_nest *nest) {
  return map_axes(arena, nest, true);
}
