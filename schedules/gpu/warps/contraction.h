/* A product (see sides.h) in which a warp owns a tile, as tensor cores need. It takes any row of
 * the table of instructions, and so serves floats, halves and bytes on every GPU.
 *
 *   block (batch, part of the depth, tile of rows, tile of columns), warp (of the depth, rows,
 * columns): for each k tile of `depth` elements, which the pipeline stages: for each of the warp's
 * steps: totals += fragments of its rows * those of its columns the warps that share the depth add
 * up their totals store the results, or this part's totals */
#ifndef KT_SCHEDULES_GPU_WARPS_CONTRACTION_H
#define KT_SCHEDULES_GPU_WARPS_CONTRACTION_H

#include "schedules/gpu/split.h"
#include "schedules/gpu/warps/fragments.h"

/* The first four are in pairs, indexed by side. */
enum {
  KT_WARP_TILE,
  KT_WARPS = KT_WARP_TILE + 2,
  KT_WARP_SPLIT = KT_WARPS + 2,
  KT_DEPTH_WARPS,
  KT_WARP_DEPTH,
  KT_WARP_STAGES,
  KT_WARP_INSTRUCTION,
  KT_WARP_FRAGMENTS,
  KT_WARP_SHARED,
  KT_WARP_COPIES,
  KT_WARP_ORDER, /* the side along which consecutive blocks lie */
  KT_WARP_JOIN,
  KT_WARP_KNOBS,
};
extern const kt_knob kt_warp_knobs[KT_WARP_KNOBS];

/* How an instruction sees the factors. A weight is packed as [batch][side][depth], whatever the
 * tiles, with the depth's last axis padded to whole chunks. */
typedef struct kt_warp_factors {
  kt_tile_source sources[2];
  kt_packing packings[2];
} kt_warp_factors;

typedef struct kt_warp_contraction {
  const kt_gpu_contraction *product;
  unsigned instructions;
  const kt_warp_factors *factors[KT_GPU_INSTRUCTIONS]; /* of each that is usable */
} kt_warp_contraction;

/* What follows from the knobs, at the problem's sizes. */
typedef struct kt_warp_plan {
  const kt_gpu_instruction *instruction;
  kt_tile_plan tiles[2];
  int threads, totals; /* the second of a thread */
  int64_t tile_counts[2], k_tiles;
  int64_t most_k_tiles; /* of a part, at any sizes */
  int64_t exchanged;    /* the totals that warps pass to each other */
} kt_warp_plan;

kt_warp_plan kt_warp_plan_of(const kt_warp_contraction *c, const int *values);
kt_summation kt_warp_summation(const kt_warp_contraction *c, const int *values,
                               const kt_warp_plan *plan);

/* All but the joining of parts. */
kt_gpu_work kt_warp_work(const kt_warp_contraction *c, const int *values);

void kt_build_warp_contraction(kt_builder *b, const void *analysis, const int *values);

#endif
