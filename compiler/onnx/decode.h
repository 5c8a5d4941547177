/* Within compiler/onnx/: from bytes to protobuf-c's structures, and from their fields to ours. */
#ifndef KT_COMPILER_ONNX_DECODE_H
#define KT_COMPILER_ONNX_DECODE_H

#include <onnx.pb-c.h>

#include "base/shape.h"
#include "base/text.h"

typedef ProtobufCBinaryData kt_name;

/* Unpacks a message into `arena`, keeping no pointer into `bytes`. The failure says only what is
 * wrong with them. */
kt_status kt_decode(kt_arena *arena, const ProtobufCMessageDescriptor *descriptor, kt_bytes bytes,
                    void **message);

bool kt_name_is(kt_name name, const char *text);
bool kt_same_name(kt_name a, kt_name b);

/* Any bytes as printable text. */
const char *kt_name_text(kt_arena *arena, kt_name name);

/* A domain as text; "" for ONNX's own, however it is spelled. */
const char *kt_domain_text(kt_arena *arena, kt_name domain);

/* A node without a name goes by its first output's. */
const char *kt_node_name(kt_arena *arena, const Kt__Onnx__Node *node);

/* Such as "Conv 'stem'". */
const char *kt_node_text(kt_arena *arena, const Kt__Onnx__Node *node);

/* NULL if it is absent. */
const Kt__Onnx__Attribute *kt_attribute_named(const Kt__Onnx__Node *node, const char *name);

/* The tensor's shape and elements, which point into `tensor` where they can. `folder` holds its
 * external data, and NULL refuses any. Of the unsupported types, only float64 can be read. */
kt_status kt_tensor_elements(kt_arena *arena, const Kt__Onnx__Tensor *tensor, const char *folder,
                             kt_shape *shape, const void **elements);

#endif
