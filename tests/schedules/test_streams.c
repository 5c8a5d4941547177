/* Which tensors are prefetched as streams, and what lines are asked for. */
#include "schedules/cpu/axis_mapping.h"
#include "tests/support/rig.h"

static const char padded[] = "X:f32[1,32,20,24]; W:const f32[64,32,3,3]; "
                             "Y:f32[i:1,j:64,k:20,l:24]=sum[r:32,s:3,t:3] "
                             "X[0,r,k+s-1,l+t-1]*W[j,r,s,t] if inside(k+s-1,20)&inside(l+t-1,24)";

static kt_streams streams_of(void *arena, const char *text, kt_layout layout) {
  return kt_map_axes(arena, kt_rig_space(kt_rig_open(arena), text, layout)->nest)->streams;
}

static void a_convolution_streams_its_output_and_its_input(void **state) {
  kt_streams streams = streams_of(*state, padded, KT_CHANNELS_LAST);
  assert_int_equal(streams.count, 2);
  const kt_stream *output = &streams.items[0], *input = &streams.items[1];
  assert_int_equal(output->buffer, 2);
  assert_int_equal(output->length * output->planes, 64 * 20 * 24);
  assert_int_equal(input->buffer, 0);
  assert_int_equal(input->length * input->planes, 32 * 20 * 24);
  assert_int_equal(input->reach, 32 * (2 * 24 + 2));
}

static void an_input_that_is_mostly_skipped_is_no_stream(void **state) {
  kt_streams streams = streams_of(*state,
                                  "X:f32[1,32,20,24]; W:const f32[64,32]; "
                                  "Y:f32[i:1,j:64,k:10,l:12]=sum[r:32] X[0,r,2*k,2*l]*W[j,r]",
                                  KT_CHANNELS_LAST);
  assert_int_equal(streams.count, 1);
  assert_int_equal(streams.items[0].buffer, 2);
}

static void a_pass_asks_for_every_line_of_its_part(void **state) {
  enum { PLANES = 2, LENGTH = 4096, STRIDE = 8192, LINE = 16, UNROLL = 2, PART = 3 };
  kt_builder *b = kt_builder_create(kt_pool_create(*state));
  kt_stream stream = {.element_size = 4,
                      .index = kt_int(b->pool, 0),
                      .length = LENGTH,
                      .planes = PLANES,
                      .plane_stride = STRIDE};
  kt_add_buffer(b, &(kt_buffer){.dtype = KT_FLOAT32, .elements = (int64_t)PLANES * STRIDE});
  for (int64_t tiles = 1; tiles <= 5; tiles++) {
    kt_stream_pace pace = {.parts = 8, .size = 1, .tiles = tiles, .steps = 12};
    const kt_kernel *kernel = kt_begin_kernel(b, 1, 0, 1);
    for (int64_t step = 0; step < tiles * pace.steps; step += UNROLL) {
      kt_prefetch_stream(b, &stream, &pace, kt_int(b->pool, PART),
                         kt_int(b->pool, step / pace.steps), kt_int(b->pool, step % pace.steps),
                         UNROLL);
    }
    bool is_asked[PLANES * STRIDE / LINE] = {0};
    for (const kt_statement *s = kernel->body.first; s; s = s->next)
      is_asked[s->index->number / LINE] = true;
    for (int64_t at = 0; at < (int64_t)PLANES * STRIDE; at += LINE) {
      int64_t part = at % STRIDE * pace.parts / LENGTH;
      if (part != PART + 1) assert_int_equal(is_asked[at / LINE], part == PART);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_convolution_streams_its_output_and_its_input),
      cmocka_unit_test(an_input_that_is_mostly_skipped_is_no_stream),
      cmocka_unit_test(a_pass_asks_for_every_line_of_its_part),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
