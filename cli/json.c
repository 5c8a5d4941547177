/* JSON on standard output. */
#include "cli/json.h"

kt_status kt_print_json(json_t *object) {
  if (!object) return kt_out_of_memory();
  json_dumpf(object, stdout, KT_JSON_STYLE);
  putchar('\n');
  json_decref(object);
  return NULL;
}

static void release(void *object) {
  json_decref(object);
}

kt_status kt_read_result(kt_arena *arena, const kt_job *job, json_t **result) {
  *result = json_loads(kt_job_result(job), 0, NULL);
  kt_arena_defer(arena, release, *result);
  return *result ? NULL : kt_out_of_memory();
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
