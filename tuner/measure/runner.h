/* A runner: a worker process, on this machine or behind a command such as ssh. */
#ifndef KT_TUNER_MEASURE_RUNNER_H
#define KT_TUNER_MEASURE_RUNNER_H

#include <signal.h>

#include "base/listener.h"
#include "base/map.h"
#include "runtime/artifact.h"
#include "tuner/worker/protocol.h"

typedef struct kt_runner_options {
  const char *const *command; /* the program and its arguments, ending in NULL */
  kt_backend backend;
  int device_index;
  double retry_seconds; /* for how long a worker that once answered is started again and again */

  /* Past the deadline (0: none), or once the flag is set, calls end with KT_INTERRUPTED. */
  double deadline;
  const volatile sig_atomic_t *interrupted;
  kt_listener listener;
} kt_runner_options;

/* One thread uses it at a time. The worker is stopped when the arena dies. */
typedef struct kt_runner {
  kt_runner_options options;
  kt_device_facts facts;
  bool knows_blocks, extends_launches, takes_own_kernels, extends_packings;
  bool is_emulated;
  bool is_up; /* after a call that failed: whether it was just the worker's answer */

  int child, channel, errors;
  char error_tail[320]; /* the end of its standard error */
  int unit_count;
  uint64_t *units; /* the hash of each that it holds */
} kt_runner;

kt_status kt_runner_open(kt_arena *arena, const kt_runner_options *options, kt_runner **runner);

/* Starts the worker again if it is not up. It has to find the same device. */
kt_status kt_runner_restart(kt_runner *runner, kt_arena *arena);
void kt_runner_kill(kt_runner *runner);

/* The same for a worker that is idle, and is given time to end by itself. */
void kt_runner_close(kt_runner *runner);

/* A request of that kind, to which the caller adds. */
kt_text kt_begin_request(kt_arena *arena, kt_request kind);

/* The reply, which may be NULL, lives in the request's arena. If there is none within `timeout`
 * seconds the worker is stopped, with KT_TIMED_OUT; if it dies, the failure is KT_IO. */
kt_status kt_runner_call(kt_runner *runner, kt_text *request, double timeout, kt_reader *reply);

/* After reading a reply: if it was malformed, the worker is stopped and the failure is KT_IO. */
kt_status kt_runner_check(kt_runner *runner, const kt_reader *reply);

/* Restarts the worker if need be, and clears its workload and loaded candidates. */
kt_status kt_runner_reset(kt_runner *runner, kt_arena *arena, int threads, size_t model_bytes);

kt_status kt_runner_peak(kt_runner *runner, kt_arena *arena, int threads, size_t model_bytes,
                         kt_peak *peak);

/* The number of a unit in the worker, to which it is sent if it is not there. */
kt_status kt_runner_unit(kt_runner *runner, kt_arena *arena, kt_bytes unit, int *number);

/* Reads what kt_put_timing wrote, with `launches` of them if that is not 0. */
kt_timing kt_get_timing(kt_arena *arena, kt_reader *in, int launches);

/* Starts a worker just to ask for the facts of a device. */
kt_status kt_probe_worker(kt_arena *arena, const kt_runner_options *options,
                          kt_device_facts *facts);

#endif
