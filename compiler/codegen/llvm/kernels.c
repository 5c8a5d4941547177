/* Statements and kernels as LLVM functions with the signature of runtime/driver.h. Locals are stack
 * slots here, and the first pass makes registers of them. */
#include <string.h>

#include "compiler/codegen/llvm/emitter.h"

enum { MOST_PASSED = 96 }; /* a workload's ports, a few temporaries, and the parameters */

static void emit_block(kt_emitter *e, const kt_block *block);

LLVMBasicBlockRef kt_new_block(const kt_emitter *e, const char *name) {
  return LLVMAppendBasicBlockInContext(e->context, e->function, name);
}

void kt_continue_at(const kt_emitter *e, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
  LLVMPositionBuilderAtEnd(e->builder, block);
}

/* Emits `block` with `variable`, if there is one, set to `value`. */
static void emit_scope(kt_emitter *e, const kt_block *block, const kt_expr *variable,
                       LLVMValueRef value) {
  int before = e->computed.count;
  if (variable && variable->op == KT_VARIABLE) kt_remember(e, variable, value);
  emit_block(e, block);
  while (e->computed.count > before) e->values.items[e->computed.items[--e->computed.count]] = NULL;
}

static void emit_loop(kt_emitter *e, const kt_expr *variable, LLVMValueRef begin, LLVMValueRef end,
                      const kt_block *body) {
  LLVMBuilderRef builder = e->builder;
  LLVMBasicBlockRef from = LLVMGetInsertBlock(builder), loop = kt_new_block(e, "loop"),
                    after = kt_new_block(e, "after");
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), loop, after);
  kt_continue_at(e, loop);
  LLVMValueRef counter = LLVMBuildPhi(builder, e->int64, "");
  const kt_expr *outer = e->counter;
  e->counter = variable;
  emit_scope(e, body, variable, counter);
  e->counter = outer;
  LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, kt_integer_constant(e->int64, 1), "");
  LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                  (LLVMBasicBlockRef[]){from, LLVMGetInsertBlock(builder)}, 2);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next, end, ""), loop, after);
  kt_continue_at(e, after);
}

static void emit_choice(kt_emitter *e, const kt_statement *s) {
  LLVMBasicBlockRef sides[] = {kt_new_block(e, "then"), kt_new_block(e, "else")},
                    after = kt_new_block(e, "after");
  LLVMBuildCondBr(e->builder, kt_emit(e, s->value), sides[0], sides[1]);
  for (int i = 0; i < 2; i++) {
    kt_continue_at(e, sides[i]);
    emit_scope(e, i ? &s->otherwise : &s->body, NULL, NULL);
    LLVMBuildBr(e->builder, after);
  }
  kt_continue_at(e, after);
}

static LLVMValueRef combine(kt_emitter *e, const kt_statement *fold, LLVMValueRef a,
                            LLVMValueRef b) {
  kt_op op = kt_reducer_op(fold->reducer);
  bool is_real = fold->value->type == KT_FLOAT32;
  if (op == KT_ADD) return LLVMBuildBinOp(e->builder, is_real ? LLVMFAdd : LLVMAdd, a, b, "");
  if (op == KT_MUL) return LLVMBuildBinOp(e->builder, is_real ? LLVMFMul : LLVMMul, a, b, "");
  if (is_real) return kt_emit_extreme(e, op, a, b);
  return kt_call_intrinsic(e, op == KT_MIN ? "llvm.smin" : "llvm.smax", (LLVMValueRef[]){a, b}, 2);
}

static LLVMValueRef emit_fold(kt_emitter *e, const kt_statement *fold) {
  LLVMValueRef all =
      kt_emit_as(e, fold->value, LLVMVectorType(kt_type_of(e, fold->variable), e->lanes));
  for (unsigned half = e->lanes / 2; half >= 1; half /= 2) {
    LLVMTypeRef picks = LLVMVectorType(e->int32, half);
    all = combine(e, fold, LLVMBuildShuffleVector(e->builder, all, all, kt_ramp(picks, 0, 1), ""),
                  LLVMBuildShuffleVector(e->builder, all, all, kt_ramp(picks, half, 1), ""));
  }
  return LLVMBuildExtractElement(e->builder, all, LLVMConstNull(e->int32), "");
}

static void pass(kt_emitter *e, int position, LLVMValueRef value) {
  LLVMValueRef offset = kt_integer_constant(e->int64, position);
  LLVMBuildStore(e->builder, value, LLVMBuildGEP2(e->builder, e->int64, e->passed, &offset, 1, ""));
}

