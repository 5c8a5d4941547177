/* Attention for a few queries, as in a decoder's step, where packing the keys would take longer
 * than using them. Keys and values are read once, where they lie, for all the heads that share
 * them. Threads divide the keys, as in flash-decoding (Dao and others, 2023).
 *
 *   for each group of heads, query and part of the keys
 *     for each key, for each head: a dot product, along the vectors and then across their lanes
 *     for each head: scores, through their formula; their maximum; weights, and their sum
 *     outputs = a register tile of weights * values, with a row for each head
 *   then, for each head and query: join the parts, and store the outputs through their formula */
#ifndef KT_SCHEDULES_CPU_BLOCKS_DECODING_H
#define KT_SCHEDULES_CPU_BLOCKS_DECODING_H

#include "schedules/cpu/blocks/attention.h"

typedef struct kt_decoding_plan {
  const kt_attention *attention;
  kt_head_group group;
  int lanes, vectors; /* the second: of a tile of outputs */
  int parts;          /* the keys go in a multiple of so many */
  int prefetch;       /* how many keys ahead; 0: none */
} kt_decoding_plan;

/* A part has at most so many vectors of keys, which keeps its sums short. */
enum { KT_MOST_PART_VECTORS = 64 };

const kt_expr *kt_count_key_parts(kt_pool *pool, const kt_decoding_plan *plan, const kt_expr *keys);

void kt_build_decoding(kt_builder *b, const kt_decoding_plan *plan);

#endif
