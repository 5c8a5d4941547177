/* The plain-C evaluator: it folds constants, and is the reference that candidates are checked
 * against. It computes in double precision and rounds once, when it stores. */
#ifndef KT_IR_EVALUATE_H
#define KT_IR_EVALUATE_H

#include "ir/tensor.h"

/* Computes elements [begin, end) of stage `tensors[index]` into the row-major array `result`,
 * reading the `data` of the tensors that it loads. Fails if a KT_CHECKED index is out of range.
 * Threads may compute different ranges at once, each with its own arena. */
kt_status kt_evaluate(kt_arena *arena, const kt_tensor *tensors, int index, int64_t begin,
                      int64_t end, void *result);

/* What an operation from floats to a float gives; `b` is ignored by those with one operand. */
double kt_apply_real(kt_op op, double a, double b);

/* Likewise for integer operations, comparisons of integers, and logic. */
int64_t kt_apply_integer(kt_op op, int64_t a, int64_t b);

bool kt_compare_reals(kt_op op, double a, double b);
int64_t kt_real_to_integer(double a);
int64_t kt_round16(double a);

#endif
