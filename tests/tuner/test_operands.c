/* The worker's test data expose the mistakes that kernels for narrow types can make. */
#include "ir/evaluate.h"
#include "tests/support/check.h"
#include "tuner/worker/test_vectors.h"

/* The worker's verdict on what the `candidate` workload gives for the data of the `right` one. */
static const char *fault_of(kt_arena *arena, const char *right, const char *candidate) {
  const kt_workload *workload, *other;
  const kt_test_vectors *vectors;
  assert_ok(kt_workload_parse(arena, right, &workload));
  assert_ok(kt_workload_parse(arena, candidate, &other));
  assert_ok(kt_test_vectors_create(arena, workload, 1e9, false, &vectors));
  kt_tensor *tensors = kt_duplicate(arena, other->tensors, (size_t)other->count * sizeof *tensors);
  for (int i = 0; i < other->count; i++) {
    void *data = kt_allocate(arena, kt_tensor_bytes(tensors[i].dtype, &tensors[i].shape), 1);
    assert_ok(i < other->operand_count
                  ? kt_test_vectors_write(arena, vectors, i, data)
                  : kt_evaluate(arena, tensors, i, 0, kt_shape_elements(&tensors[i].shape), data));
    tensors[i].data = data;
  }
  const char *fault;
  assert_ok(kt_test_vectors_check(arena, vectors, workload->operand_count,
                                  tensors[other->count - 1].data, &fault));
  return fault;
}

#define BYTES "A:u8[6,64]; B:const i8[64,20]; "
#define PAIR "A[i,2*r]*B[2*r,j]+A[i,2*r+1]*B[2*r+1,j]"
#define EXACT "C:i32[i:6,j:20]=sum[r:64] A[i,r]*B[r,j]"
#define IN_PAIRS "C:i32[i:6,j:20]=sum[r:32] " PAIR
#define SATURATING "C:i32[i:6,j:20]=sum[r:32] min(max(" PAIR ",-32768),32767)"

static void a_saturating_product_is_wrong(void **state) {
  assert_null(fault_of(*state, BYTES EXACT, BYTES IN_PAIRS));
  assert_non_null(fault_of(*state, BYTES EXACT, BYTES SATURATING));
}

/* With a scale near 1, every output would be 0 or 255, and the sums would not show. */
static void it_is_wrong_behind_a_requantisation_too(void **state) {
#define SCALED(sum)                                                                                \
  BYTES "S:const f32[20]; " sum "; D:u8[i:6,j:20]=min(max(round16(float(C[i,j])*S[j]),0),255)"
  assert_null(fault_of(*state, SCALED(EXACT), SCALED(IN_PAIRS)));
  assert_non_null(fault_of(*state, SCALED(EXACT), SCALED(SATURATING)));
}

static void a_float16_sum_may_be_reordered_but_lose_no_term(void **state) {
#define HALVES(sum)                                                                                \
  "A:f16[6,64]; B:const f16[64,20]; C:f32[i:6,j:20]=" sum "; D:f16[i:6,j:20]=C[i,j]"
  assert_null(fault_of(*state, HALVES("sum[r:64] A[i,r]*B[r,j]"), HALVES("sum[r:32] " PAIR)));
  assert_non_null(
      fault_of(*state, HALVES("sum[r:64] A[i,r]*B[r,j]"), HALVES("sum[r:63] A[i,r]*B[r,j]")));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_saturating_product_is_wrong),
      cmocka_unit_test(it_is_wrong_behind_a_requantisation_too),
      cmocka_unit_test(a_float16_sum_may_be_reordered_but_lose_no_term),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
