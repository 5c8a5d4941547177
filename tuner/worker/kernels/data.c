/* Making a kernel's inputs, and judging its outputs. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tuner/worker/kernels/kernels.h"

void kt_fill_elements(const kt_fill *fill, kt_dtype dtype, int64_t count, void *elements) {
  size_t size = (size_t)count * kt_dtype_size(dtype), step = fill->pattern.size;
  for (size_t at = 0; step && at < size; at += step)
    memcpy((char *)elements + at, fill->pattern.data, step < size - at ? step : size - at);
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  kt_random random = {(uint64_t)fill->seed};
  for (int64_t i = 0; !step && i < count; i++) {
    double value = kt_random_unit(&random) * fill->limit;
    if (kt_is_float(dtype)) {
      traits->from_double(elements, i, value);
    } else {
      kt_set_integer_element(dtype, elements, i, (int64_t)fmin(fmax(value, -0x1p62), 0x1p62));
    }
  }
}

/* A sum that cancels errs by a share of its terms, which this stands for. It is the power of two
 * above the median, leaving out zeros and such sentinels as FLT_MAX, so outliers loosen no check.
 */
static double typical_magnitude(const kt_kernel_argument *facts, const void *elements) {
  enum { LEAST_EXPONENT = -1074, SENTINEL_EXPONENT = 100 };
  int64_t counts[SENTINEL_EXPONENT - LEAST_EXPONENT] = {0}, all = 0;
  for (int64_t i = 0; i < facts->elements; i++) {
    double size = fabs(kt_element_as_double(facts->dtype, elements, i));
    if (size > 0 && size < ldexp(1, SENTINEL_EXPONENT))
      counts[ilogb(size) - LEAST_EXPONENT]++, all++;
  }
  int binade = 0;
  for (int64_t seen = counts[0]; 2 * seen < all;) seen += counts[++binade];
  return ldexp(2, binade + LEAST_EXPONENT);
}

static double allowed_difference(const kt_kernel_argument *facts, double right, double typical) {
  if (facts->validation == KT_EACH_RELATIVE_DIFFERENCE) return facts->threshold * fabs(right);
  if (facts->validation != KT_WITHIN_ROUNDING) return facts->threshold;
  double share = facts->dtype == KT_FLOAT16 ? 1e-2 : facts->dtype == KT_FLOAT32 ? 1e-4 : 1e-10;
  return kt_is_float(facts->dtype) ? share * (fabs(right) + typical) : 0;
}

const char *kt_compare_output(kt_arena *arena, const kt_held_argument *argument,
                              const void *actual) {
  const kt_kernel_argument *facts = &argument->facts;
  if (memcmp(actual, argument->expected, argument->bytes) == 0) return NULL;
  double typical = typical_magnitude(facts, argument->expected), sum = 0;
  for (int64_t i = 0; i < facts->elements; i++) {
    double own = kt_element_as_double(facts->dtype, actual, i),
           right = kt_element_as_double(facts->dtype, argument->expected, i);
    double difference = own == right || (isnan(own) && isnan(right)) ? 0 : fabs(own - right);
    if (facts->dtype == KT_INT64 && kt_integer_element(KT_INT64, actual, i) !=
                                        kt_integer_element(KT_INT64, argument->expected, i))
      difference = fmax(difference, 1);
    sum += difference;
    if (difference != 0 &&
        !(isfinite(difference) && difference <= allowed_difference(facts, right, typical)))
      return kt_format(arena, "element %" PRId64 " of '%s' is %.9g, and should be %.9g", i,
                       facts->name, own, right);
  }
  if (facts->validation != KT_SUM_OF_DIFFERENCES || sum <= facts->threshold) return NULL;
  return kt_format(arena, "the differences in '%s' sum to %.9g, past %.9g", facts->name, sum,
                   facts->threshold);
}
