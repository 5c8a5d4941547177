/* What the user sees and does while a command runs. */
#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"

static volatile sig_atomic_t is_deferring, is_interrupted;
static kt_job *_Atomic running_job;

static void interrupt(int number) {
  (void)number;
  if (!is_deferring || is_interrupted) _exit(KT_EXIT_INTERRUPTED);
  is_interrupted = 1;
  kt_job *job = running_job;
  if (job) kt_job_interrupt(job);
}

void kt_defer_interruption(kt_job *job) {
  running_job = job;
  is_deferring = 1;
}

static void print_message(void *context, kt_severity severity, const char *message) {
  static const char *const prefixes[] = {
      [KT_DETAIL] = "  ", [KT_NOTE] = "note: ", [KT_WARNING] = "warning: "};
  kt_erase_progress(context);
  fprintf(stderr, "%s%s\n", prefixes[severity], message);
}

static void begin_writing(void *job, const kt_job_progress *progress) {
  (void)progress;
  kt_defer_interruption(job);
}

void kt_console_open(kt_console *console, kt_job *job) {
  const char *kind = getenv("TERM");
  console->is_terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
  struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
  /* A write past the limit on a file's size then fails, and is reported like a full disk. */
  signal(SIGXFSZ, SIG_IGN);
  kt_job_on_message(job, print_message, console);
  kt_job_on_progress(job, begin_writing, job);
}

void kt_show_progress(kt_console *console, const char *line) {
  if (console->is_terminal) {
    /* A line that wrapped could not be replaced. */
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : 79, line);
    console->shows_progress = true;
  } else if (kt_now() >= console->next_progress) {
    fprintf(stderr, "%s\n", line);
    console->next_progress = kt_now() + 5;
  }
}

void kt_erase_progress(kt_console *console) {
  if (console->shows_progress) fputs("\r\033[K", stderr);
  console->shows_progress = false;
}
