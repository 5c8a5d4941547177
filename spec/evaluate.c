/* Python's meanings, but that an integer which passes 64 bits is an error. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "spec/syntax.h"

typedef kt_python_formula node;
typedef KT_LIST(kt_datum) datum_list;

typedef struct machine {
  kt_arena *arena;
  const kt_datum *values;
  kt_datum items[KT_DEEPEST_FORMULA];
  int64_t steps;
} machine;

static kt_datum integer(int64_t value) {
  return (kt_datum){KT_INTEGER_DATUM, .integer = value};
}

static kt_datum real(double value) {
  return (kt_datum){KT_REAL_DATUM, .real = value};
}

static kt_datum list_of(datum_list list) {
  return (kt_datum){KT_LIST_DATUM, list.count, .items = list.items};
}

static bool is_number(kt_datum a) {
  return a.kind <= KT_REAL_DATUM;
}

static long double size_of(kt_datum a) {
  return a.kind == KT_REAL_DATUM ? a.real : (long double)a.integer;
}

bool kt_is_true(kt_datum datum) {
  return is_number(datum)              ? size_of(datum) != 0
         : datum.kind == KT_TEXT_DATUM ? *datum.text
                                       : datum.count;
}

bool kt_same_datum(kt_datum a, kt_datum b) {
  if (is_number(a) && is_number(b)) return size_of(a) == size_of(b);
  if (a.kind != b.kind || a.count != b.count) return false;
  for (int i = 0; i < a.count; i++) {
    if (!kt_same_datum(a.items[i], b.items[i])) return false;
  }
  return a.kind == KT_LIST_DATUM || strcmp(a.text, b.text) == 0;
}

static kt_status spend(machine *m, int64_t steps) {
  if ((m->steps += steps) <= KT_MOST_FORMULA_STEPS) return NULL;
  return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d steps", KT_MOST_FORMULA_STEPS);
}

/* Lists share their items, so one may be far larger than the steps that made it. */
static kt_status spend_on_items(machine *m, kt_datum a) {
  KT_TRY(spend(m, a.count));
  for (int i = 0; i < a.count; i++) KT_TRY(spend_on_items(m, a.items[i]));
  return NULL;
}

static kt_status wrong_type(const char *wanted) {
  return kt_fail(KT_INVALID, "an operation in it needs %s", wanted);
}

static kt_status overflow(void) {
  return kt_fail(KT_INVALID, "a number in it is undefined or too large");
}

static kt_status on_integers(kt_syntax op, int64_t a, int64_t b, int64_t *y) {
  bool overflows = false;
  switch (op) {
    case KT_PY_ADD: overflows = __builtin_add_overflow(a, b, y); break;
    case KT_PY_SUBTRACT: overflows = __builtin_sub_overflow(a, b, y); break;
    case KT_PY_MULTIPLY: overflows = __builtin_mul_overflow(a, b, y); break;
    case KT_PY_BIT_OR: *y = a | b; break;
    case KT_PY_BIT_AND: *y = a & b; break;
    case KT_PY_SHIFT_LEFT:
      overflows = b < 0 || b > 62 || __builtin_mul_overflow(a, (int64_t)1 << b, y);
      break;
    case KT_PY_SHIFT_RIGHT: overflows = b < 0, *y = a >> kt_bounded(b, 0, 63); break;
    case KT_PY_POWER:
      for (*y = 1; b && !overflows; b /= 2)
        overflows = (b % 2 && __builtin_mul_overflow(*y, a, y)) ||
                    (b > 1 && __builtin_mul_overflow(a, a, &a));
      break;
    default:
      if (a == INT64_MIN && b == -1) return overflow();
      bool rounded_up = a % b && (a < 0) != (b < 0);
      *y = op == KT_PY_REMAINDER ? a % b + rounded_up * b : a / b - rounded_up;
  }
  return overflows ? overflow() : NULL;
}

static double on_reals(kt_syntax op, double a, double b) {
  double rest = op == KT_PY_REMAINDER || op == KT_PY_FLOOR_DIVIDE ? fmod(a, b) : 0;
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  switch (op) {
    case KT_PY_ADD: return a + b;
    case KT_PY_SUBTRACT: return a - b;
    case KT_PY_MULTIPLY: return a * b;
    case KT_PY_DIVIDE: return a / b;
    case KT_PY_FLOOR_DIVIDE: return round((a - rest) / b);
    case KT_PY_REMAINDER: return rest;
    default: return pow(a, b);
  }
}

