/* What ONNX Runtime's optimiser fuses, as the operators that it was made from. */
#include <math.h>

#include "compiler/ops/activation.h"
#include "compiler/ops/stage.h"

static const kt_node_value *activated(kt_node *node, const kt_node_value *x, kt_reals parameters) {
  const kt_attribute *name = kt_find_attribute(node, "activation", KT_TEXT_ATTRIBUTE);
  if (!name || !*name->text) return x;
  kt_activation f = kt_activation_named(node, name->text);
  for (int k = 0; k < parameters.count && k < f.parameter_count; k++)
    f.parameters[k] = parameters.items[k];
  return kt_compute(node, KT_FLOAT32, &x->shape,
                    kt_activate(node, &f, kt_at(node, x, kt_axes(node, &x->shape))));
}

static const kt_node_value *fused_conv(kt_node *node) {
  const kt_node_value *y =
      kt_apply_as(node, "Conv", (int)kt_lesser(node->input_count, 3), node->inputs);
  if (kt_input(node, 3)) y = kt_combine(node, KT_ADD, y, node->inputs[3]);
  const kt_attribute *given = kt_find_attribute(node, "activation_params", KT_REALS_ATTRIBUTE);
  return activated(node, y, given ? given->reals : (kt_reals){0});
}

static const kt_node_value *fused_gemm(kt_node *node) {
  const float parameters[] = {kt_real_attribute(node, "activation_alpha", NAN),
                              kt_real_attribute(node, "activation_beta", NAN)};
  return activated(node, kt_apply_as(node, "Gemm", node->input_count, node->inputs),
                   (kt_reals){parameters, KT_COUNT(parameters)});
}

/* `batch` moves the first axis to before the last, and `matrix` then swaps the last two. */
static const kt_node_value *transposed(kt_node *node, const kt_node_value *x, const char *batch,
                                       const char *matrix) {
  bool moves = kt_flag_attribute(node, batch, false),
       swaps = kt_flag_attribute(node, matrix, false);
  int rank = x->shape.rank;
  if (rank < 2) return x;
  int64_t order[KT_MAX_RANK];
  for (int axis = 0; axis < rank - 2; axis++) order[axis] = axis + moves;
  order[rank - 2 + swaps] = moves ? 0 : rank - 2;
  order[rank - 1 - swaps] = rank - 1;
  kt_attribute perm = {.name = "perm", .kind = KT_INTEGERS_ATTRIBUTE, .integers = {order, rank}};
  return kt_apply_with(node, "Transpose", 1, &x, 1, &perm);
}

static const kt_node_value *fused_matmul(kt_node *node) {
  const kt_node_value *factors[] = {transposed(node, node->inputs[0], "transBatchA", "transA"),
                                    transposed(node, node->inputs[1], "transBatchB", "transB")};
  return kt_times(node, kt_apply_as(node, "MatMul", 2, factors),
                  kt_real_attribute(node, "alpha", 1));
}

enum {
  TOKENS,
  SEGMENTS,
  TOKEN_TABLE,
  POSITION_TABLE,
  SEGMENT_TABLE,
  SCALE,
  SHIFT,
  MASK,
  POSITIONS
};

static const kt_node_value *rows_of(kt_node *node, int table, const kt_node_value *indices) {
  if (!kt_input(node, table)) kt_invalid(node, "input %d is missing", table + 1);
  kt_need_rank(node, node->inputs[table], 2, 2);
  return kt_apply_along(node, "Gather", 0, 2,
                        (const kt_node_value *[]){node->inputs[table], indices});
}

/* Of each batch: the tokens that its mask counts, or 0 without a mask. */
static const kt_node_value *mask_lengths(kt_node *node, const kt_shape *shape) {
  const kt_node_value *mask = kt_input(node, MASK);
  kt_pool *pool = node->pool;
  if (mask) kt_need_shape(node, "the mask", mask, shape);
  kt_sweep sweep = kt_sweep_over(node, shape, 1U << 1, false);
  const kt_expr *counts =
      mask ? kt_binary(pool, KT_EQUAL, kt_at(node, mask, sweep.source), kt_int(pool, 1))
           : kt_bool(pool, false);
  return kt_reduce(node, KT_REDUCE_SUM, KT_INT32, &sweep.kept, &sweep.swept,
                   kt_cast(pool, counts, KT_INT64), NULL);
}

static const kt_node_value *embed_layer_normalization(kt_node *node) {
  const kt_node_value *tokens = node->inputs[TOKENS], *positions = kt_input(node, POSITIONS);
  kt_need_rank(node, tokens, 2, 2);
  kt_integer_attribute(node, "mask_index_type", 0); /* It only says whether that output exists. */
  if (!kt_input(node, SCALE) || !kt_input(node, SHIFT)) kt_invalid(node, "it needs gamma and beta");
  kt_shape row = kt_shape_part(&tokens->shape, 1, 2);
  if (!positions) positions = kt_compute(node, KT_INT32, &row, kt_axes(node, &row).at[0]);
  const kt_node_value *sum = kt_combine(node, KT_ADD, rows_of(node, TOKEN_TABLE, tokens),
                                        rows_of(node, POSITION_TABLE, positions));
  if (kt_input(node, SEGMENTS))
    sum = kt_combine(node, KT_ADD, sum, rows_of(node, SEGMENT_TABLE, node->inputs[SEGMENTS]));
  if (kt_wants(node, 1)) node->outputs[1] = mask_lengths(node, &tokens->shape);
  if (kt_wants(node, 2)) node->outputs[2] = kt_stored_as(node, sum, node->result_float);
  float usual = kt_real_attribute(node, "epsilon", 1e-12F);
  kt_attribute epsilon = {.name = "epsilon", .kind = KT_REAL_ATTRIBUTE, .reals = {&usual, 1}};
  return kt_apply_with(node, "LayerNormalization", 3,
                       (const kt_node_value *[]){sum, node->inputs[SCALE], node->inputs[SHIFT]}, 1,
                       &epsilon);
}

const kt_operator kt_fused_operators[] = {
    {"FusedConv", 1, "ff|ff", fused_conv, .domain = KT_MICROSOFT_DOMAIN},
    {"FusedGemm", 1, "ff|f", fused_gemm, .domain = KT_MICROSOFT_DOMAIN},
    {"FusedMatMul", 1, "fs", fused_matmul, .domain = KT_MICROSOFT_DOMAIN},
    {"EmbedLayerNormalization", 1, "i|ifffffii", embed_layer_normalization,
     .domain = KT_MICROSOFT_DOMAIN},
    {0},
};
