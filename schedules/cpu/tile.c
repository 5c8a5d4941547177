/* The register tile: rows x vectors totals, and the reduction's loops around their update.
 *
 * Padding costs nothing in the inner loop. A condition that is the same all over the tile shortens
 * its window's loop. One that differs between rows cuts the loop into runs of taps, within each of
 * which it is known for every row. Only what is left becomes a mask. */
#include "schedules/cpu/tile.h"

#include "ir/lanes.h"
#include "schedules/cpu/pieces.h"

enum { MOST_RUNS = 8, MOST_EXAMINED_TAPS = 64 };

typedef struct tile_state {
  kt_tile tile;
  int vectors;
  const kt_expr *totals[KT_MOST_TILE]; /* row after row */
  kt_sum sum;
} tile_state;

kt_point kt_tile_point(const kt_tile *tile, int row, int vector) {
  kt_pool *pool = tile->b->pool;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  int lanes = tile->tiling->knobs[KT_LANES], column = vector * lanes;
  kt_point point = tile->point;
  if (mapping->row >= 0 && tile->first_row)
    point.at[mapping->row] = kt_offset(pool, tile->first_row, row);
  if (mapping->column >= 0) {
    const kt_expr *lane = kt_lane(tile->b, kt_lesser(lanes, tile->columns - column));
    point.at[mapping->column] =
        kt_step(pool, tile->column_tile, tile->tiling->width, kt_offset(pool, lane, column));
  }
  return point;
}

const kt_expr *kt_advance(kt_tile *tile, int axis, const kt_expr *offset, const kt_expr *step) {
  kt_pool *pool = tile->b->pool;
  int64_t extent = tile->tiling->extents[axis];
  bool is_chunked = axis == tile->tiling->mapping->chunked;
  tile->point.at[axis] = is_chunked ? kt_step(pool, tile->chunk, extent, offset) : offset;
  return kt_step(pool, step, extent, offset);
}

static const kt_expr *varying_guard(const kt_tile *tile, const kt_point *point) {
  const kt_expr_list *conditions = &tile->tiling->mapping->varying;
  const kt_expr *all = kt_bool(tile->b->pool, true);
  for (int i = 0; i < conditions->count; i++) {
    all = kt_and(tile->b->pool, all, kt_at_point(tile->b, conditions->items[i], point));
  }
  return all;
}

static void add_term(const tile_state *s, int row, int vector, const kt_expr *factor) {
  kt_builder *b = s->tile.b;
  const kt_axis_mapping *mapping = s->tile.tiling->mapping;
  kt_point point = kt_tile_point(&s->tile, row, vector);
  const kt_expr *wanted = varying_guard(&s->tile, &point),
                *total = s->totals[row * s->vectors + vector];
  if (kt_is(wanted, false)) return;
  const kt_expr *term =
      kt_at_point(b, kt_is(wanted, true) ? mapping->bare_term : mapping->checked_term, &point);
  if (mapping->panel) term = kt_mul(b->pool, term, factor);
  const kt_expr *next = kt_accumulate(b->pool, mapping->nest, total, term);
  kt_assign(b, total, kt_select(b->pool, wanted, next, total));
}

static const kt_expr *factor_at(const tile_state *s, const kt_expr *step, int vector) {
  return s->tile.tiling->mapping->panel ? kt_panel_at(&s->tile, step, vector) : NULL;
}

/* One step. The shorter side of the tile is innermost, and so is the one held in registers. */
static void update(const tile_state *s, const kt_expr *step) {
  const kt_expr *panel[KT_MOST_TILE];
  for (int v = 0; v < s->vectors; v++) panel[v] = factor_at(s, step, v);
  int rows = s->tile.rows;
  bool by_rows = s->vectors <= rows;
  for (int i = 0; i < rows * s->vectors; i++) {
    int row = by_rows ? i / s->vectors : i % rows;
    int vector = by_rows ? i % s->vectors : i / rows;
    add_term(s, row, vector, panel[vector]);
  }
}

/* The last reduction axis that `condition` uses, or the one before the first. */
static int level_of(const kt_nest *nest, const kt_expr *condition) {
  int axis = nest->axis_count - 1;
  while (axis >= nest->spatial_count && !kt_uses(condition, axis)) axis--;
  return axis;
}

