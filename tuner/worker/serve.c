/* The loop of requests and replies, and the requests that concern the worker as a whole. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/peak.h"
#include "tuner/worker/worker.h"

static void close_device(kt_worker *worker) {
  kt_arena_destroy(worker->session.arena);
  kt_arena_destroy(worker->code_arena);
  if (!worker->device.driver) return;
  worker->device.driver->release(worker->device.handle, &worker->cold_weights);
  kt_device_close(&worker->device);
}

static kt_status serve_hello(kt_worker *worker, kt_exchange *exchange) {
  kt_reader *in = &exchange->in;
  int64_t version = kt_get_integer(in, 0, INT32_MAX);
  if (version != KT_PROTOCOL_VERSION) {
    return kt_fail(KT_UNSUPPORTED,
                   "the worker, of Kerntune %s, speaks protocol %d and not %" PRId64
                   "; install the same release on both machines",
                   kt_version(), KT_PROTOCOL_VERSION, version);
  }
  kt_backend backend = (kt_backend)kt_get_integer(in, 0, KT_BACKEND_COUNT - 1);
  worker->device_index = (int)kt_get_integer(in, 0, INT32_MAX);
  in->failed |= worker->device.driver != NULL;
  KT_TRY(kt_check_frame(in));
  KT_TRY(kt_device_open(backend, worker->device_index, &worker->device));
  KT_TRY(kt_enable_cpu_features(worker->device.facts.features));
  kt_put_string(&exchange->out, kt_version());
  kt_put_integer(&exchange->out,
                 worker->is_emulated || strcasestr(worker->device.facts.model, "simulator"));
  kt_put_facts(&exchange->out, &worker->device.facts);
  kt_put_integer(&exchange->out, true); /* it knows blocks */
  kt_put_integer(&exchange->out, true); /* and extended launches */
  kt_put_integer(&exchange->out, true); /* and users' kernels */
  kt_put_integer(&exchange->out, true); /* and balanced weights */
  return NULL;
}

static kt_status serve_peak(kt_worker *worker, kt_exchange *exchange) {
  int threads = (int)kt_get_integer(&exchange->in, 1, KT_MOST_THREADS);
  size_t model_bytes = (size_t)kt_get_integer(&exchange->in, 0, KT_LARGEST_FRAME);
  KT_TRY(kt_check_frame(&exchange->in));
  kt_peak peak = {0};
  if (worker->device.facts.backend == KT_CPU && !worker->is_emulated) {
    KT_TRY(kt_measure_peak(&worker->device.facts, threads, model_bytes, &peak));
  }
  kt_put_real(&exchange->out, peak.flops);
  kt_put_real(&exchange->out, peak.bytes);
  kt_put_real(&exchange->out, peak.weight_bytes);
  return NULL;
}

static kt_status serve_reset(kt_worker *worker, kt_exchange *exchange) {
  bool unloads = kt_get_integer(&exchange->in, 0, 1);
  int threads = (int)kt_get_integer(&exchange->in, 1, KT_MOST_THREADS);
  size_t model_bytes = (size_t)kt_get_integer(&exchange->in, 0, KT_LARGEST_FRAME);
  KT_TRY(kt_check_frame(&exchange->in));
  kt_arena_destroy(worker->session.arena);
  worker->session = (kt_session){
      .arena = kt_arena_child(worker->arena), .threads = threads, .model_bytes = model_bytes};
  if (!unloads) return NULL;
  kt_arena_destroy(worker->code_arena);
  worker->code_arena = kt_arena_child(worker->arena);
  worker->units.items = NULL, worker->units.count = 0;
  return NULL;
}

static kt_status serve_unit(kt_worker *worker, kt_exchange *exchange) {
  kt_bytes unit = kt_get_bytes(&exchange->in);
  KT_TRY(kt_check_frame(&exchange->in));
  kt_code_handle *code;
  KT_TRY(kt_worker_load(worker, worker->code_arena, unit, &code));
  KT_PUSH(worker->code_arena, worker->units, code);
  return NULL;
}

static kt_status dispatch(kt_worker *worker, kt_exchange *exchange) {
  static kt_status (*const handlers[KT_REQUEST_COUNT])(kt_worker *, kt_exchange *) = {
      [KT_HELLO] = serve_hello,          [KT_PEAK] = serve_peak,
      [KT_RESET] = serve_reset,          [KT_UNIT] = serve_unit,
      [KT_CHECK] = kt_serve_check,       [KT_PLAN] = kt_serve_plan,
      [KT_WORKLOAD] = kt_serve_workload, [KT_TIME] = kt_serve_time,
      [KT_MODEL] = kt_serve_model,       [KT_INFER] = kt_serve_infer,
      [KT_KERNEL] = kt_serve_kernel,     [KT_BUILD] = kt_serve_build,
      [KT_VERIFY] = kt_serve_verify,     [KT_SAMPLE] = kt_serve_sample,
  };
  int64_t kind = kt_get_integer(&exchange->in, 0, worker->device.driver ? KT_REQUEST_COUNT - 1 : 0);
  KT_TRY(kt_check_frame(&exchange->in));
  return handlers[kind](worker, exchange);
}

/* Sets `*frame` to NULL at the end of the input. */
static kt_status read_frame(kt_arena *arena, int input, kt_bytes *frame) {
  char header[8];
  *frame = (kt_bytes){0};
  if (kt_read_all(input, header, sizeof header) != sizeof header) return NULL;
  kt_reader in = kt_reader_of((kt_bytes){header, sizeof header});
  int64_t size = kt_get_integer(&in, 0, KT_LARGEST_FRAME);
  KT_TRY(kt_check_frame(&in));
  void *bytes = kt_allocate(arena, (size_t)size, 1);
  if (kt_read_all(input, bytes, (size_t)size) == size) *frame = (kt_bytes){bytes, (size_t)size};
  return NULL;
}

static kt_status answer(kt_worker *worker, kt_arena *arena, kt_bytes request, int output) {
  kt_exchange exchange = {.arena = arena, .in = kt_reader_of(request), .out = {.arena = arena}};
  kt_put_integer(&exchange.out, KT_OK);
  kt_status status = dispatch(worker, &exchange);
  if (status) {
    exchange.out.size = 0;
    kt_put_integer(&exchange.out, kt_status_code(status));
    kt_put_string(&exchange.out, kt_status_message(status));
    kt_status_free(status);
  }
  kt_text frame = {.arena = arena};
  kt_put_integer(&frame, (int64_t)exchange.out.size);
  kt_append_bytes(&frame, exchange.out.data, exchange.out.size);
  return kt_write_all(output, frame.data, frame.size) ? NULL : kt_fail_errno("cannot reply");
}

kt_status kt_serve(kt_arena *arena, int input, int output, bool is_emulated) {
  kt_worker *worker = KT_NEW(arena, kt_worker, 1);
  *worker = (kt_worker){.arena = arena,
                        .is_emulated = is_emulated,
                        .session = {.arena = kt_arena_child(arena), .threads = 1},
                        .code_arena = kt_arena_child(arena),
                        .test_vectors = {.arena = kt_arena_child(arena)}};
  kt_status status = NULL;
  if (!kt_write_all(output, KT_GREETING, strlen(KT_GREETING)))
    status = kt_fail_errno("cannot greet");
  for (bool goes_on = true; goes_on && !status;) {
    kt_arena *scratch = kt_arena_child(arena);
    kt_bytes request;
    status = read_frame(scratch, input, &request);
    goes_on = request.data != NULL;
    if (goes_on) status = answer(worker, scratch, request, output);
    kt_arena_destroy(scratch);
  }
  close_device(worker);
  return status;
}
