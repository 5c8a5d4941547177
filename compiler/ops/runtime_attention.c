/* ONNX Runtime's operators of attention, which its GenAI builder and its optimiser write. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/attention.h"
#include "compiler/ops/window.h"

static void need_default(kt_node *node, const char *name, int64_t usual) {
  if (kt_integer_attribute(node, name, usual) != usual)
    kt_unsupported(node, "the attribute '%s' is set; export the model without it", name);
}

static void need_no_inputs_from(kt_node *node, int first, const char *what) {
  for (int i = first; i < node->input_count; i++) {
    if (node->inputs[i])
      kt_unsupported(node, "input %d is given; %s are not supported", i + 1, what);
  }
}

/* ONNX Runtime takes 0 for the default. */
static float scale_of(kt_node *node) {
  float scale = kt_real_attribute(node, "scale", 0);
  return scale == 0 ? NAN : scale;
}

/* `count` of the heads of `x`, which is [batch, token, all * feature], from `first` on. */
static const kt_node_value *some_heads(kt_node *node, const kt_node_value *x, int64_t all,
                                       int64_t first, int64_t count) {
  kt_need_rank(node, x, 3, 3);
  const int64_t *dims = x->shape.dims;
  if (kt_fixed(node, dims[2]) % all) {
    kt_invalid(node, "an input of the shape %s does not divide into %" PRId64 " heads",
               kt_shape_words(node, &x->shape), all);
  }
  kt_shape shape = {.rank = RANK, .dims = {dims[0], count, dims[1], dims[2] / all}};
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *head = kt_offset(node->pool, i.at[HEAD], first);
  return kt_view(node, x, &shape,
                 (kt_indices){{i.at[BATCH], i.at[TOKEN],
                               kt_step(node->pool, head, shape.dims[FEATURE], i.at[FEATURE])}});
}

/* Each token's position, by batch and token, counting from the one element of `start` or from its
 * element for the batch. */
static const kt_node_value *positions_from(kt_node *node, const kt_node_value *start,
                                           const kt_node_value *x) {
  kt_shape shape = {.rank = 2, .dims = {x->shape.dims[BATCH], x->shape.dims[TOKEN]}};
  kt_shape batches = kt_shape_part(&shape, 0, 1);
  kt_indices i = kt_axes(node, &shape);
  return kt_compute(node, KT_INT64, &shape,
                    kt_add(node->pool, kt_broadcast_at(node, start, &batches, i), i.at[1]));
}

/* The tables have a column for each pair of features that is rotated. */
static int64_t rotated_features(kt_node *node, const kt_node_value *cosines) {
  kt_need_rank(node, cosines, 2, 2);
  return 2 * kt_fixed(node, cosines->shape.dims[1]);
}

static const kt_node_value *rotary_embedding(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *positions = node->inputs[1];
  need_default(node, "is_packed_batching", 0);
  kt_real_attribute(node, "scale", 1); /* which ONNX Runtime reads, and never uses */
  kt_rotation rotation = {.cosines = node->inputs[2],
                          .sines = node->inputs[3],
                          .features = rotated_features(node, node->inputs[2]),
                          .is_interleaved = kt_flag_attribute(node, "interleaved", false)};
  int64_t heads = kt_integer_attribute(node, "num_heads", 0);
  int64_t named = kt_integer_attribute(node, "rotary_embedding_dim", 0);
  if (named && named != rotation.features) {
    kt_unsupported(node, "it rotates %" PRId64 " features with tables for %" PRId64 "; cut them",
                   named, rotation.features);
  }
  if (x->shape.rank == 3) {
    if (heads < 1) heads = kt_fixed(node, x->shape.dims[2]) / kt_greater(rotation.features, 1);
    x = some_heads(node, x, kt_greater(heads, 1), 0, kt_greater(heads, 1));
  }
  kt_need_rank(node, x, RANK, RANK);
  rotation.positions = positions->shape.rank < 2 ? positions_from(node, positions, x) : positions;
  return kt_like_first_input(node, kt_rotate(node, x, &rotation));
}

enum { QUERY, KEY, VALUE };

/* GroupQueryAttention. */
enum { PAST_KEY = 3, PAST_VALUE, LAST_TOKENS, TOTAL, COSINES, SINES, POSITIONS, SCORE_BIAS, SINK };

/* The cache of each batch holds some tokens at its start, and the new ones go after those. */
typedef struct cache {
  int64_t length;               /* of the present tensors */
  const kt_node_value *earlier; /* by batch: the tokens before the new ones */
  const kt_node_value *total;   /* by batch: the tokens with them; NULL if that is `length` */
  const kt_expr *check;         /* without `total`: 1, or the run fails, as the lengths differ */
  bool is_causal;
  int64_t window;
} cache;

