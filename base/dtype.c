/* The table of element types, and conversions of single elements. */
#include "base/dtype.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static double from_float32(const void *elements, int64_t at) {
  return ((const float *)elements)[at];
}

static void to_float32(void *elements, int64_t at, double value) {
  ((float *)elements)[at] = (float)value;
}

static double from_float64(const void *elements, int64_t at) {
  return ((const double *)elements)[at];
}

static void to_float64(void *elements, int64_t at, double value) {
  ((double *)elements)[at] = value;
}

/* IEEE 754's binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
enum {
  HALF_SIGN = 0x8000,
  HALF_INFINITY = 0x7c00,
  HALF_NAN = 0x7e00,
  HALF_SMALLEST_NORMAL = 0x400
};
enum { DROPPED_BITS = 23 - 10, BIAS_DIFFERENCE = (127 - 15) << 23 };

static double from_float16(const void *elements, int64_t at) {
  uint32_t half = ((const uint16_t *)elements)[at], size = half & ~(uint32_t)HALF_SIGN;
  uint32_t bits = (size << DROPPED_BITS) + BIAS_DIFFERENCE;
  float value;
  memcpy(&value, &bits, sizeof value);
  if (size < HALF_SMALLEST_NORMAL) value = (float)size * 0x1p-24F;
  if (size >= HALF_INFINITY) value = size == HALF_INFINITY ? INFINITY : NAN;
  return half & HALF_SIGN ? -value : value;
}

static void to_float16(void *elements, int64_t at, double value) {
  float size = fabsf((float)value);
  uint32_t bits, half = HALF_NAN;
  memcpy(&bits, &size, sizeof bits);
  if (size < 0x1p-14F) {
    half = (uint32_t)nearbyintf(size * 0x1p24F);
  } else if (!isnan(size)) {
    bits += (1U << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1); /* ties to even */
    half = (uint32_t)kt_lesser((bits - BIAS_DIFFERENCE) >> DROPPED_BITS, HALF_INFINITY);
  }
  ((uint16_t *)elements)[at] = (uint16_t)(signbit(value) ? half | HALF_SIGN : half);
}

/* clang-format off */
const kt_dtype_traits kt_dtypes[] = {
    {.dtype = KT_FLOAT32, .name = "float32", .short_name = "f32", .npy_code = "f4",
     .c_name = "float", .kind = KT_FLOAT_KIND, .bits = 32,
     .value_type = KT_FLOAT32, .accumulator = KT_FLOAT32,
     .largest = FLT_MAX, .smallest_normal = FLT_MIN, .epsilon = FLT_EPSILON,
     .to_double = from_float32, .from_double = to_float32},
    {.dtype = KT_FLOAT16, .name = "float16", .short_name = "f16", .npy_code = "f2",
     .c_name = "unsigned short", .kind = KT_FLOAT_KIND, .bits = 16,
     .value_type = KT_FLOAT32, .accumulator = KT_FLOAT32,
     .largest = 65504, .smallest_normal = 0x1p-14, .epsilon = 0x1p-10,
     .to_double = from_float16, .from_double = to_float16},
    {.dtype = KT_FLOAT64, .name = "float64", .short_name = "f64", .npy_code = "f8",
     .c_name = "double", .kind = KT_FLOAT_KIND, .bits = 64,
     .value_type = KT_FLOAT32, .accumulator = KT_FLOAT64,
     .largest = DBL_MAX, .smallest_normal = DBL_MIN, .epsilon = DBL_EPSILON,
     .to_double = from_float64, .from_double = to_float64},
{.dtype = KT_INT64, .name = "int64", .short_name = "i64", .npy_code = "i8",
     .c_name = "i64", .kind = KT_SIGNED_KIND, .bits = 64,
     .value_type = KT_INT64, .accumulator = KT_INT64, .least = INT64_MIN, .most = INT64_MAX},
    {.dtype = KT_INT32, .name = "int32", .short_name = "i32", .npy_code = "i4",
     .c_name = "int", .kind = KT_SIGNED_KIND, .bits = 32,
     .value_type = KT_INT64, .accumulator = KT_INT32, .least = INT32_MIN, .most = INT32_MAX},
    {.dtype = KT_INT16, .name = "int16", .short_name = "i16", .npy_code = "i2",
     .c_name = "short", .kind = KT_SIGNED_KIND, .bits = 16,
     .value_type = KT_INT64, .accumulator = KT_INT32, .least = INT16_MIN, .most = INT16_MAX},
    {.dtype = KT_INT8, .name = "int8", .short_name = "i8", .npy_code = "i1",
     .c_name = "signed char", .kind = KT_SIGNED_KIND, .bits = 8,
     .value_type = KT_INT64, .accumulator = KT_INT32, .least = INT8_MIN, .most = INT8_MAX},
    {.dtype = KT_UINT32, .name = "uint32", .short_name = "u32", .npy_code = "u4",
     .c_name = "unsigned int", .kind = KT_UNSIGNED_KIND, .bits = 32,
     .value_type = KT_INT64, .accumulator = KT_INT64, .least = 0, .most = UINT32_MAX},
    {.dtype = KT_UINT16, .name = "uint16", .short_name = "u16", .npy_code = "u2",
     .c_name = "unsigned short", .kind = KT_UNSIGNED_KIND, .bits = 16,
     .value_type = KT_INT64, .accumulator = KT_INT32, .least = 0, .most = UINT16_MAX},
{.dtype = KT_UINT8, .name = "uint8", .short_name = "u8", .npy_code = "u1",
     .c_name = "unsigned char", .kind = KT_UNSIGNED_KIND, .bits = 8,
     .value_type = KT_INT64, .accumulator = KT_INT32, .least = 0, .most = UINT8_MAX},
    {.dtype = KT_BOOL, .name = "bool", .short_name = "bool", .npy_code = "b1",
     .c_name = "unsigned char", .kind = KT_BOOL_KIND, .bits = 8,
     .value_type = KT_BOOL, .accumulator = KT_BOOL, .least = 0, .most = 1},
    {0},
};
/* clang-format on */

