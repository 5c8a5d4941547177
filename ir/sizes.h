/* Tensors whose extents are formulas of the sizes that a run is given.
 *
 * Such a tensor is laid out for its greatest extents, so every stride is a constant, and passes
 * that know only `shape` stay right. A reduction takes the terms within its extents. A stage must
 * compute the elements within its own, and may store anything in the rest.
 *
 * Logs and workers know nothing of this: they get the tensors at one set of sizes. */
#ifndef KT_IR_SIZES_H
#define KT_IR_SIZES_H

#include "ir/tensor.h"

/* The size of a dimension; a constant if it has one value. */
const kt_expr *kt_size(kt_pool *pool, int number, const kt_dimension *dimension);

/* Whether an extent or a formula of the tensor depends on sizes. */
bool kt_has_sizes(const kt_tensor *tensor);

/* The extent of an axis, or of a reduction axis, by its variable's name. */
const kt_expr *kt_extent_along(kt_pool *pool, const kt_tensor *tensor, int name);

/* A stage with the type and the extents of `model`'s elements, and no value yet. */
kt_tensor kt_stage_like(const kt_tensor *model);

/* Whether `index` lies inside the tensor along `axis`; true if it can never leave the layout. */
const kt_expr *kt_is_inside_axis(kt_pool *pool, const kt_tensor *tensor, int axis,
                                 const kt_expr *index);

/* The value of an integer or bool formula of sizes, which has one for each dimension. */
int64_t kt_value_at(const kt_expr *formula, const int64_t *sizes);

/* A bound on its values, which is exact where it depends on one dimension of modest range. */
int64_t kt_greatest_value(kt_arena *arena, const kt_expr *formula);

/* The tensor, or its shape, at `sizes`. An extent that would be 0 is 1. */
kt_tensor kt_tensor_at(kt_pool *pool, const kt_tensor *tensor, const int64_t *sizes);
kt_shape kt_shape_at(const kt_tensor *tensor, const int64_t *sizes);

#endif
