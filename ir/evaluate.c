/* An interpreter that takes a run of output elements through each node at once, and computes a
 * node again only when an axis that it uses has moved. A sum of products of two loads at affine
 * indices, which is nearly all the work in a network, has a direct loop. */
#include "ir/evaluate.h"

#include <inttypes.h>
#include <math.h>

#include "base/map.h"
#include "ir/rewrite.h"

enum { RUN = 256 };

typedef union value {
  double real;
  int64_t integer;
} value;

typedef struct step {
  const kt_expr *e;
  struct step **operands;
  unsigned axes;  /* bit n: it uses the variable named n */
  unsigned moved; /* the axes that have moved since `values` was computed */
  bool is_single; /* it rounds to float32, as a kernel does */
  value *values;
} step;

typedef struct machine {
  kt_arena *arena;
  const kt_tensor *tensors, *stage;
  kt_map steps_by_node;
  KT_LIST(step *) steps;
  int capacity, count; /* of the run */
  int64_t *points[KT_MAX_RANK];
  int64_t reduction_point[KT_MAX_RANK];
  const kt_expr *failed_check;
  int64_t failed_index;
  bool is_double;
} machine;

static const unsigned new_run = (1U << KT_FIRST_REDUCTION) - 1, any_step = 1U << KT_AXIS_NAMES;

/* Next to a half, the last bit of a float decides which integer it is quantised to. */
static void keep_single(step *s) {
  if (s->is_single || s->e->type != KT_FLOAT32) return;
  s->is_single = true;
  for (int i = 0; i < s->e->count; i++) keep_single(s->operands[i]);
}

static step *step_for(machine *m, const kt_expr *e) {
  step *known = kt_map_get(&m->steps_by_node, &e, sizeof(const kt_expr *));
  if (known) return known;
  step *made = KT_NEW(m->arena, step, 1);
  *made = (step){.e = e,
                 .operands = KT_NEW(m->arena, step *, e->count),
                 .axes = any_step,
                 .moved = ~0U,
                 .values = KT_NEW(m->arena, value, m->capacity)};
  if (e->op == KT_VARIABLE) made->axes |= 1U << e->number;
  for (int i = 0; i < e->count; i++) {
    made->operands[i] = step_for(m, e->operands[i]);
    made->axes |= made->operands[i]->axes;
  }
  if (e->op == KT_ROUND16) keep_single(made->operands[0]);
  kt_map_put(&m->steps_by_node, &e, sizeof(const kt_expr *), made);
  KT_PUSH(m->arena, m->steps, made);
  return made;
}

static value element(const kt_tensor *source, const kt_dtype_traits *traits, int64_t at) {
  if (traits->to_double) return (value){.real = traits->to_double(source->data, at)};
  return (value){.integer = kt_integer_element(source->dtype, source->data, at)};
}

static void load(const machine *m, step *s) {
  const kt_tensor *source = &m->tensors[s->e->number];
  const kt_dtype_traits *traits = kt_traits_of(source->dtype);
  for (int p = 0; p < m->count; p++) {
    int64_t at = 0;
    bool inside = true;
    for (int i = 0; i < s->e->count && inside; i++) {
      int64_t index = s->operands[i]->values[p].integer;
      inside = index >= 0 && index < source->shape.dims[i];
      if (inside) at = at * source->shape.dims[i] + index;
    }
    s->values[p] = inside ? element(source, traits, at) : (value){.integer = 0};
  }
}

static void add_terms(const machine *m, step *s) {
  for (int p = 0; p < m->count; p++) s->values[p].integer = s->e->number;
  for (int i = 0; i < s->e->count; i++) {
    uint64_t factor = (uint64_t)s->e->factors[i];
    const value *term = s->operands[i]->values;
    for (int p = 0; p < m->count; p++) {
      s->values[p].integer =
          (int64_t)((uint64_t)s->values[p].integer + factor * (uint64_t)term[p].integer);
    }
  }
}

static double as_computed(const machine *m, double real) {
  return m->is_double ? real : (float)real;
}

