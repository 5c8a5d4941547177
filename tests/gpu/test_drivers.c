/* The contract of runtime/driver.h, which every back end must keep. */
#include <pthread.h>
#include <string.h>

#include "tests/support/rig.h"

enum { COUNT = 100, BYTES = COUNT * sizeof(float), SLOT = 128 };

static const char doubling[] = "A:f32[100]; B:f32[i:100]=A[99-i]*2.0+1.0";

typedef struct program {
  kt_rig *rig;
  const kt_routine *routine;
  kt_bytes unit;
  kt_code_handle *code;
} program;

static program load_program(kt_arena *arena, const char *workload) {
  program p = {.rig = kt_rig_open(arena)};
  const kt_space *space = kt_rig_space(p.rig, workload, KT_PLAIN);
  kt_schedule schedule = kt_default_schedule(space);
  assert_ok(kt_lower(arena, space, &schedule, &p.routine));
  p.unit = kt_rig_compile(p.rig, p.routine);
  p.code = kt_rig_load(p.rig, p.unit);
  return p;
}

static void download(const kt_rig *rig, const kt_memory *from, void *to) {
  assert_ok(rig->driver->download(rig->device.handle, from, to, from->size));
}

/* Three doublings, each from one slot of one memory to the next. Slot 0 holds `start` + i. */
typedef struct chain {
  const kt_rig *rig;
  const kt_memory *memory;
  kt_sequence_handle *sequence;
  float start;
  kt_status status;
} chain;

static chain make_chain(const program *p, float start) {
  float slots[4 * SLOT] = {0};
  for (int i = 0; i < COUNT; i++) slots[i] = start + (float)i;
  const kt_memory *memory = kt_rig_memory(p->rig, slots, sizeof slots);
  kt_launch launches[3];
  for (size_t i = 0; i < 3; i++) {
    kt_argument arguments[] = {{memory, i * SLOT * sizeof(float)},
                               {memory, (i + 1) * SLOT * sizeof(float)}};
    launches[i] = kt_rig_launch(p->rig, p->routine, 0, p->code, arguments);
  }
  return (chain){.rig = p->rig,
                 .memory = memory,
                 .sequence = kt_rig_prepare(p->rig, launches, 3),
                 .start = start};
}

static void check_chain(const chain *c) {
  float slots[4][SLOT];
  download(c->rig, c->memory, slots);
  for (int i = 0; i < SLOT; i++) {
    assert_true(slots[3][i] == (i < COUNT ? 8 * (c->start + (float)(COUNT - 1 - i)) + 7 : 0));
  }
}

static void describes_the_device(void **state) {
  const kt_rig *rig = kt_rig_open(*state);
  const kt_device_facts *facts = &rig->device.facts;
  assert_true(facts->cores >= 1);
  if (facts->backend != KT_CPU)
    assert_true(facts->block_limit >= 32 && facts->shared_bytes >= 1024);
  assert_ok(rig->driver->accept(rig->device.handle, facts->architecture));
  const char *foreign[] = {[KT_CPU] = "mips", [KT_CUDA] = "sm_990", [KT_OPENCL] = "opencl-9.9"};
  assert_fails(rig->driver->accept(rig->device.handle, foreign[facts->backend]), KT_WRONG_DEVICE,
               "");
  kt_device_facts other;
  assert_fails(kt_device_probe(facts->backend, 999, &other), KT_NOT_FOUND, ":999");
}

static void copies_any_size(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = 1};
  const size_t sizes[] = {0, 1, 63, 4097, 1 << 20};
  for (int i = 0; i < KT_COUNT(sizes); i++) {
    float *sent = KT_NEW(*state, float, sizes[i] / 4 + 1),
          *received = KT_NEW(*state, float, sizes[i] / 4 + 1);
    kt_fill_random(&random, KT_FLOAT32, (int64_t)sizes[i] / 4 + 1, sent);
    download(rig, kt_rig_memory(rig, sent, sizes[i]), received);
    assert_memory_equal(sent, received, sizes[i]);
  }
}

static void refuses_more_memory_than_there_is(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  kt_memory memory;
  assert_fails(rig->driver->allocate(rig->device.handle, (size_t)1 << 50, &memory),
               KT_OUT_OF_MEMORY, "");
  assert_non_null(kt_rig_memory(rig, NULL, BYTES)->handle);
}

static void runs_launches_in_order_at_their_offsets(void **state) {
  program p = load_program(*state, doubling);
  chain c = make_chain(&p, 5);
  assert_ok(p.rig->driver->run(c.sequence, NULL));
  check_chain(&c);

  float first[COUNT];
  c.start = -40;
  for (int i = 0; i < COUNT; i++) first[i] = c.start + (float)i;
  assert_ok(p.rig->driver->upload(p.rig->device.handle, c.memory, (kt_bytes){first, BYTES}));
  assert_ok(p.rig->driver->run(c.sequence, NULL));
  check_chain(&c);
}

