/* Within the runtime: a context, and the steps of a run. */
#ifndef KT_RUNTIME_CONTEXT_H
#define KT_RUNTIME_CONTEXT_H

#include "runtime/model.h"

typedef struct kt_context_port {
  const kt_tensor_info *info;
  bool is_ranged, is_bound;
  bool has_shape; /* an output's memory was bound with one */
  void *bound;    /* the caller's memory, row-major */
  size_t bound_bytes;
  kt_shape shape;   /* of what is bound, or of what a state holds */
  kt_memory host;   /* of a state or a ranged port: the context's copy, laid out as `info` says */
  kt_memory memory; /* what the kernels use; on the CPU, a view of one of those two */
} kt_context_port;

struct kt_context {
  const kt_model *model;
  const kt_size_table *table;
  const kt_driver *driver;
  kt_device_handle *device;
  int threads, input_count, port_count;
  kt_context_port *ports; /* the inputs, then the outputs */
  kt_memory *arena;       /* one for each of the model's buffers */
  kt_argument *arguments;
  kt_launch *launches;
  int plan_count;
  kt_sequence_handle **sequences; /* one for each plan */

  bool has_sizes; /* the two below are those of the bindings and the states */
  bool has_run;   /* or else those of the last run, and no input was bound since */
  kt_sizes sizes;
  int64_t *values; /* of the table's terms */
  bool has_state;  /* a run has ended well since the start or a reset */
  bool holds_state;
};

bool kt_is_state(const kt_context *context, int port);

/* Sets `sizes` and `values`, once every input is bound. */
kt_status kt_find_sizes(kt_context *context);

/* The shape of a port at those sizes. */
kt_shape kt_shape_in_run(const kt_context *context, int port);

/* KT_INVALID unless the memory of every output suits those sizes. */
kt_status kt_check_outputs(const kt_context *context);

/* Before the kernels run: fills the context's copies of the inputs. */
void kt_stage_inputs(kt_context *context);

/* After they have ended well: gives the caller the outputs, and makes the states the next inputs.
 */
void kt_deliver_outputs(kt_context *context);

#endif
