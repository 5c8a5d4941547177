/* Recognising attention. With its element-wise stages substituted, a block is attention if it ends
 * in
 *
 *   sum[key] weight * value,   weight = c * exp(score - max[key] score)
 *
 * where c and the epilogue may hold that maximum and sum[key] exp(...), and the score is a formula
 * of one product. */
#include "schedules/blocks/attention.h"

#include "ir/sizes.h"
#include "schedules/blocks/expansion.h"

enum { MOST_WIDTH = 1024, MOST_PADDING = 32, MOST_PACKED_ELEMENTS = 1 << 26 };

/* The term of the reduction that `load` loads, along the variable `name`; NULL if it is of another
 * kind. */
static const kt_expr *term_of(kt_expansion *m, const kt_expr *load, kt_reducer reducer, int name,
                              const kt_expr *extent) {
  if (load->op != KT_LOAD) return NULL;
  const kt_tensor *stage = &m->tensors[load->number];
  if (stage->reducer != reducer || stage->guard || stage->reduction.rank != 1 ||
      !kt_is_float(stage->dtype))
    return NULL;
  if (kt_extent_along(m->pool, stage, KT_FIRST_REDUCTION) != extent) return NULL;
  const kt_expr *reduced[KT_MAX_RANK] = {kt_variable(m->pool, name, 0, extent->most - 1)};
  return kt_formula_at(m, load, reduced);
}

/* The exponential of which `weight` is a multiple, by a factor that is the same for all keys. */
static const kt_expr *exponential_in(const kt_expr *weight) {
  if (weight->op == KT_EXP) return weight;
  if (weight->op != KT_MUL && weight->op != KT_DIV && weight->op != KT_SELECT) return NULL;
  int varying = -1;
  for (int i = 0; i < weight->count; i++) {
    if (!kt_uses(weight->operands[i], KT_KEY_AXIS)) continue;
    if (varying >= 0) return NULL;
    varying = i;
  }
  if (varying < 0 || (weight->op == KT_DIV && varying == 1)) return NULL;
  if (weight->op == KT_SELECT) {
    const kt_expr *other = varying ? weight->operands[3 - varying] : weight;
    if (other->op != KT_CONSTANT || other->real != 0) return NULL;
  }
  return exponential_in(weight->operands[varying]);
}

static const kt_expr *local(kt_pool *pool, int number) {
  return kt_make(pool, &(kt_expr){.op = KT_LOCAL, .type = KT_FLOAT32, .number = number});
}

static bool has_local(kt_pool *pool, const kt_expr *e) {
  kt_expr_list locals = {0};
  kt_collect(kt_pool_arena(pool), e, KT_LOCAL, &locals);
  return locals.count > 0;
}

static const kt_expr *mask_of(kt_pool *pool, const kt_expr *score) {
  if (!has_local(pool, score)) return score;
  const kt_expr *const *x = score->operands;
  if (score->op == KT_ADD) return kt_add(pool, mask_of(pool, x[0]), mask_of(pool, x[1]));
  if (score->op == KT_SELECT && !has_local(pool, x[0]))
    return kt_select(pool, x[0], mask_of(pool, x[1]), mask_of(pool, x[2]));
  return kt_float(pool, 0);
}

/* A constant factor of the dot product goes into the queries, of which there are fewer. A GPU
 * would rather copy them as they are. */
static void fold_scale(kt_pool *pool, kt_attention *a) {
  const kt_expr *dot = local(pool, KT_DOT_PRODUCT);
  kt_expr_list nodes = {0};
  kt_collect(kt_pool_arena(pool), a->score, KT_OP_COUNT, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    if ((e->op != KT_MUL && e->op != KT_DIV) || e->operands[0] != dot ||
        e->operands[1]->op != KT_CONSTANT)
      continue;
    float factor = e->op == KT_MUL ? e->operands[1]->real : 1 / e->operands[1]->real;
    if (!(factor > 0x1p-10F && factor <= 1) ||
        has_local(pool, kt_replace(pool, a->score, e, a->query)))
      continue;
    a->query = kt_binary(pool, e->op, a->query, e->operands[1]);
    a->score = kt_replace(pool, a->score, e, dot);
    return;
  }
}

static bool find_scores(kt_expansion *m, const kt_expr *exponential, kt_attention *a) {
  const kt_expr *difference = exponential->operands[0];
  if (difference->op != KT_SUB) return false;
  const kt_expr *score = difference->operands[0];
  kt_expr_list products = kt_reductions_in(m, score);
  if (products.count != 1 ||
      term_of(m, difference->operands[1], KT_REDUCE_MAX, KT_KEY_AXIS, a->run_keys) != score)
    return false;
  a->depth = m->tensors[products.items[0]->number].reduction.dims[0];
  const kt_expr *term =
      term_of(m, products.items[0], KT_REDUCE_SUM, KT_DEPTH_AXIS, kt_int(m->pool, a->depth));
  if (!term || term->op != KT_MUL || kt_reductions_in(m, term).count) return false;
  int side = kt_uses(term->operands[1], KT_KEY_AXIS);
  a->key = term->operands[side], a->query = term->operands[!side];
  a->score = kt_replace(m->pool, score, products.items[0], local(m->pool, KT_DOT_PRODUCT));
  if (a->problem->target->device.backend == KT_CPU) fold_scale(m->pool, a);
  a->mask = mask_of(m->pool, a->score);
  if (!kt_uses(a->mask, KT_KEY_AXIS)) a->mask = NULL;
  return !kt_uses(a->query, KT_KEY_AXIS) && !kt_uses(difference->operands[1], KT_KEY_AXIS);
}

