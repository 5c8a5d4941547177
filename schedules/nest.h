/* A nest: a workload in given layouts, as one perfect loop nest over flat memory. Templates start
 * from it, and so know nothing of operators or layouts.
 *
 *   for each point of the spatial axes:
 *     total = the reducer's identity
 *     for each point of the reduction axes where `guard` holds: total = reduce(total, term)
 *     output[position] = result
 *
 * An axis is split where that removes a division (a group, a channel block), and axes are merged
 * where memory runs straight through them, so most indices are affine. No fixed axis has an extent
 * of 1. Operand i of the workload is buffer i, and the output is the buffer after them. Each
 * KT_READ carries its own bounds check, made of the same conditions as the guard. */
#ifndef KT_SCHEDULES_NEST_H
#define KT_SCHEDULES_NEST_H

#include "ir/loop.h"
#include "ir/rewrite.h"
#include "ir/target.h"
#include "ir/workload.h"

/* The part of a tensor that one band of a block touches: `extent` positions along `axis`, from
 * `step` times a parameter on. */
typedef struct kt_slice {
  int axis;
  int64_t extent; /* 0: the tensor is not sliced */
  int parameter;
  int64_t step;
  bool is_apart; /* its buffer holds that part alone */
} kt_slice;

/* All that a schedule depends on. */
typedef struct kt_problem {
  const kt_workload *workload;
  const kt_layout *layouts; /* of each port; each fits its tensor */
  const kt_target *target;
  int threads;    /* 1 on a GPU */
  bool is_strict; /* an output may depend on its own inputs alone */

  /* If the workload has sizes: those that the schedule is chosen for. Its code serves all. */
  const int64_t *sizes;

  /* For a member that is called band by band, one for each port; otherwise NULL. Only the output's
   * slice is computed. An operand's that is not apart just tells how much of it is read. */
  const kt_slice *slices;
  bool is_repeated; /* a thread takes many bands, and all but the first find common weights near */
} kt_problem;

/* The shape of what the problem touches of a port, and its size. */
kt_shape kt_sliced_shape(const kt_problem *problem, int port);
double kt_sliced_bytes(const kt_problem *problem, int port);

/* False for a band that may overlap another thread's. It may then store nothing in its output but
 * results, and read none back. */
bool kt_owns_output(const kt_problem *problem);

/* The variable that a port's slice starts from, which is named after its parameter. */
const kt_expr *kt_slice_parameter(kt_pool *pool, const kt_problem *problem, int port);

/* Where a port's element lies in its buffer; and the read of what `load` loads of an operand. */
const kt_expr *kt_port_index(kt_pool *pool, const kt_problem *problem, int port,
                             const kt_expr *const *indices);
const kt_expr *kt_read_of_load(kt_pool *pool, const kt_problem *problem, const kt_expr *load);

enum { KT_MOST_AXES = 32 };

/* Axis i is the variable named i. The spatial axes come first, by falling stride in the output.
 * The reduction axes follow, by falling stride in the term's first input, except that the windows
 * come just before the last of the others. */
typedef struct kt_nest {
  kt_problem problem;
  int spatial_count, axis_count;
  int64_t extents[KT_MOST_AXES];       /* at the problem's sizes: for knobs and estimates */
  int64_t bounds[KT_MOST_AXES];        /* the greatest: for memory, and for what is legal */
  const kt_expr *limits[KT_MOST_AXES]; /* the extent in a run; NULL if the axis is fixed */
  bool is_window[KT_MOST_AXES];        /* a reduction axis that slides along a spatial one */
  int output;                          /* its buffer */

  kt_reducer reducer;   /* without one, the next five are 0 */
  kt_dtype accumulator; /* the element type that holds a total */
  const kt_expr *identity, *term;
  const kt_expr *guard; /* `true` if there is none */
  const kt_expr *total; /* a KT_LOCAL, which stands for the reduction's value in `result` */
  const kt_expr *result, *position;
} kt_nest;

/* The nest, and the pool of its expressions, live in `arena`. A block's has only its problem. */
const kt_nest *kt_nest_derive(kt_arena *arena, const kt_problem *problem);

