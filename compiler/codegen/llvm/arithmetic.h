/* Shorthands that the elementary functions are written with, on scalars or vectors. */
#ifndef KT_COMPILER_CODEGEN_LLVM_ARITHMETIC_H
#define KT_COMPILER_CODEGEN_LLVM_ARITHMETIC_H

#include "compiler/codegen/llvm/emitter.h"

typedef LLVMValueRef value;

static inline value like(value model, double constant) {
  return kt_real_constant(LLVMTypeOf(model), constant);
}

static inline value bits_like(value model, int64_t constant) {
  return kt_integer_constant(LLVMTypeOf(model), constant);
}

static inline value apply(kt_emitter *e, LLVMOpcode op, value a, value b) {
  return LLVMBuildBinOp(e->builder, op, a, b, "");
}

static inline value plus(kt_emitter *e, value a, double b) {
  return apply(e, LLVMFAdd, a, like(a, b));
}

static inline value times(kt_emitter *e, value a, double b) {
  return apply(e, LLVMFMul, a, like(a, b));
}

static inline value fused(kt_emitter *e, value a, value b, value c) {
  return kt_call_intrinsic(e, "llvm.fmuladd", (value[]){a, b, c}, 3);
}

/* A link in a chain of dependent ones. */
static inline value multiply_add(kt_emitter *e, value a, value b, value c) {
  return kt_keep_in_step(e, fused(e, a, b, c));
}

static inline value test(kt_emitter *e, value a, LLVMRealPredicate predicate, double b) {
  return LLVMBuildFCmp(e->builder, predicate, a, like(a, b), "");
}

static inline value choose(kt_emitter *e, value condition, value a, value b) {
  return LLVMBuildSelect(e->builder, condition, a, b, "");
}

static inline value magnitude(kt_emitter *e, value a) {
  return kt_call_intrinsic(e, "llvm.fabs", &a, 1);
}

static inline value with_sign(kt_emitter *e, value size, value sign) {
  return kt_call_intrinsic(e, "llvm.copysign", (value[]){size, sign}, 2);
}

static inline value clamp(kt_emitter *e, value a, double least, double most) {
  return kt_emit_extreme(e, KT_MIN, kt_emit_extreme(e, KT_MAX, a, like(a, least)), like(a, most));
}

static inline value reinterpret(kt_emitter *e, value a, LLVMTypeRef element) {
  return LLVMBuildBitCast(e->builder, a, kt_shaped_like(element, LLVMTypeOf(a)), "");
}

static inline value to_precision(kt_emitter *e, value a, LLVMTypeRef element) {
  return LLVMBuildFPCast(e->builder, a, kt_shaped_like(element, LLVMTypeOf(a)), "");
}

static inline value polynomial(kt_emitter *e, value x, const double *coefficients, int count) {
  value sum = like(x, coefficients[count - 1]);
  for (int i = count - 2; i >= 0; i--) sum = multiply_add(e, sum, x, like(x, coefficients[i]));
  return sum;
}

/* `unit` is the power of two from which every number of a's type is whole: adding it rounds. */
static inline value round_with(kt_emitter *e, value a, double unit) {
  value size = magnitude(e, a), whole = plus(e, plus(e, size, unit), -unit);
  return choose(e, test(e, size, LLVMRealOLT, unit), with_sign(e, whole, a), a);
}

static inline value floor_with(kt_emitter *e, value a, double unit) {
  value nearest = round_with(e, a, unit);
  return choose(e, LLVMBuildFCmp(e->builder, LLVMRealOGT, nearest, a, ""), plus(e, nearest, -1),
                nearest);
}

/* Of a double: what it has over the nearest whole number. */
static inline value fraction_of(kt_emitter *e, value a) {
  return apply(e, LLVMFSub, a, round_with(e, a, 0x1p52));
}

/* The elementary functions where `real` is a double. The power is of a's magnitude. */
value kt_emit_double_function(kt_emitter *e, kt_op op, value a, value b);
value kt_emit_double_power(kt_emitter *e, value a, value b);

#endif
