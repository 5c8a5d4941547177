/* Statements, and the kernel around them. */
#include <inttypes.h>
#include <stdio.h>

#include "compiler/codegen/gpu/printer.h"

void kt_print_line(kt_printer *p, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *line = KT_NEW(p->arena, char, size);
  va_start(arguments, format);
  vsnprintf(line, size, format, arguments);
  va_end(arguments);
  kt_append(&p->scope->text, "%*s%s\n", 2 * p->scope->depth, "", line);
}

static void open_scope(kt_printer *p) {
  kt_text_scope *scope = KT_NEW(p->arena, kt_text_scope, 1);
  *scope = (kt_text_scope){
      .outer = p->scope, .depth = p->scope ? p->scope->depth + 1 : 1, .text = {.arena = p->arena}};
  p->scope = scope;
}

static const char *close_scope(kt_printer *p) {
  kt_text_scope *scope = p->scope;
  scope->is_closed = true;
  p->scope = scope->outer;
  return kt_text_string(&scope->text);
}

static void print_block(kt_printer *p, const kt_block *block);

/* The text of `block` in a scope of its own, in which `variable`, unless NULL, is known. */
static const char *nested_text(kt_printer *p, const kt_block *block, const kt_expr *variable) {
  open_scope(p);
  if (variable) kt_bind_variable(p, variable);
  print_block(p, block);
  const char *text = close_scope(p);
  return kt_format(p->arena, "%s%*s", text, 2 * p->scope->depth, "");
}

/* A bound is read once, before its loop changes anything. */
static const char *print_bound(kt_printer *p, const kt_expr *bound) {
  const char *text = kt_print_scalar(p, bound, 0).text;
  return bound->flags & KT_CHANGES ? kt_name_value(p, p->scope, "i64", text).text : text;
}

static void print_loop(kt_printer *p, const kt_statement *s) {
  const char *begin = print_bound(p, s->index), *end = print_bound(p, s->value);
  const char *body = nested_text(p, &s->body, s->variable);
  bool is_small =
      s->index->least >= INT32_MIN && kt_greater(s->index->most, s->value->most) <= INT32_MAX;
  const char *name = kt_format(p->arena, "x%" PRId64, s->variable->number);
  if (s->unroll) kt_print_line(p, "#pragma unroll %d", s->unroll);
  kt_print_line(p, "for (%s %s = %s; %s < %s; %s++) {\n%s}", is_small ? "int" : "i64", name, begin,
                name, end, name, body);
}

static void print_conditional(kt_printer *p, const kt_statement *s) {
  const char *condition = kt_print_scalar(p, s->value, 0).text;
  const char *body = nested_text(p, &s->body, NULL);
  if (s->otherwise.first)
    body = kt_format(p->arena, "%s} else {\n%s", body, nested_text(p, &s->otherwise, NULL));
  kt_print_line(p, "if (%s) {\n%s}", condition, body);
}

static void define_variable(kt_printer *p, const kt_expr *variable, const char *value) {
  if (variable->op != KT_VARIABLE) return;
  kt_print_line(p, "const %s %s = %s;", kt_scalar_type(variable), kt_bind_variable(p, variable),
                value);
}

static bool is_vector(const kt_expr *local) {
  return local->type == KT_FLOAT32 && local->flags & KT_VARIES;
}

static void print_assignment(kt_printer *p, const kt_statement *s) {
  if (is_vector(s->variable)) {
    kt_print_line(p, "%s = %s;", kt_print_vector(p, s->variable), kt_print_vector(p, s->value));
    return;
  }
  for (int lane = 0; lane < (s->variable->flags & KT_VARIES ? p->lanes : 1); lane++) {
    kt_print_line(p, "%s = %s;", kt_print_scalar(p, s->variable, lane).text,
                  kt_print_scalar(p, s->value, lane).text);
  }
}

static void print_fold(kt_printer *p, const kt_statement *s) {
  const char *total = kt_print_scalar(p, s->variable, 0).text;
  kt_print_line(p, "%s = %s;", total, kt_print_scalar(p, s->value, 0).text);
  const kt_expr *next = kt_binary(p->pool, kt_reducer_op(s->reducer), s->variable, s->value);
  for (int lane = 1; lane < p->lanes; lane++) {
    p->statements++;
    kt_print_line(p, "%s = %s;", total, kt_print_scalar(p, next, lane).text);
  }
}

