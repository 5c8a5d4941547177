/* Seeded random layers under random legal schedules, against loops in double precision that share
 * nothing with the compiler. $KT_TEST_CASES and $KT_TEST_SEED choose the samples. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "schedules/cpu/tiling.h"
#include "tests/support/rig.h"

typedef enum kind { DENSE, FILTER, POINTWISE, DEPTHWISE, GROUPED, MAXIMUM, AVERAGE, KINDS } kind;
typedef enum epilogue { NOTHING, RELU, RESIDUAL, SWISH, EPILOGUES } epilogue;

typedef struct layer {
  kind kind;
  epilogue epilogue;
  int images, groups, channels, columns; /* the last two within a group */
  int size[2], out[2], taps[2], stride[2], dilation[2], padding[2];
} layer;

static bool pools(const layer *l) {
  return l->kind >= MAXIMUM;
}

static void choose_window(kt_random *random, layer *l, int side) {
  bool is_free = l->kind != FILTER && l->kind != POINTWISE;
  l->taps[side] = is_free ? ANY(random, 1, 2, 3, 3, 5, 7) : l->kind == FILTER ? 3 : 1;
  l->stride[side] = is_free ? ANY(random, 1, 1, 2, 3) : 1;
  l->dilation[side] = is_free && !pools(l) ? ANY(random, 1, 1, 1, 2) : 1;
  l->padding[side] = kt_random_below(random, l->taps[side]);
  int reach = (l->taps[side] - 1) * l->dilation[side] + 1 - 2 * l->padding[side];
  l->size[side] = (int)kt_greater(reach, ANY(random, 1, 2, 5, 7, 8, 13, 14, 19, 31));
  l->out[side] = (l->size[side] - reach) / l->stride[side] + 1;
}

static layer random_layer(kt_random *random, kind wanted, double most_terms) {
  for (;;) {
    layer l = {.kind = wanted,
               .epilogue = (epilogue)kt_random_below(random, EPILOGUES),
               .images = ANY(random, 1, 1, 1, 2, 3),
               .groups = 1,
               .channels = ANY(random, 1, 3, 8, 16, 18, 24, 32, 37, 48, 72),
               .columns = ANY(random, 1, 7, 16, 18, 24, 32, 40, 64, 72, 101)};
    if (wanted == GROUPED) l.groups = ANY(random, 2, 3, 4);
    if (wanted == DEPTHWISE || pools(&l)) l.groups = l.columns, l.channels = l.columns = 1;
    double terms = (double)l.images * l.groups * l.channels * l.columns;
    for (int side = 0; side < 2; side++) {
      choose_window(random, &l, side);
      terms *= l.out[side] * l.taps[side];
    }
    if (terms <= most_terms) return l;
  }
}

/* Its operands are the input, the filter unless it pools, and then those of the epilogue. */
static const char *text_of(kt_arena *arena, const layer *l) {
  static const char *const endings[] = {"", "max(S[i,j,k,l]+B[j],0.0)",
                                        "S[i,j,k,l]+B[j]+R[i,j,k,l]",
                                        "(S[i,j,k,l]+B[j])/(exp(-(S[i,j,k,l]+B[j]))+1.0)"};
  int columns = l->groups * l->columns;
  const char *y = kt_format(arena, "%d*k+%d*s-%d", l->stride[0], l->dilation[0], l->padding[0]);
  const char *x = kt_format(arena, "%d*l+%d*t-%d", l->stride[1], l->dilation[1], l->padding[1]);
  const char *shape =
      kt_format(arena, "f32[i:%d,j:%d,k:%d,l:%d]", l->images, columns, l->out[0], l->out[1]);
  return kt_format(
      arena,
      "X:f32[%d,%d,%d,%d]; W:const f32[%d,%d,%d,%d]; B:const f32[%d]; R:f32[%d,%d,%d,%d];"
      "S:%s=%s[r:%d,s:%d,t:%d] X[i,j/%d*%d+r,%s,%s]%s if inside(%s,%d)&inside(%s,%d)%s",
      l->images, l->groups * l->channels, l->size[0], l->size[1], columns, l->channels, l->taps[0],
      l->taps[1], columns, l->images, columns, l->out[0], l->out[1], shape,
      l->kind == MAXIMUM ? "greatest" : "sum", l->channels, l->taps[0], l->taps[1], l->columns,
      l->channels, y, x, pools(l) ? "" : "*W[j,r,s,t]", y, l->size[0], x, l->size[1],
      l->epilogue ? kt_format(arena, "; Y:%s=%s", shape, endings[l->epilogue]) : "");
}

