/* The constructors: typing, constant folding, and what ranges decide. */
#include "ir/expr.h"

#include "ir/evaluate.h"
#include "ir/pool.h"

enum {
  REALS = 1U << KT_FLOAT32,
  INTEGERS = 1U << KT_INT64,
  BOOLS = 1U << KT_BOOL,
  NUMBERS = REALS | INTEGERS,
};

static const kt_op_facts op_facts[KT_OP_COUNT] = {
    [KT_CONSTANT] = {"constant"},
    [KT_VARIABLE] = {"variable"},
    [KT_SUM] = {"+", 4, -1, INTEGERS},
    [KT_LOAD] = {"load", 0, -1, INTEGERS},
    [KT_ADD] = {"+", 4, 2, NUMBERS},
    [KT_SUB] = {"-", 4, 2, NUMBERS},
    [KT_NEG] = {"neg", 0, 1, NUMBERS},
    [KT_MUL] = {"*", 5, 2, NUMBERS},
    [KT_DIV] = {"/", 5, 2, NUMBERS},
    [KT_MOD] = {"%", 5, 2, INTEGERS},
    [KT_MIN] = {"min", 0, 2, NUMBERS},
    [KT_MAX] = {"max", 0, 2, NUMBERS},
    [KT_ABS] = {"abs", 0, 1, REALS},
    [KT_SQRT] = {"sqrt", 0, 1, REALS},
    [KT_FLOOR] = {"floor", 0, 1, REALS},
    [KT_ROUND] = {"round", 0, 1, REALS},
    [KT_EXP] = {"exp", 0, 1, REALS},
    [KT_LOG] = {"log", 0, 1, REALS},
    [KT_TANH] = {"tanh", 0, 1, REALS},
    [KT_ERF] = {"erf", 0, 1, REALS},
    [KT_SIN] = {"sin", 0, 1, REALS},
    [KT_COS] = {"cos", 0, 1, REALS},
    [KT_POW] = {"pow", 0, 2, REALS},
    [KT_LESS] = {"<", 3, 2, NUMBERS, KT_BOOL},
    [KT_LESS_EQUAL] = {"<=", 3, 2, NUMBERS, KT_BOOL},
    [KT_EQUAL] = {"==", 3, 2, NUMBERS | BOOLS, KT_BOOL},
    [KT_INSIDE] = {"inside", 0, 2, INTEGERS, KT_BOOL},
    [KT_AND] = {"&", 2, 2, BOOLS},
    [KT_OR] = {"|", 1, 2, BOOLS},
    [KT_NOT] = {"not", 0, 1, BOOLS},
    [KT_SELECT] = {"select", 0, 3, NUMBERS | BOOLS},
    [KT_TO_FLOAT] = {"float", 0, 1, INTEGERS, KT_FLOAT32},
    [KT_TO_INT] = {"int", 0, 1, REALS, KT_INT64},
    [KT_WRAP32] = {"wrap32", 0, 1, INTEGERS},
    [KT_CHECKED] = {"checked", 0, 2, INTEGERS},
    [KT_FMOD] = {.name = "fmod", .arity = 2, .accepts = REALS},
    [KT_MULHI] = {.name = "mulhi", .arity = 2, .accepts = INTEGERS},
    [KT_ROUND16] = {.name = "round16", .arity = 1, .accepts = REALS, .gives = KT_INT64},
    [KT_TO_FLOAT16] = {.name = "float16", .arity = 1, .accepts = REALS},
    [KT_SHIFT_RIGHT] = {.name = "shr", .arity = 2, .accepts = INTEGERS},
    [KT_BIT_AND] = {.name = "bitand", .arity = 2, .accepts = INTEGERS},
    [KT_SIZE] = {"size"},
    [KT_FMA] = {"fma", 0, 3, REALS},
    [KT_BIT_XOR] = {.name = "bitxor", .arity = 2, .accepts = INTEGERS},
    [KT_LANE] = {"lane"},
    [KT_LOCAL] = {"local"},
    [KT_READ] = {"read", 0, -1},
    [KT_QUAD] = {"quad", 0, 1, INTEGERS},
    [KT_PAIR] = {"pair", 0, 1, INTEGERS},
    [KT_DOT_U8_I8] = {"dot_u8_i8", 0, 3, INTEGERS},
    [KT_DOT_I8] = {"dot_i8", 0, 3, INTEGERS},
    [KT_DOT_U8] = {"dot_u8", 0, 3, INTEGERS},
    [KT_DOT_I16] = {"dot_i16", 0, 3, INTEGERS},
    [KT_ALTERNATE_BYTES] = {.name = "alternate_bytes", .arity = 2, .accepts = INTEGERS},

    [KT_EXP_NONPOSITIVE] = {"exp_nonpositive", 0, 1, REALS},
    [KT_LOGISTIC] = {"logistic", 0, 1, REALS},
    [KT_SILU] = {"silu", 0, 1, REALS},
    [KT_FMA_I16] = {.name = "fma_i16", .arity = 3, .accepts = INTEGERS},
    [KT_ADD_PAIRS] = {.name = "add_pairs", .arity = 2, .accepts = REALS},
};

