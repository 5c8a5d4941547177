/* The operands of amx.h, laid out for the matrix registers. */
#include "schedules/cpu/amx/amx.h"
#include "schedules/schedule.h"
#include "schedules/scope.h"

/* Where the steps reach past a row, its outermost axis goes on. Those weights meet zeros. */
kt_packing kt_amx_packing(const kt_amx_plan *plan) {
  const kt_axis_mapping *m = plan->mapping;
  const kt_amx_product *product = plan->product;
  int64_t width = (int64_t)plan->vectors * KT_AMX_LANES;
  kt_packing p = {.offset = kt_constant_term(m->panel->operands[0]), .columns = m->columns};
  kt_pack_along(m, &m->batches, &p);
  p.axes[p.rank++] = kt_panel_axis(m, m->column, plan->column_tiles, width);
  kt_pack_along(m, &product->taps, &p);
  kt_packed_axis *outermost = &p.axes[p.rank];
  kt_pack_along(m, &product->runs, &p);
  p.axes[p.rank++] = kt_panel_axis(m, m->grouped, m->factors.run / KT_QUAD_BYTES, KT_QUAD_BYTES);
  outermost->extent = kt_ceil_quotient(product->steps * product->step_quads,
                                       product->row_quads / outermost->extent);
  p.axes[p.rank++] = kt_panel_axis(m, m->column, width, 1);
  p.axes[p.rank++] = kt_panel_axis(m, m->grouped, KT_QUAD_BYTES, 1);
  return p;
}

typedef struct copy {
  kt_builder *b;
  const kt_axis_mapping *mapping;
  int scratch;
  kt_point point;
} copy;

/* What is no plain move is stored as a whole vector. The rest is zeros, or is soon overwritten. */
static void copy_vector(copy c, const kt_expr *to, const kt_expr *vector, int64_t active) {
  kt_pool *pool = c.b->pool;
  const kt_expr *quads = kt_step(pool, vector, KT_AMX_LANES, kt_lane(c.b, active));
  c.point.at[c.mapping->grouped] = kt_scale(pool, quads, KT_QUAD_BYTES);
  const kt_expr *words = kt_guarded_input(c.b, c.mapping, &c.point),
                *lane = kt_lane(c.b, kt_is_power_of_two(active) ? active : KT_AMX_LANES);
  if (words->op == KT_READ) words = kt_unary(pool, KT_QUAD, words);
  kt_store(c.b, c.scratch, kt_step(pool, vector, KT_AMX_LANES, kt_add(pool, to, lane)), words);
}

static void copy_run(copy c, const kt_expr *to) {
  enum { MOST_UNROLLED = 8 };
  int64_t quads = c.mapping->factors.run / KT_QUAD_BYTES, whole = quads / KT_AMX_LANES;
  int each = kt_divisor_up_to(whole, MOST_UNROLLED);
  const kt_expr *round;
  if (whole) {
    KT_WITHIN(c.b, round = kt_for_range(c.b, 0, whole / each)) {
      for (int i = 0; i < each; i++)
        copy_vector(c, to, kt_step(c.b->pool, round, each, kt_int(c.b->pool, i)), KT_AMX_LANES);
    }
  }
  if (quads % KT_AMX_LANES) copy_vector(c, to, kt_int(c.b->pool, whole), quads % KT_AMX_LANES);
}

static void copy_row(copy c, const kt_amx_product *product, const kt_expr *to) {
  enum { MOST_UNROLLED = 32 };
  kt_builder *b = c.b;
  int64_t runs = product->runs.points, run_quads = product->row_quads / runs;
  int64_t each = runs <= MOST_UNROLLED ? runs : 1;
  int64_t padded = product->steps * product->step_quads;
  if (padded > product->row_quads) {
    kt_store(
        b, c.scratch,
        kt_add(b->pool, to, kt_offset(b->pool, kt_lane(b, KT_AMX_LANES), padded - KT_AMX_LANES)),
        kt_int(b->pool, 0));
  }
  const kt_expr *round;
  KT_WITHIN(b, round = kt_for_range(b, 0, runs / each)) {
    for (int i = 0; i < each; i++) {
      const kt_expr *run = kt_offset(b->pool, round, i);
      kt_place_axes(b->pool, c.mapping->nest, &product->runs, run, &c.point);
      copy_run(c, kt_step(b->pool, run, run_quads, to));
    }
  }
}

void kt_gather_rows(kt_builder *b, const kt_amx_plan *plan, kt_point point, kt_span rows,
                    int scratch) {
  const kt_amx_product *product = plan->product;
  const kt_axis_list *pixels = &product->pixels;
  int64_t extents[KT_MOST_AXES], below = product->taps.points - 1;
  for (int i = 0; i < pixels->count; i++)
    extents[i] = plan->mapping->nest->extents[pixels->axes[i]] + (i ? 0 : below);
  if (below) point.at[product->taps.axes[0]] = kt_int(b->pool, 0);
  const kt_expr *row, *place[KT_MOST_AXES];
  KT_WITHIN(b,
            row = kt_for(b, rows.begin, kt_offset(b->pool, rows.end, below * product->tap_rows))) {
    kt_unflatten(b->pool, row, pixels->count, extents, place);
    for (int i = 0; i < pixels->count; i++) point.at[pixels->axes[i]] = place[i];
    copy_row((copy){.b = b, .mapping = plan->mapping, .scratch = scratch, .point = point}, product,
             kt_scale(b->pool, kt_sub(b->pool, row, rows.begin), kt_gathered_stride(product)));
  }
}