static double total_at(const layer *l, const float *input, const float *filter, int image,
                       int column, const int pixel[2]) {
  double total = l->kind == MAXIMUM ? -INFINITY : 0;
  int taps = l->taps[0] * l->taps[1];
  for (int step = 0; step < l->channels * taps; step++) {
    int channel = (image * l->groups + column / l->columns) * l->channels + step / taps;
    int y = pixel[0] * l->stride[0] + step % taps / l->taps[1] * l->dilation[0] - l->padding[0];
    int x = pixel[1] * l->stride[1] + step % l->taps[1] * l->dilation[1] - l->padding[1];
    if (y < 0 || y >= l->size[0] || x < 0 || x >= l->size[1]) continue;
    double value = input[(channel * l->size[0] + y) * l->size[1] + x];
    if (!pools(l)) value *= filter[column * l->channels * taps + step];
    total = l->kind == MAXIMUM ? fmax(total, value) : total + value;
  }
  return total;
}

static void compute_layer(const layer *l, const kt_tensor *operands, float *output) {
  const kt_tensor *rest = operands + (pools(l) ? 1 : 2);
  int columns = l->groups * l->columns, pixels = l->out[0] * l->out[1];
  for (int at = 0; at < l->images * columns * pixels; at++) {
    int column = at / pixels % columns, pixel[] = {at % pixels / l->out[1], at % l->out[1]};
    double value = total_at(l, operands[0].data, pools(l) ? NULL : operands[1].data,
                            at / pixels / columns, column, pixel);
    if (l->epilogue) value += ((const float *)rest[0].data)[column];
    if (l->epilogue == RELU) value = fmax(value, 0);
    if (l->epilogue == RESIDUAL) value += ((const float *)rest[1].data)[at];
    output[at] = (float)(l->epilogue == SWISH ? value / (1 + exp(-value)) : value);
  }
}

/* The error of a sum of products of numbers up to 1 grows as the root of their count. */
static void compare(kt_rig *rig, const kt_space *space, kt_schedule schedule,
                    const kt_tensor *tensors) {
  const kt_problem *problem = &space->nest->problem;
  const kt_tensor *output = &tensors[problem->workload->count - 1];
  const char *text = kt_schedule_text(rig->arena, &schedule);
  kt_schedule read;
  assert_int_equal(kt_read_schedule(space, text, schedule.variant->template->version, &read),
                   KT_AS_WRITTEN);
  double terms = (double)kt_shape_elements(&kt_workload_anchor(problem->workload)->reduction);
  double tolerance = (schedule.variant->template->effort ? 3e-5 : 2e-6) * sqrt(1 + terms);
  const float *expected = kt_arranged(rig->arena, output, problem->layouts[space->nest->output]);
  const float *actual = kt_rig_output(rig, space, &schedule, tensors);
  for (int i = 0; i < kt_shape_elements(&output->shape); i++) {
    if (fabsf(actual[i] - expected[i]) <= tolerance) continue;
    fail_msg("element %d is %.8g, not %.8g, in %s with %s, %d threads, layout %d", i, actual[i],
             expected[i], problem->workload->text, text, problem->threads, problem->layouts[0]);
  }
  for (int i = 0; i < problem->workload->operand_count; i++) {
    if (tensors[i].role == KT_WEIGHT || !kt_can_overwrite(rig->arena, space, &schedule, i))
      continue;
    assert_memory_equal(kt_rig_output_over(rig, space, &schedule, tensors, i), actual,
                        kt_tensor_bytes(output->dtype, &output->shape));
  }
}

