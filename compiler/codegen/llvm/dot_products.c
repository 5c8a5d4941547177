/* The KT_DOT operations, as the instructions that the routine's features allow. */
#include <string.h>

#include "compiler/codegen/llvm/emitter.h"

/* Calls an intrinsic that is not overloaded. Some LLVMs give its operands the type of their parts,
 * and some that of whole words. */
static LLVMValueRef call_on_words(kt_emitter *e, const char *name, LLVMValueRef *words, int count) {
  LLVMTypeRef parameters[3];
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  LLVMGetParamTypes(LLVMIntrinsicGetType(e->context, id, NULL, 0), parameters);
  for (int i = 0; i < count; i++)
    words[i] = LLVMBuildBitCast(e->builder, words[i], parameters[i], "");
  return kt_call_overloaded(e, name, NULL, 0, words, count);
}

static const char *by_width(const kt_emitter *e, const char *xmm, const char *ymm,
                            const char *zmm) {
  return kt_format(e->arena, "llvm.x86.%s", e->lanes == 4 ? xmm : e->lanes == 8 ? ymm : zmm);
}

/* `words` are the total and the two factors. */
static LLVMValueRef emit_on_x86(kt_emitter *e, kt_op op, LLVMValueRef words[3]) {
  if (e->routine->features & (KT_CPU_AVX512_VNNI | KT_CPU_AVX_VNNI)) {
    const char *name = op == KT_DOT_I16 ? "vpdpwssd" : "vpdpbusd";
    return call_on_words(e, kt_format(e->arena, "llvm.x86.avx512.%s.%u", name, 32 * e->lanes),
                         words, 3);
  }
  if (op == KT_DOT_U8_I8) {
    words[1] = call_on_words(
        e, by_width(e, "ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
        words + 1, 2);
    words[2] = kt_integer_constant(LLVMTypeOf(words[1]), 1);
  }
  const char *name = by_width(e, "sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512");
  /* Frozen, or LLVM would regroup an unrolled loop's additions, and spill the products that wait.
   */
  LLVMValueRef sum = LLVMBuildAdd(e->builder, words[0], call_on_words(e, name, words + 1, 2), "");
  return LLVMBuildFreeze(e->builder, sum, "");
}

static LLVMValueRef emit_on_arm(kt_emitter *e, kt_op op, LLVMValueRef words[3]) {
  const char *name = op == KT_DOT_I8   ? "llvm.aarch64.neon.sdot"
                     : op == KT_DOT_U8 ? "llvm.aarch64.neon.udot"
                                       : "llvm.aarch64.neon.usdot";
  LLVMTypeRef types[] = {LLVMTypeOf(words[0]), LLVMVectorType(e->byte, 4 * e->lanes)};
  for (int i = 1; i < 3; i++) words[i] = LLVMBuildBitCast(e->builder, words[i], types[1], "");
  return kt_call_overloaded(e, name, types, KT_COUNT(types), words, 3);
}

LLVMValueRef kt_emit_dot_product(kt_emitter *e, const kt_expr *x) {
  LLVMValueRef words[3];
  for (int i = 0; i < 3; i++) words[(i + 1) % 3] = kt_emit_low_words(e, x->operands[i]);
  return (kt_target_has(e->target, KT_CPU_NEON) ? emit_on_arm : emit_on_x86)(e, x->op, words);
}