/* Shortens [*begin, *end) to where `condition` holds; false if it is not of a form that can. */
static bool shorten(const kt_tile *tile, int axis, const kt_expr *condition, const kt_expr **begin,
                    const kt_expr **end) {
  kt_pool *pool = tile->b->pool;
  int64_t stride;
  if (condition->op != KT_INSIDE || axis == tile->tiling->mapping->chunked) return false;
  const kt_expr *index = condition->operands[0];
  if (!kt_stride_of(index, axis, &stride) || index->least < INT32_MIN || index->most > INT32_MAX) {
    return false;
  }
  kt_point origin = tile->point;
  origin.at[axis] = kt_int(pool, 0);
  const kt_expr *before = kt_at_point(tile->b, index, &origin);
  const kt_expr *after = kt_sub(pool, kt_int(pool, condition->operands[1]->number - 1), before);
  const kt_expr *behind = stride > 0 ? before : after, *ahead = stride > 0 ? after : before;
  if (stride < 0) stride = -stride;
  *begin = kt_binary(pool, KT_MAX, *begin, kt_scale(pool, kt_quotient(pool, behind, stride), -1));
  *end = kt_binary(pool, KT_MIN, *end, kt_offset(pool, kt_quotient(pool, ahead, stride), 1));
  return true;
}

static void reduce_from(const tile_state *outer, int axis, const kt_expr *step);

/* The rest of the loops, within the uniform conditions of `axis`. If the loop over it has been
 * shortened, then within those that shortening could not serve. */
static void reduce_within(const tile_state *s, int axis, const kt_expr *step, bool is_shortened) {
  kt_builder *b = s->tile.b;
  const kt_axis_mapping *mapping = s->tile.tiling->mapping;
  const kt_expr *all = kt_bool(b->pool, true), *unused = kt_int(b->pool, 0);
  for (int i = 0; i < mapping->uniform.count; i++) {
    const kt_expr *condition = mapping->uniform.items[i];
    if (level_of(mapping->nest, condition) != axis) continue;
    if (is_shortened && shorten(&s->tile, axis, condition, &unused, &unused)) continue;
    all = kt_and(b->pool, all, kt_at_point(b, condition, &s->tile.point));
  }
  kt_if(b, all);
  reduce_from(s, axis + 1, step);
  kt_end(b);
}

static bool is_last(const kt_tile *tile, int axis) {
  return axis == tile->tiling->mapping->nest->axis_count - 1;
}

static void loop_over_run(tile_state s, int axis, const kt_expr *step, kt_span taps) {
  kt_builder *b = s.tile.b;
  const kt_axis_mapping *mapping = s.tile.tiling->mapping;
  for (int i = 0; i < mapping->uniform.count; i++) {
    const kt_expr *condition = mapping->uniform.items[i];
    if (level_of(mapping->nest, condition) != axis) continue;
    shorten(&s.tile, axis, condition, &taps.begin, &taps.end);
  }
  step = kt_advance(&s.tile, axis, kt_for_span(b, taps), step);
  if (is_last(&s.tile, axis)) kt_prefetch_panel(&s.tile, step, 1);
  reduce_within(&s, axis, step, true);
  kt_end(b);
}

/* Several taps at once, in the order of the inputs. Each input is then done with soon after it is
 * loaded; tap after tap, they would all stay in registers beside the totals.
 *
 *   for each vector
 *     for each input along the row
 *       for each tap: the row that meets the input at this tap
 */
static void loop_sliding(const tile_state *outer, int axis, const kt_expr *outer_step,
                         kt_span rounds, int taps) {
  kt_builder *b = outer->tile.b;
  const kt_expr *round = kt_for_span(b, rounds);
  tile_state *at = KT_NEW(kt_pool_arena(b->pool), tile_state, taps);
  const kt_expr **factors = KT_NEW(kt_pool_arena(b->pool), const kt_expr *, taps);
  for (int vector = 0; vector < outer->vectors; vector++) {
    for (int tap = 0; tap < taps; tap++) {
      at[tap] = *outer;
      const kt_expr *offset = kt_step(b->pool, round, taps, kt_int(b->pool, tap));
      factors[tap] =
          factor_at(&at[tap], kt_advance(&at[tap].tile, axis, offset, outer_step), vector);
    }
    for (int input = 0; input < outer->tile.rows + taps - 1; input++) {
      for (int tap = 0; tap < taps; tap++) {
        int row = input - tap;
        if (row >= 0 && row < outer->tile.rows) add_term(&at[tap], row, vector, factors[tap]);
      }
    }
  }
  kt_end(b);
}

