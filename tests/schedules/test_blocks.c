/* Seeded random blocks under random legal schedules, against the evaluator stage by stage.
 * $KT_TEST_CASES and $KT_TEST_SEED choose the samples. */
#include <math.h>
#include <string.h>

#include "ir/evaluate.h"
#include "schedules/cpu/templates.h"
#include "schedules/cpu/tiling.h"
#include "tests/support/rig.h"

/* A block's text as it grows. Stage number n is called Tn, and the input T0. */
typedef struct writer {
  kt_arena *arena;
  kt_random *random;
  kt_text operands, stages;
  int last, dims[4];
  bool is_integer;
} writer;

static writer begin(kt_arena *arena, kt_random *random) {
  return (writer){
      .arena = arena, .random = random, .operands = {.arena = arena}, .stages = {.arena = arena}};
}

static const char *finish(const writer *w) {
  return kt_format(w->arena, "%s%s", w->operands.data, w->stages.data);
}

static const char *map_axes(const writer *w) {
  return kt_format(w->arena, "[i:%d,j:%d,k:%d,l:%d]", w->dims[0], w->dims[1], w->dims[2],
                   w->dims[3]);
}

static void begin_map(writer *w, int channels) {
  const int dims[] = {ANY(w->random, 1, 1, 2), channels, ANY(w->random, 7, 12, 19, 28),
                      ANY(w->random, 5, 14, 17)};
  memcpy(w->dims, dims, sizeof dims);
  kt_append(&w->operands, "T0:%s[%d,%d,%d,%d]", w->is_integer ? "u8" : "f32", dims[0], dims[1],
            dims[2], dims[3]);
}

typedef enum layer { POINTWISE, DENSE, DEPTHWISE, POOL, LAYERS } layer;

static void add_layer(writer *w, layer kind, int source, const char *residual) {
  int n = ++w->last, height = w->dims[2], width = w->dims[3],
      depth = kind < DEPTHWISE ? w->dims[1] : 1;
  int taps = kind == POINTWISE ? 1 : kind == DEPTHWISE ? ANY(w->random, 3, 3, 5) : 3;
  int stride = kind == POINTWISE || residual ? 1 : ANY(w->random, 1, 1, 2);
  if (kind < DEPTHWISE && !residual) w->dims[1] = ANY(w->random, 8, 16, 21, 48);
  w->dims[2] = (height - 1) / stride + 1, w->dims[3] = (width - 1) / stride + 1;
  const char *y = kt_format(w->arena, "%d*k+s-%d", stride, taps / 2),
             *x = kt_format(w->arena, "%d*l+t-%d", stride, taps / 2);
  const char *term = kt_format(w->arena, "[r:%d,s:%d,t:%d] T%d[i,%s,%s,%s]", depth, taps, taps,
                               source, kind < DEPTHWISE ? "r" : "j", y, x);
  const char *guard = kt_format(w->arena, "if inside(%s,%d)&inside(%s,%d)", y, height, x, width);
  if (kind == POOL) {
    kt_append(&w->stages, "; T%d:%s%s=greatest%s %s", n, w->is_integer ? "u8" : "f32", map_axes(w),
              term, guard);
    return;
  }
  kt_append(&w->operands, "; W%d:const %s[%d,%d,%d,%d]; B%d:const f32[%d]", n,
            w->is_integer ? "i8" : "f32", w->dims[1], depth, taps, taps, n, w->dims[1]);
  kt_append(&w->stages, "; S%d:%s%s=sum%s*W%d[j,r,s,t] %s", n, w->is_integer ? "i32" : "f32",
            map_axes(w), term, n, guard);
  if (w->is_integer) {
    kt_append(&w->stages,
              "; T%d:u8%s=min(max(round16(float(S%d[i,j,k,l])*0.0009765625)+100,0),255)", n,
              map_axes(w), n);
  } else {
    bool is_costly = ANY(w->random, false, true);
    kt_append(&w->stages, "; T%d:f32%s=%s(S%d[i,j,k,l]*0.25+B%d[j]%s)%s", n, map_axes(w),
              is_costly ? "tanh" : "max", n, n, is_costly ? "" : ",-1.0", residual ? residual : "");
  }
}

