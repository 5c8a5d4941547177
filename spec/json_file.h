/* JSON files of other tuners. */
#ifndef KT_SPEC_JSON_FILE_H
#define KT_SPEC_JSON_FILE_H

#include <jansson.h>

#include "spec/expression.h"

/* Gzipped or not, and of at most 1 GiB unpacked. `root` dies with `arena`. */
kt_status kt_load_json_file(kt_arena *arena, const char *path, json_t **root);

/* False unless `value` is a number, a bool or a string. */
bool kt_datum_of_json(const json_t *value, kt_datum *datum);
json_t *kt_json_of_datum(kt_datum datum);

#endif
