/* The worker's streams are one socket, which can be written without the risk of SIGPIPE. */
#include "tuner/link.h"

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
static const double greeting_patience = 600, loading_patience = 300;
static const double leaving_patience = 2, stopping_patience = 5;

static const char *name_of(const kt_link *link) {
  const char *const *word = link->options.command;
  while (word[1]) word++;
  return *word;
}

/* False once the stream has ended or is empty. */
static bool hear_errors(kt_link *link) {
  char *words = link->last_words;
  size_t room = sizeof link->last_words - 1, kept = strlen(words);
  if (kept > room * 3 / 4) {
    memmove(words, words + kept - room / 2, room / 2 + 1);
    kept = room / 2;
  }
  ssize_t size = read(link->errors, words + kept, room - kept);
  words[kept + (size_t)kt_greater(size, 0)] = '\0';
  if (size == 0) close(link->errors), link->errors = -1;
  return size > 0;
}

static bool ends_within(const kt_link *link, double seconds) {
  for (double end = kt_now() + seconds; kt_now() < end; usleep(1000)) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)link->child, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid)
      return true;
  }
  return false;
}

/* Gives the worker `seconds` to end by itself, then stops whatever its command started. The command
 * is asked first: an srun that is killed outright keeps its node. */
static kt_ending bury(kt_link *link, double seconds) {
  kt_ending ending = {"stopped"};
  if (!link->child) return ending;
  close(link->channel);
  if (!ends_within(link, seconds)) {
    kill(-link->child, SIGTERM), kill(-link->child, SIGCONT);
    /* A shell ends at once, but what it started holds the pipe until it is done. */
    for (double end = kt_now() + stopping_patience; link->errors >= 0 && kt_now() < end;) {
      if (!hear_errors(link)) usleep(1000);
    }
  }
  kill(-link->child, SIGKILL);
  kt_wait_for_program(link->child, &ending);
  while (link->errors >= 0 && hear_errors(link)) continue;
  if (link->errors >= 0) close(link->errors);
  link->child = 0, link->is_up = false, link->unit_count = 0;
  return ending;
}

void kt_link_stop(kt_link *link) {
  bury(link, 0);
}

void kt_link_dismiss(kt_link *link) {
  bury(link, leaving_patience);
}

static kt_status mourn(kt_link *link) {
  kt_ending ending = bury(link, 1);
  char *words = link->last_words;
  for (size_t size = strlen(words); size && strchr("\r\n ", words[size - 1]);) words[--size] = '\0';
  const char *line = strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words;
  if (strncmp(line, "error: ", strlen("error: ")) == 0) line += strlen("error: ");
  return kt_fail(KT_IO, "the worker %s%s%s", ending.text, *line ? ": " : "", line);
}

static kt_status check_interruption(const kt_link *link) {
  const kt_link_options *options = &link->options;
  if (options->interrupted && *options->interrupted) return kt_fail(KT_INTERRUPTED, "interrupted");
  if (options->deadline == 0 || kt_now() < options->deadline) return NULL;
  return kt_fail(KT_INTERRUPTED, "the time ran out");
}

/* The command is not in the terminal's foreground, so asking for a password stops it. */
static kt_status check_stop(const kt_link *link) {
  siginfo_t info = {0};
  waitid(P_PID, (id_t)link->child, &info, WSTOPPED | WNOHANG | WNOWAIT);
  if (!info.si_pid || (info.si_status != SIGTTIN && info.si_status != SIGTTOU)) return NULL;
  return kt_fail(KT_INVALID, "it wants to ask something on the terminal; make it work without a "
                             "prompt, as ssh does with a key and a known host");
}

