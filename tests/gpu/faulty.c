/* Runs a kernel with a data race, or with `bounds` one that writes past its buffer, to show that
 * the checks which the schedules pass can fail. */
#include <string.h>

#include "tests/support/rig.h"

enum { THREADS = 32 };

static void run(kt_arena *arena, int64_t shift, bool races) {
  kt_rig *rig = kt_rig_open(arena);
  kt_builder *b = kt_builder_create(kt_pool_create(arena));
  int output = kt_add_buffer(
      b, &(kt_buffer){
             .storage = KT_OPERAND, .dtype = KT_INT64, .elements = THREADS, .is_written = true});
  int shared = kt_add_buffer(
      b, &(kt_buffer){
             .storage = KT_SHARED, .dtype = KT_INT64, .elements = THREADS, .is_written = true});
  const kt_expr *thread = kt_begin_kernel(b, 1, THREADS, 1)->thread;
  kt_store(b, shared, thread, thread);
  if (!races) kt_barrier(b);
  const kt_expr *opposite = kt_sub(b->pool, kt_int(b->pool, THREADS - 1), thread);
  kt_store(b, output, kt_offset(b->pool, thread, shift), kt_read(b, shared, opposite, NULL));

  kt_argument memory = {.memory = kt_rig_memory(rig, NULL, THREADS * sizeof(int64_t))};
  kt_rig_run(rig, b->routine, &memory);
}

static void screening(void **state) {
  run(*state, 0, true);
}

static void bounds(void **state) {
  run(*state, 1, false);
}

int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(screening), cmocka_unit_test(bounds)};
  return kt_run_tests(&tests[count > 1 && strcmp(arguments[1], "bounds") == 0], 1);
}
