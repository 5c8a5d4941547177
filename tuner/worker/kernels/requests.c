/* KERNEL, BUILD, VERIFY and SAMPLE. */
#include <string.h>

#include "tuner/worker/kernels/kernels.h"

/* A vector is followed by these bytes, which no kernel may change. As floats they are NaNs. */
enum { GUARD_BYTES = 4096 };

/* Floats are signalling NaNs, which spoil what reads them and which any arithmetic changes. The low
 * byte tells the arguments apart, so that a copy from one guard zone to another shows. */
static void fill_guard(kt_dtype dtype, int position, char *guard) {
  int quiet_bit = dtype == KT_FLOAT16 ? 9 : dtype == KT_FLOAT32 ? 22 : 51;
  uint64_t bits = ~((uint64_t)1 << quiet_bit) - (uint64_t)position;
  kt_fill fill = {.pattern = {&bits, kt_dtype_size(dtype)}};
  kt_fill_elements(&fill, KT_UINT8, GUARD_BYTES, guard);
}

static const kt_language *language_of(const kt_worker *worker) {
  static const kt_language *const languages[KT_BACKEND_COUNT] = {
      [KT_CPU] = &kt_c_language, [KT_CUDA] = &kt_cuda_language, [KT_OPENCL] = &kt_opencl_language};
  return languages[worker->device.facts.backend];
}

static const void *filled(kt_arena *arena, const kt_held_argument *argument, int position,
                          const kt_fill *fill) {
  char *elements = kt_allocate_aligned(arena, argument->bytes + GUARD_BYTES);
  kt_fill_elements(fill, argument->facts.dtype, argument->facts.elements, elements);
  fill_guard(argument->facts.dtype, position, elements + argument->bytes);
  return elements;
}

static kt_status hold(kt_kernel_session *session, kt_arena *arena,
                      const kt_kernel_argument *facts) {
  kt_held_argument held = {.facts = *facts,
                           .bytes = (size_t)facts->elements * kt_dtype_size(facts->dtype)};
  held.facts.name = kt_format(arena, "%s", facts->name);
  held.facts.fill = held.facts.reference = (kt_fill){0};
  held.initial = filled(arena, &held, session->arguments.count, &facts->fill);
  if (facts->has_reference)
    held.expected = filled(arena, &held, session->arguments.count, &facts->reference);
  if (facts->memory == KT_VECTOR_ARGUMENT)
    KT_TRY(
        kt_worker_allocate(session->worker, arena, NULL, held.bytes + GUARD_BYTES, &held.memory));
  KT_PUSH(arena, session->arguments, held);
  return NULL;
}

kt_status kt_serve_kernel(kt_worker *worker, kt_exchange *exchange) {
  kt_arena *arena = worker->session.arena;
  kt_reader *in = &exchange->in;
  kt_kernel_session *session = KT_NEW(arena, kt_kernel_session, 1);
  *session =
      (kt_kernel_session){.worker = worker, .threads = (int)kt_get_integer(in, 1, KT_MOST_THREADS)};
  for (int left = kt_get_count(in); left > 0; left--)
    KT_PUSH(arena, session->options, kt_format(arena, "%s", kt_get_string(in)));
  for (int64_t left = kt_get_integer(in, 0, KT_MOST_KERNEL_ARGUMENTS); left > 0; left--) {
    kt_kernel_argument facts = kt_get_kernel_argument(in);
    KT_TRY(kt_check_frame(in));
    KT_TRY(hold(session, arena, &facts));
  }
  KT_TRY(kt_check_frame(in));
  worker->session.kernel = session;
  return NULL;
}

static kt_status get_slot(kt_kernel_session *session, kt_reader *in, bool is_built,
                          kt_built_kernel **slot) {
  int64_t number = kt_get_integer(in, 0, KT_KERNEL_SLOTS - 1);
  in->failed |= !session || (is_built && !session->slots[number].handle);
  KT_TRY(kt_check_frame(in));
  *slot = &session->slots[number];
  return NULL;
}

