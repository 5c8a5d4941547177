/* Seeded products with 4- and 8-bit weights in words, under random schedules of every template,
 * against plain loops in double precision. */
#include <math.h>
#include <string.h>

#include "tests/support/rig.h"

/* The operands, in the order in which a workload uses them. */
enum { INPUT, WORDS, OFFSETS, SCALES, OUTPUT };

typedef struct product {
  int rows, columns, blocks, block, bits;
} product;

static const char *text_of(kt_arena *arena, const product *p) {
  int fields = 32 / p->bits, words = p->block / fields;
  kt_text text = {.arena = arena};
  kt_append(&text, "A:f32[%d,%d]; B:const i32[%d,%d]; C:const u8[%d,%d]; D:const f32[%d,%d];",
            p->rows, p->blocks * p->block, p->blocks * words, p->columns, p->blocks, p->columns,
            p->blocks, p->columns);
  kt_append(&text, "E:f32[i:%d,j:%d]=sum[r:%d,s:%d,t:%d] A[i,%d*r+%d*s+t]*", p->rows, p->columns,
            p->blocks, words, fields, p->block, fields);
  kt_append(&text, "((float(shr(wrap32(B[%d*r+s,j]),%d*t)%%%d)-float(C[r,j]))*D[r,j])", words,
            p->bits, 1 << p->bits);
  return text.data;
}

/* Rows of very different sizes, with outliers and whole blocks of zeros. The last may have a NaN.
 */
static void fill_operands(const product *p, const kt_tensor *tensors, kt_random *random) {
  float *x = (float *)tensors[INPUT].data;
  for (int row = 0; row < p->rows; row++) {
    int exponent = ANY(random, 0, 0, -70, 90);
    for (int block = 0; block < p->blocks; block++, x += p->block) {
      for (int i = 0; i < p->block; i++)
        x[i] = ldexpf(x[i], exponent + ANY(random, 0, 0, 0, -9, 5));
      if (kt_random_below(random, 5) == 0) memset(x, 0, (size_t)p->block * sizeof *x);
    }
  }
  if (p->rows > 2) x[-1 - kt_random_below(random, p->block)] = NAN;
  for (int i = 0; i < kt_shape_elements(&tensors[WORDS].shape); i++) {
    ((uint32_t *)tensors[WORDS].data)[i] =
        kt_random_below(random, 8) ? (uint32_t)kt_random_bits(random) : UINT32_MAX;
  }
  for (int i = 0; i < p->blocks * p->columns; i++)
    ((uint8_t *)tensors[OFFSETS].data)[i] %= 1 << p->bits;
}

/* `size` is what the sum would be if no term cancelled and every field were the largest. */
static double sum_at(const product *p, const kt_tensor *tensors, int row, int column,
                     double *size) {
  int fields = 32 / p->bits, depth = p->blocks * p->block, most = (1 << p->bits) - 1;
  double sum = *size = 0;
  for (int k = 0; k < depth; k++) {
    int at = k / p->block * p->columns + column;
    uint32_t word = ((const uint32_t *)tensors[WORDS].data)[k / fields * p->columns + column];
    double x = (double)((const float *)tensors[INPUT].data)[row * depth + k] *
               ((const float *)tensors[SCALES].data)[at];
    sum += x * ((int)(word >> k % fields * p->bits & most) -
                ((const uint8_t *)tensors[OFFSETS].data)[at]);
    *size += fabs(x) * most;
  }
  return sum;
}

static void compare(kt_rig *rig, const product *p, const kt_space *space,
                    const kt_schedule *schedule, const kt_tensor *tensors) {
  const float *actual = kt_rig_output(rig, space, schedule, tensors);
  for (int i = 0; i < p->rows * p->columns; i++) {
    double size, wanted = sum_at(p, tensors, i / p->columns, i % p->columns, &size);
    if (isnan(wanted) ? isnan(actual[i]) : fabs(actual[i] - wanted) <= 1e-6 * size) continue;
    fail_msg("element %d is %.9g, not %.9g, in %s with %s", i, actual[i], wanted,
             space->nest->problem.workload->text, kt_schedule_text(rig->arena, schedule));
  }
}

static void products_are_as_accurate_as_float32(void **state) {
  kt_rig *device = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  int blockwise = 0, cases = (int)kt_test_setting("KT_TEST_CASES", 12);
  for (int i = 0; i < cases; i++) {
    kt_rig rig = *device;
    rig.arena = kt_arena_child(device->arena), rig.threads = ANY(&random, 1, 2, 3);
    product p = {.rows = ANY(&random, 1, 1, 2, 5, 19),
                 .columns = ANY(&random, 5, 16, 35, 100),
                 .blocks = ANY(&random, 1, 3, 8, 67),
                 .block = ANY(&random, 16, 32, 128, 256),
                 .bits = ANY(&random, 4, 4, 4, 8)};
    const kt_space *space = kt_rig_space(&rig, text_of(rig.arena, &p), KT_PLAIN);
    kt_tensor *tensors = kt_random_tensors(rig.arena, space->nest->problem.workload, &random);
    fill_operands(&p, tensors, &random);
    kt_schedule schedule = kt_default_schedule(space);
    compare(&rig, &p, space, &schedule, tensors);
    for (int variant = 0; variant < space->variants.count; variant++) {
      schedule = kt_random_of_variant(space, variant, &random);
      compare(&rig, &p, space, &schedule, tensors);
      blockwise += strcmp(schedule.variant->name, "blockwise") == 0;
    }
    kt_arena_destroy(rig.arena);
  }
  assert_true(2 * blockwise > cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(products_are_as_accurate_as_float32)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
