/* Expressions as named values. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/codegen/gpu/printer.h"
#include "ir/rewrite.h"

enum { ALL_LANES = -1, AS_STORED = -2, EFFECTS = KT_CHANGES | KT_MAY_FAIL | KT_READS };

typedef struct known_value {
  kt_printed_value value;
  int statement; /* that it was computed for */
} known_value;

static const kt_printed_value *recall(const kt_printer *p, const kt_expr *e, int lane) {
  const known_value *known = kt_map_get(&p->values, (int[]){e->id, lane}, 2 * sizeof(int));
  if (!known || known->value.home->is_closed) return NULL;
  return e->flags & KT_CHANGES && known->statement != p->statements ? NULL : &known->value;
}

static kt_printed_value remember(kt_printer *p, const kt_expr *e, int lane,
                                 kt_printed_value value) {
  known_value known = {.value = value, .statement = p->statements};
  kt_map_put(&p->values, (int[]){e->id, lane}, 2 * sizeof(int),
             kt_duplicate(p->arena, &known, sizeof known));
  return value;
}

const char *kt_bind_variable(kt_printer *p, const kt_expr *variable) {
  const char *name = kt_format(p->arena, "x%" PRId64, variable->number);
  return remember(p, variable, 0, (kt_printed_value){.text = name, .home = p->scope}).text;
}

kt_printed_value kt_name_value(kt_printer *p, kt_text_scope *home, const char *type,
                               const char *definition) {
  const char *name = kt_format(p->arena, "t%d", p->names++);
  if (p->may_have_barriers && strcmp(type, "bool") == 0) type = "flag";
  kt_append(&home->text, "%*sconst %s %s = %s;\n", 2 * home->depth, "", type, name, definition);
  return (kt_printed_value){.text = name, .home = home};
}

const char *kt_recall_stored(const kt_printer *p, const kt_expr *read) {
  const kt_printed_value *known = recall(p, read, AS_STORED);
  return known ? known->text : NULL;
}

const char *kt_name_stored(kt_printer *p, const kt_expr *read, const char *type,
                           const char *definition) {
  return remember(p, read, AS_STORED, kt_name_value(p, p->scope, type, definition)).text;
}

const char *kt_scalar_type(const kt_expr *e) {
  if (e->type != KT_INT64) return e->type == KT_BOOL ? "bool" : "float";
  return e->least >= INT32_MIN && e->most <= INT32_MAX ? "int" : "i64";
}

int kt_lanes_of(const kt_printer *p, const kt_expr *e) {
  int active = kt_active_lanes(e);
  return active ? active : p->lanes;
}

static const char *real_literal(kt_arena *arena, float real) {
  if (!isfinite(real)) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return kt_format(arena, "float_of_bits(0x%" PRIx32 "u)", bits);
  }
  char *digits = kt_format(arena, "%.9g", real), *comma = strchr(digits, ',');
  if (comma) *comma = '.'; /* from the application's locale */
  return kt_format(arena, signbit(real) ? "(%s%sf)" : "%s%sf", digits,
                   strpbrk(digits, ".e") ? "" : ".0");
}

static const char *literal(kt_arena *arena, const kt_expr *e) {
  if (e->type == KT_BOOL) return e->number ? "true" : "false";
  return e->type == KT_FLOAT32 ? real_literal(arena, e->real)
                               : kt_integer_literal(arena, e->number);
}

static const char *const operators[KT_OP_COUNT] = {
    [KT_ADD] = "+",         [KT_SUB] = "-",    [KT_MUL] = "*",  [KT_DIV] = "/", [KT_LESS] = "<",
    [KT_LESS_EQUAL] = "<=", [KT_EQUAL] = "==", [KT_AND] = "&&", [KT_OR] = "||",
};

static const char *const functions[KT_OP_COUNT] = {
    [KT_ABS] = "fabs", [KT_SQRT] = "sqrt", [KT_FLOOR] = "floor", [KT_ROUND] = "rint",
    [KT_EXP] = "exp",  [KT_LOG] = "log",   [KT_TANH] = "tanh",   [KT_ERF] = "erf",
    [KT_SIN] = "sin",  [KT_COS] = "cos",
};

