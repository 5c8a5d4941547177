/* What a tuner and a worker say to each other over the worker's standard input and output.
 *
 * The worker first writes KT_GREETING, and the tuner skips whatever came before it, such as a login
 * banner. From then on each request gets one reply. Both are frames: a size, then that many bytes,
 * in the integers, reals and strings of base/wire.h. A request starts with its kind. A reply starts
 * with a kt_code, followed by a message unless that is 0. A list has its length first.
 *
 *   kind      request                                   reply
 *   HELLO     protocol version, back end, device        release, emulated, the device's facts,
 *                                                       whether it can check blocks, whether it
 *                                                       has more than basic launches, whether it
 *                                                       takes a user's kernels, and whether it
 *                                                       has more than basic packings
 *   PEAK      threads, the bytes of weights             the three rates of a kt_peak
 *   RESET     whether to unload the units too,
 *             threads, the bytes of a run's weights
 *   UNIT      code; units are numbered as they come
 *   WORKLOAD  its text, its layouts; optionally,
 *             whether factors may be rounded
 *   CHECK     buffers, kernels                          what is wrong ("" if nothing), seconds
 *   PLAN      arena bytes, weight bytes, inputs (type
 *             and bytes), outputs (bytes), steps
 *   TIME      rounds, by launch or not, the numbers     for each round and candidate: seconds, and
 *             of loaded candidates                      if by launch, a list of them; then the
 *                                                       share of its cores that the worker had
 *   MODEL     artifact, threads, a size for each of     threads
 *             its ranged dimensions, seed, inputs
 *             (whether it is given, bytes)
 *   INFER     runs, by launch or not, with outputs      for each run: seconds, and then as for
 *             or not                                    TIME; then the outputs
 *   KERNEL    a user's: threads, options, arguments
 *   BUILD     a slot, the function's name, source or
 *             a CUDA unit, a launch
 *   VERIFY    a slot, whether it gives the reference    what is wrong ("" if nothing), whether it
 *                                                       damaged memory, seconds
 *   SAMPLE    rounds, slots                             for each round and slot: seconds
 *
 * CHECK checks a candidate for the workload and PLAN lays out a whole model. Each makes a loaded
 * candidate, if it succeeds, and they are numbered as they come. The facts end with the names of
 * the CPU's features; a worker that leaves them out has just its level's. A tuner ignores what
 * follows the fields that it knows in a reply. Any other change raises KT_PROTOCOL_VERSION; the
 * greeting, the frames and the start of HELLO never change. */
#ifndef KT_TUNER_WORKER_PROTOCOL_H
#define KT_TUNER_WORKER_PROTOCOL_H

#include "base/device.h"
#include "base/kernel_arguments.h"
#include "base/wire.h"
#include "ir/loop.h"

#define KT_GREETING "\nkerntune-worker\n"
#define KT_LARGEST_FRAME ((int64_t)1 << 36)
enum { KT_PROTOCOL_VERSION = 1, KT_MOST_ROUNDS = 100000, KT_KERNEL_SLOTS = 3 };

/* A CPU runs a plan that takes less than this once more before each sample. The caches then hold
 * what they would in use, and not what another plan has left in them. */
#define KT_SHORT_PLAN_SECONDS 10e-3

typedef enum kt_request {
  KT_HELLO,
  KT_PEAK,
  KT_RESET,
  KT_UNIT,
  KT_WORKLOAD,
  KT_CHECK,
  KT_PLAN,
  KT_TIME,
  KT_MODEL,
  KT_INFER,
  KT_KERNEL,
  KT_BUILD,
  KT_VERIFY,
  KT_SAMPLE,
  KT_REQUEST_COUNT,
} kt_request;

void kt_put_facts(kt_text *out, const kt_device_facts *facts);
kt_device_facts kt_get_facts(kt_reader *in);

/* Without `tensor` and `is_written`. */
void kt_put_buffer(kt_text *out, const kt_buffer *buffer);
kt_buffer kt_get_buffer(kt_reader *in);

kt_dtype kt_get_dtype(kt_reader *in);

/* What is read points into the frame. */
void kt_put_kernel_argument(kt_text *out, const kt_kernel_argument *argument);
kt_kernel_argument kt_get_kernel_argument(kt_reader *in);

void kt_put_kernel_launch(kt_text *out, const kt_kernel_launch *launch, int arguments);
kt_kernel_launch kt_get_kernel_launch(kt_reader *in, int arguments);

/* KT_INVALID if anything read from `in` was missing or out of range. */
kt_status kt_check_frame(const kt_reader *in);

#endif