static void apply(machine *m, step *s) {
  const kt_expr *e = s->e;
  const value *a = s->operands[0]->values, *b = s->operands[e->count - 1]->values;
  value *out = s->values;
  bool on_reals = e->operands[0]->type == KT_FLOAT32;
  /* A function with steps must see the float32 that the model computes, not a finer value. */
  bool has_steps = e->op == KT_FLOOR || e->op == KT_ROUND || e->op == KT_FMOD;
  for (int p = 0; p < m->count; p++) {
    if (e->op == KT_SELECT) {
      out[p] = a[p].integer ? s->operands[1]->values[p] : b[p];
    } else if (e->op == KT_TO_FLOAT) {
      out[p].real = m->is_double ? (double)a[p].integer : (float)a[p].integer;
    } else if (!on_reals) {
      out[p].integer = kt_apply_integer(e->op, a[p].integer, b[p].integer);
    } else if (e->type == KT_FLOAT32) {
      out[p].real = has_steps
                        ? kt_apply_real(e->op, as_computed(m, a[p].real), as_computed(m, b[p].real))
                        : kt_apply_real(e->op, a[p].real, b[p].real);
      if (s->is_single) out[p].real = (float)out[p].real;
    } else if (e->op == KT_ROUND16) {
      out[p].integer = kt_round16(a[p].real);
    } else if (e->op == KT_TO_INT) {
      out[p].integer = kt_real_to_integer(as_computed(m, a[p].real));
    } else {
      out[p].integer =
          kt_compare_reals(e->op, as_computed(m, a[p].real), as_computed(m, b[p].real));
    }
    if (e->op == KT_CHECKED && (a[p].integer < 0 || a[p].integer >= b[p].integer)) {
      m->failed_check = e, m->failed_index = a[p].integer;
    }
  }
}

static const value *compute(machine *m, step *s) {
  if (!(s->moved & s->axes)) return s->values;
  s->moved = 0;
  const kt_expr *e = s->e;
  for (int i = 0; i < e->count; i++) compute(m, s->operands[i]);
  if (e->op == KT_CONSTANT) {
    value literal =
        e->type == KT_FLOAT32 ? (value){.real = e->real} : (value){.integer = e->number};
    for (int p = 0; p < m->count; p++) s->values[p] = literal;
  } else if (e->op == KT_VARIABLE) {
    int64_t axis = e->number - KT_FIRST_REDUCTION;
    for (int p = 0; p < m->count; p++) {
      s->values[p].integer = axis < 0 ? m->points[e->number][p] : m->reduction_point[axis];
    }
  } else if (e->op == KT_LOAD) {
    load(m, s);
  } else if (e->op == KT_SUM) {
    add_terms(m, s);
  } else {
    apply(m, s);
  }
  return s->values;
}

static void mark_moved(machine *m, unsigned axes) {
  for (int i = 0; i < m->steps.count; i++) m->steps.items[i]->moved |= axes;
}

/* Moves to the next point of the reduction with axis `held` left at 0; false after the last. */
static bool advance(machine *m, int held) {
  for (int axis = m->stage->reduction.rank - 1; axis >= 0; axis--) {
    if (axis == held) continue;
    mark_moved(m, 1U << (KT_FIRST_REDUCTION + axis));
    if (++m->reduction_point[axis] < m->stage->reduction.dims[axis]) return true;
    m->reduction_point[axis] = 0;
  }
  return false;
}

/* The longest reduction axis along which both factors of the term just step through memory. */
typedef struct dot_product {
  int axis; /* -1: there is none */
  int64_t strides[2];
} dot_product;

static bool steps_along(const machine *m, const kt_expr *load_node, int name, int64_t *stride) {
  if (load_node->op != KT_LOAD) return false;
  kt_dtype dtype = m->tensors[load_node->number].dtype;
  if (dtype != KT_FLOAT32 && !kt_is_narrow(dtype)) return false;
  const kt_shape *shape = &m->tensors[load_node->number].shape;
  *stride = 0;
  for (int i = 0; i < load_node->count; i++) {
    const kt_expr *index = load_node->operands[i];
    int64_t factor;
    if (!kt_stride_of(index, name, &factor)) return false;
    if (factor && (index->least < 0 || index->most >= shape->dims[i])) return false;
    *stride = *stride * shape->dims[i] + factor;
  }
  return true;
}

