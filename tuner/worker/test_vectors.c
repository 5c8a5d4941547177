/* A sum's order is free, so each element is allowed what its epilogue makes of a slightly different
 * sum. That is tight where the epilogue is smooth, and lets a division by nearly zero, or a
 * comparison that is nearly a tie, pass. */
#include "tuner/worker/test_vectors.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/parallel.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "runtime/cpu/host.h"
#include "tuner/worker/segments.h"
#include "tuner/worker/test_operands.h"

enum { PART = 1024 };
static const double sum_error = 1e-4, function_error = 2e-5;

/* Of a sum whose factors keep 10 bits of mantissa: six deviations of what their rounding adds. */
static const double rounded_sum_error = 2.5e-3;

typedef struct evaluation {
  const kt_tensor *tensors;
  int stage;
  void *result;
} evaluation;

static size_t bytes_of(const kt_tensor *tensor) {
  return kt_tensor_bytes(tensor->dtype, &tensor->shape);
}

static kt_status evaluate_part(kt_arena *arena, int part, void *context) {
  const evaluation *job = context;
  int64_t begin = (int64_t)part * PART, all = kt_shape_elements(&job->tensors[job->stage].shape);
  kt_arena *scratch = kt_arena_child(arena);
  kt_status status = kt_evaluate(scratch, job->tensors, job->stage, begin,
                                 kt_lesser(begin + PART, all), job->result);
  kt_arena_destroy(scratch);
  return status;
}

static kt_status evaluate_stages(kt_arena *arena, kt_tensor *tensors, int first, int end) {
  for (int stage = first; stage < end; stage++) {
    evaluation job = {.tensors = tensors,
                      .stage = stage,
                      .result = kt_allocate(arena, bytes_of(&tensors[stage]), 1)};
    int parts = (int)kt_ceil_quotient(kt_shape_elements(&tensors[stage].shape), PART);
    KT_TRY(kt_parallel_for(arena, parts, kt_usable_cores(), evaluate_part, &job));
    tensors[stage].data = job.result;
  }
  return NULL;
}

typedef struct statistics {
  double size; /* the root mean square of the finite elements */
  int64_t finite;
} statistics;

static statistics statistics_of(const kt_tensor *tensor) {
  int64_t count = kt_shape_elements(&tensor->shape);
  if (!kt_is_float(tensor->dtype)) return (statistics){.size = 0, .finite = count};
  double (*element)(const void *, int64_t) = kt_traits_of(tensor->dtype)->to_double;
  statistics s = {0};
  for (int64_t i = 0; i < count; i++) {
    double real = element(tensor->data, i);
    if (isfinite(real)) s.size += real * real, s.finite++;
  }
  s.size = sqrt(s.size / (double)kt_greater(s.finite, 1));
  return s;
}

/* Widens the outputs' `tolerances` to what they become when every element of the sum errs by
 * `error`. */
static kt_status widen_tolerances(kt_arena *arena, const kt_workload *workload,
                                  const kt_tensor *exact, int sum, double error,
                                  float *const *tolerances) {
  kt_tensor *perturbed = kt_duplicate(arena, exact, (size_t)workload->count * sizeof *exact);
  float *sums = kt_duplicate(arena, exact[sum].data, bytes_of(&exact[sum]));
  double size = statistics_of(&exact[sum]).size;
  int64_t elements = kt_shape_elements(&exact[sum].shape);
  for (int64_t i = 0; i < elements; i++) sums[i] += (float)(error * (size + fabsf(sums[i])));
  perturbed[sum].data = sums;
  int end = sum + 1;
  while (end < workload->count && !exact[end].reducer) end++;
  KT_TRY(evaluate_stages(arena, perturbed, sum + 1, end));
  for (int port = workload->operand_count; port < workload->port_count; port++) {
    const kt_tensor *a = &exact[kt_port_position(workload, port)], *b = perturbed + (a - exact);
    float *tolerance = tolerances[port];
    elements = a->data == b->data ? 0 : kt_shape_elements(&a->shape);
    for (int64_t i = 0; i < elements; i++) {
      double change = fabs(kt_element_as_double(a->dtype, a->data, i) -
                           kt_element_as_double(a->dtype, b->data, i));
      if (!(change <= tolerance[i])) tolerance[i] = isnan(change) ? INFINITY : (float)change;
    }
  }
  return NULL;
}

