/* An entry is a file named by its key in hexadecimal. It holds the bytes and then a trailer, and
 * its modification time says when it was last used. */
#include "runtime/opencl/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/library.h"

enum { NAME_LENGTH = 2 * sizeof(kt_cache_key), LARGEST_ENTRY = 1 << 30 };

typedef struct trailer {
  kt_cache_key key;
  uint8_t checksum[16];
} trailer;

static trailer trailer_of(const kt_cache_key *key, kt_bytes bytes) {
  trailer result = {.key = *key};
  kt_hash_wide(bytes.data, bytes.size, result.checksum);
  return result;
}

/* The XDG specification has a relative path ignored. */
static bool find_entry(const kt_cache_key *key, char path[PATH_MAX]) {
  const char *root = kt_trusted_variable("XDG_CACHE_HOME"), *below = "";
  if (!root || *root != '/') root = kt_trusted_variable("HOME"), below = "/.cache";
  if (!root || *root != '/') return false;
  char name[NAME_LENGTH + 1];
  for (size_t i = 0; i < sizeof key->digest; i++) snprintf(name + 2 * i, 3, "%02x", key->digest[i]);
  return snprintf(path, PATH_MAX, "%s%s/kerntune/opencl/%s", root, below, name) < PATH_MAX;
}

static void *read_entry(int descriptor, const kt_cache_key *key, size_t *size) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0 || facts.st_size <= (off_t)sizeof(trailer) ||
      facts.st_size > LARGEST_ENTRY) {
    return NULL;
  }
  *size = (size_t)facts.st_size - sizeof(trailer);
  char *bytes = malloc((size_t)facts.st_size);
  if (bytes && kt_read_all(descriptor, bytes, (size_t)facts.st_size) == facts.st_size) {
    trailer expected = trailer_of(key, (kt_bytes){bytes, *size});
    if (memcmp(bytes + *size, &expected, sizeof expected) == 0) return bytes;
  }
  free(bytes);
  return NULL;
}

void *kt_cache_get(const kt_cache_key *key, size_t *size) {
  char path[PATH_MAX];
  int descriptor = find_entry(key, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (descriptor < 0) return NULL;
  void *bytes = read_entry(descriptor, key, size);
  if (bytes) futimens(descriptor, NULL);
  close(descriptor);
  return bytes;
}

/* An entry, or the temporary file of one that a killed process left behind. */
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == NAME_LENGTH;
}

/* If the entries exceed `limit`, removes the oldest and returns true. */
static bool evict_one(DIR *folder, int64_t limit) {
  char oldest[NAME_MAX + 1] = "";
  int64_t total = 0;
  time_t oldest_use = 0;
  rewinddir(folder);
  for (const struct dirent *entry; (entry = readdir(folder));) {
    struct stat facts;
    if (!is_ours(entry->d_name) ||
        fstatat(dirfd(folder), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(facts.st_mode)) {
      continue;
    }
    total += facts.st_size;
    if (*oldest && facts.st_mtime >= oldest_use) continue;
    oldest_use = facts.st_mtime;
    snprintf(oldest, sizeof oldest, "%s", entry->d_name);
  }
  return total > limit && unlinkat(dirfd(folder), oldest, 0) == 0;
}

static void make_parents(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
}

void kt_cache_put(const kt_cache_key *key, kt_bytes bytes, int64_t limit) {
  char path[PATH_MAX], temporary[PATH_MAX + 8];
  if ((int64_t)(bytes.size + sizeof(trailer)) > limit || !find_entry(key, path)) return;
  make_parents(path);
  snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
  int descriptor = mkostemp(temporary, O_CLOEXEC);
  if (descriptor < 0) return;
  trailer end = trailer_of(key, bytes);
  bool written = kt_write_all(descriptor, bytes.data, bytes.size) &&
                 kt_write_all(descriptor, &end, sizeof end);
  if (close(descriptor) != 0 || !written || rename(temporary, path) != 0) unlink(temporary);

  path[strlen(path) - NAME_LENGTH] = '\0';
  DIR *folder = opendir(path);
  if (!folder) return;
  while (evict_one(folder, limit)) continue;
  closedir(folder);
}
