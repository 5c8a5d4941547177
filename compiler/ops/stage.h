/* What operators are written with: stages over index expressions, and whole-tensor steps made of
 * them. Each refuses, through the node, whatever is past the limits. */
#ifndef KT_COMPILER_OPS_STAGE_H
#define KT_COMPILER_OPS_STAGE_H

#include "compiler/ops/extents.h"
#include "compiler/ops/operators.h"

typedef struct kt_indices {
  const kt_expr *at[KT_MAX_RANK];
} kt_indices;

/* Shapes. */
void kt_check_shape(kt_node *node, const kt_shape *shape);
void kt_append_axis(kt_node *node, kt_shape *shape, int64_t extent);
kt_shape kt_shape_from(kt_node *node, kt_size_list dims);
kt_shape kt_shape_part(const kt_shape *shape, int first, int end);
kt_shape kt_join_shapes(kt_node *node, kt_shape a, kt_shape b);
kt_shape kt_broadcast_shapes(kt_node *node, const kt_shape *a, const kt_shape *b);

/* The same for one axis: makes `extent` the result's. False if the two cannot broadcast. */
bool kt_broadcast_extents(kt_node *node, int64_t *extent, int64_t other);

/* The product of the extents of `axes`. */
int64_t kt_extent_of(kt_node *node, const kt_shape *shape, kt_axis_set axes);

/* The variables of a stage of this shape, and of a reduction over it. */
kt_indices kt_axes(kt_node *node, const kt_shape *shape);
kt_indices kt_reduction_axes(kt_node *node, const kt_shape *shape);

const kt_expr *kt_at(kt_node *node, const kt_node_value *x, kt_indices i);

/* The element of `x` that broadcasts to point `i` of `shape`; refuses an `x` that does not. */
const kt_expr *kt_broadcast_at(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                               kt_indices i);

/* Where that element is. */
kt_indices kt_broadcast_indices(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                                kt_indices i);

/* The same along one axis, of `extent`, for `index` of `whole`. NULL if it cannot broadcast. */
const kt_expr *kt_broadcast_index(kt_node *node, int64_t extent, int64_t whole,
                                  const kt_expr *index);

/* `value` as a literal of the type of `like`. */
const kt_expr *kt_literal_like(kt_pool *pool, const kt_expr *like, float value);

const kt_expr *kt_clamp(kt_pool *pool, const kt_expr *index, int64_t least, int64_t most);

/* The same, between 0 and the last index of `extent`. */
const kt_expr *kt_clamp_index(kt_node *node, const kt_expr *index, int64_t extent);

/* An index from the data, which may count from the end. The run fails if it is out of range. */
const kt_expr *kt_checked_index(kt_node *node, const kt_expr *index, int64_t extent);

/* Element `i` of `table`, an int32 constant of indices into an axis of `extent`. Entries that are
 * evenly spaced, each repeated equally often, become arithmetic on `i`. */
const kt_expr *kt_look_up_index(kt_node *node, const kt_node_value *table, kt_indices i,
                                int64_t extent);

/* Integer division that rounds towards zero, as C's does. */
const kt_expr *kt_truncated_quotient(kt_pool *pool, const kt_expr *a, const kt_expr *b);

/* Shorthands, on floats and with a literal. */
const kt_expr *kt_plus_real(kt_pool *pool, const kt_expr *x, float term);
const kt_expr *kt_times_real(kt_pool *pool, const kt_expr *x, float factor);

/* Stages. `guard` may be NULL. A reduction of floats is float32, whatever `dtype` says. */
const kt_node_value *kt_compute(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                const kt_expr *element);
const kt_node_value *kt_reduce(kt_node *node, kt_reducer reducer, kt_dtype dtype,
                               const kt_shape *shape, const kt_shape *reduction,
                               const kt_expr *term, const kt_expr *guard);

/* Adds any stage. If it loads only weights it becomes an opaque one, however large. */
const kt_node_value *kt_tabulate(kt_node *node, const kt_tensor *stage);

