/* The CPU driver: maps a code image, and runs a sequence inside one OpenMP region. */
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "runtime/cpu/affinity.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/team.h"

typedef int32_t kernel_function(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef struct sequence {
  kt_team team;
  _Alignas(64) atomic_bool failed;
  const kt_launch *launches;
  int count, threads;
  const cpu_set_t *cores; /* to pin the team to, or NULL */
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
  kt_free_team(&s->team);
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
  if (!s->functions || !s->addresses || !kt_create_team(&s->team, s->threads))
    return kt_out_of_memory();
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

static void run_launch(sequence *s, int i, void **addresses, kt_team_thread *self) {
  void *scratch = (char *)s->scratch.handle + s->scratch_stride * (size_t)self->thread;
  int64_t begin = 0, end = s->launches[i].kernel.tasks;
  if (self->threads == 1) {
    if (s->functions[i](addresses, begin, end, scratch)) s->failed = true;
    return;
  }
  kt_begin_launch(self, end);
  while (kt_next_tasks(self, &begin, &end)) {
    if (s->functions[i](addresses, begin, end, scratch)) s->failed = true;
  }
}

static void run_share(sequence *s, int thread, int threads, kt_timing *timing) {
  void **addresses = s->addresses;
  cpu_set_t before;
  bool is_pinned = s->cores && kt_pin_thread(s->cores, &before);
  kt_team_thread self = kt_join_team(&s->team, thread, threads);
  bool keeps_time = timing && thread == 0;
  double start = !timing ? 0 : threads > 1 ? kt_wait_for_team(&self) : kt_now(), previous = start;
  for (int i = 0; i < s->count; addresses += s->launches[i++].argument_count) {
    run_launch(s, i, addresses, &self);
    if (keeps_time && timing->launches) {
      double now = kt_now();
      timing->launches[i] = now - previous;
      previous = now;
    }
  }
  if (keeps_time) timing->total = kt_now() - start;
  if (is_pinned) kt_unpin_thread(&before);
}

void kt_share_work(int threads, kt_share_of_work *work, void *context) {
  if (threads == 1 || forked) {
    work(context, 0, 1);
    return;
  }
#pragma omp parallel num_threads(threads)
  work(context, omp_get_thread_num(), omp_get_num_threads());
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
    kt_reset_team(&s->team, s->threads);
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
