/* Shapes, stages and the whole-tensor steps that operators share. */
#include "compiler/ops/stage.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/found_sizes.h"
#include "compiler/ops/quantized.h"
#include "ir/rewrite.h"

enum { MOST_TENSORS = 1000000 };

void kt_check_shape(kt_node *node, const kt_shape *shape) {
  kt_shape bounds = *shape;
  for (int i = 0; i < shape->rank; i++) {
    if (kt_is_ranged(shape->dims[i])) bounds.dims[i] = kt_size_of(node, shape->dims[i])->most;
  }
  if (kt_shape_is_valid(&bounds)) return;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] >= 0) continue;
    kt_invalid(node, "the shape %s has a negative extent", kt_shape_words(node, shape));
  }
  kt_unsupported(node, "the shape %s is past the limit of %" PRId64 " elements",
                 kt_shape_words(node, shape), KT_MAX_ELEMENTS);
}

void kt_append_axis(kt_node *node, kt_shape *shape, int64_t extent) {
  if (shape->rank == KT_MAX_RANK) {
    kt_unsupported(node, "it needs a tensor past the limit of %d axes", KT_MAX_RANK);
  }
  shape->dims[shape->rank++] = extent;
}

kt_shape kt_shape_from(kt_node *node, kt_size_list dims) {
  kt_shape shape = {0};
  for (int i = 0; i < dims.count; i++)
    kt_append_axis(node, &shape, kt_extent_from(node, dims.items[i]));
  kt_check_shape(node, &shape);
  return shape;
}

kt_shape kt_shape_part(const kt_shape *shape, int first, int end) {
  kt_shape part = {0};
  for (int i = first; i < end; i++) part.dims[part.rank++] = shape->dims[i];
  return part;
}

kt_shape kt_join_shapes(kt_node *node, kt_shape a, kt_shape b) {
  for (int i = 0; i < b.rank; i++) kt_append_axis(node, &a, b.dims[i]);
  return a;
}

static _Noreturn void refuse_broadcast(kt_node *node, const kt_shape *a, const kt_shape *b) {
  kt_invalid(node, "the shape %s does not broadcast to %s; check the input shapes",
             kt_shape_words(node, a), kt_shape_words(node, b));
}

/* A range that the user gave must equal the other extent. One that the run finds is nobody's
 * promise, and so broadcasts whenever it is 1. */
static bool may_broadcast_in_a_run(kt_node *node, int64_t extent, int64_t other) {
  const kt_expr *size = kt_size_of(node, extent);
  return extent != other && size->least <= 1 && size->most >= 1 &&
         (kt_is_found(node, size) || kt_is_found(node, kt_size_of(node, other)));
}

/* `other` where `size` is 1, and `size` elsewhere. */
static const kt_expr *unless_one(kt_pool *pool, const kt_expr *size, const kt_expr *other) {
  return kt_select(pool, kt_binary(pool, KT_EQUAL, size, kt_int(pool, 1)), other, size);
}

/* Adds the sizes that `size` is the broadcast of to a set, which is kept in the pool's order. */
static void add_broadcast_sizes(kt_node *node, const kt_expr *size, kt_expr_list *set) {
  if (size->op == KT_SELECT &&
      size == unless_one(node->pool, size->operands[2], size->operands[1])) {
    add_broadcast_sizes(node, size->operands[1], set);
    size = size->operands[2];
  }
  for (int i = 0; i < set->count; i++) {
    if (set->items[i] == size) return;
  }
  KT_PUSH(node->scratch, *set, size);
  for (int at = set->count - 1; at > 0 && set->items[at - 1]->id > size->id; at--)
    set->items[at] = set->items[at - 1], set->items[at - 1] = size;
}

/* In one form for each set of sizes, so that a chain of operators does not lengthen it. */
static int64_t broadcast_in_a_run(kt_node *node, int64_t a, int64_t b) {
  kt_expr_list set = {0};
  add_broadcast_sizes(node, kt_size_of(node, a), &set);
  add_broadcast_sizes(node, kt_size_of(node, b), &set);
  const kt_expr *size = set.items[0];
  for (int i = 1; i < set.count; i++) size = unless_one(node->pool, set.items[i], size);
  return kt_extent_from(node, size);
}

