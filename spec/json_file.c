/* zlib passes on as it is what is not gzipped. */
#include "spec/json_file.h"

#include <zlib.h>

enum { LARGEST_FILE = 1 << 30 };

static size_t read_part(void *buffer, size_t size, void *file) {
  return gztell(file) > LARGEST_FILE ? (size_t)-1 : (size_t)gzread(file, buffer, (unsigned)size);
}

static void release(void *root) {
  json_decref(root);
}

kt_status kt_load_json_file(kt_arena *arena, const char *path, json_t **root) {
  gzFile file = gzopen(path, "rbe");
  if (!file) return kt_fail_errno("cannot open %s", path);
  json_error_t error;
  *root = json_load_callback(read_part, file, 0, &error);
  int code;
  const char *damage = gzerror(file, &code);
  kt_status status = NULL;
  if (gztell(file) > LARGEST_FILE) {
    status = kt_fail(KT_UNSUPPORTED, "%s is past the limit of 1 GiB; split it", path);
  } else if (code != Z_OK) {
    status = kt_fail(KT_INVALID, "cannot read %s; copy it again", damage);
  } else if (!*root) {
    status =
        kt_fail(KT_INVALID, "%s:%d: it is not JSON: %s; correct it", path, error.line, error.text);
  }
  gzclose(file);
  kt_arena_defer(arena, release, *root);
  return status;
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
