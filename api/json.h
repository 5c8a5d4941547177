/* Values for the JSON objects that results are given as. */
#ifndef KT_API_JSON_H
#define KT_API_JSON_H

#include <jansson.h>

#include "base/text.h"

#define KT_JSON_STYLE (JSON_INDENT(2) | JSON_REAL_PRECISION(15))

/* A string; if `text` is not UTF-8, as kt_printable spells it. Null for NULL. */
json_t *kt_json_text(kt_arena *arena, const char *text);

/* Null unless `value` is finite. */
json_t *kt_json_number(double value);

#endif