static void write_chain(writer *w) {
  begin_map(w, ANY(w->random, 3, 16, 24, 37));
  for (int count = ANY(w->random, 2, 2, 3); count > 0; count--)
    add_layer(w, (layer)kt_random_below(w->random, LAYERS), w->last, NULL);
}

static void write_integer_chain(writer *w) {
  w->is_integer = true;
  write_chain(w);
}

static void write_inverted_residual(writer *w) {
  int channels = ANY(w->random, 8, 16, 24);
  begin_map(w, channels);
  add_layer(w, POINTWISE, 0, NULL);
  add_layer(w, DEPTHWISE, 1, "");
  int wide = w->dims[1];
  w->dims[1] = channels;
  kt_append(&w->operands, "; P:const f32[%d,%d]", channels, wide);
  kt_append(&w->stages, "; S:f32%s=sum[r:%d] T2[i,r,k,l]*P[j,r]; Y:f32%s=S[i,j,k,l]+T0[i,j,k,l]",
            map_axes(w), wide, map_axes(w));
}

static void write_squeeze_and_excitation(writer *w) {
  begin_map(w, ANY(w->random, 16, 24, 37));
  int images = w->dims[0], wide = w->dims[1], narrow = ANY(w->random, 4, 9);
  kt_append(&w->operands, "; U:const f32[%d,%d]; V:const f32[%d,%d]", narrow, wide, wide, narrow);
  kt_append(&w->stages, "; M:f32[i:%d,j:%d]=sum[s:%d,t:%d] T0[i,j,s,t]", images, wide, w->dims[2],
            w->dims[3]);
  kt_append(&w->stages,
            "; N:f32[i:%d,j:%d]=sum[r:%d] M[i,r]*U[j,r]; O:f32[i:%d,j:%d]=max(N[i,j]*0.05,0.0)",
            images, narrow, wide, images, narrow);
  kt_append(&w->stages,
            "; E:f32[i:%d,j:%d]=sum[r:%d] O[i,r]*V[j,r]; G:f32[i:%d,j:%d]=1.0/(exp(-E[i,j])+1.0)",
            images, wide, narrow, images, wide);
  kt_append(&w->stages, "; Y:f32%s=T0[i,j,k,l]*G[i,j]", map_axes(w));
}

static void write_product_after_scaling(writer *w, int channels) {
  const int dims[] = {1, channels, ANY(w->random, 7, 19), ANY(w->random, 5, 14)};
  memcpy(w->dims, dims, sizeof dims);
  kt_append(&w->operands, "T0:f32[1,%d,%d,%d]; G:f32[1,%d,1,1]", dims[1], dims[2], dims[3],
            dims[1]);
  kt_append(&w->stages, "; T1:f32%s=%s", map_axes(w),
            ANY(w->random, 0, 1) ? "G[0,j,0,0]*T0[i,j,k,l]" : "T0[i,j,k,l]*G[0,j,0,0]");
  w->last = 1;
  add_layer(w, POINTWISE, 1, ANY(w->random, 0, 0, 1) ? "+T0[i,j,k,l]" : NULL);
}

static void write_scaled_product(writer *w) {
  write_product_after_scaling(w, ANY(w->random, 16, 24, 37, 96, 240));
}

static void write_long_scaled_product(writer *w) {
  write_product_after_scaling(w, ANY(w->random, 48, 77, 96, 240));
}

static void write_siblings(writer *w) {
  begin_map(w, ANY(w->random, 8, 16, 37));
  int channels = w->dims[1];
  for (int count = ANY(w->random, 2, 3, 4); count > 0; count--) {
    w->dims[1] = channels;
    add_layer(w, POINTWISE, 0, NULL);
  }
}

