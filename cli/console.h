/* Standard error and Ctrl-C: notes, warnings, progress and interruption. */
#ifndef KT_CLI_CONSOLE_H
#define KT_CLI_CONSOLE_H

#include <signal.h>
#include <stdbool.h>

#include "base/log.h"
#include "kerntune/compiler.h"

enum { KT_EXIT_INTERRUPTED = 130 };

typedef struct kt_console {
  bool is_verbose, is_terminal;
  bool shows_progress; /* the cursor is at the end of a line that the next one replaces */
  double next_progress;
} kt_console;

/* From here on, SIGINT and SIGTERM end the process with KT_EXIT_INTERRUPTED. */
kt_listener kt_console_open(kt_console *console);

/* From here on, the first of those signals just sets the flag that is returned, so that the caller
 * can save or remove what it is writing. */
const volatile sig_atomic_t *kt_defer_interruption(void);

/* Likewise, and the signal interrupts `job` too, unless that is NULL. */
void kt_defer_interruption_to(kt_job *job);

/* On a terminal `line` replaces the last one. Elsewhere one is printed every few seconds. */
void kt_show_progress(kt_console *console, const char *line);
void kt_erase_progress(kt_console *console);

#endif
