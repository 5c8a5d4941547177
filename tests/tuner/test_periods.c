/* The answer of periodic test vectors is that of evaluating the whole workload, and any one wrong
 * element of an output is noticed. */
#include <math.h>
#include <string.h>

#include "ir/evaluate.h"
#include "tests/support/rig.h"
#include "tuner/worker/test_vectors.h"

static const char *const workloads[] = {
    "A:f32[67,19]; B:const f32[19,47]; C:const f32[47]; D:f32[i:67,j:47]=sum[r:19] A[i,r]*B[r,j];"
    "E:f32[i:67,j:47]=max(D[i,j]+C[j],0.0)",
    "A:f32[1,8,41,38]; B:const f32[24,8,3,3]; C:f32[1,24,41,19];"
    "D:f32[i:1,j:24,k:41,l:19]=sum[r:8,s:3,t:3] A[0,r,k+2*s-2,2*l+t-1]*B[j,r,s,t]"
    " if inside(k+2*s-2,41)&inside(2*l+t-1,38); E:f32[i:1,j:24,k:41,l:19]=D[i,j,k,l]+C[i,j,k,l]",
    /* Groups, and the phases of a transposed convolution. */
    "A:f32[2,72,3,23]; B:const f32[48,3,2,2]; C:f32[i:2,j:48,k:3,l:46]=sum[r:3,s:2]"
    " A[i,j/2*3+r,k,l/2+s]*B[j,r,l%2,s] if inside(l/2+s,23)",
    "A:f32[12,16,33,3]; B:f32[i:12,j:16,k:31,l:3]=greatest[r:3] A[i,j,k+r,l]",
    /* A padding without a guard, a flattened view, and an axis that does not repeat. */
    "A:f32[1,8,29,29]; B:f32[899]; C:f32[i:1,j:8,k:31,l:29]=sum[r:2] A[0,j,k-1,l+r]*B[29*k+l]",
    "A:f32[53,37]; B:f32[i:53,j:37]=sum[r:37] A[i,r] if r<=j",
    "A:i64[58,31]; B:bool[i:31,j:58]=A[j,i]==1",
};

static const kt_layout layouts[] = {KT_PLAIN, KT_CHANNELS_LAST, 4};

static void *allocate_tensor(kt_arena *arena, const kt_tensor *tensor) {
  return kt_allocate(arena, kt_tensor_bytes(tensor->dtype, &tensor->shape), 1);
}

static void *in_layout(kt_arena *arena, const kt_tensor *tensor, kt_layout layout) {
  void *data = allocate_tensor(arena, tensor);
  kt_copy_to_layout(layout, &tensor->shape, kt_dtype_size(tensor->dtype), tensor->data, data);
  return data;
}

/* The workload's tensors, with the test vectors' operands and all of every stage. */
static const kt_tensor *evaluate_whole(kt_arena *arena, const kt_test_vectors *vectors) {
  const kt_workload *workload = vectors->workload;
  kt_tensor *tensors =
      kt_duplicate(arena, workload->tensors, (size_t)workload->count * sizeof *tensors);
  for (int i = 0; i < workload->count; i++) {
    void *data = allocate_tensor(arena, &tensors[i]);
    assert_ok(i < workload->operand_count
                  ? kt_test_vectors_write(arena, vectors, i, data)
                  : kt_evaluate(arena, tensors, i, 0, kt_shape_elements(&tensors[i].shape), data));
    tensors[i].data = data;
  }
  return tensors;
}

static const char *fault_of(kt_arena *arena, const kt_test_vectors *vectors, const void *output) {
  const char *fault;
  assert_ok(
      kt_test_vectors_check(arena, vectors, vectors->workload->operand_count, output, &fault));
  return fault;
}

static void corrupt(kt_dtype dtype, void *data, int64_t at) {
  if (dtype == KT_BOOL) {
    ((uint8_t *)data)[at] ^= 1;
  } else {
    ((float *)data)[at] += 0.01F;
  }
}