static kt_status arithmetic(machine *m, kt_syntax op, kt_datum a, kt_datum b, kt_datum *y) {
  if (op == KT_PY_ADD && a.kind == KT_LIST_DATUM && b.kind == KT_LIST_DATUM) {
    KT_TRY(spend(m, a.count + b.count));
    datum_list both = {0};
    for (int i = 0; i < a.count + b.count; i++)
      KT_PUSH(m->arena, both, i < a.count ? a.items[i] : b.items[i - a.count]);
    *y = list_of(both);
    return NULL;
  }
  if (!is_number(a) || !is_number(b)) return wrong_type("numbers");
  if (op >= KT_PY_FLOOR_DIVIDE && op <= KT_PY_REMAINDER && !kt_is_true(b))
    return kt_fail(KT_INVALID, "it divides by zero");
  if (a.kind == KT_INTEGER_DATUM && b.kind == a.kind && op != KT_PY_DIVIDE &&
      (op != KT_PY_POWER || b.integer >= 0)) {
    *y = integer(0);
    return on_integers(op, a.integer, b.integer, &y->integer);
  }
  if (op >= KT_PY_BIT_OR) return wrong_type("integers");
  *y = real(on_reals(op, (double)size_of(a), (double)size_of(b)));
  return isfinite(y->real) ? NULL : overflow();
}

static kt_status compare(machine *m, kt_syntax op, kt_datum a, kt_datum b, bool *holds) {
  KT_TRY(spend_on_items(m, b));
  if (op <= KT_PY_UNEQUAL) {
    *holds = kt_same_datum(a, b) == (op == KT_PY_EQUAL);
  } else if (op >= KT_PY_IN) {
    if (b.kind != KT_LIST_DATUM) return wrong_type("a list");
    int i = 0;
    while (i < b.count && !kt_same_datum(a, b.items[i])) i++;
    *holds = (i < b.count) == (op == KT_PY_IN);
  } else {
    if (!is_number(a) || !is_number(b)) return wrong_type("numbers");
    long double left = size_of(a), right = size_of(b);
    *holds = left == right ? op <= KT_PY_AT_LEAST
                           : (left < right) == (op == KT_PY_AT_MOST || op == KT_PY_LESS);
  }
  return NULL;
}

static kt_status range(machine *m, kt_datum given, kt_datum *y) {
  int64_t bounds[] = {0, 0, 1};
  if (given.count < 1 || given.count > KT_COUNT(bounds)) return wrong_type("one to three integers");
  for (int i = 0; i < given.count; i++) {
    if (given.items[i].kind != KT_INTEGER_DATUM) return wrong_type("integers");
    bounds[given.count == 1 ? 1 : i] = given.items[i].integer;
  }
  if (!bounds[2]) return wrong_type("a step other than 0");
  datum_list all = {0};
  for (int64_t at = bounds[0]; bounds[2] > 0 ? at < bounds[1] : at > bounds[1];) {
    KT_TRY(spend(m, 1));
    KT_PUSH(m->arena, all, integer(at));
    if (__builtin_add_overflow(at, bounds[2], &at)) break;
  }
  *y = list_of(all);
  return NULL;
}

static kt_status fold(machine *m, kt_python_function function, kt_datum given, kt_datum *y) {
  if (given.count == 1) given = given.items[0];
  if (given.kind != KT_LIST_DATUM || (!given.count && function != KT_PY_SUM))
    return wrong_type("a list of numbers");
  KT_TRY(spend(m, given.count));
  *y = function == KT_PY_SUM ? integer(0) : given.items[0];
  for (int i = 0; i < given.count; i++) {
    bool wins = false;
    KT_TRY(function == KT_PY_SUM ? arithmetic(m, KT_PY_ADD, *y, given.items[i], y)
                                 : compare(m, function == KT_PY_MIN ? KT_PY_LESS : KT_PY_GREATER,
                                           given.items[i], *y, &wins));
    if (wins) *y = given.items[i];
  }
  return NULL;
}

static kt_status of_number(machine *m, kt_python_function function, kt_datum a, kt_datum *y) {
  if (!is_number(a)) return wrong_type("a number");
  long double x = size_of(a);
  if (function == KT_PY_ABS) return arithmetic(m, KT_PY_MULTIPLY, a, integer(x < 0 ? -1 : 1), y);
  if (function == KT_PY_FLOAT || function == KT_PY_LOG2) {
    *y = real(function == KT_PY_LOG2 ? log2((double)x) : (double)x);
    return isfinite(y->real) ? NULL : overflow();
  }
  x = function == KT_PY_CEIL ? ceill(x) : function == KT_PY_FLOOR ? floorl(x) : truncl(x);
  if (x < -0x1p63L || x >= 0x1p63L) return overflow();
  *y = integer((int64_t)x);
  return NULL;
}

