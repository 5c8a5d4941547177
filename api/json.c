/* The JSON values that several results share. */
#include "api/json.h"

#include <math.h>

json_t *kt_json_text(kt_arena *arena, const char *text) {
  json_t *string = text ? json_string(text) : json_null();
  return string ? string : json_string(kt_printable(arena, text));
}

json_t *kt_json_number(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

json_t *kt_json_if_known(double value) {
  return value > 0 ? kt_json_number(value) : json_null();
}

json_t *kt_json_words(kt_arena *arena, kt_words words) {
  json_t *list = json_array();
  for (int i = 0; i < words.count; i++)
    json_array_append_new(list, kt_json_text(arena, words.items[i]));
  return list;
}

static json_t *json_shape(const kt_shape *shape) {
  json_t *list = json_array();
  for (int i = 0; i < shape->rank; i++) json_array_append_new(list, json_integer(shape->dims[i]));
  return list;
}

json_t *kt_json_tensor(kt_arena *arena, const kt_tensor_info *tensor) {
  json_t *object = json_pack("{so ss so}", "name", kt_json_text(arena, tensor->name), "dtype",
                             kt_dtype_name(tensor->dtype), "shape", json_shape(&tensor->shape));
  if (kt_shape_equal(&tensor->least, &tensor->shape)) return object;
  kt_words names = {.items = (const char **)tensor->dimensions, .count = tensor->shape.rank};
  json_object_set_new(object, "least_shape", json_shape(&tensor->least));
  json_object_set_new(object, "dimensions", kt_json_words(arena, names));
  return object;
}

json_t *kt_json_note(kt_arena *arena, const kt_note *note) {
  return json_pack("{so so so so so so}", "text", kt_json_text(arena, note->text), "label",
                   kt_json_text(arena, note->label), "flops", kt_json_number(note->flops),
                   "layouts", kt_json_text(arena, note->layouts), "origin",
                   kt_json_text(arena, note->origin), "schedule",
                   kt_json_text(arena, note->schedule));
}

json_t *kt_json_call(kt_arena *arena, const kt_source_node *nodes, kt_node_set set) {
  json_t *list = json_array();
  for (int i = 0; i < set.count; i++) {
    const kt_source_node *node = &nodes[set.positions[i]];
    json_array_append_new(list, json_pack("{so so}", "name", kt_json_text(arena, node->name),
                                          "operator", kt_json_text(arena, node->operator_type)));
  }
  return json_pack("{so sb}", "nodes", list, "has_more_nodes", set.is_partial);
}

static void release(void *json) {
  json_decref(json);
}

json_t **kt_json_arrays(kt_arena *arena, int count) {
  json_t **arrays = KT_NEW(arena, json_t *, count);
  for (int i = 0; i < count; i++) {
    arrays[i] = json_array();
    kt_arena_defer(arena, release, arrays[i]);
  }
  return arrays;
}
