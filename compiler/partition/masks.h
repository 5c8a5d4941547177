/* Masks that depend on positions alone, as formulas in the scores that they are applied to. A fused
 * attention then needs no table that grows with the square of its length. */
#ifndef KT_COMPILER_PARTITION_MASKS_H
#define KT_COMPILER_PARTITION_MASKS_H

#include "compiler/graph/graph.h"

/* A copy of the graph's tensors. In it, each stage that a maximum reads has the formula of any
 * stage that loads nothing, and of any constant matrix that is one value up to a diagonal and
 * another beyond. */
const kt_tensor *kt_with_mask_formulas(kt_arena *arena, const kt_graph *graph);

#endif
