/* Seeded 8-bit layers under random schedules and every instruction that the target has, against
 * plain loops that share nothing with the compiler. The results must be equal. */
#include <math.h>
#include <string.h>

#include "schedules/cpu/tiling.h"
#include "tests/support/rig.h"

typedef enum kind { DENSE, POINTWISE, DEPTHWISE, GROUPED, MAXIMUM, KINDS } kind;

/* The operands, in the order in which a workload uses them. */
enum { ZERO_POINT = 2, BIAS, SCALE };

typedef struct layer {
  kind kind;
  kt_dtype input, weight, output;
  bool is_constant;
  int groups, channels, columns; /* the last two within a group */
  int size, out, taps, stride, padding;
} layer;

static layer random_layer(kt_random *random, kind wanted) {
  for (;;) {
    layer l = {.kind = wanted,
               .input = ANY(random, KT_UINT8, KT_UINT8, KT_INT8),
               .weight = ANY(random, KT_INT8, KT_INT8, KT_INT8, KT_INT8, KT_UINT8, KT_INT16),
               .output = ANY(random, KT_UINT8, KT_INT8, KT_INT32),
               .is_constant = ANY(random, 0, 1, 1, 1),
               .groups = wanted == GROUPED ? ANY(random, 2, 3) : 1,
               .channels = ANY(random, 3, 4, 6, 16, 24, 32, 37, 64, 200),
               .columns = ANY(random, 1, 7, 16, 17, 24, 48, 64, 101),
               .taps = wanted == POINTWISE ? 1 : ANY(random, 2, 3, 3, 4, 5),
               .stride = ANY(random, 1, 1, 2)};
    if (wanted == DEPTHWISE || wanted == MAXIMUM) l.groups = l.columns, l.channels = l.columns = 1;
    if (wanted == MAXIMUM) l.output = l.input;
    l.padding = kt_random_below(random, l.taps);
    l.size = (int)kt_greater(l.taps, ANY(random, 1, 5, 7, 13, 19));
    l.out = (l.size + 2 * l.padding - l.taps) / l.stride + 1;
    if ((double)l.groups * l.channels * l.columns * l.out * l.out * l.taps * l.taps < 2e6) return l;
  }
}

static bool requantizes(const layer *l) {
  return l->kind != MAXIMUM && l->output != KT_INT32;
}

static const char *text_of(kt_arena *arena, const layer *l) {
  const kt_dtype_traits *output = kt_traits_of(l->output);
  int columns = l->groups * l->columns;
  const char *y = kt_format(arena, "%d*k+s-%d", l->stride, l->padding);
  const char *x = kt_format(arena, "%d*l+t-%d", l->stride, l->padding);
  const char *shape = kt_format(arena, "[i:1,j:%d,k:%d,l:%d]", columns, l->out, l->out);
  kt_text text = {.arena = arena};
  kt_append(&text, "X:%s[1,%d,%d,%d]; W:%s %s[%d,%d,%d,%d];", kt_traits_of(l->input)->short_name,
            l->groups * l->channels, l->size, l->size, l->is_constant ? "const" : "",
            kt_traits_of(l->weight)->short_name, columns, l->channels, l->taps, l->taps);
  kt_append(&text, "B:const i32[%d]; M:const f32[%d]; Z:const %s[1];", columns, columns,
            output->short_name);
  kt_append(&text,
            "S:%s%s=%s[r:%d,s:%d,t:%d] X[i,j/%d*%d+r,%s,%s]%s if inside(%s,%d)&inside(%s,%d)",
            l->kind == MAXIMUM ? output->short_name : "i32", shape,
            l->kind == MAXIMUM ? "greatest" : "sum", l->channels, l->taps, l->taps, l->columns,
            l->channels, y, x, l->kind == MAXIMUM ? "" : "*W[j,r,s,t]", y, l->size, x, l->size);
  if (requantizes(l)) {
    kt_append(&text, "; Y:%s%s=min(max(round16(float(wrap32(S[i,j,k,l]+B[j]))*M[j])+Z[0],%d),%d)",
              output->short_name, shape, (int)output->least, (int)output->most);
  }
  return text.data;
}

