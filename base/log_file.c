/* Only its first bytes tell a log from another file, and by then it is open. So a descriptor that
 * turns out to be a log's is not closed, which leaves the locks as they are. */
#include "base/log_file.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"

typedef struct kept_file {
  int descriptor;
  struct kept_file *next;
} kept_file;

/* These are the process's, as the locks are. The list lets one descriptor serve for each log. */
static kept_file *kept_files;
static pthread_mutex_t kept_mutex = PTHREAD_MUTEX_INITIALIZER;

bool kt_is_log_header(const void *start) {
  enum { APPLICATION_ID = 68 };
  return memcmp(start, "SQLite format 3", 16) == 0 &&
         memcmp((const char *)start + APPLICATION_ID, "KTLG", 4) == 0;
}

static bool holds_log(int descriptor) {
  struct stat facts;
  char start[KT_LOG_HEADER_BYTES];
  return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) &&
         pread(descriptor, start, sizeof start, 0) == sizeof start && kt_is_log_header(start);
}

/* Also closes the descriptors of logs that have been deleted since. */
static bool is_kept_log(const char *path) {
  struct stat wanted, facts;
  if (stat(path, &wanted) != 0) return false;
  bool is_kept = false;
  pthread_mutex_lock(&kept_mutex);
  for (kept_file **link = &kept_files, *file; (file = *link) && !is_kept;) {
    bool is_known = fstat(file->descriptor, &facts) == 0;
    if (is_known && facts.st_nlink == 0) {
      *link = file->next;
      close(file->descriptor);
      free(file);
      continue;
    }
    is_kept = is_known && facts.st_dev == wanted.st_dev && facts.st_ino == wanted.st_ino &&
              holds_log(file->descriptor);
    link = &file->next;
  }
  pthread_mutex_unlock(&kept_mutex);
  return is_kept;
}

static void keep(int descriptor) {
  kept_file *file = malloc(sizeof *file);
  if (!file) return;
  pthread_mutex_lock(&kept_mutex);
  *file = (kept_file){.descriptor = descriptor, .next = kept_files};
  kept_files = file;
  pthread_mutex_unlock(&kept_mutex);
}

/* True for a log. Otherwise `*descriptor` is what open() gave. */
static bool open_unless_log(const char *path, int flags, int *descriptor) {
  *descriptor = -1;
  if (is_kept_log(path)) return true;
  int opened = open(path, O_RDONLY | O_CLOEXEC | flags);
  if (opened >= 0 && holds_log(opened)) {
    keep(opened);
    return true;
  }
  *descriptor = opened;
  return false;
}

static bool is_log(const char *path) {
  struct stat facts;
  if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode)) return false;
  int descriptor;
  if (open_unless_log(path, O_NONBLOCK, &descriptor)) return true;
  if (descriptor >= 0) close(descriptor);
  return false;
}

kt_status kt_check_not_journal(const char *path) {
  static const char *const suffixes[] = {"-journal", "-wal", "-shm"};
  char log[PATH_MAX];
  if (!realpath(path, log)) snprintf(log, sizeof log, "%s", path);
  char *suffix = strrchr(log, '-');
  for (int i = 0; suffix && i < KT_COUNT(suffixes); i++) {
    if (strcmp(suffix, suffixes[i]) != 0) continue;
    *suffix = '\0';
    if (!is_log(log)) break;
    return kt_fail(KT_INVALID, "%s is part of the Kerntune log %s; name another file", path, log);
  }
  return NULL;
}

kt_status kt_check_not_log(const char *path) {
  KT_TRY(kt_check_not_journal(path));
  if (!is_log(path)) return NULL;
  return kt_fail(KT_INVALID, "%s is a Kerntune log, and is left as it is; name another file", path);
}

kt_status kt_open_input(const char *path, int flags, int *descriptor) {
  *descriptor = -1;
  KT_TRY(kt_check_not_journal(path));
  if (open_unless_log(path, flags, descriptor)) {
    return kt_fail(KT_INVALID, "%s is a Kerntune log; give it to --db, and name another file here",
                   path);
  }
  return *descriptor < 0 ? kt_fail_errno("cannot open %s", path) : NULL;
}
