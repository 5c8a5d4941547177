/* From an ONNX model to a graph. */
#ifndef KT_COMPILER_ONNX_IMPORT_H
#define KT_COMPILER_ONNX_IMPORT_H

#include "base/listener.h"
#include "compiler/graph/graph.h"
#include "compiler/onnx/tensor.h"

/* --shape NAME=1..8x3x224x224 */
typedef struct kt_given_shape {
  const char *input;
  kt_shape least, most;
} kt_given_shape;

/* --state 'present.*=past.*' */
typedef struct kt_state_pattern {
  const char *output, *input; /* each with one `*`, or both without */
} kt_state_pattern;

/* --constant sr=16000 */
typedef struct kt_given_constant {
  const char *input, *value;
} kt_given_constant;

/* From such a value to elements of the type that `tensor` has. A list of numbers has no shape of
 * its own, and comes as a vector. */
typedef kt_status kt_constant_reader(kt_arena *arena, const char *value, kt_stored_tensor *tensor,
                                     bool *has_shape);

typedef struct kt_import_options {
  KT_LIST(kt_given_shape) shapes;
  KT_LIST(kt_dimension) dimensions; /* --dim seq=1..512 */
  KT_LIST(kt_state_pattern) states;
  KT_LIST(kt_given_constant) constants;
  kt_constant_reader *read_constant; /* needed with those */
  kt_listener listener;
  bool is_for_gpu;
  bool has_signed_activations; /* 8-bit tensors between kernels are int8, and not uint8 */
  int64_t folding_limit; /* the steps that computing constants may take; 0 for the usual limit */
} kt_import_options;

/* Reads the model at `path`, and any external weights beside it, into a graph in `arena`.
 * Every shape is inferred. Messages start with the path. */
kt_status kt_import_file(kt_arena *arena, const char *path, const kt_import_options *options,
                         kt_graph **graph);

/* The same for a model in memory. `name` is for messages; `folder` holds its external weights, and
 * NULL refuses them. The graph does not refer to `model`. */
kt_status kt_import_bytes(kt_arena *arena, kt_bytes model, const char *name, const char *folder,
                          const kt_import_options *options, kt_graph **graph);

#endif