/* Each may start with a product, and each has a residual. */
static void write_normalisation(writer *w) {
  int rows = ANY(w->random, 1, 6, 33, 64), width = ANY(w->random, 7, 32, 100),
      depth = ANY(w->random, 16, 45);
  const char *axes = kt_format(w->arena, "f32[i:%d,j:%d]", rows, width),
             *row = kt_format(w->arena, "f32[i:%d]", rows);
  bool has_product = ANY(w->random, 0, 1);
  kt_append(&w->operands, "X:f32[%d,%d]; R:f32[%d,%d]; W:const f32[%d,%d]; G:const f32[%d]", rows,
            has_product ? depth : width, rows, width, depth, width, width);
  if (has_product) kt_append(&w->stages, "; P:%s=sum[r:%d] X[i,r]*W[r,j]", axes, depth);
  kt_append(&w->stages, "; Z:%s=%s[i,j]+R[i,j]", axes, has_product ? "P" : "X");
  if (ANY(w->random, 0, 1)) {
    kt_append(&w->stages,
              "; M:%s=greatest[r:%d] Z[i,r]; E:%s=exp(Z[i,j]-M[i]); S:%s=sum[r:%d] E[i,r]; "
              "Y:%s=E[i,j]/S[i]",
              row, width, axes, row, width, axes);
    return;
  }
  kt_append(&w->stages,
            "; M:%s=sum[r:%d] Z[i,r]; C:%s=Z[i,j]-M[i]/%d.0; V:%s=sum[r:%d] C[i,r]*C[i,r]; "
            "Y:%s=C[i,j]/sqrt(V[i]/%d.0+0.1)*G[j]",
            row, width, axes, width, row, width, axes, width);
}

static void write_gated_products(writer *w) {
  int rows = ANY(w->random, 1, 6, 33), width = ANY(w->random, 24, 64, 100),
      depth = ANY(w->random, 16, 45);
  const char *axes = kt_format(w->arena, "f32[i:%d,j:%d]", rows, width);
  kt_append(&w->operands, "X:f32[%d,%d]; U:const f32[%d,%d]; V:const f32[%d,%d]", rows, depth,
            depth, width, depth, width);
  kt_append(&w->stages,
            "; G:%s=sum[r:%d] X[i,r]*U[r,j]; A:%s=G[i,j]/(exp(-G[i,j])+1.0); P:%s=sum[r:%d] "
            "X[i,r]*V[r,j]; Y:%s=A[i,j]*P[i,j]",
            axes, depth, axes, axes, depth, axes);
}

/* The last two masks hide some rows whole: as written, those are NaNs, or the mean of the values.
 */
static void write_attention(writer *w) {
  static const char *const masks[] = {"",
                                      "+M[i,k]",
                                      "+M[0,k]*3.0",
                                      "+select(k<=i,0.0,-inf)",
                                      "+select(k<=i+9,0.0,-3.4028235e38)",
                                      "+select(M[i,k]<0.0&0<k,-inf,0.0)",
                                      "+select(i<=k+3&k+3<=i+40,0.0,-inf)",
                                      "+select(k+2<=i,0.0,-3.4028235e38)"};
  int group = ANY(w->random, 1, 2), heads = group * ANY(w->random, 1, 2),
      queries = ANY(w->random, 1, 5, 33, 70, 150);
  int keys = ANY(w->random, 3, 16, 70, 150, 530), depth = ANY(w->random, 5, 16, 40),
      width = ANY(w->random, 7, 16, 40);
  const char *scores = kt_format(w->arena, "f32[h:%d,i:%d,k:%d]", heads, queries, keys),
             *row = kt_format(w->arena, "f32[h:%d,i:%d]", heads, queries);
  kt_append(&w->operands, "Q:f32[%d,%d,%d]; K:f32[%d,%d,%d]; V:f32[%d,%d,%d]; M:f32[%d,%d]", heads,
            queries, depth, heads / group, keys, depth, heads / group, keys, width, queries, keys);
  kt_append(&w->stages, "; D:%s=sum[r:%d] Q[h,i,r]*K[h/%d,k,r]; Z:%s=D[h,i,k]*%s%s", scores, depth,
            group, scores, ANY(w->random, 0, 1) ? "0.25" : "4.0",
            masks[kt_random_below(w->random, KT_COUNT(masks))]);
  kt_append(&w->stages,
            "; G:%s=greatest[r:%d] Z[h,i,r]; E:%s=exp(Z[h,i,k]-G[h,i]); S:%s=sum[r:%d] E[h,i,r]; "
            "P:%s=E[h,i,k]/S[h,i]",
            row, keys, scores, row, keys, scores);
  kt_append(&w->stages, "; Y:f32[h:%d,i:%d,j:%d]=sum[r:%d] P[h,i,r]*V[h/%d,r,j]", heads, queries,
            width, keys, group);
}

