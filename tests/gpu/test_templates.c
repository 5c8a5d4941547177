/* The GPU templates on awkward shapes of each kind of layer: sampled schedules keep within the
 * device's limits and give the evaluator's answer. $KT_TEST_CASES sets the samples of each. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

static const char *const layers[] = {
    "A:f32[21,19]; B:const f32[19,37]; C:f32[i:21,j:37]=sum[r:19] A[i,r]*B[r,j]",
    "A:f32[2,16,24]; B:f32[2,32,24]; C:f32[i:2,j:16,k:32]=sum[r:24] A[i,j,r]*B[i,k,r]",
    "A:f32[1,70]; B:const f32[52,70]; C:f32[i:1,j:52]=sum[r:70] A[0,r]*B[j,r]",
    "A:f32[1,4,7,5]; B:const f32[20,4,3,3]; C:const f32[20];"
    "D:f32[i:1,j:20,k:4,l:5]=sum[r:4,s:3,t:3] A[0,r,2*k+s-1,l+t-1]*B[j,r,s,t]"
    " if inside(2*k+s-1,7)&inside(l+t-1,5); E:f32[i:1,j:20,k:4,l:5]=max(D[0,j,k,l]+C[j],0.0)",
    "A:f32[2,12,3,6]; B:const f32[16,6]; C:f32[2,16,3,6];"
    "D:f32[i:2,j:16,k:3,l:6]=sum[r:6] A[i,j/8*6+r,k,l]*B[j,r];"
    "E:f32[i:2,j:16,k:3,l:6]=D[i,j,k,l]+C[i,j,k,l]",
    "A:f32[1,12,7,9]; B:const f32[12,3,3]; C:f32[i:1,j:12,k:7,l:9]=sum[r:3,s:3]"
    " A[0,j,k+r-1,l+s-1]*B[j,r,s] if inside(k+r-1,7)&inside(l+s-1,9)",
    "A:f32[1,8,9,9]; B:f32[i:1,j:8,k:5,l:5]=greatest[r:3,s:3] A[0,j,2*k+r-1,2*l+s-1]"
    " if inside(2*k+r-1,9)&inside(2*l+s-1,9)",
    "A:f32[3,4,6,100]; B:f32[i:3,j:4]=sum[r:6,s:100] exp(A[i,j,r,s])",
    "A:f32[2,8,5,7]; B:f32[2,8,7,5]; C:f32[i:2,j:8,k:5,l:7]=tanh(A[i,j,k,l])*B[i,j,l,k]",
};

static const kt_layout layouts[] = {KT_CHANNELS_LAST, KT_PLAIN, 4};

static void check_limits(kt_arena *arena, const kt_space *space, const kt_schedule *schedule) {
  const kt_target *target = space->nest->problem.target;
  kt_schedule read;
  assert_int_equal(kt_read_schedule(space, kt_schedule_text(arena, schedule),
                                    schedule->variant->template->version, &read),
                   KT_AS_WRITTEN);
  const kt_routine *routine;
  assert_ok(kt_lower(arena, space, schedule, &routine));
  assert_in_range(kt_shared_offset(routine, routine->buffers.count), 0, target->most_shared_bytes);
  for (int i = 0; i < routine->kernels.count; i++) {
    assert_in_range(routine->kernels.items[i]->block_threads, 1, target->device.block_limit);
  }
}

static void keeps_within_the_limits(void **state) {
  const char *targets[] = {"cuda -arch=sm_80",
                           "opencl -max_num_threads=32 -max_shared_memory_per_block=1024"};
  const char *workloads[] = {
      "A:f32[16,64]; B:const f32[64,500]; C:f32[i:16,j:500]=sum[r:64] A[i,r]*B[r,j]",
      "A:f32[4096,4099]; B:f32[4099,4097]; C:f32[i:4096,j:4097]=sum[r:4099] A[i,r]*B[r,j]",
      "A:i64[700,9000]; B:i64[i:700]=least[r:9000] A[i,r]"};
  kt_random random = {.state = 1};
  for (int t = 0; t < KT_COUNT(targets); t++) {
    kt_rig rig = {.arena = *state};
    assert_ok(kt_target_parse(*state, targets[t], &rig.target));
    for (int w = 0; w < KT_COUNT(workloads); w++) {
      const kt_space *space = kt_rig_space(&rig, workloads[w], KT_PLAIN);
      for (int sample = 0; sample < 100; sample++) {
        kt_arena *arena = kt_arena_child(*state);
        kt_schedule schedule =
            sample ? kt_random_schedule(space, &random) : kt_default_schedule(space);
        check_limits(arena, space, &schedule);
        kt_arena_destroy(arena);
      }
    }
  }
}

/* The workload's tensors, with random operands and the stages evaluated. */
static const kt_tensor *evaluate(kt_arena *arena, const kt_workload *workload, kt_random *random) {
  kt_tensor *tensors = kt_random_tensors(arena, workload, random);
  for (int i = workload->operand_count; i < workload->count; i++) {
    int64_t count = kt_shape_elements(&tensors[i].shape);
    assert_ok(kt_evaluate(arena, tensors, i, 0, count, (float *)tensors[i].data));
  }
  return tensors;
}

