/* Binding DLPack tensors. Apart from runtime.h, so that only its users need DLPack's header. */
#ifndef KERNTUNE_DLPACK_H
#define KERNTUNE_DLPACK_H

#include <dlpack/dlpack.h>

#include "kerntune/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As kt_context_bind_input and kt_context_bind_output, without a copy. The tensor has to be in host
 * memory or in that of the model's CUDA device, row-major without gaps, and of the model's type and
 * shape. Its elements stay the caller's, and the DLTensor itself is not needed after the call. */
KT_API kt_status kt_context_bind_input_dlpack(kt_context *context, int index,
                                              const DLTensor *tensor);
KT_API kt_status kt_context_bind_output_dlpack(kt_context *context, int index,
                                               const DLTensor *tensor);

/* CUDA: a new tensor on the GPU, of the shape that kt_context_output_shape gives, to bind as that
 * output. Call its deleter once, and once more for each kt_dlpack_retain, which takes only these.
 */
KT_API kt_status kt_context_allocate_output(kt_context *context, int index,
                                            DLManagedTensor **tensor);
KT_API void kt_dlpack_retain(DLManagedTensor *tensor);

#ifdef __cplusplus
}
#endif
#endif
