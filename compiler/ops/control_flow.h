/* Branches and loops that are decided at run time. */
#ifndef KT_COMPILER_OPS_CONTROL_FLOW_H
#define KT_COMPILER_OPS_CONTROL_FLOW_H

#include "compiler/ops/stage.h"

/* Sets the node's outputs to the results of the first body if `condition`, else of the second. */
void kt_branch(kt_node *node, const kt_node_value *condition, const kt_body *const bodies[2]);

typedef struct kt_repetition {
  const kt_expr *most_trips; /* it may read tensors; NULL: there is no limit */
  bool has_condition;        /* the first carried value, which ends the loop once it is false */
  bool counts_trips;
  int carried_count, scanned_count, collected_count;

  /* Given: the carried values before the first trip, and then the tensors whose first axis is
   * scanned. Set: the carried values after the last trip, and then those that were collected, along
   * a new first axis. */
  const kt_node_value *const *inputs;
  const kt_node_value **outputs;

  /* Builds one trip, perhaps more than once. Its `arguments` and `results` are ordered likewise.
   * `number` is an int64 with `counts_trips`. */
  void (*trip)(kt_node *node, void *context, const kt_node_value *number,
               const kt_node_value *const *arguments, const kt_node_value **results);
  void *context;
} kt_repetition;

void kt_repeat(kt_node *node, const kt_repetition *loop);

/* To take back the directives, sizes and requirements of something that is built in vain. Its
 * stages are then dead. */
typedef struct kt_checkpoint {
  int directives, variables, regions, found, requirements, open_region;
} kt_checkpoint;

kt_checkpoint kt_take_checkpoint(const kt_node *node);
void kt_return_to(kt_node *node, kt_checkpoint checkpoint);

/* `x` with axis `from` moved to the place `to`, and perhaps reversed. */
const kt_node_value *kt_move_axis(kt_node *node, const kt_node_value *x, int from, int to,
                                  bool reverses);

#endif
