/* Pow, for each pair of a base's and an exponent's type.
 *
 * ONNX raises an integer to a float power in float64 and cuts the result to an integer. Not every
 * device has float64, so here that power is worked out in fixed point, rounded to 53 bits and then
 * cut. A number "in Qn" is stored times 2^n; the high half of a product of Qm and Qn is in
 * Q(m + n - 64). */
#include <math.h>

#include "compiler/ops/opset6.h"
#include "compiler/ops/stage.h"

#define POWER_OF_TWO(n) ((int64_t)1 << (n))

static const kt_expr *less(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_LESS, a, b);
}

static const kt_expr *equal(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_EQUAL, a, b);
}

static const kt_expr *is_negative(kt_pool *pool, const kt_expr *x) {
  return less(pool, x, kt_zero(pool, x->type));
}

/* A float base. */

/* The cheaper forms give what C's pow gives for infinities, NaNs and zeros too. */
static const kt_expr *real_power(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *base = x[0], *exponent = kt_cast(pool, x[1], KT_FLOAT32);
  const kt_expr *square = kt_mul(pool, base, base);
  if (exponent == kt_float(pool, 1)) return base;
  if (exponent == kt_float(pool, 2)) return square;
  if (exponent == kt_float(pool, 3)) return kt_mul(pool, square, base);
  if (exponent != kt_float(pool, 0.5F)) return kt_binary(pool, KT_POW, base, exponent);
  return kt_select(pool, equal(pool, base, kt_float(pool, -INFINITY)), kt_float(pool, INFINITY),
                   kt_unary(pool, KT_ABS, kt_unary(pool, KT_SQRT, base)));
}

/* A float32 drops the low bits of a large integer exponent, so those get a power of their own. From
 * 2^32 on, only the sign and the parity matter. */
static const kt_expr *power_in_two_parts(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *high = kt_scale(pool, kt_truncated_quotient(pool, x[1], kt_int(pool, 256)), 256);
  return kt_mul(pool, real_power(node, (const kt_expr *[]){x[0], high}),
                real_power(node, (const kt_expr *[]){x[0], kt_sub(pool, x[1], high)}));
}

static bool is_exact_as_floats(const kt_node_value *x) {
  if (kt_is_float(x->dtype) || kt_is_narrow(x->dtype)) return true;
  for (int64_t i = 0; x->data && i < kt_most_elements(&x->shape); i++) {
    int64_t element = kt_integer_element(x->dtype, x->data, i);
    if (element < -POWER_OF_TWO(24) || element > POWER_OF_TWO(24)) return false;
  }
  return x->data;
}

/* An integer base and an integer exponent. */

/* Exact, as a product of up to 63 factors: any base but 0, 1 and -1 overflows by then. */
static const kt_node_value *integer_power(kt_node *node, const kt_node_value *x,
                                          const kt_node_value *y) {
  kt_pool *pool = node->pool;
  kt_shape shape = kt_broadcast_shapes(node, &x->shape, &y->shape),
           factors = {.rank = 1, .dims = {63}};
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *base = kt_broadcast_at(node, x, &shape, i);
  const kt_expr *exponent = kt_broadcast_at(node, y, &shape, i);
  const kt_expr *count = kt_select(pool, kt_inside(pool, exponent, 64), exponent,
                                   kt_offset(pool, kt_remainder(pool, exponent, 2), 62));
  if (count->op == KT_CONSTANT) factors.dims[0] = count->number;
  const kt_expr *is_unit = kt_inside(pool, kt_offset(pool, base, 1), 3);
  const kt_expr *inverse = kt_select(pool, is_unit, base, kt_int(pool, 0));
  const kt_expr *factor = kt_select(pool, is_negative(pool, exponent), inverse, base);
  const kt_expr *counts = less(pool, kt_reduction_axes(node, &factors).at[0], count);
  return kt_reduce(node, KT_REDUCE_PRODUCT, x->dtype, &shape, &factors, factor, counts);
}

/* An integer base and a float exponent. A size from 2^63 up to 2^64 wraps, and so is negative. */

