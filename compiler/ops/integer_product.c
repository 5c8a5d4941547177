/* Sums of products of quantised tensors. The kernel multiplies the stored bytes, and leaves out the
 * padding; the zero points come off afterwards:
 *
 *   sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w - zw) - zw * sum(a)
 *
 * The second term is a table, which holds the bias too. Near the padding the sum has fewer terms,
 * so it has a row for each output of the borders, and one for all between them. */
#include <math.h>

#include "compiler/ops/sum_of_products.h"
#include "ir/rewrite.h"

static bool varies_in_sum(const kt_expr *e) {
  for (int name = KT_FIRST_REDUCTION; name < KT_AXIS_NAMES; name++) {
    if (kt_uses(e, name)) return true;
  }
  return false;
}

static double largest_step(kt_node *node, const kt_element *factor) {
  const kt_expr *steps = kt_steps_at(node, kt_quantized_of(node, factor->tensor), factor->at);
  return (double)kt_greater(-steps->least, steps->most);
}

static double largest_sum(kt_node *node, const kt_products *p) {
  return largest_step(node, &p->input) * largest_step(node, &p->weight) *
         (double)kt_most_elements(&p->reduction);
}

const char *kt_why_not_integers(kt_node *node, const kt_products *p) {
  const kt_element *factors[] = {&p->input, &p->weight};
  for (int i = 0; i < KT_COUNT(factors); i++) {
    const kt_quantized *q = kt_quantized_of(node, factors[i]->tensor);
    if (!q) return i ? "its weights are not quantised" : "its input is not quantised";
    if (!kt_is_8_bit(q->integers->dtype)) return "an operand has more than 8 bits";
    if (varies_in_sum(kt_scale_at(node, q, factors[i]->at)) ||
        varies_in_sum(kt_zero_point_at(node, q, factors[i]->at))) {
      return "a scale changes along the axis that is summed";
    }
  }
  return node->sums_in_int32 || largest_sum(node, p) <= INT32_MAX
             ? NULL
             : "its sums could overflow 32 bits";
}

/* Sets the extent of each variable of `e` among the names from `first` on; the others stay. */
static void find_extents(kt_node *node, const kt_expr *e, int first, kt_shape *shape) {
  kt_expr_list variables = {0};
  kt_collect(node->scratch, e, KT_VARIABLE, &variables);
  for (int i = 0; i < variables.count; i++) {
    int64_t axis = variables.items[i]->number - first;
    if (axis >= 0 && axis < shape->rank) shape->dims[axis] = variables.items[i]->most + 1;
  }
}

static kt_shape ones(int rank) {
  kt_shape shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++) shape.dims[axis] = 1;
  return shape;
}

/* The sum of `term`, taken once for all the outputs that share it. */
static const kt_expr *shared_sum(kt_node *node, const kt_products *p, int rank,
                                 const kt_shape *reduction, const kt_expr *term,
                                 const kt_expr *guard) {
  kt_tensor stage = {.role = KT_STAGE,
                     .dtype = KT_INT32,
                     .shape = ones(rank),
                     .reducer = KT_REDUCE_SUM,
                     .reduction = *reduction,
                     .value = term,
                     .guard = guard};
  find_extents(node, term, 0, &stage.shape);
  find_extents(node, guard, 0, &stage.shape);
  for (int axis = 0; axis < p->shape.rank; axis++) {
    if (stage.shape.dims[axis] == kt_bound_of(p->shape.dims[axis]))
      stage.shape.dims[axis] = p->shape.dims[axis];
  }
  return kt_at(node, kt_tabulate(node, &stage), kt_axes(node, &stage.shape));
}

/* The outputs of an axis that lie between its borders, less the one that stands for them all. */
static int64_t merged_outputs(const kt_products *p, int axis) {
  const kt_border *border = &p->borders[axis];
  bool is_windowed = kt_uses(p->guard, axis);
  return is_windowed ? kt_greater(p->shape.dims[axis] - border->before - border->after - 1, 0) : 0;
}

