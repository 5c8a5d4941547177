/* Bounds inference, from the output back. A tensor that does not depend on the band stays whole. */
#include "schedules/cpu/blocks/slicing.h"

/* What a member reads of a tensor when its own axis is at x: from stride * x + least to + most. */
typedef struct reach {
  int axis; /* -1: it does not depend on x */
  int64_t stride, least, most;
} reach;

/* False unless all the loads of `tensor` move along one of its axes, forwards and evenly. */
static bool find_reach(kt_pool *pool, const kt_workload *member, int tensor, int own_axis,
                       reach *found) {
  kt_expr_list loads = {0};
  for (int at = member->operand_count; at < member->count; at++) {
    kt_collect(kt_pool_arena(pool), member->tensors[at].value, KT_LOAD, &loads);
    kt_collect(kt_pool_arena(pool), member->tensors[at].guard, KT_LOAD, &loads);
  }
  const kt_expr *origin[KT_MAX_RANK] = {0};
  origin[own_axis] = kt_int(pool, 0);
  *found = (reach){.axis = -1};
  for (int i = 0, seen = 0; i < loads.count; i++) {
    const kt_expr *load = loads.items[i];
    if (load->number != tensor) continue;
    reach own = {.axis = -1};
    for (int axis = 0; axis < load->count; axis++) {
      if (!kt_uses(load->operands[axis], own_axis)) continue;
      if (own.axis >= 0 || !kt_stride_of(load->operands[axis], own_axis, &own.stride)) return false;
      const kt_expr *rest = kt_substitute(pool, load->operands[axis], KT_MAX_RANK, origin);
      if (own.stride < 1 || own.stride > INT32_MAX || rest->least < INT32_MIN ||
          rest->most > INT32_MAX)
        return false;
      own.axis = axis, own.least = rest->least, own.most = rest->most;
    }
    if (!seen++) *found = own;
    if (own.axis != found->axis || own.stride != found->stride) return false;
    found->least = kt_lesser(found->least, own.least),
    found->most = kt_greater(found->most, own.most);
  }
  return true;
}

/* Bands that divide the axis are numbered, which tells the members that they are aligned. */
static int64_t step_of(const kt_slicing *slicing, int window) {
  const kt_window *band = slicing->windows;
  return window == 0 && band->whole % band->extent == 0 ? band->extent : 1;
}

static int window_for(kt_slicing *slicing, const kt_window *wanted) {
  const kt_window *parent = &slicing->windows[wanted->parent];
  if (wanted->stride == 1 && !wanted->offset && wanted->extent == parent->extent &&
      wanted->whole == parent->whole)
    return wanted->parent;
  for (int i = 1; i < slicing->window_count; i++) {
    const kt_window *w = &slicing->windows[i];
    if (w->parent == wanted->parent && w->stride == wanted->stride && w->offset == wanted->offset &&
        w->extent == wanted->extent && w->whole == wanted->whole)
      return i;
  }
  if (slicing->window_count == KT_MOST_MEMBERS) return -1;
  slicing->windows[slicing->window_count] = *wanted;
  return slicing->window_count++;
}

static bool slice_operand(kt_pool *pool, const kt_workload *member, int operand, bool is_apart,
                          kt_slicing *slicing, kt_slice *slices) {
  const kt_slice *output = &slices[member->operand_count];
  const kt_tensor *tensor = &member->tensors[operand];
  bool is_packed = tensor->role == KT_WEIGHT && kt_workload_anchor(member) &&
                   kt_stage_reads(kt_pool_arena(pool), kt_workload_anchor(member), operand);
  reach r;
  if (!output->extent) return true;
  if (!find_reach(pool, member, operand, output->axis, &r)) return !is_apart && !is_packed;
  if (r.axis < 0) return true;
  if (is_packed && (output->parameter || slicing->windows->whole % output->extent)) return false;
  slicing->slices_weights |= is_packed;
  kt_window window = {.parent = output->parameter,
                      .stride = r.stride,
                      .offset = r.least,
                      .extent = (output->extent - 1) * r.stride + r.most - r.least + 1,
                      .whole = tensor->shape.dims[r.axis]};
  if (window.extent >= window.whole) return true;
  int number = is_apart ? window_for(slicing, &window) : 0;
  slices[operand] = (kt_slice){.axis = r.axis,
                               .extent = window.extent,
                               .parameter = number,
                               .step = step_of(slicing, number),
                               .is_apart = is_apart};
  return number >= 0;
}

static bool is_same(const kt_slice *a, const kt_slice *b) {
  return a->extent == b->extent && a->axis == b->axis && a->parameter == b->parameter;
}

bool kt_slice_block(kt_arena *arena, const kt_workload *block, int axis, int64_t size,
                    kt_slicing *slicing) {
  kt_pool *pool = kt_pool_create(arena);
  int64_t whole = kt_workload_output(block)->shape.dims[axis];
  *slicing = (kt_slicing){.bands = kt_ceil_quotient(whole, size),
                          .window_count = 1,
                          .windows = {{.extent = size, .whole = whole}}};
  const kt_slice *wanted[KT_MOST_TENSORS] = {0};
  kt_slice band = {.axis = axis, .extent = size < whole ? size : 0, .step = step_of(slicing, 0)};
  wanted[block->count - 1] = &band;
  for (int i = block->member_count - 1; i >= 0; i--) {
    const kt_member *member = &block->members[i];
    int operands = member->workload->operand_count;
    kt_slice *slices = slicing->slices[i] = KT_NEW(arena, kt_slice, operands + 1);
    slices[operands] = *wanted[member->tensors[operands]];
    for (int j = 0; j < operands; j++) {
      const kt_slice **known = &wanted[member->tensors[j]];
      bool is_apart = member->tensors[j] >= block->operand_count;
      if (!slice_operand(pool, member->workload, j, is_apart, slicing, slices)) return false;
      if (is_apart && *known && !is_same(*known, &slices[j])) return false;
      *known = &slices[j];
    }
  }
  return true;
}

const kt_expr *kt_window_parameter(kt_pool *pool, const kt_slicing *slicing, int window,
                                   const kt_expr *band) {
  const kt_window *w = &slicing->windows[window];
  if (window == 0 && step_of(slicing, 0) == w->extent) return band;
  const kt_expr *start = kt_scale(pool, band, w->extent);
  if (window > 0) {
    const kt_expr *parent = kt_window_parameter(pool, slicing, w->parent, band);
    start = kt_step(pool, parent, step_of(slicing, w->parent) * w->stride, kt_int(pool, w->offset));
  }
  return kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, start, kt_int(pool, 0)),
                   kt_int(pool, w->whole - w->extent));
}
