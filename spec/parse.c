/* Recursive descent, with Python's precedences. Names are resolved afterwards, since a
 * comprehension uses its variable before it names it. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "spec/syntax.h"

enum { TALLEST_TREE = 16 * KT_DEEPEST_FORMULA };

typedef kt_python_formula node;

typedef struct parser {
  kt_arena *arena;
  const char *text, *at;
  int depth;
  kt_status failure; /* the first; after it nothing more is read */
} parser;

static const char *const functions[] = {"abs",  "ceil", "float", "floor", "int",   "len",
                                        "list", "log2", "max",   "min",   "range", "sum"};

static node *leaf(const parser *p, kt_syntax kind, kt_datum literal) {
  return kt_duplicate(p->arena, &(node){.kind = kind, .literal = literal}, sizeof(node));
}

static node *refuse(parser *p, const char *what) {
  if (!p->failure) p->failure = kt_fail(KT_INVALID, "%s at column %td", what, p->at - p->text + 1);
  p->at = "";
  return leaf(p, KT_PY_LITERAL, (kt_datum){0});
}

static node *with_operand(parser *p, node *parent, node *operand) {
  KT_PUSH(p->arena, parent->operands, operand);
  parent->height = (int)kt_greater(parent->height, operand->height + 1);
  return parent->height > TALLEST_TREE ? refuse(p, "it chains too many operations") : parent;
}

static node *over(parser *p, kt_syntax kind, node *first) {
  return with_operand(p, leaf(p, kind, (kt_datum){0}), first);
}

static size_t word_length(const char *at) {
  size_t length = 0;
  while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
  return length;
}

static bool take(parser *p, const char *token) {
  p->at += strspn(p->at, " \t\r\n");
  size_t length = strlen(token);
  if (strncmp(p->at, token, length) != 0 || (word_length(token) && word_length(p->at) != length))
    return false;
  p->at += length;
  return true;
}

static void expect(parser *p, const char *token) {
  if (!take(p, token)) refuse(p, kt_format(p->arena, "'%s' is missing", token));
}

static kt_datum take_name(parser *p) {
  take(p, "");
  size_t length = word_length(p->at);
  if (!length) refuse(p, "a name or a value is missing");
  kt_datum name = {KT_TEXT_DATUM, .text = kt_string_of(p->arena, p->at, length)};
  p->at += length;
  return name;
}

static node *conditional(parser *p);
static node *disjunction(parser *p);

static node *number(parser *p) {
  size_t digits = strspn(p->at, "0123456789");
  bool is_real = p->at[digits] && strchr(".eE", p->at[digits]);
  char *end;
  errno = 0;
  kt_datum value = is_real ? (kt_datum){KT_REAL_DATUM, .real = strtod(p->at, &end)}
                           : (kt_datum){KT_INTEGER_DATUM, .integer = strtoll(p->at, &end, 10)};
  if (errno || end == p->at || word_length(end))
    return refuse(p, "a number is malformed or too large");
  p->at = end;
  return leaf(p, KT_PY_LITERAL, value);
}

static node *string(parser *p) {
  size_t length = strcspn(p->at + 1, *p->at == '"' ? "\"\\" : "'\\");
  if (p->at[1 + length] != *p->at) return refuse(p, "a string has no end, or holds a backslash");
  kt_datum value = {KT_TEXT_DATUM, .text = kt_string_of(p->arena, p->at + 1, length)};
  p->at += length + 2;
  return leaf(p, KT_PY_LITERAL, value);
}

/* What follows an opening bracket. A tuple is a list, and a generator a comprehension. */
static node *bracketed(parser *p, const char *closing, bool *has_comma) {
  node *list = leaf(p, KT_PY_LIST, (kt_datum){0});
  for (*has_comma = false; !take(p, closing); *has_comma = true) {
    list = with_operand(p, list, conditional(p));
    if (list->operands.count == 1 && take(p, "for")) {
      list->kind = KT_PY_COMPREHENSION, list->literal = take_name(p);
      expect(p, "in");
      list = with_operand(p, list, disjunction(p));
      if (take(p, "if")) list = with_operand(p, list, disjunction(p));
    } else if (take(p, ",")) {
      continue;
    }
    expect(p, closing);
    break;
  }
  return list;
}