static int64_t element(const kt_tensor *tensor, int64_t at) {
  return kt_integer_element(tensor->dtype, tensor->data, at);
}

static int64_t total_at(const layer *l, const kt_tensor *operands, int column, int pixel) {
  int64_t total = l->kind == MAXIMUM ? kt_traits_of(l->input)->least : 0;
  int taps = l->taps * l->taps;
  for (int step = 0; step < l->channels * taps; step++) {
    int channel = column / l->columns * l->channels + step / taps;
    int y = pixel / l->out * l->stride + step % taps / l->taps - l->padding;
    int x = pixel % l->out * l->stride + step % l->taps - l->padding;
    if (y < 0 || y >= l->size || x < 0 || x >= l->size) continue;
    int64_t value = element(&operands[0], (channel * l->size + y) * l->size + x);
    total = l->kind == MAXIMUM
                ? kt_greater(total, value)
                : total + value * element(&operands[1], column * l->channels * taps + step);
  }
  return total;
}

static void compute_layer(const layer *l, const kt_tensor *operands, const kt_tensor *output) {
  const kt_dtype_traits *limits = kt_traits_of(l->output);
  for (int at = 0; at < kt_shape_elements(&output->shape); at++) {
    int column = at / (l->out * l->out);
    int64_t value = total_at(l, operands, column, at % (l->out * l->out));
    if (requantizes(l)) {
      float scaled = (float)(int32_t)(value + element(&operands[BIAS], column)) *
                     ((const float *)operands[SCALE].data)[column];
      double rounded = nearbyintf(scaled) + (double)element(&operands[ZERO_POINT], 0);
      value = (int64_t)fmin(fmax(rounded, (double)limits->least), (double)limits->most);
    }
    kt_set_integer_element(l->output, (void *)output->data, at, value);
  }
}

/* Half of the layers have nothing but the extremes, on which a saturating instruction fails. Scales
 * are mostly powers of two, which make ties; a few overflow, or make a NaN. */
static void fill_operands(const layer *l, kt_tensor *operands, kt_random *random) {
  for (int i = 0; i < 2 && l->kind != MAXIMUM && l->size % 4 == 1; i++) {
    const kt_dtype_traits *traits = kt_traits_of(operands[i].dtype);
    for (int at = 0; at < kt_shape_elements(&operands[i].shape); at++) {
      kt_set_integer_element(operands[i].dtype, (void *)operands[i].data, at,
                             kt_random_below(random, 3) ? traits->most : traits->least);
    }
  }
  for (int j = 0; requantizes(l) && j < l->groups * l->columns; j++) {
    const float odd[] = {1e30F, -1e30F, NAN, 0.5F, 0.00123F};
    int choice = kt_random_below(random, 16);
    ((int32_t *)operands[BIAS].data)[j] = kt_random_below(random, 20001) - 10000;
    ((float *)operands[SCALE].data)[j] = choice < KT_COUNT(odd) ? odd[choice] : ldexpf(1, -choice);
  }
}

static void compare(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                    const kt_tensor *tensors) {
  const kt_problem *problem = &space->nest->problem;
  const kt_tensor *output = &tensors[problem->workload->count - 1];
  const void *expected = kt_arranged(rig->arena, output, problem->layouts[space->nest->output]);
  const void *actual = kt_rig_output(rig, space, schedule, tensors);
  for (int i = 0; i < kt_shape_elements(&output->shape); i++) {
    int got = (int)kt_integer_element(output->dtype, actual, i),
        wanted = (int)kt_integer_element(output->dtype, expected, i);
    if (got == wanted) continue;
    fail_msg("element %d is %d, not %d, in %s with %s, %d threads, layout %d", i, got, wanted,
             problem->workload->text, kt_schedule_text(rig->arena, schedule), problem->threads,
             problem->layouts[0]);
  }
}

