/* A model of one workload. */
#ifndef KT_COMPILER_WORKLOAD_GRAPH_H
#define KT_COMPILER_WORKLOAD_GRAPH_H

#include "compiler/onnx/import.h"
#include "ir/workload.h"

/* The workload was parsed, and its ports keep their names from that text. A `const` operand takes
 * its value from the options' constants, and without one is an input. The graph is ready to be
 * partitioned. */
kt_status kt_graph_of_workload(kt_arena *arena, const kt_workload *workload,
                               const kt_import_options *options, kt_graph **graph);

#endif
