/* Reading and writing .npy files. */
#include "api/running/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/running/tensor_file.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, PREFIX_BYTES = MAGIC_BYTES + 4, ALIGNMENT = 64 };

typedef struct header {
  int type;    /* a kt_dtype */
  size_t size; /* of an element */
  bool big_endian, column_major;
  kt_shape shape;
} header;

bool kt_is_npy(kt_bytes bytes) {
  return bytes.size >= MAGIC_BYTES && memcmp(bytes.data, magic, MAGIC_BYTES) == 0;
}

static kt_status damaged(void) {
  return kt_fail(KT_INVALID,
                 "its .npy header is damaged or truncated; write it again with numpy.save");
}

/* Where the value under `key` starts, or "" if there is none. */
static const char *value_under(const char *dictionary, const char *key) {
  const char *at = strstr(dictionary, key);
  if (!at) return "";
  at += strlen(key);
  if (*at != '\'' && *at != '"') return "";
  return at + 1 + strspn(at + 1, ": ");
}

static kt_status parse_type(const char *text, header *facts) {
  if (!*text) return damaged();
  bool quoted = *text == '\'' || *text == '"';
  const char *code = text + quoted;
  facts->big_endian = *code == '>';
  if (*code && strchr("<>|=", *code)) code++;
  size_t length = strcspn(code, "'\"");
  if (quoted && length == 2) {
    for (const kt_dtype_traits *row = kt_dtypes; row->name; row++) {
      if (strncmp(code, row->npy_code, length) == 0) facts->type = (int)row->dtype;
    }
    facts->size = (size_t)(code[1] - '0');
    if (facts->type) return NULL;
  }
  return kt_fail(KT_UNSUPPORTED,
                 "its NumPy type is '%.*s'; convert it with astype to the input's type",
                 quoted ? (int)kt_lesser((int64_t)length, 16) : 6, quoted ? code : "record");
}

static kt_status parse_shape(const char *text, kt_shape *shape) {
  if (*text++ != '(') return damaged();
  for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
    if (!isdigit((unsigned char)*text)) return damaged();
    if (shape->rank == KT_MAX_RANK) {
      return kt_fail(KT_UNSUPPORTED, "its shape is past the limit of %d axes", KT_MAX_RANK);
    }
    char *end;
    shape->dims[shape->rank++] = strtoll(text, &end, 10);
    text = end;
  }
  if (kt_shape_is_valid(shape)) return NULL;
  return kt_fail(KT_UNSUPPORTED, "its shape %s is past the limit of %" PRId64 " elements",
                 kt_shape_text(shape).text, KT_MAX_ELEMENTS);
}

/* Takes the header off the front of `rest`. */
static kt_status parse_header(kt_arena *arena, kt_bytes *rest, header *facts) {
  const uint8_t *bytes = rest->data;
  if (rest->size < PREFIX_BYTES + 2 || bytes[MAGIC_BYTES] < 1 || bytes[MAGIC_BYTES] > 3)
    return damaged();
  size_t start = bytes[MAGIC_BYTES] == 1 ? PREFIX_BYTES : PREFIX_BYTES + 2, length = 0;
  for (size_t at = start; at > MAGIC_BYTES + 2; at--) length = length << 8 | bytes[at - 1];
  if (length > rest->size - start) return damaged();
  *rest = (kt_bytes){bytes + start + length, rest->size - start - length};

  const char *dictionary = kt_string_of(arena, bytes + start, length);
  const char *order = value_under(dictionary, "fortran_order");
  facts->column_major = strncmp(order, "True", 4) == 0;
  if (!facts->column_major && strncmp(order, "False", 5) != 0) return damaged();
  KT_TRY(parse_shape(value_under(dictionary, "shape"), &facts->shape));
  return parse_type(value_under(dictionary, "descr"), facts);
}

static size_t column_major_position(const kt_shape *shape, size_t row_major) {
  size_t position = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    size_t extent = (size_t)shape->dims[axis];
    position = position * extent + row_major % extent;
    row_major /= extent;
  }
  return position;
}

static void copy_elements(const header *facts, size_t count, const uint8_t *from, uint8_t *to) {
  size_t size = facts->size;
  if (!facts->big_endian && !facts->column_major && facts->type != KT_BOOL) {
    memcpy(to, from, count * size);
    return;
  }
  for (size_t i = 0; i < count; i++, to += size) {
    const uint8_t *element =
        from + size * (facts->column_major ? column_major_position(&facts->shape, i) : i);
    for (size_t k = 0; k < size; k++) to[k] = element[facts->big_endian ? size - 1 - k : k];
    if (facts->type == KT_BOOL) *to = *to != 0;
  }
}

kt_status kt_decode_npy(kt_arena *arena, kt_bytes bytes, kt_stored_tensor *tensor) {
  header facts = {0};
  KT_TRY(parse_header(arena, &bytes, &facts));
  size_t count = (size_t)kt_shape_elements(&facts.shape), size = count * facts.size;
  if (bytes.size != size) {
    return kt_fail(
        KT_INVALID, "it holds %zu bytes of elements, but %s %s needs %zu; write it again",
        bytes.size, kt_onnx_type_name(facts.type), kt_shape_text(&facts.shape).text, size);
  }
  uint8_t *elements = KT_NEW(arena, uint8_t, size);
  copy_elements(&facts, count, bytes.data, elements);
  *tensor = (kt_stored_tensor){.type = facts.type, .shape = facts.shape, .elements = elements};
  return NULL;
}

kt_status kt_write_npy(kt_atomic_file *output, kt_dtype dtype, const kt_shape *shape,
                       const void *elements) {
  char text[6 * ALIGNMENT] = {0};
  size_t size = PREFIX_BYTES;
  size += (size_t)snprintf(text + size, sizeof text - size,
                           "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                           kt_dtype_size(dtype) == 1 ? '|' : '<', kt_traits_of(dtype)->npy_code);
  for (int axis = 0; axis < shape->rank; axis++) {
    size += (size_t)snprintf(text + size, sizeof text - size, "%" PRId64 ", ", shape->dims[axis]);
  }
  size += (size_t)snprintf(text + size, sizeof text - size, ")}");
  while ((size + 1) % ALIGNMENT) text[size++] = ' ';
  text[size++] = '\n';

  size_t length = size - PREFIX_BYTES;
  memcpy(text, magic, MAGIC_BYTES);
  memcpy(text + MAGIC_BYTES, (const uint8_t[]){1, 0, (uint8_t)length, (uint8_t)(length >> 8)}, 4);
  KT_TRY(kt_atomic_file_write(output, text, size));
  return kt_atomic_file_write(output, elements, kt_tensor_bytes(dtype, shape));
}
