/* Maps that rearrange: seeded random concatenations, paddings and shuffles in every layout, against
 * plain loops; and that they are built without selections and gathers. */
#include <stdlib.h>

#include "ir/lanes.h"
#include "tests/support/rig.h"

enum { RANK = 4, MOST_PARTS = 12 };
static const kt_layout layouts[] = {KT_PLAIN, KT_CHANNELS_LAST, 8, 16};

typedef struct joint {
  int axis, parts, ends[MOST_PARTS];
  int dims[RANK]; /* of the parts together */
  int margin;     /* of -1s around the last two axes */
} joint;

static joint random_joint(kt_random *random) {
  joint j = {.axis = kt_random_below(random, 2) ? 1 : kt_random_below(random, RANK),
             .parts = 1 + kt_random_below(random, MOST_PARTS),
             .dims = {1 + kt_random_below(random, 2), ANY(random, 3, 16, 32, 40),
                      1 + kt_random_below(random, 6), 1 + kt_random_below(random, 19)},
             .margin = kt_random_below(random, 3) ? 0 : 1 + kt_random_below(random, 2)};
  int unit = j.axis == 1 && kt_random_below(random, 2) ? 16 : 0;
  for (int i = 0, end = 0; i < j.parts; i++) {
    end += unit ? unit * (1 + kt_random_below(random, 3)) : ANY(random, 1, 2, 3, 8, 16, 21, 32);
    j.ends[i] = j.dims[j.axis] = end;
  }
  return j;
}

static int start_of(const joint *j, int part) {
  return part ? j->ends[part - 1] : 0;
}

static const char *text_of(kt_arena *arena, const joint *j) {
  const char *operands = "", *choice = "";
  for (int part = j->parts - 1; part >= 0; part--) {
    int dims[RANK], shifts[RANK] = {0, 0, j->margin, j->margin};
    for (int i = 0; i < RANK; i++) dims[i] = j->dims[i];
    dims[j->axis] = j->ends[part] - start_of(j, part);
    int bound = j->ends[part] + shifts[j->axis];
    shifts[j->axis] += start_of(j, part);
    operands = kt_format(arena, "%c:f32[%d,%d,%d,%d];%s", 'A' + part, dims[0], dims[1], dims[2],
                         dims[3], operands);
    const char *load = kt_format(arena, "%c[i-%d,j-%d,k-%d,l-%d]", 'A' + part, shifts[0], shifts[1],
                                 shifts[2], shifts[3]);
    choice = *choice ? kt_format(arena, "select(%c<%d,%s,%s)", 'i' + j->axis, bound, load, choice)
                     : load;
  }
  return kt_format(
      arena, "%sY:f32[i:%d,j:%d,k:%d,l:%d]=select(inside(k-%d,%d)&inside(l-%d,%d),%s*2.0,-1.0)",
      operands, j->dims[0], j->dims[1], j->dims[2] + 2 * j->margin, j->dims[3] + 2 * j->margin,
      j->margin, j->dims[2], j->margin, j->dims[3], choice);
}

static float element_at(const joint *j, const kt_tensor *tensors, int64_t position) {
  const kt_shape *shape = &tensors[j->parts].shape;
  int64_t at[RANK], offset = 0;
  for (int i = RANK - 1; i >= 0; position /= shape->dims[i--]) {
    at[i] = position % shape->dims[i] - (i < 2 ? 0 : j->margin);
    if (at[i] < 0 || at[i] >= j->dims[i]) return -1;
  }
  int part = 0;
  while (at[j->axis] >= j->ends[part]) part++;
  at[j->axis] -= start_of(j, part);
  for (int i = 0; i < RANK; i++) offset = offset * tensors[part].shape.dims[i] + at[i];
  return 2 * ((const float *)tensors[part].data)[offset];
}

/* `tensors` end with the right output. */
static void compare(kt_rig *rig, const kt_space *space, const kt_tensor *tensors) {
  const kt_problem *problem = &space->nest->problem;
  int last = problem->workload->operand_count;
  const float *expected = kt_arranged(rig->arena, &tensors[last], problem->layouts[last]);
  kt_schedule schedule = kt_default_schedule(space);
  const float *actual = kt_rig_output(rig, space, &schedule, tensors);
  for (int i = 0; i < kt_shape_elements(&tensors[last].shape); i++) {
    if (actual[i] == expected[i]) continue;
    fail_msg("element %d is %g, not %g, in %s, layout %d", i, actual[i], expected[i],
             problem->workload->text, problem->layouts[last]);
  }
}

static void check_joint(kt_rig *rig, kt_layout layout, kt_random *random) {
  joint j = random_joint(random);
  const kt_space *space = kt_rig_space(rig, text_of(rig->arena, &j), layout);
  kt_tensor *tensors = kt_random_tensors(rig->arena, space->nest->problem.workload, random);
  for (int64_t i = 0; i < kt_shape_elements(&tensors[j.parts].shape); i++) {
    ((float *)tensors[j.parts].data)[i] = element_at(&j, tensors, i);
  }
  compare(rig, space, tensors);
}

