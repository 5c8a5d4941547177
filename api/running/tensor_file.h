/* The tensor files that `run` and `bench` read and write: NumPy's .npy and ONNX's TensorProto. */
#ifndef KT_API_RUNNING_TENSOR_FILE_H
#define KT_API_RUNNING_TENSOR_FILE_H

#include "base/file.h"
#include "base/listener.h"
#include "base/shape.h"
#include "kerntune/runtime.h"

/* Reads a .npy or .pb file, told apart by content, into row-major elements in `arena`. The file
 * must hold a tensor that `input` takes; float64 is converted to float32, with a note. */
kt_status kt_read_tensor_file(kt_arena *arena, const char *path, const kt_tensor_info *input,
                              const kt_listener *listener, kt_shape *shape, const void **elements);

/* The same for a tensor of `dtype` and of any shape. `listener` may be NULL. */
kt_status kt_read_any_shape(kt_arena *arena, const char *path, kt_dtype dtype,
                            const kt_listener *listener, kt_shape *shape, const void **elements);

/* Writes a .npy file into `output`, which the caller commits. */
kt_status kt_write_npy(kt_atomic_file *output, kt_dtype dtype, const kt_shape *shape,
                       const void *elements);

#endif