#define MAP(formula, ...)                                                                          \
  kt_map_elements(node, formula, KT_COUNT(((const kt_node_value *[]){__VA_ARGS__})),               \
                  (const kt_node_value *[]){__VA_ARGS__})

enum { EXPONENT_BITS = 29 }; /* A float32 has no finer ones from 2^-6 on; below, a power is 1. */

static const kt_expr *high_product(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_MULHI, a, b);
}

/* The sum of coefficients[k] * x^k, in the coefficients' format, for an `x` in Q64. */
static const kt_expr *polynomial(kt_pool *pool, const kt_expr *x, const int64_t *coefficients,
                                 int count) {
  const kt_expr *sum = kt_int(pool, coefficients[count - 1]);
  for (int k = count - 2; k >= 0; k--) {
    sum = kt_offset(pool, high_product(pool, sum, x), coefficients[k]);
  }
  return sum;
}

/* 2^n wrapped to 64 bits; 0 for a negative `n`. */
static const kt_expr *two_to(kt_node *node, const kt_expr *n) {
  void *elements;
  const kt_node_value *table =
      kt_new_constant(node, KT_INT64, &(kt_shape){.rank = 1, .dims = {64}}, &elements);
  for (int k = 0; k < 64; k++) ((uint64_t *)elements)[k] = (uint64_t)1 << k;
  return kt_at(node, table, (kt_indices){.at = {n}});
}

static const kt_expr *saturated(kt_pool *pool, const kt_expr *size) {
  return kt_select(pool, is_negative(pool, size), kt_int(pool, INT64_MAX), size);
}

/* A size as the nearest float64, where a tie goes to the even one; INT64_MAX from 2^63 on. */
static const kt_expr *to_53_bits(kt_node *node, const kt_expr *const *x) {
  enum { SPARE_BITS = 10 };
  kt_pool *pool = node->pool;
  void *elements;
  const kt_node_value *table =
      kt_new_constant(node, KT_INT64, &(kt_shape){.rank = 1, .dims = {1 << SPARE_BITS}}, &elements);
  int64_t *units = elements;
  for (int k = 0; k < 1 << SPARE_BITS; k++) units[k] = k ? 2 * units[k / 2] : 1;

  const kt_expr *size = saturated(pool, x[0]);
  const kt_expr *unit =
      kt_at(node, table, (kt_indices){.at = {kt_quotient(pool, size, POWER_OF_TWO(53))}});
  const kt_expr *is_odd = kt_remainder(pool, kt_binary(pool, KT_DIV, size, unit), 2);
  size = kt_add(pool, size, kt_quotient(pool, kt_offset(pool, kt_add(pool, unit, is_odd), -1), 2));
  return saturated(pool, kt_sub(pool, size, kt_binary(pool, KT_MOD, size, unit)));
}

static const kt_expr *magnitude(kt_node *node, const kt_expr *const *x) {
  return kt_binary(node->pool, KT_MAX, x[0], kt_unary(node->pool, KT_NEG, x[0]));
}

/* The n with size = 2^n * (1 + t), where |t| <= 1/3. */
static const kt_node_value *binary_exponents(kt_node *node, const kt_node_value *sizes) {
  kt_pool *pool = node->pool;
  kt_shape powers = {.rank = 1, .dims = {63}};
  const kt_expr *power = two_to(node, kt_reduction_axes(node, &powers).at[0]);
  const kt_expr *is_past = less(pool, kt_add(pool, power, kt_quotient(pool, power, 3)),
                                kt_at(node, sizes, kt_axes(node, &sizes->shape)));
  return kt_reduce(node, KT_REDUCE_SUM, KT_INT64, &sizes->shape, &powers,
                   kt_cast(pool, is_past, KT_INT64), NULL);
}

/* From the size and n, that t in Q64: the 1 wraps away. */
static const kt_expr *binary_fraction(kt_node *node, const kt_expr *const *x) {
  return kt_mul(node->pool, x[0], two_to(node, kt_sub(node->pool, kt_int(node->pool, 64), x[1])));
}

