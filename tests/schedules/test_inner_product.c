/* Winograd's inner product under random schedules: as accurate as a plain sum at any scale, and a
 * plain sum where it could not be. It needs AVX-512. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

/* The weights are [column][term], and the inputs [row][term] unless it is a convolution. */
typedef struct product {
  kt_rig *rig;
  kt_random *random;
  const kt_space *space;
  kt_tensor *tensors;
  float *inputs, *weights;
  int rows, columns, terms;
} product;

static int position_of_template(const kt_space *space) {
  int at = space->variants.count - 1;
  while (at >= 0 && strcmp(space->variants.items[at]->name, "inner_product") != 0) at--;
  return at;
}

static product product_of(void **state, kt_random *random, const char *text, kt_layout layout) {
  product p = {.rig = kt_rig_open(*state), .random = random};
  if (p.rig->target.lanes != KT_PAIRED_RUN) skip();
  p.rig->threads = ANY(random, 1, 2, 3);
  p.space = kt_rig_space(p.rig, text, layout);
  assert_true(position_of_template(p.space) >= 0);
  p.tensors = kt_random_tensors(*state, p.space->nest->problem.workload, random);
  p.inputs = (float *)p.tensors[0].data, p.weights = (float *)p.tensors[1].data;
  return p;
}

static product matrices(void **state, kt_random *random, int rows, int columns, int terms) {
  const char *text = kt_format(
      *state, "A:f32[%d,%d]; B:const f32[%d,%d]; C:f32[i:%d,j:%d]=sum[r:%d] A[i,r]*B[j,r]", rows,
      terms, columns, terms, rows, columns, terms);
  product p = product_of(state, random, text, KT_PLAIN);
  p.rows = rows, p.columns = columns, p.terms = terms;
  return p;
}

static product any_matrices(void **state, kt_random *random) {
  return matrices(state, random, ANY(random, 8, 13, 49, 101), ANY(random, 32, 33, 80, 200),
                  ANY(random, 48, 49, 95, 144, 250, 577));
}

/* In the layout of the output. */
static const float *reference(const product *p, kt_tensor *tensors) {
  const kt_problem *problem = &p->space->nest->problem;
  int64_t count = kt_shape_elements(&tensors[2].shape);
  tensors[2].data = KT_NEW(p->rig->arena, float, count);
  assert_ok(kt_evaluate(p->rig->arena, tensors, 2, 0, count, (void *)tensors[2].data));
  return kt_arranged(p->rig->arena, &tensors[2], problem->layouts[2]);
}

static const float *sums_of_magnitudes(const product *p) {
  kt_tensor tensors[] = {p->tensors[0], p->tensors[1], p->tensors[2]};
  for (int i = 0; i < 2; i++) {
    int64_t count = kt_shape_elements(&tensors[i].shape);
    float *data = kt_duplicate(p->rig->arena, tensors[i].data, (size_t)count * sizeof *data);
    for (int64_t at = 0; at < count; at++) data[at] = fabsf(data[at]);
    tensors[i].data = data;
  }
  return reference(p, tensors);
}

/* Each output may err by `tolerance` times the sum of the magnitudes of its own terms. */
static void check(product *p, double tolerance) {
  const float *expected = reference(p, p->tensors), *sizes = sums_of_magnitudes(p);
  kt_schedule schedule = kt_random_of_variant(p->space, position_of_template(p->space), p->random);
  const float *actual = kt_rig_output(p->rig, p->space, &schedule, p->tensors);
  for (int i = 0; i < kt_shape_elements(&p->tensors[2].shape); i++) {
    bool is_right = isfinite(expected[i])
                        ? fabs((double)actual[i] - expected[i]) <= tolerance * sizes[i]
                        : actual[i] == expected[i] || (isnan(actual[i]) && isnan(expected[i]));
    if (is_right) continue;
    fail_msg("element %d is %.8g, not %.8g, in %s with %s", i, actual[i], expected[i],
             p->space->nest->problem.workload->text, kt_schedule_text(p->rig->arena, &schedule));
  }
}

static const double usual_tolerance = 1e-6;

static kt_random seeded(void) {
  return (kt_random){.state = kt_test_setting("KT_TEST_SEED", 1)};
}

static int cases(void) {
  return (int)kt_test_setting("KT_TEST_CASES", 4);
}

static void products_of_awkward_sizes_are_right(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < 3 * cases(); i++) {
    product p = any_matrices(state, &random);
    check(&p, usual_tolerance);
  }
}

