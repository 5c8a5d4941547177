/* Attention and RotaryEmbedding, as the stages that an exporter would write out. So they are fused
 * as those are. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/stage.h"

enum { BATCH, HEAD, TOKEN, FEATURE, RANK };
enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };
enum { PRODUCTS, CAPPED, BIASED, WEIGHTS }; /* what the last output may show */

/* [batch, head, token, feature], which a tensor of rank 3 has as [batch, token, head * feature]. */
static const kt_node_value *by_heads(kt_node *node, const kt_node_value *x, const char *attribute) {
  kt_need_rank(node, x, RANK - 1, RANK);
  int64_t heads = kt_integer_attribute(node, attribute, 0);
  const int64_t *dims = x->shape.dims;
  if (x->shape.rank == RANK) return x;
  if (heads < 1 || dims[2] % heads) {
    kt_invalid(node, "an input of the shape %s needs a %s that divides %" PRId64,
               kt_shape_text(&x->shape).text, attribute, dims[2]);
  }
  kt_shape shape = {.rank = RANK, .dims = {dims[0], heads, dims[1], dims[2] / heads}};
  kt_indices i = kt_axes(node, &shape);
  return kt_view(
      node, x, &shape,
      (kt_indices){{i.at[BATCH], i.at[TOKEN],
                    kt_step(node->pool, i.at[HEAD], shape.dims[FEATURE], i.at[FEATURE])}});
}

/* The reverse, if the node's first input has rank 3. */
static const kt_node_value *like_first_input(kt_node *node, const kt_node_value *y) {
  if (node->inputs[0]->shape.rank == RANK) return y;
  const int64_t *dims = y->shape.dims;
  kt_shape shape = {.rank = RANK - 1,
                    .dims = {dims[BATCH], dims[TOKEN], dims[HEAD] * dims[FEATURE]}};
  kt_indices i = kt_axes(node, &shape);
  int64_t width = kt_greater(dims[FEATURE], 1);
  return kt_view(node, y, &shape,
                 (kt_indices){{i.at[0], kt_quotient(node->pool, i.at[2], width), i.at[1],
                               kt_remainder(node->pool, i.at[2], width)}});
}

static const kt_node_value *after_past(kt_node *node, const kt_node_value *past,
                                       const kt_node_value *x) {
  if (!past) return x;
  kt_need_rank(node, past, RANK, RANK);
  kt_shape shape = x->shape;
  int64_t before = shape.dims[TOKEN] = past->shape.dims[TOKEN];
  kt_need_shape(node, "a past tensor", past, &shape);
  shape.dims[TOKEN] += x->shape.dims[TOKEN];
  kt_indices i = kt_axes(node, &shape), own = i;
  own.at[TOKEN] = kt_offset(node->pool, i.at[TOKEN], -before);
  const kt_expr *is_past = kt_binary(node->pool, KT_LESS, i.at[TOKEN], kt_int(node->pool, before));
  return kt_compute(node, x->dtype, &shape,
                    kt_select(node->pool, is_past, kt_at(node, past, i), kt_at(node, x, own)));
}

/* Of a tensor of scores, whose last axis is the key: whether the positions alone let it count. */
static const kt_expr *is_in_reach(kt_node *node, const kt_shape *shape, kt_indices i) {
  kt_pool *pool = node->pool;
  const kt_node_value *past = kt_input(node, PAST_KEYS), *lengths = kt_input(node, LENGTHS);
  const kt_expr *key = i.at[FEATURE], *offset = kt_int(pool, past ? past->shape.dims[TOKEN] : 0),
                *all = kt_bool(pool, true);
  if (lengths) {
    kt_need_shape(node, "nonpad_kv_seqlen", lengths,
                  &(kt_shape){.rank = 1, .dims = {shape->dims[BATCH]}});
    const kt_expr *length = kt_clamp(pool, kt_at(node, lengths, i), 0, INT32_MAX / 2);
    all = kt_binary(pool, KT_LESS, key, length);
    if (!past) offset = kt_offset(pool, length, -shape->dims[TOKEN]);
  }
  const kt_expr *position = kt_add(pool, i.at[TOKEN], offset);
  int64_t left = kt_integer_attribute(node, "left_window_size", -1),
          right = kt_integer_attribute(node, "right_window_size", -1);
  if (kt_flag_attribute(node, "is_causal", false)) right = 0;
  if (right >= 0)
    all = kt_and(pool, all,
                 kt_binary(pool, KT_LESS_EQUAL, key,
                           kt_offset(pool, position, kt_lesser(right, INT32_MAX))));
  if (left >= 0)
    all = kt_and(
        pool, all,
        kt_binary(pool, KT_LESS_EQUAL, position, kt_offset(pool, key, kt_lesser(left, INT32_MAX))));
  return all;
}

