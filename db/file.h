/* The bytes of a file that may be a log. They are read through SQLite's own file layer, which puts
 * off closing a descriptor while any connection of the process holds a lock on the file. */
#ifndef KT_DB_FILE_H
#define KT_DB_FILE_H

#include "base/text.h"

typedef enum kt_contents {
  KT_HOLDS_NOTHING, /* it is absent or empty */
  KT_HOLDS_LOG,
  KT_HOLDS_DATABASE, /* of another program */
  KT_HOLDS_EXPORT,
  KT_HOLDS_OTHER,
} kt_contents;

/* What the file's first bytes say. It takes no lock, and makes or changes no file. */
kt_status kt_examine(const char *path, kt_contents *contents);

/* All of a log or of its journal, likewise. */
kt_status kt_read_log_file(kt_arena *arena, const char *path, kt_bytes *contents);

#endif
