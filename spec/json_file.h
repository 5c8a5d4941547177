/* JSON files of other tuners. */
#ifndef KT_SPEC_JSON_FILE_H
#define KT_SPEC_JSON_FILE_H

#include <jansson.h>

#include "spec/expression.h"

/* Gzipped or not, and of at most 1 GiB unpacked. `root` dies with `arena`. */
kt_status kt_load_json_file(kt_arena *arena, const char *path, json_t **root);

/* Likewise, but plain and in memory. `name` is for messages. */
kt_status kt_load_json(kt_arena *arena, const char *name, kt_bytes text, json_t **root);

/* Takes `value`, and frees it with `arena`. */
json_t *kt_keep_json(kt_arena *arena, json_t *value);

/* Compact, with sorted keys; "" for NULL. */
const char *kt_canonical_json(kt_arena *arena, const json_t *value, size_t more_flags);

/* The member if it is a string, and otherwise `otherwise`. */
const char *kt_json_string_at(const json_t *object, const char *key, const char *otherwise);

/* Whether the member is that word, in any letter case. */
bool kt_json_says(const json_t *object, const char *key, const char *word);

/* False unless `value` is a number, a bool or a string. */
bool kt_datum_of_json(const json_t *value, kt_datum *datum);
json_t *kt_json_of_datum(kt_datum datum);

#endif
