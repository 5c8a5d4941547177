/* The export format: a trial on each line, as a JSON object. docs/formats.md describes it. */
#ifndef KT_DB_EXPORT_H
#define KT_DB_EXPORT_H

#include "db/rows.h"

enum { KT_EXPORT_VERSION = 1 };

/* Appends the trial's line to `out`. */
kt_status kt_print_trial(kt_text *out, const kt_trial *trial);

/* Reads one line, without its ending. The trial is valid, and lives in `arena`. */
kt_status kt_parse_trial(kt_arena *arena, kt_bytes line, kt_trial *trial);

/* Whether a file that starts with these bytes and a zero byte is meant as an export. */
bool kt_looks_like_export(const char *start);

/* Writes each trial of the export at `path`. A failure names the line, and is the transaction's. */
void kt_read_export(kt_writer *writer, const char *path);

#endif
