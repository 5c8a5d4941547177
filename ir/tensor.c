/* Reducers, and the verifier of stages. */
#include "ir/tensor.h"

#include <math.h>

#include "ir/rewrite.h"

void kt_axes_of(kt_pool *pool, const kt_shape *shape, int first_name, const kt_expr **axes) {
  for (int i = 0; i < shape->rank; i++) {
    axes[i] = kt_variable(pool, first_name + i, 0, shape->dims[i] - 1);
  }
}

const kt_expr *kt_reducer_identity(kt_pool *pool, kt_reducer reducer, kt_dtype type) {
  bool real = kt_is_float(type);
  switch (reducer) {
    case KT_REDUCE_PRODUCT: return real ? kt_float(pool, 1) : kt_int(pool, 1);
    case KT_REDUCE_MAX:
      return real ? kt_float(pool, -INFINITY) : kt_int(pool, kt_traits_of(type)->least);
    case KT_REDUCE_MIN:
      return real ? kt_float(pool, INFINITY) : kt_int(pool, kt_traits_of(type)->most);
    default: return kt_zero(pool, type);
  }
}

kt_op kt_reducer_op(kt_reducer reducer) {
  switch (reducer) {
    case KT_REDUCE_PRODUCT: return KT_MUL;
    case KT_REDUCE_MAX: return KT_MAX;
    case KT_REDUCE_MIN: return KT_MIN;
    default: return KT_ADD;
  }
}

static kt_status verify_variable(const kt_tensor *stage, const kt_expr *e) {
  bool reduces = e->number >= KT_FIRST_REDUCTION;
  const kt_shape *shape = reduces ? &stage->reduction : &stage->shape;
  int64_t axis = e->number - (reduces ? KT_FIRST_REDUCTION : 0);
  if (axis >= 0 && axis < shape->rank && e->least == 0 && e->most == shape->dims[axis] - 1) {
    return NULL;
  }
  return kt_fail(KT_INVALID, "an index variable is not an axis of its stage");
}

static kt_status verify_load(const kt_tensor *tensors, int index, const kt_expr *e) {
  if (e->number < 0 || e->number >= index) {
    return kt_fail(KT_INVALID, "a stage reads a tensor that is not defined before it");
  }
  const kt_tensor *source = &tensors[e->number];
  if (e->count != source->shape.rank) {
    return kt_fail(KT_INVALID, "a tensor of shape %s is read with %d indices",
                   kt_shape_text(&source->shape).text, e->count);
  }
  if (e->type == kt_value_type(source->dtype)) return NULL;
  return kt_fail(KT_INVALID, "a %s tensor is read as %s", kt_dtype_name(source->dtype),
                 kt_dtype_name(e->type));
}

static kt_status verify_operands(const kt_expr *e) {
  const kt_op_facts *facts = kt_op_facts_of(e->op);
  if (e->op >= KT_FMA) return kt_fail(KT_INVALID, "'%s' cannot be used in a stage", facts->name);
  if (facts->arity >= 0 && e->count != facts->arity) {
    return kt_fail(KT_INVALID, "'%s' takes %d operands, not %d", facts->name, facts->arity,
                   e->count);
  }
  for (int i = 0; i < e->count; i++) {
    kt_dtype type = e->operands[i]->type, last = e->operands[e->count - 1]->type;
    bool fits = e->op == KT_SELECT && i == 0 ? type == KT_BOOL
                                             : type == last && (facts->accepts >> type & 1);
    if (!fits) {
      return kt_fail(KT_INVALID, "'%s' cannot take %s as operand %d here", facts->name,
                     kt_dtype_name(type), i + 1);
    }
  }
  if ((e->op == KT_INSIDE || e->op == KT_CHECKED) && !(e->operands[1]->flags & KT_HAS_SIZES) &&
      (e->operands[1]->op != KT_CONSTANT || e->operands[1]->number < 0)) {
    return kt_fail(KT_INVALID, "the extent in '%s' must be a constant of 0 or more", facts->name);
  }
  return NULL;
}

kt_status kt_verify_tensor(kt_arena *arena, const kt_tensor *tensors, int index) {
  const kt_tensor *stage = &tensors[index];
  if (!kt_shape_is_valid(&stage->shape) || !kt_shape_is_valid(&stage->reduction)) {
    const kt_shape *shape = kt_shape_is_valid(&stage->shape) ? &stage->reduction : &stage->shape;
    return kt_fail(KT_UNSUPPORTED, "the shape %s is past the limits of %d axes and %d elements",
                   kt_shape_text(shape).text, KT_MAX_RANK, (int)KT_MAX_ELEMENTS);
  }
  if (stage->role != KT_STAGE) return NULL;
  if (stage->value->type != kt_value_type(stage->dtype)) {
    return kt_fail(KT_INVALID, "a %s stage has a value of type %s", kt_dtype_name(stage->dtype),
                   kt_dtype_name(stage->value->type));
  }
  if (stage->reducer ? stage->dtype == KT_BOOL : stage->guard || stage->reduction.rank) {
    return kt_fail(KT_INVALID, "only a reduction of numbers has reduction axes or a guard");
  }
  if (stage->guard && stage->guard->type != KT_BOOL) {
    return kt_fail(KT_INVALID, "a guard must be a condition");
  }
  kt_expr_list nodes = {0};
  kt_collect(arena, stage->value, KT_OP_COUNT, &nodes);
  kt_collect(arena, stage->guard, KT_OP_COUNT, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    KT_TRY(verify_operands(e));
    if (e->op == KT_VARIABLE) KT_TRY(verify_variable(stage, e));
    if (e->op == KT_LOAD) KT_TRY(verify_load(tensors, index, e));
  }
  return NULL;
}

bool kt_is_double(kt_arena *arena, const kt_tensor *tensors, const kt_tensor *stage) {
  kt_expr_list loads = {0};
  kt_collect(arena, stage->value, KT_LOAD, &loads);
  kt_collect(arena, stage->guard, KT_LOAD, &loads);
  for (int i = 0; i < loads.count; i++) {
    if (tensors[loads.items[i]->number].dtype == KT_FLOAT64) return true;
  }
  return stage->dtype == KT_FLOAT64;
}
