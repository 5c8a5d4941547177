/* Samples of a model with ranges: its workloads at a few sizes. They are ordinary workloads, so
 * they are tuned, logged and looked up like those of a model with fixed shapes, and share their
 * records.
 */
#ifndef KT_COMPILER_SELECT_SAMPLES_H
#define KT_COMPILER_SELECT_SAMPLES_H

#include "compiler/select/sample_sizes.h"

typedef struct kt_size_samples {
  const kt_program *model; /* with its blocks fused */
  kt_sizes_list sizes;
  const kt_program *program; /* calls each sample as often as the model would; it cannot be run */
  const double *importances; /* of its workloads: they make each of the sizes count alike */
  const int *calls;          /* see kt_sample_call */
} kt_size_samples;

kt_status kt_take_samples(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                          kt_sizes_list sizes, const kt_size_samples **samples);

/* The call that samples one of the model's at one of the sizes; -1 if there is none. */
int kt_sample_call(const kt_size_samples *samples, int sizes, int call);

/* The model with layout choice number `choice` for its feature maps, and spaces for `sizes`. */
kt_status kt_assign_ranged(kt_arena *arena, const kt_program *model, const kt_setting *setting,
                           int choice, const kt_sizes *sizes,
                           const kt_layout_assignment **assignment);

/* The time of all the samples at one of the sizes, by a selection for their program. */
double kt_sampled_seconds(const kt_size_samples *samples, const kt_selection *selection, int sizes);

#endif
