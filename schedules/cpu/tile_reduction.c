/* The reduction's loops around the update of a tile's totals.
 *
 * Padding costs nothing in the inner loop. A condition that is the same all over the tile shortens
 * its window's loop. One that differs between rows cuts the loop into runs of taps, within each of
 * which it is known for every row. Only what is left becomes a mask. Where a run decides
 * how long a line is, the few rows that may meet the padding are each under a branch. */
#include "schedules/cpu/tile.h"

#include "schedules/scope.h"

enum { MOST_RUNS = 8, MOST_EXAMINED_TAPS = 64 };

const kt_expr *kt_advance(kt_tile *tile, int axis, const kt_expr *offset, const kt_expr *step) {
  kt_pool *pool = tile->b->pool;
  int64_t extent = tile->tiling->extents[axis];
  bool is_chunked = axis == tile->tiling->mapping->chunked;
  const kt_expr *at = is_chunked ? kt_step(pool, tile->chunk, extent, offset) : offset;
  tile->point.at[axis] = kt_scale(pool, at, kt_group_along(tile->tiling, axis));
  return kt_step(pool, step, extent, offset);
}

static const kt_expr *all_at(const kt_tile *tile, const kt_expr_list *conditions,
                             const kt_point *point) {
  const kt_expr *all = kt_bool(tile->b->pool, true);
  for (int i = 0; i < conditions->count; i++) {
    all = kt_and(tile->b->pool, all, kt_at_point(tile->b, conditions->items[i], point));
  }
  return all;
}

/* A tile lies within its line, so a row is no nearer to the line's ends than to the tile's. */
static const kt_expr *edge_guard(const kt_tile *tile, int row) {
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  bool is_inner = row >= mapping->first_edge_rows && row < tile->rows - mapping->last_edge_rows;
  if (!tile->is_at_edge || is_inner) return kt_bool(tile->b->pool, true);
  kt_edge_rows known = row < mapping->first_edge_rows ? tile->first_rows : tile->last_rows;
  if (known) return kt_bool(tile->b->pool, known == KT_EDGE_INSIDE);
  kt_point point = kt_tile_point(tile, row, 0);
  return all_at(tile, &mapping->edges, &point);
}

static const kt_expr *input_operand(const kt_tile *tile, const kt_expr *input) {
  if (tile->tiling->knobs[KT_KNOB_TWO_LANES] && input->op == KT_READ) {
    kt_pool *pool = tile->b->pool;
    const kt_expr *parity = kt_remainder(pool, kt_lane(tile->b, tile->b->kernel->lanes), 2);
    return kt_read(tile->b, (int)input->number, kt_add(pool, input->operands[0], parity),
                   input->operands[1]);
  }
  if (tile->widened_input >= 0 && input->op == KT_READ) {
    input = kt_read(tile->b, tile->widened_input, input->operands[0], input->operands[1]);
  }
  return kt_read_operand(tile->b->pool, tile->registers.instruction, input);
}

static void add_term(const kt_tile *tile, kt_tile_cell cell, const kt_expr *weight) {
  kt_builder *b = tile->b;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  kt_point point =
      kt_tile_point(tile, cell.row, tile->tiling->knobs[KT_KNOB_TWO_LANES] ? 0 : cell.vector);
  const kt_expr *wanted = all_at(tile, &mapping->varying, &point),
                *total = kt_total_at(&tile->registers, cell);
  if (kt_is(wanted, false)) return;
  const kt_expr *input =
      kt_at_point(b, kt_is(wanted, true) ? mapping->bare_term : mapping->checked_term, &point);
  const kt_expr *next = weight ? kt_multiply_add(b, tile->registers.instruction,
                                                 input_operand(tile, input), weight, total)
                               : kt_reduce_into(b->pool, mapping->nest->reducer, total, input);
  kt_assign(b, total, kt_select(b->pool, wanted, next, total));
}

static const kt_expr *weight_at(const kt_tile *tile, const kt_expr *step, int vector) {
  return tile->tiling->mapping->panel ? kt_panel_at(tile, step, vector) : NULL;
}

