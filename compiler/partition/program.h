/* A program: a graph after its passes, cut into calls of workloads. Tuning and compiling both start
 * from it, and making it never reads a log, so both see the same workloads. */
#ifndef KT_COMPILER_PARTITION_PROGRAM_H
#define KT_COMPILER_PARTITION_PROGRAM_H

#include "base/map.h"
#include "compiler/graph/graph.h"
#include "ir/workload.h"

typedef struct kt_counted_workload {
  const kt_workload *workload;
  int count; /* its calls */
} kt_counted_workload;

typedef struct kt_call {
  int workload;
  const int *tensors; /* of the graph, for each port */
  kt_node_set nodes;  /* of the graph */
  int slot;           /* see compiler/graph/control.h */
} kt_call;

/* Calls that may run as one, of a block. Fusions that share a call exclude each other. */
typedef struct kt_fusion {
  const kt_workload *block;
  const int *tensors; /* of the graph, for each port */
  const int *calls;   /* for each member, rising */
} kt_fusion;

typedef struct kt_program {
  const kt_graph *graph;
  KT_LIST(kt_counted_workload) workloads; /* distinct, in the order of their first calls */
  KT_LIST(kt_call) calls;                 /* in the order in which they run */
  KT_LIST(kt_fusion) fusions;

  /* For each tensor, the one whose memory it is: itself, or what a reshape leaves in place. */
  const int *owners;

  /* For each tensor: whether axis 1 holds its channels and its layout is free. The rest are plain.
   */
  const bool *is_feature_map;

  const struct kt_size_samples *samples; /* if it is theirs; see compiler/select/samples.h */
} kt_program;

/* The program lives in the graph's arena. Its `owners` and `is_feature_map` are the caller's to
 * set. */
typedef struct kt_program_builder {
  kt_program *program;
  kt_map positions; /* of its workloads, by their text */
} kt_program_builder;

kt_program_builder kt_begin_program(const kt_graph *graph);

/* Appends a call, and its workload if that is new. `tensors` is copied. */
void kt_add_call(kt_program_builder *builder, const kt_workload *workload, const int *tensors,
                 kt_node_set nodes);

/* A program, only for tuning or listing, that calls each workload as a layer within some model. */
const kt_program *kt_program_of_workloads(kt_arena *arena, const kt_workload *const *workloads,
                                          int count);

/* Its own workloads, and then the distinct blocks of its fusions. */
typedef KT_LIST(const kt_workload *) kt_workload_list;
kt_workload_list kt_possible_workloads(kt_arena *arena, const kt_program *program);

/* Whether it came from a graph, and so can be run. */
bool kt_program_is_model(const kt_program *program);

/* The bytes of the weights that one run reads, before packing. */
size_t kt_program_weight_bytes(const kt_program *program);

#endif
