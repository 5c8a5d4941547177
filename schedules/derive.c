/* Deriving a nest: split axes, apply the layouts, split again, merge, and sort. */
#include <math.h>
#include <stdlib.h>

#include "ir/lanes.h"
#include "ir/sizes.h"
#include "schedules/nest.h"

enum { TERM, GUARD, RESULT, POSITION, PART_COUNT };

typedef struct axis {
  int64_t extent;       /* the greatest */
  const kt_expr *limit; /* in a run; NULL if it is fixed */
  bool reduces, is_window;
} axis;

static bool is_free(const axis *a) {
  return a->extent <= 1 && !a->limit;
}

typedef struct derivation {
  kt_arena *arena;
  kt_pool *pool;
  const kt_problem *problem;
  axis axes[KT_MOST_AXES];
  const kt_expr *parts[PART_COUNT];
  const kt_expr *total;
} derivation;

static const kt_expr *variable_of(const derivation *d, int name) {
  return kt_variable(d->pool, name, 0, d->axes[name].extent - 1);
}

static void substitute(derivation *d, const kt_point *point) {
  for (int i = 0; i < PART_COUNT; i++) {
    d->parts[i] = kt_substitute(d->pool, d->parts[i], KT_MOST_AXES, point->at);
  }
}

/* The divisions and remainders in parts [first, end). */
static kt_expr_list divisions_in(const derivation *d, int first, int end) {
  kt_expr_list nodes = {0}, found = {0};
  for (int i = first; i < end; i++) kt_collect(d->arena, d->parts[i], KT_OP_COUNT, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    if (e->type == KT_INT64 && (e->op == KT_DIV || e->op == KT_MOD)) KT_PUSH(d->arena, found, e);
  }
  return found;
}

/* Whether some operand of a product is the same all along a spatial axis. A register tile spans
 * several channel blocks of such an axis, so it stays whole. */
static bool is_reused_along(const derivation *d, int name) {
  const kt_expr *term = d->parts[TERM];
  if (!term || term->op != KT_MUL || d->axes[name].reduces) return false;
  return kt_uses(term->operands[0], name) != kt_uses(term->operands[1], name);
}

/* Whether a map's vectors may run along the axis, and would do better to shuffle than to be cut
 * down to `divisor` lanes. Before the layouts are applied, that could be any axis. */
static bool shuffles_along(const derivation *d, int name, int64_t divisor) {
  const kt_target *target = d->problem->target;
  if (d->parts[TERM] || target->device.backend != KT_CPU) return false;
  if (divisor > KT_MOST_LANE_RUNS || target->lanes % (2 * divisor)) return false;
  const kt_expr *position = d->parts[POSITION];
  return position->op == KT_LOAD || kt_first_stride(d->arena, position, name) == 1;
}

static bool split_one(derivation *d, int first_part, int end_part, bool spares_reused) {
  int free_name = 0;
  while (free_name < KT_MOST_AXES && !is_free(&d->axes[free_name])) free_name++;
  kt_expr_list divisions = divisions_in(d, first_part, end_part);
  for (int i = 0; i < divisions.count && free_name < KT_MOST_AXES; i++) {
    const kt_expr *whole = divisions.items[i]->operands[0], *by = divisions.items[i]->operands[1];
    if (whole->op != KT_VARIABLE || by->op != KT_CONSTANT || by->number < 2) continue;
    int name = (int)whole->number;
    if (name >= KT_FIRST_PARAMETER) continue;
    if (d->axes[name].extent % by->number || (spares_reused && is_reused_along(d, name))) continue;
    if (shuffles_along(d, name, by->number)) continue;
    const kt_expr *limit = d->axes[name].limit;
    if (limit) {
      if (d->axes[name].reduces && !kt_is(kt_remainder(d->pool, limit, by->number), 0)) continue;
      d->axes[name].limit = kt_parts_of(d->pool, limit, by->number);
    }
    d->axes[free_name] = d->axes[name];
    d->axes[free_name].extent = by->number, d->axes[free_name].limit = NULL;
    d->axes[name].extent /= by->number;
    kt_point point = {0};
    point.at[name] = kt_step(d->pool, variable_of(d, name), by->number, variable_of(d, free_name));
    substitute(d, &point);
    return true;
  }
  return false;
}

