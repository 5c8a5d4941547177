/* Within compiler/graph/: stages that only move elements, and substituting one stage in another. */
#ifndef KT_COMPILER_GRAPH_VIEWS_H
#define KT_COMPILER_GRAPH_VIEWS_H

#include "compiler/graph/passes.h"

/* No pass grows a stage's expression past this many nodes, which keeps each of them linear. */
enum { KT_LARGEST_EXPRESSION = 256 };

/* One load, at indices that depend on no data, with no change of type. */
bool kt_is_view(const kt_graph *graph, const kt_tensor *stage);

/* Like a view, but of narrow elements in a wide type that loads the same way: the values stay. */
bool kt_is_widened_view(const kt_graph *graph, const kt_tensor *stage);

/* An 8-bit tensor, less any zero point, as floats times a scale. */
bool kt_is_dequantization(const kt_graph *graph, const kt_tensor *stage);

/* A view within bounds, and a constant outside them. */
bool kt_is_padded_view(const kt_graph *graph, const kt_tensor *stage);

/* Views and constants, chosen among by position: a concatenation, a padding, or just a view. */
bool kt_is_data_movement(const kt_graph *graph, const kt_tensor *stage);

/* Whether `load` never leaves its tensor. */
bool kt_stays_inside(const kt_graph *graph, const kt_expr *load);

/* Fills `inverse` with each axis of `view` in terms of its source's axes, or with NULL where the
 * source's position does not tell it. */
void kt_invert_view(kt_graph *graph, const kt_tensor *view, const kt_expr **inverse);

/* `e` without the choices by position that an enclosing choice decides. */
const kt_expr *kt_prune_choices(kt_arena *arena, kt_pool *pool, const kt_expr *e);

/* `reader`, with the element-wise stage `source` computed in place of each load of it. Where
 * `reader` is a reduction, any padding that this brings into its term moves to its guard. */
kt_tensor kt_substitute_stage(kt_arena *arena, kt_graph *graph, int source,
                              const kt_tensor *reader);

#endif