static bool is_float_sum(const kt_tensor *stage) {
  return (stage->reducer == KT_REDUCE_SUM || stage->reducer == KT_REDUCE_PRODUCT) &&
         stage->dtype == KT_FLOAT32;
}

/* What a chain's earlier members pass on to the output, relative to its size. They may round their
 * results to 16 bits, or not. */
static double inherited_error(const kt_workload *workload) {
  double error = 0;
  if (workload->port_count > workload->operand_count + 1) return 0;
  for (int i = 0; i + 1 < workload->member_count; i++) {
    const kt_workload *member = workload->members[i].workload;
    const kt_tensor *output = kt_workload_output(member);
    if (kt_is_float(output->dtype))
      error +=
          kt_is_narrow(output->dtype) ? 2 * kt_traits_of(output->dtype)->epsilon : function_error;
  }
  /* The 16 bits that it ends in are all that is asked of the way there. */
  const kt_tensor *last = kt_workload_output(workload);
  bool is_narrow = workload->member_count && kt_is_float(last->dtype) && kt_is_narrow(last->dtype);
  return is_narrow ? fmax(error, 2 * kt_traits_of(last->dtype)->epsilon) : error;
}

static void add_rounding(const kt_tensor *output, double inherited, float *tolerance) {
  const kt_dtype_traits *traits = kt_traits_of(output->dtype);
  double size = statistics_of(output).size,
         last_place = kt_is_narrow(output->dtype) ? traits->epsilon : 0;
  int64_t elements = kt_shape_elements(&output->shape);
  for (int64_t i = 0; i < elements && kt_is_float(output->dtype); i++) {
    double real = fabs(traits->to_double(output->data, i));
    double error = (function_error + inherited) * (size + real) +
                   last_place * (real + traits->smallest_normal);
    tolerance[i] += isfinite(real) ? (float)error : INFINITY;
  }
  /* A function's last bits may take a quantised result to the next step. */
  bool may_step = kt_is_integer(output->dtype) && kt_is_narrow(output->dtype) &&
                  (inherited > 0 || (output->value->flags & KT_IS_COSTLY));
  for (int64_t i = 0; i < elements && may_step; i++) tolerance[i] += 1;
}

static kt_status find_tolerances(kt_arena *arena, const kt_workload *workload,
                                 const kt_tensor *tensors, bool rounds_factors,
                                 float *const *tolerances) {
  double inherited = inherited_error(workload);
  if (inherited > 0 && rounds_factors) inherited += rounded_sum_error;
  for (int sum = workload->operand_count; sum < workload->count; sum++) {
    if (!is_float_sum(&tensors[sum])) continue;
    double terms = (double)kt_shape_elements(&tensors[sum].reduction);
    double error = fmax(rounds_factors ? rounded_sum_error : sum_error, 4e-7 * sqrt(terms));
    KT_TRY(widen_tolerances(arena, workload, tensors, sum, error, tolerances));
    if (sum < workload->count - 1)
      KT_TRY(widen_tolerances(arena, workload, tensors, sum, -error, tolerances));
  }
  for (int port = workload->operand_count; port < workload->port_count; port++) {
    add_rounding(&tensors[kt_port_position(workload, port)], inherited, tolerances[port]);
  }
  return NULL;
}

static kt_status evaluate_with_fitted_scales(kt_arena *arena, const kt_workload *workload,
                                             kt_tensor *tensors) {
  for (int stage = workload->operand_count; stage < workload->count; stage++) {
    KT_TRY(evaluate_stages(arena, tensors, stage, stage + 1));
    if (tensors[stage].reducer && stage + 1 < workload->count)
      kt_fit_scales(arena, workload, tensors, stage);
  }
  return NULL;
}

