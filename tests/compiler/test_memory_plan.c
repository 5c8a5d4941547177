/* The memory planner, against a map of which bytes are in use. */
#include "compiler/plan/memory_plan.h"
#include "tests/support/check.h"

enum { SEEDS = 200, STEPS = 200, MOST_LIVE = 24, MOST_UNITS = 16 };

typedef struct buffer {
  size_t offset, bytes;
} buffer;

/* Memory in units of the alignment. Even an empty buffer takes one, so that it has an address. */
typedef struct memory_map {
  size_t alignment;
  bool is_used[STEPS * MOST_UNITS];
} memory_map;

static size_t units_of(const memory_map *map, size_t bytes) {
  return bytes ? (bytes - 1) / map->alignment + 1 : 1;
}

static void mark(memory_map *map, buffer b, bool is_used) {
  for (size_t i = 0; i < units_of(map, b.bytes); i++) {
    bool *unit = &map->is_used[b.offset / map->alignment + i];
    assert_true(*unit != is_used);
    *unit = is_used;
  }
}

static size_t lowest_offset_with_room(const memory_map *map, size_t bytes) {
  size_t start = 0;
  for (size_t unit = 0; unit < start + units_of(map, bytes); unit++) {
    if (map->is_used[unit]) start = unit + 1;
  }
  return start * map->alignment;
}

static void buffers_are_aligned_apart_and_as_low_as_they_can_be(void **state) {
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    kt_random random = {seed};
    memory_map map = {.alignment = seed % 2 ? 64 : 256};
    kt_memory_plan plan = {.arena = *state, .alignment = map.alignment};
    buffer live[MOST_LIVE];
    int count = 0;
    size_t highest_end = 0;
    for (int step = 0; step < STEPS; step++) {
      if (kt_random_below(&random, MOST_LIVE) < count) {
        buffer *freed = &live[kt_random_below(&random, count)];
        kt_plan_free(&plan, freed->offset, freed->bytes);
        mark(&map, *freed, false);
        *freed = live[--count];
        continue;
      }
      /* Whole units, or a byte short of them, or a byte over. */
      int64_t whole = (int64_t)map.alignment * kt_random_below(&random, MOST_UNITS);
      buffer made = {.bytes = (size_t)kt_greater(0, whole + kt_random_below(&random, 3) - 1)};
      made.offset = kt_plan_allocate(&plan, made.bytes);
      assert_int_equal(made.offset % map.alignment, 0);
      assert_int_equal(made.offset, lowest_offset_with_room(&map, made.bytes));
      mark(&map, made, true);
      live[count++] = made;
      size_t end = made.offset + units_of(&map, made.bytes) * map.alignment;
      if (end > highest_end) highest_end = end;
      assert_int_equal(plan.size, highest_end);
    }
  }
}

static void a_chain_of_layers_of_any_length_needs_two_buffers(void **state) {
  const size_t bytes = (size_t)3 << 30;
  kt_memory_plan plan = {.arena = *state, .alignment = 64};
  size_t input = kt_plan_allocate(&plan, bytes);
  for (int layer = 0; layer < 100; layer++) {
    size_t output = kt_plan_allocate(&plan, bytes);
    kt_plan_free(&plan, input, bytes);
    input = output;
  }
  assert_int_equal(plan.size, 2 * bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(buffers_are_aligned_apart_and_as_low_as_they_can_be),
      cmocka_unit_test(a_chain_of_layers_of_any_length_needs_two_buffers),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