/* The operation of `e` on the operands `x`, which are `width` lanes wide. */
static const char *spell(kt_printer *p, const kt_expr *e, const char *const x[3], int width) {
  kt_arena *arena = p->arena;
  const char *suffix = p->dialect->math_suffix;
  if (operators[e->op]) return kt_format(arena, "%s %s %s", x[0], operators[e->op], x[1]);
  if (functions[e->op]) return kt_format(arena, "%s%s(%s)", functions[e->op], suffix, x[0]);
  switch (e->op) {
    case KT_POW: return kt_format(arena, "pow%s(%s, %s)", suffix, x[0], x[1]);
    case KT_FMOD: return kt_format(arena, "fmod%s(%s, %s)", suffix, x[0], x[1]);
    case KT_MULHI:
      return kt_format(arena, "%s((i64)%s, (i64)%s)", p->dialect->high_product, x[0], x[1]);
    case KT_SHIFT_RIGHT: return kt_format(arena, "%s >> (%s & 31)", x[0], x[1]);
    case KT_BIT_AND: return kt_format(arena, "%s & %s", x[0], x[1]);
    case KT_BIT_XOR: return kt_format(arena, "%s ^ %s", x[0], x[1]);
    case KT_EXP_NONPOSITIVE: return kt_format(arena, "exp_nonpositive(%s)", x[0]);
    case KT_DOT_U8_I8:
    case KT_DOT_I8:
    case KT_DOT_U8:
      p->helpers |= 1U << KT_DOT_HELPERS;
      return kt_format(arena, "%s(%s, %s, %s)", kt_op_facts_of(e->op)->name, x[0], x[1], x[2]);
    case KT_FMA: return kt_format(arena, "fma%d(%s, %s, %s)", width, x[0], x[1], x[2]);
    case KT_NEG: return kt_format(arena, "-%s", x[0]);
    case KT_NOT: return kt_format(arena, "!%s", x[0]);
    case KT_MIN: return kt_format(arena, "%s < %s ? %s : %s", x[1], x[0], x[1], x[0]);
    case KT_MAX: return kt_format(arena, "%s < %s ? %s : %s", x[0], x[1], x[1], x[0]);
    case KT_SELECT: return kt_format(arena, "%s ? %s : %s", x[0], x[1], x[2]);
    case KT_INSIDE:
      if (e->operands[0]->least >= 0) return kt_format(arena, "%s < %s", x[0], x[1]);
      return kt_format(arena, "%s >= 0 && %s < %s", x[0], x[0], x[1]);
    case KT_TO_FLOAT: return kt_format(arena, "(float)%s", x[0]);
    case KT_TO_FLOAT16:
      p->helpers |= 1U << KT_HALF_HELPERS;
      return kt_format(arena, "from_half(to_half(%s))", x[0]);
    case KT_TO_INT: return kt_format(arena, "saturated(%s)", x[0]);
    case KT_ROUND16:
      return kt_format(arena, "%s > -32768.0f ? (int)rint%s(fmin%s(%s, 32767.0f)) : -32768", x[0],
                       suffix, suffix, x[0]);
    case KT_CHECKED: return kt_format(arena, "checked(%s, %s, failed)", x[0], x[1]);
    default: return kt_format(arena, "(int)%s", x[0]); /* KT_WRAP32 */
  }
}

/* Whether varying `e` is computed as a whole vector, and its lanes are taken from that. */
static bool is_whole(kt_printer *p, const kt_expr *e) {
  if (e->type != KT_FLOAT32 || !(e->flags & KT_VARIES)) return false;
  if (e->op == KT_READ) return kt_is_vector_read(p, e);
  bool is_arithmetic = e->op == KT_FMA || (e->op >= KT_ADD && e->op <= KT_POW);
  return e->op == KT_LOCAL || (is_arithmetic && p->dialect->has_vector_arithmetic);
}

static kt_printed_value read_size(kt_printer *p, const kt_expr *size) {
  int buffer = 0;
  while (p->routine->buffers.items[buffer].storage != KT_SIZES) buffer++;
  return kt_name_value(p, p->body, kt_scalar_type(size),
                       kt_print_element(p, (kt_address){buffer, kt_int(p->pool, size->number)}, 0));
}