static void check_layer(kt_rig *rig, const layer *l, const kt_space *space, kt_schedule schedule,
                        kt_random *random) {
  const kt_workload *workload = space->nest->problem.workload;
  kt_tensor *tensors = kt_random_tensors(rig->arena, workload, random);
  compute_layer(l, tensors, (float *)tensors[workload->count - 1].data);
  compare(rig, space, schedule, tensors);
}

/* False if that template does not apply. */
static bool check_variant(kt_rig *rig, const layer *l, const kt_space *space, const char *name,
                          kt_random *random) {
  for (int i = 0; i < space->variants.count; i++) {
    if (strcmp(space->variants.items[i]->name, name) != 0) continue;
    check_layer(rig, l, space, kt_random_of_variant(space, i, random), random);
    return true;
  }
  return false;
}

typedef struct sampler {
  kt_rig *device;
  kt_random random;
  int cases;
  double most_terms;
} sampler;

static sampler open_sampler(kt_arena *arena) {
  kt_rig *device = kt_rig_open(arena);
  bool is_cpu = device->target.device.backend == KT_CPU;
  return (sampler){.device = device,
                   .random = {.state = kt_test_setting("KT_TEST_SEED", 1)},
                   .cases = (int)kt_test_setting("KT_TEST_CASES", is_cpu ? 16 : 1),
                   .most_terms = is_cpu ? 3e6 : 3e4};
}

static kt_rig *next_rig(sampler *s) {
  kt_arena *arena = kt_arena_child(s->device->arena);
  kt_rig *rig = kt_duplicate(arena, s->device, sizeof *rig);
  rig->arena = arena;
  if (rig->target.device.backend == KT_CPU) rig->threads = ANY(&s->random, 1, 1, 2, 3);
  return rig;
}

/* One in four is the default. */
static kt_schedule any_schedule(const kt_space *space, kt_random *random) {
  return kt_random_below(random, 4) ? kt_random_schedule(space, random)
                                    : kt_default_schedule(space);
}

static void layers_are_right(void **state) {
  sampler s = open_sampler(*state);
  for (int i = 0; i < s.cases * KINDS; i++) {
    kt_rig *rig = next_rig(&s);
    layer l = random_layer(&s.random, (kind)(i % KINDS), s.most_terms);
    kt_layout layout = ANY(&s.random, KT_PLAIN, KT_CHANNELS_LAST, KT_CHANNELS_LAST, 8, 16);
    const kt_space *space = kt_rig_space(rig, text_of(rig->arena, &l), layout);
    check_layer(rig, &l, space, any_schedule(space, &s.random), &s.random);
    kt_arena_destroy(rig->arena);
  }
}

static const kt_variant *any_winograd(const kt_space *space, kt_random *random) {
  const kt_variant *chosen = NULL;
  for (int i = 0, seen = 0; i < space->variants.count; i++) {
    if (strstr(space->variants.items[i]->template->name, "winograd") &&
        kt_random_below(random, ++seen) == 0)
      chosen = space->variants.items[i];
  }
  return chosen;
}

static void winograd_is_right(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.device.backend != KT_CPU) skip();
  for (int done = 0, tries = 0; done < 4 * s.cases; tries++) {
    assert_in_range(tries, 0, 200 * s.cases);
    kt_rig *rig = next_rig(&s);
    layer l = random_layer(&s.random, FILTER, s.most_terms);

    kt_space space =
        *kt_rig_space(rig, text_of(rig->arena, &l), ANY(&s.random, KT_PLAIN, KT_CHANNELS_LAST, 16));
    const kt_variant *only = any_winograd(&space, &s.random);
    if (only) {
      space.variants.items = &only, space.variants.count = 1;
      check_layer(rig, &l, &space, any_schedule(&space, &s.random), &s.random);
      done++;
    }
    kt_arena_destroy(rig->arena);
  }
}

