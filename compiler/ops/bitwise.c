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
  return kt_sub(node->pool, kt_int(node->pool, node->inputs[0]->dtype == KT_UINT8 ? UINT8_MAX : -1),
                x[0]);
}

/* A shift by the type's width or more leaves no bit. */
static const kt_expr *bit_shift(kt_node *node, const kt_expr *const *x) {
  enum { BITS = 8 };
  kt_pool *pool = node->pool;
  if (node->inputs[0]->dtype != KT_UINT8)
    kt_unsupported(node, "it shifts a signed type; use uint8");
  if (!kt_find_attribute(node, "direction", KT_TEXT_ATTRIBUTE))
    kt_invalid(node, "the attribute 'direction' is missing");
  const kt_expr *by = kt_clamp(pool, x[1], 0, BITS);
  if (kt_choice_attribute(node, "direction", "LEFT, RIGHT"))
    return kt_binary(pool, KT_SHIFT_RIGHT, x[0], by);
  const kt_expr *moved = kt_binary(pool, KT_SHIFT_RIGHT, kt_scale(pool, x[0], 1 << BITS),
                                   kt_sub(pool, kt_int(pool, BITS), by));
  return kt_remainder(pool, moved, 1 << BITS);
}

const kt_operator kt_bitwise_operators[] = {
    {"BitwiseAnd", 1, "zs", .formula = bitwise_and}, {"BitwiseOr", 1, "zs", .formula = bitwise_or},
    {"BitwiseXor", 1, "zs", .formula = bitwise_xor}, {"BitwiseNot", 1, "z", .formula = bitwise_not},
    {"BitShift", 1, "zs", .formula = bit_shift},     {0},
};
