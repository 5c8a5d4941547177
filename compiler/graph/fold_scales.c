/* Folds what is linear in a product's result, with constant coefficients, into its weights and one
 * bias. A batch normalisation is the usual case, but any chain of such operations folds. */
#include <math.h>

#include "compiler/graph/passes.h"

/* `top` equals total * scale + shift, where a NULL shift is 0. */
typedef struct linear_form {
  const kt_expr *top, *scale, *shift;
  int steps;
} linear_form;

/* Whether `e` reads only weights, and of the axes only those that index the filter directly. */
static bool is_coefficient(kt_arena *arena, const kt_graph *graph, const kt_expr *e,
                           const kt_expr *filter) {
  kt_expr_list nodes = {0};
  kt_collect(arena, e, KT_OP_COUNT, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *node = nodes.items[i];
    if (node->op == KT_LOAD && graph->tensors.items[node->number].role != KT_WEIGHT) return false;
    bool indexes_filter = false;
    for (int j = 0; j < filter->count; j++) indexes_filter |= filter->operands[j] == node;
    if (node->op == KT_VARIABLE && !indexes_filter) return false;
  }
  return true;
}

static const kt_expr *only_user(const kt_expr_list *nodes, const kt_expr *e) {
  const kt_expr *user = NULL;
  int uses = 0;
  for (int i = 0; i < nodes->count; i++) {
    for (int j = 0; j < nodes->items[i]->count; j++) {
      if (nodes->items[i]->operands[j] == e) user = nodes->items[i], uses++;
    }
  }
  return uses == 1 ? user : NULL;
}

static linear_form climb(kt_arena *arena, kt_graph *graph, const kt_expr *epilogue,
                         const kt_expr *total, const kt_expr *filter) {
  kt_pool *pool = graph->pool;
  kt_expr_list nodes = {0};
  kt_collect(arena, epilogue, KT_OP_COUNT, &nodes);
  linear_form form = {.top = total, .scale = kt_float(pool, 1)};
  for (const kt_expr *user; (user = only_user(&nodes, form.top)); form.top = user, form.steps++) {
    kt_op op = user->op;
    if (op != KT_ADD && op != KT_MUL &&
        ((op != KT_SUB && op != KT_DIV) || user->operands[0] != form.top)) {
      break;
    }
    const kt_expr *other = user->operands[user->operands[0] == form.top];
    if (!is_coefficient(arena, graph, other, filter)) break;
    if (op == KT_MUL || op == KT_DIV) form.scale = kt_binary(pool, op, form.scale, other);
    if (form.shift) {
      form.shift = kt_binary(pool, op, form.shift, other);
    } else if (op == KT_ADD || op == KT_SUB) {
      form.shift = op == KT_ADD ? other : kt_unary(pool, KT_NEG, other);
    }
  }
  return form;
}

/* Computes `value` over the axes that it uses, and gives a load of the result; NULL if some of it
 * is not finite, where folding could turn an infinity into a NaN, or if it would widen a weight. */
static kt_status tabulate(kt_graph *graph, int stage, const kt_expr *value, const kt_expr **load) {
  const kt_shape *whole = &graph->tensors.items[stage].shape;
  const kt_expr *axes[KT_MAX_RANK], *used[KT_MAX_RANK], *renamed[KT_MAX_RANK] = {0};
  kt_axes_of(graph->pool, whole, 0, axes);
  kt_tensor table = {.role = KT_STAGE, .dtype = KT_FLOAT32};
  for (int axis = 0; axis < whole->rank; axis++) {
    if (!kt_uses(value, axis)) continue;
    renamed[axis] = kt_variable(graph->pool, table.shape.rank, 0, whole->dims[axis] - 1);
    used[table.shape.rank] = axes[axis];
    table.shape.dims[table.shape.rank++] = whole->dims[axis];
  }
  table.value = kt_substitute(graph->pool, value, KT_MAX_RANK, renamed);
  int position;
  KT_TRY(kt_graph_add_stage(graph, &table, graph->origins.items[stage], false, &position));
  const float *values = graph->tensors.items[position].data;
  *load = NULL;
  if (!values) return NULL;
  *load =
      table.shape.rank ? kt_graph_load(graph, position, used) : kt_float(graph->pool, values[0]);
  for (int64_t i = 0; i < kt_shape_elements(&table.shape); i++) {
    if (!isfinite(values[i])) *load = NULL;
  }
  return NULL;
}