static void check_answer(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                         const kt_tensor *tensors) {
  const kt_problem *problem = &space->nest->problem;
  const kt_tensor *output = &tensors[problem->workload->count - 1];
  const float *expected = kt_arranged(rig->arena, output, problem->layouts[space->nest->output]);
  const float *actual = kt_rig_output(rig, space, schedule, tensors);
  for (size_t i = 0; i < (size_t)kt_shape_elements(&output->shape); i++) {
    if (fabsf(actual[i] - expected[i]) <= 1e-5F * (1 + fabsf(expected[i]))) continue;
    fail_msg("element %zu is %g, not %g, in %s with %s", i, actual[i], expected[i],
             problem->workload->text, kt_schedule_text(rig->arena, schedule));
  }
}

/* The contraction has by far the most knobs, so it gets most of the samples. */
static kt_schedule sample_schedule(const kt_space *space, kt_random *random) {
  kt_schedule schedule = kt_random_schedule(space, random);
  for (int again = 0; again < 2 && strcmp(schedule.variant->template->name, "contraction") != 0;
       again++) {
    schedule = kt_random_schedule(space, random);
  }
  return schedule;
}

static void gives_right_answers(void **state) {
  kt_rig *device = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int layer = 0; layer < KT_COUNT(layers); layer++) {
    for (uint64_t sample = 0; sample < kt_test_setting("KT_TEST_CASES", 3); sample++) {
      kt_arena *arena = kt_arena_child(*state);
      kt_rig *rig = kt_duplicate(arena, device, sizeof *rig);
      rig->arena = arena;
      const kt_space *space = kt_rig_space(rig, layers[layer], layouts[sample % KT_COUNT(layouts)]);
      kt_schedule schedule = sample_schedule(space, &random);
      check_answer(rig, space, &schedule, evaluate(arena, space->nest->problem.workload, &random));
      kt_arena_destroy(arena);
    }
  }
}

/* The last round's bound and the halving's are neighbouring comparisons, on both sides of a
 * barrier. */
static void keeps_conditions_across_barriers(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.device.backend == KT_CPU) skip();
  const kt_space *space =
      kt_rig_space(rig, "A:f32[1,32,7,7]; B:f32[i:1,j:32]=sum[r:7,s:7] A[0,j,r,s]", KT_PLAIN);
  const char *text = "cooperative team=8 outputs=4 neighbours=outputs vector=4 split=1 unroll=7";
  kt_schedule schedule;
  assert_int_equal(kt_read_schedule(space, text, 1, &schedule), KT_AS_WRITTEN);
  check_answer(rig, space, &schedule,
               evaluate(*state, space->nest->problem.workload, &(kt_random){.state = 1}));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(keeps_within_the_limits),
      cmocka_unit_test(gives_right_answers),
      cmocka_unit_test(keeps_conditions_across_barriers),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
