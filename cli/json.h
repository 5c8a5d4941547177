/* Results for programs: the object that --json prints. */
#ifndef KT_CLI_JSON_H
#define KT_CLI_JSON_H

#include <jansson.h>

#include "base/text.h"

/* A string; if `text` is not UTF-8, as kt_printable spells it. Null for NULL. */
json_t *kt_json_text(kt_arena *arena, const char *text);

/* Null unless `value` is finite. */
json_t *kt_json_number(double value);

/* Prints the object and frees it. NULL, which Jansson gives when memory runs out, is a failure. */
kt_status kt_print_json(json_t *object);

#endif
