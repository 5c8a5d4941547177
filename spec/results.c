/* A cache has its parameters beside each time; T4 has them apart, and a list of measurements. */
#include "spec/results.h"

#include <math.h>
#include <string.h>

#include "spec/json_file.h"

static bool says(const json_t *object, const char *key, const char *text) {
  const char *given = json_string_value(json_object_get(object, key));
  return given && strcmp(given, text) == 0;
}

static kt_status add_parameter(kt_arena *arena, const char *name, kt_results *results) {
  if (!name) return kt_fail(KT_INVALID, "its \"tune_params_keys\" must be strings");
  if (results->parameters.count == KT_MOST_PARAMETERS)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d parameters", KT_MOST_PARAMETERS);
  KT_PUSH(arena, results->parameters, (kt_parameter){.name = name});
  return NULL;
}

/* A failure has a word in the place of its time. */
static kt_status add_result(kt_arena *arena, const json_t *configuration, const json_t *time,
                            double unit, kt_results *results) {
  int *choices = KT_NEW(arena, int, results->parameters.count);
  for (int i = 0; i < results->parameters.count; i++) {
    kt_parameter *parameter = &results->parameters.items[i];
    kt_datum value;
    if (!kt_datum_of_json(json_object_get(configuration, parameter->name), &value)) {
      return kt_fail(KT_INVALID, "result %d has no number or string for '%s'; correct or remove it",
                     results->all.count + 1, parameter->name);
    }
    KT_TRY(kt_add_parameter_value(arena, parameter, value, &choices[i]));
  }
  double given = json_number_value(time);
  KT_PUSH(arena, results->all, (kt_result){choices, given > 0 ? given * unit : INFINITY});
  return NULL;
}

static kt_status read_cache(kt_arena *arena, json_t *root, kt_results *results) {
  const json_t *names = json_object_get(root, "tune_params_keys");
  for (size_t i = 0; i < json_array_size(names); i++)
    KT_TRY(add_parameter(arena, json_string_value(json_array_get(names, i)), results));
  json_t *cache = json_object_get(root, "cache");
  for (void *at = json_object_iter(cache); at; at = json_object_iter_next(cache, at)) {
    const json_t *entry = json_object_iter_value(at);
    KT_TRY(add_result(arena, entry, json_object_get(entry, "time"), 1, results));
  }
  return NULL;
}

static const json_t *measured_time(const json_t *entry) {
  const json_t *measurements = json_object_get(entry, "measurements");
  for (size_t i = 0; says(entry, "invalidity", "correct") && i < json_array_size(measurements);
       i++) {
    if (says(json_array_get(measurements, i), "name", "time"))
      return json_object_get(json_array_get(measurements, i), "value");
  }
  return NULL;
}

static kt_status read_t4(kt_arena *arena, json_t *root, kt_results *results) {
  const json_t *entries = json_object_get(root, "results"),
               *metadata = json_object_get(root, "metadata");
  double unit = says(metadata, "timeunit", "seconds")        ? 1e3
                : says(metadata, "timeunit", "microseconds") ? 1e-3
                : says(metadata, "timeunit", "nanoseconds")  ? 1e-6
                                                             : 1;
  json_t *first = json_object_get(json_array_get(entries, 0), "configuration");
  for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at))
    KT_TRY(add_parameter(arena, json_object_iter_key(at), results));
  for (size_t i = 0; i < json_array_size(entries); i++) {
    const json_t *entry = json_array_get(entries, i);
    KT_TRY(add_result(arena, json_object_get(entry, "configuration"), measured_time(entry), unit,
                      results));
  }
  return NULL;
}

kt_status kt_read_results(kt_arena *arena, const char *path, kt_results *results) {
  json_t *root;
  *results = (kt_results){0};
  KT_TRY(kt_load_json_file(arena, path, &root));
  KT_TRY(kt_annotate((json_object_get(root, "cache") ? read_cache : read_t4)(arena, root, results),
                     "%s", path));
  if (results->all.count && results->parameters.count) return NULL;
  return kt_fail(KT_INVALID, "%s holds no results; give a cache of Kernel Tuner's, or a T4 file",
                 path);
}
