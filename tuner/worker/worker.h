/* The worker's state, and its handlers of the requests in protocol.h. */
#ifndef KT_TUNER_WORKER_WORKER_H
#define KT_TUNER_WORKER_WORKER_H

#include "base/map.h"
#include "runtime/model.h"
#include "tuner/worker/protocol.h"
#include "tuner/worker/test_vectors.h"

/* Something to time: a candidate or a whole model. */
typedef struct kt_loaded_candidate {
  kt_sequence_handle *sequence;
  int launches; /* in the sequence */
  int repeats;  /* of the candidate within the sequence */

  bool is_short_plan; /* see KT_SHORT_PLAN_SECONDS; by its latest sample */

  /* A CPU candidate's weights, which move through the cold weights from sample to sample. */
  KT_LIST(struct kt_cold_weight) weights;
} kt_loaded_candidate;

typedef struct kt_cold_weight {
  kt_argument *argument;
  size_t bytes;
} kt_cold_weight;

/* All that a RESET clears. */
typedef struct kt_session {
  kt_arena *arena;
  int threads;
  size_t model_bytes;
  KT_LIST(kt_loaded_candidate) loaded;
  int repeats; /* of each short GPU candidate; 0 before the first */

  const kt_test_vectors *vectors; /* of the workload, in its layouts */
  kt_argument *operands;          /* of each of its operands that is an input, and of its output */
  bool has_run;                   /* a candidate, since the inputs were written */
  kt_memory *activations;         /* the arena of plans */
  KT_LIST(struct kt_plan_port) ports; /* the inputs and outputs of plans */
  KT_LIST(struct kt_packed_weight) packed;

  kt_context *context; /* of a MODEL */
  const kt_model *model;
  kt_bytes *outputs;

  struct kt_kernel_session *kernel; /* of a KERNEL */
} kt_session;

typedef struct kt_worker {
  kt_arena *arena;
  bool is_emulated;
  int device_index;
  kt_device device;
  kt_session session;

  kt_arena *code_arena;
  KT_LIST(kt_code_handle *) units;

  kt_map test_vectors; /* by their workloads' text */
  size_t test_vector_bytes;

  /* Small random floats that replace a model's weights. Candidates take theirs from it one after
   * another, so a weight is as far from the core when it is read as it would be in the model. */
  kt_memory cold_weights;
  size_t cold_weights_position;
} kt_worker;

/* One request. Its frame and its reply live in `arena`, which dies after it. */
typedef struct kt_exchange {
  kt_arena *arena;
  kt_reader in;
  kt_text out;
} kt_exchange;

/* Answers requests from `input` on `output` until the input ends. */
kt_status kt_serve(kt_arena *arena, int input, int output, bool is_emulated);

kt_status kt_serve_workload(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_check(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_plan(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_time(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_model(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_infer(kt_worker *worker, kt_exchange *exchange);

kt_status kt_serve_kernel(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_build(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_verify(kt_worker *worker, kt_exchange *exchange);
kt_status kt_serve_sample(kt_worker *worker, kt_exchange *exchange);

/* Makes room for the workload's inputs and output, and gives the inputs their test data. */
kt_status kt_allocate_operands(kt_worker *worker);
kt_status kt_write_inputs(kt_worker *worker, kt_arena *arena);

/* Sets `*fault` to what is wrong with the output that `sequence` leaves, or to NULL. */
kt_status kt_run_and_check(kt_worker *worker, kt_arena *arena, kt_sequence_handle *sequence,
                           kt_timing *timing, const char **fault);

/* Device resources that are released when `arena` dies. `contents` may be NULL. */
kt_status kt_worker_allocate(kt_worker *worker, kt_arena *arena, const void *contents, size_t size,
                             const kt_memory **memory);
kt_status kt_worker_load(kt_worker *worker, kt_arena *arena, kt_bytes unit, kt_code_handle **code);
kt_status kt_worker_prepare(kt_worker *worker, kt_arena *arena, const kt_launch *launches,
                            int count, kt_sequence_handle **sequence);

/* Makes the session's `activations` at least so large. What points into them stays valid. */
kt_status kt_grow_activations(kt_worker *worker, size_t bytes);

/* Makes the pool of cold weights at least so large. What points into it stays valid. */
kt_status kt_grow_cold_weights(kt_worker *worker, size_t bytes);

/* The next `bytes` of the pool of cold weights, going round as many as the model has. */
size_t kt_next_cold_weights(kt_worker *worker, size_t bytes);

/* Reads a kernel, and finds its code. */
kt_launch kt_get_launch(const kt_worker *worker, kt_reader *in);

/* Seconds, and then those of `launches` launches if the timing has them. */
void kt_put_timing(kt_text *out, const kt_timing *timing, int launches);

#endif
