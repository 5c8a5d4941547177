/* Random operands under which a wrong kernel shows. */
#ifndef KT_TUNER_WORKER_TEST_OPERANDS_H
#define KT_TUNER_WORKER_TEST_OPERANDS_H

#include "ir/workload.h"

/* Gives data in `arena` to the operands among `tensors`, which are the workload's. Narrow and
 * packed integers take their whole range, and often its ends. Other integers are 0 or 1, which suit
 * any index. With `are_positive`, floats are small and positive and integers 0, which suits
 * logarithms, roots and indices into an axis of one. */
void kt_fill_operands(kt_arena *arena, const kt_workload *workload, bool are_positive,
                      kt_tensor *tensors);

/* Once the anchor has its data: shrinks the scale of an integer sum, so that few of the quantised
 * results saturate. */
void kt_fit_scales(kt_arena *arena, const kt_workload *workload, const kt_tensor *tensors,
                   int anchor);

#endif