static bool merge(derivation *d, int outer, int inner) {
  derivation merged = *d;
  int64_t extent = d->axes[inner].extent;
  merged.axes[outer].extent *= extent;
  if (d->axes[outer].limit)
    merged.axes[outer].limit = kt_scale(d->pool, d->axes[outer].limit, extent);
  merged.axes[outer].is_window &= d->axes[inner].is_window;
  merged.axes[inner].extent = 1;
  kt_point point = {0};
  point.at[outer] = kt_quotient(d->pool, variable_of(&merged, outer), extent);
  point.at[inner] = kt_remainder(d->pool, variable_of(&merged, outer), extent);
  substitute(&merged, &point);
  kt_expr_list divisions = divisions_in(&merged, 0, PART_COUNT);
  for (int i = 0; i < divisions.count; i++) {
    if (kt_uses(divisions.items[i], outer)) return false;
  }
  *d = merged;
  return true;
}

static bool merge_one(derivation *d) {
  for (int outer = 0; outer < KT_MOST_AXES; outer++) {
    for (int inner = 0; inner < KT_MOST_AXES && d->axes[outer].extent > 1; inner++) {
      if (inner == outer || d->axes[inner].extent <= 1 || d->axes[inner].limit) continue;
      if (d->axes[inner].reduces == d->axes[outer].reduces && merge(d, outer, inner)) return true;
    }
  }
  return false;
}

/* The output stands as a load of the tensor after the workload's last. */
static const kt_expr *apply_layout(kt_pool *pool, const kt_expr *load, void *context) {
  const derivation *d = context;
  const kt_workload *workload = d->problem->workload;
  if (load->number == workload->count)
    return kt_port_index(pool, d->problem, workload->operand_count, load->operands);
  if (load->number < workload->operand_count) return kt_read_of_load(pool, d->problem, load);
  return kt_cast(pool, d->total, workload->tensors[load->number].dtype);
}

/* Of a stage that is appended to, only what is new is computed. */
static void take_limits(derivation *d, const kt_tensor *anchor, const kt_tensor *output,
                        kt_point *point) {
  for (int name = 0; name < KT_AXIS_NAMES; name++) {
    const kt_tensor *owner = name < KT_FIRST_REDUCTION ? output : anchor;
    if (owner && owner->extents[name]) d->axes[name].limit = kt_extent_along(d->pool, owner, name);
  }
  if (!output->appended_at) return;
  axis *grown = &d->axes[output->appended_axis];
  const kt_expr *first = kt_substitute(d->pool, output->appended_at, 0, NULL);
  const kt_expr *added = kt_sub(d->pool, grown->limit, first);
  *grown = (axis){.extent = added->most, .limit = added->op == KT_CONSTANT ? NULL : added};
  point->at[output->appended_axis] = kt_add(d->pool, first, variable_of(d, output->appended_axis));
}

/* A vector may reach past an axis's limit, where an index that comes from data is anything. */
static const kt_expr *check_within_limits(kt_pool *pool, const kt_expr *check, void *context) {
  const derivation *d = context;
  if (check->op != KT_CHECKED) return check;
  const kt_expr *index = check->operands[0], *exists = kt_bool(pool, true);
  for (int name = 0; name < KT_MOST_AXES; name++) {
    if (!d->axes[name].limit || !kt_uses(index, name)) continue;
    exists =
        kt_and(pool, exists, kt_binary(pool, KT_LESS, variable_of(d, name), d->axes[name].limit));
  }
  return kt_binary(pool, KT_CHECKED, kt_select(pool, exists, index, kt_int(pool, 0)),
                   check->operands[1]);
}