/* A cache either has room for the new tokens, or grows by them. */
static int64_t present_length(kt_node *node, int64_t before, int64_t added) {
  const kt_node_value *given = node->inputs[TOTAL];
  kt_need_scalar(node, "total_sequence_length", given);
  const kt_expr *total = kt_element_formula(node->builder->graph, given->tensor, 0);
  if (total && total->most <= kt_size_of(node, before)->least) return before;
  int64_t grown =
      kt_extent_from(node, kt_add(node->pool, kt_size_of(node, before), kt_size_of(node, added)));
  if (total && !kt_match_extents(node, grown, kt_extent_from(node, total))) {
    kt_invalid(node,
               "its total_sequence_length is up to %" PRId64
               ", but the past and the new tokens are up to %" PRId64 "; give sizes that add up",
               total->most, kt_bound_of(grown));
  }
  return grown;
}

static cache describe_cache(kt_node *node, const kt_node_value *k) {
  kt_pool *pool = node->pool;
  const kt_node_value *past = kt_input(node, PAST_KEY);
  if (past) kt_need_rank(node, past, RANK, RANK);
  int64_t before = past ? past->shape.dims[TOKEN] : 0, added = k->shape.dims[TOKEN];
  kt_shape batches = kt_shape_part(&k->shape, BATCH, BATCH + 1);
  cache c = {.length = present_length(node, before, added),
             .is_causal = kt_flag_attribute(node, "causal", true),
             .window = kt_integer_attribute(node, "local_window_size", -1)};
  const kt_node_value *last_tokens = kt_reshape(node, node->inputs[LAST_TOKENS], &batches);
  const kt_expr *last = kt_at(node, last_tokens, kt_axes(node, &batches));
  const kt_expr *length = kt_size_of(node, c.length);
  /* A lone sequence that is kept as a state has no padding, and so can be appended to in place. */
  if (node->builder->has_states && batches.dims[0] == 1 && c.length != before) {
    const kt_expr *is_whole = kt_binary(pool, KT_EQUAL, length, kt_offset(pool, last, 1));
    c.check =
        kt_binary(pool, KT_CHECKED, kt_select(pool, is_whole, kt_int(pool, 1), kt_int(pool, 2)),
                  kt_int(pool, 2));
    c.earlier = kt_compute(node, KT_INT64, &batches, kt_size_of(node, before));
    return c;
  }
  const kt_expr *total = kt_offset(pool, kt_binary(pool, KT_CHECKED, last, length), 1);
  c.total = kt_compute(node, KT_INT32, &batches, total);
  c.earlier = kt_compute(
      node, KT_INT32, &batches,
      kt_binary(pool, KT_MAX, kt_sub(pool, total, kt_size_of(node, added)), kt_int(pool, 0)));
  return c;
}

static const kt_node_value *present_of(kt_node *node, const cache *c, const kt_node_value *past,
                                       const kt_node_value *x) {
  kt_pool *pool = node->pool;
  if (!c->total) return kt_after_past(node, past, x);
  kt_shape shape = x->shape;
  if (past) {
    shape.dims[TOKEN] = past->shape.dims[TOKEN];
    kt_need_shape(node, "a past tensor", past, &shape);
  }
  shape.dims[TOKEN] = c->length;
  kt_indices i = kt_axes(node, &shape), own = i;
  const kt_expr *earlier = kt_at(node, c->earlier, i);
  own.at[TOKEN] = kt_sub(pool, i.at[TOKEN], earlier);
  const kt_expr *element = kt_at(node, x, own);
  if (past)
    element = kt_select(pool, kt_binary(pool, KT_LESS, i.at[TOKEN], earlier), kt_at(node, past, i),
                        element);
  return kt_compute(node, x->dtype, &shape, element);
}

static const kt_expr *hide_by_position(kt_node *node, const kt_shape *shape, kt_indices i,
                                       const kt_expr *score, const void *context) {
  kt_pool *pool = node->pool;
  const cache *c = context;
  const kt_node_value *bias = kt_input(node, SCORE_BIAS);
  const kt_expr *key = i.at[FEATURE], *counts = kt_bool(pool, true);
  const kt_expr *position = kt_add(pool, kt_at(node, c->earlier, i), i.at[TOKEN]);
  if (c->total) counts = kt_binary(pool, KT_LESS, key, kt_at(node, c->total, i));
  if (c->is_causal) counts = kt_and(pool, counts, kt_binary(pool, KT_LESS_EQUAL, key, position));
  if (c->window >= 0) {
    const kt_expr *end = kt_offset(pool, key, kt_lesser(c->window, INT32_MAX));
    counts = kt_and(pool, counts, kt_binary(pool, KT_LESS, position, end));
  }
  if (bias) score = kt_add(pool, score, kt_broadcast_at(node, bias, shape, i));
  return kt_select(pool, counts, score, kt_float(pool, -INFINITY));
}

