/* Products with 4- and 8-bit weights that stay packed. With words of F fields:
 *
 *   y[i,j] = sum[block b, word m, field f] x[i, b*block + m*F + f] *
 *            (float(shr(words[b*block/F + m, j], f*bits) % 2^bits - offsets[b,j]) * scales[b,j]) */
#include <float.h>
#include <math.h>

#include "compiler/ops/sum_of_products.h"
#include "ir/rewrite.h"

/* A table [block][column] of a scale or a zero point of `q`. */
static const kt_node_value *by_blocks(kt_node *node, const kt_shape *shape, kt_dtype dtype,
                                      const kt_expr *value) {
  return kt_tabulate(
      node, &(kt_tensor){.role = KT_STAGE, .dtype = dtype, .shape = *shape, .value = value});
}

static const kt_node_value *pack_words(kt_node *node, const kt_node_value *x, int depth_axis,
                                       const kt_packed_matrix *m, int64_t blocks, int shift) {
  int fields = KT_WORD_BITS / m->bits;
  int64_t depth = x->shape.dims[depth_axis], columns = x->shape.dims[!depth_axis];
  int64_t down = depth_axis ? 1 : columns, across = depth_axis ? depth : 1;
  void *elements;
  const kt_node_value *words = kt_new_constant(
      node, KT_INT32, &(kt_shape){.rank = 2, .dims = {blocks * m->block / fields, columns}},
      &elements);
  for (int64_t k = 0; k < depth; k++) {
    uint32_t *row = (uint32_t *)elements + k / fields * columns;
    for (int64_t j = 0; j < columns; j++) {
      uint8_t field = (uint8_t)(((const uint8_t *)x->data)[k * down + j * across] + shift);
      row[j] |= (uint32_t)field << k % fields * m->bits;
    }
  }
  return words;
}

bool kt_pack_matrix(kt_node *node, const kt_products *p, kt_packed_matrix *m) {
  kt_pool *pool = node->pool;
  const kt_quantized *q = kt_quantized_of(node, p->weight.tensor);
  if (!q || p->weight.tensor->data || p->weight.tensor->shape.rank != 2 || !q->scale) return false;
  const kt_node_value *x = q->integers;
  if (!x->data || !kt_is_8_bit(x->dtype) || !q->scale->data ||
      (q->zero_point && !q->zero_point->data)) {
    return false;
  }
  int depth_axis = kt_uses(p->weight.at.at[1], KT_FIRST_REDUCTION);
  int64_t depth = x->shape.dims[depth_axis], columns = x->shape.dims[!depth_axis];
  *m = (kt_packed_matrix){.bits = x->has_4_bits ? 4 : 8};
  m->block = q->block ? kt_lesser(q->block, kt_round_up(depth, KT_WORD_BITS))
                      : kt_round_up(depth, KT_WORD_BITS / m->bits);
  if (depth == 1 || m->block * m->bits % KT_WORD_BITS) return false;

  kt_shape shape = {.rank = 2, .dims = {kt_ceil_quotient(depth, m->block), columns}};
  kt_indices i = kt_axes(node, &shape), first = {0};
  const kt_expr *within = kt_variable(pool, KT_FIRST_REDUCTION, 0, kt_lesser(m->block, depth) - 1);
  first.at[depth_axis] = kt_step(pool, i.at[0], m->block, within), first.at[!depth_axis] = i.at[1];
  const kt_expr *scale = kt_scale_at(node, q, first),
                *zero_point = kt_zero_point_at(node, q, first);
  if (kt_uses(scale, KT_FIRST_REDUCTION) || kt_uses(zero_point, KT_FIRST_REDUCTION)) return false;
  int shift = x->dtype == KT_INT8 ? 1 << (m->bits - 1) : 0;
  m->words = pack_words(node, x, depth_axis, m, shape.dims[0], shift);
  m->scales = by_blocks(node, &shape, q->scale->dtype, scale);
  if (q->zero_point || !shift)
    m->offsets = by_blocks(node, &shape, KT_UINT8, kt_offset(pool, zero_point, shift));
  return true;
}

static const kt_expr *input_at(kt_node *node, const kt_products *p, const kt_expr *k) {
  const kt_expr *renamed[KT_AXIS_NAMES] = {[KT_FIRST_REDUCTION] = k};
  return kt_substitute(node->pool, kt_at(node, p->input.tensor, p->input.at), KT_AXIS_NAMES,
                       renamed);
}

