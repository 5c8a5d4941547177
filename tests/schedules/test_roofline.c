/* The schedule that a device's measured peaks favour. */
#include "tests/support/rig.h"

static const char convolution[] =
    "A:f32[1,64,28,28]; B:const f32[64,64,3,3]; "
    "C:f32[i:1,j:64,k:28,l:28]=sum[r:64,s:3,t:3] A[0,r,k+s-1,l+t-1]*B[j,r,s,t] "
    "if inside(k+s-1,28)&inside(l+t-1,28)";

static kt_effort effort_at(const kt_space *space, double weight_bytes) {
  kt_peak peak = {.flops = 1e11, .bytes = 1e12, .weight_bytes = weight_bytes};
  kt_schedule schedule;
  assert_true(kt_roofline_schedule(space, &peak, &schedule));
  assert_ptr_equal(kt_variant_of(space, schedule.variant->template), schedule.variant);
  return schedule.variant->template->effort(schedule.variant->analysis, schedule.values);
}

static void faster_memory_favours_larger_filters_and_less_arithmetic(void **state) {
  const kt_space *space = kt_rig_space(kt_rig_open(*state), convolution, KT_CHANNELS_LAST);
  kt_effort slow = effort_at(space, 1e9), fast = effort_at(space, 1e12);
  assert_true(fast.flops < slow.flops && fast.bytes > slow.bytes);
}

static void the_plain_formula_has_none(void **state) {
  const kt_space *space =
      kt_rig_space(kt_rig_open(*state), "A:f32[64,64]; B:f32[i:64]=sum[r:64] A[i,r]", KT_PLAIN);
  kt_schedule schedule;
  assert_false(kt_roofline_schedule(space, &(kt_peak){1e11, 1e10, 1e10}, &schedule));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(faster_memory_favours_larger_filters_and_less_arithmetic),
      cmocka_unit_test(the_plain_formula_has_none)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
