/* Element types, as one table of traits. Whatever depends on a type asks its row. */
#ifndef KT_BASE_DTYPE_H
#define KT_BASE_DTYPE_H

#include <stdbool.h>

#include "base/numbers.h"
#include "kerntune/tensor.h"

/* Numbered as DLPack's type codes. */
typedef enum kt_dtype_kind {
  KT_SIGNED_KIND = 0,
  KT_UNSIGNED_KIND = 1,
  KT_FLOAT_KIND = 2,
  KT_BOOL_KIND = 6,
} kt_dtype_kind;

typedef struct kt_dtype_traits {
  kt_dtype dtype;         /* also its number in ONNX */
  const char *name;       /* "float32" */
  const char *short_name; /* in a workload's text: "f32" */
  const char *npy_code;   /* NumPy's, without the byte order: "f4" */
  const char *c_name;     /* what holds an element in CUDA and OpenCL C */
  kt_dtype_kind kind;     /* with `bits`, it gives LLVM's type and DLPack's */
  int bits;

  kt_dtype value_type;  /* of the expression that loads it: KT_FLOAT32, KT_INT64 or KT_BOOL */
  kt_dtype accumulator; /* what a sum of its elements, or of their products, is kept in */

  int64_t least, most; /* of an integer or a bool */

  /* Of a float. */
  double largest, smallest_normal;
  double epsilon; /* the distance from 1 to the next number */
  double (*to_double)(const void *elements, int64_t at);
  void (*from_double)(void *elements, int64_t at, double value); /* ties to even */
} kt_dtype_traits;

/* It ends with a row of zeros. */
extern const kt_dtype_traits kt_dtypes[];

/* The row of ONNX's type `number`, or NULL if there is none. */
const kt_dtype_traits *kt_traits_of(int64_t number);

/* The names, for a message: "float32, float16, ... or bool". */
typedef struct kt_dtype_list {
  char text[160];
} kt_dtype_list;
kt_dtype_list kt_dtype_names(void);

/* The rest is for types that have a row. */

bool kt_is_float(kt_dtype dtype);
bool kt_is_integer(kt_dtype dtype);

/* Whether it is a number of fewer than 32 bits, which is widened before any arithmetic. */
bool kt_is_narrow(kt_dtype dtype);

/* How many elements fill a vector of `vector_bits`. */
int kt_dtype_lanes(kt_dtype dtype, int vector_bits);

/* Element `at` of an array of any type. */
double kt_element_as_double(kt_dtype dtype, const void *elements, int64_t at);

/* Element `at` of an array of integers or bools. A value that does not fit wraps. */
int64_t kt_integer_element(kt_dtype dtype, const void *elements, int64_t at);
void kt_set_integer_element(kt_dtype dtype, void *elements, int64_t at, int64_t value);

/* The nearest value that the float type holds. */
double kt_round_to(kt_dtype dtype, double value);

/* Random elements: floats in [-1, 1], and integers 0 or 1, which suit any index or mask. */
void kt_fill_random(kt_random *random, kt_dtype dtype, int64_t count, void *elements);

#endif
