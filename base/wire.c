/* Bounds-checked encoding and decoding. */
#include "base/wire.h"

#include <string.h>

#include "base/numbers.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Kerntune needs a little-endian host");

void kt_put_integer(kt_text *out, int64_t value) {
  kt_append_bytes(out, &value, sizeof value);
}

void kt_put_real(kt_text *out, double value) {
  kt_append_bytes(out, &value, sizeof value);
}

void kt_put_bytes(kt_text *out, kt_bytes bytes) {
  kt_put_integer(out, (int64_t)bytes.size);
  kt_append_bytes(out, bytes.data, bytes.size);
  kt_append_bytes(out, "", 1);
}

void kt_put_string(kt_text *out, const char *string) {
  kt_put_bytes(out, (kt_bytes){string, strlen(string)});
}

kt_reader kt_reader_of(kt_bytes bytes) {
  return (kt_reader){.at = bytes.data, .left = bytes.size, .failed = false};
}

static const char *take(kt_reader *in, size_t size) {
  if (size > in->left) in->failed = true;
  if (in->failed) return NULL;
  in->at += size;
  in->left -= size;
  return in->at - size;
}

int64_t kt_get_integer(kt_reader *in, int64_t least, int64_t most) {
  int64_t value = least;
  const char *bytes = take(in, sizeof value);
  if (bytes) memcpy(&value, bytes, sizeof value);
  if (value < least || value > most) in->failed = true;
  return in->failed ? least : value;
}

double kt_get_real(kt_reader *in) {
  double value = 0;
  const char *bytes = take(in, sizeof value);
  if (bytes) memcpy(&value, bytes, sizeof value);
  return value;
}

kt_bytes kt_get_bytes(kt_reader *in) {
  size_t size = (size_t)kt_get_integer(in, 0, (int64_t)in->left);
  const char *bytes = take(in, size + 1);
  if (bytes && bytes[size] == '\0') return (kt_bytes){bytes, size};
  in->failed = true;
  return (kt_bytes){"", 0};
}

const char *kt_get_string(kt_reader *in) {
  return kt_get_bytes(in).data;
}

int kt_get_count(kt_reader *in) {
  return (int)kt_get_integer(in, 0, kt_lesser((int64_t)in->left / 8, INT32_MAX));
}
