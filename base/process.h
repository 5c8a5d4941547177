/* Starting other programs, with no shell between. */
#ifndef KT_BASE_PROCESS_H
#define KT_BASE_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/status.h"

/* Starts `command`, which ends in NULL and is looked up on PATH, with `streams` as its standard
 * input, output and error; -1 leaves one as it is. It gets a process group of its own, so that the
 * terminal's Ctrl-C reaches the caller alone. */
kt_status kt_start_program(const char *const *command, const int streams[3], pid_t *child);

/* Waits for the child and says how it ended, such as "was killed by signal 11 (Segmentation
 * fault)". Returns whether it exited with status 0. */
typedef struct kt_exit_reason {
  char text[96];
} kt_exit_reason;
bool kt_wait_for_program(pid_t child, kt_exit_reason *reason);

/* Runs `command` to its end in the caller's process group, reading `input`. `printed` gets the
 * start of its output and errors. Fails only if it cannot be started. */
kt_status kt_capture_program(const char *const *command, int input, char *printed, size_t room,
                             bool *succeeded);

/* Runs `command` to its end. A failure quotes the start of what it printed. */
kt_status kt_run_program(const char *const *command);

#endif
