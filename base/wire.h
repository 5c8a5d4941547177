/* The binary encoding of artifacts and of the worker protocol: little-endian 64-bit integers,
 * IEEE doubles, and byte strings that have their length before and a zero byte after them. */
#ifndef KT_BASE_WIRE_H
#define KT_BASE_WIRE_H

#include "base/text.h"

void kt_put_integer(kt_text *out, int64_t value);
void kt_put_real(kt_text *out, double value);
void kt_put_bytes(kt_text *out, kt_bytes bytes);
void kt_put_string(kt_text *out, const char *string);

/* After a read past the end or out of range, `failed` stays set and every read gives its least
 * value, so a caller checks once at the end. Strings point into the input. */
typedef struct kt_reader {
  const char *at;
  size_t left;
  bool failed;
} kt_reader;

kt_reader kt_reader_of(kt_bytes bytes);
int64_t kt_get_integer(kt_reader *in, int64_t least, int64_t most);
double kt_get_real(kt_reader *in);
kt_bytes kt_get_bytes(kt_reader *in);
const char *kt_get_string(kt_reader *in);

/* The length of a list whose items follow: never more than the bytes left could hold. */
int kt_get_count(kt_reader *in);

#endif
