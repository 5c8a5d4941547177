/* Numbers are read as JSON's, which no locale changes. */
#include "api/constant_value.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "api/running/tensor_file.h"

static kt_status take_number(const json_t *number, kt_dtype dtype, void *elements, int64_t at) {
  double real = json_is_boolean(number) ? json_is_true(number) : json_number_value(number);
  bool is_number = json_is_number(number) || json_is_boolean(number);
  if (is_number && kt_is_float(dtype) && isfinite(kt_round_to(dtype, real))) {
    kt_traits_of(dtype)->from_double(elements, at, real);
    return NULL;
  }
  if (is_number && !kt_is_float(dtype) &&
      (json_is_integer(number) || (real == floor(real) && fabs(real) < 0x1p53))) {
    int64_t whole = json_is_integer(number) ? json_integer_value(number) : (int64_t)real;
    kt_set_integer_element(dtype, elements, at, whole);
    if (whole >= kt_traits_of(dtype)->least && whole <= kt_traits_of(dtype)->most) return NULL;
  }
  return kt_fail(KT_INVALID, "value %d is not one that %s holds", (int)at + 1,
                 kt_dtype_name(dtype));
}

kt_status kt_read_constant(kt_arena *arena, const char *value, kt_stored_tensor *tensor,
                           bool *has_shape) {
  char *text = kt_format(arena, "[%s]", value);
  for (char *at = text; *at; at++) *at = (char)tolower((unsigned char)*at);
  *has_shape = strstr(text, ".npy]") || strstr(text, ".pb]");
  if (*has_shape)
    return kt_read_any_shape(arena, value, tensor->type, NULL, &tensor->shape, &tensor->elements);

  json_t *list = json_loads(text, 0, NULL);
  if (!list) {
    return kt_fail(KT_INVALID,
                   "'%s' is neither numbers, such as 16000 or 0.5,1,0, nor a .npy or .pb file",
                   value);
  }
  int64_t count = (int64_t)json_array_size(list);
  void *elements = kt_allocate(arena, (size_t)count, sizeof(int64_t));
  kt_status status = NULL;
  for (int64_t i = 0; i < count && !status; i++)
    status = take_number(json_array_get(list, (size_t)i), tensor->type, elements, i);
  json_decref(list);
  tensor->shape = (kt_shape){.rank = 1, .dims = {count}}, tensor->elements = elements;
  return status;
}
