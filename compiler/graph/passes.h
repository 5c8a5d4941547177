/* The graph passes. Each keeps what the outputs hold, up to rounding. A pass may leave unused
 * tensors behind, and may append weights after the stages that read them. */
#ifndef KT_COMPILER_GRAPH_PASSES_H
#define KT_COMPILER_GRAPH_PASSES_H

#include "compiler/graph/graph.h"
#include "ir/workload.h"

/* What each -O level adds to the one before. At 0, every stage is a kernel. */
enum { KT_LEVEL_INLINE = 1, KT_LEVEL_EPILOGUES = 2, KT_LEVEL_FOLD_SCALES = 3, KT_LEVEL_BLOCKS = 3 };

/* Makes every output a stage of its own, by copying one that is an input, a weight or a repeat. */
void kt_separate_outputs(kt_graph *graph);

/* Merges equal stages, joins views of views, moves element-wise work ahead of a view where it can
 * then be an epilogue, and drops what is dead. It renumbers the tensors, and may join outputs. */
void kt_simplify_graph(kt_graph *graph);

/* Runs the two passes above. Then substitutes views (reshapes, transposes, slices, paddings) into
 * all their readers, and an element-wise stage wherever that saves a pass over memory. */
void kt_inline_stages(kt_graph *graph);

/* Turns (sum(x * w) + a) * b + c, as a batch normalisation leaves it, into sum(x * w') + c'.
 * Narrow weights stay as they are, and the sum is scaled once. Needs the element-wise stages
 * inlined. */
kt_status kt_fold_scales(kt_graph *graph);

/* Where a state's next value is its last one and then more, computes only what is new. The two then
 * have one layout, and must share their memory. Runs last. */
void kt_append_in_place(kt_graph *graph);

/* Who reads a tensor. One that no output depends on is dead. */
typedef struct kt_usage {
  bool is_live;
  bool is_output;  /* or else it must be stored as one is: for the host, or for its precision */
  bool is_reduced; /* a reduction reads it */
  int readers;     /* live stages */
  int reader;      /* the last of them */
} kt_usage;

/* For each tensor, in `arena`. */
kt_usage *kt_find_usage(kt_arena *arena, const kt_graph *graph);

/* Whether `reduction` serves only one element-wise stage, which reads it at its own position and
 * so can be its epilogue. */
bool kt_has_epilogue(kt_arena *arena, const kt_graph *graph, const kt_usage *usage, int reduction);

/* Whether every load of `source` in `reader` is at the reader's own position. */
bool kt_reads_in_place(kt_arena *arena, const kt_graph *graph, int reader, int source);

/* The live tensors, one to a line. */
const char *kt_print_graph(kt_arena *arena, const kt_graph *graph);

#endif
