/* A graph's dimensions, requirements and states, as the runtime has them. */
#ifndef KT_COMPILER_PLAN_SIZE_TABLE_H
#define KT_COMPILER_PLAN_SIZE_TABLE_H

#include "compiler/graph/graph.h"
/* Whether it has ranges, states or directives. */
bool kt_needs_size_table(const kt_graph *graph);

/* Fills all but what the plans decide: those themselves, segments and the variables' places. */
void kt_tabulate_sizes(kt_arena *arena, const kt_graph *graph, kt_size_table *table,
                       kt_control *control);

#endif