/* The parameters follow the arguments, in the same array. */
static void emit_call(kt_emitter *e, const kt_statement *s) {
  const kt_call_site *site = s->call;
  int count = kt_routine_argument_count(site->callee), callee = 0;
  while (e->routine->callees.items[callee] != site->callee) callee++;
  for (int i = 0; i < count; i++)
    pass(e, i, kt_emit_address(e, site->arguments[i].buffer, site->arguments[i].index));
  for (int i = 0; i < site->callee->parameters.count; i++)
    pass(e, count + i, kt_emit(e, site->parameters[i]));
  LLVMValueRef function = e->callees[callee][site->kernel],
               arguments[4] = {e->passed, kt_emit(e, s->index)};
  arguments[2] = kt_emit(e, s->value);
  arguments[3] = kt_emit_address(e, site->arguments[count].buffer, site->arguments[count].index);
  LLVMValueRef result = LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function,
                                       arguments, KT_COUNT(arguments), "");
  LLVMValueRef before = LLVMBuildLoad2(e->builder, e->bit, e->failed, "");
  LLVMBuildStore(
      e->builder,
      LLVMBuildOr(e->builder, before, LLVMBuildTrunc(e->builder, result, e->bit, ""), ""),
      e->failed);
}

static void emit_statement(kt_emitter *e, const kt_statement *s) {
  switch (s->kind) {
    case KT_FOR: {
      LLVMValueRef begin = kt_emit(e, s->index);
      emit_loop(e, s->variable, begin, kt_emit(e, s->value), &s->body);
      break;
    }
    case KT_LET: emit_scope(e, &s->body, s->variable, kt_emit(e, s->value)); break;
    case KT_IF: emit_choice(e, s); break;
    case KT_ASSIGN:
      LLVMBuildStore(e->builder, kt_emit_as(e, s->value, kt_type_of(e, s->variable)),
                     e->slots.items[s->variable->id]);
      break;
    case KT_FOLD:
      LLVMBuildStore(e->builder, emit_fold(e, s), e->slots.items[s->variable->id]);
      break;
    case KT_STORE: kt_emit_store(e, s); break;
    case KT_PREFETCH: kt_emit_prefetch(e, s); break;
    case KT_CALL: emit_call(e, s); break;
    case KT_CLEAR_MATRIX:
    case KT_LOAD_MATRIX:
    case KT_STORE_MATRIX:
    case KT_MULTIPLY_MATRIX: kt_emit_matrix_statement(e, s); break;
    case KT_INTRINSIC:
    case KT_BARRIER: break; /* the verifier allows none */
  }
}

static void forget_changing(kt_emitter *e) {
  while (e->changing.count) e->values.items[e->changing.items[--e->changing.count]] = NULL;
}

static void emit_block(kt_emitter *e, const kt_block *block) {
  for (const kt_statement *s = block->first; s;) {
    forget_changing(e);
    for (int together = kt_interleave_stores(e, s); together > 0;) {
      int done = kt_emit_requantizing_stores(e, s);
      if (!done) emit_statement(e, s), done = 1;
      for (; done > 0; done--, together--) s = s->next;
    }
  }
}

static void add_attribute(const kt_emitter *e, LLVMAttributeRef attribute) {
  LLVMAddAttributeAtIndex(e->function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute);
}

static void set_attribute(const kt_emitter *e, const char *name, const char *setting) {
  add_attribute(e, LLVMCreateStringAttribute(e->context, name, (unsigned)strlen(name), setting,
                                             (unsigned)strlen(setting)));
}

static void set_enum_attribute(const kt_emitter *e, const char *name, uint64_t value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  add_attribute(e, LLVMCreateEnumAttribute(e->context, kind, value));
}

/* LLVM finds out too late that it has to spill vectors, and then leaves their slots unaligned. A
 * store across two cache lines takes several times as long. */
static void align_stack(const kt_emitter *e) {
  uint64_t bytes = (uint64_t)e->target->lanes * sizeof(float);
  if (bytes > 16) set_enum_attribute(e, "alignstack", bytes);
}

static void begin_function(kt_emitter *e, const char *name) {
  LLVMTypeRef parameters[] = {e->pointer, e->int64, e->int64, e->pointer};
  e->function = LLVMAddFunction(
      e->module, name, LLVMFunctionType(e->int32, parameters, KT_COUNT(parameters), false));
  LLVMSetVisibility(e->function, LLVMHiddenVisibility);
  /* Code then lies in the cache's lines in a model as it did when it was measured. */
  LLVMSetAlignment(e->function, 64);
  align_stack(e);
  set_enum_attribute(e, "nounwind", 0);
  set_attribute(e, "no-builtins", "");
  set_attribute(e, "prefer-vector-width", "512");
  set_attribute(e, "min-legal-vector-width", "512");
  LLVMPositionBuilderAtEnd(e->builder, kt_new_block(e, "entry"));
}

static void find_buffers(kt_emitter *e) {
  int arguments = kt_routine_argument_count(e->routine);
  for (int i = 0; i < e->routine->buffers.count; i++) {
    bool is_argument = i < arguments;
    LLVMValueRef offset =
        kt_integer_constant(e->int64, is_argument ? i : (int64_t)kt_shared_offset(e->routine, i));
    LLVMValueRef address =
        LLVMBuildGEP2(e->builder, is_argument ? e->pointer : e->byte,
                      LLVMGetParam(e->function, is_argument ? 0 : 3), &offset, 1, "");
    e->buffers[i] = is_argument ? LLVMBuildLoad2(e->builder, e->pointer, address, "") : address;
  }
}

