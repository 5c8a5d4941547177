/* Quantising. What comes from integers is requantised as integer engines do it: the division by
 * the new scale moves into the old one, through sums, bounds and views.
 *
 *   round(max(float(sum) * s, 0) / t)  becomes  round(max(float(sum) * (s / t), 0)) */
#include <math.h>

#include "compiler/graph/views.h"
#include "compiler/ops/quantized.h"

enum { MOST_EXAMINED_NODES = 64, DEEPEST_CONCATENATION = 8 };

static bool is_constant(const kt_node *node, const kt_expr *e) {
  return e->op == KT_CONSTANT || (e->op == KT_LOAD && kt_stage_of(node, e->number).data);
}

static bool is_scaled_integer(const kt_expr *e) {
  return e->op == KT_MUL && e->operands[0]->op == KT_TO_FLOAT && e->operands[1]->op == KT_LOAD;
}

static bool distributes(kt_op op) {
  return op == KT_ADD || op == KT_SUB || op == KT_MIN || op == KT_MAX || op == KT_SELECT;
}

/* Whether dividing `e` costs nothing at run time. `*budget` counts the nodes that are left. */
static bool has_scale(const kt_node *node, const kt_expr *e, int *budget) {
  if (--*budget < 0) return false;
  if (is_scaled_integer(e)) return true;
  if (e->op == KT_MUL || e->op == KT_DIV) return has_scale(node, e->operands[0], budget);
  if (e->op == KT_LOAD) {
    kt_tensor source = kt_stage_of(node, e->number);
    return source.role == KT_STAGE && !source.reducer && source.dtype == KT_FLOAT32 &&
           has_scale(node, source.value, budget);
  }
  if (!distributes(e->op)) return false;
  const kt_expr *a = e->operands[e->count - 2], *b = e->operands[e->count - 1];
  if (is_constant(node, a)) return has_scale(node, b, budget);
  return has_scale(node, a, budget) && (is_constant(node, b) || has_scale(node, b, budget));
}

/* `e`, a literal or a load, from a table that has been divided. */
static const kt_expr *divide_table(kt_node *node, const kt_expr *e, const kt_expr *scale) {
  if (e->op == KT_CONSTANT && e->real == 0) return e;
  kt_tensor table = {.role = KT_STAGE, .dtype = KT_FLOAT32, .value = e};
  if (e->op == KT_LOAD) {
    table.shape = kt_stage_of(node, e->number).shape;
    table.value =
        kt_graph_load(node->builder->graph, (int)e->number, kt_axes(node, &table.shape).at);
  }
  table.value = kt_binary(node->pool, KT_DIV, table.value, scale);
  return kt_graph_load(node->builder->graph, kt_tabulate(node, &table)->tensor, e->operands);
}

static const kt_expr *divide(kt_node *node, const kt_expr *e, const kt_expr *scale) {
  if (is_constant(node, e)) return divide_table(node, e, scale);
  if (e->op == KT_LOAD) {
    kt_tensor stage = kt_stage_of(node, e->number);
    stage.value = divide(node, stage.value, scale);
    return kt_graph_load(node->builder->graph, kt_restate(node, e->number, &stage)->tensor,
                         e->operands);
  }
  const kt_expr *operands[] = {e->operands[0], e->operands[1], e->operands[e->count - 1]};
  if (is_scaled_integer(e)) {
    operands[1] = divide_table(node, operands[1], scale);
  } else if (distributes(e->op)) {
    for (int i = e->count - 2; i < e->count; i++) operands[i] = divide(node, operands[i], scale);
  } else {
    operands[0] = divide(node, operands[0], scale);
  }
  return kt_make(node->pool, &(kt_expr){.op = e->op, .count = e->count, .operands = operands});
}

/* The value of a constant scalar; NaN for any other tensor. */
static double number_in(const kt_node_value *x, double if_absent) {
  if (!x) return if_absent;
  return x->data && !x->shape.rank ? kt_element_as_double(x->dtype, x->data, 0) : NAN;
}

static const kt_expr *in_steps(kt_node *node, const kt_node_value *x, const kt_quantized *to) {
  kt_indices i = kt_axes(node, &x->shape);
  const kt_expr *element = kt_at(node, x, i), *scale = kt_scale_at(node, to, i);
  int budget = MOST_EXAMINED_NODES;
  /* A negative scale would turn a minimum into a maximum. The integer products have neither. */
  bool keeps_order = number_in(to->scale, 1) > 0 || (node->sums_in_int32 && !to->scale->shape.rank);
  if (keeps_order && has_scale(node, element, &budget)) return divide(node, element, scale);
  return kt_cast(node->pool,
                 kt_binary(node->pool, KT_DIV, kt_cast(node->pool, element, KT_FLOAT32), scale),
                 to->scale->dtype);
}

static const kt_expr *bounded(kt_pool *pool, const kt_expr *x, float least, float most) {
  return kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, kt_float(pool, least), x),
                   kt_float(pool, most));
}

