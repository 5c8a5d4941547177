/* Expressions as LLVM values. The unused lanes of a partial vector hold anything, so no instruction
 * here is told that it cannot overflow. */
#include "compiler/codegen/llvm/emitter.h"

void kt_remember(kt_emitter *e, const kt_expr *x, LLVMValueRef value) {
  while (e->values.count <= x->id) KT_PUSH(e->arena, e->values, NULL);
  e->values.items[x->id] = value;
  if (x->flags & KT_CHANGES) {
    KT_PUSH(e->arena, e->changing, x->id);
  } else {
    KT_PUSH(e->arena, e->computed, x->id);
  }
}

LLVMValueRef kt_emit_as(kt_emitter *e, const kt_expr *x, LLVMTypeRef type) {
  return kt_emit_conversion(e, kt_emit(e, x), type);
}

/* The type in which `x` is worked out: that of its last two operands, wide enough for all three. */
static LLVMTypeRef working_type(const kt_emitter *e, const kt_expr *x) {
  kt_expr all = *x->operands[x->count - 1];
  all.flags = x->flags;
  const kt_expr *others[] = {x->operands[x->count > 1 ? x->count - 2 : 0], x};
  for (int i = 0; i < KT_COUNT(others); i++) {
    all.least = kt_lesser(all.least, others[i]->least);
    all.most = kt_greater(all.most, others[i]->most);
  }
  return kt_type_of(e, &all);
}

static LLVMValueRef add_terms(kt_emitter *e, const kt_expr *x, int varies, LLVMValueRef total) {
  LLVMTypeRef type = LLVMTypeOf(total);
  for (int i = 0; i < x->count; i++) {
    if ((x->operands[i]->flags & KT_VARIES) != varies) continue;
    LLVMValueRef term = kt_emit_as(e, x->operands[i], type);
    if (x->factors[i] != 1) {
      term = LLVMBuildMul(e->builder, term, kt_integer_constant(type, x->factors[i]), "");
    }
    total = LLVMIsNull(total) ? term : LLVMBuildAdd(e->builder, total, term, "");
  }
  return total;
}

/* Outer loops' terms come first, so that the partial sums can be hoisted. */
static LLVMValueRef emit_sum(kt_emitter *e, const kt_expr *x) {
  LLVMValueRef total = add_terms(e, x, 0, kt_integer_constant(e->int64, x->number));
  return add_terms(e, x, KT_VARIES, kt_emit_conversion(e, total, kt_type_of(e, x)));
}

LLVMValueRef kt_emit_low_words(kt_emitter *e, const kt_expr *x) {
  LLVMTypeRef type = LLVMVectorType(e->int32, e->lanes);
  bool is_wide = (x->flags & KT_VARIES) && kt_type_of(e, x) != type;
  if (is_wide && x->op == KT_MUL) {
    return LLVMBuildMul(e->builder, kt_emit_low_words(e, x->operands[0]),
                        kt_emit_low_words(e, x->operands[1]), "");
  }
  if (!is_wide || x->op != KT_SUM) return kt_emit_as(e, x, type);
  LLVMValueRef total = add_terms(e, x, 0, kt_integer_constant(e->int64, x->number));
  total = kt_emit_conversion(e, total, type);
  for (int i = 0; i < x->count; i++) {
    if (!(x->operands[i]->flags & KT_VARIES)) continue;
    LLVMValueRef factor = kt_integer_constant(type, (int32_t)x->factors[i]);
    LLVMValueRef term = LLVMBuildMul(e->builder, kt_emit_low_words(e, x->operands[i]), factor, "");
    total = LLVMBuildAdd(e->builder, total, term, "");
  }
  return total;
}

static LLVMValueRef compare_to(kt_emitter *e, LLVMIntPredicate predicate, LLVMValueRef a,
                               int64_t b) {
  return LLVMBuildICmp(e->builder, predicate, a, kt_integer_constant(LLVMTypeOf(a), b), "");
}

