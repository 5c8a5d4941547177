/* A TensorProto's elements: raw bytes, a typed list, or a part of a file beside the model. */
#include "compiler/onnx/tensor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log_file.h"
#include "compiler/onnx/decode.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw data is used as it is");

enum { EXTERNAL = 1 };

const char *kt_onnx_type_name(int64_t type) {
  static const char *const names[] = {
      "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
      "int32",          "int64",      "string",         "bool",       "float16",   "float64",
      "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
      "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
      "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};
  return type >= 0 && type < KT_COUNT(names) ? names[type] : "unknown";
}

bool kt_is_dtype(int64_t type) {
  return kt_traits_of(type);
}

bool kt_is_4_bit_type(int64_t type) {
  return type == KT_ONNX_UINT4 || type == KT_ONNX_INT4;
}

static kt_status read_shape(const Kt__Onnx__Tensor *tensor, kt_shape *shape) {
  if (tensor->n_dims > KT_MAX_RANK) {
    return kt_fail(KT_UNSUPPORTED, "its %zu axes are past the limit of %d", tensor->n_dims,
                   KT_MAX_RANK);
  }
  *shape = (kt_shape){.rank = (int)tensor->n_dims};
  for (int i = 0; i < shape->rank; i++) shape->dims[i] = tensor->dims[i];
  if (kt_shape_is_valid(shape)) return NULL;
  return kt_fail(KT_UNSUPPORTED,
                 "its shape %s is negative, or past the limit of %" PRId64 " elements",
                 kt_shape_text(shape).text, KT_MAX_ELEMENTS);
}

static const char *external_entry(kt_arena *arena, const Kt__Onnx__Tensor *tensor,
                                  const char *key) {
  for (size_t i = 0; i < tensor->n_external; i++) {
    kt_name value = tensor->external[i]->value;
    if (kt_name_is(tensor->external[i]->key, key))
      return kt_string_of(arena, value.data, value.len);
  }
  return NULL;
}

static const char *real_path(kt_arena *arena, const char *path) {
  char *resolved = realpath(path, NULL);
  if (resolved) kt_arena_defer(arena, free, resolved);
  return resolved;
}

static kt_status refuse_outside(const char *location) {
  return kt_fail(KT_INVALID,
                 "its data file '%s' is outside the model's folder; copy the model and "
                 "its data, not links to them, into one folder",
                 location);
}

/* The name is judged before the disk is, so that a model cannot probe for files elsewhere. */
static kt_status locate(kt_arena *arena, const char *folder, const char *location,
                        const char **path) {
  if (*location == '/' || strstr(kt_format(arena, "/%s/", location), "/../")) {
    return refuse_outside(location);
  }
  const char *joined = kt_format(arena, "%s/%s", folder, location),
             *root = real_path(arena, folder);
  *path = root ? real_path(arena, joined) : NULL;
  if (!*path)
    return kt_fail_errno("cannot open its data file %s, which belongs beside the model", joined);
  size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (strncmp(*path, root, length) != 0 || (*path)[length] != '/') return refuse_outside(location);
  return NULL;
}

static void close_descriptor(void *descriptor) {
  close(*(int *)descriptor);
}

static kt_status read_external(kt_arena *arena, kt_arena *scratch, const Kt__Onnx__Tensor *tensor,
                               const char *folder, kt_bytes *data) {
  const char *location = external_entry(scratch, tensor, "location"), *path = "";
  const char *offset_text = external_entry(scratch, tensor, "offset");
  const char *length_text = external_entry(scratch, tensor, "length");
  int64_t offset = 0, length = (int64_t)data->size;
  if (!folder)
    return kt_fail(KT_UNSUPPORTED, "its data is in another file, which cannot be read here");
  if (!location || (offset_text && !kt_parse_integer(offset_text, 0, INT64_MAX, &offset)) ||
      (length_text && !kt_parse_integer(length_text, length, length, &length))) {
    return kt_fail(KT_INVALID, "its external data has no location, or a wrong offset or length");
  }
  KT_TRY(locate(scratch, folder, location, &path));

  int *descriptor = KT_NEW(scratch, int, 1);
  KT_TRY(kt_annotate(kt_open_input(path, O_NONBLOCK | O_NOFOLLOW, descriptor), "its data file"));
  kt_arena_defer(scratch, close_descriptor, descriptor);
  struct stat facts;
  if (fstat(*descriptor, &facts) != 0) return kt_fail_errno("cannot read its data file %s", path);
  if (!S_ISREG(facts.st_mode) || length > facts.st_size - offset) {
    return kt_fail(KT_INVALID,
                   "its data file %s is truncated, or is no regular file; copy it again", path);
  }
  void *bytes = kt_allocate(arena, data->size, 1);
  if (lseek(*descriptor, offset, SEEK_SET) < 0 ||
      kt_read_all(*descriptor, bytes, data->size) != length) {
    return kt_fail_errno("cannot read its data file %s", path);
  }
  data->data = bytes;
  return NULL;
}

static kt_bytes narrowed(kt_arena *arena, const uint64_t *listed, size_t count) {
  uint32_t *elements = KT_NEW(arena, uint32_t, count);
  for (size_t i = 0; i < count; i++) elements[i] = (uint32_t)listed[i];
  return (kt_bytes){elements, count * sizeof *elements};
}

static kt_bytes listed_elements(kt_arena *arena, const Kt__Onnx__Tensor *tensor) {
  switch (tensor->dtype) {
    case KT_FLOAT32: return (kt_bytes){tensor->floats, tensor->n_floats * sizeof(float)};
    case KT_INT32: return (kt_bytes){tensor->int32s, tensor->n_int32s * sizeof(int32_t)};
    case KT_INT64: return (kt_bytes){tensor->int64s, tensor->n_int64s * sizeof(int64_t)};
    case KT_UINT32: return narrowed(arena, tensor->uint64s, tensor->n_uint64s);
    case KT_FLOAT64: return (kt_bytes){tensor->doubles, tensor->n_doubles * sizeof(double)};
    default: break;
  }
  /* Each narrower element takes an int32 of the list; a float16 is there as its bits, and two 4-bit
   * elements as their byte. */
  kt_dtype held = tensor->dtype == KT_FLOAT16       ? KT_INT16
                  : kt_is_4_bit_type(tensor->dtype) ? KT_UINT8
                                                    : (kt_dtype)tensor->dtype;
  void *elements = kt_allocate(arena, tensor->n_int32s, kt_dtype_size(held));
  for (size_t i = 0; i < tensor->n_int32s; i++) {
    kt_set_integer_element(held, elements, (int64_t)i, tensor->int32s[i]);
  }
  return (kt_bytes){elements, tensor->n_int32s * kt_dtype_size(held)};
}

static const void *a_byte_each(kt_arena *arena, const uint8_t *packed, int64_t count,
                               bool is_signed) {
  int8_t *elements = KT_NEW(arena, int8_t, count);
  int sign = is_signed ? 8 : 0;
  for (int64_t i = 0; i < count; i++)
    elements[i] = (int8_t)(((packed[i / 2] >> i % 2 * 4 & 15) ^ sign) - sign);
  return elements;
}

static kt_status refuse_type(int64_t type) {
  return kt_fail(KT_UNSUPPORTED, "its type is %s; convert it to %s", kt_onnx_type_name(type),
                 kt_dtype_names().text);
}

kt_status kt_tensor_elements(kt_arena *arena, const Kt__Onnx__Tensor *tensor, const char *folder,
                             kt_shape *shape, const void **elements) {
  bool has_4_bits = kt_is_4_bit_type(tensor->dtype);
  if (!kt_is_dtype(tensor->dtype) && !has_4_bits) return refuse_type(tensor->dtype);
  KT_TRY(read_shape(tensor, shape));
  size_t size = has_4_bits ? (size_t)kt_ceil_quotient(kt_shape_elements(shape), 2)
                           : kt_tensor_bytes(tensor->dtype, shape);
  kt_bytes data = {tensor->raw.data, tensor->raw.len};
  if (tensor->location == EXTERNAL) {
    kt_arena *scratch = kt_arena_child(arena);
    data.size = size;
    kt_status status = read_external(arena, scratch, tensor, folder, &data);
    kt_arena_destroy(scratch);
    KT_TRY(status);
  } else if (data.size == 0) {
    data = listed_elements(arena, tensor);
  }
  if (data.size != size) {
    return kt_fail(KT_INVALID, "it holds %zu bytes, but %s %s needs %zu; write it again", data.size,
                   kt_onnx_type_name(tensor->dtype), kt_shape_text(shape).text, size);
  }
  *elements = size ? data.data : kt_allocate(arena, 0, 1);
  if (has_4_bits)
    *elements =
        a_byte_each(arena, data.data, kt_shape_elements(shape), tensor->dtype == KT_ONNX_INT4);
  if (tensor->dtype != KT_BOOL) return NULL;
  uint8_t *bools = KT_NEW(arena, uint8_t, size);
  for (size_t i = 0; i < size; i++) bools[i] = ((const uint8_t *)data.data)[i] != 0;
  *elements = bools;
  return NULL;
}

kt_status kt_decode_tensor(kt_arena *arena, kt_bytes bytes, kt_stored_tensor *tensor) {
  void *message;
  KT_TRY(kt_annotate(kt_decode(arena, &kt__onnx__tensor__descriptor, bytes, &message),
                     "neither a .npy file nor an ONNX tensor (write one with numpy.save)"));
  const Kt__Onnx__Tensor *decoded = message;
  if (!decoded->has_dtype) {
    return kt_fail(KT_INVALID, "neither a .npy file nor an ONNX tensor; write one with numpy.save");
  }
  if (kt_is_4_bit_type(decoded->dtype)) return refuse_type(decoded->dtype);
  tensor->type = decoded->dtype;
  return kt_tensor_elements(arena, decoded, NULL, &tensor->shape, &tensor->elements);
}
