/* An elementary function is one long chain of dependent instructions, and a core looks too little
 * ahead to overlap many of them. So those of neighbouring stores are computed as one wide vector,
 * which LLVM cuts up again instruction by instruction. */
#include <string.h>

#include "compiler/codegen/llvm/emitter.h"
#include "ir/rewrite.h"

static bool is_function(const kt_expr *x) {
  return kt_is_costly(x->op) && x->count == 1 && (x->flags & KT_VARIES);
}

/* False unless `s` stores vector functions of nothing that an earlier store could change. */
static bool find_functions(const kt_emitter *e, const kt_statement *s, kt_expr_list *functions) {
  if (!s || s->kind != KT_STORE || !(s->value->flags & KT_IS_COSTLY)) return false;
  kt_expr_list nodes = {0};
  kt_collect(e->arena, s->value, KT_OP_COUNT, &nodes);
  kt_collect(e->arena, s->index, KT_READ, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *x = nodes.items[i];
    if (x->op == KT_READ && e->routine->buffers.items[x->number].is_written) return false;
    if (is_function(x)) KT_PUSH(e->arena, *functions, x);
  }
  return functions->count > 0;
}

static bool are_alike(const kt_expr_list *a, const kt_expr_list *b) {
  for (int i = 0; i < a->count && a->count == b->count; i++) {
    if (a->items[i]->op != b->items[i]->op) return false;
  }
  return a->count == b->count;
}

static LLVMValueRef pick(const kt_emitter *e, LLVMValueRef a, LLVMValueRef b, unsigned first,
                         unsigned count) {
  LLVMValueRef picks = kt_ramp(LLVMVectorType(e->int32, count), first, 1);
  return LLVMBuildShuffleVector(e->builder, a, b, picks, "");
}

/* The result holds a power of two of parts; any more than `count` are undefined. */
static LLVMValueRef join(const kt_emitter *e, LLVMValueRef *parts, unsigned count) {
  for (unsigned span = 1; span < count; span *= 2) {
    for (unsigned i = 0; i < count; i += 2 * span) {
      LLVMValueRef second = i + span < count ? parts[i + span] : LLVMGetUndef(LLVMTypeOf(parts[i]));
      parts[i] = pick(e, parts[i], second, 0, 2 * span * e->lanes);
    }
  }
  return parts[0];
}

/* LLVM would put the chains back one after the other, to save registers. An empty piece of assembly
 * that takes and gives all the parts is a point that none can pass alone. */
LLVMValueRef kt_keep_in_step(kt_emitter *e, LLVMValueRef a) {
  unsigned count = e->interleaved;
  if (!count || e->is_double || LLVMGetElementType(LLVMTypeOf(a)) != e->real) return a;
  LLVMValueRef parts[KT_MOST_INTERLEAVED];
  LLVMTypeRef types[KT_MOST_INTERLEAVED];
  const char *output = strncmp(e->target->triple, "aarch64", strlen("aarch64")) == 0 ? "=w" : "=v";
  kt_text constraints = {.arena = e->arena};
  for (unsigned i = 0; i < count; i++) {
    parts[i] = pick(e, a, a, i * e->lanes, e->lanes);
    types[i] = LLVMTypeOf(parts[i]);
    kt_append(&constraints, "%s%s", i ? "," : "", output);
  }
  for (unsigned i = 0; i < count; i++) kt_append(&constraints, ",%u", i);
  LLVMTypeRef type = LLVMFunctionType(LLVMStructTypeInContext(e->context, types, count, false),
                                      types, count, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints.data, constraints.size, false,
                                          false, LLVMInlineAsmDialectATT, false);
  LLVMValueRef all = LLVMBuildCall2(e->builder, type, nothing, parts, count, "");
  for (unsigned i = 0; i < count; i++) parts[i] = LLVMBuildExtractValue(e->builder, all, i, "");
  return join(e, parts, count);
}

LLVMValueRef kt_map_registers(kt_emitter *e, kt_register_function *function, LLVMValueRef a,
                              LLVMValueRef b) {
  if (!e->interleaved) return function(e, a, b);
  LLVMValueRef parts[KT_MOST_INTERLEAVED];
  for (unsigned i = 0; i < e->interleaved; i++) {
    parts[i] = function(e, pick(e, a, a, i * e->lanes, e->lanes),
                        b ? pick(e, b, b, i * e->lanes, e->lanes) : NULL);
  }
  return join(e, parts, e->interleaved);
}

static void emit_widely(kt_emitter *e, const kt_expr_list *functions, unsigned count, int index) {
  LLVMValueRef parts[KT_MOST_INTERLEAVED];
  for (unsigned i = 0; i < count; i++)
    parts[i] = kt_emit(e, functions[i].items[index]->operands[0]);
  e->interleaved = (int)e->lanes == e->target->lanes ? count : 0;
  LLVMValueRef all =
      kt_emit_function(e, functions[0].items[index]->op, join(e, parts, count), NULL);
  e->interleaved = 0;
  for (unsigned i = 0; i < count; i++) {
    kt_remember(e, functions[i].items[index], pick(e, all, all, i * e->lanes, e->lanes));
  }
}

int kt_interleave_stores(kt_emitter *e, const kt_statement *first) {
  kt_expr_list functions[KT_MOST_INTERLEAVED + 3] = {0};
  unsigned count = 0;
  for (const kt_statement *s = first; count < KT_COUNT(functions); s = s->next, count++) {
    if (!find_functions(e, s, &functions[count]) || !are_alike(functions, &functions[count])) break;
  }
  if (count < 2) return 1;
  if (count > KT_MOST_INTERLEAVED) count = (count + 1) / 2; /* which leaves none on its own */
  for (int index = 0; index < functions[0].count; index++) emit_widely(e, functions, count, index);
  return (int)count;
}
