/* kerntune-worker: checks and times kernels here, for a tuner on its standard streams. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/cpu/affinity.h"
#include "tuner/worker/worker.h"

static const char help[] =
    "Usage: kerntune-worker [--cores LIST] [--emulated]\n\n"
    "Checks and times kernels for the kerntune that starts it, as in\n"
    "  kerntune tune model.onnx --runner 'ssh board kerntune-worker --cores 4-5'\n\n"
    "  --cores LIST  Use these cores, such as 4-5 or 0,2; without it, a big.LITTLE chip's\n"
    "                big ones\n"
    "  --emulated    Mark all times as not those of real hardware; QEMU's user mode is\n"
    "                recognised without it\n";

static kt_status pin_to_cores(const char *list) {
  cpu_set_t cores;
  if (!kt_parse_cores(list, &cores)) {
    return kt_fail(KT_INVALID, "--cores cannot be '%s': it takes a list such as 4-5 or 0,2", list);
  }
  kt_use_little_cores();
  cpu_set_t granted;
  if (sched_setaffinity(0, sizeof cores, &cores) == 0 &&
      sched_getaffinity(0, sizeof granted, &granted) == 0 && CPU_EQUAL(&cores, &granted)) {
    return NULL;
  }
  return kt_fail(KT_INVALID,
                 "not all of the cores %s can be used here; `taskset -cp $$` lists those "
                 "that can",
                 list);
}

/* QEMU's user mode has a thread of its own, and this process has started none yet. */
static bool is_under_qemu(kt_arena *arena) {
  kt_bytes status;
  kt_status failure = kt_read_file(arena, "/proc/self/status", &status);
  const char *line = failure ? NULL : strstr(status.data, "\nThreads:");
  kt_status_free(failure);
  return line && strtol(line + strlen("\nThreads:"), NULL, 10) > 1;
}

/* A kernel that hangs must not outlive its tuner. */
static void *exit_with_tuner(void *unused) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLRDHUP};
  while (poll(&input, 1, -1) <= 0) continue;
  sleep(1);
  _exit(EXIT_FAILURE);
  return unused;
}

static kt_status work(kt_arena *arena, void *context) {
  bool is_emulated = is_under_qemu(arena);
  for (char **word = context; *word; word++) {
    if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
      fputs(help, stdout);
      return NULL;
    }
    if (strcmp(*word, "--emulated") == 0) {
      is_emulated = true;
    } else if (strncmp(*word, "--cores=", strlen("--cores=")) == 0) {
      KT_TRY(pin_to_cores(*word + strlen("--cores=")));
    } else if (strcmp(*word, "--cores") == 0) {
      KT_TRY(pin_to_cores(word[1] ? *++word : ""));
    } else {
      return kt_fail(KT_INVALID, "kerntune-worker has no option %s; see --help", *word);
    }
  }
  if (isatty(STDIN_FILENO)) {
    return kt_fail(KT_INVALID, "kerntune-worker is started by `kerntune --runner`, without a "
                               "terminal (ssh -T, adb shell -T); see --help");
  }
  /* Whatever a driver prints goes to standard error, and not into the replies. */
  int output = dup(STDOUT_FILENO);
  if (output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return kt_fail_errno("cannot reply");
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  pthread_t watcher;
  if (pthread_create(&watcher, NULL, exit_with_tuner, NULL) == 0) pthread_detach(watcher);
  return kt_serve(arena, STDIN_FILENO, output, is_emulated);
}

int main(int count, char **words) {
  kt_status status = kt_arena_run(work, words + (count > 0));
  if (status) fprintf(stderr, "error: %s\n", kt_status_message(status));
  int code = !status ? 0 : kt_status_code(status) == KT_INVALID ? 2 : 1;
  kt_status_free(status);
  return code;
}