const kt_op_facts *kt_op_facts_of(kt_op op) {
  return &op_facts[op];
}

bool kt_is_costly(kt_op op) {
  return (op >= KT_EXP && op <= KT_POW) || op == KT_FMOD || op == KT_EXP_NONPOSITIVE ||
         op == KT_LOGISTIC || op == KT_SILU;
}

kt_dtype kt_value_type(kt_dtype dtype) {
  return kt_traits_of(dtype)->value_type;
}

bool kt_is(const kt_expr *e, int64_t value) {
  return e->op == KT_CONSTANT && e->type != KT_FLOAT32 && e->number == value;
}

static const kt_expr *literal(kt_pool *pool, kt_dtype type, int64_t value) {
  return kt_intern(
      pool,
      &(kt_expr){.op = KT_CONSTANT, .type = type, .number = value, .least = value, .most = value});
}

const kt_expr *kt_int(kt_pool *pool, int64_t value) {
  return literal(pool, KT_INT64, value);
}

const kt_expr *kt_bool(kt_pool *pool, bool value) {
  return literal(pool, KT_BOOL, value);
}

const kt_expr *kt_float(kt_pool *pool, float value) {
  /* Text has one spelling for a NaN. */
  if (value != value) value = __builtin_nanf("");
  return kt_intern(pool, &(kt_expr){.op = KT_CONSTANT, .type = KT_FLOAT32, .real = value});
}

const kt_expr *kt_zero(kt_pool *pool, kt_dtype type) {
  return literal(pool, kt_value_type(type), 0);
}

const kt_expr *kt_variable(kt_pool *pool, int name, int64_t least, int64_t most) {
  if (most <= least) return kt_int(pool, least);
  return kt_intern(
      pool, &(kt_expr){
                .op = KT_VARIABLE, .type = KT_INT64, .number = name, .least = least, .most = most});
}

/* An int32 goes without its range, which would drop the wrap32 from the text of stored workloads.
 */
kt_expr kt_access_of(kt_op op, kt_dtype dtype) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  kt_expr access = {.op = op, .type = traits->value_type};
  if (kt_is_narrow(dtype) || dtype == KT_UINT32)
    access.least = traits->least, access.most = traits->most;
  return access;
}

const kt_expr *kt_load(kt_pool *pool, int tensor, kt_dtype dtype, int rank,
                       const kt_expr *const *indices) {
  kt_expr load = kt_access_of(KT_LOAD, dtype);
  load.number = tensor, load.count = rank, load.operands = indices;
  return kt_make(pool, &load);
}

const kt_expr *kt_element_literal(kt_pool *pool, kt_dtype dtype, const void *elements, int64_t at) {
  if (kt_is_float(dtype)) return kt_float(pool, (float)kt_element_as_double(dtype, elements, at));
  return literal(pool, kt_value_type(dtype), kt_integer_element(dtype, elements, at));
}

