/* Bitwise operators. A sum counts the bits that its terms share twice, which gives the rest. */
#include "compiler/ops/bitwise.h"

const kt_expr *kt_bit_xor(kt_pool *pool, const kt_expr *a, const kt_expr *b) {
  return kt_step(pool, kt_binary(pool, KT_BIT_AND, a, b), -2, kt_add(pool, a, b));
}

static const kt_expr *bitwise_and(kt_node *node, const kt_expr *const *x) {
  return kt_binary(node->pool, KT_BIT_AND, x[0], x[1]);
}

static const kt_expr *bitwise_or(kt_node *node, const kt_expr *const *x) {
  return kt_sub(node->pool, kt_add(node->pool, x[0], x[1]), bitwise_and(node, x));
}

static const kt_expr *bitwise_xor(kt_node *node, const kt_expr *const *x) {
  return kt_bit_xor(node->pool, x[0], x[1]);
}

static const kt_expr *bitwise_not(kt_node *node, const kt_expr *const *x) {
  const kt_dtype_traits *traits = kt_traits_of(node->inputs[0]->dtype);
  return kt_sub(node->pool, kt_int(node->pool, traits->least + traits->most), x[0]);
}

/* A shift by the type's width or more leaves no bit. It takes two steps, since one is below 32. */
static const kt_expr *bit_shift(kt_node *node, const kt_expr *const *x) {
  enum { STEP = 16 };
  kt_pool *pool = node->pool;
  const kt_dtype_traits *traits = kt_traits_of(node->inputs[0]->dtype);
  if (traits->kind != KT_UNSIGNED_KIND)
    kt_unsupported(node, "it shifts a signed type; use an unsigned one");
  if (!kt_find_attribute(node, "direction", KT_TEXT_ATTRIBUTE))
    kt_invalid(node, "the attribute 'direction' is missing");
  bool goes_right = kt_choice_attribute(node, "direction", "LEFT, RIGHT");
  const kt_expr *by = kt_clamp(pool, x[1], 0, traits->bits), *moved = x[0];
  for (int half = 0; half < 2; half++) {
    const kt_expr *own = kt_quotient(pool, kt_offset(pool, by, half), 2);
    const kt_expr *factor = kt_binary(pool, KT_SHIFT_RIGHT, kt_int(pool, 1 << STEP),
                                      kt_sub(pool, kt_int(pool, STEP), own));
    moved = goes_right ? kt_binary(pool, KT_SHIFT_RIGHT, moved, own)
                       : kt_remainder(pool, kt_mul(pool, moved, factor), traits->most + 1);
  }
  return moved;
}

const kt_operator kt_bitwise_operators[] = {
    {"BitwiseAnd", 1, "zs", .formula = bitwise_and}, {"BitwiseOr", 1, "zs", .formula = bitwise_or},
    {"BitwiseXor", 1, "zs", .formula = bitwise_xor}, {"BitwiseNot", 1, "z", .formula = bitwise_not},
    {"BitShift", 1, "zs", .formula = bit_shift},     {0},
};
