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

/* e^-x^2 times a series whose terms are all positive. Past 6 it is 1. */
static value erf_of(kt_emitter *e, value a) {
  double series[110] = {M_2_SQRTPI};
  for (int i = 1; i < KT_COUNT(series); i++) series[i] = series[i - 1] * 2 / (2 * i + 1);
  value x = clamp(e, a, -6, 6), square = apply(e, LLVMFMul, x, x);
  value sum = apply(e, LLVMFMul, x, polynomial(e, square, series, KT_COUNT(series)));
  value y = clamp(e, apply(e, LLVMFMul, sum, exp_of(e, times(e, square, -1))), -1, 1);
  return choose(e, test(e, magnitude(e, a), LLVMRealOGE, 6), with_sign(e, like(a, 1), a), y);
}

static value masked(kt_emitter *e, value a, int64_t mask) {
  value bits = reinterpret(e, a, e->int64);
  return reinterpret(e, apply(e, LLVMAnd, bits, bits_like(bits, mask)), e->real);
}

/* sin(a + 2 pi * phase). Half of a's bits times 26 of 1 / (2 pi) is exact, so the whole turns drop
 * out exactly, however large the angle. What the sum of the rest rounds off is kept in `lost`. */
static value sine_of(kt_emitter *e, value a, double phase) {
  static const int32_t turn[] = {
      0x0a2f983, 0x1b93910, 0x1529fc2, 0x1d5f47d, 0x134ddc0, 0x36d8a56, 0x193c439, 0x0107f94,
      0x163abde, 0x2ef1586, 0x37246e3, 0x2909374, 0x2e00649, 0x0bba827, 0x11921cf, 0x3877ac7,
      0x0b129a7, 0x0fba208, 0x35f52eb, 0x2d1213a, 0x19c7026, 0x2d17df9, 0x013991d, 0x18e60d4,
      0x339f49c, 0x2117e2e, 0x3df9283, 0x2c7fe25, 0x3ffde05, 0x2603fbc, 0x2f118b5, 0x2829b47,
      0x36d367e, 0x33c9f2c, 0x09b74f4, 0x18fd9a7, 0x25fea2d, 0x1d49eeb, 0x07ebe5f, 0x05ecf41,
      0x339f78a, 0x14a4ba9, 0x2bfb5fb, 0x047e357, 0x1085603};
  value high = masked(e, a, -(1 << 27)), halves[] = {high, apply(e, LLVMFSub, a, high)};
  value turns = like(a, phase), lost = like(a, 0);
  for (int i = 0; i < 2 * KT_COUNT(turn); i++) {
    int digit = i / 2;
    double root = ldexp(1, -13 * (digit + 1)); /* of the digit's place, which may be no double */
    value term = fraction_of(e, times(e, times(e, halves[i % 2], root), turn[digit] * root));
    value sum = apply(e, LLVMFAdd, turns, term), taken = apply(e, LLVMFSub, sum, turns);
    value error = apply(e, LLVMFAdd, apply(e, LLVMFSub, turns, apply(e, LLVMFSub, sum, taken)),
                        apply(e, LLVMFSub, term, taken));
    turns = sum, lost = apply(e, LLVMFAdd, lost, error);
  }
  turns = fraction_of(e, turns);
  value mirrored =
      apply(e, LLVMFSub, apply(e, LLVMFSub, with_sign(e, like(a, 0.5), turns), turns), lost);
  value x = times(e,
                  choose(e, test(e, magnitude(e, turns), LLVMRealOGT, 0.25), mirrored,
                         apply(e, LLVMFAdd, turns, lost)),
                  2 * M_PI);
  double series[13] = {1};
  for (int i = 1; i < KT_COUNT(series); i++) series[i] = -series[i - 1] / (2 * i * (2 * i + 1));
  value y =
      apply(e, LLVMFMul, x, polynomial(e, apply(e, LLVMFMul, x, x), series, KT_COUNT(series)));
  return choose(e, test(e, magnitude(e, a), LLVMRealOLT, 0x1p-30), phase != 0 ? like(a, 1) : a,
                clamp(e, y, -1, 1));
}

