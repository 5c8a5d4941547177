/* Weights that are large enough to be packed by several threads. */
#include <string.h>

#include "ir/packing.h"
#include "tests/support/check.h"

enum { FILTERS = 203, CHANNELS = 157, TAPS = 9, PANEL = 24, PANELS = 9 };
enum { ELEMENTS = FILTERS * CHANNELS * TAPS };

static const float *random_filters(kt_arena *arena) {
  float *source = KT_NEW(arena, float, ELEMENTS);
  kt_fill_random(&(kt_random){.state = 1}, KT_FLOAT32, ELEMENTS, source);
  return source;
}

static const float *pack(kt_arena *arena, int threads, const kt_packing *packing,
                         const float *source) {
  size_t size = (size_t)kt_packed_elements(packing) * sizeof(float);
  float *packed = memset(kt_allocate(arena, size, 1), 0xff, size);
  kt_tensor weight = {
      .dtype = KT_FLOAT32, .shape = {.rank = 1, .dims = {ELEMENTS}}, .data = source};
  assert_ok(kt_pack(arena, threads, packing, &weight, KT_FLOAT32, packed));
  return packed;
}

static void panels_hold_each_filter_and_then_zeros(void **state) {
  enum { DEPTH = CHANNELS * TAPS };
  const kt_packing packing = {
      .rank = 3,
      .axes = {{PANELS, (int64_t)PANEL * DEPTH, PANEL}, {DEPTH, 1}, {PANEL, DEPTH, 1}},
      .offset = 0,
      .columns = FILTERS};
  const float *source = random_filters(*state);
  for (int threads = 1; threads <= 4; threads++) {
    const float *packed = pack(*state, threads, &packing, source);
    for (int i = 0; i < PANELS * DEPTH * PANEL; i++) {
      int filter = i / (DEPTH * PANEL) * PANEL + i % PANEL, term = i / PANEL % DEPTH;
      assert_true(packed[i] == (filter < FILTERS ? source[filter * DEPTH + term] : 0));
    }
  }
}

static void elements_of_any_size_are_packed(void **state) {
  enum { ROWS = 5, COLUMNS = 7, WIDTH = 4 };
  const kt_packing packing = {
      .rank = 3, .axes = {{2, WIDTH, WIDTH}, {ROWS, COLUMNS}, {WIDTH, 1, 1}}, .columns = COLUMNS};
  for (const kt_dtype_traits *type = kt_dtypes; type->name; type++) {
    size_t size = kt_dtype_size(type->dtype);
    kt_tensor weight = {.dtype = type->dtype,
                        .shape = {.rank = 2, .dims = {ROWS, COLUMNS}},
                        .data = random_filters(*state)};
    char *packed = memset(KT_NEW(*state, int64_t, 2 * ROWS * WIDTH), 0xff, size * 2 * ROWS * WIDTH);
    assert_ok(kt_pack(*state, 1, &packing, &weight, type->dtype, packed));
    for (size_t i = 0; i < (size_t)kt_packed_elements(&packing); i++) {
      size_t column = i / WIDTH / ROWS * WIDTH + i % WIDTH, row = i / WIDTH % ROWS;
      const void *source = (const char *)weight.data + (row * COLUMNS + column) * size;
      assert_memory_equal(packed + i * size, column < COLUMNS ? source : &(int64_t){0}, size);
    }
  }
}

/* Its points are the first axis, which threads cannot share. */
static void a_transform_is_the_same_on_any_number_of_threads(void **state) {
  const kt_packing packing = {
      .rank = 3,
      .axes = {{24}, {CHANNELS, TAPS}, {FILTERS, (int64_t)CHANNELS * TAPS, 1}},
      .columns = FILTERS,
      .filter = {.outputs = {4, 2}, .strides = {3, 1}}};
  assert_true(kt_filter_is_valid(&packing));
  const float *source = random_filters(*state), *alone = pack(*state, 1, &packing, source);
  for (int threads = 2; threads <= 11; threads += 3) {
    assert_memory_equal(pack(*state, threads, &packing, source), alone,
                        (size_t)kt_packed_elements(&packing) * sizeof(float));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(panels_hold_each_filter_and_then_zeros),
      cmocka_unit_test(elements_of_any_size_are_packed),
      cmocka_unit_test(a_transform_is_the_same_on_any_number_of_threads),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
