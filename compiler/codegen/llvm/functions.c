/* Elementary functions as inline code on scalars or vectors, since a kernel calls nothing. Each is
 * good to a few units in the last place. Polynomials list their lowest power first; those that are
 * not Taylor series are minimax fits of the relative error. */
#include <math.h>

#include "compiler/codegen/llvm/arithmetic.h"

/* 2^n e^r, for x from -87.4, which gives 0, to 89. The sum that rounds n leaves the exponent of
 * 2^(n-1) in its low bits, and the series is doubled, so that n may be 128. */
static value exp_within(kt_emitter *e, value x) {
  static const double doubled[] = {2,           1.999999414,  0.99998299,
                                   0.333352724, 0.0837958606, 0.0165806293};
  const double rounder = 0x1.8p23 + 126, ln2_high = 0x1.62ep-1;
  value shifted = multiply_add(e, x, like(x, M_LOG2E), like(x, rounder)),
        n = plus(e, shifted, -rounder);
  value r =
      multiply_add(e, n, like(x, ln2_high - M_LN2), multiply_add(e, n, like(x, -ln2_high), x));
  value bits = reinterpret(e, shifted, e->int32);
  value power = reinterpret(e, apply(e, LLVMShl, bits, bits_like(bits, 23)), e->real);
  return apply(e, LLVMFMul, polynomial(e, r, doubled, KT_COUNT(doubled)), power);
}

/* An AVX-512 intrinsic of two operands on all lanes, in the current rounding mode. */
static value on_all_lanes(kt_emitter *e, const char *name, value a, value b) {
  enum { CURRENT_ROUNDING = 4 };
  value arguments[] = {a, b, a, kt_integer_constant(LLVMInt16TypeInContext(e->context), -1),
                       kt_integer_constant(e->int32, CURRENT_ROUNDING)};
  return kt_call_overloaded(e, name, NULL, 0, arguments, KT_COUNT(arguments));
}

static bool has_avx512(const kt_emitter *e, value a) {
  return !e->is_double && e->lanes == 16 && kt_is_vector(LLVMTypeOf(a)) &&
         kt_target_has(e->target, KT_CPU_AVX512DQ);
}

/* 0 for an infinity. */
static value above_floor(kt_emitter *e, value a, value unused) {
  enum { DOWN_AND_QUIET = 9 };
  (void)unused;
  return on_all_lanes(e, "llvm.x86.avx512.mask.reduce.ps.512", a,
                      kt_integer_constant(e->int32, DOWN_AND_QUIET));
}

/* a 2^floor(b), and 0 where that would be subnormal for an `a` from 1 to 2. */
static value scaled(kt_emitter *e, value a, value b) {
  return choose(e, test(e, b, LLVMRealUGE, -126),
                on_all_lanes(e, "llvm.x86.avx512.mask.scalef.ps.512", a, b), like(a, 0));
}

static value exp_with_avx512(kt_emitter *e, value a) {
  static const double series[] = {1,           0.693151312,   0.240164444,
                                  0.055799935, 0.00901699972, 0.00186714452};
  value x = times(e, a, M_LOG2E), r = kt_map_registers(e, above_floor, x, NULL);
  return kt_map_registers(e, scaled, polynomial(e, r, series, KT_COUNT(series)), x);
}

/* The same for x up to 0, in base 2. Rounding log2(e) costs a share of 1e-8 x of the result. */
static value exp_of_nonpositive(kt_emitter *e, value a) {
  static const double series[] = {
      1, 0.693146977, 0.240222421, 0.0555073374, 0.00967151287, 0.00132647271};
  if (has_avx512(e, a)) return exp_with_avx512(e, a);
  const double rounder = 0x1.8p23 + 127;
  value x = kt_emit_extreme(e, KT_MAX, a, like(a, -88)), slope = like(x, M_LOG2E);
  value shifted = multiply_add(e, x, slope, like(x, rounder));
  value r = multiply_add(e, x, slope, apply(e, LLVMFSub, like(x, rounder), shifted));
  value bits = reinterpret(e, shifted, e->int32);
  value power = reinterpret(e, apply(e, LLVMShl, bits, bits_like(bits, 23)), e->real);
  return apply(e, LLVMFMul, polynomial(e, r, series, KT_COUNT(series)), power);
}

