/* A stage's axis repeats if the expression simplifier finds the stage equal at i and at i + its
 * period, once the indices of what it loads are taken modulo their periods. */
#include "tuner/worker/periods.h"

#include "ir/rewrite.h"

enum { WIDEST_BORDER = 64, TERMS_PER_ELEMENT = 32 /* what its epilogue and tolerance cost */ };

typedef struct analysis {
  kt_pool *pool;
  const kt_workload *workload;
  int64_t prime;
  kt_periods *periods;
  int first, end, axis;      /* the stages of the member that is being tried, and their axis */
  unsigned *needed;          /* for each operand, a bit for each axis that has to repeat for that */
  const kt_expr *const *own; /* the compact stages' own position */
} analysis;

static const kt_expr *load_at(const analysis *a, const kt_expr *load, const kt_expr *const *at) {
  return kt_load(a->pool, (int)load->number, a->workload->tensors[load->number].dtype, load->count,
                 at);
}

/* An epilogue reads the reduction at its own position, and the reduction has its own proof. */
static const kt_expr *modulo_period(kt_pool *pool, const kt_expr *load, void *context) {
  const analysis *a = context;
  const kt_tensor *source = &a->workload->tensors[load->number];
  const kt_expr *at[KT_MAX_RANK];
  for (int i = 0; i < load->count; i++) {
    at[i] = load->number >= a->first ? kt_int(pool, 0) : load->operands[i];
    int64_t extent = source->shape.dims[i];
    if (source->role == KT_STAGE) {
      const kt_period *period = &a->periods[load->number].axes[i];
      if (period->length && at[i]->least >= period->begin && at[i]->most < period->end)
        at[i] = kt_remainder(pool, at[i], period->length);
      continue;
    }
    if (!kt_uses(at[i], a->axis) || at[i]->least < 0 || at[i]->most >= extent) continue;
    at[i] = kt_remainder(pool, at[i], a->prime);
    if (extent > a->prime) a->needed[load->number] |= 1U << i;
  }
  return load_at(a, load, at);
}

static const kt_expr *at_position(analysis *a, const kt_expr *e, const kt_expr *position) {
  const kt_expr *values[KT_MAX_RANK] = {0};
  values[a->axis] = position;
  return kt_rewrite(a->pool, kt_substitute(a->pool, e, KT_MAX_RANK, values), KT_LOAD, modulo_period,
                    a);
}

static bool repeats(analysis *a, kt_period period) {
  const kt_expr *here = kt_variable(a->pool, a->axis, period.begin, period.end - period.length - 1);
  const kt_expr *next = kt_offset(a->pool, here, period.length);
  for (int i = 0; i < a->workload->operand_count; i++) a->needed[i] = 0;
  for (int i = a->first; i < a->end; i++) {
    const kt_tensor *stage = &a->workload->tensors[i];
    if (at_position(a, stage->value, here) != at_position(a, stage->value, next) ||
        at_position(a, stage->guard, here) != at_position(a, stage->guard, next)) {
      return false;
    }
  }
  return true;
}

/* A multiple of whatever divides the axis, as a convolution's groups and phases do. */
static int64_t length_along(const analysis *a, int64_t extent) {
  kt_expr_list nodes = {0};
  for (int i = a->first; i < a->end; i++) {
    kt_collect(kt_pool_arena(a->pool), a->workload->tensors[i].value, KT_OP_COUNT, &nodes);
  }
  int64_t unit = 1;
  for (int i = 0; i < nodes.count && unit < extent; i++) {
    const kt_expr *e = nodes.items[i];
    if ((e->op != KT_DIV && e->op != KT_MOD) || !kt_uses(e->operands[0], a->axis)) continue;
    int64_t divisor = e->operands[1]->op == KT_CONSTANT ? e->operands[1]->number : 0;
    if (divisor > 0 && divisor < extent && unit % divisor) unit *= divisor;
  }
  return kt_lesser(unit, extent) * a->prime;
}

static void find_period(analysis *a) {
  const kt_workload *workload = a->workload;
  int64_t extent = workload->tensors[a->first].shape.dims[a->axis];
  kt_period period = {.end = extent, .length = length_along(a, extent)};
  for (;; period.begin += 1 + period.begin / 4, period.end = extent - period.begin) {
    if (period.begin > WIDEST_BORDER || period.end - period.begin < 3 * period.length / 2) return;
    if (repeats(a, period)) break;
  }
  for (int i = 0; i < workload->count; i++) {
    kt_period *axes = a->periods[i].axes;
    const kt_shape *shape = &workload->tensors[i].shape;
    if (i >= a->first && i < a->end) axes[a->axis] = period;
    for (int axis = 0; i < workload->operand_count && axis < shape->rank; axis++) {
      if (a->needed[i] >> axis & 1)
        axes[axis] = (kt_period){.begin = 0, .end = shape->dims[axis], .length = a->prime};
    }
  }
}

static kt_shape compact_shape(kt_shape shape, const kt_periods *periods) {
  for (int i = 0; i < shape.rank; i++) {
    const kt_period *period = &periods->axes[i];
    shape.dims[i] -= period->end - period->begin - period->length;
  }
  return shape;
}

