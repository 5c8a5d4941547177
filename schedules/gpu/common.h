/* What the GPU templates share: runs of axes, the blocks of a kernel, and knob arithmetic. */
#ifndef KT_SCHEDULES_GPU_COMMON_H
#define KT_SCHEDULES_GPU_COMMON_H

#include "schedules/gpu/machine.h"
#include "schedules/schedule.h"
#include "schedules/summation.h"

extern const kt_template kt_gpu_elementwise_template, kt_gpu_direct_template,
    kt_gpu_cooperative_template, kt_gpu_contraction_template, kt_gpu_warp_contraction_template,
    kt_gpu_winograd_template;
extern const kt_template kt_gpu_attention_template, kt_gpu_rows_template, kt_gpu_siblings_template;

/* Some axes, walked in row-major order as if they were one. The three kinds of extent are a nest's.
 */
typedef struct kt_axis_group {
  int count;
  int axes[KT_MOST_AXES];
  int64_t extents[KT_MOST_AXES], bounds[KT_MOST_AXES];
  const kt_expr *limits[KT_MOST_AXES];
  int64_t points, bound; /* the products of the first two */
} kt_axis_group;

extern const kt_axis_group kt_no_axes;

/* Axes [first, end). */
kt_axis_group kt_axis_group_of(const kt_nest *nest, int first, int end);
void kt_extend_group(kt_axis_group *run, const kt_nest *nest, int axis);

/* By any variable, whose extent in a run is `limit`: a constant, or a formula of `sizes`. */
void kt_extend_group_by(kt_axis_group *run, int axis, const kt_expr *limit, const int64_t *sizes);

/* The group with its axis number `at` cut into parts of `size`, which it counts instead. */
kt_axis_group kt_cut_group(kt_pool *pool, const kt_axis_group *run, int at, int64_t size);

/* Its innermost axis, or -1; and that axis's extent, or 1. Of a range, a factor of all its extents.
 */
int kt_last_axis(const kt_axis_group *run);
int64_t kt_last_extent(const kt_axis_group *run);

bool kt_is_ranged(const kt_axis_group *run);

/* In a run: the extent of its axis number `at`, and its vectors of `width`, which divides the last.
 */
const kt_expr *kt_group_extent(kt_pool *pool, const kt_axis_group *run, int at);
const kt_expr *kt_group_vectors(kt_pool *pool, const kt_axis_group *run, int width);

/* Sets the run's axes in `point` to its point number `position`; or to such a vector. */
void kt_locate(kt_builder *b, const kt_axis_group *run, const kt_expr *position, kt_point *point);
void kt_locate_vector(kt_builder *b, const kt_axis_group *run, const kt_expr *vector, int width,
                      kt_point *point);

/* Begins a kernel, and returns the number of a block among `blocks`. Where a run decides those, the
 * kernel has room for a few times the `usual` count, and its blocks take the rest in turns. */
const kt_expr *kt_begin_blocks(kt_builder *b, const kt_expr *blocks, int64_t usual, int threads,
                               int lanes);

/* Takes the next digit off `*number`, the least significant first. */
const kt_expr *kt_take_digit(kt_builder *b, const kt_expr **number, const kt_expr *base);

/* `value`, or the last below `count`, so that a thread past the end reads valid elements. */
const kt_expr *kt_clamp_below(kt_builder *b, const kt_expr *value, const kt_expr *count);

const kt_expr *kt_less(kt_builder *b, const kt_expr *value, const kt_expr *limit);

/* The positions in vector number `vector` of `width` lanes. */
const kt_expr *kt_spread(kt_builder *b, const kt_expr *vector, int width);

/* The same, but moved to below `points`, so that a thread past the end reads valid elements. */
const kt_expr *kt_spread_within(kt_builder *b, const kt_expr *vector, int width, int64_t points);

const kt_expr *kt_below(kt_builder *b, const kt_expr *value, int64_t limit);

/* `e`, with no index check that fails unless `condition` holds. */
const kt_expr *kt_check_only_if(kt_pool *pool, const kt_expr *e, const kt_expr *condition);

/* `total` with the nest's term at `point` folded in, if the guard holds there. */
const kt_expr *kt_fold_term(kt_builder *b, const kt_nest *nest, const kt_point *point,
                            const kt_expr *total);

/* For `legalize`: `value` within [1, most]; the greatest power of two up to it; the least from it.
 */
int kt_within(int64_t value, int64_t most);
int kt_power_up_to(int64_t value);
int64_t kt_power_from(int64_t value);

/* The widest vector, of 4, 2 or 1 lanes, that is at most `wanted` and divides `extent`. */
int kt_vector_for(int wanted, int64_t extent);

/* Offers the powers of two from 1 to `most`. */
void kt_offer_powers(kt_knob_values *choices, int64_t most);

#endif
