/* Storing a reduction's outputs, where it may be split across blocks. Each part's totals then go to
 * a temporary, and are joined in order, so the result is the same on every run: by a second kernel,
 * or by whichever of the parts' blocks is the last to end. */
#ifndef KT_SCHEDULES_GPU_SPLIT_H
#define KT_SCHEDULES_GPU_SPLIT_H

#include "schedules/gpu/common.h"

enum { KT_JOIN_BY_KERNEL, KT_JOIN_BY_LAST_BLOCK };
extern const char *const kt_join_words[];

typedef struct kt_split {
  const kt_nest *nest;
  int parts, join, buffer;
} kt_split;

/* The most parts that `nest` may have. */
int kt_most_parts(const kt_nest *nest);

/* The knob `join`, for blocks that are `parts` times at most `tiles`. */
void kt_offer_joins(const kt_target *target, kt_knob_values *choices);
int kt_legalize_join(const kt_target *target, int wanted, int parts, int64_t tiles);

/* Comes before any shared buffer. `dtype` holds a total. */
kt_split kt_begin_split(kt_builder *b, const kt_nest *nest, int parts, int join, kt_dtype dtype);

/* A thread's total, or a vector of them. Its point is a valid one even if it is not due. */
typedef struct kt_output {
  kt_point point;
  const kt_expr *is_due, *total;
} kt_output;

typedef KT_LIST(kt_output) kt_output_list;

/* All that a thread has; every thread of the block must get here. `tile` numbers the blocks of one
 * part. */
void kt_store_outputs(kt_builder *b, const kt_split *split, const kt_expr *part,
                      const kt_expr *tile, kt_output_list outputs);

/* Adds the second kernel, if there is one. */
void kt_end_split(kt_builder *b, const kt_split *split);

/* What joining adds to the time, where a block has `totals` and each of its threads `vectors`. */
double kt_joining_seconds(const kt_nest *nest, int parts, int join, int64_t totals, int vectors);

/* The `later` additions of a part's sum that joining accounts for. */
int kt_joining_additions(int parts);

#endif
