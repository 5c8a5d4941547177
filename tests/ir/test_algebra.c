/* The expression algebra: its canonical forms, and that simplifying keeps values and ranges. */
#include <inttypes.h>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/workload.h"
#include "tests/support/check.h"

static const kt_expr *parsed(kt_arena *arena, const char *type, const char *expression) {
  const kt_workload *workload;
  assert_ok(kt_workload_parse(
      arena, kt_format(arena, "A:u8[24]; B:%s[i:24,j:4,k:6]=%s", type, expression), &workload));
  return kt_workload_output(workload)->value;
}

static void expressions_take_a_canonical_form(void **state) {
  static const char *const cases[][3] = {
      {"i64", "j+i+1+j-3", "i+2*j-2"},
      {"i64", "3*(i+j)-3*j", "3*i"},
      {"i64", "i-i", "0"},
      {"i64", "(4*i+j)/4", "i"},
      {"i64", "(4*i+j)%4", "j"},
      {"i64", "(4*i+j)/8", "i/2"},
      {"i64", "(4*i+j)%8", "j+4*(i%2)"},
      {"i64", "i/2/3", "i/6"},
      {"i64", "i%6%3", "i%3"},
      {"i64", "i/5*5+i%5", "i"},
      {"i64", "i/2%3*2+i%2", "i%6"},
      {"i64", "(j-4)/4", "-1"},
      {"i64", "min(j,3)+max(k,5)", "j+5"},
      {"i64", "select(j<4,i,k)", "i"},
      {"i64", "checked(k,6)", "k"},
      {"i64", "wrap32(A[i]*A[j])", "A[i]*A[j]"},
      {"i64", "min(A[i],255)%256", "A[i]"},
      {"bool", "inside(j+k,9)", "true"},
      {"bool", "inside(j+k,8)&inside(i,24)", "inside(j+k,8)"},
      {"bool", "not(not(i<3))|A[i]<0", "i<3"},
      {"f32", "float(i)*1.0", "float(i)"},
      {"f32", "float(i)+1.0+2.0", "float(i)+1.0+2.0"},
      {"f32", "float16(float16(float(i)))+float16(2049.0)", "float16(float(i))+2048.0"},
  };
  for (int i = 0; i < KT_COUNT(cases); i++) {
    assert_string_equal(kt_print_expr(*state, parsed(*state, cases[i][0], cases[i][1])),
                        cases[i][2]);
  }
}

static void equal_expressions_are_one_node(void **state) {
  kt_pool *pool = kt_pool_create(*state);
  const kt_expr *x = kt_variable(pool, 0, 0, 9), *y = kt_variable(pool, 1, -5, 5);
  assert_ptr_equal(kt_step(pool, kt_add(pool, x, y), 2, kt_scale(pool, y, -1)),
                   kt_step(pool, x, 2, y));
  assert_ptr_not_equal(kt_float(pool, 0), kt_float(pool, -0.0F));
}

static void a_narrow_load_keeps_its_range(void **state) {
  const kt_expr *e = parsed(*state, "i32", "(A[i]-128)*A[j]");
  e = kt_substitute(kt_pool_create(*state), e, 0, NULL);
  assert_int_equal(e->least, -128 * 255);
  assert_int_equal(e->most, 127 * 255);
}

enum { VARIABLES = 3, POINTS = 24 };

/* An expression, and what the operations that built it give at each point without simplification.
 */
typedef struct sample {
  const kt_expr *e;
  int64_t values[POINTS];
} sample;

static int64_t floored(__int128 a, __int128 b) {
  if (b == 0) return 0;
  return (int64_t)((a - (a % b + b) % b) / b);
}

static int64_t plainly(kt_op op, __int128 a, __int128 b) {
  switch (op) {
    case KT_ADD: return (int64_t)(a + b);
    case KT_SUB: return (int64_t)(a - b);
    case KT_MUL: return (int64_t)(a * b);
    case KT_DIV: return floored(a, b);
    case KT_MOD: return b ? (int64_t)((a % b + b) % b) : 0;
    case KT_MIN: return (int64_t)(a < b ? a : b);
    case KT_MAX: return (int64_t)(a < b ? b : a);
    case KT_LESS: return a < b;
    case KT_LESS_EQUAL: return a <= b;
    default: return a == b;
  }
}

static sample constant(kt_pool *pool, int64_t value) {
  sample made = {.e = kt_int(pool, value)};
  for (int p = 0; p < POINTS; p++) made.values[p] = value;
  return made;
}

static sample combined(kt_pool *pool, kt_op op, const sample *a, const sample *b) {
  sample made = {.e = kt_binary(pool, op, a->e, b->e)};
  for (int p = 0; p < POINTS; p++) made.values[p] = plainly(op, a->values[p], b->values[p]);
  return made;
}

static sample cast(kt_pool *pool, sample a, kt_dtype dtype) {
  a.e = kt_cast(pool, a.e, dtype);
  for (int64_t *x = a.values; x != a.values + POINTS; x++) {
    if (dtype == KT_UINT8) *x = (uint8_t)*x;
    if (dtype == KT_INT8) *x = (int64_t)(int8_t)*x;
    if (dtype == KT_INT16) *x = (int16_t)*x;
    if (dtype == KT_INT32) *x = (int32_t)*x;
  }
  return a;
}

