/* The CPU quota of a container. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/sysfs.h"

static int64_t quota_in(const char *folder) {
  char line[64], *end;
  int64_t quota = 0, period = 0;
  if (kt_read_sysfs(folder, "cpu.max", line, sizeof line)) {
    quota = strtoll(line, &end, 10);
    period = strtoll(end, NULL, 10);
  } else if (kt_read_sysfs(folder, "cpu.cfs_quota_us", line, sizeof line)) {
    quota = strtoll(line, NULL, 10);
    if (kt_read_sysfs(folder, "cpu.cfs_period_us", line, sizeof line))
      period = strtoll(line, NULL, 10);
  }
  /* Rounded down: a thread that is throttled stalls all the others at the next barrier. */
  return quota > 0 && period > 0 ? kt_greater(quota / period, 1) : INT32_MAX;
}

/* The tightest quota from `group` up to the mount point, which is all that a container may see. */
static int64_t quota_along(const char *root, const char *controller, char *group) {
  int64_t limit = INT32_MAX;
  for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
    char folder[4096];
    *cut = '\0';
    snprintf(folder, sizeof folder, "%s%s%s", root, controller, group);
    limit = kt_lesser(limit, quota_in(folder));
  }
  return limit;
}

int kt_cgroup_core_limit(const char *membership, const char *root) {
  FILE *file = fopen(membership, "re");
  if (!file) return 0;
  int64_t limit = INT32_MAX;
  char line[2048];
  while (fgets(line, sizeof line, file)) { /* id:controller,...:/group */
    char *rest = line;
    line[strcspn(line, "\n")] = '\0';
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    if (!rest) continue;
    if (!*controllers) limit = kt_lesser(limit, quota_along(root, "", rest));
    while (controllers) {
      if (strcmp(strsep(&controllers, ","), "cpu") != 0) continue;
      limit = kt_lesser(limit, quota_along(root, "/cpu", rest));
    }
  }
  fclose(file);
  return limit == INT32_MAX ? 0 : (int)limit;
}
