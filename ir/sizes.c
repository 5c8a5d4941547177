/* Formulas of sizes: making, evaluating and fixing them. */
#include "ir/sizes.h"

#include <string.h>

#include "ir/evaluate.h"
#include "ir/rewrite.h"

const kt_expr *kt_size(kt_pool *pool, int number, const kt_dimension *dimension) {
  if (dimension->least == dimension->most) return kt_int(pool, dimension->most);
  return kt_make(pool, &(kt_expr){.op = KT_SIZE,
                                  .type = KT_INT64,
                                  .number = number,
                                  .least = dimension->least,
                                  .most = dimension->most});
}

bool kt_has_sizes(const kt_tensor *tensor) {
  for (int name = 0; name < KT_AXIS_NAMES; name++) {
    if (tensor->extents[name]) return true;
  }
  return (tensor->value && (tensor->value->flags & KT_HAS_SIZES)) ||
         (tensor->guard && (tensor->guard->flags & KT_HAS_SIZES));
}

static int64_t *bound_of(kt_tensor *tensor, int name) {
  return name < KT_FIRST_REDUCTION ? &tensor->shape.dims[name]
                                   : &tensor->reduction.dims[name - KT_FIRST_REDUCTION];
}

const kt_expr *kt_extent_along(kt_pool *pool, const kt_tensor *tensor, int name) {
  return tensor->extents[name] ? kt_substitute(pool, tensor->extents[name], 0, NULL)
                               : kt_int(pool, *bound_of((kt_tensor *)tensor, name));
}

kt_tensor kt_stage_like(const kt_tensor *model) {
  kt_tensor stage = {.role = KT_STAGE, .dtype = model->dtype, .shape = model->shape};
  memcpy(stage.extents, model->extents, KT_MAX_RANK * sizeof(const kt_expr *));
  return stage;
}

const kt_expr *kt_is_inside_axis(kt_pool *pool, const kt_tensor *tensor, int axis,
                                 const kt_expr *index) {
  const kt_expr *in_layout = kt_inside(pool, index, tensor->shape.dims[axis]);
  if (in_layout->op == KT_CONSTANT) return in_layout;
  return kt_binary(pool, KT_INSIDE, index, kt_extent_along(pool, tensor, axis));
}

int64_t kt_value_at(const kt_expr *formula, const int64_t *sizes) {
  const kt_expr *const *x = formula->operands;
  int64_t total = formula->number;
  switch (formula->op) {
    case KT_CONSTANT: return formula->number;
    case KT_SIZE: return sizes[formula->number];
    case KT_SELECT: return kt_value_at(x[kt_value_at(x[0], sizes) ? 1 : 2], sizes);
    case KT_SUM:
      for (int i = 0; i < formula->count; i++) {
        total = kt_apply_integer(
            KT_ADD, total, kt_apply_integer(KT_MUL, formula->factors[i], kt_value_at(x[i], sizes)));
      }
      return total;
    default: break;
  }
  int64_t first = kt_value_at(x[0], sizes);
  return kt_apply_integer(formula->op, first,
                          formula->count > 1 ? kt_value_at(x[1], sizes) : first);
}

int64_t kt_greatest_value(kt_arena *arena, const kt_expr *formula) {
  enum { MOST_SIZES = 1 << 20 };
  kt_expr_list leaves = {0};
  kt_collect(arena, formula, KT_SIZE, &leaves);
  if (leaves.count != 1 || leaves.items[0]->most - leaves.items[0]->least > MOST_SIZES)
    return formula->most;
  const kt_expr *leaf = leaves.items[0];
  int64_t sizes[KT_MOST_DIMENSIONS], greatest = formula->least;
  for (sizes[leaf->number] = leaf->least; sizes[leaf->number] <= leaf->most; sizes[leaf->number]++)
    greatest = kt_greater(greatest, kt_value_at(formula, sizes));
  return greatest;
}

static void fix_extents(kt_tensor *tensor, const int64_t *sizes) {
  for (int name = 0; name < KT_AXIS_NAMES; name++) {
    int64_t *bound = bound_of(tensor, name);
    if (tensor->extents[name])
      *bound = kt_bounded(kt_value_at(tensor->extents[name], sizes), 1, *bound);
    tensor->extents[name] = NULL;
  }
}

kt_shape kt_shape_at(const kt_tensor *tensor, const int64_t *sizes) {
  kt_tensor fixed = *tensor;
  fix_extents(&fixed, sizes);
  return fixed.shape;
}

static const kt_expr *fix_size(kt_pool *pool, const kt_expr *size, void *sizes) {
  return kt_int(pool, ((const int64_t *)sizes)[size->number]);
}

kt_tensor kt_tensor_at(kt_pool *pool, const kt_tensor *tensor, const int64_t *sizes) {
  kt_tensor fixed = *tensor;
  fix_extents(&fixed, sizes);
  fixed.appended_at = NULL;
  const kt_expr *axes[KT_AXIS_NAMES] = {0}, **formulas[] = {&fixed.value, &fixed.guard};
  kt_axes_of(pool, &fixed.shape, 0, axes);
  kt_axes_of(pool, &fixed.reduction, KT_FIRST_REDUCTION, axes + KT_FIRST_REDUCTION);
  for (int i = 0; i < KT_COUNT(formulas); i++) {
    *formulas[i] = kt_rewrite(pool, *formulas[i], KT_SIZE, fix_size, (void *)sizes);
    *formulas[i] = kt_substitute(pool, *formulas[i], KT_AXIS_NAMES, axes);
  }
  if (fixed.guard && kt_is(fixed.guard, true)) fixed.guard = NULL;
  return fixed;
}