/* From t, log2(1 + t) in Q62. */
static const kt_expr *logarithm(kt_node *node, const kt_expr *const *x) {
  const int64_t log2_of_e = 0x5c551d94ae0bf85e;
  int64_t series[39] = {0};
  for (int k = 1; k < KT_COUNT(series); k++) series[k] = (log2_of_e + k / 2) / (k % 2 ? k : -k);
  return polynomial(node->pool, x[0], series, KT_COUNT(series));
}

/* The exponent in Q29, within [0, 64]; 0 for a NaN. */
static const kt_expr *fixed_exponent(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *scaled = kt_mul(pool, x[0], kt_float(pool, POWER_OF_TWO(EXPONENT_BITS)));
  return kt_clamp(pool, kt_cast(pool, scaled, KT_INT64), 0, POWER_OF_TWO(EXPONENT_BITS + 6));
}

static const kt_expr *whole_exponent(kt_node *node, const kt_expr *const *x) {
  return kt_quotient(node->pool, x[0], POWER_OF_TWO(EXPONENT_BITS));
}

/* The power is 2^(k + u), with a whole k and |u| <= 1/2. From the exponent, n and the logarithm,
 * this is u in Q64: the k wraps away. */
static const kt_expr *result_fraction(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *part = kt_remainder(pool, x[0], POWER_OF_TWO(EXPONENT_BITS));
  part = kt_scale(pool, part, POWER_OF_TWO(63 - EXPONENT_BITS));
  const kt_expr *u = kt_scale(pool, kt_mul(pool, x[0], x[1]), POWER_OF_TWO(64 - EXPONENT_BITS));
  u = kt_step(pool, kt_mul(pool, whole_exponent(node, x), x[2]), 4, u);
  return kt_step(pool, high_product(pool, part, x[2]), 8, u);
}

/* From the same and u, that k. The product is in Q49. */
static const kt_expr *result_exponent(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *rough =
      kt_step(pool, x[1], POWER_OF_TWO(20), kt_quotient(pool, x[2], POWER_OF_TWO(42)));
  const kt_expr *k =
      kt_sub(pool, kt_mul(pool, x[0], rough), kt_quotient(pool, x[3], POWER_OF_TWO(15)));
  return kt_quotient(pool, kt_offset(pool, k, POWER_OF_TWO(48)), POWER_OF_TWO(49));
}

/* From u, 2^u in Q62. */
static const kt_expr *exponential(kt_node *node, const kt_expr *const *x) {
  const uint64_t ln_2 = 0xb17217f7d1cf79ac; /* in Q64 */
  int64_t series[17] = {POWER_OF_TWO(62)};
  for (int k = 1; k < KT_COUNT(series); k++) {
    series[k] = (int64_t)(((__int128)series[k - 1] * ln_2 / k + INT64_MAX) >> 64);
  }
  return polynomial(node->pool, x[0], series, KT_COUNT(series));
}

/* From 2^u and k, the whole part of the power. */
static const kt_expr *shifted(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *places = kt_sub(pool, kt_int(pool, 62), x[1]);
  return kt_select(pool, is_negative(pool, places), saturated(pool, kt_scale(pool, x[0], 2)),
                   kt_binary(pool, KT_DIV, x[0], two_to(node, places)));
}

/* Its logarithm is good to about 2^-56, so a result that a float64 holds exactly comes out so. */
static const kt_node_value *fractional_power(kt_node *node, const kt_node_value *sizes,
                                             const kt_node_value *y) {
  const kt_node_value *n = binary_exponents(node, sizes), *t = MAP(binary_fraction, sizes, n);
  const kt_node_value *log = MAP(logarithm, t), *u = MAP(result_fraction, y, n, log);
  const kt_node_value *k = MAP(result_exponent, y, n, log, u), *power = MAP(exponential, u);
  power = MAP(to_53_bits, power);
  return MAP(shifted, power, k);
}

