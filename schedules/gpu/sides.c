/* Sorting the axes and the guard of a product by side. */
#include "schedules/gpu/sides.h"

static bool uses_run(const kt_expr *e, const kt_axis_group *run) {
  for (int i = 0; i < run->count; i++) {
    if (kt_uses(e, run->axes[i])) return true;
  }
  return false;
}

/* Whether the guard leaves out some of the filter's taps along `axis`, as it does in the phases of
 * a transposed convolution. Such an axis joins the batch, so that both factors count as 0 there:
 * the filter's 0 alone would turn an infinite input into a NaN. */
static bool has_absent_taps(const kt_nest *nest, int axis) {
  return kt_uses(nest->guard, axis) && !kt_uses(nest->term->operands[0], axis);
}

static bool is_batch(const kt_nest *nest, int axis) {
  const kt_expr *const *factors = nest->term->operands;
  return kt_uses(factors[0], axis) == kt_uses(factors[1], axis) || has_absent_taps(nest, axis);
}

static void sort_axes(kt_gpu_contraction *c) {
  const kt_nest *nest = c->nest;
  const kt_expr *const *factors = nest->term->operands;
  int last = nest->spatial_count - 1;
  while (last > 0 && is_batch(nest, last)) last--;
  bool swaps = kt_uses(factors[0], last);
  c->sides[KT_ROWS] = (kt_gpu_side){.run = kt_no_axes, .factor = factors[swaps]};
  c->sides[KT_COLUMNS] = (kt_gpu_side){.run = kt_no_axes, .factor = factors[!swaps]};
  for (int axis = 0; axis < nest->spatial_count; axis++) {
    bool in_columns = kt_uses(c->sides[KT_COLUMNS].factor, axis);
    kt_extend_group(is_batch(nest, axis) ? &c->batch : &c->sides[in_columns].run, nest, axis);
  }
}

/* False if a condition ties rows to columns. */
static bool share_guard(kt_arena *arena, kt_gpu_contraction *c) {
  kt_expr_list conditions = {0};
  kt_collect_conjuncts(arena, c->nest->guard, &conditions);
  for (int i = 0; i < conditions.count; i++) {
    bool is_taken = false;
    for (int side = 0; side < 2; side++) {
      if (uses_run(conditions.items[i], &c->sides[!side].run)) continue;
      KT_PUSH(arena, c->sides[side].conditions, conditions.items[i]);
      is_taken = true;
    }
    if (!is_taken) return false;
  }
  /* A side's indices could not be checked just where the other side's conditions hold. */
  return conditions.count == 0 || !(c->nest->term->flags & KT_MAY_FAIL);
}

static void analyze_side(kt_arena *arena, const kt_gpu_contraction *c, kt_gpu_side *side) {
  kt_expr_list reads = kt_reads_of(arena, side->factor);
  for (int i = 0; i < reads.count; i++) {
    side->stride =
        kt_greater(side->stride, kt_gpu_stride(arena, reads.items[i], kt_last_axis(&side->run)));
    side->depth_stride = kt_greater(side->depth_stride,
                                    kt_gpu_stride(arena, reads.items[i], kt_last_axis(&c->depth)));
  }
  side->can_pack = side->factor->op == KT_READ && side->run.count > 0 &&
                   kt_nest_can_pack(arena, c->nest, side->factor);
  side->instructions = kt_gpu_instructions(arena, side->factor) + 2 * (reads.count - 1);
}

const kt_gpu_contraction *kt_gpu_find_contraction(kt_arena *arena, const kt_nest *nest) {
  if (!(kt_nest_is_product(nest) || kt_nest_is_integer_product(nest)) || nest->spatial_count == 0)
    return NULL;
  kt_gpu_contraction *c = KT_NEW(arena, kt_gpu_contraction, 1);
  *c = (kt_gpu_contraction){.nest = nest,
                            .batch = kt_no_axes,
                            .depth = kt_axis_group_of(nest, nest->spatial_count, nest->axis_count),
                            .result_instructions = kt_gpu_instructions(arena, nest->result),
                            .footprint = kt_gpu_footprint(nest)};
  sort_axes(c);
  /* A depthwise convolution has a batch and just one side, and so nothing to share. */
  bool has_rows = c->sides[KT_ROWS].run.count > 0, has_columns = c->sides[KT_COLUMNS].run.count > 0;
  bool is_depthwise = !has_rows && c->batch.count > 0 && nest->axis_count > nest->spatial_count &&
                      nest->is_window[nest->axis_count - 1];
  if (!has_columns || is_depthwise || c->depth.bound < 2 || !share_guard(arena, c)) return NULL;
  for (int side = 0; side < 2; side++) analyze_side(arena, c, &c->sides[side]);
  return c;
}