static LLVMValueRef emit_division(kt_emitter *e, const kt_expr *x, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = e->builder;
  LLVMTypeRef type = LLVMTypeOf(a);
  const kt_expr *divisor = x->operands[1];
  if (divisor->op == KT_CONSTANT && divisor->number > 0 && x->operands[0]->least >= 0) {
    return LLVMBuildBinOp(builder, x->op == KT_DIV ? LLVMUDiv : LLVMURem, a, b, "");
  }
  if ((divisor->flags & KT_HAS_SIZES) && divisor->least > 0 && x->operands[0]->least >= 0 &&
      !(x->flags & KT_VARIES)) {
    return LLVMBuildBinOp(builder, x->op == KT_DIV ? LLVMUDiv : LLVMURem, a, b, "");
  }
  if (x->op == KT_MOD && divisor->op == KT_CONSTANT && divisor->number > 0 &&
      kt_is_power_of_two(divisor->number)) {
    return LLVMBuildAnd(builder, a, kt_integer_constant(type, divisor->number - 1), "");
  }
  /* Dividing by 0, or the least number by -1, would trap. For both, the quotient is a * b. */
  LLVMValueRef zero = LLVMConstNull(type), one = kt_integer_constant(type, 1);
  LLVMValueRef would_trap = compare_to(e, LLVMIntULE, LLVMBuildAdd(builder, b, one, ""), 1);
  LLVMValueRef safe = LLVMBuildSelect(builder, would_trap, one, b, "");
  LLVMValueRef quotient = LLVMBuildSDiv(builder, a, safe, "");
  LLVMValueRef rest = LLVMBuildSub(builder, a, LLVMBuildMul(builder, quotient, safe, ""), "");
  LLVMValueRef rounded_up =
      LLVMBuildAnd(builder, compare_to(e, LLVMIntNE, rest, 0),
                   compare_to(e, LLVMIntSLT, LLVMBuildXor(builder, rest, safe, ""), 0), "");
  if (x->op == KT_MOD) {
    return LLVMBuildAdd(builder, rest, LLVMBuildSelect(builder, rounded_up, safe, zero, ""), "");
  }
  quotient = LLVMBuildSub(builder, quotient, LLVMBuildZExt(builder, rounded_up, type, ""), "");
  return LLVMBuildSelect(builder, would_trap, LLVMBuildMul(builder, a, b, ""), quotient, "");
}

static LLVMValueRef emit_check(kt_emitter *e, const kt_expr *x, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef outside = LLVMBuildICmp(e->builder, LLVMIntUGE, a, b, ""), any = outside;
  if (x->flags & KT_VARIES) {
    any = LLVMBuildAnd(e->builder, outside, kt_lane_mask(e, kt_active_lanes(x)), "");
    any = kt_call_intrinsic(e, "llvm.vector.reduce.or", &any, 1);
  }
  LLVMValueRef before = LLVMBuildLoad2(e->builder, e->bit, e->failed, "");
  LLVMBuildStore(e->builder, LLVMBuildOr(e->builder, before, any, ""), e->failed);
  return LLVMBuildSelect(e->builder, outside, LLVMConstNull(LLVMTypeOf(a)), a, "");
}

static LLVMValueRef emit_high_product(kt_emitter *e, LLVMValueRef a, LLVMValueRef b) {
  LLVMTypeRef wide = kt_shaped_like(LLVMInt128TypeInContext(e->context), LLVMTypeOf(a));
  LLVMValueRef product =
      LLVMBuildMul(e->builder, kt_emit_conversion(e, a, wide), kt_emit_conversion(e, b, wide), "");
  return LLVMBuildLShr(e->builder, product, kt_integer_constant(wide, 64), "");
}

static LLVMValueRef emit_on_integers(kt_emitter *e, const kt_expr *x, LLVMValueRef a,
                                     LLVMValueRef b) {
  LLVMBuilderRef builder = e->builder;
  switch (x->op) {
    case KT_MUL: return LLVMBuildMul(builder, a, b, "");
    case KT_MULHI: return emit_high_product(e, a, b);
    case KT_SHIFT_RIGHT:
      b = LLVMBuildAnd(builder, b, kt_integer_constant(LLVMTypeOf(b), 31), "");
      return LLVMBuildAShr(builder, a, b, "");
    case KT_DIV:
    case KT_MOD: return emit_division(e, x, a, b);
    case KT_MIN: return kt_call_intrinsic(e, "llvm.smin", (LLVMValueRef[]){a, b}, 2);
    case KT_MAX: return kt_call_intrinsic(e, "llvm.smax", (LLVMValueRef[]){a, b}, 2);
    case KT_LESS: return LLVMBuildICmp(builder, LLVMIntSLT, a, b, "");
    case KT_LESS_EQUAL: return LLVMBuildICmp(builder, LLVMIntSLE, a, b, "");
    case KT_EQUAL: return LLVMBuildICmp(builder, LLVMIntEQ, a, b, "");
    case KT_INSIDE: return LLVMBuildICmp(builder, LLVMIntULT, a, b, "");
    case KT_BIT_AND:
    case KT_AND: return LLVMBuildAnd(builder, a, b, "");
    case KT_OR: return LLVMBuildOr(builder, a, b, "");
    case KT_NOT: return LLVMBuildNot(builder, a, "");
    case KT_TO_FLOAT: return LLVMBuildSIToFP(builder, a, kt_type_of(e, x), "");
    case KT_WRAP32: return kt_emit_conversion(e, a, kt_shaped_like(e->int32, LLVMTypeOf(a)));
    default: return emit_check(e, x, a, b);
  }
}