static void start(derivation *d) {
  const kt_workload *workload = d->problem->workload;
  const kt_tensor *anchor = kt_workload_anchor(workload), *output = kt_workload_output(workload);
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(d->pool, &output->shape, 0, axes);
  for (int i = 0; i < output->shape.rank; i++) d->axes[i].extent = output->shape.dims[i];
  d->parts[POSITION] = kt_load(d->pool, workload->count, output->dtype, output->shape.rank, axes);
  d->parts[RESULT] = output->value;
  if (anchor) {
    for (int i = 0; i < anchor->reduction.rank; i++) {
      d->axes[KT_FIRST_REDUCTION + i] =
          (axis){.extent = anchor->reduction.dims[i],
                 .reduces = true,
                 .is_window = kt_window_axis(d->arena, anchor, i) >= 0};
    }
    d->total = kt_make(d->pool, &(kt_expr){.op = KT_LOCAL, .type = kt_value_type(anchor->dtype)});
    d->parts[TERM] = anchor->value;
    d->parts[GUARD] = anchor->guard ? anchor->guard : kt_bool(d->pool, true);
    if (anchor == output) d->parts[RESULT] = d->total;
  }
  kt_point point = {0};
  const kt_slice *slice = d->problem->slices ? &d->problem->slices[workload->operand_count] : NULL;
  if (slice && slice->extent) {
    d->axes[slice->axis].extent = slice->extent;
    const kt_expr *first = kt_slice_parameter(d->pool, d->problem, workload->operand_count);
    point.at[slice->axis] = kt_step(d->pool, first, slice->step, variable_of(d, slice->axis));
  }
  take_limits(d, anchor, output, &point);
  substitute(d, &point);
  for (int i = 0; i < PART_COUNT && workload->has_sizes; i++)
    d->parts[i] = kt_rewrite(d->pool, d->parts[i], KT_CHECKED, check_within_limits, d);
}

typedef struct ranked_axis {
  int name;
  int group; /* spatial, outer reduction, window, last reduction */
  int64_t stride;
} ranked_axis;

static int compare_axes(const void *left, const void *right) {
  const ranked_axis *a = left, *b = right;
  if (a->group != b->group) return a->group - b->group;
  if (a->stride != b->stride) return a->stride > b->stride ? -1 : 1;
  return a->name - b->name;
}

static const kt_expr *first_input_index(const derivation *d) {
  kt_expr_list reads = kt_reads_of(d->arena, d->parts[TERM]);
  for (int i = 0; i < reads.count; i++) {
    const kt_tensor *source = &d->problem->workload->tensors[reads.items[i]->number];
    if (source->role != KT_WEIGHT) return reads.items[i]->operands[0];
  }
  return kt_int(d->pool, 0);
}

static void sort_axes(derivation *d, kt_nest *nest) {
  ranked_axis ranked[KT_MOST_AXES];
  const kt_expr *input = first_input_index(d);
  for (int name = 0; name < KT_MOST_AXES; name++) {
    const axis *a = &d->axes[name];
    if (is_free(a)) continue;
    int64_t stride = kt_first_stride(d->arena, a->reduces ? input : d->parts[POSITION], name);
    ranked[nest->axis_count++] =
        (ranked_axis){.name = name, .group = a->reduces + a->is_window, .stride = llabs(stride)};
    nest->spatial_count += !a->reduces;
  }
  qsort(ranked, (size_t)nest->axis_count, sizeof *ranked, compare_axes);
  int last = nest->axis_count - 1;
  while (last >= 0 && ranked[last].group > 1) last--;
  if (last >= nest->spatial_count) ranked[last].group = 3;
  qsort(ranked, (size_t)nest->axis_count, sizeof *ranked, compare_axes);

  kt_point point = {0};
  for (int i = 0; i < nest->axis_count; i++) {
    const axis *a = &d->axes[ranked[i].name];
    nest->bounds[i] = a->extent, nest->limits[i] = a->limit, nest->is_window[i] = a->is_window;
    nest->extents[i] =
        a->limit ? kt_bounded(kt_value_at(a->limit, d->problem->sizes), 1, a->extent) : a->extent;
    point.at[ranked[i].name] = kt_variable(d->pool, i, 0, a->extent - 1);
  }
  substitute(d, &point);
}