bool kt_broadcast_extents(kt_node *node, int64_t *extent, int64_t other) {
  if (*extent == 1) *extent = other;
  if (other == 1) return true;
  bool yields = may_broadcast_in_a_run(node, *extent, other),
       other_yields = may_broadcast_in_a_run(node, other, *extent);
  if (yields) *extent = other_yields ? broadcast_in_a_run(node, *extent, other) : other;
  if (yields || other_yields) return true;
  if (!kt_match_extents(node, *extent, other)) return false;
  if (!kt_is_ranged(other)) *extent = other;
  return true;
}

kt_shape kt_broadcast_shapes(kt_node *node, const kt_shape *a, const kt_shape *b) {
  const kt_shape *shorter = a->rank < b->rank ? a : b;
  kt_shape shape = shorter == a ? *b : *a;
  for (int i = 0; i < shorter->rank; i++) {
    if (!kt_broadcast_extents(node, &shape.dims[shape.rank - shorter->rank + i], shorter->dims[i]))
      refuse_broadcast(node, b, a);
  }
  return shape;
}

int64_t kt_extent_of(kt_node *node, const kt_shape *shape, kt_axis_set axes) {
  return kt_extent_from(node, kt_count_of(node, shape, axes));
}

static kt_indices axes_from(kt_node *node, const kt_shape *shape, int first_name) {
  kt_indices axes = {0};
  kt_check_shape(node, shape);
  kt_shape bounds = kt_bounds_of(shape);
  kt_axes_of(node->pool, &bounds, first_name, axes.at);
  return axes;
}

kt_indices kt_axes(kt_node *node, const kt_shape *shape) {
  return axes_from(node, shape, 0);
}

kt_indices kt_reduction_axes(kt_node *node, const kt_shape *shape) {
  return axes_from(node, shape, KT_FIRST_REDUCTION);
}

const kt_expr *kt_at(kt_node *node, const kt_node_value *x, kt_indices i) {
  return kt_load(node->pool, x->tensor, x->dtype, x->shape.rank, i.at);
}

static void spend_folding(kt_node *node, double steps) {
  kt_assembly *builder = node->builder;
  if (steps > (double)(builder->folding_limit - builder->folding_steps)) {
    kt_unsupported(node,
                   "computing the model's constants is past the limit of %" PRId64
                   " steps; store the large ones as initializers",
                   builder->folding_limit);
  }
  builder->folding_steps += (int64_t)steps;
}

/* Whether `x` is a constant that is the same all along `axis`, as what ConstantOfShape or Expand
 * made is. A vector does not count: a layer's workload must not depend on its bias's values. */
static bool repeats_along(kt_node *node, const kt_node_value *x, int axis) {
  enum { BYTES_IN_A_STEP = 64 };
  int64_t extent = x->shape.dims[axis], elements = kt_most_elements(&x->shape);
  if (!x->data || elements <= extent) return false;
  size_t bytes = kt_tensor_bytes(x->dtype, &x->shape), run = kt_dtype_size(x->dtype);
  for (int inner = axis + 1; inner < x->shape.rank; inner++) run *= (size_t)x->shape.dims[inner];
  size_t block = run * (size_t)extent, done = 0;
  const char *data = x->data;
  while (done < bytes && memcmp(data + done, data + done + run, block - run) == 0) done += block;
  spend_folding(node, (double)done / BYTES_IN_A_STEP);
  return done == bytes;
}

const kt_expr *kt_broadcast_index(kt_node *node, int64_t extent, int64_t whole,
                                  const kt_expr *index) {
  kt_pool *pool = node->pool;
  if (extent == 1) return kt_int(pool, 0);
  if (!may_broadcast_in_a_run(node, extent, whole))
    return kt_match_extents(node, whole, extent) ? index : NULL;
  const kt_expr *stretched = unless_one(pool, kt_size_of(node, extent), kt_size_of(node, whole));
  if (!kt_match_extents(node, whole, kt_extent_from(node, stretched))) return NULL;
  return kt_binary(pool, KT_MAX, kt_clamp_index(node, index, extent), kt_int(pool, 0));
}

kt_indices kt_broadcast_indices(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                                kt_indices i) {
  kt_indices source = {0};
  for (int axis = 0, outer = shape->rank - x->shape.rank; axis < x->shape.rank; axis++) {
    if (outer >= 0)
      source.at[axis] = kt_broadcast_index(node, x->shape.dims[axis], shape->dims[outer + axis],
                                           i.at[outer + axis]);
    if (!source.at[axis]) refuse_broadcast(node, &x->shape, shape);
  }
  return source;
}

