/* Whole-file input and atomic output. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log_file.h"

bool kt_write_all(int descriptor, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

int64_t kt_read_all(int descriptor, void *bytes, size_t size) {
  size_t done = 0;
  while (done < size) {
    ssize_t got = read(descriptor, (char *)bytes + done, size - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return -1;
    if (got > 0) done += (size_t)got;
  }
  return (int64_t)done;
}

static kt_status read_to_end(kt_arena *arena, int descriptor, const char *path, kt_bytes *result) {
  const size_t longest_stream = (size_t)1 << 31;
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return kt_fail_errno("cannot read %s", path);
  size_t capacity = S_ISREG(facts.st_mode) ? (size_t)facts.st_size + 1 : 1 << 16;
  for (*result = (kt_bytes){0};; capacity *= 2) {
    char *data = kt_allocate(arena, capacity + 1, 1);
    if (result->size) memcpy(data, result->data, result->size);
    int64_t got = kt_read_all(descriptor, data + result->size, capacity - result->size);
    if (got < 0) return kt_fail_errno("cannot read %s", path);
    *result = (kt_bytes){data, result->size + (size_t)got};
    if (result->size < capacity) return NULL;
    if (capacity >= longest_stream) {
      return kt_fail(KT_INVALID, "%s has not ended after 2 GiB; give a regular file", path);
    }
  }
}

kt_status kt_read_file(kt_arena *arena, const char *path, kt_bytes *contents) {
  int descriptor;
  KT_TRY(kt_open_input(path, 0, &descriptor));
  kt_status status = read_to_end(arena, descriptor, path, contents);
  close(descriptor);
  return status;
}

struct kt_atomic_file {
  const char *path;        /* as the user spelled it */
  const char *destination; /* with symbolic links followed, so that they survive the rename */
  const char *temporary;   /* NULL when writing directly, and after the commit */
  int descriptor;
};

static void discard(void *resource) {
  kt_atomic_file *file = resource;
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->temporary) unlink(file->temporary);
}

static void open_temporary(kt_arena *arena, kt_atomic_file *file) {
  char *resolved = realpath(file->path, NULL);
  kt_arena_defer(arena, free, resolved);
  file->destination = resolved ? resolved : file->path;
  const char *slash = strrchr(file->destination, '/');
  int folder_length = slash ? (int)(slash - file->destination) + 1 : 0;
  for (int attempt = 0; attempt < 1000; attempt++) {
    const char *name = kt_format(arena, "%.*s.kerntune-%d-%d.part", folder_length,
                                 file->destination, (int)getpid(), attempt);
    file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->descriptor >= 0) file->temporary = name;
    if (file->descriptor >= 0 || errno != EEXIST) return;
  }
}

kt_status kt_atomic_file_open(kt_arena *arena, const char *path, kt_atomic_file **file) {
  *file = KT_NEW(arena, kt_atomic_file, 1);
  **file = (kt_atomic_file){.path = path, .descriptor = -1};
  kt_arena_defer(arena, discard, *file);
  KT_TRY(kt_check_not_log(path));
  struct stat facts;
  if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
    (*file)->descriptor = open(path, O_WRONLY | O_CLOEXEC);
  } else {
    open_temporary(arena, *file);
  }
  return (*file)->descriptor < 0 ? kt_fail_errno("cannot write %s", path) : NULL;
}

kt_status kt_atomic_file_write(kt_atomic_file *file, const void *bytes, size_t size) {
  if (kt_write_all(file->descriptor, bytes, size)) return NULL;
  return kt_fail_errno("cannot write %s", file->path);
}

kt_status kt_atomic_file_commit(kt_atomic_file *file) {
  bool closed = close(file->descriptor) == 0;
  file->descriptor = -1;
  if (!closed || (file->temporary && rename(file->temporary, file->destination) != 0)) {
    return kt_fail_errno("cannot write %s", file->path);
  }
  file->temporary = NULL;
  return NULL;
}

kt_status kt_write_file(kt_arena *arena, const char *path, kt_bytes contents) {
  kt_atomic_file *file;
  KT_TRY(kt_atomic_file_open(arena, path, &file));
  KT_TRY(kt_atomic_file_write(file, contents.data, contents.size));
  return kt_atomic_file_commit(file);
}

kt_status kt_make_directories(kt_arena *arena, const char *path) {
  size_t length = strlen(path);
  for (size_t end = 1; end <= length; end++) {
    if (end < length && path[end] != '/') continue;
    const char *folder = kt_string_of(arena, path, end);
    struct stat facts;
    if (mkdir(folder, 0777) == 0) continue;
    int cause = errno;
    if (stat(folder, &facts) == 0 && S_ISDIR(facts.st_mode)) continue;
    errno = cause == EEXIST ? ENOTDIR : cause;
    return kt_fail_errno("cannot make the folder %s", folder);
  }
  return NULL;
}

bool kt_same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

int64_t kt_peek_file(const char *path, void *start, size_t size) {
  struct stat facts;
  int descriptor = -1;
  if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode))
    kt_status_free(kt_open_input(path, 0, &descriptor));
  if (descriptor < 0) return -1;
  int64_t count = kt_read_all(descriptor, start, size);
  close(descriptor);
  return count;
}
