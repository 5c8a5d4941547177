/* Reading the JSON that a job leaves.
 *
 * The library and the program are built together, so a member that is absent or of another type is
 * a mistake in one of them. Each kt_..._at then ends the program with an error that names the key.
 */
#ifndef KT_CLI_JSON_H
#define KT_CLI_JSON_H

#include <jansson.h>

#include "base/text.h"

/* The value lives as long as `arena`. */
kt_status kt_read_json(kt_arena *arena, const char *text, const json_t **value);

/* For a result that has one of several forms. Read each form with the functions below. */
bool kt_has_member(const json_t *object, const char *key);

/* A member of an object. A string, number or object may be null, which gives "", 0 or NULL. */
const char *kt_text_at(const json_t *object, const char *key);
double kt_number_at(const json_t *object, const char *key);
const json_t *kt_object_at(const json_t *object, const char *key);
bool kt_flag_at(const json_t *object, const char *key);

/* A member that is a time in milliseconds, as kt_milliseconds spells it. */
const char *kt_time_at(kt_arena *arena, const json_t *object, const char *key);

/* A member that is a count, as kt_counted spells it. */
const char *kt_count_at(kt_arena *arena, const json_t *object, const char *key, const char *noun);

/* A tensor's "shape", such as "1x3x224x224". */
const char *kt_shape_of(kt_arena *arena, const json_t *tensor);

/* The items of a member that is an array. */
typedef KT_LIST(const json_t *) kt_json_list;
kt_json_list kt_list_at(kt_arena *arena, const json_t *object, const char *key);

/* A string as it is, or a number. */
const char *kt_scalar_text(kt_arena *arena, const json_t *value);

#endif
