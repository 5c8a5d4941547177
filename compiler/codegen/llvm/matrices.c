/* Matrix statements as AMX instructions, through the intrinsics that take a register's number. */
#include "compiler/codegen/llvm/emitter.h"

static void call(kt_emitter *e, const char *instruction, LLVMValueRef *arguments, int count) {
  kt_call_overloaded(e, kt_format(e->arena, "llvm.x86.%s", instruction), NULL, 0, arguments, count);
}

/* The operand of LDTILECFG, in Intel's manual. */
enum { CONFIGURATION_BYTES = 64, PALETTE = 1, ROW_BYTES_AT = 16, ROWS_AT = 48 };

void kt_configure_matrices(kt_emitter *e, const kt_matrix_shape *shapes) {
  e->matrices = shapes;
  if (!shapes) return;
  char bytes[CONFIGURATION_BYTES] = {PALETTE};
  for (int i = 0; i < KT_MATRIX_REGISTERS; i++) {
    bytes[ROW_BYTES_AT + 2 * i] = (char)shapes[i].row_bytes;
    bytes[ROWS_AT + i] = (char)shapes[i].rows;
  }
  LLVMValueRef contents = LLVMConstStringInContext(e->context, bytes, sizeof bytes, true);
  LLVMValueRef configuration = LLVMAddGlobal(e->module, LLVMTypeOf(contents), "shapes");
  LLVMSetInitializer(configuration, contents);
  LLVMSetGlobalConstant(configuration, true);
  LLVMSetLinkage(configuration, LLVMPrivateLinkage);
  call(e, "ldtilecfg", &configuration, 1);
}

/* Otherwise Linux would save 8 KiB of registers at each switch, and the core could not sleep. */
void kt_release_matrices(kt_emitter *e) {
  if (e->matrices) call(e, "tilerelease", NULL, 0);
}

static char sign_of(const kt_emitter *e, int matrix) {
  return e->matrices[matrix].dtype == KT_INT8 ? 's' : 'u';
}

void kt_emit_matrix_statement(kt_emitter *e, const kt_statement *s) {
  LLVMValueRef arguments[KT_COUNT(s->matrices)];
  for (int i = 0; i < KT_COUNT(arguments); i++)
    arguments[i] = kt_integer_constant(e->byte, s->matrices[i]);
  if (s->kind == KT_CLEAR_MATRIX) {
    call(e, "tilezero", arguments, 1);
  } else if (s->kind == KT_MULTIPLY_MATRIX) {
    call(e,
         kt_format(e->arena, "tdpb%c%cd", sign_of(e, s->matrices[1]), sign_of(e, s->matrices[2])),
         arguments, 3);
  } else {
    int64_t size = (int64_t)kt_dtype_size(e->routine->buffers.items[s->buffer].dtype);
    const char *load = s->hint == KT_TO_LEVEL_2 ? "tileloaddt164" : "tileloadd64";
    arguments[1] = kt_emit_address(e, s->buffer, s->index);
    arguments[2] = kt_integer_constant(e->int64, size * s->value->number);
    call(e, s->kind == KT_LOAD_MATRIX ? load : "tilestored64", arguments, 3);
  }
}
