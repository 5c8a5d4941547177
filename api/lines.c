/* Splitting a text file into the lines that matter. */
#include "api/lines.h"

#include <string.h>

#include "base/file.h"

kt_status kt_read_lines(kt_arena *arena, const char *path, kt_line_list *lines) {
  kt_bytes contents;
  KT_TRY(kt_read_file(arena, path, &contents));
  char *at = (char *)contents.data;
  if (strlen(at) != contents.size) {
    return kt_fail(KT_INVALID, "%s is not UTF-8 text; if it is UTF-16, save it as UTF-8", path);
  }
  *lines = (kt_line_list){0};
  for (int number = 1; *at; number++) {
    /* Files that were joined have a mark in the middle. */
    at += kt_after_byte_order_mark(at) - at;
    char *start = at + strspn(at, " \t"), *end = start + strcspn(start, "\r\n");
    at = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
    while (end > start && (end[-1] == ' ' || end[-1] == '\t')) end--;
    *end = '\0';
    if (*start && *start != '#') KT_PUSH(arena, *lines, (kt_line){.text = start, .number = number});
  }
  return NULL;
}
