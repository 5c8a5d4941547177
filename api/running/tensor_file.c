/* Reading an input tensor from a file of either format, and matching it to the model's input. */
#include "api/running/tensor_file.h"

#include "api/running/npy.h"
#include "runtime/model.h"

static kt_status decode(kt_arena *arena, const char *path, kt_stored_tensor *tensor) {
  kt_arena *reading = kt_arena_child(arena);
  kt_bytes bytes;
  kt_status status = kt_read_file(reading, path, &bytes);
  if (!status) {
    status = kt_is_npy(bytes) ? kt_decode_npy(arena, bytes, tensor)
                              : kt_decode_tensor(arena, bytes, tensor);
    status = kt_annotate(status, "%s", path);
  }
  kt_arena_destroy(reading);
  return status;
}

kt_status kt_read_any_shape(kt_arena *arena, const char *path, kt_dtype dtype,
                            const kt_listener *listener, kt_shape *shape, const void **elements) {
  kt_stored_tensor tensor = {0};
  KT_TRY(decode(arena, path, &tensor));
  bool narrows = tensor.type == KT_FLOAT64 && dtype == KT_FLOAT32;
  *shape = tensor.shape;
  if (tensor.type != (int)dtype && !narrows) {
    return kt_fail(KT_INVALID, "%s holds %s, but the model takes %s; convert it with astype", path,
                   kt_onnx_type_name(tensor.type), kt_dtype_name(dtype));
  }
  *elements = tensor.elements;
  if (!narrows) return NULL;

  if (listener) kt_tell(listener, KT_NOTE, "%s holds float64, which is converted to float32", path);
  int64_t count = kt_shape_elements(shape);
  float *narrowed = KT_NEW(arena, float, count);
  for (int64_t i = 0; i < count; i++) narrowed[i] = (float)((const double *)tensor.elements)[i];
  *elements = narrowed;
  return NULL;
}

kt_status kt_read_tensor_file(kt_arena *arena, const char *path, const kt_tensor_info *input,
                              const kt_listener *listener, kt_shape *shape, const void **elements) {
  KT_TRY(kt_read_any_shape(arena, path, input->dtype, listener, shape, elements));
  if (!kt_shape_equal(&input->least, &input->shape))
    return kt_annotate(kt_check_port_shape(input, shape), "%s", path);
  if (kt_shape_equal(shape, &input->shape)) return NULL;
  return kt_fail(KT_INVALID,
                 "%s has the shape %s, but the model takes %s; reshape it, or compile with --shape",
                 path, kt_shape_text(shape).text, kt_shape_text(&input->shape).text);
}
