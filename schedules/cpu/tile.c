/* A tile's buffers, and its course: reduce a chunk, join the earlier ones, store. */
#include "schedules/cpu/tile.h"

#include "schedules/scope.h"

kt_point kt_tile_point(const kt_tile *tile, int row, int vector) {
  kt_pool *pool = tile->b->pool;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  int lanes = tile->tiling->knobs[KT_KNOB_LANES], column = vector * lanes;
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

const kt_expr *kt_tile_position(const kt_tile *tile, int i) {
  kt_point point = kt_tile_point(tile, i / tile->registers.vectors, i % tile->registers.vectors);
  return kt_at_point(tile->b, tile->tiling->mapping->nest->position, &point);
}

static kt_summation plan_chunk(const kt_tiling *t, int64_t later) {
  const kt_nest *nest = t->mapping->nest;
  int64_t extents[KT_MOST_AXES];
  kt_sum_loops loops = {.extents = extents,
                        .unrolled = t->knobs[KT_KNOB_UNROLL],
                        .later = later + t->knobs[KT_KNOB_TWO_LANES],
                        .has_idle_adder = !t->mapping->panel};
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    int64_t most = nest->limits[axis] ? nest->bounds[axis] : t->extents[axis];
    extents[loops.count++] = most / (axis + 1 < nest->axis_count ? 1 : loops.unrolled);
  }
  return kt_plan_summation(nest, &loops);
}

kt_tile kt_prepare_tile(kt_builder *b, const kt_tiling *t) {
  const kt_nest *nest = t->mapping->nest;
  kt_tile tile = {.b = b,
                  .tiling = t,
                  .registers = {.b = b,
                                .instruction = &t->instruction,
                                .accumulator = nest->accumulator,
                                .summation = plan_chunk(t, t->chunks - 1)},
                  .partial_sums = nest->output,
                  .compensation = -1,
                  .widened_input = -1};
  const kt_buffer output = b->routine->buffers.items[nest->output];
  if (t->chunks > 1 && output.dtype != nest->accumulator) {
    tile.partial_sums = kt_add_scratch(b, KT_TEMPORARY, nest->accumulator, output.elements);
  }
  if (tile.registers.summation.is_compensated && t->chunks > KT_MOST_LATER_ADDITIONS) {
    tile.compensation = kt_add_scratch(b, KT_TEMPORARY, nest->accumulator, output.elements);
    tile.registers.summation = plan_chunk(t, KT_COMPENSATED_ADDITIONS);
  }
  if (t->knobs[KT_KNOB_WIDEN_INPUT]) {
    kt_dtype wide = t->instruction.input ? t->instruction.input : nest->accumulator;
    int source = (int)t->mapping->bare_term->number;
    tile.widened_input =
        kt_add_scratch(b, KT_TEMPORARY, wide, b->routine->buffers.items[source].elements);
  }
  tile.scratch = kt_prepare_panel(b, t);
  if (t->knobs[KT_KNOB_EPILOGUE] == KT_LOOPED_EPILOGUE || tile.registers.summation.loop >= 0) {
    tile.registers.spill =
        kt_add_scratch(b, KT_SHARED, nest->accumulator,
                       (int64_t)t->knobs[KT_KNOB_ROWS] * (t->width << t->knobs[KT_KNOB_TWO_LANES]));
  }
  return tile;
}

static void add_partial_sum(const kt_tile *tile, int i) {
  kt_builder *b = tile->b;
  const kt_expr *position = kt_tile_position(tile, i), *total = tile->registers.totals[i];
  const kt_expr *earlier = kt_read(b, tile->partial_sums, position, NULL);
  if (tile->compensation < 0) {
    kt_assign(b, total, kt_reduce_into(b->pool, KT_REDUCE_SUM, total, earlier));
    return;
  }
  kt_assign(b, total, kt_add(b->pool, total, kt_read(b, tile->compensation, position, NULL)));
  const kt_expr *both = kt_add_compensated(b, earlier, total);
  kt_store(b, tile->compensation, position, total);
  kt_assign(b, total, both);
}

static void join_lanes(kt_builder *b, kt_register_tile *registers, int vectors) {
  const kt_expr **joined =
      KT_NEW(kt_pool_arena(b->pool), const kt_expr *, registers->rows *vectors);
  for (int i = 0; i < registers->rows * vectors; i++) {
    kt_tile_cell first = {.row = i / vectors, .vector = 2 * (i % vectors)}, second = first;
    second.vector += second.vector + 1 < registers->vectors;
    joined[i] = kt_local(b,
                         kt_binary(b->pool, KT_ADD_PAIRS, kt_total_at(registers, first),
                                   kt_total_at(registers, second)),
                         true);
  }
  registers->totals = joined, registers->vectors = vectors;
}

static void reduce(kt_tile *tile) {
  kt_builder *b = tile->b;
  int vectors = tile->registers.vectors, size = tile->rows * vectors;
  tile->registers.vectors = kt_summed_vectors(tile->tiling, tile->columns);
  const kt_expr *identity = kt_at_point(b, tile->tiling->mapping->nest->identity, &tile->point);
  kt_begin_tile(&tile->registers, identity);
  kt_reduce_chunk(tile);
  kt_end_tile(&tile->registers);
  if (tile->tiling->knobs[KT_KNOB_TWO_LANES]) join_lanes(b, &tile->registers, vectors);
  if (tile->tiling->chunks == 1) return;
  KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_LESS, kt_int(b->pool, 0), tile->chunk))) {
    for (int i = 0; i < size; i++) add_partial_sum(tile, i);
    kt_else(b);
    for (int i = 0; i < size && tile->compensation >= 0; i++) {
      kt_store(b, tile->compensation, kt_tile_position(tile, i), kt_local(b, identity, true));
    }
  }
}

void kt_build_tile(kt_tile tile) {
  kt_builder *b = tile.b;
  const kt_tiling *t = tile.tiling;
  tile.registers.rows = tile.rows;
  tile.registers.vectors = (int)kt_ceil_quotient(tile.columns, t->knobs[KT_KNOB_LANES]);
  const kt_expr *is_final =
      kt_binary(b->pool, KT_EQUAL, tile.chunk, kt_int(b->pool, t->chunks - 1));
  if (t->knobs[KT_KNOB_PREFETCH_OUTPUT]) {
    KT_WITHIN(b, kt_if(b, is_final)) kt_prefetch_results(&tile);
  }
  if (t->knobs[KT_KNOB_PREFETCH_WEIGHTS]) kt_prefetch_next_weights(&tile);
  if (t->mapping->nest->reducer) reduce(&tile);
  KT_WITHIN(b, kt_if(b, is_final)) {
    kt_store_tile(&tile);
    kt_else(b);
    for (int i = 0; i < tile.rows * tile.registers.vectors && t->chunks > 1; i++) {
      kt_store(b, tile.partial_sums, kt_tile_position(&tile, i), tile.registers.totals[i]);
    }
  }
}
