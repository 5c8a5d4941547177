/* A link: a worker process, on this machine or behind a command such as ssh. */
#ifndef KT_TUNER_LINK_H
#define KT_TUNER_LINK_H

#include <signal.h>

#include "base/log.h"
#include "base/map.h"
#include "runtime/artifact.h"
#include "tuner/worker/protocol.h"

typedef struct kt_link_options {
  const char *const *command; /* the program and its arguments, ending in NULL */
  kt_backend backend;
  int device_index;
  double retry_seconds; /* for how long a worker that once answered is started again and again */

  /* Past the deadline (0: none), or once the flag is set, calls end with KT_INTERRUPTED. */
  double deadline;
  const volatile sig_atomic_t *interrupted;
  kt_listener listener;
} kt_link_options;

/* One thread uses it at a time. The worker is stopped when the arena dies. */
typedef struct kt_link {
  kt_link_options options;
  kt_device_facts facts;
  bool is_emulated;
  bool is_up; /* after a call that failed: whether it was just the worker's answer */

  int child, channel, errors;
  char last_words[320]; /* the end of its standard error */
  int unit_count;
  uint64_t *units; /* the hash of each that it holds */
} kt_link;

kt_status kt_link_open(kt_arena *arena, const kt_link_options *options, kt_link **link);

/* Starts the worker again if it is not up. It has to find the same device. */
kt_status kt_link_revive(kt_link *link, kt_arena *arena);
void kt_link_stop(kt_link *link);

/* The same for a worker that is idle, and is given time to end by itself. */
void kt_link_dismiss(kt_link *link);

/* A request of that kind, to which the caller adds. */
kt_text kt_begin_request(kt_arena *arena, kt_request kind);

/* The reply, which may be NULL, lives in the request's arena. If there is none within `patience`
 * seconds the worker is stopped, with KT_TIMED_OUT; if it dies, the failure is KT_IO. */
kt_status kt_link_call(kt_link *link, kt_text *request, double patience, kt_reader *reply);

/* After reading a reply: if it was malformed, the worker is stopped and the failure is KT_IO. */
kt_status kt_link_check(kt_link *link, const kt_reader *reply);

/* Revives the worker and clears its subject and contenders. */
kt_status kt_link_reset(kt_link *link, kt_arena *arena, int threads, size_t model_bytes);

kt_status kt_link_peak(kt_link *link, kt_arena *arena, int threads, size_t model_bytes,
                       kt_peak *peak);

/* The number of a unit in the worker, to which it is sent if it is not there. */
kt_status kt_link_unit(kt_link *link, kt_arena *arena, kt_bytes unit, int *number);

/* Reads what kt_put_timing wrote, with `launches` of them if that is not 0. */
kt_timing kt_get_timing(kt_arena *arena, kt_reader *in, int launches);

/* Starts a worker just to ask for the facts of a device. */
kt_status kt_probe_worker(kt_arena *arena, const kt_link_options *options, kt_device_facts *facts);

#endif
