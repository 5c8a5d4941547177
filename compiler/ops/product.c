/* Matrix products. */
#include "compiler/ops/opset6.h"
#include "compiler/ops/sum_of_products.h"

static _Noreturn void refuse_depths(kt_node *node, const kt_node_value *a, const kt_node_value *b) {
  kt_invalid(node, "the shapes %s and %s cannot be multiplied; check the input shapes",
             kt_shape_words(node, &a->shape), kt_shape_words(node, &b->shape));
}

/* alpha * a * b + beta * c */
static const kt_node_value *gemm(kt_node *node) {
  const kt_node_value *a = node->inputs[0], *b = node->inputs[1], *c = kt_input(node, 2);
  kt_need_rank(node, a, node->opset < 29 ? 2 : 1, node->opset < 29 ? 2 : KT_MAX_RANK);
  kt_need_rank(node, b, 2, 2);
  int last = a->shape.rank - 1;
  int inner = kt_integer_attribute(node, "transA", 0) && last > 0 ? last - 1 : last;
  int columns = kt_integer_attribute(node, "transB", 0) == 0;
  kt_shape shape = a->shape, depth = {.rank = 1, .dims = {a->shape.dims[inner]}};
  shape.dims[inner] = shape.dims[last];
  shape.dims[last] = b->shape.dims[columns];
  if (!kt_match_extents(node, depth.dims[0], b->shape.dims[1 - columns])) refuse_depths(node, a, b);

  kt_indices i = kt_axes(node, &shape), left = i;
  const kt_expr *k = kt_reduction_axes(node, &depth).at[0];
  kt_indices right = {.at = {k, k}};
  left.at[last] = i.at[inner];
  left.at[inner] = k;
  right.at[columns] = i.at[last];
  float alpha = kt_real_attribute(node, "alpha", 1), beta = kt_real_attribute(node, "beta", 1);
  kt_products products = {
      .shape = shape, .reduction = depth, .input = {a, left}, .weight = {b, right}};
  bool may_join = c && (c->dtype == KT_INT32 || (alpha == 1 && beta == 1));
  if (may_join) products.bias = (kt_element){c, kt_broadcast_indices(node, c, &shape, i)};
  const kt_node_value *y = kt_times(node, kt_sum_of_products(node, &products), alpha);
  if (!c || beta == 0 || (may_join && !products.bias.tensor)) return y;
  const kt_expr *bias = kt_broadcast_at(node, kt_times(node, c, beta), &shape, i);
  return kt_compute(node, KT_FLOAT32, &shape, kt_add(node->pool, kt_at(node, y, i), bias));
}

/* Element [row, column] of the matrix of `x` that broadcasts to the batch at `i`. */
static kt_indices matrix_at(kt_node *node, const kt_node_value *x, const kt_shape *batch,
                            kt_indices i, const kt_expr *row, const kt_expr *column) {
  int own = x->shape.rank - 2;
  kt_indices source = {0};
  for (int axis = 0, at = batch->rank - own; axis < own; axis++, at++) {
    source.at[axis] = kt_broadcast_index(node, x->shape.dims[axis], batch->dims[at], i.at[at]);
    if (!source.at[axis]) kt_invalid(node, "its batches do not broadcast; check the input shapes");
  }
  source.at[own] = row;
  source.at[own + 1] = column;
  return source;
}

/* As NumPy's: the leading axes broadcast, and a vector has no axis in the result. */
static const kt_node_value *matmul(kt_node *node) {
  const kt_node_value *a = node->inputs[0], *b = node->inputs[1];
  kt_need_rank(node, a, 1, KT_MAX_RANK);
  kt_need_rank(node, b, 1, KT_MAX_RANK);
  int a_rank = a->shape.rank, b_rank = b->shape.rank;
  kt_shape depth = {.rank = 1, .dims = {a->shape.dims[a_rank - 1]}};
  if (!kt_match_extents(node, depth.dims[0], b->shape.dims[b_rank > 1 ? b_rank - 2 : 0]))
    refuse_depths(node, a, b);

  kt_shape a_batch = kt_shape_part(&a->shape, 0, a_rank - 2);
  kt_shape b_batch = kt_shape_part(&b->shape, 0, b_rank - 2);
  kt_shape batch = kt_broadcast_shapes(node, &a_batch, &b_batch), shape = batch;
  if (a_rank > 1) kt_append_axis(node, &shape, a->shape.dims[a_rank - 2]);
  if (b_rank > 1) kt_append_axis(node, &shape, b->shape.dims[b_rank - 1]);

  kt_indices i = kt_axes(node, &shape), k = kt_reduction_axes(node, &depth);
  kt_products products = {
      .shape = shape,
      .reduction = depth,
      .input = {a, a_rank > 1 ? matrix_at(node, a, &batch, i, i.at[batch.rank], k.at[0]) : k},
      .weight = {b, b_rank > 1 ? matrix_at(node, b, &batch, i, k.at[0], i.at[shape.rank - 1]) : k}};
  return kt_sum_of_products(node, &products);
}

const kt_operator kt_product_operators[] = {
    {"Gemm", 6, "ff|f", gemm, .from_opset_6 = kt_allow_broadcast},
    {"MatMul", 1, "ns", matmul},
    {0},
};
