/* Integer arithmetic. GPUs have 32-bit units, so it is in 32 bits wherever the ranges prove that
 * nothing overflows; elsewhere it is in 64, and unsigned, so that it wraps. */
#include <inttypes.h>
#include <math.h>

#include "compiler/codegen/gpu/printer.h"

const char *kt_integer_literal(kt_arena *arena, int64_t number) {
  if (number <= INT32_MIN || number > INT32_MAX) {
    return kt_format(arena, "((i64)0x%" PRIx64 "UL)", (uint64_t)number);
  }
  return kt_format(arena, number < 0 ? "(%" PRId64 ")" : "%" PRId64, number);
}

static double magnitude(const kt_expr *e) {
  return fmax(fabs((double)e->least), fabs((double)e->most));
}

static bool is_small(const kt_expr *e) {
  return magnitude(e) <= INT32_MAX;
}

typedef struct term {
  const kt_expr *operand;
  int64_t factor;
  kt_printed_value value;
} term;

static kt_printed_value add_terms(kt_printer *p, const kt_expr *sum, const term *terms, int count) {
  double bound = 0;
  kt_text_scope *home = p->body;
  for (int i = 0; i < count; i++) {
    bound += magnitude(terms[i].operand) * fabs((double)terms[i].factor);
    home = kt_inner_scope(home, terms[i].value.home);
  }
  kt_text text = {.arena = p->arena};
  for (int i = 0; i < count; i++) {
    kt_append(&text, "%s%s%s", i ? " + " : "", bound <= INT32_MAX ? "" : "(u64)",
              terms[i].value.text);
    if (terms[i].factor != 1)
      kt_append(&text, " * %s", kt_integer_literal(p->arena, terms[i].factor));
  }
  /* An offset is left in place, where the device's compiler folds it into an address. */
  if (sum->number && bound <= INT32_MAX)
    return (kt_printed_value){.text = kt_format(p->arena, "(%s)", text.data), .home = home};
  return kt_name_value(p, sum->flags & KT_CHANGES ? p->scope : home, kt_scalar_type(sum),
                       text.data);
}

static term term_of(kt_printer *p, const kt_expr *operand, int64_t factor, int lane) {
  return (term){.operand = operand, .factor = factor, .value = kt_print_scalar(p, operand, lane)};
}

/* A sum is its constant, plus its innermost terms, plus the rest; each part is shared on its own.
 */
static kt_printed_value print_sum(kt_printer *p, const kt_expr *sum, int lane) {
  term *terms = KT_NEW(p->arena, term, sum->count + 1);
  if (sum->number) {
    const kt_expr *constant = kt_int(p->pool, sum->number);
    terms[0] = term_of(p, kt_sub(p->pool, sum, constant), 1, lane);
    terms[1] = term_of(p, constant, 1, lane);
    return add_terms(p, sum, terms, 2);
  }
  int deepest = 0, count = 1;
  for (int i = 0; i < sum->count; i++) {
    deepest = (int)kt_greater(deepest, kt_print_scalar(p, sum->operands[i], lane).home->depth);
  }
  const kt_expr *outer = kt_int(p->pool, 0);
  for (int i = 0; i < sum->count; i++) {
    terms[count] = term_of(p, sum->operands[i], sum->factors[i], lane);
    if (terms[count].value.home->depth == deepest) {
      count++;
    } else {
      outer = kt_step(p->pool, sum->operands[i], sum->factors[i], outer);
    }
  }
  if (kt_is(outer, 0)) return add_terms(p, sum, terms + 1, count - 1);
  terms[0] = term_of(p, outer, 1, lane);
  return add_terms(p, sum, terms, count);
}

static const char *divide(kt_arena *arena, const kt_expr *e, const char *a, const char *b) {
  const kt_expr *dividend = e->operands[0], *divisor = e->operands[1];
  char sign = e->op == KT_DIV ? '/' : '%';
  if (dividend->least >= 0 && divisor->least > 0) {
    const char *type = is_small(dividend) && is_small(divisor) ? "unsigned" : "u64";
    return kt_format(arena, "(%s)%s %c (%s)%s", type, a, sign, type, b);
  }
  /* In two's complement, a shift and a mask round down. */
  if (divisor->op == KT_CONSTANT && divisor->number > 0 &&
      !(divisor->number & (divisor->number - 1)) && is_small(divisor)) {
    if (e->op == KT_DIV)
      return kt_format(arena, "%s >> %d", a, __builtin_ctzll((uint64_t)divisor->number));
    return kt_format(arena, "%s & %" PRId64, a, divisor->number - 1);
  }
  /* Whole divisors added to the dividend make it positive, where C's division rounds down. */
  if (divisor->op == KT_CONSTANT && divisor->number > 0 &&
      2 * magnitude(dividend) + magnitude(divisor) <= INT32_MAX) {
    int64_t extra = kt_ceil_quotient(-dividend->least, divisor->number);
    return kt_format(arena, "(int)((unsigned)(%s + %" PRId64 ") %c %su) - %" PRId64, a,
                     extra * divisor->number, sign, b, e->op == KT_DIV ? extra : 0);
  }
  return kt_format(arena, "floor_%s(%s, %s)", e->op == KT_DIV ? "quotient" : "remainder", a, b);
}

kt_printed_value kt_print_integer_arithmetic(kt_printer *p, const kt_expr *e, int lane) {
  if (e->op == KT_SUM) return print_sum(p, e, lane);
  kt_printed_value a = kt_print_scalar(p, e->operands[0], lane),
                   b = kt_print_scalar(p, e->operands[1], lane);
  const char *text = e->op != KT_MUL ? divide(p->arena, e, a.text, b.text)
                                     : kt_format(p->arena, "%s%s * %s", is_small(e) ? "" : "(u64)",
                                                 a.text, b.text);
  kt_text_scope *home = e->flags & KT_CHANGES ? p->scope : kt_inner_scope(a.home, b.home);
  return kt_name_value(p, home, kt_scalar_type(e), text);
}
