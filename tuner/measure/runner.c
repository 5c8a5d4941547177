/* The worker's streams are one socket, which can be written without the risk of SIGPIPE. */
#include "tuner/measure/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/process.h"

enum { POLL_MILLISECONDS = 20, LONGEST_BANNER = 1 << 16, MOST_IDLE_UNITS = 64 };

/* A queue at a cluster, or a driver's first start, can take this long. */
static const double greeting_timeout = 600, loading_timeout = 300;
static const double exit_timeout = 2, sigterm_timeout = 5;

static const char *name_of(const kt_runner *runner) {
  const char *const *word = runner->options.command;
  while (word[1]) word++;
  return *word;
}

/* False once the stream has ended or is empty. */
static bool read_errors(kt_runner *runner) {
  char *tail = runner->error_tail;
  size_t room = sizeof runner->error_tail - 1, kept = strlen(tail);
  if (kept > room * 3 / 4) {
    memmove(tail, tail + kept - room / 2, room / 2 + 1);
    kept = room / 2;
  }
  ssize_t size = read(runner->errors, tail + kept, room - kept);
  tail[kept + (size_t)kt_greater(size, 0)] = '\0';
  if (size == 0) close(runner->errors), runner->errors = -1;
  return size > 0;
}

static bool ends_within(const kt_runner *runner, double seconds) {
  for (double end = kt_now() + seconds; kt_now() < end; usleep(1000)) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)runner->child, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid)
      return true;
  }
  return false;
}

/* Gives the worker `seconds` to end by itself, then stops whatever its command started. The command
 * is asked first: an srun that is killed outright keeps its node. */
static kt_exit_reason stop_worker(kt_runner *runner, double seconds) {
  kt_exit_reason ending = {.text = "stopped"};
  if (!runner->child) return ending;
  close(runner->channel);
  if (!ends_within(runner, seconds)) {
    kill(-runner->child, SIGTERM), kill(-runner->child, SIGCONT);
    /* A shell ends at once, but what it started holds the pipe until it is done. */
    for (double end = kt_now() + sigterm_timeout; runner->errors >= 0 && kt_now() < end;) {
      if (!read_errors(runner)) usleep(1000);
    }
  }
  kill(-runner->child, SIGKILL);
  kt_wait_for_program(runner->child, &ending);
  while (runner->errors >= 0 && read_errors(runner)) continue;
  if (runner->errors >= 0) close(runner->errors);
  runner->child = 0, runner->is_up = false, runner->unit_count = 0;
  return ending;
}

void kt_runner_kill(kt_runner *runner) {
  stop_worker(runner, 0);
}

void kt_runner_close(kt_runner *runner) {
  stop_worker(runner, exit_timeout);
}

static kt_status describe_exit(kt_runner *runner) {
  kt_exit_reason ending = stop_worker(runner, 1);
  char *tail = runner->error_tail;
  for (size_t size = strlen(tail); size && strchr("\r\n ", tail[size - 1]);) tail[--size] = '\0';
  const char *line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;
  if (strncmp(line, "error: ", strlen("error: ")) == 0) line += strlen("error: ");
  return kt_fail(KT_IO, "the worker %s%s%s", ending.text, *line ? ": " : "", line);
}

static kt_status check_interruption(const kt_runner *runner) {
  const kt_runner_options *options = &runner->options;
  if (options->interrupted && *options->interrupted) return kt_fail(KT_INTERRUPTED, "interrupted");
  if (options->deadline == 0 || kt_now() < options->deadline) return NULL;
  return kt_fail(KT_INTERRUPTED, "the time ran out");
}

/* The command is not in the terminal's foreground, so asking for a password stops it. */
static kt_status check_stop(const kt_runner *runner) {
  siginfo_t info = {0};
  waitid(P_PID, (id_t)runner->child, &info, WSTOPPED | WNOHANG | WNOWAIT);
  if (!info.si_pid || (info.si_status != SIGTTIN && info.si_status != SIGTTOU)) return NULL;
  return kt_fail(KT_INVALID, "it wants to ask something on the terminal; make it work without a "
                             "prompt, as ssh does with a key and a known host");
}