/* The guard over the rows of the table. */
static const kt_expr *guard_by_rows(kt_node *node, const kt_products *p) {
  kt_pool *pool = node->pool;
  const kt_expr *outputs[KT_MAX_RANK] = {0};
  for (int axis = 0; axis < p->shape.rank; axis++) {
    int64_t merged = merged_outputs(p, axis);
    const kt_expr *row = kt_variable(pool, axis, 0, kt_bound_of(p->shape.dims[axis]) - merged - 1);
    const kt_expr *is_past = kt_clamp(pool, kt_offset(pool, row, -p->borders[axis].before), 0, 1);
    outputs[axis] = kt_step(pool, is_past, merged, row);
  }
  return kt_substitute(pool, p->guard, KT_MAX_RANK, outputs);
}

static const kt_expr *row_of(kt_node *node, const kt_products *p, int axis) {
  const kt_expr *output = kt_axes(node, &p->shape).at[axis];
  const kt_expr *inward = kt_offset(node->pool, output, -p->borders[axis].before);
  return kt_sub(node->pool, output, kt_clamp(node->pool, inward, 0, merged_outputs(p, axis)));
}

/* Each tap's weights are summed once, and then the taps that each row of the table has. */
static const kt_expr *weight_sums(kt_node *node, const kt_products *p, const kt_expr *weight) {
  int rank = p->shape.rank;
  kt_shape channels = p->reduction, taps = ones(channels.rank);
  find_extents(node, p->guard, KT_FIRST_REDUCTION, &taps);
  const kt_expr *there[KT_AXIS_NAMES] = {0}, *back[KT_AXIS_NAMES] = {0};
  for (int axis = 0; axis < taps.rank; axis++) {
    if (taps.dims[axis] == 1) continue;
    channels.dims[axis] = 1;
    there[KT_FIRST_REDUCTION + axis] = kt_variable(node->pool, rank, 0, taps.dims[axis] - 1);
    back[rank++] = kt_reduction_axes(node, &taps).at[axis];
  }
  const kt_expr *of_tap = shared_sum(node, p, rank, &channels,
                                     kt_substitute(node->pool, weight, KT_AXIS_NAMES, there), NULL);
  if (!p->guard) return of_tap;
  return shared_sum(node, p, p->shape.rank, &taps,
                    kt_substitute(node->pool, of_tap, KT_AXIS_NAMES, back), guard_by_rows(node, p));
}

/* `value`, which is over the rows of a table, as a load for each output. The windows' axes come
 * first, so that the channels lie side by side. */
static const kt_expr *look_up(kt_node *node, const kt_products *p, kt_dtype dtype,
                              const kt_expr *value) {
  if (value->op == KT_CONSTANT) return value;
  kt_shape extents = ones(p->shape.rank);
  find_extents(node, value, 0, &extents);
  kt_tensor table = {.role = KT_STAGE, .dtype = dtype};
  const kt_expr *renamed[KT_MAX_RANK] = {0};
  kt_indices place = {0};
  for (int pass = 0; pass < 2; pass++) {
    for (int axis = 0; axis < extents.rank; axis++) {
      if (extents.dims[axis] == 1 || kt_uses(p->guard, axis) == pass) continue;
      renamed[axis] = kt_variable(node->pool, table.shape.rank, 0, extents.dims[axis] - 1);
      place.at[table.shape.rank] = row_of(node, p, axis);
      bool is_whole = extents.dims[axis] == kt_bound_of(p->shape.dims[axis]);
      table.shape.dims[table.shape.rank++] = (is_whole ? &p->shape : &extents)->dims[axis];
    }
  }
  table.value = kt_substitute(node->pool, value, KT_MAX_RANK, renamed);
  return kt_at(node, kt_tabulate(node, &table), place);
}

