/* Finding the worker, the named targets and the packs. */
#include "api/installation.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

static char own_path[PATH_MAX];

/* At load time, since the library's name may be relative to a folder that the program then leaves.
 * The program itself has no name among the loaded objects. */
__attribute__((constructor)) static void find_own_path(void) {
  Dl_info symbol;
  struct link_map *object;
  bool is_library =
      dladdr1(own_path, &symbol, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name;
  if (!realpath(is_library ? object->l_name : "/proc/self/exe", own_path)) *own_path = '\0';
}

/* A build keeps everything in one folder. Once installed, this code is in bin/, lib/ or
 * lib/<architecture>/. Gives the first of the paths if none exists. */
static const char *locate(kt_arena *arena, const char *in_build, const char *in_prefix) {
  const char *slash = strrchr(own_path, '/');
  const char *folder = kt_string_of(arena, own_path, slash ? (size_t)(slash - own_path) + 1 : 0);
  const char *paths[] = {kt_format(arena, "%s%s", folder, in_build),
                         kt_format(arena, "%s../%s", folder, in_prefix),
                         kt_format(arena, "%s../../%s", folder, in_prefix)};
  for (int i = 0; i < KT_COUNT(paths); i++) {
    if (access(paths[i], F_OK) == 0) return paths[i];
  }
  return paths[0];
}

kt_status kt_worker_command(kt_arena *arena, const char *runner, const char *const **words) {
  const char *shell[] = {"/bin/sh", "-c", runner, NULL};
  const char *own[] = {locate(arena, "kerntune-worker", "bin/kerntune-worker"), NULL};
  *words = runner ? kt_duplicate(arena, shell, sizeof shell) : kt_duplicate(arena, own, sizeof own);
  if (runner || access(own[0], X_OK) == 0) return NULL;
  return kt_fail(KT_UNAVAILABLE, "%s is missing; install it, or start a worker with --runner",
                 own[0]);
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

kt_words kt_shipped_files(kt_arena *arena, const char *folder, const char *suffix) {
  const char *root = locate(arena, kt_format(arena, "configs/%s", folder),
                            kt_format(arena, "share/kerntune/%s", folder));
  kt_words paths = {0};
  DIR *listing = opendir(root);
  if (!listing) return paths;
  for (const struct dirent *entry; (entry = readdir(listing));) {
    const char *ending = strrchr(entry->d_name, '.');
    if (entry->d_name[0] == '.' || !ending || strcmp(ending, suffix) != 0) continue;
    KT_PUSH(arena, paths, kt_format(arena, "%s/%s", root, entry->d_name));
  }
  closedir(listing);
  if (paths.count) qsort(paths.items, (size_t)paths.count, sizeof *paths.items, compare_paths);
  return paths;
}