/* Interns `e` with the whole range of its type. */
static const kt_expr *unbounded(kt_pool *pool, kt_expr e) {
  e.least = e.type == KT_BOOL ? 0 : INT64_MIN;
  e.most = e.type == KT_BOOL ? 1 : INT64_MAX;
  return kt_intern(pool, &e);
}

static const kt_expr *bounded(kt_pool *pool, kt_expr e, int64_t least, int64_t most) {
  e.least = least, e.most = most;
  return kt_intern(pool, &e);
}

static const kt_expr *fold(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->operands[e->count - 1];
  if (e->op == KT_TO_FLOAT) return kt_float(pool, (float)a->number);
  if (e->op == KT_TO_INT) return kt_int(pool, kt_real_to_integer(a->real));
  if (e->op == KT_ROUND16) return kt_int(pool, kt_round16(a->real));
  if (a->type != KT_FLOAT32) {
    return literal(pool, e->type, kt_apply_integer(e->op, a->number, b->number));
  }
  if (e->type == KT_BOOL) return kt_bool(pool, kt_compare_reals(e->op, a->real, b->real));
  return kt_float(pool, (float)kt_apply_real(e->op, a->real, b->real));
}

static const kt_expr *compare_integers(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->operands[1];
  bool always, never;
  if (e->op != KT_INSIDE && kt_compare_by_difference(a, b))
    a = kt_sub(pool, a, b), b = kt_int(pool, 0);
  if (e->op == KT_LESS) {
    always = a->most < b->least, never = a->least >= b->most;
  } else if (e->op == KT_LESS_EQUAL) {
    always = a->most <= b->least, never = a->least > b->most;
  } else if (e->op == KT_EQUAL) {
    always = a == b, never = a->most < b->least || b->most < a->least;
  } else {
    always = a->least >= 0 && a->most < b->least;
    never = a->most < 0 || a->least >= b->most || b->most <= 0;
  }
  return always || never ? kt_bool(pool, always) : unbounded(pool, *e);
}

static const kt_expr *join(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->operands[1];
  bool neutral = e->op == KT_AND;
  if (a == b || kt_is(b, neutral) || kt_is(a, !neutral)) return a;
  if (kt_is(a, neutral) || kt_is(b, !neutral)) return b;
  return unbounded(pool, *e);
}

static const kt_expr *choose(kt_pool *pool, const kt_expr *e) {
  const kt_expr *condition = e->operands[0], *a = e->operands[1], *b = e->operands[2];
  if (kt_is(condition, true) || a == b) return a;
  if (kt_is(condition, false)) return b;
  return bounded(pool, *e, kt_lesser(a->least, b->least), kt_greater(a->most, b->most));
}

static const kt_expr *bound_common_bits(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->operands[1];
  if (b->least >= 0) return bounded(pool, *e, 0, b->most);
  if (a->least >= 0) return bounded(pool, *e, 0, a->most);
  int64_t least = kt_lesser(a->least, b->least) >= INT32_MIN ? INT32_MIN : INT64_MIN;
  return bounded(pool, *e, least, kt_greater(a->most, b->most));
}

static const kt_expr *bound_differing_bits(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->operands[1];
  if (kt_is(a, 0) || kt_is(b, 0)) return kt_is(a, 0) ? b : a;
  return bounded(pool, *e, 0,
                 (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)(a->most | b->most))));
}

