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

#include "schedules/blocks/attention.h"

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