/* `x` as it is, but the run fails if the cache's check does. */
static const kt_node_value *checked(kt_node *node, const cache *c, const kt_node_value *x) {
  if (!c->check) return x;
  kt_shape one = {.rank = 1, .dims = {1}};
  const kt_expr *factor = kt_cast(node->pool, c->check, KT_FLOAT32);
  return kt_stored_as(node, kt_combine(node, KT_MUL, x, kt_compute(node, KT_FLOAT32, &one, factor)),
                      x->dtype);
}

static void refuse_extensions(kt_node *node) {
  need_no_inputs_from(node, SINK, "sinks, quantised caches and norms within attention");
  need_default(node, "qk_output", 0), need_default(node, "sliding_window_cache", 0);
  kt_choice_attribute(node, "k_quant_type", "NONE");
  kt_choice_attribute(node, "v_quant_type", "NONE");
  if (kt_integer_attribute(node, "smooth_softmax", 0) == 1)
    kt_unsupported(node, "the attribute 'smooth_softmax' is set; export the model without it");
}

static const kt_node_value *group_query_attention(kt_node *node) {
  refuse_extensions(node);
  int64_t heads = kt_required_integer(node, "num_heads", 1, KT_MAX_ELEMENTS);
  int64_t shared = kt_required_integer(node, "kv_num_heads", 1, KT_MAX_ELEMENTS);
  bool is_packed = !kt_input(node, KEY);
  if (!kt_input(node, LAST_TOKENS) || !kt_input(node, TOTAL) || is_packed != !kt_input(node, VALUE))
    kt_invalid(node, "it needs both lengths, and both a key and a value or neither");
  int64_t all = heads + 2 * shared;
  const kt_node_value *first = node->inputs[QUERY];
  const kt_node_value *q = some_heads(node, first, is_packed ? all : heads, 0, heads);
  const kt_node_value *k = is_packed ? some_heads(node, first, all, heads, shared)
                                     : some_heads(node, node->inputs[KEY], shared, 0, shared);
  const kt_node_value *v = is_packed ? some_heads(node, first, all, heads + shared, shared)
                                     : some_heads(node, node->inputs[VALUE], shared, 0, shared);
  cache c = describe_cache(node, k);
  kt_rotation rotation = {.cosines = kt_input(node, COSINES),
                          .sines = kt_input(node, SINES),
                          .positions = kt_input(node, POSITIONS),
                          .is_interleaved = kt_flag_attribute(node, "rotary_interleaved", false)};
  if (kt_flag_attribute(node, "do_rotary", false)) {
    if (!rotation.cosines || !rotation.sines) kt_invalid(node, "do_rotary needs both its tables");
    rotation.features = rotated_features(node, rotation.cosines);
    if (!rotation.positions) rotation.positions = positions_from(node, c.earlier, q);
    q = kt_rotate(node, q, &rotation), k = kt_rotate(node, k, &rotation);
  }
  k = present_of(node, &c, kt_input(node, PAST_KEY), k);
  v = present_of(node, &c, kt_input(node, PAST_VALUE), checked(node, &c, v));
  if (kt_wants(node, 1)) node->outputs[1] = k;
  if (kt_wants(node, 2)) node->outputs[2] = v;
  kt_attention_rule rule = {.scale = scale_of(node),
                            .cap = kt_real_attribute(node, "softcap", 0),
                            .bias = hide_by_position,
                            .context = &c};
  return kt_like_first_input(node, kt_attend(node, q, k, v, &rule, NULL));
}

/* MultiHeadAttention. */
enum { BIAS = 3, PADDING, ATTENTION_BIAS, EARLIER_KEY, EARLIER_VALUE, SHARED_LENGTH };

/* Part `part` of [batch, token, head, part, feature]. */
static const kt_node_value *unpacked(kt_node *node, const kt_node_value *x, int64_t parts,
                                     int part) {
  const int64_t *dims = x->shape.dims;
  kt_need_rank(node, x, 5, 5);
  kt_need_shape(node, "a packed input", x,
                &(kt_shape){.rank = 5, .dims = {dims[0], dims[1], dims[2], parts, dims[4]}});
  kt_shape shape = {.rank = RANK, .dims = {dims[0], dims[2], dims[1], dims[4]}};
  kt_indices i = kt_axes(node, &shape);
  return kt_view(node, x, &shape,
                 (kt_indices){{i.at[BATCH], i.at[TOKEN], i.at[HEAD], kt_int(node->pool, part),
                               i.at[FEATURE]}});
}

