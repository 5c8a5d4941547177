/* A float product (see sides.h), tiled for blocks and for threads.
 *
 *   block (batch, part of the depth, tile of rows, tile of columns), thread:
 *     for each k tile of `depth` steps:
 *       the block copies the k tile of each side to shared memory, unless staging is `none`
 *       for each step: the thread's rows x columns totals += row factor * column factor
 *     store the results, or this part's totals
 *
 * `early` and `double` staging read the next k tile into registers before this one is used, and
 * have two buffers. `double` stores it among the last products; `early` only in the next round,
 * which gives the reads longer and needs fewer registers. */
#ifndef KT_SCHEDULES_GPU_CONTRACTION_H
#define KT_SCHEDULES_GPU_CONTRACTION_H

#include "schedules/gpu/sides.h"
#include "schedules/gpu/split.h"

/* The first four are in pairs, indexed by side. */
enum {
  KT_THREAD_TILE,                        /* rows and columns of a thread */
  KT_BLOCK_THREADS = KT_THREAD_TILE + 2, /* threads along each */
  KT_SPLIT = KT_BLOCK_THREADS + 2,
  KT_VECTOR,
  KT_DEPTH,
  KT_STAGING,
  KT_PADDING, /* elements after each step in shared memory, to spread it over the banks */
  KT_UNROLL,
  KT_WEIGHTS,
  KT_ORDER, /* the side along which consecutive blocks lie */
  KT_WARP_SHAPE,
  KT_REGISTERS, /* a thread's allowance: a smaller one lets more blocks be resident */
  KT_JOIN,
  KT_CONTRACTION_KNOBS,
};

enum { KT_EARLY_STAGING, KT_DOUBLE_STAGING, KT_SINGLE_STAGING, KT_NO_STAGING };
enum { KT_PACKED_WEIGHTS, KT_GIVEN_WEIGHTS };

/* A warp's threads lie in a line along the columns, or in a patch, which reads fewer factors. */
enum { KT_WARP_LINE, KT_WARP_PATCH };
enum { KT_PATCH_ROWS = 4, KT_PATCH_COLUMNS = 8 };

enum { KT_MOST_THREAD_TILE = 32, KT_MOST_TOTALS = 128, KT_MOST_ROUNDS = 8 };

/* What follows from the knobs, for one side. */
typedef struct kt_gpu_tiling {
  int tile, threads, block_tile;
  int64_t tiles;
  int group; /* a thread's elements come in groups of this many neighbours */
  bool is_packed;

  /* Staging: adjacent threads copy vectors of `width` along the depth or along the side. */
  bool copies_along_depth;
  int width, vectors, rounds;
  int pitch; /* of a step in shared memory */
} kt_gpu_tiling;

kt_gpu_tiling kt_gpu_tiling_of(const kt_gpu_contraction *c, const int *values, int side);

/* The k tiles that shared memory holds at once. */
int kt_gpu_buffers_of(int staging);

/* The k tiles in one part of the depth. */
int64_t kt_gpu_k_tiles_of(const kt_gpu_contraction *c, const int *values);

/* How a part's sum over its k tiles is blocked. */
kt_summation kt_gpu_summation_of(const kt_gpu_contraction *c, const int *values);

void kt_gpu_build_contraction(kt_builder *b, const void *analysis, const int *values);

#endif
