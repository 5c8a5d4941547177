/* Within the runtime: a context, and the steps of a run. */
#ifndef KT_RUNTIME_CONTEXT_H
#define KT_RUNTIME_CONTEXT_H

#include <signal.h>
#include <stdatomic.h>

#include "runtime/model.h"

typedef struct kt_context_port {
  const kt_tensor_info *info;
  bool is_ranged, is_bound;
  bool is_on_device; /* what is bound */
  bool has_shape;    /* an output's memory was bound with one */
  void *bound;       /* the caller's memory, row-major */
  size_t bound_bytes;
  kt_shape shape; /* of what is bound, or of what a state holds */
  kt_memory own;  /* the context's copy, laid out as `info` says; on the CPU, of a state or a ranged
                     port */
  kt_memory memory; /* what the kernels use: a view of one of those two */
  kt_memory pinned; /* CUDA: through which host memory goes */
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
  int sequence_count;
  kt_sequence_handle **sequences; /* one for each plan, or else for each segment of each */
  double *launch_seconds;         /* of one segment */
  atomic_bool is_interrupted;
  const volatile sig_atomic_t *job_is_interrupted; /* if not NULL, it counts as well */

  void *stream;     /* CUDA: the caller's */
  bool has_stream;  /* or else each sequence is on its own */
  bool *is_pending; /* for each sequence: a run has been started and not waited for */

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

/* KT_INVALID unless the memory of every output suits those sizes, as far as they are known. */
kt_status kt_check_outputs(const kt_context *context, bool has_found_sizes);

/* control.c: a whole run of a model that has directives, once its given sizes are known. */
kt_status kt_follow_directives(kt_context *context, int plan, kt_timing *timing);

/* Binds memory of the model's device, or the host's. `shape` is NULL if the caller gave none. */
kt_status kt_bind_input_at(kt_context *context, int index, const void *data, bool is_on_device,
                           const kt_shape *shape);
kt_status kt_bind_output_at(kt_context *context, int index, void *data, bool is_on_device,
                            size_t bytes, const kt_shape *shape);

/* staging.c. On a GPU the copies are queued on `sequence`. */

/* Before the kernels: fills the context's copies of the inputs. */
kt_status kt_stage_inputs(kt_context *context, kt_sequence_handle *sequence);

kt_status kt_stage_sizes(kt_context *context, kt_sequence_handle *sequence);

/* Waits for what a GPU has queued, since what follows may be on another sequence. */
kt_status kt_settle(const kt_context *context, kt_sequence_handle *sequence, kt_status queueing);

/* After them: copies out the outputs that they did not write in place. */
kt_status kt_stage_outputs(kt_context *context, kt_sequence_handle *sequence);

/* Once all that has ended well: empties the pinned memory, and makes the states the next inputs. */
kt_status kt_complete_run(kt_context *context, kt_sequence_handle *sequence);

/* copies.c */

/* Memory in the row-major layout of `shape`. Without a handle it reads as zeros. */
typedef struct kt_laid_out {
  kt_rows place;
  const kt_shape *shape;
} kt_laid_out;

/* Copies the elements within `part`: at once between host memories, or else by queueing that. */
kt_status kt_copy_part(const kt_context *context, kt_sequence_handle *sequence, kt_laid_out to,
                       kt_laid_out from, const kt_shape *part, kt_dtype dtype);

#endif