const kt_expr *kt_broadcast_at(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                               kt_indices i) {
  kt_indices source = kt_broadcast_indices(node, x, shape, i);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (x->shape.dims[axis] != 1 && repeats_along(node, x, axis))
      source.at[axis] = kt_int(node->pool, 0);
  }
  /* A formula can then choose a cheaper form, as for x ^ 2. */
  if (x->data && kt_most_elements(&x->shape) == 1 && !node->is_double && x->dtype != KT_FLOAT64)
    return kt_element_literal(node->pool, x->dtype, x->data, 0);
  return kt_at(node, x, source);
}

const kt_expr *kt_literal_like(kt_pool *pool, const kt_expr *like, float value) {
  return kt_cast(pool, kt_float(pool, value), like->type);
}

const kt_expr *kt_clamp(kt_pool *pool, const kt_expr *index, int64_t least, int64_t most) {
  const kt_expr *raised = kt_binary(pool, KT_MAX, index, kt_int(pool, least));
  return kt_binary(pool, KT_MIN, raised, kt_int(pool, most));
}

const kt_expr *kt_clamp_index(kt_node *node, const kt_expr *index, int64_t extent) {
  const kt_expr *raised = kt_binary(node->pool, KT_MAX, index, kt_int(node->pool, 0));
  return kt_binary(node->pool, KT_MIN, raised, kt_offset(node->pool, kt_size_of(node, extent), -1));
}

const kt_expr *kt_checked_index(kt_node *node, const kt_expr *index, int64_t extent) {
  const kt_expr *size = kt_size_of(node, extent), *from_end = kt_add(node->pool, index, size);
  index = kt_select(node->pool, kt_within_extent(node, from_end, extent), from_end, index);
  return kt_binary(node->pool, KT_CHECKED, index, size);
}

const kt_expr *kt_look_up_index(kt_node *node, const kt_node_value *table, kt_indices i,
                                int64_t extent) {
  kt_pool *pool = node->pool;
  const int32_t *entries = table->data;
  int64_t count = kt_most_elements(&table->shape), run = 1;
  if (count == 0) return kt_int(pool, 0);
  while (run < count && entries[run] == entries[0]) run++;
  int64_t step = run < count ? entries[run] - entries[0] : 0;
  for (int64_t k = 0; k < count; k++) {
    if (entries[k] == entries[0] + k / run * step) continue;
    return kt_clamp(pool, kt_at(node, table, i), 0, kt_bound_of(extent) - 1);
  }
  const kt_expr *k = kt_flatten(pool, table->shape.rank, table->shape.dims, i.at);
  return kt_step(pool, kt_quotient(pool, k, run), step, kt_int(pool, entries[0]));
}

const kt_expr *kt_truncated_quotient(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  const kt_expr *zero = kt_int(pool, 0), *floored = kt_binary(pool, KT_DIV, a, b);
  const kt_expr *exact = kt_binary(pool, KT_EQUAL, kt_binary(pool, KT_MOD, a, b), zero);
  const kt_expr *is_right =
      kt_binary(pool, KT_OR, exact, kt_binary(pool, KT_LESS_EQUAL, zero, floored));
  return kt_select(pool, is_right, floored, kt_offset(pool, floored, 1));
}

const kt_expr *kt_plus_real(kt_pool *pool, const kt_expr *x, float term) {
  return kt_add(pool, x, kt_float(pool, term));
}

const kt_expr *kt_times_real(kt_pool *pool, const kt_expr *x, float factor) {
  return kt_mul(pool, x, kt_float(pool, factor));
}

/* Whether the graph can compute the stage at once. */
static bool folds(kt_node *node, const kt_tensor *stage) {
  if (kt_most_elements(&stage->reduction) == 0 || (stage->guard && kt_is(stage->guard, false))) {
    return true;
  }
  if (kt_has_sizes(stage)) return false;
  kt_expr_list loads = {0};
  kt_collect(node->scratch, stage->value, KT_LOAD, &loads);
  kt_collect(node->scratch, stage->guard, KT_LOAD, &loads);
  const kt_tensor *tensors = node->builder->graph->tensors.items;
  for (int i = 0; i < loads.count; i++) {
    const kt_expr *load = loads.items[i];
    const kt_tensor *source = &tensors[load->number];
    bool needed = source->role != KT_WEIGHT;
    for (int axis = 0; axis < load->count; axis++) {
      const kt_expr *index = load->operands[axis];
      needed &= index->most >= 0 && kt_greater(index->least, 0) < source->shape.dims[axis];
    }
    if (needed) return false;
  }
  return true;
}

