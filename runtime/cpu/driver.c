/* The CPU driver: maps a code image, and runs a sequence inside one OpenMP region, giving each
 * thread the same contiguous share of every kernel's tasks. */
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "runtime/cpu/affinity.h"
#include "runtime/cpu/host.h"

typedef int32_t kernel_function(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef struct sequence {
  _Alignas(64) atomic_int arrivals;
  _Alignas(64) atomic_uint round;
  _Alignas(64) atomic_bool failed;
  const kt_launch *launches;
  int count, threads;
  const cpu_set_t *cores; /* to hold the team to, or NULL */
  kernel_function **functions;
  void **addresses; /* every launch's arguments, one after another */
  kt_memory scratch;
  size_t scratch_stride;
} sequence;

/* OpenMP's threads do not survive a fork, and a child that waits for them hangs. Being a forked
 * child is a fact about the process, which is why this one variable is global. */
static atomic_bool forked;

static void note_fork(void) {
  forked = true;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

static kt_status open_cpu(int index, kt_device_facts *facts, kt_device_handle **device) {
  if (index != 0) return kt_fail(KT_NOT_FOUND, "there is no cpu:%d; the CPU is 'cpu'", index);
  kt_probe_cpu(facts);
  *device = NULL;
  return NULL;
}

static void close_cpu(kt_device_handle *device) {
  (void)device;
}

static kt_status accept_code(kt_device_handle *device, const char *architecture) {
  (void)device;
  return kt_cpu_accepts(architecture);
}

static kt_status allocate(kt_device_handle *device, size_t size, kt_memory *memory) {
  (void)device;
  return kt_host_allocate(size, memory);
}

static void release(kt_device_handle *device, kt_memory *memory) {
  (void)device;
  kt_host_release(memory);
}

static kt_status upload(kt_device_handle *device, const kt_memory *to, kt_bytes from) {
  (void)device;
  if (from.size) memcpy(to->handle, from.data, from.size);
  return NULL;
}

static kt_status download(kt_device_handle *device, const kt_memory *from, void *to, size_t size) {
  (void)device;
  if (size) memcpy(to, from->handle, size);
  return NULL;
}

static void unload(kt_device_handle *device, kt_code_handle *code) {
  if (code) release(device, code);
  free(code);
}

static kt_status load(kt_device_handle *device, kt_bytes unit, kt_reuse reuse,
                      kt_code_handle **code) {
  (void)reuse;
  kt_memory *image = calloc(1, sizeof *image);
  kt_status status = image ? kt_host_allocate(unit.size, image) : kt_out_of_memory();
  if (!status) {
    char *start = image->handle;
    memcpy(start, unit.data, unit.size);
    __builtin___clear_cache(start, start + unit.size);
    if (mprotect(start, unit.size, PROT_READ | PROT_EXEC) != 0) {
      status = kt_fail_errno("this system does not let the model's code be made executable");
    }
  }
  if (status) unload(device, image);
  *code = status ? NULL : image;
  return status;
}

static kt_status find_function(const kt_launch *launch, kernel_function **function) {
  const kt_memory *image = launch->code;
  size_t entry = (size_t)launch->kernel.entry;
  const uint32_t *offsets = image->handle;
  if (entry >= image->size / sizeof *offsets || offsets[entry] >= image->size) {
    return kt_fail(KT_INVALID, "the code has no kernel %zu; compile the model again", entry);
  }
  *function = (kernel_function *)((char *)image->handle + offsets[entry]);
  return NULL;
}

static void discard(kt_sequence_handle *handle) {
  sequence *s = handle;
  if (!s) return;
  kt_host_release(&s->scratch);
  free(s->functions);
  free(s->addresses);
  free(s);
}

static kt_status fill_sequence(sequence *s) {
  size_t arguments = 0;
  for (int i = 0; i < s->count; i++) {
    arguments += (size_t)s->launches[i].argument_count;
    int64_t scratch = kt_round_up((int64_t)s->launches[i].kernel.scratch_bytes, 4096);
    s->scratch_stride = (size_t)kt_greater((int64_t)s->scratch_stride, scratch);
  }
  s->functions = calloc((size_t)s->count + 1, sizeof *s->functions);
  s->addresses = calloc(arguments + 1, sizeof *s->addresses);
  if (!s->functions || !s->addresses) return kt_out_of_memory();
  for (int i = 0; i < s->count; i++) KT_TRY(find_function(&s->launches[i], &s->functions[i]));
  return kt_host_allocate(s->scratch_stride * (size_t)s->threads, &s->scratch);
}

static kt_status prepare(kt_device_handle *device, const kt_launch *launches, int count,
                         int threads, kt_sequence_handle **handle) {
  (void)device;
  sequence *s = aligned_alloc(_Alignof(sequence), sizeof *s);
  *handle = NULL;
  if (!s) return kt_out_of_memory();
  int64_t most_tasks = 1;
  for (int i = 0; i < count; i++) most_tasks = kt_greater(most_tasks, launches[i].kernel.tasks);
  *s = (sequence){.launches = launches, .count = count, .threads = most_tasks > 1 ? threads : 1};
  s->cores = kt_cores_for(threads);
  kt_status status = fill_sequence(s);
  if (status) discard(s);
  *handle = status ? NULL : s;
  return status;
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

/* OpenMP's own barrier makes a system call each time. This one spins, and yields the core only
 * when the wait has grown so long that the thread it waits for may need it. */
static void wait_for_team(sequence *s, int team) {
  unsigned round = atomic_load_explicit(&s->round, memory_order_relaxed);
  if (atomic_fetch_add_explicit(&s->arrivals, 1, memory_order_acq_rel) == team - 1) {
    atomic_store_explicit(&s->arrivals, 0, memory_order_relaxed);
    atomic_store_explicit(&s->round, round + 1, memory_order_release);
    return;
  }
  for (int spins = 0; atomic_load_explicit(&s->round, memory_order_acquire) == round;) {
    if (spins < 2048) {
      spins++;
      relax();
    } else {
      sched_yield();
    }
  }
}

static void run_share(sequence *s, int thread, int team, kt_timing *timing) {
  void *scratch = (char *)s->scratch.handle + s->scratch_stride * (size_t)thread;
  void **addresses = s->addresses;
  cpu_set_t before;
  bool is_pinned = s->cores && kt_pin_thread(s->cores, &before);
  if (timing && team > 1) wait_for_team(s, team);
  bool keeps_time = timing && thread == 0;
  double start = keeps_time ? kt_now() : 0, previous = start;
  for (int i = 0; i < s->count; addresses += s->launches[i++].argument_count) {
    int64_t tasks = s->launches[i].kernel.tasks;
    int64_t begin = kt_ceil_quotient(tasks * thread, team);
    int64_t end = kt_ceil_quotient(tasks * (thread + 1), team);
    if (begin < end && s->functions[i](addresses, begin, end, scratch)) s->failed = true;
    /* Thread 0 takes a lone task, so a row of such kernels needs no barrier within it. */
    bool alone = tasks == 1 && (i + 1 == s->count || s->launches[i + 1].kernel.tasks == 1);
    if (team > 1 && !alone) wait_for_team(s, team);
    if (keeps_time && timing->launches) {
      double now = kt_now();
      timing->launches[i] = now - previous;
      previous = now;
    }
  }
  if (keeps_time) timing->total = kt_now() - start;
  if (is_pinned) kt_unpin_thread(&before);
}

static kt_status run(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  void **address = s->addresses;
  for (int i = 0; i < s->count; i++) {
    for (int j = 0; j < s->launches[i].argument_count; j++) {
      const kt_argument *argument = &s->launches[i].arguments[j];
      void *resolved = (char *)argument->memory->handle + argument->offset;
      /* An unchanged line stays in the other cores' caches. */
      if (*address != resolved) *address = resolved;
      address++;
    }
  }
  if (s->threads == 1 || forked) {
    run_share(s, 0, 1, timing);
  } else {
#pragma omp parallel num_threads(s->threads)
    run_share(s, omp_get_thread_num(), omp_get_num_threads(), timing);
  }
  if (!s->failed) return NULL;
  s->failed = false;
  return kt_index_failure();
}

const kt_driver kt_cpu_driver = {
    .uses_host_memory = true,
    .open = open_cpu,
    .close = close_cpu,
    .accept = accept_code,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .load = load,
    .unload = unload,
    .prepare = prepare,
    .discard = discard,
    .run = run,
};
