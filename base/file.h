/* Reading whole files, and writing them so that no one ever sees half of one. A Kerntune log is
 * refused, to read and to replace: see base/log_file.h. */
#ifndef KT_BASE_FILE_H
#define KT_BASE_FILE_H

#include "base/text.h"

/* The contents, followed by a zero byte that `size` does not count. Pipes work too. */
kt_status kt_read_file(kt_arena *arena, const char *path, kt_bytes *contents);

/* A file that takes its name only once it is complete. Until then it is a temporary file beside
 * the destination, which is removed when the arena dies. A device or a pipe is written directly. */
typedef struct kt_atomic_file kt_atomic_file;

kt_status kt_atomic_file_open(kt_arena *arena, const char *path, kt_atomic_file **file);
kt_status kt_atomic_file_write(kt_atomic_file *file, const void *bytes, size_t size);
kt_status kt_atomic_file_commit(kt_atomic_file *file);

/* The three calls above in one. */
kt_status kt_write_file(kt_arena *arena, const char *path, kt_bytes contents);

/* Like `mkdir -p`. */
kt_status kt_make_directories(kt_arena *arena, const char *path);

/* Writes all the bytes, across short writes and signals. False with errno set. */
bool kt_write_all(int descriptor, const void *bytes, size_t size);

/* Reads up to `size` bytes, fewer only at the end of the input. -1 with errno set. */
int64_t kt_read_all(int descriptor, void *bytes, size_t size);

/* Reads the first `size` bytes of a regular file, to tell its kind. Returns how many it has; -1 for
 * a log, or for anything that cannot be read, about which a later reading will say why. */
int64_t kt_peek_file(const char *path, void *start, size_t size);

/* Whether both paths name one existing file. */
bool kt_same_file(const char *a, const char *b);

#endif