static void check_layer(const kt_rig *device, const layer *l, kt_layout layout, bool checks_default,
                        kt_random *random) {
  kt_rig rig = *device;
  rig.arena = kt_arena_child(device->arena), rig.threads = ANY(random, 1, 1, 2, 3);
  const kt_space *space = kt_rig_space(&rig, text_of(rig.arena, l), layout);
  const kt_workload *workload = space->nest->problem.workload;
  kt_tensor *tensors = kt_random_tensors(rig.arena, workload, random);
  fill_operands(l, tensors, random);
  compute_layer(l, tensors, &tensors[workload->count - 1]);
  for (int variant = 0; variant < space->variants.count; variant++) {
    kt_schedule schedule = variant == 0 && checks_default
                               ? kt_default_schedule(space)
                               : kt_random_of_variant(space, variant, random);
    if (kt_random_below(random, 2) && schedule.variant->template->knobs == kt_tiling_knobs) {
      kt_set_knob(&schedule, KT_KNOB_INSTRUCTION, kt_random_below(random, KT_INSTRUCTION_COUNT));
    }
    compare(&rig, space, &schedule, tensors);
  }
  kt_arena_destroy(rig.arena);
}

static void layers_are_exact(void **state) {
  kt_rig *device = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int i = 0; i < KINDS * (int)kt_test_setting("KT_TEST_CASES", 12); i++) {
    layer l = random_layer(&random, (kind)(i % KINDS));
    check_layer(device, &l, ANY(&random, KT_PLAIN, KT_CHANNELS_LAST, KT_CHANNELS_LAST, 8, 16),
                i % 4 == 0, &random);
  }
}

/* The kind of layer that most templates serve, Winograd's among them. */
static void dense_3x3_layers_are_exact(void **state) {
  kt_rig *device = kt_rig_open(*state);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  for (int left = (int)kt_test_setting("KT_TEST_CASES", 6); left > 0;) {
    layer l = random_layer(&random, DENSE);
    if (l.taps != 3 || l.stride != 1 || l.channels % 8 || !l.is_constant || l.weight != KT_INT8)
      continue;
    check_layer(device, &l, ANY(&random, KT_CHANNELS_LAST, KT_CHANNELS_LAST, 8), false, &random);
    left--;
  }
}

/* 255 x 127 and 255 x -128 over 4,096 terms, with each instruction and template that serves. */
static void long_sums_do_not_saturate(void **state) {
  enum { DEPTH = 4096, COLUMNS = 18 };
  kt_rig *rig = kt_rig_open(*state);
  const kt_space *space = kt_rig_space(
      rig, "A:u8[8,4096]; B:const i8[4096,18]; C:i32[i:8,j:18]=sum[r:4096] A[i,r]*B[r,j]",
      KT_PLAIN);
  kt_tensor *tensors =
      kt_random_tensors(rig->arena, space->nest->problem.workload, &(kt_random){0});
  memset((void *)tensors[0].data, 255, (size_t)8 * DEPTH);
  for (int i = 0; i < DEPTH * COLUMNS; i++)
    ((int8_t *)tensors[1].data)[i] = i % 2 ? INT8_MIN : INT8_MAX;
  for (int i = 0; i < 8 * COLUMNS; i++)
    ((int32_t *)tensors[2].data)[i] = 255 * DEPTH * (i % 2 ? INT8_MIN : INT8_MAX);
  int tried = 0;
  for (int row = 0; row < KT_INSTRUCTION_COUNT; row++) {
    kt_schedule schedule = kt_default_schedule(space);
    if (!kt_set_knob(&schedule, KT_KNOB_ROWS, 2) ||
        !kt_set_knob(&schedule, KT_KNOB_INSTRUCTION, row))
      continue;
    if (schedule.values[KT_KNOB_INSTRUCTION] != row) continue;
    compare(rig, space, &schedule, tensors);
    tried++;
  }
  for (int variant = 0; variant < space->variants.count; variant++) {
    kt_schedule schedule = kt_random_of_variant(space, variant, &(kt_random){0});
    compare(rig, space, &schedule, tensors);
  }
  assert_true(tried >= (kt_target_has(&rig->target, KT_CPU_SSE2) ? 2 : 1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(layers_are_exact),
      cmocka_unit_test(dense_3x3_layers_are_exact),
      cmocka_unit_test(long_sums_do_not_saturate),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
