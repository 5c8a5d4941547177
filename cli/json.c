/* The members of a result. */
#include "cli/json.h"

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

const char *kt_text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

double kt_number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

bool kt_flag_at(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

const char *kt_time_at(kt_arena *arena, const json_t *object, const char *key) {
  return kt_milliseconds(arena, kt_number_at(object, key));
}

const char *kt_count_at(kt_arena *arena, const json_t *object, const char *key, const char *noun) {
  return kt_counted(arena, json_integer_value(json_object_get(object, key)), noun);
}

const char *kt_shape_of(kt_arena *arena, const json_t *tensor) {
  kt_json_list dims = kt_list_at(arena, tensor, "shape");
  kt_shape shape = {.rank = dims.count};
  for (int i = 0; i < dims.count; i++) shape.dims[i] = json_integer_value(dims.items[i]);
  return kt_format(arena, "%s", kt_shape_text(&shape).text);
}

kt_json_list kt_list_at(kt_arena *arena, const json_t *object, const char *key) {
  const json_t *array = json_object_get(object, key);
  kt_json_list list = {0};
  for (size_t i = 0; i < json_array_size(array); i++)
    KT_PUSH(arena, list, json_array_get(array, i));
  return list;
}