static void compare(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                    kt_random *random) {
  const kt_problem *problem = &space->nest->problem;
  const kt_workload *block = problem->workload;
  const char *text = kt_schedule_text(rig->arena, schedule);
  kt_schedule read;
  assert_int_equal(kt_read_schedule(space, text, schedule->variant->template->version, &read),
                   KT_AS_WRITTEN);
  kt_tensor *tensors = kt_random_tensors(rig->arena, block, random);
  for (int at = block->operand_count; at < block->count; at++) {
    assert_ok(kt_evaluate(rig->arena, tensors, at, 0, kt_shape_elements(&tensors[at].shape),
                          (void *)tensors[at].data));
  }
  const void *const *outputs = kt_rig_outputs(rig, space, schedule, tensors);
  for (int port = block->operand_count; port < block->port_count; port++) {
    const kt_tensor *output = &tensors[kt_port_position(block, port)];
    const void *right = kt_arranged(rig->arena, output, problem->layouts[port]),
               *own = outputs[port - block->operand_count];
    for (int i = 0; i < kt_shape_elements(&output->shape); i++) {
      bool is_float = output->dtype == KT_FLOAT32;
      double expected = is_float ? ((const float *)right)[i] : (float)((const uint8_t *)right)[i];
      double actual = is_float ? ((const float *)own)[i] : (float)((const uint8_t *)own)[i];
      if (fabs(actual - expected) <= 3e-5 * (1 + fabs(expected)) ||
          (isnan(actual) && isnan(expected)))
        continue;
      fail_msg("element %d of port %d is %.8g, not %.8g, in %s with %s, %d threads, layout %d", i,
               port, actual, expected, block->text, text, problem->threads, problem->layouts[0]);
    }
  }
}

/* A block that does not pay has no space, so some samples are drawn again. */
static void check(kt_arena *arena, void (*write)(writer *), const char *template, int share) {
  kt_rig *device = kt_rig_open(arena);
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  int cases = share * (int)kt_test_setting("KT_TEST_CASES", 8);
  for (int done = 0, tries = 0; done < cases; tries++) {
    assert_in_range(tries, 0, 10 * cases);
    kt_rig rig = *device;
    rig.arena = kt_arena_child(arena), rig.threads = ANY(&random, 1, 2, 3);
    writer w = begin(rig.arena, &random);
    write(&w);
    kt_layout layout =
        w.dims[0] ? ANY(&random, KT_PLAIN, KT_CHANNELS_LAST, KT_CHANNELS_LAST, rig.target.lanes)
                  : KT_PLAIN;
    kt_problem problem = kt_rig_problem(&rig, finish(&w), layout);
    const kt_space *space;
    kt_status status = kt_space_create(rig.arena, &problem, &space);
    for (int i = 0; !status && i < space->variants.count; i++) {
      if (strcmp(space->variants.items[i]->name, template) != 0) continue;
      kt_schedule schedule =
          done++ % 4 ? kt_random_of_variant(space, i, &random) : kt_default_schedule(space);
      compare(&rig, space, &schedule, &random);
    }
    kt_status_free(status);
    kt_arena_destroy(rig.arena);
  }
}

static void chains_are_right(void **state) {
  check(*state, write_chain, "bands", 2);
  check(*state, write_inverted_residual, "bands", 1);
  check(*state, write_squeeze_and_excitation, "bands", 1);
}

static void scaled_weights_are_right(void **state) {
  check(*state, write_scaled_product, "scaled_weights", 2);
}

static void an_inner_product_with_a_prologue_is_right(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  if (rig->target.lanes != 16) skip();
  check(*state, write_long_scaled_product, "prologue_inner_product", 1);
  /* Here the pixels would fill vectors as well as the columns do. */
  const char *text = "G:f32[1,480,1,1]; X:f32[1,480,14,14]; W:const f32[80,480,1,1];"
                     "T:f32[i:1,j:480,k:14,l:14]=G[0,j,0,0]*X[0,j,k,l];"
                     "Y:f32[i:1,j:80,k:14,l:14]=sum[r:480] T[0,r,k,l]*W[j,r,0,0]";
  assert_non_null(kt_variant_of(kt_rig_space(rig, text, KT_CHANNELS_LAST), &kt_prologue_template));
  assert_non_null(kt_variant_of(kt_rig_space(rig, text, 16), &kt_prologue_template));
}