static double cost_of(const kt_workload *workload, const kt_periods *periods) {
  double cost = 0;
  for (int at = workload->operand_count; at < workload->count; at++) {
    const kt_tensor *stage = &workload->tensors[at];
    kt_shape shape = compact_shape(stage->shape, &periods[at]);
    int64_t terms = stage->reducer ? kt_shape_elements(&stage->reduction) : 0;
    bool has_epilogue = stage->reducer && at + 1 < workload->count && !stage[1].reducer;
    cost += (double)kt_shape_elements(&shape) *
            (double)(terms + (has_epilogue ? 0 : TERMS_PER_ELEMENT));
  }
  return cost;
}

static bool divides_an_axis(const kt_workload *workload, int64_t prime) {
  for (int i = 0; i < workload->count; i++) {
    const kt_shape *shape = &workload->tensors[i].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      if (shape->dims[axis] > prime && shape->dims[axis] % prime == 0) return true;
    }
  }
  return false;
}

static const kt_expr *compact_load(kt_pool *pool, const kt_expr *load, void *context) {
  const analysis *a = context;
  if (load->number >= a->first) return load_at(a, load, a->own);
  const kt_expr *at[KT_MAX_RANK];
  for (int i = 0; i < load->count; i++) {
    const kt_period *period = &a->periods[load->number].axes[i];
    at[i] = load->operands[i];
    if (!period->length) continue;
    const kt_expr *within = kt_offset(pool, at[i], -period->begin);
    const kt_expr *repeated =
        kt_offset(pool, kt_remainder(pool, within, period->length), period->begin);
    const kt_expr *outside =
        kt_select(pool, kt_binary(pool, KT_LESS, within, kt_int(pool, 0)), at[i],
                  kt_offset(pool, at[i], period->begin + period->length - period->end));
    at[i] =
        kt_select(pool, kt_inside(pool, within, period->end - period->begin), repeated, outside);
  }
  return load_at(a, load, at);
}

static void compact_stage(analysis *a, const kt_periods *periods, kt_tensor *stage) {
  kt_pool *pool = a->pool;
  const kt_expr *own[KT_MAX_RANK], *real[KT_MAX_RANK] = {0};
  kt_axes_of(pool, &stage->shape, 0, own);
  for (int i = 0; i < stage->shape.rank; i++) {
    const kt_period *period = &periods->axes[i];
    int64_t kept = period->begin + period->length;
    real[i] = kt_select(pool, kt_inside(pool, own[i], kept), own[i],
                        kt_offset(pool, own[i], period->end - kept));
  }
  analysis within = *a;
  within.own = own;
  const kt_expr **parts[] = {&stage->value, &stage->guard};
  for (int i = 0; i < KT_COUNT(parts); i++) {
    *parts[i] = kt_rewrite(pool, kt_substitute(pool, *parts[i], KT_MAX_RANK, real), KT_LOAD,
                           compact_load, &within);
  }
}

/* Moves on to the stages after `end`. A workload that is no block is one member. */
static bool next_member(analysis *a) {
  const kt_workload *workload = a->workload;
  a->first = a->end, a->end = workload->count;
  for (int i = workload->member_count - 1; i >= 0; i--) {
    const kt_member *member = &workload->members[i];
    int output = member->tensors[member->workload->operand_count];
    if (output >= a->first) a->end = output + 1;
  }
  return a->first < a->end;
}

kt_compact_workload kt_compact(kt_arena *arena, const kt_workload *workload, double budget) {
  static const int primes[] = {509, 251, 127, 89, 61, 43, 37, 29, 23, 17, 13, 11, 7, 5};
  int count = workload->count;
  analysis best = {.pool = kt_pool_create(arena),
                   .workload = workload,
                   .periods = KT_NEW(arena, kt_periods, count),
                   .needed = KT_NEW(arena, unsigned, count)};
  for (int i = 0; i < KT_COUNT(primes) && cost_of(workload, best.periods) > budget; i++) {
    if (divides_an_axis(workload, primes[i])) continue;
    analysis a = best;
    a.prime = primes[i], a.periods = KT_NEW(arena, kt_periods, count);
    for (a.end = workload->operand_count; next_member(&a);) {
      for (a.axis = 0; a.axis < workload->tensors[a.first].shape.rank; a.axis++) find_period(&a);
    }
    if (cost_of(workload, a.periods) < cost_of(workload, best.periods)) best = a;
  }
  kt_compact_workload compact = {.workload = *workload, .periods = best.periods};
  if (!best.prime) return compact;
  kt_tensor *tensors = kt_duplicate(arena, workload->tensors, (size_t)count * sizeof *tensors);
  for (int i = 0; i < count; i++)
    tensors[i].shape = compact_shape(tensors[i].shape, &best.periods[i]);
  for (best.end = workload->operand_count; next_member(&best);) {
    for (int i = best.first; i < best.end; i++) compact_stage(&best, &best.periods[i], &tensors[i]);
  }
  compact.workload.tensors = tensors;
  return compact;
}