static void update(const kt_tile *tile, const kt_expr *step) {
  const kt_register_tile *registers = &tile->registers;
  const kt_expr *weights[KT_MOST_TILE];
  for (int v = 0; v < registers->vectors; v++) weights[v] = weight_at(tile, step, v);
  for (int i = 0; i < registers->rows * registers->vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(registers, i);
    if (kt_is(edge_guard(tile, cell.row), true)) add_term(tile, cell, weights[cell.vector]);
  }
  for (int row = 0; row < registers->rows; row++) {
    const kt_expr *guard = edge_guard(tile, row);
    if (guard->op == KT_CONSTANT) continue;
    KT_WITHIN(tile->b, kt_if(tile->b, guard)) {
      for (int v = 0; v < registers->vectors; v++)
        add_term(tile, (kt_tile_cell){.row = row, .vector = v}, weights[v]);
    }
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
  const kt_expr *last = kt_offset(pool, kt_at_point(tile->b, condition->operands[1], &origin), -1);
  const kt_expr *after = kt_sub(pool, last, before);
  const kt_expr *behind = stride > 0 ? before : after, *ahead = stride > 0 ? after : before;
  if (stride < 0) stride = -stride;
  *begin = kt_binary(pool, KT_MAX, *begin, kt_scale(pool, kt_quotient(pool, behind, stride), -1));
  *end = kt_binary(pool, KT_MIN, *end, kt_offset(pool, kt_quotient(pool, ahead, stride), 1));
  return true;
}

static void reduce_from(const kt_tile *outer, int axis, const kt_expr *step);

static const kt_expr *edges_are(const kt_tile *tile, kt_edge_rows first, kt_edge_rows last) {
  kt_pool *pool = tile->b->pool;
  const kt_expr *all = kt_bool(pool, true);
  for (int row = 0; row < tile->rows; row++) {
    const kt_expr *guard = edge_guard(tile, row);
    const kt_axis_mapping *mapping = tile->tiling->mapping;
    bool is_outside = (row < mapping->first_edge_rows && first == KT_EDGE_OUTSIDE) ||
                      (row >= tile->rows - mapping->last_edge_rows && last == KT_EDGE_OUTSIDE);
    all = kt_and(pool, all, is_outside ? kt_unary(pool, KT_NOT, guard) : guard);
  }
  return all;
}

/* Branches within the innermost loop make a large tile spill. So where the taps' loops end, the
 * usual cases get loops of their own. */
static void reduce_by_edges(const kt_tile *outer, int axis, const kt_expr *step) {
  enum { SMALL_TILE = 8 };
  static const kt_edge_rows cases[][2] = {{KT_EDGE_INSIDE, KT_EDGE_INSIDE},
                                          {KT_EDGE_OUTSIDE, KT_EDGE_INSIDE},
                                          {KT_EDGE_INSIDE, KT_EDGE_OUTSIDE}};
  kt_builder *b = outer->b;
  const kt_axis_mapping *mapping = outer->tiling->mapping;
  int level = -1, depth = b->open.count;
  for (int i = 0; i < mapping->edges.count; i++)
    level = (int)kt_greater(level, level_of(mapping->nest, mapping->edges.items[i]));
  bool is_worthwhile = outer->is_at_edge && level == axis && axis + 1 < mapping->nest->axis_count &&
                       outer->rows >= mapping->first_edge_rows + mapping->last_edge_rows &&
                       outer->rows * outer->registers.vectors > SMALL_TILE;
  for (int i = 0; is_worthwhile && i < KT_COUNT(cases); i++) {
    if ((i == 1 && !mapping->first_edge_rows) || (i == 2 && !mapping->last_edge_rows)) continue;
    kt_tile tile = *outer;
    tile.first_rows = cases[i][0], tile.last_rows = cases[i][1];
    kt_if(b, edges_are(outer, cases[i][0], cases[i][1]));
    reduce_from(&tile, axis + 1, step);
    kt_else(b);
  }
  reduce_from(outer, axis + 1, step);
  kt_end_to(b, depth);
}

/* The rest of the loops, within the uniform conditions of `axis`. If the loop over it has been
 * shortened, then within those that shortening could not serve. */
static void reduce_within(const kt_tile *tile, int axis, const kt_expr *step, bool is_shortened) {
  kt_builder *b = tile->b;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  const kt_expr *all = kt_bool(b->pool, true), *unused = kt_int(b->pool, 0);
  for (int i = 0; i < mapping->uniform.count; i++) {
    const kt_expr *condition = mapping->uniform.items[i];
    if (level_of(mapping->nest, condition) != axis) continue;
    if (is_shortened && shorten(tile, axis, condition, &unused, &unused)) continue;
    all = kt_and(b->pool, all, kt_at_point(b, condition, &tile->point));
  }
  KT_WITHIN(b, kt_if(b, all)) reduce_by_edges(tile, axis, step);
}

static void prefetch_rows(const kt_tile *tile, const kt_expr *step, int count) {
  enum { LEAD_OPERATIONS = 1500 }; /* at two a cycle, well over the latency of memory */
  const kt_tiling *t = tile->tiling;
  if (!t->knobs[KT_KNOB_PREFETCH_ROWS]) return;
  kt_pool *pool = tile->b->pool;
  kt_stream_pace pace = kt_pace_of(t);
  const kt_expr *pass = tile->first_row_tile, *number = tile->column_tile;
  if (kt_finishes_row_tiles(t)) {
    pass = kt_add(pool, pass, tile->place_in_block);
  } else if (t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER) {
    number = kt_step(pool, kt_step(pool, number, t->chunks, tile->chunk), pace.size,
                     tile->place_in_block);
  } else {
    number = kt_step(pool, kt_step(pool, tile->chunk, pace.size, tile->place_in_block),
                     t->column_tiles, number);
  }
  int64_t operations = pace.tiles * t->steps * t->knobs[KT_KNOB_ROWS] * t->knobs[KT_KNOB_VECTORS];
  const kt_expr *first =
      kt_offset(pool, pass, pace.size * kt_ceil_quotient(LEAD_OPERATIONS, operations));
  for (int i = 0; i < t->mapping->streams.count; i++)
    kt_prefetch_stream(tile->b, &t->mapping->streams.items[i], &pace, first, number, step, count);
}

/* Of the innermost loop, which takes `count` steps. */
static void begin_round(const kt_tile *tile, const kt_expr *step, int count) {
  kt_finish_some_pending(tile, count);
  kt_prefetch_panel(tile, step, count);
  prefetch_rows(tile, step, count);
}

static bool is_last(const kt_tile *tile, int axis) {
  return axis == tile->tiling->mapping->nest->axis_count - 1;
}

static void loop_over_run(kt_tile tile, int axis, const kt_expr *step, kt_span taps) {
  kt_builder *b = tile.b;
  const kt_axis_mapping *mapping = tile.tiling->mapping;
  for (int i = 0; i < mapping->uniform.count; i++) {
    const kt_expr *condition = mapping->uniform.items[i];
    if (level_of(mapping->nest, condition) != axis) continue;
    shorten(&tile, axis, condition, &taps.begin, &taps.end);
  }
  KT_WITHIN(b, step = kt_advance(&tile, axis, kt_for_span(b, taps), step)) {
    if (is_last(&tile, axis)) begin_round(&tile, step, 1);
    reduce_within(&tile, axis, step, true);
  }
}

/* Several taps at once, in the order of the inputs. Each input is then done with soon after it is
 * loaded; tap after tap, they would all stay in registers beside the totals.
 *
 *   for each vector
 *     for each input along the row
 *       for each tap: the row that meets the input at this tap
 */
static void loop_sliding(const kt_tile *outer, int axis, const kt_expr *outer_step, kt_span rounds,
                         int taps) {
  kt_builder *b = outer->b;
  const kt_expr *round = kt_for_span(b, rounds);
  prefetch_rows(
      outer,
      kt_step(b->pool, outer_step, outer->tiling->extents[axis], kt_scale(b->pool, round, taps)),
      taps);
  kt_finish_some_pending(outer, taps);
  int stride = outer->tiling->mapping->taps_apart;
  kt_tile *at = KT_NEW(kt_pool_arena(b->pool), kt_tile, taps);
  const kt_expr **weights = KT_NEW(kt_pool_arena(b->pool), const kt_expr *, taps);
  for (int vector = 0; vector < outer->registers.vectors; vector++) {
    for (int tap = 0; tap < taps; tap++) {
      at[tap] = *outer;
      const kt_expr *offset = kt_step(b->pool, round, taps, kt_int(b->pool, tap));
      weights[tap] = weight_at(&at[tap], kt_advance(&at[tap], axis, offset, outer_step), vector);
    }
    for (int input = 0; input < (outer->rows - 1) * stride + taps; input++) {
      for (int tap = input % stride; tap < taps; tap += stride) {
        int row = (input - tap) / stride;
        if (row < 0 || row >= outer->rows) continue;
        KT_WITHIN(b, kt_if(b, edge_guard(&at[tap], row)))
          add_term(&at[tap], (kt_tile_cell){.row = row, .vector = vector}, weights[tap]);
      }
    }
  }
  kt_end(b);
}

static void loop_unrolled(kt_tile tile, int axis, const kt_expr *outer_step, kt_span rounds,
                          int factor) {
  kt_builder *b = tile.b;
  if (tile.tiling->mapping->slides) {
    loop_sliding(&tile, axis, outer_step, rounds, factor);
    return;
  }
  const kt_expr *round;
  KT_WITHIN(b, round = kt_for_span(b, rounds)) {
    for (int i = 0; i < factor; i++) {
      const kt_expr *offset = kt_step(b->pool, round, factor, kt_int(b->pool, i));
      const kt_expr *step = kt_advance(&tile, axis, offset, outer_step);
      if (i == 0) begin_round(&tile, step, factor);
      reduce_within(&tile, axis, step, false);
    }
  }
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
  const kt_nest *nest = tile->tiling->mapping->nest;
  int64_t extent = nest->limits[axis] ? nest->bounds[axis] : tile->tiling->extents[axis];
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

static void reduce_from(const kt_tile *outer, int axis, const kt_expr *step) {
  const kt_tiling *t = outer->tiling;
  if (axis == t->mapping->nest->axis_count) {
    update(outer, step);
    return;
  }
  int64_t cuts[MOST_EXAMINED_TAPS + 1];
  int runs = find_runs(outer, axis, cuts);
  int factor = is_last(outer, axis) ? t->knobs[KT_KNOB_UNROLL] : 1;
  const kt_nest *nest = t->mapping->nest;
  kt_pool *pool = outer->b->pool;
  const kt_expr *rounds = nest->limits[axis] ? kt_run_extent(pool, nest, axis)
                                             : kt_int(pool, t->extents[axis] / factor);
  kt_sum_block block = kt_for_run_blocks(outer->registers.sum, axis - nest->spatial_count, rounds);
  bool is_unrolled = factor > 1 && (runs == 1 || factor == t->extents[axis]);
  if (is_unrolled) loop_unrolled(*outer, axis, step, block.rounds, factor);
  for (int i = 0; i < runs && !is_unrolled; i++) {
    kt_span taps = {.begin = kt_binary(pool, KT_MAX, kt_scale(pool, block.rounds.begin, factor),
                                       kt_int(pool, cuts[i])),
                    .end = kt_binary(pool, KT_MIN, kt_scale(pool, block.rounds.end, factor),
                                     kt_int(pool, cuts[i + 1]))};
    loop_over_run(*outer, axis, step, taps);
  }
  kt_end_blocks(&block);
}

void kt_reduce_chunk(const kt_tile *tile) {
  reduce_within(tile, tile->tiling->mapping->nest->spatial_count - 1, kt_int(tile->b->pool, 0),
                false);
}