/* Mostly sums, and divisions by related constants, which is where the rules are. */
static sample random_sample(kt_pool *pool, kt_random *random, const sample *variables, int depth) {
  static const int64_t numbers[] = {
      2, 2, 3, 4, 4, 6, 8, 12, 16, 1, 0, -1, -4, 255, INT32_MAX, INT64_MAX / 3, INT64_MIN};
  static const kt_op by_constant[] = {KT_MUL, KT_MUL, KT_DIV, KT_DIV,
                                      KT_MOD, KT_MOD, KT_ADD, KT_MIN};
  static const kt_op by_any[] = {KT_ADD, KT_ADD, KT_ADD, KT_ADD, KT_SUB,
                                 KT_MUL, KT_DIV, KT_MOD, KT_MIN, KT_MAX};
  static const kt_dtype dtypes[] = {KT_UINT8, KT_INT8, KT_INT16, KT_INT32};
  if (depth == 0) return variables[kt_random_below(random, VARIABLES)];
  sample a = random_sample(pool, random, variables, depth - 1);
  sample number = constant(pool, numbers[kt_random_below(random, KT_COUNT(numbers))]);
  int form = kt_random_below(random, 12);
  if (form < 6)
    return combined(pool, by_constant[kt_random_below(random, KT_COUNT(by_constant))], &a, &number);
  if (form == 6) return cast(pool, a, dtypes[kt_random_below(random, KT_COUNT(dtypes))]);
  sample b = random_sample(pool, random, variables, kt_random_below(random, depth));
  if (form > 7) return combined(pool, by_any[kt_random_below(random, KT_COUNT(by_any))], &a, &b);
  sample holds = combined(pool, KT_LESS + kt_random_below(random, 3), &a, &number);
  a.e = kt_select(pool, holds.e, a.e, b.e);
  for (int p = 0; p < POINTS; p++) a.values[p] = holds.values[p] ? a.values[p] : b.values[p];
  return a;
}

/* The first two points are the ends of its range. */
static sample random_variable(kt_pool *pool, kt_random *random, int name) {
  int64_t least = kt_random_below(random, 3) ? 0 : kt_random_below(random, 40) - 30;
  int extent = 1 + kt_random_below(random, kt_random_below(random, 2) ? 4 : 300);
  sample made = {.e = kt_variable(pool, name, least, least + extent - 1),
                 .values = {least, least + extent - 1}};
  for (int p = 2; p < POINTS; p++) made.values[p] = least + kt_random_below(random, extent);
  return made;
}

static void simplifying_keeps_values_and_ranges_hold(void **state) {
  kt_random random = {.state = 1};
  for (int round = 0; round < 20000; round++) {
    kt_arena *arena = kt_arena_child(*state);
    kt_pool *pool = kt_pool_create(arena);
    sample variables[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) variables[i] = random_variable(pool, &random, i);
    sample s = random_sample(pool, &random, variables, 1 + round % 6);
    for (int p = 0; p < POINTS; p++) {
      const kt_expr *point[VARIABLES];
      for (int i = 0; i < VARIABLES; i++) point[i] = kt_int(pool, variables[i].values[p]);
      const kt_expr *folded = kt_substitute(pool, s.e, VARIABLES, point);
      int64_t value = s.values[p];
      if (kt_is(folded, value) && s.e->least <= value && value <= s.e->most) continue;
      fail_msg("round %d: %s, in [%" PRId64 ", %" PRId64 "], gives %s and not %" PRId64, round,
               kt_print_expr(arena, s.e), s.e->least, s.e->most, kt_print_expr(arena, folded),
               value);
    }
    kt_arena_destroy(arena);
  }
}

static void a_reshape_and_its_inverse_cancel(void **state) {
  kt_random random = {.state = 2};
  kt_pool *pool = kt_pool_create(*state);
  for (int round = 0; round < 200; round++) {
    kt_shape shape = {.rank = 1 + round % 5};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = 1 + kt_random_below(&random, 12);
    const kt_expr *axes[KT_MAX_RANK], *indices[KT_MAX_RANK];
    kt_axes_of(pool, &shape, 0, axes);
    kt_unflatten(pool, kt_flatten(pool, shape.rank, shape.dims, axes), shape.rank, shape.dims,
                 indices);
    for (int i = 0; i < shape.rank; i++) assert_ptr_equal(indices[i], axes[i]);

    const kt_expr *position = kt_variable(pool, 0, 0, kt_shape_elements(&shape) - 1);
    kt_unflatten(pool, position, shape.rank, shape.dims, indices);
    assert_ptr_equal(kt_flatten(pool, shape.rank, shape.dims, indices), position);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(expressions_take_a_canonical_form),
      cmocka_unit_test(equal_expressions_are_one_node),
      cmocka_unit_test(a_narrow_load_keeps_its_range),
      cmocka_unit_test(simplifying_keeps_values_and_ranges_hold),
      cmocka_unit_test(a_reshape_and_its_inverse_cancel),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
