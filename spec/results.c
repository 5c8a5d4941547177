/* A cache has its parameters beside each time; T4 has them apart, and a list of measurements. */
#include "spec/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/numbers.h"

static kt_status add_parameter(kt_arena *arena, const char *name, kt_results *results) {
  if (!name) return kt_fail(KT_INVALID, "its \"tune_params_keys\" must be strings");
  if (results->parameters.count == KT_MOST_PARAMETERS)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d parameters", KT_MOST_PARAMETERS);
  KT_PUSH(arena, results->parameters, (kt_parameter){.name = name});
  return NULL;
}

/* Such as "2023-12-22 09:54:05.502007+00:00". Both tuners write it in UTC. */
static int64_t date_of(const json_t *entry) {
  struct tm parts = {0};
  const char *rest = strptime(kt_json_string_at(entry, "timestamp", ""), "%Y-%m-%d", &parts);
  rest = rest && *rest ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
  if (!rest || parts.tm_year < 70) return 0;
  return (int64_t)timegm(&parts) * 1000000 +
         (*rest == '.' ? llround(fmin(strtod(rest, NULL), 1) * 1e6) : 0);
}

static kt_status add_result(kt_arena *arena, const json_t *configuration, kt_result result,
                            kt_results *results) {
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
  result.choices = choices;
  if (strcmp(result.invalidity, "correct") != 0) {
    result.milliseconds = INFINITY;
  } else if (!(result.milliseconds > 0 && result.milliseconds < 1e9)) {
    return kt_fail(KT_INVALID, "result %d has neither a time nor a failure; correct or remove it",
                   results->all.count + 1);
  }
  KT_PUSH(arena, results->all, result);
  return NULL;
}

/* A failure has a word in the place of its time, or beside it. Older caches have a huge time. */
static const char *invalidity_in_cache(const json_t *entry) {
  const char *word = kt_json_string_at(entry, "__error__", kt_json_string_at(entry, "time", NULL));
  if (!word)
    return json_number_value(json_object_get(entry, "time")) >= 1e20 ? "runtime" : "correct";
  return strstr(word, "Compilation") ? "compile"
         : strstr(word, "Invalid")   ? "constraints"
                                     : "runtime";
}

static kt_status read_cache(kt_arena *arena, json_t *root, kt_results_list *list) {
  kt_results results = {0};
  const json_t *names = json_object_get(root, "tune_params_keys");
  for (size_t i = 0; i < json_array_size(names); i++)
    KT_TRY(add_parameter(arena, json_string_value(json_array_get(names, i)), &results));
  json_t *cache = json_object_get(root, "cache");
  for (void *at = json_object_iter(cache); at; at = json_object_iter_next(cache, at)) {
    const json_t *entry = json_object_iter_value(at);
    kt_result result = {NULL, json_number_value(json_object_get(entry, "time")),
                        invalidity_in_cache(entry), date_of(entry)};
    KT_TRY(add_result(arena, entry, result, &results));
  }
  KT_PUSH(arena, *list, results);
  return NULL;
}

static double milliseconds_in(const char *unit, double otherwise) {
  static const struct {
    const char *symbol, *name;
    double milliseconds;
  } units[] = {{"s", "seconds", 1e3},
               {"ms", "milliseconds", 1},
               {"us", "microseconds", 1e-3},
               {"ns", "nanoseconds", 1e-6}};
  for (int i = 0; i < KT_COUNT(units); i++) {
    if (!strcasecmp(unit, units[i].symbol) || !strcasecmp(unit, units[i].name))
      return units[i].milliseconds;
  }
  return otherwise;
}

/* The measurement called "time", or else the mean of the run times. */
static double measured_time(const json_t *entry, double unit) {
  const json_t *measurements = json_object_get(entry, "measurements");
  for (size_t i = 0; i < json_array_size(measurements); i++) {
    const json_t *own = json_array_get(measurements, i);
    if (kt_json_says(own, "name", "time"))
      return json_number_value(json_object_get(own, "value")) *
             milliseconds_in(kt_json_string_at(own, "unit", ""), unit);
  }
  const json_t *runs = json_object_get(json_object_get(entry, "times"), "runtimes");
  double sum = 0;
  for (size_t i = 0; i < json_array_size(runs); i++)
    sum += json_number_value(json_array_get(runs, i));
  return sum * unit / (double)json_array_size(runs);
}

