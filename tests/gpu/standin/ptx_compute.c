/* What PTX's arithmetic instructions give. Approximate ones are exact here. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/ptx.h"

uint64_t ptx_narrow(uint64_t bits, ptx_type type) {
  int spare = 64 - type.bits;
  return type.kind == 's' ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

static double half_value(unsigned bits) {
  int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  return bits & 0x8000 ? -size : size;
}

static unsigned half_bits(double real) {
  unsigned sign = signbit(real) ? 0x8000 : 0;
  if (isnan(real)) return 0x7FFF;
  if (fabs(real) >= 65520) return sign | 0x7C00;
  int exponent = fabs(real) < 0x1p-14 ? -14 : ilogb(real);
  return sign |
         (unsigned)(((exponent + 14) << 10) + (int)nearbyint(ldexp(fabs(real), 10 - exponent)));
}

double ptx_real(uint64_t bits, ptx_type type) {
  if (type.bits == 16) return half_value(bits & 0xFFFF);
  if (type.kind == 't') bits &= ~0x1FFFU;
  float single;
  double wide;
  memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
  memcpy(&wide, &bits, sizeof wide);
  return type.bits == 32 ? single : wide;
}

uint64_t ptx_bits(double real, ptx_type type) {
  if (type.bits == 16) return half_bits(real);
  uint32_t single;
  uint64_t wide;
  memcpy(&single, &(float){(float)real}, sizeof single);
  memcpy(&wide, &real, sizeof wide);
  return type.bits == 32 ? single : wide;
}

static double real_arithmetic(const ptx_instruction *in, double a, double b, double c) {
  switch (in->op) {
    case PTX_ADD: return a + b;
    case PTX_SUB: return a - b;
    case PTX_MUL: return a * b;
    case PTX_MAD:
    case PTX_FMA: return in->type.bits == 32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    case PTX_DIV: return a / b;
    case PTX_ABS: return fabs(a);
    case PTX_NEG: return -a;
    case PTX_MIN: return fmin(a, b);
    case PTX_MAX: return fmax(a, b);
    case PTX_SQRT: return sqrt(a);
    case PTX_RCP: return 1 / a;
    case PTX_EX2: return exp2(a);
    case PTX_LG2: return log2(a);
    case PTX_COPYSIGN: return copysign(b, a);
    default: abort();
  }
}

static uint64_t multiply(const ptx_instruction *in, uint64_t a, uint64_t b) {
  if (!ptx_has(in, PTX_HI)) return a * b;
  if (in->type.kind == 's') return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> in->type.bits);
  return (uint64_t)((unsigned __int128)a * b >> in->type.bits);
}

static uint64_t divide(const ptx_instruction *in, uint64_t a, uint64_t b) {
  if (b == 0) return UINT64_MAX;
  uint64_t quotient = in->type.kind == 's' ? (uint64_t)((__int128)(int64_t)a / (int64_t)b) : a / b;
  return in->op == PTX_DIV ? quotient : a - quotient * b;
}

static uint64_t permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes >> 8 * (selectors & 7) & 255;
    result |= (selectors & 8 ? 255 * (byte >> 7) : byte) << 8 * i;
  }
  return result;
}

/* The two halves of `a` times two of the bytes of `b`. */
static uint64_t dot_product(const ptx_instruction *in, uint64_t a, uint64_t b) {
  ptx_type half = {.kind = in->type.kind, .bits = 16},
           byte = {.kind = in->source_type.kind, .bits = 8};
  if (ptx_has(in, PTX_HI)) b >>= 16;
  return ptx_narrow(a, half) * ptx_narrow(b, byte) +
         ptx_narrow(a >> 16, half) * ptx_narrow(b >> 8, byte);
}

static uint64_t dot_of_bytes(const ptx_instruction *in, uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  for (int i = 0; i < 32; i += 8)
    sum += ptx_narrow(a >> i, (ptx_type){in->type.kind, 8}) *
           ptx_narrow(b >> i, (ptx_type){in->source_type.kind, 8});
  return sum;
}

