/* The element types and shapes of a model's inputs and outputs. */
#ifndef KERNTUNE_TENSOR_H
#define KERNTUNE_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#include "kerntune/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as in ONNX's TensorProto.DataType. A bool is one byte, 0 or 1, and a float16 is IEEE
 * 754's binary16. */
typedef enum kt_dtype {
  KT_FLOAT32 = 1,
  KT_UINT8 = 2,
  KT_INT8 = 3,
  KT_UINT16 = 4,
  KT_INT16 = 5,
  KT_INT32 = 6,
  KT_INT64 = 7,
  KT_BOOL = 9,
  KT_FLOAT16 = 10,
  KT_FLOAT64 = 11,
  KT_UINT32 = 12,
} kt_dtype;

#define KT_MAX_RANK 8

typedef struct kt_shape {
  int rank;
  int64_t dims[KT_MAX_RANK];
} kt_shape;

/* Such as "float32", "uint8" or "bool"; NULL for an unknown type. */
KT_API const char *kt_dtype_name(kt_dtype dtype);

/* Bytes in one element; 0 for an unknown type. */
KT_API size_t kt_dtype_size(kt_dtype dtype);

#ifdef __cplusplus
}
#endif
#endif
