/* The "KernelSpecification" of a T1 file. docs/kernels.md lists what is read of it. */
#ifndef KT_SPEC_KERNEL_H
#define KT_SPEC_KERNEL_H

#include "base/device.h"
#include "base/kernel_arguments.h"
#include "spec/record.h"

typedef struct kt_own_kernel {
  const char *path;          /* of the specification, beside which its files are */
  const json_t *root, *json; /* the whole file, and its "KernelSpecification" */
  kt_specification space;
  const int *default_choices;
  kt_backend backend;
  kt_words options;
  const char *source, *source_path; /* the first is NULL if that file is absent */
  kt_words included;                /* the paths of the files that are part of the source */
  kt_kernel_arguments arguments;    /* without their vectors' data, until that is loaded */
  kt_kernel_identity identity;
} kt_own_kernel;

/* All that a lookup needs. */
kt_status kt_read_kernel(kt_arena *arena, const char *path, const json_t *root,
                         kt_datum problem_size, kt_own_kernel *kernel);

/* In spec/arguments.c: a step of that, and what tuning needs besides. */
kt_status kt_read_arguments(kt_arena *arena, kt_own_kernel *kernel);
kt_status kt_load_argument_data(kt_arena *arena, kt_own_kernel *kernel);

/* The bytes of the local argument at `position`, where the names have `values`. */
kt_status kt_local_argument_bytes(kt_arena *arena, const kt_own_kernel *kernel, int position,
                                  const kt_datum *values, int64_t *bytes);

/* A number, or a string that is a formula of the specification's names. */
kt_status kt_evaluate_member(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                             const kt_datum *values, kt_datum *number);

/* The same, rounded up to a whole number that must be from `least` to `most`. */
kt_status kt_evaluate_count(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                            const kt_datum *values, int64_t least, int64_t most, int64_t *count);

kt_status kt_kernel_launch_of(kt_arena *arena, const kt_own_kernel *kernel, const int *choices,
                              kt_kernel_launch *launch);

#endif
