/* NumPy's .npy format: a magic string, a version, a Python dictionary as text, then the elements.
 */
#ifndef KT_API_RUNNING_NPY_H
#define KT_API_RUNNING_NPY_H

#include "compiler/onnx/tensor.h"

bool kt_is_npy(kt_bytes bytes);

/* Reads either byte order and either axis order. The elements are copied into `arena`. */
kt_status kt_decode_npy(kt_arena *arena, kt_bytes bytes, kt_stored_tensor *tensor);

#endif