/* Past its extents a stage may compute anything from anything, but must not fail. */
static const kt_expr *check_within_extents(kt_pool *pool, const kt_expr *check, void *context) {
  const kt_tensor *stage = context;
  if (check->op != KT_CHECKED) return check;
  const kt_expr *axes[KT_MAX_RANK], *counts = kt_bool(pool, true);
  kt_axes_of(pool, &stage->shape, 0, axes);
  for (int i = 0; i < stage->shape.rank; i++) {
    if (stage->extents[i] && kt_uses(check, i))
      counts = kt_and(pool, counts, kt_binary(pool, KT_LESS, axes[i], stage->extents[i]));
  }
  const kt_expr *index = kt_select(pool, counts, check->operands[0], kt_int(pool, 0));
  return kt_binary(pool, KT_CHECKED, index, check->operands[1]);
}

static const kt_node_value *add_stage(kt_node *node, const kt_tensor *given, bool may_enlarge) {
  kt_graph *graph = node->builder->graph;
  kt_tensor parted = *given, *stage = &parted;
  kt_check_shape(node, &stage->shape);
  kt_check_shape(node, &stage->reduction);
  kt_part_extents(node, stage);
  if (node->is_double && stage->dtype == KT_FLOAT32) stage->dtype = KT_FLOAT64;
  if (!kt_shape_equal(&stage->shape, &given->shape))
    stage->value = kt_rewrite(node->pool, stage->value, KT_CHECKED, check_within_extents, stage);
  if (graph->tensors.count >= MOST_TENSORS) {
    kt_unsupported(node, "the model is past the limit of %d tensors; split it", MOST_TENSORS);
  }
  if (folds(node, stage) && (may_enlarge || !kt_would_enlarge(node->scratch, graph, stage))) {
    double size = (double)stage->value->size + (stage->guard ? stage->guard->size : 0);
    double each = size * (double)kt_most_elements(&stage->reduction);
    spend_folding(node, (double)kt_most_elements(&stage->shape) *
                            (each + (double)kt_dtype_size(stage->dtype)));
  }
  int position;
  kt_insist(node, kt_graph_add_stage(graph, stage, node->origin, may_enlarge, &position));
  return kt_node_value_of(graph, position);
}

const kt_node_value *kt_tabulate(kt_node *node, const kt_tensor *stage) {
  const kt_node_value *table = add_stage(node, stage, true);
  node->builder->graph->tensors.items[table->tensor].is_opaque = table->data;
  return table;
}

kt_tensor kt_stage_of(const kt_node *node, int64_t tensor) {
  return node->builder->graph->tensors.items[tensor];
}

const kt_node_value *kt_restate(kt_node *node, int64_t original, const kt_tensor *stage) {
  kt_graph *graph = node->builder->graph;
  const kt_node_value *made = add_stage(node, stage, false);
  kt_graph_credit(graph, made->tensor, graph->node_sets.items[original]);
  return made;
}

/* The type of what is worked out from elements of `dtype`. Integers keep theirs, and wrap. */
static kt_dtype working_type(kt_dtype dtype) {
  return kt_is_float(dtype) ? kt_traits_of(dtype)->accumulator : dtype;
}

const kt_node_value *kt_compute(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                const kt_expr *element) {
  return add_stage(
      node, &(kt_tensor){.role = KT_STAGE, .dtype = dtype, .shape = *shape, .value = element},
      false);
}

const kt_node_value *kt_reduce(kt_node *node, kt_reducer reducer, kt_dtype dtype,
                               const kt_shape *shape, const kt_shape *reduction,
                               const kt_expr *term, const kt_expr *guard) {
  kt_tensor stage = {.role = KT_STAGE,
                     .dtype = working_type(dtype),
                     .shape = *shape,
                     .data = NULL,
                     .reducer = reducer,
                     .reduction = *reduction,
                     .value = term,
                     .guard = guard};
  return add_stage(node, &stage, false);
}

const kt_node_value *kt_view(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                             kt_indices source) {
  const kt_expr *element = kt_at(node, x, source);
  if (kt_shape_equal(shape, &x->shape) && element == kt_at(node, x, kt_axes(node, shape))) return x;
  return kt_compute(node, x->dtype, shape, element);
}

