/* A tensor and how it is computed. Graphs and workloads are both lists of these, in which a
 * KT_LOAD names an earlier tensor by its position. */
#ifndef KT_IR_TENSOR_H
#define KT_IR_TENSOR_H

#include "ir/expr.h"

typedef enum kt_role {
  KT_INPUT,  /* given at run time */
  KT_WEIGHT, /* known at compile time */
  KT_STAGE,  /* computed */
} kt_role;

typedef enum kt_reducer {
  KT_NO_REDUCER,
  KT_REDUCE_SUM,
  KT_REDUCE_PRODUCT,
  KT_REDUCE_MAX, /* a NaN among the terms may be ignored */
  KT_REDUCE_MIN,
} kt_reducer;

/* A stage's axis i is the variable named i; its reduction axis i is KT_FIRST_REDUCTION + i. */
enum { KT_FIRST_REDUCTION = KT_MAX_RANK, KT_AXIS_NAMES = 2 * KT_MAX_RANK };

/* A stage without a reducer has the element `value` at each point of `shape`. With one, it folds
 * `value` over the points of `reduction` where `guard` holds, starting from the reducer's identity.
 * A convolution's padding is its guard. Reductions are on floats or integers, not bools. */
typedef struct kt_tensor {
  kt_role role;
  kt_dtype dtype;
  kt_shape shape;
  const void *data; /* a weight's elements, row-major; NULL in a workload */
  bool is_opaque; /* of a weight: no load of it becomes a literal, so no workload's text holds it */
  kt_reducer reducer;
  kt_shape reduction;
  const kt_expr *value;
  const kt_expr *guard; /* NULL: always */

  /* For each axis that has a range, by its variable's name: its extent in a run. `shape` and
   * `reduction` then hold the greatest. See ir/sizes.h. */
  const kt_expr *extents[KT_AXIS_NAMES];
  /* Of a stage that is appended to: along `appended_axis`, what lies before this is there already.
   */
  const kt_expr *appended_at;
  int appended_axis;
} kt_tensor;

/* Fills `axes` with the variables that range over `shape`, named from `first_name` on. */
void kt_axes_of(kt_pool *pool, const kt_shape *shape, int first_name, const kt_expr **axes);

const kt_expr *kt_reducer_identity(kt_pool *pool, kt_reducer reducer, kt_dtype type);
kt_op kt_reducer_op(kt_reducer reducer);

/* Precision belongs to a stage: one that is float64, or loads that, computes all its floats so. It
 * is a kernel of its own, and no load in it becomes a literal. */
bool kt_is_double(kt_arena *arena, const kt_tensor *tensors, const kt_tensor *stage);

/* Checks the shapes, types, variables and loads of `tensors[index]`. */
kt_status kt_verify_tensor(kt_arena *arena, const kt_tensor *tensors, int index);

#endif
