/* Exporters spell one activation in many ways, so it is recognised by its values at a few points
 * rather than by its form. */
#include "ir/activations.h"

#include <math.h>

#include "ir/evaluate.h"

enum { DEEPEST_ARGUMENT = 12, MOST_STEPS = 128 };

static const double points[] = {-1, -80, -7, -2.7, -0.3, 0.4, 1.1, 2.4, 5, 7, 80, 5000};

/* Wide enough for GELU's tanh form, and for constants that were rounded. */
static const double tolerance = 2e-3;

/* Each takes its value at -1 too, from which those that have a parameter find it. */
#define FUNCTION(name) static double name(double x, __attribute__((unused)) double at_minus_1)

FUNCTION(relu) {
  return fmax(x, 0);
}

FUNCTION(relu6) {
  return fmin(fmax(x, 0), 6);
}

FUNCTION(leaky_relu) {
  if (!(at_minus_1 < 0 && at_minus_1 > -0.99)) return NAN;
  return x < 0 ? x * -at_minus_1 : x;
}

FUNCTION(sigmoid) {
  return 1 / (1 + exp(-x));
}

FUNCTION(silu) {
  return x / (1 + exp(-x));
}

FUNCTION(hard_sigmoid) {
  if (!(at_minus_1 > 0 && at_minus_1 < 0.5)) return NAN;
  return fmin(fmax(0.5 + x * (0.5 - at_minus_1), 0), 1);
}

FUNCTION(hard_swish) {
  return x * fmin(fmax(x + 3, 0), 6) / 6;
}

FUNCTION(gelu) {
  return x * (1 + erf(x * M_SQRT1_2)) / 2;
}

FUNCTION(quick_gelu) {
  return x / (1 + exp(-1.702 * x));
}

FUNCTION(elu) {
  if (!(at_minus_1 < 0)) return NAN;
  return x < 0 ? at_minus_1 * expm1(x) / expm1(-1) : x;
}

FUNCTION(selu) {
  return 1.050701 * (x < 0 ? 1.6732632 * expm1(x) : x);
}

FUNCTION(softplus) {
  return fmax(x, 0) + log1p(exp(-fabs(x)));
}

FUNCTION(mish) {
  return x * tanh(softplus(x, 0));
}

static const struct activation {
  const char *name;
  double (*value)(double x, double at_minus_1);
} activations[] = {
    {"relu", relu},
    {"relu6", relu6},
    {"leakyrelu", leaky_relu},
    {"sigmoid", sigmoid},
    {"silu", silu},
    {"hardsigmoid", hard_sigmoid},
    {"hardswish", hard_swish},
    {"gelu", gelu},
    {"quickgelu", quick_gelu},
    {"elu", elu},
    {"selu", selu},
    {"softplus", softplus},
    {"mish", mish},
};

typedef struct probe {
  const kt_expr *argument;
  double x;
  int steps;
  bool has_failed; /* something besides the argument varies, or it is too large */
} probe;

static double value_of(probe *p, const kt_expr *e) {
  if (e == p->argument) return p->x;
  if (e->op == KT_CONSTANT && e->type == KT_FLOAT32) return e->real;
  p->has_failed |= e->op < KT_ADD || e->type == KT_INT64 || ++p->steps > MOST_STEPS;
  double values[3] = {0};
  for (int i = 0; !p->has_failed && i < e->count && i < KT_COUNT(values); i++) {
    values[i] = value_of(p, e->operands[i]);
  }
  if (e->op == KT_SELECT) return values[0] != 0 ? values[1] : values[2];
  if (e->op == KT_NOT) return values[0] == 0;
  if (e->op >= KT_LESS && e->op <= KT_EQUAL) return kt_compare_reals(e->op, values[0], values[1]);
  return kt_apply_real(e->op, values[0], values[1]);
}

static const char *name_as_function_of(const kt_expr *e, const kt_expr *argument) {
  double values[KT_COUNT(points)];
  for (int i = 0; i < KT_COUNT(points); i++) {
    probe p = {.argument = argument, .x = points[i]};
    values[i] = value_of(&p, e);
    if (p.has_failed) return NULL;
  }
  for (const struct activation *a = activations; a != activations + KT_COUNT(activations); a++) {
    int same = 0;
    while (same < KT_COUNT(points) && fabs(a->value(points[same], values[0]) - values[same]) <=
                                          tolerance * fmax(1, fabs(points[same]) / 10)) {
      same++;
    }
    if (same == KT_COUNT(points)) return a->name;
  }
  return NULL;
}

/* x < 0 ? x * slope : x, where the slope is a tensor. */
static bool is_prelu(const kt_expr *e) {
  if (e->op != KT_SELECT) return false;
  const kt_expr *test = e->operands[0], *below = e->operands[1], *x = e->operands[2];
  return test->op == KT_LESS && test->operands[0] == x && test->operands[1]->op == KT_CONSTANT &&
         test->operands[1]->real == 0 && below->op == KT_MUL && below->operands[0] == x &&
         below->operands[1]->op == KT_LOAD;
}

/* Between any two constants. It is also what folding its scale leaves of a hard sigmoid. */
static bool is_clip(const kt_expr *e) {
  return e->op == KT_MIN && e->operands[1]->op == KT_CONSTANT && e->operands[0]->op == KT_MAX &&
         e->operands[0]->operands[1]->op == KT_CONSTANT;
}

/* The argument lies on every path to what varies, and so on the first. */
const char *kt_activation_name(const kt_expr *e, const kt_expr **argument) {
  if (is_prelu(e)) {
    *argument = e->operands[2];
    return "prelu";
  }
  const kt_expr *part = e;
  for (int depth = 0; depth < DEEPEST_ARGUMENT && part->op >= KT_ADD && part->count; depth++) {
    int first = 0;
    while (first + 1 < part->count && part->operands[first]->op == KT_CONSTANT) first++;
    part = part->operands[first];
    const char *name = part->type == KT_FLOAT32 ? name_as_function_of(e, part) : NULL;
    if (!name) continue;
    *argument = part;
    return name;
  }
  if (!is_clip(e)) return NULL;
  *argument = e->operands[0]->operands[0];
  return "clip";
}
