/* Trials to and from JSON Lines. */
#include "db/export.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log_file.h"

static int append_piece(const char *piece, size_t size, void *out) {
  kt_append_bytes(out, piece, size);
  return 0;
}

kt_status kt_print_trial(kt_text *out, const kt_trial *t) {
  char family[17];
  snprintf(family, sizeof family, "%016" PRIx64, t->key.family);
  json_t *samples = json_array();
  for (int i = 0; i < t->sample_count; i++) {
    json_array_append_new(samples, json_integer(t->samples[i]));
  }
  json_t *object =
      json_pack("{sI ss ss ss sI ss sI ss sI ss so sI sb sb sb ss ss ss}", "version",
                (json_int_t)KT_EXPORT_VERSION, "target", t->key.device, "workload", t->key.workload,
                "family", family, "threads", (json_int_t)t->key.threads, "layouts", t->key.layouts,
                "date_us", (json_int_t)t->date, "schedule", t->schedule, "template_version",
                (json_int_t)t->template_version, "outcome", kt_outcome_name(t->outcome),
                "samples_ns", samples, "baseline_ns", (json_int_t)t->baseline, "confirmed",
                t->is_confirmed, "default", t->is_default, "emulated", t->is_emulated, "caches",
                t->caches, "message", t->message, "compiler_version", t->compiler_version);
  int failed = !object || json_dump_callback(object, append_piece, out, JSON_COMPACT);
  json_decref(object);
  kt_append_bytes(out, "\n", 1);
  return failed ? kt_out_of_memory() : NULL;
}

/* Reads an object's members. After the first error, each read gives an empty value. */
typedef struct object_reader {
  kt_arena *arena;
  const json_t *object;
  const char *error;
} object_reader;

static void set_error(object_reader *reader, const char *key, const char *wanted) {
  if (reader->error) return;
  reader->error = json_object_get(reader->object, key)
                      ? kt_format(reader->arena, "its \"%s\" is not %s", key, wanted)
                      : kt_format(reader->arena, "it has no \"%s\"", key);
}

static const char *text_of(object_reader *reader, const char *key) {
  const json_t *value = json_object_get(reader->object, key);
  if (!json_is_string(value)) set_error(reader, key, "a string");
  return kt_string_of(reader->arena, json_string_value(value), json_string_length(value));
}

static bool flag_of(object_reader *reader, const char *key) {
  const json_t *value = json_object_get(reader->object, key);
  if (!json_is_boolean(value)) set_error(reader, key, "true or false");
  return json_is_true(value);
}

/* Some tools write whole numbers as 1e6 or 2.0. */
static bool read_whole(const json_t *value, int64_t *whole) {
  double real = json_real_value(value);
  bool is_exact = json_is_real(value) && real > -0x1p53 && real < 0x1p53;
  *whole = is_exact ? (int64_t)real : json_integer_value(value);
  return is_exact ? (double)*whole == real : json_is_integer(value);
}

static int64_t number_of(object_reader *reader, const char *key, int64_t least, int64_t most) {
  int64_t number;
  if (read_whole(json_object_get(reader->object, key), &number) && number >= least &&
      number <= most) {
    return number;
  }
  set_error(reader, key, "a whole number within its range");
  return 0;
}

static uint64_t key_of(object_reader *reader, const char *key) {
  const char *digits = text_of(reader, key);
  if (strspn(digits, "0123456789abcdefABCDEF") != 16 || digits[16]) {
    set_error(reader, key, "16 hexadecimal digits");
  }
  return strtoull(digits, NULL, 16);
}

static void read_samples(object_reader *reader, const char *key, kt_trial *trial) {
  const json_t *list = json_object_get(reader->object, key);
  bool is_valid = json_is_array(list);
  trial->sample_count = (int)json_array_size(list);
  int64_t *samples = KT_NEW(reader->arena, int64_t, trial->sample_count);
  for (int i = 0; i < trial->sample_count; i++) {
    is_valid &= read_whole(json_array_get(list, (size_t)i), &samples[i]);
  }
  trial->samples = samples;
  if (!is_valid) set_error(reader, key, "a list of whole numbers");
}

