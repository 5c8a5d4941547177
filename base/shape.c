/* Checking, comparing, printing and parsing shapes. */
#include "base/shape.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

kt_shape_string kt_shape_range_text(const kt_shape *least, const kt_shape *most) {
  kt_shape_string string = {.text = "scalar"};
  size_t size = 0;
  for (int i = 0; i < most->rank && i < KT_MAX_RANK; i++) {
    size += (size_t)snprintf(string.text + size, sizeof string.text - size, "%s%" PRId64,
                             i ? "x" : "", least->dims[i]);
    if (least->dims[i] == most->dims[i]) continue;
    size += (size_t)snprintf(string.text + size, sizeof string.text - size, "..%" PRId64,
                             most->dims[i]);
  }
  return string;
}

kt_shape_string kt_shape_text(const kt_shape *shape) {
  return kt_shape_range_text(shape, shape);
}

bool kt_shape_range_parse(const char *text, kt_shape *least, kt_shape *most) {
  *least = *most = (kt_shape){0};
  if (strcmp(text, "scalar") == 0) return true;
  while (isdigit((unsigned char)*text) && most->rank < KT_MAX_RANK) {
    char *end;
    int64_t first = strtoll(text, &end, 10), last = first;
    if (strncmp(end, "..", 2) == 0 && isdigit((unsigned char)end[2]))
      last = strtoll(end + 2, &end, 10);
    if (last < first) return false;
    least->dims[least->rank++] = first, most->dims[most->rank++] = last;
    if (*end != 'x') return !*end && kt_shape_is_valid(most);
    text = end + 1;
  }
  return false;
}

bool kt_shape_parse(const char *text, kt_shape *shape) {
  kt_shape least;
  return kt_shape_range_parse(text, &least, shape) && kt_shape_equal(&least, shape);
}
