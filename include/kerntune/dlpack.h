/* Binding DLPack tensors. Apart from runtime.h, so that only its users need DLPack's header. */
#ifndef KERNTUNE_DLPACK_H
#define KERNTUNE_DLPACK_H

#include <dlpack/dlpack.h>

#include "kerntune/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As kt_context_bind_input and kt_context_bind_output, without a copy. The tensor has to be in host
 * memory, row-major without gaps, and of the model's type and shape. Its elements stay the
 * caller's, and the DLTensor itself is not needed after the call. */
KT_API kt_status kt_context_bind_input_dlpack(kt_context *context, int index,
                                              const DLTensor *tensor);
KT_API kt_status kt_context_bind_output_dlpack(kt_context *context, int index,
                                               const DLTensor *tensor);

#ifdef __cplusplus
}
#endif
#endif
