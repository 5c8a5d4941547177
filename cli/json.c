/* JSON on standard output. */
#include "cli/json.h"

#include <math.h>

json_t *kt_json_text(kt_arena *arena, const char *text) {
  json_t *string = text ? json_string(text) : json_null();
  return string ? string : json_string(kt_printable(arena, text));
}

json_t *kt_json_number(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

kt_status kt_print_json(json_t *object) {
  if (!object) return kt_out_of_memory();
  json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
  putchar('\n');
  json_decref(object);
  return NULL;
}