static const kt_node_value *round_and_saturate(kt_node *node, const kt_node_value *x,
                                               const kt_quantized *to, kt_integer_type type) {
  kt_pool *pool = node->pool;
  const kt_dtype_traits *traits = kt_traits_of(type.dtype);
  int64_t least = traits->least, most = traits->most;
  if (type.has_4_bits) least /= 16, most /= 16;
  const kt_expr *steps = in_steps(node, x, to);
  const kt_expr *rounded =
      traits->bits == 8
          ? kt_unary(pool, KT_ROUND16, steps)
          : kt_cast(pool, kt_unary(pool, KT_ROUND, bounded(pool, steps, -UINT16_MAX, UINT16_MAX)),
                    KT_INT32);
  const kt_expr *element =
      kt_add(pool, rounded, kt_zero_point_at(node, to, kt_axes(node, &x->shape)));
  kt_node_value result =
      *kt_compute(node, type.dtype, &x->shape, kt_clamp(pool, element, least, most));
  result.has_4_bits = type.has_4_bits;
  return kt_duplicate(node->builder->graph->arena, &result, sizeof result);
}

/* The integers that `x` was dequantised from, if quantising it would give just those. */
static const kt_node_value *original_integers(kt_node *node, const kt_node_value *x,
                                              const kt_quantized *to, kt_integer_type type) {
  const kt_quantized *from = type.has_4_bits ? NULL : kt_quantized_of(node, x);
  if (!from || x->dtype != KT_FLOAT32 || from->integers->dtype != type.dtype) return NULL;
  float scale = (float)number_in(to->scale, 1);
  bool is_same = isnormal(scale) && isfinite(scale * UINT16_MAX) &&
                 number_in(from->scale, 1) == scale &&
                 number_in(from->zero_point, 0) == number_in(to->zero_point, 0);
  return is_same ? from->integers : NULL;
}

typedef struct quantization {
  kt_node *node;
  kt_quantized to;
  kt_integer_type type;
  int depth;
} quantization;

static const kt_node_value *quantize_once(quantization job, const kt_node_value *x);

static bool is_concatenation(const kt_expr *e, bool is_part) {
  if (e->op != KT_SELECT) return is_part && e->op == KT_LOAD;
  return e->operands[0]->op == KT_LESS && is_concatenation(e->operands[1], true) &&
         is_concatenation(e->operands[2], true);
}

static const kt_expr *quantized_part(kt_pool *pool, const kt_expr *load, void *context) {
  (void)pool;
  const quantization *job = context;
  kt_graph *graph = job->node->builder->graph;
  const kt_node_value *part = quantize_once(*job, kt_node_value_of(graph, (int)load->number));
  return kt_graph_load(graph, part->tensor, load->operands);
}

/* The parts of a concatenation are quantised one by one, each in the kernel that makes it. */
static const kt_node_value *quantize(quantization job, const kt_node_value *x) {
  kt_node *node = job.node;
  job.to.integers = x;
  const kt_node_value *original = original_integers(node, x, &job.to, job.type);
  if (original) return original;
  kt_tensor stage = kt_stage_of(node, x->tensor);
  if (job.depth++ == DEEPEST_CONCATENATION || !kt_is_per_tensor(&job.to) ||
      !kt_is_data_movement(node->builder->graph, &stage) || !is_concatenation(stage.value, false)) {
    return round_and_saturate(node, x, &job.to, job.type);
  }
  stage.dtype = job.type.dtype;
  stage.value = kt_rewrite(node->pool, stage.value, KT_LOAD, quantized_part, &job);
  return kt_restate(node, x->tensor, &stage);
}

/* Exporters give each reader of a tensor a QuantizeLinear of its own. */
static const kt_node_value *quantize_once(quantization job, const kt_node_value *x) {
  kt_map *done = &job.node->builder->quantizations;
  const double key[] = {x->tensor,
                        job.type.dtype,
                        job.type.has_4_bits,
                        job.to.scale->dtype,
                        number_in(job.to.scale, 1),
                        number_in(job.to.zero_point, 0)};
  if (isnan(key[KT_COUNT(key) - 2] + key[KT_COUNT(key) - 1])) return quantize(job, x);
  const kt_node_value *result = kt_map_get(done, key, sizeof key);
  if (!result) result = quantize(job, x);
  kt_map_put(done, key, sizeof key, (void *)result);
  return result;
}

const kt_node_value *kt_quantize(kt_node *node, const kt_node_value *x, kt_quantized to,
                                 kt_integer_type type) {
  quantization job = {.node = node, .to = to, .type = type};
  kt_dtype stored = node->builder->activation_type;
  if (x->data || type.has_4_bits || !kt_is_8_bit(type.dtype) || type.dtype == stored) {
    return quantize_once(job, x);
  }
  job.type.dtype = stored;
  job.to.zero_point = kt_flip_zero_point(node, to.zero_point, type.dtype);
  return kt_flip_sign(node, quantize_once(job, x));
}