/* A mask may have fewer keys than there are, and hides the rest. */
static const kt_expr *biased(kt_node *node, const kt_shape *shape, kt_indices i,
                             const kt_expr *score) {
  kt_pool *pool = node->pool;
  const kt_node_value *mask = kt_input(node, MASK);
  const kt_expr *counts = is_in_reach(node, shape, i);
  if (mask) {
    kt_shape covered = *shape;
    int64_t keys = mask->shape.rank ? mask->shape.dims[mask->shape.rank - 1] : 1;
    if (keys != 1) covered.dims[FEATURE] = kt_lesser(keys, shape->dims[FEATURE]);
    const kt_expr *element = kt_broadcast_at(node, mask, &covered, i);
    counts = kt_and(pool, counts,
                    kt_binary(pool, KT_LESS, i.at[FEATURE], kt_int(pool, covered.dims[FEATURE])));
    if (mask->dtype == KT_BOOL) counts = kt_and(pool, counts, element);
    if (mask->dtype != KT_BOOL) score = kt_add(pool, score, kt_cast(pool, element, KT_FLOAT32));
  }
  return kt_select(pool, counts, score, kt_float(pool, -INFINITY));
}

/* Each head of keys or values serves a group of the queries' heads. */
static const kt_expr *shared_at(kt_node *node, const kt_node_value *x, const kt_shape *shape,
                                kt_indices i) {
  i.at[HEAD] = kt_quotient(node->pool, i.at[HEAD], shape->dims[HEAD] / x->shape.dims[HEAD]);
  return kt_at(node, x, i);
}

static const kt_node_value *scaled_products(kt_node *node, const kt_node_value *q,
                                            const kt_node_value *k) {
  kt_shape shape = q->shape, depth = {.rank = 1, .dims = {q->shape.dims[FEATURE]}};
  shape.dims[FEATURE] = k->shape.dims[TOKEN];
  kt_indices of_query = kt_axes(node, &shape), of_key = of_query;
  of_key.at[TOKEN] = of_query.at[FEATURE];
  of_query.at[FEATURE] = of_key.at[FEATURE] = kt_reduction_axes(node, &depth).at[0];
  const kt_expr *term =
      kt_mul(node->pool, kt_at(node, q, of_query), shared_at(node, k, &shape, of_key));
  return kt_times(node, kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &depth, term, NULL),
                  kt_real_attribute(node, "scale", 1 / sqrtf((float)depth.dims[0])));
}

/* `x` over each row's sum, or 0 for a row that is masked whole. */
static const kt_node_value *normalized(kt_node *node, const kt_node_value *x,
                                       const kt_node_value *sums, const kt_node_value *maxima) {
  kt_pool *pool = node->pool;
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *is_hidden = kt_binary(pool, KT_EQUAL, kt_broadcast_at(node, maxima, &x->shape, i),
                                       kt_float(pool, -INFINITY));
  const kt_expr *share =
      kt_binary(pool, KT_DIV, kt_at(node, x, i), kt_broadcast_at(node, sums, &x->shape, i));
  return kt_compute(node, KT_FLOAT32, &x->shape,
                    kt_select(pool, is_hidden, kt_float(pool, 0), share));
}

static void check_heads(kt_node *node, const kt_node_value *q, const kt_node_value *k,
                        const kt_node_value *v) {
  kt_shape keys = k->shape, values = k->shape;
  keys.dims[BATCH] = q->shape.dims[BATCH], keys.dims[FEATURE] = q->shape.dims[FEATURE];
  values.dims[FEATURE] = v->shape.dims[FEATURE];
  kt_need_shape(node, "K, by heads,", k, &keys);
  kt_need_shape(node, "V, by heads,", v, &values);
  if (!keys.dims[HEAD] || !q->shape.dims[HEAD] || q->shape.dims[HEAD] % keys.dims[HEAD]) {
    kt_invalid(node,
               "its %" PRId64 " heads of queries are no multiple of its %" PRId64 " heads of keys",
               q->shape.dims[HEAD], keys.dims[HEAD]);
  }
}