static void read_members(object_reader *reader, kt_trial *t) {
  t->key.device = text_of(reader, "target");
  t->key.workload = text_of(reader, "workload");
  t->key.family = key_of(reader, "family");
  t->key.threads = (int)number_of(reader, "threads", 1, INT32_MAX);
  t->key.layouts = text_of(reader, "layouts");
  t->date = number_of(reader, "date_us", INT64_MIN, INT64_MAX);
  t->schedule = text_of(reader, "schedule");
  t->template_version = (int)number_of(reader, "template_version", 0, INT32_MAX);
  t->outcome = kt_outcome_named(text_of(reader, "outcome"));
  read_samples(reader, "samples_ns", t);
  t->baseline = number_of(reader, "baseline_ns", 0, INT64_MAX);
  t->is_confirmed = flag_of(reader, "confirmed");
  t->is_default = flag_of(reader, "default");
  t->is_emulated = flag_of(reader, "emulated");
  t->caches = text_of(reader, "caches");
  t->message = text_of(reader, "message");
  t->compiler_version = text_of(reader, "compiler_version");
}

static kt_status not_a_trial(const char *error) {
  return error ? kt_fail(KT_INVALID, "not a Kerntune trial: %s; mend or delete the line", error)
               : 0;
}

static kt_status read_object(kt_arena *arena, const json_t *object, kt_trial *trial) {
  if (json_object_get(object, "input") || json_object_get(object, "i")) {
    return kt_fail(KT_UNSUPPORTED, "this is an AutoTVM record, whose times say nothing of "
                                   "Kerntune's kernels; give the file to `tune --workloads`");
  }
  object_reader reader = {.arena = arena, .object = object};
  int64_t version = number_of(&reader, "version", 1, INT64_MAX);
  if (version > KT_EXPORT_VERSION) {
    return kt_fail(KT_UNSUPPORTED,
                   "the trial has export version %" PRId64 ", and Kerntune %s reads up to version "
                   "%d; upgrade Kerntune",
                   version, kt_version(), KT_EXPORT_VERSION);
  }
  read_members(&reader, trial);
  const char *error = reader.error ? reader.error : kt_key_error(arena, &trial->key);
  if (!error) error = kt_trial_error(arena, trial);
  return not_a_trial(error);
}

kt_status kt_parse_trial(kt_arena *arena, kt_bytes line, kt_trial *trial) {
  if (memchr(line.data, 0, line.size)) {
    return kt_fail(KT_INVALID, "not UTF-8 text; if the file is UTF-16, save it as UTF-8");
  }
  json_error_t error;
  json_t *object = json_loadb(line.data, line.size, JSON_REJECT_DUPLICATES, &error);
  if (!object) {
    return kt_fail(KT_INVALID, "not a Kerntune trial in JSON (%s); mend or delete the line",
                   kt_printable(arena, error.text));
  }
  kt_status status = read_object(arena, object, trial);
  json_decref(object);
  return status;
}

static const char *skip_blanks(const char *text) {
  text = kt_after_byte_order_mark(text);
  return text + strspn(text, " \t\r\n");
}

bool kt_looks_like_export(const char *start) {
  start = skip_blanks(start);
  while (*start == '#') start = skip_blanks(start + strcspn(start, "\n"));
  return *start == '{';
}

static void close_file(void *file) {
  fclose(file);
}

static void free_line(void *line) {
  free(*(char **)line);
}

static kt_status open_stream(const char *path, FILE **file) {
  int descriptor;
  KT_TRY(kt_open_input(path, 0, &descriptor));
  *file = fdopen(descriptor, "r");
  if (*file) return NULL;
  close(descriptor);
  return kt_out_of_memory();
}

void kt_read_export(kt_writer *writer, const char *path) {
  kt_store *store = writer->store;
  FILE *file = NULL;
  kt_store_fail(store, open_stream(path, &file));
  if (!file) return;
  kt_arena *reading = kt_arena_child(writer->arena);
  char **line = KT_NEW(reading, char *, 1);
  kt_arena_defer(reading, close_file, file);
  kt_arena_defer(reading, free_line, line);
  size_t capacity = 0;
  for (int64_t number = 1, size; !store->failure && (size = getline(line, &capacity, file)) > 0;
       number++) {
    const char *start = skip_blanks(*line), *end = *line + size;
    if (start == end || *start == '#') continue;
    kt_arena *scratch = kt_arena_child(reading);
    kt_trial trial = {0};
    kt_status status = kt_parse_trial(scratch, (kt_bytes){start, (size_t)(end - start)}, &trial);
    if (!status && store->check_schedule)
      status = not_a_trial(store->check_schedule(scratch, &trial));
    if (!status) kt_write_trial(writer, &trial);
    kt_store_fail(store, kt_annotate(status, "%s, line %" PRId64, path, number));
    kt_arena_destroy(scratch);
  }
  if (!store->failure && !feof(file)) kt_store_fail(store, kt_fail_errno("cannot read %s", path));
  kt_arena_destroy(reading);
}
