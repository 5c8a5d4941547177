/* Standard error and Ctrl-C: notes, warnings, progress and interruption. */
#ifndef KT_CLI_CONSOLE_H
#define KT_CLI_CONSOLE_H

#include <signal.h>
#include <stdbool.h>

#include "kerntune/compiler.h"

enum { KT_EXIT_INTERRUPTED = 130 };

typedef struct kt_console {
  bool is_terminal;
  bool shows_progress; /* the cursor is at the end of a line that the next one replaces */
  double next_progress;
} kt_console;

/* From here on, the job's messages are printed, and SIGINT and SIGTERM end the process with
 * KT_EXIT_INTERRUPTED. */
void kt_console_open(kt_console *console, kt_job *job);

/* From here on, the first of those signals just interrupts `job`, unless that is NULL, so that what
 * is being written can be saved or removed. */
void kt_defer_interruption(kt_job *job);

/* On a terminal `line` replaces the last one. Elsewhere one is printed every few seconds. */
void kt_show_progress(kt_console *console, const char *line);
void kt_erase_progress(kt_console *console);

#endif