/* `sums` loads the sum of weight * value at the output's own position. */
static bool find_formulas(kt_expansion *m, const kt_expr *result, const kt_expr *sums,
                          kt_attention *a) {
  a->run_keys = kt_extent_along(m->pool, &m->tensors[sums->number], KT_FIRST_REDUCTION);
  a->keys = kt_bounded(kt_value_at(a->run_keys, a->problem->sizes), 1, a->run_keys->most);
  const kt_expr *term = term_of(m, sums, KT_REDUCE_SUM, KT_KEY_AXIS, a->run_keys);
  if (!term || term->op != KT_MUL) return false;
  int side = kt_reductions_in(m, term->operands[1]).count > 0;
  const kt_expr *weight = term->operands[side], *exponential = exponential_in(weight);
  a->value = term->operands[!side];
  if (!exponential || kt_reductions_in(m, a->value).count || !find_scores(m, exponential, a))
    return false;
  a->result =
      kt_replace(m->pool, result, sums,
                 kt_replace(m->pool, weight, exponential, local(m->pool, KT_WEIGHTED_VALUES)));
  a->result = kt_replace(m->pool, a->result, exponential->operands[0]->operands[1],
                         local(m->pool, KT_GREATEST_SCORE));
  kt_expr_list rest = kt_reductions_in(m, a->result);
  if (rest.count != 1 ||
      term_of(m, rest.items[0], KT_REDUCE_SUM, KT_KEY_AXIS, a->run_keys) != exponential)
    return false;
  a->result = kt_replace(m->pool, a->result, rest.items[0], local(m->pool, KT_SUM_OF_WEIGHTS));
  return true;
}

static bool find_axes(const kt_tensor *output, kt_attention *a) {
  const kt_shape *shape = &output->shape;
  a->query_axis = a->value_axis = -1, a->queries = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (kt_uses(a->key, axis)) continue;
    if (kt_uses(a->value, axis) && !kt_uses(a->query, axis) && !kt_uses(a->score, axis))
      a->value_axis = axis;
    if (!kt_uses(a->value, axis) && shape->dims[axis] > a->queries)
      a->query_axis = axis, a->queries = shape->dims[axis];
  }
  if (a->value_axis < 0 || output->extents[a->value_axis]) return false;
  kt_shape usual = kt_shape_at(output, a->problem->sizes);
  if (a->query_axis >= 0) a->queries = usual.dims[a->query_axis];
  a->width = shape->dims[a->value_axis];
  a->heads = kt_shape_elements(&usual) / a->width / a->queries;
  return kt_greater(a->depth, a->width) <= MOST_WIDTH &&
         a->run_keys->most * (a->depth + a->width + MOST_PADDING) <= MOST_PACKED_ELEMENTS;
}

bool kt_find_attention(kt_arena *arena, const kt_problem *problem, kt_attention *a) {
  const kt_workload *block = problem->workload;
  const kt_tensor *output = kt_workload_output(block);
  const kt_member *last = &block->members[block->member_count - 1];
  if (block->port_count > block->operand_count + 1 || !kt_workload_anchor(last->workload))
    return false;
  kt_expansion m = {.pool = kt_pool_create(arena),
                    .tensors = block->tensors,
                    .operand_count = block->operand_count};
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(m.pool, &output->shape, 0, axes);
  int anchor = block->count - 1 - !output->reducer;
  const kt_expr *sums =
      kt_load(m.pool, anchor, block->tensors[anchor].dtype, output->shape.rank, axes);
  *a = (kt_attention){.problem = problem};
  const kt_expr *result = output->reducer ? sums : kt_expanded(&m, output->value);
  if (!find_formulas(&m, result, sums, a) || m.has_failed || !find_axes(output, a)) return false;
  const kt_expr **formulas[] = {&a->query, &a->key, &a->value, &a->score, &a->mask, &a->result};
  for (int i = 0; i < KT_COUNT(formulas); i++) {
    *formulas[i] = kt_with_reads(m.pool, problem, *formulas[i]);
    if (*formulas[i] && ((*formulas[i])->flags & KT_MAY_FAIL)) return false;
  }
  a->position = kt_port_index(m.pool, problem, block->operand_count, axes);
  return true;
}