static uint64_t integer_arithmetic(const ptx_instruction *in, const uint64_t x[4]) {
  uint64_t a = ptx_narrow(x[0], in->type), b = ptx_narrow(x[1], in->type), pair = b << 32 | a;
  bool is_signed = in->type.kind == 's', is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
  uint32_t shift = (uint32_t)x[1],
           funnel = ptx_has(in, PTX_CLAMP) && (uint32_t)x[2] > 31 ? 32 : x[2] & 31;
  switch (in->op) {
    case PTX_ADD: return a + b;
    case PTX_SUB: return a - b;
    case PTX_MUL: return multiply(in, a, b);
    case PTX_MAD: return multiply(in, a, b) + x[2];
    case PTX_DIV:
    case PTX_REM: return divide(in, a, b);
    case PTX_ABS: return (int64_t)a < 0 ? 0 - a : a;
    case PTX_NEG: return 0 - a;
    case PTX_MIN: return is_less ? a : b;
    case PTX_MAX: return is_less ? b : a;
    case PTX_AND: return a & b;
    case PTX_OR: return a | b;
    case PTX_XOR: return a ^ b;
    case PTX_NOT: return ~a;
    case PTX_SHL: return shift > 63 ? 0 : a << shift;
    case PTX_SHR:
      if (is_signed) return (uint64_t)((int64_t)a >> (shift > 63 ? 63 : shift));
      return shift > 63 ? 0 : a >> shift;
    case PTX_SHF: return ptx_has(in, PTX_LEFT) ? pair << funnel >> 32 : pair >> funnel;
    case PTX_BFE:
      return ptx_narrow(a >> shift, (ptx_type){.kind = in->type.kind, .bits = (int)x[2]});
    case PTX_BFI: {
      uint64_t field = ptx_narrow(UINT64_MAX, (ptx_type){.kind = 'u', .bits = (int)x[3]}) << x[2];
      return (b & ~field) | (a << x[2] & field);
    }
    case PTX_PRMT: return permute(pair, x[2]);
    case PTX_DP2A: return dot_product(in, a, b) + x[2];
    case PTX_DP4A: return dot_of_bytes(in, a, b) + x[2];
    default: abort();
  }
}

static bool compare(const ptx_instruction *in, uint64_t a, uint64_t b) {
  a = ptx_narrow(a, in->type), b = ptx_narrow(b, in->type);
  bool less = in->type.kind == 's' ? (int64_t)a < (int64_t)b : a < b, equal = a == b;
  int test = __builtin_ctzll(in->modifiers);
  if (in->type.kind == 'f') {
    double x = ptx_real(a, in->type), y = ptx_real(b, in->type);
    if (isnan(x) || isnan(y)) return test >= PTX_EQU && test != PTX_NUM;
    if (test >= PTX_NUM) return test == PTX_NUM;
    less = x < y, equal = x == y;
  }
  if (test > PTX_GEU) abort();
  const bool outcomes[] = {equal, !equal, less, less || equal, !less && !equal, !less};
  return outcomes[test % PTX_EQU];
}

static uint64_t convert(const ptx_instruction *in, uint64_t bits) {
  ptx_type from = in->source_type, to = in->type;
  if (from.kind != 'f') {
    bits = ptx_narrow(bits, from);
    if (to.kind != 'f') return bits;
    long double exact = from.kind == 's' ? (long double)(int64_t)bits : (long double)bits;
    return ptx_bits(to.bits == 32 ? (float)exact : (double)exact, to);
  }
  double real = ptx_real(bits, from);
  if (to.kind == 't') return isfinite(real) ? (bits + 0x1000) & ~0x1FFFU : bits;
  if (ptx_has(in, PTX_RNI)) real = nearbyint(real);
  if (ptx_has(in, PTX_RZI)) real = trunc(real);
  if (ptx_has(in, PTX_RMI)) real = floor(real);
  if (ptx_has(in, PTX_RPI)) real = ceil(real);
  if (to.kind == 'f') return ptx_bits(ptx_has(in, PTX_SAT) ? fmin(fmax(real, 0), 1) : real, to);
  if (isnan(real)) return to.bits == 64 ? 1ULL << 63 : 0;
  long double limit = ldexpl(1, to.bits - (to.kind == 's'));
  return (uint64_t)(__int128)fminl(fmaxl(real, to.kind == 's' ? -limit : 0), limit - 1);
}

static uint64_t apply(const ptx_instruction *in, const uint64_t x[4]) {
  switch (in->op) {
    case PTX_SETP: return compare(in, x[0], x[1]);
    case PTX_SELP: return x[2] & 1 ? x[0] : x[1];
    case PTX_CVT:
      if (in->type.kind != 'h') return convert(in, x[0]);
      return half_bits(ptx_real(x[0], in->source_type)) << 16 |
             half_bits(ptx_real(x[1], in->source_type));
    case PTX_CVTA:
    case PTX_MOV: return x[0];
    default: break;
  }
  ptx_type type = in->type;
  if (type.kind != 'f') return integer_arithmetic(in, x);
  return ptx_bits(
      real_arithmetic(in, ptx_real(x[0], type), ptx_real(x[1], type), ptx_real(x[2], type)), type);
}

uint64_t ptx_compute(const ptx_instruction *in, const uint64_t *registers) {
  uint64_t x[4];
  for (int i = 0; i < 4; i++) x[i] = registers[in->operands[i + 1]];
  int rounding = ptx_has(in, PTX_RZ)   ? FE_TOWARDZERO
                 : ptx_has(in, PTX_RM) ? FE_DOWNWARD
                 : ptx_has(in, PTX_RP) ? FE_UPWARD
                                       : FE_TONEAREST;
  if (rounding != FE_TONEAREST) fesetround(rounding);
  volatile uint64_t result = apply(in, x);
  if (rounding != FE_TONEAREST) fesetround(FE_TONEAREST);
  return ptx_has(in, PTX_WIDE) ? result : ptx_narrow(result, in->type);
}