kt_status kt_serve_build(kt_worker *worker, kt_exchange *exchange) {
  kt_kernel_session *session = worker->session.kernel;
  kt_built_kernel *slot;
  KT_TRY(get_slot(session, &exchange->in, false, &slot));
  const char *name = kt_get_string(&exchange->in);
  kt_bytes code = kt_get_bytes(&exchange->in);
  kt_kernel_launch launch = kt_get_kernel_launch(&exchange->in, session->arguments.count);
  KT_TRY(kt_check_frame(&exchange->in));
  kt_arena_destroy(slot->arena);
  *slot = (kt_built_kernel){.arena = kt_arena_child(worker->session.arena), .launch = launch};
  return language_of(worker)->build(session, name, code, slot);
}

static kt_status run_afresh(const kt_kernel_session *session, const kt_built_kernel *built,
                            bool restores_all, double *seconds) {
  const kt_device *device = &session->worker->device;
  for (int i = 0; i < session->arguments.count; i++) {
    const kt_held_argument *own = &session->arguments.items[i];
    if (!own->memory || !(restores_all || own->facts.is_restored)) continue;
    KT_TRY(device->driver->upload(device->handle, own->memory,
                                  (kt_bytes){own->initial, own->bytes + GUARD_BYTES}));
  }
  return language_of(session->worker)->run(session, built, seconds);
}

typedef struct verdict {
  const char *fault;
  bool has_damaged_memory, has_result;
} verdict;

static kt_status judge(kt_worker *worker, kt_arena *arena, kt_held_argument *own,
                       bool gives_reference, verdict *v) {
  char *actual = kt_allocate_aligned(arena, own->bytes + GUARD_BYTES);
  KT_TRY(worker->device.driver->download(worker->device.handle, own->memory, actual,
                                         own->bytes + GUARD_BYTES));
  if (memcmp(actual + own->bytes, (const char *)own->initial + own->bytes, GUARD_BYTES) != 0) {
    *v = (verdict){kt_format(arena, "it wrote past the end of '%s'", own->facts.name), true};
    return NULL;
  }
  bool has_changed = memcmp(actual, own->initial, own->bytes) != 0;
  if (!own->facts.validation) {
    if (own->facts.is_read_only && has_changed)
      *v =
          (verdict){kt_format(arena, "it wrote to '%s', which is ReadOnly", own->facts.name), true};
    return NULL;
  }
  v->has_result |= has_changed || own->facts.has_reference;
  if (!own->expected && gives_reference) {
    own->expected = kt_duplicate(worker->session.arena, actual, own->bytes);
  } else if (!v->fault) {
    v->fault = own->expected ? kt_compare_output(arena, own, actual) : "there is no reference";
  }
  return NULL;
}

kt_status kt_serve_verify(kt_worker *worker, kt_exchange *exchange) {
  kt_kernel_session *session = worker->session.kernel;
  kt_built_kernel *slot;
  KT_TRY(get_slot(session, &exchange->in, true, &slot));
  bool gives_reference = kt_get_integer(&exchange->in, 0, 1);
  KT_TRY(kt_check_frame(&exchange->in));
  double seconds;
  KT_TRY(run_afresh(session, slot, true, &seconds));
  verdict v = {0};
  for (int i = 0; i < session->arguments.count; i++) {
    kt_held_argument *own = &session->arguments.items[i];
    if (own->memory) KT_TRY(judge(worker, exchange->arena, own, gives_reference, &v));
  }
  if (!v.fault && !v.has_result) v.fault = "it changed no output, which leaves nothing to check";
  kt_put_string(&exchange->out, v.fault ? v.fault : "");
  kt_put_integer(&exchange->out, v.has_damaged_memory);
  kt_put_real(&exchange->out, seconds);
  return NULL;
}

kt_status kt_serve_sample(kt_worker *worker, kt_exchange *exchange) {
  kt_kernel_session *session = worker->session.kernel;
  int rounds = (int)kt_get_integer(&exchange->in, 1, KT_MOST_ROUNDS),
      count = (int)kt_get_integer(&exchange->in, 1, KT_KERNEL_SLOTS);
  kt_built_kernel *slots[KT_KERNEL_SLOTS];
  for (int i = 0; i < count; i++) KT_TRY(get_slot(session, &exchange->in, true, &slots[i]));
  for (int round = 0; round < rounds; round++) {
    double seconds[KT_KERNEL_SLOTS];
    for (int step = 0; step < count; step++) {
      int i = (step + round) % count;
      KT_TRY(run_afresh(session, slots[i], false, &seconds[i]));
    }
    for (int i = 0; i < count; i++) kt_put_real(&exchange->out, seconds[i]);
  }
  return NULL;
}
