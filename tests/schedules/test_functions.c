/* The inline elementary functions against the C library's, over every range and at the edges. */
#include <float.h>
#include <math.h>

#include "tests/support/rig.h"

enum { COUNT = 4099 };

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

static double silu(double x) {
  return x * logistic(x);
}

static double scaled_erf(double x) {
  return erf(x / 1.5);
}

static const struct function {
  const char *call;
  double (*exact)(double);
  double floor; /* below this size, an error counts against the floor and not against the value */
  int more_ulps;
} functions[] = {
    {"exp(A[i])", exp, 1e-31},
    {"log(A[i])", log, 0},
    {"tanh(A[i])", tanh, 1e-31},
    {"erf(A[i])", erf, 1e-31},
    {"sqrt(A[i])", sqrt, 0},
    {"floor(A[i])", floor, 0},
    {"round(A[i])", rint, 0},
    {"sin(A[i])", sin, 0.25},
    {"cos(A[i])", cos, 0.25},
    {"1.0/(exp(-A[i])+1.0)", logistic, 1e-7, 8},
    {"A[i]*(1.0/(exp(-A[i])+1.0))", silu, 1e-6, 8},
    {"erf(A[i]/1.5)", scaled_erf, 1e-31},
};

static const float *arguments(kt_arena *arena) {
  static const float edges[] = {0,         -0.0F, 1,    -1,    0.5F,    1.5F,       2.5F,
                                -2.5F,     88.7F, 89,   -104,  FLT_MIN, 8388607.5F, INFINITY,
                                -INFINITY, NAN,   3e5F, -3e5F, FLT_MAX, -FLT_MAX};
  float *values = KT_NEW(arena, float, COUNT);
  kt_random random = {.state = 1};
  kt_fill_random(&random, KT_FLOAT32, COUNT, values);
  for (int i = 0; i < COUNT; i++) {
    values[i] = i < KT_COUNT(edges) ? edges[i] : ldexpf(values[i], i % 2 ? i % 9 - 1 : i % 53 - 36);
  }
  return values;
}

static void stay_within_a_few_ulps(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  const float *given = arguments(*state);
  for (const struct function *f = functions; f != functions + KT_COUNT(functions); f++) {
    const char *text = kt_format(*state, "A:f32[%d]; B:f32[i:%d]=%s", COUNT, COUNT, f->call);
    const kt_space *space = kt_rig_space(rig, text, KT_PLAIN);
    kt_tensor input = space->nest->problem.workload->tensors[0];
    input.data = given;
    kt_schedule schedule = kt_default_schedule(space);
    const float *actual = kt_rig_output(rig, space, &schedule, &input);
    for (int i = 0; i < COUNT; i++) {
      float expected = (float)f->exact(given[i]);
      if (actual[i] == expected || (isnan(actual[i]) && isnan(expected))) continue;
      if (fabsf(actual[i] - expected) <=
          (6.0 + f->more_ulps) * FLT_EPSILON * fmax(fabsf(expected), f->floor))
        continue;
      fail_msg("%s of %.9g is %.9g, not %.9g", f->call, given[i], actual[i], expected);
    }
  }
}

/* Random bits, so every ratio of exponents occurs, and subnormals and NaNs too. */
static void fmod_is_exact(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  const char *text =
      kt_format(*state, "A:f32[%d]; B:f32[%d]; C:f32[i:%d]=fmod(A[i],B[i])", COUNT, COUNT, COUNT);
  const kt_space *space = kt_rig_space(rig, text, KT_PLAIN);
  kt_tensor inputs[2];
  kt_random random = {.state = 2};
  for (int side = 0; side < 2; side++) {
    uint32_t bits[COUNT];
    for (int i = 0; i < COUNT; i++) bits[i] = (uint32_t)kt_random_bits(&random);
    inputs[side] = space->nest->problem.workload->tensors[side];
    inputs[side].data = kt_duplicate(*state, bits, sizeof bits);
  }
  kt_schedule schedule = kt_default_schedule(space);
  const float *actual = kt_rig_output(rig, space, &schedule, inputs);
  const float *a = inputs[0].data, *b = inputs[1].data;
  for (int i = 0; i < COUNT; i++) {
    float expected = fmodf(a[i], b[i]);
    if (isnan(expected) ? isnan(actual[i]) : actual[i] == expected) continue;
    fail_msg("fmod of %a by %a is %a, not %a", a[i], b[i], actual[i], expected);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(stay_within_a_few_ulps),
                                     cmocka_unit_test(fmod_is_exact)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