/* Results under 2e-38 are 0, which spares the core its slow path. */
static value exp_of(kt_emitter *e, value a) {
  const double least = -86.9;
  value result = exp_within(e, clamp(e, a, least, 89));
  return choose(e, test(e, a, LLVMRealOLT, least), like(a, 0), result);
}

/* With exp(-a) = 2^n 2^r and 2^r = (r^2 + c + b r) / (r^2 + c - b r), which shares the division.
 * What rounding log2(e) costs shows only in results far below 1e-7, and those under 1e-37 are 0. */
static value logistic_of(kt_emitter *e, value a) {
  const double rounder = 0x1.8p23 + 127, b = 8.67784114, c = 25.0391134;
  value x = clamp(e, a, -88.7, 80), slope = like(x, -M_LOG2E);
  value shifted = multiply_add(e, x, slope, like(x, rounder));
  value r = multiply_add(e, x, slope, apply(e, LLVMFSub, like(x, rounder), shifted));
  value bits = reinterpret(e, shifted, e->int32);
  value power = reinterpret(e, apply(e, LLVMShl, bits, bits_like(bits, 23)), e->real);
  value even = multiply_add(e, r, r, like(x, c));
  value above = fused(e, r, like(x, b), even), below = fused(e, r, like(x, -b), even);
  return apply(e, LLVMFDiv, below, fused(e, above, power, below));
}

/* Within 1/32 of 0, 2^r = c (r^2 + b r + a). An overflow needs it positive for any r. */
static const struct { double a, b, c; } small_power = {4.16285992, 2.88564396, 0.240219471};

/* c 2^n, for a multiple n of 1/16 whose sixteenths are the low bits of `shifted`. */
static value power_from_table(kt_emitter *e, value shifted, value n) {
  value table[16];
  for (int i = 0; i < KT_COUNT(table); i++)
    table[i] = LLVMConstReal(e->real, small_power.c * exp2(i / 16.0));
  value pick[] = {LLVMConstVector(table, KT_COUNT(table)), reinterpret(e, shifted, e->int32)};
  value entry =
      kt_call_overloaded(e, "llvm.x86.avx512.permvar.sf.512", NULL, 0, pick, KT_COUNT(pick));
  return on_all_lanes(e, "llvm.x86.avx512.mask.scalef.ps.512", entry, n);
}

/* With a table, which shares the work evenly between the multipliers and the adders. The bound
 * keeps the power from being subnormal. */
static value silu_of(kt_emitter *e, value a) {
  if (!has_avx512(e, a)) return apply(e, LLVMFMul, a, kt_emit_function(e, KT_LOGISTIC, a, NULL));
  const double rounder = 0x1.8p19;
  value x = kt_emit_extreme(e, KT_MIN, a, like(a, 64)), slope = like(a, -M_LOG2E);
  value shifted = multiply_add(e, x, slope, like(a, rounder)), n = plus(e, shifted, -rounder);
  value r = fused(e, x, slope, LLVMBuildFNeg(e->builder, n, ""));
  value power = kt_map_registers(e, power_from_table, shifted, n);
  value series = multiply_add(e, r, plus(e, r, small_power.b), like(r, small_power.a));
  return apply(e, LLVMFDiv, a, fused(e, series, power, like(r, 1)));
}

/* The logarithm of float `a`, worked out in `precision`: n ln 2 + 2 atanh((m - 1) / (m + 1)), with
 * m within a factor of sqrt(2) of 1. */