static void global_pools_are_right_by_partial_sums(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.device.backend != KT_CPU) skip();
  for (int done = 0, tries = 0; done < s.cases; tries++) {
    assert_in_range(tries, 0, 10 * s.cases);
    kt_rig *rig = next_rig(&s);
    rig->threads = ANY(&s.random, 2, 2, 3, 5);
    layer l = random_layer(&s.random, tries % 3 ? AVERAGE : MAXIMUM, INFINITY);
    for (int side = 0; side < 2; side++) {
      l.taps[side] = l.size[side] = ANY(&s.random, 4, 7, 13, 28);
      l.padding[side] = 0, l.out[side] = 1;
    }
    const kt_space *space =
        kt_rig_space(rig, text_of(rig->arena, &l), ANY(&s.random, KT_CHANNELS_LAST, 8, 16));
    done += check_variant(rig, &l, space, "partial_sums", &s.random);
    kt_arena_destroy(rig->arena);
  }
}

static layer random_stem(kt_random *random) {
  layer l = random_layer(random, DENSE, INFINITY);
  l.channels = ANY(random, 1, 3, 3, 4), l.columns = ANY(random, 16, 48, 64);
  for (int side = 0; side < 2; side++) {
    l.stride[side] = ANY(random, 1, 2, 2, 4), l.dilation[side] = 1;
    l.taps[side] = l.stride[side] == 1 ? 5 : ANY(random, 5, 6, 7, 9);
    l.padding[side] = kt_random_below(random, l.taps[side] / 2 + 1);
    l.size[side] = l.taps[side] + l.stride[side] * ANY(random, 8, 11, 20) + ANY(random, 0, 1);
    l.out[side] = (l.size[side] + 2 * l.padding[side] - l.taps[side]) / l.stride[side] + 1;
  }
  return l;
}

static void stems_are_right_by_polyphase_winograd(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.device.backend != KT_CPU) skip();
  for (int done = 0, tries = 0; done < s.cases; tries++) {
    assert_in_range(tries, 0, 3 * s.cases);
    kt_rig *rig = next_rig(&s);
    layer l = random_stem(&s.random);
    const kt_space *space =
        kt_rig_space(rig, text_of(rig->arena, &l), ANY(&s.random, KT_CHANNELS_LAST, 16));
    done += check_variant(rig, &l, space, "polyphase_winograd", &s.random);
    kt_arena_destroy(rig->arena);
  }
}

static void narrow_layers_are_right_with_two_lanes_a_column(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.lanes < 8) skip();
  for (int done = 0, tries = 0; done < s.cases; tries++) {
    assert_in_range(tries, 0, 50 * s.cases);
    kt_rig *rig = next_rig(&s);
    layer l = random_layer(&s.random, tries % 2 ? DENSE : POINTWISE, s.most_terms);
    l.columns = ANY(&s.random, 8, 16, 19, 20, 24, 36, 40);
    if (l.kind == POINTWISE) l.channels = ANY(&s.random, 2, 18, 144, 672);
    const kt_space *space =
        kt_rig_space(rig, text_of(rig->arena, &l), ANY(&s.random, KT_CHANNELS_LAST, 16));
    kt_schedule schedule = kt_random_of_variant(space, 0, &s.random);
    if (strcmp(schedule.variant->name, "contraction") == 0 &&
        kt_set_knob(&schedule, KT_KNOB_TWO_LANES, 1) && schedule.values[KT_KNOB_TWO_LANES]) {
      check_layer(rig, &l, space, schedule, &s.random);
      done++;
    }
    kt_arena_destroy(rig->arena);
  }
}