static node *call(parser *p, const char *name) {
  int function = 0;
  while (function < KT_COUNT(functions) && strcmp(functions[function], name) != 0) function++;
  if (function == KT_COUNT(functions))
    return refuse(p, kt_format(p->arena, "the function '%.60s' is unknown", name));
  bool has_comma;
  node *made = bracketed(p, ")", &has_comma);
  if (made->kind != KT_PY_LIST) made = over(p, KT_PY_CALL, made);
  made->kind = KT_PY_CALL, made->number = function;
  return made;
}

static node *atom(parser *p) {
  bool has_comma;
  if (take(p, "[")) return bracketed(p, "]", &has_comma);
  if (take(p, "(")) {
    node *list = bracketed(p, ")", &has_comma);
    return list->kind == KT_PY_LIST && list->operands.count == 1 && !has_comma
               ? list->operands.items[0]
               : list;
  }
  if (isdigit((unsigned char)*p->at) || *p->at == '.') return number(p);
  if (*p->at == '"' || *p->at == '\'') return string(p);
  if (take(p, "True")) return leaf(p, KT_PY_LITERAL, (kt_datum){.integer = 1});
  if (take(p, "False")) return leaf(p, KT_PY_LITERAL, (kt_datum){.integer = 0});
  kt_datum name = take_name(p);
  if (strcmp(name.text, "math") == 0 && take(p, ".")) name = take_name(p);
  return take(p, "(") ? call(p, name.text) : leaf(p, KT_PY_NAME, name);
}

static node *nested(parser *p, node *(*rule)(parser *p)) {
  if (p->depth == KT_DEEPEST_FORMULA)
    return refuse(p, kt_format(p->arena, "it nests past the limit of %d", KT_DEEPEST_FORMULA));
  p->depth++;
  node *made = rule(p);
  p->depth--;
  return made;
}

static node *factor(parser *p) {
  if (take(p, "+")) return nested(p, factor);
  if (take(p, "-")) {
    node *minus_one = leaf(p, KT_PY_LITERAL, (kt_datum){.integer = -1});
    return with_operand(p, over(p, KT_PY_MULTIPLY, minus_one), nested(p, factor));
  }
  node *base = atom(p);
  while (take(p, "[")) {
    base = with_operand(p, over(p, KT_PY_INDEX, base), conditional(p));
    expect(p, "]");
  }
  return take(p, "**") ? with_operand(p, over(p, KT_PY_POWER, base), nested(p, factor)) : base;
}

/* One of the kinds from `first` to `last`, or else a literal. */
static kt_syntax take_operator(parser *p, kt_syntax first, kt_syntax last) {
  static const char *const tokens[] = {
      [KT_PY_OR] = "or",         [KT_PY_AND] = "and",         [KT_PY_EQUAL] = "==",
      [KT_PY_UNEQUAL] = "!=",    [KT_PY_AT_MOST] = "<=",      [KT_PY_AT_LEAST] = ">=",
      [KT_PY_LESS] = "<",        [KT_PY_GREATER] = ">",       [KT_PY_IN] = "in",
      [KT_PY_NOT_IN] = "not",    [KT_PY_ADD] = "+",           [KT_PY_SUBTRACT] = "-",
      [KT_PY_MULTIPLY] = "*",    [KT_PY_FLOOR_DIVIDE] = "//", [KT_PY_DIVIDE] = "/",
      [KT_PY_REMAINDER] = "%",   [KT_PY_BIT_OR] = "|",        [KT_PY_BIT_AND] = "&",
      [KT_PY_SHIFT_LEFT] = "<<", [KT_PY_SHIFT_RIGHT] = ">>"};
  for (kt_syntax kind = first; kind <= last; kind++) {
    if (!take(p, tokens[kind])) continue;
    if (kind == KT_PY_NOT_IN) expect(p, "in");
    return kind;
  }
  return KT_PY_LITERAL;
}