static dot_product find_dot_product(const machine *m) {
  const kt_tensor *stage = m->stage;
  dot_product best = {.axis = -1};
  if (stage->reducer != KT_REDUCE_SUM) return best;
  for (int axis = 0; stage->value->op == KT_MUL && axis < stage->reduction.rank; axis++) {
    dot_product found = {.axis = axis};
    int name = KT_FIRST_REDUCTION + axis;
    if (!kt_uses(stage->guard, name) &&
        steps_along(m, stage->value->operands[0], name, &found.strides[0]) &&
        steps_along(m, stage->value->operands[1], name, &found.strides[1]) &&
        stage->reduction.dims[axis] > (best.axis < 0 ? 1 : stage->reduction.dims[best.axis])) {
      best = found;
    }
  }
  return best;
}

/* Where the load reads for element `p` of the run, or NULL outside its tensor. */
static const void *address_of(const machine *m, const step *load_step, int p) {
  const kt_tensor *source = &m->tensors[load_step->e->number];
  int64_t at = 0;
  for (int i = 0; i < load_step->e->count; i++) {
    int64_t index = load_step->operands[i]->values[p].integer;
    if (index < 0 || index >= source->shape.dims[i]) return NULL;
    at = at * source->shape.dims[i] + index;
  }
  return (const char *)source->data + (size_t)at * kt_dtype_size(source->dtype);
}

/* A double holds a sum of this many products of 16-bit integers exactly. */
enum { NARROW_RUN = 256 };

static void widen(kt_dtype dtype, const void *first, int64_t stride, int64_t count, double *to) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  for (int64_t k = 0; k < count && dtype == KT_UINT8; k++)
    to[k] = ((const uint8_t *)first)[k * stride];
  for (int64_t k = 0; k < count && dtype == KT_INT8; k++)
    to[k] = ((const int8_t *)first)[k * stride];
  for (int64_t k = 0; k < count && traits->bits > 8; k++)
    to[k] = kt_element_as_double(dtype, first, k * stride);
}

static void add_narrow_dot_products(machine *m, step *term, const dot_product *dot,
                                    const value *wanted, value *totals) {
  int64_t extent = m->stage->reduction.dims[dot->axis];
  double factors[2][NARROW_RUN];
  for (int64_t done = 0; done < extent; done += NARROW_RUN) {
    int64_t count = kt_lesser(NARROW_RUN, extent - done);
    const char *held[2] = {0};
    for (int p = 0; p < m->count; p++) {
      bool counts = !wanted || wanted[p].integer;
      for (int side = 0; side < 2 && counts; side++) {
        kt_dtype dtype = m->tensors[term->operands[side]->e->number].dtype;
        const char *first = address_of(m, term->operands[side], p);
        counts = first;
        if (!first || first == held[side]) continue;
        held[side] = first;
        widen(dtype, first + done * dot->strides[side] * (int64_t)kt_dtype_size(dtype),
              dot->strides[side], count, factors[side]);
      }
      double sum = 0;
      for (int64_t k = 0; k < (counts ? count : 0); k++) sum += factors[0][k] * factors[1][k];
      if (term->e->type == KT_FLOAT32) {
        totals[p].real += sum;
      } else {
        totals[p].integer += (int64_t)sum;
      }
    }
  }
}

static void add_dot_products(machine *m, step *term, const dot_product *dot, const value *wanted,
                             value *totals) {
  const float *a[RUN], *b[RUN];
  double sums[RUN];
  int owners[RUN], live = 0;
  bool is_narrow = false;
  for (int side = 0; side < 2; side++) {
    const step *factor = term->operands[side];
    for (int i = 0; i < factor->e->count; i++) compute(m, factor->operands[i]);
    is_narrow |= kt_is_narrow(m->tensors[factor->e->number].dtype);
  }
  if (is_narrow) {
    add_narrow_dot_products(m, term, dot, wanted, totals);
    return;
  }
  for (int p = 0; p < m->count; p++) {
    a[live] = address_of(m, term->operands[0], p);
    b[live] = address_of(m, term->operands[1], p);
    sums[live] = 0, owners[live] = p;
    live += a[live] && b[live] && (!wanted || wanted[p].integer);
  }
  int64_t extent = m->stage->reduction.dims[dot->axis], sa = dot->strides[0], sb = dot->strides[1];
  int64_t k = 0;
  for (; k + 4 <= extent; k += 4) {
    for (int i = 0; i < live; i++) {
      const float *x = a[i] + k * sa, *y = b[i] + k * sb;
      sums[i] += ((double)x[0] * y[0] + (double)x[sa] * y[sb]) +
                 ((double)x[2 * sa] * y[2 * sb] + (double)x[3 * sa] * y[3 * sb]);
    }
  }
  for (; k < extent; k++) {
    for (int i = 0; i < live; i++) sums[i] += (double)a[i][k * sa] * b[i][k * sb];
  }
  for (int i = 0; i < live; i++) totals[owners[i]].real += sums[i];
}