static void print_call(kt_printer *p, const kt_statement *s);

static void print_block(kt_printer *p, const kt_block *block) {
  for (const kt_statement *s = block->first; s; s = s->next) {
    p->statements++;
    switch (s->kind) {
      case KT_FOR: print_loop(p, s); break;
      case KT_IF: print_conditional(p, s); break;
      case KT_LET:
        define_variable(p, s->variable, kt_print_scalar(p, s->value, 0).text);
        print_block(p, &s->body);
        break;
      case KT_ASSIGN: print_assignment(p, s); break;
      case KT_STORE: kt_print_store(p, s); break;
      case KT_BARRIER: kt_print_line(p, "%s;", p->dialect->barrier); break;
      case KT_FOLD: print_fold(p, s); break;
      case KT_CALL: print_call(p, s); break;
      case KT_INTRINSIC: kt_print_intrinsic(p, s->intrinsic); break;
      default: break; /* A prefetch is only a hint, and the rest are the CPU's. */
    }
  }
}

static void declare_local(kt_printer *p, const kt_expr *local) {
  if (is_vector(local)) {
    kt_print_line(p, "float%d v%" PRId64 ";", p->lanes, local->number);
  } else if (local->flags & KT_VARIES) {
    kt_print_line(p, "%s v%" PRId64 "[%d];", kt_scalar_type(local), local->number, p->lanes);
  } else {
    kt_print_line(p, "%s v%" PRId64 ";", kt_scalar_type(local), local->number);
  }
}

static const char *pointer_type(kt_arena *arena, const kt_buffer *buffer) {
  return kt_format(arena, "GLOBAL %s%s *", buffer->is_written ? "" : "const ",
                   kt_traits_of(buffer->dtype)->c_name);
}

static void print_signature(kt_text *out, const kt_printer *p, const kt_kernel *kernel, int entry) {
  const kt_dialect *dialect = p->dialect;
  kt_append(out, "\n%s%d", dialect->kernel_before, kernel->block_threads);
  if (dialect->bounds_residents)
    kt_append(out, ", %d", (int)kt_greater(kernel->resident_blocks, 1));
  kt_append(out, "%s void k%d(\n", dialect->kernel_after, entry);
  for (int i = 0; i < kt_routine_argument_count(p->routine); i++) {
    const kt_buffer *buffer = &p->routine->buffers.items[i];
    kt_append(out, "    %s%s b%d,", pointer_type(p->arena, buffer),
              buffer->is_written || buffer->is_weight ? dialect->restricted : "INPUT", i);
    if (dialect->has_offsets) kt_append(out, " u64 offset%d,", i);
    kt_append(out, "\n");
  }
  kt_append(out, "    GLOBAL int *failed%s) {\n",
            p->routine->has_counters ? ", unsigned *counters" : "");
}

/* As a part of the bytes that are named `scratch`. */
static void declare_in_scratch(kt_text *out, const kt_printer *p, int index) {
  const char *type = kt_format(p->arena, "%s%s *", p->dialect->shared_pointer,
                               kt_traits_of(p->routine->buffers.items[index].dtype)->c_name);
  kt_append(out, "  %sconst b%d = (%s)(scratch + %zu);\n", type, index, type,
            kt_shared_offset(p->routine, index));
}

static void declare_buffer(kt_text *out, const kt_printer *p, int index, bool has_scratch) {
  const kt_buffer *buffer = &p->routine->buffers.items[index];
  if (buffer->storage == KT_SHARED && has_scratch) {
    declare_in_scratch(out, p, index);
  } else if (buffer->storage == KT_SHARED) {
    kt_append(out, "  %s %s b%d[%" PRId64 "];\n", p->dialect->shared_declaration,
              kt_traits_of(buffer->dtype)->c_name, index, buffer->elements);
  } else if (p->dialect->has_offsets) {
    kt_append(out, "  b%d += offset%d / sizeof *b%d;\n", index, index, index);
  }
}

