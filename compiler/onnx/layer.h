/* The workload of a single layer that is described by its shapes. It goes through the importer, so
 * it is spelled as the same layer of a model is. */
#ifndef KT_COMPILER_ONNX_LAYER_H
#define KT_COMPILER_ONNX_LAYER_H

#include "ir/workload.h"

enum { KT_MOST_LAYER_ATTRIBUTES = 4 };

typedef struct kt_layer_attribute {
  const char *name; /* NULL: none */
  int count;        /* of a list; 0 for one integer */
  int64_t values[4];
} kt_layer_attribute;

/* An ONNX operator with one reduction, on a float32 input and weights. */
typedef struct kt_layer {
  const char *operator_name;
  kt_shape input, weights;
  kt_layer_attribute attributes[KT_MOST_LAYER_ATTRIBUTES];
} kt_layer;

kt_status kt_layer_workload(kt_arena *arena, const kt_layer *layer, const kt_workload **workload);

#endif