static void times_the_whole_and_each_launch(void **state) {
  program p = load_program(*state, doubling);
  chain whole = make_chain(&p, 1), parts = make_chain(&p, 2);
  kt_timing timing = {.total = -1};
  assert_ok(p.rig->driver->run(whole.sequence, &timing));
  assert_true(timing.total > 0);
  check_chain(&whole);

  double each[] = {-1, -1, -1};
  timing = (kt_timing){.total = -1, .launches = each};
  assert_ok(p.rig->driver->run(parts.sequence, &timing));
  assert_true(each[0] >= 0 && each[1] >= 0 && each[2] >= 0);
  assert_true(each[0] + each[1] + each[2] <= timing.total * 1.01 + 1e-5);
  check_chain(&parts);

  timing = (kt_timing){.total = -1};
  assert_ok(p.rig->driver->run(kt_rig_prepare(p.rig, &(kt_launch){0}, 0), &timing));
  assert_true(timing.total >= 0);
}

static void *run_often(void *job) {
  chain *c = job;
  for (int i = 0; i < 20 && !c->status; i++) c->status = c->rig->driver->run(c->sequence, NULL);
  return NULL;
}

static void lets_threads_share_code(void **state) {
  program p = load_program(*state, doubling);
  if (strstr(p.rig->device.facts.model, "Oclgrind")) skip(); /* It has one simulator. */
  chain chains[] = {make_chain(&p, 10), make_chain(&p, 20)};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, run_often, &chains[i]), 0);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < 2; i++) {
    assert_ok(chains[i].status);
    check_chain(&chains[i]);
  }
}

static void reports_a_bad_index_and_goes_on(void **state) {
  program p = load_program(*state, "A:i64[3]; B:f32[4]; C:f32[i:3]=B[checked(A[i],4)]");
  const kt_driver *driver = p.rig->driver;
  float table[] = {10, 11, 12, 13}, picked[3];
  kt_argument arguments[] = {{kt_rig_memory(p.rig, (int64_t[]){0, 1LL << 32, 3}, 24)},
                             {kt_rig_memory(p.rig, table, sizeof table)},
                             {kt_rig_memory(p.rig, NULL, sizeof picked)}};
  kt_launch launch = kt_rig_launch(p.rig, p.routine, 0, p.code, arguments);
  kt_sequence_handle *sequence = kt_rig_prepare(p.rig, &launch, 1);
  assert_fails(driver->run(sequence, NULL), KT_INVALID, "out of range");

  assert_ok(driver->upload(p.rig->device.handle, arguments[0].memory,
                           (kt_bytes){(int64_t[]){3, 0, 2}, 24}));
  assert_ok(driver->run(sequence, NULL));
  download(p.rig, arguments[2].memory, picked);
  assert_memory_equal(picked, ((float[]){13, 10, 12}), sizeof picked);
}

static void refuses_what_it_cannot_launch(void **state) {
  program p = load_program(*state, doubling);
  const kt_driver *driver = p.rig->driver;
  kt_device_handle *device = p.rig->device.handle;
  kt_argument arguments[] = {{kt_rig_memory(p.rig, NULL, BYTES)},
                             {kt_rig_memory(p.rig, NULL, BYTES)}};
  kt_launch launch = kt_rig_launch(p.rig, p.routine, 0, p.code, arguments);
  kt_sequence_handle *sequence;
  launch.kernel.entry = 1000000;
  assert_fails(driver->prepare(device, &launch, 1, 1, &sequence), KT_INVALID, "no kernel 1000000");
  if (p.rig->device.facts.backend == KT_CPU) return;

  launch.kernel.entry = 0;
  launch.kernel.block_threads = (int)p.rig->device.facts.block_limit * 2;
  assert_fails(driver->prepare(device, &launch, 1, 1, &sequence), KT_WRONG_DEVICE, "--target");
  kt_code_handle *code;
  assert_fails(
      driver->load(device, (kt_bytes){p.unit.data, p.unit.size - 4}, KT_LOADED_ONCE, &code),
      KT_INVALID, "code");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(describes_the_device),
      cmocka_unit_test(copies_any_size),
      cmocka_unit_test(refuses_more_memory_than_there_is),
      cmocka_unit_test(runs_launches_in_order_at_their_offsets),
      cmocka_unit_test(times_the_whole_and_each_launch),
      cmocka_unit_test(lets_threads_share_code),
      cmocka_unit_test(reports_a_bad_index_and_goes_on),
      cmocka_unit_test(refuses_what_it_cannot_launch),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