/* What is between the kernel's braces, but for its buffers. */
static const char *body_of(kt_printer *p, const kt_kernel *kernel, const char *task) {
  p->lanes = kernel->lanes;
  p->values = (kt_map){.arena = p->arena};
  p->uses_buffer = KT_NEW(p->arena, bool, p->routine->buffers.count);
  p->may_have_barriers = kt_shared_offset(p->routine, p->routine->buffers.count) > 0;
  open_scope(p);
  p->body = p->scope;
  if (!kernel->awaits_inputs) kt_print_line(p, "AWAIT_INPUTS;");
  define_variable(p, kernel->task, task);
  define_variable(p, kernel->thread, p->dialect->thread);
  for (int i = 0; i < kernel->locals.count; i++) declare_local(p, kernel->locals.items[i]);
  print_block(p, &kernel->body);
  return close_scope(p);
}

/* The callee is written out in a scope of its own, whose names hide the caller's. */
static void print_call(kt_printer *p, const kt_statement *s) {
  const kt_routine *routine = s->call->callee;
  kt_printer callee = {
      .arena = p->arena, .dialect = p->dialect, .routine = routine, .pool = routine->pool};
  const char *body = body_of(&callee, routine->kernels.items[s->call->kernel], "task");
  p->helpers |= callee.helpers;
  int count = kt_routine_argument_count(routine);
  kt_text outer = {.arena = p->arena}, inner = {.arena = p->arena};
  kt_append(&outer, "  const int task = %s;\n", kt_print_scalar(p, s->index, 0).text);
  for (int i = 0; i < count; i++) {
    const char *type = pointer_type(p->arena, &routine->buffers.items[i]);
    kt_append(&outer, "  %sconst a%d = &%s;\n", type, i,
              kt_print_element(p, s->call->arguments[i], 0));
    kt_append(&inner, "  %sconst b%d = a%d;\n", type, i, i);
  }
  const char *bytes = kt_format(p->arena, "%sunsigned char *const", p->dialect->shared_pointer);
  kt_append(&outer, "  %s a%d = &%s;\n", bytes, count,
            kt_print_element(p, s->call->arguments[count], 0));
  kt_append(&inner, "  %s scratch = a%d;\n", bytes, count);
  for (int i = count; i < routine->buffers.count; i++) declare_in_scratch(&inner, &callee, i);
  kt_print_line(p, "{\n%s  {\n%s%s}}", outer.data, inner.data, body);
}

static void print_kernel(kt_text *out, kt_printer *p, const kt_kernel *kernel, int entry) {
  const char *body = body_of(p, kernel, p->dialect->task);
  for (int i = 0; i < KT_HELPER_KINDS; i++) {
    if (!(p->helpers >> i & 1)) continue;
    kt_append(out, "#ifndef HELPERS_%d\n#define HELPERS_%d\n%s#endif\n", i, i,
              p->dialect->helpers[i]);
  }
  print_signature(out, p, kernel, entry);
  bool has_scratch = kt_dynamic_shared_bytes(p->dialect, p->routine) > 0;
  if (has_scratch) kt_append(out, "  %s;\n", p->dialect->dynamic_shared);
  for (int i = 0; i < p->routine->buffers.count; i++) {
    if (p->uses_buffer[i]) declare_buffer(out, p, i, has_scratch);
  }
  kt_append(out, "%s}\n", body);
}

size_t kt_dynamic_shared_bytes(const kt_dialect *dialect, const kt_routine *routine) {
  size_t bytes = kt_shared_offset(routine, routine->buffers.count);
  return dialect->dynamic_shared && bytes > KT_STATIC_SHARED_BYTES ? bytes : 0;
}

void kt_print_kernels(kt_text *out, const kt_dialect *dialect, const kt_routine *routine,
                      int first_entry) {
  for (int i = 0; i < routine->kernels.count; i++) {
    kt_printer printer = {.arena = kt_arena_child(out->arena),
                          .dialect = dialect,
                          .routine = routine,
                          .pool = routine->pool};
    print_kernel(out, &printer, routine->kernels.items[i], first_entry + i);
    kt_arena_destroy(printer.arena);
  }
}
