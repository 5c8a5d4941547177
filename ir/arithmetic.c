/* What each operation means, on plain numbers. Every back end must agree with this file. */
#include <math.h>

#include "ir/evaluate.h"

double kt_apply_real(kt_op op, double a, double b) {
  switch (op) {
    case KT_ADD: return a + b;
    case KT_SUB: return a - b;
    case KT_NEG: return -a;
    case KT_MUL: return a * b;
    case KT_DIV: return a / b;
    case KT_MIN: return b < a ? b : a;
    case KT_MAX: return a < b ? b : a;
    case KT_ABS: return fabs(a);
    case KT_SQRT: return sqrt(a);
    case KT_FLOOR: return floor(a);
    case KT_ROUND: return nearbyint(a);
    case KT_EXP: return exp(a);
    case KT_LOG: return log(a);
    case KT_TANH: return tanh(a);
    case KT_ERF: return erf(a);
    case KT_SIN: return sin(a);
    case KT_COS: return cos(a);
    case KT_POW: return pow(a, b);
    case KT_FMOD: return fmod(a, b);
    case KT_TO_FLOAT16: return kt_round_to(KT_FLOAT16, a);
    default: return NAN;
  }
}

int64_t kt_apply_integer(kt_op op, int64_t a, int64_t b) {
  switch (op) {
    case KT_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case KT_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case KT_NEG: return (int64_t)(0 - (uint64_t)a);
    case KT_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case KT_MULHI: return (int64_t)((__int128)a * b >> 64);
    case KT_SHIFT_RIGHT: return a >> (b & 31);
    case KT_BIT_AND: return a & b;
    case KT_BIT_XOR: return a ^ b;
    case KT_DIV: return kt_floor_quotient(a, b);
    case KT_MOD: return kt_floor_remainder(a, b);
    case KT_MIN: return kt_lesser(a, b);
    case KT_MAX: return kt_greater(a, b);
    case KT_LESS: return a < b;
    case KT_LESS_EQUAL: return a <= b;
    case KT_EQUAL: return a == b;
    case KT_INSIDE: return a >= 0 && a < b;
    case KT_AND: return a && b;
    case KT_OR: return a || b;
    case KT_NOT: return !a;
    case KT_WRAP32: return (int32_t)a;
    case KT_CHECKED: return a >= 0 && a < b ? a : 0;
    default: return 0;
  }
}

bool kt_compare_reals(kt_op op, double a, double b) {
  return op == KT_LESS ? a < b : op == KT_LESS_EQUAL ? a <= b : a == b;
}

int64_t kt_real_to_integer(double a) {
  if (isnan(a)) return 0;
  return a >= 0x1p63 ? INT64_MAX : a <= -0x1p63 ? INT64_MIN : (int64_t)a;
}

int64_t kt_round16(double a) {
  return a > INT16_MIN ? (int64_t)nearbyint(fmin(a, INT16_MAX)) : INT16_MIN;
}
