/* Long sums of like-signed terms are within 1e-5 of the exact ones, under sampled schedules of
 * every template. $KT_TEST_TERMS bounds the terms of a whole workload, for devices that are
 * emulated. */
#include <math.h>
#include <string.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"

/* Equal terms all round the same way. After one large term, those just under half its last place
 * are lost whole, which is the worst case. */
typedef enum pattern { EQUAL, LARGE_FIRST, INFINITE_FIRST, PATTERNS } pattern;

typedef struct family {
  const char *text; /* each # is the length of its long axis */
  kt_layout layout;
} family;

/* The first operand has the pattern along its long axis, and any other is all ones. */
static const family families[] = {
    {"A:f32[1,#]; B:f32[i:1]=sum[r:#] A[0,r]", KT_PLAIN},
    {"A:f32[1,20,#,3]; B:f32[i:1,j:20]=sum[r:#,s:3] A[0,j,r,s]", KT_CHANNELS_LAST},
    {"A:f32[2,#,37]; B:f32[i:2]=sum[r:#,s:35] A[i,r,s]", KT_PLAIN},
    {"A:f32[4,#]; B:const f32[#,16]; C:f32[i:4,j:16]=sum[r:#] A[i,r]*B[r,j]", KT_PLAIN},
    {"A:f32[3,#]; B:f32[#,9]; C:f32[i:3,j:9]=sum[r:#] A[i,r]*B[r,j]", KT_PLAIN},
    {"A:f32[1,#,2,3]; B:const f32[5,#,3,2]; C:f32[i:1,j:5,k:2,l:3]=sum[r:#,s:3,t:2]"
     " A[0,r,k+s-1,l+t]*B[j,r,s,t] if inside(k+s-1,2)&inside(l+t,3)",
     KT_CHANNELS_LAST},
    {"A:f32[1,4,1,#]; B:const f32[4,#]; C:f32[i:1,j:4,k:1,l:5]=sum[r:#]"
     " A[0,j,0,l+r-2]*B[j,r] if inside(l+r-2,#)",
     KT_CHANNELS_LAST},
};

static const kt_space *space_of(kt_rig *rig, const family *f, int64_t length) {
  kt_text text = {.arena = rig->arena};
  for (const char *c = f->text; *c; c++) {
    kt_append(&text, *c == '#' ? "%d" : "%c", *c == '#' ? (int)length : *c);
  }
  return kt_rig_space(rig, text.data, f->layout);
}

static float term_at(pattern p, int64_t position) {
  if (p == EQUAL) return 0.7F;
  if (position == 0) return p == LARGE_FIRST ? 1 : INFINITY;
  return 0x1.fcp-25F;
}

static const kt_tensor *evaluate(kt_arena *arena, const kt_workload *workload, int64_t length,
                                 pattern p) {
  kt_tensor *tensors = kt_random_tensors(arena, workload, &(kt_random){.state = 1});
  const kt_shape *shape = &tensors[0].shape;
  int64_t stride = 1;
  for (int axis = shape->rank - 1; shape->dims[axis] != length; axis--) stride *= shape->dims[axis];
  for (int i = 0; i < workload->operand_count; i++) {
    float *data = (float *)tensors[i].data;
    for (int64_t at = 0, count = kt_shape_elements(&tensors[i].shape); at < count; at++) {
      data[at] = i ? 1 : term_at(p, at / stride % length);
    }
  }
  const kt_tensor *output = &tensors[workload->count - 1];
  assert_ok(kt_evaluate(arena, tensors, workload->count - 1, 0, kt_shape_elements(&output->shape),
                        (float *)output->data));
  return tensors;
}

static void check_sums(const kt_rig *outer, const kt_space *space, const kt_schedule *schedule,
                       const kt_tensor *tensors) {
  kt_rig rig = *outer;
  rig.arena = kt_arena_child(outer->arena);
  const kt_problem *problem = &space->nest->problem;
  const kt_tensor *output = &tensors[problem->workload->count - 1];
  const float *expected = kt_arranged(rig.arena, output, problem->layouts[space->nest->output]);
  const float *actual = kt_rig_output(&rig, space, schedule, tensors);
  for (int i = 0; i < kt_shape_elements(&output->shape); i++) {
    if (actual[i] == expected[i] || fabs((double)actual[i] / expected[i] - 1) <= 1e-5) continue;
    fail_msg("element %d is %.8g, not %.8g, in %s with %s", i, actual[i], expected[i],
             problem->workload->text, kt_schedule_text(rig.arena, schedule));
  }
  kt_arena_destroy(rig.arena);
}

/* Each template in turn. */
static kt_schedule sample(const kt_space *space, int turn, kt_random *random) {
  const kt_variant *variant = space->variants.items[turn % space->variants.count];
  return kt_random_schedule(
      &(kt_space){.nest = space->nest, .variants = {.items = &variant, .count = 1}}, random);
}

