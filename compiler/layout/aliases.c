/* Recognises select(j<a, A[.., j, ..], select(j<b, B[.., j-a, ..], ...)), and A[i, l, j, k]. */
#include "compiler/layout/aliases.h"

size_t kt_tensor_alignment(kt_backend backend) {
  return backend == KT_CPU ? 64 : 256;
}

/* Whether `index` is the position along `axis`, less `start`, in a part of that `extent`. */
static bool is_position(const kt_expr *index, int axis, int64_t start, int64_t extent) {
  if (extent == 1 && kt_is(index, 0)) return true;
  if (start) {
    if (index->op != KT_SUM || index->count != 1) return false;
    if (index->factors[0] != 1 || index->number != -start) return false;
    index = index->operands[0];
  }
  return index->op == KT_VARIABLE && index->number == axis;
}

static bool is_whole_part(const kt_workload *workload, const kt_expr *load, int axis, int64_t start,
                          int64_t end) {
  if (load->op != KT_LOAD) return false;
  const kt_tensor *part = &workload->tensors[load->number], *whole = kt_workload_output(workload);
  kt_shape shape = whole->shape;
  shape.dims[axis] = end - start;
  if (part->dtype != whole->dtype || !kt_shape_equal(&part->shape, &shape)) return false;
  for (int i = 0; i < shape.rank; i++) {
    if (!is_position(load->operands[i], i, i == axis ? start : 0, shape.dims[i])) return false;
  }
  return true;
}

/* The axis that `e` first chooses along, or -1. */
static int chosen_axis(const kt_expr *e) {
  const kt_expr *test = e->op == KT_SELECT ? e->operands[0] : NULL;
  bool is_bound = test && test->op == KT_LESS && test->operands[0]->op == KT_VARIABLE &&
                  test->operands[1]->op == KT_CONSTANT;
  return is_bound ? (int)test->operands[0]->number : -1;
}

static bool joins_end_to_end(const kt_workload *workload, const kt_layout *layouts,
                             const kt_target *target, size_t *offsets) {
  const kt_tensor *whole = kt_workload_output(workload);
  const kt_expr *rest = whole->value;
  int axis = chosen_axis(rest), parts = workload->operand_count;
  kt_layout layout = layouts[parts];
  if (axis < 0 || !parts || kt_workload_anchor(workload) || layout == KT_CHANNELS_LAST)
    return false;
  if (layout != KT_PLAIN && axis != 1) return false;
  for (int i = 0; i < axis; i++) {
    if (whole->shape.dims[i] != 1) return false;
  }
  size_t offset = 0;
  int64_t start = 0;
  uint64_t seen = 0;
  for (int i = 0; i < parts; i++) {
    bool is_last = i == parts - 1;
    if (!is_last && chosen_axis(rest) != axis) return false;
    const kt_expr *load = is_last ? rest : rest->operands[1];
    int64_t end = is_last ? whole->shape.dims[axis] : rest->operands[0]->operands[1]->number;
    if (!is_whole_part(workload, load, axis, start, end) || seen >> load->number & 1) return false;
    const kt_tensor *part = &workload->tensors[load->number];
    bool has_whole_blocks = layout == KT_PLAIN || end % layout == 0;
    if (!has_whole_blocks || layouts[load->number] != kt_legalize_layout(layout, &part->shape) ||
        offset % kt_tensor_alignment(target->device.backend)) {
      return false;
    }
    seen |= (uint64_t)1 << load->number;
    offsets[load->number] = offset;
    offset += kt_tensor_bytes(part->dtype, &part->shape), start = end;
    if (!is_last) rest = rest->operands[2];
  }
  return true;
}

/* Lists the axes longer than 1, from the outermost in memory, and returns their number. */
static int order_axes(const kt_shape *shape, kt_layout layout, int *axes) {
  int count = 0;
  for (int i = 0; i < shape->rank; i++) {
    int axis = layout == KT_PLAIN || i == 0 ? i : i + 1 < shape->rank ? i + 1 : 1;
    if (shape->dims[axis] != 1) axes[count++] = axis;
  }
  return count;
}

