/* Text files that people write: target files and lists of workloads. */
#ifndef KT_API_LINES_H
#define KT_API_LINES_H

#include "base/text.h"

typedef struct kt_line {
  const char *text; /* without the spaces around it */
  int number;       /* from 1 */
} kt_line;

typedef KT_LIST(kt_line) kt_line_list;

/* The lines that are neither blank nor `#` comments. Any line ending and a UTF-8 byte-order mark
 * are accepted. */
kt_status kt_read_lines(kt_arena *arena, const char *path, kt_line_list *lines);

#endif
