/* The trigonometric and hyperbolic functions that the back ends lack, from those that they have. */
#include "compiler/ops/trigonometry.h"

#include <math.h>

#include "compiler/ops/float64.h"

static const kt_expr *over(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_DIV, a, b);
}

static const kt_expr *exceeds(kt_pool *pool, const kt_expr *x, float limit) {
  return kt_binary(pool, KT_LESS, kt_float(pool, limit), x);
}

static const kt_expr *one_minus(kt_pool *pool, const kt_expr *x) {
  return kt_sub(pool, kt_float(pool, 1), x);
}

/* An odd function of `x`, from its value at |x|. A zero keeps its sign. */
static const kt_expr *with_sign_of(kt_pool *pool, const kt_expr *x, const kt_expr *magnitude) {
  const kt_expr *zero = kt_float(pool, 0);
  const kt_expr *sign =
      kt_select(pool, kt_binary(pool, KT_LESS, x, zero), kt_float(pool, -1), kt_float(pool, 1));
  return kt_select(pool, kt_binary(pool, KT_EQUAL, x, zero), x, kt_mul(pool, magnitude, sign));
}

/* x + c[0] * x^3 + c[1] * x^5 + ... */
static const kt_expr *odd_series(kt_node *node, const kt_expr *x, int count, const double *c) {
  kt_pool *pool = node->pool;
  const kt_expr *square = kt_mul(pool, x, x), *sum = kt_real(node, c[count - 1]);
  for (int k = count - 2; k >= 0; k--)
    sum = kt_add(pool, kt_mul(pool, sum, square), kt_real(node, c[k]));
  return kt_mul(pool, x, kt_plus_real(pool, kt_mul(pool, sum, square), 1));
}

/* The angle of a point with no negative coordinate. Turned by a multiple of 45 degrees, it is
 * within 22.5 of 0, where the series is short. */
static const kt_expr *angle_of(kt_node *node, const kt_expr *y, const kt_expr *x) {
  kt_pool *pool = node->pool;
  double terms[19];
  for (int k = 0; k < KT_COUNT(terms); k++) terms[k] = (k % 2 ? 1.0 : -1.0) / (2 * k + 3);
  const kt_expr *is_steep = kt_binary(pool, KT_LESS, kt_times_real(pool, x, (float)M_SQRT2 + 1), y);
  const kt_expr *is_flat = kt_binary(pool, KT_LESS, y, kt_times_real(pool, x, (float)M_SQRT2 - 1));
  const kt_expr *rise = kt_select(pool, is_steep, kt_unary(pool, KT_NEG, x),
                                  kt_select(pool, is_flat, y, kt_sub(pool, y, x)));
  const kt_expr *run =
      kt_select(pool, is_steep, y, kt_select(pool, is_flat, x, kt_add(pool, y, x)));
  const kt_expr *turn =
      kt_select(pool, is_steep, kt_real(node, M_PI_2),
                kt_select(pool, is_flat, kt_float(pool, 0), kt_real(node, M_PI_4)));
  return kt_add(
      pool, turn,
      odd_series(node, over(pool, rise, run), node->is_double ? KT_COUNT(terms) : 7, terms));
}

/* Dividing by what 1 + u kept of a small u makes up for its rounding. */
const kt_expr *kt_log_of_one_plus(kt_pool *pool, const kt_expr *u) {
  const kt_expr *sum = kt_plus_real(pool, u, 1), *kept = kt_plus_real(pool, sum, -1);
  const kt_expr *share =
      kt_select(pool, exceeds(pool, u, 1), kt_float(pool, 1), over(pool, u, kept));
  return kt_select(pool, kt_binary(pool, KT_EQUAL, kept, kt_float(pool, 0)), u,
                   kt_mul(pool, kt_unary(pool, KT_LOG, sum), share));
}

static const kt_expr *tangent(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  return over(pool, kt_unary(pool, KT_SIN, x[0]), kt_unary(pool, KT_COS, x[0]));
}

static const kt_expr *arc_tangent(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  return with_sign_of(pool, x[0], angle_of(node, kt_unary(pool, KT_ABS, x[0]), kt_float(pool, 1)));
}