static node *chain(parser *p, kt_syntax first, kt_syntax last, node *(*operand)(parser *p)) {
  node *left = operand(p);
  for (kt_syntax kind; (kind = take_operator(p, first, last));)
    left = with_operand(p, over(p, kind, left), operand(p));
  return left;
}

static node *product(parser *p) {
  return chain(p, KT_PY_MULTIPLY, KT_PY_REMAINDER, factor);
}

static node *sum(parser *p) {
  return chain(p, KT_PY_ADD, KT_PY_SUBTRACT, product);
}

static node *shift(parser *p) {
  return chain(p, KT_PY_SHIFT_LEFT, KT_PY_SHIFT_RIGHT, sum);
}

static node *common_bits(parser *p) {
  return chain(p, KT_PY_BIT_AND, KT_PY_BIT_AND, shift);
}

static node *any_bits(parser *p) {
  return chain(p, KT_PY_BIT_OR, KT_PY_BIT_OR, common_bits);
}

static node *negation(parser *p) {
  if (take(p, "not")) return over(p, KT_PY_NOT, nested(p, negation));
  node *first = any_bits(p), *all = over(p, KT_PY_COMPARE, first);
  for (kt_syntax kind; (kind = take_operator(p, KT_PY_EQUAL, KT_PY_NOT_IN));)
    all = with_operand(p, all, over(p, kind, any_bits(p)));
  return all->operands.count > 1 ? all : first;
}

static node *conjunction(parser *p) {
  return chain(p, KT_PY_AND, KT_PY_AND, negation);
}

static node *alternatives(parser *p) {
  return chain(p, KT_PY_OR, KT_PY_OR, conjunction);
}

static node *disjunction(parser *p) {
  return nested(p, alternatives);
}

static node *conditional(parser *p) {
  node *value = disjunction(p);
  if (!take(p, "if")) return value;
  value = with_operand(p, over(p, KT_PY_IF, value), disjunction(p));
  expect(p, "else");
  return with_operand(p, value, nested(p, conditional));
}

typedef struct scope {
  kt_words names;
  const char *items[KT_DEEPEST_FORMULA];
  int depth, last_name;
} scope;

static kt_status resolve_name(scope *in, node *name) {
  for (name->number = in->depth - 1; name->number >= 0; name->number--) {
    if (strcmp(in->items[name->number], name->literal.text) != 0) continue;
    name->kind = KT_PY_ITEM;
    return NULL;
  }
  for (name->number = 0; name->number < in->names.count; name->number++) {
    if (strcmp(in->names.items[name->number], name->literal.text) != 0) continue;
    in->last_name = (int)kt_greater(in->last_name, name->number);
    return NULL;
  }
  return kt_fail(KT_INVALID, "the name '%.60s' is unknown", name->literal.text);
}

static kt_status resolve(scope *in, node *at) {
  if (at->kind == KT_PY_NAME) return resolve_name(in, at);
  if (at->kind == KT_PY_COMPREHENSION) at->number = in->depth;
  for (int i = 0; i < at->operands.count; i++) {
    bool sees_item = at->kind == KT_PY_COMPREHENSION && i != 1;
    if (sees_item) in->items[in->depth++] = at->literal.text;
    KT_TRY(resolve(in, at->operands.items[i]));
    in->depth -= sees_item;
  }
  return NULL;
}

kt_status kt_parse_formula(kt_arena *arena, const char *text, kt_words names,
                           const kt_python_formula **formula, int *last_name) {
  if (strlen(text) > KT_LONGEST_FORMULA)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d characters", KT_LONGEST_FORMULA);
  parser p = {.arena = arena, .text = text, .at = text};
  node *root = conditional(&p);
  if (take(&p, "") && *p.at) refuse(&p, "there is something that Kerntune does not read");
  KT_TRY(p.failure);
  scope top = {.names = names, .last_name = -1};
  KT_TRY(resolve(&top, root));
  *formula = root, *last_name = top.last_name;
  return NULL;
}

bool kt_formula_reads(const kt_python_formula *formula, int name) {
  for (int i = 0; i < formula->operands.count; i++) {
    if (kt_formula_reads(formula->operands.items[i], name)) return true;
  }
  return formula->kind == KT_PY_NAME && formula->number == name;
}
