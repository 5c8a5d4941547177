/* Cutting a graph into calls of workloads. */
#ifndef KT_COMPILER_PARTITION_PARTITION_H
#define KT_COMPILER_PARTITION_PARTITION_H

#include "compiler/partition/program.h"

/* Each live stage becomes a call, but for a reshape that leaves memory as it is and, if
 * `fuses_epilogues`, a reduction that its only reader can finish. Needs every output to be a stage
 * of its own. The program lives in the graph's arena. */
kt_status kt_partition(const kt_graph *graph, bool fuses_epilogues, kt_program **program);

#endif