static const kt_node_value *projection(kt_node *node, int which) {
  if (!kt_input(node, KEY)) return unpacked(node, node->inputs[QUERY], 3, which);
  if (which != QUERY && !kt_input(node, VALUE))
    return unpacked(node, node->inputs[KEY], 2, which - KEY);
  return kt_by_heads(node, node->inputs[which], "num_heads");
}

/* The bias has those of the queries, the keys and the values end to end. Keys and values that come
 * by heads have had theirs. */
static void add_biases(kt_node *node, const kt_node_value **parts) {
  const kt_node_value *bias = kt_input(node, BIAS), *key = kt_input(node, KEY);
  int64_t start = 0;
  for (int which = QUERY; bias && which <= VALUE; which++) {
    const kt_node_value *x = parts[which];
    kt_need_fixed(node, &x->shape, 1U << HEAD | 1U << FEATURE);
    kt_indices i = kt_axes(node, &x->shape);
    const kt_expr *at = kt_step(node->pool, i.at[HEAD], x->shape.dims[FEATURE], i.at[FEATURE]);
    kt_need_rank(node, bias, 1, 1);
    const kt_expr *own = kt_at(node, bias, (kt_indices){{kt_offset(node->pool, at, start)}});
    start += x->shape.dims[HEAD] * x->shape.dims[FEATURE];
    if (which != QUERY && key && key->shape.rank == RANK) continue;
    parts[which] =
        kt_compute(node, x->dtype, &x->shape, kt_add(node->pool, kt_at(node, x, i), own));
  }
  if (bias) kt_need_shape(node, "the bias", bias, &(kt_shape){.rank = 1, .dims = {start}});
}

/* The mask has each batch's number of keys, or a 0 for each key that is padding. */
static const kt_expr *is_padding(kt_node *node, const kt_node_value *mask, const kt_shape *shape,
                                 kt_indices i) {
  kt_pool *pool = node->pool;
  kt_need_rank(node, mask, 1, 3);
  int rank = mask->shape.rank;
  kt_shape own = {.rank = rank, .dims = {shape->dims[BATCH], shape->dims[TOKEN]}};
  kt_indices at = {{i.at[BATCH], i.at[TOKEN]}};
  if (rank > 1) own.dims[rank - 1] = shape->dims[FEATURE], at.at[rank - 1] = i.at[FEATURE];
  if (rank == 2 && mask->shape.dims[1] == 1) own.dims[1] = 1, at.at[1] = kt_int(pool, 0);
  if (rank == 2 && mask->shape.dims[0] == 1) own.dims[0] = 1, at.at[0] = kt_int(pool, 0);
  kt_need_shape(node, "the mask", mask, &own);
  return kt_binary(pool, KT_LESS_EQUAL, kt_at(node, mask, at),
                   rank == 1 ? i.at[FEATURE] : kt_int(pool, 0));
}

/* Each may be NULL. */
typedef struct masking {
  const kt_node_value *padding, *bias, *past;
} masking;

static const kt_expr *hide_padding(kt_node *node, const kt_shape *shape, kt_indices i,
                                   const kt_expr *score, const void *context) {
  kt_pool *pool = node->pool;
  const masking *m = context;
  const kt_node_value *mask = m->padding, *bias = m->bias, *past = m->past;
  const kt_expr *filter = kt_float(pool, kt_real_attribute(node, "mask_filter_value", -10000));
  if (bias) score = kt_add(pool, score, kt_broadcast_at(node, bias, shape, i));
  if (mask) {
    score = kt_add(pool, score,
                   kt_select(pool, is_padding(node, mask, shape, i), filter, kt_float(pool, 0)));
  }
  if (!kt_flag_attribute(node, "unidirectional", false)) return score;
  const kt_expr *position =
      kt_add(pool, i.at[TOKEN], kt_size_of(node, past ? past->shape.dims[TOKEN] : 0));
  return kt_select(pool, kt_binary(pool, KT_LESS_EQUAL, i.at[FEATURE], position), score,
                   kt_float(pool, -INFINITY));
}

