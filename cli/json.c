/* The members of a result. */
#include "cli/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/shape.h"
#include "cli/table.h"

static void release(void *object) {
  json_decref(object);
}

kt_status kt_read_json(kt_arena *arena, const char *text, const json_t **value) {
  json_t *read = json_loads(text, 0, NULL);
  kt_arena_defer(arena, release, read);
  *value = read;
  return read ? NULL : kt_out_of_memory();
}

/* `has_type` says whether `value`, the member, is of the type that `expected` names. */
static const json_t *checked(const json_t *value, bool has_type, const char *key,
                             const char *expected) {
  if (has_type) return value;
  fprintf(stderr, "error: the result's '%s' is not %s; this is a bug, and --json avoids it\n", key,
          value ? expected : "there");
  exit(EXIT_FAILURE);
}

bool kt_has_member(const json_t *object, const char *key) {
  return json_object_get(object, key) != NULL;
}

const char *kt_text_at(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  if (json_is_null(value)) return "";
  return json_string_value(checked(value, json_is_string(value), key, "a string"));
}

double kt_number_at(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  if (json_is_null(value)) return 0;
  return json_number_value(checked(value, json_is_number(value), key, "a number"));
}

bool kt_flag_at(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  return json_is_true(checked(value, json_is_boolean(value), key, "true or false"));
}

const json_t *kt_object_at(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  return json_is_null(value) ? NULL : checked(value, json_is_object(value), key, "an object");
}

const char *kt_time_at(kt_arena *arena, const json_t *object, const char *key) {
  return kt_milliseconds(arena, kt_number_at(object, key));
}

const char *kt_count_at(kt_arena *arena, const json_t *object, const char *key, const char *noun) {
  const json_t *value = json_object_get(object, key);
  checked(value, json_is_integer(value), key, "a whole number");
  return kt_counted(arena, json_integer_value(value), noun);
}

static kt_shape shape_at(kt_arena *arena, const json_t *tensor, const char *key) {
  kt_json_list dims = kt_list_at(arena, tensor, key);
  kt_shape shape = {.rank = dims.count};
  for (int i = 0; i < dims.count; i++) shape.dims[i] = json_integer_value(dims.items[i]);
  return shape;
}

const char *kt_shape_of(kt_arena *arena, const json_t *tensor) {
  kt_shape most = shape_at(arena, tensor, "shape");
  kt_shape least =
      kt_has_member(tensor, "least_shape") ? shape_at(arena, tensor, "least_shape") : most;
  return kt_format(arena, "%s", kt_shape_range_text(&least, &most).text);
}

kt_json_list kt_list_at(kt_arena *arena, const json_t *object, const char *key) {
  const json_t *array = json_object_get(object, key);
  checked(array, json_is_array(array), key, "an array");
  kt_json_list list = {0};
  for (size_t i = 0; i < json_array_size(array); i++)
    KT_PUSH(arena, list, json_array_get(array, i));
  return list;
}

const char *kt_scalar_text(kt_arena *arena, const json_t *value) {
  return json_is_string(value) ? json_string_value(value)
                               : kt_format(arena, "%.15g", json_number_value(value));
}
