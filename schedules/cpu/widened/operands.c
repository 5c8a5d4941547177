/* From bytes to the words that a register tile multiplies. */
#include "schedules/cpu/widened/state.h"

enum { TAPS = KT_WINOGRAD_TAPS, POINTS = KT_PATCH_POINTS };

void kt_place_row(kt_widened_state *s, const kt_expr *row) {
  kt_builder *b = s->b;
  const kt_widened_analysis *a = s->analysis;
  if (a->filter) {
    const kt_expr *place[3];
    const int64_t extents[] = {a->pixels.points, a->down, a->across};
    kt_unflatten(b->pool, row, KT_COUNT(extents), extents, place);
    for (int side = 0; side < 2; side++) {
      const kt_expr *patch = kt_let(b, place[1 + side], 0, extents[1 + side] - 1);
      s->corner[side] = kt_scale(b->pool, patch, KT_PATCH_OUTPUTS);
    }
    row = place[0];
  }
  kt_place_axes(b->pool, a->nest, &a->pixels, kt_let(b, row, 0, a->pixels.points - 1), &s->point);
}

static const kt_expr *half_of(kt_pool *pool, const kt_expr *read, int half) {
  if (read->op != KT_READ) return read;
  return kt_binary(pool, KT_ALTERNATE_BYTES, kt_unary(pool, KT_QUAD, read), kt_int(pool, half));
}

static void gather_quads(const kt_widened_state *s, const kt_expr *row, const kt_expr *quads) {
  kt_builder *b = s->b;
  const kt_expr *read = kt_guarded_input(b, s->analysis->mapping, &s->point),
                *zero = kt_int(b->pool, 0);
  for (int half = 0; half < KT_HALVES; half++) {
    kt_store(b, s->inputs.buffer, kt_input_index(s, zero, row, half, quads),
             half_of(b->pool, read, half));
  }
}

static const kt_expr *between_index(const kt_widened_state *s, const kt_expr *y, const kt_expr *x,
                                    int half) {
  kt_pool *pool = s->b->pool;
  return kt_lanes_of(s, kt_step(pool, kt_step(pool, kt_int(pool, half), POINTS, y), POINTS, x));
}

static void set_pixel(kt_widened_state *s, const kt_expr *y, const kt_expr *x) {
  s->point.at[s->analysis->filter->pixels[0]] = kt_add(s->b->pool, s->corner[0], y);
  s->point.at[s->analysis->filter->pixels[1]] = kt_add(s->b->pool, s->corner[1], x);
}

static void transform_down(kt_widened_state s, bool is_inside) {
  kt_builder *b = s.b;
  const kt_expr *x, *from[POINTS], *to[POINTS];
  KT_WITHIN(b, x = kt_for_range(b, 0, POINTS)) {
    for (int half = 0; half < KT_HALVES; half++) {
      for (int y = 0; y < POINTS; y++) {
        set_pixel(&s, kt_int(b->pool, y), x);
        from[y] =
            half_of(b->pool, kt_filter_input(b, s.analysis->filter, s.point, is_inside), half);
      }
      kt_transform_input_halves(b, from, to);
      for (int y = 0; y < POINTS; y++)
        kt_store(b, s.between, between_index(&s, kt_int(b->pool, y), x, half), to[y]);
    }
  }
}

static const kt_expr *is_patch_inside(kt_widened_state s) {
  const kt_expr *all = kt_bool(s.b->pool, true);
  for (int corner = 0; corner < POINTS; corner += POINTS - 1) {
    set_pixel(&s, kt_int(s.b->pool, corner), kt_int(s.b->pool, corner));
    all = kt_and(s.b->pool, all, kt_filter_covers(s.b, s.analysis->filter, s.point));
  }
  return all;
}

static void transform_quads(const kt_widened_state *s, const kt_expr *row, const kt_expr *quads) {
  kt_builder *b = s->b;
  KT_WITHIN(b, kt_if(b, is_patch_inside(*s))) {
    transform_down(*s, true);
    kt_else(b);
    transform_down(*s, false);
  }
  const kt_expr *y, *from[POINTS], *to[POINTS];
  KT_WITHIN(b, y = kt_for_range(b, 0, POINTS)) {
    for (int half = 0; half < KT_HALVES; half++) {
      for (int x = 0; x < POINTS; x++) {
        from[x] = kt_hold_word(
            b, kt_read_word(s, s->between, between_index(s, y, kt_int(b->pool, x), half)));
      }
      kt_transform_input_halves(b, from, to);
      for (int x = 0; x < POINTS; x++) {
        const kt_expr *point = kt_step(b->pool, y, POINTS, kt_int(b->pool, x));
        kt_store(b, s->inputs.buffer, kt_input_index(s, point, row, half, quads), to[x]);
      }
    }
  }
}

/* A partial vector is stored whole. The next run overwrites the rest, or the line has room. */
static void widen_vector(kt_widened_state s, const kt_expr *row, const kt_expr *run,
                         const kt_expr *vector, int64_t active) {
  kt_pool *pool = s.b->pool;
  const kt_expr *own = kt_step(pool, vector, s.plan->lanes, kt_lane(s.b, active));
  s.point.at[s.analysis->run] = kt_scale(pool, own, KT_QUAD_BYTES);
  const kt_expr *quads = kt_step(pool, run, s.analysis->run_quads, kt_lanes_of(&s, vector));
  (s.analysis->filter ? transform_quads : gather_quads)(&s, row, quads);
}

