/* Strings and byte buffers that grow in an arena. */
#ifndef KT_BASE_TEXT_H
#define KT_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

/* Bytes that someone else owns. */
typedef struct kt_bytes {
  const void *data;
  size_t size;
} kt_bytes;

typedef KT_LIST(const char *) kt_words;

/* Starts as `{arena}`. Once anything is appended, `data` ends in a zero byte. */
typedef struct kt_text {
  kt_arena *arena;
  char *data;
  size_t size, capacity;
} kt_text;

void kt_append_bytes(kt_text *text, const void *bytes, size_t size);
void kt_append(kt_text *text, const char *format, ...) KT_PRINTF(2);
void kt_append_list(kt_text *text, const char *format, va_list arguments);

/* The contents; "" when there are none. */
const char *kt_text_string(const kt_text *text);

KT_NEVER_NULL char *kt_format(kt_arena *arena, const char *format, ...) KT_PRINTF(2);

/* A zero-terminated copy of `size` bytes. */
KT_NEVER_NULL char *kt_string_of(kt_arena *arena, const void *bytes, size_t size);

/* Reads a whole decimal integer in [least, most]; false for anything else. */
bool kt_parse_integer(const char *string, int64_t least, int64_t most, int64_t *value);

/* `word` as a POSIX shell reads it back, quoted only if it needs to be. */
const char *kt_shell_word(kt_arena *arena, const char *word);

/* `string` as valid UTF-8 without control characters, each other byte spelled `\xNN`. */
const char *kt_printable(kt_arena *arena, const char *string);

/* Such as "1 trial" or "2 trials". */
const char *kt_counted(kt_arena *arena, int64_t count, const char *noun);

/* The first line of a compiler's log that tells of an error, or else its first; cut to 400 bytes.
 */
const char *kt_first_error(kt_arena *arena, const char *log);

/* `text` itself if it starts with none. */
const char *kt_after_byte_order_mark(const char *text);

/* The number of single-character edits between two short words, for "did you mean". */
int kt_edit_distance(const char *a, const char *b);

#endif
