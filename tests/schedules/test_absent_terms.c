/* Transposed convolutions, as the importer writes them, under random schedules. A tap that a phase
 * lacks has a weight, but must not be multiplied by an infinite input. */
#include <math.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

static const char *const workloads[] = {
    /* A kernel of 3 and a stride of 2. */
    "A:f32[1,17,5,5]; B:const f32[9,2,2,17,2,2];"
    "C:f32[i:1,j:9,k:2,l:2,m:6,n:6]=sum[r:17,s:2,t:2] A[0,r,m+s-1,n+t-1]*B[j,k,l,r,s,t]"
    " if inside(m+s-1,5)&inside(n+t-1,5)&inside(k-2*s+2,3)&inside(l-2*t+2,3)",
    /* A kernel of 1, with weights that are an input. */
    "A:f32[1,17,5,5]; B:f32[17,9,1,1];"
    "C:f32[i:1,j:9,k:2,l:2,m:5,n:5]=sum[r:17] A[0,r,m,n]*B[r,j,k,l] if inside(k,1)&inside(l,1)",
    /* A kernel of 3, a stride of 3 and a dilation of 2. */
    "A:f32[1,8,19]; B:const f32[16,3,8,2]; C:f32[i:1,j:16,k:3,l:20]=sum[r:8,s:2]"
    " A[0,r,l+s-1]*B[j,k,r,s] if inside(l+s-1,19)&inside(k-3*s+3,5)&(k-3*s+1)%2==0",
};

static void check(kt_rig *rig, const char *text, kt_random *random) {
  const kt_space *space = kt_rig_space(rig, text, ANY(random, KT_PLAIN, KT_CHANNELS_LAST));
  const kt_problem *problem = &space->nest->problem;
  kt_tensor *tensors = kt_random_tensors(rig->arena, problem->workload, random);
  ((float *)tensors[0].data)[kt_shape_elements(&tensors[0].shape) / 2] = INFINITY;
  int64_t count = kt_shape_elements(&tensors[2].shape);
  assert_ok(kt_evaluate(rig->arena, tensors, 2, 0, count, (void *)tensors[2].data));
  const float *expected = kt_arranged(rig->arena, &tensors[2], problem->layouts[2]);

  kt_schedule schedule = kt_random_schedule(space, random);
  const float *actual = kt_rig_output(rig, space, &schedule, tensors);
  for (int i = 0; i < count; i++) {
    if (actual[i] == expected[i] || fabsf(actual[i] - expected[i]) < 1e-4F) continue;
    fail_msg("element %d is %g, not %g, in %s with %s", i, actual[i], expected[i], text,
             kt_schedule_text(rig->arena, &schedule));
  }
}

static void an_infinity_reaches_only_its_own_outputs(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  int cases = (int)kt_test_setting("KT_TEST_CASES", rig->target.device.backend == KT_CPU ? 6 : 2);
  for (int i = 0; i < cases * KT_COUNT(workloads); i++) {
    check(rig, workloads[i % KT_COUNT(workloads)], &random);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(an_infinity_reaches_only_its_own_outputs)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