static const kt_node_value *multi_head_attention(kt_node *node) {
  need_no_inputs_from(node, SHARED_LENGTH, "shared buffers and beams");
  kt_required_integer(node, "num_heads", 1, KT_MAX_ELEMENTS);
  if (kt_input(node, KEY)) kt_need_rank(node, node->inputs[QUERY], 3, 3);
  const kt_node_value *parts[] = {projection(node, QUERY), projection(node, KEY),
                                  projection(node, VALUE)};
  add_biases(node, parts);
  const kt_node_value *k = kt_after_past(node, kt_input(node, EARLIER_KEY), parts[KEY]);
  const kt_node_value *v = kt_after_past(node, kt_input(node, EARLIER_VALUE), parts[VALUE]);
  if (kt_wants(node, 1)) node->outputs[1] = k;
  if (kt_wants(node, 2)) node->outputs[2] = v;
  masking m = {kt_input(node, PADDING), kt_input(node, ATTENTION_BIAS),
               kt_input(node, EARLIER_KEY)};
  kt_attention_rule rule = {.scale = scale_of(node), .bias = hide_padding, .context = &m};
  return kt_like_first_input(node, kt_attend(node, parts[QUERY], k, v, &rule, NULL));
}

/* Attention, which has its three projections side by side in one matrix. */
enum { MATRIX = 1, BIASES, MASK_INDEX, BOTH_PASTS, ADDED_TO_SCORES, PAST_LENGTH };

static void project(kt_node *node, const kt_node_value **parts) {
  const kt_node_value *matrix = node->inputs[MATRIX], *biases = kt_input(node, BIASES);
  kt_need_rank(node, node->inputs[0], 3, 3);
  kt_need_rank(node, matrix, 2, 2);
  int64_t all = kt_fixed(node, matrix->shape.dims[1]), widths[] = {all / 3, all / 3, all / 3},
          first = 0;
  kt_read_extents(node, "qkv_hidden_sizes", KT_COUNT(widths), 1, widths);
  if (widths[QUERY] + widths[KEY] + widths[VALUE] != all)
    kt_invalid(node, "its %" PRId64 " columns of weights do not make queries, keys and values",
               all);
  if (biases) kt_need_shape(node, "the bias", biases, &(kt_shape){.rank = 1, .dims = {all}});
  for (int which = QUERY; which <= VALUE; first += widths[which++]) {
    const kt_expr *start = kt_int(node->pool, first);
    const kt_node_value *factors[] = {node->inputs[0],
                                      kt_slice_from(node, matrix, 1, start, widths[which])};
    const kt_node_value *y = kt_apply_as(node, "MatMul", 2, factors);
    if (biases)
      y = kt_combine(node, KT_ADD, y, kt_slice_from(node, biases, 0, start, widths[which]));
    parts[which] = kt_by_heads(node, y, "num_heads");
  }
}

static const kt_node_value *projected_attention(kt_node *node) {
  need_no_inputs_from(node, PAST_LENGTH, "shared buffers");
  need_default(node, "past_present_share_buffer", 0), need_default(node, "do_rotary", 0);
  const kt_node_value *parts[3], *pasts = kt_input(node, BOTH_PASTS);
  masking m = {.padding = kt_input(node, MASK_INDEX), .bias = kt_input(node, ADDED_TO_SCORES)};
  project(node, parts);
  if (pasts && (pasts->shape.rank != RANK + 1 || pasts->shape.dims[0] != 2))
    kt_invalid(node, "its past has the shape %s, but needs 2 x batch x head x token x feature",
               kt_shape_words(node, &pasts->shape));
  for (int which = KEY; pasts && which <= VALUE; which++) {
    m.past = kt_slice_at(node, pasts, 0, which - KEY);
    parts[which] = kt_after_past(node, m.past, parts[which]);
  }
  if (kt_wants(node, 1))
    node->outputs[1] = kt_stored_as(node, kt_stack(node, 0, 2, parts + KEY), node->result_float);
  kt_attention_rule rule = {.scale = scale_of(node), .bias = hide_padding, .context = &m};
  return kt_like_first_input(node,
                             kt_attend(node, parts[QUERY], parts[KEY], parts[VALUE], &rule, NULL));
}

const kt_operator kt_runtime_attention_operators[] = {
    {"GroupQueryAttention", 1, "f|ssssiiffifaaaaaa", group_query_attention,
     .domain = KT_MICROSOFT_DOMAIN},
    {"Attention", 1, "fs|sissi", projected_attention, .domain = KT_MICROSOFT_DOMAIN},
    {"MultiHeadAttention", 1, "f|sssisssaa", multi_head_attention, .domain = KT_MICROSOFT_DOMAIN},
    {"RotaryEmbedding", 1, "fiff", rotary_embedding, .domain = KT_MICROSOFT_DOMAIN},
    {0},
};