kt_status kt_test_vectors_create(kt_arena *arena, const kt_workload *whole, double budget,
                                 bool rounds_factors, const kt_test_vectors **vectors) {
  kt_compact_workload compact = kt_compact(arena, whole, budget);
  const kt_workload *workload = &compact.workload;
  int count = workload->count, operands = workload->operand_count;
  kt_tensor *tensors = kt_duplicate(arena, workload->tensors, (size_t)count * sizeof *tensors);
  kt_arena *scratch = kt_arena_child(arena);
  kt_fill_operands(arena, workload, false, tensors);
  kt_status status = evaluate_with_fitted_scales(scratch, workload, tensors);
  if (status || statistics_of(&tensors[count - 1]).finite * 2 <
                    kt_shape_elements(&tensors[count - 1].shape)) {
    kt_status_free(status);
    kt_fill_operands(arena, workload, true, tensors);
    KT_TRY(evaluate_stages(scratch, tensors, operands, count));
  }
  float **tolerances = KT_NEW(arena, float *, workload->port_count);
  kt_test_vectors made = {.workload = whole,
                          .tensors = tensors,
                          .periods = compact.periods,
                          .tolerances = (const float *const *)tolerances};
  for (int port = operands; port < workload->port_count; port++) {
    int64_t elements = kt_shape_elements(&tensors[kt_port_position(workload, port)].shape);
    tolerances[port] = KT_NEW(arena, float, elements);
    made.bytes += (size_t)elements * sizeof(float);
  }
  KT_TRY(find_tolerances(scratch, workload, tensors, rounds_factors, tolerances));
  for (int i = operands, port = operands; i < count; i++) {
    bool is_output = i == kt_port_position(workload, port);
    tensors[i].data =
        is_output ? kt_duplicate(arena, tensors[i].data, bytes_of(&tensors[i])) : NULL;
    port += is_output;
  }
  kt_arena_destroy(scratch);
  for (int i = 0; i < count; i++) made.bytes += tensors[i].data ? bytes_of(&tensors[i]) : 0;
  *vectors = kt_duplicate(arena, &made, sizeof made);
  return NULL;
}

static const void *in_layout(kt_arena *arena, kt_layout layout, const kt_shape *shape,
                             kt_dtype dtype, const void *plain) {
  if (layout == KT_PLAIN) return plain;
  void *copy = kt_allocate(arena, kt_tensor_bytes(dtype, shape), 1);
  kt_copy_to_layout(layout, shape, kt_dtype_size(dtype), plain, copy);
  return copy;
}

static int position_of(const kt_test_vectors *vectors, int operand) {
  return kt_port_position(vectors->workload, operand);
}

const kt_tensor *kt_whole_operand(const kt_test_vectors *vectors, int operand) {
  return &vectors->workload->tensors[position_of(vectors, operand)];
}

static kt_periodic_tensor periodic(const kt_test_vectors *vectors, int operand) {
  int at = position_of(vectors, operand);
  return (kt_periodic_tensor){.shape = &vectors->workload->tensors[at].shape,
                              .compact_shape = &vectors->tensors[at].shape,
                              .periods = &vectors->periods[at],
                              .layout = vectors->layouts ? vectors->layouts[operand] : KT_PLAIN};
}

const kt_test_vectors *kt_test_vectors_in_layouts(kt_arena *arena, const kt_test_vectors *plain,
                                                  const kt_layout *layouts) {
  int count = plain->workload->count, ports = plain->workload->port_count;
  const float **tolerances = KT_NEW(arena, const float *, ports);
  kt_test_vectors *made = kt_duplicate(arena, plain, sizeof *plain);
  kt_tensor *tensors = kt_duplicate(arena, plain->tensors, (size_t)count * sizeof *tensors);
  made->tensors = tensors, made->tolerances = tolerances;
  made->layouts = kt_duplicate(arena, layouts, (size_t)ports * sizeof *layouts);
  for (int i = 0; i < ports; i++) {
    kt_tensor *tensor = &tensors[position_of(made, i)];
    kt_periodic_tensor whole = periodic(made, i);
    kt_layout layout = kt_compact_layout(&whole);
    tensor->data = in_layout(arena, layout, &tensor->shape, tensor->dtype, tensor->data);
    if (plain->tolerances[i])
      tolerances[i] = in_layout(arena, layout, &tensor->shape, KT_FLOAT32, plain->tolerances[i]);
  }
  return made;
}

