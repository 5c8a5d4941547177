/* Reading files with SQLite's VFS. */
#include "db/file.h"

#include <errno.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log_file.h"
#include "base/numbers.h"
#include "db/export.h"

/* What lies beyond the file's end reads as zeros. */
static int read_pieces(sqlite3_file *file, char *bytes, int64_t size) {
  enum { LARGEST_PAGE = 1 << 16 }; /* SQLite itself never reads more at once */
  int code = SQLITE_OK;
  for (int64_t at = 0; at < size && (!code || code == SQLITE_IOERR_SHORT_READ);
       at += LARGEST_PAGE) {
    code = file->pMethods->xRead(file, bytes + at, (int)kt_lesser(size - at, LARGEST_PAGE), at);
  }
  return code == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : code;
}

static kt_status read_start(const char *path, char *bytes, int64_t size) {
  char resolved[PATH_MAX]; /* The VFS follows no link. */
  if (!realpath(path, resolved)) return kt_fail_errno("cannot open the log %s", path);
  sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
  sqlite3_file *file = vfs ? calloc(1, (size_t)vfs->szOsFile) : NULL;
  const char *name = file ? sqlite3_create_filename(resolved, "", "", 0, NULL) : NULL;
  if (!name) {
    free(file);
    return kt_out_of_memory();
  }
  kt_status status = NULL;
  if (vfs->xOpen(vfs, name, file, SQLITE_OPEN_READONLY | SQLITE_OPEN_MAIN_DB, &(int){0})) {
    status = kt_fail_errno("cannot open the log %s", path);
  } else if (read_pieces(file, bytes, size)) {
    status = kt_fail_errno("cannot read the log %s", path);
  }
  if (file->pMethods) file->pMethods->xClose(file);
  sqlite3_free_filename((char *)name);
  free(file);
  return status;
}

kt_status kt_detect_file_kind(const char *path, kt_file_kind *kind) {
  struct stat facts;
  *kind = KT_FILE_EMPTY;
  KT_TRY(kt_check_not_journal(path));
  if (stat(path, &facts) != 0) {
    return errno == ENOENT ? NULL : kt_fail_errno("cannot open the log %s", path);
  }
  if (!S_ISREG(facts.st_mode)) {
    *kind = KT_FILE_UNKNOWN;
    return NULL;
  }
  if (facts.st_size == 0) return NULL;
  /* A file without a name, such as a shell's here-document, is nothing that SQLite could open. */
  if (facts.st_nlink == 0) {
    *kind = KT_FILE_EXPORT;
    return NULL;
  }
  char start[4096] = {0};
  KT_TRY(read_start(path, start, sizeof start - 1));
  *kind = kt_is_log_header(start)                     ? KT_FILE_LOG
          : memcmp(start, "SQLite format 3", 16) == 0 ? KT_FILE_OTHER_DATABASE
          : kt_looks_like_export(start)               ? KT_FILE_EXPORT
                                                      : KT_FILE_UNKNOWN;
  return NULL;
}

kt_status kt_read_log_file(kt_arena *arena, const char *path, kt_bytes *contents) {
  struct stat facts;
  if (stat(path, &facts) != 0) return kt_fail_errno("cannot open the log %s", path);
  char *bytes = kt_allocate(arena, (size_t)facts.st_size, 1);
  *contents = (kt_bytes){.data = bytes, .size = (size_t)facts.st_size};
  return read_start(path, bytes, facts.st_size);
}
