/* From a tile's totals to the output. */
#include "ir/lanes.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/piecewise.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

void kt_prefetch_result(kt_builder *b, const kt_nest *nest, int row, const kt_point *point) {
  kt_expr_list reads = kt_reads_of(kt_pool_arena(b->pool), nest->result);
  kt_lane_walk walk = kt_walk_lanes(b->pool, kt_at_point(b, nest->position, point));
  if (walk.is_regular) kt_prefetch_at(b, nest->output, walk.first, KT_FOR_WRITING);
  for (int j = 0; j < reads.count; j++) {
    const kt_expr *index = reads.items[j]->operands[0];
    if (row < 0 || !kt_uses(index, row) || (index->flags & KT_READS)) continue;
    walk = kt_walk_lanes(b->pool, kt_at_point(b, index, point));
    if (walk.is_regular) kt_prefetch_at(b, (int)reads.items[j]->number, walk.first, KT_TO_LEVEL_1);
  }
}

void kt_prefetch_results(const kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  int64_t size = (int64_t)kt_dtype_size(b->routine->buffers.items[mapping->nest->output].dtype);
  int vectors = tile->registers.vectors;
  int64_t vectors_in_line =
      kt_ceil_quotient(KT_CACHE_LINE / kt_lesser(size, 4), tile->tiling->knobs[KT_KNOB_LANES]);
  for (int i = 0; i < tile->rows * vectors; i++) {
    if (i % vectors % vectors_in_line) continue;
    kt_point point = kt_tile_point(tile, i / vectors, i % vectors);
    kt_prefetch_result(b, mapping->nest, mapping->row, &point);
  }
}

static void store_results(const kt_tile *tile) {
  const kt_nest *nest = tile->tiling->mapping->nest;
  int vectors = tile->registers.vectors, size = tile->rows * vectors;
  kt_point points[KT_MOST_TILE];
  for (int i = 0; i < size; i++) points[i] = kt_tile_point(tile, i / vectors, i % vectors);
  if (nest->reducer) {
    for (int i = 0; i < size; i++)
      kt_store_result(tile->b, nest, &points[i], tile->registers.totals[i]);
  } else {
    kt_store_piecewise(tile->b, nest, points, size);
  }
}

/* Where total number `i` from row `row` on is spilled. */
static const kt_expr *spill_index(const kt_tile *tile, const kt_expr *row, int i) {
  kt_builder *b = tile->b;
  int lanes = tile->tiling->knobs[KT_KNOB_LANES];
  const kt_expr *vector = kt_step(b->pool, row, tile->registers.vectors, kt_int(b->pool, i));
  return kt_step(b->pool, vector, lanes, kt_lane(b, lanes));
}

static void store_spilled_rows(kt_tile part, const kt_expr *first, int rows) {
  kt_builder *b = part.b;
  const kt_expr *totals[KT_MOST_TILE];
  part.first_row = kt_add(b->pool, part.first_row, first);
  part.rows = rows, part.registers.totals = totals;
  for (int i = 0; i < rows * part.registers.vectors; i++) {
    totals[i] = kt_new_total(b, part.registers.accumulator,
                             kt_read(b, part.registers.spill, spill_index(&part, first, i), NULL));
  }
  store_results(&part);
}

static void store_in_a_loop(const kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_register_tile *registers = &tile->registers;
  int each = kt_epilogue_rows(tile->tiling), rest = tile->rows % each;
  for (int i = 0; i < tile->rows * registers->vectors; i++) {
    kt_store(b, registers->spill, spill_index(tile, kt_int(b->pool, 0), i), registers->totals[i]);
  }
  const kt_expr *round;
  KT_WITHIN(b, round = kt_for_range(b, 0, tile->rows / each)) {
    store_spilled_rows(*tile, kt_scale(b->pool, round, each), each);
  }
  store_spilled_rows(*tile, kt_int(b->pool, tile->rows - rest), rest);
}

void kt_store_tile(const kt_tile *tile) {
  if (tile->tiling->knobs[KT_KNOB_EPILOGUE] == KT_PIPELINED_EPILOGUE) {
    kt_set_tile_aside(tile);
  } else if (tile->tiling->knobs[KT_KNOB_EPILOGUE] == KT_LOOPED_EPILOGUE &&
             tile->rows >= 2 * kt_epilogue_rows(tile->tiling)) {
    store_in_a_loop(tile);
  } else {
    store_results(tile);
  }
}
