/* The bytes of a file that may be a log. They are read through SQLite's own file layer, which puts
 * off closing a descriptor while any connection of the process holds a lock on the file. */
#ifndef KT_DB_FILE_H
#define KT_DB_FILE_H

#include "base/text.h"

typedef enum kt_file_kind {
  KT_FILE_EMPTY, /* it is absent or empty */
  KT_FILE_LOG,
  KT_FILE_OTHER_DATABASE, /* of another program */
  KT_FILE_EXPORT,
  KT_FILE_UNKNOWN,
} kt_file_kind;

/* What the file's first bytes say. It takes no lock, and makes or changes no file. */
kt_status kt_detect_file_kind(const char *path, kt_file_kind *kind);

/* All of a log or of its journal, likewise. */
kt_status kt_read_log_file(kt_arena *arena, const char *path, kt_bytes *contents);

#endif
