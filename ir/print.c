/* Printers. Parentheses are written only where the parser needs them. */
#include "ir/print.h"

#include "ir/intrinsics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *kt_reducer_word(kt_reducer reducer) {
  static const char *const words[] = {NULL, "sum", "product", "greatest", "least"};
  return words[reducer];
}

static void print_tensor_name(kt_text *out, int64_t index) {
  if (index < 26) {
    kt_append(out, "%c", (char)('A' + index));
  } else {
    kt_append(out, "T%" PRId64, index);
  }
}

static void print_variable(kt_text *out, int64_t name) {
  if (name < KT_AXIS_NAMES) {
    kt_append(out, "%c", "ijklmnoprstuvwxy"[name]);
  } else {
    kt_append(out, "v%" PRId64, name);
  }
}

/* The fewest digits that read back exactly, and always with a point or an exponent. */
static void print_real(kt_text *out, float real) {
  char digits[32];
  for (int precision = 6; precision <= 9; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, (double)real);
    if (strtof(digits, NULL) == real) break;
  }
  kt_append(out, "%s%s", digits, isfinite(real) && !strpbrk(digits, ".e") ? ".0" : "");
}

static void print_expr(kt_text *out, const kt_expr *e, int context);

static void print_operands(kt_text *out, const kt_expr *e, const char *brackets) {
  kt_append(out, "%c", brackets[0]);
  for (int i = 0; i < e->count; i++) {
    if (i) kt_append(out, ",");
    print_expr(out, e->operands[i], 0);
  }
  kt_append(out, "%c", brackets[1]);
}

static void print_sum(kt_text *out, const kt_expr *e) {
  int above_products = kt_op_facts_of(KT_MUL)->precedence + 1;
  for (int i = 0; i < e->count; i++) {
    int64_t factor = e->factors[i];
    kt_append(out, "%s", factor < 0 ? "-" : i ? "+" : "");
    uint64_t size = factor < 0 ? 0 - (uint64_t)factor : (uint64_t)factor;
    if (size != 1) kt_append(out, "%" PRIu64 "*", size);
    print_expr(out, e->operands[i], factor == 1 ? above_products - 1 : above_products);
  }
  if (e->number) kt_append(out, "%+" PRId64, e->number);
}

static void print_constant(kt_text *out, const kt_expr *e) {
  if (e->type == KT_FLOAT32) {
    print_real(out, e->real);
  } else if (e->type == KT_BOOL) {
    kt_append(out, e->number ? "true" : "false");
  } else {
    kt_append(out, "%" PRId64, e->number);
  }
}

/* `context` is the least precedence that needs no parentheses here. */
static void print_expr(kt_text *out, const kt_expr *e, int context) {
  const kt_op_facts *facts = kt_op_facts_of(e->op);
  bool enclosed = facts->precedence && facts->precedence < context;
  if (enclosed) kt_append(out, "(");
  switch (e->op) {
    case KT_CONSTANT: print_constant(out, e); break;
    case KT_VARIABLE: print_variable(out, e->number); break;
    case KT_SUM: print_sum(out, e); break;
    case KT_LANE: kt_append(out, "lane%" PRId64, e->most + 1); break;
    case KT_SIZE: kt_append(out, "size%" PRId64, e->number); break;
    case KT_LOCAL: kt_append(out, "local%" PRId64, e->number); break;
    case KT_LOAD:
      print_tensor_name(out, e->number);
      print_operands(out, e, "[]");
      break;
    case KT_READ:
      kt_append(out, "buffer%" PRId64 "[", e->number);
      print_expr(out, e->operands[0], 0);
      if (!kt_is(e->operands[1], true))
        kt_append(out, " if %s", kt_print_expr(out->arena, e->operands[1]));
      kt_append(out, "]");
      break;
    default:
      if (facts->precedence) print_expr(out, e->operands[0], facts->precedence);
      kt_append(out, "%s", facts->name);
      if (facts->precedence) {
        print_expr(out, e->operands[1], facts->precedence + 1);
      } else {
        print_operands(out, e, "()");
      }
  }
  if (enclosed) kt_append(out, ")");
}

const char *kt_print_expr(kt_arena *arena, const kt_expr *e) {
  kt_text text = {.arena = arena};
  print_expr(&text, e, 0);
  return text.data;
}

/* `first_name` is -1 for a shape whose axes have no names. */
static void print_shape(kt_text *out, const kt_shape *shape, const kt_expr *const *extents,
                        int first_name) {
  kt_append(out, "[");
  for (int i = 0; i < shape->rank; i++) {
    if (i) kt_append(out, ",");
    if (first_name >= 0) print_variable(out, first_name + i);
    if (first_name >= 0) kt_append(out, ":");
    if (extents[i]) kt_append(out, "%s of ", kt_print_expr(out->arena, extents[i]));
    kt_append(out, "%" PRId64, shape->dims[i]);
  }
  kt_append(out, "]");
}

