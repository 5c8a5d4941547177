/* AutoTVM's names for layers. Only their shapes are read, never their times or knobs. */
#ifndef KT_API_AUTOTVM_H
#define KT_API_AUTOTVM_H

#include "compiler/onnx/layer.h"

/* Whether `text` is meant as a line of an AutoTVM log (version 0.1 or 0.2), as a workload's tuple,
 * or as the warning that holds such a tuple. */
bool kt_is_autotvm(const char *text);

/* KT_UNSUPPORTED if it is well formed, but not a float32 convolution or dense layer. */
kt_status kt_read_autotvm(kt_arena *arena, const char *text, kt_layer *layer);

#endif