/* Kerntune gives each result that it writes a "record", which says whose it is. */
static kt_status begin_group(kt_arena *arena, const json_t *entry, kt_results *results) {
  const json_t *record = json_object_get(entry, "record");
  *results =
      (kt_results){.device = kt_json_string_at(record, "device", NULL),
                   .threads = (int)kt_bounded(
                       json_integer_value(json_object_get(record, "threads")), 1, INT32_MAX)};
  if (results->device &&
      !kt_read_kernel_text(arena, kt_json_string_at(record, "workload", ""), &results->kernel))
    return kt_fail(
        KT_UNSUPPORTED,
        "it has trials of a model, which T4 does not hold whole; export the log without --format");
  json_t *first = json_object_get(entry, "configuration");
  for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at))
    KT_TRY(add_parameter(arena, json_object_iter_key(at), results));
  return NULL;
}

static kt_status read_t4(kt_arena *arena, json_t *root, kt_results_list *list) {
  const json_t *entries = json_object_get(root, "results"), *record = NULL;
  double unit =
      milliseconds_in(kt_json_string_at(json_object_get(root, "metadata"), "timeunit", ""), 1);
  for (size_t i = 0; i < json_array_size(entries); i++) {
    const json_t *entry = json_array_get(entries, i), *own = json_object_get(entry, "record");
    if (!i || (own != record && !json_equal(own, record))) {
      KT_PUSH(arena, *list, (kt_results){0});
      KT_TRY(begin_group(arena, entry, &list->items[list->count - 1]));
    }
    record = own;
    kt_result result = {NULL, measured_time(entry, unit),
                        kt_json_string_at(entry, "invalidity", "correct"), date_of(entry)};
    const json_t *correctness = json_object_get(entry, "correctness");
    bool is_wrong = json_is_false(correctness) ||
                    (json_is_number(correctness) && json_number_value(correctness) == 0);
    if (is_wrong && strcmp(result.invalidity, "correct") == 0) result.invalidity = "correctness";
    KT_TRY(add_result(arena, json_object_get(entry, "configuration"), result,
                      &list->items[list->count - 1]));
  }
  return NULL;
}

/* A device without a name is told from others by its first time. */
static void identify(kt_arena *arena, const json_t *header, kt_results *results) {
  results->kernel = (kt_kernel_identity){.name = kt_json_string_at(header, "kernel_name", ""),
                                         .parameters = kt_hash_parameters(results->parameters)};
  kt_problem_size_of_json(arena, json_object_get(header, "problem_size"), &results->kernel.size);
  const char *name = kt_json_string_at(header, "device_name", "");
  for (int i = 0; !*name && i < results->all.count; i++) {
    const double *time = &results->all.items[i].milliseconds;
    if (isfinite(*time))
      name = kt_format(arena, "unnamed %08" PRIx32, (uint32_t)kt_hash(time, sizeof *time));
  }
  results->device = kt_format(arena, KT_IMPORTED_DEVICE "%s", kt_printable(arena, name));
  results->threads = 1;
}

kt_status kt_read_results(kt_arena *arena, const char *path, kt_results_list *list) {
  json_t *root;
  *list = (kt_results_list){0};
  KT_TRY(kt_load_json_file(arena, path, &root));
  bool is_cache = json_object_get(root, "cache");
  KT_TRY(kt_annotate((is_cache ? read_cache : read_t4)(arena, root, list), "%s", path));
  bool is_whole = list->count > 0;
  for (kt_results *results = list->items; is_whole && results != list->items + list->count;
       results++) {
    is_whole = results->all.count && results->parameters.count;
    if (!results->device)
      identify(arena, is_cache ? root : json_object_get(root, "metadata"), results);
  }
  if (is_whole) return NULL;
  return kt_fail(KT_INVALID, "%s holds no results; give a cache of Kernel Tuner's, or a T4 file",
                 path);
}

bool kt_looks_like_results(const char *path) {
  static const char *const keys[] = {"\"cache\"", "\"device_name\"", "\"tune_params_keys\"",
                                     "\"results\"", "\"metadata\""};
  char start[4096] = "";
  if (kt_peek_file(path, start, sizeof start - 1) < 0) return false;
  bool is_so = strncmp(start, "\x1f\x8b", 2) == 0;
  for (int i = 0; i < KT_COUNT(keys); i++) is_so |= *start != '#' && strstr(start, keys[i]);
  return is_so;
}
