/* The readers of plain values. */
#include "base/option_field.h"

#include <inttypes.h>
#include <string.h>

KT_OPTION_READER(kt_read_flag) {
  *(bool *)place = true;
  return NULL;
}

KT_OPTION_READER(kt_read_string) {
  const char **string = place;
  if (*string && strcmp(*string, value) != 0) return "one value, and was given another before";
  *string = value;
  return NULL;
}

KT_OPTION_READER(kt_read_strings) {
  KT_PUSH(arena, *(kt_words *)place, value);
  return NULL;
}

KT_OPTION_READER(kt_read_number) {
  if (kt_parse_integer(value, field->least, field->most, place)) return NULL;
  return kt_format(arena, "a whole number from %" PRId64 " to %" PRId64, field->least, field->most);
}

kt_status kt_read_option(kt_arena *arena, const kt_option_field *field, const char *name,
                         const char *value, void *owner) {
  const char *wanted = field->read(arena, field, value, (char *)owner + field->offset);
  return wanted ? kt_fail(KT_INVALID, "%s cannot be '%s': it takes %s", name, value, wanted) : NULL;
}