/* The selection is spelled as x86's own instructions work, so that it becomes one. */
LLVMValueRef kt_emit_extreme(kt_emitter *e, kt_op op, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef b_wins =
      LLVMBuildFCmp(e->builder, op == KT_MIN ? LLVMRealOLT : LLVMRealOGT, b, a, "");
  return LLVMBuildSelect(e->builder, b_wins, b, a, "");
}

static LLVMValueRef emit_pair_sums(kt_emitter *e, LLVMValueRef a, LLVMValueRef b) {
  LLVMTypeRef picks = LLVMVectorType(e->int32, e->lanes);
  return LLVMBuildFAdd(e->builder,
                       LLVMBuildShuffleVector(e->builder, a, b, kt_ramp(picks, 0, 2), ""),
                       LLVMBuildShuffleVector(e->builder, a, b, kt_ramp(picks, 1, 2), ""), "");
}

static LLVMValueRef emit_on_reals(kt_emitter *e, const kt_expr *x, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = e->builder;
  const kt_expr *last = x->operands[x->count - 1];
  switch (x->op) {
    case KT_ADD: return LLVMBuildFAdd(builder, a, b, "");
    case KT_ADD_PAIRS: return emit_pair_sums(e, a, b);
    case KT_SUB: return LLVMBuildFSub(builder, a, b, "");
    case KT_NEG: return LLVMBuildFNeg(builder, a, "");
    case KT_MUL: return LLVMBuildFMul(builder, a, b, "");
    case KT_DIV: return LLVMBuildFDiv(builder, a, b, "");
    case KT_MIN:
    case KT_MAX: return kt_emit_extreme(e, x->op, a, b);
    case KT_LESS: return LLVMBuildFCmp(builder, LLVMRealOLT, a, b, "");
    case KT_LESS_EQUAL: return LLVMBuildFCmp(builder, LLVMRealOLE, a, b, "");
    case KT_EQUAL: return LLVMBuildFCmp(builder, LLVMRealOEQ, a, b, "");
    case KT_TO_INT: {
      LLVMTypeRef types[] = {kt_type_of(e, x), LLVMTypeOf(a)};
      return kt_call_overloaded(e, "llvm.fptosi.sat", types, 2, &a, 1);
    }
    case KT_ROUND16: return kt_emit_round16(e, a);
    case KT_TO_FLOAT16: return kt_emit_widening(e, KT_FLOAT16, kt_emit_narrowing(e, KT_FLOAT16, a));
    case KT_POW:
      if (last->op == KT_CONSTANT && (last->real == 2 || last->real == 3)) {
        LLVMValueRef square = LLVMBuildFMul(builder, a, a, "");
        return last->real == 2 ? square : LLVMBuildFMul(builder, square, a, "");
      }
      break;
    default: break;
  }
  return kt_emit_function(e, x->op, a, b);
}

/* x86's multiply-add overwrites any one operand. Where both factors end with it, LLVM may take one
 * of those, and then has to move every total of a loop back. An empty instruction that uses them
 * afterwards leaves it only the total. */