static kt_status call(machine *m, kt_python_function function, kt_datum given, kt_datum *y) {
  if (function == KT_PY_RANGE) return range(m, given, y);
  if (function == KT_PY_MAX || function == KT_PY_MIN || function == KT_PY_SUM)
    return fold(m, function, given, y);
  if (given.count != 1) return wrong_type("one argument");
  if (function != KT_PY_LEN && function != KT_PY_AS_LIST)
    return of_number(m, function, given.items[0], y);
  if (given.items[0].kind != KT_LIST_DATUM) return wrong_type("a list");
  *y = function == KT_PY_LEN ? integer(given.items[0].count) : given.items[0];
  return NULL;
}

static kt_status evaluate(machine *m, const node *at, kt_datum *y);

static kt_status list(machine *m, const node *at, kt_datum *y) {
  kt_datum *items = KT_NEW(m->arena, kt_datum, at->operands.count);
  for (int i = 0; i < at->operands.count; i++)
    KT_TRY(evaluate(m, at->operands.items[i], &items[i]));
  kt_datum all = {KT_LIST_DATUM, at->operands.count, .items = items};
  *y = all;
  return at->kind == KT_PY_CALL ? call(m, (kt_python_function)at->number, all, y) : NULL;
}

static kt_status comprehension(machine *m, const node *at, kt_datum *y) {
  kt_datum source, test = integer(1), item;
  datum_list all = {0};
  KT_TRY(evaluate(m, at->operands.items[1], &source));
  if (source.kind != KT_LIST_DATUM) return wrong_type("a list");
  for (int i = 0; i < source.count; i++) {
    m->items[at->number] = source.items[i];
    if (at->operands.count > 2) KT_TRY(evaluate(m, at->operands.items[2], &test));
    if (!kt_is_true(test)) continue;
    KT_TRY(evaluate(m, at->operands.items[0], &item));
    KT_PUSH(m->arena, all, item);
  }
  *y = list_of(all);
  return NULL;
}

static kt_status comparisons(machine *m, const node *at, kt_datum left, kt_datum *y) {
  bool holds = true;
  for (int i = 1; holds && i < at->operands.count; i++) {
    kt_datum right;
    KT_TRY(evaluate(m, at->operands.items[i]->operands.items[0], &right));
    KT_TRY(compare(m, at->operands.items[i]->kind, left, right, &holds));
    left = right;
  }
  *y = integer(holds);
  return NULL;
}

static kt_status item_at(kt_datum list, kt_datum index, kt_datum *y) {
  if (list.kind != KT_LIST_DATUM || index.kind != KT_INTEGER_DATUM || index.integer < -list.count ||
      index.integer >= list.count)
    return wrong_type("a list and an index within it");
  *y = list.items[index.integer + (index.integer < 0 ? list.count : 0)];
  return NULL;
}

static kt_status operation(machine *m, const node *at, kt_datum *y) {
  node *const *operands = at->operands.items;
  kt_datum a, b;
  KT_TRY(evaluate(m, operands[at->kind == KT_PY_IF], &a));
  *y = at->kind == KT_PY_NOT ? integer(!kt_is_true(a)) : a;
  switch (at->kind) {
    case KT_PY_IF: return evaluate(m, operands[kt_is_true(a) ? 0 : 2], y);
    case KT_PY_NOT: return NULL;
    case KT_PY_OR:
    case KT_PY_AND:
      return kt_is_true(a) == (at->kind == KT_PY_OR) ? NULL : evaluate(m, operands[1], y);
    case KT_PY_COMPARE: return comparisons(m, at, a, y);
    default: break;
  }
  KT_TRY(evaluate(m, operands[1], &b));
  return at->kind == KT_PY_INDEX ? item_at(a, b, y) : arithmetic(m, at->kind, a, b, y);
}

static kt_status evaluate(machine *m, const node *at, kt_datum *y) {
  *y = at->literal;
  KT_TRY(spend(m, 1));
  switch (at->kind) {
    case KT_PY_LITERAL: return NULL;
    case KT_PY_NAME: *y = m->values[at->number]; return NULL;
    case KT_PY_ITEM: *y = m->items[at->number]; return NULL;
    case KT_PY_LIST:
    case KT_PY_CALL: return list(m, at, y);
    case KT_PY_COMPREHENSION: return comprehension(m, at, y);
    default: return operation(m, at, y);
  }
}

kt_status kt_evaluate_formula(kt_arena *arena, const kt_python_formula *formula,
                              const kt_datum *values, kt_datum *result) {
  machine m;
  m.arena = arena, m.values = values, m.steps = 0;
  return evaluate(&m, formula, result);
}
