/* From an ONNX model to a graph. */
#ifndef KT_COMPILER_ONNX_IMPORT_H
#define KT_COMPILER_ONNX_IMPORT_H

#include "base/listener.h"
#include "compiler/graph/graph.h"

/* --shape NAME=1x3x224x224 */
typedef struct kt_fixed_shape {
  const char *input;
  kt_shape shape;
} kt_fixed_shape;

/* --dim seq=128 */
typedef struct kt_fixed_dimension {
  const char *name;
  int64_t extent;
} kt_fixed_dimension;

typedef struct kt_import_options {
  KT_LIST(kt_fixed_shape) shapes;
  KT_LIST(kt_fixed_dimension) dimensions;
  kt_listener listener;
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