/* The product of the extents of axes [first, end). */
int64_t kt_nest_points(const kt_nest *nest, int first, int end);

/* Whether one of those has a range. */
bool kt_has_range(const kt_nest *nest, int first, int end);

/* An axis's extent in a run. -1 stands for an axis of one point. */
const kt_expr *kt_run_extent(kt_pool *pool, const kt_nest *nest, int axis);

/* Whether the nest is a float sum of a product, and so may use KT_FMA. */
bool kt_nest_is_product(const kt_nest *nest);

/* Whether it is a 32-bit sum of a product of integers of up to 16 bits. */
bool kt_nest_is_integer_product(const kt_nest *nest);

/* How far the index `e` moves when `axis` goes from 0 to 1; INT32_MAX if that depends on data. */
int64_t kt_first_stride(kt_arena *arena, const kt_expr *e, int axis);

/* The distinct KT_READs in `e`. */
kt_expr_list kt_reads_of(kt_arena *arena, const kt_expr *e);

/* Whether `read` is the nest's only read of a weight, at an affine index of fixed axes that needs
 * no check, so that a template may pack the weight as it likes. */
bool kt_nest_can_pack(kt_arena *arena, const kt_nest *nest, const kt_expr *read);

/* Adds the ports to an empty routine, unpacked, then the sizes if it has any; and the parameters of
 * any slices. */
void kt_nest_add_buffers(kt_builder *b, const kt_nest *nest);

/* A value for each axis, in a builder's pool; NULL leaves that axis's variable. */
typedef struct kt_point {
  const kt_expr *at[KT_MOST_AXES];
} kt_point;

kt_point kt_zero_point(kt_pool *pool);

/* Starts as `{.points = 1}`. */
typedef struct kt_axis_list {
  int count;
  int axes[KT_MOST_AXES];
  int64_t points;
} kt_axis_list;

void kt_add_axis(const kt_nest *nest, kt_axis_list *list, int axis);

/* The packing [tile][each of `axes`][width] of a weight at `index`, by tiles along axis `column`.
 */
kt_packing kt_panels_along(const kt_nest *nest, const kt_expr *index, int column,
                           const kt_axis_list *axes, int64_t width);

/* The list's `points` in a run. */
const kt_expr *kt_run_points(kt_pool *pool, const kt_nest *nest, const kt_axis_list *list);

/* Sets the axes of `list` to the coordinates of their point number `position`. */
void kt_place_axes(kt_pool *pool, const kt_nest *nest, const kt_axis_list *list,
                   const kt_expr *position, kt_point *point);

/* The nest's expression `e` at `point`, in the builder's pool. */
const kt_expr *kt_at_point(kt_builder *b, const kt_expr *e, const kt_point *point);

/* `e`, in `pool`, with `total` in place of the nest's. */
const kt_expr *kt_with_total(kt_pool *pool, const kt_expr *e, const kt_expr *total);

/* The result at `point`, and its store. `total` is ignored if there is no reducer. */
const kt_expr *kt_result_at(kt_builder *b, const kt_nest *nest, const kt_point *point,
                            const kt_expr *total);
void kt_store_result(kt_builder *b, const kt_nest *nest, const kt_point *point,
                     const kt_expr *total);

/* a * b + c */
const kt_expr *kt_fused(kt_pool *pool, const kt_expr *a, const kt_expr *b, const kt_expr *c);

/* A new varying local for a total, which a store to `accumulator` would leave as it is. */
const kt_expr *kt_new_total(kt_builder *b, kt_dtype accumulator, const kt_expr *initial);

/* reduce(total, term), as a KT_FMA where that applies, and within the range of `total`. */
const kt_expr *kt_reduce_into(kt_pool *pool, kt_reducer reducer, const kt_expr *total,
                              const kt_expr *term);

/* `e` with its vector reads confined to the lanes where `wanted` holds. */
const kt_expr *kt_confine_reads(kt_pool *pool, const kt_expr *e, const kt_expr *wanted);

/* `e` where `condition` is known to hold. Both may belong to another pool. */
const kt_expr *kt_assume(kt_pool *pool, const kt_expr *e, const kt_expr *condition);

#endif
