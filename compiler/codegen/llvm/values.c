/* Types, constants and conversions. */
#include <string.h>

#include "compiler/codegen/llvm/emitter.h"

bool kt_is_vector(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

static LLVMTypeRef element_of(LLVMTypeRef type) {
  return kt_is_vector(type) ? LLVMGetElementType(type) : type;
}

LLVMTypeRef kt_shaped_like(LLVMTypeRef element, LLVMTypeRef model) {
  return kt_is_vector(model) ? LLVMVectorType(element, LLVMGetVectorSize(model)) : element;
}

LLVMTypeRef kt_type_of(const kt_emitter *e, const kt_expr *x) {
  bool varies = x->flags & KT_VARIES;
  bool is_narrow = varies && x->least >= INT32_MIN && x->most <= INT32_MAX;
  LLVMTypeRef element = x->type == KT_FLOAT32 ? e->real
                        : x->type == KT_BOOL  ? e->bit
                        : is_narrow           ? e->int32
                                              : e->int64;
  return varies ? LLVMVectorType(element, e->lanes) : element;
}

static LLVMValueRef spread(LLVMTypeRef type, LLVMValueRef constant) {
  if (!kt_is_vector(type)) return constant;
  LLVMValueRef lanes[KT_MOST_LANES * KT_MOST_INTERLEAVED];
  for (int i = 0; i < KT_COUNT(lanes); i++) lanes[i] = constant;
  return LLVMConstVector(lanes, LLVMGetVectorSize(type));
}

LLVMValueRef kt_integer_constant(LLVMTypeRef type, int64_t value) {
  return spread(type, LLVMConstInt(element_of(type), (unsigned long long)value, true));
}

LLVMValueRef kt_real_constant(LLVMTypeRef type, double value) {
  return spread(type, LLVMConstReal(element_of(type), value));
}

LLVMValueRef kt_ramp(LLVMTypeRef type, int64_t first, int64_t step) {
  LLVMValueRef lanes[KT_MOST_LANES * KT_MOST_INTERLEAVED];
  unsigned count = LLVMGetVectorSize(type);
  for (unsigned i = 0; i < count; i++)
    lanes[i] = kt_integer_constant(element_of(type), first + i * step);
  return LLVMConstVector(lanes, count);
}

LLVMValueRef kt_lane_mask(const kt_emitter *e, int active) {
  LLVMValueRef lanes[KT_MOST_LANES];
  for (int i = 0; i < KT_MOST_LANES; i++)
    lanes[i] = LLVMConstInt(e->bit, !active || i < active, false);
  return LLVMConstVector(lanes, e->lanes);
}

LLVMValueRef kt_resize_vector(kt_emitter *e, LLVMValueRef vector, unsigned count) {
  LLVMValueRef picks[KT_MOST_LANES];
  for (unsigned i = 0; i < count; i++) {
    picks[i] = kt_integer_constant(e->int32, kt_lesser(i, LLVMGetVectorSize(LLVMTypeOf(vector))));
  }
  return LLVMBuildShuffleVector(e->builder, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                LLVMConstVector(picks, count), "");
}

LLVMValueRef kt_emit_conversion(kt_emitter *e, LLVMValueRef value, LLVMTypeRef type) {
  LLVMTypeRef given = LLVMTypeOf(value);
  if (element_of(given) != element_of(type)) {
    value = LLVMBuildIntCast2(e->builder, value, kt_shaped_like(element_of(type), given), true, "");
  }
  if (kt_is_vector(given) || !kt_is_vector(type)) return value;
  LLVMValueRef nothing = LLVMGetPoison(type);
  value = LLVMBuildInsertElement(e->builder, nothing, value, LLVMConstNull(e->int32), "");
  return LLVMBuildShuffleVector(e->builder, value, nothing,
                                LLVMConstNull(kt_shaped_like(e->int32, type)), "");
}

LLVMValueRef kt_call_overloaded(kt_emitter *e, const char *name, LLVMTypeRef *types, int type_count,
                                LLVMValueRef *arguments, int count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(e->module, id, types, (size_t)type_count);
  return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments,
                        (unsigned)count, "");
}

LLVMValueRef kt_call_intrinsic(kt_emitter *e, const char *name, LLVMValueRef *arguments,
                               int count) {
  LLVMTypeRef type = LLVMTypeOf(arguments[0]);
  return kt_call_overloaded(e, name, &type, 1, arguments, count);
}
