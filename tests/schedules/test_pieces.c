/* Maps that choose by position: seeded random concatenations and paddings in every layout, against
 * plain loops; and that a piece reads its own part alone. */
#include "tests/support/rig.h"

enum { RANK = 4, MOST_PARTS = 12 };

typedef struct joint {
  int axis, parts, ends[MOST_PARTS];
  int dims[RANK]; /* of the parts together */
  int margin;     /* of -1s around the last two axes */
} joint;

static int pick(kt_random *random, int count, const int *values) {
  return values[kt_random_below(random, count)];
}

static joint random_joint(kt_random *random) {
  static const int sizes[] = {1, 2, 3, 8, 16, 21, 32}, channels[] = {3, 16, 32, 40};
  joint j = {kt_random_below(random, 2) ? 1 : kt_random_below(random, RANK),
             1 + kt_random_below(random, MOST_PARTS),
             .dims = {1 + kt_random_below(random, 2), pick(random, KT_COUNT(channels), channels),
                      1 + kt_random_below(random, 6), 1 + kt_random_below(random, 19)},
             .margin = kt_random_below(random, 3) ? 0 : 1 + kt_random_below(random, 2)};
  int unit = j.axis == 1 && kt_random_below(random, 2) ? 16 : 0;
  for (int i = 0, end = 0; i < j.parts; i++) {
    end += unit ? unit * (1 + kt_random_below(random, 3)) : pick(random, KT_COUNT(sizes), sizes);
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

static void check(kt_rig *rig, const joint *j, kt_layout layout, kt_random *random) {
  const kt_space *space = kt_rig_space(rig, text_of(rig->arena, j), layout);
  const kt_problem *problem = &space->nest->problem;
  assert_int_equal(problem->workload->operand_count, j->parts);
  kt_tensor *tensors = kt_random_tensors(rig->arena, problem->workload, random);
  int64_t elements = kt_shape_elements(&tensors[j->parts].shape);
  for (int64_t i = 0; i < elements; i++) {
    ((float *)tensors[j->parts].data)[i] = element_at(j, tensors, i);
  }
  const float *expected = kt_arranged(rig->arena, &tensors[j->parts], problem->layouts[j->parts]);
  kt_schedule schedule = kt_default_schedule(space);
  const float *actual = kt_rig_output(rig, space, &schedule, tensors);
  for (int i = 0; i < elements; i++) {
    if (actual[i] == expected[i]) continue;
    fail_msg("element %d is %g, not %g, in %s, layout %d", i, actual[i], expected[i],
             problem->workload->text, layout);
  }
}

static void joints_are_right(void **state) {
  static const int layouts[] = {KT_PLAIN, KT_CHANNELS_LAST, 8, 16};
  kt_rig *device = kt_rig_open(*state);
  kt_random random = {kt_test_setting("KT_TEST_SEED", 1)};
  for (int i = 0; i < 3 * (int)kt_test_setting("KT_TEST_CASES", 16); i++) {
    kt_rig rig = *device;
    rig.arena = kt_arena_child(device->arena), rig.threads = 1 + i % 3;
    joint j = random_joint(&random);
    check(&rig, &j, pick(&random, KT_COUNT(layouts), layouts), &random);
    kt_arena_destroy(rig.arena);
  }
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
  joint j = {1, MOST_PARTS, .dims = {1, 32 * MOST_PARTS, 14, 14}};
  for (int i = 0; i < MOST_PARTS; i++) j.ends[i] = 32 * (i + 1);
  static const kt_layout layouts[] = {KT_PLAIN, KT_CHANNELS_LAST, 8, 16};
  for (int i = 0; i < KT_COUNT(layouts); i++) {
    const kt_space *space = kt_rig_space(rig, text_of(rig->arena, &j), layouts[i]);
    kt_schedule schedule = kt_default_schedule(space);
    const kt_routine *routine;
    assert_ok(kt_lower(rig->arena, space, &schedule, &routine));
    assert_int_equal(most_reads(rig->arena, routine->kernels.items[0]->body), 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(joints_are_right),
      cmocka_unit_test(a_piece_reads_one_part),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
