/* Other ways to bind, by name and from DLPack, in terms of binding by index. */
#include <stdio.h>
#include <string.h>

#include "base/shape.h"
#include "kerntune/dlpack.h"
#include "runtime/context.h"

typedef const kt_tensor_info *port_getter(const kt_model *model, int index);

static kt_status find_port(const kt_model *model, port_getter *port, const char *kind,
                           const char *name, int *index) {
  char names[400] = "none";
  size_t used = 0;
  for (*index = 0; port(model, *index); ++*index) {
    const char *own = port(model, *index)->name;
    if (name && strcmp(own, name) == 0) return NULL;
    if (used >= sizeof names) continue;
    used += (size_t)snprintf(names + used, sizeof names - used, "%s'%s'", used ? ", " : "", own);
  }
  *index = -1;
  return kt_fail(KT_NOT_FOUND, "there is no %s '%s'; the model has %s%s", kind, name ? name : "",
                 names, used >= sizeof names ? "..." : "");
}

kt_status kt_model_find_input(const kt_model *model, const char *name, int *index) {
  return find_port(model, kt_model_input, "input", name, index);
}

kt_status kt_model_find_output(const kt_model *model, const char *name, int *index) {
  return find_port(model, kt_model_output, "output", name, index);
}

kt_status kt_context_bind_input_named(kt_context *context, const char *name, const void *data,
                                      size_t bytes) {
  int index;
  KT_TRY(kt_model_find_input(kt_context_model(context), name, &index));
  return kt_context_bind_input(context, index, data, bytes);
}

kt_status kt_context_bind_output_named(kt_context *context, const char *name, void *data,
                                       size_t bytes) {
  int index;
  KT_TRY(kt_model_find_output(kt_context_model(context), name, &index));
  return kt_context_bind_output(context, index, data, bytes);
}

/* Before DLPack 0.8 gave bool a code of its own, producers used 8-bit unsigned integers. */
static bool has_dtype(DLDataType type, kt_dtype dtype) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  return type.lanes == 1 && type.bits == traits->bits &&
         (type.code == traits->kind || (dtype == KT_BOOL && type.code == kDLUInt));
}

/* The stride of an axis of one means nothing, and producers put anything there. */
static bool is_row_major(const DLTensor *tensor) {
  int64_t stride = 1;
  for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; axis--) {
    if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride) return false;
    stride *= tensor->shape[axis];
  }
  return true;
}

static bool is_on_gpu(const DLTensor *tensor) {
  return tensor &&
         (tensor->device.device_type == kDLCUDA || tensor->device.device_type == kDLCUDAManaged);
}

/* Without `info` there is nothing to check, and binding reports the index. */
static kt_status find_elements(const kt_tensor_info *info, const DLTensor *tensor, void **data,
                               kt_shape *shape) {
  *data = NULL;
  *shape = (kt_shape){0};
  if (!info) return NULL;
  if (!tensor) return kt_fail(KT_INVALID, "the tensor for '%s' is null; give one", info->name);
  if (tensor->device.device_type != kDLCPU && tensor->device.device_type != kDLCUDAHost &&
      !is_on_gpu(tensor)) {
    return kt_fail(KT_UNSUPPORTED,
                   "the tensor for '%s' is on a device of DLPack type %d; copy it to host memory",
                   info->name, tensor->device.device_type);
  }
  if (!has_dtype(tensor->dtype, info->dtype)) {
    return kt_fail(KT_INVALID, "'%s' is %s, not of DLPack code %d with %d bits; convert it",
                   info->name, kt_dtype_name(info->dtype), tensor->dtype.code, tensor->dtype.bits);
  }
  if (tensor->ndim < 0 || tensor->ndim > KT_MAX_RANK) {
    return kt_fail(KT_INVALID, "the tensor for '%s' has %d axes, but the model takes %s",
                   info->name, tensor->ndim, kt_shape_range_text(&info->least, &info->shape).text);
  }
  shape->rank = tensor->ndim;
  for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = tensor->shape[axis];
  KT_TRY(kt_check_port_shape(info, shape));
  if (kt_shape_elements(shape) && !is_row_major(tensor)) {
    return kt_fail(KT_UNSUPPORTED, "the tensor for '%s' is strided; make it contiguous",
                   info->name);
  }
  if (tensor->data) *data = (char *)tensor->data + tensor->byte_offset;
  return NULL;
}

kt_status kt_context_bind_input_dlpack(kt_context *context, int index, const DLTensor *tensor) {
  const kt_tensor_info *info = kt_model_input(kt_context_model(context), index);
  void *data;
  kt_shape shape;
  KT_TRY(find_elements(info, tensor, &data, &shape));
  return kt_bind_input_at(context, index, data, is_on_gpu(tensor), &shape);
}

kt_status kt_context_bind_output_dlpack(kt_context *context, int index, const DLTensor *tensor) {
  const kt_tensor_info *info = kt_model_output(kt_context_model(context), index);
  void *data;
  kt_shape shape;
  KT_TRY(find_elements(info, tensor, &data, &shape));
  return kt_bind_output_at(context, index, data, is_on_gpu(tensor),
                           info ? kt_tensor_bytes(info->dtype, &shape) : 0, &shape);
}