void kt_print_tensor(kt_text *out, const kt_tensor *tensors, int index) {
  const kt_tensor *tensor = &tensors[index];
  print_tensor_name(out, index);
  kt_append(out, ":%s%s", tensor->role == KT_WEIGHT ? "const " : "",
            kt_traits_of(tensor->dtype)->short_name);
  print_shape(out, &tensor->shape, tensor->extents, tensor->role == KT_STAGE ? 0 : -1);
  if (tensor->role != KT_STAGE) return;
  if (tensor->appended_at) {
    kt_append(out, " along %d from %s", tensor->appended_axis,
              kt_print_expr(out->arena, tensor->appended_at));
  }
  kt_append(out, "=");
  if (tensor->reducer) {
    kt_append(out, "%s", kt_reducer_word(tensor->reducer));
    print_shape(out, &tensor->reduction, tensor->extents + KT_FIRST_REDUCTION, KT_FIRST_REDUCTION);
    kt_append(out, " ");
  }
  print_expr(out, tensor->value, 0);
  if (tensor->guard) kt_append(out, " if %s", kt_print_expr(out->arena, tensor->guard));
}

const char *kt_print_tensors(kt_arena *arena, const kt_tensor *tensors, int count) {
  kt_text text = {.arena = arena};
  for (int i = 0; i < count; i++) {
    if (i) kt_append(&text, "; ");
    kt_print_tensor(&text, tensors, i);
  }
  return kt_text_string(&text);
}

static void print_intrinsic(kt_text *out, const kt_intrinsic *intrinsic) {
  kt_append(out, "%s %d",
            intrinsic->spelling ? intrinsic->spelling : kt_intrinsic_name(intrinsic->kind),
            intrinsic->number);
  if (intrinsic->to.index) kt_append(out, " to buffer%d", intrinsic->to.buffer);
  if (intrinsic->from.index) kt_append(out, " from buffer%d", intrinsic->from.buffer);
  kt_expr_list parts = kt_intrinsic_parts(out->arena, intrinsic);
  for (int i = 0; i < parts.count; i++)
    kt_append(out, "%s %s", i ? "," : ":", kt_print_expr(out->arena, parts.items[i]));
  kt_append(out, "\n");
}

static void print_block(kt_text *out, const kt_block *block, int depth) {
  for (const kt_statement *s = block->first; s; s = s->next) {
    const char *variable = s->variable ? kt_print_expr(out->arena, s->variable) : "";
    const char *index = s->index ? kt_print_expr(out->arena, s->index) : "";
    const char *value = s->value ? kt_print_expr(out->arena, s->value) : "";
    kt_append(out, "%*s", 2 * depth, "");
    switch (s->kind) {
      case KT_FOR: kt_append(out, "for %s in %s .. %s:\n", variable, index, value); break;
      case KT_LET: kt_append(out, "let %s = %s:\n", variable, value); break;
      case KT_IF: kt_append(out, "if %s:\n", value); break;
      case KT_ASSIGN: kt_append(out, "%s = %s\n", variable, value); break;
      case KT_FOLD:
        kt_append(out, "%s = %s of the lanes of %s\n", variable, kt_reducer_word(s->reducer),
                  value);
        break;
      case KT_STORE: kt_append(out, "buffer%d[%s] = %s\n", s->buffer, index, value); break;
      case KT_PREFETCH: kt_append(out, "prefetch buffer%d[%s]\n", s->buffer, index); break;
      case KT_BARRIER: kt_append(out, "barrier\n"); break;
      case KT_INTRINSIC: print_intrinsic(out, s->intrinsic); break;
      case KT_CALL: kt_append(out, "call tasks %s .. %s\n", index, value); break;
      case KT_CLEAR_MATRIX: kt_append(out, "matrix%d = 0\n", s->matrices[0]); break;
      case KT_LOAD_MATRIX:
        kt_append(out, "matrix%d = buffer%d[%s by %s]\n", s->matrices[0], s->buffer, index, value);
        break;
      case KT_STORE_MATRIX:
        kt_append(out, "buffer%d[%s by %s] = matrix%d\n", s->buffer, index, value, s->matrices[0]);
        break;
      case KT_MULTIPLY_MATRIX:
        kt_append(out, "matrix%d += matrix%d * matrix%d\n", s->matrices[0], s->matrices[1],
                  s->matrices[2]);
        break;
    }
    print_block(out, &s->body, depth + 1);
    if (s->otherwise.first) kt_append(out, "%*selse:\n", 2 * depth, "");
    print_block(out, &s->otherwise, depth + 1);
  }
}

const char *kt_print_routine(kt_arena *arena, const kt_routine *routine) {
  static const char *const storages[] = {"operand", "temporary", "shared", "sizes"};
  kt_text text = {.arena = arena};
  for (int i = 0; i < routine->buffers.count; i++) {
    const kt_buffer *buffer = &routine->buffers.items[i];
    kt_append(&text, "buffer%d: %s%s %s[%" PRId64 "]\n", i, buffer->packing.rank ? "packed " : "",
              storages[buffer->storage], kt_traits_of(buffer->dtype)->short_name, buffer->elements);
  }
  for (int i = 0; i < routine->kernels.count; i++) {
    const kt_kernel *kernel = routine->kernels.items[i];
    kt_append(&text, "kernel of %d lanes, task %s of %" PRId64, kernel->lanes,
              kt_print_expr(arena, kernel->task), kernel->tasks);
    if (kernel->block_threads) {
      kt_append(&text, ", thread %s of %d", kt_print_expr(arena, kernel->thread),
                kernel->block_threads);
    }
    kt_append(&text, ":\n");
    print_block(&text, &kernel->body, 1);
  }
  for (int i = 0; i < routine->callees.count; i++) {
    kt_append(&text, "\ncallee %d:\n%s", i, kt_print_routine(arena, routine->callees.items[i]));
  }
  return kt_text_string(&text);
}
