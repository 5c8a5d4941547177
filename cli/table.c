/* Tables and numbers on standard output. */
#include "cli/table.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

void kt_cell(kt_table *table, const char *format, ...) {
  kt_text text = {.arena = table->arena};
  va_list arguments;
  va_start(arguments, format);
  kt_append_list(&text, format, arguments);
  va_end(arguments);
  KT_PUSH(table->arena, table->cells, kt_printable(table->arena, text.data));
}

void kt_cells(kt_table *table, const char *texts) {
  do {
    int length = (int)strcspn(texts, "|");
    kt_cell(table, "%.*s", length, texts);
    texts += length;
  } while (*texts++);
}

void kt_add_remark(kt_table *table, const char *text) {
  KT_PUSH(table->arena, table->remarks,
          (kt_remark){.cells = table->cells.count, .text = kt_printable(table->arena, text)});
}

static int width_of(const char *text) {
  int characters = 0;
  for (; *text; text++) characters += (*text & 0xc0) != 0x80;
  return characters;
}

void kt_print_table(const kt_table *table) {
  int columns = (int)strlen(table->alignments);
  int *widths = KT_NEW(table->arena, int, columns);
  for (int i = 0; i < table->cells.count; i++) {
    widths[i % columns] = (int)kt_greater(widths[i % columns], width_of(table->cells.items[i]));
  }
  /* Spaces wait for the next text, so that no line ends in them. */
  for (int i = 0, spaces = 0, remark = 0; i < table->cells.count; i++) {
    const char *cell = table->cells.items[i];
    int column = i % columns, padding = widths[column] - width_of(cell);
    bool is_right = table->alignments[column] == 'r';
    if (is_right) spaces += padding;
    if (*cell) printf("%*s%s", spaces, "", cell);
    spaces = (*cell ? 0 : spaces) + (is_right ? 0 : padding) + 2;
    if (column == columns - 1) {
      putchar('\n');
      spaces = 0;
    }
    for (; remark < table->remarks.count && table->remarks.items[remark].cells == i + 1; remark++) {
      printf("    %s\n", table->remarks.items[remark].text);
    }
  }
}

const char *kt_milliseconds(kt_arena *arena, double milliseconds) {
  int decimals = milliseconds >= 0.1 ? 3 : milliseconds >= 0.01 ? 4 : 5;
  return kt_format(arena, "%.*f", decimals, milliseconds);
}

const char *kt_size_text(kt_arena *arena, double bytes) {
  if (bytes < 1000) return kt_format(arena, "%.0f B", bytes);
  if (bytes < 999950) return kt_format(arena, "%.1f kB", bytes / 1e3);
  return kt_format(arena, "%.1f MB", bytes / 1e6);
}
