/* From floats to the nearest integers. LLVM's own lrint on vectors is a call for each lane in most
 * of the releases that Kerntune builds with, so the instructions are named here. */
#include <string.h>

#include "compiler/codegen/llvm/emitter.h"

/* From 2^23 on, floats are whole: the sum rounds, and leaves the integer in its low bits. */
static LLVMValueRef round_by_adding(kt_emitter *e, LLVMValueRef a, LLVMTypeRef integers) {
  LLVMValueRef rounder = kt_real_constant(LLVMTypeOf(a), 0x1.8p23);
  LLVMValueRef sum = LLVMBuildFAdd(e->builder, a, rounder, "");
  return LLVMBuildSub(e->builder, LLVMBuildBitCast(e->builder, sum, integers, ""),
                      LLVMBuildBitCast(e->builder, rounder, integers, ""), "");
}

LLVMValueRef kt_emit_nearest(kt_emitter *e, LLVMValueRef a) {
  enum { CURRENT_ROUNDING = 4 };
  LLVMTypeRef reals = LLVMTypeOf(a), integers = kt_shaped_like(e->int32, reals);
  int lanes = kt_is_vector(reals) ? (int)LLVMGetVectorSize(reals) : 1;
  if (lanes > e->target->lanes || (lanes != 4 && lanes != 8 && lanes != 16)) {
    return round_by_adding(e, a, integers);
  }
  if (strstr(e->target->triple, "aarch64")) {
    return kt_call_overloaded(e, "llvm.aarch64.neon.fcvtns", (LLVMTypeRef[]){integers, reals}, 2,
                              &a, 1);
  }
  if (lanes < 16) {
    const char *name = lanes == 4 ? "llvm.x86.sse2.cvtps2dq" : "llvm.x86.avx.cvt.ps2dq.256";
    return kt_call_overloaded(e, name, NULL, 0, &a, 1);
  }
  LLVMValueRef arguments[] = {a, LLVMConstNull(integers),
                              LLVMConstAllOnes(LLVMInt16TypeInContext(e->context)),
                              kt_integer_constant(e->int32, CURRENT_ROUNDING)};
  return kt_call_overloaded(e, "llvm.x86.avx512.mask.cvtps2dq.512", NULL, 0, arguments,
                            KT_COUNT(arguments));
}

LLVMValueRef kt_emit_round16(kt_emitter *e, LLVMValueRef a) {
  /* With the bound first, a NaN loses to it. */
  a = kt_emit_extreme(e, KT_MAX, kt_real_constant(LLVMTypeOf(a), INT16_MIN), a);
  a = kt_emit_extreme(e, KT_MIN, kt_real_constant(LLVMTypeOf(a), INT16_MAX), a);
  return kt_emit_nearest(e, a);
}
