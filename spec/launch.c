/* The formulas of a kernel's specification, and the grid that they give a configuration. */
#include <inttypes.h>
#include <math.h>

#include "spec/kernel.h"

kt_status kt_evaluate_member(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                             const kt_datum *values, kt_datum *number) {
  if (!kt_datum_of_json(given, number))
    return kt_fail(KT_INVALID, "it must be a number or a formula");
  if (number->kind != KT_TEXT_DATUM) return NULL;
  const char *text = number->text;
  const kt_python_formula *formula;
  int last_name;
  kt_status status = kt_parse_formula(arena, text, kernel->space.names, &formula, &last_name);
  if (!status) status = kt_evaluate_formula(arena, formula, values, number);
  if (!status && number->kind > KT_REAL_DATUM) status = kt_fail(KT_INVALID, "it gives no number");
  return kt_annotate(status, "'%.200s'", text);
}

kt_status kt_evaluate_count(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                            const kt_datum *values, int64_t least, int64_t most, int64_t *count) {
  kt_datum number;
  KT_TRY(kt_evaluate_member(arena, kernel, given, values, &number));
  double whole = number.kind == KT_REAL_DATUM ? ceil(number.real) : (double)number.integer;
  if (whole < (double)least || whole > (double)most)
    return kt_fail(KT_INVALID, "it is %.0f, and must be from %" PRId64 " to %" PRId64, whole, least,
                   most);
  *count = (int64_t)whole;
  return NULL;
}

static const char *const axis_names[] = {"X", "Y", "Z"};

static kt_status extent_of(kt_arena *arena, const kt_own_kernel *kernel, const char *key, int axis,
                           const kt_datum *values, int64_t *extent) {
  const json_t *given = json_object_get(json_object_get(kernel->json, key), axis_names[axis]);
  *extent = 1;
  if (!given && axis > 0) return NULL;
  return kt_annotate(kt_evaluate_count(arena, kernel, given, values, 1, UINT32_MAX, extent),
                     "\"%s\" of \"%s\"", axis_names[axis], key);
}

/* As in Kernel Tuner, divisors of the problem size take the place of the global size. */
static kt_status blocks_of(kt_arena *arena, const kt_own_kernel *kernel, int axis,
                           const kt_datum *values, kt_kernel_launch *launch) {
  const char *key = kt_format(arena, "GridDiv%s", axis_names[axis]);
  const json_t *divisors = json_object_get(kernel->json, key);
  int64_t *blocks = &launch->blocks[axis];
  if (json_array_size(divisors) && axis < kernel->space.problem_size.count) {
    *blocks = kernel->space.problem_size.items[axis].integer;
    for (size_t i = 0; i < json_array_size(divisors); i++) {
      int64_t divisor = 1;
      KT_TRY(kt_annotate(kt_evaluate_count(arena, kernel, json_array_get(divisors, i), values, 1,
                                           INT32_MAX, &divisor),
                         "\"%s\"", key));
      *blocks = (*blocks - 1) / divisor + 1;
    }
    return *blocks <= UINT32_MAX ? NULL
                                 : kt_fail(KT_INVALID, "\"%s\" leaves more than 2^32 blocks", key);
  }
  if (!json_object_get(kernel->json, "GlobalSize") && axis < kernel->space.problem_size.count) {
    *blocks =
        kt_ceil_quotient(kernel->space.problem_size.items[axis].integer, launch->threads[axis]);
    return *blocks <= UINT32_MAX
               ? NULL
               : kt_fail(KT_INVALID, "the problem size needs more than 2^32 blocks");
  }
  KT_TRY(extent_of(arena, kernel, "GlobalSize", axis, values, blocks));
  bool counts_threads = json_object_get(kernel->json, "GlobalSizeType")
                            ? kt_json_says(kernel->json, "GlobalSizeType", "OpenCL")
                            : kernel->backend == KT_OPENCL;
  if (counts_threads) *blocks = kt_ceil_quotient(*blocks, launch->threads[axis]);
  return NULL;
}

kt_status kt_kernel_launch_of(kt_arena *arena, const kt_own_kernel *kernel, const int *choices,
                              kt_kernel_launch *launch) {
  *launch = (kt_kernel_launch){{1, 1, 1}, {1, 1, 1}};
  if (kernel->backend == KT_CPU) return NULL;
  kt_datum values[KT_MOST_PARAMETERS + 1];
  kt_bind_names(&kernel->space, choices, values);
  for (int axis = 0; axis < KT_COUNT(axis_names); axis++) {
    KT_TRY(extent_of(arena, kernel, "LocalSize", axis, values, &launch->threads[axis]));
    KT_TRY(blocks_of(arena, kernel, axis, values, launch));
  }
  for (int i = 0; i < kernel->arguments.count; i++) {
    if (kernel->arguments.items[i].memory == KT_LOCAL_ARGUMENT)
      KT_TRY(kt_local_argument_bytes(arena, kernel, i, values, &launch->local_bytes[i]));
  }
  const json_t *shared = json_object_get(kernel->json, "SharedMemory");
  if (!shared || json_is_null(shared)) return NULL;
  return kt_annotate(
      kt_evaluate_count(arena, kernel, shared, values, 0, 1 << 24, &launch->shared_bytes),
      "\"SharedMemory\"");
}
