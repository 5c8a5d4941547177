/* Random operators. An element is a hash of the node's seed, the number of earlier runs and the
 * element's position, so it is the same under every schedule and on every device. */
#include <math.h>
#include <string.h>

#include "compiler/ops/bitwise.h"

enum { UNIFORM, NORMAL, FRACTION_BITS = 24 };

/* The constants of SplitMix64 (Steele, Lea and Flood, 2014). */
static const int64_t golden_ratio = (int64_t)0x9E3779B97F4A7C15U,
                     first_factor = (int64_t)0xBF58476D1CE4E5B9U,
                     second_factor = (int64_t)0x94D049BB133111EBU;

static const kt_expr *top_bits(kt_pool *pool, const kt_expr *z, int count) {
  return kt_binary(pool, KT_BIT_AND, kt_quotient(pool, z, (int64_t)1 << (64 - count)),
                   kt_int(pool, ((int64_t)1 << count) - 1));
}

static const kt_expr *mixed(kt_pool *pool, const kt_expr *z) {
  z = kt_scale(pool, kt_bit_xor(pool, z, top_bits(pool, z, 34)), first_factor);
  return kt_scale(pool, kt_bit_xor(pool, z, top_bits(pool, z, 37)), second_factor);
}

/* The importer makes this input a state that counts. */
static const kt_node_value *earlier_runs(kt_node *node) {
  kt_assembly *builder = node->builder;
  if (builder->earlier_runs) return builder->earlier_runs;
  kt_tensor count = {.role = KT_INPUT, .dtype = KT_INT64};
  int position = kt_graph_add(builder->graph, &count, node->origin);
  return builder->earlier_runs = kt_node_value_of(builder->graph, position);
}

/* Where this node's stream starts in this run. Nodes without a seed differ by their order. */
static const kt_expr *stream_start(kt_node *node) {
  kt_pool *pool = node->pool;
  float seed = kt_real_attribute(node, "seed", NAN);
  uint32_t bits;
  memcpy(&bits, &seed, sizeof bits);
  int64_t key = isnan(seed) ? -++node->builder->random_nodes : (int64_t)bits;
  const kt_expr *run = kt_at(node, earlier_runs(node), (kt_indices){0});
  const kt_expr *start =
      mixed(pool, kt_step(pool, run, golden_ratio, mixed(pool, kt_int(pool, key))));
  return kt_at(node, kt_compute(node, KT_INT64, &(kt_shape){0}, start), (kt_indices){0});
}

/* Draw `which` of `draws` for each element of `shape`, in [0, 1). */
static const kt_expr *fraction(kt_node *node, const kt_expr *start, const kt_shape *shape,
                               int which, int draws) {
  kt_pool *pool = node->pool;
  kt_shape bounds = kt_bounds_of(shape);
  const kt_expr *position = kt_flatten(pool, shape->rank, bounds.dims, kt_axes(node, shape).at);
  position = kt_step(pool, position, draws, kt_int(pool, which));
  const kt_expr *bits =
      top_bits(pool, mixed(pool, kt_step(pool, position, golden_ratio, start)), FRACTION_BITS);
  return kt_times_real(pool, kt_cast(pool, bits, KT_FLOAT32), 1.0F / (1 << FRACTION_BITS));
}

static const kt_node_value *draw(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *like = kt_input(node, 0);
  kt_shape shape =
      like ? like->shape : kt_shape_from(node, kt_moved_sizes(node, "shape", INT32_MAX, 0));
  node->result_float = kt_type_attribute(node, "dtype", like ? like->dtype : KT_FLOAT32);
  if (!kt_is_float(node->result_float))
    kt_invalid(node, "it draws %s; set 'dtype' to a float", kt_dtype_name(node->result_float));
  const kt_expr *start = stream_start(node);
  if (node->row->variant == UNIFORM) {
    float low = kt_real_attribute(node, "low", 0), high = kt_real_attribute(node, "high", 1);
    const kt_expr *spread = kt_times_real(pool, fraction(node, start, &shape, 0, 1), high - low);
    return kt_compute(node, KT_FLOAT32, &shape, kt_plus_real(pool, spread, low));
  }
  /* Box and Muller's transform. */
  const kt_expr *above_0 = kt_sub(pool, kt_float(pool, 1), fraction(node, start, &shape, 0, 2));
  const kt_expr *radius =
      kt_unary(pool, KT_SQRT, kt_times_real(pool, kt_unary(pool, KT_LOG, above_0), -2));
  const kt_expr *angle = kt_times_real(pool, fraction(node, start, &shape, 1, 2), 2 * (float)M_PI);
  const kt_expr *x = kt_times_real(pool, kt_mul(pool, radius, kt_unary(pool, KT_COS, angle)),
                                   kt_real_attribute(node, "scale", 1));
  return kt_compute(node, KT_FLOAT32, &shape,
                    kt_plus_real(pool, x, kt_real_attribute(node, "mean", 0)));
}

static const kt_node_value *bernoulli(kt_node *node) {
  const kt_node_value *p = node->inputs[0];
  kt_dtype dtype = kt_type_attribute(node, "dtype", p->dtype);
  node->result_float = KT_FLOAT32;
  const kt_expr *u = fraction(node, stream_start(node), &p->shape, 0, 1);
  const kt_expr *is_one =
      kt_binary(node->pool, KT_LESS, u, kt_at(node, p, kt_axes(node, &p->shape)));
  return kt_compute(node, dtype, &p->shape, kt_cast(node->pool, is_one, dtype));
}

/* The class whose logarithm is greatest after Gumbel noise is a draw from their softmax. */
static const kt_node_value *multinomial(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 2, 2);
  kt_dtype dtype = kt_type_attribute(node, "dtype", KT_INT32);
  int64_t samples =
      kt_extent_from(node, kt_int(pool, kt_integer_attribute(node, "sample_size", 1)));
  kt_shape shape = {.rank = 3, .dims = {x->shape.dims[0], samples, x->shape.dims[1]}};
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *u = kt_binary(pool, KT_MAX, fraction(node, stream_start(node), &shape, 0, 1),
                               kt_float(pool, 0.5F / (1 << FRACTION_BITS)));
  const kt_expr *noise = kt_unary(pool, KT_LOG, kt_unary(pool, KT_NEG, kt_unary(pool, KT_LOG, u)));
  const kt_node_value *scores =
      kt_compute(node, KT_FLOAT32, &shape,
                 kt_sub(pool, kt_at(node, x, (kt_indices){{i.at[0], i.at[2]}}), noise));
  const kt_node_value *classes = kt_apply_along(node, "ArgMax", 2, 1, &scores);
  return kt_convert(node, kt_slice_at(node, classes, 2, 0), dtype);
}

const kt_operator kt_random_operators[] = {
    {"RandomUniform", 1, "", draw, .variant = UNIFORM},
    {"RandomUniformLike", 1, "a", draw, .variant = UNIFORM},
    {"RandomNormal", 1, "", draw, .variant = NORMAL},
    {"RandomNormalLike", 1, "a", draw, .variant = NORMAL},
    {"Bernoulli", 1, "f", bernoulli},
    {"Multinomial", 1, "f", multinomial},
    {0},
};