static LLVMValueRef outlived_by_factors(kt_emitter *e, LLVMValueRef sum, LLVMValueRef *factors) {
  static const char constraints[] = "=v,0,v,v";
  LLVMTypeRef vector = LLVMTypeOf(sum);
  LLVMTypeRef type = LLVMFunctionType(vector, (LLVMTypeRef[]){vector, vector, vector}, 3, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints, sizeof constraints - 1, false,
                                          false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(e->builder, type, nothing, (LLVMValueRef[]){sum, factors[0], factors[1]}, 3,
                        "");
}

static bool adds_product_of_sums(const kt_emitter *e, const kt_expr *x) {
  return e->target->has_memory_broadcast && !e->is_double && e->lanes == KT_MOST_LANES &&
         (x->flags & KT_VARIES) && x->operands[0]->op == KT_ADD && x->operands[1]->op == KT_ADD &&
         x->operands[2]->op == KT_LOCAL;
}

/* A core that does 512 bits in two passes takes half the time for half a vector, and no core takes
 * longer. */
static LLVMValueRef emit_fma(kt_emitter *e, const kt_expr *x, LLVMValueRef *operands) {
  enum { HALF = 8 };
  int active = e->lanes == 2 * HALF && x->operands[2]->op == KT_LOCAL ? kt_active_lanes(x) : 0;
  if (!active || active > HALF) {
    LLVMValueRef sum = kt_call_intrinsic(e, "llvm.fmuladd", operands, 3);
    return adds_product_of_sums(e, x) ? outlived_by_factors(e, sum, operands) : sum;
  }
  for (int i = 0; i < 3; i++) operands[i] = kt_resize_vector(e, operands[i], HALF);
  return kt_resize_vector(e, kt_call_intrinsic(e, "llvm.fmuladd", operands, 3), e->lanes);
}

static LLVMValueRef emit_operation(kt_emitter *e, const kt_expr *x) {
  LLVMTypeRef type = working_type(e, x);
  LLVMValueRef operands[3] = {0};
  for (int i = 0; i < x->count; i++) {
    bool is_condition = x->op == KT_SELECT && i == 0;
    operands[i] = is_condition ? kt_emit(e, x->operands[0]) : kt_emit_as(e, x->operands[i], type);
  }
  if (x->op == KT_FMA) return emit_fma(e, x, operands);
  if (x->op == KT_SELECT)
    return LLVMBuildSelect(e->builder, operands[0], operands[1], operands[2], "");
  return (x->operands[0]->type == KT_FLOAT32 ? emit_on_reals : emit_on_integers)(e, x, operands[0],
                                                                                 operands[1]);
}

static LLVMValueRef compute(kt_emitter *e, const kt_expr *x) {
  LLVMTypeRef type = kt_type_of(e, x);
  switch (x->op) {
    case KT_CONSTANT:
      return x->type == KT_FLOAT32 ? kt_real_constant(type, x->real)
                                   : kt_integer_constant(type, x->number);
    case KT_LANE: return kt_ramp(type, 0, 1);
    case KT_SIZE: return e->sizes[x->number];
    case KT_LOCAL: return LLVMBuildLoad2(e->builder, type, e->slots.items[x->id], "");
    case KT_SUM: return emit_sum(e, x);
    case KT_READ: return kt_emit_read(e, x);
    case KT_QUAD:
    case KT_PAIR: return kt_emit_conversion(e, kt_emit_word(e, x), type);
    case KT_DOT_U8_I8:
    case KT_DOT_I8:
    case KT_DOT_U8:
    case KT_DOT_I16: return kt_emit_dot_product(e, x);
    case KT_ALTERNATE_BYTES:
    case KT_FMA_I16: return kt_emit_conversion(e, kt_emit_on_halves(e, x), type);
    case KT_LOGISTIC:
    case KT_SILU:
    case KT_EXP_NONPOSITIVE: return kt_emit_function(e, x->op, kt_emit(e, x->operands[0]), NULL);
    case KT_TO_FLOAT: {
      const kt_expr *shorter = e->is_double ? NULL : kt_without_integers(e->routine->pool, x);
      if (shorter) return kt_emit(e, shorter);
      break;
    }
    case KT_WRAP32:
      if (x->flags & KT_VARIES) return kt_emit_low_words(e, x->operands[0]);
      break;
    default: break;
  }
  return kt_emit_conversion(e, emit_operation(e, x), type);
}

LLVMValueRef kt_emit(kt_emitter *e, const kt_expr *x) {
  if (x->id >= e->values.count || !e->values.items[x->id]) kt_remember(e, x, compute(e, x));
  return e->values.items[x->id];
}