static const kt_expr *simplify(kt_pool *pool, const kt_expr *e) {
  const kt_expr *a = e->operands[0], *b = e->count > 1 ? e->operands[1] : NULL;
  switch (e->op) {
    case KT_SELECT: return choose(pool, e);
    case KT_FMA: return unbounded(pool, *e);
    case KT_ALTERNATE_BYTES:
    case KT_QUAD:
    case KT_PAIR: return kt_is(a, 0) ? a : bounded(pool, *e, INT32_MIN, INT32_MAX);

    case KT_FMA_I16:
    case KT_DOT_U8_I8:
    case KT_DOT_I8:
    case KT_DOT_U8:
    case KT_DOT_I16: return bounded(pool, *e, INT32_MIN, INT32_MAX);
    case KT_CHECKED:
      if (a->least >= 0 && a->most < e->operands[1]->least) return a;
      return bounded(pool, *e, 0, kt_greater(e->operands[1]->most, 1) - 1);
    default: break;
  }
  if (a->op == KT_CONSTANT && (!b || b->op == KT_CONSTANT)) return fold(pool, e);
  if (e->op == KT_ROUND16) return bounded(pool, *e, INT16_MIN, INT16_MAX);
  if (e->op == KT_TO_FLOAT16 && a->op == KT_TO_FLOAT16) return a;
  if (a->type == KT_FLOAT32) {
    bool by_one = b && b->op == KT_CONSTANT && b->real == 1;
    return by_one && (e->op == KT_MUL || e->op == KT_DIV) ? a : unbounded(pool, *e);
  }
  if (e->op >= KT_ADD && e->op <= KT_MAX) return kt_integer_arithmetic(pool, e->op, a, b);
  if (e->op >= KT_LESS && e->op <= KT_INSIDE) return compare_integers(pool, e);
  if (e->op == KT_AND || e->op == KT_OR) return join(pool, e);
  if (e->op == KT_SHIFT_RIGHT)
    return bounded(pool, *e, kt_lesser(a->least, 0), kt_greater(a->most, 0));
  if (e->op == KT_BIT_AND) return bound_common_bits(pool, e);
  if (e->op == KT_BIT_XOR) return bound_differing_bits(pool, e);
  if (e->op == KT_NOT && a->op == KT_NOT) return a->operands[0];
  if (e->op != KT_WRAP32) return unbounded(pool, *e);
  return a->least >= INT32_MIN && a->most <= INT32_MAX ? a
                                                       : bounded(pool, *e, INT32_MIN, INT32_MAX);
}

const kt_expr *kt_make(kt_pool *pool, const kt_expr *model) {
  switch (model->op) {
    case KT_CONSTANT:
    case KT_VARIABLE:
    case KT_SIZE:
    case KT_LANE: return kt_intern(pool, model);
    case KT_LOCAL:
    case KT_LOAD:
    case KT_READ:
      if (model->op == KT_READ && kt_is(model->operands[1], false))
        return kt_zero(pool, model->type);
      return model->least < model->most ? kt_intern(pool, model) : unbounded(pool, *model);
    case KT_SUM: return kt_sum(pool, model->number, model->count, model->operands, model->factors);
    default: break;
  }
  kt_dtype gives = op_facts[model->op].gives;
  kt_expr e = {.op = model->op,
               .type = gives ? gives : model->operands[model->count - 1]->type,
               .count = model->count,
               .operands = model->operands};
  /* An ill-typed expression stays as it is, for the verifier to report. */
  bool well_typed = e.count == op_facts[e.op].arity;
  for (int i = e.op == KT_SELECT; i < e.count; i++) {
    well_typed &= e.operands[i]->type == e.operands[e.count - 1]->type &&
                  (op_facts[e.op].accepts >> e.operands[i]->type & 1);
  }
  return well_typed ? simplify(pool, &e) : unbounded(pool, e);
}

const kt_expr *kt_unary(kt_pool *pool, kt_op op, const kt_expr *a) {
  return kt_make(pool, &(kt_expr){.op = op, .count = 1, .operands = &a});
}

const kt_expr *kt_binary(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b) {
  return kt_make(pool, &(kt_expr){.op = op, .count = 2, .operands = (const kt_expr *[]){a, b}});
}

const kt_expr *kt_select(kt_pool *pool, const kt_expr *condition, const kt_expr *a,
                         const kt_expr *b) {
  const kt_expr *operands[] = {condition, a, b};
  return kt_make(pool, &(kt_expr){.op = KT_SELECT, .count = 3, .operands = operands});
}

