/* Finding the worker, the named targets and the packs. */
#include "api/installation.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *beside_program(kt_arena *arena, const char *name) {
  char path[PATH_MAX] = {0};
  const char *slash =
      readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : 0;
  return kt_format(arena, "%.*s%s", slash ? (int)(slash - path) + 1 : 0, path, name);
}

kt_status kt_worker_command(kt_arena *arena, const char *runner, const char *const **words) {
  const char *shell[] = {"/bin/sh", "-c", runner, NULL};
  const char *own[] = {beside_program(arena, "kerntune-worker"), NULL};
  *words = runner ? kt_duplicate(arena, shell, sizeof shell) : kt_duplicate(arena, own, sizeof own);
  if (runner || access(own[0], X_OK) == 0) return NULL;
  return kt_fail(KT_UNAVAILABLE, "%s is missing; install it, or start a worker with --runner",
                 own[0]);
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

kt_words kt_shipped_files(kt_arena *arena, const char *folder, const char *suffix) {
  const char *root = beside_program(arena, "configs");
  if (access(root, F_OK) != 0) root = beside_program(arena, "../share/kerntune");
  kt_words paths = {0};
  DIR *listing = opendir(kt_format(arena, "%s/%s", root, folder));
  if (!listing) return paths;
  for (const struct dirent *entry; (entry = readdir(listing));) {
    const char *ending = strrchr(entry->d_name, '.');
    if (entry->d_name[0] == '.' || !ending || strcmp(ending, suffix) != 0) continue;
    KT_PUSH(arena, paths, kt_format(arena, "%s/%s/%s", root, folder, entry->d_name));
  }
  closedir(listing);
  if (paths.count) qsort(paths.items, (size_t)paths.count, sizeof *paths.items, compare_paths);
  return paths;
}