static void load_parameters(kt_emitter *e) {
  for (int i = 0; i < e->routine->parameters.count; i++) {
    LLVMValueRef offset = kt_integer_constant(e->int64, kt_routine_argument_count(e->routine) + i);
    LLVMValueRef address =
        LLVMBuildGEP2(e->builder, e->int64, LLVMGetParam(e->function, 0), &offset, 1, "");
    kt_remember(e, e->routine->parameters.items[i],
                LLVMBuildLoad2(e->builder, e->int64, address, ""));
  }
}

/* Sizes, scales and zero points. LLVM would load them again after every store. */
static void load_scalars(kt_emitter *e) {
  kt_builder reader = {.pool = e->routine->pool, .routine = (kt_routine *)e->routine};
  for (int i = 0; i < kt_routine_argument_count(e->routine); i++) {
    const kt_buffer *buffer = &e->routine->buffers.items[i];
    for (int d = 0; buffer->storage == KT_SIZES && d < KT_MOST_DIMENSIONS; d++)
      e->sizes[d] = kt_emit_read(e, kt_read(&reader, i, kt_int(reader.pool, d), NULL));
    if (buffer->elements != 1 || buffer->is_written) continue;
    const kt_expr *read = kt_read(&reader, i, kt_int(reader.pool, 0), NULL);
    kt_remember(e, read, kt_emit_read(e, read));
  }
}

static void emit_kernel(kt_emitter *e, const kt_kernel *kernel, const char *name) {
  e->lanes = (unsigned)kernel->lanes;
  begin_function(e, name);
  for (int i = 0; i < kernel->locals.count; i++) {
    const kt_expr *local = kernel->locals.items[i];
    while (e->slots.count <= local->id) KT_PUSH(e->arena, e->slots, NULL);
    e->slots.items[local->id] = LLVMBuildAlloca(e->builder, kt_type_of(e, local), "");
  }
  e->failed = LLVMBuildAlloca(e->builder, e->bit, "failed");
  LLVMBuildStore(e->builder, LLVMConstNull(e->bit), e->failed);
  if (e->routine->callees.count)
    e->passed = LLVMBuildAlloca(e->builder, LLVMArrayType2(e->int64, MOST_PASSED), "passed");
  find_buffers(e);
  load_parameters(e);
  e->counter = kt_int(e->routine->pool, 0);
  load_scalars(e);
  kt_configure_matrices(e, kernel->matrices);
  emit_loop(e, kernel->task, LLVMGetParam(e->function, 1), LLVMGetParam(e->function, 2),
            &kernel->body);
  kt_release_matrices(e);
  LLVMBuildRet(
      e->builder,
      LLVMBuildZExt(e->builder, LLVMBuildLoad2(e->builder, e->bit, e->failed, ""), e->int32, ""));
}

/* `e` has translated nothing yet, so a copy of it can take another routine. */
static LLVMValueRef *emit_callee(kt_emitter e, const kt_routine *callee) {
  LLVMValueRef *functions = KT_NEW(e.arena, LLVMValueRef, callee->kernels.count);
  e.routine = callee, e.buffers = KT_NEW(e.arena, LLVMValueRef, callee->buffers.count);
  for (int i = 0; i < callee->kernels.count; i++) {
    emit_kernel(&e, callee->kernels.items[i], "member");
    LLVMSetLinkage(functions[i] = e.function, LLVMInternalLinkage);
  }
  return functions;
}

void kt_emit_kernels(kt_emitter *e, int first_entry) {
  e->bit = LLVMInt1TypeInContext(e->context);
  e->byte = LLVMInt8TypeInContext(e->context);
  e->int32 = LLVMInt32TypeInContext(e->context);
  e->int64 = LLVMInt64TypeInContext(e->context);
  e->is_double = false;
  for (int i = 0; i < e->routine->buffers.count; i++)
    e->is_double |= e->routine->buffers.items[i].dtype == KT_FLOAT64;
  e->real = kt_memory_type(e, e->is_double ? KT_FLOAT64 : KT_FLOAT32);
  e->pointer = LLVMPointerTypeInContext(e->context, 0);
  e->buffers = KT_NEW(e->arena, LLVMValueRef, e->routine->buffers.count);
  e->callees = KT_NEW(e->arena, LLVMValueRef *, e->routine->callees.count);
  for (int i = 0; i < e->routine->callees.count; i++)
    e->callees[i] = emit_callee(*e, e->routine->callees.items[i]);
  for (int i = 0; i < e->routine->kernels.count; i++) {
    emit_kernel(e, e->routine->kernels.items[i], kt_format(e->arena, "k%d", first_entry + i));
  }
}
