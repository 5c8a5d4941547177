/* Recognising views, and running one backwards. */
#include "compiler/graph/views.h"

static bool is_plain_load(const kt_graph *graph, const kt_expr *e, kt_dtype dtype) {
  if (e->op != KT_LOAD || graph->tensors.items[e->number].dtype != dtype) return false;
  for (int i = 0; i < e->count; i++) {
    if (e->operands[i]->flags & (KT_READS | KT_MAY_FAIL)) return false;
  }
  return true;
}

static bool is_element_wise(const kt_tensor *tensor) {
  return tensor->role == KT_STAGE && !tensor->reducer;
}

bool kt_is_view(const kt_graph *graph, const kt_tensor *stage) {
  return is_element_wise(stage) && is_plain_load(graph, stage->value, stage->dtype);
}

bool kt_is_widened_view(const kt_graph *graph, const kt_tensor *stage) {
  if (!is_element_wise(stage) || stage->value->op != KT_LOAD) return false;
  kt_dtype source = graph->tensors.items[stage->value->number].dtype;
  return kt_is_narrow(source) && !kt_is_narrow(stage->dtype) &&
         is_plain_load(graph, stage->value, source);
}

bool kt_is_dequantization(const kt_graph *graph, const kt_tensor *stage) {
  const kt_expr *e = stage->value;
  if (!is_element_wise(stage) || e->op != KT_MUL || e->operands[0]->op != KT_TO_FLOAT ||
      e->operands[1]->op != KT_LOAD) {
    return false;
  }
  const kt_expr *steps = e->operands[0]->operands[0];
  bool is_sum = steps->op == KT_SUM;
  for (int i = 0; i < (is_sum ? steps->count : 1); i++) {
    const kt_expr *term = is_sum ? steps->operands[i] : steps;
    if (!is_plain_load(graph, term, KT_UINT8) && !is_plain_load(graph, term, KT_INT8)) return false;
  }
  return true;
}

static bool is_positional_choice(const kt_expr *e) {
  return e->op == KT_SELECT && !(e->operands[0]->flags & (KT_READS | KT_MAY_FAIL));
}

bool kt_is_padded_view(const kt_graph *graph, const kt_tensor *stage) {
  const kt_expr *e = stage->value;
  return is_element_wise(stage) && is_positional_choice(e) && e->operands[2]->op == KT_CONSTANT &&
         is_plain_load(graph, e->operands[1], stage->dtype);
}

static bool only_moves_data(const kt_graph *graph, const kt_expr *e, kt_dtype dtype) {
  if (!is_positional_choice(e)) return e->op == KT_CONSTANT || is_plain_load(graph, e, dtype);
  return only_moves_data(graph, e->operands[1], dtype) &&
         only_moves_data(graph, e->operands[2], dtype);
}

bool kt_is_data_movement(const kt_graph *graph, const kt_tensor *stage) {
  return is_element_wise(stage) && only_moves_data(graph, stage->value, stage->dtype);
}

bool kt_stays_inside(const kt_graph *graph, const kt_expr *load) {
  const kt_shape *shape = &graph->tensors.items[load->number].shape;
  for (int i = 0; i < load->count; i++) {
    if (load->operands[i]->least < 0 || load->operands[i]->most >= shape->dims[i]) return false;
  }
  return true;
}

/* Reshapes and transposes cut the axes into digits, axis / unit % extent, and put those together
 * in another order. */
typedef struct digit {
  int axis;
  int64_t unit, extent;
} digit;

static bool read_digit(const kt_expr *e, digit *found) {
  *found = (digit){.unit = 1, .extent = e->most + 1};
  if (e->op == KT_MOD && e->operands[1]->op == KT_CONSTANT) e = e->operands[0];
  if (e->op == KT_DIV && e->operands[1]->op == KT_CONSTANT) {
    found->unit = e->operands[1]->number;
    e = e->operands[0];
  }
  found->axis = (int)e->number;
  return e->op == KT_VARIABLE && found->unit > 0;
}

static bool read_digits(const kt_expr *position, digit *digits) {
  for (int i = 0; i < position->count; i++) {
    if (!read_digit(position->operands[i], &digits[i]) || position->factors[i] <= 0) return false;
  }
  return true;
}

/* Whether the digits, one after another, count through the whole of the source. */
static bool fill_source(const kt_expr *position, const digit *digits, int64_t elements) {
  int64_t stride = 1;
  for (int placed = 0; placed < position->count; placed++) {
    int next = 0;
    while (next < position->count && position->factors[next] != stride) next++;
    if (next == position->count || stride > elements / digits[next].extent) return false;
    stride *= digits[next].extent;
  }
  return stride == elements;
}

static void invert_digits(kt_pool *pool, const kt_tensor *view, const kt_shape *source,
                          const kt_expr *const *source_axes, const kt_expr **inverse) {
  enum { MOST_DIGITS = 32 };
  const kt_expr *position = kt_flatten(pool, source->rank, source->dims, view->value->operands);
  const kt_expr *own = kt_flatten(pool, source->rank, source->dims, source_axes);
  kt_expr sum = {.op = KT_SUM, .count = 1, .operands = &position, .factors = &(int64_t){1}};
  if (position->op == KT_SUM) sum = *position;
  digit digits[MOST_DIGITS] = {0};
  if (sum.number != 0 || sum.count > MOST_DIGITS || !read_digits(&sum, digits) ||
      !fill_source(&sum, digits, kt_shape_elements(source))) {
    return;
  }
  for (int axis = 0; axis < view->shape.rank; axis++) {
    const kt_expr *index = kt_int(pool, 0);
    int64_t unit = 1;
    for (int i = 0; i < sum.count; i++) {
      if (digits[i].axis != axis || digits[i].unit != unit) continue;
      const kt_expr *part =
          kt_remainder(pool, kt_quotient(pool, own, sum.factors[i]), digits[i].extent);
      index = kt_step(pool, part, unit, index);
      unit *= digits[i].extent;
      i = -1;
    }
    if (unit == view->shape.dims[axis]) inverse[axis] = index;
  }
}

void kt_invert_view(kt_graph *graph, const kt_tensor *view, const kt_expr **inverse) {
  const kt_expr *load = view->value, *source_axes[KT_MAX_RANK];
  const kt_shape *source = &graph->tensors.items[load->number].shape;
  kt_axes_of(graph->pool, source, 0, source_axes);
  for (int axis = 0; axis < view->shape.rank; axis++) inverse[axis] = NULL;
  invert_digits(graph->pool, view, source, source_axes, inverse);
  for (int i = 0; i < load->count; i++) {
    const kt_expr *index = load->operands[i];
    if (index->op == KT_VARIABLE && index->most + 1 == source->dims[i]) {
      inverse[index->number] = source_axes[i];
    }
  }
}
