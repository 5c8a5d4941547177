/* TopK, by counting: an element's rank is the number that come before it. A long axis is ranked in
 * blocks, and each block's first k go on to the next round. So the work is the length times a few
 * k, and all of it is comparisons that vectorise. */
#include <inttypes.h>

#include "compiler/ops/compaction.h"
#include "compiler/ops/found_sizes.h"

enum { LEAST_BLOCK = 32, SHRINKAGE = 3, LARGEST_FOUND_K = 1024 };

typedef struct ranking {
  int axis;
  int64_t k;
  bool is_descending;
} ranking;

/* Of equal values, the earlier one has the lower position in the input. */
typedef struct candidates {
  const kt_node_value *values, *positions; /* the positions are NULL in the first round */
} candidates;

static const kt_node_value *ranks_in_blocks(kt_node *node, const ranking *r, const kt_node_value *x,
                                            int64_t block) {
  kt_pool *pool = node->pool;
  kt_shape others = {.rank = 1, .dims = {block}};
  kt_indices i = kt_axes(node, &x->shape), other = i;
  const kt_expr *place = i.at[r->axis];
  other.at[r->axis] =
      kt_step(pool, kt_quotient(pool, place, block), block, kt_reduction_axes(node, &others).at[0]);
  const kt_expr *a = kt_at(node, x, r->is_descending ? i : other),
                *b = kt_at(node, x, r->is_descending ? other : i);
  const kt_expr *precedes =
      kt_select(pool, kt_binary(pool, KT_LESS, other.at[r->axis], place),
                kt_unary(pool, KT_NOT, kt_precedes(pool, b, a)), kt_precedes(pool, a, b));
  precedes =
      kt_and(pool, precedes, kt_within_extent(node, other.at[r->axis], x->shape.dims[r->axis]));
  return kt_reduce(node, KT_REDUCE_SUM, KT_INT32, &x->shape, &others,
                   kt_cast(pool, precedes, KT_INT64), NULL);
}

/* The first k of each block, in order. The last block may have fewer. */
static candidates keep_first(kt_node *node, const ranking *r, candidates c, int64_t block) {
  kt_pool *pool = node->pool;
  const kt_node_value *ranks = ranks_in_blocks(node, r, c.values, block);
  kt_shape shape = c.values->shape, others = {.rank = 1, .dims = {block}};
  int64_t extent = shape.dims[r->axis];
  const kt_expr *size = kt_size_of(node, extent);
  const kt_expr *rest =
      kt_binary(pool, KT_MIN, kt_remainder(pool, size, block), kt_int(pool, r->k));
  shape.dims[r->axis] =
      block == size->most
          ? r->k
          : kt_extent_from(node, kt_step(pool, kt_quotient(pool, size, block), r->k, rest));

  kt_indices i = kt_axes(node, &shape), source = i;
  const kt_expr **place = &source.at[r->axis];
  *place = kt_step(pool, kt_quotient(pool, i.at[r->axis], r->k), block,
                   kt_reduction_axes(node, &others).at[0]);
  const kt_expr *is_own = kt_and(pool, kt_within_extent(node, *place, extent),
                                 kt_binary(pool, KT_EQUAL, kt_at(node, ranks, source),
                                           kt_remainder(pool, i.at[r->axis], r->k)));
  const kt_node_value *places = kt_reduce(node, KT_REDUCE_MAX, KT_INT32, &shape, &others,
                                          kt_select(pool, is_own, *place, kt_int(pool, 0)), NULL);
  *place = kt_clamp_index(node, kt_at(node, places, i), extent);
  return (candidates){kt_view(node, c.values, &shape, source),
                      c.positions ? kt_view(node, c.positions, &shape, source) : places};
}

static candidates keep_in_rounds(kt_node *node, const ranking *r, candidates c) {
  int64_t block = kt_ceil_quotient(r->k * SHRINKAGE, LEAST_BLOCK) * LEAST_BLOCK;
  while (!c.positions || c.values->shape.dims[r->axis] != r->k)
    c = keep_first(node, r, c, kt_bounded(kt_bound_of(c.values->shape.dims[r->axis]), 1, block));
  return c;
}

/* It ranks as many as k can be. */
static const kt_node_value *top_of_varying_k(kt_node *node, ranking r) {
  candidates c = {.values = node->inputs[0]};
  kt_need_scalar(node, "k", node->inputs[1]);
  const kt_expr *length = kt_size_of(node, c.values->shape.dims[r.axis]);
  const kt_expr *k = kt_found_size(node, kt_size_input(node, 1).items[0],
                                   kt_lesser(length->most, LARGEST_FOUND_K));
  if (!kt_require_at_least(node, kt_sub(node->pool, length, k), 0))
    kt_invalid(node, "k is greater than its axis");
  r.k = kt_greater(kt_lesser(k->most, length->most), 1);
  c = keep_in_rounds(node, &r, c);
  const kt_expr *first = kt_int(node->pool, 0);
  int64_t extent = kt_extent_from(node, kt_binary(node->pool, KT_MIN, k, kt_int(node->pool, r.k)));
  if (kt_wants(node, 1))
    node->outputs[1] =
        kt_convert(node, kt_slice_from(node, c.positions, r.axis, first, extent), KT_INT64);
  return kt_slice_from(node, c.values, r.axis, first, extent);
}

static const kt_node_value *top_k(kt_node *node) {
  candidates c = {.values = node->inputs[0]};
  if (node->opset >= 10 && !kt_input(node, 1)) kt_invalid(node, "input 2 is missing");
  ranking r = {.axis = kt_axis(node, kt_integer_attribute(node, "axis", -1), c.values->shape.rank),
               .is_descending = kt_flag_attribute(node, "largest", true)};
  kt_flag_attribute(node, "sorted", true); /* Sorted is one of the orders that it may have. */
  if (node->opset >= 10 && !node->inputs[1]->data) return top_of_varying_k(node, r);
  r.k = node->opset >= 10 ? kt_constant_integer(node, "k", 1)
                          : kt_required_integer(node, "k", 0, KT_MAX_ELEMENTS);
  kt_shape shape = c.values->shape;
  if (r.k < 0 || r.k > KT_MAX_ELEMENTS ||
      !kt_require_at_least(node, kt_size_of(node, shape.dims[r.axis]), r.k)) {
    kt_invalid(node, "k is %" PRId64 ", for an axis of %" PRId64, r.k,
               kt_bound_of(shape.dims[r.axis]));
  }
  if (r.k == 0) {
    shape.dims[r.axis] = 0;
    c.positions = kt_compute(node, KT_INT64, &shape, kt_int(node->pool, 0));
    c.values = kt_convert(node, c.positions, c.values->dtype);
  }
  c = keep_in_rounds(node, &r, c);
  if (kt_wants(node, 1)) node->outputs[1] = kt_convert(node, c.positions, KT_INT64);
  return c.values;
}

const kt_operator kt_top_k_operators[] = {
    {"TopK", 1, "n|i", top_k},
    {0},
};
