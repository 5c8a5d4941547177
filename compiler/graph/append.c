/* Recognises present = select(i < n, past[.., i, ..], rest), where n is the extent of `past`. */
#include "compiler/graph/passes.h"

static bool grows_along(const kt_tensor *present, const kt_tensor *past, const kt_expr *load,
                        int axis) {
  for (int i = 0; i < present->shape.rank; i++) {
    const kt_expr *index = load->operands[i];
    bool is_axis = index->op == KT_VARIABLE && index->number == i;
    if (!is_axis && !(present->shape.dims[i] == 1 && kt_is(index, 0))) return false;
    if (i != axis && present->shape.dims[i] != past->shape.dims[i]) return false;
  }
  return present->extents[axis] && present->shape.dims[axis] >= past->shape.dims[axis];
}

static void append_in_place(kt_pool *pool, kt_tensor *present, kt_tensor *past, int past_position) {
  if (present->reducer || present->value->op != KT_SELECT) return;
  const kt_expr *test = present->value->operands[0], *load = present->value->operands[1];
  if (test->op != KT_LESS || test->operands[0]->op != KT_VARIABLE || load->op != KT_LOAD ||
      load->number != past_position)
    return;
  int axis = (int)test->operands[0]->number;
  if (test->operands[1] != past->extents[axis] || !grows_along(present, past, load, axis)) return;
  /* Whole vectors may be stored, as far as the most that is ever added. */
  const kt_expr *added = kt_sub(pool, present->extents[axis], past->extents[axis]);
  if (added->most + past->extents[axis]->most > present->shape.dims[axis]) return;
  present->value = present->value->operands[2];
  present->appended_at = past->extents[axis], present->appended_axis = axis;
  past->shape = present->shape;
}

void kt_append_in_place(kt_graph *graph) {
  for (int i = 1; i <= graph->state_count; i++) {
    int past = graph->inputs.items[graph->inputs.count - i].tensor;
    int present = graph->outputs.items[graph->outputs.count - i].tensor;
    append_in_place(graph->pool, &graph->tensors.items[present], &graph->tensors.items[past], past);
  }
}