static void widen_run(kt_widened_state s, const kt_expr *row, const kt_expr *run) {
  kt_builder *b = s.b;
  const kt_widened_analysis *a = s.analysis;
  int64_t whole = a->run_quads / s.plan->lanes, rest = a->run_quads % s.plan->lanes;
  const kt_expr *vector;
  kt_place_axes(b->pool, a->nest, &a->runs, run, &s.point);
  if (whole) {
    KT_WITHIN(b, vector = kt_for_range(b, 0, whole))
      widen_vector(s, row, run, vector, s.plan->lanes);
  }
  if (rest) widen_vector(s, row, run, kt_int(b->pool, whole), rest);
}

void kt_widen_inputs(kt_widened_state s) {
  enum { MOST_UNROLLED_RUNS = 32 };
  kt_builder *b = s.b;
  const kt_widened_analysis *a = s.analysis;
  bool unrolls =
      !a->filter && a->runs.points <= MOST_UNROLLED_RUNS && a->run_quads <= s.plan->lanes;
  const kt_expr *number;
  KT_WITHIN(b, number = kt_for(b, s.first_row, s.end_row)) {
    kt_place_row(&s, number);
    const kt_expr *row = kt_sub(b->pool, number, s.first_row), *run = kt_int(b->pool, 0);
    for (int i = 0; i < a->runs.count && !unrolls; i++) {
      int64_t extent = a->nest->extents[a->runs.axes[i]];
      run = kt_step(b->pool, run, extent, kt_for_range(b, 0, extent));
    }
    for (int i = 0; i < (unrolls ? a->runs.points : 1); i++)
      widen_run(s, row, kt_offset(b->pool, run, i));
  }
}

/* [batch][strip][quad][vector][tap][lane][byte] */
kt_packing kt_widened_packing(const kt_widened_plan *plan) {
  const kt_widened_analysis *a = plan->analysis;
  kt_packing p = {.offset = kt_constant_term(a->weight->operands[0]), .columns = a->columns};
  kt_pack_along(a->mapping, &a->batches, &p);
  p.axes[p.rank++] =
      kt_panel_axis(a->mapping, a->column, plan->strips, (int64_t)plan->strip * plan->lanes);
  kt_pack_along(a->mapping, &a->runs, &p);
  p.axes[p.rank++] = kt_panel_axis(a->mapping, a->run, a->run_quads, KT_QUAD_BYTES);
  p.axes[p.rank++] = kt_panel_axis(a->mapping, a->column, plan->strip, plan->lanes);
  for (int side = 0; side < 2 && a->filter; side++)
    p.axes[p.rank++] = kt_panel_axis(a->mapping, a->filter->taps[side], TAPS, 1);
  p.axes[p.rank++] = kt_panel_axis(a->mapping, a->column, plan->lanes, 1);
  p.axes[p.rank++] = kt_panel_axis(a->mapping, a->run, KT_QUAD_BYTES, 1);
  return p;
}

int64_t kt_packed_chunk_bytes(const kt_widened_plan *plan) {
  return plan->depth * plan->strip * plan->analysis->taps * plan->lanes * KT_QUAD_BYTES;
}

const kt_expr *kt_packed_start(const kt_widened_state *s) {
  kt_pool *pool = s->b->pool;
  const kt_expr *strip = kt_step(pool, s->batch, s->plan->strips, s->strip);
  return kt_scale(pool, kt_step(pool, strip, s->plan->chunks, s->chunk),
                  kt_packed_chunk_bytes(s->plan));
}

static const kt_expr *weight_half(const kt_widened_state *s, const kt_expr *quad,
                                  const kt_expr *vector, int tap, int half) {
  kt_pool *pool = s->b->pool;
  const kt_expr *number = kt_step(pool, kt_step(pool, quad, s->plan->strip, vector),
                                  s->analysis->taps, kt_int(pool, tap));
  const kt_expr *index = kt_step(pool, kt_lanes_of(s, number), KT_QUAD_BYTES, kt_packed_start(s));
  return half_of(pool, kt_read(s->b, (int)s->analysis->weight->number, index, NULL), half);
}

static void transform_weights(const kt_widened_state *s, const kt_expr *quad, const kt_expr *vector,
                              int half) {
  kt_builder *b = s->b;
  const kt_expr *down[TAPS][POINTS], *from[TAPS], *to[POINTS];
  for (int x = 0; x < TAPS; x++) {
    for (int y = 0; y < TAPS; y++) from[y] = weight_half(s, quad, vector, y * TAPS + x, half);
    kt_transform_weight_halves(b, from, down[x]);
  }
  for (int y = 0; y < POINTS; y++) {
    for (int x = 0; x < TAPS; x++) from[x] = down[x][y];
    kt_transform_weight_halves(b, from, to);
    for (int x = 0; x < POINTS; x++) {
      kt_store(b, s->weights.buffer,
               kt_weight_index(s, kt_int(b->pool, y * POINTS + x), vector, quad, half), to[x]);
    }
  }
}

void kt_widen_weights(const kt_widened_state *s) {
  kt_builder *b = s->b;
  const kt_expr *zero = kt_int(b->pool, 0), *quad;
  bool transforms = s->analysis->filter;
  KT_WITHIN(b, quad = kt_for_range(b, 0, s->plan->depth)) {
    const kt_expr *first = kt_for_range(b, 0, transforms ? s->plan->strip : 1);
    for (int i = 0; i < KT_HALVES * (transforms ? 1 : s->plan->strip); i++) {
      const kt_expr *vector = kt_offset(b->pool, first, i / KT_HALVES);
      int half = i % KT_HALVES;
      if (transforms) {
        transform_weights(s, quad, vector, half);
      } else {
        kt_store(b, s->weights.buffer, kt_weight_index(s, zero, vector, quad, half),
                 weight_half(s, quad, vector, 0, half));
      }
    }
  }
}