/* Along the channels or the pixels, element x comes from first + x / d * step + x % d * leap. */
static void check_shuffle(kt_rig *rig, kt_layout layout, kt_random *random) {
  int axis = 1 + kt_random_below(random, 2), d = 1 + kt_random_below(random, 4);
  int count = ANY(random, 1, 3, 8, 12, 29), step = ANY(random, -2, -1, 1, 1, 1, 2, 3, 5);
  int reach = abs(step) * (count - 1), first = step < 0 ? reach : 0;
  int leap = kt_random_below(random, 3) ? reach + 1 : 0;
  int from[] = {2, 16, 16}, to[] = {2, 16, 16};
  from[axis] = reach + 1 + (d - 1) * leap, to[axis] = count * d;
  const char *index = kt_format(rig->arena, "%d+%c/%d*(%d)+%c%%%d*%d", first, 'i' + axis, d, step,
                                'i' + axis, d, leap);
  const char *text =
      kt_format(rig->arena, "A:f32[2,%d,%d];Y:f32[i:2,j:%d,k:%d]=A[i,%s,%s]", from[1], from[2],
                to[1], to[2], axis == 1 ? index : "j", axis == 2 ? index : "k");
  const kt_space *space = kt_rig_space(rig, text, layout);
  kt_tensor *tensors = kt_random_tensors(rig->arena, space->nest->problem.workload, random);
  for (int i = 0; i < 2 * to[1] * to[2]; i++) {
    int at[] = {i / to[2] / to[1], i / to[2] % to[1], i % to[2]};
    at[axis] = first + at[axis] / d * step + at[axis] % d * leap;
    ((float *)tensors[1].data)[i] =
        ((const float *)tensors[0].data)[(at[0] * from[1] + at[1]) * from[2] + at[2]];
  }
  compare(rig, space, tensors);
}

static void sample(kt_arena *arena, void check(kt_rig *, kt_layout, kt_random *)) {
  kt_rig *device = kt_rig_open(arena);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int i = 0; i < KT_COUNT(layouts) * (int)kt_test_setting("KT_TEST_CASES", 16); i++) {
    kt_rig rig = *device;
    rig.arena = kt_arena_child(arena), rig.threads = 1 + i % 3;
    check(&rig, layouts[i % KT_COUNT(layouts)], &random);
    kt_arena_destroy(rig.arena);
  }
}

static void joints_are_right(void **state) {
  sample(*state, check_joint);
}

static void shuffles_are_right(void **state) {
  sample(*state, check_shuffle);
}

/* The most reads of any store in the block. */
static int most_reads(kt_arena *arena, kt_block block) {
  int64_t most = 0;
  for (const kt_statement *s = block.first; s; s = s->next) {
    if (s->kind == KT_STORE) most = kt_greater(most, kt_reads_of(arena, s->value).count);
    most =
        kt_greater(most, kt_greater(most_reads(arena, s->body), most_reads(arena, s->otherwise)));
  }
  return (int)most;
}

static void a_piece_reads_one_part(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.device.backend != KT_CPU) skip();
  joint j = {.axis = 1, .parts = MOST_PARTS, .dims = {1, 32 * MOST_PARTS, 14, 14}};
  for (int i = 0; i < MOST_PARTS; i++) j.ends[i] = 32 * (i + 1);
  for (int i = 0; i < KT_COUNT(layouts); i++) {
    const kt_space *space = kt_rig_space(rig, text_of(rig->arena, &j), layouts[i]);
    kt_schedule schedule = kt_default_schedule(space);
    const kt_routine *routine;
    assert_ok(kt_lower(rig->arena, space, &schedule, &routine));
    assert_int_equal(most_reads(rig->arena, routine->kernels.items[0]->body), 1);
  }
}

static void a_channel_shuffle_loads_two_runs_within_its_lanes(void **state) {
  kt_pool *pool = kt_pool_create(*state);
  const kt_expr *lane = kt_make(pool, &(kt_expr){.op = KT_LANE, .type = KT_INT64, .most = 7});
  const kt_expr *row = kt_variable(pool, 0, 0, 99);
  const kt_expr *index = kt_step(pool, kt_remainder(pool, lane, 2), 58, kt_quotient(pool, lane, 2));
  kt_lane_runs runs;
  assert_true(kt_find_lane_runs(pool, kt_add(pool, row, index), 8, &runs));
  assert_ptr_equal(runs.first, row);
  assert_int_equal(runs.count, 2);
  assert_int_equal(runs.starts[0], 0);
  assert_int_equal(runs.starts[1] + runs.length - 1, 61);
  assert_false(kt_find_lane_runs(pool, kt_scale(pool, lane, 8), 8, &runs));
  assert_false(kt_find_lane_runs(pool, kt_quotient(pool, kt_add(pool, row, lane), 2), 8, &runs));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(joints_are_right),
      cmocka_unit_test(shuffles_are_right),
      cmocka_unit_test(a_piece_reads_one_part),
      cmocka_unit_test(a_channel_shuffle_loads_two_runs_within_its_lanes),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