/* Whether the workload is a transposition that the layouts undo. */
static bool keeps_order(const kt_workload *workload, const kt_layout *layouts) {
  const kt_tensor *from = workload->tensors, *to = kt_workload_output(workload);
  if (workload->operand_count != 1 || kt_workload_anchor(workload)) return false;
  if (to->value->op != KT_LOAD || to->value->number != 0 || from->dtype != to->dtype) return false;
  if (layouts[0] > KT_CHANNELS_LAST || layouts[1] > KT_CHANNELS_LAST) return false;
  int reading[KT_MAX_RANK], writing[KT_MAX_RANK],
      count = order_axes(&from->shape, layouts[0], reading);
  if (order_axes(&to->shape, layouts[1], writing) != count) return false;
  for (int i = 0; i < count; i++) {
    int64_t extent = from->shape.dims[reading[i]];
    if (extent != to->shape.dims[writing[i]]) return false;
    if (!is_position(to->value->operands[reading[i]], writing[i], 0, extent)) return false;
  }
  for (int axis = 0; axis < from->shape.rank; axis++) {
    if (from->shape.dims[axis] == 1 && !kt_is(to->value->operands[axis], 0)) return false;
  }
  return true;
}

bool kt_can_be_in_place(const kt_workload *workload, const kt_layout *layouts,
                        const kt_target *target, size_t *offsets) {
  offsets[0] = 0;
  return keeps_order(workload, layouts) || joins_end_to_end(workload, layouts, target, offsets);
}

/* Whether the call's operands are distinct tensors whose memory is still free to move. */
static bool can_alias(const kt_program *program, const kt_call *call, const bool *is_fixed) {
  for (int i = 0; i < program->workloads.items[call->workload].workload->operand_count; i++) {
    int owner = program->owners[call->tensors[i]];
    if (is_fixed[owner] || program->graph->tensors.items[owner].role != KT_STAGE) return false;
    for (int j = 0; j < i; j++) {
      if (program->owners[call->tensors[j]] == owner) return false;
    }
  }
  return true;
}

/* From the last call back, so that a whole has found its own base before its parts do. */
const kt_alias *kt_find_aliases(kt_arena *arena, const kt_program *program,
                                const kt_layout *layouts, const kt_target *target,
                                bool *is_in_place) {
  const kt_graph *graph = program->graph;
  kt_alias *aliases = KT_NEW(arena, kt_alias, graph->tensors.count);
  bool *is_fixed = KT_NEW(arena, bool, graph->tensors.count);
  for (int i = 0; i < graph->tensors.count; i++) aliases[i].base = i;
  kt_port_list stored = kt_stored_ports(arena, graph);
  for (int i = 0; i < stored.count; i++) is_fixed[stored.items[i]->tensor] = true;
  for (int index = program->calls.count - 1; index >= 0; index--) {
    const kt_call *call = &program->calls.items[index];
    const kt_workload *workload = program->workloads.items[call->workload].workload;
    if (workload->member_count) continue;
    kt_layout own[KT_MOST_OPERANDS + 1];
    size_t offsets[KT_MOST_OPERANDS];
    for (int i = 0; i <= workload->operand_count; i++) own[i] = layouts[call->tensors[i]];
    is_in_place[index] =
        kt_can_be_in_place(workload, own, target, offsets) && can_alias(program, call, is_fixed);
    kt_alias whole = aliases[program->owners[call->tensors[workload->operand_count]]];
    for (int i = 0; is_in_place[index] && i < workload->operand_count; i++) {
      int owner = program->owners[call->tensors[i]];
      aliases[owner] = (kt_alias){.base = whole.base, .offset = whole.offset + offsets[i]};
      is_fixed[owner] = true;
    }
  }
  return aliases;
}