static const kt_expr *arc_sine(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *cosine =
      kt_unary(pool, KT_SQRT, kt_mul(pool, one_minus(pool, x[0]), kt_plus_real(pool, x[0], 1)));
  return with_sign_of(pool, x[0], angle_of(node, kt_unary(pool, KT_ABS, x[0]), cosine));
}

static const kt_expr *arc_cosine(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *half = angle_of(node, kt_unary(pool, KT_SQRT, one_minus(pool, x[0])),
                                 kt_unary(pool, KT_SQRT, kt_plus_real(pool, x[0], 1)));
  return kt_times_real(pool, half, 2);
}

/* (exp(a) + sign * exp(-a)) / 2, through a root, since exp(a) overflows before that does. */
static const kt_expr *mean_of_exponentials(kt_pool *pool, const kt_expr *a, float sign) {
  const kt_expr *root = kt_unary(pool, KT_EXP, kt_times_real(pool, a, 0.5F));
  const kt_expr *larger = kt_mul(pool, kt_times_real(pool, root, 0.5F), root);
  return kt_add(pool, larger, over(pool, kt_float(pool, sign / 4), larger));
}

static const kt_expr *hyperbolic_sine(kt_node *node, const kt_expr *const *x) {
  double terms[9] = {1.0 / 6};
  for (int k = 1; k < KT_COUNT(terms); k++) terms[k] = terms[k - 1] / ((2 * k + 2) * (2 * k + 3));
  kt_pool *pool = node->pool;
  const kt_expr *a = kt_unary(pool, KT_ABS, x[0]);
  return kt_select(pool, exceeds(pool, a, 1),
                   with_sign_of(pool, x[0], mean_of_exponentials(pool, a, -1)),
                   odd_series(node, x[0], node->is_double ? KT_COUNT(terms) : 4, terms));
}

static const kt_expr *hyperbolic_cosine(kt_node *node, const kt_expr *const *x) {
  return mean_of_exponentials(node->pool, kt_unary(node->pool, KT_ABS, x[0]), 1);
}

/* log(1 + u), for a 1 + u that tends to 2 * a, and may overflow. */
static const kt_expr *log_near_double(kt_node *node, const kt_expr *a, const kt_expr *u) {
  kt_pool *pool = node->pool;
  return kt_select(pool, exceeds(pool, a, node->is_double ? 0x1p27F : 4096),
                   kt_add(pool, kt_unary(pool, KT_LOG, a), kt_real(node, M_LN2)),
                   kt_log_of_one_plus(pool, u));
}

static const kt_expr *area_sine(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *a = kt_unary(pool, KT_ABS, x[0]), *square = kt_mul(pool, a, a);
  const kt_expr *root = kt_unary(pool, KT_SQRT, kt_plus_real(pool, square, 1));
  const kt_expr *u = kt_add(pool, a, over(pool, square, kt_plus_real(pool, root, 1)));
  return with_sign_of(pool, x[0], log_near_double(node, a, u));
}

static const kt_expr *area_cosine(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *excess = kt_plus_real(pool, x[0], -1);
  const kt_expr *root = kt_mul(pool, kt_unary(pool, KT_SQRT, excess),
                               kt_unary(pool, KT_SQRT, kt_plus_real(pool, x[0], 1)));
  return log_near_double(node, x[0], kt_add(pool, excess, root));
}

static const kt_expr *area_tangent(kt_node *node, const kt_expr *const *x) {
  kt_pool *pool = node->pool;
  const kt_expr *a = kt_unary(pool, KT_ABS, x[0]);
  const kt_expr *u = over(pool, kt_times_real(pool, a, 2), one_minus(pool, a));
  return with_sign_of(pool, x[0], kt_times_real(pool, kt_log_of_one_plus(pool, u), 0.5F));
}

const kt_operator kt_trigonometry_operators[] = {
    {"Tan", 1, "f", .formula = tangent},          {"Atan", 1, "f", .formula = arc_tangent},
    {"Asin", 1, "f", .formula = arc_sine},        {"Acos", 1, "f", .formula = arc_cosine},
    {"Sinh", 1, "f", .formula = hyperbolic_sine}, {"Cosh", 1, "f", .formula = hyperbolic_cosine},
    {"Asinh", 1, "f", .formula = area_sine},      {"Acosh", 1, "f", .formula = area_cosine},
    {"Atanh", 1, "f", .formula = area_tangent},   {0},
};
