/* From an element in memory to the value of an expression, and back. In memory, every type but
 * float32 and float64 is an integer of its size. */
#include "compiler/codegen/llvm/emitter.h"

typedef LLVMValueRef value;

/* The fields of binary16 and binary32, as in base/dtype.c. */
enum {
  HALF_SIGN = 0x8000,
  HALF_INFINITY = 0x7c00,
  HALF_NAN = 0x7e00,
  HALF_SMALLEST_NORMAL = 0x400
};
enum { DROPPED_BITS = 23 - 10, BIAS_DIFFERENCE = (127 - 15) << 23, FLOAT_INFINITY = 0x7f800000 };

static value with(kt_emitter *e, value a, LLVMOpcode op, int64_t b) {
  return LLVMBuildBinOp(e->builder, op, a, kt_integer_constant(LLVMTypeOf(a), b), "");
}

/* a < limit ? below : otherwise */
static value if_below(kt_emitter *e, value a, int64_t limit, value below, value otherwise) {
  value bound = kt_integer_constant(LLVMTypeOf(a), limit);
  return LLVMBuildSelect(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, a, bound, ""), below,
                         otherwise, "");
}

static value cast(kt_emitter *e, LLVMOpcode op, value a, LLVMTypeRef element) {
  return LLVMBuildCast(e->builder, op, a, kt_shaped_like(element, LLVMTypeOf(a)), "");
}

/* Without the instructions, LLVM would call its runtime library. */
static bool has_float16_conversions(const kt_target *target) {
  return target->level->features & (KT_CPU_F16C | KT_CPU_NEON);
}

static value from_float16(kt_emitter *e, value half) {
  if (has_float16_conversions(e->target)) {
    return cast(e, LLVMFPExt, cast(e, LLVMBitCast, half, LLVMHalfTypeInContext(e->context)),
                e->real);
  }
  half = cast(e, LLVMZExt, half, e->int32);
  value size = with(e, half, LLVMAnd, HALF_SIGN - 1), moved = with(e, size, LLVMShl, DROPPED_BITS);
  value steps = cast(e, LLVMSIToFP, size, e->real);
  value tiny = LLVMBuildFMul(e->builder, steps, kt_real_constant(LLVMTypeOf(steps), 0x1p-24), "");
  value bits = if_below(e, size, HALF_INFINITY, with(e, moved, LLVMAdd, BIAS_DIFFERENCE),
                        with(e, moved, LLVMOr, FLOAT_INFINITY));
  bits = if_below(e, size, HALF_SMALLEST_NORMAL, cast(e, LLVMBitCast, tiny, e->int32), bits);
  value sign = with(e, with(e, half, LLVMAnd, HALF_SIGN), LLVMShl, 16);
  return cast(e, LLVMBitCast, LLVMBuildOr(e->builder, bits, sign, ""), e->real);
}

static value to_float16(kt_emitter *e, value real) {
  LLVMTypeRef int16 = LLVMInt16TypeInContext(e->context);
  if (has_float16_conversions(e->target)) {
    return cast(e, LLVMBitCast, cast(e, LLVMFPTrunc, real, LLVMHalfTypeInContext(e->context)),
                int16);
  }
  value bits = cast(e, LLVMBitCast, real, e->int32), size = with(e, bits, LLVMAnd, INT32_MAX);
  LLVMTypeRef type = LLVMTypeOf(bits);
  value is_odd = with(e, with(e, size, LLVMLShr, DROPPED_BITS), LLVMAnd, 1);
  value half = with(e, size, LLVMAdd, (1 << (DROPPED_BITS - 1)) - 1 - BIAS_DIFFERENCE);
  half = with(e, LLVMBuildAdd(e->builder, half, is_odd, ""), LLVMAShr, DROPPED_BITS);
  half = if_below(e, half, HALF_INFINITY, half, kt_integer_constant(type, HALF_INFINITY));
  half = if_below(e, size, FLOAT_INFINITY + 1, half, kt_integer_constant(type, HALF_NAN));

  /* The last place of 0.5 is 2^-24, the step between subnormals, so adding it rounds to those. */
  value tiny = LLVMBuildFAdd(e->builder, cast(e, LLVMBitCast, size, e->real),
                             kt_real_constant(LLVMTypeOf(real), 0.5), "");
  tiny = with(e, cast(e, LLVMBitCast, tiny, e->int32), LLVMAnd, HALF_SIGN - 1);
  half = if_below(e, size, BIAS_DIFFERENCE + (HALF_SMALLEST_NORMAL << DROPPED_BITS), tiny, half);
  value sign = with(e, with(e, bits, LLVMLShr, 16), LLVMAnd, HALF_SIGN);
  return cast(e, LLVMTrunc, LLVMBuildOr(e->builder, half, sign, ""), int16);
}

LLVMTypeRef kt_memory_type(const kt_emitter *e, kt_dtype dtype) {
  if (dtype == KT_FLOAT32) return LLVMFloatTypeInContext(e->context);
  if (dtype == KT_FLOAT64) return LLVMDoubleTypeInContext(e->context);
  return LLVMIntTypeInContext(e->context, (unsigned)kt_traits_of(dtype)->bits);
}

value kt_emit_widening(kt_emitter *e, kt_dtype dtype, value element) {
  switch (kt_traits_of(dtype)->kind) {
    case KT_FLOAT_KIND:
      return dtype == KT_FLOAT16 ? from_float16(e, element) : cast(e, LLVMFPExt, element, e->real);
    case KT_UNSIGNED_KIND:
      return cast(e, LLVMZExt, element, dtype == KT_UINT32 ? e->int64 : e->int32);
    case KT_BOOL_KIND:
      return LLVMBuildICmp(e->builder, LLVMIntNE, element, LLVMConstNull(LLVMTypeOf(element)), "");
    case KT_SIGNED_KIND: break;
  }
  return element;
}

value kt_emit_narrowing(kt_emitter *e, kt_dtype dtype, value x) {
  if (dtype == KT_FLOAT16) return to_float16(e, x);
  if (dtype == KT_FLOAT32) x = cast(e, LLVMFPTrunc, x, kt_memory_type(e, dtype));
  if (dtype == KT_BOOL) return cast(e, LLVMZExt, x, e->byte);
  return kt_emit_conversion(e, x, kt_shaped_like(kt_memory_type(e, dtype), LLVMTypeOf(x)));
}
