/* ONNX's TensorProto on its own, as in the .pb files of its test data. */
#ifndef KT_COMPILER_ONNX_TENSOR_H
#define KT_COMPILER_ONNX_TENSOR_H

#include "base/shape.h"
#include "base/text.h"

/* ONNX's numbers for the types that are read beside those of kt_dtype. */
enum { KT_ONNX_UINT4 = 21, KT_ONNX_INT4 = 22 };

/* A tensor as a file has it. The elements are row-major, in this machine's byte order. */
typedef struct kt_stored_tensor {
  int type; /* a kt_dtype */
  kt_shape shape;
  const void *elements;
} kt_stored_tensor;

/* The elements live in `arena`. */
kt_status kt_decode_tensor(kt_arena *arena, kt_bytes bytes, kt_stored_tensor *tensor);

/* The name of any of ONNX's element types, such as "float16". */
const char *kt_onnx_type_name(int64_t type);

/* Whether ONNX's `type` is a kt_dtype. */
bool kt_is_dtype(int64_t type);

bool kt_is_4_bit_type(int64_t type);

#endif