static void check_layout(kt_arena *arena, const kt_test_vectors *plain, const kt_tensor *tensors,
                         kt_layout layout, int corruptions) {
  const kt_workload *workload = plain->workload;
  const kt_tensor *output = &tensors[workload->count - 1];
  kt_layout own[KT_MOST_TENSORS];
  for (int i = 0; i < workload->operand_count; i++)
    own[i] = kt_legalize_layout(layout, &tensors[i].shape);
  own[workload->operand_count] = kt_legalize_layout(layout, &output->shape);
  const kt_test_vectors *vectors = kt_test_vectors_in_layouts(arena, plain, own);
  for (int i = 0; i < workload->operand_count; i++) {
    void *written = allocate_tensor(arena, &tensors[i]);
    assert_ok(kt_test_vectors_write(arena, vectors, i, written));
    size_t bytes = kt_tensor_bytes(tensors[i].dtype, &tensors[i].shape);
    assert_int_equal(memcmp(written, in_layout(arena, &tensors[i], own[i]), bytes), 0);
  }
  char *right = in_layout(arena, output, own[workload->operand_count]);
  assert_null(fault_of(arena, vectors, right));
  int count = (int)kt_shape_elements(&output->shape);
  size_t size = kt_dtype_size(output->dtype);
  kt_random random = {.state = 1};
  for (int i = 0; i < corruptions; i++) {
    int at = i == 0 ? count - 1 : i == 1 ? 0 : kt_random_below(&random, count);
    const void *before = kt_duplicate(arena, right + (size_t)at * size, size);
    corrupt(output->dtype, right, at);
    const char *fault = fault_of(arena, vectors, right);
    assert_non_null(fault);
    assert_non_null(
        strstr(fault, kt_format(arena, "1 of %d outputs are wrong; number %d ", count, at)));
    memcpy(right + (size_t)at * size, before, size);
  }
}

static void check_workload(kt_arena *arena, const char *text, double budget, int corruptions) {
  const kt_workload *workload;
  const kt_test_vectors *plain;
  assert_ok(kt_workload_parse(arena, text, &workload));
  assert_ok(kt_test_vectors_create(arena, workload, budget, false, &plain));
  assert_in_range(kt_shape_elements(&plain->tensors[workload->count - 1].shape), 1,
                  kt_shape_elements(&kt_workload_output(workload)->shape) / 2);
  const kt_tensor *tensors = evaluate_whole(arena, plain);
  for (int i = 0; i < KT_COUNT(layouts); i++)
    check_layout(arena, plain, tensors, layouts[i], corruptions);
}

static void periodic_answers_are_right(void **state) {
  for (int i = 0; i < KT_COUNT(workloads); i++) check_workload(*state, workloads[i], 0, 30);
}

static void threads_cover_a_large_output(void **state) {
  check_workload(*state, "A:f32[1,12,601,600]; B:f32[i:1,j:12,k:601,l:600]=A[0,j,k,l]", 1e6, 3);
}

static void a_huge_workload_has_small_test_vectors(void **state) {
  const char *texts[] = {
      "A:f32[4096,4096]; B:const f32[4096,4096]; C:f32[i:4096,j:4096]=sum[r:4096] A[i,r]*B[r,j]",
      "A:f32[1,32,2048,2048]; B:const f32[32,32,3,3]; C:f32[i:1,j:32,k:2048,l:2048]="
      "sum[r:32,s:3,t:3] A[0,r,k+s-1,l+t-1]*B[j,r,s,t] if inside(k+s-1,2048)&inside(l+t-1,2048)"};
  for (int i = 0; i < KT_COUNT(texts); i++) {
    const kt_workload *workload;
    const kt_test_vectors *vectors;
    assert_ok(kt_workload_parse(*state, texts[i], &workload));
    assert_ok(kt_test_vectors_create(*state, workload, 1 << 23, false, &vectors));
    assert_in_range(vectors->bytes, 1, 4 << 20);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(periodic_answers_are_right),
      cmocka_unit_test(threads_cover_a_large_output),
      cmocka_unit_test(a_huge_workload_has_small_test_vectors),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
