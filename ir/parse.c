/* The parser of workload text: recursive descent that stops making progress at the first error. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/workload.h"

enum { DEEPEST = 400, LARGEST_EXPRESSION = 4096 };

typedef struct parser {
  kt_arena *arena;
  kt_pool *pool;
  const char *text, *at;
  kt_status error;
  int depth;
  kt_tensor tensors[KT_MOST_TENSORS];
  const char *names[KT_MOST_TENSORS];
  int count;
  const char *axis_names[KT_AXIS_NAMES];
  const kt_expr *axes[KT_AXIS_NAMES];
} parser;

/* Records the first error, and gives a harmless value to go on with. */
static const kt_expr *expected(parser *p, const char *what) {
  if (!p->error) {
    p->error = kt_fail(KT_INVALID, "expected %s at column %d, before '%.12s'", what,
                       (int)(p->at - p->text) + 1, p->at);
  }
  p->at = "";
  return kt_int(p->pool, 0);
}

static bool is_word_character(char c) {
  return isalnum((unsigned char)c) || c == '_';
}

static void skip_spaces(parser *p) {
  while (isspace((unsigned char)*p->at)) p->at++;
}

static bool accept(parser *p, const char *token) {
  skip_spaces(p);
  size_t length = strlen(token);
  if (strncmp(p->at, token, length) != 0) return false;
  if (is_word_character(token[0]) && is_word_character(p->at[length])) return false;
  p->at += length;
  return true;
}

static void expect(parser *p, const char *token) {
  if (!accept(p, token)) expected(p, kt_format(p->arena, "'%s'", token));
}

static const char *parse_name(parser *p) {
  skip_spaces(p);
  const char *start = p->at;
  while (is_word_character(*p->at)) p->at++;
  const char *name = kt_string_of(p->arena, start, (size_t)(p->at - start));
  if (!*name || isdigit((unsigned char)*name)) expected(p, "a name");
  return name;
}

/* Integers wrap, so that the magnitude of the least one can be written. */
static const kt_expr *parse_number(parser *p) {
  skip_spaces(p);
  if (!isdigit((unsigned char)*p->at)) return expected(p, "a number");
  char *end;
  errno = 0;
  unsigned long long integer = strtoull(p->at, &end, 10);
  bool real = *end == '.' || *end == 'e';
  if (!real && (errno || integer > (unsigned long long)INT64_MAX + 1)) {
    return expected(p, "a smaller number");
  }
  const kt_expr *number =
      real ? kt_float(p->pool, strtof(p->at, &end)) : kt_int(p->pool, (int64_t)integer);
  p->at = end;
  return number;
}

static const kt_expr *parse_expression(parser *p, int least_precedence);

static int parse_operands(parser *p, const char *close, const kt_expr **operands) {
  int count = 0;
  while (!p->error && !accept(p, close)) {
    if (count) expect(p, ",");
    if (count == KT_MAX_RANK) {
      expected(p, "fewer operands");
    } else {
      operands[count++] = parse_expression(p, 1);
    }
  }
  return count;
}

static const kt_expr *parse_call(parser *p, const char *name) {
  const kt_expr *operands[KT_MAX_RANK];
  for (kt_op op = KT_ADD; op < KT_SIZE; op++) {
    if (strcmp(kt_op_facts_of(op)->name, name) != 0) continue;
    int count = parse_operands(p, ")", operands);
    if (count != kt_op_facts_of(op)->arity) {
      return expected(p, kt_format(p->arena, "%d operands of %s", kt_op_facts_of(op)->arity, name));
    }
    return kt_make(p->pool, &(kt_expr){.op = op, .count = count, .operands = operands});
  }
  return expected(p, kt_format(p->arena, "a known function, not '%s',", name));
}

static const kt_expr *parse_named(parser *p) {
  const char *name = parse_name(p);
  if (accept(p, "(")) return parse_call(p, name);
  for (int i = 0; i < KT_AXIS_NAMES; i++) {
    if (p->axis_names[i] && strcmp(p->axis_names[i], name) == 0) return p->axes[i];
  }
  for (int i = p->count - 1; i >= 0; i--) {
    if (strcmp(p->names[i], name) != 0) continue;
    const kt_expr *indices[KT_MAX_RANK];
    expect(p, "[");
    int rank = parse_operands(p, "]", indices);
    return kt_load(p->pool, i, p->tensors[i].dtype, rank, indices);
  }
  return expected(p, kt_format(p->arena, "an axis or an earlier tensor, not '%s',", name));
}

static const kt_expr *parse_primary(parser *p) {
  if (++p->depth > DEEPEST) return expected(p, "less nesting");
  const kt_expr *e;
  if (accept(p, "-")) {
    e = kt_unary(p->pool, KT_NEG, parse_primary(p));
  } else if (accept(p, "(")) {
    e = parse_expression(p, 1);
    expect(p, ")");
  } else if (accept(p, "inf")) {
    e = kt_float(p->pool, INFINITY);
  } else if (accept(p, "nan")) {
    e = kt_float(p->pool, NAN);
  } else if (accept(p, "true")) {
    e = kt_bool(p->pool, true);
  } else if (accept(p, "false")) {
    e = kt_bool(p->pool, false);
  } else {
    e = isdigit((unsigned char)*p->at) ? parse_number(p) : parse_named(p);
  }
  p->depth--;
  return e;
}

