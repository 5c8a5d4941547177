/* Elementary functions in float64, by series that converge to its last place. */
#include <float.h>
#include <math.h>

#include "compiler/codegen/llvm/arithmetic.h"

enum { FRACTION_BITS = 52, BIAS = 1023 };

/* The first part has so few bits that its product with any exponent is exact. */
static const double log_2_high = 0x1.62e42feep-1, log_2_low = 0x1.a39ef35793c76p-33;

static value power_of_two(kt_emitter *e, value exponent) {
  value biased = apply(e, LLVMAdd, exponent, bits_like(exponent, BIAS));
  return reinterpret(e, apply(e, LLVMShl, biased, bits_like(biased, FRACTION_BITS)), e->real);
}

/* 2^n e^r. The power comes in two halves, so that the result may be subnormal or infinite. */
static value exp_of(kt_emitter *e, value a) {
  double series[15] = {1};
  for (int i = 1; i < KT_COUNT(series); i++) series[i] = series[i - 1] / i;
  value x = choose(e, test(e, a, LLVMRealUNO, 0), like(a, 0), clamp(e, a, -750, 710));
  value n = round_with(e, times(e, x, M_LOG2E), 0x1p52);
  value rest = fused(e, n, like(n, -log_2_low), fused(e, n, like(n, -log_2_high), x));
  value whole = LLVMBuildFPToSI(e->builder, n, kt_shaped_like(e->int64, LLVMTypeOf(n)), "");
  value half = apply(e, LLVMAShr, whole, bits_like(whole, 1));
  value y =
      apply(e, LLVMFMul, polynomial(e, rest, series, KT_COUNT(series)), power_of_two(e, half));
  y = apply(e, LLVMFMul, y, power_of_two(e, apply(e, LLVMSub, whole, half)));
  return choose(e, test(e, a, LLVMRealUNO, 0), a, y);
}

/* a = 2^n m, with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)). */
static value log_of(kt_emitter *e, value a) {
  const int64_t root_of_half = 0x3fe6a09e667f3bcd;
  double series[12];
  for (int i = 0; i < KT_COUNT(series); i++) series[i] = 2.0 / (2 * i + 1);
  value is_tiny = test(e, a, LLVMRealOLT, DBL_MIN);
  value bits = reinterpret(e, choose(e, is_tiny, times(e, a, 0x1p54), a), e->int64);
  value shift = bits_like(bits, FRACTION_BITS);
  value whole = apply(e, LLVMAShr, apply(e, LLVMSub, bits, bits_like(bits, root_of_half)), shift);
  value m = reinterpret(e, apply(e, LLVMSub, bits, apply(e, LLVMShl, whole, shift)), e->real);
  value n = LLVMBuildSIToFP(e->builder, whole, LLVMTypeOf(a), "");
  n = choose(e, is_tiny, plus(e, n, -54), n);
  value s = apply(e, LLVMFDiv, plus(e, m, -1), plus(e, m, 1));
  value y =
      apply(e, LLVMFMul, s, polynomial(e, apply(e, LLVMFMul, s, s), series, KT_COUNT(series)));
  y = fused(e, n, like(n, log_2_high), fused(e, n, like(n, log_2_low), y));
  y = choose(e, test(e, a, LLVMRealOEQ, INFINITY), a, y);
  y = choose(e, test(e, a, LLVMRealOEQ, 0), like(a, -INFINITY), y);
  return choose(e, test(e, a, LLVMRealULT, 0), like(a, NAN), y);
}

/* m / (m + 2), where m is e^2x - 1. Near 0 that has a series of its own, lest it cancel. */
static value tanh_of(kt_emitter *e, value a) {
  double series[19] = {1};
  for (int i = 1; i < KT_COUNT(series); i++) series[i] = series[i - 1] / (i + 1);
  value x = times(e, clamp(e, magnitude(e, a), 0, 20), 2);
  value near = apply(e, LLVMFMul, x, polynomial(e, x, series, KT_COUNT(series)));
  value m = choose(e, test(e, x, LLVMRealOLT, 1), near, plus(e, exp_of(e, x), -1));
  return with_sign(e, apply(e, LLVMFDiv, m, plus(e, m, 2)), a);
}

value kt_emit_double_function(kt_emitter *e, kt_op op, value a) {
  switch (op) {
    case KT_FLOOR: return floor_with(e, a, 0x1p52);
    case KT_ROUND: return round_with(e, a, 0x1p52);
    case KT_TANH: return tanh_of(e, a);
    case KT_LOG: return log_of(e, a);
    case KT_LOGISTIC:
      return apply(e, LLVMFDiv, like(a, 1),
                   plus(e, exp_of(e, LLVMBuildFNeg(e->builder, a, "")), 1));
    default: return exp_of(e, a);
  }
}
