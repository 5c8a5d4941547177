/* Integer algebra: canonical sums, ranges, and division by constants.
 *
 * Sums wrap, as the hardware does, so regrouping them is always sound. A sum whose range is the
 * whole of int64 may have wrapped, and the division rules leave it alone. */
#include "ir/pool.h"

enum { MOST_TERMS = 48 };

typedef struct sum {
  int64_t constant;
  int count;
  const kt_expr *terms[MOST_TERMS];
  int64_t factors[MOST_TERMS];
} sum;

static int64_t wrapping_add(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t wrapping_mul(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}

static bool is_bounded(const kt_expr *e) {
  return e->least > INT64_MIN && e->most < INT64_MAX;
}

/* An order that depends on structure alone, so that a workload's text is the same in every run.
 * Variables come by name, which puts outer loops before inner ones. */
static int compare(const kt_expr *a, const kt_expr *b) {
  if (a == b) return 0;
  if (a->op != b->op) return a->op < b->op ? -1 : 1;
  if (a->number != b->number) return a->number < b->number ? -1 : 1;
  if (a->count != b->count) return a->count < b->count ? -1 : 1;
  for (int i = 0; i < a->count; i++) {
    int order = compare(a->operands[i], b->operands[i]);
    if (order) return order;
  }
  return a->hash < b->hash ? -1 : 1;
}

static void remove_term(sum *total, int at) {
  total->count--;
  for (int i = at; i < total->count; i++) {
    total->terms[i] = total->terms[i + 1];
    total->factors[i] = total->factors[i + 1];
  }
}

static void add_atom(sum *total, const kt_expr *atom, int64_t factor) {
  int at = 0;
  while (at < total->count && compare(total->terms[at], atom) < 0) at++;
  if (at == total->count || total->terms[at] != atom) {
    for (int i = total->count++; i > at; i--) {
      total->terms[i] = total->terms[i - 1];
      total->factors[i] = total->factors[i - 1];
    }
    total->terms[at] = atom;
    total->factors[at] = 0;
  }
  total->factors[at] = wrapping_add(total->factors[at], factor);
  if (total->factors[at] == 0) remove_term(total, at);
}

static const kt_expr *intern_sum(kt_pool *pool, const sum *total) {
  if (total->count == 0) return kt_int(pool, total->constant);
  if (total->count == 1 && total->constant == 0 && total->factors[0] == 1) return total->terms[0];
  int64_t least = total->constant, most = total->constant;
  bool wraps = false;
  for (int i = 0; i < total->count; i++) {
    int64_t low, high;
    wraps |= __builtin_mul_overflow(total->terms[i]->least, total->factors[i], &low);
    wraps |= __builtin_mul_overflow(total->terms[i]->most, total->factors[i], &high);
    wraps |= __builtin_add_overflow(least, kt_lesser(low, high), &least);
    wraps |= __builtin_add_overflow(most, kt_greater(low, high), &most);
  }
  return kt_intern(pool, &(kt_expr){.op = KT_SUM,
                                    .type = KT_INT64,
                                    .count = total->count,
                                    .operands = total->terms,
                                    .factors = total->factors,
                                    .number = total->constant,
                                    .least = wraps ? INT64_MIN : least,
                                    .most = wraps ? INT64_MAX : most});
}

static void add_term(kt_pool *pool, sum *total, const kt_expr *term, int64_t factor) {
  if (term->op == KT_CONSTANT || term->op == KT_SUM) {
    total->constant = wrapping_add(total->constant, wrapping_mul(term->number, factor));
    for (int i = 0; i < term->count; i++) {
      add_term(pool, total, term->operands[i], wrapping_mul(term->factors[i], factor));
    }
    return;
  }
  if (total->count == MOST_TERMS) { /* What there is so far becomes one opaque term. */
    const kt_expr *operands[] = {intern_sum(pool, total), kt_int(pool, 1)};
    kt_expr opaque = {.op = KT_MUL, .type = KT_INT64, .count = 2, .operands = operands};
    opaque.least = operands[0]->least;
    opaque.most = operands[0]->most;
    *total = (sum){.count = 1, .terms = {kt_intern(pool, &opaque)}, .factors = {1}};
  }
  add_atom(total, term, factor);
}

static int64_t divisor_of(const kt_expr *e, kt_op op) {
  return e->op == op && e->operands[1]->op == KT_CONSTANT ? kt_greater(e->operands[1]->number, 0)
                                                          : 0;
}

/* Puts back together what a division took apart: x / d * d + x % d is x, and
 * x / d % m * d + x % d is x % (d * m). */
static bool rejoin(kt_pool *pool, sum *total) {
  for (int low = 0; low < total->count; low++) {
    int64_t divisor = divisor_of(total->terms[low], KT_MOD), factor = total->factors[low];
    if (!divisor) continue;
    const kt_expr *whole = total->terms[low]->operands[0];
    for (int high = 0; high < total->count; high++) {
      if (high == low || total->factors[high] != wrapping_mul(factor, divisor)) continue;
      const kt_expr *upper = total->terms[high], *quotient = kt_quotient(pool, whole, divisor);
      int64_t modulus = divisor_of(upper, KT_MOD), both;
      if (upper != quotient) {
        if (!modulus || __builtin_mul_overflow(modulus, divisor, &both)) continue;
        if (upper != kt_remainder(pool, quotient, modulus)) continue;
        whole = kt_remainder(pool, whole, both);
      }
      remove_term(total, (int)kt_greater(low, high));
      remove_term(total, (int)kt_lesser(low, high));
      add_term(pool, total, whole, factor);
      return true;
    }
  }
  return false;
}

const kt_expr *kt_sum(kt_pool *pool, int64_t constant, int count, const kt_expr *const *terms,
                      const int64_t *factors) {
  sum total;
  total.constant = constant;
  total.count = 0;
  for (int i = 0; i < count; i++) add_term(pool, &total, terms[i], factors[i]);
  while (rejoin(pool, &total)) continue;
  return intern_sum(pool, &total);
}

static const kt_expr *node(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b,
                           int64_t least, int64_t most) {
  if (least == most && !((a->flags | b->flags) & KT_MAY_FAIL)) return kt_int(pool, least);
  const kt_expr *operands[] = {a, b};
  return kt_intern(pool, &(kt_expr){.op = op,
                                    .type = KT_INT64,
                                    .count = 2,
                                    .operands = operands,
                                    .least = least,
                                    .most = most});
}

/* Writes `x` as unit * *whole + *rest, where *whole takes the terms that `unit` divides. If the
 * rest alone could wrap, it is all of `x`. */
static void split(kt_pool *pool, const kt_expr *x, int64_t unit, const kt_expr **whole,
                  const kt_expr **rest) {
  sum all = {0}, multiples = {0}, others = {0};
  add_term(pool, &all, x, 1);
  multiples.constant = kt_floor_quotient(all.constant, unit);
  others.constant = kt_floor_remainder(all.constant, unit);
  for (int i = 0; i < all.count; i++) {
    if (all.factors[i] % unit == 0) {
      add_atom(&multiples, all.terms[i], all.factors[i] / unit);
    } else {
      add_atom(&others, all.terms[i], all.factors[i]);
    }
  }
  *whole = intern_sum(pool, &multiples);
  *rest = intern_sum(pool, &others);
  if (!is_bounded(*rest)) *whole = kt_int(pool, 0), *rest = x;
}

static int64_t common_divisor(int64_t a, int64_t b) {
  return b == 0 ? (a < 0 ? -a : a) : common_divisor(b, a % b);
}

/* The greatest unit that divides `divisor` with x = unit * *whole + *rest and 0 <= *rest < unit. */
static int64_t shared_unit(kt_pool *pool, const kt_expr *x, int64_t divisor, const kt_expr **whole,
                           const kt_expr **rest) {
  int64_t best = 1;
  for (int i = 0; x->op == KT_SUM && i < x->count; i++) {
    int64_t unit = common_divisor(divisor, x->factors[i] % divisor);
    if (unit <= best || unit == divisor) continue;
    const kt_expr *upper, *lower;
    split(pool, x, unit, &upper, &lower);
    if (lower->least < 0 || lower->most >= unit) continue;
    best = unit, *whole = upper, *rest = lower;
  }
  return best;
}

static const kt_expr *divide(kt_pool *pool, const kt_expr *x, int64_t divisor) {
  if (divisor == 1) return x;
  const kt_expr *whole = kt_int(pool, 0), *upper, *lower;
  if (is_bounded(x)) split(pool, x, divisor, &whole, &x);
  int64_t least = kt_floor_quotient(x->least, divisor), most = kt_floor_quotient(x->most, divisor);
  int64_t inner = divisor_of(x, KT_DIV), modulus = divisor_of(x, KT_MOD), both, unit;
  const kt_expr *part;
  if (least != most && inner && !__builtin_mul_overflow(inner, divisor, &both)) {
    part = kt_quotient(pool, x->operands[0], both);
  } else if (least != most && modulus && modulus % divisor == 0) {
    part = kt_remainder(pool, kt_quotient(pool, x->operands[0], divisor), modulus / divisor);
  } else if (least != most && is_bounded(x) &&
             (unit = shared_unit(pool, x, divisor, &upper, &lower)) > 1) {
    part = kt_quotient(pool, upper, divisor / unit);
  } else {
    part = node(pool, KT_DIV, x, kt_int(pool, divisor), least, most);
  }
  return kt_add(pool, whole, part);
}

static const kt_expr *modulo(kt_pool *pool, const kt_expr *x, int64_t divisor) {
  const kt_expr *whole, *upper, *lower;
  if (is_bounded(x)) split(pool, x, divisor, &whole, &x);
  if (is_bounded(x)) {
    int64_t quotient = kt_floor_quotient(x->least, divisor);
    if (quotient == kt_floor_quotient(x->most, divisor)) {
      return kt_offset(pool, x, wrapping_mul(quotient, -divisor));
    }
    int64_t unit = shared_unit(pool, x, divisor, &upper, &lower);
    if (unit > 1) return kt_step(pool, kt_remainder(pool, upper, divisor / unit), unit, lower);
  }
  int64_t inner = divisor_of(x, KT_MOD);
  if (inner && inner % divisor == 0) return kt_remainder(pool, x->operands[0], divisor);
  return node(pool, KT_MOD, x, kt_int(pool, divisor), 0, divisor - 1);
}

static const kt_expr *multiply(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  if (a->op == KT_CONSTANT) return kt_sum(pool, 0, 1, &b, &a->number);
  if (b->op == KT_CONSTANT) return kt_sum(pool, 0, 1, &a, &b->number);
  int64_t least = INT64_MAX, most = INT64_MIN, corner;
  for (int i = 0; i < 4; i++) {
    if (__builtin_mul_overflow(i / 2 ? a->least : a->most, i % 2 ? b->least : b->most, &corner)) {
      return node(pool, KT_MUL, a, b, INT64_MIN, INT64_MAX);
    }
    least = kt_lesser(least, corner), most = kt_greater(most, corner);
  }
  return node(pool, KT_MUL, a, b, least, most);
}

bool kt_compare_by_difference(const kt_expr *a, const kt_expr *b) {
  const int64_t far = (int64_t)1 << 60;
  return (a->flags & b->flags & KT_HAS_SIZES) && !((a->flags | b->flags) & KT_MAY_FAIL) &&
         kt_lesser(a->least, b->least) > -far && kt_greater(a->most, b->most) < far;
}

static const kt_expr *extreme(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b) {
  if (a == b) return a;
  if (a->most <= b->least) return op == KT_MIN ? a : b;
  if (b->most <= a->least) return op == KT_MIN ? b : a;
  const kt_expr *gap = kt_compare_by_difference(a, b) ? kt_sub(pool, a, b) : NULL;
  if (gap && (gap->most <= 0 || gap->least >= 0)) return (op == KT_MIN) == (gap->most <= 0) ? a : b;
  int64_t (*pick)(int64_t, int64_t) = op == KT_MIN ? kt_lesser : kt_greater;
  return node(pool, op, a, b, pick(a->least, b->least), pick(a->most, b->most));
}

const kt_expr *kt_integer_arithmetic(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b) {
  const kt_expr *terms[] = {a, b};
  switch (op) {
    case KT_ADD: return kt_sum(pool, 0, 2, terms, (const int64_t[]){1, 1});
    case KT_SUB: return kt_sum(pool, 0, 2, terms, (const int64_t[]){1, -1});
    case KT_NEG: return kt_sum(pool, 0, 1, terms, (const int64_t[]){-1});
    case KT_MUL: return multiply(pool, a, b);
    case KT_MIN:
    case KT_MAX: return extreme(pool, op, a, b);
    default: break;
  }
  if (b->op == KT_CONSTANT && b->number > 0) {
    return op == KT_DIV ? divide(pool, a, b->number) : modulo(pool, a, b->number);
  }
  if (a->least >= 0 && b->least >= 0 && (b->flags & KT_HAS_SIZES)) {
    int64_t most = op == KT_DIV ? a->most / kt_greater(b->least, 1) : kt_greater(b->most, 1) - 1;
    return node(pool, op, a, b, 0, kt_lesser(most, a->most));
  }
  if (a->least >= 0 && b->least >= 0) return node(pool, op, a, b, 0, a->most);
  return node(pool, op, a, b, INT64_MIN, INT64_MAX);
}
