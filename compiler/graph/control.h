/* A graph's control flow: the directives of runtime/control.h, in the order in which the importer
 * gave them.
 *
 * No stage belongs to a branch or a loop. What the host writes is an input, and what it reads is
 * stored as an output is, so the passes need know nothing more. Each call is given its place among
 * the directives afterwards, by what it reads and what reads it: compiler/partition/placement.h.
 * Slot i is the place before directive i. */
#ifndef KT_COMPILER_GRAPH_CONTROL_H
#define KT_COMPILER_GRAPH_CONTROL_H

#include "ir/sizes.h"
#include "runtime/control.h"
#include "runtime/nodes.h"

typedef struct kt_graph_port {
  const char *name;
  int tensor;
  kt_node_set nodes; /* of an output: the node that gives it, even if that computes nothing */
  const kt_expr *extents[KT_MAX_RANK]; /* as kt_tensor's; a pass may give it a tensor with more */
} kt_graph_port;

typedef struct kt_graph_variable {
  kt_graph_port port;
  bool is_computed; /* by kernels, for the host to read */
  int first_slot;   /* the first in which one that the host writes has its value */
  int memory;       /* the variable whose memory it is: itself, or an earlier one */
} kt_graph_variable;

typedef struct kt_graph_directive {
  kt_directive directive; /* the planner adds those that run steps, and renumbers the jumps */
  const kt_expr *term;    /* stands for `second` */
  int source_slot;        /* where the variable `second` must have been computed; -1: it has none */
} kt_graph_directive;

/* A branch, or the body of a loop. Regions are numbered from 1, and 0 is the whole graph. */
typedef struct kt_control_region {
  int outer;
  int slot_before; /* the last of the outer region before the If or the loop */
  int first_slot, last_slot;
  bool is_loop;
  int marker; /* a variable: the tensors before its own were made outside */
} kt_control_region;

/* A dimension whose size a run finds in its data. */
typedef struct kt_found_dimension {
  const char *node;
  const kt_expr *value; /* that it is read from, or NULL */
  int region, first_slot;
} kt_found_dimension;

typedef struct kt_graph_control {
  KT_LIST(kt_graph_directive) directives;
  KT_LIST(kt_graph_variable) variables;
  KT_LIST(kt_control_region) regions;
  KT_LIST(kt_found_dimension) found; /* the last so many of the graph's dimensions */
  int open_region;                   /* the one that is being built */
} kt_graph_control;

static inline kt_control_region *kt_region_at(const kt_graph_control *control, int number) {
  return &control->regions.items[number - 1];
}

/* Counting the region itself, if it is one. */
int kt_loops_around(const kt_graph_control *control, int region);

#endif