const kt_node_value *kt_add_weight(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                   const void *data) {
  kt_graph *graph = node->builder->graph;
  kt_tensor weight = {.role = KT_WEIGHT, .dtype = dtype, .shape = *shape, .data = data};
  return kt_node_value_of(graph, kt_graph_add(graph, &weight, node->origin));
}

const kt_node_value *kt_as_operand(kt_node *node, const kt_node_value *x, const kt_shape *shape) {
  if (!x->data) return kt_reshape(node, x, shape);
  x = kt_add_weight(node, x->dtype, shape, x->data);
  node->builder->graph->tensors.items[x->tensor].is_opaque = true;
  return x;
}

const kt_node_value *kt_new_constant(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                     void **elements) {
  kt_check_shape(node, shape);
  kt_need_fixed(node, shape, ~0U);
  size_t bytes = kt_tensor_bytes(dtype, shape);
  spend_folding(node, 2 * (double)bytes);
  *elements = kt_allocate(node->builder->graph->arena, bytes, 1);
  return kt_add_weight(node, dtype, shape, *elements);
}

const kt_node_value *kt_scalar(kt_node *node, double value) {
  void *element;
  const kt_node_value *scalar = kt_real_table(node, &(kt_shape){0}, &element);
  kt_set_real(node, element, 0, value);
  return scalar;
}

const kt_node_value *kt_stored_as(kt_node *node, const kt_node_value *x, kt_dtype dtype) {
  if (x->is_sequence || x->dtype != KT_FLOAT32 || dtype == KT_FLOAT32) return x;
  /* Arithmetic takes the type itself, so that the passes find the stages of a float32 model. */
  const kt_tensor *made = &node->builder->graph->tensors.items[x->tensor];
  bool is_arithmetic = made->role == KT_STAGE && !made->reducer && made->value->op != KT_LOAD;
  const kt_expr *element = is_arithmetic ? made->value : kt_at(node, x, kt_axes(node, &x->shape));
  kt_node_value stored = *kt_compute(node, dtype, &x->shape, element);
  stored.nans = x->nans;
  return kt_duplicate(node->builder->graph->arena, &stored, sizeof stored);
}

const kt_node_value *kt_map_elements(kt_node *node, kt_formula *formula, int count,
                                     const kt_node_value *const *inputs) {
  enum { OPTIONAL_INPUTS = 2 };
  kt_shape shape = {0};
  for (int k = 0; k < count; k++) {
    if (inputs[k]) shape = kt_broadcast_shapes(node, &shape, &inputs[k]->shape);
  }
  kt_indices i = kt_axes(node, &shape);
  const kt_expr **x = KT_NEW(node->scratch, const kt_expr *, count + OPTIONAL_INPUTS);
  for (int k = 0; k < count; k++) {
    if (inputs[k]) x[k] = kt_broadcast_at(node, inputs[k], &shape, i);
  }
  const kt_expr *element = formula(node, x);
  if (element == x[0] && kt_shape_equal(&shape, &inputs[0]->shape)) return inputs[0];

  /* Integers keep the width of the first input that has one. */
  kt_dtype dtype = element->type;
  for (int k = count - 1; k >= 0; k--) {
    if (x[k] && x[k]->type == element->type) dtype = working_type(inputs[k]->dtype);
  }
  return kt_compute(node, dtype, &shape, element);
}

const kt_node_value *kt_apply(kt_node *node, kt_op op, const kt_node_value *x) {
  const kt_expr *element = kt_at(node, x, kt_axes(node, &x->shape));
  return kt_compute(node, working_type(x->dtype), &x->shape, kt_unary(node->pool, op, element));
}

const kt_node_value *kt_combine(kt_node *node, kt_op op, const kt_node_value *a,
                                const kt_node_value *b) {
  kt_shape shape = kt_broadcast_shapes(node, &a->shape, &b->shape);
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *left = kt_broadcast_at(node, a, &shape, i);
  const kt_expr *right = kt_broadcast_at(node, b, &shape, i);
  return kt_compute(node, working_type(a->dtype), &shape, kt_binary(node->pool, op, left, right));
}

const kt_node_value *kt_times(kt_node *node, const kt_node_value *x, double factor) {
  return factor == 1 ? x : kt_combine(node, KT_MUL, x, kt_scalar(node, factor));
}

