/* Attention as one kernel, with a running softmax, so that scores never leave the block.
 *
 *   block (head, tile of queries), warp (of the keys, of the queries):
 *     for each tile of keys and of values, which the pipeline stages:
 *       scores = the warp's queries * its share of the keys, through their formula
 *       raise each row's maximum; weights = exp(scores - maximum)
 *       sum and outputs = their former values * exp(former maximum - maximum) + these weights'
 *     the warps that share the keys join their outputs likewise
 *     store the outputs, through their formula
 *
 * On float16 tensor cores the weights stay in registers. Otherwise they go through shared memory.
 */
#ifndef KT_SCHEDULES_GPU_WARPS_ATTENTION_H
#define KT_SCHEDULES_GPU_WARPS_ATTENTION_H

#include "schedules/blocks/attention.h"
#include "schedules/gpu/warps/fragments.h"

enum {
  KT_OWN_QUERIES, /* of a warp */
  KT_OWN_KEYS,
  KT_QUERY_WARPS,
  KT_KEY_WARPS,
  KT_ATTENTION_STAGES,
  KT_ATTENTION_INSTRUCTION,
  KT_ATTENTION_FRAGMENTS,
  KT_ATTENTION_SHARED,
  KT_ATTENTION_COPIES,
  KT_ATTENTION_KNOBS,
};

enum { KT_QUERIES, KT_KEYS, KT_VALUES, KT_WEIGHTS_TILE, KT_ATTENTION_TILES };
enum { KT_ROW_TEAM = 4 }; /* the threads that hold a row of totals */

typedef struct kt_gpu_attention {
  kt_attention formulas;
  kt_axis_group heads, queries, keys, width;
  unsigned instructions;
  const kt_tile_source *sources[KT_GPU_INSTRUCTIONS]; /* of each that is usable, for each tile */
  double score_instructions, result_instructions, footprint;
} kt_gpu_attention;

typedef struct kt_gpu_attention_plan {
  const kt_gpu_instruction *instruction;
  kt_tile_plan tiles[KT_ATTENTION_TILES];
  bool stages_weights;
  int threads;
  int outputs;       /* of a thread */
  int64_t exchanged; /* the floats that warps pass to each other */
  int64_t blocks;    /* at the problem's sizes */
} kt_gpu_attention_plan;

kt_gpu_attention_plan kt_gpu_attention_plan_of(const kt_gpu_attention *a, const int *values);

void kt_gpu_build_attention(kt_builder *b, const void *analysis, const int *values);

#endif
