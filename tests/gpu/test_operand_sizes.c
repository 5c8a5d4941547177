/* The runtime reads the same sizes off a note as the templates give their buffers. */
#include "runtime/operand_sizes.h"
#include "tests/support/rig.h"

static const char *const workloads[] = {
    "A:f32[5,4096]; B:const f32[4096,37]; C:const f32[37];"
    "D:f32[i:5,j:37]=sum[r:4096] A[i,r]*B[r,j]; E:bool[i:5,j:37]=D[i,j]<C[j]",
    "A:f32[2,64,9,9]; B:const f32[6,64,3,3];"
    "C:f32[i:2,j:6,k:7,l:7]=sum[r:64,s:3,t:3] A[i,r,k+s,l+t]*B[j,r,s,t]",
    "A:f32[4194304]; B:f32[]=sum[r:4194304] A[r]",
    "A:i32[3,9000]; B:i32[i:3]=greatest[r:9000] A[i,r]",
    "A:i64[3,9000]; B:i64[i:3]=least[r:9000] A[i,r]",
    "A:bool[7,3]; B:f32[]; C:f32[i:7,j:3]=select(A[i,j],B[],1.0)",
};

/* Returns whether the schedule has partial totals. */
static bool check_sizes(kt_arena *arena, const kt_space *space, const kt_schedule *schedule) {
  const kt_workload *workload = space->nest->problem.workload;
  const kt_routine *routine;
  assert_ok(kt_lower(arena, space, schedule, &routine));
  KT_LIST(size_t) expected = {0};
  for (int i = 0; i < routine->buffers.count; i++) {
    const kt_buffer *buffer = &routine->buffers.items[i];
    if (buffer->storage != KT_OPERAND && buffer->storage != KT_TEMPORARY) continue;
    KT_PUSH(arena, expected, (size_t)buffer->elements * kt_dtype_size(buffer->dtype));
  }
  kt_note note = {.text = workload->text, .schedule = kt_schedule_text(arena, schedule)};
  size_t *bytes = KT_NEW(arena, size_t, expected.count);
  int output;
  assert_true(kt_operand_sizes(&note, expected.count, bytes, &output));
  assert_int_equal(output, workload->operand_count);
  for (int i = 0; i < expected.count; i++) {
    if (routine->buffers.items[i].packing.rank) continue; /* A weight is never in the arena. */
    assert_int_equal(bytes[i], expected.items[i]);
  }
  return expected.count > output + 1;
}

static void sizes_agree_under_every_template(void **state) {
  kt_rig rig = {.arena = *state};
  assert_ok(kt_target_parse(*state, "opencl", &rig.target));
  kt_random random = {.state = 1};
  int splits = 0;
  for (int w = 0; w < KT_COUNT(workloads); w++) {
    for (int sample = 0; sample < 20; sample++) {
      const kt_space *space = kt_rig_space(&rig, workloads[w], sample % 2 ? 4 : KT_PLAIN);
      kt_schedule schedule =
          sample ? kt_random_schedule(space, &random) : kt_default_schedule(space);
      splits += check_sizes(*state, space, &schedule);
    }
  }
  assert_true(splits > 10);
}

static void a_note_that_does_not_describe_the_operands_is_refused(void **state) {
  (void)state;
  const char *texts[] = {"",
                         "A:f32[4]",
                         "A:f32[4]; B:f32[i:4",
                         "A:f8[4]; B:f32[i:4]=A[i]",
                         "A:f32[4294967296,4294967296]; B:f32[i:4]=A[i,0]",
                         "A:f32[4]; B:f32[4]; C:f32[i:4]=A[i]+B[i]",
                         "A:f32[i:4]=1.0"};
  for (int i = 0; i < KT_COUNT(texts); i++) {
    size_t bytes[2];
    kt_note note = {.text = texts[i], .schedule = "elementwise"};
    assert_false(kt_operand_sizes(&note, KT_COUNT(bytes), bytes, &(int){0}));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sizes_agree_under_every_template),
      cmocka_unit_test(a_note_that_does_not_describe_the_operands_is_refused),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
