/* JSON values from text and numbers that JSON may not be able to hold. */
#include "api/json.h"

#include <math.h>

json_t *kt_json_text(kt_arena *arena, const char *text) {
  json_t *string = text ? json_string(text) : json_null();
  return string ? string : json_string(kt_printable(arena, text));
}

json_t *kt_json_number(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}
