/* Operations on the 16-bit halves of words. */
#include "compiler/codegen/llvm/emitter.h"

static LLVMValueRef alternate_bytes(kt_emitter *e, const kt_expr *x, LLVMValueRef halves) {
  const kt_expr *read = x->operands[0]->operands[0];
  bool is_signed = e->routine->buffers.items[read->number].dtype == KT_INT8;
  LLVMValueRef byte = kt_integer_constant(LLVMTypeOf(halves), 8);
  if (kt_is(x->operands[1], 0)) halves = LLVMBuildShl(e->builder, halves, byte, "");
  return LLVMBuildBinOp(e->builder, is_signed ? LLVMAShr : LLVMLShr, halves, byte, "");
}

LLVMValueRef kt_emit_on_halves(kt_emitter *e, const kt_expr *x) {
  LLVMBuilderRef builder = e->builder;
  unsigned lanes = x->flags & KT_VARIES ? e->lanes : 1;
  LLVMTypeRef words = lanes > 1 ? LLVMVectorType(e->int32, lanes) : e->int32;
  LLVMTypeRef halves = LLVMVectorType(LLVMInt16TypeInContext(e->context), 2 * lanes);
  LLVMValueRef a = LLVMBuildBitCast(builder, kt_emit_as(e, x->operands[0], words), halves, "");
  if (x->op == KT_ALTERNATE_BYTES) {
    return LLVMBuildBitCast(builder, alternate_bytes(e, x, a), words, "");
  }
  LLVMValueRef c = LLVMBuildBitCast(builder, kt_emit_as(e, x->operands[2], words), halves, "");
  a = LLVMBuildMul(builder, a, kt_integer_constant(halves, x->operands[1]->number), "");
  return LLVMBuildBitCast(builder, LLVMBuildAdd(builder, c, a, ""), words, "");
}
