/* The losses of classifiers. */
#include "compiler/ops/stage.h"

enum { MEAN, SUM, NONE };

/* `scores` are [sample, class, ...], and the labels lack the axis of classes. */
static const kt_node_value *loss_of(kt_node *node, const kt_node_value *scores) {
  kt_pool *pool = node->pool;
  const kt_node_value *labels = node->inputs[1], *weights = kt_input(node, 2);
  kt_shape shape = kt_join_shapes(node, kt_shape_part(&scores->shape, 0, 1),
                                  kt_shape_part(&scores->shape, 2, scores->shape.rank));
  kt_shape classes = kt_shape_part(&scores->shape, 1, 2);
  kt_need_shape(node, "the tensor of labels", labels, &shape);
  if (weights) kt_need_shape(node, "the tensor of weights", weights, &classes);

  kt_indices i = kt_axes(node, &shape), source = i;
  const kt_expr *label = kt_at(node, labels, i), *zero = kt_float(pool, 0);
  const kt_attribute *ignored = kt_find_attribute(node, "ignore_index", KT_INTEGER_ATTRIBUTE);
  const kt_expr *is_ignored =
      ignored ? kt_binary(pool, KT_EQUAL, label, kt_int(pool, ignored->integers.items[0]))
              : kt_bool(pool, false);
  label =
      kt_checked_index(node, kt_select(pool, is_ignored, kt_int(pool, 0), label), classes.dims[0]);
  for (int k = 1; k < shape.rank; k++) source.at[k + 1] = i.at[k];
  source.at[1] = label;
  const kt_expr *weight = weights ? kt_at(node, weights, (kt_indices){{label}}) : kt_float(pool, 1);
  const kt_expr *loss = kt_mul(pool, kt_unary(pool, KT_NEG, kt_at(node, scores, source)), weight);
  const kt_node_value *y =
      kt_compute(node, KT_FLOAT32, &shape, kt_select(pool, is_ignored, zero, loss));

  int reduction = kt_choice_attribute(node, "reduction", "mean, sum, none");
  if (reduction == NONE) return y;
  kt_axis_set all = kt_axis_range(0, shape.rank);
  y = kt_reduce_axes(node, KT_REDUCE_SUM, y, all, false);
  if (reduction == SUM) return y;
  const kt_node_value *shares =
      kt_compute(node, KT_FLOAT32, &shape, kt_select(pool, is_ignored, zero, weight));
  return kt_combine(node, KT_DIV, y, kt_reduce_axes(node, KT_REDUCE_SUM, shares, all, false));
}

static const kt_node_value *negative_log_likelihood(kt_node *node) {
  kt_need_rank(node, node->inputs[0], 2, KT_MAX_RANK);
  return loss_of(node, node->inputs[0]);
}

static const kt_node_value *softmax_cross_entropy(kt_node *node) {
  kt_need_rank(node, node->inputs[0], 2, KT_MAX_RANK);
  const kt_node_value *logarithms = kt_apply_along(node, "LogSoftmax", 1, 1, node->inputs);
  if (kt_wants(node, 1)) node->outputs[1] = kt_stored_as(node, logarithms, node->result_float);
  return loss_of(node, logarithms);
}

const kt_operator kt_loss_operators[] = {
    {"NegativeLogLikelihoodLoss", 1, "fi|s", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", 1, "fi|s", softmax_cross_entropy},
    {0},
};