static void loop_unrolled(tile_state s, int axis, const kt_expr *outer_step, kt_span rounds,
                          int factor) {
  kt_builder *b = s.tile.b;
  if (s.tile.tiling->mapping->slides) {
    loop_sliding(&s, axis, outer_step, rounds, factor);
    return;
  }
  const kt_expr *round = kt_for_span(b, rounds);
  for (int i = 0; i < factor; i++) {
    const kt_expr *offset = kt_step(b->pool, round, factor, kt_int(b->pool, i));
    const kt_expr *step = kt_advance(&s.tile, axis, offset, outer_step);
    if (i == 0) kt_prefetch_panel(&s.tile, step, factor);
    reduce_within(&s, axis, step, false);
  }
  kt_end(b);
}

/* For each row, two bits: whether the guard is known to hold at this tap, and known not to. */
static uint64_t pattern_at(kt_tile tile, int axis, int64_t tap) {
  kt_pool *pool = tile.b->pool;
  const kt_expr_list *conditions = &tile.tiling->mapping->varying;
  uint64_t pattern = 0;
  kt_advance(&tile, axis, kt_int(pool, tap), kt_int(pool, 0));
  for (int row = 0; row < tile.rows; row++) {
    kt_point point = kt_tile_point(&tile, row, 0);
    const kt_expr *all = kt_bool(pool, true);
    for (int i = 0; i < conditions->count; i++) {
      if (!kt_uses(conditions->items[i], axis)) continue;
      all = kt_and(pool, all, kt_at_point(tile.b, conditions->items[i], &point));
    }
    pattern = pattern << 2 | (uint64_t)kt_is(all, true) << 1 | kt_is(all, false);
  }
  return pattern;
}

/* Fills `cuts` with the first tap of each run and then the extent, and returns the runs' number. */
static int find_runs(const kt_tile *tile, int axis, int64_t *cuts) {
  int64_t extent = tile->tiling->extents[axis];
  bool matters = false;
  for (int i = 0; i < tile->tiling->mapping->varying.count; i++) {
    matters |= kt_uses(tile->tiling->mapping->varying.items[i], axis);
  }
  int count = 0;
  uint64_t previous = 0;
  for (int64_t tap = 0; matters && extent <= MOST_EXAMINED_TAPS && tap < extent; tap++) {
    uint64_t pattern = pattern_at(*tile, axis, tap);
    if (tap == 0 || pattern != previous) cuts[count++] = tap;
    previous = pattern;
  }
  if (count == 0 || count > MOST_RUNS) count = 1;
  cuts[0] = 0, cuts[count] = extent;
  return count;
}

static void reduce_from(const tile_state *outer, int axis, const kt_expr *step) {
  const kt_tiling *t = outer->tile.tiling;
  if (axis == t->mapping->nest->axis_count) {
    update(outer, step);
    return;
  }
  int64_t cuts[MOST_EXAMINED_TAPS + 1];
  int runs = find_runs(&outer->tile, axis, cuts);
  int factor = is_last(&outer->tile, axis) ? t->knobs[KT_UNROLL] : 1;
  kt_sum_block block =
      kt_for_blocks(&outer->sum, axis - t->mapping->nest->spatial_count, t->extents[axis] / factor);
  bool is_unrolled = factor > 1 && (runs == 1 || factor == t->extents[axis]);
  if (is_unrolled) loop_unrolled(*outer, axis, step, block.rounds, factor);
  for (int i = 0; i < runs && !is_unrolled; i++) {
    kt_pool *pool = outer->tile.b->pool;
    kt_span taps = {.begin = kt_binary(pool, KT_MAX, kt_scale(pool, block.rounds.begin, factor),
                                       kt_int(pool, cuts[i])),
                    .end = kt_binary(pool, KT_MIN, kt_scale(pool, block.rounds.end, factor),
                                     kt_int(pool, cuts[i + 1]))};
    loop_over_run(*outer, axis, step, taps);
  }
  kt_end_blocks(&block);
}

