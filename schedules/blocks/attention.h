/* A block seen as attention: the formulas that a template of any back end builds it from. */
#ifndef KT_SCHEDULES_BLOCKS_ATTENTION_H
#define KT_SCHEDULES_BLOCKS_ATTENTION_H

#include "schedules/nest.h"

/* The formulas' variables are the output's axes and these two. */
enum { KT_KEY_AXIS = KT_FIRST_REDUCTION, KT_DEPTH_AXIS };

/* They hold KT_LOCALs with these numbers. */
enum {
  KT_DOT_PRODUCT,
  KT_SUM_OF_WEIGHTS,
  KT_GREATEST_SCORE,
  KT_WEIGHTED_VALUES,
  KT_ATTENTION_LOCALS
};

typedef struct kt_attention {
  const kt_problem *problem;
  const kt_expr *query, *key, *value; /* of KT_READs */
  const kt_expr *score, *result, *position;
  const kt_expr *mask; /* what a score is where the dot product is small beside it; NULL: 0 */
  int query_axis, value_axis;                 /* the first may be -1 */
  int64_t heads, queries, keys, depth, width; /* at the problem's sizes */
  const kt_expr *run_keys;                    /* in a run */
} kt_attention;

/* attention_pattern.c. False if the block is not attention, or is too large for a thread's scratch.
 */
bool kt_find_attention(kt_arena *arena, const kt_problem *problem, kt_attention *attention);

/* attention_formulas.c: what the templates of attention share. */

/* The extent in a run of an axis of the output; 1 for -1. */
const kt_expr *kt_attention_extent(kt_pool *pool, const kt_attention *a, int axis);

/* A formula at `point`, with `locals` for its own. Vectors are read only where `exists` holds,
 * unless that is NULL. */
const kt_expr *kt_attention_formula(kt_builder *b, const kt_expr *e, const kt_point *point,
                                    const kt_expr *exists, const kt_expr **locals);

/* Heads may go in groups of `size` neighbours along `axis`. */
typedef struct kt_head_group {
  int axis, size;
} kt_head_group;

/* The number of groups; and the first head of one of them, as a point. */
const kt_expr *kt_count_head_groups(kt_pool *pool, const kt_attention *a, kt_head_group group);
void kt_place_head_group(kt_builder *b, const kt_attention *a, kt_head_group group,
                         const kt_expr *number, kt_point *point);

/* Sets the two locals. As written, a row of -infinities has that for its maximum, and a NaN for its
 * sum; in a kernel, the maximum starts finite and the sum stays 0. */
void kt_set_row_locals(kt_pool *pool, const kt_expr *sum, const kt_expr *maximum,
                       const kt_expr **locals);

#endif