static void convolutions_are_right_in_each_layout(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < 2 * cases(); i++) {
    int size = ANY(&random, 1, 3), stride = ANY(&random, 1, 2), side = ANY(&random, 5, 9, 14);
    int channels = size == 1 ? 80 : 32, pad = size / 2, outputs = (side - 1) / stride + 1;
    const char *y = kt_format(*state, "%d*k+s-%d", stride, pad),
               *x = kt_format(*state, "%d*l+t-%d", stride, pad);
    const char *text = kt_format(
        *state,
        "A:f32[2,%d,%d,%d]; B:const f32[48,%d,%d,%d]; C:f32[i:2,j:48,k:%d,l:%d]=sum[r:%d,s:%d,t:%d]"
        " A[i,r,%s,%s]*B[j,r,s,t] if inside(%s,%d)&inside(%s,%d)",
        channels, side, side, channels, size, size, outputs, outputs, channels, size, size, y, x, y,
        side, x, side);
    product p = product_of(state, &random, text, i % 2 ? KT_CHANNELS_LAST : 16);
    check(&p, usual_tolerance);
  }
}

static float any_magnitude(kt_random *random, int decades) {
  return powf(10, (float)(decades * (2 * kt_random_unit(random) - 1)));
}

/* As with features in different units, and channels that training has left nearly dead. */
static void scales_of_rows_columns_and_terms_cost_no_accuracy(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < cases(); i++) {
    product p = any_matrices(state, &random);
    for (int term = 0; term < p.terms; term++) {
      float unit = any_magnitude(&random, 6);
      for (int row = 0; row < p.rows; row++) p.inputs[row * p.terms + term] *= unit;
      for (int column = 0; column < p.columns; column++) p.weights[column * p.terms + term] /= unit;
    }
    for (int line = 0; line < p.rows + p.columns; line++) {
      float *first =
          line < p.rows ? p.inputs + line * p.terms : p.weights + (line - p.rows) * p.terms;
      float scale = line % 7 ? any_magnitude(&random, line < p.rows ? 18 : 6) : 0;
      for (int term = 0; term < p.terms; term++) first[term] *= scale;
    }
    check(&p, usual_tolerance);
  }
}

static void long_sums_of_like_signed_terms_are_accurate(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < cases(); i++) {
    product p = matrices(state, &random, 8, 32, i % 2 ? 6144 : 2448);
    for (int at = 0; at < p.rows * p.terms; at++) p.inputs[at] = 0.7F;
    for (int at = 0; at < p.columns * p.terms; at++) p.weights[at] = i % 4 < 2 ? 0.3F : 1;
    check(&p, 1e-5);
  }
}

static void infinities_and_nans_reach_only_their_own_outputs(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < cases(); i++) {
    product p = any_matrices(state, &random);
    p.inputs[1] = INFINITY, p.inputs[3 * p.terms + 17] = NAN, p.inputs[7 * p.terms] = -1e36F;
    if (i % 2) p.weights[p.terms + 2] = -INFINITY;
    check(&p, 1e-5);
  }
}

/* A spectrum spans many decades, and each filter takes a few of its bins. */
static void a_filter_bank_keeps_its_small_outputs(void **state) {
  kt_random random = seeded();
  for (int i = 0; i < cases(); i++) {
    product p = any_matrices(state, &random);
    for (int at = 0; at < p.rows * p.terms; at++) p.inputs[at] = any_magnitude(&random, 6);
    for (int at = 0; at < p.columns * p.terms; at++) {
      int centre = at / p.terms * p.terms / p.columns, distance = abs(at % p.terms - centre);
      p.weights[at] *=
          i % 2 ? (float)(distance < 5) : expf((float)(-distance * distance) / 50) + 1e-9F;
    }
    check(&p, usual_tolerance);
  }
}

static void whole_numbers_give_exact_sums(void **state) {
  kt_random random = seeded();
  product p = matrices(state, &random, 13, 40, 200);
  for (int at = 0; at < p.rows * p.terms; at++) p.inputs[at] = roundf(p.inputs[at] * 500);
  for (int at = 0; at < p.columns * p.terms; at++) p.weights[at] = roundf(p.weights[at] * 127);
  check(&p, 0);
}

static void it_is_no_default_and_is_never_strict(void **state) {
  kt_random random = seeded();
  product p = matrices(state, &random, 128, 512, 384);
  assert_string_equal(kt_default_schedule(p.space).variant->name, "contraction");
  kt_problem problem = p.space->nest->problem;
  problem.is_strict = true;
  const kt_space *strict;
  assert_ok(kt_space_create(*state, &problem, &strict));
  assert_int_equal(position_of_template(strict), -1);
  assert_false(strict->is_restricted); /* so its records keep their key */
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(products_of_awkward_sizes_are_right),
      cmocka_unit_test(convolutions_are_right_in_each_layout),
      cmocka_unit_test(scales_of_rows_columns_and_terms_cost_no_accuracy),
      cmocka_unit_test(long_sums_of_like_signed_terms_are_accurate),
      cmocka_unit_test(infinities_and_nans_reach_only_their_own_outputs),
      cmocka_unit_test(a_filter_bank_keeps_its_small_outputs),
      cmocka_unit_test(whole_numbers_give_exact_sums),
      cmocka_unit_test(it_is_no_default_and_is_never_strict)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