/* The one value of the integer type that `a` is congruent to. */
static const kt_expr *wrapped(kt_pool *pool, const kt_expr *a, const kt_dtype_traits *traits) {
  if (traits->dtype == KT_INT32) return kt_unary(pool, KT_WRAP32, a);
  if (a->least >= traits->least && a->most <= traits->most) return a;
  const kt_expr *from_least = kt_offset(pool, a, -traits->least);
  return kt_offset(pool, kt_remainder(pool, from_least, (int64_t)1 << traits->bits), traits->least);
}

const kt_expr *kt_cast(kt_pool *pool, const kt_expr *a, kt_dtype dtype) {
  if (a->type == dtype) return a;
  if (dtype == KT_BOOL) {
    return kt_unary(pool, KT_NOT, kt_binary(pool, KT_EQUAL, a, kt_zero(pool, a->type)));
  }
  if (a->type == KT_BOOL) {
    const kt_expr *one = kt_is_float(dtype) ? kt_float(pool, 1) : kt_int(pool, 1);
    return kt_select(pool, a, one, kt_zero(pool, dtype));
  }
  if (kt_is_float(dtype)) {
    if (a->type != KT_FLOAT32) a = kt_unary(pool, KT_TO_FLOAT, a);
    return dtype == KT_FLOAT16 ? kt_unary(pool, KT_TO_FLOAT16, a) : a;
  }
  if (a->type == KT_FLOAT32) a = kt_unary(pool, KT_TO_INT, a);
  return wrapped(pool, a, kt_traits_of(dtype));
}

const kt_expr *kt_add(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_ADD, a, b);
}

const kt_expr *kt_sub(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_SUB, a, b);
}

const kt_expr *kt_mul(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_MUL, a, b);
}

const kt_expr *kt_and(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_binary(pool, KT_AND, a, b);
}

const kt_expr *kt_offset(kt_pool *pool, const kt_expr *a, int64_t constant) {
  return kt_add(pool, a, kt_int(pool, constant));
}

const kt_expr *kt_scale(kt_pool *pool, const kt_expr *a, int64_t factor) {
  return kt_mul(pool, a, kt_int(pool, factor));
}

const kt_expr *kt_quotient(kt_pool *pool, const kt_expr *a, int64_t divisor) {
  return kt_binary(pool, KT_DIV, a, kt_int(pool, divisor));
}

const kt_expr *kt_remainder(kt_pool *pool, const kt_expr *a, int64_t divisor) {
  return kt_binary(pool, KT_MOD, a, kt_int(pool, divisor));
}

const kt_expr *kt_inside(kt_pool *pool, const kt_expr *a, int64_t extent) {
  return kt_binary(pool, KT_INSIDE, a, kt_int(pool, extent));
}

const kt_expr *kt_step(kt_pool *pool, const kt_expr *a, int64_t factor, const kt_expr *b) {
  return kt_sum(pool, 0, 2, (const kt_expr *[]){a, b}, (const int64_t[]){factor, 1});
}

const kt_expr *kt_flatten(kt_pool *pool, int rank, const int64_t *dims,
                          const kt_expr *const *indices) {
  const kt_expr *position = kt_int(pool, 0);
  for (int i = 0; i < rank; i++) position = kt_step(pool, position, dims[i], indices[i]);
  return position;
}

void kt_unflatten(kt_pool *pool, const kt_expr *position, int rank, const int64_t *dims,
                  const kt_expr **indices) {
  for (int i = rank - 1; i >= 0; i--) {
    indices[i] = i ? kt_remainder(pool, position, dims[i]) : position;
    position = kt_quotient(pool, position, dims[i]);
  }
}

const kt_expr *kt_parts_of(kt_pool *pool, const kt_expr *a, int64_t size) {
  return kt_quotient(pool, kt_offset(pool, a, size - 1), size);
}
