/* String building, and spelling users' text safely. */
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static char *reserve(kt_text *text, size_t more) {
  if (text->size + more >= text->capacity) {
    text->capacity = 2 * text->size + more + 32;
    char *larger = kt_allocate(text->arena, text->capacity, 1);
    if (text->size) memcpy(larger, text->data, text->size);
    text->data = larger;
  }
  return text->data + text->size;
}

void kt_append_bytes(kt_text *text, const void *bytes, size_t size) {
  char *end = reserve(text, size);
  if (size) memcpy(end, bytes, size);
  end[size] = '\0';
  text->size += size;
}

void kt_append_list(kt_text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t size = (size_t)kt_greater(vsnprintf(NULL, 0, format, again), 0);
  va_end(again);
  vsnprintf(reserve(text, size), size + 1, format, arguments);
  text->size += size;
}

void kt_append(kt_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kt_append_list(text, format, arguments);
  va_end(arguments);
}

const char *kt_text_string(const kt_text *text) {
  return text->data ? text->data : "";
}

char *kt_format(kt_arena *arena, const char *format, ...) {
  kt_text text = {.arena = arena};
  va_list arguments;
  va_start(arguments, format);
  kt_append_list(&text, format, arguments);
  va_end(arguments);
  return text.data;
}

char *kt_string_of(kt_arena *arena, const void *bytes, size_t size) {
  char *string = kt_allocate(arena, size + 1, 1);
  if (size) memcpy(string, bytes, size);
  return string;
}

bool kt_parse_integer(const char *string, int64_t least, int64_t most, int64_t *value) {
  char *end;
  errno = 0;
  long long parsed = strtoll(string, &end, 10);
  if (errno || end == string || *end || parsed < least || parsed > most) return false;
  *value = parsed;
  return true;
}

const char *kt_shell_word(kt_arena *arena, const char *word) {
  const char *safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (*word && !word[strspn(word, safe)]) return word;
  kt_text text = {.arena = arena};
  kt_append(&text, "'");
  for (; *word; word++) {
    if (*word == '\'') {
      kt_append(&text, "'\\''");
    } else {
      kt_append_bytes(&text, word, 1);
    }
  }
  kt_append(&text, "'");
  return text.data;
}

/* The length of the printable UTF-8 character at `at`, or 0. */
static size_t character_length(const unsigned char *at) {
  if (at[0] < 0x80) return at[0] >= ' ' && at[0] != 0x7f;
  if (at[0] < 0xc2 || at[0] > 0xf4) return 0;
  size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
  uint32_t code = at[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3fU);
  }
  uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

const char *kt_printable(kt_arena *arena, const char *string) {
  kt_text text = {.arena = arena};
  for (const unsigned char *at = (const unsigned char *)string; *at;) {
    size_t length = character_length(at);
    if (length) {
      kt_append_bytes(&text, at, length);
      at += length;
    } else {
      kt_append(&text, "\\x%02x", *at++);
    }
  }
  return kt_text_string(&text);
}

int kt_edit_distance(const char *a, const char *b) {
  enum { LONGEST = 63 };
  int row[LONGEST + 1];
  int length = (int)strnlen(b, LONGEST);
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 0; i < LONGEST && a[i]; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int replaced = diagonal + (a[i] != b[j - 1]);
      diagonal = row[j];
      row[j] = (int)kt_lesser(replaced, kt_lesser(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

const char *kt_counted(kt_arena *arena, int64_t count, const char *noun) {
  return kt_format(arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *kt_first_error(kt_arena *arena, const char *log) {
  const char *at = strstr(log, "error");
  bool is_from_linker = strstr(log, "ld returned") || strstr(log, "linker command failed");
  if (is_from_linker) at = strstr(log, "undefined");
  if (!at) at = log + strspn(log, "\n");
  while (at > log && at[-1] != '\n') at--;
  return kt_format(arena, "%.400s", kt_string_of(arena, at, strcspn(at, "\n")));
}

const char *kt_after_byte_order_mark(const char *text) {
  static const char mark[] = "\xef\xbb\xbf";
  return strncmp(text, mark, strlen(mark)) ? text : text + strlen(mark);
}
