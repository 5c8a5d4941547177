/* The public API as a server uses it: many threads, many loads, little memory, and forks. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kerntune/compiler.h"
#include "kerntune/dlpack.h"
#include "tests/support/check.h"

enum { INPUTS = 3 * 5 * 7, OUTPUTS = 5, THREADS = 4, RUNS = 10000, SAMPLES = 16 };

/* The linker sends the project's own allocations through these; see allocations.cmake. */
static atomic_long allocations, failing_allocation, live_blocks, live_bytes;

static bool is_refused(void) {
  if (++allocations != failing_allocation) return false;
  errno = ENOMEM;
  return true;
}

static void *counted(void *block) {
  live_blocks += block != NULL;
  return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(aligned_alloc) __real_aligned_alloc, __wrap_aligned_alloc;
__typeof__(free) __real_free, __wrap_free;
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

void *__wrap_malloc(size_t size) {
  return is_refused() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
  return is_refused() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return is_refused() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

void __wrap_free(void *block) {
  live_blocks -= block != NULL;
  __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset) {
  if (is_refused()) return MAP_FAILED;
  live_bytes += (long)size;
  return __real_mmap(at, size, access, flags, descriptor, offset);
}

int __wrap_munmap(void *at, size_t size) {
  live_bytes -= (long)size;
  return __real_munmap(at, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

typedef struct session {
  kt_model *model;
  kt_context *context;
  float x[INPUTS], y[OUTPUTS];
} session;

/* For two threads, at a size that gives both work. */
static const char *compile_wide(kt_arena *arena, const char *shape) {
  const char *path = kt_format(arena, "%s/model.ktm", kt_temporary_folder(arena));
  kt_job *job;
  assert_ok(kt_job_create(&job));
  assert_ok(kt_job_add_model_file(job, KT_FIXTURES "/1/network.onnx"));
  assert_ok(kt_job_set(job, "db", "/dev/null"));
  assert_ok(kt_job_set(job, "threads", "2"));
  assert_ok(kt_job_set(job, "shape", shape));
  assert_ok(kt_job_compile(job, path));
  kt_job_free(job);
  return path;
}

static const char *compile(kt_arena *arena) {
  return compile_wide(arena, "x=1x3x5x7");
}

static kt_status attach(session *s) {
  KT_TRY(kt_context_create(s->model, &s->context));
  KT_TRY(kt_context_bind_input_named(s->context, "x", s->x, sizeof s->x));
  return kt_context_bind_output_named(s->context, "y", s->y, sizeof s->y);
}

static kt_status open_session(const char *path, session *s) {
  *s = (session){0};
  KT_TRY(kt_model_load_file(path, NULL, &s->model));
  return attach(s);
}

static void close_session(const session *s) {
  kt_context_free(s->context);
  kt_model_free(s->model);
}

static kt_status infer(session *s, int sample) {
  kt_random random = {.state = (uint64_t)sample};
  for (int i = 0; i < INPUTS; i++) s->x[i] = (float)kt_random_unit(&random);
  return kt_context_run(s->context);
}

static bool are_identical(const void *a, const void *b) {
  return memcmp(a, b, OUTPUTS * sizeof(float)) == 0;
}

typedef struct client {
  session own;
  float (*answers)[OUTPUTS];
  int number, right;
} client;

static void *serve(void *context) {
  client *c = context;
  for (int run = 0; run < RUNS; run++) {
    int sample = (run + c->number) % SAMPLES;
    c->right += !infer(&c->own, sample) && are_identical(c->own.y, c->answers[sample]);
  }
  return NULL;
}

static void threads_share_a_model_and_agree_with_one_thread(void **state) {
  session alone;
  float answers[SAMPLES][OUTPUTS];
  assert_ok(open_session(compile(*state), &alone));
  for (int i = 0; i < SAMPLES; i++) {
    assert_ok(infer(&alone, i));
    memcpy(answers[i], alone.y, sizeof alone.y);
  }
  assert_false(are_identical(answers[0], answers[1]));
  client clients[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    clients[i] = (client){.own = {.model = alone.model}, .answers = answers, .number = i};
    assert_ok(attach(&clients[i].own));
    assert_int_equal(pthread_create(&threads[i], NULL, serve, &clients[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
    assert_int_equal(clients[i].right, RUNS);
    kt_context_free(clients[i].own.context);
  }
  close_session(&alone);
}

static int count_descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  int count = 0;
  while (folder && readdir(folder)) count++;
  if (folder) closedir(folder);
  return count;
}

static void loads_leak_nothing_and_runs_allocate_nothing(void **state) {
  const char *path = compile(*state);
  long blocks = live_blocks, bytes = live_bytes;
  int descriptors = count_descriptors();
  for (int cycle = 0; cycle < 1000; cycle++) {
    session s;
    assert_ok(open_session(path, &s));
    long before = allocations;
    assert_ok(infer(&s, cycle));
    assert_int_equal(allocations, before);
    assert_true(live_blocks > blocks && live_bytes > bytes);
    close_session(&s);
  }
  assert_int_equal(live_blocks, blocks);
  assert_int_equal(live_bytes, bytes);
  assert_int_equal(count_descriptors(), descriptors);
}

/* tests/formats/test_fixtures.py says what the model does. */
static void loops_and_found_sizes_allocate_nothing(void **state) {
  (void)state;
#ifndef __x86_64__
  skip();
#endif
  const float x[] = {9, 0, 3, 8, 1, 4};
  int64_t trips = 3, places[KT_COUNT(x)];
  long blocks = live_blocks;
  session s = {0};
  assert_ok(kt_model_load_file(KT_FIXTURES "/control/x86_64.ktm", NULL, &s.model));
  assert_ok(kt_context_create(s.model, &s.context));
  long before = allocations;
  assert_ok(kt_context_bind_input(s.context, 0, x, sizeof x));
  assert_ok(kt_context_bind_input(s.context, 1, &trips, sizeof trips));
  assert_ok(kt_context_bind_output(s.context, 0, places, sizeof places));
  assert_ok(kt_context_run(s.context));
  kt_shape shape;
  assert_ok(kt_context_output_shape(s.context, 0, &shape));
  assert_true(shape.dims[1] == 2 && places[0] == 0 && places[1] == 3);
  assert_int_equal(allocations, before);
  close_session(&s);
  assert_int_equal(live_blocks, blocks);
}

static void each_allocation_of_a_load_may_fail(void **state) {
  const char *path = compile(*state);
  long blocks = live_blocks, bytes = live_bytes, failures = 0;
  for (bool has_failed = true; has_failed; failures += has_failed) {
    session s;
    failing_allocation = allocations + 1 + failures;
    kt_status status = open_session(path, &s);
    has_failed = allocations >= failing_allocation;
    failing_allocation = 0;
    assert_fails(status, has_failed ? KT_OUT_OF_MEMORY : KT_OK, "");
    close_session(&s);
    assert_int_equal(live_blocks, blocks);
    assert_int_equal(live_bytes, bytes);
  }
  assert_true(failures >= 15);
}

static void two_models_run_side_by_side_and_in_a_forked_child(void **state) {
  enum { SIDE = 256 };
  session small, wide = {0};
  size_t bytes = sizeof(float) * 3 * SIDE * SIDE;
  assert_ok(open_session(compile(*state), &small));
  assert_ok(infer(&small, 0));
  session first = small;
  assert_ok(kt_model_load_file(compile_wide(*state, "x=1x3x256x256"), "cpu", &wide.model));
  assert_ok(kt_context_create(wide.model, &wide.context));
  assert_ok(kt_context_set_threads(wide.context, 2));
  assert_ok(kt_context_bind_input(wide.context, 0, kt_allocate(*state, bytes, 1), bytes));
  assert_ok(kt_context_bind_output(wide.context, 0, wide.y, sizeof wide.y));
  assert_ok(kt_context_run(wide.context));
  assert_ok(infer(&small, 0));
  assert_true(are_identical(small.y, first.y) && !are_identical(small.y, wide.y));

  pid_t child = fork();
  if (!child) {
    session parents = wide;
    memset(wide.y, 0, sizeof wide.y);
    alarm(60);
    _exit(kt_context_run(wide.context) || !are_identical(wide.y, parents.y));
  }
  int ending = -1;
  waitpid(child, &ending, 0);
  assert_int_equal(ending, 0);
  close_session(&small);
  close_session(&wide);
}

static void dlpack_tensors_are_checked_and_used_in_place(void **state) {
  session s;
  assert_ok(open_session(compile(*state), &s));
  assert_ok(infer(&s, 0));
  float y[1 + OUTPUTS] = {0};
  DLTensor good = {.data = y,
                   .device = {.device_type = kDLCPU},
                   .ndim = 2,
                   .dtype = {.code = kDLFloat, .bits = 32, .lanes = 1},
                   .shape = (int64_t[]){1, OUTPUTS},
                   .strides = NULL,
                   .byte_offset = sizeof(float)};
  assert_ok(kt_context_bind_output_dlpack(s.context, 0, &good));
  assert_ok(infer(&s, 0));
  assert_true(are_identical(y + 1, s.y));

  DLTensor bad[] = {good, good, good, good};
  bad[0].dtype.code = kDLInt, bad[1].ndim = 1;
  bad[2].strides = (int64_t[]){1, 2}, bad[3].device.device_type = kDLCUDA;
  for (int i = 0; i < KT_COUNT(bad); i++) {
    kt_status status = kt_context_bind_output_dlpack(s.context, 0, &bad[i]);
    assert_non_null(strstr(kt_status_message(status), "'y'"));
    kt_status_free(status);
  }
  assert_fails(kt_context_bind_input_named(s.context, "z", s.x, sizeof s.x), KT_NOT_FOUND, "'z'");
  assert_fails(kt_context_bind_input(s.context, 0, s.x, 4), KT_INVALID, "takes 420 bytes");
  close_session(&s);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(threads_share_a_model_and_agree_with_one_thread),
      cmocka_unit_test(loads_leak_nothing_and_runs_allocate_nothing),
      cmocka_unit_test(loops_and_found_sizes_allocate_nothing),
      cmocka_unit_test(each_allocation_of_a_load_may_fail),
      cmocka_unit_test(two_models_run_side_by_side_and_in_a_forked_child),
      cmocka_unit_test(dlpack_tensors_are_checked_and_used_in_place),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