/* Whether the bias is a constant in steps of `scale`, and small enough to join the sum. */
static bool is_in_steps(kt_node *node, const kt_products *p, const kt_quantized *bias,
                        const kt_expr *scale) {
  const double rounding = 1e-6;
  kt_pool *pool = node->pool;
  if (!bias || !bias->scale || bias->zero_point || !bias->integers->data) return false;
  const kt_expr *ratio = kt_binary(pool, KT_DIV, kt_scale_at(node, bias, p->bias.at), scale);
  const kt_expr *load = look_up(node, p, KT_FLOAT32, ratio);
  kt_tensor ratios = kt_stage_of(node, load->number);
  if (!ratios.data) return false;
  for (int64_t i = 0; i < kt_most_elements(&ratios.shape); i++) {
    if (!(fabs(((const float *)ratios.data)[i] - 1.0) < rounding)) return false;
  }
  double room = INT32_MAX - largest_sum(node, p);
  for (int64_t i = 0; i < kt_most_elements(&bias->integers->shape); i++) {
    if (fabs(kt_element_as_double(bias->integers->dtype, bias->integers->data, i)) > room)
      return false;
  }
  return true;
}

static const kt_expr *take_bias(kt_node *node, kt_products *p, const kt_expr *scale) {
  const kt_node_value *bias = p->bias.tensor;
  if (bias && bias->dtype != KT_INT32) {
    const kt_quantized *q = kt_quantized_of(node, bias);
    bias = is_in_steps(node, p, q, scale) ? q->integers : NULL;
  }
  if (!bias) return kt_int(node->pool, 0);
  p->bias.tensor = NULL;
  return kt_at(node, kt_as_operand(node, bias, &bias->shape), p->bias.at);
}

/* In groups, each would need sums of its own inputs; so the zero point comes off the weights. */
static kt_quantized signed_weights(kt_node *node, const kt_products *p) {
  kt_quantized w = kt_with_type(node, *kt_quantized_of(node, p->weight.tensor), KT_INT8);
  if (!p->is_grouped || !w.zero_point) return w;
  kt_tensor wide = {.role = KT_STAGE, .dtype = KT_INT16, .shape = w.integers->shape};
  wide.value = kt_steps_at(node, &w, kt_axes(node, &wide.shape));
  return (kt_quantized){.integers = kt_tabulate(node, &wide), .scale = w.scale};
}

const kt_node_value *kt_sum_integers(kt_node *node, kt_products *p) {
  kt_pool *pool = node->pool;
  if (p->guard && kt_is(p->guard, true)) p->guard = NULL;
  kt_quantized a =
      kt_with_type(node, *kt_quantized_of(node, p->input.tensor), node->builder->activation_type);
  kt_quantized w = signed_weights(node, p);
  const kt_expr *input = kt_at(node, a.integers, p->input.at);
  const kt_expr *scale =
      kt_mul(pool, kt_scale_at(node, &a, p->input.at), kt_scale_at(node, &w, p->weight.at));

  const kt_expr *offset = take_bias(node, p, scale), *total = kt_int(pool, 0);
  if (a.zero_point) {
    const kt_expr *za = kt_zero_point_at(node, &a, p->input.at);
    const kt_expr *sums = weight_sums(node, p, kt_steps_at(node, &w, p->weight.at));
    if (a.zero_point->data && !a.zero_point->shape.rank) {
      offset = kt_sub(pool, offset, kt_mul(pool, za, sums));
    } else {
      total = kt_sub(pool, total, kt_mul(pool, za, look_up(node, p, KT_INT32, sums)));
    }
  }
  if (w.zero_point) {
    const kt_expr *sums = shared_sum(node, p, p->shape.rank, &p->reduction, input, p->guard);
    total = kt_sub(pool, total, kt_mul(pool, kt_zero_point_at(node, &w, p->weight.at), sums));
  }
  total = kt_add(pool, total, look_up(node, p, KT_INT32, offset));
  if (a.scale) scale = look_up(node, p, KT_FLOAT32, scale);

  const kt_expr *term = kt_mul(pool, input, kt_at(node, w.integers, p->weight.at));
  const kt_node_value *sum =
      kt_reduce(node, KT_REDUCE_SUM, KT_INT32, &p->shape, &p->reduction, term, p->guard);
  if (!a.scale && kt_is(total, 0)) return sum;
  total =
      kt_unary(pool, KT_WRAP32, kt_add(pool, kt_at(node, sum, kt_axes(node, &p->shape)), total));
  if (!a.scale) return kt_compute(node, KT_INT32, &p->shape, total);
  return kt_compute(node, KT_FLOAT32, &p->shape,
                    kt_mul(pool, kt_cast(pool, total, KT_FLOAT32), scale));
}
