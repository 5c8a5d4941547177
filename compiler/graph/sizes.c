/* A graph's sizes: shape arithmetic as formulas, and requirements. */
#include "compiler/graph/views.h"

enum { MOST_FORMULAS = 64 };

static bool has_ranged_axis(const kt_tensor *tensor) {
  kt_tensor axes_alone = *tensor;
  axes_alone.value = axes_alone.guard = NULL;
  return kt_has_sizes(&axes_alone);
}

static bool holds_formulas(const kt_tensor *tensor) {
  return tensor->role == KT_STAGE && !tensor->reducer && tensor->dtype != KT_FLOAT64 &&
         !has_ranged_axis(tensor) &&
         (tensor->value->flags & (KT_HAS_SIZES | KT_READS | KT_MAY_FAIL)) == KT_HAS_SIZES;
}

static const kt_expr *load_as_formula(kt_pool *pool, const kt_expr *load, void *context) {
  const kt_graph *graph = context;
  const kt_tensor *source = &graph->tensors.items[load->number];
  if (!holds_formulas(source) || source->value->size > KT_LARGEST_EXPRESSION) return load;
  const kt_expr *inside = kt_bool(pool, true);
  for (int i = 0; i < load->count; i++)
    inside = kt_and(pool, inside, kt_inside(pool, load->operands[i], source->shape.dims[i]));
  const kt_expr *value = kt_substitute(pool, source->value, load->count, load->operands);
  return kt_select(pool, inside, kt_cast(pool, value, source->dtype), kt_zero(pool, value->type));
}

static const kt_expr *formula_at(kt_graph *graph, const kt_tensor *stage, const kt_expr *e,
                                 int64_t position, int64_t term) {
  kt_pool *pool = graph->pool;
  const kt_expr *at[KT_AXIS_NAMES] = {0};
  kt_unflatten(pool, kt_int(pool, position), stage->shape.rank, stage->shape.dims, at);
  kt_unflatten(pool, kt_int(pool, term), stage->reduction.rank, stage->reduction.dims,
               at + KT_FIRST_REDUCTION);
  return kt_rewrite(pool, kt_substitute(pool, e, KT_AXIS_NAMES, at), KT_LOAD, kt_load_as_literal,
                    graph);
}

kt_tensor kt_stage_of_formulas(kt_pool *pool, kt_dtype dtype, const kt_shape *shape,
                               const kt_expr *const *formulas) {
  kt_tensor stage = {
      .role = KT_STAGE, .dtype = dtype, .shape = *shape, .value = kt_zero(pool, dtype)};
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(pool, shape, 0, axes);
  const kt_expr *position = kt_flatten(pool, shape->rank, shape->dims, axes);
  for (int64_t count = kt_shape_elements(shape), i = count - 1; i >= 0; i--) {
    const kt_expr *is_own = kt_binary(pool, KT_LESS, position, kt_int(pool, i + 1));
    stage.value = kt_select(pool, is_own, formulas[i], stage.value);
  }
  return stage;
}

void kt_fold_sizes(kt_graph *graph, kt_tensor *stage) {
  kt_pool *pool = graph->pool;
  stage->value = kt_rewrite(pool, stage->value, KT_LOAD, load_as_formula, graph);
  stage->guard = kt_rewrite(pool, stage->guard, KT_LOAD, load_as_formula, graph);
  int64_t count = kt_shape_elements(&stage->shape), terms = kt_shape_elements(&stage->reduction);
  if (!(stage->value->flags & KT_HAS_SIZES) || has_ranged_axis(stage) || stage->guard ||
      count * terms > MOST_FORMULAS)
    return;
  const kt_expr *formulas[MOST_FORMULAS];
  for (int64_t i = 0; i < count; i++) {
    for (int64_t term = 0; term < terms; term++) {
      const kt_expr *own = formula_at(graph, stage, stage->value, i, term);
      formulas[i] = term ? kt_binary(pool, kt_reducer_op(stage->reducer), formulas[i], own) : own;
    }
    if ((formulas[i]->flags & (KT_READS | KT_MAY_FAIL)) ||
        formulas[i]->size > KT_LARGEST_EXPRESSION)
      return;
  }
  *stage = kt_stage_of_formulas(pool, stage->dtype, &stage->shape, formulas);
}

const kt_expr *kt_element_formula(kt_graph *graph, int tensor, int64_t position) {
  const kt_tensor *source = &graph->tensors.items[tensor];
  if (source->dtype == KT_FLOAT64) return NULL;
  if (source->data) return kt_element_literal(graph->pool, source->dtype, source->data, position);
  if (!holds_formulas(source)) return NULL;
  return kt_cast(graph->pool, formula_at(graph, source, source->value, position, 0), source->dtype);
}

bool kt_require(kt_graph *graph, kt_size_requirement requirement) {
  const kt_expr *holds = kt_binary(graph->pool, requirement.is_equality ? KT_EQUAL : KT_LESS_EQUAL,
                                   requirement.right, requirement.left);
  if (holds->op == KT_CONSTANT) return holds->number;
  for (int i = 0; i < graph->requirements.count; i++) {
    const kt_size_requirement *known = &graph->requirements.items[i];
    if (known->left == requirement.left && known->right == requirement.right &&
        known->is_equality == requirement.is_equality && kt_is_within_region(graph, known->region))
      return true;
  }
  requirement.region = graph->control.open_region;
  requirement.is_deferred = requirement.region || kt_slot_of_sizes(graph->arena, graph, holds);
  if (requirement.is_deferred) {
    kt_add_directive(
        graph, (kt_graph_directive){{KT_DO_CHECK, graph->requirements.count}, .source_slot = -1});
  }
  KT_PUSH(graph->arena, graph->requirements, requirement);
  return true;
}
