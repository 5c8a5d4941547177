/* Reading the kernel's files of one line. */
#include "runtime/cpu/sysfs.h"

#include <stdio.h>
#include <string.h>

bool kt_read_sysfs(const char *folder, const char *name, char *line, int size) {
  char path[4352];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool found = fgets(line, size, file) != NULL;
  fclose(file);
  if (found) line[strcspn(line, "\n")] = '\0';
  return found;
}