/* A sum or a product that is cut to 32 bits in the end may be cut all along. */
static kt_dtype accumulator_of(const kt_tensor *anchor) {
  bool compares = anchor->reducer == KT_REDUCE_MAX || anchor->reducer == KT_REDUCE_MIN;
  bool is_wide = anchor->value->least < INT32_MIN || anchor->value->most > INT32_MAX;
  return compares && is_wide ? KT_INT64 : kt_traits_of(anchor->dtype)->accumulator;
}

static bool is_real(const kt_expr *e, float value) {
  return e->op == KT_CONSTANT && e->type == KT_FLOAT32 && e->real == value;
}

/* Activations in the forms that cost least. */
static const kt_expr *simplify_activation(kt_pool *pool, const kt_expr *e, void *context) {
  (void)context;
  const kt_expr *const *x = e->operands;
  if (e->op == KT_ERF && x[0]->op == KT_DIV && x[0]->operands[1]->op == KT_CONSTANT &&
      isnormal(1 / x[0]->operands[1]->real)) {
    return kt_unary(pool, KT_ERF,
                    kt_mul(pool, x[0]->operands[0], kt_float(pool, 1 / x[0]->operands[1]->real)));
  }
  for (int side = 0; e->op == KT_DIV && x[1]->op == KT_ADD && side < 2; side++) {
    const kt_expr *decay = x[1]->operands[side];
    if (decay->op != KT_EXP || decay->operands[0]->op != KT_NEG ||
        !is_real(x[1]->operands[!side], 1))
      continue;
    if (is_real(x[0], 1)) return kt_unary(pool, KT_LOGISTIC, decay->operands[0]->operands[0]);
  }
  for (int side = 0; e->op == KT_MUL && side < 2; side++) {
    if (x[side]->op == KT_LOGISTIC && x[side]->operands[0] == x[!side])
      return kt_unary(pool, KT_SILU, x[!side]);
  }
  return e;
}

const kt_nest *kt_nest_derive(kt_arena *arena, const kt_problem *problem) {
  kt_nest *nest = KT_NEW(arena, kt_nest, 1);
  *nest = (kt_nest){.problem = *problem, .output = problem->workload->operand_count};
  if (problem->workload->member_count) return nest;
  kt_arena *scratch = kt_arena_child(arena);
  derivation d = {.arena = scratch, .pool = kt_pool_create(scratch), .problem = problem};
  start(&d);
  while (split_one(&d, 0, PART_COUNT, false)) continue;
  for (int i = 0; i < PART_COUNT; i++) {
    d.parts[i] = kt_rewrite(d.pool, d.parts[i], KT_LOAD, apply_layout, &d);
  }
  while (split_one(&d, TERM, RESULT, false) || split_one(&d, RESULT, PART_COUNT, true)) continue;
  while (merge_one(&d)) continue;

  for (int i = 0; i < PART_COUNT; i++) {
    d.parts[i] = kt_rewrite(d.pool, d.parts[i], KT_ERF, simplify_activation, NULL);
    if (problem->target->device.backend != KT_CPU) continue;
    d.parts[i] = kt_rewrite(d.pool, d.parts[i], KT_DIV, simplify_activation, NULL);
    d.parts[i] = kt_rewrite(d.pool, d.parts[i], KT_MUL, simplify_activation, NULL);
  }
  sort_axes(&d, nest);
  d.pool = kt_pool_create(arena);
  substitute(&d, &(kt_point){0});
  for (int i = 0; i < nest->axis_count; i++)
    nest->limits[i] = kt_substitute(d.pool, nest->limits[i], 0, NULL);
  nest->term = d.parts[TERM], nest->guard = d.parts[GUARD];
  nest->result = d.parts[RESULT], nest->position = d.parts[POSITION];
  const kt_tensor *anchor = kt_workload_anchor(problem->workload);
  if (anchor) {
    nest->reducer = anchor->reducer;
    nest->accumulator = accumulator_of(anchor);
    nest->identity = kt_reducer_identity(d.pool, anchor->reducer, anchor->dtype);
    nest->total = kt_make(d.pool, d.total);
  }
  kt_arena_destroy(scratch);
  return nest;
}
