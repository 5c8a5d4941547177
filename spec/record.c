/* A workload is "kernel NAME size=512x512 parameters=HASH source=HASH arguments=HASH". */
#include "spec/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

static const char prefix[] = "kernel ", size_word[] = " size=";

bool kt_is_kernel_text(const char *workload) {
  return strncmp(workload, prefix, strlen(prefix)) == 0;
}

const char *kt_problem_size_text(kt_arena *arena, kt_datum size) {
  kt_text text = {.arena = arena};
  for (int i = 0; i < size.count; i++)
    kt_append(&text, "%s%" PRId64, i ? "x" : "", size.items[i].integer);
  return kt_text_string(&text);
}

const char *kt_kernel_text(kt_arena *arena, const kt_kernel_identity *identity) {
  return kt_format(arena, "%s%s%s%s parameters=%" PRIx64 " source=%" PRIx64 " arguments=%" PRIx64,
                   prefix, kt_printable(arena, identity->name), size_word,
                   kt_problem_size_text(arena, identity->size), identity->parameters,
                   identity->source, identity->arguments);
}

static bool read_hash(const char **at, const char *word, uint64_t *hash) {
  if (strncmp(*at, word, strlen(word)) != 0) return false;
  char *end;
  *hash = strtoull(*at + strlen(word), &end, 16);
  *at = end;
  return true;
}

bool kt_read_kernel_text(kt_arena *arena, const char *workload, kt_kernel_identity *identity) {
  if (!kt_is_kernel_text(workload)) return false;
  const char *name = workload + strlen(prefix), *at = NULL;
  for (const char *next = name; (next = strstr(next, size_word)); next++) at = next;
  if (!at) return false;
  *identity = (kt_kernel_identity){.name = kt_string_of(arena, name, (size_t)(at - name))};
  at += strlen(size_word);
  const char *size = kt_string_of(arena, at, strcspn(at, " "));
  at += strlen(size);
  return (!*size || kt_problem_size_of_text(arena, size, &identity->size)) &&
         read_hash(&at, " parameters=", &identity->parameters) &&
         read_hash(&at, " source=", &identity->source) &&
         read_hash(&at, " arguments=", &identity->arguments) && !*at;
}

const char *kt_kernel_label(kt_arena *arena, const kt_kernel_identity *identity) {
  return kt_format(arena, "%s%s%s", *identity->name ? identity->name : "unnamed kernel",
                   identity->size.count ? " " : "", kt_problem_size_text(arena, identity->size));
}

uint64_t kt_hash_parameters(kt_parameter_list parameters) {
  uint64_t sum = 0;
  for (int i = 0; i < parameters.count; i++) sum += kt_hash_string(parameters.items[i].name);
  return sum;
}

bool kt_problem_size_of_text(kt_arena *arena, const char *text, kt_datum *size) {
  kt_datum *items = KT_NEW(arena, kt_datum, KT_MOST_SIZE_AXES);
  *size = (kt_datum){KT_LIST_DATUM, .items = items};
  for (size_t length; size->count < KT_MOST_SIZE_AXES; text += length + 1) {
    length = strcspn(text, "xX");
    if (!kt_parse_integer(kt_string_of(arena, text, length), 1, INT64_MAX,
                          &items[size->count++].integer))
      return false;
    if (!text[length]) return true;
  }
  return false;
}

bool kt_problem_size_of_json(kt_arena *arena, const json_t *given, kt_datum *size) {
  size_t count = json_is_array(given) ? json_array_size(given) : given && !json_is_null(given);
  kt_datum *items = KT_NEW(arena, kt_datum, count);
  *size = (kt_datum){KT_LIST_DATUM, .items = items};
  for (size_t i = 0; i < count; i++) {
    const json_t *item = json_is_array(given) ? json_array_get(given, i) : given;
    items[i].integer = json_integer_value(item);
    if (json_is_string(item))
      kt_parse_integer(json_string_value(item), 1, INT64_MAX, &items[i].integer);
    if (items[i].integer < 1 || i == KT_MOST_SIZE_AXES) return false;
  }
  size->count = (int)count;
  return true;
}

json_t *kt_json_of_configuration(kt_parameter_list parameters, const int *choices) {
  json_t *object = json_object();
  for (int i = 0; i < parameters.count; i++) {
    const kt_parameter *parameter = &parameters.items[i];
    json_object_set_new(object, parameter->name,
                        kt_json_of_datum(parameter->values.items[choices[i]]));
  }
  return object;
}

const char *kt_configuration_text(kt_arena *arena, kt_parameter_list parameters,
                                  const int *choices) {
  json_t *object = kt_json_of_configuration(parameters, choices);
  const char *text = kt_canonical_json(arena, object, JSON_ENSURE_ASCII);
  json_decref(object);
  return text;
}

int kt_read_configuration(const char *text, kt_parameter_list parameters, int *choices) {
  json_t *object = json_loads(text, 0, NULL);
  int count = json_is_object(object) ? 0 : -1;
  for (int i = 0; i < parameters.count && count >= 0; i++) {
    kt_datum value;
    if (!kt_datum_of_json(json_object_get(object, parameters.items[i].name), &value)) continue;
    choices[i] = kt_find_parameter_value(&parameters.items[i], value);
    count = choices[i] < 0 ? -1 : count + 1;
  }
  json_decref(object);
  return count;
}