typedef struct copy_job {
  const char *from;
  char *to;
  int64_t size; /* of an element */
} copy_job;

static void copy_segment(void *context, int64_t whole, int64_t compact, int64_t count) {
  const copy_job *job = context;
  memcpy(job->to + whole * job->size, job->from + compact * job->size, (size_t)(count * job->size));
}

kt_status kt_test_vectors_write(kt_arena *arena, const kt_test_vectors *vectors, int operand,
                                void *to) {
  const kt_tensor *tensor = &vectors->tensors[position_of(vectors, operand)];
  kt_periodic_tensor whole = periodic(vectors, operand);
  copy_job job = {.from = tensor->data, .to = to, .size = (int64_t)kt_dtype_size(tensor->dtype)};
  return kt_visit_segments(arena, &whole, copy_segment, &job);
}

typedef struct comparison {
  const kt_tensor *expected;
  const float *tolerance;
  const void *output;
  _Atomic int64_t wrong;
  int64_t whole, compact; /* of one that is */
} comparison;

static bool is_right(const comparison *job, int64_t whole, int64_t compact) {
  const kt_tensor *expected = job->expected;
  size_t size = kt_dtype_size(expected->dtype);
  const uint8_t *bytes = (const uint8_t *)job->output + (size_t)whole * size;
  float tolerance = job->tolerance[compact];
  if (memcmp(bytes, (const char *)expected->data + (size_t)compact * size, size) == 0) return true;
  if (isinf(tolerance)) return bytes[0] != KT_POISON || bytes[size - 1] != KT_POISON;
  return fabs(kt_element_as_double(expected->dtype, job->output, whole) -
              kt_element_as_double(expected->dtype, expected->data, compact)) <= tolerance &&
         (tolerance > 0 || expected->dtype == KT_FLOAT32);
}

static bool are_near(const float *got, const float *wanted, const float *tolerance, int64_t count) {
  int far = 0;
#pragma omp simd reduction(| : far)
  for (int64_t i = 0; i < count; i++) far |= !(fabsf(got[i] - wanted[i]) <= tolerance[i]);
  return !far;
}

static void compare_segment(void *context, int64_t whole, int64_t compact, int64_t count) {
  comparison *job = context;
  if (job->expected->dtype == KT_FLOAT32 &&
      are_near((const float *)job->output + whole, (const float *)job->expected->data + compact,
               job->tolerance + compact, count)) {
    return;
  }
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!is_right(job, whole + i, compact + i) && !wrong++) first = i;
  }
  if (wrong && atomic_fetch_add(&job->wrong, wrong) == 0) {
    job->whole = whole + first, job->compact = compact + first;
  }
}

kt_status kt_test_vectors_check(kt_arena *arena, const kt_test_vectors *vectors, int port,
                                const void *output, const char **fault) {
  const kt_tensor *expected = &vectors->tensors[position_of(vectors, port)];
  kt_periodic_tensor whole = periodic(vectors, port);
  comparison job = {.expected = expected, .tolerance = vectors->tolerances[port], .output = output};
  KT_TRY(kt_visit_segments(arena, &whole, compare_segment, &job));
  *fault = NULL;
  if (!job.wrong) return NULL;
  *fault = kt_format(arena,
                     "%" PRId64 " of %" PRId64 " outputs are wrong; number %" PRId64
                     " is %.8g, and should be %.8g",
                     (int64_t)job.wrong, kt_shape_elements(whole.shape), job.whole,
                     kt_element_as_double(expected->dtype, output, job.whole),
                     kt_element_as_double(expected->dtype, expected->data, job.compact));
  return NULL;
}
