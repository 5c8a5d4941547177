/* Any bytes as requests to a worker. Its units could hold any code, so each becomes one kernel that
 * returns at once; and sizes are cut down, so that an input takes little time and memory. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tuner/worker/worker.h"

enum { MOST_ELEMENTS = 4096, MOST_BYTES = 1 << 20 };

#if defined(__x86_64__)
static const uint8_t idle_unit[] = {4, 0, 0, 0, 0x31, 0xc0, 0xc3};
#else
static const uint8_t idle_unit[] = {4, 0, 0, 0, 0, 0, 0x80, 0x52, 0xc0, 0x03, 0x5f, 0xd6};
#endif

static int64_t next(kt_reader *in) {
  return kt_get_integer(in, INT64_MIN, INT64_MAX);
}

static bool is_small(kt_arena *arena, const char *text) {
  const kt_workload *workload;
  kt_status status = kt_workload_parse(arena, text, &workload);
  bool small = true;
  for (int i = 0; !status && i < workload->count; i++) {
    const kt_tensor *tensor = &workload->tensors[i];
    small &=
        (1 + kt_shape_elements(&tensor->shape)) * (1 + kt_shape_elements(&tensor->reduction)) <=
        (int64_t)MOST_ELEMENTS * 4;
  }
  kt_status_free(status);
  return small;
}

static bool is_small_plan(kt_reader *in) {
  bool small = next(in) <= MOST_BYTES;
  small &= next(in) <= MOST_BYTES;
  for (int left = 2 * kt_get_count(in); left > 0; left--) small &= next(in) <= MOST_BYTES;
  for (int left = kt_get_count(in); left > 0; left--) small &= next(in) <= MOST_BYTES;
  return small;
}

static bool is_small_kernel(kt_reader *in) {
  bool small = next(in) <= 1;
  for (int left = kt_get_count(in); left > 0; left--) kt_get_string(in);
  for (int left = kt_get_count(in); left > 0; left--)
    small &= kt_get_kernel_argument(in).elements <= MOST_ELEMENTS;
  return small;
}

/* The request to send in place of `frame`; empty to leave it out. */
static kt_bytes tamed(kt_arena *arena, kt_bytes frame) {
  kt_reader in = kt_reader_of(frame);
  kt_text unit = {.arena = arena};
  bool is_tame = true;
  switch (next(&in)) {
    case KT_UNIT:
      kt_put_integer(&unit, KT_UNIT);
      kt_put_bytes(&unit, (kt_bytes){idle_unit, sizeof idle_unit});
      return (kt_bytes){unit.data, unit.size};
    case KT_HELLO:
      next(&in);
      is_tame = next(&in) == KT_CPU;
      break;
    case KT_RESET:
      next(&in);
      is_tame = next(&in) <= 1;
      is_tame &= next(&in) <= MOST_ELEMENTS;
      break;
    case KT_WORKLOAD: is_tame = is_small(arena, kt_get_string(&in)); break;
    case KT_PLAN: is_tame = is_small_plan(&in); break;
    case KT_TIME: is_tame = next(&in) <= 8; break;
    case KT_KERNEL: is_tame = is_small_kernel(&in); break;
    case KT_BUILD:
    case KT_PEAK:
    case KT_INFER: is_tame = false; break;
    default: break;
  }
  return is_tame ? frame : (kt_bytes){0};
}

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_text stream = {.arena = arena};
  for (kt_reader in = kt_reader_of(input); in.left && !in.failed;) {
    kt_bytes frame = kt_get_bytes(&in), request = tamed(arena, frame);
    kt_reader reply = kt_reader_of(frame);
    kt_get_facts(&reply);
    if (!request.size) continue;
    kt_put_integer(&stream, (int64_t)request.size);
    kt_append_bytes(&stream, request.data, request.size);
  }
  int requests = memfd_create("requests", 0), replies = open("/dev/null", O_WRONLY);
  if (!kt_write_all(requests, stream.data, stream.size) || lseek(requests, 0, SEEK_SET)) abort();
  kt_status status = kt_serve(arena, requests, replies, true);
  close(requests);
  close(replies);
  return status;
}