static const kt_expr *position_of(const tile_state *s, int i) {
  kt_point point = kt_tile_point(&s->tile, i / s->vectors, i % s->vectors);
  return kt_at_point(s->tile.b, s->tile.tiling->mapping->nest->position, &point);
}

/* Asks for the lines that the epilogue will read and write, so that they come during the sum. */
static void prefetch_results(const tile_state *s) {
  kt_builder *b = s->tile.b;
  const kt_axis_mapping *mapping = s->tile.tiling->mapping;
  kt_expr_list reads = kt_reads_of(kt_pool_arena(b->pool), mapping->nest->result);
  int vectors_in_line = (int)kt_ceil_quotient(16, s->tile.tiling->knobs[KT_LANES]);
  for (int i = 0; i < s->tile.rows * s->vectors; i++) {
    if (i % s->vectors % vectors_in_line) continue;
    kt_point point = kt_tile_point(&s->tile, i / s->vectors, i % s->vectors);
    kt_lane_walk walk = kt_walk_lanes(b->pool, position_of(s, i));
    if (walk.is_regular) kt_prefetch_at(b, mapping->nest->output, walk.first, KT_FOR_WRITING);
    for (int j = 0; j < reads.count; j++) {
      const kt_expr *index = reads.items[j]->operands[0];
      if (mapping->row < 0 || !kt_uses(index, mapping->row) || (index->flags & KT_READS)) continue;
      walk = kt_walk_lanes(b->pool, kt_at_point(b, index, &point));
      if (walk.is_regular)
        kt_prefetch_at(b, (int)reads.items[j]->number, walk.first, KT_TO_LEVEL_1);
    }
  }
}

static void store_results(const tile_state *s) {
  const kt_nest *nest = s->tile.tiling->mapping->nest;
  int size = s->tile.rows * s->vectors;
  kt_point points[KT_MOST_TILE];
  for (int i = 0; i < size; i++)
    points[i] = kt_tile_point(&s->tile, i / s->vectors, i % s->vectors);
  if (nest->reducer) {
    for (int i = 0; i < size; i++) kt_store_result(s->tile.b, nest, &points[i], s->totals[i]);
  } else {
    kt_store_in_pieces(s->tile.b, nest, points, size);
  }
}

/* Where total number `i` from row `row` on is set aside. */
static const kt_expr *aside(const tile_state *s, const kt_expr *row, int i) {
  kt_builder *b = s->tile.b;
  int lanes = s->tile.tiling->knobs[KT_LANES];
  const kt_expr *vector = kt_step(b->pool, row, s->vectors, kt_int(b->pool, i));
  return kt_step(b->pool, vector, lanes, kt_lane(b, lanes));
}

static void store_rows(tile_state part, const kt_expr *first, int rows) {
  kt_builder *b = part.tile.b;
  part.tile.first_row = kt_add(b->pool, part.tile.first_row, first);
  part.tile.rows = rows;
  for (int i = 0; i < rows * part.vectors; i++) {
    part.totals[i] = kt_local(b, kt_read(b, part.tile.totals, aside(&part, first, i), NULL), true);
  }
  store_results(&part);
}

static void store_in_a_loop(const tile_state *s) {
  kt_builder *b = s->tile.b;
  int each = kt_epilogue_rows(s->tile.tiling), rest = s->tile.rows % each;
  for (int i = 0; i < s->tile.rows * s->vectors; i++) {
    kt_store(b, s->tile.totals, aside(s, kt_int(b->pool, 0), i), s->totals[i]);
  }
  store_rows(*s, kt_scale(b->pool, kt_for_range(b, 0, s->tile.rows / each), each), each);
  kt_end(b);
  store_rows(*s, kt_int(b->pool, s->tile.rows - rest), rest);
}

/* Partial sums wait in the output. Beside them waits what rounding has dropped, if that is kept. */
static void add_earlier_chunks(const tile_state *s, int i) {
  kt_builder *b = s->tile.b;
  const kt_expr *position = position_of(s, i), *total = s->totals[i];
  const kt_expr *earlier = kt_read(b, s->tile.tiling->mapping->nest->output, position, NULL);
  if (s->tile.dropped < 0) {
    kt_assign(b, total, kt_add(b->pool, total, earlier));
    return;
  }
  kt_assign(b, total, kt_add(b->pool, total, kt_read(b, s->tile.dropped, position, NULL)));
  const kt_expr *both = kt_add_compensated(b, earlier, total);
  kt_store(b, s->tile.dropped, position, total);
  kt_assign(b, total, both);
}

