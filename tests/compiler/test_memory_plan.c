/* The memory planner, against a map of which bytes are in use. */
#include "compiler/plan/centring.h"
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

static void centred_buffers_are_apart_or_share_their_middle(void **state) {
  enum { ALIGNMENT = 64 };
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    kt_random random = {.state = seed};
    kt_buffer_list all = {0};
    for (int call = 0; all.count < STEPS / 4; call += kt_random_below(&random, 2)) {
      KT_PUSH(*state, all,
              (kt_planned_buffer){.bytes = 1 + (size_t)kt_random_below(&random, 5000),
                                  .first_call = call,
                                  .last_call = call + kt_random_below(&random, 4)});
    }
    size_t size = 0;
    assert_true(kt_centre_buffers(*state, all, ALIGNMENT, &size));
    for (const kt_planned_buffer *a = all.items; a < all.items + all.count; a++) {
      assert_true(a->offset % ALIGNMENT == 0 && a->offset + a->bytes <= size);
      for (const kt_planned_buffer *b = all.items; b < a; b++) {
        if (a->offset >= b->offset + b->bytes || b->offset >= a->offset + a->bytes) continue;
        assert_true(b->last_call < a->first_call);
        assert_in_range(a->offset + a->bytes / 2 + ALIGNMENT - b->offset - b->bytes / 2, 0,
                        2 * ALIGNMENT);
      }
    }
  }
}

static void buffers_are_not_centred_at_much_cost_in_memory(void **state) {
  const size_t bytes = 16 << 20;
  kt_planned_buffer buffers[] = {{2 * bytes, 0, 1, 1}, {bytes, 0, 2, 2}, {bytes, bytes, 2, 2}};
  size_t size = 2 * bytes;
  assert_false(
      kt_centre_buffers(*state, (kt_buffer_list){.items = buffers, .count = 3}, 64, &size));
  assert_int_equal(size, 2 * bytes);
  assert_int_equal(buffers[2].offset, bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(buffers_are_aligned_apart_and_as_low_as_they_can_be),
      cmocka_unit_test(a_chain_of_layers_of_any_length_needs_two_buffers),
      cmocka_unit_test(centred_buffers_are_apart_or_share_their_middle),
      cmocka_unit_test(buffers_are_not_centred_at_much_cost_in_memory),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
