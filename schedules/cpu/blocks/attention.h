/* Attention as one kernel, with a running softmax (Milakov and Gimelshein, 2018), so that only a
 * few rows of one block of scores exist at a time. Vectors run along the keys, and then the values.
 *
 *   for each task: a head, and some of its blocks of queries
 *     pack the head's keys, transposed, and its values
 *     for each block of queries
 *       for each block of keys, for each tile of rows, unless the mask hides all of that
 *         scores = queries * keys, through their formula
 *         raise each row's maximum; weights = exp(scores - maximum)
 *         sum and outputs = their former values * exp(former maximum - maximum) + these weights'
 *       store the outputs, through their formula */
#ifndef KT_SCHEDULES_CPU_BLOCKS_ATTENTION_H
#define KT_SCHEDULES_CPU_BLOCKS_ATTENTION_H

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
  int query_axis, value_axis; /* the first may be -1 */
  int64_t heads, queries, keys, depth, width;
} kt_attention;

/* attention_pattern.c. False if the block is not attention. */
bool kt_find_attention(kt_arena *arena, const kt_problem *problem, kt_attention *attention);

typedef struct kt_attention_plan {
  const kt_attention *attention;
  int lanes, rows, vectors, unroll;
  int value_vectors;                      /* of a tile of outputs */
  int64_t key_block;                      /* in keys: whole tiles */
  int64_t block_tiles;                    /* the most row tiles in a block of queries */
  int64_t row_tiles, query_blocks, parts; /* of a head; a part is a task */
} kt_attention_plan;

/* attention_build.c */
void kt_build_attention(kt_builder *b, const kt_attention_plan *plan);

#endif
