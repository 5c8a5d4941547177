/* What an operand is for shows in the expressions that load it. */
#include "tuner/worker/test_operands.h"

#include <math.h>

#include "ir/rewrite.h"

/* A weight in a sum is scaled to keep the sum near 1, so that a clip or a sigmoid hides little. */
static float scale_of(kt_arena *arena, const kt_workload *workload, int operand) {
  for (int at = workload->operand_count; at < workload->count; at++) {
    const kt_tensor *stage = &workload->tensors[at];
    bool is_summed =
        stage->reducer == KT_REDUCE_SUM && kt_holds(arena, stage->value, KT_LOAD, operand);
    if (is_summed && workload->tensors[operand].role == KT_WEIGHT)
      return 3 / sqrtf(9 + (float)kt_shape_elements(&stage->reduction));
  }
  return 1;
}

static bool is_packed(kt_arena *arena, const kt_workload *workload, int operand) {
  kt_expr_list shifts = {0};
  for (int at = workload->operand_count; at < workload->count; at++)
    kt_collect(arena, workload->tensors[at].value, KT_SHIFT_RIGHT, &shifts);
  for (int i = 0; i < shifts.count; i++) {
    if (kt_holds(arena, shifts.items[i]->operands[0], KT_LOAD, operand)) return true;
  }
  return false;
}

/* A scalar is a zero point: at an end of the range, it would make half of the results saturate. */
static void fill_whole_range(kt_random *random, kt_dtype dtype, int64_t count, void *data) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  int64_t range = traits->most - traits->least + 1;
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = kt_random_bits(random);
    int64_t above_least = (int64_t)(bits >> 8 & (uint64_t)(range - 1));
    if (bits % 4 == 0) above_least = bits & 4 ? range - 1 : 0;
    if (count == 1) above_least = range / 4 + above_least / 2;
    kt_set_integer_element(dtype, data, i, traits->least + above_least);
  }
}

static void transform_floats(const kt_tensor *tensor, float factor, float shift, float scale) {
  int64_t count = kt_shape_elements(&tensor->shape);
  const kt_dtype_traits *traits = kt_traits_of(tensor->dtype);
  void *data = (void *)tensor->data;
  for (int64_t i = 0; i < count && tensor->dtype == KT_FLOAT32; i++) {
    ((float *)data)[i] = (shift + factor * ((float *)data)[i]) * scale;
  }
  for (int64_t i = 0; i < count && tensor->dtype != KT_FLOAT32; i++) {
    traits->from_double(data, i, (shift + factor * traits->to_double(data, i)) * scale);
  }
}

void kt_fill_operands(kt_arena *arena, const kt_workload *workload, bool are_positive,
                      kt_tensor *tensors) {
  kt_random random = {.state = workload->key};
  for (int i = 0; i < workload->operand_count; i++) {
    kt_dtype dtype = tensors[i].dtype;
    int64_t count = kt_shape_elements(&tensors[i].shape);
    void *data = kt_allocate(arena, kt_tensor_bytes(dtype, &tensors[i].shape), 1);
    tensors[i].data = data;
    if (kt_is_float(dtype)) {
      kt_fill_random(&random, dtype, count, data);
      transform_floats(&tensors[i], are_positive ? 0.45F : 1, are_positive ? 0.55F : 0,
                       scale_of(arena, workload, i));
    } else if (are_positive) {
      continue;
    } else if (kt_is_narrow(dtype) || (dtype == KT_INT32 && is_packed(arena, workload, i))) {
      fill_whole_range(&random, dtype, count, data);
    } else {
      kt_fill_random(&random, dtype, count, data);
    }
  }
}

void kt_fit_scales(kt_arena *arena, const kt_workload *workload, const kt_tensor *tensors,
                   int anchor) {
  const double typical_steps = 80;
  const kt_tensor *sums = &tensors[anchor];
  if (!kt_is_integer(sums->dtype)) return;
  int64_t count = kt_shape_elements(&sums->shape);
  double squares = 0;
  for (int64_t i = 0; i < count; i++)
    squares += pow(kt_element_as_double(sums->dtype, sums->data, i), 2);
  double size = sqrt(squares / (double)kt_greater(count, 1));

  kt_expr_list products = {0};
  kt_collect(arena, tensors[anchor + 1].value, KT_MUL, &products);
  for (int i = 0; i < products.count; i++) {
    const kt_expr *integers = products.items[i]->operands[0],
                  *scale = products.items[i]->operands[1];
    if (integers->op != KT_TO_FLOAT || !kt_holds(arena, integers, KT_LOAD, anchor)) continue;
    if (scale->op != KT_LOAD || scale->number >= workload->operand_count) return;
    for (int before = workload->operand_count; before <= anchor; before++) {
      if (kt_stage_reads(arena, &tensors[before], (int)scale->number)) return;
    }
    transform_floats(&tensors[scale->number], 1, 0, (float)fmin(1, typical_steps / fmax(size, 1)));
    return;
  }
}