static value log_in(kt_emitter *e, value a, LLVMTypeRef precision) {
  static const double series[] = {2,       2.0 / 3,  2.0 / 5,  2.0 / 7,
                                  2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15};
  const int64_t root_of_half = 0x3f3504f3;
  value is_tiny = test(e, a, LLVMRealOLT, 0x1p-126);
  value bits = reinterpret(e, choose(e, is_tiny, times(e, a, 0x1p23), a), e->int32);
  value n = apply(e, LLVMAShr, apply(e, LLVMSub, bits, bits_like(bits, root_of_half)),
                  bits_like(bits, 23));
  bits = apply(e, LLVMSub, bits, apply(e, LLVMShl, n, bits_like(n, 23)));
  value m = to_precision(e, reinterpret(e, bits, e->real), precision);
  n = apply(e, LLVMSub, n, choose(e, is_tiny, bits_like(n, 23), bits_like(n, 0)));

  value s = apply(e, LLVMFDiv, plus(e, m, -1), plus(e, m, 1));
  value sum =
      polynomial(e, apply(e, LLVMFMul, s, s), series, precision == e->real ? 5 : KT_COUNT(series));
  value result = multiply_add(e, LLVMBuildSIToFP(e->builder, n, LLVMTypeOf(m), ""), like(m, M_LN2),
                              apply(e, LLVMFMul, s, sum));
  result = choose(e, test(e, a, LLVMRealOEQ, INFINITY), like(m, INFINITY), result);
  result = choose(e, test(e, a, LLVMRealOEQ, 0), like(m, -INFINITY), result);
  return choose(e, test(e, a, LLVMRealULT, 0), like(m, NAN), result);
}

/* x P(x^2) / Q(x^2), for an odd function that tends to 1. The fit is safely past that at `limit`.
 */
static value saturating(kt_emitter *e, value a, const double *p, const double *q, int count,
                        double limit) {
  value x = clamp(e, a, -limit, limit), square = apply(e, LLVMFMul, x, x);
  value above = kt_keep_in_step(e, apply(e, LLVMFMul, x, polynomial(e, square, p, count)));
  return clamp(e, apply(e, LLVMFDiv, above, polynomial(e, square, q, count)), -1, 1);
}

static value tanh_of(kt_emitter *e, value a) {
  static const double p[] = {0.999999979, 0.133810269, 0.00349558962, 2.06091053e-05,
                             1.33546901e-08};
  static const double q[] = {1, 0.467143425, 0.025876988, 0.00032856372, 7.77657071e-07};
  return saturating(e, a, p, q, KT_COUNT(p), 10);
}

static value erf_of(kt_emitter *e, value a) {
  static const double p[] = {1.12837915,    0.189667555,    0.0526681809,
                             0.00373837783, 0.000285062985, 2.06646861e-06};
  static const double q[] = {1,           0.501421275,   0.113819261, 0.0149143406,
                             0.001157384, 3.82700137e-05};
  return saturating(e, a, p, q, KT_COUNT(p), 4.2);
}

/* sin(a + 2 pi * phase). A float times 28 bits of 1 / (2 pi) is exact in a double, so the whole
 * turns drop out exactly, however large the angle. */
