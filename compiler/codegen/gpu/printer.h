/* Within the GPU printer: values, the scopes that they are named in, and memory accesses.
 *
 * Each operation gets a name once. One that depends only on indices is named in the outermost scope
 * that has them all, which takes it out of loops. A varying float is a float2 or a float4 where it
 * is loaded, stored or kept in a local; everything else is computed lane by lane. */
#ifndef KT_COMPILER_CODEGEN_GPU_PRINTER_H
#define KT_COMPILER_CODEGEN_GPU_PRINTER_H

#include "base/map.h"
#include "compiler/codegen/gpu/dialect.h"
#include "ir/intrinsics.h"
#include "ir/lanes.h"

/* A scope's text joins its parent's when it closes, so a line added to the parent meanwhile comes
 * before it. */
typedef struct kt_text_scope {
  struct kt_text_scope *outer;
  int depth;
  bool is_closed;
  kt_text text;
} kt_text_scope;

typedef struct kt_printed_value {
  const char *text; /* a name, a literal, or something in parentheses */
  kt_text_scope *home;
} kt_printed_value;

typedef struct kt_printer {
  kt_arena *arena;
  const kt_dialect *dialect;
  const kt_routine *routine;
  kt_pool *pool;
  int lanes;
  kt_text_scope *body, *scope; /* the outermost and the innermost */
  kt_map values;
  int names, statements; /* so far */
  bool *uses_buffer;
  bool may_have_barriers;
  unsigned helpers; /* a bit for each of the kt_helpers that it calls */
} kt_printer;

/* Adds a line to the innermost scope. */
void kt_print_line(kt_printer *p, const char *format, ...) KT_PRINTF(2);

/* The type that holds `e` in one lane: an integer is an int wherever its range allows. */
const char *kt_scalar_type(const kt_expr *e);

/* Makes `variable` known in the innermost scope, and returns its name. */
const char *kt_bind_variable(kt_printer *p, const kt_expr *variable);

/* The value of `e` in one lane, and of a float in all lanes. */
kt_printed_value kt_print_scalar(kt_printer *p, const kt_expr *e, int lane);
const char *kt_print_vector(kt_printer *p, const kt_expr *e);

/* `type` = `definition`, named in `home`. */
kt_printed_value kt_name_value(kt_printer *p, kt_text_scope *home, const char *type,
                               const char *definition);

/* An integer from KT_SUM, KT_MUL, KT_DIV or KT_MOD. */
kt_printed_value kt_print_integer_arithmetic(kt_printer *p, const kt_expr *e, int lane);
const char *kt_integer_literal(kt_arena *arena, int64_t number);

static inline kt_text_scope *kt_inner_scope(kt_text_scope *a, kt_text_scope *b) {
  return a->depth > b->depth ? a : b;
}

/* The lanes that `e` has a value in. */
int kt_lanes_of(const kt_printer *p, const kt_expr *e);

/* Whether a KT_READ is one load of floats in all lanes; and the text of that, or of its element in
 * one lane. */
bool kt_is_vector_read(kt_printer *p, const kt_expr *read);
const char *kt_print_vector_read(kt_printer *p, const kt_expr *read);
const char *kt_print_scalar_read(kt_printer *p, const kt_expr *read, int lane);

/* What any other KT_READ loads at once, as it lies in memory: NULL, or the name of `definition`,
 * which has `type`, the first time. */
const char *kt_recall_stored(const kt_printer *p, const kt_expr *read);
const char *kt_name_stored(kt_printer *p, const kt_expr *read, const char *type,
                           const char *definition);

/* An element, as an lvalue; and the value of `type`, such as "int4", that starts there. */
const char *kt_print_element(kt_printer *p, kt_address address, int lane);
const char *kt_print_place(kt_printer *p, kt_address address, const char *type);

/* A vector of `type`, from the texts of its lanes. */
const char *kt_join_texts(kt_printer *p, const char *type, const char *const *lanes, int count);

void kt_print_store(kt_printer *p, const kt_statement *store);
void kt_print_intrinsic(kt_printer *p, const kt_intrinsic *intrinsic);

#endif