const kt_node_value *kt_convert(kt_node *node, const kt_node_value *x, kt_dtype dtype) {
  if (x->dtype == dtype) return x;
  if ((x->dtype == KT_FLOAT64 && dtype == KT_FLOAT16) ||
      (x->dtype == KT_FLOAT16 && dtype == KT_FLOAT64))
    x = kt_convert(node, x, KT_FLOAT32);
  const kt_expr *element = kt_at(node, x, kt_axes(node, &x->shape));
  /* A fused kernel holds finer values than a narrow float, which could cut to another integer. */
  if (kt_is_float(x->dtype) && !kt_is_float(dtype))
    element = kt_cast(node->pool, element, x->dtype);
  return kt_compute(node, dtype, &x->shape, kt_cast(node->pool, element, dtype));
}

const kt_node_value *kt_per_channel(kt_node *node, kt_op op, const kt_node_value *x,
                                    const kt_node_value *operand) {
  if (!operand) return x;
  kt_need_shape(node, "a per-channel input", operand,
                &(kt_shape){.rank = 1, .dims = {x->shape.dims[1]}});
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *channel = kt_at(node, operand, (kt_indices){.at = {i.at[1]}});
  return kt_compute(node, working_type(x->dtype), &x->shape,
                    kt_binary(node->pool, op, kt_at(node, x, i), channel));
}

const kt_node_value *kt_join_in_groups(kt_node *node, kt_joiner *join, int most, int count,
                                       const kt_node_value *const *parts) {
  if (count == 1) return parts[0];
  int groups = (int)kt_ceil_quotient(count, most);
  const kt_node_value **joined = KT_NEW(node->scratch, const kt_node_value *, groups);
  for (int group = 0, first = 0; group < groups; group++, first += most) {
    int size = (int)kt_lesser(most, count - first);
    joined[group] = size == 1 ? parts[first] : join(node, size, parts + first);
  }
  return kt_join_in_groups(node, join, most, groups, joined);
}

kt_sweep kt_sweep_over(kt_node *node, const kt_shape *shape, kt_axis_set axes, bool keep) {
  kt_sweep sweep = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    bool reduced = axes >> axis & 1;
    kt_shape *owner = reduced ? &sweep.swept : &sweep.kept;
    int name = (reduced ? KT_FIRST_REDUCTION : 0) + owner->rank;
    sweep.source.at[axis] = kt_variable(node->pool, name, 0, kt_bound_of(shape->dims[axis]) - 1);
    kt_append_axis(node, owner, shape->dims[axis]);
    if (reduced && keep) kt_append_axis(node, &sweep.kept, 1);
  }
  return sweep;
}

const kt_node_value *kt_reduce_axes(kt_node *node, kt_reducer reducer, const kt_node_value *x,
                                    kt_axis_set axes, bool keep) {
  if (!axes) return x;
  kt_sweep sweep = kt_sweep_over(node, &x->shape, axes, keep);
  return kt_reduce_tensor(node, reducer, x, sweep.source, &sweep.kept, &sweep.swept, NULL);
}

const kt_node_value *kt_sum_squares(kt_node *node, const kt_node_value *x, kt_axis_set axes,
                                    bool keep) {
  return kt_reduce_axes(node, KT_REDUCE_SUM, kt_combine(node, KT_MUL, x, x), axes, keep);
}

const kt_node_value *kt_mean(kt_node *node, const kt_node_value *x, kt_axis_set axes, bool keep) {
  const kt_node_value *sum = kt_reduce_axes(node, KT_REDUCE_SUM, x, axes, keep);
  const kt_expr *count = kt_count_of(node, &x->shape, axes);
  if (node->is_double) {
    return kt_combine(
        node, KT_DIV, sum,
        kt_convert(node, kt_compute(node, KT_INT64, &(kt_shape){0}, count), KT_FLOAT64));
  }
  if (count->op == KT_CONSTANT) return kt_times(node, sum, 1 / (float)count->number);
  const kt_expr *share = kt_binary(node->pool, KT_DIV, kt_float(node->pool, 1),
                                   kt_cast(node->pool, count, KT_FLOAT32));
  return kt_compute(node, KT_FLOAT32, &sum->shape,
                    kt_mul(node->pool, kt_at(node, sum, kt_axes(node, &sum->shape)), share));
}
