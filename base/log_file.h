/* Keeping clear of logs. Closing any descriptor of a file drops all of the process's POSIX locks on
 * it, among them those that SQLite holds for another thread. So every file that a user names is
 * opened through here, and a log is left to SQLite. */
#ifndef KT_BASE_LOG_FILE_H
#define KT_BASE_LOG_FILE_H

#include <stdbool.h>

#include "base/status.h"

enum { KT_LOG_HEADER_BYTES = 72 };

/* Whether a file that starts with these KT_LOG_HEADER_BYTES is a log. */
bool kt_is_log_header(const void *start);

/* Opens `path` to read, with these further `flags` of open(). KT_INVALID if it is a log, or one of
 * the files that SQLite keeps beside a log. */
kt_status kt_open_input(const char *path, int flags, int *descriptor);

/* KT_INVALID in the same cases: such a file must not be replaced. */
kt_status kt_check_not_log(const char *path);

/* KT_INVALID just for the files beside a log. */
kt_status kt_check_not_journal(const char *path);

#endif
