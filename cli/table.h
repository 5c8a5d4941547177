/* Results for people: aligned tables, and numbers with their units. */
#ifndef KT_CLI_TABLE_H
#define KT_CLI_TABLE_H

#include "base/text.h"

typedef struct kt_remark {
  int cells; /* that come before it */
  const char *text;
} kt_remark;

typedef struct kt_table {
  kt_arena *arena;
  const char *alignments; /* 'l' or 'r' for each column */
  KT_LIST(const char *) cells;
  KT_LIST(kt_remark) remarks;
} kt_table;

/* Adds the next cell, row by row. Whatever it holds is shown as printable text. */
void kt_cell(kt_table *table, const char *format, ...) KT_PRINTF(2);

/* Adds a cell for each of the words between '|' in `texts`. */
void kt_cells(kt_table *table, const char *texts);

/* Adds an indented line, as printable text, under the row that was just finished. */
void kt_add_remark(kt_table *table, const char *text);

void kt_print_table(const kt_table *table);

/* Without the unit, and with more decimals for a short time. */
const char *kt_milliseconds(kt_arena *arena, double milliseconds);

/* Such as "46.8 MB". */
const char *kt_size_text(kt_arena *arena, double bytes);

#endif