static value sine_of(kt_emitter *e, value a, double phase) {
  static const double turn[] = {0x28be60dp-28,  0xb939105p-56,  0x4a7f09dp-84, 0x5f47d4dp-112,
                                0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196};
  static const double series[] = {
      1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
  value x = to_precision(e, a, LLVMDoubleTypeInContext(e->context)), turns = like(x, phase);
  for (int i = 0; i < KT_COUNT(turn); i++) {
    turns = apply(e, LLVMFAdd, turns, fraction_of(e, times(e, x, turn[i])));
  }
  turns = fraction_of(e, turns);
  value mirrored = apply(e, LLVMFSub, with_sign(e, like(x, 0.5), turns), turns);
  x = times(e, choose(e, test(e, magnitude(e, turns), LLVMRealOGT, 0.25), mirrored, turns),
            2 * M_PI);
  value sum = polynomial(e, apply(e, LLVMFMul, x, x), series, KT_COUNT(series));
  return to_precision(e, apply(e, LLVMFMul, x, sum), e->real);
}

/* |a|^b in double precision, so that a power that is a float comes out exactly. */
static value positive_power(kt_emitter *e, value a, value b) {
  static const double series[] = {1,         1,         1.0 / 2,    1.0 / 6,     1.0 / 24,
                                  1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880};
  const double rounder = 0x1.8p52 + 1023;
  LLVMTypeRef wide = LLVMDoubleTypeInContext(e->context);
  value x = clamp(e, apply(e, LLVMFMul, log_in(e, magnitude(e, a), wide), to_precision(e, b, wide)),
                  -200, 200);
  value shifted = multiply_add(e, x, like(x, M_LOG2E), like(x, rounder));
  value r = multiply_add(e, plus(e, shifted, -rounder), like(x, -M_LN2), x);
  value bits = reinterpret(e, shifted, e->int64);
  value power = reinterpret(e, apply(e, LLVMShl, bits, bits_like(bits, 52)), wide);
  return to_precision(e, apply(e, LLVMFMul, polynomial(e, r, series, KT_COUNT(series)), power),
                      e->real);
}

static value is_whole(kt_emitter *e, value a) {
  return LLVMBuildFCmp(e->builder, LLVMRealOEQ, round_with(e, a, e->is_double ? 0x1p52 : 0x1p23), a,
                       "");
}

static value pow_of(kt_emitter *e, value a, value b) {
  value result = (e->is_double ? kt_emit_double_power : positive_power)(e, a, b),
        whole = is_whole(e, b);
  value is_one =
      apply(e, LLVMOr, test(e, magnitude(e, a), LLVMRealOEQ, 1), test(e, b, LLVMRealOEQ, 0));
  result = choose(e, is_one, like(a, 1), result);
  value is_odd =
      apply(e, LLVMAnd, whole, LLVMBuildNot(e->builder, is_whole(e, times(e, b, 0.5)), ""));
  result = choose(e, is_odd, with_sign(e, result, a), result);
  value is_negative =
      apply(e, LLVMAnd, test(e, a, LLVMRealOLT, 0), test(e, a, LLVMRealOGT, -INFINITY));
  return choose(e, apply(e, LLVMAnd, is_negative, LLVMBuildNot(e->builder, whole, "")),
                like(a, NAN), result);
}

/* Long division in doubles, 28 bits of the quotient at a time. Such a digit times the divisor's 24
 * bits is exact, and so is each remainder. A digit need only be near the true one, since the
 * remainder may be negative until the end. The ratio of two floats is below 2^277. */
static value fmod_of(kt_emitter *e, value a, value b) {
  enum { DIGIT_BITS = 28, DIGITS = 10 };
  const double rounder = 0x1.8p52;
  LLVMTypeRef wide = LLVMDoubleTypeInContext(e->context);
  value rest = to_precision(e, magnitude(e, a), wide),
        unit = to_precision(e, magnitude(e, b), wide);
  value inverse = apply(e, LLVMFDiv, like(unit, 1), unit);
  for (int place = DIGITS - 1; place >= 0; place--) {
    double scale = ldexp(1, place * DIGIT_BITS);
    value digit =
        plus(e, multiply_add(e, rest, times(e, inverse, 1 / scale), like(unit, rounder)), -rounder);
    rest = multiply_add(e, digit, times(e, unit, -scale), rest);
  }
  rest = choose(e, test(e, rest, LLVMRealOLT, 0), apply(e, LLVMFAdd, rest, unit), rest);
  value is_smaller = LLVMBuildFCmp(e->builder, LLVMRealOLT, magnitude(e, a), magnitude(e, b), "");
  return choose(e, is_smaller, a, with_sign(e, to_precision(e, rest, e->real), a));
}

LLVMValueRef kt_emit_function(kt_emitter *e, kt_op op, LLVMValueRef a, LLVMValueRef b) {
  if (e->is_double && op != KT_ABS && op != KT_SQRT && op != KT_POW && op != KT_SILU)
    return kt_emit_double_function(e, op, a, b);
  switch (op) {
    case KT_ABS: return magnitude(e, a);
    case KT_SQRT: return kt_call_intrinsic(e, "llvm.sqrt", &a, 1);
    case KT_FLOOR: return floor_with(e, a, 0x1p23);
    case KT_ROUND: return round_with(e, a, 0x1p23);
    case KT_EXP: return exp_of(e, a);
    case KT_EXP_NONPOSITIVE: return exp_of_nonpositive(e, a);
    case KT_LOGISTIC: return logistic_of(e, a);
    case KT_SILU: return silu_of(e, a);
    case KT_LOG: return log_in(e, a, e->real);
    case KT_TANH: return tanh_of(e, a);
    case KT_ERF: return erf_of(e, a);
    case KT_SIN: return sine_of(e, a, 0);
    case KT_COS: return sine_of(e, a, 0.25);
    case KT_FMOD: return fmod_of(e, a, b);
    default: return pow_of(e, a, b);
  }
}