static void fold_terms(machine *m, step *term, const value *wanted, value *totals) {
  kt_op op = kt_reducer_op(m->stage->reducer);
  const value *terms = compute(m, term);
  for (int p = 0; p < m->count; p++) {
    if (wanted && !wanted[p].integer) continue;
    if (term->e->type == KT_FLOAT32) {
      totals[p].real = kt_apply_real(op, totals[p].real, terms[p].real);
    } else {
      totals[p].integer = kt_apply_integer(op, totals[p].integer, terms[p].integer);
    }
  }
}

static void reduce(machine *m, step *term, step *guard, step *identity, value *totals) {
  dot_product dot = find_dot_product(m);
  const value *start = compute(m, identity);
  for (int p = 0; p < m->count; p++) totals[p] = start[p];
  if (kt_shape_elements(&m->stage->reduction) == 0) return;
  do {
    const value *wanted = guard ? compute(m, guard) : NULL;
    if (dot.axis >= 0) {
      add_dot_products(m, term, &dot, wanted, totals);
    } else {
      fold_terms(m, term, wanted, totals);
    }
  } while (advance(m, dot.axis));
}

static void start_run(machine *m, int64_t first, int count) {
  const kt_shape *shape = &m->stage->shape;
  m->count = count;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    m->points[axis][0] = first % shape->dims[axis];
    first /= shape->dims[axis];
  }
  for (int p = 1; p < count; p++) {
    bool carry = true;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
      int64_t next = m->points[axis][p - 1] + carry;
      carry = next == shape->dims[axis];
      m->points[axis][p] = carry ? 0 : next;
    }
  }
  mark_moved(m, new_run);
}

static void store(kt_dtype dtype, const value *values, int count, void *result, int64_t first) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  for (int p = 0; p < count; p++) {
    if (traits->from_double) {
      traits->from_double(result, first + p, values[p].real);
    } else {
      kt_set_integer_element(dtype, result, first + p, values[p].integer);
    }
  }
}

kt_status kt_evaluate(kt_arena *arena, const kt_tensor *tensors, int index, int64_t begin,
                      int64_t end, void *result) {
  const kt_tensor *stage = &tensors[index];
  machine m = {.arena = arena,
               .tensors = tensors,
               .stage = stage,
               .is_double = kt_is_double(arena, tensors, stage),
               .steps_by_node = {.arena = arena},
               .capacity = (int)kt_lesser(RUN, end - begin)};
  for (int axis = 0; axis < stage->shape.rank; axis++) {
    m.points[axis] = KT_NEW(arena, int64_t, m.capacity);
  }
  step *term = step_for(&m, stage->value), *identity = NULL;
  step *guard = stage->guard ? step_for(&m, stage->guard) : NULL;
  if (stage->reducer) {
    identity =
        step_for(&m, kt_reducer_identity(kt_pool_create(arena), stage->reducer, stage->dtype));
  }
  for (int64_t first = begin; first < end && !m.failed_check; first += RUN) {
    value totals[RUN];
    start_run(&m, first, (int)kt_lesser(RUN, end - first));
    if (identity) reduce(&m, term, guard, identity, totals);
    store(stage->dtype, identity ? totals : compute(&m, term), m.count, result, first);
  }
  if (!m.failed_check) return NULL;
  return kt_fail(KT_INVALID, "the index %" PRId64 " is out of range for an axis of %" PRId64,
                 m.failed_index, m.failed_check->operands[1]->number);
}
