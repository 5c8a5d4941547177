/* Every operation on every pair of awkward values, in scalars and in vectors, against the
 * evaluator. Each back end must pass. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

enum { VALUES = 16, PAIRS = VALUES * VALUES };

static const float reals[VALUES] = {0,     -0.0F, 1,  -1,   0.5F,   -2.5F,    3.5F,      1e-3F,
                                    7.25F, -30,   80, 3e9F, -1e19F, INFINITY, -INFINITY, NAN};
static const int64_t integers[VALUES] = {0,
                                         1,
                                         -1,
                                         2,
                                         -2,
                                         7,
                                         -7,
                                         100,
                                         INT32_MAX,
                                         INT32_MIN,
                                         1LL << 31,
                                         1LL << 32,
                                         -(1LL << 40) - 3,
                                         (1LL << 53) + 1,
                                         INT64_MAX,
                                         INT64_MIN};

static bool is_close(float actual, float expected) {
  if (!isfinite(expected)) return isnan(expected) ? isnan(actual) : actual == expected;
  return fabsf(actual - expected) <= 1e-5F * fabsf(expected) + 1e-6F;
}

/* Row i of the output is operation i, of A[j] and B[j]. */
static const char *workload_of(kt_arena *arena, const char *from, const char *to,
                               const char *const *operations, int count) {
  const char *value = operations[count - 1];
  for (int i = count - 2; i >= 0; i--)
    value = kt_format(arena, "select(i<%d,%s,%s)", i + 1, operations[i], value);
  return kt_format(arena, "A:%s[%d]; B:%s[%d]; C:%s[i:%d,j:%d]=%s", from, PAIRS, from, PAIRS, to,
                   count, PAIRS, value);
}

static char *run_with_vectors(kt_rig *rig, const kt_space *space, int width,
                              const kt_argument *arguments) {
  kt_schedule schedule = kt_default_schedule(space);
  const kt_template *template = schedule.variant->template;
  for (int knob = 0; knob < template->knob_count; knob++) {
    if (strcmp(template->knobs[knob].name, "vector") == 0)
      assert_true(kt_set_knob(&schedule, knob, width));
  }
  const kt_routine *routine;
  assert_ok(kt_lower(rig->arena, space, &schedule, &routine));
  kt_rig_run(rig, routine, arguments);
  const kt_memory *output = arguments[2].memory;
  char *result = KT_NEW(rig->arena, char, output->size);
  assert_ok(rig->driver->download(rig->device.handle, output, result, output->size));
  return result;
}

static void check(kt_arena *arena, const char *from, const char *to, const char *const *operations,
                  int count) {
  kt_rig *rig = kt_rig_open(arena);
  const kt_space *space =
      kt_rig_space(rig, workload_of(arena, from, to, operations, count), KT_PLAIN);
  kt_tensor tensors[3];
  memcpy(tensors, space->nest->problem.workload->tensors, sizeof tensors);
  size_t in = kt_dtype_size(tensors[0].dtype), out = kt_dtype_size(tensors[2].dtype);
  const char *values = tensors[0].dtype == KT_FLOAT32 ? (const void *)reals : integers;
  kt_argument arguments[3] = {[2] = {kt_rig_memory(rig, NULL, out * PAIRS * (size_t)count)}};
  for (int side = 0; side < 2; side++) {
    char *data = kt_allocate(arena, PAIRS, in);
    for (size_t j = 0; j < PAIRS; j++)
      memcpy(data + j * in, values + (side ? j % VALUES : j / VALUES) * in, in);
    tensors[side].data = data;
    arguments[side].memory = kt_rig_memory(rig, data, PAIRS * in);
  }
  void *expected = kt_allocate(arena, PAIRS * (size_t)count, out);
  assert_ok(kt_evaluate(arena, tensors, 2, 0, (int64_t)PAIRS * count, expected));
  for (int width = 1; width <= 4; width *= 4) {
    const void *actual = run_with_vectors(rig, space, width, arguments);
    for (size_t at = 0; at < PAIRS * (size_t)count; at++) {
      bool is_right = tensors[2].dtype == KT_FLOAT32
                          ? is_close(((const float *)actual)[at], ((const float *)expected)[at])
                          : memcmp((const char *)actual + at * out,
                                   (const char *)expected + at * out, out) == 0;
      if (is_right) continue;
      fail_msg("%s is wrong for values %zu and %zu, in vectors of %d", operations[at / PAIRS],
               at % PAIRS / VALUES, at % VALUES, width);
    }
  }
}

#define CHECK(from, to, ...)                                                                       \
  check(*state, from, to, (const char *[]){__VA_ARGS__}, KT_COUNT(((const char *[]){__VA_ARGS__})))

/* What the contract leaves open is kept out: a NaN as the second operand of min and max, and the
 * sine of a huge number. */
static void on_floats(void **state) {
  CHECK("f32", "f32", "A[j]+B[j]", "A[j]-B[j]", "A[j]*B[j]", "A[j]/B[j]", "neg(A[j])",
        "select(B[j]==B[j],min(A[j],B[j]),0.0)", "select(B[j]==B[j],max(A[j],B[j]),0.0)",
        "abs(A[j])", "sqrt(A[j])", "floor(A[j])", "round(A[j])", "exp(A[j])", "log(A[j])",
        "tanh(A[j])", "erf(A[j])", "select(abs(A[j])<100.0,sin(A[j]),0.0)",
        "select(abs(A[j])<100.0,cos(A[j]),0.0)", "pow(A[j],B[j])", "fmod(A[j],B[j])");
}

static void from_floats(void **state) {
  CHECK("f32", "i64", "select(A[j]<B[j],1,0)", "select(A[j]<=B[j],1,0)", "select(A[j]==B[j],1,0)",
        "select(not(A[j]<B[j])&(A[j]<1.0|B[j]==0.5),1,0)", "int(A[j])", "round16(A[j])",
        "round16(A[j]*B[j])");
}

static void on_integers(void **state) {
  CHECK("i64", "i64", "A[j]+B[j]", "A[j]-B[j]", "A[j]*B[j]", "A[j]/B[j]", "A[j]%B[j]", "A[j]/7",
        "A[j]%7", "min(A[j],B[j])", "max(A[j],B[j])", "wrap32(A[j])", "wrap32(A[j])*wrap32(B[j])",
        "wrap32(A[j])+wrap32(B[j])", "wrap32(A[j])/wrap32(B[j])", "(j-100)/7", "(j-100)%7",
        "select(inside(A[j],100),1,0)", "int(float(A[j]))", "mulhi(A[j],B[j])",
        "mulhi(j-100,wrap32(B[j]))", "bitand(A[j],B[j])", "bitand(j-100,wrap32(B[j]))");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(on_floats),
      cmocka_unit_test(from_floats),
      cmocka_unit_test(on_integers),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