const kt_dtype_traits *kt_traits_of(int64_t number) {
  for (const kt_dtype_traits *row = kt_dtypes; row->name; row++) {
    if (row->dtype == number) return row;
  }
  return NULL;
}

const char *kt_dtype_name(kt_dtype dtype) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  return traits ? traits->name : NULL;
}

size_t kt_dtype_size(kt_dtype dtype) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  return traits ? (size_t)traits->bits / 8 : 0;
}

kt_dtype_list kt_dtype_names(void) {
  kt_dtype_list list = {0};
  for (const kt_dtype_traits *row = kt_dtypes; row->name; row++) {
    size_t used = strlen(list.text);
    const char *separator = row[1].name ? ", " : " or ";
    snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? separator : "", row->name);
  }
  return list;
}

bool kt_is_float(kt_dtype dtype) {
  return kt_traits_of(dtype)->kind == KT_FLOAT_KIND;
}

bool kt_is_integer(kt_dtype dtype) {
  return kt_traits_of(dtype)->value_type == KT_INT64;
}

bool kt_is_narrow(kt_dtype dtype) {
  return dtype != KT_BOOL && kt_traits_of(dtype)->bits < 32;
}

int kt_dtype_lanes(kt_dtype dtype, int vector_bits) {
  return vector_bits / kt_traits_of(dtype)->bits;
}

double kt_element_as_double(kt_dtype dtype, const void *elements, int64_t at) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  return traits->to_double ? traits->to_double(elements, at)
                           : (double)kt_integer_element(dtype, elements, at);
}

int64_t kt_integer_element(kt_dtype dtype, const void *elements, int64_t at) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  int64_t value;
  switch (traits->bits) {
    case 8: value = (int64_t)((const int8_t *)elements)[at]; break;
    case 16: value = ((const int16_t *)elements)[at]; break;
    case 32: value = ((const int32_t *)elements)[at]; break;
    default: value = ((const int64_t *)elements)[at]; break;
  }
  if (traits->kind == KT_BOOL_KIND) return value != 0;
  return traits->kind == KT_UNSIGNED_KIND ? value & traits->most : value;
}

void kt_set_integer_element(kt_dtype dtype, void *elements, int64_t at, int64_t value) {
  if (dtype == KT_BOOL) value = value != 0;
  switch (kt_traits_of(dtype)->bits) {
    case 8: ((uint8_t *)elements)[at] = (uint8_t)value; break;
    case 16: ((uint16_t *)elements)[at] = (uint16_t)value; break;
    case 32: ((uint32_t *)elements)[at] = (uint32_t)value; break;
    default: ((int64_t *)elements)[at] = value; break;
  }
}

double kt_round_to(kt_dtype dtype, double value) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  union {
    double whole;
    float single;
    uint16_t half;
  } element;
  traits->from_double(&element, 0, value);
  return traits->to_double(&element, 0);
}

void kt_fill_random(kt_random *random, kt_dtype dtype, int64_t count, void *elements) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = kt_random_bits(random);
    if (traits->from_double) {
      traits->from_double(elements, i, (double)(bits >> 40) * 0x1p-23 - 1);
    } else {
      kt_set_integer_element(dtype, elements, i, (int64_t)(bits & 1));
    }
  }
}