static void integer_chains_are_exact(void **state) {
  check(*state, write_integer_chain, "bands", 1);
}

static bool reads_buffer(kt_arena *arena, const kt_block *block, int buffer) {
  for (const kt_statement *s = block->first; s; s = s->next) {
    kt_expr_list reads = s->value ? kt_reads_of(arena, s->value) : (kt_expr_list){0};
    for (int i = 0; i < reads.count; i++) {
      if (reads.items[i]->number == buffer) return true;
    }
    if (reads_buffer(arena, &s->body, buffer) || reads_buffer(arena, &s->otherwise, buffer))
      return true;
  }
  return false;
}

/* The last band overlaps the one before, so neither may keep partial sums in the output. */
static void overlapping_bands_read_no_output(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  rig->threads = 2;
  const kt_space *space = kt_rig_space(
      rig,
      "X:f32[13,16]; U:const f32[16,4096]; V:const f32[4096,64]; H:f32[i:13,j:4096]=sum[r:16] "
      "X[i,r]*U[r,j]; Y:f32[i:13,j:64]=sum[r:4096] H[i,r]*V[r,j]",
      KT_PLAIN);
  enum { AXIS, SIZE };
  kt_schedule schedule = kt_default_schedule(space);
  schedule.values[AXIS] = 0, schedule.values[SIZE] = 7;
  assert_true(kt_legalize_schedule(&schedule));
  assert_true(schedule.values[AXIS] == 0 && 13 % schedule.values[SIZE]);
  const kt_routine *routine;
  assert_ok(kt_lower(rig->arena, space, &schedule, &routine));
  assert_false(reads_buffer(rig->arena, &routine->callees.items[1]->kernels.items[0]->body, 2));
}

/* Six products: the first four have knobs in the block, and the others none. */
static void a_block_inherits_its_members_tiles(void **state) {
  enum { MEMBERS = 6 };
  kt_rig *rig = kt_rig_open(*state);
  kt_text operands = {.arena = rig->arena}, stages = {.arena = rig->arena};
  for (int i = 1; i <= MEMBERS; i++) {
    kt_append(&operands, "W%d:const f32[32,32]; ", i);
    kt_append(&stages, "; T%d:f32[i:480,j:32]=sum[r:32] T%d[i,r]*W%d[r,j]", i, i - 1, i);
  }
  const kt_space *space = kt_rig_space(
      rig, kt_format(rig->arena, "%sT0:f32[480,32]%s", operands.data, stages.data), KT_PLAIN);
  const kt_space *member =
      kt_rig_space(rig, space->nest->problem.workload->members[1].workload->text, KT_PLAIN);
  kt_schedule block = kt_default_schedule(space), alone[MEMBERS] = {0};
  alone[1] = alone[5] = kt_default_schedule(member);
  assert_true(kt_set_knob(&alone[1], KT_KNOB_VECTORS, 1) &&
              kt_set_knob(&alone[1], KT_KNOB_ROWS, 3) && kt_set_knob(&alone[1], KT_KNOB_UNROLL, 8));
  const char *before = kt_schedule_text(rig->arena, &block);
  block.variant->template->inherit(block.variant->analysis, alone, block.values);
  assert_true(kt_legalize_schedule(&block));
  assert_string_equal(
      kt_schedule_text(rig->arena, &block),
      kt_format(rig->arena, "%s rows2=3 vectors2=1 unroll2=8 epilogue2=unrolled", before));
}

static void normalisations_are_right(void **state) {
  check(*state, write_normalisation, "bands", 1);
}

static void siblings_are_right(void **state) {
  check(*state, write_siblings, "siblings", 1);
  check(*state, write_gated_products, "bands", 1);
}

static void attention_is_right(void **state) {
  check(*state, write_attention, "attention", 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(chains_are_right),
      cmocka_unit_test(scaled_weights_are_right),
      cmocka_unit_test(an_inner_product_with_a_prologue_is_right),
      cmocka_unit_test(integer_chains_are_exact),
      cmocka_unit_test(overlapping_bands_read_no_output),
      cmocka_unit_test(a_block_inherits_its_members_tiles),
      cmocka_unit_test(normalisations_are_right),
      cmocka_unit_test(siblings_are_right),
      cmocka_unit_test(attention_is_right),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
