/* The default schedules on tensor cores against plain ones, on the device and on random data. With
 * $KT_TEST_LARGE they have the sizes of real layers, which only a GPU gets through. */
#include <math.h>
#include <string.h>

#include "schedules/gpu/warps/instructions.h"
#include "tests/support/rig.h"

typedef struct sizes {
  int rows, columns, depth; /* a convolution's image has about `rows` pixels */
} sizes;

static const sizes small[] = {{72, 56, 96}};
static const sizes large[] = {{384, 768, 3072}, {49, 512, 512}, {3136, 64, 64}, {2047, 1000, 1001}};

static const char *product(kt_arena *arena, sizes s, const char *left, const char *right,
                           const char *sum) {
  return kt_format(arena, "A:%s[%d,%d]; B:%s[%d,%d]; C:%s[i:%d,j:%d]=sum[r:%d] A[i,r]*B[r,j]", left,
                   s.rows, s.depth, right, s.depth, s.columns, sum, s.rows, s.columns, s.depth);
}

static const char *convolution(kt_arena *arena, sizes s, const char *input, const char *weight,
                               const char *sum) {
  int side = (int)sqrt(s.rows), channels = (int)kt_lesser(s.depth / 3, 512) / 16 * 16;
  return kt_format(
      arena,
      "A:%s[1,%d,%d,%d]; B:const %s[%d,%d,3,3]; C:%s[i:1,j:%d,k:%d,l:%d]=sum[r:%d,s:3,t:3] "
      "A[0,r,k+s-1,l+t-1]*B[j,r,s,t] if inside(k+s-1,%d)&inside(l+t-1,%d)",
      input, channels, side, side, weight, s.columns, channels, sum, s.columns, side, side,
      channels, side, side);
}

static kt_schedule default_of(const kt_space *space, const char *template) {
  kt_space narrowed = *space;
  while (strcmp(narrowed.variants.items[0]->name, template) != 0) narrowed.variants.items++;
  narrowed.variants.count = 1;
  return kt_default_schedule(&narrowed);
}

static void compare(kt_rig *rig, const char *text, kt_layout layout, double tolerance) {
  const kt_space *space = kt_rig_space(rig, text, layout);
  const kt_workload *workload = space->nest->problem.workload;
  const kt_tensor *output = kt_workload_output(workload),
                  *tensors = kt_random_tensors(rig->arena, workload, &(kt_random){.state = 1});
  kt_schedule fast = default_of(space, "warp_contraction"), plain = default_of(space, "direct");
  const char *schedule = kt_schedule_text(rig->arena, &fast);
  assert_non_null(strstr(schedule, "instruction=mma_"));
  const void *actual = kt_rig_output(rig, space, &fast, tensors),
             *expected = kt_rig_output(rig, space, &plain, tensors);
  double allowed = tolerance * sqrt((double)kt_shape_elements(&output->reduction));
  for (int64_t i = 0; i < kt_shape_elements(&output->shape); i++) {
    double a = kt_element_as_double(output->dtype, actual, i),
           b = kt_element_as_double(output->dtype, expected, i);
    if (!(fabs(a - b) <= allowed))
      fail_msg("element %lld is %g, not %g, in %s with %s", (long long)i, a, b, text, schedule);
  }
}

static void defaults_agree_with_plain_schedules(void **state) {
  const kt_rig *device = kt_rig_open(*state);
  if (device->target.capability < 75) skip();
  bool is_large = kt_test_setting("KT_TEST_LARGE", 0);
  for (int i = 0; i < (is_large ? KT_COUNT(large) : KT_COUNT(small)); i++) {
    kt_arena *arena = kt_arena_child(*state);
    kt_rig *rig = kt_duplicate(arena, device, sizeof *rig);
    rig->arena = arena;
    sizes s = is_large ? large[i] : small[i];
    compare(rig, product(arena, s, "f16", "const f16", "f32"), KT_PLAIN, 1e-5);
    compare(rig, product(arena, s, "f16", "f16", "f32"), KT_PLAIN, 1e-5);
    compare(rig, product(arena, s, "u8", "const i8", "i32"), KT_PLAIN, 0);
    compare(rig, convolution(arena, s, "f16", "f16", "f32"), KT_CHANNELS_LAST, 1e-5);
    compare(rig, convolution(arena, s, "i8", "i8", "i32"), KT_CHANNELS_LAST, 0);
    rig->target.allows_tf32 = rig->target.capability >= 80;
    if (rig->target.allows_tf32)
      compare(rig, product(arena, s, "f32", "const f32", "f32"), KT_PLAIN, 1e-3);
    kt_arena_destroy(arena);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(defaults_agree_with_plain_schedules)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
