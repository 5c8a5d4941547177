/* Loads, stores and casts of narrow types in kernels. */
#include <math.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

enum { HALVES = 1 << 16, HALF_INFINITY = 0x7c00, HALF_SIGN = 0x8000 };

/* By IEEE 754's definition. An exponent of 31 gives the number that infinity stands in for. */
static double defined_value(int half) {
  int exponent = half >> 10 & 31, fraction = half & 1023;
  double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
  return half & HALF_SIGN ? -size : size;
}

/* The output of a map of one operand, from a kernel or else from the evaluator. */
static const void *mapped(kt_rig *rig, bool by_kernel, const char *text, const void *input) {
  const kt_space *space = kt_rig_space(rig, text, KT_PLAIN);
  kt_tensor *tensors =
      kt_random_tensors(rig->arena, space->nest->problem.workload, &(kt_random){0});
  tensors[0].data = input;
  kt_schedule schedule = kt_default_schedule(space);
  if (by_kernel) return kt_rig_output(rig, space, &schedule, tensors);
  assert_ok(kt_evaluate(rig->arena, tensors, 1, 0, kt_shape_elements(&tensors[1].shape),
                        (void *)tensors[1].data));
  return tensors[1].data;
}

static void every_float16_widens_exactly(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  uint16_t *halves = KT_NEW(*state, uint16_t, HALVES);
  for (int i = 0; i < HALVES; i++) halves[i] = (uint16_t)i;
  for (int by_kernel = 0; by_kernel < 2; by_kernel++) {
    const float *wide = mapped(rig, by_kernel, "A:f16[65536]; B:f32[i:65536]=A[i]", halves);
    for (int i = 0; i < HALVES; i++) {
      int size = i & ~HALF_SIGN;
      bool is_right = size > HALF_INFINITY    ? isnan(wide[i])
                      : size == HALF_INFINITY ? isinf(wide[i])
                                              : wide[i] == defined_value(i);
      if (is_right && !signbit(wide[i]) == (i < HALF_SIGN)) continue;
      fail_msg("0x%04x widens to %a (kernel: %d)", i, wide[i], by_kernel);
    }
  }
}

/* Each float16, the tie after it, and the floats on either side of that tie. */
static void floats_round_to_the_nearest_even_float16(void **state) {
  enum { COUNT = 4 * HALVES + 1 };
  kt_rig *rig = kt_rig_open(*state);
  float *given = KT_NEW(*state, float, COUNT);
  uint16_t *expected = KT_NEW(*state, uint16_t, COUNT);
  for (int i = 0, at = 0; i < HALVES; i++) {
    int excess = (i & ~HALF_SIGN) - HALF_INFINITY;
    float exact = (float)defined_value(i), tie = (float)(exact + defined_value(i + 1)) / 2;
    const float inputs[] = {exact, nextafterf(tie, 0), tie, nextafterf(tie, 2 * tie)};
    const int results[] = {i, i, i + i % 2, i + 1};
    for (int k = 0; k < KT_COUNT(inputs); k++, at++) {
      given[at] = excess < 0 ? inputs[k] : ldexpf(exact, excess * k / 8);
      expected[at] = (uint16_t)(excess < 0 ? results[k] : i - excess);
    }
  }
  given[COUNT - 1] = NAN;
  const char *text = kt_format(*state, "A:f32[%d]; B:f16[i:%d]=A[i]", COUNT, COUNT);
  for (int by_kernel = 0; by_kernel < 2; by_kernel++) {
    const uint16_t *halves = mapped(rig, by_kernel, text, given);
    for (int i = 0; i < COUNT - 1; i++) {
      if (halves[i] == expected[i]) continue;
      fail_msg("%a rounds to 0x%04x, not 0x%04x (kernel: %d)", given[i], halves[i], expected[i],
               by_kernel);
    }
    assert_true((halves[COUNT - 1] & ~HALF_SIGN) > HALF_INFINITY);
  }
}

static void narrow_integers_widen_with_their_sign(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  static const _Alignas(int16_t) uint8_t bytes[] = {0x00, 0x80, 0xff, 0x7f, 0xff, 0xff};
  static const struct {
    const char *text;
    int32_t expected[3];
  } cases[] = {
      {"A:u8[3]; B:i32[i:3]=A[i]", {0, 128, 255}},
      {"A:i8[3]; B:i32[i:3]=A[i]", {0, -128, -1}},
      {"A:i16[3]; B:i32[i:3]=A[i]", {-32768, 32767, -1}},
  };
  for (int i = 0; i < 2 * KT_COUNT(cases); i++) {
    assert_memory_equal(mapped(rig, i % 2, cases[i / 2].text, bytes), cases[i / 2].expected,
                        sizeof cases->expected);
  }
}