/* Sends or receives all `size` bytes, unless nothing moves for `timeout` seconds. */
static kt_status transfer(kt_runner *runner, char *bytes, size_t size, bool sends, double timeout) {
  for (double latest = kt_now(); size > 0;) {
    ssize_t moved = sends ? send(runner->channel, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                          : recv(runner->channel, bytes, size, MSG_DONTWAIT);
    if (moved > 0) {
      bytes += moved, size -= (size_t)moved, latest = kt_now();
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return describe_exit(runner);
    kt_status status = check_interruption(runner);
    if (!status) status = check_stop(runner);
    if (!status && kt_now() - latest > timeout) {
      status = kt_fail(KT_TIMED_OUT, "the worker gave no answer within %.1f s", timeout);
    }
    if (status) {
      kt_runner_kill(runner);
      return status;
    }
    struct pollfd watched[] = {{runner->channel, sends ? POLLOUT : POLLIN},
                               {runner->errors, POLLIN}};
    if (poll(watched, 2, POLL_MILLISECONDS) > 0 && watched[1].revents) read_errors(runner);
  }
  return NULL;
}

kt_text kt_begin_request(kt_arena *arena, kt_request kind) {
  kt_text request = {.arena = arena};
  kt_put_integer(&request, 0); /* its size, once that is known */
  kt_put_integer(&request, kind);
  return request;
}

kt_status kt_runner_check(kt_runner *runner, const kt_reader *reply) {
  if (!reply->failed) return NULL;
  kt_runner_kill(runner);
  return kt_fail(KT_IO, "the worker's reply is malformed; check that nothing else writes to its "
                        "standard output");
}

/* A size that is garbage must not cost its memory, so the frame grows as its bytes come. */
static kt_status receive(kt_runner *runner, size_t size, double timeout, kt_text *frame) {
  char piece[1 << 16];
  while (frame->size < size) {
    size_t count = (size_t)kt_lesser((int64_t)(size - frame->size), sizeof piece);
    KT_TRY(transfer(runner, piece, count, false, timeout));
    kt_append_bytes(frame, piece, count);
  }
  return NULL;
}

kt_status kt_runner_call(kt_runner *runner, kt_text *request, double timeout, kt_reader *reply) {
  kt_text header = {.arena = request->arena};
  kt_put_integer(&header, (int64_t)request->size - 8);
  memcpy(request->data, header.data, header.size);
  KT_TRY(check_interruption(runner));
  KT_TRY(transfer(runner, request->data, request->size, true, timeout));
  KT_TRY(transfer(runner, header.data, header.size, false, timeout));
  kt_reader in = kt_reader_of((kt_bytes){header.data, header.size});
  size_t size = (size_t)kt_get_integer(&in, 8, KT_LARGEST_FRAME);
  KT_TRY(kt_runner_check(runner, &in));
  kt_text frame = {.arena = request->arena};
  KT_TRY(receive(runner, size, timeout, &frame));
  in = kt_reader_of((kt_bytes){frame.data, size});
  kt_code code = (kt_code)kt_get_integer(&in, KT_OK, KT_INTERNAL);
  const char *message = code ? kt_get_string(&in) : "";
  KT_TRY(kt_runner_check(runner, &in));
  if (reply) *reply = in;
  if (code == KT_DEVICE_FAILED) kt_runner_kill(runner);
  return code ? kt_fail(code, "%s", message) : NULL;
}

static kt_status spawn(kt_runner *runner) {
  int channel[2], errors[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0) {
    return kt_fail_errno("cannot make a socket");
  }
  if (pipe2(errors, O_CLOEXEC) != 0) {
    close(channel[0]), close(channel[1]);
    return kt_fail_errno("cannot make a pipe");
  }
  fcntl(errors[0], F_SETFL, O_NONBLOCK);
  kt_status status = kt_start_program(runner->options.command,
                                      (int[]){channel[1], channel[1], errors[1]}, &runner->child);
  close(channel[1]), close(errors[1]);
  runner->channel = channel[0], runner->errors = errors[0], runner->error_tail[0] = '\0';
  if (status) close(channel[0]), close(errors[0]), runner->child = 0;
  return status;
}

static kt_status await_greeting(kt_runner *runner) {
  size_t matched = 0;
  for (int seen = 0; seen < LONGEST_BANNER; seen++) {
    char byte;
    KT_TRY(transfer(runner, &byte, 1, false, greeting_timeout));
    matched = byte == KT_GREETING[matched] ? matched + 1 : byte == KT_GREETING[0];
    if (!KT_GREETING[matched]) return NULL;
  }
  return kt_fail(KT_INVALID, "it printed a great deal, and none of it came from kerntune-worker");
}

static kt_status handshake(kt_runner *runner, kt_arena *arena, kt_device_facts *facts) {
  KT_TRY(spawn(runner));
  KT_TRY(await_greeting(runner));
  kt_text request = kt_begin_request(arena, KT_HELLO);
  kt_put_integer(&request, KT_PROTOCOL_VERSION);
  kt_put_integer(&request, runner->options.backend);
  kt_put_integer(&request, runner->options.device_index);
  kt_reader reply;
  KT_TRY(kt_runner_call(runner, &request, loading_timeout, &reply));
  kt_get_string(&reply);
  runner->is_emulated |= kt_get_integer(&reply, 0, 1);
  *facts = kt_get_facts(&reply);
  runner->knows_blocks = reply.left && kt_get_integer(&reply, 0, 1);
  runner->extends_launches = reply.left && kt_get_integer(&reply, 0, 1);
  runner->takes_own_kernels = reply.left && kt_get_integer(&reply, 0, 1);
  runner->extends_packings = reply.left && kt_get_integer(&reply, 0, 1);
  return kt_runner_check(runner, &reply);
}

static kt_status start(kt_runner *runner, kt_arena *arena, kt_device_facts *facts) {
  kt_status status = handshake(runner, arena, facts);
  runner->is_up = !status;
  if (status) kt_runner_kill(runner);
  if (kt_status_code(status) == KT_INTERRUPTED) return status;
  return kt_annotate(status, "cannot use `%s`", name_of(runner));
}

static void close_runner(void *resource) {
  kt_runner *runner = resource;
  kt_runner_close(runner);
  free(runner->units);
}

kt_status kt_runner_open(kt_arena *arena, const kt_runner_options *options, kt_runner **runner) {
  *runner = kt_duplicate(arena, &(kt_runner){.options = *options}, sizeof **runner);
  kt_arena_defer(arena, close_runner, *runner);
  return start(*runner, arena, &(*runner)->facts);
}

kt_status kt_runner_restart(kt_runner *runner, kt_arena *arena) {
  double first = kt_now();
  for (int tries = 0; !runner->is_up; tries++) {
    kt_device_facts facts = {0};
    kt_status status = start(runner, arena, &facts);
    if (!status && strcmp(facts.model, runner->facts.model) != 0) {
      kt_runner_kill(runner);
      return kt_fail(KT_WRONG_DEVICE, "`%s` now reaches '%s', and not '%s' as it did before",
                     name_of(runner), facts.model, runner->facts.model);
    }
    if (!status || kt_status_code(status) == KT_INTERRUPTED) return status;
    if (kt_now() - first > runner->options.retry_seconds) return status;
    if (tries == 0) {
      kt_tell(&runner->options.listener, KT_WARNING, "%s; trying again for up to %.0f s",
              kt_status_message(status), runner->options.retry_seconds);
    }
    kt_status_free(status);
    for (double end = kt_now() + fmin(0.1 * (1 + tries), 3); kt_now() < end;) {
      KT_TRY(check_interruption(runner));
      poll(NULL, 0, POLL_MILLISECONDS);
    }
  }
  return NULL;
}

kt_status kt_runner_reset(kt_runner *runner, kt_arena *arena, int threads, size_t model_bytes) {
  KT_TRY(kt_runner_restart(runner, arena));
  bool unloads = runner->unit_count > MOST_IDLE_UNITS;
  if (unloads) runner->unit_count = 0;
  kt_text request = kt_begin_request(arena, KT_RESET);
  kt_put_integer(&request, unloads);
  kt_put_integer(&request, threads);
  kt_put_integer(&request, (int64_t)model_bytes);
  return kt_runner_call(runner, &request, loading_timeout, NULL);
}

kt_status kt_runner_peak(kt_runner *runner, kt_arena *arena, int threads, size_t model_bytes,
                         kt_peak *peak) {
  kt_text request = kt_begin_request(arena, KT_PEAK);
  kt_put_integer(&request, threads);
  kt_put_integer(&request, (int64_t)model_bytes);
  kt_reader reply;
  KT_TRY(kt_runner_call(runner, &request, loading_timeout, &reply));
  peak->flops = kt_get_real(&reply);
  peak->bytes = kt_get_real(&reply);
  peak->weight_bytes = kt_get_real(&reply);
  return kt_runner_check(runner, &reply);
}

kt_status kt_runner_unit(kt_runner *runner, kt_arena *arena, kt_bytes unit, int *number) {
  uint64_t hash = kt_hash(unit.data, unit.size);
  for (*number = 0; *number < runner->unit_count; ++*number) {
    if (runner->units[*number] == hash) return NULL;
  }
  uint64_t *units = realloc(runner->units, ((size_t)runner->unit_count + 1) * sizeof *units);
  if (!units) return kt_out_of_memory();
  runner->units = units;
  kt_text request = kt_begin_request(arena, KT_UNIT);
  kt_put_bytes(&request, unit);
  KT_TRY(kt_runner_call(runner, &request, loading_timeout, NULL));
  runner->units[runner->unit_count++] = hash;
  return NULL;
}

static double get_seconds(kt_reader *in) {
  double seconds = kt_get_real(in);
  in->failed |= !(seconds >= 0 && seconds < 1e6);
  return in->failed ? 1 : fmax(seconds, 1e-9);
}

kt_timing kt_get_timing(kt_arena *arena, kt_reader *in, int launches) {
  kt_timing timing = {.total = get_seconds(in),
                      .launches = launches ? KT_NEW(arena, double, launches) : NULL};
  if (launches) kt_get_integer(in, launches, launches);
  for (int i = 0; i < launches; i++) timing.launches[i] = get_seconds(in);
  return timing;
}

kt_status kt_probe_worker(kt_arena *arena, const kt_runner_options *options,
                          kt_device_facts *facts) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_runner *runner;
  kt_status status = kt_runner_open(scratch, options, &runner);
  if (kt_status_code(status) == KT_INTERRUPTED &&
      !(options->interrupted && *options->interrupted)) {
    kt_status_free(status);
    status = kt_fail(KT_TIMED_OUT, "`%s` started no worker within --time; check it, or allow more",
                     name_of(runner));
  }
  *facts = runner->facts;
  kt_arena_destroy(scratch);
  return status;
}