static const kt_node_value *attention(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *q = by_heads(node, node->inputs[QUERIES], "q_num_heads");
  const kt_node_value *k = after_past(node, kt_input(node, PAST_KEYS),
                                      by_heads(node, node->inputs[KEYS], "kv_num_heads"));
  const kt_node_value *v = after_past(node, kt_input(node, PAST_VALUES),
                                      by_heads(node, node->inputs[VALUES], "kv_num_heads"));
  check_heads(node, q, k, v);
  kt_integer_attribute(node, "softmax_precision", 0); /* it is always float32 */
  int64_t shown = kt_integer_attribute(node, "qk_matmul_output_mode", PRODUCTS);
  if (shown < PRODUCTS || shown > WEIGHTS)
    kt_invalid(node, "its qk_matmul_output_mode is %" PRId64 ", but must be 0 to 3", shown);

  const kt_node_value *steps[WEIGHTS + 1] = {[PRODUCTS] = scaled_products(node, q, k)};
  float cap = kt_real_attribute(node, "softcap", 0);
  steps[CAPPED] =
      cap == 0
          ? steps[PRODUCTS]
          : kt_times(node, kt_apply(node, KT_TANH, kt_times(node, steps[PRODUCTS], 1 / cap)), cap);
  kt_shape scores = steps[CAPPED]->shape;
  kt_indices i = kt_axes(node, &scores);
  steps[BIASED] = kt_compute(node, KT_FLOAT32, &scores,
                             biased(node, &scores, i, kt_at(node, steps[CAPPED], i)));
  const kt_node_value *maxima =
      kt_reduce_axes(node, KT_REDUCE_MAX, steps[BIASED], 1U << FEATURE, true);
  const kt_node_value *powers =
      kt_apply(node, KT_EXP, kt_combine(node, KT_SUB, steps[BIASED], maxima));
  const kt_node_value *sums = kt_reduce_axes(node, KT_REDUCE_SUM, powers, 1U << FEATURE, true);
  steps[WEIGHTS] = normalized(node, powers, sums, maxima);

  kt_shape shape = q->shape, keys = {.rank = 1, .dims = {k->shape.dims[TOKEN]}};
  shape.dims[FEATURE] = v->shape.dims[FEATURE];
  kt_indices of_power = kt_axes(node, &shape), of_value = of_power;
  of_power.at[FEATURE] = of_value.at[TOKEN] = kt_reduction_axes(node, &keys).at[0];
  const kt_expr *term =
      kt_mul(pool, kt_at(node, powers, of_power), shared_at(node, v, &shape, of_value));
  const kt_node_value *y = normalized(
      node, kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &keys, term, NULL), sums, maxima);
  const kt_node_value *others[] = {NULL, k, v, steps[shown]};
  for (int output = 1; output < KT_COUNT(others); output++) {
    if (kt_wants(node, output))
      node->outputs[output] =
          kt_stored_as(node, others[output], output == VALUES ? v->dtype : q->dtype);
  }
  return like_first_input(node, kt_stored_as(node, y, q->dtype));
}

/* Of a table of sines or cosines, for each batch and token or else for each position. */
static const kt_expr *factor_at(kt_node *node, const kt_node_value *table, const kt_shape *shape,
                                kt_indices i, int64_t pairs) {
  const kt_node_value *positions = kt_input(node, 3);
  kt_shape tokens = {.rank = 3, .dims = {shape->dims[BATCH], shape->dims[TOKEN], pairs}};
  kt_indices at = {{i.at[BATCH], i.at[TOKEN], i.at[FEATURE]}};
  if (!positions) return kt_broadcast_at(node, table, &tokens, at);
  kt_need_rank(node, table, 2, 2);
  kt_need_shape(node, "a cache", table,
                &(kt_shape){.rank = 2, .dims = {kt_greater(table->shape.dims[0], 1), pairs}});
  tokens.rank = 2;
  const kt_expr *row =
      kt_binary(node->pool, KT_CHECKED, kt_broadcast_at(node, positions, &tokens, at),
                kt_int(node->pool, table->shape.dims[0]));
  return kt_at(node, table, (kt_indices){{row, i.at[FEATURE]}});
}

static const kt_node_value *rotary_embedding(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = by_heads(node, node->inputs[0], "num_heads");
  int64_t width = x->shape.dims[FEATURE],
          rotated = kt_integer_attribute(node, "rotary_embedding_dim", 0);
  if (!rotated) rotated = width;
  if (rotated < 2 || rotated > width || rotated % 2) {
    kt_invalid(node,
               "it rotates %" PRId64 " of a head's %" PRId64
               " features; that must be an even number of them",
               rotated, width);
  }
  int64_t pairs = rotated / 2, apart = kt_flag_attribute(node, "interleaved", false) ? 1 : pairs;
  kt_indices i = kt_axes(node, &x->shape), pair = i, before = i, after = i;
  const kt_expr *feature = i.at[FEATURE];
  const kt_expr *is_first = kt_binary(
      pool, KT_LESS, apart == 1 ? kt_remainder(pool, feature, 2) : feature, kt_int(pool, apart));
  pair.at[FEATURE] =
      apart == 1 ? kt_quotient(pool, feature, 2) : kt_remainder(pool, feature, pairs);
  before.at[FEATURE] = kt_offset(pool, feature, -apart),
  after.at[FEATURE] = kt_offset(pool, feature, apart);
  const kt_expr *own = kt_at(node, x, i),
                *other = kt_select(pool, is_first, kt_unary(pool, KT_NEG, kt_at(node, x, after)),
                                   kt_at(node, x, before));
  const kt_expr *turned =
      kt_add(pool, kt_mul(pool, factor_at(node, node->inputs[1], &x->shape, pair, pairs), own),
             kt_mul(pool, factor_at(node, node->inputs[2], &x->shape, pair, pairs), other));
  const kt_expr *y =
      kt_select(pool, kt_binary(pool, KT_LESS, feature, kt_int(pool, rotated)), turned, own);
  return like_first_input(node, kt_compute(node, x->dtype, &x->shape, y));
}

const kt_operator kt_attention_operators[] = {
    {"Attention", 23, "fff|affi", attention},
    {"RotaryEmbedding", 23, "fff|i", rotary_embedding},
    {0},
};
