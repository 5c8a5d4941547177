/* What the GPU templates share: runs of axes, knob arithmetic, and the second half of a reduction
 * that is split across blocks. */
#ifndef KT_SCHEDULES_GPU_COMMON_H
#define KT_SCHEDULES_GPU_COMMON_H

#include "schedules/gpu/machine.h"
#include "schedules/schedule.h"
#include "schedules/summation.h"

extern const kt_template kt_gpu_elementwise_template, kt_gpu_direct_template,
    kt_gpu_cooperative_template, kt_gpu_contraction_template;

/* Some axes of a nest, walked in row-major order as if they were one. */
typedef struct kt_axis_group {
  int count;
  int axes[KT_MOST_AXES];
  int64_t extents[KT_MOST_AXES];
  int64_t points;
} kt_axis_group;

/* Axes [first, end). */
kt_axis_group kt_axis_group_of(const kt_nest *nest, int first, int end);
void kt_extend_group(kt_axis_group *run, const kt_nest *nest, int axis);

/* Its innermost axis, or -1; and that axis's extent, or 1. */
int kt_last_axis(const kt_axis_group *run);
int64_t kt_last_extent(const kt_axis_group *run);

/* Sets the run's axes in `point` to its point number `position`. */
void kt_locate(kt_builder *b, const kt_axis_group *run, const kt_expr *position, kt_point *point);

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

/* Adds a buffer that the routine writes. */
int kt_add_scratch(kt_builder *b, kt_storage storage, kt_dtype dtype, int64_t elements);

/* A reduction split into `parts` keeps each part's totals in a temporary, and a second kernel joins
 * them in order, so the result is the same on every run. With one part there is neither. */
typedef struct kt_split {
  const kt_nest *nest;
  int parts, buffer;
} kt_split;

/* The most parts that `nest` may have. */
int kt_most_parts(const kt_nest *nest);
kt_split kt_begin_split(kt_builder *b, const kt_nest *nest, int parts);
void kt_store_part(kt_builder *b, const kt_split *split, const kt_expr *part, const kt_point *point,
                   const kt_expr *total);
void kt_join_parts(kt_builder *b, const kt_split *split);
double kt_joining_seconds(const kt_nest *nest, int parts);

/* The `later` additions of a part's sum that joining accounts for. */
int kt_joining_additions(int parts);

/* For `fit`: `value` within [1, most]; the greatest power of two up to it; the least from it. */
int kt_within(int64_t value, int64_t most);
int kt_power_up_to(int64_t value);
int64_t kt_power_from(int64_t value);

/* The widest vector, of 4, 2 or 1 lanes, that is at most `wanted` and divides `extent`. */
int kt_vector_for(int wanted, int64_t extent);

/* Offers the powers of two from 1 to `most`. */
void kt_offer_powers(kt_knob_values *choices, int64_t most);

#endif
