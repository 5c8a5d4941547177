/* Child processes through posix_spawn, which is safe beside threads. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

static kt_status spawn(const char *const *command, const int streams[3], short flags,
                       pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  int error = posix_spawnattr_setflags(&attributes, flags);
  for (int i = 0; i < 3 && !error; i++) {
    if (streams[i] >= 0) error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
  }
  if (!error)
    error = posix_spawnp(child, command[0], &actions, &attributes, (char *const *)command, environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  return error ? kt_fail_errno("cannot start %s", command[0]) : NULL;
}

kt_status kt_start_program(const char *const *command, const int streams[3], pid_t *child) {
  return spawn(command, streams, POSIX_SPAWN_SETPGROUP, child);
}

bool kt_wait_for_program(pid_t child, kt_exit_reason *reason) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status)) {
    snprintf(reason->text, sizeof reason->text, "was killed by signal %d (%s)", WTERMSIG(status),
             strsignal(WTERMSIG(status)));
  } else {
    snprintf(reason->text, sizeof reason->text, "exited with status %d", WEXITSTATUS(status));
  }
  return status == 0;
}

static kt_status capture(const char *const *command, int input, short flags, char *printed,
                         size_t room, pid_t *child) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return kt_fail_errno("cannot start %s", command[0]);
  kt_status status = spawn(command, (int[]){input, ends[1], ends[1]}, flags, child);
  close(ends[1]);
  char rest[4096];
  if (kt_read_all(ends[0], memset(printed, 0, room), room - 1) > 0) {
    while (kt_read_all(ends[0], rest, sizeof rest) > 0) continue;
  }
  close(ends[0]);
  return status;
}

kt_status kt_capture_program(const char *const *command, int input, char *printed, size_t room,
                             bool *succeeded) {
  pid_t child = 0;
  KT_TRY(capture(command, input, 0, printed, room, &child));
  *succeeded = kt_wait_for_program(child, &(kt_exit_reason){0});
  return NULL;
}

kt_status kt_run_program(const char *const *command) {
  pid_t child = 0;
  char start[400];
  KT_TRY(capture(command, -1, POSIX_SPAWN_SETPGROUP, start, sizeof start, &child));
  kt_exit_reason reason;
  if (kt_wait_for_program(child, &reason)) return NULL;
  start[strcspn(start, "\n")] = '\0';
  return kt_fail(KT_IO, "%s %s: %s", command[0], reason.text, start);
}