static const kt_expr *is_whole(kt_pool *pool, const kt_expr *x) {
  return equal(pool, kt_unary(pool, KT_FLOOR, x), x);
}

/* From the exponent, the power if that is whole, and the power otherwise. */
static const kt_expr *either_power(kt_node *node, const kt_expr *const *x) {
  return kt_select(node->pool, is_whole(node->pool, x[0]), x[1], x[2]);
}

/* From the base, the exponent and the size that a positive exponent gives short of overflow. As in
 * a Cast, a NaN becomes 0 and the rest saturates. */
static const kt_expr *signed_power(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *zero = kt_int(pool, 0), *one = kt_int(pool, 1), *y = x[1];
  const kt_expr *most = kt_int(pool, kt_traits_of(node->inputs[0]->dtype)->most);
  const kt_expr *real = kt_unary(pool, KT_ABS, kt_cast(pool, x[0], KT_FLOAT32));
  const kt_expr *log = kt_mul(pool, y, kt_unary(pool, KT_LOG, real));

  const kt_expr *size = kt_select(pool, less(pool, log, kt_float(pool, (float)(63.25 * M_LN2))),
                                  x[2], kt_int(pool, INT64_MAX));
  size =
      kt_select(pool, kt_binary(pool, KT_LESS_EQUAL, kt_float(pool, -0x1p-54F), log), size, zero);
  size = kt_select(pool,
                   kt_binary(pool, KT_OR, equal(pool, real, kt_float(pool, 1)),
                             equal(pool, y, kt_float(pool, 0))),
                   one, size);

  const kt_expr *positive = kt_binary(pool, KT_MIN, size, most);
  const kt_expr *negative = kt_select(pool, less(pool, size, kt_int(pool, INT64_MAX)),
                                      kt_unary(pool, KT_NEG, size), kt_int(pool, INT64_MIN));
  negative = kt_binary(pool, KT_MAX, negative, kt_sub(pool, kt_int(pool, -1), most));
  const kt_expr *is_even = is_whole(pool, kt_mul(pool, y, kt_float(pool, 0.5F)));
  return kt_select(
      pool, is_negative(pool, x[0]),
      kt_select(pool, is_whole(pool, y), kt_select(pool, is_even, positive, negative), zero),
      positive);
}

static bool may_have_fractions(const kt_node_value *y) {
  for (int64_t i = 0; y->data && i < kt_most_elements(&y->shape); i++) {
    double element = kt_element_as_double(y->dtype, y->data, i);
    if (floor(element) != element) return true;
  }
  return !y->data;
}

static const kt_node_value *power_by_float(kt_node *node, const kt_node_value *x,
                                           const kt_node_value *y) {
  const kt_node_value *base = kt_convert(node, x, KT_INT64), *sizes = MAP(magnitude, base);
  if (x->dtype == KT_INT64) sizes = MAP(to_53_bits, sizes);
  const kt_node_value *fixed = MAP(fixed_exponent, y);
  const kt_node_value *power = integer_power(node, sizes, MAP(whole_exponent, fixed));
  power = MAP(to_53_bits, power);
  if (may_have_fractions(y)) {
    const kt_node_value *fractional = fractional_power(node, sizes, fixed);
    power = MAP(either_power, y, power, fractional);
  }
  return kt_convert(node, MAP(signed_power, base, y, power), x->dtype);
}

static const kt_node_value *power(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *y = node->inputs[1];
  if (node->is_double) {
    const kt_node_value *powers =
        MAP(real_power, kt_convert(node, x, KT_FLOAT64), kt_convert(node, y, KT_FLOAT64));
    node->is_double = false;
    return kt_convert(node, powers, x->dtype);
  }
  if (kt_is_float(x->dtype))
    return MAP(is_exact_as_floats(y) ? real_power : power_in_two_parts, x, y);
  return kt_is_float(y->dtype) ? power_by_float(node, x, y) : integer_power(node, x, y);
}

const kt_operator kt_power_operators[] = {
    {"Pow", 6, "nn", power, .from_opset_6 = kt_broadcast_from_axis},
    {0},
};
