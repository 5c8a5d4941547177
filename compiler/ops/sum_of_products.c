/* Choosing the arithmetic of a sum of products. */
#include "compiler/ops/sum_of_products.h"

const kt_node_value *kt_sum_of_products(kt_node *node, kt_products *p) {
  const char *obstacle = kt_why_not_integers(node, p);
  if (!obstacle) return kt_sum_integers(node, p);
  kt_packed_matrix matrix;
  if (kt_pack_matrix(node, p, &matrix)) {
    if (kt_quantized_of(node, p->input.tensor)) kt_note_float_fallback(node, obstacle);
    return kt_multiply_packed(node, p, &matrix, false);
  }
  kt_note_float_fallback(node, obstacle);
  const kt_expr *term = kt_mul(node->pool, kt_at(node, p->input.tensor, p->input.at),
                               kt_at(node, kt_folded(node, p->weight.tensor), p->weight.at));
  return kt_reduce(node, KT_REDUCE_SUM, p->input.tensor->dtype, &p->shape, &p->reduction, term,
                   p->guard);
}