/* From the last operation back, so that "<=" is tried before "<". */
static kt_op accept_operator(parser *p, int least_precedence) {
  for (kt_op op = KT_OR; op >= KT_ADD; op--) {
    const kt_op_facts *facts = kt_op_facts_of(op);
    if (facts->precedence >= least_precedence && accept(p, facts->name)) return op;
  }
  return KT_OP_COUNT;
}

static const kt_expr *parse_expression(parser *p, int least_precedence) {
  const kt_expr *e = parse_primary(p);
  for (kt_op op; (op = accept_operator(p, least_precedence)) != KT_OP_COUNT;) {
    e = kt_binary(p->pool, op, e, parse_expression(p, kt_op_facts_of(op)->precedence + 1));
    if (e->size > LARGEST_EXPRESSION) return expected(p, "a shorter expression");
  }
  return e;
}

/* [8,3] or [i:8,j:3]; the names become the variables from `first_name` on. */
static void parse_shape(parser *p, kt_shape *shape, int first_name) {
  expect(p, "[");
  while (!p->error && !accept(p, "]")) {
    if (shape->rank) expect(p, ",");
    if (shape->rank == KT_MAX_RANK) expected(p, "at most 8 axes");
    skip_spaces(p);
    if (!p->error && !isdigit((unsigned char)*p->at)) {
      p->axis_names[first_name + shape->rank] = parse_name(p);
      expect(p, ":");
    }
    const kt_expr *extent = parse_number(p);
    if (extent->type != KT_INT64 || extent->number < 1) expected(p, "an extent of 1 or more");
    if (!p->error) shape->dims[shape->rank++] = extent->number;
  }
  kt_axes_of(p->pool, shape, first_name, p->axes + first_name);
}

static kt_dtype parse_dtype(parser *p) {
  kt_text choices = {.arena = p->arena};
  for (const kt_dtype_traits *row = kt_dtypes; row->name; row++) {
    if (accept(p, row->short_name)) return row->dtype;
  }
  for (const kt_dtype_traits *row = kt_dtypes; row->name; row++) {
    const char *separator = row[1].name ? ", " : " or ";
    kt_append(&choices, "%s%s", choices.size ? separator : "", row->short_name);
  }
  expected(p, choices.data);
  return KT_FLOAT32;
}

static void parse_tensor(parser *p) {
  kt_tensor *tensor = &p->tensors[p->count];
  memset(p->axis_names, 0, sizeof p->axis_names);
  p->names[p->count] = parse_name(p);
  expect(p, ":");
  tensor->role = accept(p, "const") ? KT_WEIGHT : KT_INPUT;
  tensor->dtype = parse_dtype(p);
  parse_shape(p, &tensor->shape, 0);
  if (tensor->role == KT_INPUT && accept(p, "=")) {
    tensor->role = KT_STAGE;
    for (kt_reducer reducer = KT_REDUCE_SUM; reducer <= KT_REDUCE_MIN && !tensor->reducer;
         reducer++) {
      if (accept(p, kt_reducer_word(reducer))) tensor->reducer = reducer;
    }
    if (tensor->reducer) parse_shape(p, &tensor->reduction, KT_FIRST_REDUCTION);
    tensor->value = parse_expression(p, 1);
    if (accept(p, "if")) tensor->guard = parse_expression(p, 1);
  }
  if (!p->error) p->error = kt_verify_tensor(p->arena, p->tensors, p->count++);
}

kt_status kt_workload_parse(kt_arena *arena, const char *text, const kt_workload **workload) {
  parser *p = KT_NEW(arena, parser, 1);
  *p = (parser){.arena = arena, .pool = kt_pool_create(arena), .text = text, .at = text};
  do {
    parse_tensor(p);
  } while (p->count < KT_MOST_TENSORS && accept(p, ";"));
  skip_spaces(p);
  if (*p->at) expected(p, "';' or the end");
  KT_TRY(p->error);
  int stages[KT_MOST_TENSORS], count = 0, sources[KT_MOST_OPERANDS];
  for (int i = 0; i < p->count; i++) {
    if (p->tensors[i].role == KT_STAGE) stages[count++] = i;
  }
  if (p->tensors[p->count - 1].role != KT_STAGE) {
    return kt_fail(KT_UNSUPPORTED, "a workload ends with its output, a tensor that has a formula");
  }
  KT_TRY(kt_extract_stages(p->pool, p->tensors, stages, count, sources, workload));
  kt_workload *named = kt_duplicate(p->arena, *workload, sizeof *named);
  const char **names = KT_NEW(p->arena, const char *, named->count);
  for (int i = 0; i < named->count; i++)
    names[i] = p->names[i < named->operand_count ? sources[i] : stages[i - named->count + count]];
  named->given_names = names, *workload = named;
  return NULL;
}