static void activations_are_right_when_pipelined(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.device.backend != KT_CPU) skip();
  for (int done = 0, tries = 0; done < s.cases; tries++) {
    assert_in_range(tries, 0, 50 * s.cases);
    kt_rig *rig = next_rig(&s);
    layer l = random_layer(&s.random, (kind)(tries % MAXIMUM), s.most_terms);
    l.epilogue = SWISH;
    const kt_space *space = kt_rig_space(rig, text_of(rig->arena, &l),
                                         ANY(&s.random, KT_PLAIN, KT_CHANNELS_LAST, 8, 16));
    kt_schedule schedule = kt_random_of_variant(space, 0, &s.random);
    if (schedule.variant->knobs == kt_tiling_knobs &&
        kt_set_knob(&schedule, KT_KNOB_EPILOGUE, KT_PIPELINED_EPILOGUE) &&
        schedule.values[KT_KNOB_EPILOGUE] == KT_PIPELINED_EPILOGUE) {
      check_layer(rig, &l, space, schedule, &s.random);
      done++;
    }
    kt_arena_destroy(rig->arena);
  }
}

static void strided_and_semicompact_winograd_are_right(void **state) {
  sampler s = open_sampler(*state);
  if (s.device->target.device.backend != KT_CPU || !s.device->target.has_fma) skip();
  for (int done = 0, tries = 0; done < s.cases; tries++) {
    assert_in_range(tries, 0, 20 * s.cases);
    kt_rig *rig = next_rig(&s);
    layer l = random_layer(&s.random, FILTER, s.most_terms);
    int stride = 1 + done % 2;
    l.channels = ANY(&s.random, 16, 32, 48, 144);
    for (int side = 0; side < 2; side++)
      l.stride[side] = stride, l.out[side] = (l.out[side] - 1) / stride + 1;
    const kt_space *space =
        kt_rig_space(rig, text_of(rig->arena, &l), ANY(&s.random, KT_CHANNELS_LAST, 16));
    done += check_variant(rig, &l, space, stride > 1 ? "strided_winograd" : "semicompact_winograd",
                          &s.random);
    kt_arena_destroy(rig->arena);
  }
}

static void products_are_right(void **state) {
  sampler s = open_sampler(*state);
  for (int done = 0; done < 2 * s.cases;) {
    int batch = ANY(&s.random, 1, 1, 3), m = ANY(&s.random, 1, 7, 16, 33, 128);
    int n = ANY(&s.random, 1, 5, 18, 64, 127, 1000), k = ANY(&s.random, 1, 7, 64, 97, 384);
    bool transposes = ANY(&s.random, 0, 1), is_constant = ANY(&s.random, 0, 1);
    if ((double)batch * m * n * k > s.most_terms) continue;
    kt_rig *rig = next_rig(&s);
    const char *text = kt_format(
        rig->arena,
        "A:f32[%d,%d,%d]; B:%s f32[%d,%d,%d]; C:f32[b:%d,i:%d,j:%d]=sum[r:%d] A[b,i,r]*%s", batch,
        m, k, is_constant ? "const" : "", batch, transposes ? n : k, transposes ? k : n, batch, m,
        n, k, transposes ? "B[b,j,r]" : "B[b,r,j]");
    const kt_space *space = kt_rig_space(rig, text, KT_PLAIN);
    kt_tensor *tensors = kt_random_tensors(rig->arena, space->nest->problem.workload, &s.random);
    const float *a = tensors[0].data, *b = tensors[1].data;
    for (int at = 0; at < batch * m * n; at++) {
      double sum = 0;
      for (int r = 0, j = at % n; r < k; r++) {
        sum += (double)a[at / n * k + r] *
               b[at / n / m * n * k + (transposes ? j * k + r : r * n + j)];
      }
      ((float *)tensors[2].data)[at] = (float)sum;
    }
    compare(rig, space, any_schedule(space, &s.random), tensors);
    kt_arena_destroy(rig->arena);
    done++;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(layers_are_right),
      cmocka_unit_test(winograd_is_right),
      cmocka_unit_test(strided_and_semicompact_winograd_are_right),
      cmocka_unit_test(global_pools_are_right_by_partial_sums),
      cmocka_unit_test(stems_are_right_by_polyphase_winograd),
      cmocka_unit_test(narrow_layers_are_right_with_two_lanes_a_column),
      cmocka_unit_test(activations_are_right_when_pipelined),
      cmocka_unit_test(products_are_right),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
