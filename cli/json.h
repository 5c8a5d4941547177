/* Results for programs: the object that --json prints. */
#ifndef KT_CLI_JSON_H
#define KT_CLI_JSON_H

#include "api/json.h"
#include "kerntune/compiler.h"

/* Prints the object and frees it. NULL, which Jansson gives when memory runs out, is a failure. */
kt_status kt_print_json(json_t *object);

/* The result that a job has, which lives as long as `arena`. */
kt_status kt_read_result(kt_arena *arena, const kt_job *job, json_t **result);

/* A member of an object; "", 0 or false if it is null. */
const char *kt_text_at(const json_t *object, const char *key);
double kt_number_at(const json_t *object, const char *key);
bool kt_flag_at(const json_t *object, const char *key);

#endif