/* `tolerance` is a share of each output's size, or of 1. */
static void compare_with_evaluator(kt_rig *rig, const char *text, kt_layout layout,
                                   double tolerance, kt_random *random) {
  const kt_space *space = kt_rig_space(rig, text, layout);
  const kt_workload *workload = space->nest->problem.workload;
  kt_tensor *tensors = kt_random_tensors(rig->arena, workload, random),
            *output = &tensors[workload->count - 1];
  int64_t count = kt_shape_elements(&output->shape);
  for (int i = workload->operand_count; i < workload->count; i++) {
    assert_ok(kt_evaluate(rig->arena, tensors, i, 0, count, (void *)tensors[i].data));
  }
  const void *expected =
      kt_arranged(rig->arena, output, space->nest->problem.layouts[space->nest->output]);
  for (int round = 0; round < (kt_space_has_knobs(space) ? 3 : 1); round++) {
    kt_schedule schedule = round ? kt_random_schedule(space, random) : kt_default_schedule(space);
    const void *actual = kt_rig_output(rig, space, &schedule, tensors);
    for (int64_t i = 0; i < count; i++) {
      double got = kt_element_as_double(output->dtype, actual, i),
             wanted = kt_element_as_double(output->dtype, expected, i);
      if (fabs(got - wanted) <= tolerance * fmax(1, fabs(wanted))) continue;
      fail_msg("element %d is %g, not %g, in %s under %s", (int)i, got, wanted, text,
               kt_schedule_text(rig->arena, &schedule));
    }
  }
}

/* Partial vectors, strides, reversals, gathers, padding, casts, and sums that wrap. */
static void exact_work_equals_the_evaluator(void **state) {
  static const char *const texts[] = {
      "A:u8[37]; B:i8[37]; C:i16[i:37]=A[i]*B[36-i]*3",
      "A:i16[5,23]; B:u8[i:23,j:5]=A[j,i]",
      "A:u8[7,19,3]; B:f16[i:3,j:7,k:19]=float(A[j,k,i])*0.37",
      "A:i8[3,21]; B:i8[i:3,j:25]=select(inside(j-2,21),A[i,j-2],-7)",
      "A:f16[256]; B:u8[29]; C:f16[i:29]=A[B[i]]",
      "A:f32[19]; B:f32[i:19]=float16(A[i])-A[i]",
      "A:f16[43]; B:u8[i:43]=int(A[i]*512.0)",
      "A:i16[21]; B:i32[i:21]=(A[i]*5+128)%256-128",
      ("A:i8[1,19,9,9]; B:i8[i:1,j:19,k:5,l:5]=greatest[r:3,s:3] A[0,j,2*k+r-1,2*l+s-1] if "
       "inside(2*k+r-1,9)&inside(2*l+s-1,9)"),
      "A:u8[5,77]; B:const i8[77,19]; C:i32[i:5,j:19]=sum[r:77] A[i,r]*B[r,j]",
      "A:u8[3,301]; B:u8[i:3]=sum[r:301] A[i,r]; C:i32[i:3]=B[i]+1",
  };
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int i = 0; i < KT_COUNT(texts); i++) {
    compare_with_evaluator(rig, texts[i], ANY(&random, KT_PLAIN, KT_CHANNELS_LAST), 0, &random);
  }
}

/* Summed in float16, these would be many places out. */
static void float16_sums_are_rounded_once(void **state) {
  static const char *const texts[] = {
      "A:f16[7,1200]; B:const f16[1200,37]; C:f32[i:7,j:37]=sum[r:1200] A[i,r]*B[r,j]; "
      "D:f16[i:7,j:37]=C[i,j]",
      "A:f16[1,24,9,9]; B:const f16[20,24,3,3]; C:f32[i:1,j:20,k:9,l:9]=sum[r:24,s:3,t:3] "
      "A[0,r,k+s-1,l+t-1]*B[j,r,s,t] if inside(k+s-1,9)&inside(l+t-1,9); "
      "D:f16[i:1,j:20,k:9,l:9]=max(C[0,j,k,l],0.0)",
      "A:f16[1,19,7,7]; B:const f16[19,3,3]; C:f32[i:1,j:19,k:5,l:5]=sum[r:3,s:3] "
      "A[0,j,k+r,l+s]*B[j,r,s]; D:f16[i:1,j:19,k:5,l:5]=C[0,j,k,l]",
      "A:f16[3,3001]; B:f16[i:3]=sum[r:3001] A[i,r]*A[i,r]",
  };
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int i = 0; i < KT_COUNT(texts); i++) {
    compare_with_evaluator(rig, texts[i], KT_CHANNELS_LAST, 0x1p-10, &random);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_float16_widens_exactly),
      cmocka_unit_test(floats_round_to_the_nearest_even_float16),
      cmocka_unit_test(narrow_integers_widen_with_their_sign),
      cmocka_unit_test(exact_work_equals_the_evaluator),
      cmocka_unit_test(float16_sums_are_rounded_once),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