/* A small whole exponent goes by squaring, so that a power that is a double comes out exactly. */
value kt_emit_double_power(kt_emitter *e, value a, value b) {
  enum { BITS = 7 };
  value base = magnitude(e, a), square = base, rest = magnitude(e, b), product = like(a, 1);
  for (int bit = 0; bit < BITS; bit++, square = apply(e, LLVMFMul, square, square)) {
    value half = times(e, rest, 0.5);
    rest = floor_with(e, half, 0x1p52);
    product = choose(e, LLVMBuildFCmp(e->builder, LLVMRealOLT, rest, half, ""),
                     apply(e, LLVMFMul, product, square), product);
  }
  value is_small =
      apply(e, LLVMAnd, test(e, rest, LLVMRealOEQ, 0), test(e, fraction_of(e, b), LLVMRealOEQ, 0));
  value is_normal = apply(e, LLVMAnd, test(e, product, LLVMRealOGE, DBL_MIN),
                          test(e, product, LLVMRealOLE, DBL_MAX));
  product = choose(e, test(e, b, LLVMRealOLT, 0), apply(e, LLVMFDiv, like(a, 1), product), product);
  value other = choose(e, test(e, b, LLVMRealOEQ, 0.5), kt_call_intrinsic(e, "llvm.sqrt", &base, 1),
                       exp_of(e, apply(e, LLVMFMul, log_of(e, base), b)));
  return choose(e, apply(e, LLVMAnd, is_small, is_normal), product, other);
}

/* The greatest power of two within a positive number. */
static value binade_of(kt_emitter *e, value a) {
  const int64_t exponent = (int64_t)0x7ff << FRACTION_BITS;
  return choose(e, test(e, a, LLVMRealOLT, DBL_MIN),
                times(e, masked(e, times(e, a, 0x1p54), exponent), 0x1p-54),
                masked(e, a, exponent));
}

/* Long division in base 2, where each subtraction is exact. */
static value fmod_of(kt_emitter *e, value a, value b) {
  value size = magnitude(e, a), unit = magnitude(e, b);
  value is_defined =
      apply(e, LLVMAnd, test(e, size, LLVMRealOLT, INFINITY), test(e, unit, LLVMRealOGT, 0));
  value start = choose(e, is_defined, size, like(a, NAN)),
        digits = apply(e, LLVMFDiv, unit, binade_of(e, unit));
  LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(e->builder), kt_new_block(e, "divide")},
                    after = kt_new_block(e, "divided");
  LLVMBuildBr(e->builder, from[1]);
  kt_continue_at(e, from[1]);
  value rest = LLVMBuildPhi(e->builder, LLVMTypeOf(a), "");
  value multiple = apply(e, LLVMFMul, digits, binade_of(e, rest));
  multiple = choose(e, LLVMBuildFCmp(e->builder, LLVMRealOGT, multiple, rest, ""),
                    times(e, multiple, 0.5), multiple);
  value goes_on = LLVMBuildFCmp(e->builder, LLVMRealOGE, rest, unit, "");
  value next = choose(e, goes_on, apply(e, LLVMFSub, rest, multiple), rest);
  LLVMAddIncoming(rest, (value[]){start, next}, from, 2);
  if (kt_is_vector(LLVMTypeOf(a)))
    goes_on = kt_call_intrinsic(e, "llvm.vector.reduce.or", &goes_on, 1);
  LLVMBuildCondBr(e->builder, goes_on, from[1], after);
  kt_continue_at(e, after);
  return with_sign(e, next, a);
}

value kt_emit_double_function(kt_emitter *e, kt_op op, value a, value b) {
  switch (op) {
    case KT_ERF: return erf_of(e, a);
    case KT_SIN: return sine_of(e, a, 0);
    case KT_COS: return sine_of(e, a, 0.25);
    case KT_FMOD: return fmod_of(e, a, b);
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