static void reduce(tile_state *s) {
  const kt_tile *tile = &s->tile;
  kt_builder *b = tile->b;
  const kt_nest *nest = tile->tiling->mapping->nest;
  int size = tile->rows * s->vectors;
  const kt_expr *identity = kt_at_point(b, nest->identity, &tile->point);
  for (int i = 0; i < size; i++) s->totals[i] = kt_local(b, identity, true);
  s->sum = (kt_sum){.b = b,
                    .plan = tile->summation,
                    .totals = s->totals,
                    .count = size,
                    .scratch = &tile->totals};
  kt_begin_sum(&s->sum);
  reduce_within(s, nest->spatial_count - 1, kt_int(b->pool, 0), false);
  kt_end_sum(&s->sum);
  if (tile->tiling->chunks == 1) return;
  kt_if(b, kt_binary(b->pool, KT_LESS, kt_int(b->pool, 0), tile->chunk));
  for (int i = 0; i < size; i++) add_earlier_chunks(s, i);
  kt_else(b);
  for (int i = 0; i < size && tile->dropped >= 0; i++) {
    kt_store(b, tile->dropped, position_of(s, i), kt_local(b, identity, true));
  }
  kt_end(b);
}

static kt_summation plan_chunk(const kt_tiling *t, int64_t later) {
  const kt_nest *nest = t->mapping->nest;
  int64_t extents[KT_MOST_AXES];
  kt_sum_loops loops = {.extents = extents,
                        .unrolled = t->knobs[KT_UNROLL],
                        .later = later,
                        .has_idle_adder = !t->mapping->panel};
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    extents[loops.count++] = t->extents[axis] / (axis + 1 < nest->axis_count ? 1 : loops.unrolled);
  }
  return kt_plan_summation(nest, &loops);
}

kt_tile kt_prepare_tile(kt_builder *b, const kt_tiling *t) {
  kt_tile tile = {.b = b, .tiling = t, .dropped = -1, .summation = plan_chunk(t, t->chunks - 1)};
  kt_buffer buffer = {.storage = KT_TEMPORARY, .dtype = KT_FLOAT32, .is_written = true};
  if (tile.summation.is_compensated && t->chunks > KT_MOST_LATER_ADDITIONS) {
    buffer.elements = b->routine->buffers.items[t->mapping->nest->output].elements;
    tile.dropped = kt_add_buffer(b, &buffer);
    tile.summation = plan_chunk(t, KT_COMPENSATED_ADDITIONS);
  }
  tile.scratch = kt_prepare_panel(b, t);
  if (t->knobs[KT_EPILOGUE] == KT_LOOPED_EPILOGUE || tile.summation.loop >= 0) {
    buffer.storage = KT_SHARED, buffer.elements = (int64_t)t->knobs[KT_ROWS] * t->width;
    tile.totals = kt_add_buffer(b, &buffer);
  }
  return tile;
}

void kt_build_tile(const kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  const kt_nest *nest = t->mapping->nest;
  tile_state s = {.tile = *tile,
                  .vectors = (int)kt_ceil_quotient(tile->columns, t->knobs[KT_LANES])};
  int size = tile->rows * s.vectors;
  const kt_expr *is_final =
      kt_binary(b->pool, KT_EQUAL, tile->chunk, kt_int(b->pool, t->chunks - 1));
  if (t->knobs[KT_PREFETCH_OUTPUT]) {
    kt_if(b, is_final);
    prefetch_results(&s);
    kt_end(b);
  }
  if (nest->reducer) reduce(&s);
  kt_if(b, is_final);
  if (t->knobs[KT_EPILOGUE] == KT_LOOPED_EPILOGUE) {
    store_in_a_loop(&s);
  } else {
    store_results(&s);
  }
  kt_else(b);
  for (int i = 0; i < size && t->chunks > 1; i++) {
    kt_store(b, nest->output, position_of(&s, i), s.totals[i]);
  }
  kt_end(b);
}
