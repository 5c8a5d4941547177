/* The kernel's files of one line. */
#ifndef KT_RUNTIME_CPU_SYSFS_H
#define KT_RUNTIME_CPU_SYSFS_H

#include <stdbool.h>

/* Reads the first line of folder/name without its newline; false if there is none. */
bool kt_read_sysfs(const char *folder, const char *name, char *line, int size);

#endif
