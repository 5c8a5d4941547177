/* Attention and RotaryEmbedding, as the stages that an exporter would write out. So they are fused
 * as those are. */
#include "compiler/ops/attention.h"

#include <inttypes.h>
#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };

const kt_node_value *kt_by_heads(kt_node *node, const kt_node_value *x, const char *attribute) {
  kt_need_rank(node, x, RANK - 1, RANK);
  int64_t heads = kt_integer_attribute(node, attribute, 0);
  const int64_t *dims = x->shape.dims;
  if (x->shape.rank == RANK) return x;
  if (heads < 1 || kt_fixed(node, dims[2]) % heads) {
    kt_invalid(node, "an input of the shape %s needs a %s that divides %" PRId64,
               kt_shape_words(node, &x->shape), attribute, dims[2]);
  }
  kt_shape shape = {.rank = RANK, .dims = {dims[0], heads, dims[1], dims[2] / heads}};
  kt_indices i = kt_axes(node, &shape);
  return kt_view(
      node, x, &shape,
      (kt_indices){{i.at[BATCH], i.at[TOKEN],
                    kt_step(node->pool, i.at[HEAD], shape.dims[FEATURE], i.at[FEATURE])}});
}

const kt_node_value *kt_like_first_input(kt_node *node, const kt_node_value *y) {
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

const kt_node_value *kt_after_past(kt_node *node, const kt_node_value *past,
                                   const kt_node_value *x) {
  if (!past) return x;
  kt_need_rank(node, past, RANK, RANK);
  kt_shape shape = x->shape;
  const kt_expr *before = kt_size_of(node, shape.dims[TOKEN] = past->shape.dims[TOKEN]);
  kt_need_shape(node, "a past tensor", past, &shape);
  shape.dims[TOKEN] =
      kt_extent_from(node, kt_add(node->pool, before, kt_size_of(node, x->shape.dims[TOKEN])));
  kt_indices i = kt_axes(node, &shape), own = i;
  own.at[TOKEN] = kt_sub(node->pool, i.at[TOKEN], before);
  const kt_expr *is_past = kt_binary(node->pool, KT_LESS, i.at[TOKEN], before);
  return kt_compute(node, x->dtype, &shape,
                    kt_select(node->pool, is_past, kt_at(node, past, i), kt_at(node, x, own)));
}

/* Of a tensor of scores, whose last axis is the key: whether the positions alone let it count. */
static const kt_expr *is_in_reach(kt_node *node, const kt_shape *shape, kt_indices i) {
  kt_pool *pool = node->pool;
  const kt_node_value *past = kt_input(node, PAST_KEYS), *lengths = kt_input(node, LENGTHS);
  const kt_expr *key = i.at[FEATURE],
                *offset = kt_size_of(node, past ? past->shape.dims[TOKEN] : 0),
                *all = kt_bool(pool, true);
  if (lengths) {
    kt_need_shape(node, "nonpad_kv_seqlen", lengths,
                  &(kt_shape){.rank = 1, .dims = {shape->dims[BATCH]}});
    const kt_expr *length = kt_clamp(pool, kt_at(node, lengths, i), 0, INT32_MAX / 2);
    all = kt_binary(pool, KT_LESS, key, length);
    if (!past) offset = kt_sub(pool, length, kt_size_of(node, shape->dims[TOKEN]));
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
                             const kt_expr *score, const void *context) {
  (void)context;
  kt_pool *pool = node->pool;
  const kt_node_value *mask = kt_input(node, MASK);
  const kt_expr *counts = is_in_reach(node, shape, i);
  if (mask) {
    kt_shape covered = *shape;
    int64_t keys = mask->shape.rank ? mask->shape.dims[mask->shape.rank - 1] : 1;
    if (keys != 1 && keys != shape->dims[FEATURE]) {
      const kt_expr *own = kt_size_of(node, keys);
      if (kt_require_at_least(node, kt_sub(pool, kt_size_of(node, shape->dims[FEATURE]), own), 0))
        covered.dims[FEATURE] = keys;
      counts = kt_and(pool, counts, kt_binary(pool, KT_LESS, i.at[FEATURE], own));
    }
    const kt_expr *element = kt_broadcast_at(node, mask, &covered, i);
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
                                            const kt_node_value *k, float scale) {
  kt_shape shape = q->shape, depth = {.rank = 1, .dims = {q->shape.dims[FEATURE]}};
  shape.dims[FEATURE] = k->shape.dims[TOKEN];
  kt_indices of_query = kt_axes(node, &shape), of_key = of_query;
  of_key.at[TOKEN] = of_query.at[FEATURE];
  of_query.at[FEATURE] = of_key.at[FEATURE] = kt_reduction_axes(node, &depth).at[0];
  const kt_expr *term =
      kt_mul(node->pool, kt_at(node, q, of_query), shared_at(node, k, &shape, of_key));
  return kt_times(node, kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &shape, &depth, term, NULL),
                  !isnan(scale)     ? scale
                  : node->is_double ? 1 / sqrt((double)depth.dims[0])
                                    : 1 / sqrtf((float)depth.dims[0]));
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
  const kt_node_value *all[] = {q, k, v};
  for (int i = 0; i < KT_COUNT(all); i++)
    kt_need_fixed(node, &all[i]->shape, 1U << HEAD | 1U << FEATURE);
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

const kt_node_value *kt_attend(kt_node *node, const kt_node_value *q, const kt_node_value *k,
                               const kt_node_value *v, const kt_attention_rule *rule,
                               const kt_node_value **steps) {
  kt_pool *pool = node->pool;
  check_heads(node, q, k, v);
  if (!steps) steps = KT_NEW(node->scratch, const kt_node_value *, SCORE_STEPS);
  steps[PRODUCTS] = scaled_products(node, q, k, rule->scale);
  double cap = rule->cap;
  steps[CAPPED] =
      cap == 0
          ? steps[PRODUCTS]
          : kt_times(node, kt_apply(node, KT_TANH, kt_times(node, steps[PRODUCTS], 1 / cap)), cap);
  kt_shape scores = steps[CAPPED]->shape;
  kt_indices i = kt_axes(node, &scores);
  steps[BIASED] =
      kt_compute(node, KT_FLOAT32, &scores,
                 rule->bias(node, &scores, i, kt_at(node, steps[CAPPED], i), rule->context));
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
  return kt_stored_as(node, y, q->dtype);
}

static const kt_node_value *attention(kt_node *node) {
  const kt_node_value *q = kt_by_heads(node, node->inputs[QUERIES], "q_num_heads");
  const kt_node_value *k = kt_after_past(node, kt_input(node, PAST_KEYS),
                                         kt_by_heads(node, node->inputs[KEYS], "kv_num_heads"));
  const kt_node_value *v = kt_after_past(node, kt_input(node, PAST_VALUES),
                                         kt_by_heads(node, node->inputs[VALUES], "kv_num_heads"));
  kt_integer_attribute(node, "softmax_precision", 0); /* it is always float32 */
  int64_t shown = kt_integer_attribute(node, "qk_matmul_output_mode", PRODUCTS);
  if (shown < PRODUCTS || shown > WEIGHTS)
    kt_invalid(node, "its qk_matmul_output_mode is %" PRId64 ", but must be 0 to 3", shown);
  kt_attention_rule rule = {.scale = kt_real_attribute(node, "scale", NAN),
                            .cap = kt_real_attribute(node, "softcap", 0),
                            .bias = biased};
  const kt_node_value *steps[SCORE_STEPS], *y = kt_attend(node, q, k, v, &rule, steps);
  const kt_node_value *others[] = {NULL, k, v, steps[shown]};
  for (int output = 1; output < KT_COUNT(others); output++) {
    if (kt_wants(node, output))
      node->outputs[output] =
          kt_stored_as(node, others[output], output == VALUES ? v->dtype : q->dtype);
  }
  return kt_like_first_input(node, y);
}

/* Of a table of sines or cosines, for each batch and token or else for each position. */
static const kt_expr *factor_at(kt_node *node, const kt_node_value *table,
                                const kt_node_value *positions, const kt_shape *shape, kt_indices i,
                                int64_t pairs) {
  kt_shape tokens = {.rank = 3, .dims = {shape->dims[BATCH], shape->dims[TOKEN], pairs}};
  kt_indices at = {{i.at[BATCH], i.at[TOKEN], i.at[FEATURE]}};
  if (!positions) return kt_broadcast_at(node, table, &tokens, at);
  kt_need_rank(node, table, 2, 2);
  kt_need_shape(node, "a cache", table,
                &(kt_shape){.rank = 2, .dims = {kt_greater(table->shape.dims[0], 1), pairs}});
  tokens.rank = 2;
  const kt_expr *row =
      kt_binary(node->pool, KT_CHECKED, kt_broadcast_at(node, positions, &tokens, at),
                kt_size_of(node, table->shape.dims[0]));
  return kt_at(node, table, (kt_indices){{row, i.at[FEATURE]}});
}

const kt_node_value *kt_rotate(kt_node *node, const kt_node_value *x, const kt_rotation *rotation) {
  kt_pool *pool = node->pool;
  int64_t width = kt_fixed(node, x->shape.dims[FEATURE]), rotated = rotation->features;
  if (!rotated) rotated = width;
  if (rotated < 2 || rotated > width || rotated % 2) {
    kt_invalid(node,
               "it rotates %" PRId64 " of a head's %" PRId64
               " features; that must be an even number of them",
               rotated, width);
  }
  int64_t pairs = rotated / 2, apart = rotation->is_interleaved ? 1 : pairs;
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
  const kt_expr *turned = kt_add(
      pool,
      kt_mul(pool, factor_at(node, rotation->cosines, rotation->positions, &x->shape, pair, pairs),
             own),
      kt_mul(pool, factor_at(node, rotation->sines, rotation->positions, &x->shape, pair, pairs),
             other));
  const kt_expr *y =
      kt_select(pool, kt_binary(pool, KT_LESS, feature, kt_int(pool, rotated)), turned, own);
  return kt_compute(node, x->dtype, &x->shape, y);
}

static const kt_node_value *rotary_embedding(kt_node *node) {
  kt_rotation rotation = {.cosines = node->inputs[1],
                          .sines = node->inputs[2],
                          .positions = kt_input(node, 3),
                          .features = kt_integer_attribute(node, "rotary_embedding_dim", 0),
                          .is_interleaved = kt_flag_attribute(node, "interleaved", false)};
  return kt_like_first_input(
      node, kt_rotate(node, kt_by_heads(node, node->inputs[0], "num_heads"), &rotation));
}

const kt_operator kt_attention_operators[] = {
    {"Attention", 23, "fff|affi", attention},
    {"RotaryEmbedding", 23, "fff|i", rotary_embedding},
    {0},
};