/* `*overflows` if a finite weight would not stay so; then the filter is left as it is. */
static kt_status scale_filter(kt_graph *graph, int reduction, const kt_expr *filter,
                              const kt_expr *scale, bool *overflows) {
  kt_tensor scaled = {
      .role = KT_STAGE, .dtype = KT_FLOAT32, .shape = graph->tensors.items[filter->number].shape};
  const kt_expr *axes[KT_MAX_RANK], *renamed[KT_AXIS_NAMES] = {0};
  kt_axes_of(graph->pool, &scaled.shape, 0, axes);
  for (int i = 0; i < filter->count; i++) {
    if (filter->operands[i]->op == KT_VARIABLE) renamed[filter->operands[i]->number] = axes[i];
  }
  scaled.value = kt_mul(graph->pool, kt_graph_load(graph, (int)filter->number, axes),
                        kt_substitute(graph->pool, scale, KT_AXIS_NAMES, renamed));
  int position;
  KT_TRY(kt_graph_add_stage(graph, &scaled, graph->origins.items[reduction], false, &position));
  const float *before = graph->tensors.items[filter->number].data;
  const float *after = graph->tensors.items[position].data;
  for (int64_t i = 0, count = kt_shape_elements(&scaled.shape); i < count; i++) {
    *overflows |= isfinite(before[i]) && !isfinite(after[i]);
  }
  if (*overflows) return NULL;
  kt_tensor *product = &graph->tensors.items[reduction];
  product->value = kt_replace(graph->pool, product->value, filter,
                              kt_graph_load(graph, position, filter->operands));
  return NULL;
}

static const kt_expr *filter_of(const kt_graph *graph, const kt_tensor *stage) {
  if (stage->reducer != KT_REDUCE_SUM || stage->dtype != KT_FLOAT32) return NULL;
  for (int i = 1; stage->value->op == KT_MUL && i >= 0; i--) {
    const kt_expr *factor = stage->value->operands[i];
    if (factor->op == KT_LOAD && graph->tensors.items[factor->number].role == KT_WEIGHT &&
        factor != stage->value->operands[1 - i]) {
      return factor;
    }
  }
  return NULL;
}

static kt_status fold(kt_arena *arena, kt_graph *graph, int reduction, int epilogue) {
  kt_pool *pool = graph->pool;
  const kt_expr *filter = filter_of(graph, &graph->tensors.items[reduction]), *axes[KT_MAX_RANK];
  if (!filter) return NULL;
  kt_axes_of(pool, &graph->tensors.items[reduction].shape, 0, axes);
  const kt_expr *total = kt_graph_load(graph, reduction, axes);
  linear_form form = climb(arena, graph, graph->tensors.items[epilogue].value, total, filter);
  bool scales = form.scale != kt_float(pool, 1);
  if (!scales && form.steps < 2) return NULL;

  const kt_expr *scale, *shift = NULL;
  KT_TRY(tabulate(graph, epilogue, form.scale, &scale));
  if (form.shift) KT_TRY(tabulate(graph, epilogue, form.shift, &shift));
  if (!scale || (form.shift && !shift)) return NULL;
  bool overflows = false;
  if (kt_is_narrow(graph->tensors.items[filter->number].dtype)) {
    /* Scaled weights would be rounded again, and could leave their type's range. */
    total = kt_mul(pool, total, scale);
  } else if (scales) {
    KT_TRY(scale_filter(graph, reduction, filter, scale, &overflows));
  }
  if (overflows) return NULL;
  kt_tensor *stage = &graph->tensors.items[epilogue];
  stage->value =
      kt_replace(pool, stage->value, form.top, shift ? kt_add(pool, total, shift) : total);
  return NULL;
}

kt_status kt_fold_scales(kt_graph *graph) {
  kt_arena *arena = kt_arena_child(graph->arena);
  const kt_usage *usage = kt_find_usage(arena, graph);
  for (int at = 0, count = graph->tensors.count; at < count; at++) {
    if (kt_has_epilogue(arena, graph, usage, at)) KT_TRY(fold(arena, graph, at, usage[at].reader));
  }
  kt_arena_destroy(arena);
  return NULL;
}