/* A copy of the graph's entry for a tensor. */
kt_tensor kt_stage_of(const kt_node *node, int64_t tensor);

/* Adds a stage that does the work of the earlier tensor `original` in another way. */
const kt_node_value *kt_restate(kt_node *node, int64_t original, const kt_tensor *stage);

/* `x` in a shape of as many elements, and opaque if it is a constant. */
const kt_node_value *kt_as_operand(kt_node *node, const kt_node_value *x, const kt_shape *shape);

/* A stage of one load, or `x` itself if that would copy it. */
const kt_node_value *kt_view(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                             kt_indices source);

/* A constant of `data`, which must live as long as the graph. */
const kt_node_value *kt_add_weight(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                   const void *data);

/* A constant of zeros, for the caller to fill through `*elements`. */
const kt_node_value *kt_new_constant(kt_node *node, kt_dtype dtype, const kt_shape *shape,
                                     void **elements);
const kt_node_value *kt_scalar(kt_node *node, double value);

/* The float32 tensor `x` kept as the float type `dtype`; any other tensor as it is. Unlike a
 * conversion, this rounds only if the result is ever stored. */
const kt_node_value *kt_stored_as(kt_node *node, const kt_node_value *x, kt_dtype dtype);

/* Whole tensors. Operands broadcast, and arithmetic on floats gives float32. */
const kt_node_value *kt_map_elements(kt_node *node, kt_formula *formula, int count,
                                     const kt_node_value *const *inputs);
const kt_node_value *kt_apply(kt_node *node, kt_op op, const kt_node_value *x);
const kt_node_value *kt_combine(kt_node *node, kt_op op, const kt_node_value *a,
                                const kt_node_value *b);
const kt_node_value *kt_times(kt_node *node, const kt_node_value *x, double factor);
const kt_node_value *kt_convert(kt_node *node, const kt_node_value *x, kt_dtype dtype);
const kt_node_value *kt_reshape(kt_node *node, const kt_node_value *x, const kt_shape *shape);

/* `extent` indices of `axis`, from `first` on. */
const kt_node_value *kt_slice_from(kt_node *node, const kt_node_value *x, int axis,
                                   const kt_expr *first, int64_t extent);

/* `x` at one index of `axis`, without that axis; and tensors of one shape along a new axis. */
const kt_node_value *kt_slice_at(kt_node *node, const kt_node_value *x, int axis, int64_t index);
const kt_node_value *kt_stack(kt_node *node, int64_t axis, int count,
                              const kt_node_value *const *parts);

/* x[n, c, ...] `op` operand[c]. A NULL operand gives `x`. */
const kt_node_value *kt_per_channel(kt_node *node, kt_op op, const kt_node_value *x,
                                    const kt_node_value *operand);

/* Joins any number of tensors with `join`, which never gets more than `most` at once. */
typedef const kt_node_value *kt_joiner(kt_node *node, int count, const kt_node_value *const *parts);
const kt_node_value *kt_join_in_groups(kt_node *node, kt_joiner *join, int most, int count,
                                       const kt_node_value *const *parts);

/* A reduction over some axes of a tensor. */
typedef struct kt_sweep {
  kt_shape kept, swept; /* the result's shape and the reduction's */
  kt_indices source;    /* where the term lies in the tensor */
} kt_sweep;

/* With `keep`, the reduced axes stay, with an extent of 1. */
kt_sweep kt_sweep_over(kt_node *node, const kt_shape *shape, kt_axis_set axes, bool keep);
const kt_node_value *kt_reduce_axes(kt_node *node, kt_reducer reducer, const kt_node_value *x,
                                    kt_axis_set axes, bool keep);
const kt_node_value *kt_sum_squares(kt_node *node, const kt_node_value *x, kt_axis_set axes,
                                    bool keep);

/* For floats. */
const kt_node_value *kt_mean(kt_node *node, const kt_node_value *x, kt_axis_set axes, bool keep);

#endif
