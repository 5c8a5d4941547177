/* The templates that a warp's tile, a team or a transform is at the heart of, at awkward sizes and
 * under random schedules, against the evaluator. $KT_TEST_CASES sets the samples of each. */
#include <string.h>

#include "schedules/gpu/warps/instructions.h"
#include "tests/support/rig.h"
#include "tuner/worker/test_vectors.h"

typedef struct example {
  const char *template, *text;
  kt_layout layout;
} example;

#define CONVOLUTION(in, weight, sum, channels, size, out)                                          \
  "A:" in "[1," #channels ",6,5]; B:const " weight "[20," #channels "," #size "," #size            \
  "]; C:const f32[20];"                                                                            \
  "D:" sum "[i:1,j:20,k:6,l:5]=sum[r:" #channels ",s:" #size ",t:" #size                           \
  "] A[0,r,k+s-1,l+t-1]*B[j,r,s,t]"                                                                \
  " if inside(k+s-1,6)&inside(l+t-1,5); E:" out
#define BIASED(type) type "[i:1,j:20,k:6,l:5]=max(D[0,j,k,l]+C[j],0.0)"
#define REQUANTISED "u8[i:1,j:20,k:6,l:5]=min(max(round16(float(D[0,j,k,l])*C[j]),0),255)"

#define DEQUANTISED(type, rows)                                                                    \
  "A:" type "[" #rows ",64]; B:const i32[8,20]; C:const u8[2,20]; D:const " type "[2,20];"         \
  "E:f32[i:" #rows ",j:20]=sum[r:2,s:4,t:8] "                                                      \
  "A[i,32*r+8*s+t]*((float(shr(wrap32(B[4*r+s,j]),4*t)%16)-float(C[r,j]))*D[r,j]);"                \
  "F:" type "[i:" #rows ",j:20]=E[i,j]"

#define ATTENTION(type, queries, keys, depth, width, mask)                                         \
  "A:" type "[2," #queries "," #depth "]; B:" type "[2," #keys "," #depth "]; C:f32[" #keys        \
  "]; D:" type "[2," #keys "," #width "];"                                                         \
  "E:f32[i:2,j:" #queries ",k:" #keys "]=sum[r:" #depth "] A[i,j,r]*B[i,k,r];"                     \
  "F:f32[i:2,j:" #queries ",k:" #keys "]=" mask ";"                                                \
  "G:f32[i:2,j:" #queries "]=greatest[r:" #keys "] F[i,j,r];"                                      \
  "H:f32[i:2,j:" #queries ",k:" #keys "]=exp(F[i,j,k]-G[i,j]);"                                    \
  "I:f32[i:2,j:" #queries "]=sum[r:" #keys "] H[i,j,r];"                                           \
  "J:f32[i:2,j:" #queries ",k:" #width "]=sum[r:" #keys "] H[i,j,r]*D[i,r,k];"                     \
  "K:" type "[i:2,j:" #queries ",k:" #width "]=J[i,j,k]/I[i,j]"

static const example products[] = {
    {"warp_contraction",
     "A:f16[37,136]; B:const f16[136,52]; C:f32[i:37,j:52]=sum[r:136] A[i,r]*B[r,j]"},
    {"warp_contraction", "A:f16[2,21,24]; B:f16[2,21,40]; C:f32[i:2,j:24,k:40]=sum[r:21] "
                         "A[i,r,j]*B[i,r,k]; D:f16[i:2,j:24,k:40]=C[i,j,k]"},
    {"warp_contraction", CONVOLUTION("f16", "f16", "f32", 24, 3, BIASED("f16")), KT_CHANNELS_LAST},
    {"warp_contraction", CONVOLUTION("f16", "f16", "f32", 3, 5, BIASED("f16"))},
    {"warp_contraction", CONVOLUTION("u8", "i8", "i32", 32, 3, REQUANTISED), KT_CHANNELS_LAST},
    {"warp_contraction", "A:i8[19,70]; B:u8[33,70]; C:i32[i:19,j:33]=sum[r:70] A[i,r]*B[j,r]"},
    {"warp_contraction",
     "A:i8[17,96]; B:const i8[96,18]; C:i32[i:17,j:18]=sum[r:96] A[i,r]*B[r,j]"},
    {"warp_contraction",
     "A:f32[18,188]; B:const f32[188,19]; C:f32[i:18,j:19]=sum[r:188] A[i,r]*B[r,j]"},
    {"warp_contraction", DEQUANTISED("f16", 17)},
    {"cooperative", DEQUANTISED("f32", 1)},
    {"winograd", CONVOLUTION("f32", "f32", "f32", 18, 3, BIASED("f32")), KT_CHANNELS_LAST},
    {"winograd", CONVOLUTION("f32", "f32", "f32", 32, 3, BIASED("f32"))},
};

