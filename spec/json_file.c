/* zlib passes on as it is what is not gzipped. */
#include "spec/json_file.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <zlib.h>

#include "base/log_file.h"

enum { LARGEST_FILE = 1 << 30 };

static void release(void *root) {
  json_decref(root);
}

json_t *kt_keep_json(kt_arena *arena, json_t *value) {
  kt_arena_defer(arena, release, value);
  return value;
}

kt_status kt_load_json(kt_arena *arena, const char *name, kt_bytes text, json_t **root) {
  json_error_t error;
  const char *start = text.size < 3 ? text.data : kt_after_byte_order_mark(text.data);
  *root = kt_keep_json(
      arena, json_loadb(start, text.size - (size_t)(start - (const char *)text.data), 0, &error));
  if (*root) return NULL;
  return kt_fail(KT_INVALID, "%s:%d: it is not JSON: %s; correct it", name, error.line, error.text);
}

static void close_file(void *file) {
  gzclose(file);
}

static kt_status unpack(const char *path, kt_text *text) {
  int descriptor, code;
  KT_TRY(kt_open_input(path, 0, &descriptor));
  gzFile file = gzdopen(descriptor, "rb");
  if (!file) return close(descriptor), kt_out_of_memory();
  kt_arena_defer(text->arena, close_file, file);
  char part[1 << 16];
  for (int size; (size = gzread(file, part, sizeof part)) > 0;) {
    if (text->size > LARGEST_FILE)
      return kt_fail(KT_UNSUPPORTED, "%s is past the limit of 1 GiB; split it", path);
    kt_append_bytes(text, part, (size_t)size);
  }
  const char *damage = gzerror(file, &code);
  return code == Z_OK ? NULL
                      : kt_fail(KT_INVALID, "cannot read %s: %s; copy it again", path,
                                strrchr(damage, ':') + 2);
}

/* While it runs, and if it is stopped, Kernel Tuner leaves its cache open after a comma. */
static void close_cache(kt_text *text) {
  size_t end = text->size;
  while (end && isspace((unsigned char)text->data[end - 1])) end--;
  if (!end || text->data[end - 1] != ',' || !strstr(text->data, "\"tune_params_keys\"")) return;
  text->size = end - 1;
  kt_append(text, "}}");
}

kt_status kt_load_json_file(kt_arena *arena, const char *path, json_t **root) {
  kt_text text = {.arena = kt_arena_child(arena)};
  KT_TRY(unpack(path, &text));
  close_cache(&text);
  kt_status status = kt_load_json(arena, path, (kt_bytes){kt_text_string(&text), text.size}, root);
  kt_arena_destroy(text.arena);
  return status;
}

const char *kt_canonical_json(kt_arena *arena, const json_t *value, size_t more_flags) {
  size_t flags = JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY | more_flags,
         size = json_dumpb(value, NULL, 0, flags);
  char *text = KT_NEW(arena, char, size + 1);
  json_dumpb(value, text, size, flags);
  return text;
}

const char *kt_json_string_at(const json_t *object, const char *key, const char *otherwise) {
  const char *given = json_string_value(json_object_get(object, key));
  return given ? given : otherwise;
}

bool kt_json_says(const json_t *object, const char *key, const char *word) {
  return strcasecmp(kt_json_string_at(object, key, ""), word) == 0;
}

bool kt_datum_of_json(const json_t *value, kt_datum *datum) {
  *datum = (kt_datum){.integer = json_is_true(value) ? 1 : json_integer_value(value)};
  if (json_is_real(value)) *datum = (kt_datum){KT_REAL_DATUM, .real = json_real_value(value)};
  if (json_is_string(value)) *datum = (kt_datum){KT_TEXT_DATUM, .text = json_string_value(value)};
  return json_is_number(value) || json_is_boolean(value) || json_is_string(value);
}

json_t *kt_json_of_datum(kt_datum datum) {
  if (datum.kind == KT_TEXT_DATUM) return json_string(datum.text);
  return datum.kind == KT_REAL_DATUM ? json_real(datum.real) : json_integer(datum.integer);
}
