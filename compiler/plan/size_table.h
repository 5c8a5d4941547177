/* A graph's dimensions, requirements and states, as the runtime has them. */
#ifndef KT_COMPILER_PLAN_SIZE_TABLE_H
#define KT_COMPILER_PLAN_SIZE_TABLE_H

#include "compiler/graph/graph.h"
#include "runtime/sizes.h"

/* Fills all but the plans; nothing if the graph has neither ranges nor states. */
void kt_tabulate_sizes(kt_arena *arena, const kt_graph *graph, kt_size_table *table);

#endif