static const example blocks[] = {
    {"attention", ATTENTION("f16", 19, 75, 24, 40, "E[i,j,k]*0.25+C[k]")},
    {"attention", ATTENTION("f32", 21, 37, 10, 7, "select(k<=j,E[i,j,k]+C[k],-inf)")},
    {"attention", ATTENTION("f16", 1, 50, 32, 16, "E[i,j,k]+C[k]")},
    {"rows",
     "A:f16[5,100]; B:const f16[100]; C:f32[i:5]=sum[r:100] A[i,r]; D:f32[i:5]=C[i]*0.01;"
     "E:f32[i:5]=sum[r:100] (A[i,r]-D[i])*(A[i,r]-D[i]); F:f32[i:5]=1.0/sqrt(E[i]*0.01+1e-5);"
     "G:f16[i:5,j:100]=(A[i,j]-D[i])*F[i]*B[j]"},
    {"rows", "A:f32[2,21,6]; B:f32[i:2,j:6]=greatest[r:21] A[i,r,j]; "
             "C:f32[i:2,j:21,k:6]=exp(A[i,j,k]-B[i,k]);"
             "D:f32[i:2,j:6]=sum[r:21] C[i,r,j]; E:f32[i:2,j:21,k:6]=C[i,j,k]/D[i,k]"},
    {"siblings", "A:f16[19,40]; B:const f16[40,48]; C:const f16[40,20]; D:f32[i:19,j:48]=sum[r:40] "
                 "A[i,r]*B[r,j];"
                 "E:f32[i:19,j:20]=sum[r:40] A[i,r]*C[r,j]; F:f16[i:19,j:20]=E[i,j]*0.5"},
};

static int variant_named(const kt_space *space, const char *name) {
  for (int i = 0; i < space->variants.count; i++) {
    if (strcmp(space->variants.items[i]->name, name) == 0) return i;
  }
  fail_msg("%s does not serve %s", name, space->nest->problem.workload->text);
  return 0;
}

static void check_answer(kt_rig *rig, const kt_space *space, const kt_schedule *schedule) {
  const kt_problem *problem = &space->nest->problem;
  const kt_workload *workload = problem->workload;
  const kt_test_vectors *plain;
  assert_ok(
      kt_test_vectors_create(rig->arena, workload, 1e9, kt_may_round_factors(problem), &plain));
  const kt_test_vectors *vectors = kt_test_vectors_in_layouts(rig->arena, plain, problem->layouts);
  const void *const *outputs = kt_rig_outputs(rig, space, schedule, plain->tensors);
  for (int port = workload->operand_count; port < workload->port_count; port++) {
    const char *fault;
    assert_ok(kt_test_vectors_check(rig->arena, vectors, port,
                                    outputs[port - workload->operand_count], &fault));
    if (fault)
      fail_msg("%s, in %s with %s", fault, workload->text, kt_schedule_text(rig->arena, schedule));
  }
}

/* Moves on to the next instruction that the schedule can take, so that samples go round them all.
 */
static void take_next_instruction(kt_schedule *schedule, int *row) {
  for (int knob = 0; knob < schedule->variant->knob_count; knob++) {
    if (schedule->variant->knobs[knob].words != kt_gpu_instruction_names) continue;
    kt_schedule changed;
    do {
      changed = *schedule, *row = (*row + KT_GPU_INSTRUCTIONS - 1) % KT_GPU_INSTRUCTIONS;
    } while (!(kt_set_knob(&changed, knob, *row) && changed.values[knob] == *row));
    *schedule = changed;
  }
}

static void check_examples(kt_arena *outer, const example *examples, int count) {
  const kt_rig *device = kt_rig_open(outer);
  if (device->target.device.backend == KT_CPU) skip();
  kt_random random = {.state = kt_test_setting("KT_TEST_SEED", 1)};
  uint64_t samples = kt_test_setting("KT_TEST_CASES", device->target.capability ? 3 : 1);
  for (const example *e = examples; e < examples + count; e++) {
    int row = 0;
    for (uint64_t sample = 0; sample < samples; sample++) {
      kt_arena *arena = kt_arena_child(outer);
      kt_rig *rig = kt_duplicate(arena, device, sizeof *rig);
      rig->arena = arena;
      rig->target.allows_tf32 = rig->target.capability && sample % 3 == 0 &&
                                strstr(e->text, "A:f32") && strcmp(e->template, "winograd") != 0;
      const kt_space *space = kt_rig_space(rig, e->text, e->layout);
      kt_schedule schedule =
                      kt_random_of_variant(space, variant_named(space, e->template), &random),
                  read;
      take_next_instruction(&schedule, &row);
      assert_int_equal(kt_read_schedule(space, kt_schedule_text(arena, &schedule), 1, &read),
                       KT_AS_WRITTEN);
      const kt_routine *routine;
      assert_ok(kt_lower(arena, space, &schedule, &routine));
      assert_in_range(kt_shared_offset(routine, routine->buffers.count), 0,
                      rig->target.most_shared_bytes);
      check_answer(rig, space, &schedule);
      kt_arena_destroy(arena);
    }
  }
}

static void products_are_right(void **state) {
  check_examples(*state, products, KT_COUNT(products));
}

static void blocks_are_right(void **state) {
  check_examples(*state, blocks, KT_COUNT(blocks));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(products_are_right),
      cmocka_unit_test(blocks_are_right),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
