/* Arithmetic on shapes, and the limit on a tensor's size. */
#ifndef KT_BASE_SHAPE_H
#define KT_BASE_SHAPE_H

#include "base/dtype.h"

/* Kernels may index any tensor with 32-bit integers. */
#define KT_MAX_ELEMENTS ((int64_t)INT32_MAX)

/* Of a model: the dimensions that have a range of sizes, with those that a run finds in its data.
 */
enum { KT_MOST_DIMENSIONS = 64 };

typedef struct kt_dimension {
  const char *name;
  int64_t least, most;
} kt_dimension;

/* Whether the rank, each dimension and the product of the non-zero ones are within the limits. */
bool kt_shape_is_valid(const kt_shape *shape);

/* For a valid shape. */
int64_t kt_shape_elements(const kt_shape *shape);
size_t kt_tensor_bytes(kt_dtype dtype, const kt_shape *shape);

bool kt_shape_equal(const kt_shape *a, const kt_shape *b);

/* "1x3x224x224", or "scalar". Use as `kt_shape_text(&shape).text` within one expression. */
typedef struct kt_shape_string {
  char text[KT_MAX_RANK * 43 + 1];
} kt_shape_string;
kt_shape_string kt_shape_text(const kt_shape *shape);

/* The same with a range where the two differ: "1x3x160..1280x160..1280". */
kt_shape_string kt_shape_range_text(const kt_shape *least, const kt_shape *most);

/* Read what those two write. False if it is malformed or not valid. */
bool kt_shape_parse(const char *text, kt_shape *shape);
bool kt_shape_range_parse(const char *text, kt_shape *least, kt_shape *most);

#endif
