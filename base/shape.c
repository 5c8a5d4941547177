/* Shapes and element types. */
#include "base/shape.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *kt_dtype_name(kt_dtype dtype) {
  switch (dtype) {
    case KT_FLOAT32: return "float32";
    case KT_INT32: return "int32";
    case KT_INT64: return "int64";
    case KT_BOOL: return "bool";
  }
  return NULL;
}

size_t kt_dtype_size(kt_dtype dtype) {
  switch (dtype) {
    case KT_FLOAT32:
    case KT_INT32: return 4;
    case KT_INT64: return 8;
    case KT_BOOL: return 1;
  }
  return 0;
}

bool kt_shape_is_valid(const kt_shape *shape) {
  if (shape->rank < 0 || shape->rank > KT_MAX_RANK) return false;
  int64_t product = 1;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] < 0 || shape->dims[i] > KT_MAX_ELEMENTS) return false;
    product *= kt_greater(shape->dims[i], 1);
    if (product > KT_MAX_ELEMENTS) return false;
  }
  return true;
}

int64_t kt_shape_elements(const kt_shape *shape) {
  int64_t product = 1;
  for (int i = 0; i < shape->rank; i++) product *= shape->dims[i];
  return product;
}

size_t kt_tensor_bytes(kt_dtype dtype, const kt_shape *shape) {
  return (size_t)kt_shape_elements(shape) * kt_dtype_size(dtype);
}

bool kt_shape_equal(const kt_shape *a, const kt_shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

kt_shape_string kt_shape_text(const kt_shape *shape) {
  kt_shape_string string = {.text = "scalar"};
  size_t size = 0;
  for (int i = 0; i < shape->rank && i < KT_MAX_RANK; i++) {
    size += (size_t)snprintf(string.text + size, sizeof string.text - size, "%s%" PRId64,
                             i ? "x" : "", shape->dims[i]);
  }
  return string;
}

bool kt_shape_parse(const char *text, kt_shape *shape) {
  *shape = (kt_shape){0};
  if (strcmp(text, "scalar") == 0) return true;
  while (isdigit((unsigned char)*text) && shape->rank < KT_MAX_RANK) {
    char *end;
    shape->dims[shape->rank++] = strtoll(text, &end, 10);
    if (*end != 'x') return !*end && kt_shape_is_valid(shape);
    text = end + 1;
  }
  return false;
}

void kt_fill_random(kt_random *random, kt_dtype dtype, int64_t count, void *elements) {
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = kt_random_bits(random);
    switch (dtype) {
      case KT_FLOAT32: ((float *)elements)[i] = (float)(bits >> 40) * 0x1p-23F - 1; break;
      case KT_INT32: ((int32_t *)elements)[i] = (int32_t)(bits & 1); break;
      case KT_INT64: ((int64_t *)elements)[i] = (int64_t)(bits & 1); break;
      case KT_BOOL: ((uint8_t *)elements)[i] = (uint8_t)(bits & 1); break;
    }
  }
}
