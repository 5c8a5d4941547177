/* From the sums in scratch to the output. */
#include "schedules/cpu/widened/state.h"

enum { POINTS = KT_PATCH_POINTS, OUTPUTS = KT_PATCH_OUTPUTS };

static int64_t width_of(const kt_widened_plan *plan) {
  return (int64_t)plan->strip * plan->lanes;
}

/* Emits `store` for the whole strips, and once more for a last one that has fewer columns. */
static void for_each_width(kt_widened_state s, const kt_expr *row,
                           void (*store)(kt_widened_state s, const kt_expr *row, int64_t columns)) {
  kt_builder *b = s.b;
  int64_t width = width_of(s.plan), whole = s.analysis->columns / width,
          rest = s.analysis->columns % width;
  KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_LESS, s.strip, kt_int(b->pool, whole)))) {
    if (whole) {
      KT_WITHIN(b, s.strip = kt_let(b, s.strip, 0, whole - 1)) store(s, row, width);
    }
    kt_else(b);
    s.strip = kt_int(b->pool, whole);
    if (rest) store(s, row, rest);
  }
}

static void place_columns(kt_widened_state *s, const kt_expr *vector, int64_t active) {
  kt_pool *pool = s->b->pool;
  s->point.at[s->analysis->column] = kt_step(pool, kt_step(pool, s->strip, s->plan->strip, vector),
                                             s->plan->lanes, kt_lane(s->b, active));
}

static void store_row(kt_widened_state s, const kt_expr *row, int64_t columns) {
  kt_builder *b = s.b;
  int lanes = s.plan->lanes, vectors = (int)kt_ceil_quotient(columns, lanes);
  const kt_expr *totals[KT_MOST_STRIP];
  for (int i = 0; i < vectors; i++) {
    const kt_expr *index =
        kt_word_index(&s, &s.sums, kt_int(b->pool, 0), row, kt_lanes_of(&s, kt_int(b->pool, i)));
    totals[i] = kt_hold_word(b, kt_read_word(&s, s.sums.buffer, index));
  }
  for (int i = 0; i < vectors; i++) {
    place_columns(&s, kt_int(b->pool, i), kt_lesser(lanes, columns - i * lanes));
    kt_store_result(b, s.analysis->nest, &s.point, totals[i]);
  }
}

void kt_store_rows(const kt_widened_state *given, const kt_expr *first, const kt_expr *count) {
  kt_widened_state s = *given;
  const kt_expr *row;
  KT_WITHIN(s.b, row = kt_for(s.b, kt_int(s.b->pool, 0), count)) {
    kt_place_row(&s, kt_add(s.b->pool, first, row));
    for_each_width(s, row, store_row);
  }
}

static const kt_expr *between_index(const kt_widened_state *s, const kt_expr *y, const kt_expr *x) {
  return kt_lanes_of(s, kt_step(s->b->pool, y, POINTS, x));
}

static void store_pixels(kt_widened_state s, const kt_expr *const *totals, int64_t count) {
  for (int x = 0; x < count; x++) {
    s.point.at[s.analysis->filter->pixels[1]] = kt_offset(s.b->pool, s.corner[1], x);
    kt_store_result(s.b, s.analysis->nest, &s.point, totals[x]);
  }
}

static void store_patch_vector(kt_widened_state s, const kt_expr *row, const kt_expr *vector,
                               int64_t active) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_filter *filter = s.analysis->filter;
  const kt_expr *x, *y, *from[POINTS], *to[OUTPUTS];
  KT_WITHIN(b, x = kt_for_range(b, 0, POINTS)) {
    for (int i = 0; i < POINTS; i++) {
      const kt_expr *index = kt_word_index(&s, &s.sums, kt_offset(pool, x, (int64_t)i * POINTS),
                                           row, kt_lanes_of(&s, vector));
      from[i] = kt_hold_word(b, kt_read_word(&s, s.sums.buffer, index));
    }
    kt_transform_sums(b, from, to);
    for (int i = 0; i < OUTPUTS; i++)
      kt_store(b, s.between, between_index(&s, kt_int(pool, i), x), to[i]);
  }

  place_columns(&s, vector, active);
  int64_t height = filter->nest->extents[filter->pixels[0]],
          width = filter->nest->extents[filter->pixels[1]];
  const kt_expr *left = kt_sub(pool, kt_int(pool, height), s.corner[0]);
  KT_WITHIN(b,
            y = kt_for(b, kt_int(pool, 0), kt_binary(pool, KT_MIN, left, kt_int(pool, OUTPUTS)))) {
    for (int i = 0; i < POINTS; i++)
      from[i] = kt_hold_word(b, kt_read_word(&s, s.between, between_index(&s, y, kt_int(pool, i))));
    kt_transform_sums(b, from, to);
    for (int i = 0; i < OUTPUTS; i++) to[i] = kt_hold_word(b, kt_unscaled_sum(pool, to[i]));
    s.point.at[filter->pixels[0]] = kt_let(b, kt_add(pool, s.corner[0], y), 0, height - 1);
    int64_t last = width - width % OUTPUTS;
    kt_if(b, kt_binary(pool, KT_LESS, s.corner[1], kt_int(pool, last)));
    if (last) {
      KT_WITHIN(b, s.corner[1] = kt_let(b, s.corner[1], 0, last - OUTPUTS))
        store_pixels(s, to, OUTPUTS);
    }
    kt_else(b);
    s.corner[1] = kt_int(pool, last);
    store_pixels(s, to, width % OUTPUTS);
  }
}

static void store_patch(kt_widened_state s, const kt_expr *row, int64_t columns) {
  kt_builder *b = s.b;
  int64_t lanes = s.plan->lanes, whole = columns / lanes;
  const kt_expr *vector;
  if (whole) {
    KT_WITHIN(b, vector = kt_for_range(b, 0, whole)) store_patch_vector(s, row, vector, lanes);
  }
  if (columns % lanes) store_patch_vector(s, row, kt_int(b->pool, whole), columns % lanes);
}

void kt_store_patches(kt_widened_state s) {
  const kt_expr *number;
  KT_WITHIN(s.b, number = kt_for(s.b, s.first_row, s.end_row)) {
    kt_place_row(&s, number);
    for_each_width(s, kt_sub(s.b->pool, number, s.first_row), store_patch);
  }
}
