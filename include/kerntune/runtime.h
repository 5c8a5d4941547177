/* Loading a compiled model (.ktm) and running it.
 *
 * A model holds the code and the weights and never changes. A context holds what one inference
 * needs: give each thread its own. Nothing here prints or exits, and a run allocates nothing. The
 * exception is OpenMP, which starts its threads in the first run on more than one, and ends the
 * process if it cannot. In a forked child the CPU runs on one thread. */
#ifndef KERNTUNE_RUNTIME_H
#define KERNTUNE_RUNTIME_H

#include <stdbool.h>

#include "kerntune/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kt_model kt_model;
typedef struct kt_context kt_context;

/* An input or an output. The model owns it; later releases may add members at the end. States are
 * neither: the context keeps them. */
typedef struct kt_tensor_info {
  const char *name;
  kt_dtype dtype;
  kt_shape shape; /* with ranges, the greatest */
  size_t bytes;   /* of that shape */
  kt_shape least; /* the same as `shape` if that is fixed */
  const char
      *dimensions[KT_MAX_RANK]; /* the name of the ranged dimension that an axis is, or NULL */
  bool depends_on_data;         /* of an output: only a run tells its shape */
} kt_tensor_info;

/* `device` is "cpu", "cuda:N" or "opencl:N", or NULL for the first of the kind that the model was
 * compiled for. A .ktm file holds native code: trust it as you would a shared library. */
KT_API kt_status kt_model_load_file(const char *path, const char *device, kt_model **model);

/* The bytes are copied. */
KT_API kt_status kt_model_load_memory(const void *bytes, size_t size, const char *device,
                                      kt_model **model);

/* Free its contexts first. NULL is allowed. */
KT_API void kt_model_free(kt_model *model);

/* "cpu", "cuda" or "opencl". */
KT_API const char *kt_model_backend(const kt_model *model);

KT_API int kt_model_input_count(const kt_model *model);
KT_API int kt_model_output_count(const kt_model *model);

/* In the graph's order; NULL if `index` is out of range. */
KT_API const kt_tensor_info *kt_model_input(const kt_model *model, int index);
KT_API const kt_tensor_info *kt_model_output(const kt_model *model, int index);

/* The index of the input or output called `name`. */
KT_API kt_status kt_model_find_input(const kt_model *model, const char *name, int *index);
KT_API kt_status kt_model_find_output(const kt_model *model, const char *name, int *index);

KT_API kt_status kt_context_create(const kt_model *model, kt_context **context);
KT_API void kt_context_free(kt_context *context);

/* CPU threads. The default, which 0 restores, is the number that the model was compiled for, or
 * the cores that this process may use if they are fewer. */
KT_API kt_status kt_context_set_threads(kt_context *context, int threads);
KT_API int kt_context_threads(const kt_context *context);

/* Binds row-major host memory of exactly the tensor's size, aligned to its element, until it is
 * bound again. The CPU uses it in place; other devices copy it in each run. An output must not
 * overlap any other bound memory.
 *
 * A tensor with ranges is copied on every device. Such an output takes any memory that is large
 * enough, as `bytes` of its description always is, and fills it from the start with no gaps. */
KT_API kt_status kt_context_bind_input(kt_context *context, int index, const void *data,
                                       size_t bytes);
KT_API kt_status kt_context_bind_output(kt_context *context, int index, void *data, size_t bytes);

/* The same by name. kerntune/dlpack.h binds DLPack tensors, with their shapes. */
KT_API kt_status kt_context_bind_input_named(kt_context *context, const char *name,
                                             const void *data, size_t bytes);
KT_API kt_status kt_context_bind_output_named(kt_context *context, const char *name, void *data,
                                              size_t bytes);

/* Binds an input that has `shape`, which lies within the input's ranges. */
KT_API kt_status kt_context_bind_input_shaped(kt_context *context, int index, const void *data,
                                              const kt_shape *shape);

/* CUDA: the same for memory of the model's GPU. The kernels use it in place, unless it has ranges
 * or is not aligned to 16 bytes: it is then copied within the GPU. `shape` may be NULL if it is
 * fixed. */
KT_API kt_status kt_context_bind_device_input(kt_context *context, int index, const void *data,
                                              const kt_shape *shape);
KT_API kt_status kt_context_bind_device_output(kt_context *context, int index, void *data,
                                               size_t bytes);

/* CUDA: the CUstream or cudaStream_t that runs are queued on; NULL is the legacy default stream.
 * Without this call a context has a stream of its own, until a tensor on the GPU is bound, and from
 * then on takes the default one. A change of stream first does kt_context_wait. */
KT_API kt_status kt_context_set_stream(kt_context *context, void *stream);

/* After a run, the shape that it gave an output. Once an input is bound again, or before the first
 * run, the shape that the next one will give; that needs every input bound. For an output that
 * `depends_on_data` it is then the greatest; bind less, and a run that gives more fails. */
KT_API kt_status kt_context_output_shape(kt_context *context, int index, kt_shape *shape);

/* One inference, once every input and output is bound. If it fails, the states are as before. */
KT_API kt_status kt_context_run(kt_context *context);

/* The same, but if every tensor is on the GPU and the model has no states, it returns once the run
 * is queued. Later work on the stream sees the outputs, and the context may be bound and started
 * again at once. kt_context_wait waits for such runs, and reports an index out of range in any. */
KT_API kt_status kt_context_start(kt_context *context);
KT_API kt_status kt_context_wait(kt_context *context);

/* Ends the run under way, or else the next, with KT_INTERRUPTED when it next repeats a loop. Any
 * thread may call it, and so may a signal handler. */
KT_API void kt_context_interrupt(kt_context *context);

/* Whether the model has a loop whose end depends on the data, or is over a million trips away. */
KT_API bool kt_model_has_open_loop(const kt_model *model);

/* Makes the states what they were at first: of their least size, and zero. */
KT_API void kt_context_reset(kt_context *context);

#ifdef __cplusplus
}
#endif
#endif