static void long_sums_are_accurate(void **state) {
  kt_rig *device = kt_rig_open(*state);
  bool is_cpu = device->target.device.backend == KT_CPU;
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  int cases = (int)kt_test_setting("KT_TEST_CASES", is_cpu ? 4 : 1);
  double most_terms = (double)kt_test_setting("KT_TEST_TERMS", 1 << 20);
  for (int i = 0; i < cases * KT_COUNT(families); i++) {
    kt_rig rig = *device;
    rig.arena = kt_arena_child(*state);
    const family *f = &families[i % KT_COUNT(families)];
    double unit = space_of(&rig, f, 1000)->nest->problem.workload->flops / 2000;
    int64_t length = ANY(&random, 200, 521, 1024, 4608, 6400, 10007, 65536, 1000000);
    while (length > 400 && unit * (double)length > most_terms) length /= 2;
    const kt_space *space = space_of(&rig, f, length);
    const kt_tensor *tensors = evaluate(rig.arena, space->nest->problem.workload, length,
                                        (pattern)((i + i / KT_COUNT(families)) % PATTERNS));
    for (int turn = 0; turn < (is_cpu ? 3 : 1); turn++) {
      kt_schedule schedule =
          turn == 2 ? kt_default_schedule(space) : sample(space, i + turn, &random);
      check_sums(&rig, space, &schedule, tensors);
    }
    kt_arena_destroy(rig.arena);
  }
}

static void the_longest_sum_is_accurate(void **state) {
  enum { LONGEST = 1 << 24 };
  if (kt_test_setting("KT_TEST_TERMS", LONGEST) < LONGEST) skip();
  kt_rig *rig = kt_rig_open(*state);
  const kt_space *space = space_of(rig, &families[0], LONGEST);
  const kt_tensor *tensors = evaluate(*state, space->nest->problem.workload, LONGEST, EQUAL);
  for (int turn = 0; turn < space->variants.count; turn++) {
    kt_schedule schedule = sample(space, turn, &(kt_random){.state = 1});
    check_sums(rig, space, &schedule, tensors);
  }
}

/* Partial sums then wait in memory, thousands of times. */
static void many_chunks_are_accurate(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.device.backend != KT_CPU) skip();
  const kt_space *space = space_of(rig, &families[3], 80000);
  const char *texts[] = {"contraction lanes=4 rows=2 vectors=2 depth=16",
                         "contraction lanes=4 rows=2 vectors=2 order=inputs depth=2000"};
  for (pattern p = 0; p < PATTERNS; p++) {
    const kt_tensor *tensors = evaluate(*state, space->nest->problem.workload, 80000, p);
    for (int i = 0; i < KT_COUNT(texts); i++) {
      kt_schedule schedule;
      assert_in_range(kt_read_schedule(space, texts[i], 1, &schedule), KT_AS_WRITTEN, KT_LEGALIZED);
      check_sums(rig, space, &schedule, tensors);
    }
  }
}

static void the_threads_partial_sums_are_accurate(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.device.backend != KT_CPU) skip();
  for (pattern p = 0; p < PATTERNS; p++) {
    rig->threads = p == LARGE_FIRST ? 40 : 3;
    const kt_space *space = space_of(rig, &families[1], 10007);
    kt_schedule schedule;
    assert_in_range(kt_read_schedule(space, "partial_sums vectors=2", 1, &schedule), KT_AS_WRITTEN,
                    KT_LEGALIZED);
    check_sums(rig, space, &schedule, evaluate(*state, space->nest->problem.workload, 10007, p));
  }
}

/* Its transforms mix neighbouring pixels, so the bound holds only where those are alike. */
static void winograd_sums_channels_accurately(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.device.backend != KT_CPU) skip();
  const family filter = {.text = "A:f32[1,#,6,6]; B:const f32[8,#,3,3]; C:f32[i:1,j:8,k:6,l:6]="
                                 "sum[r:#,s:3,t:3] A[0,r,k+s-1,l+t-1]*B[j,r,s,t]"
                                 " if inside(k+s-1,6)&inside(l+t-1,6)",
                         .layout = KT_CHANNELS_LAST};
  const int channels[] = {128, 512, 5000, 7000};
  for (int i = 0; i < KT_COUNT(channels); i++) {
    const kt_space *space = space_of(rig, &filter, channels[i]);
    const kt_tensor *tensors = evaluate(*state, space->nest->problem.workload, channels[i], EQUAL);
    for (int size = 2; size <= 6; size++) {
      const char *text = kt_format(*state, "winograd patch_height=%d patch_width=%d", size, size);
      kt_schedule schedule;
      assert_in_range(kt_read_schedule(space, text, 1, &schedule), KT_AS_WRITTEN, KT_LEGALIZED);
      check_sums(rig, space, &schedule, tensors);
      for (int form = 0; form < 2; form++) {
        const char *other = kt_format(*state, "%scompact_%s", form ? "semi" : "", text);
        if (kt_read_schedule(space, other, 1, &schedule) <= KT_LEGALIZED)
          check_sums(rig, space, &schedule, tensors);
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_sums_are_accurate),
      cmocka_unit_test(the_longest_sum_is_accurate),
      cmocka_unit_test(many_chunks_are_accurate),
      cmocka_unit_test(the_threads_partial_sums_are_accurate),
      cmocka_unit_test(winograd_sums_channels_accurately),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
