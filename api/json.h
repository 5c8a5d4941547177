/* Values for the JSON objects that results are given as. */
#ifndef KT_API_JSON_H
#define KT_API_JSON_H

#include <jansson.h>

#include "base/text.h"
#include "runtime/artifact.h"

/* A string; if `text` is not UTF-8, as kt_printable spells it. Null for NULL. */
json_t *kt_json_text(kt_arena *arena, const char *text);

/* Null unless `value` is finite. */
json_t *kt_json_number(double value);

/* Null unless `value` is above zero. */
json_t *kt_json_if_known(double value);

/* An array of strings. */
json_t *kt_json_words(kt_arena *arena, kt_words words);

/* {name, dtype, shape}; with ranges also {least_shape, dimensions} */
json_t *kt_json_tensor(kt_arena *arena, const kt_tensor_info *tensor);

/* {text, label, flops, layouts, origin, schedule} */
json_t *kt_json_note(kt_arena *arena, const kt_note *note);

/* {nodes: [{name, operator}], has_more_nodes}, for a call that computes `set` of `nodes`. */
json_t *kt_json_call(kt_arena *arena, const kt_source_node *nodes, kt_node_set set);

/* So many empty arrays, which are freed with `arena` unless something else holds them. */
json_t **kt_json_arrays(kt_arena *arena, int count);

#endif