/* Element `within` of block `block` of a row, after rounding the block to multiples of its largest
 * value over 127. A NaN counts as an infinity there, so that it still reaches the result. */
static const kt_expr *quantized_input(kt_node *node, const kt_products *p,
                                      const kt_packed_matrix *m, const kt_expr *block,
                                      const kt_expr *within) {
  kt_pool *pool = node->pool;
  int last = p->shape.rank - 1;
  kt_shape blocks = p->shape, padded = p->shape, size = {.rank = 1, .dims = {m->block}};
  blocks.dims[last] = m->scales->shape.dims[0];
  padded.dims[last] = blocks.dims[last] * m->block;

  kt_indices i = kt_axes(node, &blocks);
  const kt_expr *x =
      input_at(node, p, kt_step(pool, i.at[last], m->block, kt_reduction_axes(node, &size).at[0]));
  x = kt_select(pool, kt_binary(pool, KT_EQUAL, x, x), kt_unary(pool, KT_ABS, x),
                kt_float(pool, INFINITY));
  const kt_node_value *largest =
      kt_reduce(node, KT_REDUCE_MAX, KT_FLOAT32, &blocks, &size, x, NULL);
  const kt_expr *step = kt_binary(pool, KT_DIV, kt_at(node, largest, i), kt_float(pool, INT8_MAX));
  const kt_node_value *steps =
      kt_compute(node, KT_FLOAT32, &blocks, kt_binary(pool, KT_MAX, step, kt_float(pool, FLT_MIN)));

  i = kt_axes(node, &padded);
  x = input_at(node, p, i.at[last]);
  i.at[last] = kt_quotient(pool, i.at[last], m->block);
  x = kt_unary(pool, KT_ROUND16, kt_binary(pool, KT_DIV, x, kt_at(node, steps, i)));
  const kt_node_value *integers =
      kt_compute(node, KT_INT8, &padded, kt_clamp(pool, x, INT8_MIN, INT8_MAX));

  kt_indices at_block = kt_axes(node, &p->shape), at_element = at_block;
  at_block.at[last] = block, at_element.at[last] = kt_step(pool, block, m->block, within);
  return kt_mul(pool, kt_cast(pool, kt_at(node, integers, at_element), KT_FLOAT32),
                kt_at(node, steps, at_block));
}

const kt_node_value *kt_multiply_packed(kt_node *node, const kt_products *p,
                                        const kt_packed_matrix *m, bool quantizes_input) {
  kt_pool *pool = node->pool;
  int fields = KT_WORD_BITS / m->bits;
  kt_shape reduction = {.rank = 3, .dims = {m->scales->shape.dims[0], m->block / fields, fields}};
  kt_indices r = kt_reduction_axes(node, &reduction);
  const kt_expr *column = kt_axes(node, &p->shape).at[p->shape.rank - 1];
  kt_indices at_word = {.at = {kt_step(pool, r.at[0], reduction.dims[1], r.at[1]), column}};
  kt_indices at_block = {.at = {r.at[0], column}};

  const kt_expr *word = kt_unary(pool, KT_WRAP32, kt_at(node, m->words, at_word));
  const kt_expr *field = kt_remainder(
      pool, kt_binary(pool, KT_SHIFT_RIGHT, word, kt_scale(pool, r.at[2], m->bits)), 1 << m->bits);
  const kt_expr *offset =
      m->offsets ? kt_at(node, m->offsets, at_block) : kt_int(pool, 1 << (m->bits - 1));
  const kt_expr *steps =
      kt_sub(pool, kt_cast(pool, field, KT_FLOAT32), kt_cast(pool, offset, KT_FLOAT32));
  const kt_expr *weight = kt_mul(pool, steps, kt_at(node, m->scales, at_block));

  const kt_expr *within = kt_step(pool, r.at[1], fields, r.at[2]);
  const kt_expr *input = quantizes_input
                             ? quantized_input(node, p, m, r.at[0], within)
                             : input_at(node, p, kt_step(pool, r.at[0], m->block, within));
  return kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &p->shape, &reduction,
                   kt_mul(pool, input, weight), NULL);
}