static kt_printed_value compute_scalar(kt_printer *p, const kt_expr *e, int lane) {
  if (e->op == KT_SIZE) return read_size(p, e);
  if (e->op == KT_SELECT && e->type == KT_FLOAT32) {
    const char *condition = kt_print_scalar(p, e->operands[0], lane).text;
    bool holds = strcmp(condition, "true") == 0;
    if (holds || strcmp(condition, "false") == 0)
      return (kt_printed_value){kt_print_scalar(p, e->operands[holds ? 1 : 2], lane).text,
                                p->scope};
  }
  if (e->op == KT_READ) {
    return kt_name_value(p, p->scope, kt_scalar_type(e), kt_print_scalar_read(p, e, lane));
  }
  if (e->type == KT_INT64 && (e->op == KT_SUM || (e->op >= KT_MUL && e->op <= KT_MOD))) {
    return kt_print_integer_arithmetic(p, e, lane);
  }
  const char *operands[3] = {"", "", ""};
  kt_text_scope *home = e->flags & EFFECTS ? p->scope : p->body;
  for (int i = 0; i < e->count; i++) {
    kt_printed_value operand = kt_print_scalar(p, e->operands[i], lane);
    operands[i] = operand.text;
    home = kt_inner_scope(home, operand.home);
  }
  return kt_name_value(p, home, kt_scalar_type(e), spell(p, e, operands, 1));
}

static const kt_expr *lane_number(kt_pool *pool, const kt_expr *lane, void *number) {
  return kt_int(pool, kt_lesser(*(const int *)number, lane->most));
}

kt_printed_value kt_print_scalar(kt_printer *p, const kt_expr *e, int lane) {
  if (e->op == KT_CONSTANT)
    return (kt_printed_value){.text = literal(p->arena, e), .home = p->body};
  if (!(e->flags & KT_VARIES)) lane = 0;
  const kt_printed_value *known = recall(p, e, lane);
  if (known) return *known;

  kt_printed_value value = {.text = NULL, .home = p->scope};
  if ((e->op == KT_READ || e->op == KT_CHECKED) && lane >= kt_lanes_of(p, e)) {
    value.text = literal(p->arena, kt_zero(p->pool, e->type));
  } else if (is_whole(p, e)) {
    value.text = kt_format(p->arena, "%s.%c", kt_print_vector(p, e), "xyzw"[lane]);
  } else if (e->op == KT_LOCAL) {
    value.text = e->flags & KT_VARIES ? kt_format(p->arena, "v%" PRId64 "[%d]", e->number, lane)
                                      : kt_format(p->arena, "v%" PRId64, e->number);
  } else if ((e->flags & (KT_VARIES | EFFECTS)) == KT_VARIES) {
    /* With the lane known, an index simplifies, and shares its terms with the other lanes'. */
    const kt_expr *in_lane = kt_rewrite(p->pool, e, KT_LANE, lane_number, &lane);
    value = kt_print_scalar(p, in_lane, 0);
    if (strcmp(kt_scalar_type(e), kt_scalar_type(in_lane)) != 0) {
      value.text = kt_format(p->arena, "((%s)%s)", kt_scalar_type(e), value.text);
    }
  } else {
    value = compute_scalar(p, e, lane);
  }
  return remember(p, e, lane, value);
}

const char *kt_join_texts(kt_printer *p, const char *type, const char *const *lanes, int count) {
  kt_text text = {.arena = p->arena};
  kt_append(&text, "%s%s%s(", p->dialect->vector_before, type, p->dialect->vector_after);
  for (int lane = 0; lane < count; lane++) kt_append(&text, "%s%s", lane ? ", " : "", lanes[lane]);
  kt_append(&text, ")");
  return text.data;
}

static const char *join_lanes(kt_printer *p, const kt_expr *e, const char *type) {
  const char *lanes[KT_MOST_LANES];
  for (int lane = 0; lane < p->lanes; lane++) lanes[lane] = kt_print_scalar(p, e, lane).text;
  return kt_join_texts(p, type, lanes, p->lanes);
}

const char *kt_print_vector(kt_printer *p, const kt_expr *e) {
  const kt_printed_value *known = recall(p, e, ALL_LANES);
  if (known) return known->text;
  const char *type = p->lanes == 4 ? "float4" : "float2", *definition;
  if (!is_whole(p, e)) {
    definition = join_lanes(p, e, type);
  } else if (e->op == KT_LOCAL) {
    return kt_format(p->arena, "v%" PRId64, e->number);
  } else if (e->op == KT_READ) {
    definition = kt_print_vector_read(p, e);
  } else {
    const char *operands[3] = {"", "", ""};
    for (int i = 0; i < e->count; i++) operands[i] = kt_print_vector(p, e->operands[i]);
    definition = spell(p, e, operands, p->lanes);
  }
  return remember(p, e, ALL_LANES, kt_name_value(p, p->scope, type, definition)).text;
}