/* Sends or receives all `size` bytes, unless nothing moves for `patience` seconds. */
static kt_status transfer(kt_link *link, char *bytes, size_t size, bool sends, double patience) {
  for (double latest = kt_now(); size > 0;) {
    ssize_t moved = sends ? send(link->channel, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                          : recv(link->channel, bytes, size, MSG_DONTWAIT);
    if (moved > 0) {
      bytes += moved, size -= (size_t)moved, latest = kt_now();
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return mourn(link);
    kt_status status = check_interruption(link);
    if (!status) status = check_stop(link);
    if (!status && kt_now() - latest > patience) {
      status = kt_fail(KT_TIMED_OUT, "the worker gave no answer within %.1f s", patience);
    }
    if (status) {
      kt_link_stop(link);
      return status;
    }
    struct pollfd watched[] = {{link->channel, sends ? POLLOUT : POLLIN}, {link->errors, POLLIN}};
    if (poll(watched, 2, POLL_MILLISECONDS) > 0 && watched[1].revents) hear_errors(link);
  }
  return NULL;
}

kt_text kt_begin_request(kt_arena *arena, kt_request kind) {
  kt_text request = {arena};
  kt_put_integer(&request, 0); /* its size, once that is known */
  kt_put_integer(&request, kind);
  return request;
}

kt_status kt_link_check(kt_link *link, const kt_reader *reply) {
  if (!reply->failed) return NULL;
  kt_link_stop(link);
  return kt_fail(KT_IO, "the worker's reply is malformed; check that nothing else writes to its "
                        "standard output");
}

/* A size that is garbage must not cost its memory, so the frame grows as its bytes come. */
static kt_status receive(kt_link *link, size_t size, double patience, kt_text *frame) {
  char piece[1 << 16];
  while (frame->size < size) {
    size_t count = (size_t)kt_lesser((int64_t)(size - frame->size), sizeof piece);
    KT_TRY(transfer(link, piece, count, false, patience));
    kt_append_bytes(frame, piece, count);
  }
  return NULL;
}

kt_status kt_link_call(kt_link *link, kt_text *request, double patience, kt_reader *reply) {
  kt_text header = {request->arena};
  kt_put_integer(&header, (int64_t)request->size - 8);
  memcpy(request->data, header.data, header.size);
  KT_TRY(check_interruption(link));
  KT_TRY(transfer(link, request->data, request->size, true, patience));
  KT_TRY(transfer(link, header.data, header.size, false, patience));
  kt_reader in = kt_reader_of((kt_bytes){header.data, header.size});
  size_t size = (size_t)kt_get_integer(&in, 8, KT_LARGEST_FRAME);
  KT_TRY(kt_link_check(link, &in));
  kt_text frame = {request->arena};
  KT_TRY(receive(link, size, patience, &frame));
  in = kt_reader_of((kt_bytes){frame.data, size});
  kt_code code = (kt_code)kt_get_integer(&in, KT_OK, KT_INTERNAL);
  const char *message = code ? kt_get_string(&in) : "";
  KT_TRY(kt_link_check(link, &in));
  if (reply) *reply = in;
  if (code == KT_DEVICE_FAILED) kt_link_stop(link);
  return code ? kt_fail(code, "%s", message) : NULL;
}

static kt_status spawn(kt_link *link) {
  int channel[2], errors[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0) {
    return kt_fail_errno("cannot make a socket");
  }
  if (pipe2(errors, O_CLOEXEC) != 0) {
    close(channel[0]), close(channel[1]);
    return kt_fail_errno("cannot make a pipe");
  }
  fcntl(errors[0], F_SETFL, O_NONBLOCK);
  kt_status status = kt_start_program(link->options.command,
                                      (int[]){channel[1], channel[1], errors[1]}, &link->child);
  close(channel[1]), close(errors[1]);
  link->channel = channel[0], link->errors = errors[0], link->last_words[0] = '\0';
  if (status) close(channel[0]), close(errors[0]), link->child = 0;
  return status;
}

static kt_status await_greeting(kt_link *link) {
  size_t matched = 0;
  for (int seen = 0; seen < LONGEST_BANNER; seen++) {
    char byte;
    KT_TRY(transfer(link, &byte, 1, false, greeting_patience));
    matched = byte == KT_GREETING[matched] ? matched + 1 : byte == KT_GREETING[0];
    if (!KT_GREETING[matched]) return NULL;
  }
  return kt_fail(KT_INVALID, "it printed a great deal, and none of it came from kerntune-worker");
}

static kt_status shake_hands(kt_link *link, kt_arena *arena, kt_device_facts *facts) {
  KT_TRY(spawn(link));
  KT_TRY(await_greeting(link));
  kt_text request = kt_begin_request(arena, KT_HELLO);
  kt_put_integer(&request, KT_PROTOCOL_VERSION);
  kt_put_integer(&request, link->options.backend);
  kt_put_integer(&request, link->options.device_index);
  kt_reader reply;
  KT_TRY(kt_link_call(link, &request, loading_patience, &reply));
  kt_get_string(&reply);
  link->is_emulated |= kt_get_integer(&reply, 0, 1);
  *facts = kt_get_facts(&reply);
  return kt_link_check(link, &reply);
}

static kt_status start(kt_link *link, kt_arena *arena, kt_device_facts *facts) {
  kt_status status = shake_hands(link, arena, facts);
  link->is_up = !status;
  if (status) kt_link_stop(link);
  if (kt_status_code(status) == KT_INTERRUPTED) return status;
  return kt_annotate(status, "cannot use `%s`", name_of(link));
}

static void close_link(void *resource) {
  kt_link *link = resource;
  kt_link_dismiss(link);
  free(link->units);
}

kt_status kt_link_open(kt_arena *arena, const kt_link_options *options, kt_link **link) {
  *link = kt_duplicate(arena, &(kt_link){*options}, sizeof **link);
  kt_arena_defer(arena, close_link, *link);
  return start(*link, arena, &(*link)->facts);
}

kt_status kt_link_revive(kt_link *link, kt_arena *arena) {
  double first = kt_now();
  for (int tries = 0; !link->is_up; tries++) {
    kt_device_facts facts = {0};
    kt_status status = start(link, arena, &facts);
    if (!status && strcmp(facts.model, link->facts.model) != 0) {
      kt_link_stop(link);
      return kt_fail(KT_WRONG_DEVICE, "`%s` now reaches '%s', and not '%s' as it did before",
                     name_of(link), facts.model, link->facts.model);
    }
    if (!status || kt_status_code(status) == KT_INTERRUPTED) return status;
    if (kt_now() - first > link->options.retry_seconds) return status;
    if (tries == 0) {
      kt_tell(&link->options.listener, KT_WARNING, "%s; trying again for up to %.0f s",
              kt_status_message(status), link->options.retry_seconds);
    }
    kt_status_free(status);
    for (double end = kt_now() + fmin(0.1 * (1 + tries), 3); kt_now() < end;) {
      KT_TRY(check_interruption(link));
      poll(NULL, 0, POLL_MILLISECONDS);
    }
  }
  return NULL;
}

kt_status kt_link_reset(kt_link *link, kt_arena *arena, int threads, size_t model_bytes) {
  KT_TRY(kt_link_revive(link, arena));
  bool unloads = link->unit_count > MOST_IDLE_UNITS;
  if (unloads) link->unit_count = 0;
  kt_text request = kt_begin_request(arena, KT_RESET);
  kt_put_integer(&request, unloads);
  kt_put_integer(&request, threads);
  kt_put_integer(&request, (int64_t)model_bytes);
  return kt_link_call(link, &request, loading_patience, NULL);
}

kt_status kt_link_peak(kt_link *link, kt_arena *arena, int threads, size_t model_bytes,
                       kt_peak *peak) {
  kt_text request = kt_begin_request(arena, KT_PEAK);
  kt_put_integer(&request, threads);
  kt_put_integer(&request, (int64_t)model_bytes);
  kt_reader reply;
  KT_TRY(kt_link_call(link, &request, loading_patience, &reply));
  peak->flops = kt_get_real(&reply);
  peak->bytes = kt_get_real(&reply);
  peak->weight_bytes = kt_get_real(&reply);
  return kt_link_check(link, &reply);
}

kt_status kt_link_unit(kt_link *link, kt_arena *arena, kt_bytes unit, int *number) {
  uint64_t hash = kt_hash(unit.data, unit.size);
  for (*number = 0; *number < link->unit_count; ++*number) {
    if (link->units[*number] == hash) return NULL;
  }
  uint64_t *units = realloc(link->units, ((size_t)link->unit_count + 1) * sizeof *units);
  if (!units) return kt_out_of_memory();
  link->units = units;
  kt_text request = kt_begin_request(arena, KT_UNIT);
  kt_put_bytes(&request, unit);
  KT_TRY(kt_link_call(link, &request, loading_patience, NULL));
  link->units[link->unit_count++] = hash;
  return NULL;
}

static double get_seconds(kt_reader *in) {
  double seconds = kt_get_real(in);
  in->failed |= !(seconds >= 0 && seconds < 1e6);
  return in->failed ? 1 : fmax(seconds, 1e-9);
}

kt_timing kt_get_timing(kt_arena *arena, kt_reader *in, int launches) {
  kt_timing timing = {get_seconds(in), launches ? KT_NEW(arena, double, launches) : NULL};
  if (launches) kt_get_integer(in, launches, launches);
  for (int i = 0; i < launches; i++) timing.launches[i] = get_seconds(in);
  return timing;
}

kt_status kt_probe_worker(kt_arena *arena, const kt_link_options *options, kt_device_facts *facts) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_link *link;
  kt_status status = kt_link_open(scratch, options, &link);
  if (kt_status_code(status) == KT_INTERRUPTED &&
      !(options->interrupted && *options->interrupted)) {
    kt_status_free(status);
    status = kt_fail(KT_TIMED_OUT, "`%s` started no worker within --time; check it, or allow more",
                     name_of(link));
  }
  *facts = link->facts;
  kt_arena_destroy(scratch);
  return status;
}
